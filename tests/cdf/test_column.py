"""A column's density, CDF, convolution and table agree with each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import MonotoneCDFDensity

TAILS = ["exponential", "heavy"]


@pytest.mark.parametrize("tails", TAILS)
@pytest.mark.parametrize("bin_width", [None, 1e-12, 0.5, 20])
def test_the_density_integrates_to_one(X, integral, tails, bin_width):
    model = MonotoneCDFDensity(tails=tails, bin_width=bin_width).fit(X)
    assert integral(model.score_samples, n=200_001) == pytest.approx(1, abs=1e-6)


def test_the_density_integrates_to_one_with_a_spike(X, integral):
    X[:900] = 0
    model = MonotoneCDFDensity().fit(X)
    assert integral(model.score_samples) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("tails", TAILS)
def test_the_density_is_the_derivative_of_the_cdf(X, tails):
    model = MonotoneCDFDensity(tails=tails, output_distribution="uniform").fit(X)
    derivative = (model.transform(X + 1e-5) - model.transform(X - 1e-5))[:, 0] / 2e-5
    assert_allclose(np.exp(model.score_samples(X)), derivative, rtol=1e-4)


def test_bin_width_scores_the_mass_of_the_bin(X):
    model = MonotoneCDFDensity(bin_width=0.5, output_distribution="uniform").fit(X)
    X = (2 * X).round() / 2
    mass = (model.transform(X + 0.25) - model.transform(X - 0.25))[:, 0]
    assert_allclose(np.exp(model.score_samples(X)), mass / 0.5, rtol=1e-6)
    assert_allclose(model.code_length(X), -np.log2(mass), rtol=1e-6)


@pytest.mark.parametrize("tails", TAILS)
def test_bin_masses_have_no_floor(X, tails):
    model = MonotoneCDFDensity(bin_width=1, tails=tails).fit(X.round())
    for side in (1, -1):
        bits = model.code_length(side * np.logspace(1, 30, 30)[:, None])
        assert np.isfinite(bits).all()
        assert (np.diff(bits) > 0).all()


@pytest.mark.parametrize("bin_width", [None, 1])
@pytest.mark.parametrize(
    "distribution",
    [stats.norm(1e4, 0.02), stats.cauchy(), stats.uniform()],
    ids=lambda distribution: distribution.dist.name,
)
def test_tabulated_scores_equal_those_of_the_network(rng, distribution, bin_width):
    X = distribution.rvs((20_000, 1), random_state=rng)
    X[:999] = X[0]
    model = MonotoneCDFDensity(bin_width=bin_width).fit(X)
    x = np.r_[X[:, 0], X[:, 0] + rng.normal(size=len(X))]
    [column] = model._columns
    exact = column.log_convolved_density(x, 1) if bin_width else column.log_density(x)
    assert_allclose(model.score_samples(x[:, None]), exact, rtol=0, atol=5e-8)
