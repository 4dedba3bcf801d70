"""The evenly spaced values that the pixels of quantized images can take.

An image of integers stays on such a grid when it is shifted and rescaled, as by
``x / 127.5 - 1``, and its code length shouldn't change. So the grid is inferred from
the training values: it is the coarsest one that holds them all, up to the rounding
error of floats. Each channel has its own, since they are often standardized separately.

The lattice of a table's column, in ``_stats.columns``, allows each gap an error of a
hundredth of a step. That is too little for rescaled pixels in float16, or for 16 bits
in float32. Here the error that is allowed follows from the precision of the type.
"""

from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from .._utils.types import Array

# The usual grids are the integers, and 8-bit and 16-bit values scaled to [0, 1].
_FRACTIONAL_STEPS = (1 / 255, 1 / 65535)
# This allows for a few operations in float32, which float64 images have often been in.
_MIN_RELATIVE_ERROR = 4e-7
# In steps, this allows for the digits that are lost when a large mean is subtracted.
_CANCELLATION_ERROR = 1e-3
_MAX_ERROR = 0.2  # It is in steps too. At 0.5, every value would lie on every grid.
# An unusual grid has at most 16 bits, with a margin for rounding. Values on a finer
# one, such as the luminance of RGB, count as continuous.
_MAX_STEPS = 1.05 * 2**16
_MAX_STEPS_IN_LEAST_GAP = 8  # Images that skip levels seldom skip more everywhere.
_MIN_VALUES_FOR_OWN_GRID = 16  # Fewer could well fit a coarser grid by chance.
_SAMPLE_SIZE = 512  # It is above the 256 values of 8 bits, which are thus all kept.


class Grid(NamedTuple):
    """The values ``origin + k * step``, for all integers ``k``."""

    step: float
    origin: float = 0.0

    def counts(self, values: Array) -> Array:
        """Return each value's ``k`` in float64, without rounding it."""
        return np.subtract(values, self.origin, dtype=np.float64) / self.step

    def holds(self, values: Array, precision: float = 0.0) -> bool:
        """Tell whether all values lie on the grid, up to rounding error.

        ``precision`` is that of a type which the values were converted from.
        """
        if values.dtype.kind != "f" and self == (1, 0):
            return True
        return bool(self.holds_each(values, precision).all())

    def holds_each(self, values: Array, precision: float = 0.0) -> Array:
        """Tell which of the values lie on the grid, as ``holds`` does of all."""
        counts = self.counts(values)
        size = np.abs(counts).max() + abs(self.origin) / self.step
        error = size * max(precision, _precision(values), _MIN_RELATIVE_ERROR)
        if self.step % 1 == self.origin % 1 == 0:
            error = 0  # Floats hold integers exactly.
        error += _CANCELLATION_ERROR * min(np.ptp(counts), 1)
        return np.abs(counts - counts.round()) <= min(error, _MAX_ERROR)


def sample_values(channel: Array) -> Array:
    """Return enough of a channel's distinct values to find its grid, in their type.

    Half are spread over the range. The others bound the narrowest gaps, where a value
    that is off the grid of all others would show.
    """
    values = np.unique(channel)
    if len(values) <= _SAMPLE_SIZE:
        return values
    spread = np.linspace(0, len(values) - 1, _SAMPLE_SIZE // 2).astype(int)
    gaps = np.diff(values.astype(np.float64))
    narrow = np.argpartition(gaps, _SAMPLE_SIZE // 4)[: _SAMPLE_SIZE // 4]
    return values[np.r_[spread, narrow, narrow + 1]]


def infer_grids(channels: Sequence[Sequence[Array]]) -> list[Grid | None]:
    """Return each channel's grid, or None for each if any channel is continuous.

    ``channels`` holds, for each channel, the ``sample_values`` of the images that have
    it. A constant channel shows no step, and takes the least of the others.
    """
    shared = find_grid([values for parts in channels for values in parts])
    grids, constants = [], {}
    for c, parts in enumerate(channels):
        _check_same_units(parts)
        values = np.unique(np.concatenate(parts))
        has_few = len(values) < _MIN_VALUES_FOR_OWN_GRID
        grids.append(shared if shared and has_few else find_grid(parts))
        if len(values) == 1 and not shared:
            constants[c] = float(values[0])
    steps = [grid.step for c, grid in enumerate(grids) if grid and c not in constants]
    for c, value in constants.items():
        grids[c] = Grid(min(steps), value) if steps else None
    return grids if all(grids) else [None] * len(grids)


def find_grid(parts: Sequence[Array]) -> Grid | None:
    """Return the coarsest grid that holds the values of all parts, if there is one.

    Its origin is the least value, unless the grid is a usual one that holds zero.
    """
    values = np.unique(np.concatenate(parts, dtype=np.float64))
    precision = max(map(_precision, parts))
    for grid in _candidates(values, precision):
        counts = np.unique(grid.counts(values).round())
        # float32 and float64 can each have their own version of a point, but no more.
        if 2 * len(counts) >= len(values) and grid.holds(values, precision):
            # Python's integers can't overflow.
            factor = gcd(*(int(count) - int(counts[0]) for count in counts)) or 1
            has_zero = grid.origin == 0 and counts[0] % factor == 0
            origin = 0.0 if has_zero else grid.origin + grid.step * float(counts[0])
            return Grid(grid.step * factor, origin)
    return None


def _candidates(values: Array, precision: float) -> Iterator[Grid]:
    """Yield the usual grids, and then those whose step divides the narrowest gap.

    Any values lie on a grid that is as fine as their rounding error, so a step must be
    wider than that. Integers have no such error, while their type can hold them all.
    """
    size, finest = np.abs(values).max(), np.ptp(values) / _MAX_STEPS
    spacing = precision * size
    if spacing <= 2:
        yield Grid(1.0)
    for step in _FRACTIONAL_STEPS:
        if step > max(spacing / 2, _MIN_RELATIVE_ERROR * size / _MAX_ERROR):
            yield Grid(step)
    gaps = np.diff(values)
    is_real = gaps > finest  # The others are rounding errors.
    if is_real.any():
        for divisor in range(1, _MAX_STEPS_IN_LEAST_GAP + 1):
            step = gaps[is_real].min() / divisor
            if step > max(2 * spacing, finest):
                yield _refine(values, step)


def _refine(values: Array, step: float) -> Grid:
    """Fit a grid to sorted values by least squares, starting from a rough step.

    A rough step would miscount the steps in a wide gap. So it is first improved from
    the narrow gaps, and then from ever wider ones.
    """
    gaps = np.diff(values)
    for widest in np.geomspace(1.5 * step, 2 * gaps.max(), 20):
        narrow = gaps[(step / 2 < gaps) & (gaps <= widest)]
        if narrow.size:
            step = narrow.sum() / np.round(narrow / step).sum()
    counts = np.r_[0, np.round(gaps / step).cumsum()]
    step, shift = np.polyfit(counts, values - values[0], 1)
    return Grid(float(step), float(values[0] + shift))


def _check_same_units(images: Sequence[Array]) -> None:
    """Refuse fractions of 1 beside integers above 1, from each image's values."""
    others = [values for values in images if not Grid(1).holds(values)]
    are_fractions = all(values.max() <= 1 and find_grid([values]) for values in others)
    if others and max(values.max() for values in images) > 1 and are_fractions:
        raise ValueError(
            "Some images hold integers and others fractions of 1. Put them in the same "
            "units, or set bin_width."
        )


def _precision(values: Array) -> float:
    """Return the relative spacing of the values' type, which is zero for integers."""
    return float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0.0
