"""The fit finds the parameters of the highest likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from sklearn_gsm import GSMCascade
from sklearn_gsm._cascade.fit import Forest, Objective
from sklearn_gsm._cascade.hidden_markov import States
from sklearn_gsm._wavelets.orthonormal import reconstruct


def simulated(rng, mu, shape=0.5, side=512):
    """Draw an image by the paper's definition of x, with gains of 1, 2, 4 and 8."""
    x = rng.normal(size=(round(2 * shape), 3, side // 16, side // 16))
    details = []
    for gain in (8, 4, 2, 1):
        z = np.sqrt(np.mean(x**2, axis=0))
        details.insert(0, tuple(gain * z * rng.normal(size=z.shape)))
        x = mu * x.repeat(2, axis=2).repeat(2, axis=3)
        x += np.sqrt(1 - mu**2) * rng.normal(size=x.shape)
    return reconstruct(rng.normal(0, 9, (side // 16,) * 2), details, "sym4")


@pytest.mark.parametrize(
    ("mu", "shape"), [(0.5, 0.5), (0.8, 0.5), (0.92, 0.5), (0.8, 1.5)]
)
def test_mu_and_the_gains_are_recovered(rng, mu, shape):
    model = GSMCascade(shape=shape).fit([simulated(rng, mu, shape)])
    assert model.mu_ == pytest.approx(mu, abs=0.02)
    assert_allclose(model.gains_, np.outer([1, 2, 4, 8], np.ones(3)), rtol=0.1)


@pytest.mark.parametrize("shape", [0.2, 30])
def test_the_learned_mu_beats_fixed_ones_at_extreme_shapes(photos, shape):
    image = [photos[0][100:228, 200:328]]
    learned = GSMCascade(shape=shape, random_state=0).fit(image)
    for mu in (0.9, 0.99):
        fixed = GSMCascade(mu=mu, shape=shape, random_state=0).fit(image)
        assert learned.score(image) > fixed.score(image) - 1e-3


@pytest.mark.parametrize("thinning", [1, 3])
def test_fishers_identity_matches_finite_differences(rng, thinning):
    """The trees have unequal weights, and some nodes are missing."""
    forests = []
    for _ in range(2):
        trees = rng.laplace(size=(12, 21))
        trees[::2, -4:] = np.nan
        forests.append(Forest(trees, rng.uniform(0.2, 5, size=12)))
    loss = Objective(forests, 3, States.grid(0.5, 24), fixed_mu=None, n_jobs=None)
    x = rng.normal(0, 0.03, size=7)
    expected = approx_fprime(x, lambda x: loss(x, thinning)[0], 1e-7)
    assert_allclose(loss(x, thinning)[1], expected, atol=1e-5)


def test_few_passes_are_made_over_all_trees(photos, monkeypatch):
    thinnings, evaluate = [], Objective.__call__

    def counted(loss, x, thinning):
        thinnings.append(thinning)
        return evaluate(loss, x, thinning)

    monkeypatch.setattr(Objective, "__call__", counted)
    assert GSMCascade(random_state=0).fit(photos[:1]).converged_
    assert thinnings.count(1) <= 4
