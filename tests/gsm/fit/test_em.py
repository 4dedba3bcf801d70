"""The steps of EM, against the textbook formulas for a mixture of Students."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_gsm import GSMDensity, StudentPrior
from sklearn_gsm._gsm.fit import products
from sklearn_gsm._gsm.fit.em import EMSettings, EStep, FitState, MStep, run_em
from sklearn_gsm._gsm.fit.incremental import moved
from sklearn_gsm._gsm.fit.rows import TrainingRows
from sklearn_gsm._gsm.fit.stages import learner_for
from sklearn_gsm._gsm.fit.whitening import Whitening
from sklearn_gsm._gsm.frozen import checked_mixture

DF, NO_ROUNDING = 4, np.zeros((2, 2))
LOCATIONS, WEIGHTS = np.array([[0.0, 1], [2, -1]]), np.array([0.3, 0.7])
SCATTERS = np.array([[[1, 0.5], [0.5, 2]], [[3, 0], [0, 1]]])
START = checked_mixture(LOCATIONS, SCATTERS, StudentPrior(DF), WEIGHTS)


def settings(tol=1e-8, max_iter=500, prior=START.priors[0], rounding=NO_ROUNDING):
    identity = Whitening(np.zeros(2), np.ones(2), np.eye(2), np.eye(2)[:0])
    learner = learner_for(prior, 2)
    return EMSettings(
        identity, learner, True, rounding, tol, max_iter, False, 2, np.eye(2)
    )


@pytest.fixture
def rows(rng):
    X = rng.standard_t(DF, (3000, 2)) + 2 * rng.integers(2, size=(3000, 1))
    return TrainingRows(X, 1 + rng.random(3000), None)


def textbook_e_step(rows):
    """Return the log-likelihood, the expected counts and the EM weights."""
    logs, em_weights = [], []
    for location, scatter, weight in zip(LOCATIONS, SCATTERS, WEIGHTS, strict=True):
        density = stats.multivariate_t(location, scatter, DF)
        logs.append(density.logpdf(rows.X) + np.log(weight))
        offsets = rows.X - location
        r2 = np.sum(offsets @ np.linalg.inv(scatter) * offsets, axis=1)
        em_weights.append((DF + 2) / (DF + r2))
    log_likelihood = rows.weights @ special.logsumexp(logs, axis=0)
    return log_likelihood, rows.weights * special.softmax(logs, axis=0), em_weights


@pytest.mark.parametrize(
    "tol", [0, 1e-8, 1e-3], ids=["standardized", "double", "single"]
)
@pytest.mark.parametrize(("many_columns", "many_components"), [(9, 9), (1, 9), (1, 1)])
def test_one_iteration_is_the_textbook_update(
    rows, monkeypatch, tol, many_columns, many_components
):
    monkeypatch.setattr(products, "MANY_COLUMNS", many_columns)
    monkeypatch.setattr(products, "_MANY_COMPONENTS", many_components)
    monkeypatch.setattr(products, "_NEGLIGIBLE_RESPONSIBILITY", 0)
    log_likelihood, counts, em_weights = textbook_e_step(rows)
    statistics = EStep(START, settings(tol))(rows)
    assert statistics.log_likelihood == pytest.approx(log_likelihood, rel=1e-6)

    new = MStep(START, statistics, settings(tol)).take(fit_prior=False)
    assert_allclose(new.weights, counts.sum(axis=1) / rows.total_weight, rtol=1e-5)
    for k, root in enumerate(new.roots):
        w, n = counts[k] * em_weights[k], counts[k].sum()
        assert_allclose(new.locations[k], w @ rows.X / w.sum(), atol=1e-5)
        scatter = np.cov(rows.X.T, aweights=w, bias=True) * w.sum() / n
        precision = np.linalg.inv(SCATTERS[k])
        sphere = np.eye(2) * np.trace(precision @ scatter) / np.trace(precision)
        shape = n * scatter + 2 * sphere
        size = np.trace(np.linalg.solve(shape, scatter)) / 2
        assert_allclose(root @ root.T, size * shape, 1e-4)


def test_products_are_not_used_where_they_would_cancel():
    far = checked_mixture(1e9 * LOCATIONS, SCATTERS, "gaussian", WEIGHTS)
    assert products.Products.if_accurate(far, 1e-3) is None


def test_a_rounding_covariance_adds_to_a_gaussians_scatter(rows):
    start = checked_mixture([0, 0], np.eye(2), "gaussian", None)
    rounding = np.diag([0.5, 2.0])
    em = replace(settings(1e-10, 50, start.priors[0], rounding), n_pseudo=0)
    [root] = run_em(rows, start, em).mixture.roots
    expected = np.cov(rows.X.T, aweights=rows.weights, bias=True) + rounding
    assert_allclose(root @ root.T, expected, rtol=1e-4)


def test_momentum_needs_far_fewer_iterations_than_plain_em(rows):
    fast = run_em(rows, START, settings())
    plain = run_em(rows, START, settings(max_iter=1))  # A first step has no momentum.
    for _ in range(3 * fast.n_iter // 2):
        plain = run_em(rows, plain.mixture, settings(max_iter=1))
    assert fast.converged
    assert fast.objective > plain.objective + 1e-7


def test_the_scatter_stays_bounded_if_nearly_all_rows_lie_in_a_plane(rng):
    X = rng.standard_t(3, (2000, 3))
    X[40:, 2] = X[40:, 0] + X[40:, 1]
    variances = np.linalg.eigvalsh(GSMDensity("student").fit(X).scatter_)
    assert 1e-12 < variances[0] / variances[2] < 1e-6


def test_a_large_fit_ends_on_all_the_rows(rng):
    X = rng.standard_t(5, (150_000, 2))
    assert_allclose(GSMDensity("gaussian").fit(X).location_, X.mean(axis=0), atol=1e-9)


def test_a_sample_of_weighted_rows_is_a_sample_of_the_repeated_rows(rng):
    X, counts = rng.normal(size=(5000, 1)), rng.integers(4, size=5000)
    weighted = TrainingRows(X, counts.astype(float), None)
    repeated = TrainingRows(X.repeat(counts, axis=0), None, None)
    a, b = (rows.sample(500, np.random.default_rng(1)) for rows in (weighted, repeated))
    assert_allclose(*(s.X.repeat(s.weights.astype(int), axis=0) for s in (a, b)))


def test_a_long_column_with_a_peak_narrower_than_its_bins_is_fitted_exactly(rng):
    peak = 1e-4 * rng.standard_t(1, 40_000)
    x = rng.permutation(np.r_[peak, rng.exponential(size=40_000)])[:, None]
    binned, unbinned = (GSMDensity().fit(rows) for rows in (x, x[:30_000]))
    assert binned.score(x) > unbinned.score(x) - 0.002


def test_kept_statistics_follow_a_change_of_scale_as_a_new_e_step_would(rows):
    old, new = (
        checked_mixture([1, 1], scale * SCATTERS[0], StudentPrior(DF), None)
        for scale in (1, 3)
    )
    before, after = (EStep(mixture, settings())(rows) for mixture in (old, new))
    kept = moved(FitState(old, 0, before), new, settings()).statistics
    traces = [np.trace(statistics.moments[0, :2, :2]) for statistics in (kept, after)]
    assert traces[0] == pytest.approx(traces[1], rel=1e-4)
