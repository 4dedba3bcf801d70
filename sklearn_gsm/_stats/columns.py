"""What a column is: its location and scale, its step, its atoms and its bounds.

Counts, ratings and rounded measurements lie on a lattice, whose spacing is the column's
step. The *cell* of a value is the interval of one step around it. Every density scores
a value on a step as the mass of its cell, divided by the step.

An atom is a value that is repeated far more often than the others, such as the zero of
a column of amounts. All of this is found from the sorted distinct ``values`` and their
``counts``. None of it depends on the column's units, except that whole numbers always
have a step.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import floor

import numpy as np

from .._utils.types import Array
from .robust import center_and_scale_of, frequency_tables, weighted_quantiles
from .spike import RELATIVE_WIDTH, Spike, find_spike, spike_at

# Values that agree to this share of the column's scale differ only by floating-point
# error, as the differences of prices do.
_FLOAT_ERROR = 1e-9
# Floats can count this many steps exactly.
_MAX_STEPS = 1e15
# In a short column, even the nearest two values can be many steps apart.
_MAX_STEPS_IN_LEAST_GAP = 1000
# This many of the gaps are enough to rule out a wrong step.
_N_SCREENED_GAPS = 8
# A gap may be this many steps from a whole number, as it is after storage in float32.
_STEP_TOLERANCE = 0.01
# A step is accepted if continuous values would fit it as well with this probability.
_SIGNIFICANCE = 1e-6
# Each atom costs a pass over the values whenever the distribution is evaluated.
_MAX_ATOMS = 16
# An end of a lattice that has this many rows, and none beyond it, is taken as a bound.
_ROWS_AT_BOUND = 5


@dataclass(frozen=True)
class Lattice:
    """The values ``origin + k * step`` for whole numbers ``k``.

    If they are decimal numbers, ``decimals`` is their number of places.
    """

    origin: float
    step: float
    decimals: int | None

    def nearest(self, x: Array) -> Array:
        """Round to the lattice. Three steps of 0.1 give exactly the float 0.3."""
        points = self.origin + self.step * np.rint((x - self.origin) / self.step)
        if self.decimals is not None:
            points = points.round(self.decimals)
        return points + 0.0  # This turns a negative zero into zero.

    def merge(self, values: Array, counts: Array) -> tuple[Array, Array]:
        """Return one value and the total count for each occupied point."""
        first = np.flatnonzero(np.diff(values, prepend=-np.inf) > self.step / 2)
        return values[first], np.add.reduceat(counts, first)


@dataclass(frozen=True, eq=False)
class Column:
    """The description of one column's observed values.

    Attributes
    ----------
    values, counts : ndarray of shape (n_distinct,)
        The sorted distinct values, and the weighted number of rows that have each.
    center, scale : float
        The median, and a robust standard deviation that is always positive.
    lattice : Lattice or None
        The values that the column can take, or None if it is continuous.
    """

    values: Array
    counts: Array
    center: float
    scale: float
    lattice: Lattice | None

    @property
    def step(self) -> float:
        """The step of the lattice, or 0 if the column is continuous."""
        return self.lattice.step if self.lattice else 0.0

    @property
    def is_constant(self) -> bool:
        return len(self.values) == 1

    @cached_property
    def atoms(self) -> list[Spike]:
        """A spike for each value that is repeated far more often than the others."""
        return split_atoms(self.values, self.counts, self.scale, self.step)[0]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that the column can be taken to have."""
        return find_bounds(self.values, self.counts, self.step, self.atoms)


def describe_columns(X: Array, weights: Array) -> list[Column]:
    """Describe each column of weighted rows, whose missing values are NaN."""
    tables, columns = frequency_tables(X, weights), []
    for table, center, scale in zip(tables, *center_and_scale_of(tables), strict=True):
        lattice = find_lattice(*table, scale) or _whole_numbers(table[0])
        if lattice:
            table = lattice.merge(*table)
            scale = scale if len(table[0]) > 1 else lattice.step
        columns.append(Column(*table, center, scale, lattice))
    return columns


def centers_and_scales(columns: Sequence[Column]) -> tuple[Array, Array]:
    """Return the median and the robust standard deviation of each column."""
    center, scale = np.array([(column.center, column.scale) for column in columns]).T
    return center, scale


def column_steps(columns: Sequence[Column]) -> Array:
    """Return the step of each column, which is 0 if it is continuous."""
    return np.array([column.step for column in columns])


def find_lattice(values: Array, counts: Array, scale: float) -> Lattice | None:
    """Return the coarsest lattice that holds all the values, or None if none does.

    Its step is the least gap between values, divided by a whole number. Any two values
    lie on a lattice, so they count as one only if there are more than two rows.
    """
    gaps = np.diff(values)
    gaps = gaps[gaps > _FLOAT_ERROR * scale]
    if len(gaps) == 0 or counts.sum() <= 2 or gaps.max() > _MAX_STEPS * gaps.min():
        return None
    least_gap = gaps[gaps < (1 + 2 * _STEP_TOLERANCE) * gaps.min()].mean()
    divisors = np.arange(1, _MAX_STEPS_IN_LEAST_GAP + 1)
    screened = gaps[:: len(gaps) // _N_SCREENED_GAPS + 1] / least_gap
    errors = _distance_to_integers(np.outer(screened, divisors)).max(axis=0)
    # A divisor that is exact comes first. Otherwise the least gap is itself inexact, so
    # the first few divisors get ten times the tolerance.
    close = divisors[errors < 10 * _STEP_TOLERANCE][:_N_SCREENED_GAPS]
    for divisor in np.r_[divisors[errors < _SIGNIFICANCE][:1], close]:
        step = gaps.sum() / np.rint(gaps / least_gap * divisor).sum()
        error = _distance_to_integers(gaps / step).max()
        chance = divisor * (2 * error) ** (len(gaps) - 1)
        if step < 2 * np.spacing(np.abs(values[[0, -1]]).max()):
            return None  # All floats of this size lie on such a lattice.
        if len(gaps) == 1 or (error < _STEP_TOLERANCE and chance < _SIGNIFICANCE):
            decimals = _decimals(values, step)
            step = step if decimals is None else round(step, decimals)
            return Lattice(values[np.abs(values).argmin()], step, decimals)
    return None


def split_atoms(
    values: Array, counts: Array, scale: float, step: float
) -> tuple[list[Spike], Array, Array]:
    """Return a spike for each atom, and the other values with their counts.

    Each spike's weight is its share of the rows that the spikes before it leave.
    ``scale`` is the column's, and ``step`` is that of its lattice, or 0.
    """
    if step:  # A spike must lie within its cell, however fine the lattice is.
        scale = min(scale, step / (10 * RELATIVE_WIDTH))
    rows, scales = values[:, None], np.array([scale])
    points = _joint_atoms(values, counts, step)
    if len(points) < 2:
        median = weighted_quantiles(values, counts, [0.5])
        only = find_spike(rows, counts, median, scales, favor_center=False)
        points = only.location if only else np.empty(0)
    spikes = []
    for point in points[:, None]:
        spike = spike_at(point, rows, counts, scales)
        if spike and _are_ties(spike, rows, counts):
            spikes.append(spike)
            rows, counts = spike.remove(rows, counts)
    return spikes, rows[:, 0], counts


def find_bounds(
    values: Array, counts: Array, step: float, spikes: list[Spike]
) -> tuple[float, float]:
    """Return the least and the greatest value that the column can be taken to have.

    An end of the data is a bound if it is an atom, or a common value of a lattice.
    Otherwise, a column that keeps one sign is bounded by zero.
    """
    ends = values[[0, -1]]
    is_bound = np.isin(ends, [spike.location[0] for spike in spikes])
    is_bound |= (step > 0) & (counts[[0, -1]] >= _ROWS_AT_BOUND)
    by_sign = 0 if ends[0] >= 0 else -np.inf, 0 if ends[1] <= 0 else np.inf
    low, high = np.where(is_bound, ends, by_sign)
    return low, high


def _are_ties(spike: Spike, rows: Array, counts: Array) -> bool:
    """Tell whether the middle half of a spike's rows differ by rounding error at most.

    They don't at a pole of the density, or in a column that spans many powers of ten.
    """
    members = spike.rows_within(rows, 1)
    low, high = weighted_quantiles(rows[members, 0], counts[members], [0.25, 0.75])
    error = 1000 * np.spacing(spike.width / RELATIVE_WIDTH + np.abs(spike.location))
    return bool(high - low <= error[0])


def _whole_numbers(values: Array) -> Lattice | None:
    """Return the integers if they hold the sorted values, however few those are."""
    is_whole = values[0] % 1 == 0 and not (values % 1).any()
    is_exact = max(-values[0], values[-1]) < _MAX_STEPS
    return Lattice(0.0, 1.0, 0) if is_whole and is_exact else None


def _joint_atoms(values: Array, counts: Array, step: float) -> Array:
    """Return a group of values that are four times as frequent as any outside it.

    ``find_spike`` misses such a group, because its members hide each other. A column
    that is censored at both ends has one. Each member needs 1% of the rows, and ten
    rows. On a lattice only the two ends can form a group. Values that recorders prefer,
    such as whole numbers, would be one in some samples and not in others.

    A few values that are typically repeated ten times, but lie on no lattice, are all
    atoms. The logarithms of counts are such values. The rarest is left out, because a
    spike must be mixed with something.
    """
    if not step and len(values) <= _MAX_ATOMS and np.median(counts) >= 10:
        return values[np.argsort(-counts, kind="stable")[:-1]]
    common = np.flatnonzero(counts >= max(0.01 * counts.sum(), 10))
    if step:
        common = np.intersect1d(common, [0, len(values) - 1])
    common = common[np.argsort(-counts[common], kind="stable")]
    for n_atoms in range(min(len(common), _MAX_ATOMS, len(values) - 1), 1, -1):
        group = common[:n_atoms]
        are_apart = np.diff(np.sort(values[group])).min() > 1.5 * step
        if are_apart and counts[group[-1]] >= 4 * np.delete(counts, group).max():
            return values[group]
    return np.empty(0)


def _decimals(values: Array, step: float) -> int | None:
    """Return the number of decimal places of values on a lattice, if they have few.

    The places tried are those that write the step with up to four digits. A value may
    be off by the precision of a float32, or by a millionth of a step.
    """
    tolerance = np.finfo(np.float32).eps * np.abs(values) + 1e-6 * step
    fewest = max(0, -floor(np.log10(step * (1 + _STEP_TOLERANCE))))
    for places in range(fewest, min(fewest + 4, sys.float_info.dig)):
        is_exact = np.abs(values.round(places) - values) <= tolerance
        if is_exact.all() and np.isclose(round(step, places), step, atol=0):
            return places
    return None


def _distance_to_integers(x: Array) -> Array:
    return np.abs(x - np.rint(x))
