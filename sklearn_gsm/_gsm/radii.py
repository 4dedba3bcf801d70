"""The radii of many rows, reduced to a few hundred weighted points."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaincinv

from .._parallel import map_blocks
from .._robust import quantiles
from .._typing import Array


def gaussian_spread(d: int) -> float:
    """About the standard deviation of ``log r2`` for a Gaussian: the finest detail."""
    return float(np.sqrt(2 / d))


@dataclass(frozen=True, eq=False)
class Radii:
    """All that a prior needs of the data: a histogram of ``log r2``.

    Each occupied bin becomes two points with its mean and variance, so the mean of a
    smooth function over the points is that over the rows to third order.
    """

    log_r2: Array
    shares: Array
    n_rows: float
    n_features: int

    @classmethod
    def summarize(
        cls, log_r2: Array, weights: Array, d: int, n_jobs: int | None
    ) -> Self:
        """Reduce one radius per row."""
        width = min(gaussian_spread(d) / 3, 0.125)
        first = np.floor(log_r2.min() / width)
        n_bins = int(log_r2.max() / width - first) + 1

        def moments(block: slice) -> Array:
            position = log_r2[block] / width - first
            index = position.astype(np.intp)
            position -= index
            term = weights[block] * position
            terms = (weights[block], term, term * position)
            return np.array([np.bincount(index, each, n_bins) for each in terms])

        sums = np.sum(map_blocks(moments, len(weights), n_jobs), axis=0)
        occupied = np.flatnonzero(sums[0])
        total, linear, square = sums[:, occupied]
        mean = linear / total
        deviation = np.sqrt(np.maximum(square / total - mean**2, 0))
        points = (first + occupied + mean)[:, None] + np.outer(deviation, [-1, 1])
        shares = np.repeat(total / (2 * total.sum()), 2)
        return cls(width * points.ravel(), shares, float(total.sum()), d)

    def log_scale(self) -> float:
        """The ``log z**2`` of the Gaussian that has the same median radius."""
        median = quantiles(self.log_r2, self.shares, 0.5)
        return float(median - np.log(2 * gammaincinv(self.n_features / 2, 0.5)))
