"""Isolated hot and dead pixels, which are told from the scene by their surroundings.

A lens spreads even a point of light over the adjacent pixels, and a faulty pixel leaves
them as they were. So a pixel counts as faulty if it stands far out from all eight of
its neighbours, and the four adjacent ones aren't raised with it. But some scenes are
sharper than their pixels, as print is, and the dot of an i passes that test too. Such a
scene also has lines that are one pixel wide. So a faulty pixel must stand out much
further than any such detail around it.
"""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._utils.types import Array

# A faulty pixel lies this many standard deviations of the noise beyond every neighbour.
# Gaussian noise alone does so about once in ten million pixels.
_MIN_GAP = 4.5
# A star that is 1.2 pixels wide at half its height raises the adjacent pixels by 15% of
# its peak. A faulty pixel's may be raised by about half that, to allow for noise.
_MAX_ADJACENT_SHARE = 0.08
# The gap is also this many times the height of the detail within this many pixels.
_MIN_GAP_OVER_DETAIL, _RADIUS = 1.5, 12
# These mark places in a window of 5x5 pixels.
_DOWN, _ACROSS = np.abs(np.indices((5, 5)) - 2)
_IS_ADJACENT, _RINGS = _DOWN + _ACROSS == 1, np.maximum(_DOWN, _ACROSS)


def repair_channels(channels: Array, is_blurred: bool) -> Array:
    """Apply ``repair_hot_pixels`` to the channels of one picture, along the first axis.

    A pixel that stands out in another channel too, but isn't faulty there, is a small
    object. It is left as it was, since repairing some of its channels would colour it.
    """
    before = channels.copy()
    is_faulty = np.array([repair_hot_pixels(x, is_blurred) for x in channels])
    for y, x in np.argwhere(is_faulty.any(axis=0) & ~is_faulty.all(axis=0)):
        around = before[:, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        excess = before[:, y, x] - np.median(around, axis=(1, 2))
        if (np.abs(excess[~is_faulty[:, y, x]]) > _MIN_GAP).any():
            channels[:, y, x], is_faulty[:, y, x] = before[:, y, x], False
    return is_faulty


def repair_hot_pixels(channel: Array, is_blurred: bool = False) -> Array:
    """Give faulty pixels their neighbours' median in place, and return their mask.

    The channel's noise must have unit variance. A blurred one has no sharp detail.
    """
    windows = sliding_window_view(np.pad(channel, 2, "reflect"), (5, 5))
    gaps = _gaps(windows, _RINGS == 1)
    is_faulty = (gaps > _MIN_GAP) & (min(channel.shape) >= 3)
    around = windows[is_faulty]
    excess = around[:, 2, 2] - _median(around, 1)
    rise = around[:, _IS_ADJACENT].mean(axis=1) - _median(around, 2)
    is_faulty[is_faulty.copy()] = rise / excess < _MAX_ADJACENT_SHARE
    if is_faulty.any() and not is_blurred:
        lines = (_gaps(windows, _IS_ADJACENT & (x == 0)) for x in (_DOWN, _ACROSS))
        heights = np.pad(np.maximum(*lines) * ~is_faulty, _RADIUS)
        for y, x in np.argwhere(is_faulty):
            nearby = heights[y : y + 2 * _RADIUS + 1, x : x + 2 * _RADIUS + 1]
            # The highest two may be a pair of faults that touch.
            detail = np.partition(nearby, -3, axis=None)[-3]
            is_faulty[y, x] = gaps[y, x] > _MIN_GAP_OVER_DETAIL * detail
    channel[is_faulty] = _median(windows[is_faulty], 1)
    return is_faulty


def _gaps(windows: Array, is_neighbour: Array) -> Array:
    """Return how far each window's centre lies outside the range of some neighbours."""
    neighbours = [windows[..., y, x] for y, x in np.argwhere(is_neighbour)]
    low, high = reduce(np.minimum, neighbours), reduce(np.maximum, neighbours)
    return np.abs(windows[..., 2, 2] - np.clip(windows[..., 2, 2], low, high))


def _median(windows: Array, distance: int) -> Array:
    return np.median(windows[:, distance == _RINGS], axis=1)
