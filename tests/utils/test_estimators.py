import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm._utils import frames
from sklearn_gsm._utils.estimators import fit_weighted, with_feature_names
from sklearn_gsm._utils.frames import Header


def test_a_step_of_a_pipeline_can_decline_the_weights(rng):
    X, weights = rng.normal(size=(50, 2)), rng.random(50)
    with config_context(enable_metadata_routing=True):
        declining = StandardScaler(with_std=False).set_fit_request(sample_weight=False)
    first, last = fit_weighted(make_pipeline(declining, StandardScaler()), X, weights)
    assert_allclose(first.mean_, X.mean(axis=0))
    assert_allclose(first.mean_ + last.mean_, np.average(X, 0, weights))


def test_names_are_attached_with_polars_where_pandas_is_missing(monkeypatch):
    scaler = StandardScaler().fit(pl.DataFrame({"a": [0.0, 2.0]}))
    monkeypatch.setattr(frames, "find_spec", lambda name: None)
    frame = with_feature_names(scaler, np.array([[3.0]]))
    assert frame.equals(pl.DataFrame({"a": [3.0]}))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(np.eye(2), columns=["b", "a"]),
        pd.DataFrame(np.eye(2), columns=[7, 3]),
        pl.DataFrame(np.eye(2), ["b", "a"]),
    ],
    ids=["pandas", "numbered", "polars"],
)
def test_a_header_rebuilds_its_frame_from_a_copy_of_the_rows(frame):
    rows = np.eye(2, order="F")
    rebuilt = Header.of(frame).attach(rows)
    rows[:] = 0
    assert rebuilt.equals(frame)
