"""GSMDenoiser with no settings on real and simulated noise, against bm3d."""

import argparse
import io
from pathlib import Path

import bm3d
import numpy as np
import skimage.data
from denoising import psnr, read
from PIL import Image
from scipy import ndimage, stats
from timing import print_header, print_row

from sklearn_gsm import GSMDenoiser

BLIND = GSMDenoiser(n_jobs=2)


def read_pairs(folder: Path, mode: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    return tuple(read(sorted(folder.glob(f"*_{x}.*")), mode) for x in ("real", "mean"))


def gains(denoised, noisy, clean) -> np.ndarray:
    triples = zip(denoised, noisy, clean, strict=True)
    return np.array(
        [psnr([x], [truth]) - psnr([y], [truth]) for x, y, truth in triples]
    )


def anscombe_bm3d(noisy: np.ndarray, gain: float, intercept: float = 0) -> np.ndarray:
    """Denoise values of variance ``gain * x + intercept``, with the exact inverse.

    The inverse is that of Makitalo and Foi (2013) for Poisson counts, to which the
    Gaussian part of the variance is added as an offset.
    """
    offset = intercept / gain**2
    stabilized = 2 * np.sqrt(np.maximum(noisy / gain + offset + 3 / 8, 0))
    low, span = stabilized.min(), np.ptp(stabilized)
    denoised = low + span * bm3d.bm3d((stabilized - low) / span, 1 / span)
    means, counts = np.linspace(0, 10, 500) ** 2, np.arange(250)[:, None]
    expected = (2 * np.sqrt(counts + 3 / 8) * stats.poisson.pmf(counts, means)).sum(0)
    small = np.interp(denoised, expected, means)
    return gain * (np.where(denoised < 19, small, denoised**2 / 4 - 1 / 8) - offset)


def cameras(data: Path) -> None:
    print_header("Set", "Noisy", "Ours", "Least gain")
    for name in ("cc15", "polyu"):
        noisy, clean = read_pairs(data / name, "RGB")
        ours = BLIND.transform(noisy)
        figures = [
            psnr(noisy, clean),
            psnr(ours, clean),
            gains(ours, noisy, clean).min(),
        ]
        print_row(name, *(f"{figure:.2f}" for figure in figures))


def microscopes(data: Path) -> None:
    """The peer's transform is fitted to the true noise, and its sigma to the result."""
    print_header("Image", "Noisy", "Ours", "bm3d, stabilized", "bm3d, best sigma")
    names = [path.name[:-9] for path in sorted((data / "fmd").glob("*_real.*"))]
    rows = []
    for name, noisy, clean in zip(names, *read_pairs(data / "fmd", "L"), strict=True):
        squares = ((noisy - clean) ** 2).ravel()
        weights = 1 / (clean.ravel() + 5)
        line = np.polyfit(clean.ravel(), squares, 1, w=weights)
        sigmas = np.sqrt(squares.mean()) * np.array([1, 1.4, 2, 2.8])
        results = [noisy, *BLIND.transform([noisy]), anscombe_bm3d(noisy, *line)]
        best = max(
            psnr([255 * bm3d.bm3d(noisy / 255, s / 255)], [clean]) for s in sigmas
        )
        rows.append([*(psnr([x], [clean]) for x in results), best])
        print_row(name, *(f"{figure:.2f}" for figure in rows[-1]))
    print_row("Mean", *(f"{figure:.2f}" for figure in np.mean(rows, axis=0)))


def photons(data: Path) -> None:
    clean, rng = read(sorted((data / "set12").iterdir())[:7]), np.random.default_rng(0)
    print_header("Peak", "Ours", "Anscombe and bm3d, given the gain")
    for peak in (1, 5, 20):
        steps = [image.max() / peak for image in clean]
        noisy = [s * rng.poisson(x / s) for x, s in zip(clean, steps, strict=True)]
        results = BLIND.transform(noisy), list(map(anscombe_bm3d, noisy, steps))
        print_row(peak, *(f"{psnr(result, clean):.2f}" for result in results))


def through_jpeg(image: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    pixels = Image.fromarray(image.round().clip(0, 255).astype(np.uint8))
    pixels.save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file), float)


def simulated(data: Path) -> None:
    clean, rng = read(sorted((data / "bsd68").iterdir())[::4]), np.random.default_rng(0)
    kinds = {
        "white, sigma 5": (5, lambda x: rng.normal(x, 5)),
        "white, sigma 25": (25, lambda x: rng.normal(x, 25)),
        "sigma 25, clipped": (25, lambda x: rng.normal(x, 25).round().clip(0, 255)),
        "sigma 15, then JPEG at quality 75": (
            15,
            lambda x: through_jpeg(rng.normal(x, 15)),
        ),
        "sigma 15, blurred by 1 pixel": (
            15,
            lambda x: x + ndimage.gaussian_filter(rng.normal(0, 53.2, x.shape), 1),
        ),
    }
    print_header("Noise", "Noisy", "Ours", "Least gain", "Ours, given that sigma")
    for name, (sigma, add_noise) in kinds.items():
        noisy = list(map(add_noise, clean))
        ours, given = (
            BLIND.transform(noisy),
            GSMDenoiser(sigma, n_jobs=2).transform(noisy),
        )
        figures = psnr(noisy, clean), psnr(ours, clean), gains(ours, noisy, clean).min()
        print_row(name, *(f"{x:.2f}" for x in (*figures, psnr(given, clean))))


def clean_images(data: Path) -> None:
    sets = {name: read(sorted((data / name).iterdir())) for name in ("bsd68", "set12")}
    for name in ("gravel", "grass", "brick"):
        sets[name] = [getattr(skimage.data, name)().astype(float)]
    print_header("Clean images", "Median PSNR", "Least")
    for name, images in sets.items():
        pairs = zip(BLIND.transform(images), images, strict=True)
        with np.errstate(divide="ignore"):
            scores = [psnr([x], [truth]) for x, truth in pairs]
        print_row(name, f"{np.median(scores):.1f}", f"{min(scores):.1f}")


if __name__ == "__main__":
    functions = (cameras, microscopes, photons, simulated, clean_images)
    tables = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cc15/, polyu/, fmd/ and others")
    parser.add_argument("tables", nargs="+", choices=tables)
    options = parser.parse_args()
    for name in options.tables:
        tables[name](options.data)
        print()
