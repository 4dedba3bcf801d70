"""Mixtures on 8x8 patches of BSDS300, against scikit-learn's Gaussians."""

import argparse
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from sklearn.mixture import GaussianMixture
from timing import print_header, print_row

from sklearn_gsm import GSMDensity


def draw_patches(paths: list[Path], n: int, seed: int) -> np.ndarray:
    """Follow Uria et al. (2016): dequantize, remove the mean, drop the last pixel."""
    rng = np.random.default_rng(seed)
    parts = []
    for path in paths:
        with Image.open(path) as image:
            windows = sliding_window_view(np.asarray(image.convert("L")), (8, 8))
        y, x = rng.integers(windows.shape[:2], size=(n // len(paths), 2)).T
        patches = (windows[y, x].reshape(-1, 64) + rng.random((len(y), 64))) / 256
        parts.append((patches - patches.mean(axis=1, keepdims=True))[:, :-1])
    return np.concatenate(parts)


def gsm(n_components: int, **params: object) -> GSMDensity:
    return GSMDensity(n_components=n_components, n_jobs=-1, random_state=0, **params)


RUNS = {
    "compare": [
        (GaussianMixture(32, random_state=0), 100_000),
        (gsm(1), 100_000),
        (gsm(8), 100_000),
    ],
    "large": [(gsm(200), 3_000_000)],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds bsds300/{train,test}/")
    parser.add_argument("run", choices=RUNS)
    options = parser.parse_args()
    train = sorted((options.data / "bsds300" / "train").iterdir())
    test = sorted((options.data / "bsds300" / "test").iterdir())
    held_out = draw_patches(test, 1_000_000, seed=1)
    print_header("Model", "Components", "Training patches", "Fit", "Nats per patch")
    for model, n in RUNS[options.run]:
        X = draw_patches(train, n, seed=0)
        start = time.perf_counter()
        model.fit(X)
        seconds = time.perf_counter() - start
        score = np.mean([model.score(part) for part in np.split(held_out, 20)])
        name = type(model).__name__
        print_row(
            name, model.n_components, f"{n:,}", f"{seconds:,.1f} s", f"{score:.2f}"
        )
