"""A random sample of tiles of the training images, and the histogram of their values.

The training rows are scattered over the images. The histogram of values, the brightness
of samples and the calibration of anomaly maps are instead taken from whole tiles, whose
number doesn't grow with the images. A tile has the shape (n_channels, height, width).
"""

from collections.abc import Sequence
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from .._io.images import Description
from .._utils.types import Array, ImageLike
from .._wavelets.stencil import sample_positions
from .base import Dequantizer

_SIDE = 128  # A tile is about this wide, so that most of it is far from its edges.
# Tiles start at multiples of this, so that four levels see the image's coefficients.
ALIGNMENT = 16
# Scoring this many pixels takes a small part of the time of a fit to as many rows.
_MAX_PIXELS = 2**18
# The least number shows how tiles vary. The greatest bounds the time for tiny images.
_MIN_TILES, _MAX_TILES = 4, 128
# An event that was never seen has an expected count below this, with 95% confidence.
_RULE_OF_THREE = 3


def count_tiles(
    headers: Sequence[Description], max_pixels: int | None, rng: np.random.Generator
) -> Array:
    """Draw the number of tiles that each image gives.

    Grey and colour images are sampled separately, so that neither kind is left out.
    """
    budget = min(max_pixels or _MAX_PIXELS, _MAX_PIXELS)
    kinds = np.array([header.n_channels for header in headers])
    sizes = np.array([np.prod(header.shape) for header in headers])
    available = np.prod([[len(_spans(n)) for n in h.shape] for h in headers], axis=1)
    counts = np.zeros(len(headers), int)
    for kind in np.unique(kinds):
        pool = available * (kinds == kind)
        mean_size = sizes[kinds == kind].sum() / pool.sum()
        n_tiles = min(max(ceil(budget / mean_size), _MIN_TILES), _MAX_TILES, pool.sum())
        counts += rng.multivariate_hypergeometric(pool, n_tiles)
    return counts


def read_tiles(
    dequantizer: Dequantizer, image: ImageLike, name: str, n_tiles: int
) -> list[Array]:
    """Draw this many tiles of an image."""
    channels = dequantizer.read(image, name, is_training=True)
    windows = list(product(*map(_spans, channels.shape[1:])))
    chosen = sample_positions(channels, len(windows), n_tiles, [dequantizer.seed])
    return [channels[:, *windows[i]].copy() for i in chosen]


def _spans(side: int) -> list[slice]:
    """Divide a side of an image among tiles."""
    n = max(round(side / _SIDE), 1)
    starts = [i * side // n // ALIGNMENT * ALIGNMENT for i in range(n)]
    return [slice(*ends) for ends in pairwise([*starts, side])]


def by_channel(images: Sequence[Sequence[Array] | Array]) -> list[list[Array]]:
    """Regroup each image's arrays by channel. Grey images have only the first."""
    channels = range(max(map(len, images)))
    return [[image[c] for image in images if c < len(image)] for c in channels]


class Histogram(NamedTuple):
    """A channel's distinct values in steps, and the gaps around them.

    A smooth density wastes probability on values that never occur: those beyond
    saturation, those that a stretched histogram skips, and nearly all if an image has
    few levels. ``pixels`` moves most of a gap's probability to the values at its ends,
    and ``sampling`` moves draws in the same way.

    The first and the last gap are unbounded, and have infinite ``midpoints``. Each gap
    keeps the fraction ``kept`` of its probability.
    """

    values: Array
    midpoints: Array
    kept: Array

    @classmethod
    def of(cls, planes: Sequence[Array], is_quantized: bool) -> Self:
        """Count some training pixels. Of continuous ones, only the range matters.

        If a gap were as likely as the rarer of the values at its ends, it would have
        had about as many pixels. Since it had none, it is at most ``3 / count`` as
        likely.
        """
        pixels = np.concatenate(planes, axis=None)
        seen = pixels.round() if is_quantized else [pixels.min(), pixels.max()]
        values, counts = np.unique(seen, return_counts=True)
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


def choose_centers(tiles: Sequence[Array]) -> Array | None:
    """Return the channels' medians, or None if pixels are simpler as differences.

    The simpler form is the one whose histograms have less entropy. A conditional model
    is at least as good as the histogram of what it predicts. So with this choice, it is
    at least as good as a model of independent pixels.
    """
    medians, saved = [], 0.0
    for planes in by_channel(tiles):
        values = np.concatenate([plane[:, 1:].ravel() for plane in planes])
        if not values.size:
            return None
        differences = np.concatenate([np.diff(plane).ravel() for plane in planes])
        saved += values.size * (_entropy(values) - _entropy(differences))
        medians.append(np.quantile(values, 0.5, method="lower"))
    return np.array(medians) if saved < 0 else None


def _entropy(values: Array) -> float:
    return entr(np.unique(values, return_counts=True)[1] / values.size).sum()
