"""Checking a point spread function (PSF).

Inside the package a PSF has shape (n_channels, height, width). Its sides are odd, its
centre is the middle pixel, and each channel sums to 1. One channel serves any number.
"""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from ..._io.psf import read_psf
from ..._utils.types import Array, Shape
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
_RINGING = 4  # A shift by half a pixel spreads a sharp kernel about this much further.


class PSF(NamedTuple):
    """The kernel of each channel, and the shape (height, width) that was given."""

    kernels: Array
    given_shape: Shape

    @property
    def reach(self) -> int:
        """How many pixels the blur extends from its centre. At 0 there is none."""
        return max(self.kernels.shape[1:]) // 2

    @property
    def is_common(self) -> bool:
        """Whether all channels have the same kernel."""
        return not np.ptp(self.kernels, axis=0).any()

    @property
    def spreads_points(self) -> bool:
        """Whether the image of a bright point can be told from a hot pixel."""
        points = (_BRIGHT * np.pad(kernel, 2) for kernel in self.kernels)
        return not any(repair_hot_pixels(x, is_blurred=True).any() for x in points)

    def check_image(self, shape: Shape, n_channels: int, name: str) -> None:
        """Refuse an image that is smaller than the PSF, or has other channels."""
        if not self.is_common and len(self.kernels) != n_channels:
            raise ValueError(
                f"psf has {len(self.kernels)} channels along its last axis, but {name} "
                f"has {n_channels}. A PSF can't extend across frames."
            )
        if np.greater(self.given_shape, shape).any():
            raise ValueError(
                f"psf is larger than the image: it has {self.given_shape[0]}x"
                f"{self.given_shape[1]} pixels, but {name} has {shape[0]}x{shape[1]}. "
                "Crop the PSF around its centre."
            )


NO_BLUR = PSF(np.ones((1, 1, 1)), (0, 0))


def check_psf(psf: ArrayLike | str | os.PathLike[str]) -> PSF:
    """Check an array or a file, and normalize it."""
    try:
        values = read_psf(psf) if isinstance(psf, str | os.PathLike) else psf
        kernels = np.asanyarray(values)
    except FileNotFoundError as error:
        raise ValueError(f"psf is neither an array nor a file: {psf!s}") from error
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"psf is invalid: {error}") from error
    if kernels.dtype.kind not in "buif":
        raise ValueError(f"psf must be an array of real numbers; got {psf!r:.80}.")
    if not kernels.size:
        raise ValueError(f"psf is empty: it has shape {kernels.shape}.")
    if kernels.ndim not in (2, 3):
        hint = " For a blur along each row, pass [psf]." * (kernels.ndim == 1)
        raise ValueError(
            f"psf has shape {kernels.shape}, not (height, width[, channels]).{hint}"
        )
    if np.ma.is_masked(kernels) or not np.isfinite(kernels).all():
        raise ValueError("psf must be finite, with no NaN or masked values.")
    kernels = np.moveaxis(np.atleast_3d(np.asarray(kernels, float)), 2, 0)
    sums = kernels.sum(axis=(1, 2), keepdims=True)
    if (sums <= _MIN_RELATIVE_SUM * np.abs(kernels).sum((1, 2), keepdims=True)).any():
        raise ValueError(
            "psf sums to zero or less, so it is no blur. Its sum must be positive in "
            "every channel."
        )
    if _is_wrapped(kernels):
        raise ValueError(
            "psf lies in the corners of its array, as an inverse FFT leaves it. Move "
            "it to the centre with numpy.fft.fftshift(psf, axes=(0, 1))."
        )
    return PSF(_centered(kernels / sums), kernels.shape[1:])


def _is_wrapped(kernels: Array) -> bool:
    """Tell whether a PSF peaks at index (0, 0), and goes on in the other corners."""
    kernel = kernels.sum(axis=0)
    if min(kernel.shape) < _MIN_WRAPPED_SIDE or kernel.argmax() != 0:
        return False
    down, across = (np.abs(np.fft.fftfreq(n)) < 1 / 4 for n in kernel.shape)
    is_in_corners = (
        kernel[np.ix_(down, across)].sum() > _MIN_WRAPPED_SHARE * kernel.sum()
    )
    return bool(is_in_corners and min(kernel[-1, 0], kernel[0, -1]) > 0)


def _centered(kernels: Array) -> Array:
    """Put the centre in the middle of odd sides, and cut off negligible margins.

    ``scipy.signal.convolve`` takes the pixel before the middle of an even side for the
    centre, so such a side gets a zero in front. A PSF that is symmetric about a later
    point is then moved back.
    """
    offsets = _offsets_of_symmetry(kernels)
    kernels = np.pad(kernels, [(0, 0), *((1 - n % 2, 0) for n in kernels.shape[1:])])
    if offsets.any():
        kernels = np.pad(kernels, [(0, 0), *[(_RINGING, _RINGING)] * 2])
        moved = ndimage.fourier_shift(fft.fft2(kernels), [0, *-offsets])
        kernels = fft.ifft2(moved).real
    for axis in (1, 2):
        weights = np.abs(kernels).sum(axis=(0, 3 - axis))
        n_cut = int(np.sum(np.cumsum(weights + weights[::-1]) < _NEGLIGIBLE))
        kernels = kernels.take(range(n_cut, len(weights) - n_cut), axis)
    return kernels / kernels.sum(axis=(1, 2), keepdims=True)


def _offsets_of_symmetry(kernels: Array) -> Array:
    """Return how far a symmetric kernel's centre lies past SciPy's, along each axis.

    An even side has no middle pixel. Its centre is by convention the pixel before the
    middle, the middle itself or, after ``fftshift``, the next pixel. Any other kernel
    gets zeros. A kernel's convolution with itself peaks at twice its centre.
    """
    sides = np.array(kernels.shape[1:])
    overlaps = fft.irfft2(fft.rfft2(kernels, 2 * sides) ** 2, 2 * sides).sum(axis=0)
    centre = np.divide(np.unravel_index(overlaps.argmax(), overlaps.shape), 2)
    is_symmetric = overlaps.max() > _MIN_SYMMETRY * np.sum(kernels**2)
    is_central = np.all(((sides - 1) // 2 <= centre) & (centre <= sides // 2))
    return (centre - (sides - 1) // 2) * (is_symmetric and is_central)
