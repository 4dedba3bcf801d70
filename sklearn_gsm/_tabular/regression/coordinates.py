"""The two systems of coordinates in which the regressor's mixtures can be fitted.

Linear coordinates keep a linear relation exact. Normal scores, which are the standard
normal quantiles at each column's CDF, suit skewed, bounded and zero-inflated columns,
and draw in any remote value. Held-out rows choose between the two.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_expit, ndtri_exp
from scipy.stats import norm

from ..._cdf.network import log_mass
from ..._gsm.conditioning.distribution import ConditionalDistribution
from ..._gsm.conditioning.terms import StudentTerms
from ..._utils.types import Array
from ..copula.levels import interpolate_logits
from ..copula.marginals import CopulaMarginals
from ..ensemble import N_FOLDS, Ensembles
from ..links import LinearLink, Link, QuantileLink
from ..table import Scaling, Table, prepare_table
from .validation import RegressionValidation

# In the choice, a row counts for at most this many nats, so no few wild rows decide it.
_MAX_GAIN = 5
# A target that spans more scales than this has gross errors. They would swamp the means
# of normal scores, which average to the target's own mean.
_MAX_SPREAD = 1e6
# A bias of under this many of the target's standard deviations is of no account.
_NEGLIGIBLE_BIAS = 0.02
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

    ``log_jacobians`` has the log of the map's slope at each training row's target.
    """

    scaling: Scaling
    marginals: CopulaMarginals | None
    table: Table
    log_jacobians: Array

    def __call__(self, X: Array) -> Array:
        """Map rows. A normal score stays within those of the training rows.

        Beyond them it would depend on a guess at the tail, which the target's link can
        magnify a thousandfold.
        """
        if not self.marginals:
            return self.scaling(X)
        ends = np.transpose([column.ends for column in self.scaling.columns])
        return self.scaling(_scores(self.marginals, X, 0.5).clip(*ends))

    def link(self, predict: Callable[[Array], Array]) -> Link:
        """Return the target's link, for a function that gives rows' Student terms."""
        if not self.marginals:
            return LinearLink(self.scaling.columns[-1])
        n = len(self.table.X)
        rows = self.table.subset(np.arange(0, n, 1 + n // _MAX_ROWS))
        terms = predict(np.c_[rows.X[:, :-1], np.full(len(rows.X), np.nan)])
        logits = _average_logits(terms, rows.weights)
        return QuantileLink(_KNOTS, logits, self.marginals._margins[-1], n)

    def without_rows(self) -> Self:
        nothing = np.zeros(0, int)
        return replace(self, table=self.table.subset(nothing), log_jacobians=nothing)


def choose_coordinates(
    X: Array, weights: Array, size: int | None, seed: int, n_jobs: int | None
) -> Coordinates:
    """Fit a small ensemble in each system, and take the one that predicts better.

    A Student's location isn't the mean of skewed noise. So linear coordinates also lose
    if their predictions are biased, or if remote features throw them far out of range.
    """
    linear = _linear_coordinates(X, weights)
    spread = np.ptp(linear.table.X[:, -1])
    if len(X) < N_FOLDS or not 0 < spread < _MAX_SPREAD:
        return linear
    scores, results = _normal_scores(X, weights, seed, n_jobs), []
    for candidate in linear, scores:
        ensembles = Ensembles(candidate.table, N_FOLDS, seed, n_jobs, verbose=False)
        validation, rows = RegressionValidation(ensembles), ensembles.validation_rows
        of_latent, residuals = validation.judge(
            *ensembles.search(size, validation.evaluate)
        )
        results.append((of_latent + candidate.log_jacobians[rows], residuals))
    (of_linear, residuals), (of_scores, _) = results
    gain = weights[rows] @ (of_scores - of_linear).clip(-_MAX_GAIN, _MAX_GAIN)
    held_out = linear.table.subset(rows)
    is_wild = np.ptp(held_out.X[:, -1] - residuals) > 2 * spread
    return scores if gain > 0 or is_wild or _is_biased(residuals, held_out) else linear


def _is_biased(residuals: Array, rows: Table) -> bool:
    """Tell whether the mean residual is both significant and large enough to matter."""
    total = abs(rows.weights @ residuals)
    spread = np.sqrt(np.cov(rows.X[:, -1], aweights=rows.weights, ddof=0))
    is_significant = total > 2 * np.linalg.norm(rows.weights * residuals)
    return bool(
        is_significant and total > _NEGLIGIBLE_BIAS * spread * rows.weights.sum()
    )


def _linear_coordinates(X: Array, weights: Array) -> Coordinates:
    """Shift and scale each column of merged rows."""
    scaling, table = prepare_table(X, weights, has_target=True)
    log_jacobians = np.full(len(X), -np.log(scaling.columns[-1].scale))
    return Coordinates(scaling, None, table, log_jacobians)


def _normal_scores(
    X: Array, weights: Array, seed: int, n_jobs: int | None
) -> Coordinates:
    """Fit each column's margin to merged rows, and take the normal scores.

    A discrete feature gets the score at the middle of its cell. A discrete target gets
    that of a random point in it, so that no density gains by a peak there.
    """
    marginals = CopulaMarginals(n_jobs=n_jobs)._fit(X, weights)
    shares = np.full(X.T.shape, 0.5)
    shares[-1] = np.random.default_rng(seed).random(len(X))
    scores = _scores(marginals, X, shares)
    scaling, table = prepare_table(scores, weights, has_target=True)
    logits = norm.logcdf(scores[:, -1]) - norm.logsf(scores[:, -1])
    window = np.add.outer([-_HALF_WINDOW, _HALF_WINDOW], np.nan_to_num(logits))
    lower, upper = map(marginals._margins[-1].quantiles, window)
    log_densities = log_mass(*window) - np.log(np.maximum(upper - lower, 1e-300))
    log_slopes = log_densities - norm.logpdf(scores[:, -1])
    log_jacobians = log_slopes - np.log(scaling.columns[-1].scale)
    return Coordinates(scaling, marginals, table, log_jacobians)


def _scores(marginals: CopulaMarginals, X: Array, shares: Array | float) -> Array:
    """Return the normal scores at these shares of the way through the values' cells."""
    levels = marginals._levels(X)
    logits = interpolate_logits(*levels, np.asarray(shares))
    scores = -np.sign(logits) * ndtri_exp(log_expit(-np.abs(logits)))
    return np.where(levels.is_observed, scores, np.nan).T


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
    return ConditionalDistribution([sample])._logit_cdf(
        _KNOTS, np.zeros(len(_KNOTS), int)
    )
