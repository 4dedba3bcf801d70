"""Tails, few rows and spikes, as real tables have them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_gsm import DivisiveNormalizer, GSMDensity


def test_the_tail_beyond_gaussian_rows_is_light_but_scores_stay_finite(rng):
    model = GSMDensity().fit(rng.normal(size=(500, 3)))
    samples = model.sample(100_000, random_state=0)
    assert_allclose(samples.std(axis=0), 1, atol=0.1)
    assert np.abs(samples).max() < 10
    far = model.score_samples(np.outer(np.logspace(1, 100, 100), [1, 0, 0]))
    assert np.isfinite(far).all()
    assert (np.diff(far) < 0).all()


@pytest.mark.parametrize("df", [0.5, 1, 3])
def test_the_tail_beyond_student_rows_has_their_index(rng, df):
    x = rng.standard_t(df, (20_000, 1))
    near, far = GSMDensity().fit(x).sf(np.abs(x).max() * np.c_[[1e2, 1e4]])[:, 0]
    assert np.log(near / far) / np.log(100) == pytest.approx(df, rel=0.35)


def test_simulated_shortfall_is_that_of_the_true_student():
    scatter = np.eye(4) + 1
    X = stats.multivariate_t(shape=scatter, df=4, seed=0).rvs(5000)
    portfolio = stats.t(4, scale=np.sqrt(scatter.mean()))
    expected = portfolio.expect(ub=portfolio.ppf(0.01), conditional=True)
    model = GSMDensity().fit(X)
    for seed in range(3):
        worst = np.sort(model.sample(200_000, seed).mean(axis=1))[:2000]
        assert worst.mean() == pytest.approx(expected, rel=0.12)


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "gamma": lambda rng, n: rng.gamma(2, size=n),
    "prices": lambda rng, n: rng.lognormal(5, 0.6, n).round(2),
    "counts": lambda rng, n: rng.poisson(rng.uniform(0.3, 20), n),
    "ratings": lambda rng, n: rng.choice(10, n, p=rng.dirichlet(np.ones(10))) + 1,
    "flag": lambda rng, n: rng.random(n) < rng.uniform(0.05, 0.5),
    "amounts": lambda rng, n: rng.exponential(50, n) * (rng.random(n) < 0.3),
    "two modes": lambda rng, n: rng.normal(size=n) + 30 * (rng.random(n) < 0.2),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", COLUMNS)
def test_samples_spread_about_as_widely_as_the_column(kind, seed):
    rng = np.random.default_rng(seed)
    x = COLUMNS[kind](rng, 100 * 3**seed).astype(float)
    for X in (x[:, None], np.c_[x, rng.normal(size=(len(x), 3))]):
        ratios = GSMDensity().fit(X).sample(50_000, seed).std(axis=0) / X.std(axis=0)
        assert 0.5 < ratios.min() <= ratios.max() < 2


@pytest.mark.parametrize("prior", ["nonparametric", "student", "gaussian"])
@pytest.mark.parametrize(("n", "d"), [(100, 20), (500, 100)])
def test_p_values_of_new_rows_are_calibrated(rng, prior, n, d):
    rates = []
    for _ in range(4):
        X, new = np.split(rng.normal(size=(n + 3000, d)), [n])
        rates.append(np.mean(GSMDensity(prior).fit(X).tail_probability(new) < 0.05))
    assert 0.035 < np.mean(rates) < 0.065


def test_the_default_describes_new_rows_when_rows_are_few(rng):
    X, new = np.split(rng.normal(size=(3000, 100)), [500])
    model = GSMDensity().fit(X)
    assert model.score(new) > GSMDensity(shrinkage=None).fit(X).score(new) + 5
    p = model.tail_probability(model.sample(20_000, random_state=0))
    assert_allclose([np.mean(p < 0.05), np.mean(p < 0.5)], [0.05, 0.5], atol=0.01)


@pytest.mark.parametrize("weight", [0.02, 0.06, 0.4])
def test_p_values_are_valid_with_a_distant_spike(rng, weight):
    X = rng.normal(100, 10, (5000, 1)) * (rng.random((5000, 1)) > weight)
    model = GSMDensity().fit(X)
    samples = model.sample(100_000, random_state=0)
    assert np.mean(samples == 0) == pytest.approx(np.mean(X == 0), abs=0.005)
    p = model.tail_probability(samples)
    for level in (0.001, 0.01, 0.05, 0.2, 0.7):
        assert np.mean(p < level) < 1.1 * level + 0.0003
    assert np.mean(p < 0.01) > 0.009
    assert model.tail_probability([[0]]) > weight


@pytest.mark.parametrize("method", ["ml", "radial"])
def test_the_normalizer_whitens_a_small_difference_too(rng, method):
    x, y, error = rng.normal(size=(3, 5000))
    X = np.c_[x, y, x + 1e-7 * error]
    output = DivisiveNormalizer(method, whiten=True).fit_transform(X)
    assert_allclose(np.cov(output.T), np.eye(3), atol=0.06)


def test_a_model_with_a_spike_is_rebuilt_from_its_attributes(rng):
    X = rng.standard_t(4, (3000, 2)) * (rng.random((3000, 1)) < 0.7)
    model = GSMDensity(n_components=2, random_state=0).fit(X)
    rebuilt = GSMDensity.from_parameters(
        model.locations_,
        model.scatters_,
        model.priors_,
        model.weights_,
        spike_weight=model.spike_weight_,
        spike_location=model.spike_location_,
        spike_width=model.spike_width_,
    )
    assert_allclose(rebuilt.score_samples(X), model.score_samples(X), atol=1e-9)
    assert_array_equal(rebuilt.sample(99, 0) == 0, model.sample(99, 0) == 0)


@pytest.mark.parametrize(
    ("spike", "name"),
    [
        ({"spike_weight": 1, "spike_location": 0}, "spike_weight"),
        ({"spike_weight": 0.5}, "spike_location"),
        ({"spike_weight": 0.5, "spike_location": 0, "spike_width": 0}, "spike_width"),
    ],
)
def test_a_bad_spike_is_named(spike, name):
    with pytest.raises(ValueError, match=name):
        GSMDensity.from_parameters(0, 1, "gaussian", **spike)


def test_sizes_that_cannot_work_are_refused_by_name(rng):
    X = rng.normal(size=(2000, 3))
    with pytest.raises(ValueError, match=r"n_components.*1024"):
        GSMDensity(n_components=10**6).fit(X)
    with pytest.raises(ValueError, match=r"n_components.*memory"):
        GSMDensity(n_components=1000).fit(np.zeros((2, 100_000)))
    with pytest.raises(ValueError, match=r"n_samples.*memory"):
        GSMDensity().fit(X).sample(10**13)
