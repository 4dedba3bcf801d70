"""A copula's margins: each is a monotone CDF, mixed with the frequencies of its values.

No smooth curve follows a column whose recorders preferred round numbers, or whose
values are codes. So a new value either repeats a training value, or is drawn from the
smooth distribution, which is truncated at the column's bounds. The chance of a repeat
is near 0 wherever the smooth distribution is adequate.

Each discrete value is spread evenly over a *cell*, so that the CDF is continuous. On a
lattice the cell is one step wide. An atom of a continuous column gets one as narrow as
a spike. Other repeated values get the distance to their nearest neighbour.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, log_expit

from ..._cdf.column import ColumnDistribution
from ..._cdf.network import log_mass
from ..._stats.columns import Column, Lattice
from ..._stats.spike import RELATIVE_WIDTH
from ..._stats.univariate import UnivariateDistribution
from ..._utils.types import Array
from .bounds import find_range
from .frequencies import Frequencies, is_mostly_tied
from .levels import interpolate_logits

# This share of the smooth distribution isn't truncated, so that all scores are finite.
_UNTRUNCATED = 1e-3
# Values that repeat and are typically further apart get cells wider than a step, unless
# there are so few that they may be codes.
_MAX_STEPS_TO_NEIGHBOUR, _MAX_CODES = 4.5, 100


@dataclass(frozen=True, eq=False)
class Margin(UnivariateDistribution):
    """The sorted ``values`` with ``masses``, and ``smooth`` with the rest of the mass.

    ``widths`` are those of the values' cells. Samples lie within ``bounds``, and on the
    lattice ``rounding`` if there is one.
    """

    smooth: ColumnDistribution
    values: Array
    masses: Array
    widths: Array
    bounds: Array
    rounding: Lattice | None

    @classmethod
    def fit(cls, smooth: ColumnDistribution, x: Array, weights: Array) -> Self:
        """Mix the distribution that was fitted to the values ``x`` with their own."""
        for spike in smooth.spikes:
            x = np.where(np.abs(x - spike.location) <= spike.width, spike.location, x)
        table = Frequencies.of(x, weights, smooth.step)
        values, rounding = table.values, smooth.lattice
        bounds = find_range(smooth, values, table.counts)
        if _is_step_too_fine(smooth, table):
            smooth = replace(smooth, lattice=None, bin_width=0.0)
        widths = _cell_widths(smooth, table)
        if not smooth.lattice:
            smooth = smooth.without_spikes
        if is_mostly_tied(table.n_rows) and len(values) > 1:
            smooth = smooth.with_background(*values[[0, -1]])
        masses = table.masses(smooth, widths)
        has_mass = masses > 0
        cells = values[has_mass], masses[has_mass], widths[has_mass]
        return cls(smooth, *cells, bounds, rounding)

    def misses(self, column: Column) -> bool:
        """Tell whether the CDF is far from the empirical one at any percentile.

        Far is over 0.01, and over ``0.5 / sqrt(n)``, which is the empirical CDF's
        greatest standard error.
        """
        totals = np.cumsum(column.counts)
        at = np.searchsorted(totals, np.linspace(0.01, 0.99, 99) * totals[-1])
        errors = expit(self.intervals(column.values[at])[1]) - totals[at] / totals[-1]
        return bool(np.abs(errors).max() > max(0.01, 0.5 / np.sqrt(totals[-1])))

    def rest(self, column: Column) -> Column:
        """Return the column without the rows that the frequencies account for.

        A smooth distribution that was fitted to all the rows counts those twice. That
        matters if they are concentrated, as at the crowded end of a skewed column.
        """
        values, counts = column.values, column.counts.copy()
        counts[np.searchsorted(values, self.values)] -= self.masses * counts.sum()
        return replace(column, values=values[counts > 0], counts=counts[counts > 0])

    def with_smooth(self, smooth: ColumnDistribution) -> Self:
        """Take a new smooth distribution, and keep the cells and their masses."""
        if not self.smooth.lattice:
            smooth = replace(smooth, spikes=(), lattice=None, bin_width=0.0)
        if len(self.values) > 1:
            smooth = smooth.with_background(*self.values[[0, -1]])
        return replace(self, smooth=smooth)

    def intervals(self, x: Array) -> tuple[Array, Array]:
        """Return the logits of the CDF at the two ends of each value's cell."""
        return self._logits_at_ends(*self._cells(x))

    def logits_at_most(self, x: Array) -> Array:
        """Return the logit of the probability of a recorded value of at most ``x``."""
        centers, widths, index, masses = self._cells(x)
        lower, upper = self._logits_at_ends(centers, widths, index, masses)
        # A value that is a float's error short of the centre counts as it.
        return np.where(x < centers - 1e-6 * widths, lower, upper)

    def logit_cdf(self, x: Array) -> Array:
        centers, widths, index, masses = self._cells(x)
        lower, upper = self._logits_at_ends(centers, widths, index, masses)
        offsets = np.divide(x - centers, widths, out=np.zeros(len(x)), where=widths > 0)
        return interpolate_logits(lower, upper, np.clip(offsets + 0.5, 0, 1))

    def log_density(self, x: Array) -> Array:
        centers, widths, _, masses = self._cells(x)
        result, is_cell = np.empty(len(x)), widths > 0
        result[~is_cell] = self.smooth.log_density(centers[~is_cell])
        cells = centers[is_cell], widths[is_cell]
        result[is_cell] = self.smooth.log_convolved_density(*cells)
        low, high = self._limits
        is_inside = (low <= centers) & (centers <= high)
        factors = _UNTRUNCATED + is_inside * np.exp(self._log_factor)
        result += np.log(factors * self._smooth_mass)
        seen = masses > 0
        result[seen] = np.logaddexp(result[seen], np.log(masses[seen] / widths[seen]))
        return result

    def knots(self) -> Array:
        edges = self._centers + np.outer([-0.5, 0.5], self.widths)
        limits = self._limits[np.isfinite(self._limits)]
        return np.r_[self.smooth.knots(), limits, edges.ravel()]

    def recorded_values(self, logits: Array) -> Array:
        """Return the value whose interval holds each level, as it would be recorded."""
        lower, upper = self._intervals_of_values
        index = np.searchsorted(upper, logits)
        is_new = logits < np.r_[lower, np.inf][index]
        x = np.r_[self.values, np.nan][index]
        rest = expit(logits[is_new]) - self._masses_around[0, index[is_new]]
        # The levels stay off 0 and 1, whose quantiles may be infinite.
        levels = np.clip(rest / self._smooth_mass, 1e-15, 1 - 1e-15)
        low, high = self._limit_logits
        drawn = self.smooth.quantiles(interpolate_logits(low, high, levels))
        drawn = drawn.clip(*self.bounds)
        x[is_new] = self.rounding.nearest(drawn) if self.rounding else drawn
        return x

    def sample(self, n_samples: int, rng: np.random.RandomState) -> Array:
        return self.recorded_values(rng.logistic(size=n_samples))

    def _cells(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Return each value's cell: its centre, width, place among ours, and mass.

        The place is the number of our values below the cell. The mass is that of our
        value in it, or 0. A continuous value is a cell of no width.
        """
        x = self._on_lattice(x)
        centers, widths = np.r_[self._centers, np.inf], np.r_[self.widths, 0]
        index = np.searchsorted(centers + widths / 2, x)
        is_ours = x >= (centers - widths / 2)[index]
        return (
            np.where(is_ours, centers[index], x),
            np.where(is_ours, widths[index], self.smooth.step),
            index,
            np.where(is_ours, np.r_[self.masses, 0][index], 0),
        )

    def _logits_at_ends(
        self, centers: Array, widths: Array, index: Array, masses: Array
    ) -> tuple[Array, Array]:
        lower = self._logits(centers - widths / 2, index)
        if not widths.any():
            return lower, lower
        return lower, self._logits(centers + widths / 2, index + (masses > 0))

    def _logits(self, edges: Array, index: Array) -> Array:
        """Return the logit of the CDF at edges with ``index`` of our values below."""
        logits, (low, high) = self.smooth.logit_cdf(edges), self._limit_logits
        inside = logits.clip(low, high)
        with np.errstate(divide="ignore"):
            of_values = np.log(self._masses_around[:, index])
            truncated = np.log([inside > low, inside < high], dtype=float)
        truncated += np.array([log_mass(low, inside), log_mass(inside, high)])
        whole = np.log(_UNTRUNCATED) + log_expit([logits, -logits])
        of_smooth = np.logaddexp(truncated + self._log_factor, whole)
        below, above = np.logaddexp(of_values, of_smooth + np.log(self._smooth_mass))
        return below - above

    def _on_lattice(self, x: Array) -> Array:
        """Round to the lattice, if there is one and the values don't overflow."""
        if not self.smooth.lattice:
            return x
        with np.errstate(over="ignore", invalid="ignore"):
            points = self.smooth.lattice.nearest(x)
        return np.where(np.isfinite(points), points, x)

    @cached_property
    def _centers(self) -> Array:
        return self._on_lattice(self.values)

    @cached_property
    def _limits(self) -> Array:
        """The points of truncation: the bounds, or the ends of any cells at those."""
        low, high = self.bounds + self.smooth.step * np.array([-0.5, 0.5])
        ends = self.values + np.outer([-0.5, 0.5], self.widths)
        return np.array([ends.min(initial=low), ends.max(initial=high)])

    @cached_property
    def _limit_logits(self) -> Array:
        return self.smooth.logits_at_limits(self._limits)

    @cached_property
    def _log_factor(self) -> float:
        """The log of the factor by which truncation raises the smooth density."""
        return np.log1p(-_UNTRUNCATED) - log_mass(*self._limit_logits)

    @cached_property
    def _smooth_mass(self) -> float:
        return 1 - self.masses.sum()

    @cached_property
    def _masses_around(self) -> Array:
        """By ``i``, the sum of the first ``i`` masses and the sum of the rest."""
        padded = np.r_[0, self.masses, 0]
        return np.array([padded.cumsum()[:-1], padded[::-1].cumsum()[-2::-1]])

    @cached_property
    def _intervals_of_values(self) -> tuple[Array, Array]:
        return self.intervals(self.values)


def _is_step_too_fine(smooth: ColumnDistribution, table: Frequencies) -> bool:
    """Tell whether many values repeat, though most are several steps from any other.

    That happens if they are rounded to significant digits, or if a few have more places
    than the rest. The lattice then says nothing of how precise a typical value is.
    """
    if not smooth.lattice or len(table.values) <= _MAX_CODES:
        return False
    is_isolated = table.distances > _MAX_STEPS_TO_NEIGHBOUR * smooth.step
    is_typical = np.average(is_isolated, weights=table.counts) > 0.5
    return bool(is_typical) and is_mostly_tied(table.n_rows)


def _cell_widths(smooth: ColumnDistribution, table: Frequencies) -> Array:
    """Return the width of the cell that each of a column's values would have.

    An atom's cell is ``sqrt(2 pi)`` times its spike's deviation, and so is as tall.
    """
    values, widths, factor = table.values, table.distances, np.sqrt(2 * np.pi)
    if smooth.lattice:
        return np.full(len(values), smooth.step)
    if len(values) == 1:
        return factor * RELATIVE_WIDTH * np.abs(values + (values == 0))
    for spike in () if is_mostly_tied(table.n_rows) else smooth.spikes:
        is_atom = values == spike.location
        widths[is_atom] = np.minimum(widths[is_atom], factor * spike.width)
    return widths
