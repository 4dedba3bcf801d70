"""The density of column 0 given the others, and its masses in bins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_gsm import (
    GSMDensity,
    MonotoneCDFDensity,
    StudentPrior,
    WaveletNeighborhoods,
)
from sklearn_gsm._gsm.fit.conditional import ConditionalObjective
from sklearn_gsm._gsm.fit.rows import TrainingRows


@pytest.fixture(scope="module")
def X(photos):
    neighborhoods = WaveletNeighborhoods(
        "db2", 1, neighborhood="3x3", max_samples=2500, random_state=0
    )
    rows = neighborhoods.fit_transform(photos[1:3])[:, [0, 2, 4, 5]]
    return rows + np.random.default_rng(0).normal(0, 0.3, rows.shape)  # no exact zeros


def conditional_scores(model, X):
    """Return the conditional log-density of column 0 under a joint model."""
    return model.score_samples(X) - model.marginal(range(1, X.shape[1])).score_samples(
        X[:, 1:]
    )


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize(
    "prior", ["nonparametric", "student", "gamma", "generalized_laplace", "stable"]
)
def test_it_is_a_density_and_beats_the_joint_fit(X, integral, prior, n_components):
    model = GSMDensity(prior, n_components, random_state=0)
    joint = conditional_scores(model.fit(X), X).mean()
    assert model.set_params(conditional=True).fit(X).score(X) > joint
    for context in (X[7, 1:], 30 * X[8, 1:]):
        total = integral(
            lambda y, c=context: model.score_samples(np.c_[y, np.tile(c, (len(y), 1))]),
            n=8001,
        )
        assert total == pytest.approx(1, abs=1e-4)


def test_scores_are_the_students_closed_form_conditional(X):
    model = GSMDensity("student", conditional=True).fit(X)
    Q, df, offsets = model.scatter_, model.prior_.df, X - model.location_
    solved = np.linalg.solve(Q[1:, 1:], offsets[:, 1:].T)
    r2 = np.sum(offsets[:, 1:].T * solved, axis=0)
    variance = (
        (Q[0, 0] - Q[0, 1:] @ np.linalg.solve(Q[1:, 1:], Q[0, 1:]))
        * (df + r2)
        / (df + 3)
    )
    expected = stats.t(df + 3, Q[0, 1:] @ solved, np.sqrt(variance)).logpdf(
        offsets[:, 0]
    )
    assert_allclose(model.score_samples(X), expected, atol=1e-6)


def test_a_gaussian_is_least_squares(X):
    residuals = X[:, 0] - LinearRegression().fit(X[:, 1:], X[:, 0]).predict(X[:, 1:])
    expected = stats.norm(0, residuals.std()).logpdf(residuals)
    scores = GSMDensity("gaussian", conditional=True).fit(X).score_samples(X)
    assert_allclose(scores, expected, rtol=1e-4)


def test_it_learns_a_conditional_that_the_joint_fit_gets_wrong(rng):
    context = rng.uniform(-3, 3, (40_000, 2))
    scale = np.sqrt((0.1 + context[:, 0] ** 2) / 5)
    truth = stats.t(5, context[:, 1], scale)
    X = np.c_[truth.rvs(random_state=rng), context]
    best = truth.logpdf(X[:, 0])[20_000:].mean()
    model = GSMDensity("student").fit(X[:20_000])
    assert conditional_scores(model, X[20_000:]).mean() < best - 0.1
    assert (
        model.set_params(conditional=True).fit(X[:20_000]).score(X[20_000:])
        > best - 0.003
    )


@pytest.mark.parametrize("prior", ["nonparametric", "student"])
def test_the_gradient_matches_finite_differences(X, rng, prior):
    X = X.round()  # The errors of binning the radii average out over many rows.
    fit = GSMDensity(prior, 2, conditional=True, random_state=0).fit(X)._fit
    rows = TrainingRows(X, rng.random(len(X)))
    problem = ConditionalObjective(rows, fit.state.mixture, fit.em)
    x = rng.normal(0, 0.05, problem.scales.size)
    numerical = optimize.approx_fprime(
        x, lambda x: problem.loss_and_gradient(x)[0], 1e-6
    )
    assert_allclose(problem.loss_and_gradient(x)[1], numerical, rtol=1e-3, atol=2e-5)


def test_one_column_has_its_own_density(X):
    models = (GSMDensity(conditional=flag).fit(X[:, :1]) for flag in (True, False))
    assert_allclose(*(model.score_samples(X[:, :1]) for model in models), atol=1e-3)


def test_useless_context_changes_nothing(X):
    wider = np.c_[X, X[:, 1], np.full(len(X), 7.0)]
    model = GSMDensity("student", conditional=True)
    assert model.fit(wider).score(wider) == pytest.approx(
        model.fit(X).score(X), abs=1e-3
    )


@pytest.mark.parametrize("slope", [0, 2])
def test_a_column_that_the_others_determine_gets_a_narrow_density(X, slope):
    exact = np.c_[1.5 + slope * X[:, 1], X[:, 1:]]
    model = GSMDensity(conditional=True).fit(exact)
    assert 1 < model.score(exact) < 10
    assert model.score(exact + np.eye(4)[0]) < 0


def test_flat_regions_get_a_spike_and_leave_the_other_rows_alone(X):
    edge = np.c_[X[:20, :1], np.zeros((20, 3))]
    model = GSMDensity(StudentPrior(3), conditional=True)
    alone = model.fit(X).score(X)
    model.fit(np.vstack([X, np.zeros((2000, 4)), edge]))
    assert model.score(X) == pytest.approx(alone, abs=0.01)
    assert model.score(np.zeros((1, 4))) > 10
    assert model.score(edge) > -15


def test_a_search_over_neighbourhoods_finds_that_context_helps(photos):
    pipeline = make_pipeline(
        WaveletNeighborhoods("db2", 1, max_samples=3000, random_state=0),
        GSMDensity(conditional=True),
    )
    grid = {"waveletneighborhoods__neighborhood": ["center", "3x3", "paper"]}
    center, *others = (
        GridSearchCV(pipeline, grid, cv=2).fit(photos).cv_results_["mean_test_score"]
    )
    assert center + 0.2 < min(others) < max(others) < center + 1.5


def test_what_needs_whole_rows_is_unavailable(X):
    model = GSMDensity(conditional=True).fit(X)
    assert not any(
        hasattr(model, name) for name in ("sample", "cdf", "marginal", "partial_fit")
    )


PRIORS = ["nonparametric", "student"]
COLUMNS = {
    "skewed": lambda rng, n: rng.exponential(30, n),
    "two modes": lambda rng, n: rng.normal(8 * rng.integers(2, size=n)),
    "counts": lambda rng, n: rng.poisson(0.7, n),
    "constant": lambda rng, n: np.zeros(n),
}


def entropy_model(prior):
    return GSMDensity(prior, conditional=True, bin_width=1, tol=1e-3)


@pytest.mark.parametrize("prior", [*PRIORS, "gaussian"])
def test_sparse_rows_score_near_their_true_probabilities(rng, prior):
    """Half of the rows are all zero, which must not pass for a small sample."""
    context = rng.normal(0, 0.33, (16_000, 5)).round()
    truth = stats.norm(context[:, :2].sum(axis=1) / 2, 0.3)
    x = truth.rvs(random_state=rng).round()
    best = np.log(truth.cdf(x + 0.5) - truth.cdf(x - 0.5))[8000:].mean()
    training, test = np.split(np.c_[x, context], 2)
    assert entropy_model(prior).fit(training).score(test) > best - 0.015


@pytest.mark.parametrize(
    ("prior", "n_context"), [("nonparametric", 0), ("nonparametric", 4), ("student", 4)]
)
@pytest.mark.parametrize("column", COLUMNS)
def test_a_useless_context_does_not_lose_to_the_factorized_model(
    rng, column, n_context, prior
):
    x = COLUMNS[column](rng, 16_000).round()
    training, test = np.split(np.c_[x, rng.normal(size=(16_000, n_context))], 2)
    factorized = MonotoneCDFDensity(bin_width=1).fit(training[:, :1]).score(test[:, :1])
    assert entropy_model(prior).fit(training).score(test) > factorized - 0.015


@pytest.mark.parametrize("prior", PRIORS)
def test_with_the_histogram_the_masses_are_the_cdfs_and_sum_to_one(rng, prior):
    X = np.c_[rng.poisson(0.7, 2000), rng.normal(size=2000)]
    model = entropy_model(prior).fit(X)
    assert model.histogram_weight_ > 0.5
    rows = np.c_[np.arange(-50, 50), np.ones(100)]
    masses, cdf = (
        np.exp(model.score_samples(rows)),
        model.predict_distribution(rows).cdf,
    )
    assert_allclose(masses, cdf(rows[:, 0] + 0.5) - cdf(rows[:, 0] - 0.5), atol=1e-8)
    assert masses.sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("prior", PRIORS)
def test_one_tall_bin_does_not_hide_a_regression(rng, prior):
    context = rng.normal(size=3000)
    x = rng.normal(100 + 20 * context).round() * (rng.random(3000) < 0.5)
    best = -np.log(2) - stats.norm(0, np.sqrt(13 / 12)).entropy() / 2
    model = entropy_model(prior).fit(np.c_[x, context])
    assert model.score(np.c_[x, context]) == pytest.approx(best, abs=0.06)
    assert model.histogram_weight_ == 0


@pytest.mark.parametrize("prior", PRIORS)
def test_weights_are_repeated_rows(rng, prior):
    X, weights = rng.poisson(2, (500, 3)), rng.integers(4, size=500)
    model = entropy_model(prior).fit(X, sample_weight=weights)
    repeated = clone(model).fit(rng.permutation(np.repeat(X, weights, axis=0)))
    assert_allclose(model.score_samples(X), repeated.score_samples(X), atol=1e-6)
