"""Figure 2 of Wainwright and Simoncelli (1999): ΔH/H after normalization."""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import norm
from sklearn.pipeline import make_pipeline

from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods
from sklearn_gsm.metrics import histogram_divergence

PUBLISHED = {"baboon": 0.00035, "boats": 0.00041}


def divergence(path: Path, orientation: int) -> float:
    steps = WaveletNeighborhoods(orientation=orientation), DivisiveNormalizer()
    center = make_pipeline(*steps).fit_transform([path])[:, 0]
    return histogram_divergence(center, norm(center.mean(), center.std()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds classic/{baboon,boats}.bmp")
    folder = parser.parse_args().data / "classic"
    print("| Image | 0 | 1 | 2 | 3 | 4 | 5 | Median | Best | Paper |")
    print("|---" * 10 + "|")
    for name, published in PUBLISHED.items():
        values = [divergence(folder / f"{name}.bmp", k) for k in range(6)]
        cells = [*values, np.median(values), min(values), published]
        print(f"| {name} |", " | ".join(f"{cell:.5f}" for cell in cells), "|")
