"""The training rows of a table: merged, weighted, and in the coordinates of a model.

There are two systems of coordinates. Linear ones keep a linear relation exact. Normal
scores, which are the standard normal quantiles at each column's ranks, suit skewed,
bounded and zero-inflated columns, and draw in any remote value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import entr, ndtri

from .._stats.columns import Column, column_steps
from .._utils.types import Array

# This many rows give a CDF to about 0.005, and more would hardly change a fit.
ENOUGH_ROWS = 10_000
# Rows repeat by chance if the distinct ones fill this much of the grid of their values.
_FILLED_GRID = 0.1
# Rows that repeat by chance are split into about this many copies in all, at most.
_MAX_COPIES = 20_000
# Otherwise a row is split only if it has this many times the median weight.
_HEAVY_ROW = 10
# Lighter rows than this are thinned out, and those that stay get this weight.
_LIGHT_ROW = 0.5
# The width that an atom is given, relative to its column's scale.
_ATOM_WIDTH = 0.01
# Standardized values are clipped here, so that their fourth powers are finite.
_MAX_VALUE = 1e50
# Scores are interpolated between knots this far apart. Closer ones would follow the
# noise of the ranks.
_KNOT_SPACING = 0.5


class Table(NamedTuple):
    """Standardized rows with NaN for missing values, and weights that average about 1.

    ``resolutions`` are those of ``Coordinates``. A target is the last column. If some
    values are only draws, ``cells`` has the lower and the upper limit of each value.
    """

    X: Array
    weights: Array
    resolutions: Array
    has_target: bool = False
    cells: Array = np.empty((2, 0, 0))

    def subset(self, rows: Array) -> "Table":
        cells = self.cells[:, rows] if self.cells.size else self.cells
        return self._replace(X=self.X[rows], weights=self.weights[rows], cells=cells)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The map from rows to the columns that are modelled, at the positions ``kept``.

    For normal scores, ``knots`` has some values of each of those with their scores.
    A column's *resolution* is its step in these coordinates, or a small width if it has
    an atom, or else 0. Rounding to it adds the variance ``resolution**2 / 12``.
    """

    kept: Array
    centers: Array
    scales: Array
    resolutions: Array
    knots: Sequence[Array] = ()

    @classmethod
    def linear(cls, columns: Sequence[Column], kept: Array) -> Self:
        """Shift and scale each column."""
        chosen = [columns[j] for j in kept]
        centers = np.array([column.center for column in chosen])
        scales = np.array([column.scale for column in chosen])
        has_atoms = np.array([bool(column.atoms) for column in chosen])
        resolutions = np.maximum(column_steps(chosen) / scales, _ATOM_WIDTH * has_atoms)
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
        """Map the training rows."""
        return Table(self(X), weights, self.resolutions, has_target)


def merge_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return the rows to divide into folds, and weights that average 1.

    The result depends neither on the rows' order, nor on whether they come repeated or
    weighted. Equal rows are merged, or a model would be validated on its own training
    rows. But if a new row is likely to equal a training row, then that is the right
    validation, and the row is split into copies again.

    Weights that aren't whole can't be counts. They are scaled so that they sum to the
    effective number of rows (Kish, 1965), and the lightest rows are thinned out.
    """
    X, weights = X[weights > 0], weights[weights > 0]
    repeats = weights
    if (weights % 1).any():
        repeats = np.ones(len(X))
        weights = weights * weights.sum() / (weights @ weights)
    X, totals = _distinct_rows(X, np.c_[weights, repeats])
    weights, repeats = totals.T
    # Systematic sampling keeps a light row with a chance in proportion to its weight.
    chances = np.minimum(weights / _LIGHT_ROW, 1)
    is_kept = np.diff(np.ceil(np.cumsum(chances - 1)), prepend=0) == 0
    if not np.isnan(X[is_kept]).all(axis=0).any():  # No column may lose all its values.
        X, weights, repeats = X[is_kept], (weights / chances)[is_kept], repeats[is_kept]
    if repeats.max() > 1 and _repeat_by_chance(X):
        max_weight = max(weights.sum() / _MAX_COPIES, 1)
    else:
        max_weight = max(_HEAVY_ROW * np.median(weights), weights.mean())
    copies = np.minimum(np.ceil(weights / max_weight - 1e-9), repeats).astype(int)
    X, weights = X.repeat(copies, axis=0), (weights / copies).repeat(copies)
    return X, weights / weights.mean()


def sample_rows(X: Array, rng: np.random.Generator) -> Array:
    """Choose ``ENOUGH_ROWS`` random rows, and each column's first that has a value."""
    chosen = rng.permutation(len(X))[:ENOUGH_ROWS]
    return np.union1d(chosen, np.isnan(X).argmin(axis=0))


def hide_values(X: Array, rate: float | Array, rng: np.random.Generator) -> Array:
    """Copy ``X`` with NaN for random observed values, at least one in each row."""
    levels = np.where(np.isnan(X), np.inf, rng.random(X.shape))
    is_first = levels == levels.min(axis=1, keepdims=True, initial=np.inf)
    return np.where((levels < rate) | is_first, np.nan, X)


def _distinct_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Sort the rows that have any value, and merge equal ones."""
    has_value = ~np.isnan(X).all(axis=1)
    keys, weights = np.nan_to_num(X[has_value], nan=np.inf), weights[has_value]
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    first = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)])
    rows = np.where(np.isinf(keys[first]), np.nan, keys[first]).astype(np.float64)
    return rows, np.add.reduceat(weights[order], first)


def _repeat_by_chance(X: Array) -> bool:
    """Tell whether the columns have so few values that independent rows repeat.

    The grid's size comes from the columns' entropies. A column that others determine
    linearly adds nothing, so a category's indicators count as little more than the
    category itself. A pivoted Cholesky factorization picks the independent columns.
    """
    codes = np.array([np.unique(x, return_inverse=True)[1] for x in X.T])
    entropies = np.array([entr(np.bincount(x) / len(X)).sum() for x in codes])
    # Pivoting takes the largest variance first. So that it prefers columns with few
    # values, each gets a variance of one over its number of values.
    scales = codes.std(axis=1).clip(1e-9) * np.sqrt(1 + codes.max(axis=1))
    scaled = (codes - codes.mean(axis=1, keepdims=True)) / scales[:, None]
    _, pivots, rank, _ = lapack.dpstrf(scaled @ scaled.T, tol=1e-9 * len(X))
    log_grid = entropies[pivots[:rank] - 1].sum()
    return bool(np.log(len(X) / _FILLED_GRID) >= log_grid)
