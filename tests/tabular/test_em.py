"""EM against its textbook form, and ensembles against their own folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_gsm import GSMImputer, GSMRegressor
from sklearn_gsm._gsm.conditioning.completion import Conditioner
from sklearn_gsm._tabular.em import Method, _principal_axes, joint_m_step, run_em
from sklearn_gsm._tabular.ensemble import Ensembles
from sklearn_gsm._tabular.mixture import DF, StudentMixture
from sklearn_gsm._tabular.table import Table

METHOD = Method(joint_m_step, n_iter=1, is_robust=True)


@pytest.mark.parametrize("offset", [0, 1e7], ids=["by products", "row by row"])
def test_the_moments_are_those_of_the_textbook(rng, offset):
    X, weights = offset + rng.normal(size=(200, 3)), rng.random(200)
    locations, roots = (
        offset + rng.normal(size=(2, 3)),
        np.tril(1 + rng.random((2, 3, 3))),
    )
    components = Conditioner(locations, np.linalg.inv(roots))
    mixture = StudentMixture(np.array([0.3, 0.7]), components)
    found = run_em(mixture, Table(X, weights, np.zeros(3)), METHOD).moments
    students = map(stats.multivariate_t, locations, roots @ roots.mT, [DF, DF])
    joint = [
        p * student.pdf(X) for p, student in zip([0.3, 0.7], students, strict=True)
    ]
    for k, members in enumerate(weights * joint / np.sum(joint, axis=0)):
        r2 = (np.linalg.solve(roots[k], (X - locations[k]).T) ** 2).sum(axis=0)
        w = members * (DF + 3) / (DF + r2)
        assert found.counts[k] == pytest.approx(members.sum())
        assert_allclose(found.means[k], np.average(X, axis=0, weights=w), atol=1e-6)
        expected = w.sum() * np.cov(X.T, aweights=w, ddof=0)
        assert_allclose(found.squares[k], expected, rtol=1e-5)


def test_values_in_cells_recover_a_censored_regression(rng):
    latent = stats.multivariate_t(shape=[[1, 0.8], [0.8, 1]], df=DF, seed=0).rvs(4000)
    is_censored = np.c_[np.zeros(4000, bool), latent[:, 1] < 0]
    X = np.where(is_censored, 0, latent)
    X[:400, 0] = np.nan
    table = Table(X, np.ones(4000), np.zeros(2))
    table = table._replace(cells=np.array([np.where(is_censored, -np.inf, X), X]))
    fit = run_em(StudentMixture.standard(2), table, METHOD._replace(n_iter=80))
    assert_allclose(fit.mixture.components.scatters, [[[1, 0.8], [0.8, 1]]], atol=0.1)
    assert_array_equal(fit.table.X[~is_censored], X[~is_censored])
    assert fit.table.X[is_censored].max() <= 0


@pytest.mark.parametrize("n_rows", [3, 30])
def test_the_principal_axes_rebuild_the_sums_of_squares(rng, n_rows):
    X = rng.normal(size=(n_rows, 20))
    eigenvalues, axes = _principal_axes(X.T @ X)
    assert_allclose(axes * eigenvalues @ axes.T, X.T @ X, atol=1e-10)
    assert_allclose(axes.T @ axes, np.eye(min(n_rows, 20)), atol=1e-10)


@pytest.mark.parametrize("kind", [GSMRegressor, GSMImputer])
@pytest.mark.parametrize(("n_rows", "size"), [(3, 5), (40, 8), (200, 3)])
def test_each_member_has_as_many_components_as_it_is_given(rng, kind, n_rows, size):
    X = rng.normal(size=(n_rows, 2))
    model = kind(size, n_estimators=4, random_state=0).fit(X, X.sum(axis=1))
    assert model.n_components_ == size
    assert [len(member.weights) for member in model._members] == [size] * 4


@pytest.mark.parametrize("max_held_out", [30, 70, 200])
def test_a_held_out_row_is_predicted_by_members_that_never_saw_it(rng, max_held_out):
    table = Table(rng.normal(size=(200, 2)), np.ones(200), np.zeros(2))
    ensembles = Ensembles(table, METHOD, None, 9, 0, None, False, max_held_out)
    fits = ensembles.fit(3, range(9), leaves_out=True)
    seen = {fit.mixture.weights.tobytes(): rows for rows, fit in fits}

    def predict(members, rows):
        return [[rows, np.isin(rows, seen[m.weights.tobytes()])] for m in members]

    found = ensembles.predict_held_out(3, predict, ensembles.held_out)
    expected = [[ensembles.held_out, np.zeros(max_held_out)]] * 2
    assert_array_equal(np.concatenate(found, axis=-1), expected)
