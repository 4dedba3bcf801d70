"""A prior's density as a function of the radius, so that a row costs one look-up.

The log-density and the log of the EM weight are smooth functions of ``log r2``. Both
are computed by quadrature on an even grid, and then read from cubic Hermite pieces.

A fitted component has a fine ``RadialTable``, whose integral ``RadialSurvival`` gives
tail probabilities. A fit needs only sums over rows, so it builds one coarse
``StackedTable`` of all its components at every iteration. Students need no table.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import betaln, gammaln

from .._stats.cubic import CheckedTable, Cubic, knots_for
from .._stats.logspace import shifted_exp
from .._stats.univariate import GAUSS_NODES, GAUSS_WEIGHTS
from .._utils.parallel import Buffers
from .._utils.types import Array
from .priors import Prior, StudentPrior
from .quadrature import LOG_R2_MAX, LOG_R2_MIN, gaussian_spread, to_log_r2

# Tables cover this range of log(r2 / d), which is 1e-7 to 8,000 times the scale. The
# few rows outside it are evaluated directly.
TABLE_RANGE = np.array([-32.0, 18.0])


class RadialTable:
    """``Prior.radial`` in ``d`` dimensions, interpolated between ``log r2`` limits."""

    def __init__(self, prior: Prior, d: int) -> None:
        self.prior, self.d, self.limits = prior, d, TABLE_RANGE + np.log(max(d, 1))
        (start, stop), step = self.limits, prior.table_step
        fields = prior.radial(knots_for(start, stop, step), d)
        self._cubics = [Cubic(values, start, step) for values in fields]

    def log_density(self, log_r2: Array) -> Array:
        """Return ``log p(y)`` for an identity scatter, of shape (n_radii,)."""
        return self._look_up(0, log_r2)

    def log_precision(self, log_r2: Array) -> Array:
        """Return ``log E[z**-2 | y]``, of shape (n_radii,)."""
        return self._look_up(1, log_r2)

    @cached_property
    def survival(self) -> "RadialSurvival":
        return RadialSurvival(self)

    def _look_up(self, field: int, log_r2: Array) -> Array:
        """Interpolate one field, and compute it exactly where ``Cubic`` returns NaN."""
        values = self._cubics[field](log_r2)
        if (is_outside := np.isnan(values)).any():
            values[is_outside] = self.prior.radial(log_r2[is_outside], self.d)[field]
        return values


class RadialTables:
    """A prior's ``RadialTable`` for each dimension, which is built on first use."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self._tables: dict[int, RadialTable] = {}

    def __getitem__(self, d: int) -> RadialTable:
        if d not in self._tables:
            self._tables[d] = RadialTable(self.prior, d)
        return self._tables[d]

    def log_density(self, r2: Array, d: int) -> Array:
        """Return the log-density of ``d`` standardized values, and overwrite ``r2``.

        A density may be infinite at the location, so within the smallest ball it is
        replaced by its mean there. If it is proportional to ``r**-a``, that mean is the
        value on the surface over ``1 - a / d``, and ``a = r2 E[z**-2 | r2]``.
        """
        if not d:
            return np.zeros_like(r2)
        is_in_ball = r2 < np.exp(LOG_R2_MIN)
        log_density = self[d].log_density(to_log_r2(r2))
        if is_in_ball.any():
            a = np.exp(LOG_R2_MIN + self[d].log_precision(np.array([LOG_R2_MIN])))
            log_density[is_in_ball] -= np.log(np.maximum(1 - a / d, 1e-3))
        return log_density

    def ml_multipliers(self, r2: Array, d: int) -> Array:
        """Return the maximum-likelihood multiplier, ``z = sqrt(y' Q^-1 y / d)``.

        It minimizes ``d log z + r2 / (2 z**2)``, whatever the prior (Wainwright and
        Simoncelli, 1999, section 2.2).
        """
        return np.sqrt(r2 / d)

    def posterior_multipliers(self, r2: Array, d: int) -> Array:
        """Return the posterior mean ``E[z | row]``, and overwrite ``r2``.

        Given ``z``, the density in ``d`` dimensions has the factor ``z**-d``. So the
        mean of ``z`` is the ratio of the densities in ``d - 1`` and ``d`` dimensions.
        """
        log_r2 = to_log_r2(r2)
        log_ratio = self[d - 1].log_density(log_r2) - self[d].log_density(log_r2)
        return np.exp(log_ratio) / np.sqrt(2 * np.pi)


class RadialSurvival(CheckedTable):
    """The log-survival function of the radius: call it on ``log r2`` for ``log P``.

    If ``p(t)`` is the density of a row at ``t = log r2``, then ``t`` has the density ::

        f(t) = pi**(d / 2) / Gamma(d / 2) * exp(d t / 2) * p(t).

    The line is cut into panels, and ``f`` is integrated over each by Gauss-Legendre
    quadrature. The panels' masses are summed from the outside in, as logarithms, so the
    smallest tail probabilities keep their relative accuracy.

    Within the table's limits, the panels are narrow and the result is interpolated
    wherever that is exact to 1e-9. Outside, each of 400 panels is 2% wider than the one
    before, which reaches the limits of ``log r2``. A last panel stands for the rest.
    """

    def __init__(self, table: RadialTable) -> None:
        self._table, d, (start, stop) = table, table.d, table.limits
        step = min(gaussian_spread(d) / 4, 1 / 32)
        offsets = step * np.cumsum(1.02 ** np.arange(400))
        edges = np.r_[start - offsets, np.arange(start, stop, step), stop + offsets]
        self._edges = np.unique(np.clip(edges, LOG_R2_MIN, LOG_R2_MAX))
        upper_edges = np.r_[self._edges[1:], LOG_R2_MAX + 1e4]
        self._log_masses = self._log_mass(self._edges, upper_edges)
        self._log_sf = np.logaddexp.accumulate(self._log_masses[::-1])[::-1]
        super().__init__(self._integrate, start, stop, 1e-9)

    def logits(self) -> tuple[Array, Array]:
        """Return values of ``log r2``, and the strictly increasing logits of the CDF.

        The CDF is summed from the inside out, so that it is accurate where it is small.
        Below the first edge, ``log f`` is extended along the line through its values
        in the first two panels. The mass there is then ``f`` over that line's slope.
        """
        log_f = self._log_masses[:2] - np.log(np.diff(self._edges[:3]))
        slope = max((log_f[1] - log_f[0]) * 2 / (self._edges[2] - self._edges[0]), 1e-3)
        log_masses = np.r_[log_f[0] - np.log(slope), self._log_masses[:-1]]
        logits = np.logaddexp.accumulate(log_masses) - self._log_sf
        is_rising = np.diff(np.maximum.accumulate(logits), prepend=-np.inf) > 0
        return self._edges[is_rising], logits[is_rising]

    def approximate_inverse(self, log_probabilities: Array) -> Array:
        """Return the ``log r2`` with these tail probabilities, linear between edges."""
        return np.interp(-log_probabilities, -self._log_sf, self._edges)

    def _integrate(self, log_r2: Array) -> Array:
        """Add the mass from each radius up to the next edge, and that beyond it.

        The radii go in chunks, so that the arrays of the quadrature stay in the cache.
        """
        next_edge = np.searchsorted(self._edges[:-1], log_r2, side="right")
        ends = np.array([log_r2, self._edges[next_edge]])
        chunks = np.array_split(ends, 1 + len(log_r2) // 4096, axis=1)
        log_mass = np.concatenate([self._log_mass(*chunk) for chunk in chunks])
        log_sf = np.minimum(np.logaddexp(log_mass, self._log_sf[next_edge]), 0)
        return np.where(log_r2 > LOG_R2_MIN, log_sf, 0)

    def _log_mass(self, low: Array, high: Array) -> Array:
        """Return the log of the integral of ``f`` from each ``low`` to its ``high``.

        In a light tail, ``f`` falls by many orders of magnitude within one panel, which
        no polynomial can follow. So the rule is applied in the variable ::

            x = exp(-rate * (t - low)),  with  dt = -dx / (rate * x).

        At ``low``, the derivative of ``-log f`` is ``(r2 E[z**-2 | y] - d) / 2``, and
        ``rate`` is a quarter of that. An exponential ``f`` then becomes the integrand
        ``x**3``, for which the rule is exact. The rate is kept away from zero, and
        where ``f`` rises it is limited so that ``x`` stays below ``exp(30)``.
        """
        d, width = self._table.d, np.maximum(high - low, 1e-300)
        rate = (np.exp(low + self._table.log_precision(low)) - d) / 8
        rate = np.maximum(np.where(np.abs(rate) < 1e-9, 1e-9, rate), -30 / width)
        x_change = np.expm1(-rate * width)
        log_x = np.log1p(np.outer(x_change, (1 + GAUSS_NODES) / 2))
        log_r2 = np.minimum(low[:, None] - log_x / rate[:, None], LOG_R2_MAX)
        log_density = self._table.log_density(log_r2.ravel()).reshape(log_r2.shape)
        log_largest, terms = shifted_exp(log_density + d / 2 * log_r2 - log_x)
        total = terms @ GAUSS_WEIGHTS * -x_change / (2 * rate)
        log_constant = d / 2 * np.log(np.pi) - gammaln(d / 2)
        return log_constant + log_largest + np.log(total)


class StackedTable:
    """The radial densities of several priors, which one look-up reads together.

    The knots are ``start + step * arange(n_knots)`` in ``log r2``, and ``log_density``
    and its derivative ``slopes`` have shape (n_priors, n_knots). Beyond the knots, the
    log-density goes on as a straight line, which is a power law in the radius.
    """

    def __init__(
        self, log_density: Array, slopes: Array, start: float, step: float
    ) -> None:
        self._start, self._step, self._n_knots = start, step, log_density.shape[1]
        slopes = slopes * step
        left, right, rise = slopes[:, :-1], slopes[:, 1:], np.diff(log_density)
        # The coefficients come highest power first, with a straight piece at each end.
        pieces = np.zeros((4, len(slopes), self._n_knots + 1))
        pieces[0, :, 1:-1] = cubic = left + right - 2 * rise
        pieces[1, :, 1:-1] = rise - left - cubic
        pieces[2:, :, 1:] = slopes, log_density
        pieces[2:, :, 0] = slopes[:, 0], log_density[:, 0] - slopes[:, 0]
        self._pieces = pieces.reshape(4, -1)

    def __call__(
        self, r2: Array, buffers: Buffers | None = None
    ) -> tuple[Array, Array]:
        """Return the log-densities and the EM weights, in the precision of ``r2``.

        All have shape (n_priors, n_radii). The derivative of the log-density by
        ``log r2`` is ``-r2 / 2`` times the EM weight, so one cubic gives both. The
        results last until the ``buffers`` are next used.
        """
        buffers = buffers or Buffers()
        t, piece, slope, value = buffers.get("table", (4, *r2.shape), r2.dtype)
        index = buffers.get("index", r2.shape, np.intp)
        np.log(r2, out=t)
        t -= float(self._start - self._step)
        t *= 1 / self._step
        t -= np.floor(t, out=piece).clip(0, self._n_knots, out=piece)
        index[:] = piece
        index += (self._n_knots + 1) * np.arange(len(r2))[:, None]
        # Horner's rule for the cubic and for its derivative, without temporary arrays.
        pieces = self._pieces.astype(r2.dtype, copy=False)
        pieces[0].take(index, out=slope, mode="wrap")
        slope *= t
        pieces[1].take(index, out=value, mode="wrap")
        value += slope
        slope += value
        slope *= t
        value *= t
        value += pieces[2].take(index, out=piece, mode="wrap")
        slope += value
        value *= t
        value += pieces[3].take(index, out=piece, mode="wrap")
        slope *= -2 / self._step
        slope /= r2
        return value, np.maximum(slope, 0, out=slope)


def student_df(priors: Sequence[Prior]) -> Array | None:
    """Return the priors' degrees of freedom if all are Students, and otherwise None."""
    df = [prior.df for prior in priors if type(prior) is StudentPrior]
    return np.array(df, float) if len(df) == len(priors) else None


def student_radial(
    df: Array, r2: Array, d: int, buffers: Buffers | None = None
) -> tuple[Array, Array]:
    """Return what a ``StackedTable`` would, by the formulas of ``StudentPrior``."""
    constant = gammaln(d / 2) - betaln(df / 2, d / 2) - d / 2 * np.log(np.pi * df)
    terms = np.array([1 / df, -(df + d) / 2, constant, 1 + d / df], r2.dtype)
    inverse_df, exponent, constant, largest_weight = terms[:, :, None]
    base, log_density = (buffers or Buffers()).get("table", (2, *r2.shape), r2.dtype)
    np.log1p(np.multiply(r2, inverse_df, out=base), out=log_density)
    log_density *= exponent
    log_density += constant
    base += 1
    return log_density, np.divide(largest_weight, base, out=base)
