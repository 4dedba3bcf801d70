"""Predictive distributions and conditional samples, on each column's own support."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_gsm import GSMCopula, GSMRegressor

TARGETS = {
    "counts": lambda x, rng: rng.poisson(np.exp(x)),
    "large counts": lambda x, rng: np.round(100 + 20 * x + rng.normal(size=len(x))),
    "flag": lambda x, rng: x + rng.normal(size=len(x)) > 1,
    "amounts": lambda x, rng: rng.lognormal(x),
    "claims": lambda x, rng: (
        rng.lognormal(5 + x / 2) * (x + rng.normal(size=len(x)) > 2)
    ),
    "symmetric": lambda x, rng: x + rng.standard_t(8, len(x)),
}


@pytest.fixture(scope="module", params=TARGETS)
def table(request):
    rng = np.random.default_rng(0)
    # The mean of a lognormal column needs more rows.
    X = rng.normal(size=(2000 if request.param == "amounts" else 800, 2))
    return X, TARGETS[request.param](X[:, 0], rng).astype(float)


@pytest.fixture(scope="module", params=["regressor", "copula"])
def predict(request, table):
    X, y = table
    if request.param == "regressor":
        model = GSMRegressor(n_estimators=4, random_state=0)
        return model.fit(X, y).predict_distribution
    model = GSMCopula(random_state=0).fit(np.c_[X, y])
    return lambda X: model.predict_distribution(np.c_[X, np.zeros(len(X))], 2)


def test_the_predictions_average_to_the_column(table, predict):
    X, y = table
    found = predict(X)
    assert found.mean().mean() == pytest.approx(y.mean(), rel=0.1, abs=0.03 * y.std())
    assert stats.ks_2samp(found.rvs(random_state=0), y, method="asymp").statistic < 0.04


def test_quantiles_and_draws_are_possible_values(table, predict):
    X, y = table
    found = predict(np.vstack([X[:50], 100 * X[:50], [[np.nan, 0]]]))
    levels = np.array([[1e-6], [0.05], [0.5], [0.95]])
    for values in found.ppf(levels), found.isf(levels), found.rvs((9, 101), 0):
        assert np.isfinite(values).all()
        assert np.sign(values.min()) >= np.sign(y.min())
        assert (y % 1).any() or not (values % 1).any()
    assert (found.cdf(found.ppf(levels)) > 0.999 * levels).all()
    assert (found.ppf(0) == -np.inf).all() == (y.min() < 0)


def test_every_method_agrees_with_draws(table, predict):
    found = predict(np.array([[-0.5, 0], [1, 0], [np.nan, 1]]))
    draws = np.sort(found.rvs((40_000, 3), random_state=0), axis=0)
    top = table[1].max()
    capped = np.minimum(draws, top)  # The moments neglect the tail beyond the data.
    assert_allclose(found.mean(), capped.mean(axis=0), rtol=0.15, atol=0.02)
    assert_allclose(found.std(), capped.std(axis=0), rtol=0.3)
    assert_allclose(found.var(), found.std() ** 2)
    points = draws[[4000, 20_000, 39_000]]
    expected = (draws[:, None] <= points).mean(axis=0)
    assert_allclose(found.cdf(points), expected, atol=0.01)
    assert_allclose(found.sf(points), 1 - expected, atol=0.01)
    assert_allclose(np.exp(found.logcdf(points)) + np.exp(found.logsf(points)), 1)
    low, high = found.interval(0.8)
    assert (np.mean((low <= draws) & (draws <= high), axis=0) > 0.79).all()
    assert (np.mean(draws < found.median(), axis=0) < 0.51).all()
    expected = draws[:32_000].mean(axis=0)
    assert_allclose(found.expected_shortfall(0.8), expected, rtol=0.03, atol=0.04)


def test_the_density_is_that_of_the_cdf(table, predict):
    X, y = table
    found, y = predict(X[y != 0][:200]), y[y != 0][:200]
    step = 1e-4 if (y % 1).any() else 1
    masses = found.cdf(y + step / 2) - found.cdf(y - step / 2)
    assert_allclose(found.pdf(y) * step, masses, rtol=0.01)


def test_a_rating_has_the_moments_of_its_probabilities(rng):
    x = rng.normal(size=(1000, 1))
    y = np.clip(np.round(3 + x[:, 0] + 0.4 * rng.normal(size=1000)), 1, 5)
    model = GSMRegressor(n_estimators=4, random_state=0).fit(x, y)
    rows, values = [[-4], [-2], [0.3], [np.nan]], np.c_[-1:8]
    found = model.predict_distribution(rows)
    masses = found.pdf(values)
    assert_allclose(masses[2:7].sum(axis=0), 1, atol=1e-3)
    assert masses[[0, 1, 7, 8]].max() < 1e-3
    mean = (masses * values)[2:7].sum(axis=0)
    assert_allclose([found.mean(), model.predict(rows)], [mean, mean], atol=0.005)
    variance = (masses * (values - mean) ** 2)[2:7].sum(axis=0)
    assert_allclose(found.var(), variance, atol=0.005)


@pytest.mark.parametrize("kind", [GSMRegressor, GSMCopula])
def test_a_distribution_of_dates_takes_dates_of_any_type(rng, kind):
    x = rng.normal(size=400)
    days = np.round(50 * x + 10 * rng.normal(size=400)).astype("m8[D]")
    frame = pd.DataFrame({"x": x, "day": np.datetime64("2020-06-01T00:00:00") + days})
    model, row = kind(1, random_state=0), frame[:1].assign(x=0)
    if kind is GSMCopula:
        found = model.fit(frame).predict_distribution(row, "day")
    else:
        found = model.fit(frame[["x"]], frame.day).predict_distribution(row[["x"]])
    day = pd.Timestamp("2020-06-11", tz="UTC")
    expected = found.cdf(day.timestamp())
    assert expected == pytest.approx(stats.norm.cdf(10.5, 0, 10), abs=0.06)
    for same in day.date(), day.tz_convert("Asia/Tokyo"), np.datetime64("2020-06-11"):
        assert found.cdf(same) == expected
    assert_array_equal(found.cdf(pd.Series([day, pd.NaT])), [*expected, np.nan])


def test_a_gaussian_copula_has_its_closed_form(rng):
    scores = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000)
    model = GSMCopula(1, random_state=0).fit(np.exp(scores))
    truth, levels = stats.lognorm(0.6, scale=np.exp(0.8)), np.array([0.1, 0.5, 0.9])
    found = model.predict_distribution([[np.e, np.nan]], 1)
    assert_allclose(found.ppf(levels), truth.ppf(levels), rtol=0.06)
    assert_allclose([*found.mean(), *found.std()], [truth.mean(), truth.std()], 0.08)
    samples = model.sample(20_000, given={0: np.e})
    assert_array_equal(samples[:, 0], np.e)
    assert_allclose(np.quantile(samples[:, 1], levels), truth.ppf(levels), rtol=0.06)


@pytest.fixture(scope="module")
def birds():
    rng = np.random.default_rng(0)
    species = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    frame = {
        "species": np.array(["finch", "gull", "wren"])[species],
        "mass": rng.lognormal(np.array([3, 4, 2.5])[species], 0.2),
        "eggs": rng.poisson(np.array([4, 2, 6])[species]),
    }
    return GSMCopula(random_state=0).fit(pd.DataFrame(frame))


def test_conditional_samples_agree_with_rejection_sampling(birds):
    everything = birds.sample(200_000)
    expected = everything.query("species == 'finch' and eggs == 1").mass
    found = birds.sample(5000, given={"species": "finch", "eggs": 1})
    assert (found[["species", "eggs"]] == ["finch", 1]).all(axis=None)
    assert stats.ks_2samp(found.mass, expected).statistic < 0.04
    with pytest.raises(ValueError, match="'species' can't have the value 'owl'"):
        birds.sample(given={"species": "owl"})
    with pytest.raises(ValueError, match="given"):
        birds.sample(given={"colour": "red"})


def test_a_category_has_the_probabilities_of_bayes_rule(birds):
    masses = np.array([12, 16, 20, 55])
    rows = pd.DataFrame({"species": None, "mass": masses, "eggs": np.nan})
    found, names = (
        birds.predict_distribution(rows, "species"),
        ["finch", "gull", "wren"],
    )
    joint = stats.norm.pdf(np.log(masses), np.c_[[3, 4, 2.5]], 0.2) * np.c_[[5, 3, 2]]
    assert_allclose(found.pdf(np.c_[names]), joint / joint.sum(axis=0), atol=0.12)
    assert_array_equal(found.mode(), ["wren", "finch", "finch", "gull"])
    assert_array_equal(found.logpdf("owl"), -np.inf)
    frequencies = np.mean(found.rvs((4000, len(found)), 0) == "wren", axis=0)
    assert_allclose(frequencies, found.pdf("wren"), atol=0.03)
