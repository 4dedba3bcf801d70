"""The distribution of one column given the others, which are called its context.

``conditional_distribution`` serves any column, and any context with missing values.
``ConditionalModel`` is a fit of column 0 alone, with a quicker route for complete rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, log_expit, logit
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
    TabulatedStudentTerms,
    Terms,
)
from ..priors import GaussianPrior, StudentPrior
from .component import Component
from .mahalanobis import squared_norms, standardize
from .mixture import Mixture
from .whitening import Whitening

# A spike that a row's context rules out keeps this log-weight, which is zero in effect.
_LOG_IMPOSSIBLE = -1e305
# Two tails whose logarithms agree to this fraction have too inexact a difference.
_LEAST_LOG_RATIO = 1e-5
# Simpson's rule is good to 1e-4 if the density at its ends is within this many nats of
# that in the middle, and if the two differences cancel to a tenth of that.
_MAX_CHANGE_IN_CELL = 0.2


def conditional_distribution(
    mixture: Mixture, rank: int, X: Array, column: int, n_jobs: int | None
) -> ConditionalDistribution:
    """Return the distribution of a column given each row's other observed values.

    The training rows vary along ``rank`` axes. The spike is one more component, whose
    posterior probability is nearly 1 if the context has its values, and otherwise 0.
    """
    terms = _component_terms(mixture, rank, X, column, n_jobs)
    if spike := mixture.spike:
        context = np.array(X, float)
        context[:, column] = np.nan
        log_odds, near = (
            np.full(len(X), _LOG_IMPOSSIBLE),
            spike.rows_within(context, 40),
        )
        # The components' scores count every observed column, as the spike's do.
        log_main = mixture.without_spike.log_density(context[near])
        log_odds[near] = spike.log_density(context[near]) - log_main
        log_odds += np.log(spike.weight) - np.log1p(-spike.weight)
        terms = _with_spike(
            terms, spike.location[column], spike.width[column], log_odds
        )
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
    whitening : Whitening
        One from ``Whitening.conditional``, whose last axis is column 0's residual.
    joint : Mixture
        The mixture in those coordinates. Each ``inverse_root`` is lower triangular, so
        the context's squared radius is the joint one without its last term.
    bin_width : float or None
        If given, a score is that of the mean density in a cell of this width.
    histogram : SmoothHistogram or None
        A distribution of column 0 that ignores the context, and is mixed in.
    spikes : sequence of Spike
        Empty if column 0 has no spike. Otherwise its spike where the context isn't
        flat, and where it is. The two differ only in their weight.
    """

    whitening: Whitening
    joint: Mixture
    bin_width: float | None
    histogram: SmoothHistogram | None = None
    spikes: Sequence[Spike] = ()

    def log_score(self, X: Array) -> Array:
        """Return the log-density of each row's first value, given its others."""
        if not np.isfinite(X).all():
            assert_all_finite(X, allow_nan=True, input_name="X")
            return np.where(np.isnan(X[:, 0]), 0, self._log_score_of_any(X))
        if not self.bin_width:
            return self._log_density_of_complete(X)
        if self._students or self.histogram:
            return self._log_score_of_any(X)
        # The CDF of any other prior needs quadrature, which few cells are worth.
        half_cell = np.eye(X.shape[1])[0] * self.bin_width / 2
        points = X, X - half_cell, X + half_cell
        middle, *ends = map(self._log_density_of_complete, points)
        changes = (np.array(ends) - middle).clip(-1, 1)
        sizes = np.maximum(
            np.abs(changes).max(axis=0), 10 * np.abs(changes.sum(axis=0))
        )
        scores = middle + np.log((4 + np.exp(changes).sum(axis=0)) / 6)
        if (is_rough := sizes > _MAX_CHANGE_IN_CELL).any():
            scores[is_rough] = self._log_score_of_any(X[is_rough])
        return scores

    def distribution(self, X: Array, n_jobs: int | None) -> ConditionalDistribution:
        """Return the distribution of column 0 given each row's observed context."""
        if self._students and np.isfinite(X[:, 1:]).all():
            terms = [self._students.terms(X[:, 1:], n_jobs)]
        else:
            terms = _component_terms(self._in_data, self.whitening.rank, X, 0, n_jobs)
        if self.histogram:
            terms = _weighted(terms, np.log1p(-self.histogram.weight))
            terms.append(self.histogram.terms(len(X)))
        if self.spikes:
            spike, weights = self.spikes[0], [spike.weight for spike in self.spikes]
            log_odds = logit(weights)[has_flat_context(spike, X).astype(int)]
            terms = _with_spike(terms, spike.location[0], spike.width[0], log_odds)
        return ConditionalDistribution(terms, n_jobs)

    @cached_property
    def _context(self) -> Mixture | None:
        axes = np.arange(self.whitening.rank - 1)
        return self.joint.marginal(axes) if len(axes) else None

    @cached_property
    def _in_data(self) -> Mixture:
        return self.whitening.to_data_coordinates(self.joint)

    @cached_property
    def _students(self) -> "_StudentExperts | None":
        if all(type(c.prior) is StudentPrior for c in self.joint.components):
            return _StudentExperts(self.whitening, self.joint)
        return None

    def _log_score_of_any(self, X: Array) -> Array:
        distribution = self.distribution(X, None)
        if self.bin_width:
            return log_convolved_density(distribution, X[:, 0], self.bin_width)
        return distribution.logpdf(X[:, 0])

    def _log_density_of_complete(self, X: Array) -> Array:
        rows = self.whitening(X)
        context_r2, joint_r2 = np.empty((2, len(self.joint.components), len(X)))
        for k, component in enumerate(self.joint.components):
            Y = standardize(rows, component.location, component.inverse_root)
            context_r2[k] = squared_norms(Y[:-1])
            joint_r2[k] = context_r2[k] + Y[-1] ** 2
        log_density, _ = self.joint.log_density_and_posterior(joint_r2)
        log_density += np.log(self.whitening.matrix[-1, 0])  # This is the Jacobian.
        if self._context:
            log_density -= self._context.log_density_and_posterior(context_r2)[0]
        for is_flat, spike in enumerate(self.spikes):
            chosen = has_flat_context(spike, X) == is_flat
            log_main = log_density[chosen]
            log_density[chosen] = spike.mix_log_density(log_main, X[chosen, :1])
        return log_density


class _StudentExperts:
    """Conditions all components of a Student mixture at once, on complete contexts.

    The sampling and the decoding of an image make thousands of calls with few rows.
    """

    def __init__(self, whitening: Whitening, joint: Mixture) -> None:
        affine = joint.affine
        matrices = affine[:, :, :-1] @ whitening.matrix
        self.origin, self.jacobians = whitening.origin, matrices[:, -1, 0]
        self.matrix = matrices[:, :, 1:].reshape(len(affine) * whitening.rank, -1)
        self.shifts = affine[:, :, -1:]
        self.df = np.array([vars(c.prior)["df"] for c in joint.components])
        self.n = self.df + whitening.rank - 1
        self.log_factors = np.log(joint.weights / self.jacobians)
        self.log_factors += joint.log_jacobians
        self.log_factors += gammaln(self.n / 2) - gammaln(self.df / 2)
        self.log_factors += self.df / 2 * np.log(self.df)
        self.tails = StudentTails(self.n)

    def terms(self, contexts: Array, n_jobs: int | None) -> Terms:
        """Return each row's mixture for column 0."""
        out = np.empty((3, len(contexts), len(self.df)))
        fill_blocks(out.swapaxes(0, 1), self._condition, contexts, n_jobs, len(self.df))
        df = np.broadcast_to(self.n, out.shape[1:])
        return TabulatedStudentTerms(out[0], out[1], out[2], df, self.tails)

    def _condition(self, contexts: Array) -> Array:
        """Return log-weights, locations and scales, as (n_rows, 3, n_components)."""
        Y = self.matrix @ (contexts - self.origin[1:]).T
        Y = Y.reshape(*self.shifts.shape[:2], len(contexts))
        Y += self.shifts
        r2 = np.minimum(np.einsum("kij,kij->kj", Y[:, :-1], Y[:, :-1]), 1e300)
        s, n, jacobians = (
            self.df[:, None] + r2,
            self.n[:, None],
            self.jacobians[:, None],
        )
        log_weights = self.log_factors[:, None] - n / 2 * np.log(s)
        log_weights -= normalize_log_joint(log_weights.copy())[0]
        locations = self.origin[0] - Y[:, -1] / jacobians
        scales = np.sqrt(s / n) / jacobians
        return np.array([log_weights, locations, scales]).transpose(2, 0, 1)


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


def _component_terms(
    mixture: Mixture, rank: int, X: Array, column: int, n_jobs: int | None
) -> list[Terms]:
    """Condition each component on the rows' contexts, and weigh it by Bayes' rule."""
    conditioner, n_components = mixture.conditioner(rank), len(mixture.weights)

    def condition(block: Array) -> Array:
        context, out = np.array(block, float), np.empty((5, n_components, len(block)))
        context[:, column] = np.nan
        for part in conditioner(context):
            rows, d = part.group.rows, part.group.rank
            log_joint = mixture.log_joint(part.r2.copy(), d, part.log_jacobians)
            log_joint -= log_joint.max(axis=0)
            out[0][:, rows] = log_joint - normalize_log_joint(log_joint.copy())[0]
            out[1:3, :, rows] = part.location_and_scale(column)
            out[3][:, rows], out[4][:, rows] = np.minimum(part.r2, 1e300), d
        return out.T

    out = fill_blocks(np.empty((len(X), n_components, 5)), condition, X, n_jobs)
    return [
        _terms_of(component, *np.ascontiguousarray(out[:, k].T)[:, :, None])
        for k, component in enumerate(mixture.components)
    ]


def _terms_of(
    component: Component,
    log_weights: Array,
    locations: Array,
    scales: Array,
    r2: Array,
    ranks: Array,
) -> Terms:
    """Use the closed form that a Gaussian or a Student has, or else quadrature."""
    prior = component.prior
    if type(prior) is GaussianPrior:
        return GaussianTerms(log_weights, locations, scales)
    if type(prior) is StudentPrior:
        df = prior.df + ranks
        scales = scales * np.sqrt((prior.df + r2) / df)
        return StudentTerms(log_weights, locations, scales, df)
    radial = component.table, component.log_radial, r2[:, 0], ranks[:, 0].astype(int)
    return RadialTerms(log_weights, locations, scales, *radial)


def _with_spike(
    terms: list[Terms], location: float, width: float, log_odds: Array
) -> list[Terms]:
    """Add a spike to each row's mixture, with these log-odds against the rest."""
    log_odds = log_odds[:, None]
    ones = np.ones_like(log_odds)
    spike = SpikeTerms(log_expit(log_odds), location * ones, width * ones)
    return [*_weighted(terms, log_expit(-log_odds)), spike]


def _weighted(terms: list[Terms], log_factor: Array) -> list[Terms]:
    return [replace(part, log_weights=part.log_weights + log_factor) for part in terms]
