"""Predictive distributions on a column's own support: numbers, or levels.

A model predicts a latent value by a mixture of Student distributions, which are its
*terms*. A *link* is the increasing map from that to the value that is recorded, such as
a whole number or an amount with exact zeros. A discrete value stands for a whole
interval of latent values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._cdf.network import log_mass
from .._gsm.conditioning.distribution import ConditionalDistribution, check_draws
from .._gsm.conditioning.terms import StudentTerms
from .._stats.columns import Column
from .._utils.parallel import map_threads
from .._utils.types import Array, RandomStateLike
from .._utils.validation import fits_in_memory
from .copula.levels import MAX_LOGIT, MIN_WIDTH, Levels
from .copula.margin import BEYOND_BOUNDS, Margin
from .copula.rectangles import truncated_student
from .schema import SECOND, times_as_numbers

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
# A column is often tied if two random rows have the same value with a greater chance.
_OFTEN_TIED = 0.05
# The average of all rows' predictions is thinned to this many Students. Its CDF is
# interpolated between these latent values.
_N_TERMS, _KNOTS = 1024, np.sinh(np.r_[-16, -8, np.linspace(-4, 4, 121), 8, 16])
# The density counts as constant over a cell whose latent width and mass are below this.
_NARROW = 1e-4
# A shortfall is the mean of the quantiles at this many nodes of Gauss's rule.
_N_NODES = 48


@dataclass(frozen=True, eq=False)
class LinearLink:
    """A shift and a scaling, after which values are rounded and kept within bounds."""

    column: Column

    @property
    def center(self) -> float:
        return self.column.center

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value. A column that never reaches 0 stays off."""
        ends, bounds = self.column.values[[0, -1]], np.array(self.column.bounds)
        if len(self.column.values) <= 2:
            return ends[0], ends[1]
        nearest = ends * _LEAST_FRACTION
        if lattice := self.column.lattice:
            # Go as many whole steps toward 0 as stay short of it.
            n_steps = np.floor(np.abs(ends) / lattice.step - 0.01).clip(0)
            nearest = lattice.nearest(ends - np.sign(ends) * n_steps * lattice.step)
        low, high = np.where(bounds == 0, nearest, bounds)
        return low, high

    def unrounded(self, latent: Array) -> Array:
        """Shift and scale, without the rounding and the bounds."""
        return self.center + self.column.scale * latent

    def within_data(self, latent: Array) -> Array:
        """Return unrounded values. One beyond a bound moves to that end of the data."""
        x, (low, high) = self.unrounded(latent), self.bounds
        x = np.where(x <= low, self.column.values[0], x)
        return np.where(x >= high, self.column.values[-1], x)

    def values(self, latent: Array) -> Array:
        """Return the recorded values."""
        x, lattice = self.unrounded(latent), self.column.lattice
        return (lattice.nearest(x) if lattice else x).clip(*self.bounds)

    def at_most(self, x: Array) -> Array:
        """Return the latent value below which the recorded one is at most ``x``."""
        (low, high), lattice, edges = self.bounds, self.column.lattice, x
        if lattice:  # A value that is a float's error short of a point counts as it.
            edges = lattice.nearest(x - lattice.step * 0.499999) + lattice.step / 2
        edges = np.where(x < low, -np.inf, np.where(x >= high, np.inf, edges))
        return (edges - self.center) / self.column.scale

    def cells(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the latent ends of each value's cell, and the log of its own width.

        A continuous value gets a cell so narrow that densities are constant over it.
        On a lattice, the cell at a bound takes the mass beyond it.
        """
        column, (low, high) = self.column, self.bounds
        points = column.lattice.nearest(x) if column.lattice else x
        latent = (points - self.center) / column.scale
        widths = column.step / column.scale or MIN_WIDTH * (1 + np.abs(latent))
        lower, upper = latent - widths / 2, latent + widths / 2
        log_widths = np.log(column.step or (upper - lower) * column.scale)
        is_beyond = np.abs(points - points.clip(low, high)) > column.step / 2
        lower[np.abs(points - low) < column.step / 2] = -np.inf
        upper[np.abs(points - high) < column.step / 2] = np.inf
        return lower, upper, log_widths - is_beyond * np.log(BEYOND_BOUNDS)

    def moment(self, terms: StudentTerms, power: int) -> Array:
        """Return each row's mean of ``(value - center)**power``, for 1 or 2.

        The rounding and the bounds are neglected, unless the column ``is_often_tied``.
        """
        moments, scale = terms.locations, self.column.scale
        if power == 2:
            moments = moments**2 + terms.scales**2 * terms.variances()
        result = np.vecdot(np.exp(terms.log_weights), moments)

        def integral_of_error(latent: Array) -> Array:
            """Integrate ``recorded**power - latent**power``, in latent units."""
            recorded = (self.values(latent) - self.center) / scale
            errors, step = latent - recorded, self.column.step / scale
            if power == 1:
                return -(errors**2) / 2
            return recorded * (step**2 / 6 - errors**2) - errors**3 / 3

        if is_often_tied(self.column):
            result += _expectation(integral_of_error, terms)
        return result * scale**power


@dataclass(frozen=True, eq=False)
class QuantileLink:
    """The map that takes the quantiles of the latent values to those of ``margin``.

    The average of all rows' predictions has a CDF with these ``logits`` at these latent
    ``knots``. So the predicted distributions average to the margin, which was fitted to
    ``n_rows``. The methods mean what those of ``LinearLink`` do.
    """

    knots: Array
    logits: Array
    margin: Margin
    n_rows: int

    @classmethod
    def fit(cls, terms: Array, weights: Array, margin: Margin, n_rows: int) -> Self:
        """Average the predictions for weighted rows, which are as in ``empty_terms``.

        A systematic sample of their Students stands for all, in the order of their
        upper tails.
        """
        log_weights, locations, scales, df = terms.swapaxes(0, 1).reshape(4, -1)
        order = np.argsort(locations + 2 * scales)
        totals = (np.exp(log_weights) * weights.repeat(terms.shape[2]))[order].cumsum()
        positions = (np.arange(_N_TERMS) + 0.5) * totals[-1] / _N_TERMS
        chosen = order[np.searchsorted(totals, positions)][None]
        shares = np.full(chosen.shape, -np.log(_N_TERMS))
        sample = StudentTerms(shares, locations[chosen], scales[chosen], df[chosen])
        only_row = np.zeros(len(_KNOTS), int)
        logits = ConditionalDistribution([sample])._logit_cdf(_KNOTS, only_row)
        return cls(_KNOTS, logits, margin, n_rows)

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
        (start, step), integrals, values = self._steps

        def integral(latent: Array) -> Array:
            positions = (latent - start) / step
            index = positions.clip(0, _N_STEPS - 1).astype(np.intp)
            positions -= index
            positions *= values[power - 1].take(index)
            return positions + integrals[power - 1].take(index)

        return _expectation(integral, terms) * step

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


def is_often_tied(column: Column) -> bool:
    """Tell whether two rows often have the same value, as in flags and ratings."""
    shares = column.counts / column.counts.sum()
    return bool(shares @ shares > _OFTEN_TIED)


def _expectation(integral: Callable[[Array], Array], terms: StudentTerms) -> Array:
    """Return each row's mean of a function that may jump, given its antiderivative.

    Each term is replaced by the uniform pieces of ``_bins``. The function's mean over a
    piece is the rise of its antiderivative, divided by the width.
    """
    all_df, which = np.unique(terms.df[:, 0], return_inverse=True)
    weights = np.exp(terms.log_weights)
    i, k = np.nonzero(weights > _NEGLIGIBLE_WEIGHT)
    bins = np.stack([_bins(df) for df in all_df], axis=1)
    masses, starts, ends = bins[:, which[i] if len(all_df) > 1 else 0]
    locations, scales = terms.locations[i, k, None], terms.scales[i, k, None]
    rises = integral(locations + scales * ends) - integral(locations + scales * starts)
    means = np.vecdot(rises, masses / (ends - starts)) / scales[:, 0]
    return np.bincount(i, weights[i, k] * means) / np.bincount(i, weights[i, k])


def _bins(df: float) -> Array:
    """Return the masses of a Student's bins, and both ends of their uniform pieces."""
    log_masses, means, variances = truncated_student(_EDGES[:-1], np.diff(_EDGES), df)
    reaches = np.sqrt(3 * variances)
    return np.array([np.exp(log_masses), means - reaches, means + reaches])


def empty_terms(n_rows: int, n_terms: int) -> Array:
    """Allocate the terms' log-weights, locations, scales and degrees of freedom."""
    if not fits_in_memory(32.0 * n_rows * n_terms):
        raise ValueError(
            f"The distributions of {n_rows:,} rows wouldn't fit in memory. Pass the "
            "rows in parts."
        )
    return np.empty((n_rows, 4, n_terms))


def _students(terms: Array) -> StudentTerms:
    log_weights, locations, scales, df = terms.swapaxes(0, 1)
    return StudentTerms(log_weights, locations, scales, df[:, :1])


class LinkedDistribution(ConditionalDistribution):
    """A mixture of Students for each row's latent value, seen through a link.

    The CDF of a discrete column jumps at each value. The density is a value's mass over
    the width of its cell. ``terms`` are as ``empty_terms`` has them. In a column of
    dates or durations, the number 1 stands for the ``unit``.
    """

    def __init__(
        self,
        terms: Array,
        link: LinearLink | QuantileLink,
        n_jobs: int | None = None,
        unit: np.timedelta64 = SECOND,
    ) -> None:
        super().__init__([_students(terms)], n_jobs)
        self._array, self._link, self._support = terms, link, link.bounds
        self._latent, self._unit = ConditionalDistribution(self._terms), unit

    def mean(self) -> Array:
        return (self._link.center + self._moment(1)).clip(*self._support)

    def var(self) -> Array:
        return np.maximum(self._moment(2) - self._moment(1) ** 2, 0)

    def _map(
        self,
        function: Callable[[Array, Array], Array],
        values: ArrayLike,
        at_infinities: tuple[float, float] = (-np.inf, np.inf),
    ) -> Array:
        values = times_as_numbers(values, self._unit)
        return super()._map(function, values, at_infinities)

    def _moment(self, power: int) -> Array:
        def of_chunk(rows: Array) -> Array:
            return self._link.moment(_students(self._array[rows]), power)

        chunks = self._chunks(np.arange(len(self)))
        return np.concatenate(list(map_threads(of_chunk, chunks, self._n_jobs)))

    def _log_density(self, x: Array, rows: Array) -> Array:
        lower, upper, log_widths = self._link.cells(x)
        middles = np.nan_to_num(lower) / 2 + np.nan_to_num(upper) / 2
        result = self._latent._log_density(middles, rows) + np.log(upper - lower)
        # That is the midpoint rule. The mass of a wider cell comes from the CDF.
        is_wide = ~(result < np.log(_NARROW / 4)) | (upper - lower > _NARROW)
        ends = (
            self._latent._logit_cdf(e[is_wide], rows[is_wide]) for e in (lower, upper)
        )
        result[is_wide] = log_mass(*ends)
        return result - log_widths

    def _logit_cdf(self, x: Array, rows: Array) -> Array:
        latent = self._link.at_most(x)
        return np.where(np.isinf(latent), latent, self._latent._logit_cdf(latent, rows))

    def _quantiles(self, logits: Array, rows: Array) -> Array:
        return self._link.values(self._latent._quantiles(logits, rows))

    def _shortfalls(self, logits: Array, rows: Array) -> Array:
        """Integrate the quantile function, over the fourth root of the level."""
        nodes, weights = np.polynomial.legendre.leggauss(_N_NODES)
        roots = (nodes + 1) / 2
        levels = logit(np.outer(roots**4, expit(logits))).clip(-MAX_LOGIT)
        quantiles = [self._quantiles(level, rows) for level in levels]
        return np.average(quantiles, axis=0, weights=weights * roots**3)

    def _draw(self, rows: Array, rng: np.random.RandomState) -> Array:
        return self._link.values(self._latent._draw(rows, rng))


class CategoricalDistribution:
    """The distribution of a category in each of many rows, given their other values.

    ``GSMCopula.predict_distribution`` returns it for a column of text or categories.

    Parameters
    ----------
    levels : sequence of length n_levels
        The levels that occurred in the training rows.
    probabilities : ndarray of shape (n_rows, n_levels)
        The probability of each level in each row.

    Attributes
    ----------
    levels : ndarray of shape (n_levels,)
        The levels, as Python objects.
    probabilities : ndarray of shape (n_rows, n_levels)
        Their probabilities, which sum to 1 in each row.

    See Also
    --------
    ConditionalDistribution : The distribution of a column of numbers.

    References
    ----------
    P. McCullagh, "Regression models for ordinal data", Journal of the Royal Statistical
    Society B 42(2), 1980.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import CategoricalDistribution
    >>> weather = CategoricalDistribution(["dry", "wet"], np.array([[0.8, 0.2]]))
    >>> weather.mode(), weather.pdf("wet")
    (array(['dry'], dtype=object), array([0.2]))
    """

    def __init__(self, levels: Sequence[object], probabilities: Array) -> None:
        self.levels = np.fromiter(levels, object, len(levels))
        self.probabilities = probabilities

    def __len__(self) -> int:
        return len(self.probabilities)

    def pdf(self, x: ArrayLike) -> Array:
        """Evaluate the probability of a level.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The levels. One that didn't occur in the training rows has probability 0.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The probabilities.
        """
        positions = {level: i for i, level in enumerate(self.levels)}
        find = np.vectorize(lambda level: positions.get(level, -1), otypes=[int])
        padded = np.c_[self.probabilities, np.zeros(len(self))]
        return padded[np.arange(len(self)), find(np.asarray(x, object))]

    def logpdf(self, x: ArrayLike) -> Array:
        """Evaluate the logarithm of ``pdf``.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The levels.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The log-probabilities, in nats.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def mode(self) -> Array:
        """Find the most probable level.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's level.
        """
        return self.levels[self.probabilities.argmax(axis=1)]

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: RandomStateLike | np.random.Generator = None,
    ) -> Array:
        """Draw independent levels.

        Parameters
        ----------
        size : int or tuple of int, default=None
            The shape of the result, as in SciPy. It must end in ``n_rows``, unless
            there is one row. None gives one level for each row.
        random_state : int, RandomState or Generator, default=None
            The seed.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The levels.
        """
        shape, rng = check_draws(size, len(self), random_state)
        cdf = self.probabilities.cumsum(axis=1)[:, :-1]
        return self.levels[(rng.random_sample(shape)[..., None] >= cdf).sum(axis=-1)]
