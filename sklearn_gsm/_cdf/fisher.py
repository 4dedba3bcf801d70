"""Damped Fisher scoring of several networks at once on one column's bins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._typing import Array
from .bins import Bins
from .network import log_mass, logits_and_jacobian, unpack

# The precision of a Gaussian prior on the parameters, centred on their start.
_RIDGE = 0.3
# Steps between judgements of progress. Single steps often gain nothing.
_ROUND = 10


class Winner(NamedTuple):
    """The best of the networks that were fitted."""

    start: int
    theta: Array
    n_iter: int
    converged: bool


def loss_and_derivatives(
    theta: Array, filters: Sequence[int], edges: Array, bins: Bins
) -> tuple[Array, Array, Array]:
    """Return each network's mean negative log-mass, its gradient and its curvature.

    The loss is convex in the logits. The curvature is that Hessian carried through
    the network's Jacobian, which at a good fit is the Fisher information. The outer
    product of the scores is the same there, but far too large wherever the fit is poor.
    """
    values, jacobian = logits_and_jacobian(unpack(theta, filters), edges)
    lower, upper = values[:, bins.lower], values[:, bins.upper]
    ratio = 1 / np.expm1(np.clip(upper - lower, 1e-12, 600))
    across = jacobian[..., bins.upper] - jacobian[..., bins.lower]

    # The log-mass has one term for each edge, and one for the gap between them.
    as_lower, as_upper = np.zeros((2, edges.shape[1]))
    as_lower[bins.lower] = as_upper[bins.upper] = bins.shares
    below, above = expit(values), expit(-values)
    gradient = jacobian @ (as_lower * below - as_upper * above)[..., None]
    gradient -= across @ (bins.shares * ratio)[..., None]
    jacobian *= np.sqrt((as_lower + as_upper) * below * above)[:, None]
    across *= np.sqrt(bins.shares * ratio * (1 + ratio))[:, None]
    curvature = jacobian @ jacobian.swapaxes(1, 2) + across @ across.swapaxes(1, 2)
    return -log_mass(lower, upper) @ bins.shares, gradient[..., 0], curvature


def fit_networks(
    starts: Array,
    handicaps: Array,
    filters: Sequence[int],
    edges: Array,
    bins: Bins,
    *,
    n_rows: float,
    tol: float,
    max_iter: int,
) -> Winner:
    """Race networks from ``starts``, each with its own row of ``edges``.

    A network's handicap, in nats over all rows, is added to its loss. It leaves the
    race when it stops gaining, or when it gains too slowly to catch up.
    """
    ridge, identity = _RIDGE / n_rows, np.eye(starts.shape[1])

    def evaluate(theta: Array, which: Array) -> tuple[Array, Array, Array]:
        loss, gradient, fisher = loss_and_derivatives(
            theta, filters, edges[which], bins
        )
        drift = theta - starts[which]
        loss += ridge / 2 * (drift**2).sum(axis=1) + handicaps[which] / n_rows
        return loss, gradient + ridge * drift, fisher

    active = np.arange(len(starts))
    theta, damping = starts.copy(), np.full(len(starts), 1e-2)
    loss, gradient, fisher = evaluate(theta, active)
    earlier = loss.copy()
    for n_iter in range(1, max_iter + 1):
        curvature = fisher[active] + (ridge + damping[active, None, None]) * identity
        curvature *= 1 + 1e-12 * identity  # outliers make some entries huge
        step = np.linalg.solve(curvature, gradient[active, :, None])[..., 0]
        trial = theta[active] - step / np.maximum(
            np.abs(step).max(1, keepdims=True) / 2, 1
        )
        results = evaluate(trial, active)
        is_better = results[0] < loss[active]
        for kept, new in zip(
            (theta, loss, gradient, fisher), (trial, *results), strict=True
        ):
            kept[active[is_better]] = new[is_better]
        damping[active] = np.maximum(
            damping[active] * np.where(is_better, 1 / 3, 4), 1e-9
        )
        if n_iter % _ROUND == 0:
            gain, earlier = earlier - loss, loss.copy()
            enough = np.maximum(max(tol, 0.2 / n_rows), (loss - loss.min()) / 10)
            active = np.flatnonzero(gain > enough)
            if not len(active):
                break
    best = int(loss.argmin())
    return Winner(best, theta[best], n_iter, best not in active)
