"""Student mixtures on small and wide tables, against studenttmixture.

Each line is the mean of three random splits into training and held-out rows. Both fits
get one thread, since more threads slow the peer down on tables this small.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from studenttmixture import EMStudentMixture
from threadpoolctl import threadpool_limits
from timing import against, best_times, ms, print_header, print_row

from sklearn_gsm import GSMDensity

# The training rows, the columns, the components, and the distance between centres.
SIMULATIONS = [
    (300, 2, 1, 0),
    (500, 3, 1, 0),
    (500, 3, 3, 2),
    (500, 3, 3, 10),
    (2000, 10, 4, 4),
    (6000, 80, 1, 0),
    (6000, 80, 3, 10),
    (1500, 500, 1, 0),
]


def simulate(n: int, d: int, k: int, distance: float) -> np.ndarray:
    rng = np.random.default_rng(100)
    labels, X = rng.integers(k, size=2 * n), rng.normal(size=(2 * n, d))
    X /= np.sqrt(rng.chisquare(5, (2 * n, 1)) / 5)
    for j in range(k):
        root = np.eye(d) + rng.normal(size=(d, d)) / np.sqrt(4 * d)
        center = rng.normal(size=d) * distance / np.sqrt(2 * d)
        X[labels == j] = X[labels == j] @ root + center
    return X


def tables(data: Path) -> Iterator[tuple[str, np.ndarray, int]]:
    for n, d, k, distance in SIMULATIONS:
        name = f"Simulated, {distance} apart" if distance else "Simulated"
        yield name, simulate(n, d, k, distance), k
    returns = pd.read_csv(data / "tables" / "CRSPday.csv")[["ge", "ibm", "mobil"]]
    for k in (1, 3):
        yield "Daily returns", returns.to_numpy()[:1000], k
    for name, k in (("power", 3), ("kin8nm", 2)):
        [path] = (data / "uci").glob(f"{name}*.npz")
        with np.load(path) as table:
            yield name, np.c_[table["X"], table["y"]], k


def compare(X: np.ndarray, k: int, seed: int) -> list[float]:
    """Return the peer's time, and for each shrinkage our time and our gain in score."""
    train, test = np.array_split(np.random.default_rng(seed).permutation(X), 2)
    peer = EMStudentMixture(k, fixed_df=False, random_state=seed)
    ours = [
        GSMDensity("student", k, shrinkage=shrinkage, random_state=seed)
        for shrinkage in (None, "auto")
    ]
    with threadpool_limits(1):
        times = best_times(*(partial(m.fit, train) for m in (peer, *ours)), rounds=3)
    return [*times, *(model.score(test) - peer.score(test) for model in ours)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tables/ and uci/")
    names = "studenttmixture", "`shrinkage=None`", "The default"
    print_header("Table", "Size", "Components", *names)
    for name, X, k in tables(parser.parse_args().data):
        peer, *ours = np.mean([compare(X, k, seed) for seed in range(3)], axis=0)
        cells = (f"{against(peer, ours[i])}, {ours[i + 2]:+.3f}" for i in (0, 1))
        print_row(name, f"{len(X) // 2:,} x {X.shape[1]}", k, ms(peer), *cells)
