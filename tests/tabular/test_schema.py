"""DataFrames as they come, with text, categories, dates and decimals."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm import (
    GSMCopula,
    GSMDensity,
    GSMImputer,
    GSMOutlierDetector,
    GSMRegressor,
    MonotoneCDFDensity,
)

N = 400
ESTIMATORS = [GSMCopula, GSMImputer, GSMOutlierDetector, GSMRegressor]
RNG = np.random.default_rng(0)
GROUP = RNG.integers(4, size=N)
SIZE = np.array([3, 0, 9, 6])[GROUP] + RNG.normal(0, 0.5, N)
DAYS = (10 * SIZE).round().astype(int).tolist()
COLUMNS = {
    "size": SIZE,
    "zip": np.array(["02139", "10001", "94110", "60614"])[GROUP].tolist(),
    "flag": (SIZE > 4).tolist(),
    "count": DAYS,
    "day": [dt.date(2020, 1, 1) + dt.timedelta(days) for days in DAYS],
    "time": [dt.datetime(2020, 1, 1, tzinfo=dt.UTC) + dt.timedelta(x) for x in SIZE],
    "wait": [dt.timedelta(hours=days) for days in DAYS],
    "price": [Decimal(f"{x:.2f}") for x in SIZE + RNG.normal(size=N)],
}


def make_frame(library, rate=0.0):
    is_missing = np.random.default_rng(1).random((len(COLUMNS), N)) < rate
    columns = {
        name: [None if hidden else value for value, hidden in zip(x, mask, strict=True)]
        for (name, x), mask in zip(COLUMNS.items(), is_missing, strict=True)
    }
    if library is pl:
        frame = pl.DataFrame(columns)
        return frame.with_columns(
            pl.col("time").dt.convert_time_zone("Asia/Tokyo"),
            level=pl.col("zip").cast(pl.Categorical),
        )
    frame = pd.DataFrame(columns, index=np.arange(N)[::-1] // 2)
    return frame.astype({"count": "Int64", "flag": "boolean"}).assign(
        time=frame.time.dt.tz_convert("Asia/Tokyo"), level=frame.zip.astype("category")
    )


def assert_same_types(found, frame):
    assert type(found) is type(frame)
    assert list(found.columns) == list(frame.columns)
    assert list(found.dtypes) == list(frame.dtypes)


@pytest.mark.parametrize("library", [pd, pl])
def test_samples_have_the_types_and_the_relations_of_the_frame(library):
    frame = make_frame(library, 0.1)
    samples = GSMCopula(random_state=0).fit(frame).sample(2000)
    assert_same_types(samples, frame)
    assert set(samples["zip"]) == set(COLUMNS["zip"])
    size = samples["size"].to_numpy()
    for level, mean in [("02139", 3), ("10001", 0), ("94110", 9), ("60614", 6)]:
        is_level = (samples["zip"] == level).to_numpy()
        assert size[is_level].mean() == pytest.approx(mean, abs=0.3)
    days = [(day - dt.date(2020, 1, 1)).days for day in samples["day"]]
    assert np.median(np.abs(days - 10 * size)) < 2
    assert all(wait.total_seconds() % 3600 == 0 for wait in samples["wait"])
    assert {price.as_tuple().exponent for price in samples["price"]} <= {-2, -1}


@pytest.mark.parametrize("library", [pd, pl])
def test_imputations_keep_the_types_and_the_observed_values(library):
    frame, truth = make_frame(library, 0.1), make_frame(library)
    imputer = GSMImputer(n_estimators=4, random_state=0).fit(frame)
    for filled in imputer.transform(frame), *imputer.draw_imputations(frame, 2):
        assert_same_types(filled, frame)
        for name in frame.columns:
            triples = zip(frame[name], filled[name], strict=True)
            assert all(pd.isna(old) or old == new for old, new in triples)
            assert not any(map(pd.isna, filled[name]))
        assert np.mean(filled["zip"].to_numpy() == truth["zip"].to_numpy()) > 0.99
        if library is pd:
            assert filled.index.equals(frame.index)


def fit(kind, frame):
    """Return the main method of an estimator that is fitted to the frame."""
    model = kind(random_state=0)
    small = {"n_components": 1, "n_estimators": 4}
    model.set_params(
        **{name: small[name] for name in small.keys() & model.get_params()}
    )
    model.fit(frame, SIZE[: len(frame)])
    if kind is GSMImputer:
        return lambda new: model.transform(new)["size"].to_numpy()
    return model.predict if kind is GSMRegressor else model.score_samples


@pytest.fixture(scope="module", params=ESTIMATORS)
def fitted(request):
    frame = make_frame(pd)[["size", "zip", "price"]]
    return request.param, frame, fit(request.param, frame)


@pytest.mark.parametrize("kind", [GSMImputer, GSMOutlierDetector, GSMRegressor])
def test_neither_the_library_nor_the_names_and_order_of_levels_matter(kind):
    frame, other = (make_frame(library, 0.1).head(100) for library in (pd, pl))
    renamed = frame.assign(
        zip=frame.zip.str[::-1],
        level=frame.level.cat.reorder_categories(frame.level.cat.categories[::-1]),
    )
    expected = fit(kind, frame)(frame)
    assert_allclose(fit(kind, renamed)(renamed), expected)
    assert_allclose(fit(kind, other)(other), expected, atol=1e-6)


def test_a_new_level_is_missing_in_a_prediction_and_unlikely_in_a_score(fitted):
    kind, frame, results = fitted
    rows = frame[:3].assign(size=np.nan) if kind is GSMImputer else frame[:3]
    new, missing = (results(rows.assign(zip=z)) for z in ("00000", None))
    if kind in (GSMImputer, GSMRegressor):
        assert_array_equal(new, missing)
    else:
        assert np.isfinite(new).all()
        assert new.max() < results(frame).min()


def test_what_cannot_be_modelled_is_refused_with_its_cause(fitted):
    kind, frame, results = fitted
    with pytest.raises(ValueError, match=r"'name'.*identifiers"):
        kind().fit(frame.assign(name=[f"row {i}" for i in range(N)]), SIZE)
    with pytest.raises(ValueError, match="at most 2,000 columns"):
        kind().fit(np.zeros((50, 30_000)), SIZE[:50])
    with pytest.raises(ValueError, match="Pass a DataFrame"):
        results(frame.to_numpy())
    with pytest.raises(ValueError, match="feature names"):
        results(frame[["zip", "size", "price"]])
    with pytest.raises(ValueError, match="'size' must hold numbers"):
        results(frame.assign(size="large"))


def test_a_missing_date_is_missing_even_if_all_columns_are_dates():
    start = pd.Series(pd.date_range("2020-01-01", periods=N))
    frame = pd.DataFrame({"start": start, "end": start + pd.Timedelta(days=7)})
    holes = frame.mask(np.c_[np.zeros(N, bool), np.arange(N) % 10 == 5])
    filled = GSMImputer(random_state=0).fit_transform(holes)
    assert (filled - frame).abs().max(axis=None) < pd.Timedelta(days=1)


@pytest.mark.parametrize("kind", [GSMDensity, MonotoneCDFDensity])
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("name", ["zip", "level", "time", "wait"])
def test_the_estimators_of_numbers_refuse_other_columns_by_name(kind, library, name):
    with pytest.raises((ValueError, TypeError), match=f"Column '{name}' holds"):
        kind().fit(make_frame(library, 0.1)[[name]])


def test_nullable_numbers_are_imputed_as_frames():
    frame = make_frame(pd, 0.1)[["size", "count", "flag"]]
    [filled] = GSMImputer(1, random_state=0).fit(frame).draw_imputations(frame, 1)
    assert_same_types(filled, frame)
    assert not filled.isna().any(axis=None)


def test_columns_with_numbers_for_names_cannot_be_swapped():
    frame = make_frame(pd)[["size", "zip"]].set_axis([0, 1], axis=1)
    with pytest.raises(ValueError, match="feature names"):
        fit(GSMRegressor, frame)(frame[[1, 0]])


@pytest.mark.parametrize(("fitted", "given"), [(pd, pl), (pl, pd)])
def test_an_imputer_fills_a_frame_of_the_other_library(fitted, given):
    imputer = GSMImputer(1, random_state=0).fit(make_frame(fitted)[["size", "zip"]])
    holes = given.DataFrame({"size": [3.0, 9.0], "zip": ["02139", None]})
    assert list(imputer.transform(holes)["zip"]) == ["02139", "94110"]
