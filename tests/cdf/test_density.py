"""The estimator's samples, quantiles, transforms, attributes and parameters."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_gsm import GSMDensity, MonotoneCDFDensity, TransformedDensity


@pytest.mark.parametrize("bin_width", [None, 3])
def test_samples_follow_the_density(X, bin_width):
    model = MonotoneCDFDensity(bin_width=bin_width, random_state=0).fit(X)
    grid = np.sinh(np.linspace(-9, 9, 50_000))
    density = np.exp(model.score_samples(grid[:, None]))
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    test = stats.kstest(model.sample(20_000)[:, 0], lambda x: np.interp(x, grid, cdf))
    assert test.pvalue > 0.01


@pytest.mark.parametrize(
    "params",
    [
        {"filters": 3},
        {"filters": (3, 0)},
        {"bin_width": 0},
        {"bin_width": [1, 1]},
        {"bin_width": [-1]},
        {"tails": "light"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(X, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        MonotoneCDFDensity(**params).fit(X)


def test_the_fitted_attributes_give_the_cdf_by_the_published_formula(X):
    X = np.c_[100 + 3 * X, X[::-1] ** 3]
    model = MonotoneCDFDensity((2, 4), tails="exponential").fit(X)
    h = X.T[:, None]
    for depth, (H, b) in enumerate(zip(model.matrices_, model.biases_, strict=True)):
        assert (H > 0).all()
        h = H @ h + b
        if depth < len(model.factors_):
            h += model.factors_[depth] * np.tanh(h)
    assert_allclose(model.cdf(X), special.expit(h[:, 0].T), rtol=1e-9)
    assert_allclose(model.sf(X), special.expit(-h[:, 0].T), rtol=1e-9)


def test_quantiles_undo_the_cdf_and_columns_sum_to_the_score(X):
    X = np.c_[X, np.exp(X[::-1] / 4)]
    model = MonotoneCDFDensity().fit(X)
    levels = np.array([[1e-200, 1e-9], [0.3, 0.5], [0.99, 1 - 1e-9]])
    assert_allclose(model.cdf(model.ppf(levels)), levels, rtol=1e-7)
    assert (model.ppf([[0, 1]]) == [[-np.inf, np.inf]]).all()
    assert_allclose(model.logpdf(X).sum(axis=1), model.score_samples(X))
    assert_allclose(
        model.logpdf(X)[:, 0],
        MonotoneCDFDensity().fit(X[:, :1]).score_samples(X[:, :1]),
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"filters": (10**4,) * 4}, "filters.*2,000 parameters"),
        ({"filters": (64,) * 4}, "filters.*2,000 parameters"),
        ({"filters": (1,) * 500}, "filters.*32 layers"),
        ({"bin_width": 1e-300}, "bin_width must be between .* column 0"),
        ({"bin_width": 1e300}, "bin_width must be between .* column 0"),
    ],
)
def test_a_size_that_cannot_work_is_refused_with_its_limit(X, params, message):
    with pytest.raises(ValueError, match=message):
        MonotoneCDFDensity(**params).fit(X)


@pytest.mark.parametrize("bin_width", [None, 0.25])
@pytest.mark.parametrize("tails", ["auto", "exponential"])
@pytest.mark.parametrize("filters", ["auto", (3, 2)])
@pytest.mark.parametrize("kind", ["skewed", "two modes", "zeros"])
def test_the_attributes_rebuild_the_model_or_say_how_to_fit_one_that_they_do(
    rng, kind, filters, tails, bin_width
):
    x, is_first = rng.lognormal(size=1000), rng.random(1000) < 0.5
    X = np.c_[
        {"skewed": x, "two modes": x + 90 * is_first, "zeros": x * is_first}[kind]
    ]
    model = MonotoneCDFDensity(filters, bin_width, tails, tol=0.01).fit(X)
    if not hasattr(model, "matrices_"):
        assert not (filters != "auto" and tails == "exponential" and bin_width)
        for name in ("matrices_", "biases_", "factors_"):
            with pytest.raises(AttributeError, match="tails='exponential'"):
                getattr(model, name)
        return
    parameters = model.matrices_, model.biases_, model.factors_
    rebuilt = MonotoneCDFDensity.from_parameters(*parameters, bin_width)
    assert_allclose(rebuilt.score_samples(X), model.score_samples(X), atol=1e-7)


@pytest.mark.parametrize(("center", "scale"), [(0, 1), (1e4, 0.01), (-3, 1e5)])
def test_given_parameters_make_a_whole_model_that_a_fit_leaves_alone(X, center, scale):
    """Without factors, the layers are linear and the distribution is logistic."""
    matrices = [np.full((1, 2, 1), 1 / scale), np.full((1, 1, 2), 0.5)]
    biases = [np.full((1, 2, 1), -center / scale), np.zeros((1, 1, 1))]
    parameters = matrices, biases, [np.zeros((1, 2, 1))]
    model = clone(MonotoneCDFDensity.from_parameters(*parameters)).fit(X)
    truth, x = stats.logistic(center, scale), center + scale * X
    assert_allclose(model.logpdf(x), truth.logpdf(x), atol=1e-7)
    assert_allclose(model.ppf([[0.1]]), truth.ppf(0.1))
    assert (
        stats.kstest(model.sample(500, random_state=0)[:, 0], truth.cdf).pvalue > 0.01
    )
    assert np.isfinite(TransformedDensity(model, GSMDensity()).fit(x).score(x))
    coder = MonotoneCDFDensity.from_parameters(*parameters, scale, offsets=center)
    mass = truth.cdf(center + 1.5 * scale) - truth.cdf(center + 0.5 * scale)
    assert_allclose(coder.code_length([[center + scale]]), -np.log2(mass))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"matrices": [-np.ones((2, 3, 1)), np.ones((2, 1, 3))]}, "softplus"),
        ({"factors": [np.full((2, 3, 1), 1.5)]}, "tanh"),
        ({"factors": []}, "Got the shapes"),
        ({"matrices": []}, "Got the shapes"),
        ({"biases": [np.ones((2, 3)), np.ones((2, 1))]}, "Got the shapes"),
        ({"factors": [np.full((2, 3, 1), np.nan)]}, "finite"),
        ({"bin_width": "auto"}, "needs training rows"),
        ({"offsets": [0, 0, 0]}, "offsets"),
    ],
)
def test_parameters_that_make_no_cdf_are_refused(change, message):
    valid = {
        "matrices": [np.ones((2, 3, 1)), np.ones((2, 1, 3))],
        "biases": [np.ones((2, 3, 1)), np.ones((2, 1, 1))],
        "factors": [np.zeros((2, 3, 1))],
    }
    with pytest.raises(ValueError, match=message):
        MonotoneCDFDensity.from_parameters(**valid | change)


def test_a_network_behind_an_asinh_is_not_passed_off_as_the_published_one(X):
    assert not hasattr(MonotoneCDFDensity((3,), 1, "heavy").fit(X), "matrices_")


def test_each_column_has_its_own_bin_width(X):
    X = np.c_[(4 * X).round() / 4, 5 * (X[::-1] ** 2).round(), X]
    auto = MonotoneCDFDensity(bin_width="auto").fit(X)
    assert list(auto.bin_width_) == list(auto.steps_) == [0.25, 5, 0]
    listed = MonotoneCDFDensity(bin_width=[0.25, 5, None]).fit(X)
    assert_allclose(listed.logpdf(X), auto.logpdf(X))
    for j, width in enumerate([0.25, 5, None]):
        alone = MonotoneCDFDensity(bin_width=width).fit(X[:, [j]])
        assert_allclose(alone.score_samples(X[:, [j]]), auto.logpdf(X)[:, j], atol=1e-7)
    with pytest.raises(ValueError, match="column 2 has none"):
        auto.code_length(X)


def test_automatic_bin_widths_code_at_the_entropy(rng):
    X = np.c_[rng.integers(8, size=20_000) / 10, 25 * rng.integers(2, size=20_000)]
    model = MonotoneCDFDensity(bin_width="auto").fit(X)
    assert model.code_length(X).mean() == pytest.approx(3 + 1, abs=0.01)
    assert model.probability_tables()[1].probabilities.max() == pytest.approx(0.5, 0.03)


def test_a_fit_that_reaches_max_iter_warns(X):
    with pytest.warns(ConvergenceWarning, match="column 0 reached max_iter=3"):
        model = MonotoneCDFDensity(max_iter=3).fit(X)
    assert (model.n_iter_, model.converged_) == (3, False)


def test_missing_values_are_skipped_and_passed_through(rng):
    X = rng.laplace(scale=[1, 5], size=(600, 2)).round(1)
    X[rng.random(X.shape) < 0.2] = np.nan
    model = MonotoneCDFDensity((3,), bin_width=0.1).fit(X)
    expected = np.full(X.shape, np.nan)
    for j, seen in enumerate(~np.isnan(X.T)):
        alone = MonotoneCDFDensity((3,), bin_width=0.1).fit(X[seen, j, None])
        expected[seen, j] = alone.score_samples(X[seen, j, None])
    assert_allclose(model.logpdf(X), expected, atol=1e-6)
    assert_allclose(model.score_samples(X), np.nansum(expected, axis=1), atol=1e-6)
    bits = -np.nansum(expected + np.log(0.1), axis=1) / np.log(2)
    assert_allclose(model.code_length(X), bits, atol=1e-5)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-7)
    assert np.isfinite(model.log_det_jacobian(X)).all()


TAILS = ["exponential", "heavy"]


@pytest.mark.parametrize(
    ("output", "distribution"),
    [("logistic", "logistic"), ("normal", "norm"), ("uniform", "uniform")],
)
def test_transform_gives_the_requested_distribution_and_inverts(
    X, output, distribution
):
    model = MonotoneCDFDensity(output_distribution=output).fit(X)
    Y = model.transform(X)
    assert stats.kstest(Y[:, 0], distribution).pvalue > 0.1
    assert_allclose(model.inverse_transform(Y), X, atol=1e-9)


@pytest.mark.parametrize("tails", TAILS)
@pytest.mark.parametrize("output", ["logistic", "normal"])
def test_far_values_and_a_spike_invert(X, tails, output):
    X[:900] = 0
    model = MonotoneCDFDensity(tails=tails, output_distribution=output).fit(X)
    far = np.array([[-1e6], [-1e3], [-1e-3], [0], [1e-3], [1e3], [1e6]])
    assert (np.diff(model.transform(far)[:, 0]) > 0).all()
    assert_allclose(
        model.inverse_transform(model.transform(far)), far, rtol=1e-8, atol=1e-12
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_sampled_as_a_frame(rng, frame):
    table = frame({"size": rng.normal(size=99), "count": rng.poisson(3, 99)})
    found = MonotoneCDFDensity().fit(table).sample(9, random_state=0)
    assert isinstance(found, frame)
    assert list(found.columns) == ["size", "count"]
    expected = MonotoneCDFDensity().fit(table.to_numpy()).sample(9, random_state=0)
    assert_allclose(found.to_numpy(), expected)


def test_the_criteria_count_the_weights_and_biases(X):
    model = MonotoneCDFDensity((), tails="exponential").fit(X)
    deviance = -2 * stats.logistic(*stats.logistic.fit(X)).logpdf(X).sum()
    assert model.aic(X) == pytest.approx(deviance + 2 * 2, abs=1)
    assert model.bic(X) == pytest.approx(deviance + 2 * np.log(len(X)), abs=1)


def test_a_spike_lies_within_its_cell_on_a_very_fine_lattice(rng):
    X = rng.gamma(2, 5000, (400, 1)).round(5) * (rng.random((400, 1)) < 0.7)
    X[:2, 0] = 100, 100.00001
    model = MonotoneCDFDensity().fit(X)
    mass = model.steps_[0] * np.exp(model.score([[0]]))
    assert mass == pytest.approx(np.mean(X == 0), rel=1e-3)
