"""GSMCopula against `arfpy`, the Gaussian copula of `copulas`, and GaussianMixture.

Categories are coded as whole numbers, and incomplete rows are dropped because the peers
need that. Each model is fitted to 70% of a table's rows. Values are jittered by uniform
noise of their column's step, which is the least gap between them.

GaussianMixture is fitted to jittered, standardized rows, so that it can't collapse onto
ties. Every model's samples are rounded to the steps and clipped to the training range
before a classifier sees them, so that it can't win by spotting impossible values.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from arfpy.arf import arf
from copulas.multivariate import GaussianMultivariate
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score, train_test_split
from timing import print_header, print_row

from sklearn_gsm import GSMCopula

# The kernel estimates of `copulas` take time in the product of their rows and of the
# rows that they sample, and `arfpy` is slow too. These limits affect only diamonds.
PEER_ROWS, CLASSIFIED_ROWS = 6000, 2500
GRADES = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("JIHGFED"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
    "sex": ["F", "M"],
}


def load(folder: Path, name: str) -> np.ndarray:
    if name == "wine":
        data = np.load(folder / "uci" / "wine.npz")
        return np.c_[data["X"], data["y"]]
    frame = pd.read_csv(folder / "tables" / f"{name}.csv", index_col=0)
    for column in GRADES.keys() & set(frame):
        frame[column] = frame[column].map(GRADES[column].index)
    return frame.select_dtypes("number").dropna().to_numpy(float)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def best_mixture(X: np.ndarray) -> GaussianMixture:
    """Double the number of components for as long as cross-validation gains by it."""
    best, best_score = None, -np.inf
    for size in 2 ** np.arange(8):
        model = GaussianMixture(size, random_state=0)
        if (score := cross_val_score(model, X, cv=3).mean()) < best_score:
            break
        best, best_score = model, score
    return best.fit(X)


def fit_forest(X: np.ndarray) -> arf:
    """Fit an adversarial random forest, with its defaults."""
    np.random.seed(0)  # noqa: NPY002
    # arfpy calls this function by a name that NumPy 2.4 no longer has.
    np.in1d = np.isin  # noqa: NPY201
    forest = arf(pd.DataFrame(X).rename(columns=str), verbose=False)
    forest.forde()
    return forest


def compare(X: np.ndarray) -> list[list[str]]:
    """Return a row for each model: its KS distance, AUC, score and time."""
    rng = np.random.default_rng(0)
    steps = np.array([np.diff(np.unique(x.round(9))).min() for x in X.T])
    training, test = train_test_split(X, test_size=0.3, random_state=0)
    noisy_training, noisy_test = (
        rows + steps * rng.uniform(-0.5, 0.5, rows.shape) for rows in (training, test)
    )
    shown = test[:CLASSIFIED_ROWS]
    low, high = training.min(axis=0), training.max(axis=0)

    def recorded(rows):
        return np.rint((np.clip(rows, low, high) - low) / steps)

    def row(name, samples, score, seconds):
        samples = rng.permutation(np.asarray(samples))
        pairs = zip(recorded(samples).T, recorded(training).T, strict=True)
        distance = max(stats.ks_2samp(*p, method="asymp").statistic for p in pairs)
        both = recorded(np.r_[shown, samples[: len(shown)]])
        is_sample = np.arange(len(both)) >= len(shown)
        classifier = HistGradientBoostingClassifier(random_state=0)
        auc = cross_val_score(classifier, both, is_sample, scoring="roc_auc", cv=3)
        score = "" if score is None else f"{score:.2f}"
        return [name, f"{distance:.3f}", f"{auc.mean():.3f}", score, f"{seconds:.2f} s"]

    n, results = 50_000, []
    for name, rows in [("", training), (", fitted to jittered rows", noisy_training)]:
        ours, seconds = timed(GSMCopula(random_state=0).fit, rows)
        name = f"`GSMCopula`{name} ({ours.n_components_})"
        results.append(row(name, ours.sample(n), ours.score(noisy_test), seconds))

    mean, std = noisy_training.mean(axis=0), noisy_training.std(axis=0)
    mixture, seconds = timed(best_mixture, (noisy_training - mean) / std)
    score = mixture.score((noisy_test - mean) / std) - np.log(std).sum()
    name = f"`GaussianMixture` ({mixture.n_components})"
    results.append(row(name, mixture.sample(n)[0] * std + mean, score, seconds))

    forest, seconds = timed(fit_forest, training[:PEER_ROWS])
    results.append(row("`arfpy`", forest.forge(len(shown)), None, seconds))
    results[-1][1] = ""

    peer = GaussianMultivariate(random_state=0)
    _, seconds = timed(peer.fit, pd.DataFrame(training[:PEER_ROWS]))
    results.append(row("`copulas`", peer.sample(len(shown)), None, seconds))
    results[-1][1] = ""  # Its sampler is too slow to draw enough rows for the distance.
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tables/ and uci/")
    parser.add_argument("--tables", nargs="+", default=["wine", "flchain", "diamonds"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="scipy|copulas|sklearn.mixture")
    print_header("Table", "Model (components)", "KS distance", "AUC", "Score", "Fit")
    for table in options.tables:
        X = np.random.default_rng(0).permutation(load(options.data, table))
        for cells in compare(X):
            print_row(table, *cells)
