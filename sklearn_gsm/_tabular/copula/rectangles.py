"""The probability of a rectangle under each component of a Student mixture.

By the chain rule, it is a product over the columns, of the probability of one interval
given the earlier ones. Given earlier *values*, a column is again Student. An earlier
interval is replaced by its mean and variance, as Mendell and Elston (1974) did for the
Gaussian. The result is exact for continuous and missing values, and for one wide
interval that comes last. Otherwise it is an approximation, but each factor is a proper
distribution, so that the probabilities of all rectangles still sum to 1.
"""

from functools import lru_cache

import numpy as np
from scipy.special import betaln

from ..._gsm.conditioning.terms import student_log_pdf, student_log_tail
from ..._stats.cubic import Cubic, knots_for
from ..._utils.types import Array

# If the log-density varies by less than this over an interval, Gauss's two-point rule
# gives its probability to five digits.
_NARROW = 0.4
# An interval that leaves less than this share of a column's variance is a point.
_POINT = 1e-9
# Tails are tabulated in asinh(t), up to t = 80,000, in steps that give seven digits.
_TABLE_END, _TABLE_STEP = 12, 1 / 32


def chain_rule(
    locations: Array,
    scatters: Array,
    df: float,
    lower: Array,
    upper: Array,
    is_observed: Array,
) -> Array:
    """Return log-probabilities, and the last column's conditional location and scale.

    The result has shape (3, n_components, n_rows).

    The last three arguments have shape (n_features, n_rows). The approximation is best
    if the columns with the narrowest intervals come first.
    """
    (n_components, d), n = locations.shape, lower.shape[1]
    result, r2 = np.zeros((2, n_components, n))
    n_earlier = np.zeros(n)
    # As in a Cholesky factorization, gains[i, j] is the effect on column j of the
    # innovation of column i. All rows share the gains while all values are points.
    gains = np.zeros((d, d, n_components, 1))
    innovations, explained = np.zeros((2, d, n_components, n))
    for j in range(d):
        known = gains[:j, j] * explained[:j, :, : gains.shape[3]]
        column = scatters[:, j:, j].T[..., None]
        column = column - np.einsum("ijkn,ikn->jkn", gains[:j, j:], known)
        mean = locations[:, [j]] + np.einsum(
            "ikn,ikn->kn", gains[:j, j], innovations[:j]
        )
        dof, root = df + n_earlier, np.sqrt(column[0])
        factor = (df + r2) / dof
        scale = root * np.sqrt(factor)
        log_mass, shift, variance = truncated_student(
            (lower[j] - mean) / scale,
            (upper[j] - lower[j]) / scale,
            dof,
            is_observed[j],
        )
        result += log_mass
        r2 += factor * (shift**2 + variance)
        n_earlier += is_observed[j]
        innovations[j] = np.sqrt(factor) * shift
        left = np.minimum(variance * factor * (df + n_earlier) / (df + r2), 1)
        explained[j] = (1 - left) * is_observed[j]
        gains[j, j:] = column / root
        if gains.shape[3] < n and explained[j].min() < 1 - _POINT:
            gains = gains.repeat(n, axis=3)
    return np.array([result, mean, scale])


def truncated_student(
    start: Array, width: Array, df: Array, is_observed: Array
) -> tuple[Array, Array, Array]:
    """Return the log-probability, mean and variance of Student's t in intervals.

    ``df`` exceeds 2. It and ``is_observed`` have one value for each column of the other
    arrays. All three results are 0 where nothing is observed.
    """
    middle, offset = start + width / 2, width / np.sqrt(12)
    # The two-point rule, with the log-density at each node less its constant.
    left, right = (
        np.log1p((middle + side) ** 2 / df) * (-(df + 1) / 2)
        for side in (-offset, offset)
    )
    constant = -betaln(0.5, df / 2) - np.log(4 * df) / 2
    log_mass = np.logaddexp(left, right) + np.log(width) + constant
    mean, variance = middle + offset * np.tanh((right - left) / 2), offset**2

    curvature = (df + 1) / (df + middle**2)
    variation = width**2 * curvature * np.maximum(curvature * middle**2, 1)
    is_wide = (variation > _NARROW**2) & is_observed
    for each_df in np.unique(df[is_wide.any(axis=0)]):
        wide = np.flatnonzero(is_wide & (df == each_df))
        exact = _closed_forms(middle.take(wide), width.take(wide), each_df)
        for result, values in zip((log_mass, mean, variance), exact, strict=True):
            result.put(wide, values)
    return log_mass * is_observed, mean * is_observed, variance * is_observed


def _closed_forms(middle: Array, width: Array, df: float) -> tuple[Array, Array, Array]:
    """Compute ``truncated_student`` from the tails, for intervals that aren't narrow.

    With the density ``f``, the integral of ``t f(t)`` from ``a`` upward is
    ``(df + a**2) f(a) / (df - 1)``. Integration by parts gives the second moment.
    """
    ends = np.abs(middle) + np.outer([-0.5, 0.5], width)
    log_tails = _log_tail_table(df)(np.arcsinh(ends))
    is_beyond = np.isnan(log_tails)
    log_tails[is_beyond] = student_log_tail(ends[is_beyond], df)
    near, far = log_tails
    log_mass = near + np.log(-np.expm1(far - near))
    terms = (df + ends**2) * np.exp(student_log_pdf(ends, df) - log_mass)
    mean = (terms[0] - terms[1]) / (df - 1)
    square = (df + ends[0] * terms[0] - ends[1] * terms[1]) / (df - 2)
    return log_mass, np.copysign(mean, middle), np.maximum(square - mean**2, 0)


@lru_cache(maxsize=256)
def _log_tail_table(df: float) -> Cubic:
    """Tabulate the logarithm of Student's tail, since SciPy's is slow."""
    t = np.sinh(knots_for(-_TABLE_END, _TABLE_END, _TABLE_STEP))
    return Cubic(student_log_tail(t, df), -_TABLE_END, _TABLE_STEP)
