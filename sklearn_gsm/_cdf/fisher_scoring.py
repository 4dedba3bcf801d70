"""Fisher scoring with Levenberg-Marquardt damping, from several starts per network.

Fisher scoring is Newton's method with the Fisher information in place of the Hessian
(Osborne, 1992); here it has its Gauss-Newton form. A network's information is nearly
singular, so a multiple of the identity is added to it (Levenberg, 1944;
Marquardt, 1963). The objective has long, curved valleys, which a straight step soon
leaves. So each step is bent to follow the valley, by the geodesic acceleration of
Transtrum and Sethna (2012).

The objective of a network, in nats per row, is::

    loss(theta) + (_PRIOR_PRECISION / 2 * |theta - start|**2 + penalty) / n_rows

Ballé et al. (2018) minimize the loss alone, by stochastic gradient descent. The
networks are small, so those of many columns are stacked and take their steps together.

References
----------
K. Levenberg, "A method for the solution of certain non-linear problems in least
squares", Quarterly of Applied Mathematics 2(2), 1944.

D. W. Marquardt, "An algorithm for least-squares estimation of nonlinear parameters",
Journal of the Society for Industrial and Applied Mathematics 11(2), 1963.

M. R. Osborne, "Fisher's method of scoring", International Statistical Review 60(1),
1992.

N. N. Schraudolph, "Fast curvature matrix-vector products for second-order gradient
descent", Neural Computation 14(7), 2002.

M. K. Transtrum and J. P. Sethna, "Improvements to the Levenberg-Marquardt algorithm for
nonlinear least-squares minimization", arXiv:1201.5885, 2012.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from .._utils.types import Array
from .column import Component
from .likelihood import Bins, Linearization, negative_log_likelihood
from .network import logit_cdf, unpack

# A weak Gaussian prior around the start keeps short columns from being overfitted.
_PRIOR_PRECISION = 0.4
# Convergence is judged over several steps, because a discarded step gains nothing.
_STEPS_PER_CHECK = 4
# A candidate that would need this many checks to catch up with the best is dropped.
_MAX_CHECKS_BEHIND = 30
# A step is tried at these lengths. The best one multiplies the damping by its factor,
# and the length 0 discards the step. These rules of thumb needed the fewest steps.
_LENGTHS, _DAMPING_FACTORS = np.array([0, 1, 0.5]), np.array([10, 0.25, 2])
# The damping starts at this over the number of rows. A short column thus takes cautious
# first steps, which lead to a smoother optimum. The floor lets it grow back quickly.
_INITIAL_DAMPING, _MIN_DAMPING = 15, 1e-9
# Networks take their steps in groups with about this many parameters in all, so that
# their arrays stay in the processor's cache.
_PARAMETERS_PER_GROUP = 928


class Settings(NamedTuple):
    """The estimator's validated parameters.

    ``is_adaptive`` is true for ``filters="auto"``, which lets a column have several
    networks, and each side of a network its own kind of tail.
    """

    filters: Sequence[int]
    is_adaptive: bool
    tails: str
    tol: float
    max_iter: int


class Candidate(NamedTuple):
    """One start of the multi-start fit of a network.

    ``component`` lacks only its layers, whose free parameters begin at ``start``.
    The edges of ``bins`` are inputs to the network, and the bins hold ``n_rows`` rows.
    ``penalty``, in nats over all rows, counts against the candidate in the comparison.
    """

    component: Component
    bins: Bins
    n_rows: float
    start: Array
    penalty: float


class ComponentFit(NamedTuple):
    """A network's best candidate, whether it converged, and the most steps any took."""

    component: Component
    n_iter: int
    converged: bool


def fit_multi_start(
    networks: list[list[Candidate]], settings: Settings
) -> list[ComponentFit]:
    """Fit the candidates of each network, and return the one with the least objective.

    All candidates must have equally many bins. A candidate stops when its gain over
    ``_STEPS_PER_CHECK`` steps is at most one of these:

    - ``tol`` nats per row;
    - 0.1 nats over all rows, which is well within the likelihood's sampling error;
    - so little of its distance from the network's best that it is unlikely to overtake.
    """
    candidates = [candidate for starts in networks for candidate in starts]
    scoring = FisherScoring(candidates, settings.filters)
    sizes = [len(starts) for starts in networks]
    offsets = np.cumsum([0, *sizes])
    min_gain = np.maximum(settings.tol, 0.1 / scoring.n_rows)
    group_size = ceil(_PARAMETERS_PER_GROUP / scoring.theta.shape[1])
    active = np.arange(len(candidates))
    n_iter = np.zeros(len(candidates), int)
    while len(active) and n_iter.max() < settings.max_iter:
        previous = scoring.objective.copy()
        n_steps = min(_STEPS_PER_CHECK, settings.max_iter - n_iter.max())
        for group in np.array_split(active, ceil(len(active) / group_size)):
            for _ in range(n_steps):
                scoring.step(group)
        n_iter[active] += n_steps
        if n_steps == _STEPS_PER_CHECK:
            least = np.minimum.reduceat(scoring.objective, offsets[:-1])
            distance = scoring.objective - np.repeat(least, sizes)
            gain = previous - scoring.objective
            active = np.flatnonzero(
                gain > np.maximum(min_gain, distance / _MAX_CHECKS_BEHIND)
            )

    fits = []
    for first, stop in pairwise(offsets):
        best = first + scoring.objective[first:stop].argmin()
        layers = unpack(scoring.theta[best], settings.filters)
        fitted = replace(candidates[best].component, layers=layers)
        most_steps = int(n_iter[first:stop].max())
        fits.append(ComponentFit(fitted, most_steps, converged=best not in active))
    return fits


class FisherScoring:
    """The current state of a batch of networks, each with its own damping.

    Every array has a leading axis over the networks. ``objective`` includes the prior.
    """

    def __init__(self, candidates: Sequence[Candidate], filters: Sequence[int]) -> None:
        self.filters = filters
        self.bins = candidates[0].bins
        self.edges = np.array([c.bins.edges for c in candidates])
        self.proportions = np.array([c.bins.proportions for c in candidates])
        self.n_rows = np.array([c.n_rows for c in candidates])
        self.penalties = np.array([c.penalty for c in candidates]) / self.n_rows
        self.starts = np.array([c.start for c in candidates])
        self.theta = self.starts.copy()
        self.damping = _INITIAL_DAMPING / self.n_rows
        self.objective = self._objective(self.theta, np.arange(len(candidates)))

    def step(self, group: Array) -> None:
        """Move the networks with the indices ``group`` to the best of ``_LENGTHS``."""
        velocity, bend = self._path(group)
        t = _LENGTHS[:, None, None]
        trials = self.theta[group] + t * velocity + t**2 * bend
        objectives = self._objective(trials[1:], group)
        objectives = np.vstack([self.objective[group], objectives])
        best, each = np.nanargmin(objectives, axis=0), np.arange(len(group))
        self.theta[group] = trials[best, each]
        self.objective[group] = objectives[best, each]
        damping = self.damping[group] * _DAMPING_FACTORS[best]
        self.damping[group] = np.maximum(damping, _MIN_DAMPING)

    def _path(self, group: Array) -> tuple[Array, Array]:
        """Return the terms of the step ``t * velocity + t**2 * bend``.

        The velocity solves ``(curvature + (prior + damping) * I) v = -gradient``.
        Outliers can make the curvature so large that those additions are lost to
        rounding, so the diagonal is also raised by a relative 1e-12. The velocity is
        shortened until no parameter moves by more than 2, because the softplus and the
        tanh are far from linear over such a range. The bend cancels the logits'
        quadratic term along the velocity, and may be no longer than the velocity.
        """
        theta, prior = self.theta[group], _PRIOR_PRECISION / self.n_rows[group, None]
        local = Linearization(theta, self.filters, self._bins(group))
        diagonal = np.einsum("nii->ni", local.curvature)  # This is a writable view.
        diagonal += prior + self.damping[group, None]
        diagonal *= 1 + 1e-12
        # NumPy can't reuse a factorization, and SciPy's cho_solve is slow to call.
        in_place = {"lower": True, "overwrite_a": True, "clean": False}
        factors = [dpotrf(matrix.T, **in_place)[0] for matrix in local.curvature]

        def solve(vectors: Array) -> Array:
            pairs = zip(factors, vectors, strict=True)
            return np.array([dpotrs(*pair, lower=True)[0] for pair in pairs])

        velocity = -solve(local.gradient + prior * (theta - self.starts[group]))
        velocity /= np.maximum(np.abs(velocity).max(axis=1, keepdims=True) / 2, 1)
        bend = -solve(local.second_order_gradient(velocity))
        limit, length = np.linalg.norm([velocity, bend], axis=-1, keepdims=True)
        return velocity, bend * limit / np.maximum(length, limit + 1e-300)

    def _bins(self, group: Array) -> Bins:
        edges, proportions = self.edges[group], self.proportions[group]
        return self.bins._replace(edges=edges, proportions=proportions)

    def _objective(self, theta: Array, group: Array) -> Array:
        """Compute the objective of ``group`` at ``theta``, which may have more axes."""
        bins = self._bins(group)
        logits = logit_cdf(unpack(theta, self.filters), bins.edges)
        prior = _PRIOR_PRECISION / 2 * ((theta - self.starts[group]) ** 2).sum(axis=-1)
        penalty = prior / self.n_rows[group] + self.penalties[group]
        return negative_log_likelihood(logits, bins) + penalty
