"""The stochastic fit of conditional Student mixtures, and the masses of bins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from sklearn_gsm import GSMDensity
from sklearn_gsm._gsm.fit.stochastic import Students, student_gradient


@pytest.fixture
def problem(rng):
    """Two components in three dimensions, and rows with a column of ones."""
    affine = np.eye(3, 4) + 0.3 * rng.normal(size=(2, 3, 4)) * np.c_[np.tri(3), [1] * 3]
    students = Students(affine, np.log([0.3, 0.7]), np.log([2.0, 6.0]))
    return students, np.c_[rng.standard_t(3, (200, 3)), np.ones(200)]


def log_mixture(students, X):
    """Evaluate the marginal density of the leading columns with SciPy."""
    d, terms = X.shape[1], []
    for affine, log_weight, log_df in zip(*students, strict=True):
        root = np.linalg.inv(affine[:d, :d])
        law = stats.multivariate_t(
            -root @ affine[:d, -1], root @ root.T, np.exp(log_df)
        )
        terms.append(log_weight + law.logpdf(X))
    return logsumexp(terms, axis=0)


@pytest.mark.parametrize(("width", "tolerance"), [(None, 1e-10), (1.5, 0.01)])
def test_the_likelihood_and_its_gradient_match_scipy(problem, rng, width, tolerance):
    students, X = problem
    nodes, weights = np.polynomial.legendre.leggauss(12)
    offsets, weights = (nodes * width / 2, weights * width / 2) if width else ([0], [1])

    def exact(students):
        joint = [log_mixture(students, X[:, :3] + np.r_[0, 0, x]) for x in offsets]
        log_masses = logsumexp(np.transpose(joint), axis=1, b=weights)
        return np.mean(log_masses - log_mixture(students, X[:, :2]))

    value, gradient = student_gradient(students, X, 0.0, width)
    assert value == pytest.approx(exact(students), abs=tolerance)
    A, b = np.tril(rng.normal(size=(2, 3, 3))), rng.normal(size=(2, 3, 1))
    of_weights, of_df = rng.normal(size=(2, 2))
    changes = [
        (0, A @ students.affine + b * np.eye(4)[3], np.dstack([A, b])),
        (1, of_weights, of_weights),
        (2, of_df, of_df),
    ]
    for i, change, direction in changes:
        moved = students._replace(**{students._fields[i]: students[i] + 1e-6 * change})
        slope = (exact(moved) - exact(students)) / 1e-6
        assert np.sum(gradient[i] * direction) == pytest.approx(
            slope, abs=1e-4 + 2 * tolerance
        )


def test_a_large_fit_follows_a_curved_response(rng):
    x = rng.uniform(-3, 3, 12_000)
    truth = stats.norm(np.sin(2 * x), 0.1)
    X = np.c_[truth.rvs(random_state=rng), x]
    model = GSMDensity("student", 10, conditional=True, random_state=0).fit(X[:9000])
    assert model.score(X[9000:]) > truth.logpdf(X[:, 0])[9000:].mean() - 0.15


def test_a_fit_to_bins_finds_a_scale_below_their_width(rng):
    context = rng.normal(size=6000)
    truth = stats.t(4, 2 * context, 0.2 * np.sqrt((3 + context**2) / 4))
    X = np.c_[truth.rvs(random_state=rng).round(), context]
    model = GSMDensity("student", conditional=True, bin_width=1).fit(X)
    best = np.log(truth.cdf(X[:, 0] + 0.5) - truth.cdf(X[:, 0] - 0.5)).mean()
    assert model.score(X) == pytest.approx(best, abs=0.01)
    law = model.predict_distribution(X)
    masses = law.cdf(X[:, 0] + 0.5) - law.cdf(X[:, 0] - 0.5)
    assert_allclose(np.exp(model.score_samples(X)), masses, rtol=1e-6)
    far = model.score_samples([[1e3, 0], [1e6, 0], [1e9, 0]])
    assert (np.diff(far) < -10).all()


def test_a_bin_width_needs_a_conditional_model(rng):
    with pytest.raises(ValueError, match="set conditional=True"):
        GSMDensity(bin_width=1).fit(rng.normal(size=(20, 2)))
