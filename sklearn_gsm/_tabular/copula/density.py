"""The density of a copula at many rows, from the components that matter to each.

A row of continuous values is a point, whose density has a closed form. Any other row is
a rectangle, and the chain rule takes far longer. But of an ensemble's hundreds of
components, few have a share in any one row. They are found by the closed form at the
rectangle's middle, with each scatter widened by a typical rectangle.
"""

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

    def __call__(self, levels: Levels) -> tuple[Array, Array]:
        """Return the log-densities, and responsibilities as (n_components, n_rows).

        The density is averaged over each row's intervals.
        """
        out = np.empty((len(self.copula.weights), len(is_point := levels.is_point)))
        for rows, method in (is_point, self._points), (~is_point, self._rectangles):
            if rows.any():
                out[:, rows] = method(levels.of_rows(rows))
        log_probabilities, responsibilities = normalize_log_joint(out)
        return log_probabilities - levels.log_volumes(), responsibilities

    def _points(self, levels: Levels) -> Array:
        """Return the log of each component's part of each row's probability."""
        lower, upper = map(self.copula.to_latent, levels)
        box = (lower + upper) / 2, upper - lower, levels.is_observed
        return _density_times_volume(self.copula.mixture, *box)

    def _rectangles(self, levels: Levels) -> Array:
        """Return the same for any rows, with ``-inf`` for a negligible part."""
        copula = self.copula
        first, third = (copula.to_latent(levels.at(share)) for share in (0.25, 0.75))
        box = (first + third) / 2, 2 * (third - first), levels.is_observed
        estimates = _density_times_volume(self._widened, *box)

        result, largest = np.full(estimates.shape, -np.inf), estimates.max(axis=0)
        # If a row proves less likely than estimated, further components matter to it.
        for _ in range(2):
            is_due = (estimates > largest - _NEGLIGIBLE) & (result == -np.inf)
            if is_due.any():
                pairs = np.array(is_due.nonzero())
                result[is_due] = copula.of_pairs(levels, copula.order, pairs)[0]
            largest = result.max(axis=0)
        return result

    @cached_property
    def _widened(self) -> StudentMixture:
        scatters = self.copula.scatters + np.diag(self.variances)
        return replace(self.copula, scatters=scatters).mixture


def _density_times_volume(
    mixture: StudentMixture, middles: Array, widths: Array, is_observed: Array
) -> Array:
    """Return the log of each component's part of small boxes of latent values."""
    df, ranks = mixture.df, is_observed.sum(axis=0)
    out = np.empty((len(mixture.weights), len(ranks)))
    X = np.where(is_observed, middles, np.nan).T
    for rows, r2, log_jacobians in mixture.radii(X):
        out[:, rows] = mixture.log_joint(r2, ranks[rows], log_jacobians)
    constants = gammaln((df + ranks) / 2) - gammaln(df / 2) + df / 2 * np.log(df)
    log_volumes = np.log(widths / np.sqrt(np.pi)).sum(axis=0, where=is_observed)
    return out + (constants + log_volumes)
