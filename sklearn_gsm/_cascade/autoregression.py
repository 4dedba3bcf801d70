"""The model of Wainwright and Simoncelli (1999, section 2.3), and exact draws from it.

Each node ``s`` of a quadtree has a hidden Gaussian ``x(s)``, which follows its parent's
by a multiscale autoregression. The wavelet coefficient at that node is Gaussian, with a
standard deviation proportional to the multiplier ``z = |x(s)|``.

In the paper ``x`` is a scalar, so ``z**2`` is a gamma variable of index 0.5. Here ``x``
has ``2 * shape`` entries and ``z`` is their root mean square, so ``z**2`` is gamma with
index ``shape`` and mean 1. ``z**2`` is itself a Markov process, and these functions
draw it, as ``z2``, without forming ``x``. Thus ``2 * shape`` needn't be an integer.
"""

import numpy as np
from numpy.random import RandomState

from .._utils.types import Array, Shape
from .._wavelets.orthonormal import decompose

Bands = dict[tuple[int, int], Array]  # The keys are (level, orientation).


def draw_coefficients(z2: Array, gain: float, rng: RandomState) -> Array:
    """Draw ``y(s) = gain |x(s)| u(s)`` for each ``z2 = |x(s)|**2``.

    ``u`` is standard normal white noise. This is the observation equation of Wainwright
    and Simoncelli (1999, section 2.3), who have no gain.
    """
    return gain * np.sqrt(z2) * rng.standard_normal(z2.shape)


def draw_roots(size: tuple[int, ...], shape: float, rng: RandomState) -> Array:
    """Draw ``z2`` from its stationary distribution, the gamma with mean 1."""
    return rng.gamma(shape, 1 / shape, size)


def draw_children(parent_z2: Array, mu: float, shape: float, rng: RandomState) -> Array:
    """Take one step of the multiscale autoregression from each parent's ``z2``.

    In Wainwright and Simoncelli (1999, section 2.3), with standard normal ``w``::

        x(s) = mu x(parent(s)) + sqrt(1 - mu**2) w(s).

    Given the parent, the sum of squares of ``x(s) / sqrt(1 - mu**2)`` is noncentral
    chi-square with ``2 * shape`` degrees of freedom, and ``z2`` is a multiple of it.
    """
    scale = (1 - mu**2) / (2 * shape)
    return scale * rng.noncentral_chisquare(2 * shape, mu**2 * parent_z2 / scale)


def distance_to_ancestor(separation: int) -> int:
    """Count the levels from two nodes of one subband up to their common ancestor.

    For nodes ``separation`` positions apart, Wainwright and Simoncelli (1999, section
    2.3) let it grow as ``log2(separation) + 1``, which is rounded down here. At
    separation 0 it is 0. On an actual tree, it also depends on where the pair lies.
    """
    return int(separation).bit_length()


def draw_pairs(
    n_pairs: int, distance: int, mu: float, shape: float, rng: RandomState
) -> Array:
    """Draw from the joint distribution of two coefficients, with shape (n_pairs, 2).

    In Wainwright and Simoncelli (1999, section 2.3), nodes ``s`` and ``t`` that are
    ``d = distance`` levels below their common ancestor ``a`` have::

        y(s) = |mu**d x(a) + v1(s)| u(s),
        y(t) = |mu**d x(a) + v2(t)| u(t),

    where ``v1`` and ``v2`` are independent Gaussian noise of variance ``1 - mu**(2d)``.
    So ``d`` steps of the autoregression are one step with the coefficient ``mu**d``.
    The paper also allows the two nodes different distances.
    """
    z2 = draw_roots((n_pairs, 1), shape, rng).repeat(2, axis=1)
    if distance:
        z2 = draw_children(z2, mu**distance, shape, rng)
    return draw_coefficients(z2, 1.0, rng)


def draw_details(
    size: Shape, gains: Array, mu: float, shape: float, rng: RandomState
) -> Bands:
    """Draw all detail subbands of a grey image of this size, from the roots down.

    ``gains`` has shape (n_levels, 3). The three orientations are independent.
    """
    (*_, roots), blanks = decompose(np.zeros(size), "haar", len(gains))
    z2 = draw_roots((3, *roots.shape), shape, rng)
    bands = {}
    for level in reversed(range(len(gains))):
        for k, blank in enumerate(blanks[level]):
            band_z2 = z2[k, : blank.shape[0], : blank.shape[1]]
            bands[level, k] = draw_coefficients(band_z2, gains[level, k], rng)
        if level:
            z2 = draw_children(z2.repeat(2, axis=1).repeat(2, axis=2), mu, shape, rng)
    return dict(sorted(bands.items()))
