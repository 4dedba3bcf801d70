"""What the data say about each tail, and what is assumed where they say little.

The likelihood hardly constrains a network beyond the last value, so left alone it may
put its remaining mass anywhere. Each side is therefore tested for a heavy tail. A side
that shows none gets a fence some way past its last value, and the fit has a prior that
little mass lies beyond the fence.
"""

import numpy as np

from .._stats.robust import weighted_quantiles
from .._utils.types import Array
from .column import HEAVY, Component, linear_network, logistic_component

# A tail is heavy if a generalized Pareto distribution beats an exponential one by this
# many nats. The test is lenient, since a heavy tail that is missed costs much.
_MIN_LOG_LIKELIHOOD_RATIO = 1.0
# Fewer excesses than this may be a small cluster that is too faint to count as a mode.
# The square of this number over theirs is added to the nats that are needed, up to a
# limit at which an exponential tail would pass the test less than once in a hundred.
_FEW_EXCESSES, _MAX_EXTRA = 40, 2.7
# The generalized Pareto's shape over its scale is searched on this grid, in units of
# the reciprocal of the median excess.
_SHAPE_OVER_SCALE = np.geomspace(0.02, 20, 13)
# Outliers are one row or at most this share of the rows. The gap before them is this
# many times the range of the others, which must have this many distinct values.
_MAX_OUTLIER_SHARE, _OUTLIER_GAP, _MIN_INLIERS = 0.01, 3, 20
# A fence is this share of the data's range past their end.
_FENCE_MARGIN = 0.22
# The range of a few rows says little, so the share is at least this over their number.
_FENCE_ROWS = 7
# From this many rows on, the test finds a heavy tail reliably. A shorter column gives
# this much weight to a power law, which is too little to move its 0.1% quantiles far.
_AMPLE_ROWS_FOR_TAILS, _RESERVE_WEIGHT = 500, 2e-3


def heavy_sides(values: Array, counts: Array) -> Array:
    """Tell whether the left tail is heavy, and whether the right one is."""
    return np.array([_is_heavy(-values, counts), _is_heavy(values[::-1], counts[::-1])])


def split_outliers(
    values: Array, counts: Array
) -> tuple[list[tuple[Component, float]], Array, Array]:
    """Set aside a few values that are far beyond a light tail, such as typing errors.

    A network would have to make that whole tail heavy for them. They get a wide
    logistic distribution instead, under which they still score low. Return each side's
    distribution with its number of rows, and the other values and counts.
    """
    groups = []
    for sign in (1, -1):
        x, n = sign * values[::sign], counts[::sign]
        n_above = n.sum() - np.cumsum(n)[:-1]
        is_few = n_above <= max(_MAX_OUTLIER_SHARE * n.sum(), 1)
        is_split = is_few & (np.diff(x) > _OUTLIER_GAP * (x[:-1] - x[0]))
        is_split[:_MIN_INLIERS] = False
        stop = 1 + is_split.argmax() if is_split.any() else 0
        if not stop or heavy_sides(x[:stop], n[:stop])[1]:
            continue
        mean = np.average(x[stop:], weights=n[stop:])
        gap = mean - x[stop - 1]
        outliers = logistic_component(sign * mean, gap)
        groups.append((outliers, n_above[stop - 1]))
        values, counts = sign * x[:stop][::sign], n[:stop][::sign]
    return groups, values, counts


def reserve_tail(values: Array, counts: Array) -> list[tuple[Component, float]]:
    """Return a faint power-law tail for a short column, with its number of rows.

    A few rows can't show that a tail is heavy, and under an exponential tail one new
    outlier would cost hundreds of nats. This component bounds that loss. Its tail falls
    with the third power, and puts about 2e-4 of the mass past each fence.
    """
    n_rows = counts.sum()
    if n_rows >= _AMPLE_ROWS_FOR_TAILS or len(values) == 1:
        return []
    tail = Component(values[[0, -1]].mean(), np.ptp(values), HEAVY, linear_network(3))
    return [(tail, _RESERVE_WEIGHT * n_rows)]


def fences(values: Array, counts: Array, step: float = 0.0) -> Array:
    """Return a point below the sorted ``values`` and a point above them.

    With a ``step``, each value stands for a cell of that width. So that outliers on one
    side don't move the other's fence, the range counts for at most twice the distance
    from that side's end to the far 5% quantile.
    """
    ends = values[[0, -1]]
    spans = 2 * np.abs(weighted_quantiles(values, counts, [0.95, 0.05]) - ends)
    spans = np.minimum(np.where(spans > 0, spans, np.inf), np.ptp(ends))
    margins = (spans + step) * max(_FENCE_MARGIN, _FENCE_ROWS / counts.sum())
    return ends + [-1, 1] * (margins + step / 2)


def _is_heavy(values: Array, counts: Array) -> bool:
    """Test the upper tail of decreasing values, by the peaks over a threshold.

    The threshold leaves ``4 * sqrt(n)`` of the ``n`` rows above it, and at most 30%. At
    a given ratio ``r`` of shape to scale, the generalized Pareto's likelihood is
    highest at the shape ``mean(log(1 + r * excess))``. Fewer than four distinct values
    can't show the shape of a tail.
    """
    cumulative = np.cumsum(counts)
    n_rows = cumulative[-1]
    n_above = min(4 * np.sqrt(n_rows), 0.3 * n_rows) * (1 + 1e-10)
    size = np.searchsorted(cumulative, n_above)
    if size < 4:
        return False
    excess = values[:size] - (values[size - 1] + values[size]) / 2
    if excess[size // 2] <= 0:
        return False
    excess /= excess[size // 2]
    proportions = counts[:size] / cumulative[size - 1]
    shapes = np.log1p(np.outer(_SHAPE_OVER_SCALE, excess)) @ proportions
    pareto_loss = np.log(shapes / _SHAPE_OVER_SCALE) + shapes
    gain = np.log(excess @ proportions) - pareto_loss.min()
    needed = _MIN_LOG_LIKELIHOOD_RATIO + min((_FEW_EXCESSES / n_above) ** 2, _MAX_EXTRA)
    return bool(cumulative[size - 1] * gain > needed)
