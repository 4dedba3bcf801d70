"""The fit to partitions is the fit to the same rows in memory, and uses all of them."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import GSMDensity
from sklearn_gsm._utils import partitions

N = 30_000
CHUNKS = (0, 11_000, 3, 0, 1, 14_996, 4000, 0)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(partitions, "_SAMPLE_ROWS", 2048)
    with dask.config.set(scheduler="synchronous"):
        yield


def sorted_clusters():
    rng = np.random.default_rng(0)
    z = np.sqrt(5 / rng.chisquare(5, (N, 1)))
    centers = np.repeat([[0, 0, 0], [9, 0, 3]], [N - 6000, 6000], axis=0)
    return centers + z * rng.normal(size=(N, 3))


def plain(X, rng):
    return X.astype(np.float32), None


def with_missing_values(X, rng):
    X[:12_000][rng.random((12_000, 3)) < 0.2] = np.nan
    return X, None


def with_weights(X, rng):
    return X, rng.lognormal(size=N) * (np.arange(N) > 11_500) / 100


def with_a_spike(X, rng):
    X[:12_001] = 0
    return X, None


def with_a_constant_column(X, rng):
    return np.c_[X, np.full(N, 7.0)], None


@pytest.mark.parametrize(
    "change",
    [plain, with_missing_values, with_weights, with_a_spike, with_a_constant_column],
)
def test_partitions_give_the_maximum_likelihood_of_all_rows(change, monkeypatch):
    X, weights = change(sorted_clusters(), np.random.default_rng(1))
    model = GSMDensity("student", 2, random_state=0)
    lazy = da.from_array(X, (CHUNKS, 2))
    lazy_weights = None if weights is None else da.from_array(weights, 7000)
    scores = model.fit(lazy, sample_weight=lazy_weights).score_samples(X)
    in_memory = model.fit(X, sample_weight=weights).score_samples(X)
    assert_allclose(scores, in_memory, atol=1e-4)
    monkeypatch.setattr(partitions, "_SAMPLE_ROWS", N)
    losses = model.fit(X, sample_weight=weights).score_samples(X) - scores
    losses[~X.any(axis=1)] = 0  # A spike's width, and so its score, is a convention.
    assert abs(np.average(losses, weights=weights)) < 1e-3


def test_a_gaussian_has_the_mean_and_covariance_of_all_rows():
    X = sorted_clusters()
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")), 20)
    model = GSMDensity("gaussian").fit(frame[frame.a < 4])
    kept = X[X[:, 0] < 4]
    assert_allclose(model.location_, kept.mean(axis=0), atol=1e-6)
    assert_allclose(model.scatter_, np.cov(kept.T, ddof=0), atol=1e-4)
    assert model.feature_names_in_.tolist() == list("abc")


def test_rows_of_a_kind_that_the_sample_lacks_still_count():
    X = np.c_[sorted_clusters(), np.zeros(N), np.full(N, np.nan)]
    sampled = partitions.Partitions.of(np.arange(N)).sample(2048).X
    missed = np.setdiff1d(np.arange(N), sampled)[::5000]
    X[missed[:2], 3] = 50.0
    X[missed[2:], 4] = [99.0, 100.5, 101.2, 99.7]
    model = GSMDensity("student").fit(da.from_array(X, 8000))
    assert model.location_[4] == pytest.approx(100, abs=2)
    assert model.scatter_[3, 3] > 0.01


def test_a_few_rows_beside_a_large_spike_are_all_used():
    X = np.zeros((N, 3))
    X[::300] = sorted_clusters()[:100]
    model = GSMDensity("student").fit(da.from_array(X, 8000))
    assert 1 - model.spike_weight_ == pytest.approx(100 / N, rel=0.01)
    alone = GSMDensity("student").fit(X[::300])
    assert_allclose(model.location_, alone.location_, atol=0.02)


def test_the_table_is_read_only_a_few_times():
    X, reads = sorted_clusters(), []

    def read(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, 5000).map_blocks(read, meta=X[:0])
    model = GSMDensity("student", 2, tol=0.02, random_state=0).fit(lazy)
    assert sum(reads) == 2 * N
    assert_allclose(np.sort(model.weights_), [0.2, 0.8], atol=0.002)


def test_the_other_kinds_of_fit_take_partitions():
    X = sorted_clusters()
    lazy = da.from_array(X, (CHUNKS, 3))
    assert GSMDensity("student", "auto", random_state=0).fit(lazy).n_components_ == 2
    conditional = GSMDensity("student", conditional=True)
    assert conditional.fit(lazy).score(X) > conditional.fit(X).score(X) - 0.005
    continued = GSMDensity(warm_start=True).fit(lazy).fit(lazy).partial_fit(lazy[:99])
    assert continued.score(X) == pytest.approx(GSMDensity().fit(X).score(X), abs=1e-3)


@pytest.mark.parametrize(
    ("value", "weight", "message"),
    [(np.inf, 1, "infinity"), (0, -1, "non-negative"), (0, np.nan, "NaN")],
)
def test_one_bad_row_is_refused_wherever_it_is(value, weight, message):
    X, weights, model = sorted_clusters(), np.ones(N), GSMDensity()
    X[5, 0], weights[5] = value, weight
    with pytest.raises(ValueError, match=message):
        model.fit(da.from_array(X, 8000), sample_weight=da.from_array(weights, 9000))
    assert not hasattr(model, "n_features_in_")


def test_tables_that_cant_be_fitted_are_refused_by_their_cause():
    frame = dd.from_pandas(pd.DataFrame(sorted_clusters(), columns=list("abc")), 3)
    with pytest.raises(ValueError, match="'d' has no observed value"):
        GSMDensity().fit(frame.assign(d=np.nan))
    with pytest.raises(ValueError, match="'d' holds text"):
        GSMDensity().fit(frame.assign(d="x"))
    with pytest.raises(ValueError, match="no rows"):
        GSMDensity().fit(frame[frame.a > 1e9])
    with pytest.raises(ValueError, match="sample_weight has 5"):
        GSMDensity().fit(frame, sample_weight=np.ones(5))
    with pytest.raises(ValueError, match="not all zero"):
        GSMDensity().fit(frame, sample_weight=0 * frame.a)
    with pytest.raises(ValueError, match=r"sample of .* wouldn't fit in memory"):
        GSMDensity(n_components=10).fit(da.zeros((10**9, 900), chunks=(10**8, -1)))


def test_one_column_needs_a_single_pass_for_the_fit_of_all_its_rows(rng):
    x, reads = 5 + rng.standard_t(3, (N, 1)) * (rng.random((N, 1)) < 0.9), []

    def read(block):
        reads.append(len(block))
        return block

    model = GSMDensity("student").fit(
        da.from_array(x, 5000).map_blocks(read, meta=x[:0])
    )
    assert sum(reads) == 2 * N
    assert model.spike_weight_ == pytest.approx(np.mean(x == 5))
    df, location, scale = stats.t.fit(x[x != 5], 3, loc=5)
    found = model.prior_.df, model.location_[0], model.scatter_[0, 0]
    assert_allclose(found, [df, location, scale**2], rtol=5e-3)
