"""Parallel work: blocks of rows go to threads, and larger tasks go through joblib.

Blocks don't depend on ``n_jobs``, and their results are combined in a fixed order, so
the number of workers can change a result only through the rounding inside BLAS.
While threads run, BLAS is limited to one, and each thread has its own scratch arrays.
"""

import functools
import math
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

import joblib
import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.parallel import Parallel, delayed

from .blas import one_blas_thread
from .types import Array

S = TypeVar("S")
T = TypeVar("T")

# A block has at most 4 MB of values, so that it stays in the processor's cache, but it
# has at least 2,048 rows, so that NumPy's overhead per call is small.
_MIN_BLOCK_ROWS, BLOCK_ROWS, _BLOCK_VALUES = 2**11, 2**15, 2**19


def map_threads(
    function: Callable[[S], T], items: Sequence[S], n_jobs: int | None
) -> Iterator[T]:
    """Yield ``function(item)`` in order, computed on threads of this process.

    Whatever joblib's backend, ``function`` may write to a shared array. joblib's own
    threads aren't used, because they poll every 10 ms, which is longer than most of
    these calls take.
    """
    n_threads = min(joblib.effective_n_jobs(n_jobs), len(items))
    if n_threads <= 1:
        yield from map(function, items)
        return
    call = functools.partial(_call_in_worker, os.getpid(), function)
    with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(call, items)


def _call_in_worker(
    caller_pid: int, function: Callable[..., T], *arguments: object
) -> T:
    """Call ``function``, with one BLAS thread if this is the caller's process."""
    with one_blas_thread() if os.getpid() == caller_pid else nullcontext():
        return function(*arguments)


def row_blocks(X: Array, n_copies: int = 1) -> list[slice]:
    """Split the rows into blocks, of which ``n_copies`` copies fit in the cache."""
    size = _BLOCK_VALUES // max(X.shape[1] * n_copies, 1)
    size = min(max(size, _MIN_BLOCK_ROWS), BLOCK_ROWS)
    return [slice(i, i + size) for i in range(0, len(X), size)]


def sum_blocks(
    function: Callable[[slice], T], X: Array, n_jobs: int | None, n_copies: int = 1
) -> T:
    """Add up what ``function`` returns for each block of the rows of ``X``."""
    terms = map_threads(function, row_blocks(X, n_copies), n_jobs)
    return functools.reduce(operator.add, terms)


def fill_blocks(
    out: Array,
    function: Callable[[Array], Array],
    X: Array,
    n_jobs: int | None = None,
    n_copies: int = 1,
) -> Array:
    """Compute ``out[:] = function(X)`` block by block, and return ``out``."""

    def fill(block: slice) -> None:
        out[block] = function(X[block])

    list(map_threads(fill, row_blocks(X, n_copies), n_jobs))
    return out


def map_tasks(
    function: Callable[..., T],
    arguments: Sequence[tuple[object, ...]],
    n_jobs: int | None,
    *,
    prefer: str,
    verbose: bool,
    unit: str,
) -> list[T]:
    """Call ``function`` with each tuple of arguments through joblib; list the results.

    A task on a thread gets one BLAS thread. In worker processes, joblib's own limit
    applies. Tasks must return their results, because the user's backend may run them in
    other processes. ``unit`` labels the progress bar.
    """
    n_workers = min(joblib.effective_n_jobs(n_jobs), len(arguments))
    call = functools.partial(_call_in_worker, os.getpid(), function)
    tasks = (delayed(call)(*task) for task in arguments)
    with one_blas_thread():
        if not verbose:
            return Parallel(n_workers, prefer=prefer)(tasks)
        from tqdm import tqdm

        with tqdm(total=len(arguments), unit=unit) as bar:
            parallel = _ParallelWithBar(n_workers, prefer=prefer)
            parallel.advance_to = lambda n_done: bar.update(n_done - bar.n)
            return parallel(tasks)


class _ParallelWithBar(Parallel):
    """Reports finished tasks to a progress bar.

    Counting the results as they arrive would need a generator of them, which joblib's
    multiprocessing backend can't return.
    """

    advance_to: Callable[[int], object]

    def print_progress(self) -> None:
        self.advance_to(self.n_completed_tasks)


def progress(steps: Iterable[T], verbose: bool, **options: object) -> Iterable[T]:
    """Wrap ``steps`` in a progress bar if ``verbose``."""
    if not verbose:
        return steps
    from tqdm import tqdm

    return tqdm(steps, **options)


class Buffers(threading.local):
    """Named scratch arrays, of which each thread has its own set.

    Large temporaries that are freed after each block go back to the operating system,
    and getting fresh pages for the next block can take as long as the arithmetic.
    """

    def get(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        """Return an uninitialized array. The next call with ``name`` overwrites it."""
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in vars(self) or len(vars(self)[name]) < n_bytes:
            vars(self)[name] = np.empty(n_bytes, np.uint8)
        return np.ndarray(shape, dtype, vars(self)[name])

    def as_float64(self, name: str, X: Array) -> Array:
        """Convert rows as ``astype`` does, which keeps their order in memory."""
        if X.dtype == np.float64:
            return X
        is_by_column = X.strides[0] < X.strides[1]
        out = self.get(name, X.T.shape).T if is_by_column else self.get(name, X.shape)
        out[:] = X
        return out
