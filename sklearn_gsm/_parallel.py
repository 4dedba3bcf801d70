"""The two ways in which work is divided: blocks of rows, and independent tasks."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ._typing import Array

T = TypeVar("T")

BLOCK_ROWS = 16384
# A thread repays its start only if it gets this many blocks.
_BLOCKS_PER_THREAD = 16


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def _one_blas_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")


def map_blocks(
    function: Callable[[slice], T],
    n_rows: int,
    n_jobs: int | None = None,
    size: int = BLOCK_ROWS,
) -> list[T]:
    """Call ``function`` on slices of rows that fit in cache; list its results.

    The slices don't depend on ``n_jobs``, so neither does a sum of the results. They
    run on threads whatever joblib's backend, so ``function`` may write to an array.
    """
    blocks = [slice(i, min(i + size, n_rows)) for i in range(0, n_rows, size)]

    def run(part: list[slice]) -> list[T]:
        return [function(block) for block in part]

    n_threads = min(joblib.effective_n_jobs(n_jobs), len(blocks) // _BLOCKS_PER_THREAD)
    if n_threads <= 1:
        return run(blocks)
    share = -(-len(blocks) // n_threads)
    with _one_blas_thread():
        parts = joblib.Parallel(n_threads, require="sharedmem")(
            joblib.delayed(run)(blocks[i : i + share])
            for i in range(0, len(blocks), share)
        )
    return [result for part in parts for result in part]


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
