"""The mean density in a row's cell, for columns whose values lie on a step.

The exact mean is an integral over a box. It is approximated in two steps, in such a way
that the probabilities of all cells sum to at most 1, and usually to nearly 1. So no
model can gain by a peak that is narrower than a cell.

1. A uniform position in the cell adds ``shift = sum(step**2 / 12 * diag(inv(Q)))`` to
   the expected ``r2``. A GSM's log-density is convex in ``r2``, so its value there is a
   lower bound, by Jensen's inequality. This is what the fit maximizes.
2. That value is divided by an upper bound on its total over all cells. Given ``z``, the
   shift multiplies the density by ``exp(-shift / (2 z**2))``. And the sum of a
   Gaussian's density along one column's lattice, times the step, is at most Jacobi's
   theta function of the column's variance given the others.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..._stats.logspace import log_sum_exp
from ..._utils.types import Array
from .component import Component

# A column that adds less than this to r2 changes a total by too little to matter.
_NEGLIGIBLE_SHIFT = 1e-6
# Less likely multipliers than this are left out of a total.
_LEAST_LOG_WEIGHT = -50


class Cells:
    """Each component's shift of ``r2``, and the log of its total over the cells."""

    def __init__(self, components: Sequence[Component], steps: Array) -> None:
        squares = [((c.inverse_root * steps) ** 2).sum(axis=0) for c in components]
        self._shifts = np.array(squares) / 12
        self._coarse = np.flatnonzero(self._shifts.max(axis=0) > _NEGLIGIBLE_SHIFT)
        self._terms = []
        for component, shifts in zip(components, self._shifts, strict=True):
            log_z2, log_weights = component.prior.nodes(len(steps))
            kept = log_weights > _LEAST_LOG_WEIGHT
            ratios = np.outer(shifts[self._coarse], np.exp(-log_z2[kept])).clip(1e-300)
            log_factors = _log_theta(1 / (12 * ratios)) - ratios / 2
            self._terms.append((log_weights[kept], log_factors))

    @cached_property
    def of_complete(self) -> Array:
        """The result of ``of_patterns`` for rows that have no missing value."""
        return self.of_patterns(np.zeros((0, 1), int))

    def of_patterns(self, missing: Array) -> Array:
        """Return the shifts and the log-totals, as (2, n_components, n_patterns).

        ``missing`` has each pattern's missing columns, as (n_missing, n_patterns).
        """
        is_observed = np.ones((missing.shape[1], self._shifts.shape[1]))
        is_observed[np.arange(len(is_observed)), missing] = 0
        log_totals = [
            log_sum_exp(log_weights + is_observed[:, self._coarse] @ log_factors)
            for log_weights, log_factors in self._terms
        ]
        return np.array([self._shifts @ is_observed.T, log_totals])


def _log_theta(variance: Array) -> Array:
    """Return the log of the sum of a zero-mean Gaussian's density over the integers.

    By Poisson's summation formula, it is also the sum over the integers ``m`` of
    ``exp(-2 pi**2 variance m**2)``. Three terms of the quicker series are enough.
    """
    width = 2 * np.pi * variance
    exponents = np.multiply.outer(np.maximum(width, 1 / width), [1, 4, 9])
    series = 1 + 2 * np.exp(-np.pi * np.minimum(exponents, 100)).sum(axis=-1)
    return np.log(series) - np.log(np.minimum(width, 1)) / 2
