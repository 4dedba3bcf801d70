"""A column's log-density as a table, which is ten times faster than its network."""

from functools import partial

import numpy as np

from .._cubic import Cubic, knots_for
from .._line import invert
from .._typing import Array
from .column import ColumnLaw

_N_PIECES = 2048
_TOLERANCE = 1e-8
# The table spans these logits of the CDF, but no more than so many middle ranges.
_LOGITS, _MAX_RANGES = np.array([-12.0, -1, 1, 12]), 20


class ScoreTable:
    """The log-density, or with a ``bin_width`` the log of its mean over a bin.

    Values beyond the table, and in any piece that isn't exact, go through the network.
    """

    def __init__(self, law: ColumnLaw, bin_width: float | None) -> None:
        self._center, half = law.center, (bin_width or 0) / 2
        self._exact = (
            partial(law.log_bin_density, width=bin_width)
            if bin_width
            else law.log_density
        )
        least, low, high, most = invert(law, _LOGITS) - law.center
        reach = _MAX_RANGES * max(high - low, law.scale)
        start, stop = max(least, low - reach) - half, min(most, high + reach) + half
        step = max(stop - start, law.scale) / _N_PIECES
        knots = knots_for(start, stop, step)
        self._cubic = Cubic(self._exact(law.center + knots), start, step)

        middles = knots[2:-3] + step / 2
        errors = np.abs(self._cubic(middles) - self._exact(law.center + middles))
        is_rough = ~(errors < _TOLERANCE)
        if law.spike:
            is_rough |= (
                np.abs(np.abs(law.center + middles - law.spike.location) - half)
                < step + 40 * law.spike.width
            )
        is_rough = np.convolve(is_rough, np.ones(3)) > 0  # and their neighbours
        self._cubic.pieces[:, is_rough] = np.nan

    def __call__(self, x: Array) -> Array:
        scores = self._cubic(x - self._center)
        missing = np.flatnonzero(np.isnan(scores))
        if len(missing):
            scores[missing] = self._exact(x[missing])
        return scores
