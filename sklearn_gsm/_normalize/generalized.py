"""Generalized divisive normalization (Ballé, Laparra and Simoncelli, 2016).

A linear map gives ``z = H (x - location)``. Each ``z_i`` then has a divisor of its own,
which pools the sizes of all of them::

    y_i = z_i / D_i**epsilon_i,  where  D_i = beta_i + sum_j gamma_ij |z_j|**alpha_j.

Let ``P_ij`` be the share of term ``j`` in the pool ``D_i``, and let ``k`` be
``alpha * epsilon``. The Jacobian of ``alpha * log|y|`` in ``alpha * log|z|`` is then
``I - diag(k) P``. The rows of ``P`` sum to less than 1. So if every ``k`` is below 1,
that matrix is diagonally dominant everywhere, and the map is a bijection of all space.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from .._utils.types import Array

# The matrices of a batch of rows have this many entries, and so stay in the cache.
_ENTRIES_PER_BATCH = 2**17
# Newton's method squares its error, so after a step this small it is exact to rounding.
_LAST_STEP, _MAX_NEWTON_STEPS = 1e-8, 100


@dataclass(frozen=True, eq=False)
class GeneralizedMap:
    """The map above. Its methods take rows of shape (n_rows, n_features).

    Pools are summed in logarithms, so that no finite row overflows.
    """

    location: Array
    matrix: Array
    beta: Array
    gamma: Array
    alpha: Array
    epsilon: Array

    def forward(self, X: Array) -> Array:
        """Return the normalized rows ``y``."""
        Z = self._linear(X)
        return Z * np.exp(-self.epsilon * self._log_pools(self._log_powers(Z)))

    def divisors(self, X: Array) -> Array:
        """Return ``D**epsilon``, for each row and column."""
        return np.exp(self.epsilon * self._log_pools(self._log_powers(self._linear(X))))

    def log_det_jacobian(self, X: Array) -> Array:
        """Return ``log|det H| - sum(epsilon * log D) + log det(I - P diag(k))``."""
        log_powers = self._log_powers(self._linear(X))
        log_pools = self._log_pools(log_powers)
        result = np.linalg.slogdet(self.matrix)[1] - log_pools @ self.epsilon
        for batch in self._batches(len(X)):
            coupling = self._coupling(log_powers[batch], log_pools[batch])
            result[batch] += np.linalg.slogdet(coupling)[1]
        return result

    def inverse(self, Y: Array) -> Array:
        """Find the pools that give these normalized rows, and multiply by them."""
        Z = np.array(Y, np.float64)
        for batch in self._batches(len(Z)):
            Z[batch] *= np.exp(self.epsilon * self._log_pools_from_output(Z[batch]))
        return self.location + np.linalg.solve(self.matrix, Z.T).T

    def _log_pools_from_output(self, Y: Array) -> Array:
        """Solve ``L = log D(z)`` with ``z = y exp(epsilon L)``, by Newton's method.

        The difference of the two sides is concave in ``L``, and the inverse of its
        Jacobian has no negative entry. So from ``log(beta)``, which is too low, every
        step rises toward the solution and none overshoots.
        """
        of_output, k = self._log_powers(Y), self.alpha * self.epsilon
        L, active = np.tile(np.log(self.beta), (len(Y), 1)), np.arange(len(Y))
        for _ in range(_MAX_NEWTON_STEPS):
            log_powers = of_output[active] + k * L[active]
            log_pools = self._log_pools(log_powers)
            errors = (log_pools - L[active])[..., None]
            steps = np.linalg.solve(self._coupling(log_powers, log_pools), errors)[
                ..., 0
            ]
            L[active] += steps
            active = active[np.abs(steps).max(axis=1) > _LAST_STEP]
            if not len(active):
                break
        return L

    def _linear(self, X: Array) -> Array:
        return (X - self.location) @ self.matrix.T

    def _log_powers(self, Z: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.alpha * np.log(np.abs(Z))

    def _log_pools(self, log_powers: Array) -> Array:
        largest = log_powers.max(axis=1, keepdims=True, initial=0)
        terms = np.exp(log_powers - largest) @ self.gamma.T
        return largest + np.log(self.beta * np.exp(-largest) + terms)

    def _coupling(self, log_powers: Array, log_pools: Array) -> Array:
        """Return ``I - P diag(k)`` for each row."""
        largest = log_powers.max(axis=1, keepdims=True, initial=0)
        by_column = self.alpha * self.epsilon * np.exp(log_powers - largest)
        shares = (
            np.exp(largest - log_pools)[:, :, None] * self.gamma * by_column[:, None]
        )
        return np.eye(len(self.beta)) - shares

    def _batches(self, n_rows: int) -> list[slice]:
        return list(gen_batches(n_rows, _ENTRIES_PER_BATCH // self.gamma.size + 1))
