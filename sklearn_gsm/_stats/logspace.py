"""Sums of probabilities that are given as logarithms, and draws from the result.

The sums work in place, which makes them several times faster than SciPy's ``logsumexp``
and ``softmax``.
"""

import numpy as np

from .._utils.types import Array

# Terms are floored this far below the largest, so that their products aren't subnormal
# numbers, which are slow. float32 has less range, and needs a higher floor.
_LOG_FLOOR, _LOG_FLOOR_FLOAT32 = -300, -40


def normalize_log_joint(log_joint: Array) -> tuple[Array, Array]:
    """Apply Bayes' rule to ``log p(k, y)``, of shape (n_classes, n_rows).

    Return the log-marginal ``log p(y)``, and the posterior probabilities ``p(k | y)``,
    which overwrite the input.
    """
    if len(log_joint) == 1:
        return log_joint[0], np.ones_like(log_joint)
    largest = log_joint.max(axis=0)
    log_joint -= largest
    floor = _LOG_FLOOR if log_joint.dtype == np.float64 else _LOG_FLOOR_FLOAT32
    posterior = np.exp(np.maximum(log_joint, floor, out=log_joint), out=log_joint)
    total = posterior.sum(axis=0)
    posterior /= total
    return largest + np.log(total), posterior


def shifted_exp(logs: Array) -> tuple[Array, Array]:
    """Return each row's maximum, and ``exp(row - maximum)``, which overwrites ``logs``.

    Terms below the floor become exactly zero.
    """
    largest = logs.max(axis=1)
    logs -= largest[:, None]
    is_kept = logs > _LOG_FLOOR
    np.exp(np.maximum(logs, _LOG_FLOOR, out=logs), out=logs)
    return largest, np.multiply(logs, is_kept, out=logs)


def log_sum_exp(logs: Array) -> Array:
    """Return the log of the sum of each row's exponentials, and overwrite ``logs``."""
    largest, terms = shifted_exp(logs)
    return largest + np.log(terms.sum(axis=1))


def softplus(x: Array) -> Array:
    """Return ``log(1 + exp(x))``, several times as fast as ``np.logaddexp`` does."""
    # Beyond 40, the result is x itself to the last digit.
    return np.maximum(np.log1p(np.exp(np.minimum(x, 40))), x)


def draw_classes(
    probabilities: Array, rng: np.random.RandomState | np.random.Generator
) -> Array:
    """Draw one class for each row, from probabilities of shape (n_classes, n_rows)."""
    cumulative = np.cumsum(probabilities, axis=0)
    levels = cumulative[-1] * rng.random(probabilities.shape[1])
    return (cumulative[:-1] <= levels).sum(axis=0)
