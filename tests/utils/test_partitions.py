"""Samples and sums of partitions, whatever their lengths."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm._utils.partitions import Partitions


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def random_chunks(n, rng):
    return (tuple(np.diff(np.sort(np.r_[0, 0, rng.integers(n, size=20), n, n]))),)


@pytest.mark.parametrize("seed", range(3))
def test_rows_weights_and_targets_stay_together_however_each_is_divided(seed):
    rng, x = np.random.default_rng(seed), np.arange(1000)
    rows, weights, targets = (
        da.from_array(values, random_chunks(1000, rng)) for values in (x, x % 3, -x)
    )
    table = Partitions.of(rows[:, None], weights, targets)
    assert table.sum(lambda X, w: w @ X[:, 0]) == x @ (x % 3)
    for size in 100, 400, 600:
        sample = table.sample(size)
        assert_array_equal(sample.y, -sample.X[:, 0])
        expected = Partitions.of(x[:, None], x % 3.0).sample(size)
        assert_array_equal(sample.X, expected.X)
        assert_allclose(sample.weights, expected.weights)
        assert sample.weights.sum() == pytest.approx(999, abs=sample.spacing)
        assert not sample.weights[sample.X[:, 0] % 3 == 0].any()


def test_a_sample_has_one_row_of_each_run_of_rows():
    X = da.arange(10_000, chunks=(700,))[:, None]
    sample = Partitions.of(X[X[:, 0] < 9000]).sample(1000)
    assert_array_equal(sample.X[:, 0] // 9, np.arange(1000))
    assert np.bincount(sample.X[:, 0] % 9).min() > 80


def test_columns_of_parquet_files_are_matched_and_keep_their_categories(tmp_path):
    for i, level in enumerate("uvwxyz"):
        values = {name: np.arange(50.0) + 50 * i for name in "abcdefgh"}
        frame = pd.DataFrame(values | {"kind": pd.Categorical([level] * 50)})
        frame.to_parquet(tmp_path / f"{i}.parquet")
    frame = dd.read_parquet(tmp_path)
    sample = Partitions.of(frame[["a", "kind"]], frame.b + 1, frame.c).sample(100)
    assert_array_equal(sample.X.a, sample.y)
    assert sample.X.kind.cat.categories.tolist() == list("uvwxyz")


def test_rows_that_change_between_readings_are_refused():
    lengths = iter([5, 6])
    part = dask.delayed(lambda: np.ones((next(lengths), 2)))()
    table = Partitions.of(da.from_delayed(part, (np.nan, 2), float))
    with pytest.raises(ValueError, match="had 5 rows, and now has 6"):
        table.sample(10)
