"""The training rows in standard units, and what is discrete about their columns."""

from collections.abc import Callable
from dataclasses import dataclass, field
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
            return cls.constant(column.center)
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

    def draw(
        self, locations: Array, errors: Array, rng: np.random.RandomState
    ) -> Array:
        """Turn standardized locations and random errors into values of the column.

        Rounding would make the rarer of two values rarer still, or commoner. So such a
        column takes its upper value with the probability that has the same mean. In a
        column of one sign that never reaches zero, a draw of the other sign is
        reflected, so that draws don't pile up at one end.
        """
        low, high = self.ends
        if self.lattice and high - low < 1.5 * self.lattice.step:
            levels = rng.uniform(low, high, len(locations))
            return np.where(levels < self.restore(locations), high, low)
        x = self.center + self.scale * (locations + errors)
        if 0 in self.bounds and 0 not in self.ends:
            x = np.copysign(x, low)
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

    def fill(
        self, X: Array, method: Callable[..., Array], *standardized: Array
    ) -> Array:
        """Copy ``X``, with ``method(column, *standardized)`` for its missing values."""
        filled, values = X.copy(), np.zeros((len(standardized), *X.shape))
        values[..., self.kept] = standardized
        for j, is_missing in enumerate(np.isnan(X).T):
            filled[is_missing, j] = method(self.columns[j], *values[:, is_missing, j])
        return filled


def prepare_table(X: Array, weights: Array, has_target: bool) -> tuple[Scaling, Table]:
    """Return the columns' scaling, and the table to which models are fitted.

    Constant columns are left out, unless they are the target. Without a target, a row
    with an outlier loses weight, which bounds its influence. A rare code in a feature
    counts as missing, or predictions from it would be wild extrapolations.
    """
    X, weights = X[weights > 0], weights[weights > 0]
    codes = _find_codes(X, weights, X.shape[1] - has_target)
    X = _without_codes(X, codes)
    is_kept = np.nanmin(X, axis=0) < np.nanmax(X, axis=0)
    is_kept[-1] |= has_target
    columns = [Column.constant(value) for value in np.nanmin(X, axis=0).tolist()]
    scaling = Scaling(columns, np.flatnonzero(is_kept), codes)
    if not is_kept.any():
        return scaling, Table(X[:, :0], weights, np.zeros(0), has_target)
    X, weights = merge_rows(X[:, is_kept], weights)
    varying = [Column.of(x, weights) for x in X.T]
    for j, column in zip(scaling.kept, varying, strict=True):
        columns[j] = column
    resolutions = np.array([column.resolution for column in varying])
    standardized = Scaling(varying, np.arange(len(varying)))(X)
    if not has_target:
        weights /= np.maximum(np.nanmax(np.abs(standardized), axis=1) / _FAR, 1) ** 2
    return scaling, Table(standardized, weights, resolutions, has_target)


def merge_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return the rows to divide into folds, and weights that average 1.

    The result depends neither on the rows' order, nor on whether they come repeated or
    weighted. Equal rows are merged, or a model would be validated on its own training
    rows. But if a new row is likely to equal a training row, then that is the right
    validation, and the row is split into copies again.
    """
    X, weights = _distinct_rows(X, weights)
    if _repeat_by_chance(X):
        unit = max(weights.sum() / _MAX_COPIES, 1)
    else:
        unit = max(_HEAVY_ROW * np.median(weights), weights.mean())
    copies = np.ceil(weights / unit).astype(int)
    X, weights = X.repeat(copies, axis=0), (weights / copies).repeat(copies)
    return X, weights / weights.mean()


def hide_values(X: Array, rate: float | Array, rng: np.random.Generator) -> Array:
    """Copy ``X`` with NaN for random observed values, at least one in each row."""
    levels = np.where(np.isnan(X), np.inf, rng.random(X.shape))
    is_first = levels == levels.min(axis=1, keepdims=True, initial=np.inf)
    return np.where((levels < rate) | is_first, np.nan, X)


def _find_codes(X: Array, weights: Array, n_columns: int) -> list[tuple[int, float]]:
    """Find rare, remote values such as -9999, that different rows have in common."""
    codes = []
    for j, x in enumerate(X.T[:n_columns]):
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
