"""Fisher scoring descends to the minimum of the penalized loss."""

import numpy as np
import pytest
from scipy import optimize, special

from sklearn_gsm._cdf.column import EXPONENTIAL, HEAVY, Component
from sklearn_gsm._cdf.fisher_scoring import (
    Candidate,
    FisherScoring,
    Settings,
    fit_multi_start,
)
from sklearn_gsm._cdf.likelihood import make_bins
from sklearn_gsm._cdf.network import logit_cdf, unpack
from sklearn_gsm._cdf.starts import logistic_start

FILTERS = (2, 3)


@pytest.fixture
def candidate(X):
    bins = make_bins(np.sort(X[:100, 0]), np.ones(100), 0)
    start = logistic_start(bins.cuts, bins.empirical_cdf, FILTERS)
    return Candidate(Component(0, 1, EXPONENTIAL), bins, 100, start, 0)


def test_steps_never_raise_the_objective_and_reach_its_minimum(candidate):
    def objective(theta):
        cdf = special.expit(logit_cdf(unpack(theta, FILTERS), candidate.bins.edges))
        log_likelihood = special.xlogy(candidate.bins.proportions, np.diff(cdf)).sum()
        return -log_likelihood + 0.4 / 2 * np.sum((theta - candidate.start) ** 2) / 100

    scoring = FisherScoring([candidate], FILTERS)
    history = []
    for _ in range(200):
        scoring.step(np.array([0]))
        history.append(objective(scoring.theta[0]))
    assert np.diff(history).max() < 1e-12
    assert scoring.objective[0] == pytest.approx(history[-1], abs=1e-12)
    minimum = optimize.minimize(objective, scoring.theta[0]).fun
    assert history[-1] == pytest.approx(minimum, abs=1e-7)


@pytest.mark.parametrize("penalties", [(0, 1), (1, 0)])
def test_of_two_equal_candidates_the_less_penalized_is_kept(candidate, penalties):
    candidates = [
        candidate._replace(component=Component(0, 1, tails), penalty=p)
        for tails, p in zip([EXPONENTIAL, HEAVY], penalties, strict=True)
    ]
    [fit] = fit_multi_start([candidates], Settings(FILTERS, False, "auto", 1e-4, 100))
    assert fit.component.tails == candidates[np.argmin(penalties)].component.tails
