"""The radii of many rows under each component, reduced to a histogram.

A prior's likelihood depends on the rows only through their radii. So the E-step bins
``log r2``, and the priors are fitted at a cost that doesn't depend on the number of
rows. All components share the knots, which lets one array operation serve them all.

The binning is linear: a row is divided between the two nearest knots, so as to keep its
mean. That adds a sixth of the squared spacing to the variance, which ``sharpened``
takes away again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv

from ..._utils.buffers import Buffers
from ..._utils.types import Array
from .integral import gaussian_spread

# A knot is left out of the priors' fits if no component has this many rows there.
_NEGLIGIBLE_COUNT = 1e-9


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
        parts = (
            self.of(log_r2 + changes[:, None], counts, d)
            for log_r2, counts, d in self.histograms
        )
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
