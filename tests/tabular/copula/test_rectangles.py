"""The probabilities of rectangles, and the draws within them, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm._tabular.copula.rectangles import chain_rule, truncated_student
from sklearn_gsm._tabular.em import truncated_normal

LOCATION, SCATTER = np.array([0.3, -0.2, 0]), 0.5 * np.eye(3) + 0.5
STUDENT = stats.multivariate_t(LOCATION, SCATTER, df=5, seed=0)


def log_probabilities(lower, upper):
    is_observed = np.ones(lower.T.shape, bool)
    model = LOCATION[None], SCATTER[None], 5
    pairs = np.indices((1, len(lower))).reshape(2, -1)
    return chain_rule(*model, lower.T, upper.T, is_observed, pairs)[0]


def test_small_rectangles_give_the_density():
    X = STUDENT.rvs(50)
    found = log_probabilities(X - 5e-7, X + 5e-7) - 3 * np.log(1e-6)
    assert_allclose(found, STUDENT.logpdf(X), atol=1e-6)


def test_large_rectangles_are_within_a_tenth(rng):
    lower = rng.normal(-1, 0.5, (8, 3))
    upper, X = lower + rng.uniform(1, 4, (8, 3)), STUDENT.rvs(200_000)[:, None]
    expected = ((lower < X) & (upper > X)).all(axis=2).mean(axis=0)
    assert_allclose(np.exp(log_probabilities(lower, upper)), expected, rtol=0.1)


@pytest.mark.parametrize(("low", "high"), [(0.5, 0.6), (-1, 2), (-40, -3), (50, 90)])
def test_the_moments_of_an_interval(low, high):
    interval = np.array([low], float), np.array([high - low], float)
    found = truncated_student(*interval, 3.0, np.array([1])).ravel()
    t, limits = stats.t(4), {"lb": low, "ub": high, "conditional": True}
    mean = t.expect(**limits)
    variance = t.expect(lambda x: (x - mean) ** 2, **limits)
    assert_allclose(found, [np.log(t.sf(low) - t.sf(high)), mean, variance], rtol=1e-3)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (40, 1e9), (-1e12, 0.3)])
def test_truncated_normal_draws(low, high):
    ends = np.full(5000, low), np.full(5000, high)
    draws = truncated_normal(*ends, np.random.RandomState(0))
    assert stats.kstest(draws, stats.truncnorm(low, high).cdf).pvalue > 0.01
