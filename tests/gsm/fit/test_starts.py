"""Fits of several components: their starts and their optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from sklearn_gsm import GSMDensity, StudentPrior
from sklearn_gsm._stats.k_means import k_means


def test_each_component_recovers_its_own_parameters(three_students, X):
    model = GSMDensity("student", 3, random_state=0).fit(X)
    order = np.argsort(-model.weights_)
    assert_allclose(model.weights_[order], three_students.weights_, atol=0.01)
    assert_allclose(model.locations_[order], three_students.locations_, atol=0.05)
    assert_allclose(model.scatters_[order], three_students.scatters_, atol=0.12)
    assert_allclose([model.priors_[k].df for k in order], [2, 5, 10], rtol=0.25)
    assert not hasattr(model, "location_")


@pytest.mark.parametrize(
    "prior", ["nonparametric", "stable", "gamma", "lognormal", "generalized_laplace"]
)
def test_every_prior_finds_the_clusters(three_students, X, prior):
    labels = GSMDensity(prior, 3, random_state=0).fit_predict(X[:3000])
    assert adjusted_rand_score(labels, three_students.predict(X[:3000])) > 0.95


def test_gaussian_components_reach_scikit_learns_optimum(three_students):
    truth = GSMDensity.from_parameters(
        three_students.locations_ / 4,
        three_students.scatters_,
        "gaussian",
        three_students.weights_,
    )
    X = truth.sample(10_000, random_state=0)
    ours = GSMDensity("gaussian", 3, tol=1e-7, random_state=0).fit(X)
    theirs = GaussianMixture(3, tol=1e-8, max_iter=999, random_state=0).fit(X)
    assert ours.aic(X) == pytest.approx(theirs.aic(X), abs=0.1)
    assert ours.bic(X) == pytest.approx(theirs.bic(X), abs=0.1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("assume_centered", [False, True])
def test_zero_mean_components_are_told_apart_by_direction(seed, assume_centered):
    axes = stats.ortho_group.rvs(6, random_state=seed)[:4]
    scatters = 0.1 * np.eye(6) + 4 * axes[:, :, None] * axes[:, None]
    truth = GSMDensity.from_parameters(np.zeros((4, 6)), scatters, StudentPrior(4))
    X, held_out = np.split(truth.sample(20_000, random_state=seed), 2)
    model = GSMDensity("student", 4, assume_centered, random_state=seed).fit(X)
    assert model.score(held_out) > truth.score(held_out) - 0.02


def test_zero_mean_components_are_told_apart_by_size():
    truth = GSMDensity.from_parameters(
        np.zeros((3, 1)), [[[1]], [[100]], [[1e4]]], "gaussian"
    )
    X = truth.sample(10_000, random_state=0)
    model = GSMDensity("gaussian", 3, random_state=0).fit(X)
    assert_allclose(np.sort(model.scatters_.ravel()), [1, 100, 1e4], rtol=0.2)


def test_bic_finds_the_number_of_components_and_the_prior(X):
    def bic(*args):
        return GSMDensity(*args, random_state=0).fit(X[:5000]).bic(X[:5000])

    assert np.argmin([bic("student", n) for n in (1, 2, 3, 4, 5)]) == 2
    assert bic("student", 3) < min(bic("gamma", 3), bic("nonparametric", 3))


def test_more_starts_never_do_worse(rng):
    X = rng.normal(size=(1500, 2)) + 6 * rng.integers(4, size=(1500, 2))
    one, several = (
        GSMDensity("gaussian", 10, n_init=n, random_state=0).fit(X).score(X)
        for n in (1, 4)
    )
    assert several >= one


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("prior", ["nonparametric", "student", "gamma"])
def test_warm_steps_never_lower_the_likelihood(X, prior):
    rows = X[:4000] % 9
    model = GSMDensity(prior, 3, max_iter=1, tol=0, warm_start=True, random_state=0)
    path = [model.fit(rows).score(rows) for _ in range(12)]
    assert np.diff(path).min() > -1e-6
    assert path[-1] > path[0] + 0.01


def test_a_warm_start_goes_on_and_can_change_the_prior(X):
    model = GSMDensity("gamma", 3, warm_start=True, random_state=0).fit(X[:5000])
    locations = model.locations_
    model.set_params(prior="student").fit(X[:5000])
    assert_allclose(model.locations_, locations, atol=0.1)
    assert isinstance(model.priors_[0], StudentPrior)
    assert model.fit(X[:5000]).n_iter_ == 1
    with pytest.raises(ValueError, match="n_components has changed"):
        model.set_params(n_components=2).fit(X)


def test_a_component_that_empties_is_restarted(rng):
    def blobs(*centers):
        return np.vstack([rng.normal(center, 1, (500, 2)) for center in centers])

    model = GSMDensity("gaussian", 3, warm_start=True, random_state=0)
    model.fit(blobs(0, 20, 500)).fit(blobs(0, 20, 28))
    assert_allclose(np.sort(model.locations_[:, 0]), [0, 20, 28], atol=0.2)


@pytest.mark.parametrize("prior", ["nonparametric", "student", "gaussian"])
def test_components_do_not_collapse_onto_integers(rng, prior):
    smooth = rng.normal(0, 1.5, (5000, 2)) + 0.5
    model = GSMDensity(prior, 6, random_state=0).fit(smooth.round())
    rest = smooth.round() + rng.uniform(-0.5, 0.5, smooth.shape)
    expected = stats.norm(0.5, np.hypot(1.5, 0.41)).logpdf(rest).sum(axis=1).mean()
    assert model.score(rest) > expected + np.log1p(-model.spike_weight_) - 0.1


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
