"""The fit recovers known distributions, from many values and from few."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_gsm import MonotoneCDFDensity

TAILS = ["exponential", "heavy"]


class ThreeGaussians:
    means = np.array([-8, 0, 8])

    def rvs(self, size, random_state):
        return random_state.normal(random_state.choice(self.means, size))

    def logpdf(self, x):
        return np.log(stats.norm.pdf(x[..., None], self.means).mean(axis=-1))


SMOOTH = {
    "normal": stats.norm(),
    "laplace": stats.laplace(),
    "t2": stats.t(2),
    "t0.5": stats.t(0.5),
    "cauchy": stats.cauchy(),
    "lognormal": stats.lognorm(1),
    "gennorm": stats.gennorm(0.5),
}


DISTRIBUTIONS = SMOOTH | {
    "modes": ThreeGaussians(),
    "uniform": stats.uniform(),
    "exponential": stats.expon(),
    "pareto": stats.pareto(1.5),
    "gamma": stats.gamma(0.2),
    "left": stats.levy_l(),
}


def held_out_gap(distribution, n, rng):
    """Return the held-out loss of a fit to ``n`` values, less that of the truth."""
    rows = distribution.rvs(size=(n + 100_000, 1), random_state=rng)
    X, held_out = np.split(rows, [n])
    model = MonotoneCDFDensity().fit(X)
    return distribution.logpdf(held_out).mean() - model.score(held_out)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_known_distributions_are_recovered(rng, name):
    limit = {"modes": 0.003, "uniform": 0.015}.get(name, 0.002)
    assert abs(held_out_gap(DISTRIBUTIONS[name], 100_000, rng)) < limit


def test_more_layers_separate_modes_that_are_far_apart(rng):
    distribution = ThreeGaussians()
    distribution.means = np.array([-20, 0, 20])
    X, held_out = np.split(distribution.rvs((100_000, 1), rng), 2)
    model = MonotoneCDFDensity((3,) * 8).fit(X)
    assert model.score(held_out) > distribution.logpdf(held_out).mean() - 0.005


def test_a_column_has_the_same_fit_whatever_the_other_columns(rng):
    X = rng.laplace(size=(500, 40)).round(1) * np.geomspace(0.1, 30, 40)
    together = MonotoneCDFDensity(bin_width=1, n_jobs=2).fit(X).logpdf(X)
    for j in (0, 17, 39):
        alone = MonotoneCDFDensity(bin_width=1).fit(X[:, [j]])
        assert_allclose(alone.score_samples(X[:, [j]]), together[:, j], rtol=1e-9)


@pytest.mark.parametrize("name", SMOOTH)
def test_200_values_are_not_overfitted(rng, name):
    assert held_out_gap(SMOOTH[name], 200, rng) < 0.1


def test_no_hidden_layer_gives_the_logistic_fit(X):
    model = MonotoneCDFDensity((), tails="exponential").fit(X)
    expected = stats.logistic(*stats.logistic.fit(X)).logpdf(X[:, 0])
    assert_allclose(model.score_samples(X), expected, rtol=5e-3)


@pytest.mark.parametrize("scale", [0.05, 1, 30])
def test_uniform_noise_is_deconvolved(rng, scale):
    noisy = rng.normal(0, scale, (100_000, 1)) + rng.uniform(-0.5, 0.5, (100_000, 1))
    X, held_out = np.split(noisy, 2)
    left = -abs(held_out)
    truth = np.log(
        special.ndtr((left + 0.5) / scale) - special.ndtr((left - 0.5) / scale)
    )
    model = MonotoneCDFDensity(bin_width=1).fit(X)
    assert model.score(held_out) == pytest.approx(truth.mean(), abs=0.002)


def test_tails_are_chosen_per_column(rng):
    X = np.c_[rng.uniform(size=20_000), rng.standard_cauchy(20_000)]
    assert list(MonotoneCDFDensity().fit(X).tails_) == TAILS


def test_a_short_column_scores_a_new_outlier_more_mildly_than_an_exponential_tail():
    # The logistic distribution's tails are exponential, but 100 values can't show it.
    X = stats.logistic.ppf((np.arange(100)[:, None] + 0.5) / 100)
    assert MonotoneCDFDensity((3, 3, 3, 3)).fit(X).tails_[0] == "heavy"
    assert MonotoneCDFDensity().fit(X).score([[300]]) > stats.logistic.logpdf(300) / 3
