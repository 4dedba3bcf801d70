"""The imputer against known conditional distributions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from sklearn_gsm import GSMImputer

COVARIANCE = np.array([[1, 0.8, 0.5], [0.8, 1, 0.1], [0.5, 0.1, 1]])


def fit(X):
    return GSMImputer(n_estimators=4, random_state=0).fit(X)


def hide(X, rate):
    return np.where(np.random.default_rng(1).random(X.shape) < rate, np.nan, X)


def test_means_and_joint_draws_of_a_gaussian(rng):
    X = rng.multivariate_normal([0, 0, 0], COVARIANCE, 3000)
    imputer, row = fit(hide(X, 0.2)), [[np.nan, np.nan, 1.5]]
    slopes = COVARIANCE[2, :2]
    assert_allclose(imputer.transform(row), [[*1.5 * slopes, 1.5]], atol=0.1)
    draws = imputer.draw_imputations(row * 125, 40).reshape(-1, 3)
    assert_allclose(draws.mean(axis=0), imputer.transform(row)[0], atol=0.05)
    expected = COVARIANCE[:2, :2] - np.outer(slopes, slopes)
    assert_allclose(np.cov(draws[:, :2].T), expected, atol=0.2)


def test_values_missing_at_random_leave_no_bias(rng):
    X = rng.multivariate_normal([0, 0, 0], COVARIANCE, 3000)
    holes = X.copy()
    holes[rng.random(3000) < special.expit(2 * X[:, 0]), 1] = np.nan
    filled = GSMImputer(sample_posterior=True, random_state=0).fit_transform(holes)
    assert np.nanmean(holes[:, 1]) < -0.4
    assert_allclose(filled.mean(axis=0), X.mean(axis=0), atol=0.06)
    assert_allclose(np.cov(filled.T), np.cov(X.T), atol=0.12)


def test_a_curve_is_followed_and_its_intervals_cover(rng):
    x = rng.uniform(-3, 3, 1500)
    X = np.c_[x, np.sin(2 * x), x**2] + 0.1 * rng.normal(size=(1500, 3))
    holes = X.copy()
    holes[:300, 1] = holes[300:600, 2] = np.nan
    imputer, is_missing = fit(holes), np.isnan(holes)
    assert np.std((imputer.transform(holes) - X)[:300, 1]) < 0.17
    ranks = (imputer.draw_imputations(holes, 39) < X).sum(axis=0)[is_missing]
    assert np.mean((ranks >= 2) & (ranks <= 37)) == pytest.approx(0.9, abs=0.05)


def test_draws_look_like_their_columns(rng):
    level = rng.normal(size=2000)
    rating = np.clip(np.round(4 + 1.5 * level + rng.normal(size=2000)), 1, 5)
    price, flag = np.exp(level + rng.normal(size=2000)), rng.random(2000) < 0.04
    X = np.c_[level, rating, price, flag, np.full(2000, 7.5)]
    holes = hide(X, 0.25)
    imputer = fit(holes)
    draws = imputer.draw_imputations(holes, 5)
    ratings, prices, flags, constants = (
        draws[:, np.isnan(holes[:, j]), j] for j in range(1, 5)
    )
    assert set(ratings.ravel()) == {1, 2, 3, 4, 5}
    assert set(flags.ravel()) == {0, 1}
    assert flags.mean() == pytest.approx(flag.mean(), abs=0.015)
    assert prices.min() > 0
    assert stats.ks_2samp(prices.ravel(), price).statistic < 0.1
    assert_array_equal(constants, 7.5)
    means = imputer.transform(holes)
    assert (means[:, 1:].min(axis=0) >= [1, 0, 0, 7.5]).all()
    assert means[:, 1].max() == 5


def test_a_total_is_filled_in_from_its_parts(rng):
    parts = rng.normal(size=(600, 2))
    X = np.c_[parts, parts.sum(axis=1)]
    filled = GSMImputer(random_state=0).fit_transform(hide(X, 0.15))
    is_determined = np.isnan(hide(X, 0.15)).sum(axis=1) == 1
    assert_allclose(filled[is_determined], X[is_determined], atol=0.05)


def test_the_indicators_of_a_category_still_sum_to_one(rng):
    category = rng.choice(4, 800, p=[0.5, 0.3, 0.16, 0.04])
    x = rng.uniform(-2, 2, 800)
    X = np.c_[np.eye(4)[category], x, x**2 + category + 0.1 * rng.normal(size=800)]
    holes = hide(X, 0.15)
    imputer = fit(holes)
    assert imputer.n_components_ > 1
    is_determined = np.isnan(holes[:, :4]).sum(axis=1) == 1
    errors = (imputer.transform(holes) - X)[is_determined, :4]
    assert np.abs(errors).sum(axis=1).mean() < 0.03


@pytest.mark.parametrize("sample_posterior", [False, True])
def test_a_frame_keeps_its_labels_and_its_observed_values(rng, sample_posterior):
    values = hide(rng.normal(size=(100, 3)), 0.2).astype(np.float32)
    frame = pd.DataFrame(values, index=range(100, 200), columns=list("abc"))
    imputer = GSMImputer(sample_posterior=sample_posterior, random_state=0)
    filled = imputer.set_output(transform="pandas").fit_transform(frame)
    assert frame.isna().any(axis=None)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame, check_exact=True)
    assert filled.equals(imputer.transform(frame))
    reseeded = imputer.set_params(random_state=1).transform(frame)
    assert filled.equals(reseeded) != sample_posterior


def test_a_table_of_constants_and_a_single_column():
    assert_array_equal(
        GSMImputer().fit_transform([[1, np.nan], [np.nan, 2]]), [[1, 2]] * 2
    )
    column = np.r_[np.linspace(2, 4, 101), np.nan][:, None]
    assert GSMImputer(random_state=0).fit_transform(column)[-1] == pytest.approx(
        3, abs=0.05
    )


def test_draws_have_the_zeros_and_the_tail_of_their_column(rng):
    x = rng.normal(size=3000)
    debt = rng.lognormal(7 + x, 1) * (x + rng.normal(size=3000) > 1.3)
    is_hidden = rng.random(3000) < special.expit(x - 1)
    holes = np.c_[x, np.where(is_hidden, np.nan, debt)]
    draws = fit(holes).draw_imputations(holes)
    drawn = draws[:, is_hidden, 1].ravel()
    assert drawn.min() == 0
    assert stats.ks_2samp(drawn, debt[is_hidden]).statistic < 0.06


def test_a_row_that_breaks_an_exact_relation_gets_ordinary_draws(rng):
    X = np.c_[np.eye(3)[rng.integers(3, size=1000)], rng.normal(size=1000)]
    draws = fit(X).draw_imputations([[0, 0, 0, np.nan]], 500)
    assert draws[:, 0, 3].std() == pytest.approx(1, abs=0.3)


def test_a_flag_that_other_columns_determine_is_drawn_right(rng):
    flag = rng.integers(2, size=300)
    X = rng.normal(size=(300, 2)) + 6 * flag[:, None]
    imputer = GSMImputer(4, random_state=0).fit(np.c_[X, flag])
    draws = imputer.draw_imputations(np.c_[X, np.full(300, np.nan)])
    assert np.mean(draws[:, :, 2] != flag) < 0.001


def test_the_tables_differ_by_the_error_of_the_fit(rng):
    X = rng.normal(size=(1000, 2))
    X[100:, 1] = np.nan  # The mean of 100 values has a standard error of 0.1.
    tables = fit(X).draw_imputations(X, 100)
    assert 0.08 < tables[:, :, 1].mean(axis=1).std() < 0.2


def test_a_remote_value_is_not_taken_for_a_missing_one(rng):
    x = np.where(rng.random(2000) < 0.03, 41, rng.integers(3, size=2000))
    imputer = fit(np.c_[x, x, rng.normal(size=2000)])
    filled = imputer.transform([[value, np.nan, 0] for value in (1, 41, 43)])
    assert_allclose(filled[:, 1], [1, 41, 42], atol=1.1)


def test_the_density_belongs_to_the_last_fit(rng):
    imputer = GSMImputer(1, random_state=0)
    assert not hasattr(imputer, "density_")
    for sign in (1, -1):
        X = rng.multivariate_normal([0, 0, 0], COVARIANCE, 500) * [1, sign, 1]
        samples = imputer.fit(np.c_[hide(X, 0.1), np.ones(500)]).density_.sample(4000)
        assert_allclose(np.cov(samples[:, :3].T), np.cov(X.T), atol=0.15)
        assert_array_equal(samples[:, 3], 1)
