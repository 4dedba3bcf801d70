"""What every estimator of rows guarantees, including on degenerate inputs."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_gsm import (
    DivisiveNormalizer,
    GSMCopula,
    GSMDensity,
    GSMImputer,
    GSMOutlierDetector,
    GSMRegressor,
    MonotoneCDFDensity,
    TransformedDensity,
)

DENSITIES = [
    GSMDensity("nonparametric"),
    GSMDensity("gamma"),
    GSMDensity("student"),
    GSMDensity("stable"),
    GSMDensity("generalized_laplace"),
    GSMDensity("lognormal"),
    GSMDensity("student", 2, random_state=0),
    MonotoneCDFDensity(),
]


@pytest.fixture(params=DENSITIES, ids=repr)
def density(request):
    return clone(request.param)


# What doesn't depend on the prior is tested on one density of each class.
ONE_OF_EACH = pytest.mark.parametrize(
    "density", [GSMDensity("student"), MonotoneCDFDensity()], indirect=True, ids=repr
)


@pytest.fixture(scope="module")
def X():
    X = stats.multivariate_t(shape=np.eye(3) + 0.5, df=4, seed=0).rvs(3000)
    X.flags.writeable = False
    return X


def scores(density, training, test, **fit_params):
    """Fit a fresh copy of the density, and return the test rows' log-densities."""
    return clone(density).fit(training, **fit_params).score_samples(test)


@parametrize_with_checks(
    [
        GSMDensity(),
        GSMDensity("student", assume_centered=True),
        GSMDensity("student", n_components=2),
        GSMDensity("student", conditional=True),
        DivisiveNormalizer(),
        DivisiveNormalizer(columns="center"),
        DivisiveNormalizer("posterior", prior="student"),
        DivisiveNormalizer("radial", whiten=True),
        DivisiveNormalizer("generalized", prior="student"),
        TransformedDensity(StandardScaler(), GSMDensity("student")),
        GSMCopula(2),
        GSMRegressor(2, n_estimators=4),
        GSMOutlierDetector(),
        GSMImputer(),
        GSMImputer(1, sample_posterior=True, n_estimators=4),
        MonotoneCDFDensity(),
        MonotoneCDFDensity((3,), bin_width=0.5, output_distribution="normal"),
    ]
)
def test_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e6), ([1e-6, 1, 1e7], 0)]
)
def test_units_only_shift_the_scores(density, X, scale, offset):
    moved = X * scale + offset
    shift = np.log(scale * np.ones(3)).sum()
    expected = scores(density, X, X)
    assert_allclose(scores(density, moved, moved) + shift, expected, atol=1e-4)


@ONE_OF_EACH
def test_float32_with_an_offset_agrees_with_float64(density, X):
    single = (X + 1e4).astype(np.float32)
    double = single.astype(np.float64)
    assert_allclose(scores(density, single, single), scores(density, double, double))


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("offset", [0, 2.5])
def test_zero_rows_only_take_their_proportion_of_the_mass(
    density, X, n_columns, offset
):
    rest = X[:2100, :n_columns] + offset
    model = clone(density).fit(np.vstack([rest, np.zeros((900, n_columns))]))
    # A GSM has one spike for whole rows, and a monotone CDF has one in each column.
    n_spikes = 1 if isinstance(density, GSMDensity) else n_columns
    expected = scores(density, rest, rest) + n_spikes * np.log(0.7)
    assert_allclose(model.score_samples(rest), expected, atol=1e-6)
    assert 10 < model.score(np.zeros((1, n_columns))) < 100


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("step", [0.1, 0.5])
def test_a_fit_to_integers_does_not_collapse_onto_them(density, X, n_columns, step):
    smooth = X[:, :n_columns] / step
    model = clone(density).fit(smooth.round().astype(int))
    spike_weight = getattr(model, "spike_weight_", 0)
    expected = scores(density, smooth, smooth).mean() + np.log1p(-spike_weight)
    assert model.score(smooth) == pytest.approx(expected, abs=0.1)


def test_degenerate_columns_are_regularized_relative_to_the_scale(density, X):
    # Whole numbers would have the step 1 in any units.
    constant_column = np.c_[X, np.full(len(X), 7.3)][:500]
    duplicated_column = np.c_[X, X[:, 0]][:500]
    wide, one_row, equal_rows = X[:8].T, X[:1], np.full((9, 2), 3.3)
    for data in (constant_column, duplicated_column, wide, one_row, equal_rows):
        result = scores(density, data, data)
        assert np.isfinite(result).all()
        shift = data.shape[1] * np.log(2**20)
        scaled = data * 2**20
        assert_allclose(scores(density, scaled, scaled) + shift, result, atol=1e-3)


def test_far_rows_have_finite_scores_that_keep_falling(density, X):
    far = np.outer(np.logspace(2, 12, 11), np.ones(3))
    for side in (far, -far):
        result = scores(density, X, side)
        assert np.isfinite(result).all()
        assert (np.diff(result) < 0).all()


def test_integer_weights_are_repeated_rows(density, X, rng):
    weights = rng.integers(0, 4, len(X))
    repeated = np.repeat(X, weights, axis=0)
    model = clone(density).fit(X, sample_weight=weights)
    assert_allclose(model.score_samples(X), scores(density, repeated, X), atol=1e-5)
    assert model.score(X, sample_weight=weights) == pytest.approx(model.score(repeated))


@ONE_OF_EACH
def test_weights_that_sum_to_one_are_proportions(density, X):
    weighted = scores(density, X, X, sample_weight=np.full(len(X), 1 / len(X)))
    assert_allclose(weighted, scores(density, X, X), atol=1e-5)


def test_row_order_does_not_matter(density, X):
    model = clone(density).fit(X)
    assert_allclose(scores(density, X[::-1], X), model.score_samples(X), atol=1e-5)
    assert model.score(X[5:6]) == pytest.approx(model.score_samples(X)[5], abs=1e-12)


def test_running_out_of_iterations_warns(density, X):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        density.set_params(max_iter=1, tol=0).fit(X)
    assert not density.converged_
    assert density.n_iter_ == 1


@ONE_OF_EACH
def test_a_failed_fit_leaves_the_estimator_unfitted(density, X):
    density.fit(X)
    with pytest.raises(ValueError, match="non-negative"):
        density.fit(X, sample_weight=-np.ones(len(X)))
    with pytest.raises(NotFittedError):
        density.score(X)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
@ONE_OF_EACH
def test_scoring_refuses_infinity(density, X, value):
    with pytest.raises(ValueError, match="infinity"):
        density.fit(X).score_samples([[0, 0, 0], [value, 1, value]])


@ONE_OF_EACH
def test_feature_names_are_kept_and_checked(density, X):
    frame = pd.DataFrame(X, columns=list("abc"))
    pipeline = make_pipeline(DivisiveNormalizer(), density)
    pipeline.set_output(transform="pandas")
    assert list(pipeline.fit(frame)[-1].feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match="feature names"):
        density.score(frame[list("cba")])


@ONE_OF_EACH
def test_weights_are_routed_through_a_search(density, X, rng):
    weights = rng.integers(1, 4, len(X))
    one_split = [(np.arange(1500), np.arange(1500, 3000))]
    with config_context(enable_metadata_routing=True):
        assert np.isfinite(make_pipeline(clone(density)).fit(X).score(X))
        density.set_fit_request(sample_weight=True)
        density.set_score_request(sample_weight=True)
        search = GridSearchCV(density, {}, cv=one_split, refit=False)
        search.fit(X, sample_weight=weights)
    density.fit(X[:1500], sample_weight=weights[:1500])
    assert search.best_score_ == density.score(X[1500:], sample_weight=weights[1500:])


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (GSMDensity(), "score_samples"),
        (GSMDensity("student", 2, random_state=0), "predict_proba"),
        (DivisiveNormalizer(), "transform"),
        (MonotoneCDFDensity(), "transform"),
    ],
)
def test_results_are_the_same_on_two_jobs_under_a_process_backend(
    rng, estimator, method
):
    X = rng.standard_t(5, (100_000, 2))
    expected = getattr(clone(estimator).fit(X), method)(X)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        result = getattr(clone(estimator).fit(X), method)(X)
    assert_allclose(result, expected, rtol=1e-12)
