"""The parameters of a family of priors, and the scatters' sizes, by Newton's method.

If a scatter is multiplied by ``exp(s)``, a row's log-density becomes
``log p(log r2 - s) - d s / 2``. Its sum over the rows is maximized over ``s`` and the
prior's unconstrained coordinates. A *point* holds those numbers, with ``s`` first, and
all the components' points are the rows of one array.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, zeta

from ...._utils.types import Array
from ...model.component import TABLE_RANGE
from ...priors import Prior
from ...radial.histogram import Radii, bin_width
from ...radial.table import StackedTable
from .base import PriorFit, PriorLearner, Radial, student_radial, tabulated

# The quadratic model is only local, so no logarithm moves further in one step.
_MAX_STEP = 2.0
# Convergence is quadratic, so after a step this short the next would gain nothing.
_SHORT_STEP = 0.05
# This many steps cross the whole range of a scale, from 1e-17 to 1e150.
_MAX_ITERATIONS = 400
# A cubic through priors this far apart in each coordinate is good to about 1e-5 nats.
_SPACING = 1 / 8
# The step of finite differences is well below that spacing, and well above rounding.
_DIFFERENCE = 1e-2


class Expansion(NamedTuple):
    """Each component's log-likelihood at its point, with the gradient and Hessian."""

    value: Array
    gradient: Array
    hessian: Array


class ParametricLearner(PriorLearner):
    """Newton's method. A subclass supplies the derivatives."""

    def __init__(self, specification: Prior) -> None:
        super().__init__(specification)
        n_free = len(specification.free_parameters())
        self._first_guess = specification._with_values(np.ones(n_free))
        limits = specification.unconstrained_bounds(self._first_guess)
        self._bounds = np.c_[[-np.inf, np.inf], limits]

    @abstractmethod
    def expand(self, radii: Radii, points: Array) -> Expansion:
        """Return the log-likelihood and its derivatives, up to a constant."""

    def fit(self, radii: Radii, start: Sequence[Prior] | None, tol: float) -> PriorFit:
        """Take Newton's steps, and shorten any that lowers its component's likelihood.

        Without a ``start``, the free fields begin at 1 and ``s`` at the median radius.
        """
        points = self._points(start or [self._first_guess] * len(radii.n_rows))
        if start is None:
            points[:, 0] = radii.median_scales()
        here, limits = self.expand(radii, points), np.full(len(points), _MAX_STEP)
        for _ in range(_MAX_ITERATIONS):
            trial = self._newton_step(points, here, limits)
            lengths = np.abs(trial - points).max(axis=1)
            if lengths.max() < _SHORT_STEP:
                points = trial
                break
            there = self.expand(radii, trial)
            gains = (there.value - here.value) / radii.n_rows
            rose = gains > 0
            for old, new in zip((points, *here), (trial, *there), strict=True):
                old[rose] = new[rose]
            limits = np.where(rose, _MAX_STEP, lengths / 4)
            if (rose & (gains < tol) | (lengths < _SHORT_STEP)).all():
                break
        return PriorFit([self._prior_at(point[1:]) for point in points], points[:, 0])

    def gradient(self, radii: Radii, priors: Sequence[Prior]) -> Array:
        return self.expand(radii, self._points(priors)).gradient[:, 1:]

    def _newton_step(self, points: Array, here: Expansion, limits: Array) -> Array:
        """Return the next points, at most ``limits`` away along each eigenvector.

        A coordinate is held fixed while its gradient points out of the bounds. The
        Hessian's eigenvalues are replaced by their absolute values, so that the step
        goes uphill where the likelihood isn't concave (Nocedal and Wright, 2006).
        """
        low, high = self._bounds
        is_free = np.where(here.gradient < 0, points > low + 1e-9, points < high - 1e-9)
        hessian = here.hessian * is_free[:, None] * is_free[:, :, None]
        curvatures, axes = np.linalg.eigh(hessian)
        lengths = ((here.gradient * is_free)[:, None] @ axes)[:, 0]
        lengths /= np.maximum(np.abs(curvatures), 1e-12)
        lengths = lengths.clip(-limits[:, None], limits[:, None])
        return (points + np.vecdot(axes, lengths[:, None])).clip(low, high)

    def _points(self, priors: Sequence[Prior]) -> Array:
        return np.array(
            [[0.0, *self.specification.to_unconstrained(p)] for p in priors]
        )

    def _prior_at(self, coordinates: Array) -> Prior:
        return self.specification.from_unconstrained(self._first_guess, coordinates)


class StudentLearner(ParametricLearner):
    """The Student prior, whose likelihood has derivatives in closed form."""

    has_bounded_weights = True

    def radial(self, priors: Sequence[Prior]) -> Radial:
        return partial(student_radial, np.array([vars(p)["df"] for p in priors], float))

    def expand(self, radii: Radii, points: Array) -> Expansion:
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
            total = total + np.array(
                [
                    -n * (betaln(half, d / 2) + d / 2 * log_v) - power * logs,
                    power * fractions - n * d / 2,
                    by_df,
                    -power * variances,
                    half * fractions,
                    by_df + n * half**2 * (zeta(2, power) - zeta(2, half)),
                ]
            )
        gradient, hessian = total[1:3].T, total[[3, 4, 4, 5]].T.reshape(-1, 2, 2)
        jacobian = np.array([[1.0, 1.0], [0.0, 1.0]])[:, : 1 + n_free]
        return Expansion(total[0], gradient @ jacobian, jacobian.T @ hessian @ jacobian)


class TabulatedLearner(ParametricLearner):
    """Any other family, whose radial density needs quadrature.

    The quadrature is done only for priors on an even grid of coordinates, once for
    each. All components and iterations share those tables, and interpolate among them.
    """

    def __init__(self, specification: Prior) -> None:
        super().__init__(specification)
        self._tables: dict[tuple[int, ...], Array] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_tables": {}}

    def radial(self, priors: Sequence[Prior]) -> Radial:
        return tabulated(partial(self._table, self._points(priors)[:, 1:]))

    def expand(self, radii: Radii, points: Array) -> Expansion:
        """Take central differences, from the points' neighbours in all directions."""
        n, p = points.shape
        offsets = np.array(list(product([-1, 0, 1], repeat=p)))
        around = (points + _DIFFERENCE * offsets[:, None]).reshape(-1, p)
        values, s = np.zeros((len(offsets), n)), around[:, :1]
        for log_r2, counts, d in radii.sharpened:
            r2 = np.exp(np.clip(log_r2 - s, -700, 700))
            log_density = self._table(around[:, 1:], d)(r2)[0] - d / 2 * s
            values += np.vecdot(log_density.reshape(-1, *counts.shape), counts)
        # These weights give a function's value and two derivatives, along one axis.
        rules = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]])

        def derivative(orders: Array) -> Array:
            weights = rules[orders[..., None, :], offsets + 1].prod(axis=-1)
            return (weights @ values).T / _DIFFERENCE ** orders.sum(axis=-1)

        unit = np.eye(p, dtype=int)
        value = values[len(offsets) // 2]
        return Expansion(value, derivative(unit), derivative(unit + unit[:, None]))

    def _table(self, coordinates: Array, d: int) -> StackedTable:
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


def _knots(d: int) -> Array:
    start, stop = TABLE_RANGE + np.log(d)
    return np.arange(start, stop, bin_width(d))
