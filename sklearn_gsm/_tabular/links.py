"""Links: the increasing maps from a latent value to the value that is recorded.

A model predicts a latent value, by a mixture of Student distributions. A link gives
that prediction the column's own support, such as whole numbers or amounts with exact
zeros. A discrete value stands for a whole interval of latent values.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._cdf.network import log_mass
from .._gsm.conditioning.terms import StudentTerms
from .._stats.columns import Column
from .._utils.types import Array
from .copula.levels import MIN_WIDTH, Levels
from .copula.margin import Margin
from .copula.rectangles import truncated_student

# For its moments, a Student's t is divided into these bins. Each is replaced by the
# uniform distribution that has its mass, mean and variance.
_EDGES = np.r_[-1e4, np.sinh(np.linspace(-2.4, 2.4, 25)), 1e4]
# A term with less weight than this is left out of the moments.
_NEGLIGIBLE_WEIGHT = 1e-4
# The number of steps of the function that stands in for a link in the moments.
_N_STEPS = 2**14
# A margin's quantiles are accurate up to this logit, which is a probability of 1e-11.
_LAST_LOGIT = 25
# A continuous column of one sign goes down to this fraction of its least value.
_LEAST_FRACTION = 1e-3


class Link(ABC):
    """An increasing map, which may be constant over intervals."""

    @abstractmethod
    def values(self, latent: Array) -> Array:
        """Return the recorded values."""

    @abstractmethod
    def at_most(self, x: Array) -> Array:
        """Return the latent value below which the recorded one is at most ``x``."""

    @abstractmethod
    def cells(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the latent ends of each value's cell, and the log of its own width.

        A continuous value gets a cell so narrow that densities are constant over it.
        """

    @abstractmethod
    def moment(self, terms: StudentTerms, power: int) -> Array:
        """Return each row's mean of ``(value - center)**power``, for 1 or 2."""

    @property
    @abstractmethod
    def center(self) -> float:
        """A typical value."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value."""


@dataclass(frozen=True, eq=False)
class LinearLink(Link):
    """A shift and a scaling, after which values are rounded and kept within bounds."""

    column: Column

    @property
    def center(self) -> float:
        return self.column.center

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """A column of one sign that never reaches zero stays off it."""
        ends, bounds = self.column.values[[0, -1]], np.array(self.column.bounds)
        if len(self.column.values) <= 2:
            return ends[0], ends[1]
        nearest = ends * _LEAST_FRACTION
        if lattice := self.column.lattice:
            n_steps = np.floor(np.abs(ends) / lattice.step - 0.01).clip(0)
            nearest = lattice.nearest(ends - np.sign(ends) * n_steps * lattice.step)
        low, high = np.where(bounds == 0, nearest, bounds)
        return low, high

    def unrounded(self, latent: Array) -> Array:
        return self.center + self.column.scale * latent

    def within_data(self, latent: Array) -> Array:
        """Return unrounded values. One beyond a bound moves to that end of the data."""
        x, (low, high) = self.unrounded(latent), self.bounds
        x = np.where(x <= low, self.column.values[0], x)
        return np.where(x >= high, self.column.values[-1], x)

    def values(self, latent: Array) -> Array:
        x, lattice = self.unrounded(latent), self.column.lattice
        return (lattice.nearest(x) if lattice else x).clip(*self.bounds)

    def at_most(self, x: Array) -> Array:
        (low, high), lattice, edges = self.bounds, self.column.lattice, x
        if lattice:  # A value that is a float's error short of a point counts as it.
            edges = lattice.nearest(x - lattice.step * 0.499999) + lattice.step / 2
        edges = np.where(x < low, -np.inf, np.where(x >= high, np.inf, edges))
        return (edges - self.center) / self.column.scale

    def cells(self, x: Array) -> tuple[Array, Array, Array]:
        """On a lattice, the cell at a bound takes the mass beyond it."""
        column = self.column
        if not column.lattice:
            latent = (x - self.center) / column.scale
            widths = MIN_WIDTH * (1 + np.abs(latent))
            lower, upper = latent - widths / 2, latent + widths / 2
            return lower, upper, np.log((upper - lower) * column.scale)
        points, step = column.lattice.nearest(x), column.lattice.step
        ends = np.add.outer([-step / 2, step / 2], points - self.center) / column.scale
        is_at_bound = np.abs(np.subtract.outer(self.bounds, points)) < step / 2
        lower, upper = np.where(is_at_bound, [[-np.inf], [np.inf]], ends)
        return lower, upper, np.full(len(x), np.log(step))

    def moment(self, terms: StudentTerms, power: int) -> Array:
        """Use the closed form, which neglects the rounding and the bounds."""
        moments = terms.locations
        if power == 2:
            moments = moments**2 + terms.scales**2 * terms.variances()
        return np.vecdot(np.exp(terms.log_weights), moments) * self.column.scale**power


@dataclass(frozen=True, eq=False)
class QuantileLink(Link):
    """The map that takes the quantiles of the latent values to those of ``margin``.

    The average of all rows' predictions has a CDF with these ``logits`` at these latent
    ``knots``. So the predicted distributions average to the margin, which was fitted to
    ``n_rows``.
    """

    knots: Array
    logits: Array
    margin: Margin
    n_rows: int

    @cached_property
    def center(self) -> float:
        return float(self.margin.recorded_values(np.zeros(1))[0])

    @property
    def bounds(self) -> tuple[float, float]:
        return self.margin.bounds[0], self.margin.bounds[1]

    def values(self, latent: Array) -> Array:
        logits = np.interp(latent, self.knots, self.logits)
        return self.margin.recorded_values(logits.clip(-_LAST_LOGIT, _LAST_LOGIT))

    def at_most(self, x: Array) -> Array:
        logits = self.margin.logits_at_most(x).clip(-_LAST_LOGIT, _LAST_LOGIT)
        latent = np.where(x < self.bounds[0], -np.inf, self._to_latent(logits))
        [last] = self.values(np.array([np.inf]))
        return np.where(x >= last - 1e-9 * (last - self.center), np.inf, latent)

    def cells(self, x: Array) -> tuple[Array, Array, Array]:
        levels = Levels.between(*self.margin.intervals(x))
        lower, upper = map(self._to_latent, levels)
        return lower, upper, log_mass(*levels) - self.margin.log_density(x)

    def moment(self, terms: StudentTerms, power: int) -> Array:
        """Average the link over each term's bins, by the table of its integral."""
        all_df, which = np.unique(terms.df[:, 0], return_inverse=True)
        masses, ends = _bins(all_df)
        weights = np.exp(terms.log_weights)
        i, k = np.nonzero(weights > _NEGLIGIBLE_WEIGHT)
        kinds = which[i] if len(all_df) > 1 else 0
        (start, step), integrals, values = self._steps
        centers = (terms.locations[i, k, None] - start) / step
        widths = terms.scales[i, k, None] / step

        def integral(t: Array) -> Array:
            positions = centers + widths * t[kinds]
            index = positions.clip(0, _N_STEPS - 1).astype(np.intp)
            positions -= index
            positions *= values[power - 1].take(index)
            return positions + integrals[power - 1].take(index)

        densities = masses / (ends[1] - ends[0])
        sums = np.vecdot(integral(ends[1]) - integral(ends[0]), densities[kinds])
        weights = weights[i, k]
        return np.bincount(i, weights * sums / widths[:, 0]) / np.bincount(i, weights)

    @cached_property
    def _steps(self) -> tuple[tuple[float, float], Array, Array]:
        """An even grid's start and step, and the two powers' sums and values on it.

        The rows say nothing of the outermost ``1 / (20 n_rows)`` of the margin, where a
        fitted power law could have any mean. So the link is held constant there.
        """
        low, high = self._to_latent(np.log(20 * self.n_rows) * np.array([-1, 1]))
        middles, step = np.linspace(low, high, _N_STEPS, retstep=True)
        values = (self.values(middles) - self.center) ** np.array([[1], [2]])
        return (low - step / 2, step), values.cumsum(axis=1) - values, values

    def _to_latent(self, logits: Array) -> Array:
        return np.interp(logits, self.logits, self.knots)


def _bins(df: Array) -> tuple[Array, Array]:
    """Return the masses, as (n_df, n_bins), and both ends of the uniform pieces."""
    edges, is_observed = np.tile(_EDGES[:, None], len(df)), np.ones(len(df), bool)
    starts, widths = edges[:-1], np.diff(edges, axis=0)
    log_masses, means, variances = truncated_student(starts, widths, df, is_observed)
    ends = means + np.multiply.outer([-1, 1], np.sqrt(3 * variances))
    return np.exp(log_masses).T, ends.mT
