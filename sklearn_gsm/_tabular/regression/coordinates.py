"""The two systems of coordinates in which the regressor's mixtures can be fitted.

Linear coordinates keep a linear relation exact. Normal scores, which are the standard
normal quantiles at each column's CDF, suit skewed, bounded and zero-inflated columns,
and draw in any remote value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_expit, ndtri, ndtri_exp
from scipy.stats import norm

from ..._cdf.network import log_mass
from ..._gsm.conditioning.distribution import ConditionalDistribution
from ..._gsm.conditioning.terms import StudentTerms
from ..._stats.robust import distinct_values, observed_values
from ..._utils.types import Array
from ..copula.em import truncated_normal
from ..copula.levels import MAX_LOGIT
from ..copula.margin import Margin
from ..copula.marginals import CopulaMarginals
from ..ensemble import Ensembles
from ..links import LinearLink, Link, QuantileLink
from ..table import Scaling, Table, prepare_table

# The steps of stochastic EM. None is needed if the target's cells have less mass.
_N_DRAWS, _NARROW_CELL = 4, 0.05
# A feature's scores are interpolated between knots this far apart. Closer ones would
# follow the noise of its ranks.
_KNOT_SPACING = 0.5
# A margin has seen the held-out rows, and has a peak at any value that they repeat. So
# its density is averaged over this range of logits, a tenth of the rows at most.
_HALF_WINDOW = 0.2
# The average prediction is taken over this many rows at most, and is then thinned to
# this many Students. Its CDF is interpolated between these normal scores.
_MAX_ROWS, _N_TERMS = 8192, 1024
_KNOTS = np.sinh(np.r_[-16, -8, np.linspace(-4, 4, 121), 8, 16])


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The map to the coordinates, and the training rows in them, with the target last.

    For normal scores, ``knots`` has some values of each feature with their scores, and
    ``margin`` is the target's. ``log_jacobians`` has the log of the map's slope at each
    training row's target.
    """

    scaling: Scaling
    table: Table
    log_jacobians: Array
    knots: Sequence[Array] = ()
    margin: Margin | None = None

    def __call__(self, X: Array) -> Array:
        """Map rows whose target is missing."""
        return self.scaling(_interpolate(X, self.knots) if self.margin else X)

    def link(self, predict: Callable[[Array], Array]) -> Link:
        """Return the target's link, for a function that gives rows' Student terms."""
        if not self.margin:
            return LinearLink(self.scaling.columns[-1])
        n = len(self.table.X)
        rows = self.table.subset(np.arange(0, n, 1 + n // _MAX_ROWS))
        terms = predict(np.c_[rows.X[:, :-1], np.full(len(rows.X), np.nan)])
        logits = _average_logits(terms, rows.weights)
        return QuantileLink(_KNOTS, logits, self.margin, n)

    def subset(self, rows: Array) -> Self:
        table, log_jacobians = self.table.subset(rows), self.log_jacobians[rows]
        return replace(self, table=table, log_jacobians=log_jacobians)


def linear_coordinates(X: Array, weights: Array) -> Coordinates:
    """Shift and scale each column of merged rows."""
    scaling, table = prepare_table(X, weights, has_target=True)
    log_jacobians = np.full(len(X), -np.log(scaling.columns[-1].scale))
    return Coordinates(scaling, table, log_jacobians)


def normal_scores(X: Array, weights: Array, seed: int) -> Coordinates:
    """Take the normal scores of merged rows.

    A discrete target gets the score of a random point in its cell, so that no density
    gains by a peak there.
    """
    marginals = CopulaMarginals()._fit(X[:, -1:], weights)
    [margin], knots = marginals._margins, [_knots(x, weights) for x in X.T[:-1]]
    [logits] = marginals._levels(X[:, -1:]).draw(np.random.RandomState(seed))
    scores = _interpolate(X, knots)
    scores[:, -1] = _to_scores(logits)
    scaling, table = prepare_table(scores, weights, has_target=True)
    window = np.add.outer([-_HALF_WINDOW, _HALF_WINDOW], logits)
    lower, upper = map(margin.quantiles, window)
    log_densities = log_mass(*window) - np.log(np.maximum(upper - lower, 1e-300))
    log_slopes = log_densities - norm.logpdf(scores[:, -1])
    log_jacobians = log_slopes - np.log(scaling.columns[-1].scale)
    return Coordinates(scaling, table, log_jacobians, knots, margin)


def with_drawn_target(
    system: Coordinates, y: Array, size: int, seed: int
) -> Coordinates:
    """Redraw a discrete target's scores within their cells, by stochastic EM.

    The first scores are spread evenly whatever the features are, which weakens the
    regression.
    """
    assert system.margin
    logits, table = np.array(system.margin.intervals(y)), system.table
    if np.average(np.exp(log_mass(*logits)), weights=table.weights) < _NARROW_CELL:
        return system
    column, rng = system.scaling.columns[-1], np.random.RandomState(seed)
    ends = (_to_scores(logits) - column.center) / column.scale
    features = np.c_[table.X[:, :-1], np.full(len(y), np.nan)]
    for i in range(_N_DRAWS):
        [member] = Ensembles(table, 1, seed + i, None, verbose=False).fit(size)
        mean, between, within = member.conditional_moments(features)[:, -1]
        std = np.sqrt(between + within)
        low, high = (ends - mean) / std
        scores = (mean + std * truncated_normal(low, high, rng)).clip(*ends)
        table = table._replace(X=np.c_[features[:, :-1], scores])
    return replace(system, table=table)


def _to_scores(logits: Array) -> Array:
    logits = logits.clip(-MAX_LOGIT, MAX_LOGIT)
    return -np.sign(logits) * ndtri_exp(log_expit(-np.abs(logits)))


def _knots(x: Array, weights: Array) -> Array:
    """Return some values of a feature, and the normal scores of their mid-ranks."""
    values, counts = distinct_values(*observed_values(x, weights))
    scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    is_knot = np.diff(np.floor(scores / _KNOT_SPACING), prepend=-np.inf) > 0
    is_knot[-1] = True
    return np.array([values, scores])[:, is_knot]


def _interpolate(X: Array, knots: Sequence[Array]) -> Array:
    """Map the features to their scores, which are constant beyond the training rows."""
    scores = X.astype(np.float64)
    for x, (values, of_values) in zip(scores.T, knots, strict=False):
        x[:] = np.interp(x, values, of_values)
    return scores


def _average_logits(terms: Array, row_weights: Array) -> Array:
    """Return the logits of the mean CDF of all rows' Students, at the knots.

    A systematic sample of them stands for all, in the order of their upper tails.
    """
    log_weights, locations, scales, df = terms.swapaxes(0, 1).reshape(4, -1)
    order = np.argsort(locations + 2 * scales)
    weights = np.exp(log_weights) * row_weights.repeat(terms.shape[2])
    totals = np.cumsum(weights[order])
    positions = (np.arange(_N_TERMS) + 0.5) * totals[-1] / _N_TERMS
    chosen = order[np.searchsorted(totals, positions)][None]
    shares = np.full(chosen.shape, -np.log(_N_TERMS))
    sample = StudentTerms(shares, locations[chosen], scales[chosen], df[chosen])
    average = ConditionalDistribution([sample])
    return average.logcdf(_KNOTS) - average.logsf(_KNOTS)
