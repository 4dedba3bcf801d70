"""GSMDensity on few rows, on whole numbers and with many components."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.covariance import LedoitWolf
from sklearn.datasets import load_digits
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from timing import print_header, print_row

from sklearn_gsm import GSMDensity

TABLES = ["magic", "power", "kin8nm", "landsat"]
SIZES = [1, 2, 4, 8, 16, 32, 64]


def timed_score(model, train: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """Return the held-out score, and the seconds that the fit took."""
    start = time.perf_counter()
    model.fit(train)
    seconds = time.perf_counter() - start
    return model.score(test), seconds


def load_table(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    table = np.load(data / "density" / f"{name}.npz")
    return table["train"].astype(float), table["test"].astype(float)


def embeddings(data: Path) -> None:
    rows = np.load(data / "features" / "embeddings.npz")["good"].astype(float)
    rows = np.random.default_rng(0).permutation(rows)
    print_header("Rows", "LedoitWolf", "GSMDensity", "p < 0.05", "Fit", "4 components")
    for n in (100, 200, 380, 700):
        train, test, model = rows[:n], rows[700:], GSMDensity()
        score, seconds = timed_score(model, train, test)
        rate = np.mean(model.tail_probability(test) < 0.05)
        peer = LedoitWolf().fit(train).score(test)
        four = GSMDensity(n_components=4, random_state=0).fit(train).score(test)
        cells = f"{peer:.1f}", f"{score:.1f}", f"{rate:.1%}", f"{seconds:.2f} s"
        print_row(n, *cells, f"{four:.1f}")


def intervals(data: Path) -> None:
    """Print the coverage of 90% intervals, over 20 training sets."""
    print_header("Training rows", "Gaussian rows", "Student rows, df = 5")
    for n, d in [(30, 20), (60, 50), (110, 100)]:
        cells = []
        for df in (np.inf, 5):
            rates = []
            for seed in range(100, 120):
                rows = stats.multivariate_t(shape=np.eye(d) + 0.5, df=df, seed=seed)
                X, new = np.split(rows.rvs(n + 500), [n])
                model = GSMDensity().fit(X)
                levels = model.predict_distribution(new, seed % d).cdf(new[:, seed % d])
                rates.append(100 * np.mean(np.abs(levels - 0.5) < 0.45))
            cells.append(f"{np.mean(rates):.1f} ({min(rates):.0f} to {max(rates):.0f})")
        print_row(f"{n} x {d}", *cells)


def digits(data: Path) -> None:
    X, y = load_digits(return_X_y=True)
    print_header("Split", "Accuracy", "Highest score")
    for seed in range(3):
        train, test, labels, truth = train_test_split(
            X, y, test_size=0.5, stratify=y, random_state=seed
        )
        models = [GSMDensity().fit(train[labels == k]) for k in range(10)]
        scores = np.array([model.score_samples(test) for model in models])
        accuracy = np.mean(scores.argmax(axis=0) == truth)
        print_row(seed, f"{accuracy:.1%}", f"{scores.max():.1f}")


def spread(data: Path) -> None:
    """Print the standard deviations of samples, over those of the data."""
    rng = np.random.default_rng(0)
    proportions = rng.dirichlet(np.ones(4), 5000)
    proportions[:100] += rng.normal(0, 0.05, (100, 4))
    diamonds = pd.read_csv(data / "tables" / "diamonds.csv", index_col=0)
    tables = {
        "Four columns that sum to 1 in 98% of the rows": proportions,
        "diamonds": diamonds.select_dtypes("number").to_numpy(),
    }
    print_header("Table", "Narrowest column", "Widest column")
    for name, X in tables.items():
        ratios = GSMDensity().fit(X).sample(200_000, 0).std(axis=0) / X.std(axis=0)
        print_row(name, f"{ratios.min():.2f}", f"{ratios.max():.2f}")


def speed(data: Path) -> None:
    """Race the defaults of both estimators, and take the mean of three seeds."""
    print_header("Table", "Components", "GaussianMixture", "GSMDensity", "Ratio")
    for name in TABLES:
        table = load_table(data, name)
        for size in SIZES[3:]:
            runs = [
                [
                    timed_score(kind(n_components=size, random_state=seed), *table)
                    for kind in (GaussianMixture, GSMDensity)
                ]
                for seed in range(3)
            ]
            peer, ours = np.mean(runs, axis=0)
            cells = (
                f"{score:.2f} in {seconds:.2f} s" for score, seconds in (peer, ours)
            )
            print_row(name, size, *cells, f"{peer[1] / ours[1]:.1f}")


def auto(data: Path) -> None:
    """Compare the chosen size with the best ones, which the test rows choose."""
    print_header("Table", "Best GaussianMixture", "Best GSMDensity", '`"auto"`', "Fit")
    for name in TABLES:
        train, test = load_table(data, name)
        peers = {
            f"{size}, {kind}": GaussianMixture(
                size, covariance_type=kind, random_state=0
            )
            for size in [*SIZES, 128]
            for kind in ("full", "tied", "diag", "spherical")
        }
        ours = {n: GSMDensity(n_components=n, random_state=0) for n in [*SIZES, 128]}
        cells = []
        for models in (peers, ours):
            scores = {key: m.fit(train).score(test) for key, m in models.items()}
            best = max(scores, key=scores.get)
            cells.append(f"{scores[best]:.2f} ({best})")
        model = GSMDensity(n_components="auto", random_state=0)
        score, seconds = timed_score(model, train, test)
        chosen = f"{score:.2f} ({len(model.weights_)})"
        print_row(name, *cells, chosen, f"{seconds:.1f} s")


RUNS = {f.__name__: f for f in (embeddings, intervals, digits, spread, speed, auto)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds density/, features/ and tables/")
    parser.add_argument("runs", nargs="+", choices=RUNS)
    options = parser.parse_args()
    for run in options.runs:
        RUNS[run](options.data)
