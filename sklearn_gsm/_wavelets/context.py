"""Rows that hold a wavelet coefficient and its causal context.

By the chain rule, the density of an image's coefficients is the product of each one's
density given the earlier ones. This module fixes that order: first the approximation,
then the levels from coarse to fine. Within a level it goes by orientation, then by
channel, then through the subband row by row.

Each coefficient becomes one row of a table. Column 0 is the coefficient, and the other
columns are nearby values that depend only on earlier coefficients. A density of column
0 given the others is then a valid factor of the product.

An offset ``(down, right)`` is a position relative to the coefficient. ``_NEAREST``
lists all offsets within ``_RADIUS``, by distance and starting with ``(0, 0)``.
``_EARLIER`` has those that come before the coefficient, starting with its left
neighbour. A radius of 3 gives the 7 x 7 window that sets the limits of ``Context``.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from .._utils.types import Array
from .._utils.validation import check_count
from .orthonormal import decompose

_RADIUS = 3
_WINDOW = product(range(-_RADIUS, _RADIUS + 1), range(-_RADIUS, _RADIUS + 1))
# Of two offsets at one distance, the more horizontal comes first.
_NEAREST = sorted(_WINDOW, key=lambda yx: (yx[0] ** 2 + yx[1] ** 2, abs(yx[0])))
_EARLIER = [offset for offset in _NEAREST if offset < (0, 0)]
# The nearest bands of a spectrum say the most, and rows can't widen without limit.
_MAX_EARLIER_CHANNELS = 4
# The mean of a wide region is estimated at the points of a Fibonacci lattice in the
# unit square. The region's side exceeds the grain of most textures.
_LATTICE = (np.outer([1, 13], np.arange(21)) % 21 + 0.5) / 21
_REGION_SIDE = 64


@dataclass(frozen=True)
class Context:
    """The numbers of earlier values on which a wavelet coefficient is conditioned.

    Pass it as the ``context`` of :class:`ImageDensity`. Of each kind, the values
    nearest to the coefficient are taken. The named contexts are
    ``Context(4, 4, 1, 1)`` for ``"small"``, ``Context()`` for ``"medium"`` and
    ``Context(12, 12, 9, 9)`` for ``"large"``.

    The coarsest approximation, which is the image itself if ``n_levels=0``, is given
    ``neighbors + approximation`` earlier values, up to 24. Pixels also get the mean of
    a wide region.

    Parameters
    ----------
    neighbors : int, default=10
        Earlier coefficients of the same subband; at most 24.
    approximation : int, default=8
        Values of the same level's approximation, less its value at the coefficient's
        position; at most 48.
    orientations : int, default=5
        Coefficients of each earlier orientation of the level; at most 49.
    channels : int, default=5
        Coefficients of the same subband in each of the four preceding channels, or as
        many as there are; at most 49.

    See Also
    --------
    ImageDensity : The density of whole images that uses a context.
    Neighborhood : Neighbours on all sides of a coefficient, for joint models.

    References
    ----------
    R. W. Buccigrossi and E. P. Simoncelli, "Image compression via joint statistical
    characterization in the wavelet domain", IEEE Transactions on Image Processing
    8(12), 1999.

    Examples
    --------
    >>> from sklearn_gsm import Context, ImageDensity
    >>> ImageDensity(context=Context(neighbors=4, channels=1)).context
    Context(neighbors=4, approximation=8, orientations=5, channels=1)
    """

    neighbors: int = 10
    approximation: int = 8
    orientations: int = 5
    channels: int = 5

    def __post_init__(self) -> None:
        check_count(self.neighbors, "neighbors", 0, len(_EARLIER))
        check_count(self.approximation, "approximation", 0, len(_NEAREST) - 1)
        check_count(self.orientations, "orientations", 0, len(_NEAREST))
        check_count(self.channels, "channels", 0, len(_NEAREST))


CONTEXTS = {
    "small": Context(4, 4, 1, 1),
    "medium": Context(),
    "large": Context(12, 12, 9, 9),
}


class Subband(NamedTuple):
    """The key of a subband of one channel.

    Details have levels from 0, the finest, to ``n_levels - 1``, and orientations from 0
    to 2. The coarsest approximation has the level ``n_levels`` and the orientation 0.
    """

    level: int
    orientation: int
    channel: int


class RowLayout(NamedTuple):
    """The wavelet transform and the context that define the rows of an image.

    If ``context`` is None, a row is the coefficient alone. Otherwise two kinds of
    differences are taken, so that a model doesn't mistake brightness for contrast. Of
    the three channels of a colour image, the first is subtracted from the others, and
    each coefficient of the approximation has its predecessor subtracted. Both maps are
    triangular with a unit diagonal, so their Jacobian is 1. Signals that aren't smooth,
    such as an autoencoder's latents, are simpler than their differences. They are given
    ``centers``, which has one value to subtract from each channel instead.

    Rows ``for_sampling`` give the approximation its mean over the whole image. That
    isn't causal, so they can't score an image.
    """

    wavelet: str
    n_levels: int
    context: Context | None = None
    centers: Array | None = None
    for_sampling: bool = False

    def subbands(self, n_channels: int) -> list[Subband]:
        """List the subbands of an image in the order of the chain rule."""
        bands = [(self.n_levels, 0), *product(range(self.n_levels)[::-1], range(3))]
        return [Subband(*band, c) for band in bands for c in range(n_channels)]


class _Source(NamedTuple):
    """An array that gives a row one column for each offset.

    At position ``p`` of the subband, that is ``values[p + offset]`` less the row's
    ``baseline``, or 0 beyond the edge.
    """

    values: Array
    offsets: Sequence[tuple[int, int]]
    baseline: Array | None = None


class CausalRows:
    """The wavelet transform of an image, from which each subband's rows are built.

    ``channels`` has the shape (n_channels, height, width). To draw several images at
    once, start from zeros of shape (n_channels, n_images, height, width), choose their
    ``means``, and fill in the ``values`` of each subband.

    Attributes
    ----------
    approximations, details : tuple of list
        What ``decompose`` returns for each channel.
    means : ndarray of shape (n_channels[, n_images]) or None
        The mean of each channel's coarsest approximation, in rows for sampling.
    """

    def __init__(self, channels: Array, layout: RowLayout) -> None:
        self.layout = layout
        takes_differences = bool(layout.context) and layout.centers is None
        self.subtracts_first_channel = takes_differences and len(channels) == 3
        if self.subtracts_first_channel:
            channels = np.concatenate([channels[:1], channels[1:] - channels[:1]])
        transforms = [decompose(x, layout.wavelet, layout.n_levels) for x in channels]
        self.approximations, self.details = zip(*transforms, strict=True)
        self.means: Array | None = None
        if layout.for_sampling:
            self.means = np.array([x[-1].mean() for x in self.approximations])

    def values(self, band: Subband) -> Array:
        """Return the coefficients of a subband, with its rows and columns last."""
        if band.level == self.layout.n_levels:
            return self.approximations[band.channel][-1]
        return self.details[band.channel][band.level][band.orientation]

    def blocks(self, band: Subband, positions: Array, size: int) -> Iterator[Array]:
        """Yield the rows at these flat positions of a subband, ``size`` at a time."""
        width = self.values(band).shape[-1]
        for start in range(0, len(positions), size):
            yield self.at(band, *np.divmod(positions[start : start + size], width))

    def at(self, band: Subband, y: Array, x: Array) -> Array:
        """Return the rows at these positions, with shape (..., n_rows, n_columns).

        The columns are the nearest value of each source, then the second nearest of
        each, and so on. A fit to few rows can thus keep only the leading columns.
        """
        parts = [_gather(source, y, x) for source in self._sources(band, y, x)]
        if band.level == self.layout.n_levels and self._neighbors(band):
            baseline = self.baseline(band, y, x)
            if self.means is not None:
                means = self.means[band.channel][..., None]
                parts.append((means - baseline)[..., None, :])
            elif not self.layout.n_levels:
                means = _region_means(self.values(band), y, x)
                parts.append((means - baseline)[..., None, :])
        ranks = np.concatenate([np.arange(part.shape[-2]) for part in parts])
        columns = np.concatenate(parts, axis=-2)
        return columns[..., np.argsort(ranks, kind="stable"), :].mT

    def baseline(self, band: Subband, y: Array, x: Array) -> Array:
        """Return what the rows at these positions subtract from their coefficients."""
        if band.level < self.layout.n_levels or not self.layout.context:
            return np.zeros(len(y))
        if self.layout.centers is None:
            return _predecessors(self.values(band), y, x)
        return np.full(len(y), self.layout.centers[band.channel])

    def subtracted(self, band: Subband, y: Array, x: Array) -> Array | float:
        """Return what was subtracted from the coefficients here to give ``values``."""
        if band.channel and self.subtracts_first_channel:
            return self.values(band._replace(channel=0))[..., y, x]
        return 0.0

    def wavefronts(self, band: Subband) -> Iterator[tuple[Array, Array]]:
        """Yield a subband's positions ``(y, x)`` in groups, each after its contexts.

        A group is a line of constant ``x + slope * y``, which slants just enough to
        pass ahead of the neighbours in the rows above. The first is (0, 0) alone.
        """
        height, width = self.values(band).shape[-2:]
        offsets = self._neighbors(band)
        slope = 1 + max([right // -down for down, right in offsets if down], default=0)
        for front in range(width + slope * (height - 1)):
            first, last = max((front - width) // slope + 1, 0), front // slope
            y = np.arange(first, min(last + 1, height))
            if len(y):
                yield y, front - slope * y

    def _neighbors(self, band: Subband) -> Sequence[tuple[int, int]]:
        """Return the offsets of the context within the subband itself.

        The coarsest approximation has only earlier channels and earlier neighbours, so
        the count for ``approximation`` goes to more neighbours. Its left neighbour is
        skipped if that is the baseline, since it would give a column of zeros.
        """
        _, n_levels, context, centers, _ = self.layout
        if context is None:
            return []
        if band.level < n_levels:
            return _EARLIER[: context.neighbors]
        n_values = context.neighbors + context.approximation
        return _EARLIER[int(centers is None) : n_values]

    def _sources(self, band: Subband, y: Array, x: Array) -> Iterator[_Source]:
        """Yield the sources of a subband's columns, with the coefficient's own first.

        A detail is given the four kinds of values that ``Context`` counts. Its level's
        approximation is known on all sides, because the coarser levels determine it.
        """
        values, context = self.values(band), self.layout.context
        channels = range(band.channel)[-_MAX_EARLIER_CHANNELS:]
        earlier = [band._replace(channel=c) for c in channels]
        if context is None:
            yield _Source(values, [(0, 0)])
        elif band.level == self.layout.n_levels:
            baseline = self.baseline(band, y, x)
            yield _Source(values, [(0, 0)], baseline)
            offsets = [(0, 0), *_EARLIER[int(self.layout.centers is None) :]]
            for other in earlier:
                its_own = self.baseline(other, y, x)
                yield _Source(self.values(other), offsets[: context.channels], its_own)
            yield _Source(values, self._neighbors(band), baseline)
        else:
            yield _Source(values, [(0, 0)])
            for other in earlier:
                yield _Source(self.values(other), _NEAREST[: context.channels])
            yield _Source(values, self._neighbors(band))
            coarse = self.approximations[band.channel][band.level + 1]
            offsets = _NEAREST[1 : 1 + context.approximation]
            yield _Source(coarse, offsets, coarse[..., y, x])
            for detail in self.details[band.channel][band.level][: band.orientation]:
                yield _Source(detail, _NEAREST[: context.orientations])


def _predecessors(values: Array, y: Array, x: Array) -> Array:
    """Return the left neighbours, or in the first column the values above.

    The top left value has neither, and gets 0.
    """
    found = values[..., np.where(x, y, y - 1), np.maximum(x - 1, 0)]
    return np.where(x + y, found, 0)


def _region_means(values: Array, y: Array, x: Array) -> Array:
    """Estimate the mean of a wide region above and to the left of each position.

    With differences from near neighbours alone, the brightness would be a random walk.
    This column lets a texture return to its mean, whichever that is. Only pixels get
    it, since an approximation would carry one wild value across hundreds of them.
    """
    *leading, _, width = values.shape
    steps = np.ceil(_LATTICE[..., None] * np.arange(_REGION_SIDE + 1)).astype(np.intp)
    indices = y * width + x - (width * steps[0]).take(y, axis=1, mode="clip")
    indices -= steps[1].take(x, axis=1, mode="clip")
    means = values.reshape(*leading, -1).take(indices, axis=-1).mean(axis=-2)
    return np.where(x + y, means, 0)


def _gather(source: _Source, y: Array, x: Array) -> Array:
    """Return a source's columns, with shape (..., n_offsets, n_rows).

    At an odd size, the subbands of one level differ by a row or a column, so a position
    itself may lie beyond the source's edge.
    """
    *leading, height, width = source.values.shape
    down, right = np.array(source.offsets, np.intp).reshape(-1, 2).T[..., None]
    if not source.values.size:
        return np.zeros((*leading, len(down), len(y)))
    indices = (y * width + x) + (down * width + right)
    columns = source.values.reshape(*leading, -1).take(indices, axis=-1, mode="clip")
    if source.baseline is not None:
        columns -= source.baseline[..., None, :]
    columns *= (y >= -down) & (y < height - down) & (x >= -right) & (x < width - right)
    return columns
