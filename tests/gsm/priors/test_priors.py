"""Every prior's density, tails and samples, against closed forms, SciPy and mpmath."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from sklearn_gsm import (
    GammaPrior,
    GaussianPrior,
    GeneralizedLaplacePrior,
    GSMDensity,
    LogNormalPrior,
    NonparametricPrior,
    Prior,
    StablePrior,
    StudentPrior,
)

PRIORS = [
    GammaPrior(0.7),
    StudentPrior(2.5),
    StablePrior(1.3),
    GeneralizedLaplacePrior(0.8),
    LogNormalPrior(0.6),
    GaussianPrior(),
    NonparametricPrior([-1, 0.5, 3], [3, 2, 1]),
    stats.lognorm(0.5),
]
X_LINE = np.logspace(-16, 8, 97)


def standard(prior, d=1, variance=1):
    return GSMDensity.from_parameters(np.zeros(d), variance * np.eye(d), prior)


def along_an_axis(radii, d):
    return np.outer(radii, np.eye(d)[0])


@pytest.mark.parametrize(
    ("prior", "variance", "reference"),
    [
        (GammaPrior(1), 2, stats.laplace()),
        (GeneralizedLaplacePrior(1), 1, stats.gennorm(1)),
        (GeneralizedLaplacePrior(0.3), 1, stats.gennorm(0.3, scale=0.3 ** (1 / 0.3))),
        (GeneralizedLaplacePrior(1.7), 1, stats.gennorm(1.7, scale=1.7 ** (1 / 1.7))),
        (GeneralizedLaplacePrior(2), 1, stats.norm()),
        (StudentPrior(1), 1, stats.cauchy()),
        (StudentPrior(0.5), 1, stats.t(0.5)),
        (StudentPrior(1e12), 1, stats.t(1e12)),
        (StablePrior(1), 2, stats.cauchy()),
        (StablePrior(2), 1, stats.norm()),
    ],
    ids=lambda value: repr(value) if isinstance(value, Prior) else "",
)
def test_one_column_matches_scipy(prior, variance, reference):
    model, x = standard(prior, 1, variance), X_LINE[:, None]
    if reference.dist.name == "laplace":  # SciPy's logpdf underflows in this tail.
        expected = -X_LINE - np.log(2)
    else:
        expected = reference.logpdf(X_LINE)
    assert_allclose(model.score_samples(-x), expected, rtol=1e-8, atol=1e-6)
    assert_allclose(model.cdf(x), reference.cdf(x), atol=1e-7)
    assert_allclose(model.sf(x), reference.sf(x), rtol=1e-5, atol=1e-300)
    assert_allclose(
        model.tail_probability(x), 2 * reference.sf(X_LINE), rtol=1e-5, atol=1e-300
    )
    levels = np.array([[0, 1e-9, 1e-5, 0.3, 0.5, 0.9, 1 - 1e-9, 1]]).T
    assert_allclose(model.ppf(levels), reference.ppf(levels), rtol=1e-5, atol=1e-7)


def test_far_quantiles_of_the_cauchy_distribution_are_accurate():
    levels = np.array([[1e-12], [1e-30], [1e-100]])
    assert_allclose(
        standard(StudentPrior(1)).ppf(levels), -1 / (np.pi * levels), rtol=1e-5
    )


@pytest.mark.parametrize("d", [2, 11, 200])
def test_stable_of_index_one_is_the_multivariate_cauchy(d):
    X = along_an_axis(X_LINE, d)
    expected = stats.multivariate_t(shape=np.eye(d), df=1).logpdf(X)
    assert_allclose(
        standard(StablePrior(1), d, 2).score_samples(X), expected, rtol=0, atol=1e-6
    )


@pytest.mark.parametrize("alpha", [0.3, 0.8, 1.01, 1.5, 1.9, 1.999])
def test_stable_is_the_fourier_inverse_of_its_characteristic_function(alpha):
    def log_density(x):
        # Along a ray into the complex plane, the integrand hardly oscillates.
        turn = mpmath.expjpi(mpmath.mpf(1) / 8)
        cuts = [0, *(mpmath.mpf(4) ** k / (1 + x) for k in range(-2, 14))]
        value = mpmath.quad(
            lambda t: mpmath.exp(1j * x * t * turn - (t * turn) ** alpha), cuts
        )
        return float(mpmath.log((value * turn).real / mpmath.pi))

    x = [0, 0.01, 1, 4, 7, 30, 1e6]
    with mpmath.workdps(22):
        expected = list(map(log_density, x))
    model = standard(StablePrior(alpha), 1, 2)
    assert_allclose(model.score_samples(np.c_[x]), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("d", [2, 200])
@pytest.mark.parametrize("p", [0.2, 1, 1.9])
def test_generalized_laplace_has_gamma_distributed_powers_of_its_radius(d, p):
    reference = stats.gengamma(d / p, p, scale=np.sqrt(d) * (p / d) ** (1 / p))
    r = reference.ppf([1e-6, 0.1, 0.5, 0.9, 1 - 1e-9])
    log_area = np.log(2) + d / 2 * np.log(np.pi) - special.gammaln(d / 2)
    model, X = standard(GeneralizedLaplacePrior(p), d), along_an_axis(r, d)
    expected = reference.logpdf(r) - log_area - (d - 1) * np.log(r)
    assert_allclose(model.score_samples(X), expected, rtol=0, atol=1e-6)
    assert_allclose(model.tail_probability(X), reference.sf(r), rtol=1e-5)


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_a_marginal_is_the_integral_of_the_joint(prior):
    model = GSMDensity.from_parameters([1, -2], [[2, 1], [1, 3]], prior)
    others = 1 + np.sinh(np.linspace(-25, 25, 50_001))
    for x in (-2.5, 0, 40):
        joint = model.score_samples(np.c_[others, np.full_like(others, x)])
        total = integrate.trapezoid(np.exp(joint - joint.max()), others)
        expected = np.log(total) + joint.max()
        assert model.marginal([1]).score([[x]]) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_samples_follow_the_cdf_the_tails_and_the_characteristic_function(prior):
    model = GSMDensity.from_parameters([1, -2, 0], np.eye(3) + 1, prior)
    X = model.sample(50_000, random_state=0)
    for uniform in (*model.cdf(X).T, model.tail_probability(X)):
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    T = np.array([[0, 0, 0], [0.1, 0, 0], [0.5, -0.3, 0.2], [2, 0, -1]])
    empirical = np.exp(1j * X @ T.T).mean(axis=0)
    assert_allclose(model.characteristic_function(T), empirical, atol=0.012)


def test_characteristic_functions_match_their_closed_forms():
    t = np.array([0, 0.01, 0.5, 3, 10])
    for prior, variance, expected in [
        (GammaPrior(0.5), 1, (1 + t**2) ** -0.5),
        (StablePrior(0.7), 2, np.exp(-(t**0.7))),
        (StudentPrior(3), 1 / 3, (1 + t) * np.exp(-t)),
        (GeneralizedLaplacePrior(1), 1, 1 / (1 + t**2)),
    ]:
        actual = standard(prior, 1, variance).characteristic_function(t[:, None])
        assert_allclose(actual, expected, rtol=1e-7)


@pytest.mark.parametrize("d", [1, 5, 200])
def test_multipliers_of_a_student_follow_its_inverse_gamma_posterior(d):
    r, df = np.logspace(-3, 7, 11), 3
    model, X = standard(StudentPrior(df), d), along_an_axis(r, d)
    mean = np.sqrt((df + r**2) / 2) * special.poch((df + d) / 2, -0.5)
    assert_allclose(model.multipliers(X), mean, rtol=1e-6)
    assert_allclose(model.multipliers(X, "ml"), r / np.sqrt(d))


@pytest.mark.parametrize("d", [1, 4])
def test_posterior_multipliers_of_a_gamma_match_quadrature(d):
    r, s = np.array([0.01, 1, 30]), np.linspace(-40, 10, 20_001)
    logs = 0.7 * (s - np.exp(s)) - d * s / 2 - np.outer(r**2, np.exp(-s)) / 2
    expected = special.softmax(logs, axis=1) @ np.exp(s / 2)
    actual = standard(GammaPrior(0.7), d).multipliers(along_an_axis(r, d))
    assert_allclose(actual, expected, rtol=1e-6)


@dataclass(frozen=True)
class TwoScales(Prior):
    """Two narrow peaks of ``log z**2``, at 0 and at ``gap``."""

    gap: float | None = None
    odds: float | None = None

    def log_pdf(self, log_z2):
        far = np.log(self.odds) - 8 * (log_z2 - self.gap) ** 2
        return np.logaddexp(-8 * log_z2**2, far)


def test_a_users_prior_with_two_peaks_and_two_parameters_is_learned(rng):
    log_z2 = rng.normal(4 * (rng.random((50_000, 1)) < 0.2), 0.25)
    model = GSMDensity(TwoScales()).fit(
        np.exp(log_z2 / 2) * rng.normal(size=(50_000, 4))
    )
    assert_allclose([model.prior_.gap, model.prior_.odds], [4, 0.25], rtol=0.04)
    assert_allclose(model.scatter_, np.eye(4), atol=0.03)


@pytest.mark.parametrize("d", [1, 200])
def test_a_scipy_distribution_of_z_is_the_same_as_the_built_in_prior(rng, d):
    X = standard(LogNormalPrior(0.5), d).sample(2000, random_state=0)
    from_scipy = GSMDensity(stats.lognorm(0.5)).fit(X)
    built_in = GSMDensity(LogNormalPrior(0.5)).fit(X)
    assert_allclose(from_scipy.score_samples(X), built_in.score_samples(X), atol=1e-4)


def test_a_fitted_prior_can_be_held_fixed_in_another_fit():
    X = standard(StudentPrior(3), 2).sample(2000, random_state=0)
    first = GSMDensity().fit(X)
    second = GSMDensity(first.prior_).fit(10 * X)
    assert_allclose(second.prior_.weights, first.prior_.weights)
    assert_allclose(second.scatter_, 100 * first.scatter_, rtol=0.03, atol=0.5)


def test_an_invalid_prior_is_refused_and_the_parameter_named(rng):
    X = rng.random((9, 2))
    with pytest.raises(ValueError, match=r"prior must be one of.*student"):
        GSMDensity("t").fit(X)
    with pytest.raises(ValueError, match="positive z"):
        GSMDensity(stats.norm()).fit(X)
    with pytest.raises(ValueError, match="df must be a positive number"):
        StudentPrior(0)
    with pytest.raises(ValueError, match="alpha must be at most 2"):
        StablePrior(2.1)
    with pytest.raises(ValueError, match="log_z2 must increase"):
        NonparametricPrior([1, 0], [1, 1])
    with pytest.raises(ValueError, match="weights must have a positive number"):
        NonparametricPrior([0, 1], [1, 0])
    with pytest.raises(ValueError, match="n_features"):
        GeneralizedLaplacePrior(1, n_features=-2)
    with pytest.raises(ValueError, match="prior needs its parameters"):
        GSMDensity(stats.gamma).fit(X)


@pytest.mark.parametrize(
    "reference", [stats.pareto(8), stats.uniform(0.5, 1)], ids=["pareto", "uniform"]
)
def test_a_distribution_with_bounded_support_matches_quadrature(reference):
    for x in (0, 3, 10):
        expected = reference.expect(lambda z, x=x: stats.norm.pdf(x, scale=z), epsabs=0)
        assert standard(reference).score([[x]]) == pytest.approx(
            np.log(expected), abs=1e-6
        )


def test_only_the_fields_that_are_none_count_as_parameters():
    fixed = StudentPrior(2)
    assert StudentPrior().n_parameters(fixed) == 1
    assert fixed.n_parameters(fixed) == len(fixed.to_unconstrained(fixed)) == 0


def test_coordinates_invert_and_stay_below_the_ceiling():
    specification, fitted = StablePrior(), StablePrior(1.5)
    coordinates = specification.to_unconstrained(fitted)
    restored = specification.from_unconstrained(fitted, coordinates)
    assert restored.alpha == pytest.approx(1.5)
    assert specification.from_unconstrained(fitted, np.array([50.0])).alpha <= 2
