"""Limiting BLAS to one thread, in a way that is safe for concurrent callers."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Give the calling thread one BLAS thread, whichever kind of limit BLAS has.

    The OpenBLAS in NumPy's wheels has one limit for the whole process, which callers
    that overlap must share. Others, such as MKL, have a limit for each thread.
    """
    shared_limit = _shared_limits.setdefault(os.getpid(), _SharedLimit())
    with shared_limit, _limit_from_this_thread():
        yield


@contextmanager
def _limit_from_this_thread() -> Iterator[None]:
    """Lower each limit that this thread can lower, and later restore only those.

    threadpoolctl lets one thread at a time control a limit of the whole process, and
    ignores the others. An ignored thread must not restore the limit that it saw, since
    that may have been a temporary one.
    """
    with ExitStack() as stack:
        for library in _blas_libraries():
            if library.info()[0]["num_threads"] != 1:
                limit = library.limit(limits=1)
                if library.info()[0]["num_threads"] == 1:
                    stack.enter_context(limit)
        yield


@functools.cache  # Finding the loaded libraries takes milliseconds.
def _blas_libraries() -> list[ThreadpoolController]:
    blas = ThreadpoolController().select(user_api="blas")
    return [blas.select(filepath=library["filepath"]) for library in blas.info()]


class _SharedLimit:
    """A limit that lasts from the first caller's entry to the last caller's exit.

    The thread that sets a limit must also lift it, and the first caller may not be the
    last. So a thread of its own holds the limit, and meets those two at a barrier.
    """

    def __init__(self) -> None:
        self._lock, self._n_callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_callers:
                self._barrier = threading.Barrier(2)
                self._holder = threading.Thread(target=self._hold, daemon=True)
                self._holder.start()
                self._barrier.wait()
            self._n_callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_callers -= 1
            if not self._n_callers:
                self._barrier.wait()
                self._holder.join()

    def _hold(self) -> None:
        try:
            with _limit_from_this_thread():
                self._barrier.wait()
                self._barrier.wait()
        except BaseException:
            self._barrier.abort()  # The caller would otherwise wait for ever.
            raise


# The key is the process ID, because a forked child may inherit a lock that is held.
_shared_limits: dict[int, _SharedLimit] = {}
