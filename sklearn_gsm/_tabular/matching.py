"""Quantile matching, which gives an imputer's draws the distribution of their column.

A Gaussian draw knows nothing of exact zeros, whole counts or a long tail. So each
observed value is hidden and drawn too, by members that left its row out. A new draw
then becomes the true value of the same rank. Both come from the same rows, so this
stays right if incomplete rows are unlike the others.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._utils.types import Array
from .ensemble import N_FOLDS, Ensembles
from .predictive import LinearLink
from .table import sample_rows

# The values of a row are hidden in this many turns, or one at a time if they are fewer.
_N_TURNS = 6
# A column is determined if its draws miss less than this share as often as guesses do.
_FEW_MISSES = 0.1


@dataclass(frozen=True, eq=False)
class Matching:
    """One column's distinct draws and true values, both sorted, and their rows.

    Row ``i`` has the value ``values[i]``, and the draws ``draws[ranks[:, i]]``. If
    rounding nearly always gives the true value, the column ``is_determined`` by the
    others. Matching would then make up for a few wrong draws by spoiling right ones.
    """

    link: LinearLink
    is_determined: bool
    draws: Array
    ranks: Array
    values: Array
    weights: Array

    @classmethod
    def of(cls, link: LinearLink, draws: Array, values: Array, weights: Array) -> Self:
        order = np.argsort(values)
        knots, ranks = np.unique(draws[:, order], return_inverse=True)
        shares = np.unique(values, return_counts=True)[1] / len(values)
        misses, by_chance = np.mean(link.values(draws) != values), 1 - shares @ shares
        is_determined = bool(misses < _FEW_MISSES * by_chance)
        return cls(link, is_determined, knots, ranks, values[order], weights[order])

    def __call__(self, draws: Array) -> Array:
        """Match the ranks. Beyond the hidden values, the map goes on with slope 1."""
        if self.is_determined:
            return self.link.values(draws)
        weights = np.tile(self.weights / len(self.ranks), len(self.ranks))
        masses = np.bincount(self.ranks.ravel(), weights)
        levels = np.interp(draws, self.draws, np.cumsum(masses) - masses / 2)
        x = self.values[np.searchsorted(np.cumsum(self.weights), levels)]
        beyond = draws - draws.clip(*self.draws[[0, -1]])
        latent = (x - self.link.center) / self.link.column.scale + beyond
        return np.where(beyond, self.link.values(latent), x)

    def resampled(self, rng: np.random.RandomState) -> Self:
        """Return a replicate by the Bayesian bootstrap (Rubin, 1981)."""
        factors = rng.exponential(size=len(self.weights))
        return replace(self, weights=self.weights * factors)


def fit_matchings(
    ensembles: Ensembles,
    size: int,
    links: list[LinearLink],
    X: Array,
    weights: Array,
) -> list[Matching]:
    """Return a matching for each column of the ensembles' table.

    ``X`` and ``weights`` are the same rows before they were standardized.
    """
    rng, d = np.random.default_rng(ensembles.seed), X.shape[1]
    rows = sample_rows(ensembles.table.X, rng)
    table, folds = ensembles.table.X[rows], ensembles.folds[rows]
    turns = rng.permuted(np.tile(np.arange(d) % _N_TURNS, (len(rows), 1)), axis=1)
    members, generator = ensembles.members(size), np.random.RandomState(ensembles.seed)
    draws = np.empty((len(members) // N_FOLDS, *table.shape))
    for repeat, fold in np.ndindex(len(draws), N_FOLDS):
        is_hidden = turns[folds == fold] == np.arange(min(d, _N_TURNS))[:, None, None]
        hidden = np.where(is_hidden, np.nan, table[folds == fold])
        member = members[N_FOLDS * repeat + fold]
        drawn = member.draw(hidden.reshape(-1, d), generator)
        draws[repeat, folds == fold] = (drawn.reshape(hidden.shape) * is_hidden).sum(0)
    X, weights = X[rows], weights[rows]
    return [
        Matching.of(links[j], draws[:, seen, j], X[seen, j], weights[seen])
        for j, seen in enumerate(~np.isnan(table).T)
    ]
