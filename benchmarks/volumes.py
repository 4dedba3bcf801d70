"""GSMDeconvolver on microscope volumes, against Richardson-Lucy in three dimensions.

The simulated specimens go on beyond all six faces of their stacks.
"""

import argparse
import time
import tracemalloc
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy import fft, ndimage, signal, spatial
from timing import print_header, print_row

from sklearn_gsm import GSMDeconvolver

PEAKS = 20, 500
MAX_ITERATIONS = 1000
VOXEL = np.array([2.0, 1.0, 1.0])  # A voxel is twice as long along z.


def widefield(shape: tuple[int, ...], cutoff: float = 0.2, defocus: float = 0.9):
    """Return the PSF of scalar diffraction, centred on the index ``n // 2``.

    ``cutoff`` is the pupil's radius in cycles per pixel, and ``defocus`` is the phase
    that one slice adds at its rim.
    """
    depth, height, width = shape
    radii = np.hypot(*np.meshgrid(*[fft.fftfreq(256)] * 2)) / cutoff
    phases = np.multiply.outer(defocus * (np.arange(depth) - depth // 2), radii**2)
    psf = np.abs(fft.ifft2((radii <= 1) * np.exp(1j * phases))) ** 2
    psf = np.roll(psf, (height // 2, width // 2), (1, 2))[:, :height, :width]
    return psf / psf.sum()


def confocal(shape: tuple[int, ...], cutoff: float = 0.14, defocus: float = 0.6):
    """Return the PSF with a small pinhole, which is the square of the widefield's."""
    psf = widefield(shape, cutoff, defocus) ** 2
    return psf / psf.sum()


def cells(shape: tuple[int, ...], spacing: float, rng: np.random.Generator):
    """Return each voxel's distances to the two nearest centres, and their numbers."""
    size = VOXEL * shape
    corners = np.stack(np.meshgrid(*(np.arange(0, n, spacing) for n in size)), -1)
    centres = corners.reshape(-1, 3) + rng.uniform(0, 0.7 * spacing, (corners.size // 3, 3))
    bends = [20 * ndimage.gaussian_filter(rng.normal(size=shape), 4) for _ in shape]
    points = np.moveaxis(np.indices(shape) + 2 * np.array(bends), 0, -1) * VOXEL
    return spatial.KDTree(centres).query(points, 2)


def nuclei(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return textured balls of several sizes and brightnesses."""
    distances, numbers = (x[..., 0] for x in cells(shape, 28, rng))
    radii, levels = rng.uniform([7, 0.4], [11, 1], (numbers.max() + 1, 2)).T
    texture = ndimage.gaussian_filter(rng.normal(size=shape), 1.6 / VOXEL)
    inside = np.clip(radii[numbers] - distances, 0, 1)
    return inside * levels[numbers] * np.exp(0.25 * texture / texture.std())


def membranes(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the thin walls between packed cells."""
    distances, _ = cells(shape, 24, rng)
    return np.exp(-((np.diff(distances)[..., 0] / 2) ** 2))


def filaments(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return thin curves whose directions are random walks."""
    n, size = np.prod(shape) // 6000, VOXEL * shape
    steps = rng.normal(size=(n, 1, 3)) + rng.normal(0, 0.04, (n, 400, 3)).cumsum(1)
    steps /= 4 * np.linalg.norm(steps, axis=2, keepdims=True)
    points = (rng.uniform(0, size, (n, 1, 3)) + steps.cumsum(axis=1)) % size
    traces, _ = np.histogramdd(points.reshape(-1, 3), shape, [(0, x) for x in size])
    return ndimage.gaussian_filter(traces, 0.8 / VOXEL)


SPECIMENS = {"Nuclei": nuclei, "Membranes": membranes, "Filaments": filaments}


def photograph(scene: np.ndarray, psf: np.ndarray, peak: float, rng):
    """Return the counts of a "valid" image with this peak, and the scene within it."""
    image = signal.fftconvolve(scene, psf, "valid").clip(0)
    starts = (np.array(psf.shape) - 1) // 2
    inside = tuple(map(slice, starts, starts + image.shape))
    gain = peak / image.max()
    return rng.poisson(gain * image), gain * scene[inside]


def richardson_lucy(image: np.ndarray, psf: np.ndarray, is_open: bool) -> Iterator:
    """Yield the iterates, with the PSF centred on the index ``n // 2``.

    The scene is zero beyond the stack. If it ``is_open``, it is unknown there instead,
    as in Bertero and Boccacci's correction of the border.
    """
    size = [
        fft.next_fast_len(n + (m - 1 if is_open else m // 2), real=True)
        for n, m in zip(image.shape, psf.shape, strict=True)
    ]
    inside, kernel = tuple(map(slice, image.shape)), np.zeros(size, np.float32)
    kernel[tuple(map(slice, psf.shape))] = psf
    transfer = fft.rfftn(np.roll(kernel, -(np.array(psf.shape) // 2), (0, 1, 2)))

    def spread(values: np.ndarray) -> np.ndarray:
        return fft.irfftn(fft.rfftn(np.float32(values), size) * transfer.conj(), size)

    seen = spread(np.ones(image.shape))
    scene = np.zeros(size, np.float32)
    scene[seen > 1e-3 if is_open else inside] = image.mean()
    for _ in range(MAX_ITERATIONS):
        predicted = fft.irfftn(fft.rfftn(scene) * transfer, size)[inside]
        scene *= spread(image / predicted.clip(1e-6)).clip(0) / seen.clip(1e-3)
        scene[scene < 1e-12] = 0  # Subnormal numbers are slow.
        yield scene[inside]


def psnr(result: np.ndarray, truth: np.ndarray) -> float:
    return 10 * np.log10(truth.max() ** 2 / np.mean((result - truth) ** 2))


def correlation(result: np.ndarray, truth: np.ndarray) -> float:
    return np.corrcoef(result.ravel(), truth.ravel())[0, 1]


def best_peer(image, psf, truth, score=psnr) -> tuple[float, int]:
    """Return the peer's best score and its iteration, with the better border."""
    results = []
    for is_open in (False, True):
        best = -np.inf, 0
        for k, scene in enumerate(richardson_lucy(image, psf, is_open), 1):
            best = max(best, (score(scene, truth), k))
            if k > 1.5 * best[1] + 10:
                break
        results.append(best)
    return max(results)
