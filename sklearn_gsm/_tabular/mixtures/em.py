"""EM for a ``StudentMixture``, which every estimator of tables runs.

A missing value is integrated out, as in ``Completion``. A value that is known only to
lie in a cell is drawn again and again by Gibbs sampling, as in Hoff (2007). That makes
the algorithm the stochastic EM of Celeux and Diebolt (1985).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ..._gsm.conditioning.completion import Conditioner, PatternGroup, group_rows
from ..._gsm.fit.products import Products
from ..._gsm.model.mixture import Mixture
from ..._stats.logspace import draw_classes
from ..._utils.parallel import Buffers, row_blocks
from ..._utils.types import Array
from ..table import Table
from .student import DF, StudentMixture

# Products of pairs of values serve if they give the log-likelihood this accurately.
_TOLERANCE = 1e-8
# One component has converged when it gains less than this many nats for each value.
_CONVERGED = 1e-4
# Over a cell that is narrower than this many conditional scales, the density is flat.
_NARROW = 0.25


class Moments(NamedTuple):
    """Each component's expected number of rows, weighted mean, and sum of squares."""

    counts: Array
    means: Array
    squares: Array


class Method(NamedTuple):
    """An M-step, the number of iterations, and whether they use the EM weights.

    Those weights make a fit robust. But they would bias an imputer's means of flags and
    of skewed columns toward their usual values.
    """

    m_step: Callable[[Moments, Array], Conditioner]
    n_iter: int
    is_robust: bool
    df: float = DF


class Fit(NamedTuple):
    """A mixture, the last moments, and the rows as last drawn."""

    mixture: StudentMixture
    moments: Moments
    table: Table


def run_em(
    mixture: StudentMixture,
    table: Table,
    method: Method,
    labels: Array | None = None,
    seed: int = 0,
) -> Fit:
    """Improve a mixture. If it has one component, ``labels`` may first divide that.

    Drawing within cells is the slowest part, so only every second iteration does it.
    """
    size = len(mixture.weights) if labels is None else labels.max() + 1
    groups, buffers = group_rows(np.isnan(table.X), size), Buffers()
    rng = np.random.RandomState(seed) if table.cells.size else None
    least_gain = _CONVERGED * table.weights @ (~np.isnan(table.X)).sum(axis=1)
    last = -np.inf
    for i in range(method.n_iter):
        step = _EStep(mixture, table, method.is_robust, None if i else labels)
        moments = step.moments(groups, buffers)
        if rng and i % 2:
            table = table._replace(X=step.draw_within_cells(rng))
        if not rng and size == 1 and abs(step.log_likelihood - last) < least_gain:
            break
        last = step.log_likelihood
        weights = moments.counts / moments.counts.sum()
        components = method.m_step(moments, table.resolutions)
        mixture = StudentMixture(weights, components, method.df)
    return Fit(mixture, moments, table)


class _EStep:
    """One pass over the rows. ``labels``, if any, serve as the responsibilities."""

    def __init__(
        self,
        mixture: StudentMixture,
        table: Table,
        is_robust: bool,
        labels: Array | None,
    ) -> None:
        self._mixture, self._table = mixture, table
        self._is_robust, self._labels = is_robust, labels
        n = len(mixture.weights) if labels is None else labels.max() + 1
        d = table.X.shape[1]
        # The small start keeps an empty component finite.
        self._counts, self._totals = np.full((2, n), 1e-9)
        self._sums, self._squares = np.zeros((n, d)), np.zeros((n, d, d))
        self.log_likelihood = 0.0
        self._posteriors: list[tuple[Array, Array, Array]] = []

    def moments(self, groups: list[PatternGroup], buffers: Buffers) -> Moments:
        components = self._mixture.components
        complete = [group.rows for group in groups if not group.n_missing]
        if complete and self._add_by_products(np.concatenate(complete), buffers):
            groups = groups[len(complete) :]
        for group in groups:
            part = components.complete(self._table.X, group)
            _, members, w = self._weigh(
                group.rows, part.r2, group.rank, part.log_jacobians
            )
            self._sums += (part.deviations @ w[:, :, None])[:, :, 0]
            self._squares += (part.deviations * w[:, None]) @ part.deviations.mT
            if group.n_missing:
                self._squares += part.scatter_sum(members)
        shifts = self._sums / self._totals[:, None]
        squares = self._squares - self._sums[:, :, None] * shifts[:, None]
        return Moments(self._counts, components.locations + shifts, squares)

    def draw_within_cells(self, rng: np.random.RandomState) -> Array:
        """Draw each row's component and multiplier, and then each value in its cell.

        Missing values are drawn first, so that a value is drawn given all the others.
        """
        mixture, (lower, upper) = self._mixture, self._table.cells
        is_missing = np.isnan(X := self._table.X)
        labels, r2 = np.empty(len(X), int), np.empty(len(X))
        for rows, radii, posterior in self._posteriors:
            labels[rows] = chosen = draw_classes(posterior, rng)
            r2[rows] = radii[chosen, np.arange(len(rows))]
        chi2 = rng.chisquare(mixture.df + (~is_missing).sum(axis=1))
        multipliers = np.sqrt((mixture.df + r2) / chi2)
        X = mixture.draw_given_components(X, labels, multipliers, rng)
        deviations = X - mixture.components.locations[labels]
        for j, precisions in enumerate(mixture.components.precisions.swapaxes(0, 1)):
            stds = multipliers / np.sqrt(precisions[:, j])[labels]
            [i] = np.nonzero(upper[:, j] - lower[:, j] > _NARROW * stds)
            slopes = (precisions / precisions[:, [j]]).take(labels[i], axis=0)
            old, std, low, high = X[i, j], stds[i], lower[i, j], upper[i, j]
            mean = old - np.vecdot(slopes, deviations.take(i, axis=0))
            errors = truncated_normal((low - mean) / std, (high - mean) / std, rng)
            X[i, j] = new = np.clip(mean + std * errors, low, high)
            deviations[i, j] += new - old
        return np.where(is_missing, np.nan, X)

    def _add_by_products(self, rows: Array, buffers: Buffers) -> bool:
        """Add complete rows as ``GSMDensity`` does, or tell that it is inaccurate."""
        components, X = self._mixture.components, self._table.X[rows]
        if len(components.locations) == 1:
            return False
        stacked = Mixture(
            self._mixture.weights, components.locations, components.inverse_roots, ()
        )
        products = Products.if_accurate(stacked, _TOLERANCE)
        if not products:
            return False
        moments = np.zeros((len(self._counts), X.shape[1] + 1, X.shape[1] + 1))
        log_jacobians = components.log_jacobians[:, None]
        for block in row_blocks(X, len(components.locations)):
            r2, values = products.radii(X[block], buffers)
            posterior, _, w = self._weigh(rows[block], r2, X.shape[1], log_jacobians)
            moments += products.moments(values, posterior, w, w)
        self._sums += np.vecdot(stacked.roots, moments[:, None, -1, :-1])
        self._squares += stacked.roots @ moments[:, :-1, :-1] @ stacked.roots.mT
        return True

    def _weigh(
        self, rows: Array, r2: Array, rank: int, log_jacobians: Array
    ) -> tuple[Array, Array, Array]:
        """Count the rows, and return three arrays of shape (n_components, n_rows).

        They are the responsibilities, those times the rows' weights, and those times
        the EM weights.
        """
        scores, posterior = self._mixture.bayes_rule(r2, rank, log_jacobians)
        self.log_likelihood += scores @ self._table.weights[rows]
        if self._labels is not None:
            posterior = self._labels[rows] == np.arange(len(self._counts))[:, None]
        w = members = posterior * self._table.weights[rows]
        if self._is_robust:
            w = members * self._mixture.em_weights(r2, rank)
        self._counts += members.sum(axis=1)
        self._totals += w.sum(axis=1)
        self._posteriors.append((rows, r2, posterior))
        return posterior, members, w


def truncated_normal(low: Array, high: Array, rng: np.random.RandomState) -> Array:
    """Draw by inverting the CDF, on the negative side, where that is accurate."""
    is_mirrored = low + high > 0
    far, near = log_ndtr(np.where(is_mirrored, [-high, -low], [low, high]))
    log_cdf = near + np.log1p(np.expm1(far - near) * rng.random_sample(len(low)))
    return ndtri_exp(log_cdf) * np.where(is_mirrored, -1, 1)
