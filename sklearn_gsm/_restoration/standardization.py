"""The steps that turn a ``NoiseModel``'s noise into the noise that methods remove.

A method expects stationary Gaussian noise of unit variance, which is independent
between channels. So a tile's variance is stabilized, its hot pixels are repaired, and
its channels are combined into components. The method's result goes back the same way,
and is then corrected for clipping.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.types import Array
from .channels import choose_components
from .noise.clipping import declip
from .noise.hot_pixels import repair_channels
from .noise.model import NoiseModel
from .noise.sample import SIDE
from .noise.stabilizer import Stabilizer
from .patches import cosine_coefficients, grid_patches

# A method maps a tile of shape (n_frames, n_components, height, width), and a power
# spectrum for each component, to the denoised tile. It may use a number of threads.
Method = Callable[[Array, Array, int], Array]
Planes = list[list[Array]]  # They are 2-D, and indexed by frame and then by channel.

# Noise below this fraction of a channel's range is lost in float32, and isn't removed.
_MIN_RELATIVE_SIGMA = 1e-6
_MAX_PATCHES = 1000  # Their 63,000 coefficients give a steady covariance of channels.


class Standardized(NamedTuple):
    """A tile whose noise has unit variance, and the components to denoise it in.

    Attributes
    ----------
    tile : ndarray of shape (n_frames, n_channels, height, width)
        The stabilized channels less their ``centers``, in float32.
    centers : list of float
        A typical stabilized value of each channel.
    is_hot : ndarray of the tile's shape
        Which pixels were repaired.
    analysis : ndarray of shape (n_channels, n_channels)
        The map from channels to components.
    spectra : ndarray of shape (n_channels, m, n)
        The power spectrum of each component's noise.
    """

    tile: Array
    centers: list[Array]
    is_hot: Array
    analysis: Array
    spectra: Array

    def find_noise(self, method: Method, channels: Array, n_threads: int) -> Array:
        """Return what a method removes from channels like the tile's."""
        noise = _combine(self.analysis, channels)
        noise -= method(noise, self.spectra, n_threads)
        return _combine(np.linalg.inv(self.analysis), noise)


class Standardization(NamedTuple):
    """The steps for the channels that have noise, whose indices are ``channels``."""

    channels: Array
    stabilizers: list[Stabilizer]
    mixing: Array
    spectra: Array
    limits: Array
    sigmas_at_limits: Array
    has_hot_pixels: bool
    is_blurred: bool = False  # A lone spike is then a hot pixel, whatever the noise.

    @classmethod
    def for_noise(
        cls, noise: NoiseModel, extremes: Array, least_sigmas: ArrayLike = 0
    ) -> Self:
        """Prepare for channels whose least and greatest values are ``extremes``.

        Each channel's noise is taken to be at least its entry of ``least_sigmas``. Its
        variance curve is raised as a whole for that, which keeps the slope.
        """
        n = len(extremes)
        rows = np.arange(n) % noise.n_channels
        limits = extremes if noise.limits is None else noise.limits[rows]
        sigmas = noise.sigma(extremes)[rows, np.arange(n)]
        variance = noise.variance[rows]
        shortfalls = np.maximum(np.square(least_sigmas) - variance.min(axis=1), 0)
        variance = variance + shortfalls[:, None]
        largest = np.maximum(sigmas[:, 1], np.sqrt(variance.max(axis=1)))
        spans = np.ptp(extremes, axis=1)
        noisy = np.flatnonzero((spans > 0) & (largest > _MIN_RELATIVE_SIGMA * spans))
        curves = zip(noise.intensity[rows], variance, strict=True)
        stabilizers = [Stabilizer(*curve) for curve in curves]
        return cls(
            noisy,
            [stabilizers[channel] for channel in noisy],
            (noise.mixing if noise.n_channels == n else np.eye(n))[noisy],
            noise.spectrum[rows],
            limits[noisy],
            sigmas[noisy],
            noise.hot_pixels,
        )

    def of_channels(self, channels: Array) -> Self:
        """Return the steps for those of these channels that have noise."""
        kept = np.flatnonzero(np.isin(self.channels, channels))
        return self._replace(
            channels=self.channels[kept],
            stabilizers=[self.stabilizers[k] for k in kept],
            mixing=self.mixing[kept],
            limits=self.limits[kept],
            sigmas_at_limits=self.sigmas_at_limits[kept],
        )

    def standardize(self, frames: Planes) -> Standardized:
        """Stabilize a tile of the noisy channels, and choose its components."""
        typical = [np.median(channel[::4, ::4]) for channel in frames[0]]
        centers = [s.forward(x) for s, x in zip(self.stabilizers, typical, strict=True)]
        tile = np.empty((len(frames), len(centers), *frames[0][0].shape), np.float32)
        for t, c in np.ndindex(tile.shape[:2]):
            values = frames[t][c].astype(float)
            tile[t, c] = self.stabilizers[c].forward(values) - centers[c]
        is_hot = np.zeros(tile.shape, bool)
        if self.has_hot_pixels or self.is_blurred:
            is_hot = np.array([repair_channels(x, self.is_blurred) for x in tile])

        grey = [
            1 / s.inverse(x)[1] for s, x in zip(self.stabilizers, centers, strict=True)
        ]
        covariance = self.mixing @ self.mixing.T
        analysis, _ = choose_components(
            covariance,
            _details(tile[0]),
            np.array(grey),
            is_white=self.spectra[0].size == 1,
        )
        return Standardized(tile, centers, is_hot, analysis, self._spectra(analysis))

    def denoise(self, method: Method, frames: Planes, n_threads: int) -> Planes:
        """Denoise a tile of the noisy channels."""
        standardized = self.standardize(frames)
        tile, centers = standardized.tile, standardized.centers
        noise = standardized.find_noise(method, tile, n_threads)
        return [
            [
                self._restore(
                    c, frame[c], tile[t, c].astype(float) + center, noise[t, c]
                )
                for c, center in enumerate(centers)
            ]
            for t, frame in enumerate(frames)
        ]

    def _spectra(self, analysis: Array) -> Array:
        """Return the components' spectra, each with a mean of 1."""
        shares = np.square(analysis @ self.mixing) + 1e-30
        shares /= shares.sum(axis=1, keepdims=True)
        return np.sum(shares[:, :, None, None] * self.spectra, axis=1)

    def _restore(self, c: int, noisy: Array, stabilized: Array, noise: Array) -> Array:
        """Return channel ``c`` in its own units, given the stabilized noise."""
        means = self.stabilizers[c].unbiased_inverse(stabilized - noise, stabilized)
        return declip(means, noisy, self.limits[c], self.sigmas_at_limits[c])


def _details(channels: Array) -> Array:
    """Return a sample of each channel's cosine coefficients, if there is a choice."""
    if len(channels) == 1 or min(channels.shape[1:]) < SIDE:
        return np.empty((len(channels), 0))
    patches = (grid_patches(channel, SIDE, _MAX_PATCHES) for channel in channels)
    return np.array([cosine_coefficients(each).ravel() for each in patches])


def _combine(matrix: Array, images: Array) -> Array:
    """Apply a matrix to the channels of shape (..., n_channels, height, width)."""
    rows = images.reshape(*images.shape[:-2], -1)
    return (matrix.astype(images.dtype) @ rows).reshape(images.shape)
