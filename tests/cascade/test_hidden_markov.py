"""The upward-downward algorithm agrees with direct integration and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import GammaPrior, GSMDensity
from sklearn_gsm._cascade.hidden_markov import HiddenMarkovTree, States


@pytest.mark.parametrize("mu", [0.3, 0.92])
def test_a_tiny_tree_matches_integration_over_the_signed_x(mu):
    y = np.array([0.8, -0.3, 2.5, np.nan, 1.1])  # One of the four children is missing.
    x, step = np.linspace(-9, 9, 3000, retstep=True)
    emissions = np.nan_to_num(stats.norm.pdf(y[:, None], scale=np.abs(x)), nan=1)
    transitions = step * stats.norm.pdf(x, mu * x[:, None], np.sqrt(1 - mu**2))
    messages = emissions[1:] @ transitions.T
    root = step * stats.norm.pdf(x) * emissions[0] * messages.prod(axis=0)
    children = (root / messages) @ transitions * emissions[1:]
    likelihood = root.sum()
    posteriors = np.vstack([root, children]) / likelihood

    states = States.grid(0.5, 48)
    model = HiddenMarkovTree(states, mu, n_levels=2)
    log_likelihoods, means, _ = model.e_step(y[None], states.z)
    assert log_likelihoods[0] == pytest.approx(np.log(likelihood), abs=1e-4)
    assert_allclose(means[0], posteriors @ np.abs(x), rtol=1e-4)


@pytest.mark.parametrize("shape", [0.5, 1, 2.5])
def test_at_mu_0_coefficients_are_independent_symmetrized_gammas(shape):
    marginal = GSMDensity.from_parameters(0, 1, GammaPrior(shape))
    y = marginal.sample(2100, random_state=0)
    model = HiddenMarkovTree(States.grid(shape, 48), mu=0.0, n_levels=3)
    total = model.log_likelihoods(y.reshape(100, 21)).sum()
    assert total / 2100 == pytest.approx(marginal.score(y), abs=2e-4)
