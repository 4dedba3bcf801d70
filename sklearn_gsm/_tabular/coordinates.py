"""The two systems of coordinates in which a predictor's mixtures can be fitted.

Linear coordinates keep a linear relation exact. Normal scores, which are the standard
normal quantiles at each column's ranks, suit skewed, bounded and zero-inflated columns,
and draw in any remote value. Held-out rows choose between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from .._stats.columns import Column
from .._utils.types import Array
from .table import Table

# The width that an atom is given, relative to its column's scale.
_ATOM_WIDTH = 0.01
# Standardized values are clipped here, so that their fourth powers are finite.
_MAX_VALUE = 1e50
# Scores are interpolated between knots this far apart. Closer ones would follow the
# noise of the ranks.
_KNOT_SPACING = 0.5


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The map from rows to the columns that are modelled, at the positions ``kept``.

    For normal scores, ``knots`` has some values of each of those with their scores.
    ``resolutions`` are the widths below which the mapped values say nothing.
    """

    kept: Array
    centers: Array
    scales: Array
    resolutions: Array
    knots: Sequence[Array] = ()

    @classmethod
    def linear(cls, columns: Sequence[Column], kept: Array) -> Self:
        """Shift and scale each column."""
        centers, scales, steps, has_atoms = np.reshape(
            [(c.center, c.scale, c.step, bool(c.atoms)) for c in columns], (-1, 4)
        )[kept].T
        resolutions = np.maximum(steps / scales, _ATOM_WIDTH * has_atoms)
        return cls(kept, centers, scales, resolutions)

    def as_scores(self, columns: Sequence[Column]) -> Self:
        """Return the normal scores of the same columns."""
        knots, resolutions = [], np.zeros(len(self.kept))
        for i, column in enumerate(columns[j] for j in self.kept):
            counts = column.counts
            scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
            is_knot = np.diff(np.floor(scores / _KNOT_SPACING), prepend=-np.inf) > 0
            is_knot[-1] = True
            knots.append(np.array([column.values, scores])[:, is_knot])
            if self.resolutions[i] and not column.is_constant:
                resolutions[i] = max(np.median(np.diff(scores)), _ATOM_WIDTH)
        return replace(self, knots=knots, resolutions=resolutions)

    def __call__(self, X: Array) -> Array:
        """Map rows. Normal scores are constant beyond the training values."""
        if self.knots:
            pairs = zip(self.kept, self.knots, strict=True)
            return np.column_stack([np.interp(X[:, j], *knots) for j, knots in pairs])
        with np.errstate(over="ignore"):
            standardized = (X[:, self.kept] - self.centers) / self.scales
        return np.clip(standardized, -_MAX_VALUE, _MAX_VALUE, out=standardized)

    def table(self, X: Array, weights: Array, has_target: bool = False) -> Table:
        return Table(self(X), weights, self.resolutions, has_target)
