"""The defaults are right on the kinds of column that real tables have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import MonotoneCDFDensity


def mostly_zero(x, rng):
    return x * (rng.random(len(x)) < 0.32)


# Each kind has a function that draws n values, and the step that they are recorded to.
KINDS = {
    "ratings": (lambda r, n: 1 + r.choice(10, n, p=r.dirichlet([0.7] * 10)), 1),
    "half stars": (lambda r, n: 0.5 + r.binomial(9, 0.7, n) / 2, 0.5),
    "counts": (lambda r, n: r.poisson(r.uniform(0.5, 20), n), 1),
    "overdispersed counts": (lambda r, n: r.negative_binomial(2, 0.2, n), 1),
    "zero-inflated counts": (lambda r, n: mostly_zero(r.poisson(4, n), r), 1),
    "zero-inflated amounts": (lambda r, n: mostly_zero(r.gamma(3, 50, n), r), 0),
    "0/1": (lambda r, n: r.random(n) < r.uniform(0.1, 0.9), 1),
    "prices": (lambda r, n: r.gamma(4, 10, n).round(2), 0.01),
    "price list": (lambda r, n: r.choice([5, 10, 15, 50, 200], n), 5),
    "bounded": (lambda r, n: r.beta(*r.uniform(0.5, 3, 2), n), 0),
    "censored": (lambda r, n: r.normal(50, 40, n).clip(0, 100), 0),
    "rounded": (lambda r, n: r.normal(0, 2, n).round(1), 0.1),
}


@pytest.mark.parametrize("n", [40, 300, 5000])
@pytest.mark.parametrize("kind", KINDS)
def test_samples_and_quantiles_resemble_the_column(kind, n):
    draw, step = KINDS[kind]
    X = np.column_stack([draw(np.random.default_rng([n, k]), n) for k in range(3)])
    X = X.astype(float)
    model = MonotoneCDFDensity(random_state=0).fit(X)
    samples = model.sample(20_000)
    assert_allclose(np.log2(samples.std(axis=0) / X.std(axis=0)), 0, atol=1)
    low, high = model.ppf(np.repeat([[0.001], [0.999]], 3, axis=1))
    assert (low >= X.min(axis=0) - np.ptp(X, axis=0) / 4).all()
    assert (high <= X.max(axis=0) + np.ptp(X, axis=0) / 4).all()
    assert X.min() < 0 or samples.min() >= 0
    if step:
        assert_allclose(samples / step, np.rint(samples / step), rtol=0, atol=1e-9)
    for x, sample in zip(X.T, samples.T, strict=True):
        assert stats.ks_2samp(x, sample, method="asymp").pvalue > 0.01


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(3, 1, 5000),
        lambda rng: 1 + rng.poisson(2, 5000),
        lambda rng: rng.choice([-3, -2, -1, 1, 2, 3], 5000),
        lambda rng: rng.normal(100, 1, 5000),
    ],
)
def test_zeros_are_sampled_exactly_and_in_their_proportion(rng, draw):
    X = mostly_zero(draw(rng), rng)[:, None]
    model = MonotoneCDFDensity(random_state=0).fit(X)
    assert np.mean(model.sample(100_000) == 0) == pytest.approx(np.mean(X == 0), 0.01)
    grid = np.linspace(X.min() - 1, X.max() + 1, 1000)[:, None]
    assert (np.diff(model.transform(grid)[:, 0]) > 0).all()


@pytest.mark.parametrize(
    "values", [[0, 1], range(1, 11), [9.99, 19.99, 99], np.log([2, 3, 5]), [7]]
)
def test_a_few_common_values_are_the_only_ones_sampled(rng, values):
    model = MonotoneCDFDensity(random_state=0).fit(rng.choice(values, (2000, 1)))
    assert np.isin(model.sample(10_000), values).mean() > 0.999


def test_the_density_of_counts_is_near_their_probability(rng):
    X = rng.poisson(3, (20_000, 1))
    expected = stats.poisson.logpmf(X, 3).mean()
    assert MonotoneCDFDensity().fit(X).score(X) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_repeats_and_units_only_shift_the_scores(rng, kind):
    X = KINDS[kind][0](rng, 500)[:, None].astype(float)
    weights = rng.integers(4, size=500)
    expected = MonotoneCDFDensity().fit(X.repeat(weights, axis=0)).score_samples(X)
    moved = 3.7e-4 * (X + 11)
    scores = MonotoneCDFDensity().fit(moved, sample_weight=weights).score_samples(moved)
    assert_allclose(scores + np.log(3.7e-4), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_short_cauchy_column_loses_little_on_new_outliers(seed):
    x, new = np.split(stats.cauchy.rvs(size=(20_030, 1), random_state=seed), [30])
    model = MonotoneCDFDensity().fit(x)
    assert stats.cauchy.logpdf(new).mean() - model.score(new) < 0.7
    assert model.score([[1000]]) > -35


def test_a_list_of_prices_is_sampled_in_cents(rng):
    prices = [9.99, 19.99, 49.99, 100]
    model = MonotoneCDFDensity().fit(rng.choice(prices, (2000, 1)))
    assert model.steps_ == pytest.approx(0.01)
    assert np.isin(model.sample(2000, random_state=0), prices).mean() > 0.95


def test_preferred_whole_numbers_give_the_same_kind_of_fit_in_every_sample(rng):
    x = rng.normal(57, 2, (6, 1500, 1))
    x = np.where(rng.random(x.shape) < 0.98, x.round(), x.round(1))
    scores = [MonotoneCDFDensity().fit(sample).score(x[0]) for sample in x[1:]]
    assert np.ptp(scores) < 0.3


def test_more_samples_than_fit_in_memory_are_refused(rng):
    with pytest.raises(ValueError, match="n_samples"):
        MonotoneCDFDensity().fit(rng.normal(size=(99, 1))).sample(10**13)


def test_a_few_repeated_values_with_no_step_beat_a_uniform_distribution(rng):
    values = np.r_[7, 9, 10, 10.5, 11, 11.5, 12, 13, 15, 18, rng.uniform(10, 17, 9)]
    X = values.repeat([20, 300, 30, 480, 150, 190, 90, 40, 30, 90] + [3] * 9)[:, None]
    assert MonotoneCDFDensity().fit(X).score(X) > -np.log(18 - 7)


@pytest.mark.parametrize("law", [stats.bernoulli(0.4), stats.poisson(1.5)])
def test_the_cdf_at_a_count_lies_well_within_its_jump(rng, law):
    model = MonotoneCDFDensity().fit(law.rvs((2000, 1), random_state=rng))
    counts = np.c_[[0, 1]]
    shares = (model.cdf(counts) - law.cdf(counts - 1)) / law.pmf(counts)
    assert_allclose(shares, 0.5, atol=0.35)
