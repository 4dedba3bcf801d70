"""Binning that replaces many values by two weighted points for each narrow bin."""

import numpy as np

from .._utils.types import Array

# A float32 has 23 bits of mantissa. Dropping 18 leaves 32 bins in each power of two.
_DROPPED_BITS = 18
RELATIVE_BIN_WIDTH = 2.0 ** (_DROPPED_BITS - 23)


def bin_sums(index: Array, values: Array, weights: Array, n_bins: int = 0) -> Array:
    """Return the weighted sums of 1, ``values`` and ``values**2``, as (3, n_bins)."""
    weighted = weights * values
    terms = (weights, weighted, weighted * values)
    return np.array([np.bincount(index, term, n_bins) for term in terms])


def logarithmic_bin_sums(values: Array, weights: Array) -> Array:
    """Return ``bin_sums`` for bins whose width is proportional to their magnitude.

    A value's bin is the leading bits of its float32: the sign, the exponent and the
    start of the mantissa.
    """
    with np.errstate(over="ignore"):
        index = values.astype(np.float32).view(np.uint32) >> _DROPPED_BITS
    return bin_sums(index.astype(np.intp), values, weights, 2 ** (32 - _DROPPED_BITS))


def two_point_summary(sums: Array) -> tuple[Array, Array]:
    """Return the points ``mean +- sd`` and their weights, for non-empty bins' sums.

    The two points have their bin's mean and variance. So the sum of a smooth function
    over the points equals its sum over the values, up to third order in the width.
    """
    total, linear, square = sums
    mean = linear / total
    deviation = np.sqrt(np.maximum(square / total - mean**2, 0))
    points = mean[:, None] + deviation[:, None] * [-1, 1]
    return points.ravel(), np.repeat(total / 2, 2)
