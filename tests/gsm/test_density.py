"""One component, under every prior, against closed forms and known parameters."""

from dataclasses import astuple

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from sklearn_gsm import (
    GammaPrior,
    GeneralizedLaplacePrior,
    GSMDensity,
    LogNormalPrior,
    StablePrior,
    StudentPrior,
    WaveletNeighborhoods,
)

PRIORS = [
    "nonparametric",
    "gamma",
    "student",
    "stable",
    "generalized_laplace",
    "lognormal",
    "gaussian",
]
SQUARED_MULTIPLIERS = {
    "gamma": lambda k: stats.gamma(k, scale=1 / k),
    "student": lambda df: stats.invgamma(df / 2, scale=df / 2),
    "lognormal": lambda sigma: stats.lognorm(2 * sigma),
}


def scatter(d):
    return 0.6 ** abs(np.subtract.outer(range(d), range(d))) * 4


def draw(rng, n, d, family=None, parameter=None):
    z2 = (
        SQUARED_MULTIPLIERS[family](parameter).rvs((n, 1), random_state=rng)
        if family
        else 1
    )
    return 3 + np.sqrt(z2) * rng.multivariate_normal(np.zeros(d), scatter(d), n)


def rows_at_all_radii(model, rng, low=-9, high=7):
    """Return rows from very near the location to very far, with their ``r2``."""
    d = model.n_features_in_
    steps = np.logspace(low, high, 41)[:, None] * rng.normal(size=(41, d))
    X = model.location_ + steps
    offsets = X - model.location_
    return X, np.sum(offsets * np.linalg.solve(model.scatter_, offsets.T).T, axis=1)


@pytest.mark.parametrize("d", [1, 2, 11, 200])
@pytest.mark.parametrize("df", [0.5, 3, 1000])
def test_student_is_scipys(rng, d, df):
    model = GSMDensity(StudentPrior(df)).fit(draw(rng, 1000, d, "student", 4))
    X, _ = rows_at_all_radii(model, rng)
    expected = stats.multivariate_t(model.location_, model.scatter_, df).logpdf(X)
    assert_allclose(model.score_samples(X), expected, rtol=0, atol=1e-6)
    assert model.prior_.df == df


@pytest.mark.parametrize("d", [1, 2, 11, 200])
@pytest.mark.parametrize("k", [0.1, 0.5, 1, 5.5, 60])
def test_gamma_is_the_bessel_closed_form(rng, d, k):
    model = GSMDensity.from_parameters(np.zeros(d), scatter(d), GammaPrior(k))
    X, r2 = rows_at_all_radii(model, rng)
    order = k - d / 2
    log_bessel = [mpmath.log(mpmath.besselk(order, x)) for x in np.sqrt(2 * k * r2)]
    expected = (
        np.array(log_bessel, float)
        + order / 2 * np.log(r2 / (2 * k))
        + (np.log(2) + k * np.log(k) - special.gammaln(k))
        - np.linalg.slogdet(2 * np.pi * model.scatter_)[1] / 2
    )
    assert_allclose(model.score_samples(X), expected, rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize("sigma", [0.1, 2])
def test_lognormal_matches_a_dense_quadrature(rng, sigma):
    model = GSMDensity(LogNormalPrior(sigma)).fit(draw(rng, 1000, 3))
    X, r2 = rows_at_all_radii(model, rng, -4, 4)
    s, step = np.linspace(-70, 70, 50_001, retstep=True)
    terms = (
        stats.norm.logpdf(s, scale=2 * sigma) - r2[:, None] / np.exp(s) / 2 - 1.5 * s
    )
    expected = special.logsumexp(terms, axis=1) + np.log(step)
    expected -= np.linalg.slogdet(2 * np.pi * model.scatter_)[1] / 2
    assert_allclose(model.score_samples(X), expected, atol=1e-6)


@pytest.mark.parametrize("d", [1, 11])
def test_nonparametric_is_its_sum_of_gaussians(rng, d):
    model = GSMDensity().fit(draw(rng, 5000, d, "gamma", 2))
    X, _ = rows_at_all_radii(model, rng)
    terms = [
        stats.multivariate_normal(model.location_, np.exp(s) * model.scatter_).logpdf(X)
        for s in model.prior_.log_z2
    ]
    expected = special.logsumexp(terms, b=model.prior_.weights[:, None], axis=0)
    assert_allclose(model.score_samples(X), expected, atol=1e-6)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("n_zeros", [0, 1000])
def test_integrates_to_one_on_the_line(rng, integral, prior, n_zeros):
    X = np.vstack([draw(rng, 3000, 1, "gamma", 0.4) - 3, np.zeros((n_zeros, 1))])
    model = GSMDensity(prior, assume_centered=True).fit(X)
    assert model.spike_weight_ == pytest.approx(n_zeros / len(X))
    assert integral(model.score_samples, smallest=1e-30) == pytest.approx(1, abs=1e-6)


def test_a_density_with_mass_below_float_resolution_integrates_to_one(rng, integral):
    X = draw(rng, 3000, 1, "gamma", 0.4) - 3
    model = GSMDensity(GammaPrior(0.02), assume_centered=True).fit(X)
    total = integral(model.score_samples, smallest=1e-30, n=400_001)
    assert total == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("prior", PRIORS)
def test_integrates_to_one_on_wavelet_rows(crops, rng, prior):
    model = GSMDensity(prior).fit(WaveletNeighborhoods().fit_transform(crops))
    root = np.linalg.cholesky(model.scatter_)
    r = np.logspace(-12, 12, 20_001)
    X = model.location_ + np.outer(
        r, root @ stats.uniform_direction(12).rvs(random_state=rng)
    )
    shell = 2 * np.pi**6 / special.gamma(6) * r**12 * np.linalg.det(root)
    total = integrate.trapezoid(np.exp(model.score_samples(X)) * shell, np.log(r))
    assert total == pytest.approx(1, abs=1e-4)


FAMILIES = [
    ("gamma", GammaPrior(0.45)),
    ("gamma", GammaPrior(2)),
    ("student", StudentPrior(0.5)),
    ("student", StudentPrior(5)),
    ("stable", StablePrior(0.7)),
    ("stable", StablePrior(1.8)),
    ("generalized_laplace", GeneralizedLaplacePrior(0.5)),
    ("generalized_laplace", GeneralizedLaplacePrior(1.3)),
    ("lognormal", LogNormalPrior(0.8)),
]


@pytest.mark.parametrize("d", [1, 6])
@pytest.mark.parametrize(("family", "prior"), FAMILIES, ids=str)
def test_known_parameters_are_recovered(d, family, prior):
    truth = GSMDensity.from_parameters(np.full(d, 3), scatter(d), prior)
    X, held_out = np.split(truth.sample(200_000, random_state=0), 2)
    model = GSMDensity(family).fit(X)
    assert astuple(model.prior_)[0] == pytest.approx(astuple(prior)[0], rel=0.06)
    assert_allclose(model.location_, 3, atol=0.03)
    assert_allclose(model.scatter_, scatter(d), atol=0.15)
    assert GSMDensity().fit(X).score(held_out) > truth.score(held_out) - 0.01


def test_student_reaches_scipys_maximum_likelihood(rng):
    x = draw(rng, 2000, 1, "student", 3)
    best = stats.t.logpdf(x, *stats.t.fit(x)).mean()
    assert GSMDensity("student").fit(x).score(x) == pytest.approx(best, abs=1e-5)


def test_gaussian_prior_gives_the_sample_moments(rng):
    X = draw(rng, 2000, 4, "student", 5)
    model = GSMDensity("gaussian").fit(X)
    assert_allclose(model.location_, X.mean(axis=0))
    assert_allclose(model.scatter_, np.cov(X.T, bias=True), rtol=1e-5)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("d", [1, 11, 60])
def test_gaussian_data_lose_nothing(rng, prior, d):
    X, held_out = np.split(draw(rng, 10_000, d), 2)
    gaussian = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True))
    assert (
        GSMDensity(prior).fit(X).score(held_out)
        > gaussian.logpdf(held_out).mean() - 0.005
    )


@pytest.mark.parametrize("d", [1, 11])
@pytest.mark.parametrize(("family", "prior"), FAMILIES, ids=str)
def test_the_default_is_safe_on_300_rows(d, family, prior):
    truth = GSMDensity.from_parameters(np.full(d, 3), scatter(d), prior)
    *samples, held_out = np.split(truth.sample(20_000, random_state=0), [300, 600, 900])
    for X in samples:
        best = GSMDensity(family).fit(X).score(held_out)
        assert GSMDensity().fit(X).score(held_out) > best - 0.05


@pytest.mark.parametrize("d", [1, 11])
def test_an_infinite_peak_does_not_settle_on_a_row(rng, d):
    for _ in range(5):
        X = draw(rng, 100, d, "gamma", 0.4)
        model = GSMDensity("gamma").fit(X)
        nearest = np.sort(np.linalg.norm(X - model.location_, axis=1))
        assert nearest[0] > 1e-3 * nearest[4]
        assert 0.2 < model.prior_.shape < 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("prior", PRIORS[:-1])
def test_iterations_never_lower_the_likelihood(crops, prior):
    X = WaveletNeighborhoods().fit_transform(crops)
    models = [GSMDensity(prior, max_iter=n, tol=0).fit(X) for n in range(1, 8)]
    path = [model.score(X) for model in models]
    if prior == "nonparametric":  # Its smoothing after EM gives up some likelihood.
        objectives = [model._fit.state.objective for model in models]
        assert np.ptp(np.subtract(path, objectives)) < 1e-3
        path = objectives
    assert np.diff(path).min() > -1e-6
    assert path[-1] > path[0]


def test_the_spike_is_the_same_for_every_prior(rng):
    X = np.vstack([draw(rng, 700, 3, "student", 5) - 3, rng.normal(0, 1e-14, (300, 3))])
    at_zero = [GSMDensity(prior).fit(X).score(np.zeros((1, 3))) for prior in PRIORS]
    assert_allclose(at_zero, at_zero[0], atol=1e-4)


def test_a_duplicated_column_leaves_the_prior_as_it_was(rng):
    X = draw(rng, 5000, 3, "student", 4)
    models = [GSMDensity("student").fit(data) for data in (X, np.c_[X, X.sum(axis=1)])]
    assert models[1].prior_.df == pytest.approx(models[0].prior_.df, rel=1e-2)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_mostly_zero_column_leaves_the_density_of_the_others(rng, prior):
    X = draw(rng, 2000, 3, "student", 4) - 3
    X[100:, 1] = 0
    model, others = GSMDensity(prior).fit(X), X[:, ::2]
    assert np.isfinite(model.score_samples(X)).all()
    alone = GSMDensity(prior).fit(others).score(others)
    assert model.marginal([0, 2]).score(others) > alone - 0.05


@pytest.mark.parametrize("prior", PRIORS)
def test_samples_follow_the_density(rng, prior):
    model = GSMDensity(prior, random_state=0).fit(draw(rng, 3000, 1, "student", 3))
    grid = model.location_[0] + np.sinh(np.linspace(-14, 14, 100_000))
    density = np.exp(model.score_samples(grid[:, None]))
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    test = stats.kstest(model.sample(20_000)[:, 0], lambda x: np.interp(x, grid, cdf))
    assert test.pvalue > 0.01


def test_samples_have_the_scatter_and_the_spike(rng):
    X = np.vstack([draw(rng, 7000, 3), np.zeros((3000, 3))])
    samples = GSMDensity("gaussian", random_state=0).fit(X).sample(100_000)
    is_zero = ~samples.any(axis=1)
    assert is_zero.mean() == pytest.approx(0.3, abs=0.01)
    assert_allclose(np.cov(samples[~is_zero].T), np.cov(X[:7000].T), atol=0.08)


@pytest.mark.parametrize(("n_copies", "largest_p"), [(4, 0.003), (15, 0.02)])
def test_a_rare_repeated_sentinel_stays_an_outlier(rng, n_copies, largest_p):
    X = np.vstack([draw(rng, 1500, 3, "student", 4), np.full((n_copies, 3), -9999)])
    assert GSMDensity().fit(X).tail_probability(X[-1:]) < largest_p


@pytest.mark.parametrize("prior", ["nonparametric", "student", "gaussian"])
def test_more_columns_than_rows_still_score_new_rows_well(rng, prior):
    X, held_out = np.split(rng.normal(size=(500, 200)), [50])
    assert (
        GSMDensity(prior).fit(X).score(held_out)
        > 1.2 * stats.norm.logpdf(held_out).sum(axis=1).mean()
    )
