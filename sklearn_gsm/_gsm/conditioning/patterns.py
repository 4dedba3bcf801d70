"""Rows, grouped so that their missing values can be solved for together.

A row's *pattern* is the set of its missing columns. Rows of one pattern share a
factorization. Where most patterns are distinct that saves little, so all the patterns
with the same number of missing columns are also factorized in one array operation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from ..._utils.types import Array

# A group's largest arrays have about this many values, so that they stay in the cache.
_GROUP_VALUES = 2**17
# With fewer rows than this, NumPy's overhead per call would outweigh the cache.
_MIN_GROUP_ROWS = 16


@dataclass(frozen=True, eq=False)
class PatternGroup:
    """Rows that lack the same number of values, sorted by their pattern.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        The indices of the rows.
    columns : ndarray of shape (n_missing, n_patterns)
        The missing columns of each distinct pattern.
    pattern : ndarray of shape (n_rows,)
        The number of each row's pattern, which never falls.
    n_features : int
        The number of columns, missing or not.
    rank : int
        The number of axes along which the observed columns vary. It is their number,
        unless some are constant or determine each other.
    """

    rows: Array
    columns: Array
    pattern: Array
    n_features: int
    rank: int

    @property
    def n_missing(self) -> int:
        return len(self.columns)

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The index of the missing values in an array of shape (n_features, n_rows)."""
        return self.columns[:, self.pattern], np.arange(len(self.rows))

    @cached_property
    def complement(self) -> "PatternGroup":
        """The same rows, with their observed columns in place of the missing ones."""
        n_patterns = self.columns.shape[1]
        is_observed = np.ones((n_patterns, self.n_features), bool)
        is_observed[np.arange(n_patterns), self.columns] = False
        return replace(self, columns=is_observed.nonzero()[1].reshape(n_patterns, -1).T)

    def sum_by_pattern(self, values: Array) -> Array:
        """Sum an array of shape (n_components, n_rows) over each pattern's rows."""
        starts = np.searchsorted(self.pattern, np.arange(self.columns.shape[1]))
        return np.add.reduceat(values, starts, axis=1)

    @cached_property
    def embedding(self) -> csc_array:
        """The matrix that adds the patterns' blocks into a flattened square matrix.

        It applies to a flattened array of shape (n_missing, n_missing, n_patterns).
        """
        targets = (self.columns[:, None] * self.n_features + self.columns).ravel()
        entries = np.ones(len(targets)), targets, np.arange(len(targets) + 1)
        return csc_array(entries, shape=(self.n_features**2, len(targets)))


def group_rows(
    missing: Array, n_components: int, null_axes: Array | None = None
) -> list[PatternGroup]:
    """Group the rows of a mask of shape (n_rows, n_features), which is True if missing.

    ``null_axes`` are those of ``Conditioner``. Without them, a group's rank is its
    number of observed columns.
    """
    d = missing.shape[1]
    if not len(missing):
        return []
    patterns, pattern_of_row = distinct_patterns(missing)
    n_missing = patterns.sum(axis=1)
    ranks = d - n_missing
    if null_axes is not None and len(null_axes):
        ranks = np.maximum(ranks - _n_observed_constraints(patterns, null_axes), 0)
    keys = (n_missing * (d + 1) + ranks)[pattern_of_row]
    order = np.lexsort((pattern_of_row, keys))
    groups = []
    for alike in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
        m, rank = divmod(int(keys[alike[0]]), d + 1)
        per_row = n_components * max(d, min(m, d - m) ** 2)
        size = max(_GROUP_VALUES // per_row, _MIN_GROUP_ROWS)
        for rows in np.array_split(alike, -(-len(alike) // size)):
            present, pattern = np.unique(pattern_of_row[rows], return_inverse=True)
            columns = np.nonzero(patterns[present])[1].reshape(len(present), m).T
            groups.append(PatternGroup(rows, columns, pattern, d, rank))
    return groups


def distinct_patterns(missing: Array) -> tuple[Array, Array]:
    """Return the distinct rows of a mask, and the number of each row among them."""
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    as_bytes = packed.view(f"S{packed.shape[1]}").ravel()
    _, first, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    return missing[first], inverse


def _n_observed_constraints(patterns: Array, null_axes: Array) -> Array:
    """Count the linear constraints that each pattern's observed columns must satisfy.

    Each null axis is a constraint on a whole row. Those that involve missing columns
    are used up in determining them.
    """
    singular_values = [
        np.linalg.svd(null_axes * part[:, None], compute_uv=False)
        for part in np.array_split(patterns, 1 + len(patterns) // 256)
    ]
    return len(null_axes) - (np.concatenate(singular_values) > 0.5).sum(axis=1)
