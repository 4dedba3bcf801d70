"""Smooth functions as tables of cubic pieces, which are quick to build and to read."""

import numpy as np

from ._typing import Array


def knots_for(start: float, stop: float, step: float) -> Array:
    """Return where to evaluate a function: the range, and two more at each end."""
    return start + step * np.arange(-2, np.ceil((stop - start) / step) + 4)


class Cubic:
    """Hermite pieces through a function's values at ``knots_for(start, ..., step)``."""

    def __init__(self, y: Array, start: float, step: float) -> None:
        slopes = (8 * (y[3:-1] - y[1:-3]) - (y[4:] - y[:-4])) / 12
        left, right, rise = slopes[:-1], slopes[1:], np.diff(y[2:-2])
        cubic = left + right - 2 * rise
        # A piece of NaN at each end stands for everything beyond.
        self.pieces = np.full((4, len(rise) + 2), np.nan)
        self.pieces[:, 1:-1] = cubic, rise - left - cubic, left, y[2:-3]
        self._start, self._step = start - step, step

    def __call__(self, x: Array) -> Array:
        """Interpolate; the result is NaN outside the range."""
        position = x - self._start
        position *= 1 / self._step
        np.clip(position, 0, self.pieces.shape[1], out=position)
        whole = np.floor(position)
        position -= whole
        index = whole.astype(np.intp)
        y = self.pieces[0].take(index, mode="clip")
        for coefficients in self.pieces[1:]:
            y *= position
            y += coefficients.take(index, out=whole, mode="clip")
        return y
