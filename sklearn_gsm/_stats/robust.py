"""Summaries of weighted values: frequencies, robust quantiles and scales, and bins."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._utils.types import Array

# The distance between the 5% and 95% quantiles of a standard normal.
_NORMAL_90_PERCENT_RANGE = 3.29
# A float32 has 23 bits of mantissa. Dropping 18 leaves 32 bins in each power of two.
_DROPPED_BITS = 18
RELATIVE_BIN_WIDTH = 2.0 ** (_DROPPED_BITS - 23)

FrequencyTable: TypeAlias = tuple[Array, Array]  # Distinct values, and their weights.


def distinct_values(values: Array, weights: Array) -> FrequencyTable:
    """Return the sorted distinct values of positive weight, and each one's weight."""
    if (weights == weights[0]).all():  # Counting needs no argsort, and is much faster.
        values = np.sort(values).astype(np.float64, copy=False)
        is_new = values[1:] != values[:-1]
        if is_new.all():
            return values, np.array(weights, float)
        edges = np.concatenate([[0], 1 + np.flatnonzero(is_new), [len(values)]])
        return values[edges[:-1]], np.diff(edges) * weights[0]
    if not weights.all():
        return distinct_values(values[weights > 0], weights[weights > 0])
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct.astype(np.float64, copy=False), np.bincount(inverse, weights)


def observed_values(column: Array, weights: Array) -> tuple[Array, Array]:
    """Return a column's values that aren't NaN, and their weights."""
    is_observed = ~np.isnan(column)
    if is_observed.all():
        return column, weights
    return column[is_observed], weights[is_observed]


def frequency_tables(X: Array, weights: Array) -> list[FrequencyTable]:
    """Return the ``distinct_values`` of each column's observed values."""
    columns = np.ascontiguousarray(X.T)
    return [distinct_values(*observed_values(column, weights)) for column in columns]


def weighted_quantiles(values: Array, weights: Array, levels: ArrayLike) -> Array:
    """Return quantiles of sorted values, at levels strictly between 0 and 1.

    A level that falls between two values gets their mean. Each level is looked up a
    little below and above, so that rounding in the weights' sum can't hide that case.
    """
    cumulative = np.cumsum(weights)
    targets = np.multiply.outer([1 - 1e-10, 1 + 1e-10], levels) * cumulative[-1]
    return values[np.searchsorted(cumulative, targets)].mean(axis=0)


def robust_center_and_scale(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's median, and a positive scale in its units.

    The scale is the distance from the 5% to the 95% quantile, divided by its value for
    a standard normal. The interquartile range is often zero on sparse data. If this
    range is zero too, the full range is used. A constant column gets the geometric
    mean of the other scales, or the magnitude of the values if all are constant.
    Missing values are skipped.
    """
    return center_and_scale_of(frequency_tables(X, weights))


def center_and_scale_of(tables: Sequence[FrequencyTable]) -> tuple[Array, Array]:
    """Return ``robust_center_and_scale``, given the columns' frequency tables."""
    center, scale = np.empty((2, len(tables)))
    for j, (values, totals) in enumerate(tables):
        low, center[j], high = weighted_quantiles(values, totals, [0.05, 0.5, 0.95])
        scale[j] = (high - low or values[-1] - values[0]) / _NORMAL_90_PERCENT_RANGE
    if scale.any():
        fallback = np.exp(np.log(scale[scale > 0]).mean())
    else:
        fallback = np.abs(center).max() or 1.0
    return center, np.where(scale > 0, scale, fallback)


def bin_sums(index: Array, values: Array, weights: Array, n_bins: int = 0) -> Array:
    """Return the weighted sums of 1, ``values`` and ``values**2``, as (3, n_bins)."""
    weighted = weights * values
    terms = (weights, weighted, weighted * values)
    return np.array([np.bincount(index, term, n_bins) for term in terms])


def logarithmic_bin_sums(values: Array, weights: Array) -> Array:
    """Return ``bin_sums`` for bins whose width is proportional to their magnitude.

    A value's bin is the leading bits of its float32: the sign, the exponent and the
    start of the mantissa.
    """
    with np.errstate(over="ignore"):
        index = values.astype(np.float32).view(np.uint32) >> _DROPPED_BITS
    return bin_sums(index.astype(np.intp), values, weights, 2 ** (32 - _DROPPED_BITS))


def two_point_summary(sums: Array) -> tuple[Array, Array]:
    """Return the points ``mean +- sd`` and their weights, for non-empty bins' sums.

    The two points have their bin's mean and variance. So the sum of a smooth function
    over the points equals its sum over the values, up to third order in the width.
    """
    total, linear, square = sums
    mean = linear / total
    deviation = np.sqrt(np.maximum(square / total - mean**2, 0))
    points = mean[:, None] + deviation[:, None] * [-1, 1]
    return points.ravel(), np.repeat(total / 2, 2)
