"""A long table as a list of partitions, from which a fit takes samples and sums.

The partitions are those of a Dask collection, or slices of an array in memory. Dask
schedules the work on the former, and repeats the work of any worker that dies. A sample
depends only on the order of the rows, and a sum only on that order and on the rounding.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .blas import one_blas_thread
from .lazy import (
    Lazy,
    Method,
    in_memory,
    is_lazy,
    is_lazy_array,
    shared,
    with_whole_rows,
)
from .types import Array
from .validation import as_floats, check_weights, weights_or_ones

T = TypeVar("T")

# A fit of p parameters to a sample of this many rows loses about p / 1,000,000 nats per
# row. A sample of wide rows is shorter, so that it has at most so many values.
_SAMPLE_ROWS, _SAMPLE_VALUES = 2**19, 2**24
# An array in memory is cut into slices of this length, which bounds the scratch arrays.
_SLICE_ROWS = 2**18
# One task adds up this many results, so that no process has to hold them all.
_TERMS_PER_SUM = 16


def sample_size(n_columns: int) -> int:
    """Return the number of rows that stand for a long table of this width."""
    return min(_SAMPLE_ROWS, _SAMPLE_VALUES // max(n_columns, 1))


class Sample(NamedTuple):
    """Rows and their targets, in the table's own types, with their frequency weights.

    Each draw adds ``spacing`` to a row's weight. It is 0 if these are all the rows.
    """

    X: Any
    y: Any
    weights: Any
    spacing: float


@dataclass(frozen=True, eq=False)
class Partitions:
    """The rows of each partition, their weights and their targets, which may be None.

    If ``are_lazy``, the entries are Dask's delayed values.
    """

    rows: list[Any]
    weights: list[Any]
    targets: list[Any]
    lengths: list[int]
    are_lazy: bool

    @classmethod
    def of(cls, X: Lazy, sample_weight: Lazy = None, y: Lazy = None) -> Self:
        """Divide the weights and the targets as a Dask collection or an array is."""
        if is_lazy(X):
            rows, lengths = _parts(X), _lengths(X)
        else:
            rows = [X[i : i + _SLICE_ROWS] for i in range(0, len(X), _SLICE_ROWS)]
            lengths = list(map(len, rows))
        if not sum(lengths):
            raise ValueError("X has no rows: all of its partitions are empty.")
        weights = _divided(sample_weight, lengths, "sample_weight")
        table = cls(rows, weights, _divided(y, lengths, "y"), lengths, is_lazy(X))
        if sample_weight is None or not table.are_lazy:
            return table
        table = replace(table, weights=table._map(_checked_weights, weights, lengths))
        if not table.n_rows:
            raise ValueError("sample_weight must be non-negative, and not all zero.")
        return table

    @functools.cached_property
    def _totals(self) -> Array:
        """Each partition's total weight, and its number of rows that have any."""
        if self.weights[0] is None:
            return np.array([self.lengths, self.lengths], float)
        return np.transpose(self._compute(self._map(_total_and_count, self.weights)))

    @property
    def n_rows(self) -> int:
        """The number of rows that have a positive weight."""
        return int(self._totals[1].sum())

    @property
    def mean_weight(self) -> float:
        """The mean of the positive weights."""
        return float(self._totals[0].sum() / self.n_rows)

    def with_weights(self, function: Callable[[Any, Array], Array]) -> Self:
        """Return the same rows, with the weights ``function(rows, weights)``."""
        return replace(self, weights=self._map_rows(function, np.zeros(0)))

    def sum(self, function: Callable[[Any, Array], T]) -> T:
        """Add up ``function(rows, weights)`` over the partitions, in a fixed order."""
        terms = self._map_rows(function, None)
        while len(terms) > 1:
            starts = range(0, len(terms), _TERMS_PER_SUM)
            terms = self._map(_add, [terms[i : i + _TERMS_PER_SUM] for i in starts])
        return self._compute(terms)[0]

    def sample(self, size: int) -> Sample:
        """Draw ``size`` to ``1.5 * size`` rows, or take all if under twice as many.

        The cumulative weight is cut into equal intervals, and one row is drawn from
        each with a fixed seed. So sorted rows are sampled as evenly as shuffled ones.
        Without weights, an interval is a whole number of rows, and no row comes twice.
        """
        columns = [self.rows, self.targets, self.weights, self.lengths]
        spacing = self.mean_weight * (self.n_rows // size)
        if sum(self.lengths) < 2 * size:
            parts, spacing = self._map(_all_rows, *columns), 0.0
        elif self.n_rows < 2 * size:
            parts, spacing = self._map(_rows_that_count, *columns), 0.0
        else:
            parts = self._map(_rows_at, *columns, self._positions(spacing))
        X, y, weights = map(_joined, zip(*self._compute(parts), strict=True))
        return Sample(X, y, weights * spacing if spacing else weights, spacing)

    def _positions(self, spacing: float) -> list[Array]:
        """Draw a point in each interval, and measure it from its partition's start."""
        edges = np.r_[0, self._totals[0].cumsum()]
        n = int(np.ceil(edges[-1] / spacing))
        points = spacing * (np.arange(n) + np.random.default_rng(0).random(n))
        pieces = np.split(points, np.searchsorted(points, edges[1:]))
        return list(map(operator.sub, pieces[:-1], edges))

    def _map_rows(self, function: Callable[..., T], if_empty: object) -> list[Any]:
        call = functools.partial(_call_unless_empty, function, if_empty)
        calls = [shared(call) if self.are_lazy else call] * len(self.rows)
        return self._map(operator.call, calls, self.rows, self.weights, self.lengths)

    def _map(self, function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        if self.are_lazy:
            import dask

            function = dask.delayed(function)
        return list(map(function, *columns))

    def _compute(self, values: list[Any]) -> Sequence[Any]:
        return _compute(values) if self.are_lazy else values


def on_sample(method: Method) -> Method:
    """Decorate ``fit`` or ``score`` so that it gets a sample of a Dask collection.

    Rows are drawn in proportion to their weights, and then count once for each draw.
    """

    @functools.wraps(method)
    def wrapper(self: BaseEstimator, /, *args: object, **kwargs: object) -> object:
        given: Any = dict(zip(["X", "y", "sample_weight"], args, strict=False)) | kwargs
        if not is_lazy(X := given.get("X")):
            return method(self, *args, **kwargs)
        table = Partitions.of(X, given.get("sample_weight"), given.get("y"))
        X, y, weights, spacing = table.sample(sample_size(np.prod(X.shape[1:])))
        if spacing:
            is_weighted = given.get("sample_weight") is not None
            weights = np.rint(weights / spacing) if is_weighted else None
        return method(self, **given | {"X": X, "y": y, "sample_weight": weights})

    return cast(Method, wrapper)


def sum_and_count(
    score: Callable[[Any], Array], X: Lazy, sample_weight: Lazy = None
) -> Array:
    """Return the weighted sum of the rows' scores, and the total of their weights."""
    if is_lazy(X):
        partitions = Partitions.of(X, sample_weight)
        return partitions.sum(functools.partial(_sum_and_count, score))
    scores = score(X)
    weights = check_weights(in_memory(sample_weight), len(scores))
    return _sum_and_count(np.asarray, scores, weights_or_ones(weights, len(scores)))


def _sum_and_count(score: Callable[[Any], Array], X: Lazy, weights: Array) -> Array:
    return np.array([np.sum(weights * score(X)), weights.sum()])


def _compute(values: list[Lazy]) -> Sequence[Any]:
    import dask

    return dask.compute(*values)


def _parts(X: Lazy) -> list[Lazy]:
    """Return the partitions of a Dask collection as delayed values."""
    import dask

    if is_lazy_array(X):
        return list(with_whole_rows(X).to_delayed().ravel())
    # Dask would otherwise merge partitions, and the more so the fewer columns are read.
    with dask.config.set({"optimization.tune.active": False}):
        return X.to_delayed()


def _lengths(X: Lazy) -> list[int]:
    """Return the number of rows in each partition. Of a file, one column is read."""
    import dask

    if is_lazy_array(X) and not np.isnan(X.shape[0]):
        return list(X.chunks[0])
    column = X if is_lazy_array(X) or X.ndim == 1 else X[list(X.columns[:1])]
    return list(_compute(list(map(dask.delayed(len), _parts(column)))))


def _divided(values: Lazy, lengths: list[int], name: str) -> list[Any]:
    """Cut one value per row into parts of these lengths, however it was divided."""
    if values is None or np.isscalar(values):
        return [values] * len(lengths)
    if is_lazy(values):
        import dask

        parts, own, join = _parts(values), _lengths(values), dask.delayed(_slices)
    else:
        parts = [values if hasattr(values, "shape") else np.asarray(values)]
        own, join = [len(values)], _slices
    if sum(own) != sum(lengths):
        raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {sum(own):,}.")
    starts, divided = np.cumsum([0, *own[:-1]]), []
    for start, stop in pairwise(np.cumsum([0, *lengths])):
        first = np.searchsorted(starts, start, "right") - 1
        needed = parts[first : max(np.searchsorted(starts, stop), first + 1)]
        divided.append(join(needed, start - starts[first], stop - starts[first]))
    return divided


def _slices(parts: list[Any], start: int, stop: int) -> ArrayLike:
    """Return these positions of the parts together."""
    return _select(_joined(parts), slice(start, stop))


def _select(values: Lazy, positions: Array | slice) -> Lazy:
    if hasattr(values, "iloc"):
        return values.iloc[positions]
    return None if values is None else values[positions]


def _joined(parts: Sequence[Any]) -> Lazy:
    """Concatenate arrays or pandas objects. Their masks and categories are kept."""
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        is_masked = any(map(np.ma.isMaskedArray, parts))
        return (np.ma.concatenate if is_masked else np.concatenate)(parts)
    from dask.dataframe.dispatch import concat

    return concat([part for part in parts if len(part)] or parts[:1])


def _checked_weights(weights: Lazy, length: int) -> Array:
    """Validate a partition's weights, which unlike the whole table's may all be 0."""
    if not np.any(as_floats(weights) != 0):
        return np.zeros(length)
    return cast(Array, check_weights(weights, length))


def _total_and_count(weights: Array) -> tuple[float, int]:
    return weights.sum(), int(np.count_nonzero(weights))


def _call_unless_empty(
    function: Callable[..., T], if_empty: T, rows: Lazy, weights: Lazy, length: int
) -> T:
    _check_length(rows, length)
    if not length:
        return if_empty
    with one_blas_thread():
        return function(rows, weights_or_ones(weights, length))


def _add(terms: list[T | None]) -> T | None:
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def _all_rows(rows: Lazy, targets: Lazy, weights: Lazy, length: int) -> tuple:
    _check_length(rows, length)
    return rows, targets, weights


def _rows_that_count(rows: Lazy, targets: Lazy, weights: Array, length: int) -> tuple:
    _check_length(rows, length)
    indices = np.flatnonzero(weights)
    return _select(rows, indices), _select(targets, indices), weights[indices]


def _rows_at(
    rows: Lazy, targets: Lazy, weights: Lazy, length: int, positions: Array
) -> tuple:
    """Return the rows at these points of the cumulative weight, and their counts."""
    _check_length(rows, length)
    if weights is not None:
        counted = np.flatnonzero(weights)
        ends = weights[counted[:-1]].cumsum()
        positions = counted[np.searchsorted(ends, positions, "right")]
    indices, counts = np.unique(positions.astype(np.intp), return_counts=True)
    return _select(rows, indices), _select(targets, indices), counts


def _check_length(rows: Lazy, length: int) -> None:
    if len(rows) != length:
        raise ValueError(
            f"A partition had {length:,} rows, and now has {len(rows):,}. A fit reads "
            "the rows several times, so they must not change. Seed any random filter, "
            "or call persist() first."
        )
