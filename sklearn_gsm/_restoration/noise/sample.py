"""A sample of an image's patches at three scales, from which its noise is estimated.

A patch at scale ``s`` is a window of ``8 * 2**s`` pixels a side, averaged in blocks
down to 8x8. It is described by its mean and its 63 other cosine coefficients, which are
scaled so that white noise has its own variance in them at every scale.

If few pixels are missing, or they lie together, the most complete windows serve. If
many are scattered, no window is nearly complete. The observed pixels of a larger window
are then packed into a square. That leaves white noise as it is, but hides any
correlation.
"""

import functools
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from ..._utils.types import Array
from ..inverse.fill import fill_smoothly

Frames = Sequence[Sequence[Array]]  # Each frame is a list of its 2-D channels.

SIDE = 8  # Larger patches have more frequencies, but fewer of them are free of detail.
FREQUENCIES = np.add(*np.divmod(np.arange(1, SIDE**2), SIDE))  # Down plus across.
_SMOOTH_SHARE = 0.15  # This share of the patches has little detail in most images.
# More patches at each scale would give a steadier estimate, and take longer.
_MAX_PATCHES = (12_000, 3000, 1200)
_MIN_STRIDES = (3, 7, 11)  # Patches that overlap more add little information.
# In a drawn or saturated window, at least this share of pixels repeat their neighbour.
_REPEATS_IF_DRAWN = 0.6
# Cohen's kappa of those repeats is near 0 for sparse photons, and near 1 for drawings.
_MAX_KAPPA_OF_NOISE = 0.25
_MIN_EDGE = 0.04  # A step below this share of the range may be faint, rounded noise.
_BEST_SHARE = 0.25  # At least this share of the windows with any data is used.
# This allows for one dead row in a patch, and lowers the noise by a tenth at most.
_MAX_MISSING_SHARE = 1 / 8


class Patches(NamedTuple):
    """The patches of one scale, in every channel.

    Attributes
    ----------
    means : ndarray of shape (n_channels, n_patches)
        The mean intensities.
    coefficients : ndarray of shape (n_channels, n_patches, 63)
        The other cosine coefficients, row by row.
    shows_noise : ndarray of shape (n_channels, n_patches)
        Whether a patch can show noise, because it is neither constant nor drawn.
    at_extremes : ndarray of shape (n_channels, n_patches, 2)
        The share of a patch's pixels at the channel's least and greatest value.
    steps : ndarray of shape (n_channels, n_patches)
        The least amount by which any of a patch's pixels exceeds that least value.
    """

    means: Array
    coefficients: Array
    shows_noise: Array
    at_extremes: Array
    steps: Array

    def of_channels(self, index: int | Array) -> Self:
        """Select channels. A single index drops the first axis."""
        return type(self)(*(field[index] for field in self))


def channel_extremes(frames: Frames) -> Array:
    """Return each channel's least and greatest value, as (n_channels, 2)."""
    ends = np.array([[(np.nanmin(c), np.nanmax(c)) for c in f] for f in frames], float)
    return np.c_[ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)]


def sample_patches(frames: Frames, extremes: Array, scale: int) -> Patches | None:
    """Sample the frames on a regular grid, or return None if too much is missing."""
    side, stride = _grid(frames, scale)

    def grids(images: Iterable[Array]) -> list[Array]:
        views = [sliding_window_view(image, (side, side)) for image in images]
        return [view[::stride, ::stride] for view in views]

    masks = grids(functools.reduce(np.logical_or, map(np.isnan, f)) for f in frames)
    is_used = most_complete(np.array([mask.mean(axis=(2, 3)) for mask in masks]))
    if not is_used.any():
        return None
    by_channel = []
    for index, ends in enumerate(extremes):
        parts = zip(grids(frame[index] for frame in frames), is_used, strict=True)
        windows = np.concatenate([grid[used] for grid, used in parts], dtype=float)
        windows = fill_smoothly(windows)
        by_channel.append(_describe(windows, ends, 2**scale))
    return Patches(*map(np.array, zip(*by_channel, strict=True)))


def sample_packed_patches(frames: Frames, extremes: Array) -> Patches | None:
    """Sample the finest scale from observed pixels alone, if there are enough."""
    side, stride = _grid(frames, 0)
    windows = np.hstack([packed_windows(frame, side, stride) for frame in frames])
    if not windows.size:
        return None
    by_channel = map(_describe, windows, extremes, [1] * len(windows))
    return Patches(*map(np.array, zip(*by_channel, strict=True)))


def _grid(frames: Frames, scale: int) -> tuple[int, int]:
    """Return the side and the stride of the windows.

    The stride is odd, so that the grid doesn't line up with JPEG's 8x8 blocks.
    """
    side = SIDE << scale
    n_windows = len(frames) * np.prod(np.subtract(frames[0][0].shape, side - 1))
    stride = int(np.ceil(np.sqrt(n_windows / _MAX_PATCHES[scale]))) | 1
    return side, max(stride, _MIN_STRIDES[scale])


def smoothest(coefficients: Array) -> Array:
    """Keep the patches with the least energy at the lowest frequencies."""
    energies = np.square(coefficients[..., FREQUENCIES <= 2]).sum(axis=(0, 2))
    order = np.argsort(energies, kind="stable")
    return coefficients[:, order[: max(int(_SMOOTH_SHARE * len(order)), 100)]]


def _describe(windows: Array, extremes: Array, block: int) -> tuple[Array, ...]:
    """Return one channel's fields of ``Patches``. This overwrites ``windows``."""
    pixels = windows[:, ::block, ::block].reshape(len(windows), -1)
    at_extremes = np.transpose([(pixels == end).mean(axis=1) for end in extremes])
    shows_noise = _can_show_noise(windows, block, np.ptp(extremes))
    shows_noise &= (at_extremes.sum(axis=1) < 1).any()  # A bilevel image has no noise.
    heights = pixels - extremes[0]
    steps = heights.min(axis=1, where=heights > 0, initial=np.ptp(extremes))
    corners = windows[:, 0, 0].copy()
    windows -= corners[:, None, None]  # A flat patch then gives exact zeros.
    basis = np.repeat(dct(np.eye(SIDE), norm="ortho", axis=0), block, axis=1)
    transform = (basis @ windows @ basis.T).reshape(-1, SIDE**2) / block
    means = corners + transform[:, 0] / (SIDE * block)
    return means, transform[:, 1:], shows_noise, at_extremes, steps


def _can_show_noise(windows: Array, block: int, span: float) -> Array:
    """Mark the windows that are neither constant nor drawn, from one pixel a block.

    Drawings have flat stretches that noise would have roughened. Sparse photons and
    clipped noise have them too, but only as often as after a shuffle of the pixels. If
    drawn edges outnumber the other windows that vary, the whole image is drawn.
    """
    varies = (windows != windows[:, :1, :1]).any(axis=(1, 2))
    pixels = windows[:, :-1:block, :-1:block]
    neighbours = windows[:, :-1:block, 1::block], windows[:, 1::block, :-1:block]
    repeats = np.array([(pixels == n).mean(axis=(1, 2)) for n in neighbours])
    is_repetitive = varies & (repeats.max(axis=0) >= _REPEATS_IF_DRAWN)
    if not is_repetitive.any():
        return varies
    rows = pixels[is_repetitive].reshape(is_repetitive.sum(), -1)
    by_chance = np.mean(np.diff(np.random.default_rng(0).permuted(rows, axis=1)) == 0)
    excess = repeats[:, is_repetitive].mean() - by_chance
    is_drawn = is_repetitive & (excess > _MAX_KAPPA_OF_NOISE * (1 - by_chance))
    n_edges = np.sum(np.ptp(windows[is_drawn], axis=(1, 2)) > _MIN_EDGE * span)
    others = varies & ~is_drawn
    return others & (n_edges < others.sum())


def most_complete(shares: Array) -> Array:
    """Mark the windows to use, given their shares of missing pixels. None may do."""
    if (shares == 1).all():
        return shares < 1
    limit = np.quantile(shares[shares < 1], _BEST_SHARE, method="lower")
    return (shares <= limit) & (limit <= _MAX_MISSING_SHARE)


def packed_windows(channels: Sequence[Array], side: int, stride: int) -> Array:
    """Pack the observed pixels of a frame's windows, as (n_channels, n, side, side).

    Rows and columns without data are skipped. A window is as large as it must be to
    hold enough pixels on average, and is left out if it has too few. Its first pixels
    are dealt into rows, each of which is then sorted from left to right.
    """
    is_observed = np.array([~np.isnan(channel) for channel in channels])
    rows, columns = (np.flatnonzero(is_observed.any(axis=(0, a))) for a in (2, 1))
    density = min(map(np.count_nonzero, is_observed)) / (len(rows) * len(columns))
    width = ceil(side / density**0.5)
    if width > min(len(rows), len(columns)):
        return np.empty((len(channels), 0, side, side))
    stride = max(stride, width // 3)  # Windows that overlap more add little.
    down, across = (sliding_window_view(x, width)[::stride] for x in (rows, columns))
    windows = np.array([c[down[:, None, :, None], across[:, None]] for c in channels])
    windows = windows.reshape(len(channels), -1, width**2)
    windows = windows[:, (~np.isnan(windows)).sum(axis=2).min(axis=0) >= side**2]
    places = np.argsort(np.isnan(windows), axis=2, kind="stable")[..., : side**2]
    places = places.reshape(*places.shape[:2], side, side)
    places = np.take_along_axis(places, np.argsort(places % width, kind="stable"), 3)
    return np.take_along_axis(windows[:, :, None], places, 3).astype(float)


def observed_sample(channel: Array) -> Array:
    """Return the observed pixels of a grid, or all of them if the grid has none."""
    sample = channel if np.isnan(channel[::3, ::3]).all() else channel[::3, ::3]
    return sample[~np.isnan(sample)]
