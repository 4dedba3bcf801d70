"""The range that a column's values keep to, which its samples then keep to as well."""

import numpy as np

from ..._cdf.column import ColumnDistribution
from ..._stats.robust import weighted_quantiles
from ..._utils.types import Array

# An end of the data is judged by two groups of this many rows, in four times as many.
_END_ROWS = 50
# The outermost group spans as much as the next where a density ends abruptly, and three
# to five times as much in a Gaussian tail.
_MAX_RATIO_OF_SPANS = 1.7


def find_range(smooth: ColumnDistribution, values: Array, counts: Array) -> Array:
    """Return the least and the greatest value that a column can be taken to have.

    Beyond the bounds of ``smooth``, an end of the data is a bound if the density stops
    there abruptly. Proportions, which fill much of the unit interval, stay within it.
    On a lattice the result lies on it, and a column that never reaches zero stays off.
    """
    ends = values[[0, -1]]
    # The bounds of ``smooth`` needn't include its atoms.
    bounds = np.array([min(smooth.bounds[0], ends[0]), max(smooth.bounds[1], ends[1])])
    if len(values) <= 2:
        return ends
    if ends[0] >= 0 and 0.5 < ends[1] <= 1:
        bounds[1] = min(bounds[1], 1)
    if smooth.lattice:
        steps_beyond = np.abs(bounds - ends) / smooth.step
        n_steps = np.floor(steps_beyond + np.where(bounds == 0, -0.01, 0.01)).clip(0)
        bounds = ends + n_steps * [-smooth.step, smooth.step]
    return np.where(_ends_abruptly(values, counts), ends, bounds)


def _ends_abruptly(values: Array, counts: Array) -> Array:
    """Tell of each end whether the values are as dense there as further in."""
    if counts.sum() < 4 * _END_ROWS:
        return np.zeros(2, bool)
    shares = np.array([1, 2]) * _END_ROWS / counts.sum()
    levels = np.c_[shares, 1 - shares].clip(1e-9, 1 - 1e-9)
    first, second = weighted_quantiles(values, counts, levels)
    return abs(values[[0, -1]] - first) < _MAX_RATIO_OF_SPANS * abs(first - second)
