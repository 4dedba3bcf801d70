"""``SubbandModel`` equals a loop over subbands, however its work is divided."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_gsm import (
    DivisiveNormalizer,
    GSMDensity,
    SubbandModel,
    WaveletNeighborhoods,
)
from sklearn_gsm._images import subband_model
from sklearn_gsm._io import pillow
from sklearn_gsm._wavelets.subbands import SteerableTransform

SMALL = {"n_levels": 2, "n_orientations": 2, "random_state": 0}


class Recorder(BaseEstimator):
    """A stand-in for a density, which records what it was fitted to."""

    def fit(self, X, y=None, sample_weight=None):
        self.X_, self.weights_ = X, sample_weight
        self.blas_threads_ = blas_threads()
        return self

    def score_samples(self, X):
        return np.zeros(len(X))


def blas_threads():
    return {
        pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
    }


@pytest.mark.parametrize(("wavelet", "n_orientations"), [("steerable", 2), ("db2", 3)])
def test_matches_a_loop_over_subbands(crops, monkeypatch, wavelet, n_orientations):
    monkeypatch.setattr(subband_model, "ROWS_PER_CALL", 1000)  # Scoring takes strips.
    model = SubbandModel(wavelet=wavelet, max_samples=None, **SMALL).fit(crops[:2])
    assert model.estimators_.shape == (2, n_orientations)
    by_subband = []
    for level, k in np.ndindex(2, n_orientations):
        rows = WaveletNeighborhoods(wavelet, level, k, 2)
        twin = make_pipeline(rows, GSMDensity()).fit(crops[:2])
        assert_allclose(
            model.estimators_[level, k].scatter_, twin[-1].scatter_, atol=1e-6
        )
        by_subband.append(twin.score_samples(crops[3:]))
    assert_allclose(model.transform(crops[3:])[0], [part.mean() for part in by_subband])
    assert model.score(crops[3:]) == pytest.approx(np.concatenate(by_subband).mean())


def test_rows_are_capped_and_drawn_evenly(rng):
    images = [rng.random((64, 64)), np.zeros((200, 200)), 1e6 * rng.random((40, 40))]
    model = SubbandModel(Recorder(), max_samples=900, **SMALL).fit(images)
    sizes = abs(model.estimators_[0, 0].X_).max(axis=1)
    assert [(sizes == 0).sum(), (sizes > 10).sum(), len(sizes)] == [300, 300, 900]
    assert len(model.set_params(max_samples=2).fit(images).estimators_[0, 0].X_) == 2


def test_each_image_is_read_and_decomposed_once(crops, tmp_path, monkeypatch):
    paths = [tmp_path / f"{i}.png" for i in range(len(crops))]
    for path, crop in zip(paths, crops, strict=True):
        Image.fromarray(crop).save(path)
    calls = []

    def counted(function):
        def wrapper(*args, **kwargs):
            calls.append(function.__name__)
            return function(*args, **kwargs)

        return wrapper

    monkeypatch.setattr(pillow, "to_frame", counted(pillow.to_frame))
    monkeypatch.setattr(
        SteerableTransform, "decompose", counted(SteerableTransform.decompose)
    )
    SubbandModel(Recorder()).fit(paths).score(paths)
    assert calls == ["to_frame", "decompose"] * 2 * len(paths)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_any_backend_gives_the_same_fit_even_of_a_random_estimator(crops, backend):
    model = SubbandModel(
        GaussianMixture(2, init_params="random"), max_samples=999, **SMALL
    )
    expected = clone(model).fit_transform(crops)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_allclose(model.fit_transform(crops), expected, rtol=1e-12)


def test_each_job_has_one_blas_thread_and_the_limit_is_lifted(crops):
    with threadpool_limits(2):
        before = blas_threads()
        model = SubbandModel(Recorder(), n_jobs=2, **SMALL).fit(crops)
        assert blas_threads() == before
    assert all(fitted.blas_threads_ <= {1} for fitted in model.estimators_.flat)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        GSMDensity("student"),
        make_pipeline(DivisiveNormalizer(), GSMDensity("gaussian")),
    ],
)
def test_a_weight_counts_as_repeats_of_the_image(crops, estimator, routing):
    model = SubbandModel(estimator, max_samples=None, **SMALL)
    repeated = [crops[0], crops[2], crops[2], crops[3]]
    expected = clone(model).fit(repeated).transform(crops)
    with config_context(enable_metadata_routing=routing):
        result = model.fit_transform(crops, sample_weight=[1, 0, 2, 1])
    assert_allclose(result, expected, rtol=1e-6)


def test_unsuitable_estimators_are_refused(crops):
    with pytest.raises(TypeError, match="score_samples"):
        SubbandModel(DivisiveNormalizer()).fit(crops)
    unweighted = make_pipeline(DivisiveNormalizer(), GaussianMixture())
    with pytest.raises(ValueError, match="no such parameter"):
        SubbandModel(unweighted).fit(crops, sample_weight=[1, 2, 3, 4])


def test_nested_keys_reach_the_default_estimator(crops):
    model = SubbandModel(**SMALL)
    assert model.get_params()["estimator__prior"] == "nonparametric"
    grid = {"estimator__prior": ["gaussian", "student"]}
    search = GridSearchCV(model, grid, cv=2).fit(crops)
    assert search.best_estimator_.estimators_[1, 1].prior == "student"
    assert model.estimator is None
    assert_array_equal(search.cv_results_["rank_test_score"], [2, 1])


def test_rows_beyond_memory_are_refused_at_once():
    huge = np.broadcast_to(np.uint8(0), (6000, 4000))
    with pytest.raises(MemoryError, match="max_samples"):
        SubbandModel(max_samples=None).fit([huge] * 1000)


@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."), reason="Its set_output drops that index."
)
def test_pandas_output_keeps_the_index_of_a_series(crops):
    model = SubbandModel(**SMALL).set_output(transform="pandas")
    series = pd.Series(crops, list("wxyz"))
    assert list(model.fit_transform(series).index) == list("wxyz")
    assert list(model.transform(series).index) == list("wxyz")


def test_a_backend_that_cannot_stream_results_works(crops):
    expected = SubbandModel(**SMALL).fit_transform(crops)
    with joblib.parallel_config(backend="multiprocessing"):
        assert_array_equal(SubbandModel(**SMALL).fit_transform(crops), expected)


def test_the_subbands_of_a_level_keep_different_positions(rng):
    model = SubbandModel(Recorder(), max_samples=50, **SMALL)
    first, second = model.fit([rng.random((40, 40))]).estimators_[0]
    # Column 5 has the other orientation's coefficient at the same position.
    assert np.isin(first.X_[:, 5], second.X_[:, 0]).sum() < 10


@pytest.fixture(scope="module")
def image(photos):
    return photos[2][250:314, 370:434].astype(float)


@pytest.fixture(scope="module")
def model(image):
    model = SubbandModel(None, "db2", 1, neighborhood="3x3", features="normalized")
    return model.fit([image])


def test_normalized_features_ignore_brightness_and_contrast(model, image):
    half_flat = np.where(np.arange(64) < 32, image, 100)
    for x in (image, half_flat, np.full((20, 20), 3.0)):
        plain, *others = model.transform([x, x / 2 + 64, 1e-6 * x, 255 - x])
        assert_allclose(others, [plain] * 3, atol=1e-6)


def test_normalized_features_are_moments_of_the_normalizers_output(model, image):
    rows = WaveletNeighborhoods("db2", 0, 1, neighborhood="3x3").fit_transform([image])
    normalizer = DivisiveNormalizer().fit(rows)
    normalized = normalizer.transform(rows) / np.sqrt(np.diag(normalizer.scatter_))
    names = model.get_feature_names_out()
    features = dict(zip(names, model.transform([image])[0], strict=True))
    products = [x for name, x in features.items() if "orientation1_times" in name]
    assert_allclose(products, normalized[:, 0] @ normalized / len(rows), atol=1e-3)
    spread = np.log(normalizer.multipliers(rows)).std()
    assert features["level0_orientation1_log_multiplier_std"] == pytest.approx(
        spread, 1e-2
    )


def test_a_row_needs_neighbours_to_be_normalized(image):
    with pytest.raises(ValueError, match="needs a neighborhood"):
        SubbandModel(neighborhood="center", features="normalized").fit([image])
