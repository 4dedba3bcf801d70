"""What the outlier detector flags, and how it explains itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

from sklearn_gsm import GSMOutlierDetector
from sklearn_gsm._gsm.conditioning.completion import Conditioner
from sklearn_gsm._tabular.em import Fit, Moments
from sklearn_gsm._tabular.mixture import StudentMixture
from sklearn_gsm._tabular.outliers.scores import Scorer


def student(n, seed=0, d=5, df=4):
    return stats.multivariate_t(shape=np.eye(d) + 1, df=df, seed=seed).rvs(n)


def fit(X, **params):
    return GSMOutlierDetector(random_state=0, **params).fit(X)


def flagged(detector, X):
    return np.mean(detector.predict(X) == -1)


@pytest.fixture(scope="module")
def clean():
    return fit(student(3000))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_p_values_of_new_rows_are_uniform(clean, missing, rng):
    X = student(5000, seed=1)
    p = clean.tail_probability(np.where(rng.random(X.shape) < missing, np.nan, X))
    assert stats.kstest(p, "uniform").statistic < 0.08
    assert 0.005 < np.mean(p < 0.01) < 0.02
    assert_array_equal(clean.predict(X) == -1, clean.tail_probability(X) < 0.01)


def test_p_values_hold_with_five_rows_per_column():
    p = fit(student(500, d=100)).tail_probability(student(2000, seed=1, d=100))
    assert np.mean(p < 0.01) < 0.025
    assert 0.05 < np.mean(p < 0.1) < 0.15


@pytest.mark.parametrize("spread", [0, 0.3, 30])
@pytest.mark.parametrize("n_outliers", [20, 100, 250])
def test_outliers_do_not_hide_each_other(spread, n_outliers, rng):
    X = student(2000)
    X[:n_outliers] = rng.normal([25, -25, 0, 0, 0], spread, (n_outliers, 5))
    detector = fit(X)
    assert flagged(detector, X[:n_outliers]) > 0.95
    assert flagged(detector, X[n_outliers:]) < 0.02
    assert detector.outlier_fraction_ == pytest.approx(n_outliers / 2000, abs=0.007)


def test_a_distant_tenth_of_the_rows_is_not_taken_for_a_long_tail():
    X = student(2000, df=8)
    X[:200, :2] += 25
    assert flagged(fit(X), X[:200]) == 1


@pytest.mark.parametrize("columns", [slice(None), 2])
def test_a_code_is_an_outlier_only_while_it_is_rare(columns):
    X = student(2000)
    X[:20, columns] = -9999
    assert set(fit(X).score_samples(X).argsort()[:20]) == set(range(20))
    X[:600, columns], X[600:650, 0] = -9999, 100
    detector = fit(X)
    assert flagged(detector, X[:600]) < 0.03
    assert flagged(detector, X[600:650]) == 1
    assert flagged(detector, X[650:]) < 0.02


def test_a_common_code_hides_no_outlier_in_its_own_column():
    X = student(2000)
    X[:600, 2], X[-30:, 2] = -9999, 100
    assert flagged(fit(X), X[-30:]) == 1


def test_rows_off_a_curve_or_between_clusters_stand_out(rng):
    angles = rng.uniform(0, 2 * np.pi, 1000)
    ring = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.03, (1000, 2))
    ring[:10] *= rng.uniform(0, 0.6, (10, 1))
    assert roc_auc_score(np.arange(1000) >= 10, fit(ring).score_samples(ring)) > 0.99
    clusters = rng.normal(size=(900, 3)) + 20 * np.eye(3).repeat(300, axis=0)
    assert_array_equal(fit(clusters).predict([[10, 10, 0], [20, 0, 0]]), [-1, 1])


def test_flags_and_sparse_amounts_are_not_outliers_as_such(rng):
    is_set = rng.random((2, 3000)) < 0.05
    X = np.c_[student(3000), is_set[0], is_set[1] * rng.lognormal(3, 0.5, 3000)]
    assert flagged(fit(X), X) < 0.02


@pytest.mark.parametrize(
    "factors", [[1], [-1], [0, 1], [0] * 9 + [1], [-1, 1], [-1] + [1] * 9], ids=str
)
def test_amounts_that_span_orders_of_magnitude_are_normal(factors, rng):
    amounts = rng.lognormal(3, 2.5, 4000).round(2) * rng.choice(factors, 4000)
    X = np.c_[rng.normal(size=(4000, 3)), amounts]
    detector = fit(X[:2000])
    assert flagged(detector, X[:2000]) < 0.02
    assert flagged(detector, X[2000:]) < 0.02


def test_errors_stand_out_among_such_amounts(rng):
    X = np.exp(rng.normal(3, 2, (2000, 1)) + rng.normal(0, 0.1, (2000, 3)))
    X[:100, 0] = -9999
    X[100:120] = np.outer(np.geomspace(1, 1000, 20), [1, 1, 10])
    X[120:200, 1] = np.nan
    detector = fit(X)
    assert flagged(detector, X[:120]) == 1
    assert flagged(detector, X[120:]) < 0.02
    moved = X * [1e-9, 1, 1e9] + [0, 1e6, 0]
    assert_allclose(
        fit(moved).score_samples(moved), detector.score_samples(X), atol=1e-3
    )


@pytest.mark.parametrize("d", [14, 30])
def test_a_score_does_not_depend_on_the_other_rows(d, rng):
    X, order = student(600, d=d), rng.permutation(600)
    detector = fit(X[:300])
    scores = detector.score_samples(X)
    for rows in order, order[:37], order[:1]:
        assert_allclose(detector.score_samples(X[rows]), scores[rows], 0, atol=1e-9)


def test_contributions_name_the_columns(rng):
    X = student(1000)
    X = np.c_[X, X[:, 0] + X[:, 1], np.full(1000, 7)]
    new = np.tile([0, 0, 0, 0, np.nan, 0, 7], (3, 1))
    new[0, 2], new[1, 5], new[2, 6] = 50, 1, 8
    detector = fit(X)
    shares = detector.feature_contributions(new)
    assert flagged(detector, new) == 1
    assert_array_equal(shares.argmax(axis=1), [2, 5, 6])
    assert shares.max(axis=1).min() > 0.9
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(shares[:, 4], 0)


def test_scores_fall_with_the_logarithm_of_the_distance(clean):
    scores = clean.score_samples(np.outer(np.logspace(1, 40, 40), [1, -1, 0, 0, 2]))
    assert (np.diff(scores) < 0).all()
    assert_allclose(np.diff(scores)[5:], scores[6] - scores[5], rtol=1e-4)


def test_units_do_not_matter(clean):
    X = student(3000)
    moved = X * [1e-9, 1, 1e9, 1, 1] + [0, 1e6, 0, 0, 0]
    assert_allclose(fit(moved).score_samples(moved), clean.score_samples(X), atol=1e-3)


def test_a_given_contamination_is_a_proportion_of_the_weight(rng):
    X, weights = student(500), rng.integers(0, 4, 500)
    detector = GSMOutlierDetector(0.1, random_state=0).fit(X, sample_weight=weights)
    assert flagged(detector, X.repeat(weights, axis=0)) == pytest.approx(0.1, abs=0.005)


def test_two_jobs_give_the_same_scores(clean):
    X = student(3000)
    assert_array_equal(fit(X, n_jobs=2).score_samples(X), clean.score_samples(X))


@pytest.mark.parametrize("separation", [0, 1e3, 1e9])
def test_a_mixture_scores_a_row_by_its_likeliest_student(separation, rng):
    X, labels = student(200, d=3), rng.integers(2, size=200)
    X[:, 0] += separation * labels
    locations = np.array([[0, 0, 0], [separation, 1, -1]])
    roots, weights = np.tril(1 + rng.random((2, 3, 3))), np.array([0.3, 0.7])
    mixture = StudentMixture(weights, Conditioner(locations, np.linalg.inv(roots)))
    moments = Moments(np.ones(2), locations, roots @ roots.mT)
    [found] = Scorer.of([Fit(mixture, moments, None)])(X).T
    students = map(stats.multivariate_t, locations, roots @ roots.mT, [1, 1])
    joint = [each.logpdf(X) for each in students] + np.log(weights)[:, None]
    at_center = stats.multivariate_t(np.zeros(3), df=1).logpdf(np.zeros(3))
    assert_allclose(found, (at_center - joint.max(axis=0)) / 2, atol=1e-6)


@pytest.mark.parametrize("observed", [[0, 1, 2], [0, 2]], ids=str)
def test_shares_are_the_shapley_values_of_the_observed_columns(observed, rng):
    root, X = np.tril(1 + rng.random((3, 3))), np.full((20, 3), np.nan)
    X[:, observed] = x = rng.normal(size=(20, len(observed)))
    components = Conditioner(np.zeros((1, 3)), np.linalg.inv(root)[None])
    moments = Moments(np.ones(1), np.zeros((1, 3)), (root @ root.T)[None])
    scorer = Scorer.of([Fit(StudentMixture(np.ones(1), components), moments, None)])
    parts = (x * (x @ np.linalg.inv(root[observed] @ root[observed].T))).clip(0)
    assert_allclose(scorer.shares(X)[:, observed], parts / parts.sum(axis=1)[:, None])


def test_a_common_row_leaves_the_others_calibrated():
    X, new = np.split(student(5000, d=4, df=6) + 6, [2000])
    X[:1600] = 0
    detector = fit(X)
    assert flagged(detector, X[:1600]) == 0
    assert flagged(detector, new) < 0.025


def test_a_training_row_is_scored_by_its_values_alone(rng):
    X = student(300, d=10)
    detector = fit(X)
    assert_allclose(*map(detector.tail_probability, (X, X + 1e-9)), atol=1e-6)


def test_decaying_weights_raise_no_false_alarms(rng):
    X, new = rng.normal(size=(2, 2000, 5))
    detector = GSMOutlierDetector(random_state=0)
    assert flagged(detector.fit(X, sample_weight=0.99 ** np.arange(2000)), new) < 0.03


def test_one_wild_row_among_twenty_is_flagged():
    X = np.r_[student(19, d=3), [[60, -60, 60]]]
    labels = fit(X).predict(X)
    assert labels[-1] == -1
    assert np.sum(labels[:-1] == -1) <= 1  # Two false alarms have a chance of 2%.


def test_a_tenth_of_the_rows_with_flags_of_their_own_are_normal(rng):
    is_set = rng.random((3000, 1)) < 0.1
    X = np.c_[student(3000), is_set.repeat(3, axis=1)]
    assert flagged(fit(X[:1500]), X[1500:]) < 0.03
