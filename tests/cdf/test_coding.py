"""Code lengths reach the entropy, and the tables drive a real entropy coder."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import MonotoneCDFDensity


@pytest.mark.parametrize("scale", [0.1, 1, 30, 3000])
def test_code_length_reaches_the_entropy_of_quantized_data(rng, scale):
    distribution = stats.laplace(1000, scale)
    X, held_out = np.split(distribution.rvs((100_000, 1), random_state=rng).round(), 2)
    masses = distribution.cdf(held_out + 0.5) - distribution.cdf(held_out - 0.5)
    ideal = -np.log2(masses).mean()
    model = MonotoneCDFDensity(bin_width=1).fit(X)
    assert model.code_length(held_out).mean() == pytest.approx(ideal, abs=0.002)


@pytest.mark.parametrize("bin_width", [1, "auto"])
@pytest.mark.parametrize("value", [4.0, 0.37])
def test_a_constant_column_costs_no_bits(value, bin_width):
    X = np.full((1000, 1), value)
    assert MonotoneCDFDensity(bin_width=bin_width).fit(X).code_length(X).max() < 1e-3


def test_a_constant_column_takes_the_step_of_the_others(rng):
    X = np.c_[np.zeros(2000), rng.integers(4, size=2000) / 2]
    model = MonotoneCDFDensity(bin_width="auto").fit(X)
    assert model.code_length(X).mean() == pytest.approx(2, abs=0.02)
    assert 10 < model.code_length([[0.5, 1]])[0] < np.inf


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("is_trained_on_grid", [True, False])
def test_only_values_on_the_grid_have_a_code_length(rng, dtype, is_trained_on_grid):
    X = rng.normal(0, 4, (1000, 2)).astype(dtype)
    integers = np.round(X / 0.3)
    model = MonotoneCDFDensity((), 0.3).fit(0.3 * integers if is_trained_on_grid else X)
    exact = model.code_length(0.3 * integers.astype(float))
    assert_allclose(model.code_length(0.3 * integers), exact)
    for off_grid in (X, 0.3 * integers + [0, 0.1]):
        with pytest.raises(ValueError, match="isn't a multiple of its bin_width"):
            model.code_length(off_grid)


@pytest.mark.parametrize("bin_width", [1, "auto"])
def test_values_that_were_rounded_about_medians_are_coded_on_their_grid(rng, bin_width):
    integers, medians = rng.laplace(0, 0.3, (3000, 2)).round(), np.array([0.4, -0.2])
    model = MonotoneCDFDensity(bin_width=bin_width).fit(integers + medians)
    assert_allclose(model.offsets_, medians)
    bits = 0
    for column, table in zip(integers.T, model.probability_tables(), strict=True):
        bits -= np.log2(table.probabilities[table.symbols(column)])
    assert_allclose(model.code_length(integers + medians), bits, atol=1e-6)
    entropies = [stats.entropy(np.unique_counts(x).counts, base=2) for x in integers.T]
    assert bits.mean() == pytest.approx(sum(entropies), abs=0.02)
    with pytest.raises(ValueError, match=r"plus 0\.4"):
        model.code_length(integers)


@pytest.mark.parametrize(
    ("scale", "proportion"), [(100, 0.1), (30, 0.3), (4, 0.5), (1.5, 0.3)]
)
def test_mostly_zero_integers_cost_their_entropy(rng, scale, proportion):
    X = rng.normal(0, scale, (50_000, 1)).round()
    X *= rng.random((50_000, 1)) < proportion
    entropy = stats.entropy(np.unique(X, return_counts=True)[1], base=2)
    model = MonotoneCDFDensity(bin_width=1).fit(X)
    assert model.code_length(X).mean() == pytest.approx(entropy, abs=0.02)


def test_code_length_needs_a_bin_width(X):
    with pytest.raises(ValueError, match="needs a bin_width"):
        MonotoneCDFDensity().fit(X).code_length(X)


@pytest.mark.parametrize("max_size", [2, 30, 4096])
def test_probability_tables_hold_bin_masses_and_the_escape_mass(X, max_size):
    X = np.c_[500 + 4 * X, X[::-1] ** 3].round(1)
    model = MonotoneCDFDensity(bin_width=0.1).fit(X)
    for j, (first, p) in enumerate(model.probability_tables(1e-4, max_size)):
        edges = 0.1 * (first + np.arange(len(p)) - 0.5)
        masses = np.diff(model.cdf(np.c_[edges, edges])[:, j])
        assert_allclose(p, np.r_[masses, 1 - masses.sum()], rtol=1e-6)
        assert len(p) == max_size or p[-1] < 1e-4
        assert p.max() > 0.8 * 0.1 * np.exp(model.logpdf(X)[:, j].max())


def test_quantized_coefficients_are_coded_exactly_and_near_their_code_length():
    example = runpy.run_path(
        str(Path(__file__).parents[2] / "examples/entropy_coding.py")
    )
    model, integers = example["model"], example["integers"]
    integers[5], integers[-1] = 1_000_000, -70_000  # These are far outside the tables.
    words = example["encode"](integers, model.probability_tables())
    decoded = example["decode"](words, model.probability_tables(), len(integers))
    assert (decoded == integers).all()
    bits = model.code_length(integers * model.bin_width).sum()
    assert 32 * len(words) == pytest.approx(bits, rel=0.01)


@pytest.mark.parametrize("tail_mass", [0, 1, np.nan, "junk"])
def test_a_bad_tail_mass_is_named(X, tail_mass):
    model = MonotoneCDFDensity((), bin_width=1).fit(X)
    with pytest.raises((TypeError, ValueError), match="tail_mass"):
        model.probability_tables(tail_mass)
