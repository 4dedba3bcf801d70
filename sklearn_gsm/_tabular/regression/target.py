"""The target in each system of coordinates, and the link back to its own units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from ..._cdf.network import log_mass
from ..._gsm.conditioning.distribution import ConditionalDistribution
from ..._gsm.conditioning.terms import StudentTerms
from ..._stats.columns import Column
from ..._utils.types import Array
from ..coordinates import Coordinates
from ..copula import levels
from ..copula.margin import Margin
from ..copula.marginals import CopulaMarginals
from ..links import LinearLink, Link, QuantileLink
from ..mixtures.em import Method, run_em
from ..mixtures.ensemble import Ensembles
from ..mixtures.shrinkage import regression_m_step
from ..table import Table

# More iterations would fit the rows better, but make the members more alike.
METHOD = Method(regression_m_step, n_iter=4, is_robust=True)
# A target is drawn this often within its cells, unless their mean mass is below that.
_N_DRAWS, _NARROW_CELL = 4, 0.05
# A margin has seen the held-out rows, and has a peak at any value that they repeat. So
# its density is averaged over this range of logits, a tenth of the rows at most.
_HALF_WINDOW = 0.2
# The average prediction is taken over this many rows at most, and is then thinned to
# this many Students. Its CDF is interpolated between these normal scores.
_MAX_ROWS, _N_TERMS = 8192, 1024
_KNOTS = np.sinh(np.r_[-16, -8, np.linspace(-4, 4, 121), 8, 16])


@dataclass(frozen=True, eq=False)
class System:
    """Coordinates, and the training rows in them, with the target last.

    ``target`` describes that column in linear coordinates, and is its margin in normal
    scores. ``log_jacobians`` has the log of the map's slope at each row's target.
    """

    coordinates: Coordinates
    table: Table
    target: Column | Margin
    log_jacobians: Array

    def link(self, predict: Callable[[Array], Array]) -> Link:
        """Return the target's link, for a function that gives rows' Student terms."""
        if isinstance(self.target, Column):
            return LinearLink(self.target)
        n = len(self.table.X)
        rows = self.table.subset(np.arange(0, n, 1 + n // _MAX_ROWS))
        terms = predict(np.c_[rows.X[:, :-1], np.full(len(rows.X), np.nan)])
        logits = _average_logits(terms, rows.weights)
        return QuantileLink(_KNOTS, logits, self.target, n)


def linear_system(X: Array, weights: Array, columns: Sequence[Column]) -> System:
    """Shift and scale the target, and each feature that varies."""
    kept = np.flatnonzero([*(not column.is_constant for column in columns[:-1]), True])
    coordinates, target = Coordinates.linear(columns, kept), columns[-1]
    table = coordinates.table(X, weights, has_target=True)
    return System(coordinates, table, target, np.full(len(X), -np.log(target.scale)))


def normal_scores(
    X: Array, weights: Array, columns: Sequence[Column], linear: System, seed: int
) -> System:
    """Take the normal scores of the same columns.

    A discrete target gets the score of a random point in its cell, so that no density
    gains by a peak there.
    """
    coordinates = linear.coordinates.as_scores(columns)
    table = coordinates.table(X, weights, has_target=True)
    marginals = CopulaMarginals()._fit(X[:, -1:], weights)
    [margin] = marginals._margins
    [logits] = marginals._levels(X[:, -1:]).draw(np.random.RandomState(seed))
    table.X[:, -1], table.resolutions[-1] = levels.normal_scores(logits), 0
    window = np.add.outer([-_HALF_WINDOW, _HALF_WINDOW], logits)
    lower, upper = map(margin.quantiles, window)
    log_densities = log_mass(*window) - np.log(np.maximum(upper - lower, 1e-300))
    log_slopes = log_densities - norm.logpdf(table.X[:, -1])
    return System(coordinates, table, margin, log_slopes)


def with_drawn_target(system: System, y: Array, size: int, seed: int) -> System:
    """Redraw a discrete target's scores within their cells, by stochastic EM.

    The first scores are spread evenly whatever the features are, which weakens the
    regression.
    """
    assert isinstance(system.target, Margin)
    logits, table = np.array(system.target.intervals(y)), system.table
    if np.average(np.exp(log_mass(*logits)), weights=table.weights) < _NARROW_CELL:
        return system
    cells = np.zeros((2, *table.X.shape))
    cells[..., -1] = levels.normal_scores(logits)
    ensembles = Ensembles(table._replace(cells=cells), METHOD, 1, seed, None, False)
    [fit] = ensembles.fit(size, [0], leaves_out=False)
    method = METHOD._replace(n_iter=2 * _N_DRAWS)
    drawn = run_em(fit.mixture, ensembles.table, method, seed=seed).table
    return replace(system, table=table._replace(X=drawn.X))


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
