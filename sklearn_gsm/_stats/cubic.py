"""Piecewise polynomials on an even grid, which stand in for functions that are costly.

On an even grid a value's piece is found by one multiplication, where SciPy's splines
need a search. ``Cubic`` interpolates, and ``CheckedTable`` falls back on the function
where that is inaccurate. ``QuantileTable`` is for quantile functions, which jump at the
gaps of a distribution, and are too costly to fall back on.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from .._utils.parallel import fill_blocks
from .._utils.types import Array

# The pieces of a CheckedTable. With this many, its coefficients take 64 kB of cache.
_N_CUBICS = 2048
# A QuantileTable spans the logits from -16 to 16, so probabilities down to 1e-7.
_N_PIECES, _WIDTH = 128, 0.25
# A piece's error must be under this share of the spread, or of the way to the centre.
_TOLERANCE = 1e-10
# After four divisions, about one level in 100,000 is in the piece that holds a jump.
_N_PARTS, _MAX_DIVISIONS = 8, 4
# If more pieces fail at once, rounding is the likely cause, which no division mends.
_MAX_DIVIDED = 512
# Pieces of degree 7 are interpolated at Chebyshev's points, which include both ends.
_NODES = chebyshev.chebpts2(8)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, 7))
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES / 2, 7))


def knots_for(start: float, stop: float, step: float) -> Array:
    """Return the grid that ``Cubic`` needs: the range, and two knots past each end."""
    return start + step * np.arange(-2, np.ceil((stop - start) / step) + 4)


class Cubic:
    """Cubic Hermite interpolation of the values ``y`` at ``knots_for(start, ...)``.

    The derivatives at the knots come from five-point central differences. ``pieces``
    has a column of coefficients for each interval, the highest power first.
    """

    def __init__(self, y: Array, start: float, step: float) -> None:
        derivatives = (8 * (y[3:-1] - y[1:-3]) - (y[4:] - y[:-4])) / 12
        left, right, rise = derivatives[:-1], derivatives[1:], np.diff(y[2:-2])
        cubic = left + right - 2 * rise
        # An extra piece of NaN at each end covers all values outside the range.
        self.pieces = np.full((4, len(rise) + 2), np.nan)
        self.pieces[:, 1:-1] = cubic, rise - left - cubic, left, y[2:-3]
        self._start, self._step = start - step, step

    def __call__(self, x: Array) -> Array:
        """Interpolate by Horner's rule. The result is NaN outside the range."""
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


class CheckedTable:
    """A function that is interpolated where that is accurate, and evaluated elsewhere.

    Each piece between ``start`` and ``stop`` is checked at its midpoint, where its
    error must be under ``tolerance``. The function itself is called in and beside a
    piece that fails, near the discontinuities ``jumps``, and out of range.
    """

    def __init__(
        self,
        function: Callable[[Array], Array],
        start: float,
        stop: float,
        tolerance: float,
        jumps: Sequence[float] = (),
    ) -> None:
        step = (stop - start) / _N_CUBICS
        knots = knots_for(start, stop, step)
        self._function, self._cubic = function, Cubic(function(knots), start, step)
        midpoints = knots[2:-3] + step / 2
        fails = ~(np.abs(self._cubic(midpoints) - function(midpoints)) < tolerance)
        for jump in jumps:
            fails |= np.abs(midpoints - jump) < step
        self._cubic.pieces[:, np.convolve(fails, np.ones(3)) > 0] = np.nan

    def __call__(self, x: Array) -> Array:
        y = self._cubic(x)
        missing = np.flatnonzero(np.isnan(y))
        if len(missing):
            y[missing] = self._function(x[missing])
        return y


class QuantileTable:
    """Increasing ``functions`` of a logit, which are tabulated on first use.

    A piece that isn't accurate, such as one with a gap between two modes, is divided
    into equal parts, and so on. All functions share one array of pieces, so that the
    number of NumPy calls doesn't grow with the columns.
    """

    def __init__(self, functions: Sequence[Callable[[Array], Array]]) -> None:
        self._functions = functions

    def __call__(self, logits: Array, n_jobs: int | None = None) -> Array:
        """Apply each function to its column, or a single one to an array of any shape.

        NaN stays NaN. A function itself is called where no piece is accurate.
        """
        _, _, first_pieces = self._pieces

        def look_up(block: Array) -> Array:
            # A piece of NaN at each end covers all logits outside the range.
            position = block / _WIDTH + (_N_PIECES / 2 + 1)
            position = np.fmin(np.maximum(position, 0), _N_PIECES + 1)
            return self._interpolate(first_pieces, position)

        rows = logits.reshape(-1, len(self._functions))
        x = fill_blocks(np.empty(rows.shape), look_up, rows, n_jobs, n_copies=8)
        missing = np.flatnonzero(np.isnan(x) & ~np.isnan(rows))
        columns = missing % len(self._functions)
        for j in set(columns.tolist()):
            cells = missing[columns == j]
            x.flat[cells] = self._functions[j](rows.flat[cells])
        return x.reshape(logits.shape)

    def _interpolate(self, first: Array, position: Array) -> Array:
        """Apply Horner's rule at ``position``, counted in pieces from ``first``."""
        coefficients, first_parts, _ = self._pieces
        whole = np.floor(position)
        index, t = first + whole.astype(np.intp), position - whole - 0.5
        x = coefficients[-1].take(index)
        for row in coefficients[-2::-1]:
            x *= t
            x += row.take(index, mode="clip")
        failed = np.flatnonzero(np.isnan(x))
        parts = first_parts[index.take(failed)]
        if len(divided := failed[parts > 0]):
            within = (t.take(divided) + 0.5) * _N_PARTS
            x.flat[divided] = self._interpolate(parts[parts > 0], within)
        return x

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array]:
        """Join the results of ``_tabulate``, and find each function's first piece."""
        coefficients, first_parts = zip(*map(_tabulate, self._functions), strict=True)
        sizes = [len(parts) for parts in first_parts]
        first_pieces = np.cumsum([0, *sizes[:-1]])
        parts = np.concatenate(first_parts)
        parts += (parts > 0) * first_pieces.repeat(sizes)
        return np.hstack(coefficients), parts, first_pieces


def _tabulate(function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return the coefficients of each piece, and the index of its first part or 0.

    The coefficients have shape (8, n_pieces), and are NaN for an inaccurate piece. Its
    error is judged by its last two Chebyshev coefficients.
    """
    low, high = function(np.array([-1.0, 1.0]))
    width, end = _WIDTH, _WIDTH * _N_PIECES / 2
    starts = width * np.arange(-1, _N_PIECES + 1) - end
    coefficients, first_parts = [], []
    for depth in range(_MAX_DIVISIONS + 1):
        logits = starts + width * (_NODES[:, None] + 1) / 2
        x = function(logits.ravel()).reshape(logits.shape)
        # Subtracting a piece's first value keeps an offset from costing precision.
        powers = _TO_POWERS @ (x - x[0])
        powers[0] += x[0]
        error = np.abs(_TO_CHEBYSHEV[-2:] @ (x - x[0])).sum(axis=0)
        unit = (np.abs(x - low) + np.abs(x - high)).min(axis=0)
        fails = ~(error <= _TOLERANCE * unit + np.spacing(np.abs(x[0])))
        is_outside = np.abs(starts + width / 2) > end
        coefficients.append(np.where(fails | is_outside, np.nan, powers))
        is_divided = fails & ~is_outside
        is_divided &= depth < _MAX_DIVISIONS and is_divided.sum() <= _MAX_DIVIDED
        n_pieces = sum(block.shape[1] for block in coefficients)
        first_parts.append(
            is_divided * (n_pieces + _N_PARTS * (is_divided.cumsum() - 1))
        )
        if not is_divided.any():
            break
        width /= _N_PARTS
        starts = np.add.outer(starts[is_divided], width * np.arange(_N_PARTS)).ravel()
    return np.hstack(coefficients), np.concatenate(first_parts)
