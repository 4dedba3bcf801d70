"""A column's step, atoms and bounds are found in any units, and none is invented."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm._stats.columns import (
    describe_columns,
    find_bounds,
    find_lattice,
    split_atoms,
)


def lattice_of(x):
    return find_lattice(*np.unique(np.float64(x), return_counts=True), np.std(x))


@pytest.mark.parametrize("n", [15, 5000])
@pytest.mark.parametrize(
    ("step", "offset"),
    [(1, 0), (0.01, 0), (25, 3), (1 / 255, -1), (1e-9, 0), (1, 1e12)],
)
def test_the_step_is_found(rng, n, step, offset):
    x = offset + step * rng.normal(0, 300, n).round()
    lattice = lattice_of(x)
    assert lattice.step == pytest.approx(step, rel=1e-9)
    assert_allclose(lattice.nearest(x + 0.4 * step), x, rtol=0, atol=1e-6 * step)


def test_decimals_are_exact_despite_float32_or_subtraction(rng):
    prices = rng.lognormal(3, 0.5, 2000).round(2)
    for x in (prices, prices.astype(np.float32), np.diff(prices)):
        assert_array_equal(lattice_of(x).nearest(prices + 0.003), prices)


@pytest.mark.parametrize("n", [2, 3, 5, 20, 10_000])
def test_continuous_values_have_no_step(rng, n):
    assert not any(lattice_of(rng.standard_t(3, n)) for _ in range(50))


def test_both_ends_of_a_censored_column_are_atoms_and_bounds(rng):
    x = rng.normal(size=5000).clip(-1, 0.5)
    values, counts = np.unique(x, return_counts=True)
    (top, bottom), rest, _ = split_atoms(values, counts, 1.0, 0.0)
    assert top.weight == pytest.approx(np.mean(x == 0.5))
    assert bottom.weight * (1 - top.weight) == pytest.approx(np.mean(x == -1))
    assert_array_equal(rest, values[1:-1])
    assert find_bounds(values, counts, 0.0, [top, bottom]) == (-1, 0.5)


def test_the_peak_of_a_lattice_is_not_a_group_of_atoms():
    assert split_atoms(np.arange(4.0), np.array([500, 400, 450, 3]), 1.0, 1.0)[0] == []


@pytest.mark.parametrize(
    ("x", "step"),
    [([7], 1), ([0, 0, 0], 1), ([3, 10], 1), ([5, 10, 25], 5), ([7.5], 0), ([1e30], 0)],
)
def test_whole_numbers_have_a_step_however_few_they_are(x, step):
    [column] = describe_columns(np.c_[[*x, np.nan]], np.ones(len(x) + 1))
    assert column.step == step


def test_the_spacing_of_floats_is_no_step(rng):
    [column] = describe_columns(rng.normal(1e4, 0.02, (20_000, 1)), np.ones(20_000))
    assert column.lattice is None


def test_rounding_errors_make_an_atom_but_small_distinct_values_do_not(rng):
    large = rng.lognormal(25, 1, 600)
    for small, n_atoms in [(rng.normal(0, 1e-5, 400), 1), (rng.normal(3, 2, 400), 0)]:
        [column] = describe_columns(np.r_[small, large][:, None], np.ones(1000))
        assert len(column.atoms) == n_atoms
