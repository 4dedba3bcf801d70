"""Isolated hot and dead pixels, which are told from stars by their surroundings.

A lens spreads even a point of light over the adjacent pixels, and a faulty pixel leaves
them as they were. So a pixel counts as faulty if it stands far out from all eight of
its neighbours, and the four adjacent ones aren't raised with it. Specks in a sharp
texture can pass that test too, but they are rare in smooth regions. So nothing is
repaired unless many of the cases lie in such regions.
"""

import numpy as np

from ..._utils.types import Array

# A faulty pixel lies this many standard deviations of the noise beyond every neighbour.
# Gaussian noise alone does so about once in ten million pixels.
_MIN_GAP = 4.5
# It also lies this many times their spread from their median, so it is no fine detail.
_MIN_EXCESS_OVER_SPREAD = 3.0
# A clear case stands out by this many spreads of its wider surroundings too. Faults are
# as common in smooth regions as elsewhere, so at least this share of them are clear.
_CLEAR_EXCESS_OVER_SPREAD, _MIN_CLEAR_SHARE = 7.0, 0.2
# A star that is 1.2 pixels wide at half its height raises the adjacent pixels by 15% of
# its peak. A faulty pixel's may be raised by about half that, to allow for noise.
_MAX_ADJACENT_SHARE = 0.08
_DOWN, _ACROSS = np.indices((5, 5)).reshape(2, -1)
_SQUARED_DISTANCES = (_DOWN - 2) ** 2 + (_ACROSS - 2) ** 2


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

    The channel's noise must have unit variance. A blurred one has no specks, so each
    case in it counts, however smooth its region is.
    """
    is_faulty = np.zeros(channel.shape, bool)
    if min(channel.shape) < 3:
        return is_faulty
    (height, width), padded = channel.shape, np.pad(channel, 2, "reflect")
    is_neighbour = np.isin(_SQUARED_DISTANCES, [1, 2])
    highest, lowest = np.full_like(channel, -np.inf), np.full_like(channel, np.inf)
    for y, x in zip(_DOWN[is_neighbour], _ACROSS[is_neighbour], strict=True):
        np.maximum(highest, padded[y : y + height, x : x + width], out=highest)
        np.minimum(lowest, padded[y : y + height, x : x + width], out=lowest)
    rows, columns = np.nonzero(
        np.maximum(channel - highest, lowest - channel) > _MIN_GAP
    )

    windows = padded[rows[:, None] + _DOWN, columns[:, None] + _ACROSS]
    neighbours, ring = windows[:, is_neighbour], windows[:, _SQUARED_DISTANCES > 2]
    median = np.median(neighbours, axis=1)
    excess, spread = channel[rows, columns] - median, neighbours.std(axis=1)
    rise = windows[:, _SQUARED_DISTANCES == 1].mean(axis=1) - np.median(ring, axis=1)
    is_found = np.abs(excess) > _MIN_EXCESS_OVER_SPREAD * spread
    is_found &= rise / excess < _MAX_ADJACENT_SHARE
    is_clear = np.abs(excess) > _CLEAR_EXCESS_OVER_SPREAD * np.maximum(
        ring.std(axis=1), spread
    )
    may_be_specks = np.sum(is_found & is_clear) < _MIN_CLEAR_SHARE * is_found.sum()
    if may_be_specks and not is_blurred:
        return is_faulty
    found = rows[is_found], columns[is_found]
    channel[found], is_faulty[found] = median[is_found], True
    return is_faulty
