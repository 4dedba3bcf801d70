"""The bits of a real autoencoder's latents, with and without context."""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
from timing import print_header, print_row

from sklearn_gsm import ImageDensity, MonotoneCDFDensity

CODER = runpy.run_path(Path(__file__).parents[1] / "examples" / "latents.py")


def compare(training, test, step):
    known, new = (np.round(x / step).astype(int) for x in (training, test))
    n_channels, start = known.shape[-1], time.process_time()
    factorized = MonotoneCDFDensity(bin_width=1).fit(known.reshape(-1, n_channels))
    middle = time.process_time()
    model = ImageDensity(n_levels=0, random_state=0).fit(known)
    end = time.process_time()
    without = factorized.code_length(new.reshape(-1, n_channels)).mean() / n_channels
    bits = model.bits_per_pixel(new) / n_channels
    words = CODER["encode"](model, new[0])
    print_row(
        step,
        f"{without:.3f} ({middle - start:.1f} s)",
        f"{bits.mean():.3f} ({end - middle:.1f} s)",
        f"{1 - bits.mean() / without:.1%}",
        f"{bits[0] * new[0].size / 8:,.0f}",
        f"{words.nbytes:,}",
        np.array_equal(CODER["decode"](model, words, new[0].shape), new[0]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds features/latents.npz")
    latents = np.load(parser.parse_args().data / "features" / "latents.npz")
    training, test = (
        np.moveaxis(latents[part], 1, -1).astype(float) for part in ("train", "test")
    )
    print_header(
        *("Step", "Factorized", "With context", "Saved"),
        *("Predicted bytes", "Coded bytes", "Decoded exactly"),
    )
    for step in (0.5, 3):
        compare(training, test, step)
