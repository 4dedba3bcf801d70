"""The mixtures of all the folds, and how their scores combine into one."""

from dataclasses import dataclass

import numpy as np

from ..._utils.parallel import fill_blocks, map_tasks
from ..._utils.types import Array
from ..table import Table
from .mixtures import (
    MAX_FITTED_ROWS,
    Member,
    choose_sizes,
    fit_members,
    gross_outliers,
    quartile_and_spread,
)
from .null import NullDistribution
from .scores import Distances

# Four folds rank a little better than two. But the time to score a row grows with the
# square of its length, so a table with more columns than this gets two, provided that
# it has that many rows per column.
_MANY_COLUMNS, _MANY_ROWS_PER_COLUMN = 16, 40
# This many rows give a p-value of 0.001 to within a tenth.
_MAX_CALIBRATION_ROWS = 100_000
# The position of the single, correlated component among a fold's mixtures.
_SINGLE = 1
# One component fits most tables badly, so its baseline is raised by this many
# interquartile ranges of its scores.
_ALLOWANCE_OF_SINGLE = 0.4


@dataclass(frozen=True, eq=False)
class Ensemble:
    """For each fold, mixtures of several sizes that were fitted without it.

    ``baselines`` has about the upper quartile of each mixture's scores, in the shape
    (n_folds, n_sizes, 1). A row's score is its highest excess over a baseline, much as
    Tippett's method takes the least p-value. For a training row that usually comes from
    the fold that left it out, so training rows and new ones are scored alike. The unit
    is ``spread``, the interquartile range of a single component's scores.
    """

    distances: Distances
    baselines: Array
    spread: float

    def scores(self, X: Array) -> Array:
        """Return the score of each standardized row. Higher is more unusual."""
        return self.standardize(self.distances.scores(X)).max(axis=(0, 1))

    def shares(self, X: Array) -> Array:
        """Return each column's share, under the mixture that sets the row's score."""
        scores = self.standardize(self.distances.scores(X)).reshape(-1, len(X))
        return self.distances.shares(X, scores.argmax(axis=0)[None])

    def standardize(self, scores: Array) -> Array:
        """Return the mixtures' scores, with shape (n_folds, n_sizes, n_rows)."""
        scores = scores.reshape(*self.baselines.shape[:2], -1)
        return (scores - self.baselines) / self.spread


def fit_ensemble(
    table: Table, seed: int, n_jobs: int | None, verbose: bool
) -> tuple[Ensemble, NullDistribution]:
    """Fit the mixtures, and calibrate them on the rows that they left out."""
    rng = np.random.default_rng(seed)
    table = table.subset(rng.permutation(len(table.X))[:_MAX_CALIBRATION_ROWS])
    X, weights = table.X, table.weights
    folds, fits = _fit_folds(table, rng, n_jobs, verbose)
    [whitening] = fits[0][_SINGLE].mixture.components.inverse_roots
    distances = Distances.of([m for members in fits for m in members], whitening)
    raw = np.empty((len(X), len(distances.edges) - 1))
    fill_blocks(raw, lambda block: distances.scores(block).T, X, n_jobs)

    pairs = [quartile_and_spread(scores, weights) for scores in raw.T]
    baselines, spreads = np.transpose(pairs).reshape(2, len(fits), -1, 1)
    spread = spreads[:, _SINGLE].mean()
    # A large mixture scores its own rows far too well, which its baseline makes up for.
    excesses = raw.reshape(len(X), len(fits), -1) - baselines[..., 0]
    held_out = excesses[np.arange(len(X)), folds]
    for size, pair in enumerate(zip(held_out.T, excesses.mean(axis=1).T, strict=True)):
        of_new, of_all = (quartile_and_spread(scores, weights)[0] for scores in pair)
        baselines[:, size] += of_new - of_all
    baselines[:, : _SINGLE + 1] += _ALLOWANCE_OF_SINGLE * spread
    model = Ensemble(distances, baselines, spread)

    by_fold = model.standardize(raw.T).max(axis=1)
    held_out = by_fold[folds, np.arange(len(X))]
    # A new row gets the worst of several held-out scores. The other folds tell by about
    # how much that exceeds a single one.
    others = np.where(folds == np.c_[: len(fits)], np.nan, by_fold)
    excess = np.nanmax(others, axis=0) - np.nanmean(others, axis=0)
    return model, NullDistribution.fit(held_out + np.median(excess), weights)


def _fit_folds(
    table: Table, rng: np.random.Generator, n_jobs: int | None, verbose: bool
) -> tuple[Array, list[list[Member]]]:
    """Return the fold of each of the shuffled rows, and the mixtures without each."""
    n, d = table.X.shape
    n_folds = 2 if d > _MANY_COLUMNS and n > _MANY_ROWS_PER_COLUMN * d else 4
    folds, normal = np.arange(n) % n_folds, np.flatnonzero(~gross_outliers(table))
    folds[normal] = np.arange(len(normal)) % n_folds
    sizes, tasks = choose_sizes(len(normal) * (1 - 1 / n_folds), d), []
    for fold, generator in enumerate(rng.spawn(n_folds)):
        training = normal[folds[normal] != fold] if len(normal) > 1 else normal
        training = generator.permutation(training)[:MAX_FITTED_ROWS]
        tasks.append((table.subset(training), sizes, generator))
    fits = map_tasks(
        fit_members, tasks, n_jobs, prefer="threads", verbose=verbose, unit="fold"
    )
    return folds, fits
