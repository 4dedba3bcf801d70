"""Search the constants of the schedules for deblurring, inpainting and volumes.

The search starts from the shipped values, and changes no file. It maximizes the mean
PSNR of small crops by the Levenberg-Marquardt method, with finite differences. The
crops are from BSDS300's training images and Kodak's, and the kernels are simulated.
The volumes are simulated as in benchmarks/volumes.py, but with other seeds, optics and
numbers of photons than it reports.

Only real-valued constants are searched. The numbers of iterations trade quality against
time. To try others, edit them in schedule.py.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal
from tune_denoiser import DAMPINGS, read_tile, split_paths

from sklearn_gsm import NoiseModel
from sklearn_gsm._io.frames import Frame
from sklearn_gsm._restoration.image import ImageRestorer
from sklearn_gsm._restoration.inverse.psf import check_psf
from sklearn_gsm._restoration.inverse.schedule import (
    DEBLURRING,
    INPAINTING,
    VOLUMES,
    Schedule,
)
from sklearn_gsm._restoration.inverse.solver import Solver
from sklearn_gsm._restoration.volume import VolumeRestorer

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import volumes

DIFFERENCE = 0.1  # A smaller step would be swamped by changes in the groups of patches.


class Example(NamedTuple):
    """A scene, its image, and how that was made."""

    clean: np.ndarray
    observed: np.ndarray
    psf: np.ndarray
    sigma: float

    def errors(self, schedule: Schedule) -> np.ndarray:
        """Return the error of each restored pixel."""
        solver = Solver(None, None, check_psf(self.psf), schedule)
        restorer = ImageRestorer(solver, NoiseModel(self.sigma**2))
        [restored] = restorer.restore([Frame(self.observed)], "The crop")
        return (restored.values - self.clean).ravel()


class Specimen(NamedTuple):
    """A scene in three dimensions, its counted photons, and its PSF."""

    clean: np.ndarray
    observed: np.ndarray
    psf: np.ndarray

    def errors(self, schedule: Schedule) -> np.ndarray:
        """Return the error of each restored voxel, on a scale with a peak of 255."""
        solver = Solver(None, None, check_psf(self.psf, True), schedule)
        restorer = VolumeRestorer(solver, NoiseModel.poisson_gaussian(1))
        restored = restorer.restore(list(map(Frame, self.observed)), "The volume")
        errors = np.array([frame.values for frame in restored]) - self.clean
        return 255 / self.clean.max() * errors.ravel()


Examples = list[Example] | list[Specimen]


def specimens(n: int, side: int, seed: int) -> list[Specimen]:
    """Simulate volumes. Some are empty but for the middle, and some have a ground."""
    rng, examples = np.random.default_rng(seed), []
    psfs = [
        volumes.widefield((17, 25, 25), 0.17, 0.8),
        volumes.confocal((13, 15, 15), 0.16, 0.7),
        volumes.widefield((15, 21, 21), 0.24, 1.2),
        volumes.confocal((15, 15, 15), 0.12, 0.5),
    ]
    for i in range(n):
        psf, make = psfs[i % 4], [*volumes.SPECIMENS.values()][i % 3]
        scene = make(tuple(np.add([side // 2, side, side], psf.shape) - 1), rng)
        if i % 4 == 2:
            offsets = np.indices(scene.shape).T - np.array(scene.shape) / 2
            distances = np.linalg.norm(offsets * volumes.VOXEL, axis=-1).T
            scene *= distances < side / 3
        scene += (i % 7 == 5) * scene.mean()
        counts, clean = volumes.photograph(
            scene, psf, [15, 800, 40, 300, 100][i % 5], rng
        )
        examples.append(Specimen(clean, counts, psf))
    return examples


def shake(side: int, rng: np.random.Generator) -> np.ndarray:
    """Return the trace of a camera whose velocity is a random walk."""
    path = rng.normal(size=(2, 200)).cumsum(axis=1)
    path = (path - 0.8 * path.mean(axis=1, keepdims=True)).cumsum(axis=1)
    path -= (path.max(axis=1, keepdims=True) + path.min(axis=1, keepdims=True)) / 2
    path *= (side - 3) / np.ptp(path, axis=1).max()
    trace, _ = np.histogramdd(path.T, side, [(-side / 2, side / 2)] * 2)
    return ndimage.gaussian_filter(trace, 0.5)


def blurred(clean: np.ndarray, index: int, rng: np.random.Generator) -> Example:
    """Blur a crop by a shake, a Gaussian or a disc, and add noise."""
    radii = np.hypot(*np.ogrid[-7:8, -7:8])
    lenses = [np.exp(-((radii / width) ** 2) / 2) for width in (0.5, 1, 2)]
    kernels = [shake(side, rng) for side in (11, 15, 19, 23)] + lenses
    psf = [*kernels, radii < 3.5, shake(17, rng)][index % 9].astype(float)
    sigma, reach = [2, 8, 0.5, 4, 20][index % 5], len(psf) // 2
    image = signal.convolve(clean, psf[..., None] / psf.sum(), "valid")
    clean = clean[reach:-reach, reach:-reach]
    return Example(clean, rng.normal(image, sigma), psf, sigma)


def masked(clean: np.ndarray, index: int, rng: np.random.Generator) -> Example:
    """Remove scattered pixels or small holes from a crop, and add noise to some."""
    field = rng.random(clean.shape[:2])
    share, width = [(0.5, 0), (0.8, 0), (0.15, 1.5), (0.7, 0), (0.3, 0)][index % 5]
    field = ndimage.gaussian_filter(field, width)
    sigma = [0, 0, 0, 10, 0, 0, 25][index % 7]
    image = rng.normal(clean, sigma)
    image[field < np.quantile(field, share)] = np.nan
    return Example(clean, image, np.ones((1, 1)), sigma)


def load_examples(paths: list[Path], part: str, side: int) -> list[Example]:
    """Make one example of each image."""
    rng, degrade = np.random.default_rng(0), DEGRADATIONS[part]
    tiles = [read_tile(path, i, part, side)[0] for i, path in enumerate(paths)]
    return [degrade(np.moveaxis(x, 0, 2), i, rng) for i, x in enumerate(tiles)]


def moved(schedule: Schedule, distances: dict[str, float]) -> Schedule:
    """Move the weights by these distances, and the logs of the other constants."""
    new = {}
    for name, distance in distances.items():
        old = getattr(schedule, name)
        is_linear = name.endswith(("weight", "momentum"))
        value = old + distance / 2 if is_linear else old * np.exp(distance)
        new[name] = float(f"{value:.3g}")
    return schedule._replace(**new)


def mean_psnr(schedule: Schedule, examples: Examples) -> float:
    """Return the mean PSNR in dB, for a peak of 255."""
    errors = [np.mean(example.errors(schedule) ** 2) for example in examples]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def search(
    schedule: Schedule, names: list[str], examples: Examples, n_iter: int
) -> Schedule:
    """Maximize the mean PSNR, which weights each example by its inverse error."""
    scores = {schedule: mean_psnr(schedule, examples)}
    for _ in range(n_iter):
        hessian, gradient = np.zeros((len(names), len(names))), np.zeros(len(names))
        for example in examples:
            errors = example.errors(schedule)
            nearby = (moved(schedule, {name: DIFFERENCE}) for name in names)
            changes = np.array([example.errors(s) - errors for s in nearby])
            jacobian = changes / DIFFERENCE
            hessian += jacobian @ jacobian.T / (errors @ errors * len(examples))
            gradient -= jacobian @ errors / (errors @ errors * len(examples))
        step = np.linalg.solve(hessian + DAMPINGS[0] * np.eye(len(names)), gradient)
        for length in (1, 3):
            trial = moved(schedule, dict(zip(names, length * step, strict=True)))
            scores[trial] = mean_psnr(trial, examples)
        schedule = max(scores, key=scores.get)
        print(f"{scores[schedule]:.3f} dB: {schedule}", flush=True)
    return schedule


DEGRADATIONS = {"deblurring": blurred, "inpainting": masked}
PARTS = {"deblurring": DEBLURRING, "inpainting": INPAINTING, "volumes": VOLUMES}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="holds bsds300/train/ and kodak_gray/")
    parser.add_argument("part", choices=PARTS, help="which schedule to search")
    parser.add_argument("--images", type=int, default=18, help="how many to search on")
    parser.add_argument("--crop", type=int, default=112, help="the side of their crops")
    parser.add_argument("--iterations", type=int, default=3, help="how many to make")
    args = parser.parse_args()
    if args.part == "volumes":
        searched, held_out = (specimens(args.images, args.crop, s) for s in (100, 101))
    else:
        paths = split_paths(args.data, args.images)
        searched, held_out = (load_examples(p, args.part, args.crop) for p in paths)
    shipped = PARTS[args.part]
    names = [k for k, v in shipped._asdict().items() if isinstance(v, float)]
    best = search(shipped, names, searched, args.iterations)
    for title, schedule in [("Shipped", shipped), ("Best", best)]:
        print(f"{title}: {mean_psnr(schedule, held_out):.3f} dB on the held-out crops")


if __name__ == "__main__":
    main()
