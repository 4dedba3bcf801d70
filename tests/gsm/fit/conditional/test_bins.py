"""With a bin width, a conditional model of any prior is an entropy model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from sklearn_gsm import GSMDensity, MonotoneCDFDensity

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
