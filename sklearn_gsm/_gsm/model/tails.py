"""Tail probabilities under a mixture: one column's CDF, and a whole row's p-value."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import log_expit
from sklearn.utils import assert_all_finite

from ..._stats.univariate import UnivariateDistribution, sinh_spaced_knots
from ..._utils.parallel import fill_blocks, map_threads
from ..._utils.types import Array
from ..conditioning.completion import PatternGroup, distinct_patterns
from ..quadrature import to_log_r2
from .mixture import Mixture

# Monte Carlo draws in all, and the fewest per component. They give p-values to 1%.
_N_DRAWS, _MIN_DRAWS = 2**17, 2**11
# Each pattern of missing values needs its own draws, so it gets this many times fewer.
_FEWER_DRAWS_PER_PATTERN = 8


@dataclass(frozen=True, eq=False)
class UnivariateMixture(UnivariateDistribution):
    """A ``Mixture`` of one column, with its CDF."""

    mixture: Mixture

    def logit_cdf(self, x: Array) -> Array:
        """Each component is symmetric, so half of ``P(R > r)`` lies beyond ``x``."""
        mixture, terms = self.mixture, []
        for k, log_r2 in enumerate(to_log_r2(mixture.squared_radii(x[:, None]))):
            tail = mixture.tables[k][1].survival(log_r2) - np.log(2)
            rest = np.log1p(-np.exp(tail))
            sides = np.where(x < mixture.locations[k], [tail, rest], [rest, tail])
            terms.append(sides + np.log(mixture.weights[k]))
        logits = np.subtract(*reduce(np.logaddexp, terms))
        return mixture.spike.mix_logits(logits, x) if mixture.spike else logits

    def log_density(self, x: Array) -> Array:
        X, spike = x[:, None], self.mixture.spike
        log_density = self.mixture.log_density_without_spike(X)
        return spike.mix_log_density(log_density, X) if spike else log_density

    def knots(self) -> Array:
        mixture, spike = self.mixture, self.mixture.spike
        parts = map(sinh_spaced_knots, mixture.locations.flat, mixture.roots.flat)
        return np.concatenate([*parts, spike.knots() if spike else []])


@dataclass(frozen=True, eq=False)
class PValues:
    """The p-values of rows under a mixture, whose tables are built on first use.

    The mixture's rank is the dimension of the radii's distribution. A row with missing
    values gets the p-value of its other values, under their marginal.
    """

    mixture: Mixture

    def __call__(self, X: Array, n_jobs: int | None = None) -> Array:
        """Return the probability of a density no higher than that of each row."""
        p, spike = self._without_spike(X, n_jobs), self.mixture.spike
        if spike is None:
            return p
        patterns, pattern_of_row = distinct_patterns(np.isnan(X))
        as_observed = np.where(patterns, np.nan, spike.location)
        at_spike = self._without_spike(as_observed, n_jobs)
        return spike.mix_p_values(p, X, at_spike[pattern_of_row])

    def _without_spike(self, X: Array, n_jobs: int | None) -> Array:
        mixture, p = self.mixture, np.empty(len(X))
        with np.errstate(over="ignore", invalid="ignore"):
            is_complete = np.isfinite(X.sum())
        if is_complete:
            return fill_blocks(p, self._of_complete, X, n_jobs)
        assert_all_finite(X, allow_nan=True, input_name="X")

        def fill(group: PatternGroup) -> None:
            if not group.n_missing:
                p[group.rows] = self._of_complete(X[group.rows])
            else:
                p[group.rows] = self._of_incomplete(X, group) if group.rank else 1

        groups = replace(mixture.conditioner, rank=mixture.rank).groups(np.isnan(X))
        list(map_threads(fill, groups, n_jobs))
        return p

    def _of_complete(self, X: Array) -> Array:
        mixture = self.mixture
        if len(mixture.weights) == 1:
            return self._beyond(mixture.squared_radii(X), mixture.rank)
        log_density = mixture.log_density_without_spike(X)
        return np.exp(np.interp(log_density, *self._distribution_of_complete))

    def _of_incomplete(self, X: Array, group: PatternGroup) -> Array:
        mixture, p = self.mixture, np.empty(len(group.rows))
        if len(mixture.weights) == 1:
            return self._beyond(mixture.conditioner.complete(X, group).r2, group.rank)
        for i, observed in enumerate(group.complement.columns.T):
            # The observed columns' roots are reduced to the axes along which they vary.
            roots, alike = mixture.roots[:, observed], group.pattern == i
            scales = np.linalg.norm(roots, axis=2, keepdims=True)
            varying = roots[:, :, : mixture.rank] / scales
            axes, lengths, _ = np.linalg.svd(varying, full_matrices=False)
            roots = (scales * axes * lengths[:, None])[:, :, : group.rank]
            marginal, rows = mixture.marginal(observed), X[group.rows[alike]]
            table = _log_density_distribution(marginal, roots, _FEWER_DRAWS_PER_PATTERN)
            log_density = marginal.log_density_without_spike(rows[:, observed])
            p[alike] = np.exp(np.interp(log_density, *table))
        return p

    def _beyond(self, r2: Array, d: int) -> Array:
        """Return the probability of a larger radius, under the only component."""
        return np.exp(self.mixture.tables[0][d].survival(to_log_r2(r2[0])))

    @cached_property
    def _distribution_of_complete(self) -> tuple[Array, Array]:
        roots = self.mixture.roots[:, :, : self.mixture.rank]
        return _log_density_distribution(self.mixture, roots)


def _log_density_distribution(
    mixture: Mixture, roots: Array, saving: int = 1
) -> tuple[Array, Array]:
    """Return increasing values of the log-density, and the log of its CDF at each.

    They come from stratified Monte Carlo with a fixed seed. Each component's radii are
    divided into strata, whose tail probabilities fall from 1 to 1e-100. Each stratum
    gets one draw in a random direction, weighted by its probability. The directions are
    those that the component's root spans. ``saving`` divides the number of draws.
    """
    rng, rank = np.random.default_rng(0), roots[0].shape[1]
    n = max(_N_DRAWS // len(roots), _MIN_DRAWS) // saving
    log_p = log_expit(-2 * np.sinh(np.linspace(-2.6, 5.5, 2 * n + 1)))
    log_p_at_edges, log_p_at_middles = log_p[::2], log_p[1::2]
    scores = []
    for k, root in enumerate(roots):
        log_r2 = mixture.tables[k][rank].survival.approximate_inverse(log_p_at_middles)
        Y = rng.standard_normal((n, rank))
        Y *= (np.exp(log_r2 / 2) / np.linalg.norm(Y, axis=1))[:, None]
        X = mixture.locations[k] + Y @ root.T
        scores.append(fill_blocks(np.empty(n), mixture.log_density_without_spike, X))
    order = np.argsort(scores, axis=None)
    log_strata = np.log(-np.diff(np.exp(log_p_at_edges)))
    log_weights = np.add.outer(np.log(mixture.weights), log_strata).ravel()
    return np.ravel(scores)[order], np.logaddexp.accumulate(log_weights[order])
