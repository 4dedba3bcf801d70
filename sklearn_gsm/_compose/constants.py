"""Columns that have one value in every training row.

Such a column has no scale of its own, so a density gives it whatever width its guard
against rounding implies. That width would depend on the transformer. The column gets a
narrow peak in the input's units instead, which is the same under every transformer.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._stats.robust import robust_center_and_scale
from .._utils.types import Array

# The peak's width over the other columns' scale, which is as narrow as a spike.
_RELATIVE_WIDTH = 1e-8
# Values that differ by this fraction, as 0.1 + 0.2 and 0.3 do, differ only by rounding.
_ROUNDING = 8 * np.finfo(float).eps


def is_constant(X: Array) -> Array:
    """Tell for each column whether its values differ by rounding at most."""
    return np.ptp(X, axis=0) <= _ROUNDING * np.abs(X[0])


@dataclass(frozen=True, eq=False)
class ConstantColumns:
    """The positions and values of the constant columns, and the width of their peak.

    The peak is a Cauchy density. Under a Gaussian, one test row with another value
    would score so low that a mean score would lose every other row to rounding.
    """

    positions: Array
    values: Array
    width: float = 1.0

    @classmethod
    def none(cls) -> Self:
        """Set no column aside."""
        return cls(np.empty(0, int), np.empty(0))

    @classmethod
    def find(cls, X: Array, weights: Array) -> Self:
        """Find the constant columns, provided that others are left for the density."""
        X, weights = X[weights > 0], weights[weights > 0]
        constant = is_constant(X)
        if constant.all() or not constant.any():
            return cls.none()
        center, scale = robust_center_and_scale(X, weights)
        width = _RELATIVE_WIDTH * np.exp(np.log(scale[~constant]).mean())
        return cls(np.flatnonzero(constant), center[constant], width)

    def log_density(self, X: Array, steps: Array) -> Array:
        """Return the sum of the constant columns' log-densities, for each row.

        In a column that has a step, the peak is uniform over its cell.
        """
        terms = np.log(self.width / np.pi) - 2 * np.log(self._distances(X, self.width))
        for i in np.flatnonzero(steps := steps[self.positions]):
            is_inside = self._distances(X)[:, i] <= steps[i] / 2
            terms[is_inside, i] = -np.log(steps[i])
        return terms.sum(axis=1)

    def tail_probability(self, X: Array) -> Array:
        """Return the smallest two-sided tail probability among the columns, or 1."""
        angles = np.arctan2(self.width, self._distances(X))
        return (angles / (np.pi / 2)).min(axis=1, initial=1)

    def _distances(self, X: Array, offset: float = 0.0) -> Array:
        return np.hypot(X[:, self.positions] - self.values, offset)
