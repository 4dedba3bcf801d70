"""A margin is a proper distribution, whose samples look like its column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm._tabular.copula.margin import CopulaMarginals

RNG, N = np.random.default_rng(0), 2000
COLUMNS = {
    "uniform": RNG.uniform(3, 5, N),
    "proportions": RNG.beta(0.5, 2, N),
    "steep at zero": RNG.gamma(0.3, size=N),
    "negative": -RNG.lognormal(size=N),
    "counts": RNG.negative_binomial(1, 0.1, N),
    "positive counts": RNG.geometric(0.02, N),
    "rare flag": RNG.random(N) < 0.01,
    "codes": RNG.choice([0, 1, 2, 99, 9999], N),
    "zero-inflated": RNG.lognormal(size=N) * (RNG.random(N) < 0.3),
    "zero-inflated cents": RNG.lognormal(4, size=N).round(2) * (RNG.random(N) < 0.3),
    "censored": RNG.normal(size=N).clip(-1, 1),
    "heaped": np.where(RNG.random(N) < 0.5, RNG.integers(5, 9, N), RNG.normal(7, 1, N)),
    "two digits": np.array([float(f"{x:.2g}") for x in RNG.lognormal(size=N)]),
    "logarithms of counts": np.log1p(RNG.negative_binomial(2, 0.1, N)),
}


@pytest.fixture(scope="module", params=COLUMNS)
def fitted(request):
    x = COLUMNS[request.param].astype(float)
    return x, CopulaMarginals().fit(x[:, None])


def test_samples_match_the_column_and_keep_to_its_range(fitted):
    x, model = fitted
    samples = model.sample(50_000, random_state=0)[:, 0]
    assert stats.ks_2samp(samples, x).statistic < 0.016
    assert set(np.sign(samples)) <= set(np.sign(x))
    assert np.mean((samples < x.min()) | (samples > x.max())) < 4 / N
    assert x.max() > 1 or samples.max() <= 1
    assert (x % 1).any() or not (samples % 1).any()


def test_the_density_is_the_derivative_of_the_cdf(fitted):
    _, model = fitted
    levels = np.linspace(0.0011, 0.9991, 200)[:, None]
    x, nearby = model.ppf(levels), model.ppf(levels + 1e-5)
    assert_allclose(model.cdf(x), levels, atol=1e-7)
    # The density can jump between the two, at the edge of a cell.
    masses = np.exp([model.logpdf(x), model.logpdf(nearby)]) * (nearby - x)
    assert_allclose(np.clip(1e-5, masses.min(axis=0), masses.max(axis=0)), 1e-5, 0.01)


def test_the_cells_of_significant_digits_fill_the_line():
    x = COLUMNS["two digits"][:, None]
    model, new = (
        CopulaMarginals().fit(x),
        stats.lognorm(1).rvs((2000, 1), random_state=0),
    )
    assert model.score(new) == pytest.approx(
        stats.lognorm(1).logpdf(new).mean(), abs=0.1
    )


def test_a_new_value_among_codes_costs_a_bounded_amount():
    model = CopulaMarginals().fit(np.repeat([0, 1, 50], [900, 90, 10])[:, None])
    log_masses = model.logpdf(np.arange(51)[:, None]).ravel()
    assert_allclose(np.exp(log_masses[[0, 1, 50]]), [0.9, 0.09, 0.01], atol=0.001)
    assert log_masses.min() > -35


def test_values_that_repeat_at_one_end_are_not_counted_twice(rng):
    x = rng.lognormal(3, 1, 3000)
    x = np.where(x < 15, x.round(), x.round(3))
    samples = CopulaMarginals().fit(x[:, None]).sample(50_000, random_state=0)
    assert stats.ks_2samp(samples[:, 0], x).statistic < 0.016


def test_an_atom_keeps_its_frequency_among_values_that_repeat_a_little(rng):
    amounts = np.sqrt(rng.exponential(60, 3000).round(1) + 0.1)
    X = np.where(rng.random(3000) < 0.25, 0, amounts)[:, None]
    samples = CopulaMarginals().fit(X).sample(100_000, random_state=0)
    assert np.mean(samples == 0) == pytest.approx(np.mean(X == 0), abs=0.005)
