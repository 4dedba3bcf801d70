"""The M-step of the priors and of the scatters' sizes, from histograms of the radii.

A prior's likelihood depends on the rows only through their radii. So the E-step bins
``log r2`` into ``Radii``, and a ``PriorLearner`` fits the priors at a cost that doesn't
depend on the number of rows. All components share the histogram's knots, which lets one
array operation serve them all.

A parametric family is learned by Newton's method. The default prior's learner is in
``nonparametric``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln, digamma, gammaincinv, zeta

from ..._utils.parallel import Buffers
from ..._utils.types import Array
from ..priors import GaussianPrior, Prior
from ..quadrature import gaussian_spread
from ..radial import TABLE_RANGE, StackedTable, student_df, student_radial

# It takes r2 of shape (n_components, n_rows), the dimension and any scratch arrays. It
# returns the log-densities for an identity scatter, and the EM weights.
Radial = Callable[[Array, int, Buffers | None], tuple[Array, Array]]

# A knot is left out of the priors' fits if no component has this many rows there.
_NEGLIGIBLE_COUNT = 1e-9
# Newton's quadratic model is only local, so no logarithm moves further in one step.
_MAX_STEP = 2.0
# Convergence is quadratic, so after a step this short the next would gain nothing.
_SHORT_STEP = 0.05
# This many steps cross the whole range of a scale, from 1e-17 to 1e150.
_MAX_ITERATIONS = 400
# A cubic through priors this far apart in each coordinate is good to about 1e-5 nats.
_SPACING = 1 / 8
# The step of finite differences is well below that spacing, and well above rounding.
_DIFFERENCE = 1e-2


class Histogram(NamedTuple):
    """Counts of shape (n_components, n_knots), at increasing values of ``log r2``."""

    log_r2: Array
    counts: Array
    d: int


@dataclass(frozen=True, eq=False)
class Radii:
    """A histogram for each dimension that the rows' observed values have. Radii add.

    ``bins[d]`` has the number of the first knot, and the counts from there on. Knot
    ``i`` lies at ``log r2 = i * bin_width(d)``.

    The binning is linear: a row is divided between the two nearest knots, so as to keep
    its mean. That adds a sixth of the squared spacing to the variance, which
    ``sharpened`` takes away again.
    """

    bins: dict[int, tuple[int, Array]]

    @classmethod
    def of(
        cls, log_r2: Array, counts: Array, d: int, buffers: Buffers | None = None
    ) -> Self:
        """Bin weighted radii. Both arrays have shape (n_components, n_rows)."""
        buffers = buffers or Buffers()
        position, knot = buffers.get("bins", (2, *log_r2.shape), counts.dtype)
        np.floor(np.multiply(log_r2, 1 / bin_width(d), out=position), out=knot)
        first, index = int(knot.min()), buffers.get("index", knot.shape, np.intp)
        n_knots, index[:] = int(knot.max()) - first + 2, knot
        index += n_knots * np.arange(len(index))[:, None] - first
        position -= knot
        position *= counts
        totals, passed_on = np.zeros((2, len(index) * n_knots), counts.dtype)
        np.add.at(totals, index.ravel(), counts.ravel())
        np.add.at(passed_on, index.ravel(), position.ravel())
        totals -= passed_on
        totals[1:] += passed_on[:-1]
        return cls({d: (first, totals.reshape(-1, n_knots).clip(0).astype(float))})

    def __add__(self, other: Self) -> Self:
        bins = self.bins | other.bins
        for d in self.bins.keys() & other.bins.keys():
            parts = self.bins[d], other.bins[d]
            first = min(start for start, _ in parts)
            stop = max(start + counts.shape[1] for start, counts in parts)
            total = np.zeros((len(parts[0][1]), stop - first))
            for start, counts in parts:
                total[:, start - first : start - first + counts.shape[1]] += counts
            bins[d] = first, total
        return type(self)(bins)

    @cached_property
    def histograms(self) -> list[Histogram]:
        """The occupied knots of each dimension."""
        return [_occupied(*bins, d) for d, bins in self.bins.items()]

    @cached_property
    def sharpened(self) -> list[Histogram]:
        """The histograms with Sheppard's correction, which makes some counts negative.

        The sum of a smooth function over these equals its sum over the rows, up to the
        third order in the knots' spacing.
        """
        histograms = []
        for d, (first, counts) in self.bins.items():
            # The correction subtracts a twelfth of the counts' second differences.
            sharp = np.zeros((len(counts), counts.shape[1] + 2))
            sharp[:, 1:-1] = counts * (7 / 6)
            sharp[:, :-2] -= counts / 12
            sharp[:, 2:] -= counts / 12
            histograms.append(_occupied(first - 1, sharp, d))
        return histograms

    @cached_property
    def n_rows(self) -> Array:
        """Each component's number of rows, which is never quite zero."""
        totals = [counts.sum(axis=1) for _, counts in self.bins.values()]
        return np.sum(totals, axis=0) + _NEGLIGIBLE_COUNT

    def shifted(self, changes: Array) -> Self:
        """Add one number to all the ``log r2`` of each component."""
        parts = (self.of(t + changes[:, None], n, d) for t, n, d in self.histograms)
        return sum(parts, type(self)({}))

    def reweighted(self, factor: Callable[[Array], Array]) -> Self:
        """Multiply the counts by a function of ``log(r2 / d)``."""
        bins = {}
        for d, (first, counts) in self.bins.items():
            log_r2 = bin_width(d) * (first + np.arange(counts.shape[1]))
            bins[d] = first, counts * factor(log_r2 - np.log(d))
        return type(self)(bins)

    def median_scales(self) -> Array:
        """Return the ``log z**2`` of the Gaussians that have the same median radii."""
        return self._quantiles(self.n_rows / 2)

    def extreme_scales(self) -> tuple[Array, Array]:
        """Return the ``log z**2`` that explain the smallest and the largest radii.

        They are those of the Gaussians under which these radii would be typical of the
        smallest and the largest among so many rows.
        """
        n, d = self.n_rows, self._pooled.d
        tail = np.maximum(1 / (n + 2), 1e-9)
        levels = np.array([tail, 1 - tail])
        of_gaussian = _log_gaussian_r2(d, levels) - _log_gaussian_r2(d, 0.5)
        low, high = self._quantiles(n * tail / 2), self._quantiles(n - n * tail / 2)
        return low - of_gaussian[0], high - of_gaussian[1]

    def extreme_value_indices(self) -> Array:
        """Estimate ``gamma``, for which ``P(R > r)`` falls as ``r**(-1 / gamma)``.

        It is ``1 / df`` for a Student, and zero or negative for tails that are lighter
        than any power. It comes from the ``2 sqrt(n)`` largest of the ``n`` radii, by
        the moment estimator of Dekkers, Einmahl and de Haan (1989). That adds a
        correction to Hill's estimator, the mean log-excess, which finds a power law in
        any tail. The correction is noisy, and is zero on average under a power law. So
        it is used only as far as it lies more than one standard error below zero. Ten
        pseudo-observations of no excess keep a small sample from showing a heavy tail
        by chance.
        """
        (log_r2, counts, _), n = self._pooled, self.n_rows
        n_largest = np.minimum(2 * np.sqrt(n), n / 2)
        excess = np.maximum(log_r2 - self._quantiles(n - n_largest)[:, None], 0) / 2
        hill, second = np.vecdot([excess, excess**2], counts) / n_largest
        correction = 1 - second / (2 * np.maximum(second - hill**2, 1e-100))
        gamma = hill + np.minimum(correction + 1 / np.sqrt(n_largest), 0)
        return gamma * n_largest / (n_largest + 10)

    def inner_r2(self) -> Array | None:
        """Return the ``r2`` of a ball that holds each component's nearest rows, if any.

        As a rule of thumb it holds ``1 + n_rows**(1 / (2 d)) / 2`` rows. That is more
        in few dimensions, where rows crowd the location. So that one row of great
        weight can't make it a point, it reaches the third occupied knot.
        """
        if not self.bins:
            return None
        log_r2, counts, d = self._pooled
        by_rows = self._quantiles(1 + self.n_rows ** (0.5 / d) / 2)
        n_knots = (np.minimum(counts, 1).cumsum(axis=1) < 2.5).sum(axis=1)
        by_knots = log_r2.take(n_knots, mode="clip")
        return np.exp(np.maximum(by_rows, by_knots) + _log_gaussian_r2(d, 0.5))

    @cached_property
    def _pooled(self) -> Histogram:
        """All radii relative to a Gaussian's median, and their mean dimension."""
        parts = self.histograms
        log_r2 = np.concatenate([t - _log_gaussian_r2(d, 0.5) for t, _, d in parts])
        counts, order = np.hstack([part.counts for part in parts]), np.argsort(log_r2)
        d = sum(part.d * part.counts.sum() for part in parts) / counts.sum()
        return Histogram(log_r2[order], counts[:, order], round(d))

    def _quantiles(self, n_below: Array) -> Array:
        """Return the pooled ``log r2`` below which each component has so many rows."""
        log_r2, counts, d = self._pooled
        cumulative, k = counts.cumsum(axis=1), np.arange(len(counts))
        knots = (cumulative[:, :-1] < n_below[:, None]).sum(axis=1)
        beyond = (cumulative[k, knots] - n_below).clip(0) / (counts[k, knots] + 1e-300)
        return log_r2[knots] + bin_width(d) * (0.5 - beyond)


def bin_width(d: int) -> float:
    """Return a width in ``log r2`` over which a GSM's log-density is nearly a cubic.

    It is a quarter of the spread of a Gaussian's ``log r2``, so that linear binning
    adds only 1% to that variance. In few dimensions it is less, since the tails of one
    column are sensitive even to that.
    """
    return min(gaussian_spread(d), 0.5) / 4


def _occupied(first: int, counts: Array, d: int) -> Histogram:
    sizes = np.abs(counts).max(axis=0)
    knots = np.flatnonzero(sizes >= min(_NEGLIGIBLE_COUNT, sizes.max()))
    return Histogram(bin_width(d) * (first + knots), counts[:, knots], d)


def _log_gaussian_r2(d: int, levels: Array | float) -> Array:
    """Return log-quantiles of a standard Gaussian's ``r2``, which is chi-squared."""
    return np.log(2 * gammaincinv(d / 2, levels))


class PriorFit(NamedTuple):
    """The fitted priors, and the log of a factor for each scatter."""

    priors: Sequence[Prior]
    log_scales: Array


class PriorLearner:
    """Evaluates and fits a prior for each component, all of one ``specification``.

    The specification is the prior as the user gave it, with None for what is learned.
    ``needs_radii`` tells the E-step to bin the radii, and without
    ``has_bounded_weights`` it caps the EM weights.

    This class itself holds a Gaussian or a Student prior fixed. The M-step then has the
    scatters' sizes in closed form, so the E-step bins no radii, which makes an
    iteration about three times as fast.
    """

    needs_radii, has_bounded_weights = False, True

    def __init__(self, specification: Prior) -> None:
        self.specification = specification

    def radial(self, priors: Sequence[Prior]) -> Radial:
        """Return the radial densities of Students, or of priors of this family."""
        if (df := student_df(priors)) is not None:
            return partial(student_radial, df)
        if type(self.specification) is GaussianPrior:
            return _gaussian_radial
        table = cache(partial(self._table, priors))
        return lambda r2, d, buffers: table(d)(r2, buffers)

    def fit(self, radii: Radii, start: Sequence[Prior], tol: float) -> PriorFit:
        """Raise the radii's likelihood until a step gains under ``tol`` per row.

        If the priors ``start`` are of another family, the fit begins afresh.
        """
        return PriorFit([self.specification] * len(start), np.zeros(len(start)))

    def gradient(self, radii: Radii, priors: Sequence[Prior]) -> Array:
        """Differentiate the log-likelihood by each prior's ``to_unconstrained``."""
        return np.zeros((len(priors), 0))

    def _table(self, priors: Sequence[Prior], d: int) -> StackedTable:
        raise NotImplementedError


class ParametricLearner(PriorLearner):
    """Newton's method for any family, whose radial density needs quadrature.

    If a scatter is multiplied by ``exp(s)``, a row's log-density becomes
    ``log p(log r2 - s) - d s / 2``. Its sum over the rows is maximized over ``s`` and
    the prior's unconstrained coordinates. A *point* holds those numbers, with ``s``
    first, and all the components' points are the rows of one array.

    The quadrature is done only for priors on an even grid of coordinates, once for
    each. All components and iterations share those tables, and interpolate among them.
    """

    needs_radii, has_bounded_weights = True, False

    def __init__(self, specification: Prior) -> None:
        super().__init__(specification)
        n_free = len(specification.free_parameters())
        self._first_guess = specification._with_values(np.ones(n_free))
        limits = specification.unconstrained_bounds(self._first_guess)
        self._bounds = np.c_[[-np.inf, np.inf], limits]
        self._tables: dict[tuple[int, ...], Array] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_tables": {}}

    def fit(self, radii: Radii, start: Sequence[Prior], tol: float) -> PriorFit:
        """Take Newton's steps, and shorten any that lowers its component's likelihood.

        A fresh fit begins with the free fields at 1, and ``s`` at the median radius.
        """
        is_fresh = type(start[0]) is not type(self.specification)
        points = self._points([self._first_guess] * len(start) if is_fresh else start)
        if is_fresh:
            points[:, 0] = radii.median_scales()
        here, limits = self.derivatives(radii, points), np.full(len(points), _MAX_STEP)
        for _ in range(_MAX_ITERATIONS):
            trial = self._newton_step(points, *here[1:], limits)
            lengths = np.abs(trial - points).max(axis=1)
            if lengths.max() < _SHORT_STEP:
                points = trial
                break
            there = self.derivatives(radii, trial)
            gains = (there[0] - here[0]) / radii.n_rows
            rose = gains > 0
            for old, new in zip((points, *here), (trial, *there), strict=True):
                old[rose] = new[rose]
            limits = np.where(rose, _MAX_STEP, lengths / 4)
            if (rose & (gains < tol) | (lengths < _SHORT_STEP)).all():
                break
        return PriorFit([self._prior_at(point[1:]) for point in points], points[:, 0])

    def gradient(self, radii: Radii, priors: Sequence[Prior]) -> Array:
        return self.derivatives(radii, self._points(priors))[1][:, 1:]

    def derivatives(self, radii: Radii, points: Array) -> tuple[Array, Array, Array]:
        """Return each component's log-likelihood, with its gradient and Hessian.

        They are central differences, from the points' neighbours in all directions.
        """
        n, p = points.shape
        offsets = np.array(list(product([-1, 0, 1], repeat=p)))
        around = (points + _DIFFERENCE * offsets[:, None]).reshape(-1, p)
        values, s = np.zeros((len(offsets), n)), around[:, :1]
        for log_r2, counts, d in radii.sharpened:
            r2 = np.exp(np.clip(log_r2 - s, -700, 700))
            log_density = self._interpolate(around[:, 1:], d)(r2)[0] - d / 2 * s
            values += np.vecdot(log_density.reshape(-1, *counts.shape), counts)
        # These weights give a function's value and two derivatives, along one axis.
        rules = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]])

        def derivative(orders: Array) -> Array:
            weights = rules[orders[..., None, :], offsets + 1].prod(axis=-1)
            return (weights @ values).T / _DIFFERENCE ** orders.sum(axis=-1)

        unit = np.eye(p, dtype=int)
        value = values[len(offsets) // 2]
        return value, derivative(unit), derivative(unit + unit[:, None])

    def _newton_step(
        self, points: Array, gradient: Array, hessian: Array, limits: Array
    ) -> Array:
        """Return the next points, at most ``limits`` away along each eigenvector.

        A coordinate is held fixed while its gradient points out of the bounds. The
        Hessian's eigenvalues are replaced by their absolute values, so that the step
        goes uphill where the likelihood isn't concave (Nocedal and Wright, 2006).
        """
        low, high = self._bounds
        is_free = np.where(gradient < 0, points > low + 1e-9, points < high - 1e-9)
        hessian = hessian * is_free[:, None] * is_free[:, :, None]
        curvatures, axes = np.linalg.eigh(hessian)
        lengths = ((gradient * is_free)[:, None] @ axes)[:, 0]
        lengths /= np.maximum(np.abs(curvatures), 1e-12)
        lengths = lengths.clip(-limits[:, None], limits[:, None])
        return (points + np.vecdot(axes, lengths[:, None])).clip(low, high)

    def _prior_at(self, coordinates: Array) -> Prior:
        return self.specification.from_unconstrained(self._first_guess, coordinates)

    def _points(self, priors: Sequence[Prior]) -> Array:
        to_unconstrained = self.specification.to_unconstrained
        return np.array([[0.0, *to_unconstrained(prior)] for prior in priors])

    def _table(self, priors: Sequence[Prior], d: int) -> StackedTable:
        return self._interpolate(self._points(priors)[:, 1:], d)

    def _interpolate(self, coordinates: Array, d: int) -> StackedTable:
        """Interpolate the priors at these coordinates, by Catmull and Rom's cubic."""
        corner, t = np.divmod(coordinates / _SPACING, 1)
        s = 1 - t
        basis = np.array([-t * s**2, s * (2 + 2 * t - 3 * t**2)])
        basis = np.r_[basis, [t * (2 + 2 * s - 3 * s**2), -s * t**2]] / 2
        total, axes = np.zeros(1), np.arange(coordinates.shape[1])
        for offset in product(range(4), repeat=len(axes)):
            index = np.array(offset, int)
            nodes = (corner + index - 1).astype(int).tolist()
            tables = np.array([self._quadrature(d, *node) for node in nodes])
            total = total + basis[index, :, axes].prod(axis=0)[:, None, None] * tables
        return StackedTable(total[:, 0], total[:, 1], _knots(d)[0], bin_width(d))

    def _quadrature(self, d: int, *node: int) -> Array:
        """Return the log-density and its slope, for the prior at a node of the grid."""
        if (key := (d, *node)) not in self._tables:
            log_r2, prior = _knots(d), self._prior_at(_SPACING * np.array(node))
            log_density, log_precision = prior.radial(log_r2, d)
            slopes = -np.exp(log_r2 + log_precision) / 2
            self._tables[key] = np.array([log_density, slopes])
        return self._tables[key]


class StudentLearner(ParametricLearner):
    """The Student prior, whose likelihood has derivatives in closed form."""

    has_bounded_weights = True

    def derivatives(self, radii: Radii, points: Array) -> tuple[Array, Array, Array]:
        """Differentiate by ``log v`` and ``log df``, and apply the chain rule.

        With ``v = df exp(s)`` and ``power = (df + d) / 2``, a row's log-density is ::

            -log B(df / 2, d / 2) - d / 2 log v - power log(1 + r2 / v) + constant.
        """
        n_free = points.shape[1] - 1
        df = np.exp(points[:, 1]) if n_free else vars(self.specification)["df"]
        log_v, half, total = points[:, 0] + np.log(df), df / 2, np.zeros((6, 1))
        for log_r2, counts, d in radii.sharpened:
            log_ratio = log_r2 - log_v[:, None]
            log_base = np.logaddexp(0, log_ratio)  # log(1 + r2 / v)
            fraction = np.exp(log_ratio - log_base)  # r2 / (v + r2)
            terms = [log_base, fraction, fraction * np.exp(-log_base)]
            logs, fractions, variances = np.vecdot(terms, counts)
            n, power = counts.sum(axis=1), half + d / 2
            by_df = half * (n * (digamma(power) - digamma(half)) - logs)
            value = -n * (betaln(half, d / 2) + d / 2 * log_v) - power * logs
            twice_by_df = by_df + n * half**2 * (zeta(2, power) - zeta(2, half))
            first = power * fractions - n * d / 2, by_df
            second = -power * variances, half * fractions, twice_by_df
            total = total + np.array([value, *first, *second])
        gradient, hessian = total[1:3].T, total[[3, 4, 4, 5]].T.reshape(-1, 2, 2)
        jacobian = np.array([[1.0, 1.0], [0.0, 1.0]])[:, : 1 + n_free]
        return total[0], gradient @ jacobian, jacobian.T @ hessian @ jacobian


def _knots(d: int) -> Array:
    start, stop = TABLE_RANGE + np.log(d)
    return np.arange(start, stop, bin_width(d))


def _gaussian_radial(r2: Array, d: int, buffers: Buffers | None) -> tuple[Array, Array]:
    return -(r2 + d * float(np.log(2 * np.pi))) / 2, np.ones_like(r2)
