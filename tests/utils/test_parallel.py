"""Work keeps its order, and every caller gets its own limit on BLAS threads back."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm._utils.blas import one_blas_thread
from sklearn_gsm._utils.parallel import fill_blocks, map_tasks, map_threads, sum_blocks


def test_a_sum_over_blocks_is_the_same_to_the_bit_on_any_number_of_threads(rng):
    X = rng.normal(size=(100_000, 3))
    one, two = (sum_blocks(lambda block: X[block].sum(0), X, n) for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one, X.sum(axis=0))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_results_keep_their_order(rng, n_jobs):
    X = rng.normal(size=(100_000, 2))
    assert_array_equal(fill_blocks(np.empty_like(X), np.abs, X, n_jobs), np.abs(X))
    tasks = [(n, 2) for n in range(9)]
    squares = map_tasks(pow, tasks, n_jobs, prefer="threads", verbose=False, unit="n")
    assert squares == [n**2 for n in range(9)]


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_the_progress_bar_counts_every_task_on_any_backend(backend, capsys):
    tasks = [(n, 2) for n in range(9)]
    with joblib.parallel_config(backend=backend):
        squares = map_tasks(pow, tasks, 2, prefer="threads", verbose=True, unit="n")
    assert squares == [n**2 for n in range(9)]
    assert "9/9" in capsys.readouterr().err


DEFAULT = 8


class Library:
    """A BLAS whose limit is kept in ``state``, behind threadpoolctl's interface."""

    def __init__(self, state):
        self.state = state

    def n_threads(self, *_):
        return getattr(self.state, "n_threads", DEFAULT)

    def info(self):
        return [{"num_threads": self.n_threads()}]

    def limit(self, limits):
        restorer = ExitStack()
        restorer.callback(setattr, self.state, "n_threads", self.n_threads())
        self.state.n_threads = limits
        return restorer


@pytest.fixture(params=[SimpleNamespace, threading.local], ids=["process", "thread"])
def library(request, monkeypatch):
    library = Library(request.param())
    name = f"{one_blas_thread.__module__}._blas_libraries"
    monkeypatch.setattr(name, lambda: [library])
    return library


def test_every_worker_has_one_thread(library):
    assert list(map_threads(library.n_threads, range(6), 2)) == [1] * 6
    for n_jobs in (1, 2):
        options = {"prefer": "threads", "verbose": False, "unit": "task"}
        assert map_tasks(library.n_threads, [()] * 6, n_jobs, **options) == [1] * 6
    assert library.n_threads() == DEFAULT


def test_the_first_caller_may_leave_before_the_second(library):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        limits = {first: one_blas_thread(), second: one_blas_thread()}
        for thread, limit in limits.items():
            thread.submit(limit.__enter__).result()
        first.submit(limits[first].__exit__, None, None, None).result()
        while_second_runs = second.submit(library.n_threads).result()
        second.submit(limits[second].__exit__, None, None, None).result()
        afterwards = [thread.submit(library.n_threads).result() for thread in limits]
    assert while_second_runs == 1
    assert afterwards == [DEFAULT, DEFAULT]


def test_an_error_lifts_the_limit(library):
    with pytest.raises(ZeroDivisionError):
        list(map_threads(lambda n: 1 / n, range(4), 2))
    assert library.n_threads() == DEFAULT


SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits
from sklearn_gsm import GSMDensity
from sklearn_gsm._utils.blas import one_blas_thread

libraries = ThreadpoolController().select(user_api="blas")
pool, X = ThreadPoolExecutor(3), np.random.default_rng(0).normal(size=(70_000, 2))

def expect(n):
    found = {library["num_threads"] for library in libraries.info()}
    assert found <= {n}, found

def fit_concurrently():
    model = lambda: GSMDensity("gaussian", n_jobs=2).fit(X)
    fits = [pool.submit(model) for _ in range(3)]
    model()
    [fit.result() for fit in fits]

default = max((library["num_threads"] for library in libraries.info()), default=1)
with threadpool_limits(3):  # The main thread controls the limit.
    with one_blas_thread():
        expect(1)
    fit_concurrently()
    expect(3)
    late, thread = one_blas_thread(), ThreadPoolExecutor(1)
    thread.submit(late.__enter__).result()
thread.submit(late.__exit__, None, None, None).result()
expect(default)

fit_concurrently()  # No thread controls it.
expect(default)
with threadpool_limits(1, user_api="openmp"), one_blas_thread():
    expect(1)
expect(default)

threadpool_limits(4)  # The user can still set it, and for good.
fit_concurrently()
expect(4)
"""


def test_concurrent_fits_leave_the_real_blas_as_the_user_set_it():
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, env=env
    )
    assert result.returncode == 0, result.stderr.decode()
