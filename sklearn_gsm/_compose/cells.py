"""The cells of columns whose values lie on a step, under a transformer that bends them.

A value on a step is scored as the mean density in its cell. A scaler keeps the step, so
the density after it sees to that. After any other transformer the values are merely
tied, and a model could win by putting a narrow peak on each. So the training values are
spread evenly over their cells, and a score is a mean over fixed points of the cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from .._stats.columns import Column
from .._utils.types import Array
from .bijections import Bijection

# A cell that is under this fraction of its column's scale, and holds no atom, is so
# narrow that the density at its centre is its mean.
_NARROW_CELL = 0.1
# The midpoint rule with this many points is good to about 1% on a smooth density.
_N_POINTS = 8
# This many rows show whether a column is only scaled.
_N_TRIAL_ROWS = 16


@dataclass(frozen=True, eq=False)
class Cells:
    """The width of each column's cells, which is 0 if its centre will do.

    A column that ``is_nonnegative`` has only the positive half of its cell at zero,
    since the transformer's domain may end there.
    """

    widths: Array
    is_nonnegative: Array

    @classmethod
    def bent_by(cls, bijection: Bijection, X: Array, columns: Sequence[Column]) -> Self:
        """Find the columns on a wide step that the bijection does more than scale.

        Under a scaler, a move within a cell changes one output and no Jacobian.
        """
        widths, rows = np.zeros(len(columns)), X[:_N_TRIAL_ROWS]
        for j, column in enumerate(columns):
            if _is_wide(column) and np.ptp(X[:, j]):
                moved = rows + np.eye(len(columns))[j] * column.step / 4
                with np.errstate(all="ignore"):
                    before, after = bijection.forward(rows), bijection.forward(moved)
                n_outputs = (before[0] != after[0]).any(axis=0).sum()
                is_scaled = n_outputs == 1 and np.array_equal(before[1], after[1])
                widths[j] = 0 if is_scaled else column.step
        return cls(widths, np.array([c.values[0] == 0 for c in columns]))

    def spread(self, X: Array) -> Array:
        """Move each value to a random point of its cell, with a fixed seed."""
        return self._moved(X, np.random.default_rng(0).random(X.shape))

    def average(self, log_density: Callable[[Array], Array], X: Array) -> Array:
        """Return the log of the mean density in each row's cell.

        The points form a Latin hypercube, so each column has the midpoint rule.
        """
        if not self.widths.any():
            return log_density(X)
        midpoints = (np.arange(_N_POINTS)[:, None] + 0.5) / _N_POINTS
        points = np.random.default_rng(0).permuted(
            midpoints.repeat(X.shape[1], 1), axis=0
        )
        total = logsumexp(
            [log_density(self._moved(X, point)) for point in points], axis=0
        )
        return total - np.log(_N_POINTS) - np.log(2) * self._is_half(X).sum(axis=1)

    def _moved(self, X: Array, positions: Array) -> Array:
        return X + self.widths * np.where(
            self._is_half(X), positions / 2, positions - 0.5
        )

    def _is_half(self, X: Array) -> Array:
        return (X == 0) & self.is_nonnegative & (self.widths > 0)


def _is_wide(column: Column) -> bool:
    return column.step > _NARROW_CELL * column.scale or bool(
        column.step and column.atoms
    )
