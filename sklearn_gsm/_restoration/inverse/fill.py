"""A smooth fill of missing pixels, which approximates harmonic interpolation.

Each missing pixel should be the mean of its four neighbours. Jacobi's iteration gets
there slowly in a wide hole, so it starts from the fill of a half-size image,
recursively, as in multigrid methods. The fill never leaves the range of the other
values.

Regions that a mask set to zero hold no data either, and are found here too.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy import ndimage

from ..._utils.types import Array
from ..tiles import ALIGNMENT

_WIDE = 17  # A hole of this side holds more than two patches, and gets no detail.
# A square in which so many photons are expected is empty once in 500 million times.
_MIN_SURPRISE = 20
_N_SWEEPS = 8  # So many remove the blocks that enlarging a half-size fill leaves.
_STENCIL = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]]) / 5  # The centre damps a sweep.


def fill_smoothly(images: Array, overview: Array | None = None) -> Array:
    """Return images of shape (..., height, width), with their NaN filled in.

    ``overview`` is the fill after some halvings, if it is known. Without it, an image
    in which every pixel is missing comes back as zeros.
    """
    (height, width), is_missing = images.shape[-2:], np.isnan(images)
    if not is_missing.any():
        return images
    if overview is not None and overview.shape == images.shape:
        return overview
    observed = np.where(is_missing, 0.0, images)
    if height == width == 1:
        return observed
    halved = fill_smoothly(_block_means(images, 2), overview)
    guess = halved.repeat(2, axis=-2).repeat(2, axis=-1)[..., :height, :width]
    stencil = _STENCIL.reshape((1,) * (images.ndim - 2) + _STENCIL.shape)
    for _ in range(_N_SWEEPS):
        guess = ndimage.correlate(np.where(is_missing, guess, observed), stencil)
    return np.where(is_missing, guess, observed)


class SmoothFill:
    """The fill of a large image, made one tile at a time.

    The tiles share a fill of the image at low resolution, so they agree in wide holes.
    """

    def __init__(self, image: Array) -> None:
        self._image, self._overview = image, None
        if np.isnan(image.min()):
            bands = np.split(image, range(ALIGNMENT, len(image), ALIGNMENT))
            means = np.vstack([_block_means(band, ALIGNMENT) for band in bands])
            self._overview = fill_smoothly(means)

    def __getitem__(self, pixels: tuple[slice, ...]) -> Array:
        if self._overview is None:
            return self._image[pixels]
        blocks = (slice(s.start // ALIGNMENT, ceil(s.stop / ALIGNMENT)) for s in pixels)
        return fill_smoothly(self._image[pixels], self._overview[tuple(blocks)])


def wide_holes(image: Array) -> Array:
    """Mark the missing pixels that lie in a square without any data."""
    is_missing = np.isnan(image)
    return ndimage.grey_opening(is_missing, _WIDE) if is_missing.any() else is_missing


def blank_regions(image: Array) -> Array:
    """Mark the regions that were set to zero.

    They are the squares of zeros that are too large for chance. Sparse photons leave
    such squares too, but also lone photons. Among the pixels that aren't zero, those
    with one such neighbour and those with none are in the ratio ``8 q / (1 - q)``,
    where ``q`` is the chance of a photon in the darkest part of the image.
    """
    is_zero = image == 0
    if np.count_nonzero(is_zero) < _MIN_SURPRISE:
        return np.zeros_like(is_zero)
    is_lit = (~is_zero).view(np.uint8)
    n_nearby = ndimage.correlate(is_lit, np.ones((3, 3), np.uint8))[~is_zero]
    n_lone, n_paired = np.sum(n_nearby == 1), np.sum(n_nearby == 2)
    # The added counts give a side of 3 pixels if there is no sign of sparse photons.
    rate = np.log1p((n_paired + 1) / (8 * n_lone + 0.1))
    return ndimage.grey_opening(is_zero, ceil(np.sqrt(_MIN_SURPRISE / rate)))


def masked_out(channels: Sequence[Array]) -> Array:
    """Mark the blank regions of all channels, if a mask cut them out of the picture.

    The picture is then about as bright at their rim as a little further in. Light that
    fades into a black ground is far dimmer at the rim, and those zeros are data.
    """
    is_blank = np.all([blank_regions(channel) for channel in channels], axis=0)
    if not is_blank.any():
        return is_blank
    near, far = (ndimage.maximum_filter(is_blank, side) for side in (3, 7))
    rim, inner = (
        np.nansum(np.abs([x[ring] for x in channels], dtype=float)) / max(ring.sum(), 1)
        for ring in (near & ~is_blank, far & ~near)
    )
    return is_blank & (0 < inner < 2 * rim)


def mirror_into(image: Array, holes: Array) -> Array:
    """Give each pixel of the holes the value opposite it, across the nearest rim."""
    if holes.all() or not holes.any():
        return image
    _, nearest = ndimage.distance_transform_edt(holes, return_indices=True)
    opposite = 2 * nearest - np.indices(image.shape)
    return ndimage.map_coordinates(image, opposite, order=0, mode="mirror")


def _block_means(images: Array, side: int) -> Array:
    """Average the observed pixels of square blocks. An empty block gives NaN."""
    is_observed = ~np.isnan(images)
    sums = np.array([np.where(is_observed, images, 0), is_observed], float)
    for axis in (-2, -1):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], side), axis)
    return sums[0] / np.where(sums[1], sums[1], np.nan)
