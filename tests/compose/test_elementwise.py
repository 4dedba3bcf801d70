"""Power transforms and functions give the densities that calculus says they do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from sklearn_gsm import GSMDensity, TransformedDensity
from sklearn_gsm._compose.maps import _KNOWN_FUNCTIONS

GAUSSIAN = GaussianMixture(reg_covar=0, random_state=0)
POWERS = [
    PowerTransformer(method, standardize=standardize)
    for method in ("box-cox", "yeo-johnson")
    for standardize in (True, False)
]


def log_jacobians(model, X):
    """Take the density of the output away from the model's scores."""
    output = model.transformer_.transform(X)
    scores = model.score_samples(X) + np.log(model.mass_in_range_)
    return scores - model.density_.score_samples(output)


def numerical_log_jacobians(transform, X):
    above, below = transform(X * (1 + 1e-6)), transform(X * (1 - 1e-6))
    return np.log(np.abs((above - below) / (2e-6 * X))).sum(axis=1)


@pytest.mark.parametrize("function", [np.log, np.log2, np.log10])
def test_a_gaussian_of_the_logarithm_is_the_lognormal(amounts, function):
    model = TransformedDensity(FunctionTransformer(function), GAUSSIAN).fit(amounts)
    logs, rows = np.log(amounts), np.vstack([amounts, [1e-30, 1, 1e30]])
    normal = stats.multivariate_normal(logs.mean(axis=0), np.cov(logs.T, bias=True))
    expected = normal.logpdf(np.log(rows)) - np.log(rows).sum(axis=1)
    assert_allclose(pickle.loads(pickle.dumps(model)).score_samples(rows), expected)
    assert stats.ks_2samp(model.sample(3000)[:, 2], amounts[:, 2]).pvalue > 0.001


@pytest.mark.parametrize("name", _KNOWN_FUNCTIONS)
def test_a_known_function_has_the_right_derivative_and_inverse(rng, name):
    X, function = rng.beta(20, 20, size=(1000, 2)), _KNOWN_FUNCTIONS[name][0]
    model = TransformedDensity(FunctionTransformer(function), GAUSSIAN).fit(X)
    expected = numerical_log_jacobians(function, X)
    assert_allclose(log_jacobians(model, X), expected, atol=1e-7)
    assert_allclose(np.median(model.sample(2000), axis=0), 0.5, atol=0.02)


@pytest.mark.parametrize(
    ("function", "inverse", "log_derivative", "values"),
    [
        (lambda x: np.log(x), np.exp, lambda x: -np.log(x), [1e-200, 1e-9, 1e200]),
        (
            lambda x: np.log(x + 1),
            lambda y: np.exp(y) - 1,
            lambda x: -np.log1p(x),
            [-0.999999, 0, 1e-13, 1e9],
        ),
        (
            lambda x: np.sign(x) * np.log1p(np.abs(x)),
            lambda y: np.sign(y) * np.expm1(np.abs(y)),
            lambda x: -np.log1p(np.abs(x)),
            [-1e6, -1e-5, 0, 3],
        ),
        (
            special.ndtri,
            special.ndtr,
            lambda x: -stats.norm.logpdf(special.ndtri(x)),
            [1e-20, 0.5, 1 - 1e-7],
        ),
        (
            lambda x: np.arcsinh(x - 1e6),
            lambda y: np.sinh(y) + 1e6,
            lambda x: -np.log(np.hypot(1, x - 1e6)),
            [0, 1e6, 1e6 + 1],
        ),
    ],
)
def test_any_other_function_is_differentiated_up_to_the_edge_of_its_domain(
    rng, function, inverse, log_derivative, values
):
    X = inverse(rng.normal(size=(300, 1)))
    model = TransformedDensity(FunctionTransformer(function, inverse), GAUSSIAN).fit(X)
    rows = np.r_[X[:, 0], values][:, None]
    assert_allclose(log_jacobians(model, rows), log_derivative(rows[:, 0]), atol=1e-5)


@pytest.mark.parametrize("power", POWERS, ids=repr)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_power_has_the_right_derivative(amounts, power, is_frozen):
    X = amounts - 2 * (power.method == "yeo-johnson")
    step = FrozenEstimator(clone(power).fit(X[:100])) if is_frozen else power
    model = TransformedDensity(step, GAUSSIAN).fit(X)
    expected = numerical_log_jacobians(model.transformer_.transform, X)
    assert_allclose(log_jacobians(model, X), expected, atol=1e-5)


@pytest.mark.parametrize("density", [GAUSSIAN, GSMDensity("student")], ids=repr)
@pytest.mark.parametrize(
    "step",
    [
        *POWERS,
        FunctionTransformer(np.sqrt),
        FunctionTransformer(np.square, np.sqrt),
        make_pipeline(FunctionTransformer(np.log1p), PowerTransformer("box-cox")),
    ],
)
def test_a_density_in_a_bounded_range_has_mass_one_and_its_samples_follow_it(
    rng, step, density
):
    is_yeo_johnson = getattr(step, "method", "") == "yeo-johnson"
    X = rng.pareto(2, (2000, 1)) if is_yeo_johnson else rng.beta(0.6, 1, (2000, 1))
    model = TransformedDensity(step, clone(density).set_params(random_state=0)).fit(X)
    assert model.mass_in_range_ < 0.995
    half = np.geomspace(1e-14, 1e14, 20_000)
    edges = np.r_[-half[::-1], half]
    centers = (edges[1:] + edges[:-1])[:, None] / 2
    cdf = np.cumsum(np.exp(model.score_samples(centers)) * np.diff(edges))
    assert cdf[-1] == pytest.approx(1, abs=0.004)
    sample = model.sample(20_000)
    assert_array_equal(sample, model.sample(20_000))
    assert np.isfinite(model.score_samples(sample)).all()
    assert len(np.unique(sample)) == len(sample)
    assert stats.kstest(np.interp(sample[:, 0], edges[1:], cdf), "uniform")[1] > 0.001
    if hasattr(model, "tail_probability"):
        assert stats.kstest(model.tail_probability(sample), "uniform")[0] < 0.015


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(np.log),
        FunctionTransformer(np.square, np.sqrt),
        make_pipeline(PowerTransformer("box-cox"), StandardScaler()),
    ],
)
def test_a_row_outside_the_domain_has_no_density(amounts, step):
    density = GSMDensity("student", 2, random_state=0)
    model = TransformedDensity(step, density).fit(amounts)
    rows = np.array([[1, -1, 20], [0, 3, 20], amounts[0]])
    assert_allclose(
        model.score_samples(rows), [-np.inf, -np.inf, model.score(rows[2:])]
    )
    assert model.score(rows[:1]) == -np.inf
    assert_array_equal(model.tail_probability(rows)[:2], 0)
    assert_allclose(model.predict_proba(rows)[0], model.density_.weights_)
    assert_array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))


def test_a_spike_may_lie_outside_the_domain(amounts):
    X = np.r_[amounts[:, :1], np.zeros((500, 1))]
    model = TransformedDensity(FunctionTransformer(np.log), GAUSSIAN).fit(X)
    logs = np.log(amounts[:, 0])
    lognormal = stats.lognorm(logs.std(), scale=np.exp(logs.mean()))
    scores = model.score_samples(X)
    assert_allclose(scores[:2000], np.log(0.8) + lognormal.logpdf(amounts[:, 0]))
    assert (scores[2000:] > 10).all()
    assert (model.sample(5000) == 0).mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (FunctionTransformer(np.log), "outside the domain"),
        (FunctionTransformer(np.abs), "inverse_func"),
        (FunctionTransformer(np.abs, np.abs, check_inverse=False), "outside the"),
        (FunctionTransformer(np.sort, np.sort), "each value on its own"),
        (FunctionTransformer(np.flipud, np.flipud), "each value on its own"),
    ],
)
def test_a_function_that_gives_no_density_is_refused(X, step, reason):
    with pytest.raises(ValueError, match=reason):
        TransformedDensity(step, GAUSSIAN).fit(X)


def test_a_power_that_flattens_a_column_is_refused_and_the_remedy_works(rng):
    X = 100 + rng.exponential(size=(500, 1))
    with pytest.raises(ValueError, match="StandardScaler"):
        TransformedDensity(PowerTransformer("box-cox"), GAUSSIAN).fit(X)
    remedy = make_pipeline(StandardScaler(), PowerTransformer())
    score = TransformedDensity(remedy, GAUSSIAN).fit(X).score(X)
    assert score == pytest.approx(stats.expon(100).logpdf(X).mean(), abs=0.2)


def test_a_power_is_fitted_to_a_rare_indicator(rng, amounts):
    X = np.c_[amounts, rng.random(len(amounts)) < 0.01]
    model = TransformedDensity(PowerTransformer(), GAUSSIAN).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
