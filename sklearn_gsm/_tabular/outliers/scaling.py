"""The units in which a detector measures each column.

A Student component gives all its columns one tail. If one column's tail is far longer,
as that of amounts of money is, its large values all look like outliers, and its small
ones all look alike. So such a column is replaced by ``arcsinh((x - origin) / width)``,
which is Johnson's (1949) SU transformation. It acts as a logarithm on both sides of the
origin, so zeros and negative values need no rule of their own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..._stats.columns import Column, describe_columns
from ..._stats.robust import distinct_values, frequency_tables, weighted_quantiles
from ..._utils.types import Array
from ..table import Coordinates, Table, merge_rows

# A column with fewer distinct values has no tail to speak of.
_MIN_VALUES = 20
# A Gaussian's quantiles at these levels are one standard deviation apart. They hardly
# move if up to 15% of the rows are outliers.
_CENTRAL_LEVELS = 0.16, 0.5, 0.84
# Each of these levels halves the tail. The gaps between their quantiles shrink in a
# Gaussian tail, are equal in an exponential one, and double in Cauchy's.
_TAIL_LEVELS = 1 / 2, 3 / 4, 7 / 8, 15 / 16, 31 / 32
# A tail is long if each gap is this many times the last, as for Student's with under
# 1.2 degrees of freedom. A skewed centre lowers that ratio, down to the least one.
_GROWTH, _LEAST_GROWTH = 1.25, 0.5
# A gap that is less than this share of the one before lies within a distant group.
_COLLAPSE = 0.25
# At this ratio of the central gaps, a tail need only be longer than an exponential one.
# A lognormal column has that ratio if its logarithm's deviation is 1.1.
_SKEWED = 3
# The transformation is fitted to these levels' quantiles, from this many widths.
_FITTED_LEVELS, _N_WIDTHS = np.arange(1, 32) / 32, 24
# Values are clipped at this many widths, so that an overflow leaves a finite result.
_MAX_VALUE = 1e300
# A constant column has this scale relative to its value, so any real change is far out.
_SCALE_OF_CONSTANT = 1e-3
# A column's scale is at most this many times its robust scale.
_MAX_DEVIATION = 3
# That in turn is at most this many times the central range of its distinct values.
_MAX_SCALE, _CENTRAL_RANGE = 1.5, (0.15, 0.85)
# A column is sparse if more than this proportion of its rows have the same value.
_SPARSE = 0.7


@dataclass(frozen=True, eq=False)
class Scaling:
    """Johnson's transformation of some columns, and then linear coordinates.

    ``long_tails`` has the position, the origin and the width of each such column.
    """

    long_tails: list[tuple[int, float, float]]
    coordinates: Coordinates

    @classmethod
    def fit(cls, X: Array, weights: Array) -> tuple[Self, Table]:
        """Return the scaling, and the merged rows in its units."""
        long_tails = []
        for j, (values, counts) in enumerate(frequency_tables(X, weights)):
            if len(values) < _MIN_VALUES:
                continue
            levels = _levels_without_atoms(counts)
            if _is_long(values, levels) or _is_long(-values[::-1], 1 - levels[::-1]):
                long_tails.append((j, *_origin_and_width(values, levels)))
        X, weights = merge_rows(_transform(X, long_tails), weights)
        columns = describe_columns(X, weights)
        centers, scales, steps = np.transpose(list(map(_center_scale_step, columns)))
        coordinates = Coordinates(
            np.arange(X.shape[1]), centers, scales, steps / scales
        )
        return cls(long_tails, coordinates), coordinates.table(X, weights)

    def __call__(self, X: Array) -> Array:
        return self.coordinates(_transform(X, self.long_tails))


def _transform(X: Array, long_tails: list[tuple[int, float, float]]) -> Array:
    """Return ``X``, or a copy with Johnson's transformation of these columns."""
    X = np.array(X, np.float64, order="F") if long_tails else X
    for j, origin, width in long_tails:
        with np.errstate(over="ignore"):
            scaled = (X[:, j] - origin) / width
        X[:, j] = np.arcsinh(scaled.clip(-_MAX_VALUE, _MAX_VALUE))
    return X


def _levels_without_atoms(counts: Array) -> Array:
    """Return the level of each distinct value, if none outweighs both its neighbours.

    That discounts exact zeros and codes such as -9999, but not the ties among counts.
    """
    padded = np.pad(counts, 1)
    counts = np.minimum(counts, np.maximum(padded[:-2], padded[2:]))
    return (np.cumsum(counts) - counts / 2) / counts.sum()


def _is_long(values: Array, levels: Array) -> bool:
    """Tell whether the upper tail is long.

    A distant group, whether of outliers or of normal rows, widens one gap between
    quantiles, and the next is narrow again. A long tail keeps widening them. The last
    gap rests on few rows, so it only must not collapse.
    """
    below, above = np.diff(np.interp(_CENTRAL_LEVELS, levels, values))
    gaps = np.diff(np.interp(_TAIL_LEVELS, levels, values))
    growth = np.clip(_SKEWED * below / above, _LEAST_GROWTH, _GROWTH)
    return bool((gaps[1:] > np.r_[growth, growth, _COLLAPSE] * gaps[:-1]).all())


def _origin_and_width(values: Array, levels: Array) -> tuple[float, float]:
    """Search a grid for the transformation with the straightest normal Q-Q plot."""
    quantiles = np.interp(_FITTED_LEVELS, levels, values)
    gaps = np.diff(np.unique(quantiles))
    least = max(gaps.min(), np.diff(values).min())
    widths = np.geomspace(least, gaps.sum(), _N_WIDTHS)
    curves = np.arcsinh((quantiles - quantiles[:, None]) / widths[:, None, None])
    correlations = curves @ ndtri(_FITTED_LEVELS) / curves.std(axis=2)
    i, j = np.unravel_index(correlations.argmax(), correlations.shape)
    return float(quantiles[j]), float(widths[i])


def _center_scale_step(column: Column) -> tuple[float, float, float]:
    """Return the median, a scale that suits codes and sparse values too, and a step.

    The scale is the standard deviation, unless that is far above a robust scale. A code
    such as -9999 is one distinct value however often it occurs, so the distinct values
    bound the robust scale. If most rows share one value, the typical departure from it
    is taken as the column's step. Such a departure then counts as a rare flag does.
    """
    values, counts, step = column.values, column.counts, column.step
    if column.is_constant:
        return column.center, _SCALE_OF_CONSTANT * (abs(column.center) or 1.0), 0.0
    low, high = np.quantile(values, _CENTRAL_RANGE)
    scale = min(column.scale, _MAX_SCALE * (high - low))
    if counts.max() > _SPARSE * counts.sum():
        is_other = np.arange(len(values)) != counts.argmax()
        departures = np.abs(values[is_other] - column.center)
        [step] = weighted_quantiles(
            *distinct_values(departures, counts[is_other]), [0.5]
        )
        scale = max(scale, step / 2)
    z = (values - column.center).clip(-1e100 * scale, 1e100 * scale) / scale
    scale *= min(float(np.cov(z, aweights=counts, ddof=0)) ** 0.5, _MAX_DEVIATION)
    return column.center, scale, step
