"""Generalized divisive normalization against its formula and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

from sklearn_gsm import (
    DivisiveNormalizer,
    GSMDensity,
    SubbandModel,
    TransformedDensity,
    WaveletNeighborhoods,
)
from sklearn_gsm._normalize.generalized import Parameters, _as_map, gradient

PAIR = stats.multivariate_t(shape=[[2, 1], [1, 2]], df=2.5)


def fit(X, **fit_params):
    return DivisiveNormalizer("generalized").fit(X, **fit_params)


def log_likelihood(model, X):
    log_normal = stats.norm.logpdf(model.transform(X)).sum(axis=1)
    return np.mean(log_normal + model.log_det_jacobian(X))


@pytest.fixture(scope="module")
def X():
    """Two independent pairs of columns, each of which has a multiplier of its own."""
    return 50 + PAIR.rvs(6000, random_state=0).reshape(-1, 4)


@pytest.fixture(scope="module")
def model(X):
    return fit(X)


def test_the_weights_give_the_output_by_the_published_formula(model, X):
    z = (X - model.location_) @ model.matrix_.T
    pools = model.beta_ + np.abs(z) ** model.alpha_ @ model.gamma_.T
    assert_allclose(model.multipliers(X), pools**model.epsilon_)
    assert_allclose(model.transform(X), z / pools**model.epsilon_)
    assert not hasattr(DivisiveNormalizer().fit(X), "gamma_")


def test_each_column_pools_its_own_group_and_the_truth_is_nearly_reached(model):
    same = np.kron(np.eye(2), np.ones((2, 2))).astype(bool)
    assert np.average(same, axis=1, weights=model.gamma_).min() > 0.95
    new = PAIR.rvs(8000, random_state=1)
    truth = 2 * PAIR.logpdf(new).mean()
    assert truth - 0.03 < log_likelihood(model, 50 + new.reshape(-1, 4)) < truth


@pytest.mark.parametrize("distance", [0, 1, 1e3, 1e6, 1e100])
def test_the_inverse_is_exact_at_any_distance(model, rng, distance):
    offsets = distance * np.vstack([rng.normal(size=(50, 4)), np.eye(4)])
    result = model.inverse_transform(model.transform(model.location_ + offsets))
    assert_allclose(result - model.location_, offsets, atol=1e-10 * max(distance, 1))


def test_every_gaussian_row_has_a_preimage(model, rng):
    Y = 5 * rng.normal(size=(100, 4))
    assert_allclose(model.transform(model.inverse_transform(Y)), Y, atol=1e-6)


def test_the_jacobian_matches_finite_differences(model, X):
    rows, steps = np.vstack([X[:9], 100 * X[:3]]), 1e-5 * np.eye(4)
    changes = [model.transform(x + steps) - model.transform(x - steps) for x in rows]
    expected = np.linalg.slogdet(np.array(changes) / 2e-5)[1]
    assert_allclose(model.log_det_jacobian(rows), expected, atol=1e-5)


@pytest.mark.parametrize("d", [1, 3, 33])
def test_the_gradient_matches_finite_differences(rng, d):
    X, noise = rng.standard_t(3, (20, d)), 0.1 * rng.normal(size=(d, d + 1))
    logs = rng.normal(size=d), rng.normal(size=(d, d)), rng.random(d), -rng.random(d)
    state = Parameters(np.eye(d, d + 1) + noise, *logs)

    def exact(state):
        gdn = _as_map(state, np.zeros(d), np.eye(d))
        return np.mean(gdn.log_det_jacobian(X) - (gdn.forward(X) ** 2).sum(axis=1) / 2)

    for name, part in gradient(state, X.T)._asdict().items():
        change = direction = rng.normal(size=part.shape)
        if name == "affine":
            change = direction @ np.vstack([state.affine, np.eye(d + 1)[d]])
        up, down = (
            exact(state._replace(**{name: getattr(state, name) + step * change}))
            for step in (1e-7, -1e-7)
        )
        slope = (up - down) / 2e-7
        assert np.sum(part * direction) == pytest.approx(slope, rel=1e-4, abs=1e-6)


def test_units_order_and_repeats_do_not_change_the_output(X, rng):
    X, weights, units = X[:500], rng.integers(4, size=500), [1e-9, 1, 1e9, 3]
    expected = fit(X, sample_weight=weights).transform(X)
    repeated = rng.permutation(np.repeat(X, weights, axis=0))
    assert_allclose(fit(repeated * units).transform(X * units), expected, atol=1e-4)


def test_ties_and_a_wild_value_do_not_spoil_the_other_rows(model, X):
    spoiled = np.vstack([X, np.full((2000, 4), 50), [[1e30, 0, 0, 0]]])
    for training in (spoiled, X.round()):
        assert log_likelihood(fit(training), X) > log_likelihood(model, X) - 0.1


def test_constant_and_dependent_columns_still_invert(X):
    X = np.c_[X, X[:, 0], np.full(len(X), 7.3)][:500]
    model = fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-8)
    assert np.isfinite(model.log_det_jacobian(X)).all()


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 256 columns"):
        fit(np.eye(257))


def test_it_beats_the_radial_method_on_a_new_photograph(photos):
    neighborhoods = WaveletNeighborhoods("db4", max_samples=4000, random_state=0)
    training, test = map(neighborhoods.fit_transform, (photos[1:3], photos[:1]))
    radial, generalized = (
        TransformedDensity(DivisiveNormalizer(method), GSMDensity("gaussian"))
        .fit(training)
        .score(test)
        for method in ("radial", "generalized")
    )
    assert generalized > radial + 0.2


def test_it_serves_every_subband(crops):
    density = make_pipeline(DivisiveNormalizer("generalized"), GSMDensity("gaussian"))
    model = SubbandModel(density, "haar", 1).fit(crops[:2])
    assert np.isfinite(model.transform(crops)).all()
