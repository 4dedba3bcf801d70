"""The regressor against known predictive distributions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import GSMRegressor
from sklearn_gsm._gsm.conditioning.completion import Conditioner
from sklearn_gsm._tabular.calibration import Forecasts, _reduce, forecast
from sklearn_gsm._tabular.mixture import DF, StudentMixture
from sklearn_gsm.metrics import log_likelihood_scorer


def fit(X, y, n_estimators=4, **params):
    return GSMRegressor(n_estimators=n_estimators, random_state=0, **params).fit(X, y)


def coverage(distribution, y):
    low, high = distribution.interval(0.9)
    return np.mean((low <= y) & (y <= high))


TRUTHS = {
    "linear": lambda X: stats.norm(X @ [1, 2, 0], 0.5),
    "varying noise": lambda X: stats.norm(np.sin(2 * X[:, 0]), np.exp(X[:, 1]) / 4),
    "heavy tails": lambda X: stats.t(1.5, X[:, 0] * X[:, 1], 0.3),
    "skewed": lambda X: stats.gamma(2, 0, np.exp(X[:, 0] / 2)),
    "two modes": lambda X: stats.dgamma(20, X[:, 0], (3 + X[:, 1]) / 20),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_the_distribution_is_close_to_the_truth(rng, name):
    X, new = rng.uniform(-2, 2, (2, 2000, 3))
    y, expected = TRUTHS[name](X).rvs(random_state=1), TRUTHS[name](new)
    found = fit(X, y, 8 if name == "linear" else 4).predict_distribution(new)
    outcomes = expected.rvs(random_state=2)
    divergence = np.mean(expected.logpdf(outcomes) - found.logpdf(outcomes))
    assert divergence < (0.01 if name == "linear" else 0.12)
    assert coverage(found, outcomes) == pytest.approx(0.9, abs=0.03)


def test_the_methods_agree_with_quadrature_of_the_density(rng):
    X = rng.normal(size=(400, 2))
    model = fit(X, np.abs(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=400))
    rows = np.array([[0.5, 1], [np.nan, 1], [np.nan, np.nan]])
    found, y = model.predict_distribution(rows), np.linspace(-60, 60, 24_001)[:, None]
    masses = found.pdf(y) * 0.005
    mean, std = model.predict(rows, return_std=True)
    assert_allclose(masses.sum(axis=0), 1, atol=1e-5)
    assert_allclose((masses * y).sum(axis=0), mean, atol=1e-4)
    assert_allclose((masses * (y - mean) ** 2).sum(axis=0), std**2, rtol=0.01)
    assert_allclose(masses[:12_201].sum(axis=0), found.cdf(1.0025), atol=1e-4)
    assert_allclose(model.predict(rows), mean)


@pytest.mark.parametrize("rate_in_training", [0, 0.25])
def test_missing_features_widen_the_intervals_as_they_should(rng, rate_in_training):
    X, new = rng.normal(size=(2, 1500, 3))
    y, outcomes = (
        A[:, 0] ** 2 + A[:, 1] + 0.2 * rng.normal(size=1500) for A in (X, new)
    )
    holes = np.where(rng.random(X.shape) < rate_in_training, np.nan, X)
    model = fit(holes, y, n_estimators=8 if rate_in_training else 4)
    for column, std in [([], 0.2), ([1], 1.02), ([0], 1.43)]:
        rows = new.copy()
        rows[:, column] = np.nan
        assert np.std(model.predict(rows) - outcomes) < std + 0.15
        assert 0.85 < coverage(model.predict_distribution(rows), outcomes) < 0.96


def test_a_target_of_whole_numbers_gets_no_narrow_peaks(rng):
    X = rng.normal(size=(1500, 2))
    y = np.round(X[:, 0] + 0.7 * rng.normal(size=1500))
    found = fit(X[:1000], y[:1000]).predict_distribution(X[1000:])
    masses = found.cdf(y[1000:] + 0.5) - found.cdf(y[1000:] - 0.5)
    assert np.mean(found.logpdf(y[1000:]) - np.log(masses)) < 0.2


def test_exact_zeros_do_not_narrow_the_other_intervals(rng):
    X = rng.normal(size=(3000, 2))
    y = np.where(
        X[:, 0] + rng.normal(size=3000) > 0.5, 8 + X[:, 1] + rng.normal(size=3000), 0
    )
    found = fit(X[:1500], y[:1500]).predict_distribution(X[1500:])
    chance = stats.norm.sf(0.5 - X[1500:, 0])
    assert np.abs(found.sf(0.5) - chance).mean() < 0.06
    beyond = (found.sf(y[1500:]) / found.sf(0.5))[y[1500:] > 0]
    assert np.mean(np.abs(beyond - 0.5) < 0.45) == pytest.approx(0.9, abs=0.05)


def test_a_table_of_few_distinct_rows_is_learned_from_its_counts(rng):
    X = rng.integers(2, size=(4000, 2))
    chance = np.array([0.1, 0.8, 0.7, 0.2])
    model = fit(X, rng.random(4000) < chance[X @ [2, 1]], n_estimators=12)
    assert_allclose(model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]), chance, atol=0.05)


def test_rare_categories_get_their_own_effects(rng):
    categories = rng.choice(11, 2000, p=[0.7] + [0.03] * 10)
    X = np.c_[np.eye(11)[categories], rng.normal(size=2000)]
    means = np.arange(11)[categories] + np.abs(X[:, -1])
    model = fit(X[:1000], means[:1000] + 0.3 * rng.normal(size=1000))
    errors = (model.predict(X) - means)[1000:][categories[1000:] > 0]
    assert np.sqrt(np.mean(errors**2)) < 0.25


def test_wild_values_in_training_do_little_harm(rng):
    X, new = rng.uniform(-2, 2, (2, 1000, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=1000)
    y[:3], X[3:6, 0], X[6:26, 1] = 1e9, -1e30, -9999
    errors = fit(X, y).predict(new) - np.sin(2 * new[:, 0]) - new[:, 1]
    assert np.sqrt(np.mean(errors**2)) < 0.08


def test_exact_constant_and_featureless_targets(rng):
    X = rng.normal(size=(200, 3))
    assert_allclose(fit(X, X @ [1, 2, 3]).predict(2 * X), X @ [2, 4, 6], atol=1e-4)
    constant = fit(X, np.full(200, 7)).predict_distribution(X)
    assert_allclose(constant.ppf(0.99), 7, rtol=1e-3)
    assert_allclose(constant.pdf(7), 1)
    found = fit(np.ones((200, 1)), X[:, 0]).predict_distribution([[1]])
    assert_allclose(found.ppf([[0.1], [0.9]]), [[-1.28], [1.28]], atol=0.25)


def test_more_features_than_rows(rng):
    X, slopes = (
        rng.normal(size=(540, 4)) @ rng.normal(size=(4, 80)),
        rng.normal(size=80),
    )
    y = X @ slopes + rng.normal(size=540)
    X += 0.1 * rng.normal(size=X.shape)
    model = fit(X[:40], y[:40])
    assert (
        model.score(X[40:], y[40:])
        > Ridge().fit(X[:40], y[:40]).score(X[40:], y[40:]) - 0.01
    )
    assert coverage(model.predict_distribution(X[40:]), y[40:]) > 0.8


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_a_missing_target_is_refused(rng, missing):
    with pytest.raises(ValueError, match="y contains NaN"):
        fit(rng.normal(size=(3, 2)), pd.Series([1, 2, missing], dtype=object))


@pytest.mark.parametrize("observed", [[0, 1], [1]], ids=["complete", "incomplete"])
def test_a_forecast_is_the_ratio_of_two_student_mixtures(rng, observed):
    weights, locations = np.array([0.3, 0.7]), rng.normal(size=(2, 3))
    roots = np.tril(1 + rng.random((2, 3, 3)))
    mixture = StudentMixture(weights, Conditioner(locations, np.linalg.inv(roots)))
    X, rows = rng.normal(size=(20, 3)), np.full((20, 3), np.nan)
    rows[:, observed] = X[:, observed]

    def density(j):
        pairs = zip(locations[:, j], (roots @ roots.mT)[:, j][:, :, j], strict=True)
        return weights @ [stats.multivariate_t(*p, DF).pdf(X[:, j]) for p in pairs]

    shares, centers, log_scales = forecast([mixture], rows, 2)[:, 0]
    terms = stats.t.pdf(X[:, 2], DF + len(observed), centers, np.exp(log_scales))
    expected = density([*observed, 2]) / density(observed)
    assert_allclose((shares * terms).sum(axis=0), expected)


def test_merged_terms_keep_the_mean_and_the_variance(rng):
    def moments(terms):
        weights, locations, variances = terms
        return [
            (weights * x).sum(axis=0) for x in (1, locations, locations**2 + variances)
        ]

    terms = rng.random((3, 9, 20))
    for n_terms in (3, 9, 12):
        assert_allclose(moments(_reduce(terms.copy(), n_terms)), moments(terms))


def test_the_gradient_of_the_calibration_matches_finite_differences(rng):
    parts, y = Forecasts(rng.random((3, 3, 4, 5))), rng.normal(size=5)
    x = np.array([0.6, 0.8, 1.1, -0.2, 1.5])
    expected = optimize.approx_fprime(
        x, lambda x: parts.log_density_and_gradients(x, y)[0]
    )
    assert_allclose(parts.log_density_and_gradients(x, y)[1], expected.T, atol=1e-5)


@pytest.mark.parametrize("routing", [False, True])
def test_the_scorer_in_a_weighted_search_over_a_pipeline(rng, routing):
    X, weights = rng.normal(size=(300, 2)), rng.integers(1, 4, 300)
    y = np.abs(X[:, 0]) + 0.1 * rng.normal(size=300)
    model, scaler = GSMRegressor(random_state=0, n_estimators=4), StandardScaler()
    grid = {"gsmregressor__n_components": [1, 4]}
    with config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=False)
            scaler.set_fit_request(sample_weight=False)
        pipeline, split = make_pipeline(scaler, model), [(range(200), range(200, 300))]
        search = GridSearchCV(pipeline, grid, scoring=log_likelihood_scorer, cv=split)
        search.fit(X, y, **({"sample_weight": weights} if routing else {}))
    assert search.best_params_ == {"gsmregressor__n_components": 4}
    found = fit(X[:200], y[:200], n_components=4).predict_distribution(X[200:])
    expected = np.average(
        found.logpdf(y[200:]), weights=weights[200:] if routing else None
    )
    assert search.best_score_ == pytest.approx(expected)
    assert log_likelihood_scorer(search, X, y[:, None]) == search.score(X, y)
    with pytest.raises(TypeError, match="predict_distribution"):
        log_likelihood_scorer(Ridge().fit(X, y), X, y)


def test_a_remote_value_is_not_taken_for_a_missing_one(rng):
    x = np.where(rng.random(2000) < 0.03, 41, rng.integers(3, size=2000))
    x[np.flatnonzero(x == 41)[::2]] = 43
    model = fit(np.c_[x, rng.normal(size=2000)], x)
    assert_allclose(model.predict([[1, 0], [41, 0], [43, 0]]), [1, 41, 43], atol=1)


def test_a_flag_that_the_features_determine_is_not_blurred_by_rounding(rng):
    flags = rng.random((1000, 2)) < [0.03, 0.2]
    X, y = np.c_[rng.standard_normal((1000, 3)), flags], flags[:, 1]
    model = GSMRegressor(random_state=0).fit(X, y)
    assert np.abs(model.predict(X) - y).mean() < 0.005
