"""The integral over the multiplier, and its nodes, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_gsm import GammaPrior, StudentPrior
from sklearn_gsm._gsm.quadrature import (
    LOG_R2_MAX,
    LOG_R2_MIN,
    gsm_integral,
    integrate_nodes,
    integrate_peaks,
    log_gaussian,
    nodes_at_peaks,
    to_log_r2,
)

Z2, WEIGHTS = np.array([0.25, 1, 9]), np.array([0.2, 0.5, 0.3])


@pytest.mark.parametrize("d", [1, 3, 50])
def test_the_integral_over_three_nodes_is_a_mixture_of_three_gaussians(rng, d):
    X = rng.normal(size=(20, d)) * np.logspace(-3, 2, 20)[:, None]
    log_r2 = np.log(np.sum(X**2, axis=1))
    gaussians = [stats.multivariate_normal(np.zeros(d), z2) for z2 in Z2]
    log_likelihoods = np.transpose([gaussian.logpdf(X) for gaussian in gaussians])
    log_joint = log_likelihoods + np.log(WEIGHTS)
    posterior = special.softmax(log_joint, axis=1)

    radial = gsm_integral(log_r2, np.log(Z2), np.log(WEIGHTS), d)
    assert_allclose(radial.log_density, special.logsumexp(log_joint, axis=1))
    assert_allclose(np.exp(radial.log_precision), posterior @ (1 / Z2))
    assert_allclose(log_gaussian(log_r2[:, None], np.log(Z2), d), log_likelihoods)


def test_each_radius_can_have_its_own_nodes():
    r2, z2 = np.array([1.0, 8.0]), np.array([[2.0], [5.0]])
    radial = gsm_integral(np.log(r2), np.log(z2), np.zeros((2, 1)), 1)
    expected = stats.norm.logpdf(np.sqrt(r2), scale=np.sqrt(z2[:, 0]))
    assert_allclose(radial.log_density, expected)


def test_zero_and_infinite_radii_are_clipped_and_have_finite_log_densities():
    log_r2 = to_log_r2(np.array([0, 1, np.inf]))
    assert_allclose(log_r2, [LOG_R2_MIN, 0, LOG_R2_MAX])
    assert np.isfinite(gsm_integral(log_r2, np.log(Z2), np.log(WEIGHTS), 2)).all()


@pytest.mark.parametrize("d", [1, 4, 200])
def test_the_nodes_of_a_student_prior_give_the_student_density_and_weight(d):
    r2, df = np.logspace(-10, 30, 600), 3  # These radii fill more than two chunks.
    radial = integrate_nodes(np.log(r2), *StudentPrior(df).nodes(d), d)
    X = np.outer(np.sqrt(r2), np.eye(d)[0])
    expected = stats.multivariate_t(shape=np.eye(d), df=df).logpdf(X)
    assert_allclose(radial.log_density, expected, rtol=0, atol=1e-9)
    assert_allclose(np.exp(radial.log_precision), (df + d) / (df + r2), rtol=1e-9)


def test_a_node_that_matters_only_to_the_em_weight_is_kept():
    # The first node has 1e-20 of the posterior, but a z**-2 of 1e30.
    z2, weights = np.array([1e-30, 0.5, 1]), np.array([1e-35, 1e-35, 1])
    radial = integrate_nodes(np.array([-80.0]), np.log(z2), np.log(weights), 1)
    assert_allclose(np.exp(radial.log_precision), 1e10, rtol=1e-4)


@pytest.mark.parametrize("d", [1, 2, 11])
@pytest.mark.parametrize("k", [0.3, 1, 20])
def test_a_gamma_density_gives_the_bessel_function_of_the_variance_gamma(k, d):
    r2 = np.logspace(-12, 8, 41)
    order, x = k - d / 2, np.sqrt(2 * k * r2)
    log_constant = np.log(2 * k**k / special.gamma(k)) - d / 2 * np.log(2 * np.pi)
    log_bessel = np.log(special.kve(order, x)) - x
    expected = log_constant + order / 2 * np.log(r2 / (2 * k)) + log_bessel
    weight = np.sqrt(2 * k / r2) * special.kve(order - 1, x) / special.kve(order, x)

    radial = integrate_peaks(np.log(r2), GammaPrior(k).log_pdf, d)
    assert_allclose(radial.log_density, expected, rtol=0, atol=1e-6)
    # Nodes follow the density's integrand. At small radii the weight's lies lower.
    is_large = r2 > 1e-4
    assert_allclose(np.exp(radial.log_precision[is_large]), weight[is_large], rtol=1e-5)


def test_peaks_of_very_different_widths_are_found_and_integrated():
    means, widths = np.c_[[-7, 0.3, 40]], np.c_[[1e-6, 1e-2, 5]]

    def log_integrand(indices, x):
        return stats.norm.logpdf(x, means[indices], widths[indices])

    low, high = np.full(3, -100.0), np.full(3, 100.0)
    nodes, log_step = nodes_at_peaks(log_integrand, low, high)
    integrals = np.exp(log_integrand(np.arange(3), nodes) + log_step).sum(axis=1)
    assert_allclose(integrals, 1, rtol=1e-8)
