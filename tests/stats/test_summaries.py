"""Robust summaries, binning, and sums of log-probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sklearn_gsm._stats.logspace import normalize_log_joint, shifted_exp
from sklearn_gsm._stats.robust import (
    logarithmic_bin_sums,
    robust_center_and_scale,
    two_point_summary,
    weighted_quantiles,
)


def test_weighted_quantiles_are_those_of_the_repeated_values(rng):
    values, counts = np.sort(rng.normal(size=40)), np.tile([1, 2, 3, 4], 10)
    levels = [0.1, 0.255, 0.5, 0.9]
    expected = np.quantile(
        values.repeat(counts), levels, method="averaged_inverted_cdf"
    )
    assert_allclose(weighted_quantiles(values, counts / 7, levels), expected)


def test_the_robust_scale_is_a_gaussians_deviation_despite_outliers(rng):
    X = rng.normal(5, [2, 0, 8], (100_000, 3))
    X[:10, [0, 2]] = 1e9
    center, scale = robust_center_and_scale(X, np.ones(len(X)))
    assert_allclose(center, 5, atol=0.1)
    assert_allclose(scale, [2, 4, 8], rtol=0.02)  # 4 is the others' geometric mean.


def test_two_points_per_bin_keep_the_mean_of_a_smooth_function(rng):
    values, weights = rng.standard_t(3, 100_000), rng.random(100_000)
    sums = logarithmic_bin_sums(values, weights)
    points, masses = two_point_summary(sums[:, sums[0] > 0])
    assert len(points) < 2500
    exact = weights @ np.log1p(values**2)
    assert masses @ np.log1p(points**2) == pytest.approx(exact, rel=1e-7)


def test_sums_in_log_space_are_scipys(rng):
    logs = rng.normal(-1000, 20, (4, 50))
    log_sum, posterior = normalize_log_joint(logs.copy())
    assert_allclose(log_sum, special.logsumexp(logs, axis=0))
    assert_allclose(posterior, special.softmax(logs, axis=0))
    largest, terms = shifted_exp(logs.copy())
    assert_allclose(largest + np.log(terms.sum(1)), special.logsumexp(logs, axis=1))
