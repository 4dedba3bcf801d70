"""Maximum likelihood for column 0 given the other columns, by L-BFGS.

The conditional likelihood has no closed-form M-step, so it is maximized directly, from
the joint fit. It barely depends on the parameters of the context's own distribution.
A weak ridge penalty toward the joint fit keeps those determined.

That log-likelihood is the joint one less the context's. By Fisher's identity, the
gradient of each is the expected gradient of its complete-data log-likelihood. So the
gradient is the difference of two E-steps.

In working coordinates, the last axis is column 0's residual from a linear regression on
the context, and the other axes are the whitened context.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import softmax

from ...._stats.spike import Spike
from ...._utils.parallel import progress
from ...._utils.types import Array
from ...model.conditional import has_flat_context
from ...model.mixture import Mixture
from ..e_step import EStep, Statistics
from ..em import FitState
from ..rows import TrainingRows
from ..settings import EMSettings

# The ridge weighs as much as a few rows per column, so it matters only in small fits.
_RIDGE_PER_COLUMN = 3.0
# Convergence is judged over this many iterations, since a single one may gain nothing.
_CONVERGENCE_WINDOW = 5
# These bounds on the changes only keep a line search from overflowing.
_MAX_MATRIX_CHANGE, _MAX_SHIFT, _MAX_LOG_WEIGHT_CHANGE = 8, 30, 30
# Each evaluation in a line search reads all the rows, so only a few are allowed.
_LBFGS_OPTIONS = {"ftol": 0, "gtol": 1e-6, "maxcor": 20, "maxls": 8}


def maximize_conditional_likelihood(
    rows: TrainingRows, start: Mixture, settings: EMSettings
) -> FitState:
    """Optimize until the mean gain per iteration falls below ``tol``.

    A line search that finds no gain also counts as convergence. It happens near the
    optimum, where the gains are as small as the errors of the interpolation tables.
    """
    objective = ConditionalObjective(rows, start, settings)
    losses: list[float] = []
    progress_bar = iter(progress(range(settings.max_iter), settings.verbose))

    def has_converged() -> bool:
        n = _CONVERGENCE_WINDOW
        return len(losses) > n and losses[-1 - n] - losses[-1] < n * settings.tol

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        next(progress_bar)
        losses.append(intermediate_result.fun)
        if has_converged():
            raise StopIteration

    result = minimize(
        objective.loss_and_gradient,
        np.zeros(objective.scales.size),
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds(),
        callback=after_iteration,
        options=_LBFGS_OPTIONS | {"maxiter": settings.max_iter},
    )
    converged = has_converged() or result.nit < settings.max_iter
    mixture = objective.mixture_at(result.x)
    return FitState(mixture, -result.fun, None, max(result.nit, 1), converged)


def fit_spike_weights(spike: Spike, rows: TrainingRows) -> list[Spike]:
    """Return two copies of column 0's spike, which differ in their weight.

    The second is for rows whose whole context has the spike's value too, as in a flat
    region of an image, and the first is for all other rows.
    Each weight is a proportion, shrunk toward the overall one by a pseudo-observation.
    """

    def count(X: Array, weights: Array) -> Array:
        is_flat, members = has_flat_context(spike, X), spike.rows_within(X, 1)
        in_spike = np.bincount(is_flat[members], weights[members], 2)
        return np.array([in_spike, np.bincount(is_flat, weights, 2)])

    in_spike, total = rows.sum(count)
    return [replace(spike, weight=w) for w in (in_spike + spike.weight) / (total + 1)]


class _Changes(NamedTuple):
    """The changes from the joint fit. Each array has a row for each component.

    The standardized rows ``y`` become ``A (y - shift)``. ``matrices`` holds the lower
    triangle of ``A``, with logarithms on the diagonal. ``log_weights`` is added to the
    log of the mixing weight, and ``priors`` to the prior's unconstrained parameters.
    """

    matrices: Array
    shifts: Array
    log_weights: Array
    priors: Array


class ConditionalObjective:
    """The penalized negative conditional log-likelihood per row.

    Its argument ``x`` is the ``_Changes``, side by side, divided by ``scales`` and
    flattened. The scales are a diagonal preconditioner. ``start`` is the joint fit,
    which ``Mixture.marginal`` of all its columns refactors with triangular roots.
    """

    def __init__(self, rows: TrainingRows, start: Mixture, em: EMSettings) -> None:
        d = start.n_features
        self._rows, self._start = rows, start.marginal(np.arange(d))
        # Only the residual has a rounding error.
        rounding = np.diag(np.eye(d)[-1] * em.rounding[-1, -1])
        self._em = replace(em.in_double_precision(), rounding=rounding)
        self._ridge, self._lower = _RIDGE_PER_COLUMN * d, np.tril_indices(d)
        self._coordinates = np.array(list(map(em.prior.to_unconstrained, start.priors)))
        self.scales = self._preconditioner()
        self._contexts = rows.without_last_axis()

    def bounds(self) -> Array:
        """Return the least and the greatest value of each entry of ``x``."""
        matrix = np.full(len(self._lower[0]), _MAX_MATRIX_CHANGE)
        shift = np.full(self._start.n_features, _MAX_SHIFT * self._em.learns_location)
        limits = np.outer([-1, 1], np.r_[matrix, shift, _MAX_LOG_WEIGHT_CHANGE])
        bounds = [
            np.c_[limits, self._em.prior.unconstrained_bounds(prior) - coordinates]
            for prior, coordinates in zip(
                self._start.priors, self._coordinates, strict=True
            )
        ]
        return (np.hstack(bounds) / self.scales.ravel()).T

    def mixture_at(self, x: Array) -> Mixture:
        """Return the mixture that ``x`` stands for."""
        old, changes = self._start, self._unpack(x)
        coordinates = self._coordinates + changes.priors
        return Mixture(
            softmax(np.log(old.weights) + changes.log_weights[:, 0]),
            old.locations + np.vecdot(old.roots, changes.shifts[:, None]),
            self._matrices(changes) @ old.inverse_roots,
            list(map(self._em.prior.from_unconstrained, old.priors, coordinates)),
        )

    def loss_and_gradient(self, x: Array) -> tuple[float, Array]:
        """Subtract the context's E-step from the joint one, and apply the chain rule.

        If the standardized rows ``y`` became ``A y + b``, an E-step's gradient in
        ``[A, b]`` would be ``[n I, 0]`` less its moment.
        """
        mixture, learner = self.mixture_at(x), self._em.learner
        joint, context = self._e_steps(mixture)
        d, diagonal = mixture.n_features, np.arange(mixture.n_features)
        counts = joint.counts - context.counts
        relative = (context.moments - joint.moments)[:, :d]
        relative[:, diagonal, diagonal] += counts[:, None]
        rounding = self._em.rounding[-1, -1] * mixture.inverse_roots[:, -1, -1] ** 2
        relative[:, -1, d - 1] -= rounding * joint.weights
        A = self._matrices(self._unpack(x))
        by_matrix = np.linalg.solve(A, relative[:, :, :d].mT).mT
        by_matrix[:, diagonal, diagonal] *= A[:, diagonal, diagonal]
        by_prior = learner.gradient(joint.radii, mixture.priors)
        if context.radii.bins:
            by_prior -= learner.gradient(context.radii, mixture.priors)
        gradient = _Changes(
            matrices=by_matrix[:, *self._lower],
            shifts=-(relative[:, None, :, d] @ A)[:, 0],
            # The E-step skips an empty context, whose posterior is the mixing weights.
            log_weights=(counts - counts.sum() * mixture.weights)[:, None],
            priors=by_prior,
        )
        changes, n_rows = x * self.scales.ravel(), self._rows.total_weight
        loss = self._ridge / 2 * changes @ changes
        loss -= joint.log_likelihood - context.log_likelihood
        gradient_of_loss = self._ridge * changes - np.hstack(gradient).ravel()
        return loss / n_rows, gradient_of_loss * self.scales.ravel() / n_rows

    def _e_steps(self, mixture: Mixture) -> tuple[Statistics, Statistics]:
        """Return the statistics of the whole rows, and those with column 0 missing."""
        d, rows = mixture.n_features, self._rows
        radial = self._em.learner.radial(mixture.priors)
        joint = EStep(mixture, self._em, radial=radial)(rows)
        if rows.incomplete is not None:
            em = replace(self._em, rounding=np.zeros((d, d)))
            return joint, EStep(mixture, em, radial=radial)(self._contexts)
        em = replace(self._em, rounding=np.zeros((d - 1, d - 1)))
        parameters = mixture.locations[:, :-1], mixture.inverse_roots[:, :-1, :-1]
        marginal = Mixture(mixture.weights, *parameters, mixture.priors)
        context = EStep(marginal, em, radial=radial)(self._contexts)
        # The residual is then independent of the rest, and has its own variance of 1.
        moments = np.insert(np.insert(context.moments, -1, 0, axis=1), -1, 0, axis=2)
        moments[:, d - 1, d - 1] = context.counts
        return joint, replace(context, moments=moments)

    def _unpack(self, x: Array) -> _Changes:
        ends = np.cumsum([len(self._lower[0]), self._start.n_features, 1])
        return _Changes(*np.split(x.reshape(self.scales.shape) * self.scales, ends, 1))

    def _matrices(self, changes: _Changes) -> Array:
        A = np.zeros(self._start.inverse_roots.shape)
        A[:, *self._lower] = changes.matrices
        diagonals = np.einsum("kii->ki", A)
        np.exp(diagonals, out=diagonals)
        return A

    def _preconditioner(self) -> Array:
        """Return ``1 / sqrt(curvature)`` for each component and parameter.

        The curvatures per row are rules of thumb, and a poor one costs iterations but
        no accuracy. The residual's parameters get 1, as in a Gaussian regression. The
        context's get ``2 / d**2``, since they act only through the multiplier, and 0.03
        more in a mixture, where they also select the component. The mixing weight gets
        0.05, and the prior's parameters share another 0.05.
        """
        n, d = self._start.locations.shape
        of_axes = np.r_[np.full(d - 1, 2 / d**2 + 0.03 * (n > 1)), 1]
        shared = np.tile(np.r_[of_axes[self._lower[0]], of_axes, 0.05], (n, 1))
        shares = np.exp(self._coordinates)
        curvatures = np.c_[shared, 0.05 * shares / shares.sum(axis=1, keepdims=True)]
        of_ridge = self._ridge / self._rows.total_weight
        return (self._start.weights[:, None] * curvatures + of_ridge) ** -0.5
