"""Checking a point spread function (PSF).

Inside the package a PSF has shape (n_channels, [depth, ]height, width). Its sides are
odd, its centre is the middle pixel, and each channel sums to 1. One channel serves any
number.
"""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from ..._io.psf import read_psf
from ..._utils.types import Array
from ..noise.hot_pixels import repair_hot_pixels

# A sum below this fraction of the absolute values' is zero but for rounding in float32.
_MIN_RELATIVE_SUM = 1e-6
# Outer rows and columns that weigh less than this in all are lost in float32 too.
_NEGLIGIBLE = 1e-7
_BRIGHT = 1e6  # A point of this flux stands far above noise of unit variance.
_MIN_WRAPPED_SIDE = 8  # A smaller array may have a true blur all along its border.
_MIN_WRAPPED_SHARE = 0.9  # A diagonal motion has only half its weight near the corners.
# A symmetric PSF correlates this well with its mirror image, even if it was measured.
_MIN_SYMMETRY = 0.95
# A measured bead stands this many times as high as its background is uneven, or more.
_MIN_BEAD_HEIGHT = 15
_CUBE = 3  # Light is told from noise by the means of cubes of this side.
_MIN_LIGHT = 4  # Noise alone seldom raises such a mean by so many standard errors.
_RINGING = 4  # A shift by half a pixel spreads a sharp kernel about this much further.


class PSF(NamedTuple):
    """The kernel of each channel, and the shape that was given."""

    kernels: Array
    given_shape: tuple[int, ...]

    @property
    def reach(self) -> int:
        """How many pixels the blur extends from its centre. At 0 there is none."""
        return max(self.kernels.shape[1:]) // 2

    @property
    def is_volume(self) -> bool:
        """Whether the blur acts across the slices of a volume too."""
        return self.kernels.ndim == 4

    @property
    def is_common(self) -> bool:
        """Whether all channels have the same kernel."""
        return not np.ptp(self.kernels, axis=0).any()

    @property
    def spreads_points(self) -> bool:
        """Whether the image of a bright point can be told from a hot pixel."""
        in_focus = (x[len(x) // 2] if self.is_volume else x for x in self.kernels)
        points = (_BRIGHT * np.pad(kernel, 2) for kernel in in_focus)
        return not any(repair_hot_pixels(x, is_blurred=True).any() for x in points)

    def check_image(self, shape: tuple[int, ...], n_channels: int, name: str) -> None:
        """Refuse other channels, or an image smaller than the PSF. A volume may be."""
        if not self.is_common and len(self.kernels) != n_channels:
            raise ValueError(
                f"psf has {len(self.kernels)} channels, but {name} has {n_channels}. "
                "For a PSF with slices, a file's header must call them Z, and an array "
                "needs volume=True."
            )
        if not self.is_volume and np.greater(self.given_shape, shape).any():
            raise ValueError(
                f"psf is larger than the image: it has {self.given_shape[0]}x"
                f"{self.given_shape[1]} pixels, but {name} has {shape[0]}x{shape[1]}. "
                "Crop the PSF around its centre."
            )


NO_BLUR = PSF(np.ones((1, 1, 1)), (0, 0))


def check_psf(psf: ArrayLike | str | os.PathLike[str], is_volume: bool = False) -> PSF:
    """Check an array or a file, and normalize it. A file may say it is a volume."""
    values = psf
    try:
        if isinstance(psf, str | os.PathLike):
            values = read_psf(psf, is_volume)
            is_volume = is_volume or values.ndim == 4
        kernels = np.asanyarray(values)
    except FileNotFoundError as error:
        raise ValueError(f"psf is neither an array nor a file: {psf!s}") from error
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"psf is invalid: {error}") from error
    if kernels.dtype.kind not in "buif":
        raise ValueError(f"psf must be an array of real numbers; got {psf!r:.80}.")
    if not kernels.size:
        raise ValueError(f"psf is empty: it has shape {kernels.shape}.")
    n_axes = 3 if is_volume else 2
    if kernels.ndim not in (n_axes, n_axes + 1):
        hint = " For a blur along each row, pass [psf]." * (kernels.ndim == 1)
        raise ValueError(
            f"psf has shape {kernels.shape}, not (height, width[, channels]), or with "
            f"volume=True (depth, height, width[, channels]).{hint}"
        )
    if np.ma.is_masked(kernels) or not np.isfinite(kernels).all():
        raise ValueError("psf must be finite, with no NaN or masked values.")
    shape = kernels.shape[:n_axes]
    channels = np.moveaxis(np.asarray(kernels, float).reshape(*shape, -1), -1, 0)
    centered = list(map(_normalized, channels))
    sides = np.max([kernel.shape for kernel in centered], axis=0)
    padded = [np.pad(x, (sides - x.shape)[:, None] // 2) for x in centered]
    return PSF(np.array(padded), shape)


def _normalized(kernel: Array) -> Array:
    """Return one channel's kernel with a sum of 1, and its centre in the middle."""
    if kernel.ndim == 3:
        kernel = _without_background(kernel)
    if kernel.sum() <= _MIN_RELATIVE_SUM * np.abs(kernel).sum():
        raise ValueError(
            "psf sums to zero or less, so it is no blur. Its sum must be positive in "
            "every channel. An array with slices needs volume=True."
        )
    if _is_wrapped(kernel):
        raise ValueError(
            "psf lies in the corners of its array, as an inverse FFT leaves it. Move "
            "it to the centre with numpy.fft.fftshift(psf, axes="
            f"{tuple(range(kernel.ndim))})."
        )
    kernel = _centered(kernel / kernel.sum())
    for axis in range(kernel.ndim):
        weights = np.abs(np.moveaxis(kernel, axis, 0)).reshape(kernel.shape[axis], -1)
        weights = weights.sum(axis=1)
        n_cut = int(np.sum(np.cumsum(weights + weights[::-1]) < _NEGLIGIBLE))
        kernel = kernel.take(range(n_cut, len(weights) - n_cut), axis)
    return kernel / kernel.sum()


def _without_background(bead: Array) -> Array:
    """Subtract the level that a measured bead lies on, and clear all but its light.

    The darkest of the slices' rims shows the background. It is the PSF's own light if
    it isn't flat, or if it is faint and positive throughout, as a computed PSF's is. A
    bead whose background was subtracted still has noise, which reaches zero. If that
    was clipped, what is left of it is a background again.
    """
    smooth = ndimage.uniform_filter(bead, _CUBE)
    darkest = _rims(bead).mean(axis=1).argmin()
    rim, smooth_rim = _rims(bead)[darkest], _rims(smooth)[darkest]
    level = rim.mean()
    # Averaging lets a faint bead stand out. It leaves the error of a mean, or more.
    error = rim.std() / _CUBE**1.5
    is_flat = _MIN_BEAD_HEIGHT * max(smooth_rim.std(), error) < smooth.max() - level
    is_bright = level > bead.mean() / 2 or bead.min() > level / 2
    if not (is_flat and (is_bright or rim.min() <= 0 < rim.std())):
        return bead
    regions, _ = ndimage.label(smooth - level > _MIN_LIGHT * error)
    return np.where(regions == regions.flat[smooth.argmax()], bead - level, 0)


def _rims(volume: Array) -> Array:
    """Return the outermost voxels of each slice, as one row for each."""
    return np.hstack([volume[:, 0], volume[:, -1], volume[:, :, 0], volume[:, :, -1]])


def _is_wrapped(kernel: Array) -> bool:
    """Tell whether a PSF peaks at its first pixel, and goes on in the other corners."""
    if min(kernel.shape[-2:]) < _MIN_WRAPPED_SIDE or kernel.argmax() != 0:
        return False
    plane = kernel[0] if kernel.ndim == 3 else kernel
    down, across = (np.abs(np.fft.fftfreq(n)) < 1 / 4 for n in plane.shape)
    is_in_corners = plane[np.ix_(down, across)].sum() > _MIN_WRAPPED_SHARE * plane.sum()
    return bool(is_in_corners and min(plane[-1, 0], plane[0, -1]) > 0)


def _centered(kernel: Array) -> Array:
    """Pad a kernel so that its centre is the middle pixel of odd sides."""
    centre = _centre(kernel)
    before, fractions = centre.astype(int), centre % 1
    after = np.array(kernel.shape) - 1 - before
    reach = np.maximum(before, after) + _RINGING * (fractions > 0)
    kernel = np.pad(kernel, np.c_[reach - before, reach - after])
    if fractions.any():
        kernel = fft.ifftn(ndimage.fourier_shift(fft.fftn(kernel), -fractions)).real
    return kernel


def _centre(kernel: Array) -> Array:
    """Return the index of a kernel's centre, which may lie between two pixels.

    A symmetric kernel's convolution with itself peaks at twice its centre. In a volume
    that counts wherever it lies. The brightest voxel is the centre of any other kernel,
    and along any axis on which it is in the very middle. A hot voxel doesn't count as
    the brightest, since its surroundings are dark.

    In an image, a kernel may be the trace of a motion, which has no centre of its own.
    It gets that of ``scipy.signal.convolve``, unless it is symmetric about another of
    the usual ones: the middle of an even side or, after ``fftshift``, the next pixel.
    """
    sides = np.array(kernel.shape)
    overlaps = fft.irfftn(fft.rfftn(np.float32(kernel), 2 * sides) ** 2, 2 * sides)
    centre = np.divide(np.unravel_index(overlaps.argmax(), overlaps.shape), 2)
    is_symmetric = overlaps.max() > _MIN_SYMMETRY * np.sum(kernel**2)
    if kernel.ndim == 3:
        smooth = ndimage.uniform_filter(kernel, _CUBE)
        core = np.where(smooth > smooth.max() / 2, kernel, 0)
        brightest = np.array(np.unravel_index(core.argmax(), kernel.shape))
        return np.where(is_symmetric & (2 * brightest != sides - 1), centre, brightest)
    is_central = np.all(((sides - 1) // 2 <= centre) & (centre <= sides // 2))
    return centre if is_symmetric and is_central else (sides - 1) // 2
