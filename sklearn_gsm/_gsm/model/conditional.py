"""The distribution of one column given the others, which are called its context.

``conditional_distribution`` serves any column, and any context with missing values.
``ConditionalModel`` is a fit of column 0 alone, with a quicker route for complete rows.

Both find five numbers for each row and component: the log of the component's posterior
probability, the column's location and scale, and the context's squared radius and
dimension. ``_as_terms`` turns those into the terms of each row's mixture.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_expit, logit
from sklearn.utils import assert_all_finite

from ..._stats.logspace import normalize_log_joint
from ..._stats.spike import Spike
from ..._utils.parallel import fill_blocks
from ..._utils.types import Array
from ..conditioning.distribution import ConditionalDistribution
from ..conditioning.terms import (
    GaussianTerms,
    RadialTerms,
    SpikeTerms,
    StudentTails,
    StudentTerms,
    Terms,
)
from ..priors import GaussianPrior, StudentPrior
from .mixture import Mixture, squared_norms, standardize

# A spike that a row's context rules out keeps this log-weight, which is zero in effect.
_LOG_IMPOSSIBLE = -1e305
# Two tails whose logarithms agree to this fraction have too inexact a difference.
_LEAST_LOG_RATIO = 1e-5
# Simpson's rule is good to 1e-4 if the density at its ends is within this many nats of
# that in the middle, and if the two differences cancel to a tenth of that.
_MAX_CHANGE_IN_CELL = 0.2


def conditional_distribution(
    mixture: Mixture, X: Array, column: int, n_jobs: int | None
) -> ConditionalDistribution:
    """Return the distribution of a column given each row's other observed values.

    The spike is one more component, whose posterior probability is nearly 1 if the
    context has its values, and otherwise 0.
    """
    terms = _as_terms(mixture, _condition(mixture, X, column, n_jobs))
    if spike := mixture.spike:
        context, log_odds = np.array(X, float), np.full(len(X), _LOG_IMPOSSIBLE)
        context[:, column] = np.nan
        near = spike.rows_within(context, 40)
        # The components' scores count every observed column, as the spike's do.
        log_main = mixture.log_density_without_spike(context[near])
        log_odds[near] = spike.log_density(context[near]) - log_main
        terms = _with_spike(terms, spike, column, log_odds + logit(spike.weight))
    return ConditionalDistribution(terms, n_jobs)


@dataclass(frozen=True, eq=False)
class SmoothHistogram:
    """A Gaussian for each bin of a histogram, and their ``weight`` within a mixture."""

    locations: Array
    scales: Array
    shares: Array
    weight: float = 1.0

    def terms(self, n_rows: int) -> Terms:
        """Return the same terms for each row."""
        fields = np.log(self.weight * self.shares), self.locations, self.scales
        return GaussianTerms(*(np.broadcast_to(f, (n_rows, len(f))) for f in fields))


@dataclass(frozen=True, eq=False)
class ConditionalModel:
    """The ratio of a mixture's density to the marginal density of the context.

    Parameters
    ----------
    joint : Mixture
        Column 0 enters only one of its standardized axes, the last within its rank.
        That axis is the column's residual, and those before it are the context's.
    bin_width : float
        If it isn't zero, a score is that of the mean density in a cell of this width.
    histogram : SmoothHistogram or None
        A distribution of column 0 that ignores the context, and is mixed in.
    spikes : sequence of Spike
        Empty if column 0 has no spike. Otherwise its spike where the context isn't
        flat, and where it is. The two differ only in their weight.
    """

    joint: Mixture
    bin_width: float
    histogram: SmoothHistogram | None = None
    spikes: Sequence[Spike] = ()

    def log_score(self, X: Array) -> Array:
        """Return the log-density of each row's first value, given its others."""
        if not np.isfinite(X).all():
            assert_all_finite(X, allow_nan=True, input_name="X")
            return np.where(np.isnan(X[:, 0]), 0, self._log_score_of_any(X))
        if not self.bin_width:
            return self._log_density_of_complete(X)
        if self._tails or self.histogram:
            return self._log_score_of_any(X)
        # The CDF of any other prior needs quadrature, which few cells are worth.
        points = X[:, 0] + self.bin_width * np.array([[0], [-0.5], [0.5]])
        middle, *ends = self.distribution(X, None).logpdf(points)
        changes = (np.array(ends) - middle).clip(-1, 1)
        sizes = np.abs([*changes, 10 * changes.sum(axis=0)]).max(axis=0)
        scores = middle + np.log((4 + np.exp(changes).sum(axis=0)) / 6)
        if (is_rough := sizes > _MAX_CHANGE_IN_CELL).any():
            scores[is_rough] = self._log_score_of_any(X[is_rough])
        return scores

    def distribution(self, X: Array, n_jobs: int | None) -> ConditionalDistribution:
        """Return the distribution of column 0 given each row's observed context."""
        if np.isfinite(X[:, 1:]).all():
            out = np.empty((5, len(X), n := len(self.joint.weights)))
            fill_blocks(out.swapaxes(0, 1), self._condition_complete, X, n_jobs, n)
            terms = _as_terms(self.joint, out, self._tails)
        else:
            terms = _as_terms(self.joint, _condition(self.joint, X, 0, n_jobs))
        if self.histogram:
            terms = _weighted(terms, np.log1p(-self.histogram.weight))
            terms.append(self.histogram.terms(len(X)))
        if self.spikes:
            spike, weights = self.spikes[0], [spike.weight for spike in self.spikes]
            log_odds = logit(weights)[has_flat_context(spike, X).astype(int)]
            terms = _with_spike(terms, spike, 0, log_odds)
        return ConditionalDistribution(terms, n_jobs)

    @cached_property
    def _tails(self) -> StudentTails | None:
        df = self.joint.df
        return None if df is None else StudentTails(df + self.joint.rank - 1)

    @cached_property
    def _scales(self) -> Array:
        """The residuals' scales given ``z = 1``, of shape (n_components, 1)."""
        return 1 / self.joint.inverse_roots[:, self.joint.rank - 1, :1]

    @cached_property
    def _log_jacobians(self) -> Array:
        """Those of the contexts, which lack the residuals' factor."""
        return self.joint.log_jacobians[:, None] + np.log(self._scales)

    @cached_property
    def _context_map(self) -> tuple[Array, Array]:
        """One affine map that standardizes a context for all components.

        It applies to the context less the first location. The sampling and the decoding
        of an image make thousands of calls with few rows, so it is prepared once.
        """
        locations = self.joint.locations[:, 1:, None]
        matrices = self.joint.inverse_roots[:, : self.joint.rank, 1:]
        shifts = matrices @ (locations[0] - locations)
        return np.concatenate(matrices), np.concatenate(shifts)

    def _log_score_of_any(self, X: Array) -> Array:
        distribution = self.distribution(X, None)
        if self.bin_width:
            return log_convolved_density(distribution, X[:, 0], self.bin_width)
        return distribution.logpdf(X[:, 0])

    def _condition_complete(self, X: Array) -> Array:
        """Return the five numbers, with shape (n_rows, 5, n_components)."""
        joint, d, scales = self.joint, self.joint.rank - 1, self._scales
        matrix, shifts = self._context_map
        Y = matrix @ (X[:, 1:] - joint.locations[0, 1:]).T + shifts
        Y = Y.reshape(len(scales), d + 1, len(X))
        out = np.empty((5, len(scales), len(X)))
        out[1] = joint.locations[:, :1] - scales * Y[:, -1]
        out[2], out[3], out[4] = scales, np.minimum(squared_norms(Y[:, :-1]), 1e300), d
        out[0] = _log_posterior(joint, out[3], d, self._log_jacobians)
        return out.transpose(2, 0, 1)

    def _log_density_of_complete(self, X: Array) -> Array:
        joint, d = self.joint, self.joint.rank
        context_r2, joint_r2 = np.empty((2, len(joint.weights), len(X)))
        for k, location in enumerate(joint.locations):
            Y = standardize(X, location, joint.inverse_roots[k, :d])
            joint_r2[k] = squared_norms(Y[:-1], context_r2[k]) + Y[-1] ** 2
        log_density = joint.log_marginal(joint_r2, d, joint.log_jacobians[:, None])
        log_density -= joint.log_marginal(context_r2, d - 1, self._log_jacobians)
        for is_flat, spike in enumerate(self.spikes):
            chosen = has_flat_context(spike, X) == is_flat
            log_main = log_density[chosen]
            log_density[chosen] = spike.mix_log_density(log_main, X[chosen, :1])
        return log_density


def log_convolved_density(
    distribution: ConditionalDistribution, x: Array, width: float
) -> Array:
    """Return the log of the mass of each bin around ``x``, over its width.

    The mass is a difference in the nearer tail. Where that would cancel, the density is
    nearly constant within the bin, and its value at the centre serves.
    """
    edges = x + np.array([[-width / 2], [width / 2]])
    below, above = distribution.logcdf(edges), distribution.logsf(edges)
    small, large = np.where(below[1] < above[0], below, above[::-1])
    is_resolved = large - small > _LEAST_LOG_RATIO * np.maximum(-large, 1)
    log_mass = large + np.log(-np.expm1(np.where(is_resolved, small - large, -1)))
    return np.where(is_resolved, log_mass - np.log(width), distribution.logpdf(x))


def has_flat_context(spike: Spike, X: Array) -> Array:
    """Mark the rows whose whole context has the spike's value, as in a flat image.

    Missing values are skipped, unless they are the whole context.
    """
    distances = np.abs(X[:, 1:] - spike.location)
    is_seen = (distances <= spike.width).any(axis=1) | (X.shape[1] == 1)
    return is_seen & ~(distances > spike.width).any(axis=1)


def _condition(mixture: Mixture, X: Array, column: int, n_jobs: int | None) -> Array:
    """Return the five numbers of any rows, with shape (5, n_rows, n_components)."""
    conditioner = replace(mixture.conditioner, rank=mixture.rank)
    n_components = len(mixture.weights)

    def of_block(block: Array) -> Array:
        context, out = np.array(block, float), np.empty((5, n_components, len(block)))
        context[:, column] = np.nan
        for part in conditioner(context):
            rows, d = part.group.rows, part.group.rank
            out[0][:, rows] = _log_posterior(mixture, part.r2, d, part.log_jacobians)
            out[1:3, :, rows] = part.location_and_scale(column)
            out[3][:, rows], out[4][:, rows] = np.minimum(part.r2, 1e300), d
        return out.transpose(2, 0, 1)

    out = np.empty((5, len(X), n_components))
    fill_blocks(out.swapaxes(0, 1), of_block, X, n_jobs)
    return out


def _log_posterior(mixture: Mixture, r2: Array, d: int, log_jacobians: Array) -> Array:
    """Return the logarithm of ``Mixture.posterior``, also where that underflows."""
    log_joint = mixture.log_joint(r2.copy(), d, log_jacobians)
    log_joint -= log_joint.max(axis=0)
    return log_joint - normalize_log_joint(log_joint.copy())[0]


def _as_terms(
    mixture: Mixture, numbers: Array, tails: StudentTails | None = None
) -> list[Terms]:
    """Use the closed form that a Gaussian or a Student has, or else quadrature."""

    def students(df: Array | float, numbers: Array) -> Terms:
        log_weights, locations, scales, r2, ranks = numbers
        scales = scales * np.sqrt((df + r2) / (df + ranks))
        return StudentTerms(log_weights, locations, scales, df + ranks, tails)

    def of_component(k: int) -> Terms:
        prior, own = mixture.priors[k], np.ascontiguousarray(numbers[:, :, k, None])
        if type(prior) is GaussianPrior:
            return GaussianTerms(*own[:3])
        if type(prior) is StudentPrior:
            return students(prior.df, own)
        context = own[3, :, 0], own[4, :, 0].astype(int)
        return RadialTerms(own[0], own[1], own[2], mixture.tables[k], *context)

    if mixture.df is not None:
        return [students(mixture.df, numbers)]
    return list(map(of_component, range(len(mixture.weights))))


def _with_spike(
    terms: list[Terms], spike: Spike, column: int, log_odds: Array
) -> list[Terms]:
    """Add a spike to each row's mixture, with these log-odds against the rest."""
    log_odds, ones = log_odds[:, None], np.ones((len(log_odds), 1))
    shape = spike.location[column] * ones, spike.width[column] * ones
    others = _weighted(terms, log_expit(-log_odds))
    return [*others, SpikeTerms(log_expit(log_odds), *shape)]


def _weighted(terms: list[Terms], log_factor: Array) -> list[Terms]:
    return [replace(part, log_weights=part.log_weights + log_factor) for part in terms]
