"""Portfolios and their expected shortfall, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.special import gamma

import sklearn_gsm as gsm
from sklearn_gsm import GSMDensity, MonotoneCDFDensity

LEVELS = np.array([1e-100, 1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
SCATTER = np.array([[4, 1, 0], [1, 2, -1], [0, -1, 3]])


def both_shortfalls(model, q):
    """Return the results of a model of one column, and of its conditional form."""
    conditional = model.predict_distribution([[np.nan]])
    return [each.expected_shortfall(q[:, None])[:, 0] for each in (model, conditional)]


@pytest.fixture(scope="module")
def mixture():
    return GSMDensity.from_parameters(
        [[0, 1, 2], [-30, 0, 5]],
        [SCATTER, np.eye(3)],
        [gsm.StudentPrior(3), gsm.GammaPrior(0.7)],
        [0.8, 0.2],
        spike_weight=0.3,
        spike_location=[-1, 0, 0],
    )


@pytest.mark.parametrize("df", [1.02, 2.5, 30])
def test_students_shortfall_has_its_closed_form(df):
    model = GSMDensity.from_parameters([3], [[4]], gsm.StudentPrior(df))
    t = model.ppf(LEVELS[:, None])[:, 0] / 2 - 1.5
    expected = 3 - 2 * stats.t.pdf(t, df) * (df + t**2) / (df - 1) / LEVELS
    for found in both_shortfalls(model, LEVELS):
        assert_allclose(found, expected, rtol=1e-6)


def test_gaussian_and_laplace_shortfalls_have_their_closed_forms():
    gaussian = GSMDensity.from_parameters([0], [[1]], gsm.GaussianPrior())
    for found in both_shortfalls(gaussian, LEVELS):
        expected = -stats.norm.pdf(stats.norm.ppf(LEVELS)) / LEVELS
        assert_allclose(found, expected, rtol=1e-7, atol=1e-8)
    laplace, q = GSMDensity.from_parameters([0], [[1]], gsm.GammaPrior(1)), LEVELS[:5]
    scale = laplace.ppf(0.25) / np.log(0.5)
    for found in both_shortfalls(laplace, q):
        assert_allclose(found, scale * (np.log(2 * q) - 1), rtol=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        gsm.StudentPrior(1),
        gsm.StudentPrior(0.5),
        gsm.StablePrior(1),
        gsm.StablePrior(0.8),
    ],
    ids=repr,
)
def test_a_rare_component_without_a_mean_makes_it_infinite(prior):
    priors = [gsm.GaussianPrior(), prior]
    model = GSMDensity.from_parameters([[0], [9]], [[[1]]] * 2, priors, [1, 1e-6])
    assert_array_equal(both_shortfalls(model, np.array([0, 0.01, 0.9, 1])), -np.inf)


def test_a_stable_law_has_its_mean_absolute_value():
    model = GSMDensity.from_parameters([0], [[2]], gsm.StablePrior(1.25))
    expected = -2 / np.pi * gamma(1 - 1 / 1.25)
    assert_allclose(both_shortfalls(model, np.array([0.5])), expected, rtol=1e-5)


def test_a_portfolio_of_a_mixture_with_a_spike_agrees_with_draws(mixture):
    weights, q = np.array([1, -2, 0.5]), np.array([0.05, 0.3, 0.6, 0.9, 1])
    portfolio, draws = mixture.project(weights), mixture.sample(400_000, 0) @ weights
    assert portfolio.ppf(0.6) == pytest.approx(-1)  # This level lies in the spike.
    means = np.cumsum(np.sort(draws)) / np.arange(1, len(draws) + 1)
    marginal, conditional = both_shortfalls(portfolio, q)
    assert_allclose(marginal, means[(q * len(draws)).astype(int) - 1], rtol=0.01)
    assert_allclose(marginal, conditional, rtol=1e-7)
    assert marginal[-1] == pytest.approx(0.7 * (0.8 * -1 + 0.2 * -27.5) + 0.3 * -1)


def test_a_projection_has_the_characteristic_function_of_its_weights(mixture):
    weights, T = np.array([[1, 0], [-2, 1], [0.5, 3]]), np.array([[0.1, 0.3], [1, 0]])
    assert_allclose(
        mixture.project(weights).characteristic_function(T),
        mixture.characteristic_function(T @ weights.T),
    )


def test_a_portfolio_takes_a_list_of_levels():
    model = GSMDensity.from_parameters([0, 1, 2], SCATTER, gsm.StudentPrior(3))
    portfolio, levels = model.project(np.ones(3)), [0.01, 0.05]
    for method in portfolio.ppf, portfolio.expected_shortfall:
        assert_allclose(method(levels), [method(level) for level in levels])


def test_a_conditional_shortfall_agrees_with_quadrature_of_the_density(mixture):
    distribution = mixture.predict_distribution([[np.nan, 1, 2], [np.nan, 9, np.nan]])
    x = distribution.ppf(0.2) - np.sinh(np.linspace(12, 0, 20_001))[:, None]
    expected = integrate.simpson(x * distribution.pdf(x), x=x, axis=0) / 0.2
    assert_allclose(distribution.expected_shortfall(0.2), expected, rtol=1e-4)


def test_a_monotone_cdf_agrees_with_quadrature_and_takes_a_number(rng):
    X = np.c_[
        rng.gamma(3, size=2000), rng.normal(size=2000) + 9 * (rng.random(2000) < 0.1)
    ]
    model = MonotoneCDFDensity().fit(X)
    expected, _ = integrate.quad_vec(model.ppf, 0, 0.95, epsabs=1e-5, epsrel=0)
    assert_allclose(model.expected_shortfall(0.95), expected / 0.95, rtol=1e-5)
    assert_allclose(model.expected_shortfall(1), X.mean(axis=0), atol=0.05)
    assert_array_equal(model.ppf(0.2), model.ppf([[0.2, 0.2]])[0])
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        model.expected_shortfall(95)


def test_weights_are_matched_to_the_names_of_the_columns(rng):
    model = GSMDensity("student").fit(
        pd.DataFrame(rng.normal(size=(99, 3)), columns=[*"abc"])
    )
    expected = model.project([2, 0, -1]).ppf(0.01)
    for weights in (
        {"c": -1, "a": 2},
        pd.Series({"c": -1, "a": 2}),
        pd.Series([2, 0, -1]),
    ):
        assert_array_equal(model.project(weights).ppf(0.01), expected)
    for wrong in [1, 2], [0, 0, 0], [1, np.nan, 1], np.ones((3, 2)), {"d": 1}, 1:
        with pytest.raises(ValueError, match="weights"):
            model.project(wrong)
