"""Search the patch method's constants, and compare the result with the shipped ones.

The search starts from the shipped values, and changes no file. It maximizes the mean
PSNR of crops with simulated noise by the Levenberg-Marquardt method. The derivatives
are finite differences, taken with the groups of similar patches held fixed. It finds a
local optimum at best, and different values give nearly the same PSNR, so compare the
scores and not the values. Each table also scores crops that the search did not see.

Only real-valued constants are searched. The numbers of rounds, passes and scales, and
the sizes of patches, groups and searches, trade quality against time. To try others,
edit them in settings.py, run the search, and compare the scores and the seconds.

The images are BSDS300's training images and Kodak's. Some are reduced in size, which
gives them more detail per patch. Others are enlarged or darkened, to stand for the
smooth and mostly dark images of microscopes.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from pprint import pprint
from typing import NamedTuple
from unittest import mock

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from sklearn_gsm._restoration.patch import groups, method
from sklearn_gsm._restoration.patch.prior import default_prior
from sklearn_gsm._restoration.patch.settings import Settings

# A constant is a field of Settings, or a schedule, an index in it and a field there.
Name = tuple[str] | tuple[str, int, str]

OPPONENT_COLORS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt(
    [[3], [2], [6]]
)
# Each image in turn gets one of these zooms and gammas.
VARIANTS = [(1, 1), (0.6, 1), (5, 1), (0.6, 1), (1, 1), (0.6, 1), (2.5, 3), (1, 1)]
LOCAL = ["rounds", "contrast_factor", "kaiser_beta", "crossover"]
# The search measures each constant in these units, or else in units of 1.
UNITS = {
    "kaiser_beta": 8,
    "contrast_factor": 3,
    "sigma": 0.6,
    "max_power": 50,
    "change_variance": 0.025,
    "detail_variance": 0.01,
    "motion_variance": 0.2,
}
DIFFERENCE = 0.04  # A smaller step would be swamped by changes in the shortlists.
DAMPINGS = [5e-4, 3e-3, 2e-2]  # Each iteration keeps the best of these.


class Example(NamedTuple):
    """A tile and its noisy copy in units of the noise, and the noise's description."""

    clean: np.ndarray
    noisy: np.ndarray
    spectra: np.ndarray
    sigma: float

    def psnr(self, denoised: np.ndarray) -> float:
        """Return the PSNR in dB, for a peak of 255."""
        error = np.mean((denoised - self.clean) ** 2, dtype=float)
        return float(10 * np.log10((255 / self.sigma) ** 2 / error))


class Run:
    """One run of the method on an example, which can be repeated with a small change.

    A repetition reuses the run's discrete choices, and its local stage if it can.
    """

    def __init__(self, example: Example, settings: Settings) -> None:
        self.example, self.settings = example, settings
        self._results: dict[tuple[object, str], list[object]] = {
            (groups, "match"): [],
            (method, "related_channels"): [],
            (method, "related_frames"): [],
            (method.LocalStage, "denoise"): [],
        }
        recorders = {
            key: recording(getattr(*key), results)
            for key, results in self._results.items()
        }
        self.denoised = self._denoise(settings, recorders)

    def derivative(self, name: Name) -> np.ndarray:
        """Return the derivative of the denoised pixels in one constant."""
        replays = {k: mock.Mock(side_effect=v) for k, v in self._results.items()}
        if name[0] in LOCAL:
            del replays[method.LocalStage, "denoise"]
        changed = self._denoise(moved(self.settings, name, DIFFERENCE), replays)
        return (changed - self.denoised).ravel() / DIFFERENCE

    def _denoise(self, settings: Settings, substitutes: dict) -> np.ndarray:
        with ExitStack() as stack:
            for key, substitute in substitutes.items():
                stack.enter_context(mock.patch.object(*key, substitute))
            denoiser = method.PatchDenoiser(default_prior(), settings=settings)
            return denoiser.denoise(self.example.noisy, self.example.spectra)


def recording(function: Callable, results: list[object]) -> Callable:
    """Wrap a function so that it also appends each of its results to a list."""

    def call(*arguments: object) -> object:
        results.append(function(*arguments))
        return results[-1]

    return call


def constants(settings: Settings, fields: Sequence[str]) -> list[Name]:
    """Name the real-valued constants in these fields of the settings.

    The first round's data weight is left out, because it has no effect.
    """
    names: list[Name] = []
    for field in fields:
        if isinstance(schedule := getattr(settings, field), tuple):
            names += [
                (field, index, name)
                for index, step in enumerate(schedule)
                for name, value in step._asdict().items()
                if isinstance(value, float)
                and not (field in LOCAL and (index, name) == (0, "data_weight"))
            ]
        else:
            names.append((field,))
    return names


def moved(settings: tuple, name: Sequence, distance: float) -> tuple:
    """Return the settings with one constant moved by ``distance`` of its units.

    Only weights may become negative. Others keep at least a quarter of their value.
    """
    key, *rest = name
    if isinstance(key, int):
        step = moved(settings[key], rest, distance)
        return (*settings[:key], step, *settings[key + 1 :])
    old = getattr(settings, key)
    if rest:
        return settings._replace(**{key: moved(old, rest, distance)})
    new = round(old + distance * UNITS.get(key, 1), 4)
    return settings._replace(**{key: new if "weight" in key else max(new, old / 4)})


def mean_psnr(runs: Sequence[Run]) -> float:
    """Return the mean PSNR of some runs."""
    return float(np.mean([run.example.psnr(run.denoised) for run in runs]))


def search(
    settings: Settings, names: list[Name], examples: Sequence[Example], n_iter: int
) -> Settings:
    """Maximize the mean PSNR, which weights each example by its inverse error."""
    runs = [Run(example, settings) for example in examples]
    print(f"Start: {mean_psnr(runs):.3f} dB", flush=True)
    for iteration in range(1, n_iter + 1):
        hessian, gradient = np.zeros((len(names), len(names))), np.zeros(len(names))
        for run in runs:
            error = (run.example.clean - run.denoised).ravel().astype(float)
            jacobian = np.array([run.derivative(name) for name in names], float)
            hessian += jacobian @ jacobian.T / (error @ error * len(runs))
            gradient += jacobian @ error / (error @ error * len(runs))
        trials = [runs]
        for damping in DAMPINGS:
            trial = settings
            step = np.linalg.solve(hessian + damping * np.eye(len(names)), gradient)
            for name, distance in zip(names, step.tolist(), strict=True):
                trial = moved(trial, name, distance)
            trials.append([Run(example, trial) for example in examples])
        if (best := max(trials, key=mean_psnr)) is runs:
            break
        runs, settings = best, best[0].settings
        print(f"Iteration {iteration}: {mean_psnr(runs):.3f} dB", flush=True)
    return settings


def low_pass(width: float, wide_share: float) -> np.ndarray:
    """Return the spectrum of noise that a Gaussian of this width in pixels has blurred.

    A share of its variance is blurred four times as widely, as a camera's chroma is.
    """
    squares = np.add.outer(*[(2 * np.pi * fft.fftfreq(64)) ** 2] * 2)
    narrow, wide = (np.exp(-squares * w**2) for w in (width, 4 * width))
    power = (1 - wide_share) * narrow / narrow.mean() + wide_share * wide / wide.mean()
    return (power + 0.003) / 1.003


def make_example(
    tile: np.ndarray, sigma: float, spectrum: np.ndarray, seed: int
) -> Example:
    """Add noise to a tile of shape (n_frames, n_channels, height, width)."""
    clean = (tile - tile.mean(axis=(0, 2, 3), keepdims=True)) / sigma
    kernel = fft.fftshift(fft.ifft2(np.sqrt(spectrum)).real)
    white = fft.fft2(np.random.default_rng(seed).normal(size=tile.shape))
    noise = fft.ifft2(white * np.abs(fft.fft2(kernel, tile.shape[2:]))).real
    spectra = np.array([spectrum] * tile.shape[1])
    return Example(clean, (clean + noise).astype(np.float32), spectra, sigma)


def read_tile(path: Path, index: int, part: str, side: int) -> np.ndarray:
    """Read an image's central square. ``index`` varies its look, colour and motion."""
    with Image.open(path) as file:
        is_color = file.mode == "RGB" and index % 5 == 4 and part != "sequence"
        image = file.convert("RGB" if is_color else "L")
    zoom, gamma = VARIANTS[index % len(VARIANTS)]
    image = image.resize((round(zoom * image.width), round(zoom * image.height)))
    pixels = 255 * (np.atleast_3d(np.asarray(image, float)) / 255) ** gamma
    frames = [np.moveaxis(pixels @ OPPONENT_COLORS.T if is_color else pixels, 2, 0)]
    if part == "sequence":
        motion = np.array([0, 1.3, -2.6]) * (index // 2 % 2)
        for _ in range(1 if index % 5 == 4 else 3):
            frames.append(ndimage.shift(frames[-1], motion, mode="reflect"))
    top, left = (max(length - side, 0) // 2 for length in pixels.shape[:2])
    return np.array(frames)[..., top : top + side, left : left + side]


def load_examples(paths: Sequence[Path], part: str, side: int) -> list[Example]:
    """Make the examples for one part of the search, with several kinds of noise."""
    sigmas, spectra = [25, 10, 75], [np.ones((1, 1))]
    if part == "correlated":
        sigmas = [10, 5, 20]
        shapes = [
            (0.8, 0),
            (0.5, 0.3),
            (0.6, 0),
            (1.2, 0),
            (0.7, 0.15),
            (1, 0.3),
            (0.6, 0.1),
        ]
        spectra = [low_pass(*shape) for shape in shapes]
    return [
        make_example(read_tile(path, index, part, side), sigma, spectrum, index)
        for index, (path, sigma, spectrum) in enumerate(
            zip(paths, cycle(sigmas), cycle(spectra))
        )
    ]


# Each part of the search has the settings that it starts from, and the fields it moves.
# The local stage is searched alone, because it must also serve without the other.
PARTS = {
    "local": (Settings(passes=()), LOCAL),
    "nonlocal": (Settings(), ["passes", "change_variance", "detail_variance"]),
    "correlated": (Settings(), ["min_power", "max_power"]),
    "sequence": (Settings(), ["sequence_passes", "motion_variance"]),
}


def split_paths(data: Path, n_images: int) -> tuple[list[Path], list[Path]]:
    """Return the images to search on and those to hold out. A third are Kodak's."""
    rng, n_kodak = np.random.default_rng(0), min(n_images // 3, 12)
    counts = {"bsds300/train": n_images - n_kodak, "kodak_gray": n_kodak}
    paths = []
    for folder, count in counts.items():
        paths += list(rng.permutation(sorted((data / folder).glob("*")))[: 2 * count])
    return paths[0::2], paths[1::2]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="holds bsds300/train/ and kodak_gray/")
    parser.add_argument("part", choices=PARTS, help="which constants to search")
    parser.add_argument("--images", type=int, default=24, help="how many to search on")
    parser.add_argument("--crop", type=int, default=112, help="the side of their crops")
    parser.add_argument("--iterations", type=int, default=3, help="the most to make")
    args = parser.parse_args()
    if min(args.images, args.crop, args.iterations) < 1:
        parser.error("--images, --crop and --iterations must be positive.")
    paths = split_paths(args.data, args.images)
    if len(paths[1]) < args.images:
        parser.error(f"{args.data} has too few images for --images={args.images}.")
    searched, held_out = (load_examples(p, args.part, args.crop) for p in paths)
    shipped, fields = PARTS[args.part]
    best = search(shipped, constants(shipped, fields), searched, args.iterations)
    for title, settings in [("Shipped", shipped), ("Best", best)]:
        started = time.process_time()
        score = mean_psnr([Run(example, settings) for example in held_out])
        seconds = time.process_time() - started
        print(f"\n{title}: {score:.3f} dB on the held-out crops, in {seconds:.1f} s")
        pprint({field: getattr(settings, field) for field in fields}, width=120)


if __name__ == "__main__":
    main()
