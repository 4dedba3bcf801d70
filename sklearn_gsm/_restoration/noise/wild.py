"""What restoration does with wild pixels, which ``_io/images.py`` defines.

The noise's estimate and the methods adapt to statistics of the image, which wild pixels
would swamp. So those never see them, and the pixels are returned unchanged.

Both functions take a frame's channels. They return new ones, and a mask of shape
(height, width) of the pixels to return unchanged.
"""

import numpy as np
from scipy import ndimage

from ..._io.images import SMALLEST_NO_DATA, wild_pixels
from ..._utils.types import Array

# A pixel that is fewer ranges than this from the others hardly moves their statistics.
_WILD_GAP = 2.0


def replace_wild(channels: list[Array], keeps_lone: bool) -> tuple[list[Array], Array]:
    """Put medians at the pixels that are wild in any channel.

    A bright point is clipped instead, or its rim would be left as lone pixels. With
    ``keeps_lone``, a lone wild pixel is left to ``hot_pixels.py``, unless its value is
    so large that it must mark missing data.
    """
    is_wild, is_point = np.zeros((2, *channels[0].shape), bool)
    for marks, lone, points in map(_find_wild, channels):
        is_wild |= marks | points | (lone & (not keeps_lone))
        is_point |= points
    if not is_wild.any() or is_wild.all():
        return channels, is_wild
    tamed = []
    for channel in channels:
        low, median, high = np.nanquantile(channel[~is_wild].astype(float), [0, 0.5, 1])
        fill = np.where(is_point, np.clip(channel, low, high), median)
        tamed.append(np.where(is_wild, fill, channel))
    return tamed, is_wild


def drop_wild(channels: list[Array]) -> tuple[list[Array], Array]:
    """Put NaN at the wild pixels that blur can't have made. Only marks are kept."""
    is_kept, tamed = np.zeros(channels[0].shape, bool), []
    for channel in channels:
        marks, lone, _ = _find_wild(channel)
        is_kept |= marks
        is_dropped = marks | lone
        tamed.append(
            np.where(is_dropped, np.nan, channel) if is_dropped.any() else channel
        )
    return tamed, is_kept


def _find_wild(channel: Array) -> tuple[Array, Array, Array]:
    """Divide the wild pixels into marks for no data, lone pixels and bright points.

    Marks are huge, or share one value.
    """
    found = wild_pixels(channel, _WILD_GAP)
    if not found.any():
        return found, found, found
    marks = found & (np.abs(channel, dtype=float) >= SMALLEST_NO_DATA)
    n_nearby = ndimage.convolve(found.view(np.uint8), np.ones((3, 3)), mode="mirror")
    lone = found & ~marks & (n_nearby == 1)
    others = found & ~marks & ~lone
    if len(np.unique(channel[others])) == 1:
        marks |= others
    return marks, lone, others & ~marks
