"""The conditional location and scatter of missing values, under many components.

Let ``P`` be the inverse of a component's scatter, ``m`` a row's missing columns and
``o`` its observed ones. Given those, the missing values have ::

    scatter   C = inv(P[m, m]),
    location  mu[m] - C P[m, o] (x[o] - mu[o]).

That location minimizes the row's Mahalanobis radius, and the minimum is the radius of
``x[o]`` under the marginal distribution of those columns. The marginal scatter has the
determinant ``det(P[m, m]) / det(P)``. So one small matrix, whose size is the number of
missing values, gives everything (Little and Rubin, 2019, chapter 11).

A row's *pattern* is the set of its missing columns. Rows of one pattern share that
matrix. Where most patterns are distinct that saves little, so all the patterns with the
same number of missing columns form a group, which one array operation solves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from ..._stats.inverses import invert_definite, invert_roots, log_abs_determinants
from ..._utils.types import Array

# Forming P squares the condition number of its root. Up to this one, seven digits stay.
_MAX_CONDITION_NUMBER = 3e4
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


@dataclass(frozen=True, eq=False)
class Conditioner:
    """The locations and scatters of some components, ready to complete rows.

    Attributes
    ----------
    locations : ndarray of shape (n_components, n_features)
        The components' centres.
    inverse_roots : ndarray of shape (n_components, n_features, n_features)
        The matrices that standardize a row, as in ``Mixture``.
    rank : int or None
        The number of standardized axes along which the training rows varied. The other
        axes come last, and all components share them. They help to determine missing
        values, but say nothing of the multiplier. None means all the axes.
    """

    locations: Array
    inverse_roots: Array
    rank: int | None = None

    def __call__(self, X: Array) -> Iterator["Completion"]:
        """Complete rows whose missing values are NaN, one group at a time."""
        return (self.complete(X, group) for group in self.groups(np.isnan(X)))

    def groups(self, missing: Array) -> list[PatternGroup]:
        """Group the rows of a mask, which is True where a value is missing."""
        null_axes = None if self.rank is None else self._unit_columns[0, self.rank :]
        return group_rows(missing, len(self.locations), null_axes)

    def complete(self, X: Array, group: PatternGroup) -> "Completion":
        """Complete the group's rows of ``X``, whatever their missing cells hold."""
        method = Completion
        if group.n_missing and self._is_ill_conditioned:
            method = _QRCompletion
        elif 2 * group.n_missing > group.n_features:
            method = _CompletionFromObserved
        with np.errstate(over="ignore", invalid="ignore"):
            return method(self, X, group)

    @cached_property
    def precisions(self) -> Array:
        return self.inverse_roots.swapaxes(1, 2) @ self.inverse_roots

    @cached_property
    def roots(self) -> Array:
        return invert_roots(self.inverse_roots)

    @cached_property
    def scatters(self) -> Array:
        return self.roots @ self.roots.mT

    @cached_property
    def log_jacobians(self) -> Array:
        return log_abs_determinants(self.inverse_roots)

    @cached_property
    def _unit_columns(self) -> Array:
        """The inverse roots in units that give each column the conditional scale 1."""
        return self.inverse_roots / np.linalg.norm(self.inverse_roots, axis=1)[:, None]

    @cached_property
    def _is_ill_conditioned(self) -> bool:
        """Whether a column's scale is many times its scale given all the others."""
        scales = np.linalg.norm(self.roots, axis=2)
        ratios = scales * np.linalg.norm(self.inverse_roots, axis=1)
        return bool(ratios.max() > _MAX_CONDITION_NUMBER)


class Completion:
    """A group of rows, with each missing value at its conditional location.

    Attributes
    ----------
    group : PatternGroup
        The rows and their patterns.
    deviations : ndarray of shape (n_components, n_features, n_rows)
        The completed rows, less each component's location.
    standardized : ndarray of shape (n_components, rank, n_rows)
        The deviations, times each component's inverse root.
    r2 : ndarray of shape (n_components, n_rows)
        The squared Mahalanobis radii of the observed values.
    log_jacobians : ndarray of shape (n_components, n_rows)
        ``-log|Q| / 2`` for the scatter ``Q`` of the observed columns.
    """

    def __init__(self, model: Conditioner, X: Array, group: PatternGroup) -> None:
        self._model, self.group = model, group
        values = np.ascontiguousarray(X[group.rows].T)
        self.deviations = values - model.locations[:, :, None]
        log_determinants = self._factorize()
        if group.n_missing:
            self.deviations[:, *group.cells] = 0
            self.deviations[:, *group.cells] = self._solve()
        self.standardized = model.inverse_roots[:, : model.rank] @ self.deviations
        self.r2 = np.einsum("kin,kin->kn", self.standardized, self.standardized)
        self.r2[np.isnan(self.r2)] = np.inf  # A huge value has overflowed.
        of_patterns = model.log_jacobians[:, None] - log_determinants / 2
        if group.n_missing == group.n_features:  # They cancel, but for rounding.
            of_patterns = np.zeros_like(of_patterns)
        self.log_jacobians = of_patterns[:, group.pattern]

    @property
    def locations(self) -> Array:
        """The conditional locations, of shape (n_components, n_missing, n_rows)."""
        columns, rows = self.group.cells
        return self.deviations[:, columns, rows] + self._model.locations[:, columns]

    @property
    def variances(self) -> Array:
        """The diagonals of the conditional scatters, shaped as ``locations``."""
        return self._diagonals()[:, :, self.group.pattern]

    def location_and_scale(self, column: int) -> tuple[Array, Array]:
        """Describe a column that every row lacks, by arrays shaped as ``r2``."""
        patterns = np.arange(self.group.columns.shape[1])
        position = (self.group.columns == column).argmax(axis=0)
        scales = np.sqrt(self._diagonals()[:, position, patterns])
        locations = self.deviations[:, column] + self._model.locations[:, [column]]
        return locations, scales[:, self.group.pattern]

    def scatter_sum(self, counts: Array) -> Array:
        """Sum the rows' conditional scatters, each padded with zeros to full size.

        ``counts`` has shape (n_components, n_rows), and the result has shape
        (n_components, n_features, n_features). A single component's scatters can be
        summed with several rows of counts.
        """
        return _padded_sum(self._scatters, self.group, counts)

    def standardized_scatter_sum(self, counts: Array) -> Array:
        """Return ``scatter_sum`` in the coordinates of ``standardized``."""
        A = self._model.inverse_roots[:, : self._model.rank]
        return A @ self.scatter_sum(counts) @ A.swapaxes(1, 2)

    def draw(self, components: Array, rng: np.random.RandomState) -> Array:
        """Draw each row's Gaussian errors, with the scatter of the given component.

        The result has shape (n_missing, n_rows).
        """
        scatters = self._scatters[:, :, self.group.pattern, components].T
        noise = rng.standard_normal((*scatters.shape[:2], 1))
        return (np.linalg.cholesky(scatters) @ noise)[..., 0].T

    def _diagonals(self) -> Array:
        """Return ``variances`` by pattern, in place of by row."""
        return np.einsum("iipk->kip", self._scatters)

    def _factorize(self) -> Array:
        """Invert each ``P[m, m]``; return log-determinants by component and pattern.

        The scatters have shape (n_missing, n_missing, n_patterns, n_components).
        """
        columns = self.group.columns
        blocks = self._model.precisions.T[columns[:, None], columns]
        self._scatters, log_determinants = invert_definite(blocks)
        return log_determinants.T

    def _solve(self) -> Array:
        """Return the missing deviations, given deviations that are zero there."""
        gradients = (self._model.precisions @ self.deviations)[:, *self.group.cells]
        scatters = self._scatters.take(self.group.pattern, axis=2)
        return -np.einsum("ijnk,kjn->kin", scatters, gradients)


class _CompletionFromObserved(Completion):
    """The same results from the scatter ``Q``, for rows that are mostly missing.

    The small matrix is then ``inv(Q[o, o])``. The missing values have ::

        scatter   Q[m, m] - Q[m, o] inv(Q[o, o]) Q[o, m],
        location  mu[m] + Q[m, o] inv(Q[o, o]) (x[o] - mu[o]).
    """

    def scatter_sum(self, counts: Array) -> Array:
        Q = self._model.scatters
        inverses = _padded_sum(self._inverses, self.group.complement, counts)
        return counts.sum(axis=1)[:, None, None] * Q - Q @ inverses @ Q

    def draw(self, components: Array, rng: np.random.RandomState) -> Array:
        """Draw whole rows, and take off their regression on their observed values."""
        noise = rng.standard_normal((self.group.n_features, len(components)))
        errors = self._model.roots @ noise
        residuals = errors[:, *self.group.cells] - self._regress(errors)
        return residuals[components, :, np.arange(len(components))].T

    def _diagonals(self) -> Array:
        Q, missing = self._model.scatters.T, self.group.columns
        cross = Q[self.group.complement.columns[:, None], missing]
        explained = np.einsum("ijpk,jmpk->impk", self._inverses, cross)
        explained = np.einsum("impk,impk->mpk", explained, cross)
        return (Q[missing, missing] - explained).transpose(2, 0, 1)

    def _factorize(self) -> Array:
        columns = self.group.complement.columns
        blocks = self._model.scatters.T[columns[:, None], columns]
        self._inverses, log_determinants = invert_definite(blocks)
        return log_determinants.T + 2 * self._model.log_jacobians[:, None]

    def _solve(self) -> Array:
        return self._regress(self.deviations)

    def _regress(self, deviations: Array) -> Array:
        """Predict the missing deviations from the observed ones."""
        cells, gradients = self.group.complement.cells, np.zeros(deviations.shape)
        inverses = self._inverses.take(self.group.pattern, axis=2)
        observed = deviations[:, *cells]
        gradients[:, *cells] = np.einsum("ijnk,kjn->kin", inverses, observed)
        return (self._model.scatters @ gradients)[:, *self.group.cells]


class _QRCompletion(Completion):
    """The same results by QR decomposition, for nearly dependent columns.

    The missing columns of an inverse root span the directions in which a standardized
    row is unknown. With those columns equal to ``QR``, completion projects ``Q`` out of
    the row, and ``Q Q'`` is the conditional scatter in standardized coordinates.
    """

    def standardized_scatter_sum(self, counts: Array) -> Array:
        bases = self._bases[:, :, : self._model.rank]
        weighted = bases * self.group.sum_by_pattern(counts)[:, :, None, None]
        return np.einsum("kpim,kpjm->kij", weighted, bases, optimize=True)

    def _factorize(self) -> Array:
        spans = self._model.inverse_roots[:, :, self.group.columns.T].swapaxes(1, 2)
        self._bases, triangles = np.linalg.qr(spans)
        self._roots = np.linalg.inv(triangles)
        self._scatters = (self._roots @ self._roots.swapaxes(2, 3)).T
        return 2 * np.log(np.abs(np.einsum("kpii->kpi", triangles))).sum(axis=2)

    def _solve(self) -> Array:
        Y, pattern = self._model.inverse_roots @ self.deviations, self.group.pattern
        along_bases = np.einsum("knim,kin->knm", self._bases[:, pattern], Y)
        return -np.einsum("knim,knm->kin", self._roots[:, pattern], along_bases)


def _padded_sum(blocks: Array, group: PatternGroup, counts: Array) -> Array:
    """Sum each row's block, at the positions of its pattern's columns."""
    terms = blocks * group.sum_by_pattern(counts).T
    total = group.embedding @ terms.reshape(-1, len(counts))
    return total.T.reshape(len(counts), group.n_features, -1)
