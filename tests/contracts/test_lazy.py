"""Dask collections of rows give lazy results, which equal those of rows in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_gsm as gsm
from sklearn_gsm._utils import partitions

ROWS = np.random.default_rng(0).standard_t(5, (300, 3)).round(1)
FRAME = pd.DataFrame(ROWS, 7 + 2 * np.arange(300), ["a", "b", "c"]).rename_axis("id")
ESTIMATORS = [
    gsm.GSMDensity("student", 2, random_state=0),
    gsm.MonotoneCDFDensity(filters=(3,), bin_width=0.1, tails="exponential"),
    gsm.DivisiveNormalizer("radial", prior="student"),
    gsm.TransformedDensity(StandardScaler(), gsm.GSMDensity("student")),
    gsm.GSMCopula(2, random_state=0),
    gsm.GSMImputer(1, n_estimators=4, random_state=0),
    gsm.GSMRegressor(1, n_estimators=4, random_state=0),
    gsm.GSMOutlierDetector(random_state=0),
]
METHODS = """
    cdf code_length decision_function feature_contributions inverse_transform
    log_det_jacobian logpdf multipliers predict predict_proba score_samples sf
    tail_probability transform
""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def never_computed(*arguments, **options):
    raise AssertionError("The result wasn't lazy.")


def lazy_frame():
    """Return the frame in partitions of unknown lengths, of which two are empty."""
    parts = FRAME[:0], FRAME[:1], FRAME[1:200], FRAME[:0], FRAME[200:]
    return dd.from_delayed(list(map(dask.delayed, parts)), FRAME[:0])


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_every_result_per_row_is_lazy_and_keeps_the_index(estimator):
    frame, y = lazy_frame(), FRAME.a + FRAME.b**2
    model, expected = clone(estimator).fit(frame, y), clone(estimator).fit(FRAME, y)
    for name in filter(lambda name: hasattr(model, name), METHODS):
        with dask.config.set(scheduler=never_computed):
            lazy = getattr(model, name)(frame)
        result = lazy.compute()
        assert_allclose(result, getattr(expected, name)(FRAME), atol=1e-9, err_msg=name)
        pd.testing.assert_index_equal(result.index, FRAME.index)
        assert np.all(lazy.dtypes == result.dtypes)
        if result.ndim == 2 and name != "predict_proba":
            assert list(lazy.columns) == list(result.columns) == ["a", "b", "c"]
        if name != "inverse_transform":
            with pytest.raises(ValueError, match=r"feature names|columns"):
                getattr(model, name)(frame[["b", "a", "c"]])
    if hasattr(model, "score"):
        weights = np.arange(300) % 3
        score = model.score(frame, y, sample_weight=da.from_array(weights, 70))
        assert score == pytest.approx(expected.score(FRAME, y, sample_weight=weights))
    if hasattr(model, "bic"):
        assert model.bic(frame) == pytest.approx(expected.bic(FRAME))


def test_arrays_of_any_chunks_give_arrays():
    model, X = clone(ESTIMATORS[0]).fit(ROWS), da.from_array(ROWS, ((0, 120, 180), 2))
    levels = (ROWS % 1 + 0.5) / 2
    for lazy, expected in [
        (model.predict(X), model.predict(ROWS)),
        (
            model.predict_proba(X[X[:, 0] > 0]),
            model.predict_proba(ROWS[ROWS[:, 0] > 0]),
        ),
        (model.multipliers(X=X, method="ml"), model.multipliers(ROWS, "ml")),
        (model.posterior_mean(X, 0.5), model.posterior_mean(ROWS, 0.5)),
        (model.ppf(Q=da.from_array(levels, 100)), model.ppf(levels)),
        (model.characteristic_function(X), model.characteristic_function(ROWS)),
    ]:
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert_allclose(lazy.compute(), expected, atol=1e-12)


def test_a_lazy_result_keeps_the_parameters_that_it_was_made_with():
    model = gsm.GSMDensity("student").fit(ROWS)
    expected, lazy = model.score_samples(ROWS), model.score_samples(da.from_array(ROWS))
    again = model.fit(2 * ROWS).score_samples(da.from_array(ROWS))
    assert_allclose(dask.compute(lazy, again), [expected, model.score_samples(ROWS)])


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_a_pipeline_stays_lazy_whatever_its_output(output):
    pipeline = make_pipeline(clone(ESTIMATORS[2]), gsm.GSMDensity("gaussian"))
    expected = clone(pipeline).fit(FRAME).score_samples(FRAME)
    pipeline.set_output(transform=output).fit(lazy_frame())
    assert_allclose(pipeline.score_samples(lazy_frame()).compute(), expected)


def test_a_sample_of_sorted_and_weighted_rows_stands_for_them_all(monkeypatch):
    monkeypatch.setattr(partitions, "_SAMPLE_ROWS", 1000)
    x = np.linspace(0, 1, 50_000)[:, None]
    model, X = gsm.MonotoneCDFDensity(), da.from_array(x, 7000)
    assert model.fit(X).ppf(0.5) == pytest.approx(0.5, abs=0.02)
    model.fit(X, sample_weight=X[:, 0])
    assert model.ppf(0.25) == pytest.approx(0.5, abs=0.02)


def test_a_table_of_any_types_is_filled_in_and_predicted_from_parquet(tmp_path):
    table = FRAME.assign(
        kind=np.where(FRAME.a > 0, "up", "down"),
        level=pd.Categorical(np.where(FRAME.b > 0, "high", "low")),
        day=pd.date_range("2020-01-01", periods=300),
        count=pd.array(np.arange(300) % 5, "Int64"),
    )
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    dd.from_pandas(table, 3).to_parquet(tmp_path / "in")
    frame = dd.read_parquet(tmp_path / "in")
    imputer = gsm.GSMImputer(1, n_estimators=4, random_state=0)
    imputer.fit_transform(frame).to_parquet(tmp_path / "out")
    expected = clone(imputer).fit_transform(frame.compute())
    pd.testing.assert_frame_equal(dd.read_parquet(tmp_path / "out").compute(), expected)
    y = FRAME.c.to_numpy()
    model = gsm.GSMRegressor(1, n_estimators=4, random_state=0).fit(frame, y)
    lazy = model.predict(frame, return_std=True)
    assert_allclose(dask.compute(*lazy), model.predict(frame.compute(), True))


def test_equal_partitions_get_different_draws_that_a_seed_repeats():
    imputer = gsm.GSMImputer(1, sample_posterior=True, n_estimators=4, random_state=0)
    X = da.from_array(np.tile([np.nan, 1, 1], (40, 1)), 20)
    draws = imputer.fit(ROWS).transform(X).compute()[:, 0]
    assert np.mean(draws[:20] == draws[20:]) < 0.5
    assert_allclose(imputer.transform(X).compute()[:, 0], draws)


def test_a_predictive_distribution_checks_the_names_too():
    model = gsm.GSMDensity("student").fit(FRAME)
    expected = model.predict_distribution(FRAME, "b").mean()
    assert_allclose(model.predict_distribution(lazy_frame(), "b").mean(), expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict_distribution(lazy_frame()[["b", "a", "c"]])
