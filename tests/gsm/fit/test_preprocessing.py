"""Tied values and thin axes, onto which a fit must not collapse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import GSMDensity


@pytest.mark.parametrize(
    "model",
    [GSMDensity(), GSMDensity("student"), GSMDensity(n_components=2, random_state=0)],
    ids=str,
)
@pytest.mark.parametrize("fraction", [0.03, 0.1, 0.4])
@pytest.mark.parametrize("is_amount", [False, True])
def test_a_mostly_zero_column_leaves_the_others_alone(rng, model, fraction, is_amount):
    values = rng.lognormal(3, 1, 5000) if is_amount else 1
    X = np.c_[rng.normal(size=(5000, 3)), values * (rng.random(5000) < fraction)]
    model.fit(X)
    below, above = model.marginal([0, 1, 2]).cdf(1.96 * np.outer([0.88, 1.12], [1] * 3))
    assert below.max() < 0.975 < above.min()
    assert_allclose(model.sample(50_000, 0)[:, :3].std(axis=0), 1, rtol=0.2)
    assert model.tail_probability([[1000, 0, 0, 0]]) < 1e-6


def test_a_flag_that_the_preprocessing_sample_misses_does_no_harm(rng):
    X = np.c_[rng.normal(size=(400_000, 2)), np.zeros(400_000)]
    X[1234, 2] = 1
    model = GSMDensity().fit(X)
    assert_allclose(model.ppf([[0.999] * 3])[0, :2], 3.09, rtol=0.03)
    assert model.scatter_[2, 2] == pytest.approx(1 / 12, rel=0.05)


def test_a_flag_adds_as_much_to_the_score_at_any_number_of_components(rng):
    X = np.c_[rng.standard_t(5, (4000, 3)), rng.random(4000) < 0.02]
    one, two = (GSMDensity("student", n, random_state=0).fit(X) for n in (1, 2))
    assert one.score(X) == pytest.approx(two.score(X), abs=0.3)


@pytest.mark.parametrize("noise", [1e-6, 1e-9])
@pytest.mark.parametrize("n_components", [1, 2])
def test_nearly_equal_columns_keep_their_small_difference(rng, noise, n_components):
    x, error = rng.normal(size=(2, 5000))
    X = np.c_[x, x + noise * error]
    truth = stats.norm.logpdf(x).mean(), stats.norm.logpdf(error).mean() - np.log(noise)
    model = GSMDensity(n_components=n_components, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(sum(truth), abs=0.01)
    assert model.tail_probability([[0, 1000 * noise]]) < 1e-10
    conditional = GSMDensity(conditional=True).fit(X[:, ::-1])
    assert conditional.score(X[:, ::-1]) == pytest.approx(truth[1], abs=0.01)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 1e7)])
def test_floating_point_error_is_not_taken_for_a_small_difference(rng, dtype, offset):
    X = rng.normal(size=(2000, 2))
    exact = np.c_[X, X.sum(axis=1)]
    rounded = (exact + offset).astype(dtype)
    expected = GSMDensity().fit(exact).score(exact)
    assert GSMDensity().fit(rounded).score(rounded) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("fraction", [0.02, 0.1])
def test_zeros_with_floating_point_error_count_as_zeros(rng, fraction):
    others, (a, b) = rng.normal(size=(5000, 3)), rng.lognormal(3, 1, (2, 5000))
    exact = a * (rng.random(5000) < fraction)
    X, computed = np.c_[others, exact], np.c_[others, (a + b + exact) - a - b]
    computed.flags.writeable = False
    expected = GSMDensity().fit(X).score_samples(X)
    assert_allclose(GSMDensity().fit(computed).score_samples(computed), expected, 1e-3)


@pytest.mark.parametrize("code", [-9999, 99_999_999, 1e30])
def test_a_column_beside_a_huge_code_keeps_its_own_scale(rng, code):
    X = rng.normal(size=(3000, 2))
    X[:30, 0] = code
    near_quartiles = stats.norm.ppf(0.75) * np.array([[0.85, 0.85], [1.15, 1.15]])
    below, above = GSMDensity().fit(X).cdf(near_quartiles)
    assert below.max() < 0.75 < above.min()
