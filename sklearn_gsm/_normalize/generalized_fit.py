"""The fit of generalized divisive normalization, by maximum likelihood.

The rows' density is that of a standard Gaussian at ``y``, times the Jacobian. Adam
raises it on small batches, from the whitening of a fitted GSM. Each step multiplies the
linear map by one near the identity, and the other parameters by factors near 1, so one
step size suits them all. The result is the state that held-out rows find likeliest.

Batches get the noise that the GSM allows for: errors of rounding, and a little spread
along axes on which the rows are constant. Without it, the fit would collapse onto ties.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from .._gsm.fit.preprocessing.summary import preprocess
from .._gsm.fit.result import Fit
from .._gsm.fit.rows import TrainingRows
from .._gsm.model.covariance import symmetric_whitening
from .._utils.adam import Adam, draw_batches
from .._utils.types import Array
from .generalized import GeneralizedMap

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
    """Fit the map to the rows that ``gsm`` was fitted to, less those of its spike."""
    [component] = gsm.mixture.components
    whitening, d = symmetric_whitening(component.root), component.n_features
    null_axes = component.root[:, gsm.summary.whitening.rank :]
    noise = whitening @ np.c_[np.diag(gsm.summary.rounding.errors), null_axes]
    noise = np.linalg.cholesky(noise @ noise.T + 1e-12 * np.eye(d))
    training, held_out = preprocess(rows, gsm.settings)[0].hold_out()
    training = training.without_skipped()
    held_out = held_out if len(held_out.X) else training

    def whiten(X: Array) -> Array:
        whitened = (X - component.location) @ whitening.T
        return whitened + rng.standard_normal(X.shape) @ noise.T

    def held_out_score(state: Parameters) -> float:
        candidate = _as_map(state, np.zeros(d), np.eye(d))
        scores = (
            -np.minimum(candidate.forward(judges) ** 2, _MAX_SQUARE).sum(axis=1) / 2
        )
        return (scores + candidate.log_det_jacobian(judges)) @ held_out.weights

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
    return _as_map(max(states, key=held_out_score), component.location, whitening)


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
    log_alpha, log_k = (
        np.full(d, np.log(_INITIAL_ALPHA)),
        np.full(d, np.log(_INITIAL_K)),
    )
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
    matrix, (beta, gamma, alpha, k) = (
        state.affine[:, :-1] @ whitening,
        map(np.exp, state[1:]),
    )
    location = center - np.linalg.solve(matrix, state.affine[:, -1])
    return GeneralizedMap(location, matrix, beta, gamma, alpha, k / alpha)
