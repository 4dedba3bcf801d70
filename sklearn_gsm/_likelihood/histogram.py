"""The values that a channel of the training images takes, and the gaps between them.

A smooth density wastes probability on values that never occur: those beyond saturation,
those that a stretched histogram skips, and nearly all if an image has few levels.
``pixels`` moves most of a gap's probability to the values at its ends, and ``sampling``
moves draws in the same way. Histograms also decide whether pixels are modelled as
differences.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from .._utils.types import Array

# An event that was never seen has an expected count below this, with 95% confidence.
_RULE_OF_THREE = 3


class Histogram(NamedTuple):
    """A channel's distinct values in steps, and the gaps around them.

    The first and the last gap are unbounded, and have infinite ``midpoints``. Each gap
    keeps the fraction ``kept`` of its probability.
    """

    values: Array
    midpoints: Array
    kept: Array

    @classmethod
    def of(cls, pixels: Array, is_quantized: bool) -> Self:
        """Count some training pixels. Of continuous ones, only the range matters.

        If a gap were as likely as the rarer of the values at its ends, it would have
        had about as many pixels. Since it had none, it is at most ``3 / count`` as
        likely.
        """
        pixels = (
            pixels.round() if is_quantized else np.array([pixels.min(), pixels.max()])
        )
        values, counts = np.unique(pixels, return_counts=True)
        ends, counts = np.r_[-np.inf, values, np.inf], np.pad(counts, 1, "edge")
        kept = np.minimum(_RULE_OF_THREE / np.minimum(counts[:-1], counts[1:]), 1)
        kept[np.diff(ends) == 1] = 1
        return cls(values, (ends[:-1] + ends[1:]) / 2, kept)

    @property
    def limits(self) -> Array:
        """The least and the greatest value."""
        return self.values[[0, -1]]

    def gaps_at(self, x: Array) -> tuple[Array, Array]:
        """Return ``midpoints`` and ``kept`` for the gap that holds each point."""
        gaps = np.searchsorted(self.values, x)
        return self.midpoints[gaps], self.kept[gaps]

    def nearest(self, x: Array) -> Array:
        """Return the value that is nearest to each point."""
        return self.values[np.searchsorted(self.midpoints[1:-1], x)]

    def snap(self, x: Array) -> Array:
        """Move points into the range, and out of the gaps that keep less than half."""
        x = np.clip(x, *self.limits)
        return np.where(self.gaps_at(x)[1] < 0.5, self.nearest(x), x)


def count_values(tiles: Sequence[Array], is_quantized: bool) -> list[Histogram]:
    """Return each channel's histogram. Grey tiles have only the first channel."""
    histograms = []
    for c in range(max(map(len, tiles))):
        pixels = np.concatenate([tile[c].ravel() for tile in tiles if c < len(tile)])
        histograms.append(Histogram.of(pixels, is_quantized))
    return histograms


def choose_centers(tiles: Sequence[Array]) -> Array | None:
    """Return the channels' medians, or None if pixels are simpler as differences.

    The simpler form is the one whose histograms have less entropy. A conditional model
    is at least as good as the histogram of what it predicts. So with this choice, it is
    at least as good as a model of independent pixels.
    """
    medians, saved = [], 0.0
    for c in range(max(map(len, tiles))):
        planes = [tile[c] for tile in tiles if c < len(tile)]
        values = np.concatenate([plane[:, 1:].ravel() for plane in planes])
        if not values.size:
            return None
        differences = np.concatenate([np.diff(plane).ravel() for plane in planes])
        saved += values.size * (_entropy(values) - _entropy(differences))
        medians.append(np.quantile(values, 0.5, method="lower"))
    return np.array(medians) if saved < 0 else None


def _entropy(values: Array) -> float:
    return entr(np.unique(values, return_counts=True)[1] / values.size).sum()
