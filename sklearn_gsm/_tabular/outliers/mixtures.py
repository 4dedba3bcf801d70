"""Student mixtures of several sizes, fitted to the rows that aren't gross outliers."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._gsm.conditioning.completion import Conditioner
from ..._stats.columns import Column, describe_columns
from ..._stats.k_means import cluster_means, nearest_centers
from ..._stats.robust import (
    distinct_values,
    robust_center_and_scale,
    weighted_quantiles,
)
from ..._stats.spike import Spike, find_spike
from ..._utils.types import Array
from ..coordinates import Coordinates
from ..mixtures.em import Fit, Method, Moments, run_em
from ..mixtures.shrinkage import joint_m_step
from ..mixtures.student import StudentMixture, mean_of_members
from ..table import Table, merge_rows
from .null import MAX_OUTLIERS, NullDistribution

# The numbers of components, beside a single one whose columns are independent.
_SIZES = (1, 2, 6, 24)
# The time to score a component grows with the square of the number of columns. So a
# table with more columns than this gets fewer components.
_WIDE, _SIZES_IF_WIDE = 20, (1, 2, 16)
# A component gets at least this many rows on average, and that many per column.
_MIN_ROWS, _MIN_ROWS_PER_COLUMN = 6, 0.25
# This bounds the time and the memory for a wide table.
_MAX_COMPONENTS_TIMES_COLUMNS = 1600
# The ridge is the variance that is added to each standardized column. In a mixture it
# keeps a component from collapsing onto tied values. A single component needs less, and
# so notices a row that breaks a close relation between columns.
_RIDGE_OF_MIXTURE, _RIDGE_OF_ONE = 0.1**2, 0.01**2
# The iterations of EM for one component, and then of k-means and EM for a mixture.
_ITERATIONS_OF_ONE, _ITERATIONS_OF_K_MEANS, _ITERATIONS_OF_MIXTURE = 8, 3, 4
# More rows than this would hardly change a fit.
MAX_FITTED_ROWS = 10_000
# Each concentration step keeps this proportion of the rows, which leaves room for more
# than the most outliers that ``null`` allows.
_CORE, _N_CONCENTRATION_STEPS = 0.75, 2
# A value within this many steps of its column's median is never a gross outlier.
_FREE_STEPS = 4
# A constant column has this scale relative to its value, so any real change is far out.
_SCALE_OF_CONSTANT = 1e-3
# A column's scale is at most this many times its robust scale.
_MAX_DEVIATION = 3
# That in turn is at most this many times the central range of its distinct values.
_MAX_SCALE, _CENTRAL_RANGE = 1.5, (0.15, 0.85)
# A column is sparse if more than this proportion of its rows have the same value.
_SPARSE = 0.7
# The scores of rows of 1,500 Gaussian columns have this interquartile range. A smaller
# one can come only from ties.
_MIN_SPREAD = 0.05


class Member(NamedTuple):
    """A mixture, and each column's mean contribution to each component's ``r2``.

    That contribution is 1 if the column varies freely, and near 0 if only the ridge
    gives it a variance.
    """

    mixture: StudentMixture
    dimensions: Array


def find_common_row(X: Array, weights: Array) -> Spike | None:
    """Return a spike for a row that is too common to be an outlier, or None.

    Such a row is set aside, since its one score would distort those of the others. But
    if the others are few enough, it is they that may be outliers.
    """
    is_used = ~np.isnan(X).any(axis=1) & (weights > 0)
    rows, counts = X[is_used], weights[is_used]
    if counts.sum() <= MAX_OUTLIERS * weights.sum():
        return None
    center, scale = robust_center_and_scale(rows, counts)
    spike = find_spike(rows, counts, center, scale, favor_center=False)
    if spike is None:
        return None
    others, of_others = spike.remove(X, weights)
    is_common = MAX_OUTLIERS < of_others.sum() / weights.sum() < 1 - MAX_OUTLIERS
    leaves_values = (of_others @ ~np.isnan(others)).all()
    return spike if is_common and leaves_values else None


def standardize(X: Array, weights: Array) -> tuple[Coordinates, Table]:
    """Return the scaling of all the columns, and the merged rows in its units."""
    X, weights = merge_rows(X, weights)
    columns = describe_columns(X, weights)
    centers = np.array([column.center for column in columns])
    scales, steps = np.transpose([_scale_and_step(column) for column in columns])
    coordinates = Coordinates(np.arange(len(columns)), centers, scales, steps / scales)
    return coordinates, coordinates.table(X, weights)


def gross_outliers(table: Table) -> Array:
    """Mark the rows that lie too far out to be in the tail of the others.

    A cluster of outliers can stretch a fitted scatter until it looks normal. So the
    first radii are plain distances from the columns' medians. Each later scatter is
    fitted only to the nearest rows, as in the concentration steps of Rousseeuw and Van
    Driessen (1999). A row is marked if its first or its last radius is too large.

    The first few steps of a discrete column don't count. The nearest rows may all have
    one value there, and every row with a flag or a rarer category would look remote.
    """
    free = _FREE_STEPS * table.resolutions
    table = table._replace(X=table.X - table.X.clip(-free, free))
    model = StudentMixture.standard(table.X.shape[1])
    first = last = _log_radii(model, table.X)
    for _ in range(_N_CONCENTRATION_STEPS):
        limit = weighted_quantiles(*distinct_values(last, table.weights), _CORE)
        core = np.flatnonzero(last <= limit)[:MAX_FITTED_ROWS]
        model = _run_em(model, table.subset(core), None, 2, _RIDGE_OF_MIXTURE).mixture
        last = _log_radii(model, table.X)
    is_gross = np.zeros(len(first), bool)
    for radii in first, last:
        scores = radii / quartile_and_spread(radii, table.weights)[1]
        is_gross |= scores > NullDistribution.fit(scores, table.weights).scores[-1]
    return is_gross


def _log_radii(model: StudentMixture, X: Array) -> Array:
    """Return about the log of each row's ``r2`` per observed value."""
    out = np.empty(len(X))
    for part in model.components(X):
        out[part.group.rows] = np.log((1 + part.r2[0]) / (1 + part.group.rank))
    return out


def quartile_and_spread(scores: Array, weights: Array) -> tuple[float, float]:
    """Return the upper quartile and the interquartile range of logarithmic scores."""
    low, high = weighted_quantiles(*distinct_values(scores, weights), [0.25, 0.75])
    return high, max(high - low, _MIN_SPREAD)


def choose_sizes(n_rows: float, n_columns: int) -> list[int]:
    """Return the numbers of components that this many training rows can support."""
    by_rows = n_rows / max(_MIN_ROWS, _MIN_ROWS_PER_COLUMN * n_columns)
    limit = max(int(min(by_rows, _MAX_COMPONENTS_TIMES_COLUMNS / n_columns)), 1)
    sizes = _SIZES_IF_WIDE if n_columns > _WIDE else _SIZES
    return sorted({min(size, limit) for size in sizes})


def fit_members(
    table: Table, sizes: list[int], rng: np.random.Generator
) -> list[Member]:
    """Fit a component with independent columns, and then a mixture of each size."""
    start, n_iter = StudentMixture.standard(table.X.shape[1]), _ITERATIONS_OF_ONE
    # The first scales are plain ones, so that they span any large, distant group.
    start = run_em(start, table, Method(_diagonal_m_step, 1, is_robust=False)).mixture
    independent = _member(
        run_em(start, table, Method(_diagonal_m_step, n_iter - 1, True))
    )
    one = _run_em(independent.mixture, table, None, n_iter, _RIDGE_OF_ONE)
    members, filled = [independent, one], mean_of_members([one.mixture], table.X)
    for size in sizes[1:]:
        labels = _k_means(filled, table.weights, size, rng)
        members.append(
            _run_em(
                one.mixture, table, labels, _ITERATIONS_OF_MIXTURE, _RIDGE_OF_MIXTURE
            )
        )
    return members


def _scale_and_step(column: Column) -> tuple[float, float]:
    """Return a scale that suits codes and sparse values too, and the column's step.

    The scale is the standard deviation, unless that is far above a robust scale. A code
    such as -9999 is one distinct value however often it occurs, so the distinct values
    bound the robust scale. If most rows share one value, the typical departure from it
    is taken as the column's step. Such a departure then counts as a rare flag does.
    """
    values, counts, step = column.values, column.counts, column.step
    if column.is_constant:
        return _SCALE_OF_CONSTANT * (abs(column.center) or 1.0), 0.0
    low, high = np.quantile(values, _CENTRAL_RANGE)
    scale = min(column.scale, _MAX_SCALE * (high - low))
    if counts.max() > _SPARSE * counts.sum():
        is_other = np.arange(len(values)) != counts.argmax()
        departures = np.abs(values[is_other] - column.center)
        step = float(
            weighted_quantiles(*distinct_values(departures, counts[is_other]), 0.5)
        )
        scale = max(scale, step / 2)
    z = (values - column.center).clip(-1e100 * scale, 1e100 * scale) / scale
    scale *= min(float(np.cov(z, aweights=counts, ddof=0)) ** 0.5, _MAX_DEVIATION)
    return scale, step


def _run_em(
    model: StudentMixture, table: Table, labels: Array | None, n_iter: int, ridge: float
) -> Member:
    method = Method(partial(_m_step, ridge=ridge), n_iter, is_robust=True)
    return _member(run_em(model, table, method, labels))


def _m_step(moments: Moments, resolutions: Array, ridge: float) -> Conditioner:
    """Add the ridge, and the rounding error that only a mixture would otherwise get."""
    floor = ridge + (len(moments.counts) == 1) * resolutions**2 / 12
    return joint_m_step(moments, resolutions, floor)


def _diagonal_m_step(moments: Moments, resolutions: Array) -> Conditioner:
    squares = moments.squares * np.eye(len(resolutions))
    return _m_step(moments._replace(squares=squares), resolutions, _RIDGE_OF_MIXTURE)


def _member(fit: Fit) -> Member:
    mixture, (counts, _, squares), _ = fit
    products = np.vecdot(mixture.components.precisions, squares)
    return Member(mixture, (products / counts[:, None]).clip(0, 1))


def _k_means(X: Array, weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Label the rows by a few steps of k-means from random rows.

    k-means++ would start at outliers, and give them components of their own.
    """
    keys = rng.exponential(size=len(X)) / weights
    centers = X[np.argsort(keys)[:size]]
    for _ in range(_ITERATIONS_OF_K_MEANS):
        occupied, labels = np.unique(nearest_centers(X, centers), return_inverse=True)
        centers, _ = cluster_means(X, weights, labels, len(occupied))
    return labels
