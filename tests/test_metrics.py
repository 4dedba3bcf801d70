"""ΔH/H agrees with its definition, and ``fit_histogram`` minimizes it."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import (
    GammaPrior,
    GSMDensity,
    MonotoneCDFDensity,
    WaveletNeighborhoods,
    fit_histogram,
)
from sklearn_gsm.metrics import bin_masses, histogram_divergence


def masses_from_cdf(model, edges):
    """Take differences of the CDF or of the survival function, whichever is smaller."""
    from_below, from_above = np.diff(model.cdf(edges)), -np.diff(model.sf(edges))
    return np.where(edges[1:] < model.median(), from_below, from_above)


def divergence_by_definition(counts, masses):
    p, q = counts[counts > 0] / counts.sum(), masses[counts > 0]
    return np.sum(p * np.log(p / q)) / stats.entropy(p)


@pytest.mark.parametrize("model", [stats.t(3), stats.laplace(), stats.dgamma(0.4)])
@pytest.mark.parametrize("bins", [16, 256])
def test_matches_differences_of_the_cdf(rng, model, bins):
    x = rng.laplace(size=20_000)
    counts, edges = np.histogram(x, bins)
    expected = divergence_by_definition(counts, masses_from_cdf(model, edges))
    assert histogram_divergence(x, model, bins) == pytest.approx(expected, rel=1e-4)


def test_two_columns_match_a_product_of_cdfs(rng):
    X = rng.laplace(size=(20_000, 2)) * [1, 3]
    model = GaussianMixture(covariance_type="diag").fit(X)
    counts, *edges = np.histogram2d(*X.T, 64)
    marginals = map(stats.norm, model.means_[0], np.sqrt(model.covariances_[0]))
    masses = np.outer(*map(masses_from_cdf, marginals, edges))
    expected = divergence_by_definition(counts, masses)
    assert histogram_divergence(X, model, 64) == pytest.approx(expected, rel=1e-4)


def test_bins_whose_mass_underflows_still_count(rng):
    x = np.r_[rng.normal(size=9999), -60]
    counts, edges = np.histogram(x, 256)
    log_cdf = stats.norm.logcdf(edges)
    log_q = log_cdf[1:] + np.log(-np.expm1(-np.diff(log_cdf)))
    p = counts[counts > 0] / 10_000
    expected = p @ (np.log(p) - log_q[counts > 0]) / stats.entropy(p)
    assert histogram_divergence(x, stats.norm()) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model", [GSMDensity(GammaPrior(1)), MonotoneCDFDensity()], ids=repr
)
def test_a_spike_is_counted(rng, model):
    X = np.r_[rng.laplace(size=70_000), np.zeros(30_000)][:, None] + 5
    assert 0 < histogram_divergence(X, model.fit(X)) < 1e-3


def test_bin_masses_find_a_spike_away_from_the_center(rng):
    X = np.r_[rng.laplace(size=4500), np.full(500, 3.3)][:, None]
    model = GSMDensity(GammaPrior(1)).fit(X)
    edges = np.linspace(-8, 8, 17)
    expected = np.diff(model.cdf(edges[:, None])[:, 0])
    assert bin_masses(model, [edges]) == pytest.approx(expected, rel=1e-4)


def test_a_data_frame_causes_no_warning_about_feature_names(rng):
    frame = pd.DataFrame({"center": rng.laplace(size=1000)})
    plain = histogram_divergence(frame.values, GSMDensity().fit(frame.values))
    assert histogram_divergence(frame, GSMDensity().fit(frame)) == pytest.approx(plain)


def test_errors_name_the_cause(rng):
    X = rng.normal(size=(100, 3))
    with pytest.raises(ValueError, match="1 or 2 columns"):
        histogram_divergence(X, stats.norm())
    with pytest.raises(ValueError, match="fitted to 3"):
        histogram_divergence(X[:, 0], GSMDensity().fit(X))
    with pytest.raises(ValueError, match="constant"):
        histogram_divergence(np.ones(9), stats.norm())
    with pytest.raises(ValueError, match="fitted to 2"):
        histogram_divergence(X[:, 0], stats.multivariate_normal([0, 0]))
    with pytest.raises(ValueError, match="Pipeline"):
        histogram_divergence(X[:, 0], make_pipeline(StandardScaler(), GSMDensity()))


def test_few_bins_resolve_a_narrow_ridge(rng):
    model = stats.multivariate_normal(cov=[[1, 0.999], [0.999, 1]])
    assert 0 < histogram_divergence(model.rvs(200_000, rng), model, bins=32) < 2e-4


def test_a_histogram_fit_has_the_least_divergence(photos):
    x = WaveletNeighborhoods(level=2, neighborhood="center").fit_transform(photos[2:3])
    counts, edges = np.histogram(x, 64)
    best = optimize.minimize_scalar(
        lambda s: -counts @ np.log(np.diff(stats.laplace.cdf(edges, scale=s))),
        bounds=(x.std() / 2, x.std()),
    )
    laplace = fit_histogram(x, GammaPrior(1), 64)
    assert laplace.scatter_[0, 0] == pytest.approx(2 * best.x**2, rel=1e-3)
    ml_fit = GSMDensity("gamma", assume_centered=True).fit(x)
    assert histogram_divergence(x, fit_histogram(x)) < histogram_divergence(x, ml_fit)


def test_a_histogram_fit_recovers_the_shape_from_rounded_values(rng):
    model = fit_histogram(rng.laplace(0, 3, 50_000).round())
    assert model.prior_.shape == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("step", [1, 0.25])
@pytest.mark.parametrize("n_values", [1, 2])
def test_the_masses_of_counts_are_their_probabilities(rng, step, n_values):
    model = MonotoneCDFDensity().fit(step * rng.poisson(0.5, (20_000, 1)))
    edges = np.arange(-0.5, 4, n_values)
    expected = np.diff(stats.poisson(0.5).cdf(edges))
    assert bin_masses(model, [step * edges]) == pytest.approx(expected, abs=0.015)
