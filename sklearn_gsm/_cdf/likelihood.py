"""The likelihood of a network for grouped values, with its gradient and curvature.

A column's values are grouped into about 200 bins, so the cost of an iteration doesn't
grow with the rows. The bins are cut at quantiles, and are finer in the tails. A column
with few distinct values gets one bin for each.

The loss depends on the parameters only through the logits of the CDF at the edges of
the bins. Its derivatives in those logits have closed forms, and the chain rule carries
them through the network's Jacobian.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from .._utils.types import Array
from .network import log_mass, logit_cdf, logits_and_jacobian, unpack

# The numbers of quantiles to cut at. More of them resolve finer detail, but cost time.
_N_EVEN_LEVELS, _N_TAIL_LEVELS = 128, 96
# Beyond this logit, which leaves 5% of the rows, the even levels are the coarser.
_MIN_TAIL_LOGIT = 3
# Standardized values that agree to this precision are taken to differ by rounding.
_RESOLUTION = 1e-8
# This stands for infinity at the outer edges, where the logits must stay finite.
_OUTER_EDGE = 1e100
# An outermost bin with more of the rows than this is too full to be left open.
_MAX_OPEN_PROPORTION = 0.05
# The prior on the tails is worth this many rows, of which it is known only that they
# lie between the fences. It leaves well under a thousandth of the mass outside.
_FENCED_ROWS = 3000


class Bins(NamedTuple):
    """The intervals from ``edges[lower]`` to ``edges[upper]``, and the data in them.

    ``proportions``, of shape (n_bins,), is the proportion of the rows in each bin. Bins
    that tile the line share their edges, so that the network is evaluated once at each.
    The last bin lies between the fences, and holds the prior's rows on top of those.
    In a batch, ``edges`` and ``proportions`` have a leading axis over the networks.

    The starting networks are made from ``cuts``, which are the midpoints between
    successive groups of values, and from the ``empirical_cdf`` at those points.
    """

    edges: Array
    lower: slice
    upper: slice
    proportions: Array
    cuts: Array
    empirical_cdf: Array


def make_bins(
    values: Array,
    counts: Array,
    width: float,
    fences: ArrayLike = (-np.inf, np.inf),
    min_gap: float = _RESOLUTION,
) -> Bins:
    """Group sorted distinct values into bins whose likelihood approximates theirs.

    With a ``width`` of 0, the bins tile the interval between the ``fences``. But an
    outermost bin that holds many of the rows ends as far outside its value as it begins
    inside. The fit could otherwise move those rows far out.

    Otherwise each value stands for a uniform distribution of that width. A group's bin
    is then the uniform distribution with the variance of their mixture, as if the
    values were evenly spaced. For values on a lattice of step ``width``, that is
    exactly the union of their intervals.

    Neighbouring values within ``min_gap`` of each other are always in the same group.
    Empty bins are appended up to a multiple of 16, because only columns with equally
    many bins can be fitted in one batch.
    """
    first = group_starts(values, counts, min_gap)
    last = np.append(first[1:], len(values)) - 1
    cuts = (values[last[:-1]] + values[first[1:]]) / 2
    proportions = np.add.reduceat(counts, first) / counts.sum()
    empirical_cdf = np.cumsum(proportions[:-1])
    padding = (0, -(len(first) + 2) % 16 + 1)
    prior_rows = _FENCED_ROWS if np.isfinite(fences).any() else 0
    proportions = np.r_[np.pad(proportions, padding), prior_rows / counts.sum()]
    low, high = np.clip(fences, -_OUTER_EDGE, _OUTER_EDGE)
    if not width:
        ends = np.array([low, high])
        if len(cuts):
            is_full = proportions[[0, len(cuts)]] > _MAX_OPEN_PROPORTION
            ends[is_full] = (2 * values[[0, -1]] - cuts[[0, -1]])[is_full]
        edges = np.pad(np.r_[ends[0], cuts, ends[1]], padding, "edge")
        edges = np.r_[edges[:-1], low, high]
        return Bins(edges, slice(-1), slice(1, None), proportions, cuts, empirical_cdf)

    first, last = np.pad(first, padding, "edge"), np.pad(last, padding, "edge")
    middle = (values[first] + values[last]) / 2
    span = values[last] - values[first]
    spacing = span / np.maximum(last - first, 1)
    half_width = np.sqrt(width**2 + span * (span + 2 * spacing)) / 2
    half_width = np.maximum(half_width, _RESOLUTION * (1 + np.abs(middle)))
    edges = np.r_[middle - half_width, low, middle + half_width, high]
    lower, upper = slice(len(proportions)), slice(len(proportions), None)
    return Bins(edges, lower, upper, proportions, cuts, empirical_cdf)


def group_starts(values: Array, counts: Array, min_gap: float = _RESOLUTION) -> Array:
    """Return the index of the first value of each group.

    The groups are cut at two sets of quantiles. The levels of one set are evenly
    spaced, with an irrational offset so that none falls exactly on a step of the
    empirical CDF, where rounding would decide the cut. The levels of the other set have
    evenly spaced logits, out to the probability of half a row. They are left out near
    the median, where the first set is the finer.
    """
    is_gap = np.diff(values) > min_gap + _RESOLUTION * np.abs(values[1:])
    gaps = np.flatnonzero(is_gap)
    if len(gaps) > _N_EVEN_LEVELS:
        even = (np.arange(_N_EVEN_LEVELS) + np.sqrt(0.25 + 1e-5)) / _N_EVEN_LEVELS
        max_logit = np.log(2 * counts.sum())
        logits = np.linspace(-max_logit, max_logit, _N_TAIL_LEVELS)
        tails = expit(logits[np.abs(logits) > _MIN_TAIL_LOGIT])
        empirical_cdf = np.cumsum(counts)[gaps] / counts.sum()
        chosen = np.searchsorted(empirical_cdf, np.r_[even, tails])
        gaps = gaps[np.unique(np.minimum(chosen, len(gaps) - 1))]
    return np.r_[0, gaps + 1]


def negative_log_likelihood(logits: Array, bins: Bins) -> Array:
    """Compute the loss of each network, ``-sum(proportion * log(mass))`` over its bins.

    Ballé et al. (2018) minimize the mean of ``-log p(x)`` over the rows. This is that
    loss for grouped data: a bin's mass, ``c(upper) - c(lower)``, takes the place of the
    density, and the widths of the bins would only add a constant. ``logits``, of shape
    (..., n_edges), are those of the CDF ``c`` at ``bins.edges``.
    """
    log_masses = log_mass(logits[..., bins.lower], logits[..., bins.upper])
    return -(log_masses * bins.proportions).sum(axis=-1)


def with_gaps(logits: Array, bins: Bins) -> Array:
    """Append each bin's gap, ``upper - lower``, to the logits on the last axis."""
    gaps = logits[..., bins.upper] - logits[..., bins.lower]
    return np.concatenate([logits, gaps], axis=-1)


class Linearization:
    """The derivatives of each network's loss at ``theta``, of shape (n_networks, n).

    The ``gradient`` has that shape, and the ``curvature`` has shape (n_networks, n, n).

    A bin whose edges have the logits ``lower`` and ``upper = lower + gap`` adds three
    convex terms to the loss, each multiplied by its proportion::

        term                     first derivative       second derivative
        -log(sigmoid(-lower))    cdf(lower)             cdf(lower) * sf(lower)
        -log(sigmoid(upper))     -sf(upper)             cdf(upper) * sf(upper)
        -log(1 - exp(-gap))      -odds                  odds * (1 + odds)

    Here ``sf = 1 - cdf`` and ``odds = 1 / (exp(gap) - 1)``. The gap is clipped so that
    these stay finite.

    The curvature is the generalized Gauss-Newton matrix ``J D J'`` (Schraudolph, 2002),
    where ``D`` has the second derivatives and ``J`` is the Jacobian of the logits and
    the gaps. It is positive semidefinite, and it is the Fisher information of a row if
    the bins tile the line and their masses equal their proportions. The outer product
    of the scores has the same value there, but is far too large where the fit is poor.
    """

    def __init__(self, theta: Array, filters: Sequence[int], bins: Bins) -> None:
        self.theta, self.filters, self.bins = theta, filters, bins
        self.logits, jacobian = logits_and_jacobian(unpack(theta, filters), bins.edges)
        gaps = self.logits[:, bins.upper] - self.logits[:, bins.lower]
        odds = 1 / np.expm1(np.clip(gaps, 1e-12, 600))
        cdf, sf = expit(self.logits), expit(-self.logits)

        # An edge is weighted by the proportions of the bins that start and end at it.
        starting, ending = np.zeros((2, *cdf.shape))
        starting[:, bins.lower] = ending[:, bins.upper] = p = bins.proportions
        first = np.hstack([starting * cdf - ending * sf, -p * odds])
        second = np.hstack([(starting + ending) * cdf * sf, p * odds * (1 + odds)])
        jacobian = with_gaps(jacobian, bins)
        self.gradient = (jacobian @ first[..., None])[..., 0]
        self._roots = np.sqrt(second)
        self._weighted = np.multiply(jacobian, self._roots[:, None], out=jacobian)
        self.curvature = self._weighted @ self._weighted.swapaxes(1, 2)

    def second_order_gradient(self, step: Array) -> Array:
        """Compute ``J D r``, where ``r`` is the logits' quadratic term along ``step``.

        This is what the network's own bending adds to the gradient over the step. ``r``
        is found by a finite difference over a tenth of the step.
        """
        layers = unpack(self.theta + step / 10, self.filters)
        change = with_gaps(logit_cdf(layers, self.bins.edges) - self.logits, self.bins)
        linear = (step[:, None] @ self._weighted)[:, 0]
        quadratic = 100 * self._roots * change - 10 * linear
        return (self._weighted @ quadratic[..., None])[..., 0]
