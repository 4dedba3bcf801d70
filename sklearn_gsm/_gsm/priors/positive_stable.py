"""Quadrature nodes for the positive stable distribution of index ``0 < a <= 1``.

A positive stable variable ``S`` is defined by ``E[exp(-x S)] = exp(-x**a)``. Its
density has no closed form. The representation of Kanter (1975) is ::

    S = (A(U) / E)**c,  with  c = (1 - a) / a,
    A(u) = (sin(a u)**a * sin((1 - a) u)**(1 - a) / sin(u))**(1 / (1 - a)),

where ``U`` is uniform on (0, pi) and ``E`` is standard exponential. The code works with
``t = log(S) / c - log A(0)``, which is the Gumbel variable ``-log E`` plus
``B(U) = log(A(U) / A(0))``. The peak of ``t`` is about 1 wide for every ``a``, whereas
that of ``log S`` shrinks to a point as ``a`` approaches 1.
"""

import numpy as np
from scipy.special import expit, gammaln

from ..._stats.univariate import GAUSS_NODES, GAUSS_WEIGHTS
from ..._utils.types import Array
from ..quadrature import node_step
from .base import LOG_Z2_MAX

# Panels end where log(E - min E) has these values. E's density is negligible beyond.
_PANEL_ENDS = np.array([-24, -15, -10, -6.5, -4, -2, -0.5, 0.7, 1.7, 2.5, 3.4])


def positive_stable_nodes(a: float, d: int) -> tuple[Array, Array]:
    """Return increasing ``log S`` and log-weights, to mix Gaussians of ``d`` columns.

    This is the trapezoid rule in an index ``i``, of which ``t`` is a smooth function.
    The step in ``t`` starts at ``fine``, which resolves the peak even when it is tilted
    by the Gaussian's factor ``S**(-d / 2)``. Over a few nodes around ``i = bend``, it
    grows to ``coarse``, which is all that the Gaussian needs in the long right tail. On
    the left, the density falls as ``exp(-exp(-t))``, so the nodes start where
    ``exp(-t)`` is 100, plus an allowance for the tilt.
    """
    if a > 1 - 1e-8:  # S is the constant 1.
        return np.zeros(1), np.zeros(1)
    c = (1 - a) / a
    coarse = node_step(d) / c
    fine = 1 / np.hypot(np.sqrt(4 + c * d / 2) / 0.7, 1 / coarse)
    bend = 2 / fine + 4 * np.log(coarse / fine)
    i = np.arange(-np.log(100 + 2 * c * d) / fine, bend + LOG_Z2_MAX / (c * coarse))
    t = fine * i + 4 * (coarse - fine) * np.logaddexp(0, (i - bend) / 4)
    steps = fine + (coarse - fine) * expit((i - bend) / 4)
    log_s = c * (t + np.log1p(-a)) + np.log(a)
    split = np.searchsorted(log_s, 1 / a)
    body = _kanter_log_density(t[:split], a)
    tail = _series_log_density(log_s[split:], a) + np.log(c)
    return log_s, np.r_[body, tail] + np.log(steps)


def _kanter_log_density(t: Array, a: float) -> Array:
    """Return the log-density of ``t``, as an integral over Kanter's angle ``u``.

    Given ``u``, the exponential variable is ``E = exp(B(u) - t)``, and the density of
    ``t`` is ``E exp(-E)``. Its mean over ``u`` is taken by Gauss-Legendre quadrature.
    The integrand can be a very narrow peak in ``u``, so the panels end at fixed values
    of ``E`` less its minimum ``exp(-t)``. Those ends are found by inverting a table of
    the increasing function ``B``. The table is even in the logit of ``u / pi``, and has
    more entries as ``a`` approaches 1.

    The nodes have shape (len(t), n_panels, 8). The factor ``exp(-min E)`` is taken out
    of the sum, since it would underflow in the left tail.
    """
    logits = np.linspace(-12, 20, 400 + int(30 / np.sqrt(1 - a)))
    log_b = np.log(np.maximum(_kanter_b(np.pi * expit(logits), a), 1e-30))
    log_b_at_ends = np.log(np.logaddexp(0, t[:, None] + _PANEL_ENDS))
    ends = np.pi * expit(np.interp(log_b_at_ends, np.maximum.accumulate(log_b), logits))
    half_widths = np.diff(ends, prepend=0)[..., None] / 2
    u = ends[..., None] + half_widths * (GAUSS_NODES - 1)
    log_e = _kanter_b(u, a) - t[:, None, None]
    min_e = np.exp(-t)
    terms = np.exp(log_e - (np.exp(log_e) - min_e[:, None, None]))
    return np.log((terms * half_widths).sum(axis=1) @ GAUSS_WEIGHTS / np.pi) - min_e


def _kanter_b(u: Array, a: float) -> Array:
    """Return ``B(u) = log(A(u) / A(0))``, which rises from 0 to infinity on (0, pi)."""
    terms = [k * np.log(np.sin(k * u) / (k * u)) for k in (a, 1 - a, 1)]
    return (terms[0] + terms[1] - terms[2]) / (1 - a)


def _series_log_density(log_s: Array, a: float) -> Array:
    """Return the log-density of ``log S`` in the right tail, where ``S**a > e``.

    The density is this series (Feller, 1971, Section XVII.6), over ``k >= 1``::

        sum of Gamma(a k + 1) / k! * sin(pi (1 - a) k) * S**(-a k) / pi.

    Term ``k`` is below ``exp(-k)`` in that range, so 30 terms are enough.
    """
    k = np.arange(30, 0, -1)
    ratios = np.exp(gammaln(a * k + 1) - gammaln(k + 1))
    x = np.exp(-np.minimum(a * log_s, 100))
    series = np.polyval(ratios * np.sin(np.pi * (1 - a) * k), x)
    return np.log(series / np.pi) - a * log_s
