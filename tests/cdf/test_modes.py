"""Modes are found at any spacing, none is invented, and their mixture is a density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sklearn_gsm import MonotoneCDFDensity
from sklearn_gsm._cdf.modes import split_modes

MIXTURES = {
    **{f"8 at {d}": (d * np.arange(8), np.ones(8)) for d in (2.5, 4, 10, 1e6)},
    "distant": ([0, 40, 3000], [1, 0.1, 50]),
    "narrow on broad": ([0, 5, 25], [8, 0.2, 9]),
}


def draw(name, n, rng):
    means, widths = map(np.array, MIXTURES[name])
    k = rng.integers(len(means), size=(n, 1))
    return rng.normal(means[k], widths[k])


@pytest.mark.parametrize("name", MIXTURES)
def test_the_default_fits_modes_at_any_spacing(rng, name):
    X, held_out = draw(name, 100_000, rng), draw(name, 30_000, rng)
    truth = np.log(stats.norm(*MIXTURES[name]).pdf(held_out).mean(axis=1)).mean()
    assert abs(truth - MonotoneCDFDensity().fit(X).score(held_out)) < 0.005


@pytest.mark.parametrize("law", [stats.norm, stats.uniform, stats.cauchy, stats.expon])
def test_one_mode_is_not_split_even_with_large_weights(rng, law):
    for n in (100, 3000, 100_000):
        values = np.sort(law.rvs(size=n, random_state=rng))
        for counts in (np.ones(n), rng.lognormal(5, 1, n)):
            assert len(split_modes(values, counts, 0.0)) == 1


def test_the_parts_add_up_to_the_column(rng):
    values = np.sort(draw("8 at 4", 20_000, rng)[:, 0])
    parts = split_modes(values, np.ones(len(values)), 0.0)
    totals = np.zeros(len(values))
    for part, counts in parts:
        totals[np.searchsorted(values, part)] += counts
    assert len(parts) >= 8
    assert_allclose(totals, 1, atol=1e-3)


def test_distant_modes_are_normalized_and_invert_across_their_valleys(rng):
    model = MonotoneCDFDensity().fit(draw("distant", 6000, rng))
    grid = np.linspace(-500, 4000, 200_001)[:, None]
    total = integrate.trapezoid(np.exp(model.score_samples(grid)), grid[:, 0])
    assert total == pytest.approx(1, abs=1e-5)
    logits = model.transform(grid[::100])
    assert (np.diff(logits[:, 0]) > 0).all()
    assert_allclose(model.inverse_transform(logits), grid[::100], atol=1e-3)
    far = model.score_samples(np.logspace(4, 12, 9)[:, None])
    assert np.isfinite(far).all()
    assert (np.diff(far) < 0).all()


def noisy_gap(X, means, scale, rng):
    """Return the loss against a mixture of Gaussians plus uniform noise of width 1."""
    held_out = draw_noisy(means, scale, 50_000, rng)
    left, law = -abs(held_out - means), stats.norm(0, scale)
    truth = np.log((law.cdf(left + 0.5) - law.cdf(left - 0.5)).mean(axis=1)).mean()
    return truth - MonotoneCDFDensity(bin_width=1).fit(X).score(held_out)


def draw_noisy(means, scale, n, rng):
    return rng.normal(rng.choice(means, (n, 1)), scale) + rng.uniform(-0.5, 0.5, (n, 1))


@pytest.mark.parametrize("means", [[0], [0, 40, 3000]])
def test_a_valley_inside_one_bin_does_not_divide_noisy_values(rng, means):
    # Chance makes a significant dip in about one column of 200.
    X = draw_noisy(means, 0.2, 30_000, rng)
    X = X[abs(X[:, 0]) > 0.004]
    assert len(split_modes(np.sort(X[:, 0]), np.ones(len(X)), 0.0)) > len(means)
    assert noisy_gap(X, means, 0.2, rng) < 0.003


@pytest.mark.parametrize(
    ("means", "scale"), [([0, 1.2], 0.05), ([0, 1.6], 0.3), (10 * np.arange(8), 0.3)]
)
def test_modes_under_uniform_noise_are_fitted(rng, means, scale):
    assert noisy_gap(draw_noisy(means, scale, 20_000, rng), means, scale, rng) < 0.003


def test_explicit_filters_give_one_network(rng):
    model = MonotoneCDFDensity((3, 3)).fit(draw("8 at 10", 2000, rng))
    assert model.n_networks_[0] == 1
