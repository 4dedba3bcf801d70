"""Large images and volumes are restored in overlapping tiles, which bounds the memory.

Neighbouring tiles are blended by weights that fade linearly, so no seam shows.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np

from .._utils.types import Array, Shape
from .inverse.blur import VOLUME_MARGIN

# Tiles start at multiples of the stride of 8x8 patches at the coarsest scale, so that
# the patches of neighbouring tiles line up.
ALIGNMENT = 16
_MAX_SIDE = 1024  # Larger tiles need more memory, and smaller ones overlap more.
# Tiles extend this far past a cut. The outer half, with its edge effects, is unused.
_MARGIN = 48
_REACHES = 2  # Under blur, edge effects go about this many of its reaches further.
# A tile of a volume is called a block. None takes more memory than one of this shape.
_LARGEST_BLOCK = np.array([64, 256, 256])
_BLOCK_MARGIN = 16  # It is narrow, since a block's scene goes on beyond its faces.


class Tile(NamedTuple):
    """A tile's slice along each axis, and its weight along each."""

    pixels: tuple[slice, ...]
    fades: list[Array]

    @property
    def weights(self) -> Array:
        """The weight of each pixel. Over all tiles, a pixel's weights sum to 1."""
        return reduce(np.multiply.outer, self.fades)


def cut_into_tiles(shape: Shape, reach: int = 0) -> list[Tile]:
    """Cover an image of shape (height, width), whose blur extends ``reach`` pixels."""
    margin = _MARGIN + ceil(_REACHES * reach / ALIGNMENT) * ALIGNMENT
    cuts = [np.linspace(0, n, ceil(n / _MAX_SIDE) + 1, dtype=int) for n in shape]
    for along in cuts:
        along[:-1] -= along[:-1] % ALIGNMENT
    return _tiles(cuts, margin, _MARGIN)


def cut_into_blocks(shape: tuple[int, ...]) -> list[Tile]:
    """Cover a volume, by dividing the longest side until the blocks are small enough.

    A block's voxels count both with and without the margins of its scene.
    """
    counts, sides = np.ones(len(shape), int), np.array(shape)
    while any(
        np.prod(sides + extra) > np.prod(_LARGEST_BLOCK + extra)
        for extra in (0, 2 * VOLUME_MARGIN)
    ):
        counts[sides.argmax()] += 1
        sides = np.ceil(shape / counts) + _BLOCK_MARGIN * np.minimum(counts - 1, 2)
    pairs = zip(shape, counts, strict=True)
    cuts = [np.linspace(0, n, count + 1, dtype=int) for n, count in pairs]
    return _tiles(cuts, _BLOCK_MARGIN, _BLOCK_MARGIN)


def _tiles(cuts: list[Array], margin: int, fade: int) -> list[Tile]:
    """Return tiles that go ``margin`` past each axis's cuts, and fade across them."""
    spans = (_spans(along, margin, fade) for along in cuts)
    return [
        Tile(tuple(pixels for pixels, _ in each), [weights for _, weights in each])
        for each in product(*spans)
    ]


def _spans(cuts: Array, margin: int, fade: int) -> Iterator[tuple[slice, Array]]:
    """Yield each tile's slice along one axis, and its weight at each of its pixels."""
    for start, stop in pairwise(cuts):
        pixels = np.arange(max(start - margin, 0), min(stop + margin, cuts[-1]))
        rise = (pixels - start) / fade + 0.5 if start else np.ones(len(pixels))
        fall = (stop - pixels) / fade + 0.5 if stop < cuts[-1] else 1
        yield slice(pixels[0], pixels[-1] + 1), np.clip(np.minimum(rise, fall), 0, 1)
