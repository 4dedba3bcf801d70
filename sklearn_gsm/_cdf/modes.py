"""Dividing a column's rows among its modes, so that each can have its own network.

One network can separate only a few modes that are near each other. But a density ``p``
is the sum of the parts ``r_k * p`` for any shares ``r_k(x)`` that add up to 1, and if
the shares change at the valleys of ``p``, each part has one mode. The parts are fitted
separately, each in its own units, so the distances between modes don't matter. By the
log-sum inequality, the mixture's divergence from ``p`` is at most the weighted mean of
the parts' divergences.

A valley is an interval whose density is significantly lower than that of some interval
on its left, and of some interval on its right. Intervals of all sizes are compared.
"""

from bisect import insort
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._stats.robust import weighted_quantiles
from .._utils.types import Array
from .likelihood import group_starts

# Each mode costs a network's time, in the fit and in every later call.
_MAX_MODES = 24
# The confidence limits of a density are this many standard errors from its estimate.
# The valley's is wide because over a thousand intervals compete to be the lowest.
_PEAK_ERRORS, _VALLEY_ERRORS = 2.7, 4.2
# The intervals are runs of this many bins.
_RUN_LENGTHS = 2 ** np.arange(6)
# A part leaves out the values of which it has less than this share.
_MIN_SHARE = 1e-3


class Valley(NamedTuple):
    """The index of the first value after a valley, and how significant the valley is.

    ``depth`` is the lower limit of the lesser peak's density, over the upper limit of
    the valley's. It is significant if that exceeds 1.
    """

    depth: float
    split: int


def split_modes(
    values: Array, counts: Array, step: float, noise_width: float = 0.0
) -> list[tuple[Array, Array]]:
    """Return the values and the counts of each part, from left to right.

    ``values`` are sorted and distinct, and ``step`` is that of their lattice, or 0.
    The deepest valley is split first, and its two sides are then searched on their own,
    which bins them more finely.

    If the density is to be convolved with uniform noise, no part can be narrower than
    ``noise_width``. So neighbours whose medians are nearer than that stay joined.

    Across a valley the share changes as a Gaussian CDF, whose scale is half the
    interquartile range of the narrower side. A sudden change would give each part an
    edge, which a network fits less well. That scale leaves out the noise's own share,
    since noise gives a part edges anyway.
    """
    evidence = _independent_counts(values, counts, step)
    splits, valleys = [0, len(values)], {}
    while len(splits) <= _MAX_MODES:
        for start, stop in pairwise(splits):
            if (start, stop) not in valleys:
                side = values[start:stop], evidence[start:stop]
                valleys[start, stop] = _deepest_valley(*side, step)
        start, stop = max(pairwise(splits), key=valleys.__getitem__)
        if valleys[start, stop].depth <= 1:
            break
        insort(splits, start + valleys[start, stop].split)
    if noise_width and len(splits) > 2:
        medians = [
            weighted_quantiles(values[a:b], counts[a:b], [0.5])[0]
            for a, b in pairwise(splits)
        ]
        is_apart = np.diff(medians) >= noise_width
        splits = [0, *compress(splits[1:-1], is_apart), len(values)]
    if len(splits) == 2:
        return [(values, counts)]

    recorded = [
        np.ptp(weighted_quantiles(values[a:b], counts[a:b], [0.25, 0.75])) / 2
        for a, b in pairwise(splits)
    ]
    spreads = np.sqrt(np.maximum(np.square(recorded) - (noise_width / 4) ** 2, 0))
    parts, remaining = [], np.ones(len(values))
    for split, sides in zip(splits[1:-1], pairwise(spreads), strict=True):
        gap = values[split] - values[split - 1]
        distance = values[split] - gap / 2 - values
        share = remaining * ndtr(distance / max(min(sides), gap / 100))
        is_kept = share > _MIN_SHARE
        parts.append((values[is_kept], (share * counts)[is_kept]))
        remaining -= share * is_kept
    is_kept = remaining > _MIN_SHARE
    return [*parts, (values[is_kept], (remaining * counts)[is_kept])]


def _independent_counts(values: Array, counts: Array, step: float) -> Array:
    """Return how many independent rows each value is worth as evidence of a mode.

    Independent rows share a value if the column has only a few, or lies on a lattice
    whose points are mostly occupied. Other ties come from weights or from resampling,
    and would pass for modes. The counts are then scaled to Kish's effective sample
    size, and no value is worth more than one row.
    """
    if len(values) <= _MAX_MODES or (step and np.median(np.diff(values)) < 1.5 * step):
        return counts
    return np.minimum(counts * (counts.sum() / (counts @ counts)), 1)


def _deepest_valley(values: Array, counts: Array, step: float) -> Valley:
    """Compare the densities of all runs of bins, and split the deepest in the middle.

    The bins are those that the network is fitted to. On a lattice they are unions of
    cells, and an empty stretch between two of them is a bin of its own. The square root
    of a Poisson count has a standard error of 1/2, which gives the confidence limits.
    """
    scale = np.ptp(weighted_quantiles(values, counts, [0.1, 0.9]))
    first = group_starts((values - values[len(values) // 2]) / (scale or 1), counts)
    last = np.append(first[1:], len(values)) - 1
    # The edges alternate between the start of a bin and its end. Off a lattice, they
    # are at values, each of which has half its count on either side.
    indices = np.c_[first, last].ravel()
    sides = np.tile([-0.5, 0.5], len(first))
    edges = values[indices] + sides * step
    totals = np.cumsum(counts)[indices] - counts[indices] * (0.5 - sides * (step > 0))

    lengths = np.r_[1, 2 * _RUN_LENGTHS + 1]
    starts, runs = np.nonzero(np.add.outer(np.arange(len(edges)), lengths) < len(edges))
    stops = starts + lengths[runs]
    has_width = edges[stops] - edges[starts] > max(step / 2, 1e-8 * scale)
    starts, stops = starts[has_width], stops[has_width]
    if not len(starts):
        return Valley(0.0, 0)
    widths = edges[stops] - edges[starts]
    roots = np.sqrt(np.abs(totals[stops] - totals[starts]))
    lower = np.maximum(roots - _PEAK_ERRORS / 2, 0) ** 2 / widths
    upper = (np.hypot(roots, 1) + _VALLEY_ERRORS / 2) ** 2 / widths

    peak_before, peak_after = np.zeros((2, len(edges)))
    np.maximum.at(peak_before, stops, lower)
    np.maximum.at(peak_after, starts, lower)
    peak_before = np.maximum.accumulate(peak_before)
    peak_after = np.maximum.accumulate(peak_after[::-1])[::-1]
    depths = np.minimum(peak_before[starts], peak_after[stops]) / upper
    # Runs of a lattice can tie, and a middle can fall on a value. Neither is left to
    # rounding error, which would depend on the units.
    best = np.argmax(depths >= depths.max() * (1 - 1e-9))
    middle = edges[starts[best]] + widths[best] / 2 * (1 + 1e-6)
    return Valley(depths[best], int(np.searchsorted(values, middle)))
