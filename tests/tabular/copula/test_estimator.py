"""GSMCopula against known copulas, and on columns as users bring them."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from sklearn_gsm import GSMCopula

SHAPE = np.array([[1, 0.6], [0.6, 1]])


def fit(X, *args, **options):
    return GSMCopula(*args, random_state=0, **options).fit(X)


def student_levels(n, df, seed=0):
    return stats.t.cdf(stats.multivariate_t(shape=SHAPE, df=df, seed=seed).rvs(n), df)


@pytest.fixture(scope="module")
def table():
    """A skewed column, a proportion, a count, a flag, and amounts with many zeros."""
    rng = np.random.default_rng(0)
    levels = stats.norm.cdf(
        0.8 * rng.normal(size=1200) + 0.6 * rng.normal(size=(5, 1200))
    )
    return pd.DataFrame(
        {
            "income": stats.lognorm(1).ppf(levels[0]),
            "share": stats.beta(2, 1).ppf(levels[1]),
            "visits": stats.poisson(2).ppf(levels[2]).astype(np.uint8),
            "insured": levels[3] > 0.95,
            "claim": stats.expon.ppf(np.maximum(levels[4] - 0.7, 0) / 0.3),
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return fit(table)


def test_the_score_of_continuous_columns_integrates_to_one(rng):
    x = rng.normal(size=600)
    model = fit(np.c_[np.exp(x / 2), x**2 + rng.normal(size=600)], 4)
    logits = np.linspace(-12, 12, 241)
    edges = model.marginals_.inverse_transform(np.c_[logits, logits])
    points = np.array(list(product(*((edges[:-1] + edges[1:]) / 2).T)))
    masses = np.exp(model.score_samples(points)).reshape(240, 240)
    masses *= np.outer(*np.diff(edges, axis=0).T)
    assert masses.sum() == pytest.approx(1, abs=0.003)
    for axis in (0, 1):  # Its margins are the fitted ones.
        cdf = masses.sum(axis=axis).cumsum()
        assert_allclose(cdf, stats.logistic.cdf(logits[1:]), atol=0.003)


def test_the_cells_of_discrete_columns_sum_to_one_and_match_the_samples(rng):
    X = rng.binomial([1, 3, 5], rng.beta(2, 2, (1000, 1))) * [1, 0.5, 10]
    model = fit(X, 2)
    cells = np.array(list(product(range(-2, 4), range(-2, 6), range(-2, 8))))
    cells = cells * [1, 0.5, 10]
    masses = np.exp(model.score_samples(cells)) * 0.5 * 10
    assert masses.sum() == pytest.approx(1, abs=1e-5)
    samples = model.sample(50_000)
    frequencies = [
        (samples == cell).all(axis=1).mean() for cell in cells[masses > 1e-4]
    ]
    assert_allclose(frequencies, masses[masses > 1e-4], atol=0.004)
    jittered = X + rng.uniform(-0.49, 0.49, X.shape) * [1, 0.5, 10]
    assert_array_equal(model.score_samples(jittered), model.score_samples(X))


def test_a_student_copula_is_recovered_with_its_tail_dependence():
    levels, new = student_levels(4000, 3), student_levels(100_000, 3, seed=1)
    margins = stats.gamma(2)
    model = fit(margins.ppf(levels))
    assert model.n_components_ == 1
    assert 2.5 <= model.df_ <= 4
    assert_allclose(model.scatters_[0], SHAPE, atol=0.03)
    drawn = model.marginals_.cdf(model.sample(100_000))
    for is_extreme in (lambda u: u < 0.01, lambda u: u > 0.99):
        found, true = (is_extreme(u).all(axis=1).mean() for u in (drawn, new))
        assert found == pytest.approx(true, rel=0.2)  # A Gaussian copula has half.
    t, X = stats.t.ppf(new[:5000], 3), margins.ppf(new[:5000])
    true = stats.multivariate_t(shape=SHAPE, df=3).logpdf(t)
    true += (margins.logpdf(X) - stats.t.logpdf(t, 3)).sum(axis=1)
    assert model.score(X) == pytest.approx(true.mean(), abs=0.015)


def test_rounding_and_missing_values_do_not_weaken_the_dependence(rng):
    levels = student_levels(6000, 100)
    X = np.c_[stats.poisson(1).ppf(levels[:, 0]), levels[:, 1] > 0.8]
    X[rng.random(X.shape) < 0.3] = np.nan
    assert_allclose(fit(X, 1).scatters_[0], SHAPE, atol=0.05)


def test_samples_have_the_fitted_margins_and_the_look_of_the_table(model, table):
    samples = model.sample(40_000)
    assert samples.dtypes.equals(table.dtypes)
    for name in table:
        assert stats.ks_2samp(samples[name], table[name]).statistic < 0.02
    for levels in model.marginals_.cdf(samples).T[:2]:
        assert stats.kstest(levels, "uniform").pvalue > 0.01
    assert samples.income.min() > 0
    assert samples.share.between(0, 1).all()
    assert samples.claim.min() == 0
    assert_allclose(samples.corr("spearman"), table.corr("spearman"), atol=0.05)
    assert not np.isin(samples.income, table.income).any()


def test_the_seed_of_a_sample_comes_second_as_in_other_densities(model):
    assert model.sample(5, 1).equals(model.sample(5, random_state=1))


def test_a_missing_value_is_integrated_out(model, table):
    rows = table[:20].astype(float)
    both = [model.score_samples(rows.assign(insured=value)) for value in (0, 1)]
    without = model.score_samples(rows.assign(insured=np.nan))
    assert_allclose(without, np.logaddexp(*both), atol=0.02)
    alone = rows * [1, np.nan, np.nan, np.nan, np.nan]
    expected = model.marginals_.logpdf(rows)[:, 0]
    assert_allclose(model.score_samples(alone), expected, atol=1e-3)
    assert_allclose(model.score_samples(rows * np.nan), 0, atol=1e-12)


def test_far_rows_have_finite_scores_that_keep_falling(model, table):
    for side in (1, -1):
        far = np.outer(np.logspace(2, 12, 11), np.full(5, side))
        scores = model.score_samples(pd.DataFrame(far, columns=table.columns))
        assert np.isfinite(scores).all()
        assert (np.diff(scores) < 0).all()
        assert scores[0] < model.score_samples(table).min()


def test_skewed_clusters_are_found_and_counted_by_bic(rng):
    labels = rng.integers(3, size=600)
    X = np.exp(rng.normal(size=(600, 3)) + 6 * np.eye(3)[labels])
    models = [fit(X, size) for size in (1, 3, 8)]
    assert np.argmin([model.bic(X) for model in models]) == 1
    assert adjusted_rand_score(labels, models[1].predict(X)) > 0.95


@pytest.mark.parametrize(
    ("shape", "size"), [((3, 2), 5), ((30, 1), 3), ((12, 3), 8), ((200, 2), 40)]
)
def test_a_mixture_has_as_many_components_as_it_is_given(rng, shape, size):
    X, model = rng.normal(size=shape), GSMCopula(size, random_state=0)
    labels = model.fit_predict(X)
    assert model.n_components_ == size
    assert model.locations_.shape == (size, shape[1])
    assert model.scatters_.shape == (size, shape[1], shape[1])
    assert model.weights_.sum() == pytest.approx(1)
    assert_array_equal(labels, model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("size", [3, "auto"])
def test_the_attributes_give_the_score_by_the_documented_formula(rng, size):
    x = rng.normal(size=300)
    X = np.c_[x, x**2 + 0.3 * rng.normal(size=300)]
    model = fit(X, size)
    assert model.n_components_ > 2
    scales = np.sqrt(model.scatters_.diagonal(axis1=1, axis2=2))
    columns = stats.t(model.df_, model.locations_, scales)
    for row in X[:3, None]:
        [levels] = model.marginals_.cdf(row)
        y = optimize.fsolve(
            lambda y, u: model.weights_ @ columns.cdf(y) - u, [0, 0], levels
        )
        pairs = zip(model.locations_, model.scatters_, strict=True)
        joint = [stats.multivariate_t(*pair, model.df_).pdf(y) for pair in pairs]
        ratio = model.weights_ @ joint / np.prod(model.weights_ @ columns.pdf(y))
        expected = np.log(ratio) + model.marginals_.logpdf(row).sum()
        assert model.score(row) == pytest.approx(expected, abs=1e-3)


def test_skipping_negligible_components_keeps_the_scores(rng):
    x, kind = rng.normal(size=900), rng.integers(4, size=900)
    X = np.c_[x, np.round(3 * np.sin(x + kind)), np.maximum(x, 0) ** 2, kind]
    X[rng.random(X.shape) < 0.05] = np.nan
    model = fit(X[:700])
    assert np.mean(model.predict_proba(X[700:]) < 1e-100) > 0.5
    for rows in X[700:], rng.permuted(X[700:], axis=0):  # The second are unlikely.
        levels = model.marginals_._levels(rows)
        of_all = special.logsumexp(model._copula.log_joint(levels), axis=0)
        assert_allclose(model._density(levels), of_all, atol=0.02)


def test_the_indicators_of_a_category_exclude_each_other(rng):
    category = rng.choice(6, 800, p=[0.4, 0.2, 0.2, 0.1, 0.05, 0.05])
    X = np.c_[np.eye(6)[category], rng.binomial(2, 0.1 + 0.1 * category)]
    samples = fit(X).sample(5000)
    assert np.mean(samples[:, :6].sum(axis=1) == 1) > 0.95


def test_units_only_shift_the_scores(model, table):
    units = np.array([1e-9, 1, 1e9, 3, 1e3])
    moved = table.to_numpy(float) * units
    found = fit(moved).score_samples(moved) + np.log(units).sum()
    assert_allclose(found, model.score_samples(table), atol=1e-3)


def test_degenerate_tables(rng):
    x = rng.normal(size=150)
    X = np.c_[x, np.full(150, 7.0), np.exp(x), np.zeros(150)]
    samples = fit(X).sample(1000)
    assert (samples[:, 1::2] == [7, 0]).all()
    assert stats.spearmanr(samples[:, ::2]).statistic > 0.999
    single = fit(X[:, :1])
    assert single.score(X[:, :1]) == pytest.approx(
        stats.norm.logpdf(x).mean(), abs=0.05
    )
    for rows in X[:1], np.full((9, 2), 0.3):
        model = fit(rows)
        assert (model.sample(100) == rows[0]).all()
        assert model.score(rows) > model.score(rows + 1)
    for rows in X[:2], rng.normal(size=(4, 9)):
        model = fit(rows)
        medians = np.median(model.sample(500), axis=0)
        assert_array_equal(medians.clip(rows.min(axis=0), rows.max(axis=0)), medians)
        assert model.score(rows) > model.score(rows + 10) > -np.inf


def test_a_frame_is_sampled_with_its_labels_and_types(rng):
    x = rng.permutation(np.arange(120, 128).repeat(12))
    frame = pd.DataFrame(
        {0: x, 1: x, 2: x / 10, 3: x > 123, 4: x**2, 5: rng.random(96)}
    )
    frame = frame.astype(
        {0: "int8", 1: "Int64", 2: "float32", 3: "boolean", 4: "category"}
    )
    frame.loc[0, [1, 3]] = pd.NA
    samples = fit(frame, 1).sample(500)
    assert samples.dtypes.equals(frame.dtypes)
    for j in range(5):
        assert set(samples[j]) <= set(frame[j].dropna())
    frame = pl.DataFrame({"a": [None, *x[1:].tolist()], "b": x > 123, "c": x / 10})
    frame = frame.cast({"a": pl.UInt8, "c": pl.Float32})
    assert fit(frame, 1).sample(5).schema == frame.schema


def test_results_are_the_same_on_two_jobs_and_show_progress(capsys):
    X = np.c_[student_levels(5000, 4).round(2), np.arange(5000)]
    expected = fit(X, 1)
    found = fit(X, 1, n_jobs=2, verbose=True)
    assert "100%" in capsys.readouterr().err
    assert_array_equal(found.score_samples(X), expected.score_samples(X))
    assert_array_equal(found.sample(40_000), expected.sample(40_000))


def test_unevenly_spaced_levels_keep_their_dependence(rng):
    x = rng.normal(size=1000)
    X = np.c_[x, np.log([1, 26, 51, 96, 101])[np.digitize(x, [0, 0.5, 1, 1.5])]]
    found, true = (stats.spearmanr(A).statistic for A in (fit(X).sample(5000), X))
    assert found == pytest.approx(true, abs=0.02)


@pytest.mark.parametrize("decays", [False, True])
def test_uneven_weights_count_as_their_effective_number_of_rows(rng, decays):
    X, new = rng.normal(size=(2, 2000, 5))
    weights = 0.99 ** np.arange(2000) if decays else rng.lognormal(0, 1, 2000)
    model = GSMCopula(random_state=0).fit(X, sample_weight=weights)
    assert model.n_components_ == 1
    assert model.score(new) > stats.norm.logpdf(new).sum(axis=1).mean() - 0.3


def test_copulas_tell_two_similar_digits_apart():
    """They see the middle half of each image."""
    X, y = load_digits(return_X_y=True)
    is_alike = np.isin(y, [3, 8])
    X, y = X[is_alike, 16:48], y[is_alike] == 8
    scores = [fit(X[::2][y[::2] == k], 1).score_samples(X[1::2]) for k in range(2)]
    assert np.mean(np.argmax(scores, axis=0) == y[1::2]) > 0.95


@pytest.mark.parametrize("size", [1, "auto"])
def test_values_missing_at_random_leave_no_bias(rng, size):
    x = rng.normal(size=4000)
    y = x + 0.5 * rng.normal(size=4000)
    holes = np.c_[x, np.where(rng.random(4000) < stats.norm.cdf(1.5 * x), np.nan, y)]
    model = fit(holes, size)
    assert np.nanmean(holes[:, 1]) < -0.6
    found = model.predict_distribution([[-1.5, 0], [0, 0], [0.7, 0]], 1)
    assert_allclose(found.mean(), [-1.5, 0, 0.7], atol=0.12)
    assert stats.ks_2samp(model.sample(5000)[:, 1], y).statistic < 0.05


def test_rare_flags_that_go_together_are_sampled_together(rng):
    X = np.c_[rng.normal(size=(2000, 4)), rng.random((2000, 1)) < [0.02, 0.01]]
    samples = fit(X).sample(20_000)
    assert samples[samples[:, 5] == 1, 4].mean() > 0.8


def test_flags_that_exclude_each_other_do_so_in_samples(rng):
    shares = []
    for _ in range(4):
        codes = {k: rng.integers(k, size=800) for k in (4, 3)}
        flags = np.hstack([np.c_[each, np.eye(k)[each]] for k, each in codes.items()])
        X = np.c_[flags, rng.geometric(0.05, 800), rng.integers(2, size=800)]
        X[rng.random(800) < 0.1, :5] = np.nan
        shares.append(np.mean(fit(X).sample(5000)[:, 1:5].sum(axis=1) == 1))
    assert np.mean(shares) > 0.94


def test_a_table_of_indicators_is_learned_from_the_counts_of_its_few_rows(rng):
    codes = rng.integers(4, size=(3, 1000))
    X = np.hstack([np.c_[each, np.eye(4)[each]] for each in codes])
    samples = fit(X).sample(5000)
    assert_allclose(np.corrcoef(samples.T), np.corrcoef(X.T), atol=0.1)
