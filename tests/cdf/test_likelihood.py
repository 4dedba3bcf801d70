"""Bins hold the right rows, and the derivatives of the loss match differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_gsm._cdf.likelihood import (
    Linearization,
    make_bins,
    negative_log_likelihood,
)
from sklearn_gsm._cdf.network import logit_cdf, unpack


@pytest.mark.parametrize("width", [0, 0.3])
def test_the_gradient_matches_finite_differences(rng, width):
    bins = make_bins(np.sort(rng.normal(size=500)), np.ones(500), width, (-4, 5))
    steps = 1e-5 * np.vstack([np.zeros(22), np.eye(22), -np.eye(22)])
    theta = rng.normal(size=22) + steps
    batch = bins._replace(edges=np.tile(bins.edges, (45, 1)))
    local = Linearization(theta, (2, 3), batch)
    loss = negative_log_likelihood(local.logits, batch)
    assert_allclose(local.gradient[0], (loss[1:23] - loss[23:]) / 2e-5, atol=1e-7)


def test_the_curvature_is_the_fisher_information_where_the_fit_is_exact(rng):
    theta = rng.normal(size=22)
    bins = make_bins(np.linspace(-1, 1, 30), np.ones(30), 0)
    bins = bins._replace(edges=bins.edges[:-2])

    def masses(theta):
        return np.diff(special.expit(logit_cdf(unpack(theta, (2, 3)), bins.edges)))

    p = masses(theta)
    dp = np.array([masses(theta + h) - masses(theta - h) for h in 1e-5 * np.eye(22)])
    dp /= 2e-5
    exact = bins._replace(edges=bins.edges[None], proportions=p)
    local = Linearization(theta[None], (2, 3), exact)
    assert negative_log_likelihood(local.logits, exact) == pytest.approx(
        stats.entropy(p)
    )
    assert_allclose(local.curvature[0], dp / p @ dp.T, atol=1e-7)

    # The quadratic term of the logits changes the masses by ``bent``.
    step = 1e-3 * rng.normal(size=22)
    ends = [logit_cdf(unpack(theta + h, (2, 3)), bins.edges) for h in (step, -step)]
    bent = np.diff(special.expit(np.mean(ends, axis=0))) - p
    expected = dp / p @ bent
    error = local.second_order_gradient(step[None])[0] - expected
    assert np.abs(error).max() < 0.01 * np.abs(expected).max()


def test_bins_that_tile_the_line_have_the_proportions_of_a_histogram(rng):
    values, counts = np.sort(rng.normal(size=5000)), rng.uniform(1, 3, 5000)
    bins = make_bins(values, counts, 0)
    # The last bin is the prior's, and the one before it only leads to its lower edge.
    expected = np.histogram(values, bins.edges[:-2], weights=counts)[0] / counts.sum()
    assert_allclose(bins.proportions, np.r_[expected, 0, 0], atol=1e-12)
    below = [counts[values < cut].sum() / counts.sum() for cut in bins.cuts]
    assert_allclose(bins.empirical_cdf, below)


def test_the_bin_of_values_on_a_lattice_is_the_union_of_their_intervals():
    bins = make_bins(0.5 * np.arange(1000), np.ones(1000), 0.5)
    is_occupied = bins.proportions > 0
    lower = bins.edges[bins.lower][is_occupied]
    upper = bins.edges[bins.upper][is_occupied]
    assert len(lower) < 250
    assert_allclose(np.r_[lower, 499.75], np.r_[-0.25, upper])
