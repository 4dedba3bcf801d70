"""Mixtures with known parameters: their scores, marginals and tail probabilities."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone

from sklearn_gsm import GSMDensity


def test_a_known_mixture_is_scipys_weighted_sum(three_students, X):
    locations = np.array([[0, 0], [12, 3], [-4, 15]])
    scatters = np.array(
        [[[1, 0.8], [0.8, 1]], [[2, 0], [0, 0.3]], [[1, -0.5], [-0.5, 2]]]
    )
    dfs, weights = [2, 5, 10], [0.5, 0.3, 0.2]
    components = map(stats.multivariate_t, locations, scatters, dfs)
    logs = np.log(weights) + np.transpose([c.logpdf(X) for c in components])
    assert_allclose(
        three_students.score_samples(X), special.logsumexp(logs, axis=1), atol=1e-6
    )
    assert_allclose(
        three_students.predict_proba(X), special.softmax(logs, axis=1), atol=1e-6
    )
    assert_array_equal(three_students.predict(X), logs.argmax(axis=1))
    columns = stats.t(np.c_[dfs], locations[:, 1:], np.sqrt(scatters[:, 1, 1:]))
    assert_allclose(
        three_students.cdf(X)[:, 1], weights @ columns.cdf(X[:, 1]), atol=1e-7
    )
    assert_allclose(three_students.ppf(three_students.cdf(X[:999])), X[:999], atol=1e-6)


def test_known_parameters_survive_clone_fit_and_pickle(three_students, X):
    for model in (
        clone(three_students),
        clone(three_students).fit(X + 1),
        pickle.loads(pickle.dumps(three_students)),
    ):
        assert_array_equal(model.score_samples(X), three_students.score_samples(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], np.eye(3), "gaussian"), "shapes"),
        (([0, 0], [[1, 2], [2, 1]], "gaussian"), "positive definite"),
        (([0, 0], [[1, 0.5], [0, 1]], "gaussian"), "symmetric"),
        (([0], [[1]], "student"), "needs a value for df"),
        (([0], [[1]], "gaussian", [1, 1]), "weight"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        GSMDensity.from_parameters(*arguments)


def test_the_tail_probability_of_a_mixture_is_calibrated(three_students):
    p = three_students.tail_probability(
        three_students.sample(1_000_000, random_state=2)
    )
    levels = np.array([0.001, 0.01, 0.1, 0.5, 0.9])
    assert_allclose((p[:, None] < levels).mean(axis=0), levels, rtol=0.01, atol=1e-4)
    far = three_students.tail_probability(np.outer(np.logspace(2, 12, 6), [1, -1]))
    assert_allclose(np.diff(np.log10(far)), -4, atol=0.1)  # as radius**-df


@pytest.mark.parametrize("n_components", [1, 2])
def test_the_tail_probability_is_calibrated_with_zeros_and_a_duplicate(
    three_students, X, n_components
):
    rows = X[three_students.predict(X) == 0][:, [0, 1, 0]]
    rows[::5] = 0
    p = (
        GSMDensity("student", n_components, random_state=0)
        .fit(rows)
        .tail_probability(rows)
    )
    assert p[::5].min() > 0.8
    assert_allclose([np.mean(p < 0.05), np.mean(p < 0.5)], [0.05, 0.5], atol=0.01)


def test_a_marginal_is_chosen_by_name_or_position(X):
    frame = pd.DataFrame(np.c_[X, X[::-1, 0]][:3000], columns=list("abc"))
    model = GSMDensity("student").fit(frame)
    marginal = clone(model.marginal(["c", 0]))
    expected = stats.multivariate_t(
        model.location_[[2, 0]], model.scatter_[[2, 0]][:, [2, 0]], model.prior_.df
    )
    assert_allclose(
        marginal.score_samples(frame[["c", "a"]]),
        expected.logpdf(frame[["c", "a"]]),
        atol=1e-6,
    )
    for columns in (["z"], [3], [0, "a"], [], [True, False, True]):
        with pytest.raises(ValueError, match="distinct positions or names"):
            model.marginal(columns)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_the_rows_of_a_data_frame_are_sampled_as_one(X, library):
    frame = library.DataFrame({"a": X[:500, 0], "b": X[:500, 1]})
    named, plain = (GSMDensity("student").fit(rows) for rows in (frame, X[:500]))
    pairs = (
        (named, plain, ["a", "b"]),
        (named.marginal(["b"]), plain.marginal([1]), ["b"]),
    )
    for model, unnamed, columns in pairs:
        rows = model.sample(5, random_state=0)
        assert isinstance(rows, library.DataFrame)
        assert list(rows.columns) == columns
        assert_allclose(rows.to_numpy(), unnamed.sample(5, random_state=0))
    assert isinstance(named.project([1, 1]).sample(), np.ndarray)
