"""The frames of an image, and what its header says about them.

A file's header or a Pillow image's mode says which channel is alpha. An array says
nothing, so its last channel is alpha only if it is constant, as an opaque picture's is.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from .._utils.types import Array

# A last axis of this length or more is more likely a width than a number of channels.
_SMALLEST_USUAL_WIDTH = 32


class Frame(NamedTuple):
    """One picture, and its place in a file.

    Attributes
    ----------
    values : ndarray of shape (height, width[, n_channels])
        The pixels. They are masked or NaN where the file says that it has no data.
    alpha : int or None
        The index of the alpha channel.
    channel : int
        Which channel the frame is, in a file that stores each channel as a page.
    series : int
        Which image the frame belongs to, in a file that holds several.
    mosaic : int
        The period of a camera's colour filters, such as 2 for Bayer's pattern. It is 1
        if all pixels measure the same thing.
    has_bands : bool
        Whether the header says that its channels are not the colours of a picture.
    time : int
        Which time point the frame belongs to. Its other frames are slices along z.
    """

    values: Array
    alpha: int | None = None
    channel: int = 0
    series: int = 0
    mosaic: int = 1
    has_bands: bool = False
    time: int = 0

    @classmethod
    def from_array(cls, values: Array) -> Self:
        """Make a frame. A constant, positive last channel of two or four is alpha."""
        is_real = values.dtype.kind in "buif"
        if is_real and values.size and values.shape[2:] in [(2,), (4,)]:
            last = values[..., -1]
            if 0 < last.min() == last.max() < np.inf:
                return cls(values, values.shape[2] - 1)
        return cls(values)

    def with_nan(self) -> Self:
        """Return the frame as a plain array, which has NaN at any masked pixels."""
        values = self.values
        if np.ma.is_masked(values):
            values = np.ma.filled(values.astype(float_type(values.dtype)), np.nan)
        return self._replace(values=np.asarray(values))

    @property
    def planes(self) -> list[Array]:
        """Views of every channel but alpha, each of shape (height, width)."""
        channels = np.moveaxis(np.atleast_3d(self.values), 2, 0)
        return [channel for i, channel in enumerate(channels) if i != self.alpha]

    @property
    def channels(self) -> Array:
        """The ``planes`` as one array, which is a view unless alpha is among them."""
        channels = np.moveaxis(np.atleast_3d(self.values), 2, 0)
        if self.alpha in (None, len(channels) - 1):
            return channels[: self.alpha]
        return np.array(self.planes)


class Contents(NamedTuple):
    """What the header of an image says, and its frames, which are decoded on demand.

    ``shape``, ``dtype`` and ``alpha`` are those of the first frame.
    """

    n_frames: int
    shape: tuple[int, ...]
    dtype: np.dtype
    alpha: int | None
    frames: Iterable[Frame]

    @classmethod
    def from_frames(cls, frames: Sequence[Frame]) -> Self:
        """Describe frames that are already decoded."""
        if not frames:
            raise ValueError("It holds no image.")
        values = frames[0].values
        return cls(len(frames), values.shape, values.dtype, frames[0].alpha, frames)

    @classmethod
    def from_stream(cls, frames: Iterator[Frame], n_frames: int) -> Self:
        """Describe frames that are decoded on demand, by decoding the first."""
        first = cls.from_frames(list(islice(frames, 1)))
        return first._replace(n_frames=n_frames, frames=chain(first.frames, frames))


def map_series(
    function: Callable[[list[Frame]], list[Frame]], frames: Sequence[Frame]
) -> list[Frame]:
    """Apply a function to each of a file's images, and return the frames in order.

    The function gets the frames of one image, as ``split_mosaic`` gives them.
    """
    results = list(frames)
    for indices in series_indices(frames):
        parts = function(split_mosaic([frames[i] for i in indices]))
        n_parts = len(parts) // len(indices)
        for i, start in zip(indices, range(0, len(parts), n_parts), strict=True):
            values = _join_mosaic(parts[start : start + n_parts], frames[i])
            results[i] = frames[i]._replace(values=values)
    return results


def series_indices(frames: Sequence[Frame]) -> list[list[int]]:
    """Return the indices of the frames of each image.

    Channels with unequal numbers of frames, as in one file of a set, can't form one
    array. Each of them then counts as an image.
    """
    counts = Counter((frame.series, frame.channel) for frame in frames)
    n_lengths = Counter(
        series for series, _ in {(s, n) for (s, _), n in counts.items()}
    )
    groups: dict[tuple[int, int], list[int]] = {}
    for index, frame in enumerate(frames):
        channel = frame.channel if n_lengths[frame.series] > 1 else 0
        groups.setdefault((frame.series, channel), []).append(index)
    return list(groups.values())


def gather_planes(frames: Sequence[Frame]) -> list[list[Array]]:
    """Return views of each picture's channels, which may be stored as several pages."""
    by_channel: dict[int, list[Frame]] = {}
    for frame in frames:
        by_channel.setdefault(frame.channel, []).append(frame)
    return [
        [plane for page in pages for plane in page.planes]
        for pages in zip(*by_channel.values(), strict=True)
    ]


def split_mosaic(frames: list[Frame]) -> list[Frame]:
    """Give each place in a mosaic's pattern a frame, as a channel of its own.

    A pattern that the edge cuts short is completed by the one before it.
    """
    period, shape = frames[0].mosaic, frames[0].values.shape[:2]
    if period == 1:
        return frames
    down, across = (np.arange(side + -side % period) for side in shape)
    down[shape[0] :] -= period
    across[shape[1] :] -= period
    return [
        frame._replace(
            values=frame.values[np.ix_(down[y::period], across[x::period])],
            channel=y * period + x,
        )
        for frame in frames
        for y, x in np.ndindex(period, period)
    ]


def _join_mosaic(parts: Sequence[Frame], original: Frame) -> Array:
    """Undo ``split_mosaic`` for one frame."""
    period, (height, width) = original.mosaic, original.values.shape[:2]
    if period == 1:
        return parts[0].values
    planes = np.array([part.values for part in parts])
    by_place = planes.reshape(period, period, *planes.shape[1:])
    mosaic = by_place.transpose(2, 0, 3, 1).reshape(period * planes.shape[1], -1)
    return mosaic[:height, :width]


def float_type(dtype: np.dtype) -> np.dtype:
    """Return the type to compute in: float32 for float32, and float64 for any other."""
    return np.dtype(np.float32 if dtype.type is np.float32 else np.float64)


def check_pixels(n_pixels: int) -> None:
    """Apply the limit that Pillow applies to the other formats."""
    limit = 2 * (Image.MAX_IMAGE_PIXELS or np.inf)
    if n_pixels > limit:
        raise ValueError(
            f"Its {n_pixels:,} pixels exceed the limit of {limit:,}, which is twice "
            "PIL.Image.MAX_IMAGE_PIXELS."
        )


def ends_with_channels(shape: tuple[int, ...]) -> bool:
    """Tell whether a 3-D shape is that of one image rather than a stack of grey ones.

    The last axis must be as short as RGBA, or else short and much the shortest.
    """
    *sides, last = shape
    return last <= 4 or last < min(min(sides) / 2, _SMALLEST_USUAL_WIDTH)
