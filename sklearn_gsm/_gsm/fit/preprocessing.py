"""What precedes EM: the summary of the rows, and the safeguards against tied values.

If many rows share a value, a heavy-tailed fit can collapse onto them. The scale then
goes to zero, and the other rows are explained by enormous multipliers, which ruin the
tails of every column. Two things prevent that.

- A whole row that is repeated many times gets a spike, and EM doesn't see it.
- A value that is tied within its column counts as spread evenly over a cell, which adds
  ``width**2 / 12`` to its variance. EM adds the expected share of that rounding error
  to every ``r2`` and to every scatter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._stats.columns import Column, centers_and_scales, column_steps, describe_columns
from ..._stats.spike import MAX_SHARE_OF_LOW_BIN, Spike, find_spike, spike_at
from ..._utils.types import Array
from ..priors import Prior
from .rows import SAMPLE_ROWS, TrainingRows
from .whitening import Whitener, Whitening

# A few roundings of float64 leave errors in this range, relative to the other values.
# Below it, those others are more likely a code for missing values, such as 1e30.
_FLOAT_ERROR_RANGE = 1e-18, 1e-10
# No continuous column has so small a ratio between two neighbouring distances.
_GAP = 1e-6
# A new row's r2 exceeds the fitted ones by about 0.7 d**1.5 / n standard deviations.
# With this many rows per d**1.5, that moves a p-value of 0.05 by under 0.003.
_AMPLE_ROWS = 25
# With fewer rows than this per column, the regression of column 0 on the others needs
# the shrinkage of a joint fit.
_CONDITIONAL_ROWS_PER_COLUMN = 10


@dataclass(frozen=True)
class Settings:
    """The parameters of ``GSMDensity``, validated. A ``tol`` of None is the default.

    ``em_settings`` derives those of EM from these and from the rows' ``Summary``.
    """

    prior: Prior
    n_components: int
    assume_centered: bool
    conditional: bool
    shrinks: bool
    tol: float | None
    max_iter: int
    n_init: int
    verbose: bool
    bin_width: float | None
    init: str | None


@dataclass(frozen=True, eq=False)
class SumsOfSquares:
    """Each column's number of values, and their sum of squares. They add with ``+``."""

    counts: Array
    sums: Array

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.sums + other.sums)

    @property
    def means(self) -> Array:
        return self.sums / self.counts


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fit knows of the rows before EM.

    Attributes
    ----------
    steps : ndarray of shape (n_features,)
        Each column's step, or 0 if it is continuous.
    spike : Spike or None
        The repeated row.
    n_rows, n_effective : float
        The other rows' total weight, and how many independent rows they are worth.
    center : ndarray of shape (n_features,)
        The columns' medians, or zeros if the locations are held there.
    squares : SumsOfSquares
        They are about ``center``.
    rounding_errors : ndarray of shape (n_features,)
        The standard deviations of the columns' rounding errors.
    least_variance : float
        The least variance of any axis, in working coordinates.
    whitening : Whitening
        The map to working coordinates.
    has_few_rows : bool
        Whether the fit is to be cross-validated.
    is_conditional : bool
        Whether the fit is to maximize the conditional likelihood.
    """

    steps: Array
    spike: Spike | None
    n_rows: float
    n_effective: float
    center: Array
    squares: SumsOfSquares
    rounding_errors: Array
    least_variance: float
    whitening: Whitening
    has_few_rows: bool
    is_conditional: bool

    def recounted(self, n_all: float, n_rows: float, squares: SumsOfSquares) -> Self:
        """Return the summary of ``n_all`` rows, with ``n_rows`` beside the spike."""
        spike = self.spike and _with_weight(self.spike, 1 - n_rows / n_all)
        return replace(self, spike=spike, n_rows=n_rows, squares=squares)


def preprocess(rows: TrainingRows, settings: Settings) -> tuple[TrainingRows, Summary]:
    """Return the rows as EM reads them, and their summary."""
    rows, columns, steps, spike = _set_spike_aside(rows, settings)
    (n, d), size = rows.X.shape, settings.n_components
    # Equal rows are merged if that is quick, or if they may be divided into folds.
    may_be_few = settings.shrinks and rows.effective_count < ample_rows(size, d)
    if n < 2 * SAMPLE_ROWS or may_be_few:
        rows = rows.distinct(columns)
    n_effective = rows.effective_count
    if (settings.conditional or steps.all()) and not (rows.weights % 1).any():
        # Dependent columns repeat rows more often than independent ones would. Those
        # copies take nothing from what the other rows say.
        n_effective = max(n_effective, float(np.count_nonzero(rows.weights)))

    center, scale = centers_and_scales(columns)
    if settings.assume_centered:  # The scale is then the spread about zero.
        center, scale = np.zeros_like(center), np.hypot(center, scale)
    squares = sums_of_squares_about(rows, center)
    errors = _rounding_errors(rows.fixed_sample, columns, steps, squares.means)
    if settings.conditional:
        # Column 0's cells are integrated exactly, so a narrow density does no harm.
        errors[0] = min(errors[0], np.sqrt(squares.means[0]))

    # Cross-validation needs two rows to fit, and one to hold out.
    can_validate = settings.shrinks and n_effective > 2
    needs_joint_fit = can_validate and n_effective < _CONDITIONAL_ROWS_PER_COLUMN * d
    is_conditional = settings.conditional and not needs_joint_fit
    whitener = Whitener(center, scale, errors, settings.assume_centered)
    whitening = whitener.fit(rows, is_conditional)
    are_few = n_effective < ample_rows(size, whitening.n_dimensions)
    are_few &= can_validate and whitening.rank > 0 and not is_conditional
    return rows, Summary(
        steps=steps,
        spike=spike,
        n_rows=rows.total_weight,
        n_effective=n_effective,
        center=center,
        squares=squares,
        rounding_errors=errors,
        least_variance=_least_variance(columns, steps),
        whitening=whitening,
        has_few_rows=are_few,
        is_conditional=is_conditional,
    )


def ample_rows(n_components: int, d: int) -> float:
    """Return the number of rows from which maximum likelihood describes new ones."""
    return _AMPLE_ROWS * n_components * d**1.5


def describe_sample(rows: TrainingRows) -> list[Column]:
    """Describe each column, from a sample of the rows."""
    return describe_columns(rows.fixed_sample.X, rows.fixed_sample.weights)


def sums_of_squares_about(rows: TrainingRows, center: Array) -> SumsOfSquares:
    """Sum the squared distances from ``center``, over each column's observed values."""

    def of_block(X: Array, weights: Array) -> Array:
        squares = rows.buffers.get("rows", X.T.shape)
        np.square(np.subtract(X.T, center[:, None], out=squares), out=squares)
        if rows.has_nan:
            return np.array([~np.isnan(squares), np.nan_to_num(squares)]) @ weights
        return np.array([np.full(len(center), weights.sum()), np.dot(squares, weights)])

    with np.errstate(over="ignore"):  # A wild value's square is capped, to stay finite.
        return SumsOfSquares(*rows.sum(of_block).clip(0, 1e200))


def _set_spike_aside(
    rows: TrainingRows, settings: Settings
) -> tuple[TrainingRows, list[Column], Array, Spike | None]:
    """Return the rows beside the spike, their columns, all rows' steps, and the spike.

    A fit to the masses of bins can put any share of its mass into one bin, if the rest
    lies in the few bins beside it. So it needs a spike only if it has one component,
    and the rest lies in many bins.
    """
    columns = describe_sample(rows)
    if (merged := _merge_float_errors(rows, columns)) is not rows:
        rows, columns = merged, describe_sample(merged)
    steps = column_steps(columns)
    if settings.bin_width:
        rest = np.sort(columns[0].counts)[:-1]
        are_many = rest.max(initial=0) < MAX_SHARE_OF_LOW_BIN * rest.sum()
        if settings.n_components > 1 or not are_many:
            return rows, columns, steps, None
    scored = slice(1 if settings.conditional else None)  # The spike's columns.
    spike = fit_spike(rows, columns[scored], steps[scored], settings.assume_centered)
    if spike:
        rows = rows.without(spike)
        columns = describe_sample(rows)
    return rows, columns, steps, spike


def fit_spike(
    rows: TrainingRows, columns: Sequence[Column], steps: Array, assume_centered: bool
) -> Spike | None:
    """Return a spike if many rows are equal in these first columns.

    A sample gives its location, and all the rows give its weight. A peaked density can
    collapse onto a few ties at its centre, if some column is continuous. So those
    get a spike sooner, and with ``assume_centered`` one row of zeros is enough.
    """
    X, weights = rows.fixed_sample.X[:, : len(columns)], rows.fixed_sample.weights
    center, scale = centers_and_scales(columns)
    if rows.has_nan:
        # With each column's commonest value filled in, the copies are equal again.
        modes = [column.values[column.counts.argmax()] for column in columns]
        is_kept = np.isnan(X).mean(axis=1) < 0.5
        X, weights = np.where(np.isnan(X), modes, X)[is_kept], weights[is_kept]
        if not len(X):
            return None
    spike, is_continuous = None, not steps.all()
    if assume_centered and is_continuous:
        spike = spike_at(0 * scale, X, weights, scale)
    spike = spike or find_spike(X, weights, center, scale, favor_center=is_continuous)
    if spike is None:
        return None
    others = rows.without(spike)
    if rows.has_nan and not others.sum(lambda X, w: w @ ~np.isnan(X)).all():
        return None  # The other rows would have nothing to say about some column.
    return _with_weight(spike, 1 - others.total_weight / rows.total_weight)


def _with_weight(spike: Spike, weight: float) -> Spike:
    """Set the weight, so that its logarithm and that of the rest are both finite."""
    return replace(spike, weight=float(np.clip(weight, 1e-300, 1 - 1e-15)))


def _rounding_errors(
    sample: TrainingRows, columns: Sequence[Column], steps: Array, mean_squares: Array
) -> Array:
    """Return the standard deviation of each column's rounding error.

    A column's cell is its step. If it has none but most of its values are tied, the
    cell is the median gap between them. A missing value has no error.

    The likelihood is unbounded once ``(d - 1) / d`` of the rows share a value (Kent and
    Tyler, 1991), and the fit is distorted well before. From half of that on, the column
    is treated like one of zeros and ones: its cell is as wide as the root mean square
    distance to the other values. The error is at most the column's own spread, so that
    samples stay near the data however rare those other values are.
    """
    variances, d = steps**2 / 12, len(columns)
    heaviest_row, n_rows = sample.weights.max(), np.sum(~np.isnan(sample.X), axis=0)
    for j, column in enumerate(columns):
        is_mostly_tied = 1 < len(column.values) < n_rows[j] / 2
        if is_mostly_tied and not steps[j]:
            variances[j] = _median_gap(column) ** 2 / 12
        n_tied, total = column.counts.max(), column.counts.sum()
        if n_tied > max(heaviest_row, total * max(d - 1, 1) / (2 * d)):
            of_mode = mean_squares[j] / max(12 * (1 - n_tied / total), 1)
            variances[j] = max(variances[j], of_mode)
        variances[j] *= total / sample.total_weight
    return np.sqrt(variances)


def _least_variance(columns: Sequence[Column], steps: Array) -> float:
    """Return the variance of the narrowest axis that the rows can resolve.

    The likelihood is unbounded at a plane through most rows, and at a component that
    sits on one row. So no axis may be narrower than the gaps between a continuous
    column's values, relative to its scale.
    """
    variances = [
        _median_gap(column) ** 2 / 12 / column.scale**2
        for column, step in zip(columns, steps, strict=True)
        if not (step or column.is_constant)
    ]
    return min(variances, default=0.0)


def _median_gap(column: Column) -> float:
    gaps = np.diff(column.values)
    return np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]


def _merge_float_errors(rows: TrainingRows, columns: Sequence[Column]) -> TrainingRows:
    """Give a column's median to the values that differ from it only by float error.

    A computed column, such as a total less its parts, has errors near 1e-14 where it
    should be zero. A fit would collapse onto those as it does onto exact ties. They
    show as a gap of many orders of magnitude in the distances from the median. The rows
    are copied only if there is such a gap.
    """
    X, (least, most) = rows.X, _FLOAT_ERROR_RANGE
    for j, column in enumerate(columns):
        distances = np.abs(column.values - column.center)
        if not ((distances > 0) & (distances < most * distances.max())).any():
            continue
        levels = np.unique(distances[distances > 0])
        split = 1 + np.argmax(np.diff(np.log(levels)))
        error, others = levels[split - 1], levels[split:]
        if least < error / np.median(others) < most and error < _GAP * others[0]:
            X = X.copy() if X is rows.X else X
            is_error = np.abs(X[:, j] - column.center) <= error / np.sqrt(_GAP)
            X[is_error, j] = column.center
    return rows if X is rows.X else replace(rows, X=X)
