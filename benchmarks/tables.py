"""The estimators of tables on real tables as they come, with text and holes."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss
from timing import print_header, print_row

from sklearn_gsm import GSMCopula, GSMImputer, GSMOutlierDetector, GSMRegressor

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
N_TABLES = 20
TARGETS = [
    ("ames", "Sale_Price"),
    ("Computers", "price"),
    ("NMES1988", "visits"),
    ("NMES1988", "ovisits"),
    ("credit_data", "Debt"),
    ("dataOhlsson", "skadkost"),
    ("weather", "precip"),
]


def read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path).drop(columns=["rownames", "antskad"], errors="ignore")
    return table.sample(frac=1, random_state=0).dropna(axis=1, how="all")


def regression_checks(table: pd.DataFrame, name: str) -> list[bool]:
    X = table.dropna(subset=name)
    y = X.pop(name)
    model = GSMRegressor(random_state=0).fit(X, y)
    error = abs(model.predict(X).mean() - y.mean())
    quantiles = model.predict_distribution(X[:300]).ppf([[0.01], [0.5], [0.99]])
    has_sign = y.min() < 0 or quantiles.min() >= 0
    is_whole = (y % 1).any() or not (quantiles % 1).any()
    return [error <= max(0.1 * abs(y.mean()), 0.03 * y.std()), has_sign and is_whole]


def draws_match(table: pd.DataFrame) -> bool:
    """Hide a fifth of the values, and compare the draws with them, column by column."""
    holes = table.mask(np.random.default_rng(0).random(table.shape) < 0.2)
    filled = GSMImputer(random_state=0).fit(holes).draw_imputations(holes, 1)[0]
    for name in table:
        is_hidden = holes[name].isna() & table[name].notna()
        both = pd.concat([table[name][is_hidden], filled[name][is_hidden]])
        codes = np.split(pd.factorize(both, sort=True)[0], 2)
        if len(both) > 2 and stats.ks_2samp(*codes, method="asymp").pvalue < 1e-4:
            return False
    return True


def correlations_match(table: pd.DataFrame) -> bool:
    """Compare the columns that are nearly complete.

    The observed values of any other column may be a selection, and samples are not.
    """
    samples = GSMCopula(random_state=0).fit(table).sample(5000)
    names = table.columns[table.isna().mean() < 0.1]
    real, synthetic = (
        rows[names].corr("spearman", min_periods=200, numeric_only=True)
        for rows in (table, samples)
    )
    return not ((real - synthetic).abs() > 0.2).any(axis=None)


def zoo(data: Path, every: int) -> None:
    names = [
        "The mean prediction of the most skewed column is within 10%",
        "Its quantiles have the column's sign and step",
        "Imputed draws match each column",
        "No rank correlation of the samples is off by 0.2",
        "The detector flags under 5% of new rows",
    ]
    results = {}
    for path in sorted((data / "zoo").glob("*.csv"))[::every]:
        table = read(path)
        skewed = table.select_dtypes("number").skew().abs().idxmax()
        detector = GSMOutlierDetector(random_state=0).fit(table[::2])
        results[path.stem] = [
            *regression_checks(table, skewed),
            draws_match(table),
            correlations_match(table),
            np.mean(detector.predict(table[1::2]) == -1) < 0.05,
        ]
    print_header("Check", f"Of {len(results)} tables", "Failures")
    for i, name in enumerate(names):
        failures = [table for table, checks in results.items() if not checks[i]]
        print_row(name, len(results) - len(failures), ", ".join(failures))


def mixed(data: Path, every: int) -> None:
    """Fit three quarters of the rows, and score five quantiles on the others."""
    print_header("Table", "Target", "Pinball loss over boosting's", "Mean ratio", "Fit")
    ratios = []
    for name, target in TARGETS:
        X = read(data / "mixed" / f"{name}.csv").dropna(subset=target)
        X = X.drop(columns="time_hour", errors="ignore")
        text = X.select_dtypes(exclude=["number", "bool"])
        X = X.astype(dict.fromkeys(text, "category"))
        y, n = X.pop(target), 3 * len(X) // 4
        start = time.process_time()
        model = GSMRegressor(random_state=0).fit(X[:n], y[:n])
        seconds, losses = time.process_time() - start, np.zeros(2)
        ours = model.predict_distribution(X[n:])
        for level in LEVELS:
            peer = HistGradientBoostingRegressor(
                loss="quantile", quantile=level, random_state=0
            )
            both = ours.ppf(level), peer.fit(X[:n], y[:n]).predict(X[n:])
            losses += [mean_pinball_loss(y[n:], q, alpha=level) for q in both]
        ratios.append(losses[0] / losses[1])
        bias = model.predict(X[:n]).mean() / y[:n].mean()
        print_row(name, target, f"{ratios[-1]:.2f}", f"{bias:.2f}", f"{seconds:.1f} s")
    print_row("Geometric mean", "", f"{stats.gmean(ratios):.2f}", "", "")


def our_imputations(rows: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    return GSMImputer(random_state=seed).fit(rows).draw_imputations(rows, N_TABLES)


def miceforest(rows: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    """Impute only Debt, for which one iteration is enough."""
    from miceforest import ImputationKernel

    text = rows.select_dtypes(exclude="number")
    rows = rows.astype(dict.fromkeys(text, "category")).reset_index(drop=True)
    kernel = ImputationKernel(rows, N_TABLES, ["Debt"], random_state=seed)
    kernel.mice(1, num_threads=1)
    return [kernel.complete_data(i) for i in range(N_TABLES)]


def rubin(data: Path, every: int) -> None:
    """Resample 1,000 rows, hide 30% of Debt by age, and apply Rubin's rules."""
    table = read(data / "mixed" / "credit_data.csv").dropna(subset="Debt")
    truth = np.array([table.Debt.mean(), np.mean(table.Debt == 0)])
    print_header("Method", "The mean is covered", "The share of zeros is", "Time")
    for name, impute in ("`GSMImputer`", our_imputations), ("`miceforest`", miceforest):
        covered, start = [], time.process_time()
        for seed in range(100 // every):
            rows = table.sample(1000, random_state=seed)
            levels = np.random.default_rng(seed).random(1000)
            rows["Debt"] = rows.Debt.mask(levels < expit(stats.zscore(rows.Age) - 1))
            values = np.array(
                [[t.Debt, t.Debt == 0] for t in impute(rows, seed)], float
            )
            estimates, within = values.mean(axis=2), values.var(axis=2).mean(axis=0)
            between = (1 + 1 / N_TABLES) * estimates.var(axis=0, ddof=1)
            error = np.sqrt(within / 1000 + between)
            covered.append(np.abs(estimates.mean(axis=0) - truth) < 2 * error)
        seconds = (time.process_time() - start) / len(covered)
        rates = (f"{rate:.0%}" for rate in np.mean(covered, axis=0))
        print_row(name, *rates, f"{seconds:.1f} s")


def large(data: Path, every: int) -> None:
    """Time the fits to a wide table, and to one that is mostly missing."""
    rng = np.random.default_rng(0)
    holes = rng.normal(size=(20_000, 20)) @ (np.eye(20) + 0.3)
    tables = {"100 x 1,000": rng.normal(size=(100, 1000)), "20,000 x 20": holes}
    targets = [X[:, 0] + rng.normal(size=len(X)) for X in tables.values()]
    holes[rng.random(holes.shape) < 0.8] = np.nan
    estimators = GSMRegressor, GSMImputer, GSMOutlierDetector, GSMCopula
    print_header("Table", *(f"`{kind.__name__}`" for kind in estimators))
    for (name, X), y in zip(tables.items(), targets, strict=True):
        times = [time.process_time()]
        for kind in estimators:
            kind(random_state=0).fit(X, y)
            times.append(time.process_time())
        print_row(name, *(f"{seconds:.1f} s" for seconds in np.diff(times)))


RUNS = {run.__name__: run for run in (zoo, mixed, rubin, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds zoo/ and mixed/")
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("--every", type=int, default=1, help="thins out zoo and rubin")
    options = parser.parse_args()
    RUNS[options.run](options.data, options.every)
