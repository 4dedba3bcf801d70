"""How work is divided: blocks of rows over threads, and tasks through joblib."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ._typing import Array

T = TypeVar("T")

BLOCK_ROWS = 2**15


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def _one_blas_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")


def map_threads(
    function: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None
) -> list[T]:
    """List ``function(item)`` in order, on threads of this process.

    Whatever joblib's backend, ``function`` may write to a shared array. joblib's own
    threads poll every 10 ms, which is longer than most of these calls take.
    """
    n_threads = min(joblib.effective_n_jobs(n_jobs), len(items))
    if n_threads <= 1:
        return list(map(function, items))
    with _one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


def map_blocks(
    function: Callable[[slice], T], n_rows: int, n_jobs: int | None
) -> list[T]:
    """Call ``function`` on slices of rows that fit in cache; list its results.

    The slices don't depend on ``n_jobs``, so neither does a sum of the results.
    """
    blocks = [slice(i, i + BLOCK_ROWS) for i in range(0, n_rows, BLOCK_ROWS)]
    return map_threads(function, blocks, n_jobs)


def fill_blocks(
    out: Array, function: Callable[[Array], Array], X: Array, n_jobs: int | None = None
) -> Array:
    """Compute ``out[:] = function(X)`` block by block, and return ``out``."""
    map_blocks(lambda block: np.copyto(out[block], function(X[block])), len(X), n_jobs)
    return out


def map_tasks(
    function: Callable[..., T],
    arguments: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    prefer: str,
    verbose: bool,
    unit: str,
) -> list[T]:
    """List ``function(*each)`` in order, through joblib, on one BLAS thread each.

    Tasks must return their results: the user's backend may run them elsewhere.
    """
    n_workers = min(joblib.effective_n_jobs(n_jobs), len(arguments))
    parallel = Parallel(n_workers, prefer=prefer, return_as="generator")
    # joblib limits BLAS in its worker processes, but not on threads of this one.
    with _one_blas_thread():
        results = parallel(delayed(function)(*each) for each in arguments)
        return list(progress(results, verbose, total=len(arguments), unit=unit))


def progress(steps: Any, verbose: bool, **options: Any) -> Any:
    """Wrap ``steps`` in a progress bar if ``verbose``."""
    if not verbose:
        return steps
    from tqdm import tqdm

    return tqdm(steps, **options)
