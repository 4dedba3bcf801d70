"""What must hold on any table, on seeded tables with columns of every kind."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import GSMCopula, GSMImputer, GSMOutlierDetector, GSMRegressor

N = 1000
# Each maps a standard normal value to a column.
KINDS = {
    "amount": lambda z: np.exp(3 + z).round(2),
    "claim": lambda z: np.where(z > 1, np.exp(4 + 2 * z), 0),
    "count": lambda z: stats.poisson(1.5).ppf(stats.norm.cdf(z)).astype(int),
    "rating": lambda z: np.digitize(z, [-2, -1.2, -0.5, 0.3]) + 1,
    "flag": lambda z: z > 1.5,
    "share": stats.norm.cdf,
    "level": lambda z: np.log([1, 26, 51, 96])[np.digitize(z, [0, 0.5, 1.2])],
    "text": lambda z: np.array(list("cadb"))[np.digitize(z, [-1, 0, 1.3])],
    "day": lambda z: np.datetime64("2020-06-01") + (50 * z).astype("m8[D]"),
}


@pytest.fixture(scope="module", params=range(3))
def table(request):
    """Twice ``N`` rows, with two factors. The first column is a skewed one."""
    rng = np.random.default_rng(request.param)
    first = list(KINDS)[request.param]
    names = [first, *rng.permutation([name for name in KINDS if name != first])[:5]]
    z = rng.normal(size=(2 * N, 2)) @ rng.normal(size=(2, 6))
    z = stats.zscore(z + 0.1 * z[:, ::-1] ** 2 + 0.7 * rng.normal(size=z.shape))
    return pd.DataFrame({str(k): KINDS[k](z[:, j]) for j, k in enumerate(names)})


def codes(*columns):
    return np.split(pd.factorize(pd.concat(columns), sort=True)[0], [len(columns[0])])


def assert_same_correlations(samples, table):
    found, true = (
        rows.corr("spearman", numeric_only=True) for rows in (samples, table)
    )
    assert_allclose(found, true, atol=0.2)


def test_predictions_average_to_the_target_and_are_possible(table):
    X, y = table.iloc[:N, 1:], table.iloc[:N, 0]
    model = GSMRegressor(n_estimators=4, random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), 0.1, 0.03 * y.std())
    quantiles = model.predict_distribution(X[:100]).ppf([[0.01], [0.5], [0.99]])
    assert quantiles.min() >= 0
    assert (y % 1).any() or not (quantiles % 1).any()


@pytest.mark.parametrize("table", [1], indirect=True)
def test_the_density_of_a_regressor_is_that_of_its_rows(table):
    X, y = table.iloc[:N, 1:], table.iloc[:N, 0]
    model = GSMRegressor(n_estimators=4, random_state=0).fit(X, y)
    rows = table[[*X, y.name]][:N]
    assert list(model.density_.feature_names_in_) == list(rows)
    assert_same_correlations(model.density_.sample(3000), rows)
    means = model.density_.predict_distribution(rows[:300], y.name).mean()
    assert np.median(np.abs(means - model.predict(X[:300]))) < 0.15 * y.std()


def test_draws_match_each_column(table):
    holes = table[:N].mask(np.random.default_rng(0).random((N, 6)) < 0.2)
    imputer = GSMImputer(n_estimators=4, random_state=0).fit(holes)
    [filled] = imputer.draw_imputations(holes, 1)
    for name, is_hidden in holes.isna().items():
        pair = codes(filled[name][is_hidden].astype(table[name].dtype), table[name])
        assert stats.ks_2samp(*pair, method="asymp").pvalue > 1e-3


def test_samples_have_the_margins_and_the_correlations(table):
    samples = GSMCopula(random_state=0).fit(table[:N]).sample(3000)
    assert_same_correlations(samples, table[:N])
    for name in table:
        pair = codes(samples[name], table[name][:N])
        assert stats.ks_2samp(*pair, method="asymp").statistic < 0.05


def test_few_new_rows_are_flagged(table):
    detector = GSMOutlierDetector(random_state=0).fit(table[:N])
    assert np.mean(detector.predict(table[N:]) == -1) < 0.05
