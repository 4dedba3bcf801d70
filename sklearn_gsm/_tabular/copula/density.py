"""The density of a copula at many rows, from the components that matter to each.

A row of continuous values is a point, whose density has a closed form. Any other row is
a rectangle, and the chain rule takes far longer. But of an ensemble's hundreds of
components, few have a share in any one row. They are found by the closed form at the
rectangle's middle, with each scatter widened by a typical rectangle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..._stats.logspace import normalize_log_joint
from ..._utils.types import Array
from ..mixture import StudentMixture
from .latent import StudentCopula
from .levels import Levels

# A component is skipped if its estimated share is this many nats below the largest.
_NEGLIGIBLE = 10


@dataclass(frozen=True, eq=False)
class CopulaDensity:
    """A copula, and the ``Levels.variances`` of its training rows."""

    copula: StudentCopula
    variances: Array

    def __call__(self, levels: Levels) -> Array:
        """Return the log of the density, averaged over each row's intervals."""
        out = -levels.log_volumes()
        for rows, log_joint in self._log_joints(levels):
            out[rows] += normalize_log_joint(log_joint)[0]
        return out

    def responsibilities(self, levels: Levels) -> Array:
        """Return the posterior probabilities, in the shape (n_rows, n_components)."""
        out = np.empty((levels.lower.shape[1], len(self.copula.weights)))
        for rows, log_joint in self._log_joints(levels):
            out[rows] = normalize_log_joint(log_joint)[1].T
        return out

    def _log_joints(self, levels: Levels) -> Iterator[tuple[Array, Array]]:
        """Yield some rows, and the log of each component's part of their mass."""
        is_point = levels.is_point
        if len(points := np.flatnonzero(is_point)):
            lower, upper = map(self.copula.to_latent, levels.of_rows(points))
            boxes = (lower + upper) / 2, upper - lower, levels.is_observed[:, points]
            for rows, log_joint in _density_times_volume(self.copula.mixture, *boxes):
                yield points[rows], log_joint
        if len(others := np.flatnonzero(~is_point)):
            yield others, self._rectangles(levels.of_rows(others))

    def _rectangles(self, levels: Levels) -> Array:
        """Apply the chain rule, but give ``-inf`` for a negligible component."""
        copula = self.copula
        first, third = (copula.to_latent(levels.at(share)) for share in (0.25, 0.75))
        boxes = (first + third) / 2, 2 * (third - first), levels.is_observed
        estimates = np.empty((len(copula.weights), first.shape[1]))
        for rows, log_joint in _density_times_volume(self._widened, *boxes):
            estimates[:, rows] = log_joint

        result, largest = np.full(estimates.shape, -np.inf), estimates.max(axis=0)
        # If a row proves less likely than estimated, further components matter to it.
        for _ in range(2):
            is_due = (estimates > largest - _NEGLIGIBLE) & (result == -np.inf)
            if is_due.any():
                pairs = np.array(is_due.nonzero())
                result[*pairs] = copula.of_pairs(levels, copula.order, pairs)[0]
            largest = result.max(axis=0)
        return result

    @cached_property
    def _widened(self) -> StudentMixture:
        scatters = self.copula.scatters + np.diag(self.variances)
        return replace(self.copula, scatters=scatters).mixture


def _density_times_volume(
    mixture: StudentMixture, middles: Array, widths: Array, is_observed: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield some of these small boxes, and the log of each component's part of them."""
    df, ranks = mixture.df, is_observed.sum(axis=0)
    offsets = gammaln((df + ranks) / 2) - gammaln(df / 2) + df / 2 * np.log(df)
    offsets += np.log(widths / np.sqrt(np.pi)).sum(axis=0, where=is_observed)
    X = np.where(is_observed, middles, np.nan).T
    for rows, r2, log_jacobians in mixture.radii(X):
        log_joint = mixture.log_joint(r2, ranks[rows], log_jacobians)
        log_joint += offsets[rows]
        yield rows, log_joint
