"""A mixture's start must not hang on the seed, nor stop at a poor first partition."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

from sklearn_gsm import GSMDensity
from sklearn_gsm._stats.k_means import k_means


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_every_seed_finds_the_known_classes(load):
    X, y = load(return_X_y=True)
    for seed in range(10):
        labels = GSMDensity("student", 3, random_state=seed).fit_predict(X)
        assert adjusted_rand_score(y, labels) > 0.85


def test_k_means_agrees_with_scikit_learn(rng):
    X = rng.normal(size=(600, 2)) + 3 * rng.integers(2, size=(600, 2))
    weights = 1 + rng.random(600)
    peer = KMeans(4, n_init=10, random_state=0).fit(X, sample_weight=weights)
    assert adjusted_rand_score(peer.labels_, k_means(X, weights, 4, rng)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_crossing_lines_are_not_cut_in_halves(rng, seed):
    line = rng.integers(2, size=1000)
    X = rng.uniform(-1, 1, (1000, 1)) * np.c_[np.ones(1000), 2 * line - 1]
    X += 0.01 * rng.normal(size=X.shape)
    labels = GSMDensity("student", 2, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(line, labels) > 0.9
