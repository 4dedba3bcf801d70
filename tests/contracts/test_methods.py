"""Every public method is called, and gives a result that is true.

A subject is an estimator, or an object that one returns. Each check applies to some
types of subject. The test runs a subject's checks through a spy, and then asks whether
every public method was called, and whether every object that came back is a subject.
"""

import copy
import functools
import inspect
import re
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, ndimage, special, stats
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.preprocessing import FunctionTransformer

import sklearn_gsm as gsm

RNG = np.random.default_rng(0)
ROWS = RNG.standard_t(8, (400, 2)) @ [[1, 0.8], [0, 0.6]]
ROWS[:150] += 5
TARGET = ROWS[:, 0] + RNG.normal(0, 0.3, len(ROWS))
TABLE = pd.DataFrame({"x": ROWS[:, 0], "kind": np.where(ROWS[:, 1] > 2.5, "a", "b")})
IMAGES = [photo[200:248, 200:240] for photo in gsm.datasets.load_sample_photos()[:3]]
LEVELS = np.array([[0.01], [0.3], [0.5], [0.9]])
KERNEL = np.outer([1, 2, 1], [1, 2, 1]) / 16
DENSITIES = (
    gsm.GSMDensity,
    gsm.MonotoneCDFDensity,
    gsm.GSMCopula,
    gsm.TransformedDensity,
)
RESTORERS = (gsm.GSMDenoiser, gsm.GSMDeconvolver)
IMAGE_DENSITIES = (gsm.ImageDensity, gsm.GSMCascade)
OF_IMAGES = (gsm.WaveletNeighborhoods, gsm.SubbandModel, *IMAGE_DENSITIES, *RESTORERS)

MIXTURE = gsm.GSMDensity("student", 2, random_state=0)
ESTIMATORS = {
    "mixture": MIXTURE,
    "nonparametric": gsm.GSMDensity(),
    "columns": gsm.MonotoneCDFDensity(),
    "quantized": gsm.MonotoneCDFDensity((3,), bin_width=0.25, tails="exponential"),
    "copula": gsm.GSMCopula(2, random_state=0),
    "transformed": gsm.TransformedDensity(FunctionTransformer(np.arcsinh), MIXTURE),
    "normalizer": gsm.DivisiveNormalizer("radial", prior="student"),
    "regressor": gsm.GSMRegressor(1, n_estimators=4, random_state=0),
    "imputer": gsm.GSMImputer(1, n_estimators=4, random_state=0),
    "detector": gsm.GSMOutlierDetector(random_state=0),
    "neighborhoods": gsm.WaveletNeighborhoods("haar", random_state=0),
    "subbands": gsm.SubbandModel(gsm.GSMDensity("gaussian"), "haar", n_levels=1),
    "pixels": gsm.ImageDensity(n_levels=0, context="small", random_state=0),
    "cascade": gsm.GSMCascade(n_levels=2, random_state=0),
    "denoiser": gsm.GSMDenoiser(10),
    "deconvolver": gsm.GSMDeconvolver(KERNEL, 2),
}


def training_data(estimator):
    return (IMAGES, None) if isinstance(estimator, OF_IMAGES) else (ROWS, TARGET)


@functools.cache
def fitted(name):
    return clone(ESTIMATORS[name]).fit(*training_data(ESTIMATORS[name]))


class FlatToppedPrior(gsm.Prior):
    def log_pdf(self, log_z2):
        return -(log_z2**8)


OTHERS = {
    "marginal": lambda: fitted("mixture").marginal([1]),
    "margins": lambda: fitted("copula").marginals_,
    "published": lambda: gsm.MonotoneCDFDensity.from_parameters(
        [[[[2]]]], [[[[1]]]], []
    ),
    "student prediction": lambda: fitted("mixture").predict_distribution(ROWS[148:152]),
    "any prediction": lambda: fitted("nonparametric").predict_distribution(ROWS[:3]),
    "copula's prediction": lambda: fitted("copula").predict_distribution(ROWS[148:152]),
    "regression": lambda: fitted("regressor").predict_distribution(ROWS[148:152]),
    "categories": lambda: (
        gsm.GSMCopula(1).fit(TABLE).predict_distribution(TABLE[148:152], "kind")
    ),
    "table": lambda: fitted("quantized").probability_tables()[0],
    "locations": lambda: fitted("neighborhoods").locate(IMAGES),
    "noise": lambda: gsm.NoiseModel(4.0),
    "patches": lambda: gsm.PatchPrior.from_images(IMAGES, 2, 4, 2000, random_state=0),
    "pyramid": lambda: gsm.SteerablePyramid(2, 2),
    "context": gsm.Context,
    "neighborhood": lambda: gsm.Neighborhood([(0, 1)]),
    "own prior": FlatToppedPrior,
    "learned prior": lambda: fitted("nonparametric").prior_,
    "grid": lambda: gsm.NonparametricPrior([-1, 0, 2], [0.2, 0.5, 0.3]),
    "gaussian": gsm.GaussianPrior,
    "gamma": lambda: gsm.GammaPrior(2.0),
    "student": lambda: gsm.StudentPrior(5.0),
    "stable": lambda: gsm.StablePrior(1.7),
    "laplace": lambda: gsm.GeneralizedLaplacePrior(1.2, 1),
    "lognormal": lambda: gsm.LogNormalPrior(0.4),
}


@functools.cache
def subject(name):
    return fitted(name) if name in ESTIMATORS else OTHERS[name]()


def thawed(model):
    return model.estimator if isinstance(model, FrozenEstimator) else model


def public_methods(model):
    """Name the methods of an object, but not those that it has as a tuple."""
    names = {*dir(model), *dir(thawed(model))} - {*dir(tuple)}
    return {
        name
        for name in names
        if not name.startswith("_") and inspect.isroutine(getattr(model, name, None))
    }


class Spy:
    """Stands for an object, and records the calls of its methods and their results."""

    def __init__(self, model):
        self.model, self.called, self.results = model, set(), []

    def __getattr__(self, name):
        attribute = getattr(self.model, name)

        def record(*arguments, **options):
            self.called.add(name)
            self.results.append(attribute(*arguments, **options))
            return self.results[-1]

        return record if inspect.isroutine(attribute) else attribute


CHECKS = []


def check(types, needs="__class__"):
    """Register a check of the subjects of these types that have this attribute."""
    return lambda function: CHECKS.append((types, needs, function))


def our_objects(value):
    """Yield the objects of this package that a result is, or holds in a list."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from our_objects(item)
    elif type(thawed(value)).__module__.startswith("sklearn_gsm"):
        yield thawed(value)


@functools.cache
def types_of_subjects():
    return {type(thawed(subject(name))) for name in ESTIMATORS | OTHERS}


@pytest.mark.parametrize("name", ESTIMATORS | OTHERS)
def test_every_public_method_gives_a_true_result(name):
    model = subject(name)
    spy = Spy(copy.deepcopy(model))
    for types, needs, function in CHECKS:
        if isinstance(thawed(model), types) and hasattr(model, needs):
            function(spy)
    assert public_methods(model) - spy.called == set(), "These methods need a check."
    names = [name for name in dir(thawed(model)) if re.fullmatch("[a-z].*_", name)]
    learned = [getattr(model, name, None) for name in names]
    for result in our_objects(spy.results + learned):
        is_covered = type(result) in types_of_subjects() or not public_methods(result)
        assert is_covered, f"{type(result)} needs to be a subject."


def test_every_public_class_has_a_subject():
    classes = filter(inspect.isclass, (getattr(gsm, name) for name in gsm.__all__))
    assert {*classes} - types_of_subjects() == {gsm.Prior}  # It is only subclassed.


# What scikit-learn gives every estimator.


@check(BaseEstimator)
def parameters_and_requests_are_kept(spy):
    params = spy.get_params(deep=False)
    assert set(params) == set(inspect.signature(type(spy.model)).parameters)
    assert spy.set_params(**params) is spy.model
    assert spy.get_params(deep=False) == params
    assert spy.get_metadata_routing().consumes("fit", ["sample_weight"]) == set()
    for name in public_methods(spy.model):
        if name.startswith("set_") and name.endswith("_request"):
            key = list(inspect.signature(getattr(spy.model, name)).parameters)[-1]
            with config_context(enable_metadata_routing=True):
                routing = getattr(spy, name)(**{key: "alias"}).get_metadata_routing()
            assert routing.consumes(name[4:-8], ["alias"]) == {"alias"}


@check(BaseEstimator, "fit")
def a_second_fit_gives_the_same_model(spy):
    X, y = training_data(spy.model)
    X = rows_for(spy) if y is not None else X
    names = ("score_samples", "transform", "predict")
    method = getattr(spy.model, next(filter(functools.partial(hasattr, spy), names)))
    before = method(X[:1])
    assert spy.fit(X, y) is spy.model
    assert_allclose(method(X[:1]), before)


@check(BaseEstimator, "fit_transform")
def fit_transform_is_fit_and_transform(spy):
    X = training_data(spy.model)[0]
    X = X[:1] if isinstance(spy.model, RESTORERS) else X
    assert_allclose(spy.fit_transform(X), spy.transform(X), atol=1e-9)


@check(BaseEstimator, "set_output")
def the_output_can_have_names(spy):
    X = IMAGES[:1] if isinstance(spy.model, OF_IMAGES) else rows_for(spy)
    expected = spy.transform(X)
    spy.set_output(transform="pandas")
    assert_array_equal(output := spy.transform(X), expected)
    if not isinstance(spy.model, RESTORERS):
        assert list(output.columns) == list(spy.get_feature_names_out())
    spy.set_output(transform="default")


# Densities of rows.


def rows_for(spy):
    return ROWS[:, -spy.n_features_in_ :]


@check(DENSITIES)
def the_density_has_mass_one_and_samples_follow_it(spy):
    u, step = np.linspace(-5, 5, 101, retstep=True)
    grid = np.array(list(product(u, repeat=spy.n_features_in_)))
    density = np.exp(spy.score_samples(2 + 2 * np.sinh(grid)))
    masses = density * (2 * step * np.cosh(grid)).prod(axis=1)
    assert masses.sum() == pytest.approx(1, abs=0.01)
    cdf = masses.reshape(len(u), -1).sum(axis=1).cumsum()
    sample = np.asarray(spy.sample(3000, random_state=0))
    levels = np.interp(np.arcsinh(sample[:, 0] / 2 - 1), u + step / 2, cdf)
    assert stats.kstest(levels, "uniform").statistic < 0.035


@check((*DENSITIES, gsm.SubbandModel, *IMAGE_DENSITIES))
def the_score_is_a_weighted_mean(spy):
    X = IMAGES if isinstance(spy.model, OF_IMAGES) else rows_for(spy)
    weights = 1 + np.arange(len(X))
    expected = np.average(spy.score_samples(X), weights=weights)
    assert spy.score(X, sample_weight=weights) == pytest.approx(expected)


@check(DENSITIES, "aic")
def the_criteria_penalize_the_parameters(spy):
    X, count = rows_for(spy), spy.n_parameters_
    deviance = -2 * spy.score_samples(X).sum()
    assert spy.aic(X) == pytest.approx(deviance + 2 * count)
    assert spy.bic(X) == pytest.approx(deviance + np.log(len(X)) * count)


@check(DENSITIES, "predict_proba")
def components_are_predicted(spy):
    probabilities = spy.predict_proba(rows_for(spy))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(spy.predict(rows_for(spy)), probabilities.argmax(axis=1))


@check(DENSITIES, "fit_predict")
def fit_predict_is_fit_and_predict(spy):
    assert_array_equal(spy.fit_predict(ROWS), spy.predict(ROWS))


@check(DENSITIES, "tail_probability")
def p_values_are_uniform(spy):
    p_values = spy.tail_probability(spy.sample(3000, random_state=0))
    assert stats.kstest(p_values, "uniform").statistic < 0.035


@check(DENSITIES, "ppf")
def quantiles_invert_the_cdf(spy):
    levels = LEVELS.repeat(spy.n_features_in_, axis=1)
    quantiles = spy.ppf(levels)
    assert_allclose(spy.cdf(quantiles), levels, atol=1e-6)
    assert_allclose(spy.sf(quantiles), 1 - levels, atol=1e-6)
    sample = np.asarray(spy.sample(3000, random_state=0))
    assert_allclose((sample[:, None] < quantiles).mean(axis=0), levels, atol=0.035)
    below = np.linspace(0, 0.3, 2001)[1::2, None].repeat(spy.n_features_in_, axis=1)
    assert_allclose(spy.expected_shortfall(0.3), spy.ppf(below).mean(0), atol=0.01)


@check(DENSITIES, "predict_distribution")
def a_prediction_is_proportional_to_the_joint_density(spy):
    rows = rows_for(spy)[-1:].repeat(3, axis=0)
    rows[:, 0] += [-0.3, 0, 0.3]
    conditional = spy.predict_distribution(rows, 0).logpdf(rows[:, 0])
    assert np.ptp(conditional - spy.score_samples(rows)) < 0.05


@check(gsm.GSMDensity)
def derived_models_describe_the_samples(spy):
    sample, d = np.asarray(spy.sample(3000, random_state=0)), spy.n_features_in_
    direction = np.linspace(1, -0.5, d)
    for model, x in [
        (spy.marginal([0]), sample[:, 0]),
        (spy.project(direction), sample @ direction),
    ]:
        assert stats.kstest(model.cdf(x[:, None])[:, 0], "uniform").statistic < 0.035
    expected = np.exp(1j * sample @ direction).mean()
    assert_allclose(spy.characteristic_function([direction]), expected, atol=0.05)
    twin = spy.from_parameters(spy.locations_, spy.scatters_, spy.priors_, spy.weights_)
    assert_allclose(twin.score_samples(sample), spy.score_samples(sample))


@check(gsm.GSMDensity)
def posteriors_follow_from_the_density(spy):
    """Under slight noise, Tweedie's formula moves a row along the score's gradient."""
    X, variance = rows_for(spy)[:20], 1e-4
    moves = 1e-3 * np.eye(X.shape[1])
    slopes = [spy.score_samples(X + h) - spy.score_samples(X - h) for h in moves]
    shifts = (spy.posterior_mean(X, variance) - X) / variance
    assert_allclose(shifts, np.transpose(slopes) / 2e-3, atol=0.05, rtol=0.05)
    ray = np.outer([20, 200, 2000], np.ones(X.shape[1]))
    assert (np.diff(spy.multipliers(ray)) >= 0).all()
    assert_allclose(np.diff(np.log10(spy.multipliers(ray, "ml"))), 1, atol=0.15)


@check(gsm.GSMDensity, "partial_fit")
def the_same_rows_again_change_little(spy):
    X = rows_for(spy)
    before = spy.score(X)
    assert spy.partial_fit(X).score(X) == pytest.approx(before, abs=0.02)


@check(gsm.MonotoneCDFDensity)
def columns_are_independent_and_logistic(spy):
    X = rows_for(spy)
    assert_allclose(spy.logpdf(X).sum(axis=1), spy.score_samples(X))
    link = {"logistic": special.expit, "normal": special.ndtr}[spy.output_distribution]
    assert_allclose(link(spy.transform(X)), spy.cdf(X), atol=1e-9)
    logistic = spy.from_parameters([[[[2]]]], [[[[-6]]]], [])
    assert_allclose(logistic.cdf(X[:, :1]), stats.logistic(3, 0.5).cdf(X[:, :1]))


@check(gsm.MonotoneCDFDensity, "code_length")
def codes_follow_the_masses_of_the_bins(spy):
    if spy.bin_width is None:
        for call in (lambda: spy.code_length(rows_for(spy)), spy.probability_tables):
            with pytest.raises(ValueError, match="bin_width"):
                call()
        return
    integers = np.rint(ROWS / 0.25).astype(int)
    X = 0.25 * integers + spy.offsets_
    masses = spy.cdf(X + 0.125) - spy.cdf(X - 0.125)
    assert_allclose(spy.code_length(X), -np.log2(masses).sum(axis=1), rtol=1e-6)
    table = spy.probability_tables()[0]
    found = table.probabilities[table.symbols(integers[:, 0])]
    assert_allclose(found, masses[:, 0], rtol=1e-4)


@check(gsm.ProbabilityTable)
def symbols_count_from_the_first_integer(spy):
    symbols = spy.symbols(np.array([0, 1, -1, 10**6]) + spy.first)
    assert_array_equal(symbols, [0, 1, *[len(spy.probabilities) - 1] * 2])
    assert spy.probabilities.sum() == pytest.approx(1)


# Transformers, predictors and the detector.


@check(BaseEstimator, "log_det_jacobian")
def a_bijection_inverts_and_has_its_jacobian(spy):
    X = rows_for(spy)[:50]
    assert_allclose(spy.inverse_transform(spy.transform(X)), X, atol=1e-6)
    moves = 1e-5 * np.eye(X.shape[1])
    slopes = [(spy.transform(X + h) - spy.transform(X - h)) / 2e-5 for h in moves]
    expected = np.linalg.slogdet(np.stack(slopes, axis=2))[1]
    assert_allclose(spy.log_det_jacobian(X), expected, atol=1e-3)


@check(gsm.DivisiveNormalizer)
def normalized_rows_are_divided_and_more_gaussian(spy):
    quotients = (ROWS - spy.location_) / spy.multipliers(ROWS)[:, None]
    assert_allclose(spy.transform(ROWS), quotients)
    assert spy.score(ROWS**3) < spy.score(ROWS) <= 0


@check(gsm.GSMRegressor)
def a_regression_finds_the_line_and_the_noise(spy):
    mean, std = spy.predict(ROWS, return_std=True)
    assert np.abs(mean - ROWS[:, 0]).mean() < 0.1
    assert np.median(std) == pytest.approx(0.3, abs=0.05)
    assert_allclose(spy.predict_distribution(ROWS).mean(), mean)
    assert spy.score(ROWS, TARGET) == pytest.approx(r2_score(TARGET, mean))


@check(gsm.GSMImputer)
def imputations_keep_the_observed_and_near_the_hidden(spy):
    X = ROWS * [1, np.nan]
    means, draws = spy.transform(X), np.array(spy.draw_imputations(X, 3, 0))
    for table in (means, *draws):
        assert_array_equal(table[:, 0], ROWS[:, 0])
        assert np.corrcoef(table[:, 1], ROWS[:, 1])[0, 1] > 0.85
    assert (draws[0] != draws[1]).any()


@check(gsm.GSMOutlierDetector)
def an_outlier_is_flagged_and_explained(spy):
    X = np.r_[ROWS, [[0, 40]]]
    scores, margins = spy.score_samples(X), spy.decision_function(X)
    assert_allclose(margins, scores - spy.offset_)
    assert_array_equal(spy.predict(X), np.where(margins < 0, -1, 1))
    p_values = spy.tail_probability(X)[np.argsort(scores)]
    assert scores.argmin() == len(ROWS)
    assert (np.diff(p_values) >= 0).all()
    assert np.median(p_values) == pytest.approx(0.5, abs=0.1)
    shares = spy.feature_contributions(X[-1:])[0]
    assert shares[1] > shares[0] == pytest.approx(1 - shares[1])
    assert_array_equal(spy.fit_predict(ROWS), spy.predict(ROWS))


@check(gsm.ConditionalDistribution)
def a_distribution_agrees_with_its_quantiles(spy):
    x = spy.ppf(LEVELS)
    levels = np.broadcast_to(LEVELS, x.shape)
    assert_allclose([spy.cdf(x), np.exp(spy.logcdf(x))], [levels] * 2, atol=1e-5)
    assert_allclose([spy.sf(x), np.exp(spy.logsf(x))], [1 - levels] * 2, atol=1e-5)
    assert_allclose(spy.isf(1 - LEVELS), x, atol=1e-5)
    assert_allclose([spy.median(), spy.interval(0.8)[1]], x[2:], atol=1e-5)
    slopes = (spy.cdf(x + 1e-4) - spy.cdf(x - 1e-4)) / 2e-4
    assert_allclose([spy.pdf(x), np.exp(spy.logpdf(x))], [slopes] * 2, rtol=0.02)
    even = spy.ppf(np.linspace(0, 1, 4001)[1::2, None])
    assert_allclose(spy.mean(), even.mean(axis=0), atol=0.02)
    assert_allclose([spy.std() ** 2, spy.var()], [even.var(axis=0)] * 2, rtol=0.1)
    assert_allclose(spy.expected_shortfall(0.3), even[:600].mean(axis=0), atol=0.02)
    draws = spy.rvs((1000, x.shape[1]), random_state=0)
    assert stats.kstest(spy.cdf(draws).ravel(), "uniform").statistic < 0.035


@check(gsm.CategoricalDistribution)
def levels_have_their_probabilities(spy):
    for level, expected in zip(spy.levels, spy.probabilities.T, strict=True):
        assert_allclose([spy.pdf(level), np.exp(spy.logpdf(level))], [expected] * 2)
        draws = spy.rvs((2000, len(expected)), random_state=0)
        assert_allclose((draws == level).mean(axis=0), expected, atol=0.04)
    assert_array_equal(spy.mode(), ["a", "a", "b", "b"])


# Priors.


@check(gsm.Prior)
def a_prior_agrees_with_its_nodes(spy):
    log_z2, log_weights = spy.nodes(1)
    z, weights = np.exp(log_z2.clip(-200, 200) / 2), np.exp(log_weights)
    x = np.array([0.5, 1, 3])
    terms = weights * stats.norm.pdf(x[:, None], scale=z)
    radial = spy.radial(np.log(x**2), 1)
    assert_allclose(np.exp(radial.log_density), terms.sum(axis=1), rtol=2e-3)
    assert_allclose(np.exp(radial.log_precision), terms @ z**-2 / terms.sum(1), 2e-3)
    expected = np.exp(-np.outer(x, z**2) / 2) @ weights
    assert_allclose(spy.characteristic_function(x), expected, atol=2e-3)
    draws = spy.sample(4000, 1, np.random.RandomState(0))
    assert np.exp(-x[1] * draws**2 / 2).mean() == pytest.approx(expected[1], abs=0.02)
    assert spy.in_dimension(1) is spy.model or spy.in_dimension(1) == spy.model
    grid = np.linspace(-20, 20, 4001)
    try:
        density = np.exp(spy.log_pdf(grid))
    except NotImplementedError:  # The prior then has nodes of its own.
        assert type(spy.model).nodes is not gsm.Prior.nodes
    else:
        mean = integrate.trapezoid(grid * density) / integrate.trapezoid(density)
        assert mean == pytest.approx(log_z2 @ weights, abs=0.01)


@check(gsm.Prior, "to_unconstrained")
def coordinates_describe_the_free_parameters(spy):
    assert spy.free_parameters() == []
    assert spy.n_parameters(spy.model) == 0
    assert spy.to_unconstrained(spy.model).size == 0
    assert spy.unconstrained_bounds(spy.model).size == 0
    same = spy.from_unconstrained(spy.model, np.empty(0))
    assert_array_equal(same.nodes(1), spy.nodes(1))
    free = type(spy.model)().in_dimension(1)
    coordinates = free.to_unconstrained(spy.model)
    rebuilt = free.from_unconstrained(spy.model, coordinates)
    log_r2 = np.array([-1.0, 0, 2])
    assert_allclose(rebuilt.radial(log_r2, 1), spy.radial(log_r2, 1), atol=1e-6)


# Images.


@check(gsm.SteerablePyramid)
def a_pyramid_inverts(spy):
    bands = spy.decompose(IMAGES[0])
    assert list(bands) == spy.keys()
    assert_allclose(spy.reconstruct(bands), IMAGES[0], atol=1e-9)


@check(gsm.WaveletNeighborhoods)
def rows_have_their_neighbours_from_the_same_map(spy):
    rows, names = spy.transform(IMAGES[:1]), list(spy.get_feature_names_out())
    locations = spy.locate(IMAGES[:1])
    [centers] = locations.to_maps(rows[:, 0])
    y, x = locations.position[-1]
    assert rows[-1, names.index("up1")] == centers[y - 1, x]


@check(gsm.RowLocations)
def values_go_to_their_positions(spy):
    maps = spy.to_maps(np.arange(len(spy.image)))
    found = [maps[i][y, x] for i, (y, x) in zip(spy.image, spy.position, strict=True)]
    assert_array_equal(found, np.arange(len(spy.image)))


@check(gsm.SubbandModel)
def the_subbands_average_to_the_score(spy):
    assert_allclose(spy.transform(IMAGES).mean(axis=1), spy.score_samples(IMAGES))


@check(IMAGE_DENSITIES)
def bits_add_up_and_samples_have_the_brightness(spy):
    bits = spy.bits_per_pixel(IMAGES)
    assert_allclose(bits, -spy.score_samples(IMAGES) / np.log(2))
    assert_allclose(np.mean(spy.bit_maps(IMAGES), axis=(1, 2)), bits)
    samples = spy.sample(2, size=(16, 20), random_state=0)
    assert samples.shape == (2, 16, 20)
    assert np.min(IMAGES) < samples.mean() < np.max(IMAGES)


@check(gsm.ImageDensity)
def pixels_are_predicted_and_a_foreign_patch_is_found(spy):
    image, total = IMAGES[0][:10, :12], 0
    for index, probabilities in spy.predict_pixels(image, range(256)):
        total -= np.log2(probabilities[range(len(probabilities)), image[index]]).sum()
    assert total / image.size == pytest.approx(spy.bits_per_pixel([image])[0], rel=1e-3)
    marked = IMAGES[0].copy()
    marked[20:32, 14:26] = np.random.default_rng(0).choice([0, 255], (12, 12))
    with_patch, without = spy.anomaly_maps([marked, IMAGES[0]])
    assert with_patch[26, 20] > max(2, without[26, 20])


@check(gsm.GSMCascade)
def a_cascade_has_its_subbands_and_its_dependence(spy):
    [multipliers], trees = spy.multipliers(IMAGES[:1]), spy.sample_trees((48, 40), 0)
    assert multipliers.keys() == trees.keys()
    for key, band in multipliers.items():
        assert band.shape == trees[key].shape
        assert band.min() > 0
    pairs = spy.sample_pairs(1, 10_000, random_state=0)
    assert abs(stats.spearmanr(pairs)[0]) < 0.04 < stats.spearmanr(np.abs(pairs))[0]


@check(RESTORERS)
def restoring_lowers_the_error_and_noise_is_measured(spy):
    rng, clean = np.random.default_rng(0), IMAGES[0].astype(float)
    is_blurred = isinstance(spy.model, gsm.GSMDeconvolver)
    blurred = ndimage.convolve(clean, KERNEL) if is_blurred else clean
    observed = rng.normal(blurred, spy.sigma)
    error = np.mean((spy.transform([observed])[0] - clean) ** 2)
    assert error < np.mean((observed - clean) ** 2) / 1.5
    psnr = 10 * np.log10(255**2 / error)
    assert spy.score([observed], [clean], data_range=255) == pytest.approx(psnr)
    flat = [rng.normal(100, 7, (64, 64))]
    assert_allclose(spy.estimate_sigma(flat), 7, rtol=0.1)
    assert_allclose(spy.estimate_noise(flat)[0].sigma(100), 7, rtol=0.1)


@check(gsm.NoiseModel)
def noise_has_its_standard_deviation(spy):
    assert_allclose(spy.sigma([0, 50]), [[2, 2]])
    assert_allclose(spy.poisson_gaussian(2, 3, 10).sigma(18), 5)


@check(gsm.PatchPrior)
def a_prior_of_patches_is_learned_again_and_stored(spy):
    again = spy.from_images(IMAGES, 2, 4, 2000, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        spy.save(Path(folder, "prior.npz"))
        loaded = spy.load(Path(folder, "prior.npz"))
    for prior in (again, loaded):
        assert_allclose(prior.roots, spy.roots, rtol=1e-6)
        assert prior.weights.sum() == pytest.approx(1)
