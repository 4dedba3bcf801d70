"""Completion against the textbook formulas, one row at a time."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_gsm._gsm.conditioning.completion import Conditioner


@pytest.mark.parametrize(("d", "rate"), [(1, 0.5), (6, 0.4), (9, 0.8), (40, 0.45)])
def test_completion_is_the_schur_complement(rng, d, rate):
    roots = rng.normal(size=(2, d, d)) + 4 * np.eye(d) * np.sqrt(d)
    locations, scatters = rng.normal(size=(2, d)), roots @ roots.swapaxes(1, 2)
    X = np.where(rng.random((60, d)) < rate, np.nan, rng.normal(size=(60, d)))
    seen = []
    for part in Conditioner(locations, np.linalg.inv(roots))(X):
        counts, total = rng.random(part.r2.shape), np.zeros((2, d, d))
        for (k, i), count in np.ndenumerate(counts):
            x, Q = X[part.group.rows[i]] - locations[k], scatters[k]
            m, o = np.isnan(x), ~np.isnan(x)
            inverse = np.linalg.inv(Q[np.ix_(o, o)])
            slopes = Q[np.ix_(m, o)] @ inverse
            scatter = Q[m][:, m] - slopes @ Q[o][:, m]
            total[k][np.ix_(m, m)] += count * scatter
            assert_allclose(part.variances[k, :, i], np.diag(scatter))
            assert_allclose(part.locations[k, :, i], locations[k, m] + slopes @ x[o])
            assert_allclose(part.r2[k, i], x[o] @ inverse @ x[o])
            assert_allclose(part.log_jacobians[k, i], np.linalg.slogdet(inverse)[1] / 2)
            assert part.group.rank == o.sum()
        assert_allclose(part.scatter_sum(counts), total, atol=1e-9)
        seen += list(part.group.rows)
    assert sorted(seen) == list(range(60))


@pytest.mark.parametrize("n_missing", [2, 4])
def test_draws_have_the_conditional_scatter(rng, n_missing):
    roots = rng.normal(size=(2, 5, 5)) + 3 * np.eye(5)
    X = np.tile(np.where(np.arange(5) < n_missing, np.nan, 1), (8000, 1))
    model = Conditioner(np.zeros((2, 5)), np.linalg.inv(roots))
    draws = np.hstack(
        [
            part.draw(np.ones_like(part.group.rows), np.random.RandomState(i))
            for i, part in enumerate(model(X))
        ]
    )
    precision = np.linalg.inv(roots[1] @ roots[1].T)[:n_missing, :n_missing]
    assert_allclose(precision @ np.cov(draws), np.eye(n_missing), atol=0.1)


@pytest.mark.parametrize("missing", [[0], [1, 2], [0, 3], [1, 2, 3]], ids=str)
def test_columns_that_differ_by_a_billionth_keep_their_digits(rng, missing):
    root = np.tril(rng.normal(size=(5, 5))) + 3 * np.eye(5)
    root[2] = root[1] + 1e-9 * np.eye(5)[2]
    x = root @ rng.normal(size=5)
    observed = [j for j in range(5) if j not in missing]
    with mpmath.workdps(60):
        R, y = mpmath.matrix(root[observed]), mpmath.matrix(x[observed])
        expected = float((y.T * (R * R.T) ** -1 * y)[0])
        log_determinant = float(mpmath.log(mpmath.det(R * R.T)))
    x[missing] = np.nan
    [part] = Conditioner(np.zeros((1, 5)), np.linalg.inv(root)[None])(x[None])
    assert part.r2[0, 0] == pytest.approx(expected, rel=1e-5)
    assert part.log_jacobians[0, 0] == pytest.approx(-log_determinant / 2, abs=1e-5)
    [projection] = part.standardized_scatter_sum(np.ones((1, 1)))
    assert_allclose(projection @ projection, projection, atol=1e-9)
    assert np.trace(projection) == pytest.approx(len(missing))
