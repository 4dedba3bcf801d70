"""The exact probability of each pixel of a quantized image, given the earlier pixels.

With ``F`` the conditional CDF of a pixel before rounding, the probability of the value
``v`` is ``F(v + 1/2) - F(v - 1/2)``, as in Ballé et al. (2018). Two things are added,
and after each the probabilities of all integers still sum to 1.

Gaps. Most of the probability in a gap of the training ``Histogram`` moves to the nearer
end of the gap. Within a gap that has the midpoint ``m`` and keeps the fraction ``k``,
the CDF thus becomes ``k F(x) + (1 - k) F(m)``. This is skipped if an earlier pixel
nearby has a new value, so an image with other values pays only where they begin.

A floor. A model that was fitted to ``n`` pixels knows nothing of events rarer than
``1 / n``. So that weight goes to the broad Cauchy distribution of the first pixel,
with a scale of at least one step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._utils.types import Array
from .._wavelets.context import CausalRows, Subband
from .base import Dequantizer, channel_order
from .chain_rule import ChainRuleDensity
from .tiles import Histogram

# The distributions of this many pixels take a few megabytes, and so stay in the cache.
_PIXELS_PER_CALL = 2**14
# A new value is noticed from this far below it and to its right, which is by 8 pixels.
_REACH = 2


def has_cdf(estimator: BaseEstimator) -> bool:
    """Tell whether a density can give the mass of a bin of column 0."""
    return hasattr(estimator, "predict_distribution") or hasattr(estimator, "cdf")


def with_unit_bins(estimator: BaseEstimator) -> BaseEstimator:
    """Tell a density that column 0 is rounded to integers, if it can be told.

    A joint ``GSMDensity`` can't, and finds the step by itself.
    """
    can_be_told = "bin_width" in estimator.get_params(deep=False)
    if can_be_told and getattr(estimator, "conditional", True):
        return clone(estimator).set_params(bin_width=1)
    return estimator


@dataclass(frozen=True, eq=False)
class PixelProbabilities:
    """A chain-rule density with no levels, integrated over the pixels' bins."""

    density: ChainRuleDensity
    histograms: Sequence[Histogram]

    def __call__(self, channels: Array) -> Array:
        """Return each pixel's log-probability, summed over the channels.

        ``channels`` holds whole numbers, in the shape (n_channels, height, width).
        """
        rows, width = CausalRows(channels, self.density.layout), channels.shape[2]
        total = np.zeros(channels[0].size)
        for c, pixels in enumerate(channels):
            channel = _Channel(self.density, self.histograms[c], rows, c)
            for start in range(0, total.size, _PIXELS_PER_CALL):
                positions = np.arange(start, min(start + _PIXELS_PER_CALL, total.size))
                y, x = np.divmod(positions, width)
                channel.reveal(y, x, pixels[y, x])
                edges = np.add.outer([-0.5, 0.5], pixels[y, x])
                total[positions] += np.log(channel.masses(y, x, edges)[0])
        return total.reshape(-1, width)

    def predict(
        self, image: Array, values: Array, dequantizer: Dequantizer, strict: bool
    ) -> Iterator[tuple[tuple[Array, ...], Array]]:
        """Yield the index of each wavefront, and its probabilities of some values.

        ``values`` has a column for each channel. A wavefront's pixels are read from
        ``image`` only once the caller resumes. If ``strict``, they must be on the grid.
        """
        n_channels = values.shape[1]
        rows = CausalRows(np.zeros((n_channels, *image.shape[:2])), self.density.layout)
        for c, in_image in enumerate(channel_order(n_channels)):
            channel = _Channel(self.density, self.histograms[c], rows, c)
            grid = dequantizer.grids[c]
            counts = grid.counts(values[:, in_image]).round()
            is_possible = grid.holds_each(values[:, in_image])
            # Neighbouring values share an edge, which is evaluated only once.
            edges = np.unique([counts - 0.5, counts + 0.5])
            bins = np.searchsorted(edges, counts - 0.5)
            for y, x in rows.wavefronts(channel.band):
                index = (y, x, np.full_like(y, in_image))[: image.ndim]
                masses = channel.masses(y, x, edges[:, None])[bins]
                yield index, np.ascontiguousarray(masses.T * is_possible)
                channel.reveal(y, x, grid.counts(image[index]).round())
        # Only now is a decoder's image complete, so that it can be checked.
        dequantizer.read(image, "image", strict)


class _Channel:
    """Predicts the pixels of channel ``c`` from those that have been revealed."""

    def __init__(
        self, density: ChainRuleDensity, histogram: Histogram, rows: CausalRows, c: int
    ) -> None:
        self.band, self.rows, self.histogram = Subband(0, 0, c), rows, histogram
        self.factor, self.cauchy = density.factors[self.band], density.first[c]
        self.is_new = np.zeros(np.add(rows.values(self.band).shape, _REACH), bool)

    def reveal(self, y: Array, x: Array, pixels: Array) -> None:
        """Make these pixels part of the context of later ones."""
        shift = self.rows.subtracted(self.band, y, x)
        self.rows.values(self.band)[y, x] = pixels - shift
        self.is_new[y + _REACH, x + _REACH] = self.histogram.nearest(pixels) != pixels

    def masses(self, y: Array, x: Array, edges: Array) -> Array:
        """Return the masses between increasing edges, as (n_edges - 1, n_pixels).

        ``edges`` has a column for each pixel, or one for all.
        """
        shift = self.rows.subtracted(self.band, y, x)
        masses = np.maximum(np.diff(self._cdf(y, x, edges, shift), axis=0), 0)
        scale = np.sqrt(self.cauchy.scatter_[0]).clip(np.where(x + y, 1, 0))
        t = (edges - shift - self.cauchy.location_[0]) / scale
        # Floats can't tell the two edges of a huge value apart.
        widths = np.maximum(np.diff(edges, axis=0), 1) / scale
        broad = np.arctan2(widths, 1 + t[1:] * t[:-1]) / np.pi
        floor = np.where(x + y, 1 / (self.factor.n_rows + 1), 1)
        return (1 - floor) * masses + floor * broad

    def _cdf(self, y: Array, x: Array, edges: Array, shift: Array | float) -> Array:
        """Evaluate the CDF at the edges, after the gaps have given up their part."""
        midpoints, kept = self.histogram.gaps_at(edges)
        *earlier, _ = np.ndindex(_REACH + 1, _REACH + 1)
        follows_new = np.any([self.is_new[y + i, x + j] for i, j in earlier], axis=0)
        kept = np.where(follows_new, 1, kept)
        # The CDF costs nothing at infinity, so that stands for an unused midpoint.
        points = np.broadcast_arrays(edges, np.where(kept < 1, midpoints, np.inf))
        points = np.array(points) - shift - self.rows.baseline(self.band, y, x)
        estimator = self.factor.estimator
        if hasattr(estimator, "predict_distribution"):
            contexts = self.rows.at(self.band, y, x)[:, : self.factor.n_columns]
            below = estimator.predict_distribution(contexts).cdf(points)
        else:
            below, is_finite = (points > 0).astype(float), np.isfinite(points)
            below[is_finite] = np.ravel(estimator.cdf(points[is_finite][:, None]))
        return kept * below[0] + (1 - kept) * below[1]
