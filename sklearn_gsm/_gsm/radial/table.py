"""Interpolation of the GSM integral, so that a row costs a look-up and no quadrature.

The log-density and the log of the EM weight are smooth functions of ``log r2``. Both
are computed once on an even grid, and then read from cubic Hermite pieces. A fitted
component has a fine ``RadialTable``. A fit needs only sums over rows, and builds one
coarse ``StackedTable`` of all its components at every iteration.
"""

import numpy as np

from ..._stats.cubic import Cubic, knots_for
from ..._utils.buffers import Buffers
from ..._utils.types import Array
from .quadrature import RadialFunction


class RadialTable:
    """The two fields of ``radial(log_r2)``, interpolated from ``start`` to ``stop``.

    The knots are ``step`` apart in ``log r2``. Radii outside that range are passed to
    ``radial`` itself, so the range affects the speed and never limits the input.
    """

    def __init__(
        self, radial: RadialFunction, start: float, stop: float, step: float
    ) -> None:
        self._radial = radial
        fields = radial(knots_for(start, stop, step))._asdict()
        self._cubics = {name: Cubic(y, start, step) for name, y in fields.items()}

    def log_density(self, log_r2: Array) -> Array:
        """Return ``log p(y)`` for an identity scatter, of shape (n_radii,)."""
        return self._look_up("log_density", log_r2)

    def log_precision(self, log_r2: Array) -> Array:
        """Return ``log E[z**-2 | y]``, of shape (n_radii,)."""
        return self._look_up("log_precision", log_r2)

    def _look_up(self, field: str, log_r2: Array) -> Array:
        """Interpolate one field, and compute it exactly where ``Cubic`` returns NaN."""
        values = self._cubics[field](log_r2)
        is_outside = np.isnan(values)
        if is_outside.any():
            values[is_outside] = getattr(self._radial(log_r2[is_outside]), field)
        return values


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
