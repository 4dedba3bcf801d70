"""The errors of rounding, which keep a fit from collapsing onto tied values.

If many rows share a value in some column, a heavy-tailed fit can collapse onto them.
The column's scale then goes to zero, and the other rows are explained by enormous
multipliers, which ruin the tails of every column. So each value counts as spread evenly
over a cell, which adds ``width**2 / 12`` to its variance. EM adds the expected share of
that error to every ``r2`` and to every scatter.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ...._stats.columns import Column
from ...._utils.types import Array
from ...model.whitening import Whitening
from ..rows import TrainingRows


class Rounding(NamedTuple):
    """The standard deviations of the columns' errors, and a floor for every axis.

    The ``floor`` is a variance in working coordinates. It is that of the gaps between
    a continuous column's values, below which the rows can't resolve anything. Without
    it, the likelihood is unbounded at a plane through most rows, and at a component
    that sits on one row.
    """

    errors: Array
    floor: float

    @classmethod
    def of(
        cls,
        rows: TrainingRows,
        columns: Sequence[Column],
        steps: Array,
        mean_squares: Array,
    ) -> Self:
        """Find the errors of rows whose columns have these descriptions.

        ``mean_squares`` are about the columns' centres. A missing value has no error,
        so a variance is multiplied by the proportion of values that are observed.
        """
        sample, variances, floors = rows.survey, steps**2 / 12, []
        heaviest_row, n_rows = sample.weights.max(), np.sum(~np.isnan(sample.X), axis=0)
        for j, column in enumerate(columns):
            if not (steps[j] or column.is_constant):
                of_gaps = _middle(np.diff(column.values)) ** 2 / 12
                floors.append(of_gaps / column.scale**2)
                variances[j] = of_gaps * (len(column.values) < n_rows[j] / 2)
            if column.counts.max() > heaviest_row:
                of_mode = _variance_for_mode(column, mean_squares[j], len(columns))
                variances[j] = max(variances[j], of_mode)
            variances[j] *= column.counts.sum() / sample.total_weight
        return cls(np.sqrt(variances), min(floors, default=0.0))

    def covariance(self, whitening: Whitening) -> Array:
        """Return the covariance of a row's error, in working coordinates.

        A residual that is always zero gets unit variance.
        """
        errors = whitening.matrix * self.errors
        covariance = errors @ errors.T + self.floor * np.eye(whitening.rank)
        covariance[-1:, -1:] += whitening.has_zero_residual
        return covariance


def _middle(values: Array) -> float:
    return np.partition(values, len(values) // 2)[len(values) // 2]


def _variance_for_mode(column: Column, mean_square: float, d: int) -> float:
    """Return the error that a column needs if one value dominates it, or else 0.

    The likelihood is unbounded once ``(d - 1) / d`` of the rows have that value (Kent
    and Tyler, 1991). The fit is distorted well before, so half of that counts.

    The column is then treated like one of zeros and ones: its cell is as wide as the
    root mean square distance to the other values. The error is at most the column's own
    spread, so that samples stay near the data however rare those other values are.
    """
    share = column.counts.max() / column.counts.sum()
    if share <= max(d - 1, 1) / (2 * d):
        return 0.0
    return mean_square / max(12 * (1 - share), 1)
