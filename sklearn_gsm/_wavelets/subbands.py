"""One interface, ``Transform``, to the steerable pyramid and to PyWavelets.

A row joins coefficients of several bands that describe the same part of the image. So
a transform both computes its bands and says where, in pixels, their coefficients lie:

- ``decompose`` yields some bands of a 2-D float image, a few at a time.
- ``axes`` returns the vertical and the horizontal positions of a band's coefficients.
- Each level has ``n_orientations`` bands, and adjacent coefficients of level 0 are
  ``finest_step`` pixels apart.
- If ``is_local``, a pixel affects only the coefficients near it.
"""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pywt

from .._utils.types import Array, Shape
from .._utils.validation import check_count
from .pyramid import Band, SteerablePyramid, Subbands
from .spectra import level_shape

# PyWavelets' high-pass filters should sum to 0, but sum to as much as 3e-12. So a
# detail coefficient below this fraction of the low-pass coefficient is set to zero.
_FLAT_TOLERANCE = 2e-11


class Axis(NamedTuple):
    """The positions of a band's coefficients along one side of the image.

    There are ``size`` of them, and number ``i`` is centred on pixel
    ``origin + i * step``.
    """

    size: int
    origin: float
    step: float

    def centers(self) -> Array:
        """Return the centre of each coefficient, in pixels."""
        return self.origin + self.step * np.arange(self.size)

    def nearest(self, pixels: Array) -> Array:
        """Return the index of the coefficient that is nearest to each position."""
        index = np.floor((pixels - self.origin) / self.step + 0.5)
        return np.clip(index, 0, self.size - 1).astype(np.intp)


@dataclass
class SteerableTransform:
    """The real steerable pyramid of the mirrored image.

    A band with ``n`` coefficients along a side divides it into ``n`` equal cells, and
    each coefficient lies at the centre of its cell.
    """

    n_orientations: int
    finest_step = 1
    is_local = False

    def axes(self, image_shape: Shape, band: Band) -> list[Axis]:
        sides = zip(level_shape(image_shape, band[0]), image_shape, strict=True)
        return [Axis(n, (side / n - 1) / 2, side / n) for n, side in sides]

    def decompose(self, image: Array, bands: Collection[Band]) -> Iterator[Subbands]:
        pyramid = SteerablePyramid(n_levels_for(bands), self.n_orientations)
        return pyramid._decompose_in_turn(image, bands)


@dataclass
class SeparableTransform:
    """PyWavelets' transform of the mirrored image, cropped to the image.

    Orientations 0, 1 and 2 are the horizontal, vertical and diagonal details. Long
    filters add coefficients beyond the edges, and shift each band by a different
    amount. Each band keeps the coefficients whose centres cover the image best.
    """

    wavelet: str
    n_orientations = 3
    finest_step = 2
    is_local = True

    def axes(self, image_shape: Shape, band: Band) -> list[Axis]:
        return [axis for _, axis in self._crops(image_shape, band)]

    def decompose(self, image: Array, bands: Collection[Band]) -> Iterator[Subbands]:
        """Yield these bands, with exact zeros where the image is flat.

        A typical pixel's value is subtracted first, so that rounding errors scale with
        the image's contrast and not with its offset. The median of every eighth row and
        column is quick to compute, and robust to outliers.

        The mode ``"reflect"`` doesn't repeat the edge pixel. Repeating it would give
        the Haar wavelet a row of zeros along a side of odd length.
        """
        approximation = image.astype(np.float64) - np.median(image[::8, ::8])
        for level in range(n_levels_for(bands)):
            approximation, details = pywt.dwt2(approximation, self.wavelet, "reflect")
            for k in (k for k in range(self.n_orientations) if (level, k) in bands):
                window = tuple(kept for kept, _ in self._crops(image.shape, (level, k)))
                values = details[k][window]
                tolerance = _FLAT_TOLERANCE * np.abs(approximation[window])
                values = np.where(np.abs(values) > tolerance, values, 0)
                yield {(level, k): values.astype(image.dtype, copy=False)}

    def _crops(self, image_shape: Shape, band: Band) -> list[tuple[slice, Axis]]:
        """Return the slice of a band to keep and its positions, for each of two axes.

        With coefficients ``step`` pixels apart, ``ceil(side / step)`` are kept. The
        first is the one nearest to the centre of the first ``step`` pixels, provided
        that enough others follow it.
        """
        level, orientation = band
        step = 2 ** (level + 1)
        highpass_axes = (orientation != 1, orientation != 0)
        crops = []
        for side, is_highpass in zip(image_shape, highpass_axes, strict=True):
            n_kept, n_computed = -(-side // step), side
            for _ in range(level + 1):
                n_computed = (n_computed + pywt.Wavelet(self.wavelet).dec_len - 1) // 2
            origin = _first_center(self.wavelet, level, is_highpass)
            start = round(((step - 1) / 2 - origin) / step)
            start = min(max(start, 0), n_computed - n_kept)
            axis = Axis(n_kept, origin + start * step, step)
            crops.append((slice(start, start + n_kept), axis))
        return crops


Transform = SteerableTransform | SeparableTransform


def make_transform(wavelet: str, n_orientations: int) -> Transform:
    """Check these two parameters of an estimator, and return the transform they name.

    A wavelet of PyWavelets doesn't use ``n_orientations``, but it must still be valid.
    """
    check_count(n_orientations, "n_orientations")
    if wavelet == "steerable":
        return SteerableTransform(n_orientations)
    if wavelet not in pywt.wavelist(kind="discrete"):
        raise ValueError(
            "wavelet must be 'steerable' or one of pywt.wavelist(kind='discrete'); "
            f"got {wavelet!r}."
        )
    return SeparableTransform(wavelet)


def n_levels_for(bands: Collection[Band]) -> int:
    """Return how many levels a decomposition needs to have all these bands."""
    return 1 + max(level for level, _ in bands)


@functools.lru_cache(maxsize=256)
def _first_center(name: str, level: int, is_highpass: bool) -> float:
    """Return the pixel on which PyWavelets' first coefficient of a level is centred.

    Repeated filtering and halving equals one long filter, which the loop builds. Its
    delay is the mean index of its taps, weighted by their squares. The first
    coefficient is that filter's output at pixel ``2**(level + 1) - 1``. The result is
    rounded so that rounding errors don't decide between two equally near coefficients.
    """
    wavelet = pywt.Wavelet(name)
    taps = np.array(wavelet.dec_hi if is_highpass else wavelet.dec_lo)
    for _ in range(level):
        upsampled = np.kron(taps, [1, 0])[:-1]  # A zero goes between every two taps.
        taps = np.convolve(upsampled, wavelet.dec_lo)
    delay = np.average(np.arange(len(taps)), weights=taps**2)
    return round(2 ** (level + 1) - 1 - float(delay), 9)
