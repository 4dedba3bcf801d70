"""A scale mixture as a function of the radius alone.

With ``r2`` a row's squared Mahalanobis radius in ``d`` dimensions, everything here is a
function of ``log r2``, and the multiplier appears as ``log z**2``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from .._typing import Array

# Radii are told apart from 1e-17 to 1e150 times the scale.
LOG_R2_MIN, LOG_R2_MAX = -80.0, 690.0

_NEGLIGIBLE_NATS = 28.0


class Radial(NamedTuple):
    """What a mixture of identity scatter says of rows at given radii."""

    log_density: Array
    log_precision: Array  # log E[z**-2 | row], the row's weight in EM


def log_radii(r2: Array) -> Array:
    """Turn squared radii into their logarithms, in place and within the limits."""
    np.maximum(r2, np.exp(LOG_R2_MIN), out=r2)
    return np.minimum(np.log(r2, out=r2), LOG_R2_MAX, out=r2)


def log_gaussian(log_r2: Array, log_z2: Array | float, d: int) -> Array:
    """The log-density of a row given its multiplier."""
    ratio = np.exp(np.minimum(log_r2 - log_z2, LOG_R2_MAX))
    ratio += d * (log_z2 + np.log(2 * np.pi))
    ratio *= -0.5
    return ratio


def normalized_exp(logs: Array) -> tuple[Array, Array]:
    """Return each row's maximum, and ``exp`` of the row less that, in place."""
    peak = logs.max(axis=1)
    logs -= peak[:, None]
    # Subnormal numbers would add nothing, and are slow.
    return peak, np.exp(np.maximum(logs, -300, out=logs), out=logs)


def mix(log_r2: Array, log_z2: Array, log_weights: Array, d: int) -> Radial:
    """Mix Gaussians over multipliers: one set for all radii, or one row per radius."""
    peak, terms = normalized_exp(log_gaussian(log_r2[:, None], log_z2, d) + log_weights)
    total = terms.sum(axis=1)
    lowest = log_z2[..., :1]
    precision = np.einsum("...j,...j->...", terms, np.exp(lowest - log_z2)) / total
    return Radial(peak + np.log(total), np.log(precision) - lowest[..., 0])


def integrate(log_prior: Callable[[Array], Array], log_r2: Array, d: int) -> Radial:
    """Mix Gaussians over a density of ``log z**2``, given as its logarithm.

    The posterior must be unimodal. Its width varies over many orders of magnitude, so
    a coarse grid zooms in on it for each radius before the trapezoid rule is applied.
    """
    low = np.minimum(log_r2 - np.log(d), 0) - 12
    high = np.maximum(log_r2, 0) + 60
    coarse = np.linspace(0, 1, 24)
    active = np.arange(len(log_r2))
    for _ in range(12):  # by then the grid is as fine as float64
        nodes = low[active, None] + (high - low)[active, None] * coarse
        terms = log_gaussian(log_r2[active, None], nodes, d) + log_prior(nodes)
        matters = terms >= terms.max(axis=1, keepdims=True) - _NEGLIGIBLE_NATS
        first = np.maximum(matters.argmax(axis=1) - 1, 0)
        last = np.minimum(
            len(coarse) - matters[:, ::-1].argmax(axis=1), len(coarse) - 1
        )
        rows = np.arange(len(active))
        low[active], high[active] = nodes[rows, first], nodes[rows, last]
        active = active[last - first < len(coarse) // 3]
        if not len(active):
            break
    step = np.maximum(high - low, 1e-14)[:, None] / 95
    nodes = low[:, None] + step * np.arange(96)
    return mix(log_r2, nodes, log_prior(nodes) + np.log(step), d)


class Table:
    """A costly smooth function, as cubic pieces in a range and exact outside it."""

    def __init__(
        self, function: Callable[[Array], Array], start: float, stop: float, step: float
    ) -> None:
        self.function, self.start, self.step = function, start, step
        knots = np.arange(max(np.ceil((stop - start) / step), 2) + 2)
        self.pieces = CubicSpline(knots, self._exact(start + step * knots)).c.copy()

    def __call__(self, x: Array) -> Array:
        position = x - self.start
        position *= 1 / self.step
        whole = np.floor(position)
        position -= whole
        index = whole.astype(np.intp)
        y = self.pieces[0].take(index, mode="clip")
        for coefficients in self.pieces[1:]:
            y *= position
            y += coefficients.take(index, out=whole, mode="clip")
        outside = index.view(np.uintp) >= self.pieces.shape[1]  # negative ones too
        if outside.any():
            y[outside] = self._exact(x[outside])
        return y

    def _exact(self, x: Array) -> Array:
        chunks = (x[i : i + 256] for i in range(0, len(x), 256))  # that stay in cache
        return np.concatenate([self.function(chunk) for chunk in chunks])
