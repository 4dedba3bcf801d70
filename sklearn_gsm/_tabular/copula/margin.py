"""One column's distribution: a monotone CDF, mixed with the frequencies of its values.

No smooth curve follows a column whose recorders preferred round numbers, or whose
values are codes. So a new value either repeats a training value, or is drawn from the
smooth distribution. ``frequencies`` has the chance of each repeat, which is near 0
wherever the smooth distribution is adequate.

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
from ..._cdf.component import logistic_component
from ..._stats.columns import Lattice
from ..._stats.spike import RELATIVE_WIDTH
from ..._stats.univariate import UnivariateDistribution
from ..._utils.types import Array
from .bounds import find_range
from .frequencies import Frequencies, is_mostly_tied
from .levels import interpolate_logits
from .reweighting import Reweighted, masses_around

# The weight of a wide component, which bounds the cost of a value that is new.
_FLOOR_WEIGHT = 1e-5
# Values that repeat and are typically further apart get cells wider than a step, unless
# there are so few that they may be codes.
_MAX_STEPS_TO_NEIGHBOUR, _MAX_CODES = 4.5, 100
# A cell that is this many standard deviations wide is as tall as a Gaussian.
_CELL_OF_GAUSSIAN = np.sqrt(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Margin(UnivariateDistribution):
    """The sorted ``values`` with ``masses``, and ``smooth`` with the rest of the mass.

    ``widths`` are those of the values' cells. Samples lie within ``bounds``, and on the
    lattice ``rounding`` if there is one.
    """

    smooth: Reweighted
    values: Array
    masses: Array
    widths: Array
    bounds: Array
    rounding: Lattice | None

    @classmethod
    def fit(cls, whole: ColumnDistribution, x: Array, weights: Array) -> Self:
        """Mix the distribution that was fitted to the values ``x`` with their own."""
        for spike in whole.spikes:
            x = np.where(np.abs(x - spike.location) <= spike.width, spike.location, x)
        table = Frequencies.of(x, weights, whole.step)
        values, rounding = table.values, whole.lattice
        bounds = find_range(whole, values, table.counts)
        if _is_step_too_fine(whole, table):
            whole = replace(whole, lattice=None, bin_width=0.0)
        widths = _cell_widths(whole, table)
        if not whole.lattice:
            whole = replace(whole, spikes=())
        if is_mostly_tied(table.n_rows) and len(values) > 1:
            whole = _with_floor(whole, values)
        masses = table.masses(whole, widths)
        has_mass = masses > 0
        cells = values[has_mass], masses[has_mass], widths[has_mass]
        # No limit or edge of the smooth part may cut through a cell.
        reach = values[has_mass] + np.outer([-0.5, 0.5], widths[has_mass])
        low = reach.min(initial=bounds[0] - whole.step / 2)
        high = reach.max(initial=bounds[1] + whole.step / 2)
        edges = values[:-1] + (whole.step or np.diff(values)) / 2
        rest = table.counts / table.counts.sum() - masses
        smooth = Reweighted.fit(whole, (low, high), edges, rest, len(x))
        return cls(smooth, *cells, bounds, rounding)

    @property
    def lattice(self) -> Lattice | None:
        return self.smooth.whole.lattice

    @property
    def bin_width(self) -> float:
        return self.smooth.whole.step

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
        result = self.smooth.log_density(centers, widths) + np.log(self._smooth_mass)
        seen = masses > 0
        result[seen] = np.logaddexp(result[seen], np.log(masses[seen] / widths[seen]))
        return result

    def log_convolved_density(self, x: Array, width: float) -> Array:
        """Return ``log_density``, since values are already spread over their cells."""
        return self.log_density(x)

    def knots(self) -> Array:
        edges = self._centers + np.outer([-0.5, 0.5], self.widths)
        return np.r_[self.smooth.whole.knots(), self.smooth.edges[1:-1], edges.ravel()]

    def recorded_values(self, logits: Array) -> Array:
        """Return the value whose interval holds each level, as it would be recorded."""
        lower, upper = self._intervals_of_values
        index = np.searchsorted(upper, logits)
        is_new = logits < np.r_[lower, np.inf][index]
        x = np.r_[self.values, np.nan][index]
        rest = expit(logits[is_new]) - self._masses_around[0, index[is_new]]
        drawn = self.smooth.quantiles(rest / self._smooth_mass).clip(*self.bounds)
        x[is_new] = self.rounding.nearest(drawn) if self.rounding else drawn
        return x

    def sample(self, n_samples: int, rng: np.random.RandomState) -> Array:
        return self.recorded_values(rng.logistic(size=n_samples))

    def _cells(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Return each value's cell: its centre, width, place among ours, and mass.

        The place is the number of our values below the cell. The mass is that of our
        value in it, or 0. A continuous value is a cell of no width.
        """
        if self.lattice:
            x = self._on_lattice(x)
        centers, widths = np.r_[self._centers, np.inf], np.r_[self.widths, 0]
        index = np.searchsorted(centers + widths / 2, x)
        is_ours = x >= (centers - widths / 2)[index]
        return (
            np.where(is_ours, centers[index], x),
            np.where(is_ours, widths[index], self.bin_width),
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
        logits = self.smooth.logit_cdf(edges)
        if not len(self.values):
            return logits
        with np.errstate(divide="ignore"):
            log_masses = np.log(self._masses_around[:, index])
        of_smooth = log_expit([logits, -logits]) + np.log(self._smooth_mass)
        below, above = np.logaddexp(log_masses, of_smooth)
        return below - above

    def _on_lattice(self, x: Array) -> Array:
        """Round to the lattice, except values so large that this would overflow."""
        assert self.lattice
        with np.errstate(over="ignore", invalid="ignore"):
            points = self.lattice.nearest(x)
        return np.where(np.isfinite(points), points, x)

    @cached_property
    def _centers(self) -> Array:
        return self._on_lattice(self.values) if self.lattice else self.values

    @cached_property
    def _smooth_mass(self) -> float:
        return 1 - self.masses.sum()

    @cached_property
    def _masses_around(self) -> Array:
        return masses_around(self.masses)

    @cached_property
    def _intervals_of_values(self) -> tuple[Array, Array]:
        return self.intervals(self.values)


def _is_step_too_fine(whole: ColumnDistribution, table: Frequencies) -> bool:
    """Tell whether many values repeat, though most are several steps from any other.

    That happens if they are rounded to significant digits, or if a few have more places
    than the rest. The lattice then says nothing of how precise a typical value is.
    """
    if not whole.lattice or len(table.values) <= _MAX_CODES:
        return False
    is_isolated = table.distances > _MAX_STEPS_TO_NEIGHBOUR * whole.step
    is_typical = np.average(is_isolated, weights=table.counts) > 0.5
    return bool(is_typical) and is_mostly_tied(table.n_rows)


def _cell_widths(whole: ColumnDistribution, table: Frequencies) -> Array:
    """Return the width of the cell that each of a column's values would have."""
    values = table.values
    if whole.lattice:
        return np.full(len(values), whole.step)
    if len(values) == 1:
        return _CELL_OF_GAUSSIAN * RELATIVE_WIDTH * np.abs(values + (values == 0))
    widths = table.distances
    for spike in () if is_mostly_tied(table.n_rows) else whole.spikes:
        is_atom = values == spike.location
        widths[is_atom] = np.minimum(widths[is_atom], _CELL_OF_GAUSSIAN * spike.width)
    return widths


def _with_floor(whole: ColumnDistribution, values: Array) -> ColumnDistribution:
    """Add a faint logistic component that spans the sorted values."""
    floor = logistic_component(values[[0, -1]].mean(), np.ptp(values) / 10)
    weights = np.r_[whole.weights * (1 - _FLOOR_WEIGHT), _FLOOR_WEIGHT]
    return replace(whole, components=[*whole.components, floor], weights=weights)
