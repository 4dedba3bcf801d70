"""Distributions of one column, with their quantiles and expected shortfalls.

A CDF is handled as its logit, ``log(cdf / (1 - cdf))``, which keeps full relative
precision in both tails.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.special import log_expit, logit, logsumexp

from .._utils.types import Array
from .cubic import QuantileTable

# The asinh of 1e150, beyond which a standardized value's square would overflow.
_MAX_ASINH = 346.0
# The Gauss-Legendre rule, for integrands that don't vanish at the ends of a panel.
GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(8)
# The panels of an integral end at the quantiles with these logits, so that the CDF is
# smooth within each. They reach the smallest float, and are about 1% of a logit apart.
_LOGITS = np.sinh(np.linspace(-7.35, 7.35, 1501))
# Beyond this many spreads from the median, a tail is continued as a power law.
_MAX_SPREADS = 1e60
# A tail whose exponent is within rounding error of 1 has no mean, as Cauchy's has none.
_MIN_EXPONENT = 1 + 1e-6

# It takes values and the indices of their distributions, and returns the logit of the
# CDF and the log-density at each.
Evaluator = Callable[[Array, Array], tuple[Array, Array]]


class UnivariateDistribution(ABC):
    """A continuous distribution on the real line."""

    @abstractmethod
    def logit_cdf(self, x: Array) -> Array:
        """Return ``log(cdf / (1 - cdf))``."""

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """Return the logarithm of the CDF's derivative."""

    @abstractmethod
    def knots(self) -> Array:
        """Return values that bracket every quantile, and are dense near the mass."""

    @cached_property
    def quantiles(self) -> QuantileTable:
        """The inverse of ``logit_cdf``, which is tabulated on first use."""
        return QuantileTable([partial(invert, self)])


def logistic_log_pdf(x: Array) -> Array:
    """Return the log-density of the standard logistic distribution."""
    negative = -np.abs(x)
    return negative - 2 * np.log1p(np.exp(negative))


def sinh_spaced_knots(center: float, scale: float) -> Array:
    """Return values that are dense near ``center``, and extend 1e140 scales from it."""
    return center + scale * np.sinh(np.linspace(-1, 1, 513) ** 3 * 325)


def invert(distribution: UnivariateDistribution, targets: Array) -> Array:
    """Solve ``distribution.logit_cdf(x) = targets``. Two knots bracket each ``x``."""

    def evaluate(x: Array, _: Array) -> tuple[Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            log_density = distribution.log_density(x)
        return distribution.logit_cdf(x), log_density

    knots = np.sort(distribution.knots())
    knot_logits = np.maximum.accumulate(distribution.logit_cdf(knots))
    right = np.clip(np.searchsorted(knot_logits, targets), 1, len(knots) - 1)
    start = np.interp(targets, knot_logits, knots)
    return _newton(evaluate, targets, start, knots[right - 1], knots[right])


def invert_each(
    evaluate: Evaluator, targets: Array, centers: Array, scales: Array
) -> Array:
    """Find one quantile in each of many distributions, given the logit of its level.

    ``centers`` and ``scales`` say roughly where each one's mass is. The search is in
    ``asinh((x - center) / scale)``, in which the logit of a power law is linear. It
    starts from the logistic distribution whose standard deviation is the scale.
    """

    def evaluate_in_asinh(u: Array, active: Array) -> tuple[Array, Array]:
        x = centers[active] + scales[active] * np.sinh(u)
        logits, log_density = evaluate(x, active)
        return logits, log_density + np.log(scales[active] * np.cosh(u))

    start = np.arcsinh(targets * np.sqrt(3) / np.pi)
    end = np.full(len(targets), _MAX_ASINH)
    u = _newton(evaluate_in_asinh, targets, start, -end, end)
    return centers + scales * np.sinh(u)


def _newton(
    evaluate: Evaluator, targets: Array, result: Array, low: Array, high: Array
) -> Array:
    """Solve for the logits ``targets`` by a safeguarded Newton's method.

    ``result`` has the starting values, and ``low`` and ``high`` bracket the solutions.
    A step is replaced by bisection if it would leave the bracket, or if the steps have
    stopped shrinking. Only the values that haven't converged are iterated on. SciPy's
    ``find_root`` can't use the density, and takes twice as long.
    """
    active = np.flatnonzero(np.isfinite(targets))
    x, low, high = result[active], low[active], high[active]
    bracket, earlier_steps = high - low, np.full((3, len(x)), np.inf)
    for _ in range(200):
        if not len(active):
            break
        logits, log_density = evaluate(x, active)
        error = logits - targets[active]
        low, high = np.where(error < 0, x, low), np.where(error > 0, x, high)
        with np.errstate(over="ignore", invalid="ignore"):
            newton = x - error * np.exp(logistic_log_pdf(logits) - log_density)
        is_inexact = np.abs(error) > 1e-9 * (1 + np.abs(logits))
        is_slow = is_inexact & (np.abs(newton - x) >= earlier_steps[0] / 2)
        is_safe = (low <= newton) & (newton <= high) & ~is_slow
        previous = x
        result[active] = x = np.where(is_safe, newton, (low + high) / 2)
        earlier_steps = np.vstack([earlier_steps[1:], np.abs(x - previous)])
        # Between distant modes the CDF is so flat that a tiny error is a long way.
        is_inexact |= earlier_steps[-1] > 1e-6 * bracket
        go_on = is_inexact & (high - low > np.abs(np.spacing(x)))
        active, x, low, high = active[go_on], x[go_on], low[go_on], high[go_on]
        bracket, earlier_steps = bracket[go_on], earlier_steps[:, go_on]
    return np.where(np.isinf(targets), targets, result)


def expected_shortfall(distribution: UnivariateDistribution, q: Array) -> Array:
    """Return the mean below each quantile. It is ``-inf`` for too heavy a lower tail.

    With the CDF ``F`` and the quantile ``x`` of level ``q``, it is ::

        x - E[max(x - X, 0)] / q,  where  E[max(x - X, 0)] = integral of F up to x.

    That holds for a quantile inside a spike too, and a small error in ``x`` cancels to
    first order (Rockafellar and Uryasev, 2002). Integrals are kept as logarithms.

    At ``q = 1`` it is the mean, which is the median plus the integral of ``1 - F``
    above it, less that of ``F`` below it.
    """
    low, median, high = invert(distribution, np.array([-1.0, 0, 1]))
    edges = np.unique(np.r_[distribution.knots(), invert(distribution, _LOGITS)])
    edges = edges[np.abs(edges - median) < _MAX_SPREADS * (high - low)]
    is_inside = (q > 0) & (q < 1)
    x = distribution.quantiles(logit(q[is_inside].astype(np.float64)))
    below = _log_integrated_cdf(distribution.logit_cdf, edges, np.r_[median, x])
    out = np.full(len(q), -np.inf)
    if np.isposinf(below[0]):
        return out
    out[is_inside] = x - np.exp(below[1:] - np.log(q[is_inside], dtype=np.float64))
    if (q == 1).any():
        [above] = _log_integrated_cdf(
            lambda x: -distribution.logit_cdf(-x), -edges[::-1], np.array([-median])
        )
        out[q == 1] = median + np.exp(above) - np.exp(below[0])
    return out


def _log_integrated_cdf(
    logit_cdf: Callable[[Array], Array], edges: Array, x: Array
) -> Array:
    """Return the log of a CDF's integral up to each ``x``.

    The panels between the ``edges`` are integrated by Gauss-Legendre quadrature. Below
    the first edge, the CDF is taken to fall as ``|x|**-exponent``.
    """

    def over_panels(low: Array, high: Array) -> Array:
        half = np.maximum((high - low) / 2, np.finfo(float).tiny)
        nodes = low[:, None] + np.outer(half, 1 + GAUSS_NODES)
        logs = log_expit(logit_cdf(nodes.ravel())).reshape(nodes.shape)
        return np.log(half) + logsumexp(logs + np.log(GAUSS_WEIGHTS), axis=1)

    near, far = log_expit(logit_cdf(edges[0] * np.array([0.5, 1])))
    exponent = (near - far) / np.log(2) if far > -_LOGITS[-1] else np.inf
    if not exponent > _MIN_EXPONENT:
        return np.full(len(x), np.inf)
    first = far + np.log(np.abs(edges[0])) - np.log(exponent - 1)
    totals = np.logaddexp.accumulate(np.r_[first, over_panels(edges[:-1], edges[1:])])
    index = np.maximum(np.searchsorted(edges, x) - 1, 0)
    out = np.logaddexp(totals[index], over_panels(edges[index], x))
    is_far = x < edges[0]
    out[is_far] = log_expit(logit_cdf(x[is_far])) + np.log(-x[is_far] / (exponent - 1))
    return out
