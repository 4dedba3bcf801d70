"""Columns of tied values, whose scores mustn't depend on tricks of the transformer.

A constant column has no scale of its own, so a density gives it whatever width its
guard against rounding implies, and that would depend on the transformer. It gets a
narrow peak in the input's units instead.

A value on a step is scored as the mean density in its cell. A scaler keeps the step, so
the density after it sees to that. After any other transformer the values are merely
tied, and a model could win by putting a narrow peak on each. So the training values are
spread evenly over their cells, and a score is a mean over fixed points of the cell.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp

from .._stats.columns import Column, column_steps
from .._stats.spike import RELATIVE_WIDTH
from .._utils.types import Array
from .fitting import Bijection
from .maps import Scaling

# Values that differ by this fraction, as 0.1 + 0.2 and 0.3 do, differ only by rounding.
_ROUNDING = 8 * np.finfo(float).eps
# A cell that is under this fraction of its column's scale, and holds no atom, is so
# narrow that the density at its centre is its mean.
_NARROW_CELL = 0.1
# The midpoint rule with this many points is good to about 1% on a smooth density.
_N_POINTS = 8


def is_constant(X: Array) -> Array:
    """Tell for each column whether its observed values differ by rounding at most."""
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    return high - low <= _ROUNDING * np.abs(low)


class Constants:
    """The density of the constant columns, which is a narrow Cauchy peak in each.

    Under a Gaussian, one test row with another value would score so low that a mean
    score would lose every other row to rounding.
    """

    def __init__(self, X: Array, columns: Sequence[Column], varies: Array) -> None:
        self.positions = np.flatnonzero(~varies)
        self.values = np.nanmedian(X[:, self.positions], axis=0)
        self.steps = column_steps(columns)[self.positions]
        scales = np.array([column.scale for column in columns])[varies]
        self.width = RELATIVE_WIDTH * np.exp(np.log(scales).mean())

    def log_density(self, X: Array) -> Array:
        """Add up the columns' terms. On a step, a peak is uniform over its cell."""
        distances = np.abs(X[:, self.positions] - self.values)
        terms = np.log(self.width / np.pi) - 2 * np.log(np.hypot(distances, self.width))
        rows, columns = np.nonzero((distances <= self.steps / 2) & (self.steps > 0))
        terms[rows, columns] = -np.log(self.steps[columns])
        return np.nansum(terms, axis=1)

    def tail_probability(self, X: Array) -> Array:
        """Return the smallest two-sided tail probability among the columns, or 1."""
        angles = np.arctan2(self.width, np.abs(X[:, self.positions] - self.values))
        return np.fmin.reduce(angles / (np.pi / 2), axis=1, initial=1)


class Cells:
    """The cells of the columns on a wide step that a bijection does more than scale.

    ``widths`` is 0 for the other columns. A column whose least value is zero has only
    the positive half of that cell, since the transformer's domain may end there.
    """

    def __init__(self, bijection: Bijection, columns: Sequence[Column]) -> None:
        self.widths = np.zeros(len(columns))
        for stage in bijection.stages:
            if not isinstance(stage.map, Scaling):
                self.widths[stage.columns] = [_width(columns[j]) for j in stage.columns]
        starts_at_zero = np.array([column.values[0] == 0 for column in columns])
        self.has_half = starts_at_zero & (self.widths > 0)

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
        rng = np.random.default_rng(0)
        points = rng.permuted(np.tile(midpoints, X.shape[1]), axis=0)
        terms = [log_density(self._moved(X, point)) for point in points]
        n_halves = ((X == 0) & self.has_half).sum(axis=1)
        return logsumexp(terms, axis=0) - np.log(_N_POINTS) - np.log(2) * n_halves

    def _moved(self, X: Array, positions: Array) -> Array:
        is_half = (X == 0) & self.has_half
        return X + self.widths * np.where(is_half, positions / 2, positions - 0.5)


def _width(column: Column) -> float:
    """Return a column's step, or 0 if the centre of a cell can stand for the cell."""
    if not column.step or column.is_constant:
        return 0.0
    is_wide = column.step > _NARROW_CELL * column.scale
    return column.step if is_wide or column.atoms else 0.0
