"""The densities of rows share one interface."""

import functools
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import GSMCopula, GSMDensity, MonotoneCDFDensity, TransformedDensity

ROWS = np.random.default_rng(0).normal(size=(300, 2)) + 9 * np.arange(300)[:, None] % 27
DENSITIES = {
    "gsm": GSMDensity("student", 3, random_state=0),
    "copula": GSMCopula(3, random_state=0),
    "transformed": TransformedDensity(
        StandardScaler(), GSMDensity("student", 3, random_state=0)
    ),
    "columns": MonotoneCDFDensity((3,), random_state=0),
}
MIXTURES = ["gsm", "copula", "transformed"]
LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@functools.cache
def fitted(name, library=None):
    X = library.DataFrame({"b": ROWS[:, 0], "a": ROWS[:, 1]}) if library else ROWS
    return clone(DENSITIES[name]).fit(X)


@pytest.mark.parametrize("name", DENSITIES)
def test_sample_takes_a_number_and_a_seed(name):
    sample = fitted(name).sample
    parameters = inspect.signature(sample).parameters
    assert next(iter(parameters)) == "n_samples"
    assert parameters["random_state"].default is None
    assert type(sample()) is np.ndarray
    assert sample().shape == (1, 2)
    assert_array_equal(sample(5), sample(5))  # The estimator's own seed is used.
    assert_array_equal(sample(5, random_state=1), sample(5, random_state=1))
    assert (sample(5, random_state=1) != sample(5, random_state=2)).all()


@LIBRARIES
@pytest.mark.parametrize("name", DENSITIES)
def test_a_frame_is_sampled_as_a_frame(name, library):
    sample = fitted(name, library).sample(5, random_state=0)
    assert type(sample) is library.DataFrame
    assert list(sample.columns) == ["b", "a"]
    assert_allclose(sample, fitted(name).sample(5, random_state=0), atol=1e-6)


@LIBRARIES
@pytest.mark.parametrize(
    ("name", "derive", "columns"),
    [
        ("gsm", lambda model: model.marginal(["a"]), ["a"]),
        ("copula", lambda model: model.marginals_, ["b", "a"]),
    ],
    ids=["marginal", "marginals_"],
)
def test_a_derived_model_samples_frames_too(name, derive, columns, library):
    sample = derive(fitted(name, library)).sample(5, random_state=0)
    assert type(sample) is library.DataFrame
    assert list(sample.columns) == columns


@pytest.mark.parametrize("name", DENSITIES)
def test_a_likelihood_comes_with_its_criteria(name):
    model = fitted(name)
    deviance = -2 * len(ROWS) * model.score(ROWS)
    assert model.n_parameters_ > 4
    assert model.aic(ROWS) == pytest.approx(deviance + 2 * model.n_parameters_)
    assert model.bic(ROWS) > model.aic(ROWS)


@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixture_has_as_many_components_as_it_was_given(name):
    model = fitted(name)
    assert model.predict_proba(ROWS).shape == (len(ROWS), 3)
    assert (model.density_ if name == "transformed" else model).n_components_ == 3


@pytest.mark.parametrize("name", MIXTURES)
def test_fit_predict_finds_the_clusters(name):
    labels = clone(DENSITIES[name]).fit_predict(ROWS)
    assert_array_equal(labels, fitted(name).predict(ROWS))
    assert sorted(labels[:3]) == [0, 1, 2]
    assert np.mean(labels == np.resize(labels[:3], len(ROWS))) > 0.9


@pytest.mark.parametrize("name", ["gsm", "copula"])
def test_a_column_is_predicted_by_position_or_by_name(name):
    rows = ROWS[:30] * [1, np.nan]
    by_position = fitted(name).predict_distribution(rows, 1).median()
    frame = pd.DataFrame(rows, columns=["b", "a"])
    assert_allclose(
        fitted(name, pd).predict_distribution(frame, "a").median(), by_position
    )
    assert np.abs(by_position - ROWS[:30, 1]).mean() < 1.5
