"""The calibration of an imputer, on values that are hidden in held-out rows.

They choose the size of the mixtures and the spread of the draws. But a Gaussian draw
knows nothing of exact zeros, whole counts or a long tail. So each observed value is
also drawn once, and a new draw becomes the true value of the same rank. Both come from
the same rows, so this quantile matching stays right if incomplete rows are unlike the
others.
"""

from bisect import bisect
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils.types import Array
from .ensemble import N_FOLDS, Ensembles
from .student_mixture import StudentMixture
from .table import Column, hide_values

# The values of a row are hidden in this many turns, or one at a time if they are fewer.
_N_TURNS = 6
# This many rows give a column's CDF to about 0.005.
_MAX_ROWS = 10_000
# An imputer is validated by hiding this proportion of the values, and one in each row.
_HIDDEN = 0.15
# Its errors count as at most this many scales of the column, or of their distribution.
_MAX_ERROR = 5.0
# The factors that are tried on the errors of its draws.
_ERROR_FACTORS = np.geomspace(1 / 4, 4, 113)


def evaluate_imputation(
    ensembles: Ensembles, members: list[StudentMixture]
) -> tuple[float, float]:
    """Hide values of the held-out rows, and return the squared error of their means.

    Also return the factor on the errors of draws that gives those the right variance,
    so that the squared errors, each divided by its predicted variance, average 1.
    """
    rows = ensembles.table.subset(ensembles.validation_rows)
    if not len(rows.X):
        return 0.0, 1.0
    X = hide_values(rows.X, _HIDDEN, np.random.default_rng(ensembles.seed))
    j, i = np.nonzero((np.isnan(X) & ~np.isnan(rows.X)).T)
    moments = ensembles.predict_held_out(members, StudentMixture.conditional_moments, X)
    means, between, within = moments[..., j, i].swapaxes(0, 1)
    squares, weights = (means.mean(axis=0) - rows.X[i, j]) ** 2, rows.weights[i]
    between, within = between.mean(axis=0) + means.var(axis=0), within.mean(axis=0)

    def mean_ratio(factor: float) -> float:
        ratios = squares / (between + factor**2 * within)
        return np.average(np.minimum(ratios, _MAX_ERROR**2), weights=weights)

    index = bisect(_ERROR_FACTORS[:-1], -1.0, key=lambda factor: -mean_ratio(factor))
    return weights @ np.minimum(squares, _MAX_ERROR**2), _ERROR_FACTORS[index]


@dataclass(frozen=True, eq=False)
class Matching:
    """One column's standardized draws, with the true values and the rows' weights."""

    column: Column
    draws: Array
    values: Array
    weights: Array

    def __call__(self, draws: Array) -> Array:
        """Match the ranks. Beyond the hidden values, the map goes on with slope 1."""
        order, of_values = np.argsort(self.draws), np.argsort(self.values)
        knots, weights = self.draws[order], self.weights[order]
        levels = np.interp(draws, knots, np.cumsum(weights) - weights / 2)
        index = np.searchsorted(np.cumsum(self.weights[of_values]), levels)
        x, beyond = self.values[of_values[index]], draws - draws.clip(*knots[[0, -1]])
        return np.where(beyond, self.column.record(x + self.column.scale * beyond), x)

    def resampled(self, rng: np.random.RandomState) -> Self:
        """Return a replicate by the Bayesian bootstrap (Rubin, 1981)."""
        weights = self.weights * rng.exponential(size=len(self.weights))
        return type(self)(self.column, self.draws, self.values, weights)


def fit_matchings(
    ensembles: Ensembles,
    members: list[StudentMixture],
    error_factor: float,
    columns: list[Column],
    X: Array,
    weights: Array,
) -> list[Matching]:
    """Return a matching for each column of the ensembles' table.

    ``X`` and ``weights`` are the same rows before they were standardized.
    """
    rng, (n, d) = np.random.default_rng(ensembles.seed), X.shape
    rows = rng.permutation(n)[:_MAX_ROWS]
    # A column that is nearly always missing may have none of its values among those.
    rows = np.union1d(rows, np.isnan(ensembles.table.X).argmin(axis=0))
    table, folds = ensembles.table.X[rows], ensembles.folds[0, rows]
    turns = rng.permuted(np.tile(np.arange(d) % _N_TURNS, (len(rows), 1)), axis=1)
    draws, generator = np.empty(table.shape), np.random.RandomState(ensembles.seed)
    for fold, member in enumerate(members[:N_FOLDS]):
        is_hidden = turns[folds == fold] == np.arange(min(d, _N_TURNS))[:, None, None]
        hidden = np.where(is_hidden, np.nan, table[folds == fold])
        drawn = member.draw(hidden.reshape(-1, d), error_factor, generator)
        draws[folds == fold] = (drawn.reshape(hidden.shape) * is_hidden).sum(axis=0)
    return [
        Matching(columns[j], draws[seen, j], X[rows[seen], j], weights[rows[seen]])
        for j, seen in enumerate(~np.isnan(table).T)
    ]
