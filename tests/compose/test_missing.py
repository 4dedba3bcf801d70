"""A row with missing values gets the density of its observed ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, RobustScaler
from sklearn.utils import get_tags

from sklearn_gsm import GSMDensity, MonotoneCDFDensity, TransformedDensity

LOG = FunctionTransformer(np.log)


@pytest.mark.parametrize(
    "transformer",
    [
        LOG,
        make_pipeline(FunctionTransformer(lambda x: np.log(x), np.exp), RobustScaler()),
        make_column_transformer((make_pipeline(LOG, PCA()), [0, 2]), remainder=LOG),
    ],
    ids=["known", "numerical", "beside a rotation"],
)
def test_the_observed_values_of_a_lognormal_are_lognormal(amounts, rng, transformer):
    X = amounts.copy()
    X[rng.random(len(X)) < 0.3, 1] = np.nan
    model = TransformedDensity(transformer, GSMDensity("gaussian")).fit(X)
    logs, is_missing = np.log(amounts[:, ::2]), np.isnan(X[:, 1])
    normal = stats.multivariate_normal(logs.mean(axis=0), np.cov(logs.T, bias=True))
    expected = normal.logpdf(logs) - logs.sum(axis=1)
    assert_allclose(model.score_samples(X)[is_missing], expected[is_missing], atol=0.01)
    assert model.score([[-1, np.nan, 1]]) == -np.inf


@pytest.mark.parametrize(
    "step",
    [FunctionTransformer(np.sqrt), PowerTransformer("box-cox"), MonotoneCDFDensity()],
    ids=repr,
)
def test_a_truncated_density_has_mass_one_in_its_observed_column(rng, integral, step):
    X = rng.beta([0.6, 0.8], 1, (1000, 2))
    X[rng.random(X.shape) < 0.1] = np.nan
    model = TransformedDensity(step, GSMDensity("student")).fit(X)
    assert get_tags(model).input_tags.allow_nan
    mass = integral(lambda x: model.score_samples(np.c_[x, np.nan * x]), n=8001)
    assert mass == pytest.approx(1, abs=0.004)
    assert model.score([[np.nan, np.nan]]) == pytest.approx(0)


def test_a_constant_column_and_a_spike_are_found_among_missing_values(amounts, rng):
    X = np.c_[np.r_[amounts, np.zeros((500, 3))], np.full(2500, 0.5)]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = TransformedDensity(LOG, GSMDensity("gaussian")).fit(X)
    sample = model.sample(5000, random_state=0)
    assert (sample[:, 3] == 0.5).all()
    assert (sample[:, 0] == 0).mean() == pytest.approx(0.2, abs=0.02)
    assert model.score(np.full((1, 4), np.nan)) == pytest.approx(0)


@pytest.mark.parametrize(
    ("step", "density", "culprit"),
    [
        (PCA(), GSMDensity(), "PCA"),
        (FunctionTransformer(np.fliplr), GSMDensity(), "fliplr"),
        (LOG, GaussianMixture(), "GaussianMixture"),
    ],
    ids=range(3),
)
def test_a_part_that_takes_no_missing_values_is_named(amounts, step, density, culprit):
    model, X = TransformedDensity(step, density), np.r_[amounts, [[1, np.nan, 1]]]
    with pytest.raises(ValueError, match=f"(?s)NaN.*{culprit}"):
        model.fit(X)
    with pytest.raises(ValueError, match=f"(?s)NaN.*{culprit}"):
        model.fit(amounts).score(X)
