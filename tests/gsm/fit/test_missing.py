"""Fits and scores with missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.covariance import LedoitWolf

from sklearn_gsm import GammaPrior, GSMDensity, StudentPrior
from sklearn_gsm._gsm.fit.conditional import ConditionalObjective
from sklearn_gsm._gsm.fit.rows import TrainingRows

SCATTER = np.array([[2.0, 1.0, -0.5], [1.0, 1.0, 0.1], [-0.5, 0.1, 3.0]])
LOCATIONS = np.array([[0.0, 0, 0], [5, -3, 4]])
TRUTH = GSMDensity.from_parameters(
    LOCATIONS, [SCATTER] * 2, StudentPrior(4), [0.6, 0.4]
)


def student(n, d=3, df=4):
    shape = SCATTER if d == 3 else np.eye(d) + 0.5
    return stats.multivariate_t(shape=shape, df=df, seed=0).rvs(n)


def hide(X, rate, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < rate, np.nan, X)


def by_pattern(X):
    """Yield each pattern's rows and observed columns."""
    for missing in np.unique(np.isnan(X), axis=0):
        if not missing.all():
            yield (np.isnan(X) == missing).all(axis=1), np.flatnonzero(~missing)


def test_em_finds_the_maximum_of_the_observed_likelihood():
    X, lower = hide(student(400), 0.3), np.tril_indices(3)
    patterns = list(by_pattern(X))

    def unpack(x):
        root = np.zeros((3, 3))
        root[lower] = x[4:]
        return x[:3], root @ root.T, np.exp(x[3])

    def loss(x):
        location, Q, df = unpack(x)
        return -sum(
            stats.multivariate_t.logpdf(
                X[rows][:, o], location[o], Q[o][:, o], df
            ).sum()
            for rows, o in patterns
        )

    best = optimize.minimize(loss, np.r_[0, 0, 0, 1, np.eye(3)[lower]])
    model = GSMDensity("student", tol=1e-10).fit(X)
    found = model.location_, model.scatter_, model.prior_.df
    for ours, theirs in zip(found, unpack(best.x), strict=True):
        assert_allclose(ours, theirs, atol=2e-3, rtol=2e-3)
    assert GSMDensity("student").fit(X).score(X) > -best.fun / 400 - 1e-4


def test_em_recovers_a_mixture_where_dropping_rows_is_biased(rng):
    X = TRUTH.sample(12_000, random_state=0)
    chance = 0.9 * special.expit(2 * (X[:, :1] - np.median(X[:, 0])))
    X[:, 1:][rng.random((len(X), 2)) < chance] = np.nan
    assert np.isnan(X).mean() == pytest.approx(0.3, abs=0.01)
    model = GSMDensity("student", 2, random_state=0).fit(X)
    order = np.argsort(model.locations_[:, 0])
    assert_allclose(model.weights_[order], [0.6, 0.4], atol=0.02)
    assert_allclose(model.locations_[order], LOCATIONS, atol=0.15)
    assert_allclose(model.scatters_, [SCATTER] * 2, atol=0.4)
    assert_allclose([prior.df for prior in model.priors_], 4, atol=0.7)
    dropped = GSMDensity("student", 2, random_state=0).fit(X[~np.isnan(X).any(axis=1)])
    assert abs(dropped.weights_.min() - 0.4) > 0.1


@pytest.mark.parametrize(
    "prior", ["nonparametric", "gamma", "stable", "lognormal", "generalized_laplace"]
)
def test_every_prior_loses_little_to_missing_values(prior):
    X, new = np.split(student(4000), 2)
    scores = [GSMDensity(prior).fit(rows).score(new) for rows in (X, hide(X, 0.2))]
    assert scores[1] > scores[0] - 0.01


@pytest.mark.parametrize("n_components", [1, 2])
def test_a_row_is_judged_by_the_marginal_of_its_observed_columns(n_components):
    model = GSMDensity.from_parameters(
        LOCATIONS[:n_components],
        [SCATTER, np.eye(3)][:n_components],
        GammaPrior(2),
        spike_weight=0.2,
        spike_location=[1, 1, 1],
    )
    X = hide(model.sample(200, random_state=0), 0.4)
    tolerances = {"score_samples": 1e-9, "predict_proba": 1e-9, "multipliers": 1e-9}
    tolerances["tail_probability"] = 1e-9 if n_components == 1 else 0.06
    for method, rtol in tolerances.items():
        result = getattr(model, method)(X)
        for rows, o in by_pattern(X):
            expected = getattr(model.marginal(o), method)(X[rows][:, o])
            assert_allclose(result[rows], expected, rtol=rtol, atol=1e-12)
        assert_allclose(getattr(model, method)(X[7:8]), result[7:8])
    empty = np.full((1, 3), np.nan)
    assert_allclose(model.score_samples(empty), 0, atol=1e-15)
    assert_allclose(model.tail_probability(empty), 1)
    assert_allclose(model.predict_proba(empty), [model.weights_])
    assert np.isnan(model.multipliers(empty))
    assert_array_equal(np.isnan(model.cdf(X)), np.isnan(X))


def test_p_values_of_new_rows_are_calibrated_after_a_small_fit():
    X, new = np.split(hide(student(4200, d=20, df=6), 0.2), [200])
    rate = np.mean(GSMDensity().fit(X).tail_probability(new) < 0.05)
    assert 0.025 < rate < 0.085


@pytest.mark.parametrize("n_components", [1, 2])
def test_units_order_weights_and_empty_rows_do_not_matter(rng, n_components):
    X = hide(TRUTH.sample(500, random_state=0), 0.25)
    weights, units = rng.integers(0, 3, 500), np.array([1e-6, 1, 1e7])
    model = GSMDensity("student", n_components, random_state=0)
    expected = model.fit(X, sample_weight=weights).score_samples(X)
    other = np.r_[X.repeat(weights, axis=0)[::-1], np.full((9, 3), np.nan)]
    found = model.fit(other * units).score_samples(X * units)
    assert_allclose(found + ~np.isnan(X) @ np.log(units), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_constant_and_dependent_columns_are_found(dtype):
    X = student(3000)
    wide = hide(np.c_[X, np.full(3000, 7.0), X[:, 0] + X[:, 1]], 0.2).astype(dtype)
    model = GSMDensity("student").fit(wide)
    assert model.n_parameters_ == 10
    assert model.prior_.df == pytest.approx(4, abs=0.4)
    assert_allclose(model.scatter_[:3, :3], SCATTER, atol=0.2)
    total = model.predict_distribution([[1, 2, np.nan, 7, np.nan]], column=4)
    assert_allclose(total.interval(0.99), 3, atol=0.03)


def test_a_column_that_is_rarely_observed_keeps_its_scale():
    X = student(40_000, df=30)
    X[:, 2][np.arange(40_000) % 100 > 0] = np.nan
    assert_allclose(GSMDensity("student").fit(X).scatter_, SCATTER, atol=0.4)


def test_a_table_without_complete_rows_does_not_collapse():
    X, new = np.split(student(1080, d=20, df=8), [80])
    holes = hide(X, 0.3)
    holes[np.arange(80), np.arange(80) % 20] = np.nan
    assert np.isnan(holes).any(axis=1).all()
    assert GSMDensity().fit(holes).score(new) > GSMDensity().fit(X).score(new) - 2


@pytest.mark.parametrize("n_components", [1, 2])
def test_more_columns_than_rows(n_components):
    X, new = np.split(student(520, d=40, df=8), [20])
    model = GSMDensity(n_components=n_components, random_state=0)
    assert model.fit(hide(X, 0.1)).score(new) > model.fit(X).score(new) - 2
    assert model.score(new) > LedoitWolf().fit(X).score(new) - 2


def test_repeated_rows_and_flags_are_recognized_through_the_holes(rng):
    X = np.c_[student(3000), rng.random(3000) < 0.03]
    X[:900] = 0
    whole, model = (GSMDensity("student").fit(A) for A in (X, hide(X, 0.2)))
    assert model.spike_weight_ == pytest.approx(0.3, abs=0.01)
    assert_allclose(np.diag(model.scatter_), np.diag(whole.scatter_), rtol=0.15)
    assert model.prior_.df == pytest.approx(whole.prior_.df, rel=0.15)


def test_partial_fit_takes_missing_values():
    X = hide(student(40_000), 0.2)
    model = GSMDensity("student")
    for chunk in [*np.split(X, 4), np.full((2, 3), np.nan), [[1, np.nan, np.nan]]]:
        model.partial_fit(chunk)
    assert model.score(X) > GSMDensity("student").fit(X).score(X) - 1e-3


@pytest.mark.parametrize("prior", ["nonparametric", "student"])
def test_the_conditional_gradient_matches_finite_differences(rng, prior):
    X = TRUTH.sample(200, random_state=0).round()
    holes = np.c_[X[:, 0], hide(X[:, 1:], 0.3)]
    fit = GSMDensity(prior, 2, conditional=True, random_state=0).fit(holes)._fit
    rows = TrainingRows(holes, rng.random(200), has_nan=True)
    problem = ConditionalObjective(rows, fit.state.mixture, fit.em)
    x = rng.normal(0, 0.05, problem.scales.size)
    gradient = problem.loss_and_gradient(x)[1]
    for step in 1e-5 * rng.normal(size=(8, len(x))):
        ahead, behind = (problem.loss_and_gradient(x + h)[0] for h in (step, -step))
        assert (ahead - behind) / 2 == pytest.approx(
            gradient @ step, rel=2e-3, abs=1e-9
        )


def test_a_conditional_model_scores_what_is_observed():
    X, new = np.split(hide(student(40_000), 0.2), 2)
    joint = GSMDensity.from_parameters(np.zeros(3), SCATTER, StudentPrior(4))
    expected = np.nan_to_num(joint.predict_distribution(new).logpdf(new[:, 0]))
    found = GSMDensity("student", conditional=True).fit(X).score_samples(new)
    assert np.abs(found - expected).mean() < 0.015
    assert not found[np.isnan(new[:, 0])].any()
