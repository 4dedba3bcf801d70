import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import GammaPrior, GSMDensity, MonotoneCDFDensity
from sklearn_gsm.metrics import histogram_divergence


def bin_masses(law, edges):
    from_below, from_above = np.diff(law.cdf(edges)), -np.diff(law.sf(edges))
    return np.where(edges[1:] < law.median(), from_below, from_above)


def ratio(counts, masses):
    p, q = counts[counts > 0] / counts.sum(), masses[counts > 0]
    return np.sum(p * np.log(p / q)) / stats.entropy(p)


@pytest.mark.parametrize("law", [stats.t(3), stats.laplace(), stats.dgamma(0.4)])
@pytest.mark.parametrize("bins", [16, 256])
def test_matches_differences_of_the_cdf(rng, law, bins):
    x = rng.laplace(size=20_000)
    counts, edges = np.histogram(x, bins)
    expected = ratio(counts, bin_masses(law, edges))
    assert histogram_divergence(x, law, bins) == pytest.approx(expected, rel=1e-4)


def test_two_columns_match_a_product_of_cdfs(rng):
    X = rng.laplace(size=(20_000, 2)) * [1, 3]
    model = GaussianMixture(covariance_type="diag").fit(X)
    counts, *edges = np.histogram2d(*X.T, 64)
    laws = map(stats.norm, model.means_[0], np.sqrt(model.covariances_[0]))
    masses = np.outer(*map(bin_masses, laws, edges))
    assert histogram_divergence(X, model, 64) == pytest.approx(
        ratio(counts, masses), rel=1e-4
    )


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


def test_a_frame_gives_no_warning_about_names(rng):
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
    law = stats.multivariate_normal(cov=[[1, 0.999], [0.999, 1]])
    assert 0 < histogram_divergence(law.rvs(200_000, rng), law, bins=32) < 2e-4
