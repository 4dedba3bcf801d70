"""A copula's margins: each is a monotone CDF, mixed with the frequencies of its values.

No smooth curve follows a column whose recorders preferred round numbers, or whose
values are codes. So a new value either repeats a training value, or is drawn from the
smooth distribution, which is truncated at the column's bounds.

The chance of a repeat is the value's frequency, less a discount and times a share, as
in the predictive distribution of Pitman and Yor (1997). The discount lets values that
occur once count for less than those that repeat. Both maximize the leave-one-out
likelihood, so the chance is near 0 wherever the smooth distribution is adequate. An
atom of a continuous column always has a share of 1, since no density can describe it.

Each discrete value is spread evenly over a *cell*, so that the CDF is continuous. On a
lattice the cell is one step wide. An atom of a continuous column gets one as narrow as
a spike. Other repeated values get the distance to their nearest neighbour.

``Margin`` is the distribution of one column, and ``CopulaMarginals`` fits all of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from ..._cdf.column import ColumnDistribution
from ..._cdf.density import MonotoneCDFDensity
from ..._cdf.fisher_scoring import Settings
from ..._cdf.fit import ColumnFit, fit_columns
from ..._cdf.network import log_mass
from ..._stats.columns import Column, Lattice, column_steps, describe_columns
from ..._stats.robust import observed_values, weighted_quantiles
from ..._stats.spike import RELATIVE_WIDTH
from ..._stats.univariate import UnivariateDistribution
from ..._utils.estimators import unfitted_on_error
from ..._utils.frames import Header
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import check_training_rows, weights_or_ones
from ..table import merge_rows
from .levels import Levels, interpolate_logits

# The density beyond a column's bounds is multiplied by this, so that scores are finite.
BEYOND_BOUNDS = 1e-3
# Values that repeat and are typically further apart get cells wider than a step, unless
# there are so few that they may be codes.
_MAX_STEPS_TO_NEIGHBOUR, _MAX_CODES = 4.5, 100
# An end of the data is judged by two groups of this many rows, in four times as many.
_END_ROWS = 50
# The outermost group spans as much as the next where a density ends abruptly, and three
# to five times as much in a Gaussian tail.
_MAX_RATIO_OF_SPANS = 1.7
# The Fisher scoring steps for a column whose values repeat often.
_ROUGH_STEPS = 20
# However well the frequencies do, new values keep the weight of this many rows.
_MIN_NEW_ROWS = 0.01
# The discounts that are compared, in rows. With the first, only repeats count.
_DISCOUNTS = 1, 0.5, 0
# Values whose relative difference is below this differ only by floating-point error.
_FLOAT_ERROR = 1e-14


@dataclass(frozen=True, eq=False)
class Frequencies:
    """A column's sorted distinct values, with the weight and number of their rows."""

    values: Array
    counts: Array
    n_rows: Array

    @classmethod
    def of(cls, x: Array, weights: Array, step: float) -> Self:
        """Count the values of a column whose step is ``step``, or 0 if it has none."""
        order = np.argsort(x)
        x, weights = x[order], weights[order]
        tolerance = step / 2 or _FLOAT_ERROR * np.abs(x)
        first = np.flatnonzero(np.diff(x, prepend=-np.inf) > tolerance)
        n_rows = np.diff(first, append=len(x))
        return cls(x[first], np.add.reduceat(weights, first), n_rows)

    @property
    def distances(self) -> Array:
        """The distance from each value to the nearest other."""
        gaps = np.diff(self.values, prepend=-np.inf, append=np.inf)
        return np.minimum(gaps[:-1], gaps[1:])

    def masses(
        self, smooth: ColumnDistribution, widths: Array, is_atom: Array
    ) -> Array:
        """Return each value's chance of a repeat, if other values come from ``smooth``.

        In a continuous column, a value that occurs once has none.
        """
        if len(self.values) == 1:
            return 1 - _MIN_NEW_ROWS / self.n_rows
        if self.n_rows.max() == 1:
            return np.zeros(len(self.values))
        is_discrete = smooth.lattice or self.is_mostly_tied
        by_smooth = np.exp(smooth.log_convolved_density(self.values, widths)) * widths
        discounts = _DISCOUNTS if is_discrete else _DISCOUNTS[:1]
        fits = [self._fit_share(each, by_smooth, is_atom) for each in discounts]
        return min(fits, key=lambda fit: fit[0])[1]

    def _fit_share(
        self, discount: float, by_smooth: Array, is_atom: Array
    ) -> tuple[float, Array]:
        """Return the least leave-one-out loss at this discount, and its masses."""
        total, row_weights = self.counts.sum(), self.counts / self.n_rows
        frequencies = row_weights * (self.n_rows - discount) / total
        of_others = row_weights * np.maximum(self.n_rows - 1 - discount, 0)
        of_others /= total - row_weights
        limit = -logit(_MIN_NEW_ROWS / self.n_rows.sum())

        def shares(log_odds: float) -> Array:
            return np.where(is_atom, expit(limit), expit(log_odds))

        def loss(log_odds: float) -> float:
            share = shares(log_odds)
            mixed = share * of_others + (1 - share @ frequencies) * by_smooth
            return -self.counts @ np.log(mixed.clip(np.finfo(float).tiny)) / total

        best = minimize_scalar(loss, bounds=(-limit, limit), options={"xatol": 0.02})
        return best.fun, shares(best.x) * frequencies

    @property
    def is_mostly_tied(self) -> bool:
        """Whether most of the distinct values are repeated."""
        return bool(np.median(self.n_rows) >= 2)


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
        frequencies = Frequencies.of(x, weights, smooth.step)
        values, rounding = frequencies.values, smooth.lattice
        bounds = _find_range(smooth, values, frequencies.counts)
        if _is_step_too_fine(smooth, frequencies):
            smooth = replace(smooth, lattice=None, bin_width=0.0)
        widths = _cell_widths(smooth, frequencies)
        atoms = []
        if not smooth.lattice:
            atoms = [spike.location for spike in smooth.spikes]
            smooth = smooth.without_spikes
        if frequencies.is_mostly_tied and len(values) > 1:
            smooth = smooth.with_background(*values[[0, -1]])
        masses = frequencies.masses(smooth, widths, np.isin(values, atoms))
        has_mass = masses > 0
        cells = values[has_mass], masses[has_mass], widths[has_mass]
        return cls(smooth, *cells, bounds, rounding)

    def fits_badly(self, column: Column) -> bool:
        """Tell whether the CDF is far from the empirical one at any percentile.

        Far is over 0.01, and over ``0.5 / sqrt(n)``, which is the empirical CDF's
        greatest standard error.
        """
        totals = np.cumsum(column.counts)
        at = np.searchsorted(totals, np.linspace(0.01, 0.99, 99) * totals[-1])
        errors = expit(self.intervals(column.values[at])[1]) - totals[at] / totals[-1]
        return bool(np.abs(errors).max() > max(0.01, 0.5 / np.sqrt(totals[-1])))

    def remainder(self, column: Column) -> Column:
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
        factors = BEYOND_BOUNDS + is_inside * np.exp(self._log_factor)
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
        whole = np.log(BEYOND_BOUNDS) + log_expit([logits, -logits])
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
        return np.log1p(-BEYOND_BOUNDS) - log_mass(*self._limit_logits)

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


class CopulaMarginals(MonotoneCDFDensity):
    """A ``MonotoneCDFDensity`` whose columns also keep the frequencies of their values.

    The CDF and the density of a column with a step are those of its values plus uniform
    noise of that width. ``sample`` gives the values without the noise.
    """

    # Given networks come with no frequencies, so they make a plain density.
    from_parameters = MonotoneCDFDensity.from_parameters

    def __init__(
        self,
        *,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_jobs=n_jobs, random_state=random_state, verbose=verbose)

    @unfitted_on_error
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a distribution to each column, as ``MonotoneCDFDensity.fit`` does."""
        rows, weights = check_training_rows(self, X, sample_weight)
        self._fit(*merge_rows(rows, weights_or_ones(weights, len(rows))))
        self._header = Header.of(X)
        return self

    def _fit(self, rows: Array, weights: Array) -> Self:
        """Fit the result of ``merge_rows``.

        Where values repeat often, their frequencies show the modes, and a rough fit of
        one network is usually enough for the rest. A margin that fits badly is fitted
        again with networks twice as deep, to the rows that its frequencies leave.
        """
        columns = dict(enumerate(describe_columns(rows, weights)))
        settings = self._check_parameters()
        rough = settings._replace(is_adaptive=False, max_iter=_ROUGH_STEPS)
        tied = {j: c for j, c in columns.items() if _repeats_often(c)}
        others = {j: c for j, c in columns.items() if j not in tied}
        fits = self._fit_networks(tied, rough) | self._fit_networks(others, settings)
        margins = [
            Margin.fit(fits[j].distribution, *observed_values(x, weights))
            for j, x in enumerate(rows.T)
        ]
        refitted = [j for j in columns if margins[j].fits_badly(columns[j])]
        remainders = {j: margins[j].remainder(columns[j]) for j in refitted}
        deeper = settings._replace(filters=2 * tuple(settings.filters))
        fits |= self._fit_networks(remainders, deeper)
        for j in refitted:
            margins[j] = margins[j].with_smooth(fits[j].distribution)
        self._store([fits[j] for j in columns], Header(None))
        self._columns = self._margins = margins  # type: ignore[assignment]
        self.steps_ = np.array([margin.smooth.step for margin in margins])
        self.bin_width_ = self.steps_.copy()
        return self

    def _levels(self, rows: Array) -> Levels:
        """Return the rows' intervals. A constant column counts as missing."""
        ends = np.full((2, *rows.T.shape), np.nan)
        for j, (margin, x) in enumerate(zip(self._margins, rows.T, strict=True)):
            is_observed = ~np.isnan(x)
            if margin.bounds[0] < margin.bounds[1] and is_observed.any():
                values, inverse = np.unique(x[is_observed], return_inverse=True)
                intervals = margin.intervals(values.astype(np.float64))
                ends[:, j, is_observed] = np.array(intervals)[:, inverse]
        return Levels.between(*ends)

    def _values(self, logits: Array) -> Array:
        """Return the rows that have these levels, of shape (n_features, n_rows)."""
        return np.column_stack(list(map(Margin.recorded_values, self._margins, logits)))

    def _fit_networks(
        self, columns: Mapping[int, Column], settings: Settings
    ) -> dict[int, ColumnFit]:
        """Fit the smooth distributions, with each column's step as its bin width."""
        if not (group := list(columns.values())):
            return {}
        steps = column_steps(group)
        fits = fit_columns(group, steps, settings, self.n_jobs, self.verbose)
        return dict(zip(columns, fits, strict=True))

    def _log_density(self, column: Margin, x: Array) -> Array:  # type: ignore[override]
        values, inverse = np.unique(x, return_inverse=True)
        return column.log_density(values)[inverse]


def _repeats_often(column: Column) -> bool:
    """Tell whether the values other than the commonest occur twice on average."""
    counts = column.counts
    return bool(counts.sum() - counts.max() >= 2 * (len(counts) - 1))


def _find_range(smooth: ColumnDistribution, values: Array, counts: Array) -> Array:
    """Return the least and the greatest value that a column can be taken to have.

    Beyond the bounds of ``smooth``, an end of the data is a bound if the density stops
    there abruptly. Proportions, which fill much of the unit interval, stay within it.
    On a lattice the result lies on it, and a column that never reaches zero stays off.
    """
    ends = values[[0, -1]]
    # The bounds of ``smooth`` needn't include its atoms.
    bounds = np.array([min(smooth.bounds[0], ends[0]), max(smooth.bounds[1], ends[1])])
    if len(values) <= 2:
        return ends
    if ends[0] >= 0 and 0.5 < ends[1] <= 1:
        bounds[1] = min(bounds[1], 1)
    if smooth.lattice:
        steps_beyond = np.abs(bounds - ends) / smooth.step
        n_steps = np.floor(steps_beyond + np.where(bounds == 0, -0.01, 0.01)).clip(0)
        bounds = ends + n_steps * [-smooth.step, smooth.step]
    return np.where(_ends_abruptly(values, counts), ends, bounds)


def _ends_abruptly(values: Array, counts: Array) -> Array:
    """Tell of each end whether the values are as dense there as further in."""
    if counts.sum() < 4 * _END_ROWS:
        return np.zeros(2, bool)
    shares = np.array([1, 2]) * _END_ROWS / counts.sum()
    levels = np.c_[shares, 1 - shares].clip(1e-9, 1 - 1e-9)
    first, second = weighted_quantiles(values, counts, levels)
    return abs(values[[0, -1]] - first) < _MAX_RATIO_OF_SPANS * abs(first - second)


def _is_step_too_fine(smooth: ColumnDistribution, frequencies: Frequencies) -> bool:
    """Tell whether many values repeat, though most are several steps from any other.

    That happens if they are rounded to significant digits, or if a few have more places
    than the rest. The lattice then says nothing of how precise a typical value is.
    """
    if not smooth.lattice or len(frequencies.values) <= _MAX_CODES:
        return False
    is_isolated = frequencies.distances > _MAX_STEPS_TO_NEIGHBOUR * smooth.step
    is_typical = np.average(is_isolated, weights=frequencies.counts) > 0.5
    return bool(is_typical) and frequencies.is_mostly_tied


def _cell_widths(smooth: ColumnDistribution, frequencies: Frequencies) -> Array:
    """Return the width of the cell that each of a column's values would have.

    An atom's cell is ``sqrt(2 pi)`` times its spike's deviation, and so is as tall.
    """
    values, widths = frequencies.values, frequencies.distances
    factor = np.sqrt(2 * np.pi)
    if smooth.lattice:
        return np.full(len(values), smooth.step)
    if len(values) == 1:
        return factor * RELATIVE_WIDTH * np.abs(values + (values == 0))
    for spike in () if frequencies.is_mostly_tied else smooth.spikes:
        is_atom = values == spike.location
        widths[is_atom] = np.minimum(widths[is_atom], factor * spike.width)
    return widths
