"""Whether GSMDenoiser, with no settings, ever leaves more error than it was given.

In the sweep, every scene meets every kind of noise at three strengths. The scenes are
drawn here, or come from scikit-image. An error is a root mean square.
"""

import argparse
import io
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage, spatial
from timing import print_header, print_row

from sklearn_gsm import GSMDenoiser, NoiseModel, read_frames

# The noise's standard deviation, relative to the scene's contrast.
STRENGTHS = {"faint": 0.03, "medium": 0.15, "strong": 0.6}
NOISES = ("white", "photon", "correlated", "JPEG")
LANCZOS = Image.Resampling.LANCZOS


def points(rng, side: int, density: float, width: float, are_equal: bool) -> np.ndarray:
    """Scatter beads of about one flux, or stars whose fluxes have a Pareto law."""
    n, image = round(density * side**2), np.zeros((side, side))
    fluxes = rng.uniform(0.8, 1.2, n) if are_equal else rng.pareto(1, n) + 1
    np.add.at(image, tuple(rng.integers(side, size=(2, n))), fluxes)
    return ndimage.gaussian_filter(image, width)


def filaments(rng, side: int, n: int) -> np.ndarray:
    image = np.zeros((side, side))
    for _ in range(n):
        angles = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.03, 2 * side))
        steps = np.cumsum([np.sin(angles), np.cos(angles)], axis=1) / 2
        path = (rng.uniform(0, side, (2, 1)) + steps).astype(int) % side
        np.add.at(image, tuple(path), rng.uniform(0.3, 1))
    return ndimage.gaussian_filter(image, 0.9)


def membranes(rng, side: int, diameter: float) -> np.ndarray:
    centres = rng.uniform(0, side, (round((side / diameter) ** 2), 2))
    pixels = np.moveaxis(np.indices((side, side)), 0, 2)
    distances, _ = spatial.KDTree(centres).query(pixels, 2)
    return np.exp(-(np.diff(distances)[..., 0] ** 2) / 6)


def printed(rng, side: int, size: int) -> np.ndarray:
    page, font = Image.new("L", (side, side), 220), ImageFont.load_default(size)
    for top in range(0, side, size + 1):
        line = "".join(rng.choice(list("etaoinshrdlucmfwypgb    "), side))
        ImageDraw.Draw(page).text((0, top), line, 30, font)
    return np.asarray(page, float)


def scenes(rng, side: int) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield the kind, the name and the image of each scene."""
    for kind in ("stars", "beads"):
        for density, width in product((0.003, 0.03, 0.12), (0.55, 0.75, 1.4)):
            image = points(rng, side, density, width, kind == "beads")
            yield kind, f"density {density}, width {width}", image
    for n in (side // 16, side // 2):
        yield "filaments", str(n), filaments(rng, side, n)
    for diameter in (8, 24):
        yield "membranes", str(diameter), membranes(rng, side, diameter)
    for size in (8, 11, 16):
        yield "print", str(size), printed(rng, side, size)
    import skimage.data

    samples = {
        "textures": ("grass", "gravel", "brick"),
        "photographs": ("camera", "coins", "astronaut", "chelsea"),
    }
    for kind, names in samples.items():
        for name in names:
            image = np.atleast_3d(getattr(skimage.data, name)()).mean(axis=2)
            top, left = rng.integers(np.subtract(image.shape, side))
            yield kind, name, image[top : top + side, left : left + side]


def degrade(rng, scene: np.ndarray, noise: str, strength: float) -> tuple:
    """Return the clean image, the noisy one, and the true model if there is one."""
    # The brightest stars would set the contrast, and saturate in a JPEG file.
    bulk = scene.clip(max=np.quantile(scene, 0.995))
    clean = 20 + 200 * (scene - scene.min()) / np.ptp(bulk)
    sigma = strength * 200 * bulk.std() / np.ptp(bulk)
    if noise == "white":
        return clean, rng.normal(clean, sigma), NoiseModel(sigma**2)
    if noise == "photon":
        gain = sigma**2 / np.median(clean)
        model = NoiseModel.poisson_gaussian(gain)
        return clean, gain * rng.poisson(clean / gain), model
    if noise == "correlated":
        kernel = ndimage.gaussian_filter(np.pad([[1.0]], 16), 0.8)
        kernel = kernel[12:-12, 12:-12] / np.linalg.norm(kernel)
        model = NoiseModel(sigma**2, spectrum=abs(np.fft.fft2(kernel, (32, 32))) ** 2)
        grain = ndimage.convolve(rng.normal(0, sigma, clean.shape), kernel)
        return clean, clean + grain, model
    file, pixels = io.BytesIO(), rng.normal(clean, sigma).round().clip(0, 255)
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=80)
    return clean.clip(max=255), np.asarray(Image.open(file), float), None


def error(image: np.ndarray, clean: np.ndarray) -> float:
    return np.sqrt(np.mean((image - clean) ** 2))


def sweep(seed: int, side: int) -> Iterator[tuple[str, str, str, float, float]]:
    """Yield each case, and its error over the input's and over the true model's."""
    rng = np.random.default_rng(seed)
    for kind, name, scene in scenes(rng, side):
        for noise, (label, strength) in product(NOISES, STRENGTHS.items()):
            clean, noisy, model = degrade(rng, scene, noise, strength)
            left = error(GSMDenoiser().transform([noisy])[0], clean)
            best = np.nan
            if model and kind in ("stars", "beads"):
                best = error(GSMDenoiser(noise=model).transform([noisy])[0], clean)
            yield (
                kind,
                noise,
                f"{name}, {label}",
                left / error(noisy, clean),
                left / best,
            )


def print_table(cases: list, column: int, noises: tuple[str, ...]) -> None:
    """Print the median and the worst ratio of each kind of scene that has them."""
    print_header("Scenes", *noises)
    for kind in dict.fromkeys(c[0] for c in cases if not np.isnan(c[column])):
        ratios = ([c[column] for c in cases if c[:2] == (kind, n)] for n in noises)
        print_row(kind, *(f"{np.median(r):.2f}, {max(r):.2f}" for r in ratios))
    print()


def sweeps(options: argparse.Namespace) -> None:
    cases = list(sweep(options.seed, options.side))
    print_table(cases, 3, NOISES)
    print_table(cases, 4, NOISES[:3])
    print(f"Of {len(cases)} cases, these exceed 1.05 or 1.15:")
    for kind, noise, name, over_input, over_best in cases:
        if over_input > 1.05 or over_best > 1.15:
            print(f"{kind} ({name}), {noise}: {over_input:.2f}, {over_best:.2f}")


def thumbnails(options: argparse.Namespace) -> None:
    """Shrunken photographs have detail at every frequency, and few patches."""
    rng, sigmas = np.random.default_rng(options.seed), (1.5, 4, 12)
    paths = sorted(options.data.glob("bsds300/test/*.jpg"))[::3]
    print_header("Thumbnails", *(f"Sigma {sigma}" for sigma in sigmas))
    for mode, side in product(("L", "RGB"), (32, 64, 128)):
        pictures = (Image.open(path).convert(mode) for path in paths)
        scenes = [np.asarray(ImageOps.fit(x, (side, side), LANCZOS)) for x in pictures]
        cells = []
        for sigma in sigmas:
            noisy = [rng.normal(scene, sigma) for scene in scenes]
            cases = zip(GSMDenoiser().transform(noisy), noisy, scenes, strict=True)
            ratios = [error(y, clean) / error(x, clean) for y, x, clean in cases]
            cells.append(f"{np.median(ratios):.2f}, {max(ratios):.2f}")
        print_row(f"{'Grey' if mode == 'L' else 'Colour'}, {side}", *cells)


def spitzer(options: argparse.Namespace) -> None:
    """A star is a peak, and its flux is that of 3x3 pixels above the nearby median."""
    path = options.data / "sky" / "spitzer.fits"
    [image], [denoised] = read_frames(path), GSMDenoiser().transform([path])
    image = np.where(np.isnan(image), denoised, image)
    # Sixth differences along both axes leave next to nothing but the noise.
    sigma = np.median(np.abs(np.diff(np.diff(image, 6, 0), 6, 1))) / 0.6745 / 924
    ground = ndimage.median_filter(image, 11)
    heights = (image - ground) / sigma * (image == ndimage.maximum_filter(image, 3))
    before, after = (ndimage.uniform_filter(x - ground, 3) for x in (image, denoised))
    print_header(
        f"Height in sigmas of {sigma:.2f}", "Stars", "Median kept", "Least tenth"
    )
    for low, high in [(5, 10), (10, 20), (20, 50), (50, np.inf)]:
        is_chosen = (low < heights) & (heights <= high)
        kept = np.quantile(after[is_chosen] / before[is_chosen], [0.5, 0.1])
        print_row(f"{low} to {high}", is_chosen.sum(), *(f"{x:.0%}" for x in kept))


def channels(options: argparse.Namespace) -> None:
    """Spots of 4 sigma lie in the first of three channels of counts, on one ground."""
    rng, centres = np.random.default_rng(options.seed), np.zeros((256, 256))
    centres[8::16, 8::16] = 1
    ground = 5 + 40 * membranes(rng, 256, 40) + 5 * filaments(rng, 256, 30)
    spots = ndimage.gaussian_filter(centres, 1.3)
    spots *= 4 * np.sqrt(ground.mean()) / spots.max()
    without = rng.poisson(np.dstack([ground] * 3))
    with_spots = without + np.dstack([rng.poisson(spots), 0 * spots, 0 * spots])
    print_header("joint_channels", "Own channel", "Second", "Third")
    for joint in ("auto", True):
        first, second = GSMDenoiser(joint_channels=joint).transform(
            [with_spots, without]
        )
        flux = (first - second)[ndimage.maximum_filter(centres, 7) > 0].sum(axis=0)
        print_row(joint, *(f"{x:.0%}" for x in flux / spots.sum()))


if __name__ == "__main__":
    tables = {f.__name__: f for f in (sweeps, thumbnails, spitzer, channels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds bsds300/ and sky/")
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=256)
    options = parser.parse_args()
    for name in options.tables:
        tables[name](options)
        print()
