"""Tables of the radial density and of its tail, against SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_gsm import GaussianPrior, StudentPrior
from sklearn_gsm._gsm.radial import RadialTable, StackedTable


def test_interpolation_matches_the_closed_form(rng):
    table, log_r2 = RadialTable(StudentPrior(3), 1), rng.uniform(-5, 5, 1000)
    r2 = np.exp(log_r2)
    expected = stats.t(3).logpdf(np.sqrt(r2))
    assert_allclose(table.log_density(log_r2), expected, rtol=0, atol=1e-8)
    assert_allclose(np.exp(table.log_precision(log_r2)), 4 / (3 + r2), rtol=1e-8)


@pytest.mark.parametrize("field", ["log_density", "log_precision"])
def test_only_radii_outside_the_range_are_computed_exactly(field):
    calls = []

    class Student(StudentPrior):
        def radial(self, log_r2, d):
            calls.append(log_r2)
            return super().radial(log_r2, d)

    values = getattr(RadialTable(Student(3), 1), field)(
        np.array([-50, -32, 0.1, 18, 300])
    )
    outside = np.array([-50.0, 300.0])
    assert_array_equal(calls[1:], [outside])
    exact = StudentPrior(3).radial(outside, 1)
    assert_array_equal(values[[0, -1]], getattr(exact, field))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_stacked_table_gives_each_priors_density_and_weight(rng, dtype):
    df, knots = np.array([[1], [8]]), np.arange(-9, 12, 1 / 8)
    log_density = stats.t(df).logpdf(np.exp(knots / 2))
    slopes = -(df + 1) / (df + np.exp(knots)) * np.exp(knots) / 2
    table = StackedTable(log_density, slopes, -9, 1 / 8)
    r2 = np.exp(rng.uniform(-9, 20, (2, 1000)))  # A power law goes on past the knots.
    found, weights = table(r2.astype(dtype))
    assert_allclose(found, stats.t(df).logpdf(np.sqrt(r2)), rtol=1e-4, atol=1e-6)
    assert_allclose(weights, (df + 1) / (df + r2), rtol=1e-4)


# Each case is a prior, the number of columns, and the distribution of r2.
CASES = [(GaussianPrior(), d, stats.chi2(d)) for d in (1, 2, 200)]
CASES += [(StudentPrior(3), d, stats.f(d, 3, scale=d)) for d in (1, 2, 200)]


def survival_of(prior, d):
    class Fine(type(prior)):
        table_step = 1 / 128

    return RadialTable(Fine(**vars(prior)), d).survival


@pytest.mark.parametrize(("prior", "d", "r2_distribution"), CASES)
def test_tail_probabilities_match_scipy(prior, d, r2_distribution):
    r2 = d * np.logspace(-20, 40, 601)
    r2 = r2[r2_distribution.sf(r2) > 1e-200]
    log_sf = survival_of(prior, d)(np.log(r2))
    assert_allclose(log_sf, r2_distribution.logsf(r2), rtol=0, atol=1e-6)


def test_a_tail_probability_that_would_underflow_has_an_accurate_logarithm():
    r2 = np.logspace(3, 7, 9)
    log_sf = survival_of(GaussianPrior(), 2)(np.log(r2))
    assert_allclose(log_sf, -r2 / 2, rtol=1e-9)


@pytest.mark.parametrize(("prior", "d", "r2_distribution"), CASES)
def test_logits_increase_and_are_accurate_in_both_tails(prior, d, r2_distribution):
    log_r2, logits = survival_of(prior, d).logits()
    assert (np.diff(logits) > 0).all()
    is_representable = np.abs(logits) < 300
    r2 = np.exp(log_r2[is_representable])
    expected = r2_distribution.logcdf(r2) - r2_distribution.logsf(r2)
    # The mass below the first edge is extrapolated, and is less accurate.
    tolerance = np.where(r2 < 1e-20, 0.3, 1e-5)
    assert (np.abs(logits[is_representable] - expected) < tolerance).all()


@pytest.mark.parametrize(("prior", "d", "r2_distribution"), CASES)
def test_the_approximate_inverse_is_near_the_quantile(prior, d, r2_distribution):
    levels = np.array([0.9, 0.5, 1e-3, 1e-8])
    log_r2 = survival_of(prior, d).approximate_inverse(np.log(levels))
    assert_allclose(log_r2, np.log(r2_distribution.isf(levels)), atol=2e-3)
