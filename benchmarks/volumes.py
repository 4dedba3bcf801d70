"""GSMDeconvolver on microscope volumes, against Richardson-Lucy in three dimensions.

The simulated specimens go on beyond all six faces of their stacks.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy import fft, ndimage, signal, spatial
from timing import print_header, print_row

from sklearn_gsm import GSMDeconvolver
from sklearn_gsm._restoration.inverse import solver

PEAKS = 20, 500
SHAPE = 32, 64, 64
MAX_ITERATIONS = 1000
BORDERS = "zero", "periodic", "open"
PEERS = [f"Richardson-Lucy, {border}" for border in BORDERS]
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
    centres = corners.reshape(-1, 3) + rng.uniform(
        0, 0.7 * spacing, (corners.size // 3, 3)
    )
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
OPTICS = {"Widefield": widefield((25, 41, 41)), "Confocal": confocal((17, 17, 17))}


def photograph(scene: np.ndarray, psf: np.ndarray, peak: float, rng):
    """Return the counts of a "valid" image with this peak, and the scene within it."""
    image = signal.fftconvolve(scene, psf, "valid").clip(0)
    starts = (np.array(psf.shape) - 1) // 2
    inside = tuple(map(slice, starts, starts + image.shape))
    gain = peak / image.max()
    return rng.poisson(gain * image), gain * scene[inside]


def richardson_lucy(image: np.ndarray, psf: np.ndarray, border: str) -> Iterator:
    """Yield the iterates, with the PSF centred on the index ``n // 2``.

    Beyond the stack, the scene is "zero", "periodic" or "open". An open one is
    estimated too, as in Bertero and Boccacci's correction of the border.
    """
    sides, is_open = np.array(psf.shape), border == "open"
    size = (
        image.shape + {"zero": sides // 2, "periodic": 0 * sides, "open": sides}[border]
    )
    size = [fft.next_fast_len(n, real=True) for n in size - is_open]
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


def best_iterate(image, psf, truth, border: str, score=psnr) -> tuple[float, int]:
    """Return the best score of Richardson-Lucy, and the iteration that has it."""
    best = -np.inf, 0
    for k, scene in enumerate(richardson_lucy(image, psf / psf.sum(), border), 1):
        best = max(best, (score(scene, truth), k))
        if k > 1.5 * best[1] + 10:
            break
    return best


def read_bars(data: Path) -> list[np.ndarray]:
    """Return the truth, the stack and the PSF of the hollow bars."""
    paths = (data / f"volume/bars_{x}.tif" for x in ("actual", "data", "kernel"))
    return [tifffile.imread(path).astype(float) for path in paths]


def deconvolve(volume: np.ndarray, psf: np.ndarray, **options) -> np.ndarray:
    return GSMDeconvolver(psf, volume=True, **options).transform(volume)


def scenes(data: Path, rng: np.random.Generator) -> Iterator:
    """Yield the name, the scene and the PSF of each specimen."""
    bars, _, psf = read_bars(data)
    psf = psf[1:, 1:, 1:] / psf[1:, 1:, 1:].sum()  # Its centre is then the middle.
    yield "Bars", np.pad(bars, np.array(psf.shape)[:, None] // 2), psf
    for (name, make), (optics, psf) in product(SPECIMENS.items(), OPTICS.items()):
        yield (
            f"{name}, {optics.lower()}",
            make(tuple(np.add(SHAPE, psf.shape) - 1), rng),
            psf,
        )


def quality(data: Path) -> None:
    """Compare the PSNR with that of the peers, at the iteration that is best."""
    print_header("Specimen", "Peak", "`GSMDeconvolver`", *PEERS)
    rng, scores = np.random.default_rng(0), []
    for (name, scene, psf), peak in product(list(scenes(data, rng)), PEAKS):
        image, truth = photograph(scene, psf, peak, rng)
        ours = psnr(deconvolve(image, psf), truth)
        bests = [best_iterate(image, psf, truth, border) for border in BORDERS]
        scores.append([ours, *(score for score, _ in bests)])
        print_row(name, peak, f"{ours:.2f}", *(f"{x:.2f} ({k})" for x, k in bests))
    print_row("Mean", "", *(f"{x:.2f}" for x in np.mean(scores, axis=0)))


def bars(data: Path) -> None:
    """Compare the correlation with the truth, on the bars as they come."""
    truth, image, psf = read_bars(data)
    peers = (best_iterate(image, psf, truth, x, correlation) for x in BORDERS)
    ours = (correlation(x, truth) for x in (image, deconvolve(image, psf)))
    print_header("Blurred", "`GSMDeconvolver`", *PEERS)
    print_row(*(f"{x:.3f}" for x in ours), *(f"{x:.3f} ({k})" for x, k in peers))


def bead(data: Path) -> None:
    """Measure the share of a bead's photons that lie within 4 voxels of it."""
    rng, fluxes = np.random.default_rng(0), (3_000, 30_000, 1_000_000)
    print_header("PSF", "Ground", *(f"{flux:,} photons" for flux in fluxes))
    for (name, psf), ground in product(OPTICS.items(), (0, 10)):
        point = np.pad(psf, (np.subtract((33, 49, 49), psf.shape) // 2)[:, None])
        results = (deconvolve(rng.poisson(x * point + ground), psf) for x in fluxes)
        found = [np.sum(x[12:21, 20:29, 20:29] - ground) for x in results]
        print_row(name, ground, *(f"{x:.3f}" for x in np.divide(found, fluxes)))


def run(shape: tuple[int, ...]) -> list[str]:
    """Time a volume on two threads. Memory is the process's peak, with the imports."""
    rng, psf = np.random.default_rng(0), widefield((33, 65, 65))
    image, _ = photograph(membranes((64, 128, 128), rng), psf, 500, rng)
    extra = [(0, n) for n in np.subtract(shape, image.shape)]
    image = np.pad(image.astype(np.uint16), extra, "symmetric")
    start, processor = time.perf_counter(), time.process_time()
    result = deconvolve(image, psf, n_jobs=2)
    times = time.perf_counter() - start, time.process_time() - processor
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sizes = peak, peak - image.nbytes - result.nbytes
    return [*(f"{x:.0f} s" for x in times), *(f"{x / 1e9:.2f} GB" for x in sizes)]


def speed(data: Path) -> None:
    print_header("Time", "Processor time", "Memory")
    print_row(*run((64, 256, 256))[:3])


def size(data: Path) -> None:
    """Measure the memory, which two iterations show as well as all twelve."""
    solver.VOLUMES = solver.VOLUMES._replace(n_local=1)
    print_header("Voxels", "Memory", "Beside the input and the output")
    for shape in [(64, 256, 256), (160, 512, 512)]:
        print_row(" x ".join(map(str, shape)), *run(shape)[2:])


def main() -> None:
    tables = {f.__name__: f for f in (quality, bars, bead, speed, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds volume/, with EPFL's bars")
    parser.add_argument("table", choices=tables)
    args = parser.parse_args()
    tables[args.table](args.data)


if __name__ == "__main__":
    main()
