"""With few rows per column, the defaults still describe new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.covariance import LedoitWolf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_gsm import GSMDensity


def factor_rows(rng, n, d, df=np.inf):
    """Draw rows whose principal variances fall as a power, as those of features do."""
    axes = stats.ortho_group.rvs(d, random_state=0) / np.arange(1, d + 1) ** 0.5
    return stats.multivariate_t(shape=axes @ axes.T, df=df, seed=rng).rvs(n)


@pytest.mark.parametrize("df", [np.inf, 4])
def test_scores_rise_with_the_rows_through_the_number_of_columns(rng, df):
    X, new = np.split(factor_rows(rng, 2200, 100, df), [200])
    sizes = [25, 50, 95, 101, 120, 200]
    ours = [GSMDensity().fit(X[:n]).score(new) for n in sizes]
    peers = [LedoitWolf().fit(X[:n]).score(new) for n in sizes]
    assert np.diff(ours).min() > 0
    assert (np.subtract(ours, peers)[1:] > 0).all()


@pytest.mark.parametrize(("n", "d"), [(50, 200), (100, 192), (101, 100), (200, 100)])
@pytest.mark.parametrize("is_white", [True, False])
def test_p_values_of_new_rows_are_calibrated(rng, n, d, is_white):
    rows = rng.normal(size=(n + 2000, d)) if is_white else factor_rows(rng, n + 2000, d)
    p = GSMDensity().fit(rows[:n]).tail_probability(rows[n:])
    assert 0.01 < np.mean(p < 0.05) < 0.08


@pytest.mark.parametrize(("n", "d"), [(30, 20), (55, 50), (25, 50)])
@pytest.mark.parametrize("conditional", [False, True])
def test_intervals_cover_new_rows(rng, n, d, conditional):
    rates = []
    for _ in range(8):
        X, new = np.split(factor_rows(rng, n + 300, d), [n])
        model = GSMDensity(conditional=conditional).fit(X)
        levels = model.predict_distribution(new).cdf(new[:, 0])
        rates.append(np.mean(np.abs(levels - 0.5) < 0.45))
    assert 0.85 < np.mean(rates) < 0.95


@pytest.mark.parametrize("n", [40, 100, 300])
def test_needless_components_cost_little(rng, n):
    X, new = np.split(factor_rows(rng, n + 1000, 100), [n])
    one, four = (GSMDensity(n_components=k, random_state=0).fit(X) for k in (1, 4))
    assert four.score(new) > one.score(new) - 3


def test_components_keep_a_difference_that_their_rows_show(rng):
    scales = np.exp(rng.normal(0, 1, (2, 20)))
    truth = GSMDensity.from_parameters(
        [[0] * 20, [9] * 20], list(map(np.diag, scales**2)), "gaussian"
    )
    X, new = np.split(truth.sample(3000, random_state=0), [600])
    model = GSMDensity(n_components=2, random_state=0).fit(X)
    assert model.score(new) > truth.score(new) - 0.6


def test_none_is_plain_maximum_likelihood(rng):
    X = factor_rows(rng, 60, 10)
    model = GSMDensity("gaussian", shrinkage=None).fit(X)
    assert_allclose(model.location_, X.mean(axis=0), atol=1e-9)
    assert_allclose(model.scatter_, np.cov(X.T, bias=True), atol=1e-4)
    with pytest.raises(ValueError, match="shrinkage"):
        GSMDensity(shrinkage=0.1).fit(X)


def test_a_thin_axis_that_new_rows_confirm_stays_thin(rng):
    X = rng.normal(size=(1080, 10))
    X[:, 0] = X[:, 1] + 1e-6 * X[:, 0]
    expected = 10 * stats.norm.entropy() + np.log(1e-6)
    assert GSMDensity().fit(X[:80]).score(X[80:]) == pytest.approx(-expected, abs=0.6)


@pytest.mark.parametrize("kind", ["bootstrap", "decay", "lognormal"])
def test_weighted_or_repeated_rows_count_as_their_effective_number(rng, kind):
    X, new = np.split(rng.normal(size=(2300, 50)), [300])
    weights = {
        "bootstrap": 20 * rng.poisson(0.3, 300),
        "decay": 0.97 ** np.arange(300),
        "lognormal": rng.lognormal(3, 1.2, 300),
    }[kind]
    model = GSMDensity().fit(X, sample_weight=weights)
    assert model.score(new) > stats.norm.logpdf(new).sum(axis=1).mean() - 2
    assert 0.005 < np.mean(model.tail_probability(new) < 0.05) < 0.1


def test_few_rows_give_the_same_fit_in_any_units_and_order(rng):
    X, units = factor_rows(rng, 40, 60, df=5), 10 ** rng.uniform(-6, 6, 60)
    scores = GSMDensity().fit((X[::-1] + 50) * units).score_samples((X + 50) * units)
    assert_allclose(
        scores + np.log(units).sum(), GSMDensity().fit(X).score_samples(X), 1e-5
    )


@pytest.mark.parametrize("n_first", [20, 60])
def test_chunks_go_on_from_a_fit_to_few_rows(rng, n_first):
    X, new = np.split(factor_rows(rng, 4000, 30), [3000])
    model = GSMDensity().fit(X[:n_first])
    before = model.score(new)
    assert model.partial_fit(X[n_first : n_first + 5]).score(new) > before - 0.5
    assert (
        model.partial_fit(X[n_first + 5 :]).score(new)
        > GSMDensity().fit(X).score(new) - 0.1
    )


def test_one_density_for_each_digit_classifies_the_others():
    digits = load_digits(return_X_y=True)
    X, new, y, truth = train_test_split(*digits, test_size=0.5, random_state=0)
    models = [GSMDensity().fit(X[y == k]) for k in range(10)]
    scores = np.array([model.score_samples(new) for model in models])
    assert np.mean(scores.argmax(axis=0) == truth) > 0.96
    assert scores.max() < 0


@pytest.mark.parametrize("n", [150, 5000])
@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("kind", ["plane", "typos"])
def test_rows_off_a_thin_axis_do_not_widen_the_samples(rng, kind, n_components, n):
    X = rng.dirichlet(np.ones(4), n)
    if kind == "typos":
        X += 1e-3 * rng.normal(size=X.shape)
    X[: n // 50, 0] += rng.normal(0, 0.2, n // 50)
    model = GSMDensity(n_components=n_components, random_state=0).fit(X)
    ratios = model.sample(100_000).std(axis=0) / X.std(axis=0)
    assert 0.7 < ratios.min() <= ratios.max() < 1.5


def test_the_repeated_rows_of_a_sparse_table_are_not_a_small_sample(rng):
    levels = np.where(rng.random((10_000, 1)) < 0.6, 0.02, 1.5)
    X, new = np.split(rng.poisson(levels * np.linspace(0.5, 2, 15)), 2)
    default, plain = (GSMDensity(shrinkage=s).fit(X) for s in ("auto", None))
    assert default.score(new) == pytest.approx(plain.score(new), abs=0.002)
