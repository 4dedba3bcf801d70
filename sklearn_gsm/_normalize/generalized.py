"""Generalized divisive normalization (Ballé, Laparra and Simoncelli, 2016).

A linear map gives ``z = H (x - location)``. Each ``z_i`` then has a divisor of its own,
which pools the sizes of all of them::

    y_i = z_i / D_i**epsilon_i,  where  D_i = beta_i + sum_j gamma_ij |z_j|**alpha_j.

Let ``P_ij`` be the share of term ``j`` in the pool ``D_i``, and let ``k`` be
``alpha * epsilon``. The Jacobian of ``alpha * log|y|`` in ``alpha * log|z|`` is then
``I - diag(k) P``. The rows of ``P`` sum to less than 1. So if every ``k`` is below 1,
that matrix is diagonally dominant everywhere, and the map is a bijection of all space.

The rows' density is that of a standard Gaussian at ``y``, times the Jacobian. Adam
raises it on small batches, from the whitening of a fitted GSM. Each step multiplies the
linear map by one near the identity, and the other parameters by factors near 1, so one
step size suits them all. The result is the state that held-out rows find likeliest.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from .._gsm.fit.preprocessing import preprocess
from .._gsm.fit.rows import TrainingRows
from .._gsm.fit.stages import Fit
from .._gsm.fit.whitening import symmetric_whitening
from .._utils.adam import Adam, draw_batches
from .._utils.types import Array

# The matrices of a batch of rows have this many entries, and so stay in the cache.
_ENTRIES_PER_BATCH = 2**17
# Newton's method squares its error, so after a step this small it is exact to rounding.
_LAST_STEP, _MAX_NEWTON_STEPS = 1e-8, 100
# Each row of a batch needs a matrix inverted. At this limit, a fit takes a minute.
MAX_COLUMNS = 256
# The batches of a whole fit hold about twice this many rows, so a sample will do.
SAMPLE_SIZE = 2**17
# A batch has about this many values, within a range of rows.
_BATCH_VALUES, _MIN_BATCH, _MAX_BATCH = 8192, 32, 256
# A fit makes this many passes over the rows, within a range of steps. The held-out rows
# compare a few evenly spaced states.
_N_PASSES, _MIN_STEPS, _MAX_STEPS, _N_STATES = 40, 200, 1000, 10
# These were chosen on subbands of BSDS300's training images. The pools' weights span
# orders of magnitude, so the other parameters take a fraction of their step.
_STEP_SIZE, _SHORT_STEP = 3.0, 0.5
# With fewer rows for each entry of the matrix, all steps are shortened in proportion.
_ROWS_PER_WEIGHT = 10
_INITIAL_ALPHA, _INITIAL_K = 1.5, 0.7
# Below an alpha of 1, the map has no derivative where some z is zero. Far out, y grows
# like z**(1 - k), so the inverse magnifies relative errors by up to 1 / (1 - k).
_ALPHA_RANGE, _K_RANGE = (1, 3), (0.01, 0.98)
# Sizes of z are kept within this range, so that their powers fit in float32.
_SIZE_RANGE = 1e-9, 1e9
# A Gaussian never gets this far out. Capping the square of y bounds the influence of a
# wild value, as in Huber's estimators.
_MAX_SQUARE = 100
# Up to this many columns, elimination along the batch is faster than LAPACK.
_MAX_COLUMNS_TO_ELIMINATE = 32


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
            coupling = self._coupling(log_powers, log_pools)
            errors = (log_pools - L[active])[..., None]
            steps = np.linalg.solve(coupling, errors)[..., 0]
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
        by_row = np.exp(largest - log_pools)[:, :, None]
        return np.eye(len(self.beta)) - by_row * self.gamma * by_column[:, None]

    def _batches(self, n_rows: int) -> list[slice]:
        return list(gen_batches(n_rows, _ENTRIES_PER_BATCH // self.gamma.size + 1))


class Parameters(NamedTuple):
    """The map ``[H, b]`` of the whitened rows, and logarithms of the other parameters.

    As a gradient, ``affine`` is the relative one: that with respect to ``[A, b]``, if
    ``z`` became ``A z + b``.
    """

    affine: Array
    log_beta: Array
    log_gamma: Array
    log_alpha: Array
    log_k: Array


def fit_generalized(
    rows: TrainingRows, gsm: Fit, rng: np.random.Generator
) -> GeneralizedMap:
    """Fit the map to the rows that ``gsm`` was fitted to, less those of its spike.

    Batches get the noise that the GSM allows for: errors of rounding, and a little
    spread along constant axes. Without it, the fit would collapse onto ties.
    """
    [location], [root] = gsm.mixture.locations, gsm.mixture.roots
    whitening, d = symmetric_whitening(root), len(location)
    null_axes = root[:, gsm.summary.whitening.rank :]
    noise = whitening @ np.c_[np.diag(gsm.summary.rounding_errors), null_axes]
    noise = np.linalg.cholesky(noise @ noise.T + 1e-12 * np.eye(d))
    training, held_out = preprocess(rows, gsm.settings)[0].hold_out()
    training = training.compact()
    held_out = held_out if len(held_out.X) else training

    def whiten(X: Array) -> Array:
        whitened = (X - location) @ whitening.T
        return whitened + rng.standard_normal(X.shape) @ noise.T

    def held_out_score(state: Parameters) -> float:
        candidate = _as_map(state, np.zeros(d), np.eye(d))
        squares = np.minimum(candidate.forward(judges) ** 2, _MAX_SQUARE).sum(axis=1)
        return (candidate.log_det_jacobian(judges) - squares / 2) @ held_out.weights

    judges = whiten(held_out.X)
    size = int(np.clip(_BATCH_VALUES // d, _MIN_BATCH, _MAX_BATCH))
    n_steps = _N_PASSES * training.total_weight / size
    n_steps = int(np.clip(n_steps, _MIN_STEPS, _MAX_STEPS))
    state = _start(d)
    support = min(training.total_weight / (_ROWS_PER_WEIGHT * d**2), 1)
    adam, states = Adam(state, _STEP_SIZE * support, n_steps), [state]
    batches = draw_batches(training.X, training.weights, n_steps, size, rng)
    for i, batch in enumerate(batches, 1):
        X = np.clip(whiten(batch).T, -_SIZE_RANGE[1], _SIZE_RANGE[1]).astype(np.float32)
        step = Parameters(*adam.step(gradient(state, X)))
        state = _move(state, step, gsm.em.learns_location)
        if not (n_steps - i) % ceil(n_steps / _N_STATES):
            states.append(state)
    return _as_map(max(states, key=held_out_score), location, whitening)


def gradient(state: Parameters, X: Array) -> Parameters:
    """Return the gradient of the mean log-likelihood of whitened rows.

    ``X`` has shape (n_features, n_rows), and sets the precision. With the matrix
    ``A = diag(k) P``, the derivative of ``log det(I - A)`` in ``log A_ij`` is
    ``-A_ij K_ji``, where ``K`` is the inverse of ``I - A``. The rest is the chain rule.
    """
    (d, n), affine = X.shape, state.affine.astype(X.dtype)
    beta, gamma, alpha, k = (np.exp(p, dtype=X.dtype).reshape(d, -1) for p in state[1:])
    epsilon, z = k / alpha, affine[:, :-1] @ X + affine[:, -1:]
    sizes = np.clip(np.abs(z), *_SIZE_RANGE)
    log_sizes = np.log(sizes)
    powers = np.exp(alpha * log_sizes)
    pools = beta + gamma @ powers
    log_pools = np.log(pools)
    squares = np.minimum(np.exp(2 * (log_sizes - epsilon * log_pools)), _MAX_SQUARE)

    A = gamma[:, :, None] * powers
    A *= (k / pools)[:, None]
    by_log_A = -A * _invert(np.eye(d, dtype=X.dtype)[:, :, None] - A).swapaxes(0, 1)
    by_log_row, by_log_column = by_log_A.sum(axis=1), by_log_A.sum(axis=0)
    by_pool = (epsilon * (squares - 1) - by_log_row) / pools
    by_log_power = powers * (gamma.T @ by_pool) + by_log_column
    by_log_epsilon = epsilon * log_pools * (squares - 1)
    by_z = (alpha * by_log_power - squares) / np.copysign(sizes, z)
    return Parameters(
        affine=np.c_[by_z @ z.T / n + np.eye(d), by_z.sum(axis=1) / n],
        log_beta=(beta * by_pool).sum(axis=1) / n,
        log_gamma=(gamma * (by_pool @ powers.T) + by_log_A.sum(axis=2)) / n,
        log_alpha=(alpha * log_sizes * by_log_power - by_log_epsilon).sum(axis=1) / n,
        log_k=(by_log_row + by_log_epsilon).sum(axis=1) / n,
    )


def _invert(M: Array) -> Array:
    """Invert matrices of shape (d, d, n), which may be overwritten.

    They are diagonally dominant, so Gauss-Jordan elimination needs no pivoting.
    """
    if len(M) > _MAX_COLUMNS_TO_ELIMINATE:
        return np.linalg.inv(M.T).T
    for i in range(len(M)):
        column = M[:, i].copy()
        M[:, i], M[i, i] = 0, 1
        row = M[i] / column[i]
        M -= column[:, None] * row
        M[i] = row
    return M


def _start(d: int) -> Parameters:
    """Return a map whose pools are all the same, as those of a GSM are."""
    log_alpha = np.full(d, np.log(_INITIAL_ALPHA))
    log_k = np.full(d, np.log(_INITIAL_K))
    log_beta, log_gamma = np.full(d, -np.log(2)), np.full((d, d), -np.log(2 * d))
    return Parameters(np.eye(d, d + 1), log_beta, log_gamma, log_alpha, log_k)


def _move(state: Parameters, step: Parameters, learns_location: bool) -> Parameters:
    change = _SHORT_STEP * step.affine
    affine = state.affine + change[:, :-1] @ state.affine
    affine[:, -1] += learns_location * change[:, -1]
    return Parameters(
        affine,
        state.log_beta + step.log_beta,
        state.log_gamma + step.log_gamma,
        np.clip(state.log_alpha + _SHORT_STEP * step.log_alpha, *np.log(_ALPHA_RANGE)),
        np.clip(state.log_k + _SHORT_STEP * step.log_k, *np.log(_K_RANGE)),
    )


def _as_map(state: Parameters, center: Array, whitening: Array) -> GeneralizedMap:
    """Return the map of rows that were whitened about ``center``."""
    matrix = state.affine[:, :-1] @ whitening
    beta, gamma, alpha, k = map(np.exp, state[1:])
    location = center - np.linalg.solve(matrix, state.affine[:, -1])
    return GeneralizedMap(location, matrix, beta, gamma, alpha, k / alpha)
