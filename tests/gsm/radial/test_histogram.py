"""The histogram of radii keeps what the priors need of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import StudentPrior
from sklearn_gsm._gsm.radial.histogram import Radii


def sums(histograms, function):
    return sum(counts @ function(log_r2) for log_r2, counts, _ in histograms)


@pytest.mark.parametrize("d", [1, 200])
def test_each_component_keeps_its_count_its_mean_and_smooth_sums(rng, d):
    log_r2, counts = rng.normal([[0], [3]], 1, (2, 50_000)), rng.random((2, 50_000))
    radii = Radii.of(log_r2, counts, d)
    assert len(radii.histograms[0].log_r2) < 500
    assert_allclose(radii.n_rows, counts.sum(axis=1))
    assert_allclose(sums(radii.histograms, lambda t: t), np.vecdot(counts, log_r2))
    assert_allclose(
        sums(radii.sharpened, np.exp), np.vecdot(counts, np.exp(log_r2)), 1e-5
    )


def test_the_mean_log_density_of_a_student_is_kept(rng):
    log_r2, counts = np.log(5 * rng.f(5, 3, (1, 50_000))), rng.random((1, 50_000))

    def log_density(log_r2):
        return StudentPrior(3).radial(log_r2, 5).log_density

    binned = sums(Radii.of(log_r2, counts, 5).sharpened, log_density)
    assert abs(binned - counts @ log_density(log_r2[0])) < 1e-5 * counts.sum()


def test_a_sum_of_histograms_is_the_histogram_of_all_their_rows(rng):
    log_r2, ones = rng.normal([5] * 500 + [-3] * 500, 2, (3, 1000)), np.ones((3, 500))
    first, second = (Radii.of(half, ones, 3) for half in np.hsplit(log_r2, 2))
    [total] = (first + Radii({}) + second).histograms
    [expected] = Radii.of(log_r2, np.ones((3, 1000)), 3).histograms
    assert_allclose(total.log_r2, expected.log_r2)
    assert_allclose(total.counts, expected.counts, atol=1e-12)


def test_each_component_is_shifted_by_its_own_amount(rng):
    log_r2, changes = rng.normal(size=(2, 500)), np.array([0.37, -20])
    shifted = Radii.of(log_r2, np.ones((2, 500)), 3).shifted(changes)
    means = sums(shifted.histograms, lambda t: t) / 500
    assert_allclose(means, log_r2.mean(axis=1) + changes)


@pytest.mark.parametrize("d", [1, 30])
def test_the_scales_of_gaussian_radii_are_their_variance(d):
    variances, n = np.array([9, 1e-4]), 999
    r2 = np.outer(variances, stats.chi2(d).ppf(np.arange(1, n + 1) / (n + 1)))
    radii = Radii.of(np.log(r2), np.ones((2, n)), d)
    assert_allclose(radii.median_scales(), np.log(variances), atol=0.01)
    # A lone row's place is known only to within its bin.
    assert_allclose(radii.extreme_scales(), [np.log(variances)] * 2, atol=0.07)


def test_the_extreme_value_index_of_a_student_is_its_inverse_df(rng):
    df = np.array([[0.5], [2]])
    radii = Radii.of(np.log(3 * rng.f(3, df, (2, 50_000))), np.ones((2, 50_000)), 3)
    assert_allclose(radii.extreme_value_indices(), 1 / df[:, 0], rtol=0.2)
