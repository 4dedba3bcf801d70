"""The wavelet method: Bayes least squares under a Gaussian scale mixture (BLS-GSM).

This is the method of Portilla, Strela, Wainwright and Simoncelli (2003). The image is
split into the bands of a steerable pyramid. A coefficient's neighbourhood is its 3x3
square and its parent, the coefficient at the same position and orientation one octave
lower. Each band's neighbourhoods are modelled as ``z u + n``, with ``u ~ N(0, Q)`` and
noise ``n ~ N(0, C)``, and are replaced by their posterior means. Nothing is trained:
``C`` follows from the noise's spectrum, ``Q`` from the noisy band, and the prior of
``log z**2`` is flat (Jeffreys' prior). The low-pass residual is left as it is.

The paper keeps only the centre of each neighbourhood's posterior mean. Here a
coefficient's estimate is the average over all nine squares that contain it.
"""

from dataclasses import replace
from math import ceil

import numpy as np
from scipy import fft

from .._gsm.model.wiener import DiscreteGSM, NoisyMixture, diagonalize
from .._utils.parallel import map_threads
from .._utils.types import Array, Shape
from .._wavelets.spectra import MirrorLevel

# The pyramid is the paper's. So is the grid, except that the paper's stops at 3.5.
_N_ORIENTATIONS, _MAX_LEVELS = 8, 5
_LOG_Z2 = np.arange(-20.5, 6, 2)
_DTYPE = np.dtype(np.float32)  # It is faster, and precise enough beside the noise.
_ByBand = list[list[Array]]  # It is indexed by level, and then by orientation.


def denoise_bls_gsm(tile: Array, spectra: Array, n_jobs: int | None) -> Array:
    """Denoise each frame and channel of a tile. This is a ``standardization.Method``.

    The noise is taken to be white noise convolved with a kernel, whose Fourier
    transform is the square root of the spectrum. Each frame is extended to a size that
    is quick to transform, and to at least 64 pixels a side, to give the kernel room.
    """
    height, width = (fft.next_fast_len(max(n, 64), real=True) for n in tile.shape[2:])
    margins = [(0, height - tile.shape[2]), (0, width - tile.shape[3])]
    denoised = np.empty_like(tile)
    for c, spectrum in enumerate(spectra):
        kernel = fft.fftshift(fft.ifft2(np.sqrt(spectrum)).real)
        covariances = _noise_covariances(kernel, (height, width))
        for t, image in enumerate(tile[:, c]):
            padded = np.pad(image, margins, "symmetric")
            noise = _find_noise(padded, covariances, n_jobs)
            denoised[t, c] = image - noise[: image.shape[0], : image.shape[1]]
    return denoised


def _find_noise(image: Array, covariances: _ByBand, n_jobs: int | None) -> Array:
    """Estimate the noise in every band, and return the image that those bands make."""
    levels = _pyramid_levels(image.shape)
    transform = levels[0].forward((image - image.mean()).astype(_DTYPE))
    noise = np.zeros_like(transform)
    for level, of_level in zip(levels, covariances, strict=True):
        tasks = list(zip(*_bands_and_parents(level, transform), of_level, strict=True))
        bands = list(map_threads(lambda task: _band_noise(*task), tasks, n_jobs))
        noise[level.corner()] += level.synthesize(bands)
    return fft.idctn(noise, norm="ortho")


def _band_noise(band: Array, parent: Array, covariance: Array) -> Array:
    """Return a band less its posterior mean, given the noise's covariance ``C``.

    ``Q`` is the neighbourhoods' second moment less ``C``, with negative eigenvalues set
    to zero. A small ridge keeps ``C`` invertible where the band has little or no noise.
    """
    columns = _neighborhoods(band, parent)
    variances, axes = np.linalg.eigh(_second_moment(columns) - covariance)
    scatter = (axes * np.maximum(variances, 0)) @ axes.T
    gsm = DiscreteGSM(np.zeros(len(columns)), scatter, _LOG_Z2, np.zeros_like(_LOG_Z2))
    ridge = (1e-6 * np.trace(covariance) + 1e-20) * np.eye(len(columns))
    model = NoisyMixture([diagonalize(gsm, covariance + ridge)], dtype=np.float32)
    *square_means, _parent_mean = model.posterior_mean(columns)
    height, width = band.shape
    total, count = np.zeros((2, height + 2, width + 2), _DTYPE)
    for (y, x), mean in zip(np.ndindex(3, 3), square_means, strict=True):
        total[y : y + height, x : x + width] += mean.reshape(band.shape)
        count[y : y + height, x : x + width] += 1
    return band - (total / count)[1:-1, 1:-1]


def _noise_covariances(kernel: Array, shape: Shape) -> _ByBand:
    """Return the noise's covariance ``C``, of shape (10, 10), by level and orientation.

    An image that holds the kernel at its centre, times the square root of the number of
    pixels, has the noise's power spectrum. So its neighbourhoods' second moments are
    the noise's covariances, without the sampling error of simulated noise.
    """
    height, width = shape
    top, left = np.array(kernel.shape) // 2
    padded = np.pad(kernel.astype(_DTYPE), [(height // 2,), (width // 2,)])
    levels = _pyramid_levels(shape)
    transform = levels[0].forward(padded[top : top + height, left : left + width])
    covariances = []
    for level in levels:
        by_band = map(_neighborhoods, *_bands_and_parents(level, transform))
        covariances.append([height * width * _second_moment(c) for c in by_band])
    return covariances


def _pyramid_levels(shape: Shape) -> list[MirrorLevel]:
    """Return the high-pass residual, split into orientations too, and then the levels.

    The levels stop while the bands still have at least 16 coefficients a side.
    """
    n_levels = min(int(np.log2(min(shape))) - 3, _MAX_LEVELS)
    levels = [MirrorLevel(shape, i, _N_ORIENTATIONS, _DTYPE) for i in range(n_levels)]
    return [replace(levels[0], octave=-1), *levels]


def _bands_and_parents(level: MirrorLevel, transform: Array) -> list[list[Array]]:
    """Return a level's bands by orientation, and their parents on the same grid.

    ``transform`` is the cosine transform of the whole image.
    """
    parent_level = replace(level, octave=level.octave + 1)
    corner, orientations = transform[level.corner()], range(_N_ORIENTATIONS)
    bands = dict(level.analyze(corner, orientations, quadrature=False))
    parents = dict(parent_level.analyze(corner, orientations, quadrature=False))
    return [[bands[k] for k in orientations], [parents[k] for k in orientations]]


def _neighborhoods(band: Array, parent: Array) -> Array:
    """Return each coefficient's 3x3 square and then its parent, as (10, band.size)."""
    height, width = band.shape
    padded = np.pad(band, 1, "reflect")
    shifted = [padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3)]
    return np.reshape([*shifted, parent], (10, -1))


def _second_moment(columns: Array) -> Array:
    """Return ``columns @ columns.T / n`` in float64, for columns of shape (d, n).

    They are converted 8192 at a time, so that the copies stay in the cache.
    """
    n = columns.shape[1]
    blocks = (b.astype(float) for b in np.array_split(columns, ceil(n / 8192), axis=1))
    return sum(np.dot(block, block.T) for block in blocks) / n
