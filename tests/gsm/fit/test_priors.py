"""The histogram of radii, and Newton's method on it for all components at once."""

from dataclasses import astuple, dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sklearn_gsm import (
    GammaPrior,
    GaussianPrior,
    NonparametricPrior,
    Prior,
    StudentPrior,
)
from sklearn_gsm._gsm.fit.priors import ParametricLearner, Radii
from sklearn_gsm._gsm.fit.stages import learner_for


def sums(histograms, function):
    return sum(counts @ function(log_r2) for log_r2, counts, _ in histograms)


@pytest.mark.parametrize("d", [1, 200])
def test_each_component_keeps_its_count_its_mean_and_smooth_sums(rng, d):
    log_r2, counts = rng.normal([[0], [3]], 1, (2, 50_000)), rng.random((2, 50_000))
    radii = Radii.of(log_r2, counts, d)
    assert len(radii.histograms[0].log_r2) < 500
    assert_allclose(radii.n_rows, counts.sum(axis=1))
    assert_allclose(sums(radii.histograms, lambda t: t), np.vecdot(counts, log_r2))
    assert_allclose(
        sums(radii.sharpened, np.exp), np.vecdot(counts, np.exp(log_r2)), 1e-5
    )


def test_the_mean_log_density_of_a_student_is_kept(rng):
    log_r2, counts = np.log(5 * rng.f(5, 3, (1, 50_000))), rng.random((1, 50_000))

    def log_density(log_r2):
        return StudentPrior(3).radial(log_r2, 5).log_density

    binned = sums(Radii.of(log_r2, counts, 5).sharpened, log_density)
    assert abs(binned - counts @ log_density(log_r2[0])) < 1e-5 * counts.sum()


def test_a_sum_of_histograms_is_the_histogram_of_all_their_rows(rng):
    log_r2, ones = rng.normal([5] * 500 + [-3] * 500, 2, (3, 1000)), np.ones((3, 500))
    first, second = (Radii.of(half, ones, 3) for half in np.hsplit(log_r2, 2))
    [total] = (first + Radii({}) + second).histograms
    [expected] = Radii.of(log_r2, np.ones((3, 1000)), 3).histograms
    assert_allclose(total.log_r2, expected.log_r2)
    assert_allclose(total.counts, expected.counts, atol=1e-12)


def test_each_component_is_shifted_by_its_own_amount(rng):
    log_r2, changes = rng.normal(size=(2, 500)), np.array([0.37, -20])
    shifted = Radii.of(log_r2, np.ones((2, 500)), 3).shifted(changes)
    means = sums(shifted.histograms, lambda t: t) / 500
    assert_allclose(means, log_r2.mean(axis=1) + changes)


@pytest.mark.parametrize("d", [1, 30])
def test_the_scales_of_gaussian_radii_are_their_variance(d):
    variances, n = np.array([9, 1e-4]), 999
    r2 = np.outer(variances, stats.chi2(d).ppf(np.arange(1, n + 1) / (n + 1)))
    radii = Radii.of(np.log(r2), np.ones((2, n)), d)
    assert_allclose(radii.median_scales(), np.log(variances), atol=0.01)
    # A lone row's place is known only to within its bin.
    assert_allclose(radii.extreme_scales(), [np.log(variances)] * 2, atol=0.07)


def test_the_extreme_value_index_of_a_student_is_its_inverse_df(rng):
    df = np.array([[0.5], [2]])
    radii = Radii.of(np.log(3 * rng.f(3, df, (2, 50_000))), np.ones((2, 50_000)), 3)
    assert_allclose(radii.extreme_value_indices(), 1 / df[:, 0], rtol=0.2)


@dataclass(frozen=True)
class BetaPrimePrior(Prior):
    """A family of two parameters, which set the peak and the tail."""

    a: float | None = None
    b: float | None = None

    def log_pdf(self, log_z2):
        return self.a * log_z2 - (self.a + self.b) * np.logaddexp(0, log_z2)


def radii_of(r2, d):
    r2 = np.atleast_2d(r2)
    return Radii.of(np.log(r2), np.ones(r2.shape), d)


def fit(specification, radii, start=None):
    start = start or [GaussianPrior()] * len(radii.n_rows)
    return learner_for(specification, max(radii.bins)).fit(radii, start, 1e-10)


def test_students_of_one_column_agree_with_scipy(rng):
    df = [0.3, 2, 10]
    x = 7 * rng.standard_t(np.c_[df], (3, 2000))
    priors, log_scales = fit(StudentPrior(), radii_of(x**2, 1))
    for k, values in enumerate(x):
        expected_df, _, scale = stats.t.fit(values, df[k], floc=0, scale=7)
        assert priors[k].df == pytest.approx(expected_df, rel=5e-3)
        assert np.exp(log_scales[k] / 2) == pytest.approx(scale, rel=5e-3)


@pytest.mark.parametrize("specification", [StudentPrior(), StudentPrior(6)])
def test_tables_in_several_dimensions_agree_with_the_closed_form(rng, specification):
    parts = [radii_of(0.01 * d * rng.f(d, [[3], [7]], (2, 500)), d) for d in (2, 9, 40)]
    radii = sum(parts, Radii({}))
    exact = fit(specification, radii)
    tabulated = ParametricLearner(specification).fit(
        radii, [GaussianPrior()] * 2, 1e-10
    )
    assert_allclose(*([p.df for p in f.priors] for f in (tabulated, exact)), rtol=5e-3)
    assert_allclose(tabulated.log_scales, exact.log_scales, atol=5e-3)


@pytest.mark.parametrize("truth", [GammaPrior(0.7), BetaPrimePrior(1.5, 2)], ids=repr)
def test_a_tabulated_family_reaches_the_maximum_of_the_exact_likelihood(truth):
    rng, family = np.random.RandomState(0), type(truth)
    log_r2 = np.log(5 * truth.sample(400, 6, rng) ** 2 * rng.chisquare(6, 400))

    def loss(x):
        radial = family(*np.exp(x[1:])).radial(log_r2 - x[0], 6)
        return 3 * x[0] - radial.log_density.mean()

    best = optimize.minimize(loss, np.log([5, *astuple(truth)]), tol=1e-4)
    [prior], [log_scale] = fit(family(), radii_of(np.exp(log_r2), 6))
    assert loss(np.r_[log_scale, np.log(astuple(prior))]) < best.fun + 1e-4


def test_light_tails_give_the_gaussian_limit(rng):
    x = rng.uniform(-1, 1, 1000)
    [prior], [log_scale] = fit(StudentPrior(), radii_of(x**2, 1))
    assert prior.df == pytest.approx(StudentPrior.bounds[1])
    assert np.exp(log_scale) == pytest.approx(np.mean(x**2), rel=2e-3)


@pytest.mark.parametrize("log_scale", [-60, 200])
def test_a_fit_that_is_continued_from_afar_still_arrives(rng, log_scale):
    radii = radii_of(np.exp(log_scale) * 3 * rng.f(3, 2, 1000), 3)
    near, far = (fit(StudentPrior(), radii, s) for s in (None, [StudentPrior(1e4)]))
    assert far.priors[0].df == pytest.approx(near.priors[0].df, rel=5e-3)
    assert far.log_scales == pytest.approx(near.log_scales, abs=5e-3)


def test_only_the_fields_that_are_none_are_learned():
    radii = radii_of(9 * 3 * stats.f(3, 5).ppf((np.arange(20_000) + 0.5) / 20_000), 3)
    [fitted], [log_scale] = fit(StudentPrior(), radii)
    assert_allclose([fitted.df, np.exp(log_scale)], [5, 9], rtol=2e-3)
    assert fit(StudentPrior(2), radii).priors == [StudentPrior(2)]


@pytest.mark.parametrize(
    "fitted",
    [StudentPrior(3), GammaPrior(2), NonparametricPrior([-1, 0.5, 3], [3, 2, 1])],
    ids=repr,
)
def test_the_gradient_matches_finite_differences(rng, fitted):
    specification = type(fitted)()
    radii = radii_of(np.exp(rng.normal(size=9)), 3) + radii_of(rng.random(7), 2)

    def log_likelihood(coordinates):
        radial = specification.from_unconstrained(fitted, coordinates).radial
        return sum(n[0] @ radial(t, d).log_density for t, n, d in radii.sharpened)

    x = specification.to_unconstrained(fitted)
    steps = 1e-5 * np.eye(len(x))
    expected = [(log_likelihood(x + h) - log_likelihood(x - h)) / 2e-5 for h in steps]
    [gradient] = learner_for(specification, 3).gradient(radii, [fitted])
    # A tabulated family's gradient is that of its interpolation between priors.
    assert_allclose(gradient, expected, rtol=5e-3 if fitted == GammaPrior(2) else 1e-5)
