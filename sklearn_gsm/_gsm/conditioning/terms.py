"""The distribution of one missing value under a component, for many rows.

Let the observed values have the squared radius ``r2`` in ``d`` dimensions, and let
``f_d`` be the component's radial density. With the location and the scale that
``completion`` gives, the missing value is ``location + scale * t``, where ``t`` has the
density ::

    f_(d + 1)(r2 + t**2) / f_d(r2).

That is again Gaussian or Student if the component is. For other priors, probabilities
and moments are integrals of this ratio.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln, expit, log_ndtr, stdtr

from ..._stats.cubic import Cubic, knots_for
from ..._stats.logspace import log_sum_exp
from ..._stats.univariate import invert_each
from ..._utils.types import Array
from ..quadrature import LOG_R2_MAX, to_log_r2
from ..radial import RadialTables

# Smaller probabilities come near to underflow, and are computed as logarithms.
_TINY = 1e-250
# The trapezoid rule in log t has a relative error near exp(-pi**2 / (2 * step)) on a
# Gaussian, and less on wider tails. This step makes that 3e-9.
_STEP = 0.25
# The rule is extended by this many nodes at a time, until a term is negligible.
_N_NODES, _LOG_NEGLIGIBLE = 24, np.log(1e-13)
# The tables of Students' tails reach t = 600,000, in steps that give nine digits.
_TABLE_END, _TABLE_STEP = 14, 1 / 64


@dataclass(frozen=True, eq=False)
class Terms(ABC):
    """Some terms of each row's mixture: ``location + scale * t``, with symmetric ``t``.

    The fields have shape (n_rows, n_terms). The methods take the indices ``rows``, and
    values of ``t`` with shape (len(rows), n_terms).
    """

    log_weights: Array
    locations: Array
    scales: Array

    @abstractmethod
    def log_pdf(self, t: Array, rows: Array) -> Array:
        """Return the log-density of ``t``."""

    @abstractmethod
    def log_tail(self, t: Array, rows: Array) -> Array:
        """Return the log-probability of exceeding ``t``, which isn't negative."""

    def log_sides(self, t: Array, rows: Array) -> Array:
        """Return the log-probabilities below and above ``t``, stacked."""
        tail = self.log_tail(np.abs(t), rows)
        rest = np.log1p(-np.exp(tail))
        return np.where(t < 0, [tail, rest], [rest, tail])

    @abstractmethod
    def log_tail_moment(self, t: Array, rows: Array) -> Array:
        """Return the log of the integral of ``u * pdf(u)`` beyond ``t >= 0``."""

    def log_integrated_cdf(self, t: Array, rows: Array) -> Array:
        """Return the log of the CDF's integral up to ``t``, which may be infinite.

        By symmetry it is ``max(t, 0)`` plus the mean excess over ``|t|``.
        """
        size = np.abs(t)
        log_moment = self.log_tail_moment(size, rows)
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.exp(np.log(size) + self.log_tail(size, rows) - log_moment)
            log_excess = log_moment + np.log1p(-np.minimum(ratio, 1))
            return np.logaddexp(log_excess, np.log(np.maximum(t, 0)))

    @abstractmethod
    def variances(self) -> Array:
        """Return the variance of ``t``, which may be infinite."""

    @abstractmethod
    def have_means(self) -> Array:
        """Tell where the tails of ``t`` are light enough for it to have a mean."""

    @abstractmethod
    def draw(self, rows: Array, terms: Array, rng: np.random.RandomState) -> Array:
        """Draw one ``t`` for each pair of a row and a term."""


class GaussianTerms(Terms):
    """Terms whose ``t`` is standard normal."""

    def log_pdf(self, t: Array, rows: Array) -> Array:
        return -(np.clip(t, -1e150, 1e150) ** 2 + np.log(2 * np.pi)) / 2

    def log_tail(self, t: Array, rows: Array) -> Array:
        return log_ndtr(-np.minimum(t, 1e150))

    def log_tail_moment(self, t: Array, rows: Array) -> Array:
        return self.log_pdf(t, rows)

    def variances(self) -> Array:
        return np.ones_like(self.scales)

    def have_means(self) -> Array:
        return np.ones_like(self.scales, bool)

    def draw(self, rows: Array, terms: Array, rng: np.random.RandomState) -> Array:
        return rng.standard_normal(len(rows))


class SpikeTerms(GaussianTerms):
    """Narrow Gaussians that stand for point masses, and are drawn as such."""

    def draw(self, rows: Array, terms: Array, rng: np.random.RandomState) -> Array:
        return np.zeros(len(rows))


@dataclass(frozen=True, eq=False)
class StudentTerms(Terms):
    """Terms whose ``t`` is Student, with a ``df`` that broadcasts with the others.

    If all rows have the same ``df``, their ``tails`` save time.
    """

    df: Array
    tails: "StudentTails | None" = None

    def log_pdf(self, t: Array, rows: Array) -> Array:
        return student_log_pdf(t, self.df[rows])

    def log_tail(self, t: Array, rows: Array) -> Array:
        if self.tails is None:
            return student_log_tail(t, self.df[rows])
        log_tail = self.tails(t)
        if (is_far := t > np.sinh(_TABLE_END)).any():
            log_tail[is_far] = student_log_tail(t[is_far], self.df[rows][is_far])
        return log_tail

    def log_tail_moment(self, t: Array, rows: Array) -> Array:
        """Use ``pdf * (df + t**2) / (df - 1)``, which is infinite up to ``df = 1``."""
        df = self.df[rows]
        with np.errstate(divide="ignore"):
            log_factor = 2 * np.log(np.hypot(np.sqrt(df), t)) - np.log((df - 1).clip(0))
        return self.log_pdf(t, rows) + log_factor

    def variances(self) -> Array:
        variances = np.full_like(self.scales, np.inf)
        return np.divide(self.df, self.df - 2, out=variances, where=self.df > 2)

    def have_means(self) -> Array:
        return np.broadcast_to(self.df > 1, self.scales.shape)

    def draw(self, rows: Array, terms: Array, rng: np.random.RandomState) -> Array:
        return rng.standard_t(np.broadcast_to(self.df, self.scales.shape)[rows, terms])


class StudentTails:
    """The logs of the tails of several Students, interpolated in ``asinh(t)``.

    That is ten times as fast as SciPy, and good to about 1e-9 of the logarithm. The
    tables lie end to end, so that one look-up serves them all.
    """

    def __init__(self, df: Array) -> None:
        t = np.sinh(knots_for(0, _TABLE_END, _TABLE_STEP))[:, None] * np.ones(len(df))
        self._cubic = Cubic(student_log_tail(t, df).T.ravel(), 0, _TABLE_STEP)
        self._starts = len(t) * _TABLE_STEP * np.arange(len(df))

    def __call__(self, t: Array) -> Array:
        """Take one column of ``t >= 0`` for each Student, up to the tables' end."""
        return self._cubic(np.arcsinh(t) + self._starts)


def student_log_tail(t: Array, df: Array | float) -> Array:
    """Return the log-probability that Student's distribution exceeds ``t``.

    Where SciPy's would underflow, the tail is computed as
    ``pdf * (t / df + 1 / t) * 2F1(1/2, 1; df/2 + 1; -df / t**2)``. There ``t`` exceeds
    30, and each term of the series is under a hundredth of the one before.
    """
    df = np.broadcast_to(df, t.shape)
    tail = stdtr(df, -t)
    log_tail, is_far = np.log(np.maximum(tail, _TINY)), tail < _TINY
    t, df = t[is_far], df[is_far]
    n = np.arange(5)[:, None]
    series = np.cumprod(-df / t / t * (n + 0.5) / (df / 2 + 1 + n), axis=0)
    factor = (t / df + 1 / t) * (1 + series.sum(axis=0))
    log_tail[is_far] = student_log_pdf(t, df) + np.log(factor)
    return log_tail


def student_log_pdf(t: Array, df: Array | float) -> Array:
    """Return the log-density of Student's distribution, without overflow."""
    size = np.abs(t) / np.sqrt(df)
    log_base = np.log1p(np.minimum(size, 1e150) ** 2)
    is_huge = size > 1e150
    log_base[is_huge] = 2 * np.log(size[is_huge])
    return -betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * log_base


@dataclass(frozen=True, eq=False)
class RadialTerms(Terms):
    """One term for each row, under any prior.

    Attributes
    ----------
    tables : RadialTables
        The prior's radial density ``f_d`` in each dimension.
    r2, ranks : ndarray of shape (n_rows,)
        The squared radius of each row's observed values, and its dimension.
    """

    tables: RadialTables
    r2: Array
    ranks: Array

    def log_pdf(self, t: Array, rows: Array) -> Array:
        r2 = self.r2[rows, None] + np.clip(t, -1e150, 1e150) ** 2
        log_joint = _by_rank(self.tables.log_density, r2, self.ranks[rows] + 1)
        return log_joint - self._log_marginal[rows, None]

    def log_tail(self, t: Array, rows: Array) -> Array:
        log_tail = self._log_integral(np.minimum(t[:, 0], 1e150), rows, power=0)
        return np.minimum(log_tail, np.log(0.5))[:, None]

    def log_tail_moment(self, t: Array, rows: Array) -> Array:
        return self._log_integral(np.minimum(t[:, 0], 1e150), rows, power=1)[:, None]

    def variances(self) -> Array:
        rows = np.arange(len(self.r2))
        return 2 * np.exp(self._log_integral(np.zeros(len(rows)), rows, 2))[:, None]

    def have_means(self) -> Array:
        """A mean exists as soon as one value is observed, which lightens the tail."""
        rows, result = np.flatnonzero(self.ranks == 0), np.ones_like(self.scales, bool)
        if len(rows):
            result[rows] = np.isfinite(self._log_integral(np.zeros(1), rows[:1], 1))
        return result

    def draw(self, rows: Array, terms: Array, rng: np.random.RandomState) -> Array:
        """Invert the CDF, whose logit at a random value is logistic."""

        def evaluate(t: Array, active: Array) -> tuple[Array, Array]:
            below, above = self.log_sides(t[:, None], rows[active])[..., 0]
            return below - above, self.log_pdf(t[:, None], rows[active])[:, 0]

        zeros, logits = np.zeros(len(rows)), rng.logistic(size=len(rows))
        return invert_each(evaluate, logits, zeros, self._widths(zeros, rows))

    @cached_property
    def _log_marginal(self) -> Array:
        return _by_rank(self.tables.log_density, self.r2, self.ranks)

    def _widths(self, t: Array, rows: Array) -> Array:
        """Return about the distance beyond ``t`` over which the density falls.

        The log-density's slope is ``-t w``, for the EM weight ``w``. A Gaussian with
        that weight falls over ``1 / sqrt(w)`` at its peak, and ``1 / (t w)`` in a tail.
        """

        def log_precision(r2: Array, d: int) -> Array:
            return self.tables[d].log_precision(to_log_r2(r2))

        log_w = _by_rank(log_precision, self.r2[rows] + t**2, self.ranks[rows] + 1)
        root_w = np.exp(log_w / 2)
        return 1 / (root_w * (1 + t * root_w))

    def _log_integral(self, start: Array, rows: Array, power: int) -> Array:
        """Return the log of the integral of ``t**power * pdf(t)`` from ``start`` on.

        It is the trapezoid rule in ``v``, where ``t = start + width * exp(v - e**-v)``
        up to a shift of ``v`` (Takahasi and Mori, 1974). The nodes crowd quickly toward
        ``start``, and are even in ``log t`` beyond it, which suits every kind of tail.
        An integral whose terms don't fall by the end of the range is infinite.
        """
        log_widths = np.log(self._widths(start, rows))
        total, active = np.full(len(rows), -np.inf), np.arange(len(rows))
        v = _STEP * np.arange(_N_NODES) - 3.25
        while len(active):
            log_offsets = log_widths[active, None] + v - np.exp(-v) - 2
            t = start[active, None] + np.exp(np.minimum(log_offsets, LOG_R2_MAX / 2))
            terms = self.log_pdf(t, rows[active]) + log_offsets
            terms += np.log(_STEP / expit(v))
            if power:
                terms += power * np.log(t)
            total[active] = np.logaddexp(total[active], log_sum_exp(terms.copy()))
            goes_on = terms[:, -1] > total[active] + _LOG_NEGLIGIBLE
            is_at_end = np.log(t[:, -1]) + _STEP * _N_NODES > LOG_R2_MAX / 2
            is_level = terms[:, -1] > terms[:, 0] - 1e-3
            total[active[goes_on & is_at_end & is_level & bool(power)]] = np.inf
            active, v = active[goes_on & ~is_at_end], v + _STEP * _N_NODES
        return total


def _by_rank(function: Callable[[Array, int], Array], r2: Array, ranks: Array) -> Array:
    """Apply ``function(r2, d)`` to each row of ``r2``, with that row's dimension."""
    out = np.empty(r2.shape)
    for d in np.flatnonzero(np.bincount(ranks)).tolist():
        chosen = r2[ranks == d]
        out[ranks == d] = function(chosen.ravel(), d).reshape(chosen.shape)
    return out
