"""The training rows in standard units, and what is discrete about their columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from .._stats.columns import Lattice, describe_columns
from .._stats.robust import distinct_values, observed_values
from .._utils.types import Array

# The width that an atom is given, relative to its column's scale.
_ATOM_WIDTH = 0.01
# Standardized values are clipped here, so that their fourth powers are finite.
_MAX_VALUE = 1e50
# Rows repeat by chance if the distinct ones fill this much of the grid of their values.
_FILLED_GRID = 0.1
# Rows that repeat by chance are split into about this many copies in all, at most.
_MAX_COPIES = 20_000
# Otherwise a row is split only if it has this many times the median weight.
_HEAVY_ROW = 10
# Lighter rows than this are thinned out, and those that stay get this weight.
_LIGHT_ROW = 0.5
# Beyond this many scales a value is an outlier. A rare flag lies at 3.3.
_FAR = 5
# A code lies this many times the other values' range beyond them, as 99 does for a
# rating from 1 to 5. From that proportion of the rows on, components model it.
_CODE_GAP, _MAX_CODED = 20, 0.05


class Table(NamedTuple):
    """Standardized rows with NaN for missing values, and weights that average about 1.

    ``resolutions`` has that of each ``Column``. A target is the last column.
    """

    X: Array
    weights: Array
    resolutions: Array
    has_target: bool

    def subset(self, rows: Array) -> "Table":
        return self._replace(X=self.X[rows], weights=self.weights[rows])


@dataclass(frozen=True, eq=False)
class Column:
    """A column's robust centre and scale, and the values that it can take.

    ``ends`` are its least and greatest values, and ``bounds`` are those that it could
    have. ``resolution`` is the width below which its values say nothing, relative to
    the scale. That is its step if it has one, and a small width if it has atoms.
    """

    center: float
    scale: float
    lattice: Lattice | None
    ends: tuple[float, float]
    bounds: tuple[float, float]
    resolution: float

    @classmethod
    def of(cls, x: Array, weights: Array) -> Self:
        [column] = describe_columns(x[:, None], weights)
        if column.is_constant:
            return replace(cls.constant(column.center), lattice=column.lattice)
        scale, ends = column.scale, (column.values[0], column.values[-1])
        resolution = max(column.step / scale, _ATOM_WIDTH * bool(column.atoms))
        return cls(
            column.center, scale, column.lattice, ends, column.bounds, resolution
        )

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(value, abs(value) or 1.0, None, (value, value), (value, value), 0.0)

    def restore(self, standardized: Array) -> Array:
        """Return to the column's units. A value beyond a bound moves to that end."""
        return self._bounded(self.center + self.scale * standardized)

    def record(self, x: Array) -> Array:
        """Return the nearest values that the column can take."""
        if self.lattice and self.ends[1] - self.ends[0] < 1.5 * self.lattice.step:
            x = x.clip(*self.ends)
        return self._bounded(self.lattice.nearest(x) if self.lattice else x)

    def _bounded(self, x: Array) -> Array:
        x = np.where(x <= self.bounds[0], self.ends[0], x)
        return np.where(x >= self.bounds[1], self.ends[1], x)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardizes the columns that are modelled, whose positions are ``kept``.

    ``codes`` has pairs of a position and a value that counts as missing there.
    """

    columns: list[Column]
    kept: Array
    codes: list[tuple[int, float]] = field(default_factory=list)

    def __call__(self, X: Array) -> Array:
        X = _without_codes(X, self.codes)
        centers = [self.columns[j].center for j in self.kept]
        scales = [self.columns[j].scale for j in self.kept]
        with np.errstate(over="ignore"):
            standardized = (X[:, self.kept] - np.array(centers)) / np.array(scales)
        return np.clip(standardized, -_MAX_VALUE, _MAX_VALUE, out=standardized)

    def fill(self, X: Array, values: Iterable[Array]) -> Array:
        """Copy ``X``, with each kept column's ``values`` for its missing ones."""
        filled = np.where(np.isnan(X), [column.center for column in self.columns], X)
        for j, x in zip(self.kept, values, strict=True):
            filled[:, j] = np.where(np.isnan(X[:, j]), x, X[:, j])
        return filled.astype(X.dtype)


def prepare_table(X: Array, weights: Array, has_target: bool) -> tuple[Scaling, Table]:
    """Return the scaling of merged rows, and the table to which models are fitted.

    Constant columns are left out, unless they are the target. Without a target, a row
    with an outlier loses weight, which bounds its influence. A rare code then counts as
    missing, or predictions from it would be wild extrapolations.
    """
    codes = [] if has_target else _find_codes(X, weights)
    X = _without_codes(X, codes)
    is_kept = np.fmin.reduce(X) < np.fmax.reduce(X)
    is_kept[-1] |= has_target
    columns = [
        Column.of(x, weights) if varies else Column.constant(np.fmin.reduce(x))
        for x, varies in zip(X.T, is_kept, strict=True)
    ]
    scaling = Scaling(columns, np.flatnonzero(is_kept), codes)
    standardized = scaling(X)
    resolutions = np.array([columns[j].resolution for j in scaling.kept])
    if not has_target:
        largest = np.fmax.reduce(np.abs(standardized), axis=1, initial=0)
        weights = weights / np.maximum(largest / _FAR, 1) ** 2
    return scaling, Table(standardized, weights, resolutions, has_target)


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
    if not np.isnan(X[is_kept]).all(axis=0).any():
        X, weights, repeats = X[is_kept], (weights / chances)[is_kept], repeats[is_kept]
    if _repeat_by_chance(X):
        unit = max(weights.sum() / _MAX_COPIES, 1)
    else:
        unit = max(_HEAVY_ROW * np.median(weights), weights.mean())
    copies = np.minimum(np.ceil(weights / unit - 1e-9), repeats).astype(int)
    X, weights = X.repeat(copies, axis=0), (weights / copies).repeat(copies)
    return X, weights / weights.mean()


def hide_values(X: Array, rate: float | Array, rng: np.random.Generator) -> Array:
    """Copy ``X`` with NaN for random observed values, at least one in each row."""
    levels = np.where(np.isnan(X), np.inf, rng.random(X.shape))
    is_first = levels == levels.min(axis=1, keepdims=True, initial=np.inf)
    return np.where((levels < rate) | is_first, np.nan, X)


def _find_codes(X: Array, weights: Array) -> list[tuple[int, float]]:
    """Find rare, remote values such as -9999, that different rows have in common."""
    codes = []
    for j, x in enumerate(X.T):
        values, counts = distinct_values(*observed_values(x, weights))
        if len(values) < 3:  # One other value has no range.
            continue
        for end, others in (0, values[1:]), (-1, values[:-1]):
            is_remote = abs(values[end] - others[end]) / _CODE_GAP > np.ptp(others)
            if is_remote and counts[end] < _MAX_CODED * counts.sum():
                is_coded = x == values[end]
                if len(_distinct_rows(X[is_coded], weights[is_coded])[0]) > 1:
                    codes.append((j, values[end]))
    return codes


def _without_codes(X: Array, codes: list[tuple[int, float]]) -> Array:
    """Return ``X``, or a copy with NaN in place of the codes."""
    X = X.copy() if codes else X
    for j, code in codes:
        X[X[:, j] == code, j] = np.nan
    return X


def _distinct_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Sort the rows that have any value, and merge equal ones."""
    counts = ~np.isnan(X).all(axis=1)
    keys, weights = np.nan_to_num(X[counts], nan=np.inf), weights[counts]
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    first = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)])
    rows = np.where(np.isinf(keys[first]), np.nan, keys[first]).astype(np.float64)
    return rows, np.add.reduceat(weights[order], first)


def _repeat_by_chance(X: Array) -> bool:
    """Tell whether the columns have so few values that independent rows repeat.

    The grid's size comes from entropies, so that a category's indicators count as
    little more than the category itself.
    """
    counts = (np.unique(x, return_counts=True)[1] for x in X.T)
    log_grid = sum(entr(each / len(X)).sum() for each in counts)
    return bool(np.log(len(X) / _FILLED_GRID) >= log_grid)
