"""The search for what is alike: patches, channels and frames.

``match`` is block matching, which finds the patches that are most like a reference.

The non-local stage gains from treating channels or frames together if they show the
same structure, and loses if they don't. ``related_channels`` and ``related_frames``
decide that by correlating the gradients of the local stage's results.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._utils.types import Array
from ..patches import Layout, grid_patches

# References in a square of about this many pixels a side share their candidates, so
# that one matrix product gives all their distances.
_CELL_SIDE = 28
# Channels are compared in small patches, because the sign of their correlation changes
# from object to object. Frames are compared in large ones, so that no shift matches by
# chance.
_CHANNEL_SIDE, _FRAME_SIDE = 8, 32
# Unrelated photographs correlate less than this. Colours mostly correlate by 0.3 to
# 0.7, and gain little from each other below that.
_MIN_CORRELATION = 0.3
_MAX_MOTION = 12  # This is about as far as block matching reaches, in pixels.
_MAX_CHANNELS = 4  # The passes were tuned for up to three channels.
_MAX_FRAMES = 6  # The search's time per frame, and the memory, grow with this number.
_N_PIXELS = 2**17  # A sample of so many has little error beside the thresholds.


class Span(NamedTuple):
    """Some reference patches along one axis, and the pixels that their search covers.

    ``starts`` holds the references' first pixels, counted from ``pixels.start``.
    """

    pixels: slice
    starts: Array


def spans(starts: Array, length: int, side: int, radius: int) -> Iterator[Span]:
    """Divide references into runs of about ``length`` pixels.

    Each run's search extends ``radius`` pixels beyond its references.
    """
    n_runs = min(ceil((starts[-1] - starts[0] + 1) / length), len(starts))
    for run in np.array_split(starts, n_runs):
        first = max(run[0] - radius, 0)
        yield Span(slice(first, run[-1] + radius + side), run - first)


def match(
    images: Array, tops: Array, lefts: Array, side: int, radius: int, group_size: int
) -> Array:
    """Group each reference patch with its nearest neighbours in Euclidean distance.

    ``images`` has shape (n_channels, n_frames, height, width). Every frame has a
    reference at each pair of ``tops`` and ``lefts``, and all frames are searched. The
    result holds the patches' numbers in their ``Layout``, with shape (n_groups,
    group_size). Groups are smaller if there are too few candidates.
    """
    layout = Layout(images.shape[1:], side)
    numbers = layout.numbers()
    cells = list(product(*(spans(s, _CELL_SIDE, 1, radius) for s in (tops, lefts))))
    windows = [numbers[:, down.pixels, across.pixels] for down, across in cells]
    group_size = min(group_size, *(window.size for window in windows))
    # A large mean would cost precision.
    table = layout.patches(images - images.mean(axis=(1, 2, 3), keepdims=True))
    norms = np.einsum("cnd,cnd->n", table, table) / 2
    groups = []
    for (down, across), window in zip(cells, windows, strict=True):
        places = np.arange(window.size).reshape(window.shape)
        references = places[:, down.starts[:, None], across.starts].ravel()
        candidates = window.ravel()
        lengths = norms[candidates]
        distances = lengths[references, None] + lengths
        for rows in table:
            patches = rows[candidates]
            distances -= patches[references] @ patches.T
        groups.append(candidates[_smallest(distances, references, group_size)])
    return np.concatenate(groups)


def _smallest(distances: Array, references: Array, n: int) -> Array:
    """Return the columns of each row's ``n`` least distances, its reference among them.

    Positive floats are ordered as the integers with the same bits are. Each distance's
    last bits are overwritten by its column, and partitioning those integers is several
    times as fast as ``argpartition``. It also breaks ties in a reproducible way.
    """
    n_columns = distances.shape[1]
    mask = 2 ** n_columns.bit_length() - 1
    keys = distances.view(np.int32)
    keys &= np.int32(2**31 - 1 - mask)
    keys[np.arange(len(keys)), references] = -(2**31)
    keys |= np.arange(n_columns, dtype=np.int32)
    keys.partition(n - 1, axis=1)
    return np.sort(keys[:, :n] & mask, axis=1)


def related_channels(images: Array) -> list[list[int]]:
    """Divide the channels of images (n_channels, height, width) into sets.

    The first channel that is left starts each set, and those like it join.
    """
    left, sets = list(range(len(images))), []
    while left:
        joined = left[:1]
        for other in left[1:]:
            if len(joined) < _MAX_CHANNELS:
                score = correlation(images[left[0]], images[other], _CHANNEL_SIDE, 0)
                joined += [other] if score > _MIN_CORRELATION else []
        sets.append(joined)
        left = [channel for channel in left if channel not in joined]
    return sets


def related_frames(frames: Array) -> list[slice]:
    """Divide frames (n_frames, height, width) into short runs that show one scene."""
    cuts = [
        index
        for index, pair in enumerate(pairwise(frames), 1)
        if correlation(*pair, _FRAME_SIDE, _MAX_MOTION) < _MIN_CORRELATION
    ]
    runs = []
    for start, stop in pairwise([0, *cuts, len(frames)]):
        parts = np.array_split(range(start, stop), ceil((stop - start) / _MAX_FRAMES))
        runs += [slice(part[0], part[-1] + 1) for part in parts]
    return runs


def correlation(first: Array, second: Array, side: int, max_shift: int) -> float:
    """Return the mean absolute correlation of two images' gradients within patches.

    Each patch takes its best shift of up to ``max_shift`` pixels, and is weighted by
    the product of the gradients' norms. Images smaller than a patch score 0.
    """
    if min(first.shape) <= side:
        return 0.0
    a, b = (_gradients(image, side) for image in (first, second))
    shape = (side + max_shift,) * 2
    spectrum = np.sum(fft.rfft2(a, shape) * fft.rfft2(b, shape).conj(), axis=0)
    shifts = np.arange(-max_shift, max_shift + 1)
    products = fft.irfft2(spectrum, shape)[:, shifts[:, None], shifts]
    norms = [np.sqrt(np.sum(x**2, axis=(0, 2, 3))) for x in (a, b)]
    return float(np.abs(products).max(axis=(1, 2)).sum() / (np.dot(*norms) or 1))


def _gradients(image: Array, side: int) -> Array:
    """Return a sample of patches of the gradient, as (2, n_patches, side, side)."""
    differences = [np.diff(image[:, 1:], axis=0), np.diff(image[1:], axis=1)]
    n_patches = min(4 * image.size, _N_PIXELS) // side**2
    return np.array([grid_patches(d, side, n_patches) for d in differences], float)
