"""Lazy results for Dask arrays and DataFrames, from methods that take rows in memory.

A row's result doesn't depend on the other rows, so such a method can be applied to each
partition alone. Dask is optional, and is imported only once one of its objects arrives.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .blas import one_blas_thread

# A Dask array, DataFrame or Series. Naming their types would import Dask.
Lazy: TypeAlias = Any
Method = TypeVar("Method", bound=Callable[..., Any])
Transformer = TypeVar("Transformer", bound=type[BaseEstimator])


def is_lazy(X: object) -> bool:
    """Tell whether this is a Dask array, DataFrame or Series."""
    return type(X).__module__.startswith(("dask.array.", "dask.dataframe."))


def is_lazy_array(X: object) -> bool:
    """Tell whether this is a Dask array."""
    return type(X).__module__.startswith("dask.array.")


def in_memory(X: Lazy) -> ArrayLike:
    """Compute a Dask collection, which keeps its names. Return anything else as is."""
    return X.compute() if is_lazy(X) else X


def with_whole_rows(X: Lazy) -> Lazy:
    """Return a Dask array that is divided into chunks only along its first axis."""
    if max(X.numblocks[1:], default=1) == 1:
        return X
    return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))


def shared(value: object) -> Lazy:
    """Wrap an argument of many tasks, so that Dask's graph holds it only once."""
    import dask

    return dask.delayed(value, traverse=False)


def made_up_rows(X: Lazy) -> ArrayLike:
    """Return a few rows with the columns and types of ``X``, without reading it."""
    if is_lazy_array(X):
        return np.ones((2, *X.shape[1:]), X.dtype)
    from dask.dataframe.utils import meta_nonempty

    return meta_nonempty(X._meta)


def per_row(method: Method, example: Callable[..., ArrayLike] = made_up_rows) -> Method:
    """Decorate a method so that a Dask collection of rows gives a lazy result.

    A Dask array gives an array. A DataFrame gives a Series or a DataFrame with its
    index. The method is first tried on the rows ``example(X)``, which shows the type of
    the result, and raises any error in the columns or the arguments at once.
    """
    rows_name = list(inspect.signature(method).parameters)[1]

    @functools.wraps(method)
    def wrapper(self: BaseEstimator, /, *args: object, **kwargs: object) -> object:
        X: Lazy = args[0] if args else kwargs.get(rows_name)
        # A Series isn't a table, so the method itself converts or refuses it.
        if not is_lazy(X) or X.ndim < 2:
            return method(self, *args, **kwargs)
        kwargs.pop(rows_name, None)
        result = method(self, example(X), *args[1:], **kwargs)
        # The copy keeps these parameters, even if the estimator is fitted again.
        call = _Call(copy.copy(self), method.__name__, args[1:], kwargs)
        if isinstance(result, tuple):
            return tuple(replace(call, item=i).map(X, r) for i, r in enumerate(result))
        return call.map(X, result)

    return cast(Method, wrapper)


def lazy_transformer(cls: Transformer) -> Transformer:
    """Decorate a class so that ``transform`` and ``fit_transform`` can be lazy.

    scikit-learn wraps both methods for ``set_output`` when the class is made. That
    wrapper would load a lazy result, so ``per_row`` must go around it.
    """
    in_memory_method = cls.fit_transform

    @functools.wraps(in_memory_method)
    def fit_transform(
        self: BaseEstimator, X: ArrayLike, y: object = None, **fit_params: object
    ) -> object:
        if is_lazy(X):
            return self.fit(X, y, **fit_params).transform(X)
        return in_memory_method(self, X, y, **fit_params)

    cls.transform, cls.fit_transform = per_row(cls.transform), fit_transform
    return cls


@dataclass(frozen=True, eq=False)
class _Call:
    """A call of an estimator's method, which lacks only the rows.

    If the method returns a tuple, ``item`` selects one of its results.
    """

    estimator: BaseEstimator
    name: str
    args: tuple[object, ...]
    kwargs: dict[str, object]
    item: int | None = None

    def map(self, X: Lazy, example: ArrayLike) -> Lazy:
        """Apply the call lazily to each partition, given an example of its result."""
        seed = None
        if hasattr(self.estimator, "random_state"):
            seed = check_random_state(self.estimator.random_state).randint(2**31 - 1)
        # Dask learns the type of the result from an empty one, which it calls "meta".
        if not is_lazy_array(X):
            empty = self._empty_frame(example, X)
            return X.map_partitions(_of_frame, shared(self), empty, seed, meta=empty)
        X, empty = with_whole_rows(X), np.asarray(example)[:0]
        shape = {"drop_axis": 1} if empty.ndim == 1 else {}
        chunks = (X.chunks[0], *empty.shape[1:])
        arguments = shared(self), shared(empty), seed
        return X.map_blocks(_of_array, *arguments, chunks=chunks, meta=empty, **shape)

    def __call__(self, rows: ArrayLike, seed: int | None, number: int) -> ArrayLike:
        """Return the result for the partition with this number.

        Each partition has a seed of its own, or a method that draws random numbers
        would draw the same ones for all.
        """
        estimator = self.estimator
        if seed is not None:
            estimator = copy.copy(estimator)
            estimator.random_state = np.random.RandomState([seed, number])
        with one_blas_thread():
            result = getattr(estimator, self.name)(rows, *self.args, **self.kwargs)
        return result if self.item is None else result[self.item]

    def _empty_frame(self, result: ArrayLike, X: Lazy) -> Lazy:
        """Return a Series or a DataFrame of no rows, with the result's columns."""
        import pandas as pd

        index = X._meta.index
        if isinstance(result, pd.DataFrame):
            return result.iloc[:0].set_axis(index)
        values = np.asarray(result)[:0]
        if values.ndim == 1:
            return pd.Series(values, index, name=self.name)
        names = getattr(self.estimator, "feature_names_in_", X.columns)
        if self.name == "transform":
            names = self.estimator.get_feature_names_out()
        elif self.name == "predict_proba":
            names = [f"component_{k}" for k in range(values.shape[1])]
        return pd.DataFrame(values, index, names)


def _of_array(
    rows: Lazy, call: _Call, empty: Lazy, seed: int | None, block_id: tuple[int, ...]
) -> ArrayLike:
    """Compute one block. Dask fills in ``block_id``, which it knows by that name."""
    return np.asarray(call(rows, seed, block_id[0])) if len(rows) else empty


def _of_frame(
    rows: Lazy, call: _Call, empty: Lazy, seed: int | None, partition_info: Lazy
) -> ArrayLike:
    """Compute one partition. Dask fills in ``partition_info`` likewise."""
    import pandas as pd

    if not len(rows):
        return empty
    result = call(rows, seed, partition_info["number"])
    if isinstance(result, pd.DataFrame):
        return result
    if empty.ndim == 1:
        return pd.Series(result, rows.index, name=empty.name)
    return pd.DataFrame(np.asarray(result), rows.index, empty.columns)
