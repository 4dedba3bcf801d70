"""``partial_fit``, and the memory that a fit needs."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_gsm import GammaPrior, GaussianPrior, GSMDensity


def stream(model, X, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize("prior", ["nonparametric", "student", "gamma"])
@pytest.mark.parametrize("n_components", [1, 3])
def test_chunks_give_nearly_the_fit_of_all_rows(X, held_out, prior, n_components):
    model = GSMDensity(prior, n_components, random_state=0)
    whole = clone(model).fit(X).score(held_out)
    # The first rows are fitted afresh with every chunk, so they come in large ones.
    stream(model, X[:15_000], 7500)
    assert stream(model, X[15_000:], 700).score(held_out) > whole - 0.005


@pytest.mark.parametrize("prior", ["nonparametric", "student", "gaussian"])
def test_chunks_of_very_different_scales_count_alike(prior):
    truth = GSMDensity.from_parameters(np.zeros(4), np.eye(4) + 1, GammaPrior(3))
    scales = np.repeat([1, 0.1, 30, 3, 1], 4000)[:, None]
    X, held_out = (truth.sample(20_000, seed) * scales for seed in (0, 1))
    whole = GSMDensity(prior).fit(X).score(held_out)
    assert stream(GSMDensity(prior), X, 2000).score(held_out) > whole - 0.02


def test_the_first_chunks_may_be_single_rows(X):
    model = stream(GSMDensity("student"), X[:40], 1)
    assert_allclose(
        model.score_samples(X),
        GSMDensity("student").fit(X[:40]).score_samples(X),
        rtol=1e-4,
    )


@pytest.mark.parametrize("zeros", [slice(2000), slice(4000, 6000)])
def test_zero_rows_may_come_first_or_later(rng, zeros):
    X = rng.standard_t(4, (10_000, 1)) * [1, 0] + rng.normal(size=(10_000, 2))
    X[zeros] = 0
    model = stream(GSMDensity("student"), X, 1000)
    assert model.spike_weight_ == pytest.approx(0.2)
    assert model.prior_.df == pytest.approx(
        GSMDensity("student").fit(X).prior_.df, rel=0.1
    )


def test_chunks_go_on_from_fit_and_keep_no_rows(X, held_out):
    model = GSMDensity(GaussianPrior()).fit(X[:100])
    size = len(pickle.dumps(stream(model, X[100:], 5000)))
    assert_allclose(model.location_, X.mean(axis=0), rtol=1e-6)
    assert_allclose(model.scatter_, np.cov(X.T, bias=True), rtol=1e-3)
    assert len(pickle.dumps(stream(model, held_out, 5000))) < 1.2 * size < X.nbytes / 3


def test_a_bad_chunk_is_refused_and_loses_nothing(X):
    model = GSMDensity().fit(X[:999, [0, 1, 1]])
    before = model.score(X[:9, [0, 1, 1]])
    with pytest.raises(ValueError, match="earlier ones were constant"):
        model.partial_fit(X[:99, [0, 1, 0]])
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit([[np.inf, 0, 0]])
    with pytest.raises(ValueError, match="parameters have changed"):
        model.set_params(prior="gamma").partial_fit(X[:99, [0, 1, 1]])
    assert model.score(X[:9, [0, 1, 1]]) == before


def test_a_fit_needs_no_memory_per_row(rng):
    def peak(n):
        X = rng.standard_t(4, (n, 2)).astype(np.float32)
        X[::4] = 0
        tracemalloc.start()
        GSMDensity("student").fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(3_000_000) < peak(300_000) + 2_700_000
