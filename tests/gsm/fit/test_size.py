"""``n_components="auto"``, and the search over sizes behind it."""

import numpy as np
import pytest

from sklearn_gsm import GSMDensity
from sklearn_gsm._gsm.fit.size import search_sizes


def auto(prior="nonparametric", **params):
    return GSMDensity(prior, "auto", random_state=0, **params)


@pytest.mark.parametrize(("prior", "n"), [("student", 300), ("nonparametric", 5000)])
def test_separate_clusters_are_counted(X, prior, n):
    model = auto(prior).fit(X[:n])
    assert model.n_components_ == len(model.weights_) == 3


@pytest.mark.parametrize("n", [1, 2, 12, 2000])
def test_one_heavy_tailed_cluster_gets_one_component(rng, n):
    X = rng.normal(size=(n, 3)) / np.sqrt(rng.chisquare(3, (n, 1)))
    assert auto().fit(X).n_components_ == 1


def test_a_curve_gets_about_the_score_of_the_best_size(rng):
    angles = rng.uniform(0, 9, (6000, 1))
    spiral = angles * np.c_[np.cos(angles), np.sin(angles)]
    X, new = np.split(spiral + rng.normal(0, 0.2, spiral.shape), 2)
    sizes = [GSMDensity("student", k, random_state=0) for k in (8, 16, 32, 64)]
    best = max(model.fit(X).score(new) for model in sizes)
    assert auto("student").fit(X).score(new) > best - 0.05


def test_clusters_are_counted_through_missing_values(rng, X):
    holes = np.where(rng.random((5000, 2)) < 0.1, np.nan, X[:5000])
    assert auto("student").fit(holes).n_components_ == 3


def test_a_cluster_without_weight_is_not_counted(three_students, X):
    weights = three_students.predict(X[:10_000]) > 0
    assert auto("student").fit(X[:10_000], sample_weight=weights).n_components_ == 2


def test_a_conditional_model_gets_enough_components_for_a_bend(rng):
    x = rng.uniform(-1, 1, 2000)
    bent = np.c_[np.abs(x) + rng.normal(0, 0.05, 2000), x]
    assert auto("student", conditional=True, tol=1e-3).fit(bent).score(bent) > 1.5


def test_later_fits_keep_the_size(X):
    model = auto("student", warm_start=True).fit(X[:2000])
    assert model.partial_fit(X[2000:3000]).n_components_ == 3
    assert model.fit(X[3000:5000]).n_components_ == 3
    with pytest.raises(ValueError, match="n_components"):
        GSMDensity(n_components="best").fit(X)


@pytest.mark.parametrize("peak", [1, 3, 12, 64])
def test_the_search_finds_a_peak_and_goes_little_further(peak):
    tried = []

    def scores(size):
        tried.append(size)
        return np.full(9, -abs(np.log(size / peak)))

    assert search_sizes(scores, np.ones(9), 256, False) == peak
    assert max(tried) <= 6 * peak
