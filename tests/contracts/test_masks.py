"""A masked value never becomes data, and a mask that hides nothing changes nothing."""

import copy
import functools
import inspect

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import sklearn_gsm as gsm
from sklearn_gsm import display, metrics

# The values are between 0 and 1, so that they also serve as the levels of quantiles.
ROWS = np.random.default_rng(0).beta(3, 3, size=(200, 2)).round(4)
ESTIMATORS = [
    gsm.GSMDensity("student"),
    gsm.DivisiveNormalizer("radial", prior="student"),
    gsm.MonotoneCDFDensity((3,), bin_width=1e-4),
    gsm.TransformedDensity(StandardScaler(), gsm.GSMDensity("student")),
]
OTHER_ARGUMENTS = {"posterior_mean": [0.1]}
# These methods take no missing values in any estimator.
COMPLETE = ["posterior_mean", "ppf", "characteristic_function"]
NORMAL = stats.norm(0.5, 0.2)


def methods_with(*names):
    """List each estimator with each public method that has one of these parameters."""
    return [
        pytest.param(estimator, method, id=f"{type(estimator).__name__}.{method}")
        for estimator in ESTIMATORS
        for method, function in inspect.getmembers(type(estimator), inspect.isfunction)
        if not method.startswith(("_", "set_"))
        and set(names) & set(inspect.signature(function).parameters)
    ]


@functools.cache
def fitted(estimator):
    return clone(estimator).fit(ROWS)


def with_one_masked(values):
    masked = np.ma.array(values, copy=True)
    masked[(0,) * masked.ndim] = np.ma.masked
    return masked


@pytest.mark.parametrize(("estimator", "method"), methods_with("X", "Q", "T"))
def test_every_method_refuses_masked_rows_or_takes_them_as_missing(estimator, method):
    def call(rows):
        model = copy.deepcopy(fitted(estimator))
        result = getattr(model, method)(rows, *OTHER_ARGUMENTS.get(method, []))
        if method == "predict_distribution":
            return result.mean()
        return model.score(ROWS) if result is model else result

    takes_missing = get_tags(estimator).input_tags.allow_nan and method not in COMPLETE
    for rows in (with_one_masked(ROWS), list(with_one_masked(ROWS))):
        if takes_missing:
            assert_array_equal(call(rows), call(with_one_masked(ROWS).filled(np.nan)))
        else:
            with pytest.raises(ValueError, match="masked values"):
                call(rows)
    result = call(np.ma.array(ROWS, mask=False))
    assert not np.ma.isMaskedArray(result)
    assert_array_equal(result, call(ROWS))


@pytest.mark.parametrize(("estimator", "method"), methods_with("sample_weight"))
def test_every_method_refuses_masked_weights(estimator, method):
    call, weights = (
        getattr(copy.deepcopy(fitted(estimator)), method),
        np.ones(len(ROWS)),
    )
    call(ROWS, sample_weight=np.ma.array(weights, mask=False))
    with pytest.raises(ValueError, match="sample_weight has masked values"):
        call(ROWS, sample_weight=with_one_masked(weights))


def axes():
    return Figure().subplots()


FUNCTIONS = {
    "fit_histogram": lambda X: gsm.fit_histogram(X[:, 0] - 0.5, bins=16).scatter_,
    "divergence": lambda X: metrics.histogram_divergence(X[:, 0], NORMAL),
    "bin_masses": lambda X: metrics.bin_masses(NORMAL, [0 * X[:, 0] + range(200)]),
    "histogram": lambda X: (
        display.HistogramDisplay.from_estimator(NORMAL, X[:, 0], ax=axes()).density
    ),
    "cdf": lambda X: (
        display.CDFDisplay.from_estimator(
            gsm.GSMDensity("gaussian").fit(ROWS[:, :1]), X[:, 0], ax=axes()
        ).values
    ),
    "conditional": lambda X: (
        display.ConditionalHistogramDisplay.from_samples(X, ax=axes()).counts
    ),
    "contours": lambda X: display.JointContourDisplay.from_samples(X, ax=axes()).counts,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_and_displays_refuse_masked_values(name):
    function = FUNCTIONS[name]
    with pytest.raises(ValueError, match="masked values"):
        function(with_one_masked(ROWS))
    assert_array_equal(function(np.ma.array(ROWS, mask=False)), function(ROWS))
