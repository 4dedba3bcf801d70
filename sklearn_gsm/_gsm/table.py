"""Costly smooth functions of the radius, as tables of cubic pieces."""

from collections.abc import Callable

import numpy as np

from .._typing import Array
from .radial import Radial


class RadialTable:
    """A radial function: interpolated over a range of ``log r2``, exact outside it."""

    def __init__(
        self, radial: Callable[[Array], Radial], start: float, stop: float, step: float
    ) -> None:
        self._radial, self._start, self._step = radial, start, step
        knots = start + step * np.arange(-2, np.ceil((stop - start) / step) + 4)
        self._pieces = _hermite_pieces(np.array(radial(knots)))

    def log_density(self, log_r2: Array) -> Array:
        return self._look_up(0, log_r2)

    def log_precision(self, log_r2: Array) -> Array:
        return self._look_up(1, log_r2)

    def _look_up(self, which: int, x: Array) -> Array:
        cubic, *lower = self._pieces[which]
        position = x - self._start
        position *= 1 / self._step
        whole = np.floor(position)
        position -= whole
        index = whole.astype(np.intp)
        y = cubic.take(index, mode="clip")
        for coefficients in lower:
            y *= position
            y += coefficients.take(index, out=whole, mode="clip")
        outside = index.view(np.uintp) >= len(cubic)  # negative ones too
        if outside.any():
            y[outside] = self._radial(x[outside])[which]
        return y


def _hermite_pieces(y: Array) -> Array:
    """Cubics between the values in each row, less two at each end that give slopes."""
    slopes = (8 * (y[:, 3:-1] - y[:, 1:-3]) - (y[:, 4:] - y[:, :-4])) / 12
    left, right, rise = slopes[:, :-1], slopes[:, 1:], np.diff(y[:, 2:-2])
    cubic = left + right - 2 * rise
    return np.stack([cubic, rise - left - cubic, left, y[:, 2:-3]], axis=1)
