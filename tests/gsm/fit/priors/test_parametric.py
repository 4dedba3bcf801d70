"""Newton's method on all components at once, against SciPy and against each alone."""

from dataclasses import astuple, dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sklearn_gsm import GammaPrior, NonparametricPrior, Prior, StudentPrior
from sklearn_gsm._gsm.fit.priors import learner_for
from sklearn_gsm._gsm.fit.priors.parametric import TabulatedLearner
from sklearn_gsm._gsm.radial.histogram import Radii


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
    tabulated = TabulatedLearner(specification).fit(radii, None, 1e-10)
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
