"""Tail probabilities under a mixture: one column's CDF, and a whole row's p-value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import log_expit
from sklearn.utils import assert_all_finite

from ..._stats.univariate import UnivariateDistribution, sinh_spaced_knots
from ..._utils.parallel import fill_blocks, map_threads
from ..._utils.types import Array
from ..conditioning.patterns import PatternGroup, distinct_patterns
from ..radial.integral import to_log_r2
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
        terms, spike = [], self.mixture.spike
        for k, c in enumerate(self.mixture.components):
            log_r2 = to_log_r2(c.squared_radii(x[:, None]))
            tail = c.survival(1)(log_r2) - np.log(2)
            rest = np.log1p(-np.exp(tail))
            sides = np.where(x < c.location, [tail, rest], [rest, tail])
            terms.append(sides + np.log(self.mixture.weights[k]))
        log_below, log_above = reduce(np.logaddexp, terms)
        logits = log_below - log_above
        return spike.mix_logits(logits, x) if spike else logits

    def log_density(self, x: Array) -> Array:
        return self.mixture.log_density(x[:, None])

    def knots(self) -> Array:
        components, spike = self.mixture.components, self.mixture.spike
        parts = [sinh_spaced_knots(c.location[0], c.root[0, 0]) for c in components]
        return np.concatenate([*parts, spike.knots()] if spike else parts)


def marginal_distributions(mixture: Mixture) -> list[UnivariateMixture]:
    """Return the distribution of each column."""
    columns = np.arange(mixture.n_features)[:, None]
    return [UnivariateMixture(mixture.marginal(j)) for j in columns]


@dataclass(frozen=True, eq=False)
class PValues:
    """The p-values of rows under a mixture, whose tables are built on first use.

    The training rows vary along the first ``rank`` standardized axes alone, so that is
    the dimension of their radii's distribution. A row with missing values gets the
    p-value of its other values, under their marginal.
    """

    mixture: Mixture
    rank: int

    def __call__(self, X: Array, n_jobs: int | None = None) -> Array:
        """Return the probability of a density no higher than that of each row."""
        p, spike = self._without_spike(X, n_jobs), self.mixture.spike
        if spike is None:
            return p
        patterns, pattern_of_row = distinct_patterns(np.isnan(X))
        at_spike = self._without_spike(
            np.where(patterns, np.nan, spike.location), n_jobs
        )
        return spike.mix_p_values(p, X, at_spike[pattern_of_row])

    def _without_spike(self, X: Array, n_jobs: int | None) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            is_complete = np.isfinite(X.sum())
        if is_complete:
            return fill_blocks(np.empty(len(X)), self._of_complete, X, n_jobs)
        assert_all_finite(X, allow_nan=True, input_name="X")
        missing = np.isnan(X)

        def of_group(group: PatternGroup) -> Array:
            if not group.n_missing:
                return self._of_complete(X[group.rows])
            return self._of_incomplete(X, group) if group.rank else np.ones(1)

        p, groups = (
            np.empty(len(X)),
            self.mixture.conditioner(self.rank).groups(missing),
        )
        for group, values in zip(
            groups, map_threads(of_group, groups, n_jobs), strict=True
        ):
            p[group.rows] = values
        return p

    def _of_complete(self, X: Array) -> Array:
        mixture = self.mixture.without_spike
        if len(mixture.components) == 1:
            [component] = mixture.components
            log_r2 = to_log_r2(component.squared_radii(X))
            return np.exp(component.survival(self.rank)(log_r2))
        return np.exp(
            np.interp(mixture.log_density(X), *self._distribution_of_complete)
        )

    def _of_incomplete(self, X: Array, group: PatternGroup) -> Array:
        mixture = self.mixture.without_spike
        if len(mixture.components) == 1:
            [r2] = mixture.conditioner().complete(X, group).r2
            return np.exp(mixture.components[0].survival(group.rank)(to_log_r2(r2)))
        p = np.empty(len(group.rows))
        for i, missing in enumerate(group.columns.T):
            observed = np.delete(np.arange(group.n_features), missing)
            marginal, alike = mixture.marginal(observed), group.pattern == i
            roots = [
                self._root_of(c.root[observed], group.rank) for c in mixture.components
            ]
            distribution = _log_density_distribution(
                marginal, roots, _FEWER_DRAWS_PER_PATTERN
            )
            log_density = marginal.log_density(X[group.rows[alike]][:, observed])
            p[alike] = np.exp(np.interp(log_density, *distribution))
        return p

    def _root_of(self, rows_of_root: Array, rank: int) -> Array:
        """Reduce some rows of a component's root to ``rank`` columns."""
        scales = np.linalg.norm(rows_of_root, axis=1, keepdims=True)
        varying = rows_of_root[:, : self.rank] / scales
        axes, lengths, _ = np.linalg.svd(varying, full_matrices=False)
        return scales * (axes * lengths)[:, :rank]

    @cached_property
    def _distribution_of_complete(self) -> tuple[Array, Array]:
        mixture = self.mixture.without_spike
        roots = [component.root[:, : self.rank] for component in mixture.components]
        return _log_density_distribution(mixture, roots)


def _log_density_distribution(
    mixture: Mixture, roots: Sequence[Array], saving: int = 1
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
    for component, root in zip(mixture.components, roots, strict=True):
        log_r2 = component.survival(rank).approximate_inverse(log_p_at_middles)
        Y = rng.standard_normal((n, rank))
        Y *= (np.exp(log_r2 / 2) / np.linalg.norm(Y, axis=1))[:, None]
        X = component.location + Y @ root.T
        scores.append(fill_blocks(np.empty(n), mixture.log_density, X))
    order = np.argsort(scores, axis=None)
    log_strata = np.log(-np.diff(np.exp(log_p_at_edges)))
    log_weights = np.add.outer(np.log(mixture.weights), log_strata).ravel()
    return np.ravel(scores)[order], np.logaddexp.accumulate(log_weights[order])
