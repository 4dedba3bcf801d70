"""The density of a Gaussian scale mixture, as an integral over its multiplier.

The density depends on a row only through its squared Mahalanobis radius ``r2``. So the
code here sees neither rows nor a scatter, only ``log r2`` and the dimension ``d``.

``gsm_integral`` takes the integral over ``log z**2`` by the trapezoid rule. The
integrand is smooth and vanishes at both ends, so the error falls exponentially as the
step shrinks (Trefethen and Weideman, 2014). What takes care is to find the short range
that matters.

``integrate_nodes`` is given one long grid, and keeps the part that the radii need. It
works for any prior. ``integrate_peaks`` builds a short grid around the integrand's
peak for each radius. It needs a log-concave prior, and stays accurate far in the tails.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._stats.logspace import shifted_exp
from .._utils.types import Array

# Mahalanobis radii are clipped to [4e-18, 7e149], near float64's resolution and range.
LOG_R2_MIN, LOG_R2_MAX = -80.0, 690.0


class RadialDensity(NamedTuple):
    """The density and the EM weight of rows at given radii, for an identity scatter."""

    log_density: Array  # log p(y), of shape (n_radii,)
    log_precision: Array  # log E[z**-2 | y], of shape (n_radii,)


def gsm_integral(
    log_r2: Array, log_z2: Array, log_weights: Array, d: int
) -> RadialDensity:
    """Integrate the Gaussian density of a row over the prior of its multiplier.

    This is the integral in Section 1 of Wainwright and Simoncelli (1999). For a row
    ``y = z U`` of ``d`` columns, with ``U ~ N(0, Q)`` and ``r2 = y' inv(Q) y``, ::

        p(y) = |Q|**(-1/2) * integral of N(r2 | z) p(z) dz,
        N(r2 | z) = (2 pi z**2)**(-d / 2) * exp(-r2 / (2 z**2)).

    The factor ``|Q|**(-1/2)`` is left to the caller, and the integral is replaced by
    the sum of ``w[j] * N(r2 | z[j])`` over nodes ``z[j]`` with weights ``w[j]``. The
    terms of that sum, once normalized, are the posterior probabilities of the nodes.
    So they also give ``E[z**-2 | y]``, which is the row's weight in EM.

    Parameters
    ----------
    log_r2 : ndarray of shape (n_radii,)
        The logarithms of the squared Mahalanobis radii.
    log_z2 : ndarray of shape (n_nodes,) or (n_radii, n_nodes)
        The nodes, as ``log z**2``. All radii share them, or each radius has its own.
    log_weights : ndarray of shape (n_nodes,) or (n_radii, n_nodes)
        The logarithm of the prior probability that each node stands for.
    d : int
        The number of columns.

    Returns
    -------
    RadialDensity
        ``log p(y)`` for ``Q = I`` and ``log E[z**-2 | y]``, each of shape (n_radii,).
    """
    # The EM weight is found by way of r2 / z**2, since z**-2 alone can underflow.
    r2_over_z2 = np.exp(np.minimum(log_r2[:, None] - log_z2, LOG_R2_MAX))
    log_largest, terms = shifted_exp(log_weights - d / 2 * log_z2 - r2_over_z2 / 2)
    total = terms.sum(axis=1)
    mean_r2_over_z2 = np.einsum("ij,ij->i", terms, r2_over_z2) / total
    log_density = log_largest + np.log(total) - d / 2 * np.log(2 * np.pi)
    return RadialDensity(log_density, np.log(mean_r2_over_z2) - log_r2)


def log_gaussian(log_r2: Array, log_z2: Array | float, d: int | Array) -> Array:
    """Return ``log N(r2 | z)``, the log-density of a row given its multiplier.

    ``gsm_integral`` has the formula. The three arguments broadcast.
    """
    deviance = np.exp(np.minimum(log_r2 - log_z2, LOG_R2_MAX))
    deviance += d * (log_z2 + np.log(2 * np.pi))
    return np.multiply(deviance, -0.5, out=deviance)


def to_log_r2(r2: Array) -> Array:
    """Overwrite squared radii with their logarithms, clipped to the limits above."""
    np.maximum(r2, np.exp(LOG_R2_MIN), out=r2)
    return np.minimum(np.log(r2, out=r2), LOG_R2_MAX, out=r2)


def gaussian_spread(d: int) -> float:
    """Return ``sqrt(2 / d)``, about the standard deviation of a Gaussian's ``log r2``.

    A GSM's ``log r2`` is a Gaussian's plus the independent ``log z**2``, so its density
    has no feature narrower than this. The steps of grids and bins are fractions of it.
    """
    return float(np.sqrt(2 / max(d, 1)))


def node_step(d: int) -> float:
    """Return a step in ``log z**2`` at which the trapezoid rule resolves a Gaussian.

    As a function of ``log z**2``, a row's likelihood is a peak whose standard deviation
    is about ``gaussian_spread(d)``. On a Gaussian peak, a step of 0.7 standard
    deviations leaves a relative error of ``2 exp(-2 pi**2 / 0.7**2)``, which is below
    rounding. In few dimensions the peak is skewed, so the step is capped at 0.4.
    """
    return min(0.7 * gaussian_spread(d), 0.4)


def integrate_nodes(
    log_r2: Array, log_z2: Array, log_weights: Array, d: int
) -> RadialDensity:
    """Evaluate ``gsm_integral`` on increasing nodes, skipping those that don't matter.

    The posterior of ``z`` moves up with the radius. So the nodes that matter to a chunk
    of radii lie between those for its smallest and its largest radius. A node is kept
    if it matters to the density or to ``E[z**-2 | y]``.
    """

    def integrate_chunk(chunk: Array) -> RadialDensity:
        extremes = np.array([[chunk.min()], [chunk.max()]])
        log_terms = log_gaussian(extremes, log_z2, d) + log_weights
        first, last = _significant_range(np.array([log_terms, log_terms - log_z2]))
        kept = slice(first.min(), last.max() + 1)
        return gsm_integral(chunk, log_z2[kept], log_weights[kept], d)

    return in_chunks(integrate_chunk, log_r2)


def integrate_peaks(
    log_r2: Array, log_pdf: Callable[[Array], Array], d: int
) -> RadialDensity:
    """Evaluate ``gsm_integral`` for a normalized, log-concave density of ``log z**2``.

    The integrand's peak lies between the prior's, near 0, and the likelihood's, near
    ``log(r2 / d)``. The search for it starts from that interval with wide margins. The
    upper margin is wider, as the likelihood falls only as ``z**-d`` on that side.
    """

    def integrate_chunk(chunk: Array) -> RadialDensity:
        def log_integrand(indices: Array, log_z2: Array) -> Array:
            return log_gaussian(chunk[indices, None], log_z2, d) + log_pdf(log_z2)

        # The 1 in log(1 + d) allows for d = 0.
        low = np.minimum(chunk - np.log1p(d), 0) - 12
        high = np.maximum(chunk, 0) + 60
        log_z2, log_step = nodes_at_peaks(log_integrand, low, high)
        return gsm_integral(chunk, log_z2, log_pdf(log_z2) + log_step, d)

    return in_chunks(integrate_chunk, log_r2)


def nodes_at_peaks(
    log_integrand: Callable[[Array, Array], Array], low: Array, high: Array
) -> tuple[Array, Array]:
    """Place a trapezoid rule on the single peak of each of many integrands.

    The peaks' widths span many orders of magnitude, so each is bracketed first. Its
    interval is cut to the significant part of a grid of 24 points, again and again,
    until that part is a third of the grid. Twelve rounds reach float64's resolution.

    All rules then get the same number of nodes. It is at least 56, which resolves a
    Gaussian peak, and rises to at most 512 to keep the step near 0.45 on wide peaks.

    Parameters
    ----------
    log_integrand : callable
        ``log_integrand(indices, nodes)`` evaluates the integrands with these indices,
        each on its own row of ``nodes``.
    low, high : ndarray of shape (n_integrals,)
        Intervals that contain the peaks. They are overwritten.

    Returns
    -------
    nodes : ndarray of shape (n_integrals, n_nodes)
        Evenly spaced nodes.
    log_step : ndarray of shape (n_integrals, 1)
        The logarithm of their spacing.
    """
    fractions = np.linspace(0, 1, 24)
    active = np.arange(len(low))
    for _ in range(12):
        nodes = low[active, None] + (high - low)[active, None] * fractions
        first, last = _significant_range(log_integrand(active, nodes))
        low[active], high[active] = nodes[np.arange(len(active)), [first, last]]
        active = active[last - first < len(fractions) // 3]
        if not len(active):
            break
    n_nodes = int(np.clip((high - low).max() / 0.45, 56, 512))
    step = np.maximum(high - low, 1e-14)[:, None] / (n_nodes - 1)
    return low[:, None] + step * np.arange(n_nodes), np.log(step)


def in_chunks(
    radial: Callable[[Array], RadialDensity], log_r2: Array, size: int = 256
) -> RadialDensity:
    """Apply ``radial`` to a few radii at a time, so that its arrays stay in cache."""
    parts = [radial(log_r2[i : i + size]) for i in range(0, len(log_r2), size)]
    return RadialDensity(*np.concatenate(parts, axis=1))


def _significant_range(log_terms: Array, nats: float = 28.0) -> tuple[Array, Array]:
    """Return the indices just outside the terms that matter to sums over the last axis.

    A term matters if it is within ``nats`` of the largest. The default drops terms
    below 1e-12 of the largest, which is far less than the error of a ``RadialTable``.
    """
    matters = log_terms >= log_terms.max(axis=-1, keepdims=True) - nats
    n_terms = log_terms.shape[-1]
    before = matters.argmax(axis=-1) - 1
    after = n_terms - matters[..., ::-1].argmax(axis=-1)
    return np.maximum(before, 0), np.minimum(after, n_terms - 1)
