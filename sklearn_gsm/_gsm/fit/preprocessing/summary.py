"""The summary of the rows that a fit starts from: columns, spike and whitening."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from ...._stats.columns import Column, column_steps, describe_columns
from ...._stats.robust import robust_center_and_scale
from ...._stats.spike import Spike, find_spike, spike_at
from ...._utils.types import Array
from ...model.whitening import Whitening
from ..rows import SAMPLE_ROWS, TrainingRows
from ..settings import Settings
from ..shrinkage import rows_are_few
from .coordinates import Whitener
from .rounding import Rounding

# A few roundings of float64 leave errors in this range, relative to the other values.
# Below it, those others are more likely a code for missing values, such as 1e30.
_FLOAT_ERROR_RANGE = 1e-18, 1e-10
# No continuous column has so small a ratio between two neighbouring distances.
_GAP = 1e-6
# With fewer rows than this per column, the regression of column 0 on the others needs
# the shrinkage of a joint fit.
_CONDITIONAL_ROWS_PER_COLUMN = 10
# As a rule of thumb, bins are many if none of them has this share of their rows.
_MAX_SHARE_OF_LOW_BIN = 0.15


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fit knows of the rows before EM.

    Attributes
    ----------
    steps : ndarray of shape (n_features,)
        Each column's step, or 0 if it is continuous.
    spike : Spike or None
        The repeated row, which EM doesn't see.
    whitening : Whitening
        The map to working coordinates.
    rounding : Rounding
        The errors of the values.
    squares : ndarray of shape (2, n_features)
        The result of ``sums_of_squares_about``, for the point ``center``.
    center : ndarray of shape (n_features,)
        The columns' medians, or zeros if the locations are held there.
    n_effective : float
        The number of independent rows that the weighted ones are worth.
    repeats_by_chance : bool
        Whether the copies of a row are independent observations.
    has_few_rows : bool
        Whether the fit is to be cross-validated.
    is_conditional : bool
        Whether the fit is to maximize the conditional likelihood.
    """

    steps: Array
    spike: Spike | None
    whitening: Whitening
    rounding: Rounding
    squares: Array
    center: Array
    n_effective: float
    repeats_by_chance: bool
    has_few_rows: bool
    is_conditional: bool

    @property
    def total_variance(self) -> float:
        """The sum of the columns' mean squares with their errors, in standard units."""
        variances = self.squares[1] / self.squares[0] + self.rounding.errors**2
        return float(np.sum(variances / self.whitening.scale**2))


def informative_rows(rows: TrainingRows, conditional: bool) -> TrainingRows:
    """Drop the rows that don't enter the likelihood, if any value is missing.

    They have no weight, or no observed value among the columns that are scored.
    """
    if not rows.has_nan:
        return rows
    scored = rows.X[:, :1] if conditional else rows.X
    return rows.subset(~np.isnan(scored).all(axis=1) & (rows.weights > 0))


def preprocess(rows: TrainingRows, settings: Settings) -> tuple[TrainingRows, Summary]:
    """Return the rows as EM reads them, and their summary."""
    rows, columns, steps, spike = _set_ties_aside(rows, settings)
    center, scale = np.array([(c.center, c.scale) for c in columns]).T
    if settings.assume_centered:
        center, scale = np.zeros_like(center), np.hypot(center, scale)
    squares = sums_of_squares_about(rows, center)
    mean_squares = squares[1] / squares[0]
    rounding = Rounding.of(rows, columns, steps, mean_squares)
    if settings.conditional:
        # Column 0's cells are integrated exactly, so a narrow density does no harm.
        rounding.errors[0] = min(rounding.errors[0], np.sqrt(mean_squares[0]))

    by_chance = repeats_by_chance(columns)
    n = rows.total_weight if by_chance else _effective_count(rows)
    if settings.conditional and not (rows.weights % 1).any():
        # One common row, such as that of a sparse signal's zeros, takes nothing from
        # what the other rows say about the regression.
        n = max(n, float(np.count_nonzero(rows.weights)))
    can_validate = settings.shrinks and n > 2
    needs_joint_fit = can_validate and n < _CONDITIONAL_ROWS_PER_COLUMN * len(columns)
    is_conditional = settings.conditional and not needs_joint_fit
    whitener = Whitener(center, scale, rounding.errors, settings.assume_centered)
    rows, whitening = whitener.fill_and_whiten(rows, is_conditional)
    are_few = can_validate and whitening.rank > 0 and not is_conditional
    are_few &= rows_are_few(n, settings.n_components, whitening.n_dimensions)
    counts = n, by_chance, are_few, is_conditional
    summary = Summary(steps, spike, whitening, rounding, squares, center, *counts)
    return replace(rows, whitening=whitening), summary


def _set_ties_aside(
    rows: TrainingRows, settings: Settings
) -> tuple[TrainingRows, list[Column], Array, Spike | None]:
    """Return the rows beside the spike, their columns, all rows' steps, and the spike.

    Equal rows are merged if that is quick, or if the rows may be divided into folds.
    """
    columns = _describe(rows)
    if (merged := _merge_float_errors(rows, columns)) is not rows:
        rows, columns = merged, _describe(merged)
    (n, d), steps, spike = rows.X.shape, column_steps(columns), None
    if not settings.bin_width or (
        settings.n_components == 1 and _has_tall_bin(columns[0])
    ):
        scored = slice(1 if settings.conditional else d)
        is_continuous = not steps[scored].all()
        spike = fit_spike(
            rows, columns[scored], settings.assume_centered, is_continuous
        )
    if spike:
        rows = replace(rows, spike=spike)
        columns = _describe(rows)
    may_be_few = rows_are_few(_effective_count(rows), settings.n_components, d)
    if n < 2 * SAMPLE_ROWS or (may_be_few and settings.shrinks):
        rows = rows.distinct(columns)
    return rows, columns, steps, spike


def _has_tall_bin(column: Column) -> bool:
    """Tell whether a column's commonest value could stand out from many rare ones.

    A fit to the masses of bins needs a spike only then. It can put any share of its
    mass into one bin, if the rest lies in the few bins beside it.
    """
    others = np.sort(column.counts)[:-1]
    return bool(others.max(initial=0) < _MAX_SHARE_OF_LOW_BIN * others.sum())


def repeats_by_chance(columns: Sequence[Column]) -> bool:
    """Tell whether the columns have so few values that independent rows must repeat.

    The number of possible rows comes from entropies, so that a category's indicators
    count as little more than the category itself.
    """
    n_rows = max(column.counts.sum() for column in columns)
    entropy = 0.0
    for column in columns:
        entropy += entr(column.counts / column.counts.sum()).sum()
        if entropy > np.log(n_rows) - 1e-9:
            return False
    return True


def sums_of_squares_about(rows: TrainingRows, center: Array) -> Array:
    """Return the total weight of each column's values, and their sum of squares."""

    def of_block(X: Array, weights: Array) -> Array:
        deviations = rows.buffers.get("rows", X.T.shape)
        np.subtract(X.T, center[:, None], out=deviations)
        totals = np.full(len(center), weights.sum())
        if rows.has_nan:
            totals, deviations = (
                ~np.isnan(deviations) @ weights,
                np.nan_to_num(deviations),
            )
        return np.array(
            [totals, np.dot(np.square(deviations, out=deviations), weights)]
        )

    with np.errstate(over="ignore"):
        return rows.sum(of_block).clip(0, 1e200)


def fit_spike(
    rows: TrainingRows,
    columns: Sequence[Column],
    assume_centered: bool,
    is_continuous: bool,
) -> Spike | None:
    """Return a spike if many rows are equal in these first columns.

    A sample gives its location, and all the rows give its weight. A peaked density can
    collapse onto a few ties at its centre, if some column ``is_continuous``. So those
    get a spike sooner, and with ``assume_centered`` one row of zeros is enough.
    """
    X, weights = rows.survey.X[:, : len(columns)], rows.survey.weights
    center, scale = np.array([(c.center, c.scale) for c in columns]).T
    if rows.has_nan:
        # With each column's commonest value filled in, the copies are equal again.
        modes = [column.values[column.counts.argmax()] for column in columns]
        is_kept = np.isnan(X).mean(axis=1) < 0.5
        X, weights = np.where(np.isnan(X), modes, X)[is_kept], weights[is_kept]
        if not len(X):
            return None
    spike = None
    if assume_centered and is_continuous:
        spike = spike_at(0 * scale, X, weights, scale)
    spike = spike or find_spike(X, weights, center, scale, favor_center=is_continuous)
    if spike is None:
        return None
    others = replace(rows, spike=spike)
    if rows.has_nan and not others.sum(lambda X, w: w @ ~np.isnan(X)).all():
        return None  # The other rows would have nothing to say about some column.
    weight = 1 - others.total_weight / rows.total_weight
    return replace(spike, weight=float(np.clip(weight, 1e-300, 1 - 1e-15)))


def looks_centered(X: Array, weights: Array | None, n_jobs: int | None) -> bool:
    """Tell whether each column's ``|median| / scale`` is below ``0.1 + 5 / sqrt(n)``.

    The first term allows for a slight skew. The second is four standard errors of a
    Gaussian's median, each of which is ``sqrt(pi / 2n)``.
    """
    sample = TrainingRows(X, weights, n_jobs).survey
    center, scale = robust_center_and_scale(sample.X, sample.weights)
    return bool((np.abs(center) / scale < 0.1 + 5 / np.sqrt(sample.total_weight)).all())


def _describe(rows: TrainingRows) -> list[Column]:
    return describe_columns(rows.survey.X, rows.survey.weights)


def _effective_count(rows: TrainingRows) -> float:
    """Return Kish's effective sample size, which is the count if weights are equal."""
    if rows.sample_weight is None:
        return rows.total_weight
    return rows.total_weight**2 / rows.sum(lambda _, weights: weights @ weights)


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
            X[np.abs(X[:, j] - column.center) <= error / np.sqrt(_GAP), j] = (
                column.center
            )
    return rows if X is rows.X else replace(rows, X=X)
