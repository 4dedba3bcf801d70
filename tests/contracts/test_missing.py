"""Missing values mean the same in every form, in every estimator that takes them."""

from contextlib import nullcontext
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from sklearn_gsm import (
    GSMCopula,
    GSMDensity,
    GSMImputer,
    GSMOutlierDetector,
    GSMRegressor,
    MonotoneCDFDensity,
)

RNG = np.random.default_rng(0)
WHOLE = np.round(30 * RNG.standard_t(5, (200, 3)) @ (np.eye(3) + 0.5))
Y = np.abs(WHOLE[:, 0]) + RNG.normal(size=200)
MISSING = RNG.random(WHOLE.shape) < 0.2
MISSING[5] = True
X = np.where(MISSING, np.nan, WHOLE)
X.flags.writeable = False
NAMES = ["a", "b", "c"]
OBJECTS = np.where(MISSING, None, WHOLE)
FORMS = {
    "mask": lambda: np.ma.array(
        np.where(MISSING, -9999, WHOLE).astype(int), mask=MISSING
    ),
    "masked rows": lambda: list(np.ma.array(WHOLE, mask=MISSING)),
    "None": lambda: OBJECTS.tolist(),
    "NA in lists": lambda: np.where(MISSING, np.array(pd.NA), WHOLE).tolist(),
    "NA in objects": lambda: pd.DataFrame(np.where(MISSING, np.array(pd.NA), WHOLE)),
    "NA in integers": lambda: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "null": lambda: pl.DataFrame(X, NAMES).fill_nan(None).cast(pl.Int32),
}
ESTIMATORS = {
    "score_samples": GSMDensity("student"),
    "predict_proba": GSMDensity("student", 2, random_state=0),
    "score_samples of a copula": GSMCopula(1, random_state=0),
    "logpdf": MonotoneCDFDensity((3,)),
    "transform": GSMImputer(2, n_estimators=4, random_state=0),
    "decision_function": GSMOutlierDetector(random_state=0),
    "predict": GSMRegressor(1, n_estimators=4, random_state=0),
}
ENSEMBLES = ["transform", "predict"]


def call(model, method, rows):
    return getattr(model, method.split()[0])(rows)


def result(method, training, new, y=Y, **fit_params):
    model = clone(ESTIMATORS[method]).fit(training, y, **fit_params)
    return call(model, method, new)


@cache
def fitted(method):
    return clone(ESTIMATORS[method]).fit(X, Y)


@cache
def plain_result(method):
    return call(fitted(method), method, X)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_every_form_gives_the_result_of_nan(method):
    assert get_tags(ESTIMATORS[method]).input_tags.allow_nan
    expected = plain_result(method)
    for name, make in FORMS.items():
        rows = make()
        assert_allclose(result(method, rows, rows), expected, atol=1e-9, err_msg=name)
        assert repr(rows) == repr(make())


@pytest.mark.parametrize("method", ENSEMBLES)
@pytest.mark.parametrize("dtype", [float, object, "string", "category", "M8[s]"])
def test_a_predictor_goes_on_without_a_column_with_nothing_observed(method, dtype):
    frame, model = pd.DataFrame(X, columns=NAMES), clone(ESTIMATORS[method])
    frame["empty"] = pd.Series([None] * len(X), dtype=dtype)
    warns = pytest.warns(UserWarning, match="'empty'.* no observed value")
    with warns if method == "transform" else nullcontext():
        model.fit(frame, Y)
    found = np.asarray(getattr(model, method)(frame))
    found = found[:, :3].astype(float) if found.ndim == 2 else found
    assert_allclose(found, plain_result(method))
    assert model.density_.sample(5).columns[3] == "empty"
    with pytest.raises(ValueError, match="Column 0 has no observed value"):
        model.fit(X * np.nan, Y)


@pytest.mark.parametrize("method", [m for m in ESTIMATORS if m not in ENSEMBLES])
def test_a_column_with_nothing_observed_is_named(method):
    frame, model = pd.DataFrame(X, columns=NAMES), clone(ESTIMATORS[method])
    with pytest.raises(ValueError, match="Column 'b' has no observed value"):
        model.fit(frame.assign(b=np.nan), Y)
    with pytest.raises(ValueError, match="Column 2 has no observed value"):
        model.fit(X, Y, sample_weight=MISSING[:, 2])
    with pytest.raises(NotFittedError):
        call(model, method, X)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_a_row_does_not_depend_on_the_others_and_infinity_is_refused(method):
    function = partial(call, fitted(method), method)
    alone = np.concatenate([function(row[None]) for row in X[:12]])
    assert_allclose(alone, plain_result(method)[:12], atol=1e-9)
    far = function([[1e200, np.nan, 0], [0, 1e9, 0]])
    assert np.isfinite(far[:, ::2] if method == "logpdf" else far).all()
    with pytest.raises(ValueError, match="infinity"):
        function([[np.inf, np.nan, 0]])


@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 7])
def test_tiny_tables(method, n_rows):
    rows = np.r_[WHOLE[:1], X[6:]][:n_rows]
    assert np.isfinite(result(method, rows, WHOLE, Y[:n_rows])).all()


@pytest.mark.parametrize("method", ESTIMATORS)
def test_weights_are_repeated_rows_in_any_order(method):
    weights = np.random.default_rng(1).integers(0, 4, 200)
    rows = np.arange(200).repeat(weights)[::-1]
    expected = result(method, X[rows], X, Y[rows])
    assert_allclose(result(method, X, X, sample_weight=weights), expected, atol=1e-4)


@pytest.mark.parametrize("method", ENSEMBLES)
def test_units_and_constant_columns_do_not_change_an_ensemble(method):
    units, offsets = np.array([1e-9, 1, 1e9]), np.array([0, 1e6, 0])
    moved = np.c_[X * units + offsets, np.full(200, 3)]
    found = result(method, moved, moved, 1e-6 * Y)
    found = 1e6 * found if method == "predict" else (found[:, :3] - offsets) / units
    assert_allclose(found[6:], plain_result(method)[6:], atol=1e-4)


@pytest.mark.parametrize("method", ENSEMBLES)
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_an_ensemble_is_the_same_on_two_jobs_and_shows_progress(
    method, backend, capsys
):
    model = clone(ESTIMATORS[method]).set_params(n_jobs=2, verbose=True)
    with joblib.parallel_config(backend=backend):
        found = getattr(model.fit(X, Y), method)(X)
    assert "4/4" in capsys.readouterr().err
    assert_array_equal(found, plain_result(method))


def test_a_rare_code_is_harmless():
    coded, blank = X.copy(), X.copy()
    coded[10:14, 2], blank[10:14, 2] = -99999, np.nan
    coded[10:14, 1] = blank[10:14, 1] = np.nan
    is_hidden = np.isnan(coded)
    errors, without = (
        (result("transform", rows, rows) - WHOLE)[is_hidden] for rows in (coded, blank)
    )
    assert np.abs(errors).max() < np.ptp(WHOLE)
    assert errors.std() < 1.1 * without.std()
    errors, without = (result("predict", rows, rows) - Y for rows in (coded, blank))
    assert np.abs(errors[10:14]).max() < np.ptp(Y)
    assert errors[14:].std() < 1.1 * without[14:].std()
