"""The M-step: new parameters for all components, from the statistics of the E-step.

A scatter ``Q = s S``, with ``det S = 1``, has the *size* ``s`` and the *shape* ``S``.

The mixing weights are the components' proportions of the rows. A location is the
weighted mean of the rows, and a scatter has the shape of their weighted covariance.
Both are worked out in each component's standardized coordinates, where the present
location is zero and the present scatter is the identity.

Plain EM is slow to converge in the prior and in the scatter's size. The likelihood
depends on those two only through the radii, so it is maximized directly on their
histogram, as in the ECME algorithm (Liu and Rubin, 1994). For a fixed Student, dividing
by the sum of the EM weights does as well (Kent, Tyler and Vardi, 1994).

The step is returned as an object, so that ``run_em`` can take it at several lengths.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._stats.inverses import invert_lower
from ..._utils.types import Array
from ..model.mixture import Mixture
from ..priors import Prior
from .e_step import Statistics
from .settings import EMSettings

# Every component gets this many rows that agree with it, so an empty one stays put.
_LEAST_COUNT = 1e-9
# This fraction of a trace is above the rounding error of an eigenvalue in float32. It
# is added in standardized coordinates, so it doesn't move the point that EM tends to.
_JITTER = 1e-6


def shrinkage_penalty(mixture: Mixture, settings: EMSettings) -> float:
    """Return the penalty, in nats, that the pseudo-observations correspond to.

    For each it is ``d / 2`` times the log of the ratio of the arithmetic to the
    geometric mean of the eigenvalues of ``Q^-1 T``, up to a constant. That is least for
    any multiple of the target ``T``, so only the shapes are penalized.
    """
    if not settings.n_pseudo:
        return 0.0
    d, traces = (
        mixture.n_features,
        sums_of_squares(mixture.inverse_roots @ settings.target),
    )
    return (
        settings.n_pseudo * (d / 2 * np.log(traces / d) - mixture.log_jacobians).sum()
    )


class Step(NamedTuple):
    """A change of the parameters, in each component's standardized coordinates.

    ``shapes`` has lower triangular roots with the determinant 1, and with logarithms on
    the diagonal. So zero is no change, and any multiple of a step is a valid one.
    """

    locations: Array
    shapes: Array
    log_weights: Array

    def plus(self, other: "Step", factor: float) -> "Step":
        """Add a multiple of another step. A shape or a weight gains at most 1."""
        norms = factor * np.sqrt(sums_of_squares(other.shapes))
        return Step(
            self.locations + factor * other.locations,
            self.shapes + other.shapes * (factor / np.maximum(norms, 1))[:, None, None],
            self.log_weights + (factor * other.log_weights).clip(-1, 1),
        )


class MStep:
    """The update of a whole mixture. Every array has the components on its first axis.

    The mixture's roots must be lower triangular, and they stay so.

    With ``is_new_prior``, the components' present priors are of another family than
    that of ``settings``, so their fit starts afresh.
    """

    def __init__(
        self,
        mixture: Mixture,
        statistics: Statistics,
        settings: EMSettings,
        is_new_prior: bool = False,
    ) -> None:
        self._mixture, self._radii, self._settings = mixture, statistics.radii, settings
        self._old_priors = None if is_new_prior else mixture.priors
        A, d = mixture.inverse_roots, mixture.n_features
        self._counts = statistics.counts + _LEAST_COUNT
        self._weights = statistics.weights + _LEAST_COUNT
        self._log_change = np.log(self._counts / self._counts.sum() / mixture.weights)
        moments = statistics.moments + _LEAST_COUNT * np.eye(d + 1)
        rounding = A @ settings.rounding @ A.mT * statistics.weights[:, None, None]
        self._squares, self._totals = moments[:, :d, :d] + rounding, moments[:, d:, d:]
        self._means = settings.learns_location * moments[:, :d, d:] / self._totals
        self._scatters = self._squares - self._totals * self._means * self._means.mT
        self._traces = self._squares.trace(axis1=1, axis2=2)

    @cached_property
    def inner_r2(self) -> Array | None:
        """Each component's squared inner radius, once its scatter has the new size."""
        log_scales = self._prior_fit[1]
        if log_scales is None or self._settings.learner.has_bounded_weights:
            return None
        return self._radii.inner_r2() * np.exp(-log_scales)

    @cached_property
    def step(self) -> Step:
        """The change that plain EM makes."""
        return Step(
            self._means[:, :, 0], self._shapes(self._scatters), self._log_change
        )

    def expected_gain(self) -> float:
        """Return what ``step`` adds to the complete-data log-likelihood, per row.

        The terms are of second order in the step. The priors and the scatters' sizes
        have none, since their update goes straight to its maximum.
        """
        shifts, shapes, log_change = self.step
        diagonals = np.einsum("kii->ki", shapes)
        of_shapes = sums_of_squares(shapes) + np.vecdot(diagonals, diagonals)
        of_locations = self._totals[:, 0, 0] @ np.vecdot(shifts, shifts)
        total = of_locations + self._counts @ (of_shapes + log_change**2)
        return float(total / (2 * self._counts.sum()))

    def step_in_place(self) -> Step:
        """Return the change that plain EM makes if the locations don't move."""
        locations = np.zeros_like(self.step.locations)
        return Step(locations, self._shapes(self._squares), self._log_change)

    def take(self, step: Step | None = None, fit_prior: bool = True) -> Mixture:
        """Return the mixture after a step, which by default is that of plain EM.

        The size of a scatter sets the sum of ``w r2``, where ``w`` is as in the E-step.
        """
        old, (shifts, shapes, log_change) = self._mixture, step or self.step
        priors, log_scales = self._prior_fit if fit_prior else (old.priors, None)
        if log_scales is not None:
            wanted = self._traces * np.exp(-log_scales)
        else:
            wanted = old.n_features * (self._weights if fit_prior else self._counts)
        change = shapes.copy()
        diagonals = np.einsum("kii->ki", change)
        np.exp(diagonals, out=diagonals)
        inverse = invert_lower(change)
        scatters = self._scatters if shifts.any() else self._squares
        sums = np.vecdot(inverse @ scatters, inverse).sum(axis=1)
        sums += _JITTER**2 * self._traces * sums_of_squares(inverse)
        sizes = np.sqrt(sums / wanted)[:, None, None]
        locations = old.locations + np.vecdot(old.roots, shifts[:, None])
        weights = old.weights * np.exp(log_change)
        roots = old.roots @ change * sizes, inverse @ old.inverse_roots / sizes
        return Mixture.from_triangular(
            weights / weights.sum(), locations, *roots, priors
        )

    @cached_property
    def _prior_fit(self) -> tuple[Sequence[Prior], Array | None]:
        """The new priors, and the logs of any factors on the scatters' sizes."""
        learner = self._settings.learner
        if not learner.needs_radii:
            return [learner.specification] * len(self._counts), None
        # The priors' error must be well below the gain at which EM stops.
        return learner.fit(self._radii, self._old_priors, self._settings.tol / 10)

    def _shapes(self, scatters: Array) -> Array:
        """Add the pseudo-observations, and return the shapes as a ``Step`` has them."""
        settings, jitter = self._settings, _JITTER * self._traces[:, None, None]
        scatters = scatters + jitter * np.eye(scatters.shape[1])
        if settings.n_pseudo:
            roots = self._mixture.inverse_roots @ settings.target
            traces = scatters.trace(axis1=1, axis2=2) / sums_of_squares(roots)
            ratios = settings.n_pseudo / self._counts * traces
            scatters += roots @ roots.mT * ratios[:, None, None]
        roots = np.linalg.cholesky(scatters)
        diagonals = np.einsum("kii->ki", roots)
        roots /= np.exp(np.log(diagonals).mean(axis=1))[:, None, None]
        np.log(diagonals, out=diagonals)
        return roots


def sums_of_squares(matrices: Array) -> Array:
    """Return each matrix's squared Frobenius norm."""
    return np.einsum("...ij,...ij->...", matrices, matrices)
