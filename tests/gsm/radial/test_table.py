"""Tables of the radial functions, against the Student's closed form."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_gsm import StudentPrior
from sklearn_gsm._gsm.radial.table import RadialTable, StackedTable

STUDENT = partial(StudentPrior(3).radial, d=1)


def test_interpolation_matches_the_closed_form(rng):
    table, log_r2 = RadialTable(STUDENT, -5, 5, 1 / 32), rng.uniform(-5, 5, 1000)
    r2 = np.exp(log_r2)
    expected = stats.t(3).logpdf(np.sqrt(r2))
    assert_allclose(table.log_density(log_r2), expected, rtol=0, atol=1e-8)
    assert_allclose(np.exp(table.log_precision(log_r2)), 4 / (3 + r2), rtol=1e-8)


@pytest.mark.parametrize("field", ["log_density", "log_precision"])
def test_only_radii_outside_the_range_are_computed_exactly(field):
    calls = []

    def radial(log_r2):
        calls.append(log_r2)
        return STUDENT(log_r2)

    look_up = getattr(RadialTable(radial, -5, 5, 1 / 32), field)
    values = look_up(np.array([-50, -5, 0.1, 5, 300]))
    outside = np.array([-50.0, 300.0])
    assert_array_equal(calls[1:], [outside])
    assert_array_equal(values[[0, -1]], getattr(STUDENT(outside), field))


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
