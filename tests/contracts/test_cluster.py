"""Estimators on a Dask cluster of worker processes."""

import os
import pickle
from pathlib import Path

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_gsm import GSMCascade, GSMDenoiser, GSMDensity, ImageDensity, SubbandModel
from sklearn_gsm._utils import partitions

ESTIMATORS = [
    (SubbandModel(n_levels=1, n_orientations=2, random_state=0), "score_samples"),
    (ImageDensity(n_levels=1, context="small", random_state=0), "bits_per_pixel"),
    (GSMCascade(n_levels=2, random_state=0), "bits_per_pixel"),
    (GSMDenoiser(10), "transform"),
]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def paths(photos, tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(4)]
    for i, path in enumerate(paths):
        Image.fromarray(photos[i % 3][50 * i :, 200:][:40, :50]).save(path)
    return paths


def on_cluster():
    return joblib.parallel_config(backend="dask", n_jobs=2)


@pytest.mark.parametrize(
    ("estimator", "method"), ESTIMATORS, ids=lambda value: type(value).__name__
)
def test_workers_read_the_files_and_give_the_same_results(
    client, paths, monkeypatch, estimator, method
):
    expected = getattr(clone(estimator).fit(paths), method)(paths)
    monkeypatch.delattr(Image, "open")  # Only this process loses the ability to read.
    with on_cluster():
        fitted = pickle.loads(pickle.dumps(clone(estimator).fit(paths)))
        assert_allclose(getattr(fitted, method)(paths), expected, rtol=1e-9)
        assert_allclose(getattr(fitted, method)(paths[:1]), expected[:1], rtol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (ESTIMATORS[0][0], {"estimator__prior": ["gaussian", "student"]}),
        (ESTIMATORS[3][0], {"method": ["patch", "wavelet"]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_search_gives_the_same_scores(client, paths, estimator, grid):
    search = GridSearchCV(estimator, grid, cv=2, error_score="raise")
    expected = search.fit(paths, paths).cv_results_["mean_test_score"]
    with on_cluster():
        scores = search.fit(paths, paths).cv_results_["mean_test_score"]
    assert_allclose(scores, expected, rtol=1e-9)


def test_a_fit_survives_the_death_of_a_worker(client, paths, tmp_path):
    flag = str(tmp_path / "exited")
    parent_pid = os.getpid()

    class ExitsItsWorkerOnce(GSMDensity):
        """The first worker to fit this creates the flag file, then exits abruptly."""

        def fit(self, X, y=None):
            if os.getpid() != parent_pid:
                try:
                    Path(flag).touch(exist_ok=False)
                except FileExistsError:
                    return super().fit(X)
                os._exit(1)
            return super().fit(X)

    model = SubbandModel(
        ExitsItsWorkerOnce(), n_levels=2, n_orientations=3, random_state=0
    )
    expected = clone(model).fit_transform(paths)
    with on_cluster():
        model.fit(paths)
    assert Path(flag).exists()
    assert_allclose(model.transform(paths), expected, rtol=1e-9)
    assert np.isfinite(expected).all()


def test_a_worker_that_dies_in_an_e_step_changes_nothing(client, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_SAMPLE_ROWS", 2048)
    X = np.random.default_rng(0).standard_t(5, (20_000, 3))
    X[15_000:] += 8

    def read(block, block_id):
        """Exit abruptly at the second reading of one block. The first is the sample."""
        for name in ["sampled", "exited"] if block_id[0] == 2 else []:
            if not (tmp_path / name).exists():
                (tmp_path / name).touch()
                return os._exit(1) if name == "exited" else block
        return block

    lazy = da.from_array(X, 4000).map_blocks(read, meta=X[:0])
    model = GSMDensity(n_components=2, random_state=0)
    scores = model.fit(lazy).score_samples(X)
    assert (tmp_path / "exited").exists()
    with dask.config.set(scheduler="synchronous"):
        assert np.array_equal(scores, model.fit(lazy).score_samples(X))
