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
# A block has so many pairs of a component and a row that its largest array has the
# first number of values at most, and its other ones the second.
_BLOCK_VALUES, _CACHED_VALUES = 2**21, 2**12


def chain_rule(
    locations: Array,
    scatters: Array,
    df: float,
    lower: Array,
    upper: Array,
    is_observed: Array,
    pairs: Array,
) -> Array:
    """Return log-probabilities, and the last column's conditional location and scale.

    ``lower``, ``upper`` and ``is_observed`` have shape (n_features, n_rows). The
    approximation is best if the columns with the narrowest intervals come first.

    ``pairs`` has indices of components above indices of rows, and the result has the
    shape (3, n_pairs).
    """
    out = np.empty((3, pairs.shape[1]))
    size = np.clip(_BLOCK_VALUES // len(lower) ** 2, 16, _CACHED_VALUES)
    for block in (slice(i, i + size) for i in range(0, pairs.shape[1], size)):
        k, rows = pairs[:, block]
        intervals = (x.take(rows, axis=1) for x in (lower, upper, is_observed))
        out[:, block] = _chain_rule_of_block(locations, scatters, df, k, *intervals)
    return out


def _chain_rule_of_block(
    locations: Array,
    scatters: Array,
    df: float,
    k: Array,
    lower: Array,
    upper: Array,
    is_observed: Array,
) -> tuple[Array, Array, Array]:
    """Take each rectangle under its own component, whose index is in ``k``."""
    components, k = np.unique(k, return_inverse=True)
    locations, scatters, d = locations[components].T, scatters[components].T, len(lower)
    (result, r2), n_earlier = np.zeros((2, len(k))), np.zeros(len(k), int)
    # As in a Cholesky factorization, gains[i, j] is the effect on column j of the
    # innovation of column i. A component's rows share them while all values are points.
    gains, explained = np.zeros(scatters.shape), np.ones(locations.shape)
    innovations, is_shared = np.empty(lower.shape), True
    for j in range(d):
        known = gains[:j, j] * explained[:j]
        column = scatters[j, j:] - np.einsum("ijn,in->jn", gains[:j, j:], known)
        gains[j, j:] = column / np.sqrt(column[0])
        effects = gains[: j + 1, j].take(k, axis=1) if is_shared else gains[: j + 1, j]
        mean = locations[j, k] + np.einsum("in,in->n", effects[:j], innovations[:j])
        # The earlier columns tell of the multiplier, which widens this one's Student.
        factor = (df + r2) / (df + n_earlier)
        scale = effects[j] * np.sqrt(factor)
        start, width = (lower[j] - mean) / scale, (upper[j] - lower[j]) / scale
        # A missing value has no effect, and as a point it takes the least time.
        width[~is_observed[j]] = _POINT
        moments = truncated_student(start, width, df, n_earlier)
        log_mass, shift, variance = moments * is_observed[j]
        result += log_mass
        r2 += factor * (shift**2 + variance)
        n_earlier += is_observed[j]
        innovations[j] = np.sqrt(factor) * shift
        # Knowing only an interval leaves this share of the innovation's variance.
        left = np.minimum(variance * factor * (df + n_earlier) / (df + r2), 1)
        share = (1 - left) * is_observed[j]
        if is_shared and share.min() < 1 - _POINT:
            gains, explained = gains.take(k, axis=2), explained.take(k, axis=1)
            scatters, is_shared = scatters.take(k, axis=2), False
        explained[j] = 1 if is_shared else share
    return result, mean, scale


def truncated_student(
    start: Array, width: Array, df: float, n_given: Array | int = 0
) -> Array:
    """Stack the log-probability, mean and variance of Student's t in intervals.

    Its degrees of freedom are ``df``, which exceeds 2, plus the whole ``n_given``.
    """
    all_df = df + np.arange(np.max(n_given) + 1)
    dof, middle, offset = all_df[n_given], start + width / 2, width / np.sqrt(12)
    # The two-point rule, with the log-density at each node less its constant.
    left, right = (
        np.log1p((middle + side) ** 2 / dof) * (-(dof + 1) / 2)
        for side in (-offset, offset)
    )
    constants = -betaln(0.5, all_df / 2) - np.log(4 * all_df) / 2
    tilt = np.tanh((right - left) / 2)
    # This is the log of the sum at both nodes, and is much faster than np.logaddexp.
    log_mass = np.maximum(left, right) + np.log(2 * width / (1 + np.abs(tilt)))
    result = np.array(
        [log_mass + constants[n_given], middle + offset * tilt, offset**2]
    )

    curvature = (dof + 1) / (dof + middle**2)
    is_wide = width**2 * curvature * np.maximum(curvature * middle**2, 1) > _NARROW**2
    # A table of tails serves one number of degrees of freedom, so each has its turn.
    for i in np.flatnonzero(np.bincount((n_given + 1) * is_wide)[1:]):
        wide = np.flatnonzero(is_wide & (n_given == i))
        result[:, wide] = _closed_forms(middle[wide], width[wide], all_df[i])
    return result


def _closed_forms(middle: Array, width: Array, df: float) -> tuple[Array, Array, Array]:
    """Compute ``truncated_student`` from the tails, for intervals that aren't narrow.

    With the density ``f``, the integral of ``t f(t)`` from ``a`` upward is
    ``(df + a**2) f(a) / (df - 1)``. Integration by parts gives the second moment.
    """
    ends = np.abs(middle) + np.outer([-0.5, 0.5], width)
    near, far = tabulated_log_tail(ends, df)
    log_mass = near + np.log(-np.expm1(far - near))
    terms = (df + ends**2) * np.exp(student_log_pdf(ends, df) - log_mass)
    mean = (terms[0] - terms[1]) / (df - 1)
    square = (df + ends[0] * terms[0] - ends[1] * terms[1]) / (df - 2)
    return log_mass, np.copysign(mean, middle), np.maximum(square - mean**2, 0)


def tabulated_log_tail(t: Array, df: float) -> Array:
    """Return ``student_log_tail`` to seven digits, ten times as fast as SciPy does."""
    log_tails = _log_tail_table(df)(np.arcsinh(t))
    if (is_beyond := np.isnan(log_tails)).any():
        log_tails[is_beyond] = student_log_tail(t[is_beyond], df)
    return log_tails


@lru_cache(maxsize=256)
def _log_tail_table(df: float) -> Cubic:
    t = np.sinh(knots_for(-_TABLE_END, _TABLE_END, _TABLE_STEP))
    return Cubic(student_log_tail(t, df), -_TABLE_END, _TABLE_STEP)
