"""The weights of the default prior: their maximum, their smoothing and their bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_gsm import NonparametricPrior
from sklearn_gsm._gsm.fit.nonparametric import _Grid
from sklearn_gsm._gsm.fit.priors import Radii
from sklearn_gsm._gsm.fit.stages import learner_for

LEARNER = learner_for(NonparametricPrior(), 10)


@pytest.fixture
def r2(rng):
    """Radii of a Gaussian, of a smooth prior and of a prior with two atoms."""
    z2 = [np.ones(2000), rng.lognormal(0, 3, 2000), rng.choice([1, 100], 2000)]
    return z2 * rng.chisquare(10, (3, 2000))


def radii_of(r2):
    return Radii.of(np.log(r2), np.ones(r2.shape), 10)


def finish(r2, bounds=np.inf):
    return LEARNER.smooth(radii_of(r2), np.full(len(r2), bounds))


def test_momentum_reaches_the_likelihood_that_plain_em_converges_to(r2):
    grid = _Grid(radii_of(r2), 0.25)
    floor = grid.pseudo_weights @ grid.likelihoods.T
    start = weights = grid.starting_weights()
    for _ in range(3000):
        weights = weights * (2000 / 2003) / weights.sum(axis=1, keepdims=True)
        densities = weights @ grid.likelihoods.T + floor
        weights = weights * ((grid.counts / densities) @ grid.likelihoods)
    _, found = grid.run_em(grid.likelihoods, start, 0)
    gaps = np.vecdot(grid.counts, np.log(densities / found))
    assert (gaps < 0.1).all()


def test_the_table_of_all_priors_agrees_with_the_quadrature_of_each(r2):
    priors, _ = LEARNER.fit(radii_of(r2), [], 1e-6)
    log_densities, weights = LEARNER.radial(priors)(r2, 10, None)
    for k, prior in enumerate(priors):
        exact = prior.radial(np.log(r2[k]), 10)
        assert_allclose(log_densities[k], exact.log_density, atol=1e-3)
        assert_allclose(np.log(weights[k]), exact.log_precision, atol=1e-2)


def test_kernels_stay_wide_for_a_smooth_prior_and_narrow_for_a_gaussian(r2):
    gaussian, smooth, atoms = finish(r2).priors
    assert gaussian.weights.max() > 0.8
    assert smooth.dof < 15
    assert np.abs(np.diff(smooth.weights, 2)).max() < 0.1 * smooth.weights.max()
    assert np.sort(atoms.weights)[-6:].sum() > 0.97


def test_a_component_gets_the_prior_that_it_would_get_alone(r2):
    together = finish(r2)
    for k, row in enumerate(r2):
        [alone], [log_scale] = finish(row[None])
        assert log_scale == pytest.approx(together.log_scales[k])
        scores = [
            prior.radial(np.log(row) - log_scale, 10).log_density.mean()
            for prior in (alone, together.priors[k])
        ]
        assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_a_bound_on_the_variance_thins_only_the_largest_radii(r2):
    r2 = r2[:1].copy()
    r2[0, :40] *= 1e6
    for bound, expected in [(np.inf, 2e4), (2, 2)]:
        [prior], [log_scale] = finish(r2, bound)
        variances = np.exp(prior.log_z2 + log_scale)
        is_reached = variances < 1e7  # The pseudo-observations' tail lies beyond.
        mean = prior.weights[is_reached] @ variances[is_reached]
        assert mean == pytest.approx(expected, rel=0.3)
        assert np.exp(log_scale) == pytest.approx(1, abs=0.05)


def test_priors_are_equal_if_their_grids_and_proportions_are():
    prior = NonparametricPrior([0, 1], [1, 3])
    assert prior == NonparametricPrior([0, 1], [2, 6])
    assert prior != NonparametricPrior([0, 1], [3, 1])
    assert prior != NonparametricPrior([0, 2], [1, 3])
    assert prior != NonparametricPrior() == NonparametricPrior()
