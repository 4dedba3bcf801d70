"""A tail that the transformer would inflate stays near the data, and no other does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from sklearn_gsm import GSMDensity, MonotoneCDFDensity, TransformedDensity

LOG = FunctionTransformer(np.log)


@pytest.mark.parametrize(
    "step", [LOG, PowerTransformer(), MonotoneCDFDensity()], ids=repr
)
def test_errors_in_a_tight_relation_do_not_give_absurd_samples(rng, step):
    size = rng.lognormal(1, 0.5, 3000)
    noise = 0.02 * rng.standard_t(2, (3000, 2)).clip(-50, 50)
    X = np.c_[size, size[:, None] * np.exp(noise)]
    model = TransformedDensity(step, GSMDensity("student")).fit(X)
    sample = model.sample(100_000, random_state=0)
    assert (sample.std(axis=0) < 2 * X.std(axis=0)).all()
    assert (np.abs(sample) < 30 * X.max(axis=0)).all()


def test_a_tapered_density_has_mass_one_and_its_samples_follow_it():
    X = np.exp(0.2 * stats.t(1.5).ppf(np.linspace(0.02, 0.98, 40)))[:, None]
    model = TransformedDensity(LOG, GSMDensity("student", random_state=0)).fit(X)
    assert model.tapered_
    assert model.mass_in_range_ < 0.995
    edges = np.geomspace(1e-100, 1e100, 100_000)
    scores = model.score_samples(np.sqrt(edges[1:] * edges[:-1])[:, None])
    assert np.isfinite(scores).all()
    assert (np.diff(scores[55_000:]) < 0).all()
    cdf = np.cumsum(np.exp(scores) * np.diff(edges))
    assert cdf[-1] == pytest.approx(1, abs=0.003)
    sample = model.sample(50_000)[:, 0]
    assert stats.kstest(np.interp(sample, edges[1:], cdf), "uniform")[1] > 0.001
    far = 1.5 * X.max()
    expected = 1 - np.interp(far, edges[1:], cdf) / cdf[-1]
    assert (sample > far).mean() == pytest.approx(expected, rel=0.4)


def test_a_wide_lognormal_keeps_its_tail(rng):
    X = rng.lognormal(0, 3, (200, 1))
    model = TransformedDensity(LOG, GSMDensity("gaussian")).fit(X)
    law = stats.lognorm(np.log(X).std(), scale=np.exp(np.log(X).mean()))
    assert_allclose(model.score([[1e9]]), law.logpdf(1e9), rtol=1e-4)


@pytest.mark.parametrize("step", [StandardScaler(), FunctionTransformer()], ids=repr)
def test_a_heavy_tail_that_is_not_inflated_is_kept(rng, step):
    X, far = rng.standard_cauchy((500, 1)), [[1e9]]
    model = TransformedDensity(step, GSMDensity("student")).fit(X)
    expected = GSMDensity("student").fit(X).score(far)
    assert model.score(far) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("df", "is_tapered"), [(2, True), (12, False)])
def test_the_tail_of_the_model_decides_the_taper(df, is_tapered):
    """The square of a Student variable has half its degrees of freedom as its index."""
    roots = 10 + stats.t(df).ppf(np.linspace(0, 1, 3001)[1:-1, None])
    step = FunctionTransformer(
        lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda y: np.sign(y) * y**2
    )
    model = TransformedDensity(step, GSMDensity("student"))
    assert model.fit(np.sign(roots) * roots**2).tapered_ == is_tapered
