"""From images to quadtrees of coefficients, and an image's density under the cascade.

Each coefficient has four children: the 2 x 2 block at the same place in the next finer
subband of its orientation. The coefficients of the coarsest level are the roots, and a
node beyond the edge of its subband is missing.

Each coefficient of a channel's approximation thus has one tree in each orientation. All
trees are independent of each other and of the approximation, so::

    log p(image) = log p(approximation) + sum of log p(tree) + log-Jacobian.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from .._likelihood.base import in_image_order
from .._utils.types import Array, Shape
from .._wavelets.orthonormal import Details, decompose, to_pixel_map
from .autoregression import Bands
from .hidden_markov import HiddenMarkovTree, level_slices, node_gains


@dataclass(frozen=True, eq=False)
class TreeDensity:
    """The fitted cascade, for images in units of their step.

    ``approximation`` has the density of each channel's approximation. ``gains`` has the
    shape (n_channels, 3, n_levels), by channel, orientation and level. The methods take
    a dequantized image, of shape (n_channels, height, width).
    """

    wavelet: str
    approximation: list[BaseEstimator]
    model: HiddenMarkovTree
    gains: Array

    def __call__(self, channels: Array) -> Array:
        """Return a map of shape (height, width) that sums to an image's log-density.

        A tree's log-density is placed at its root, so the details add no further terms.
        Dividing a coefficient by its gain has the log-Jacobian ``-log(gain)``.
        """
        total, n_levels = np.zeros(channels[0].shape), self.gains.shape[2]
        for c, pixels in enumerate(channels):
            (*_, roots), details = decompose(pixels, self.wavelet, n_levels)
            terms = self.approximation[c].score_samples(roots.reshape(-1, 1))
            for k, gains in enumerate(map(node_gains, self.gains[c])):
                trees = to_trees(details, k, roots.shape) / gains
                terms += self.model.log_likelihoods(trees)
                terms -= ~np.isnan(trees) @ np.log(gains)
            at_roots = terms.reshape(roots.shape)
            total += to_pixel_map(at_roots, [()] * n_levels, total.shape)
        return total

    def multipliers(self, channels: Array) -> Bands:
        """Return the posterior mean of ``z`` at every detail coefficient."""
        n_levels = self.gains.shape[2]
        maps: dict[tuple[int, int], list[Array]] = {}
        for c, pixels in enumerate(channels):
            (*_, roots), details = decompose(pixels, self.wavelet, n_levels)
            for k, gains in enumerate(map(node_gains, self.gains[c])):
                trees = to_trees(details, k, roots.shape) / gains
                _, means, _ = self.model.e_step(trees, self.model.states.z)
                for level, band in enumerate(to_bands(means, roots.shape, n_levels)):
                    height, width = details[level][k].shape
                    maps.setdefault((level, k), []).append(band[:height, :width])
        return {key: in_image_order(maps[key]) for key in sorted(maps)}


def to_trees(details: Sequence[Details], orientation: int, roots: Shape) -> Array:
    """Turn one orientation's subbands into trees, on a grid of the shape ``roots``."""
    levels = []
    for depth, band in enumerate(level[orientation] for level in reversed(details)):
        padded = np.full((roots[0] * 2**depth, roots[1] * 2**depth), np.nan)
        padded[: band.shape[0], : band.shape[1]] = band
        levels.append(padded.ravel()[_flat_positions(roots, depth)])
    return np.hstack(levels)


def to_bands(trees: Array, roots: Shape, n_levels: int) -> list[Array]:
    """Invert ``to_trees``, but keep the nodes that lie beyond the subbands' edges."""
    bands = []
    for depth, nodes in enumerate(reversed(level_slices(n_levels))):
        bands.append(np.empty((roots[0] * 2**depth, roots[1] * 2**depth)))
        bands[-1].ravel()[_flat_positions(roots, depth)] = trees[:, nodes]
    return bands[::-1]


def _flat_positions(roots: Shape, depth: int) -> Array:
    """Locate the nodes that lie ``depth`` levels below the roots, in their subband.

    The result has shape (n_trees, 4**depth), and indexes the padded, flattened subband.
    """
    y, x = np.indices(roots).reshape(2, -1, 1)
    down, right = np.indices((2, 2)).reshape(2, 4)  # These lead to the four children.
    for _ in range(depth):
        y = (2 * y[..., None] + down).reshape(len(y), -1)
        x = (2 * x[..., None] + right).reshape(len(x), -1)
    return y * (roots[1] * 2**depth) + x
