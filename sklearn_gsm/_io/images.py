"""Checks of images, and readers that return their frames, channels or luminance.

An estimator calls ``check_images`` on its input, which reads nothing, and later reads
one image at a time. Memory therefore doesn't grow with the number of files. Values are
never rescaled. Wherever a function takes a ``name``, it is how errors refer to the
image, and usually comes from ``image_name``.

A *wild* pixel lies far outside the range of the others, as a mark for no data does.
"""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._utils.types import Array, ImageLike, Shape
from .._utils.validation import check_count
from .files import open_image
from .frames import Contents, Frame, ends_with_channels, float_type

# At most this many distinct values at each end can be wild, and this fraction more.
# An object of the picture has more, since noise makes its pixels differ.
_MAX_WILD_VALUES, _MAX_WILD_FRACTION = 8, 0.001
# The usual marks for no data are the extremes of int32 and float32, beyond this size.
SMALLEST_NO_DATA = 1e9
_NO_DATA_GAP = 1e3  # No part of a picture lies this many ranges from all the rest.


class Description(NamedTuple):
    """An image's size, its number of channels without alpha, and its ``float_type``."""

    shape: Shape
    n_channels: int
    dtype: np.dtype


def read_frames(path: str | os.PathLike[str]) -> list[Array]:
    """Read every frame of an image file, exactly as the estimators read it.

    Values are never rescaled, and no rotation tag is applied. Palette and CMYK colours
    become RGB. Each picture in a TIFF file is a frame, and so is each plane of a FITS
    cube. If the frames are the channels of one picture, ``numpy.dstack`` joins them.

    TIFF, FITS and some other formats need the extra ``formats``.

    Parameters
    ----------
    path : str or path-like
        The file. Its format is told by its contents.

    Returns
    -------
    list of ndarray of shape (height, width[, n_channels])
        The frames, in the type of the stored values and with any alpha channel. The
        list can be passed to any estimator of images, which then takes a last channel
        for alpha only if it is constant, as in any array. Where a TIFF file has no
        data, its frames are masked. Where a FITS file has none, they are NaN.

    See Also
    --------
    GSMDenoiser : Denoises all frames of a file at once.

    Examples
    --------
    >>> from importlib.resources import files
    >>> from sklearn_gsm import read_frames
    >>> [frame] = read_frames(files("sklearn.datasets.images") / "china.jpg")
    >>> frame.shape, frame.dtype
    ((427, 640, 3), dtype('uint8'))
    """
    path = os.fsdecode(path)
    with open_image(path, path) as contents:
        return [np.require(frame.values, None, "W") for frame in contents.frames]


def check_images(X: object) -> list[ImageLike]:
    """Return a collection of images as a list, without reading any of them.

    A single image is refused, because its rows would be taken for images. Paths become
    strings, which can be sent to other processes.
    """
    shape: tuple[int, ...] = getattr(X, "shape", ())
    is_single = len(shape) == 2 or (len(shape) == 3 and ends_with_channels(shape))
    if is_single or isinstance(X, str | os.PathLike) or not isinstance(X, Iterable):
        got = f"an array of shape {shape}" if is_single else f"one {type(X).__name__}"
        hint = ", and a stack of narrow images as a list" if len(shape) == 3 else ""
        raise ValueError(
            f"Expected a sequence of images or paths; got {got}. "
            f"Pass a single image as [image]{hint}."
        )
    images = [os.fsdecode(x) if isinstance(x, os.PathLike) else x for x in X]
    if not images:
        hint = " A generator can be read only once." if isinstance(X, Iterator) else ""
        raise ValueError(f"Expected at least one image; the input is empty.{hint}")
    return images


def check_channel(channel: int | None) -> None:
    """Refuse a ``channel`` parameter that is neither None nor an index."""
    if channel is not None:
        check_count(channel, "channel", 0)


def image_name(image: ImageLike, index: int) -> str:
    """Return the words by which errors refer to the image at ``index`` of a call."""
    is_path = isinstance(image, str | os.PathLike)
    path = image if is_path else getattr(image, "filename", None)
    return f"Image {index} ({path})" if path else f"Image {index}"


def describe(image: ImageLike, name: str) -> Description:
    """Describe an image of one frame. Of most files, only the header is read."""
    with open_image(image, name) as contents:
        pass
    _check_one_frame(contents, name)
    _check_layout(image, contents, name)
    height, width, n_stored = (*contents.shape, 1)[:3]
    n_channels = n_stored - (contents.alpha is not None)
    return Description((height, width), n_channels, float_type(contents.dtype))


def read_all_frames(image: ImageLike | Contents, name: str) -> list[Frame]:
    """Return every frame of an image, with NaN at its masked pixels.

    Every channel but alpha must have some values, and none may be infinite.
    """
    with open_image(image, name) as contents:
        frames = list(contents.frames)
    _check_layout(image, contents, name)
    frames = [frame.with_nan() for frame in frames]
    for frame in frames:
        for plane in frame.planes:
            _check_partly_observed(plane, name)
    return frames


def read_channels(image: ImageLike, name: str, channel: int | None = None) -> Array:
    """Return the channels of a one-frame image, as (n_channels, height, width).

    They keep the image's dtype. They are all but alpha, or only the one at the index
    ``channel``. A pixel without a value is refused, since a model can't leave it out.
    """
    with open_image(image, name) as contents:
        frames = list(contents.frames) if contents.n_frames == 1 else []
    _check_one_frame(contents, name)
    _check_layout(image, contents, name)
    [frame] = frames
    if channel is not None:
        stored = np.atleast_3d(frame.values)
        if channel >= stored.shape[2]:
            raise ValueError(
                f"channel must be below {stored.shape[2]} for {name}; got {channel}."
            )
        frame = Frame(stored[..., channel])
    check_size(frame.values.shape[:2], 1, name, "an image needs")
    for plane in frame.planes:
        _check_observed(plane, name)
    return np.asarray(frame.channels)


def read_luminance(image: ImageLike, name: str, channel: int | None = None) -> Array:
    """Return an image as finite floats of shape (height, width), in its own units.

    Unless ``channel`` picks one, three channels become the luminance of ITU-R BT.601,
    ``0.299 R + 0.587 G + 0.114 B``. The sum is arranged so that three equal channels
    give exactly their common value.
    """
    channels = read_channels(image, name, channel)
    dtype = float_type(channels.dtype)
    if len(channels) == 1:
        return channels[0].astype(dtype, copy=False)
    if len(channels) != 3:
        raise ValueError(
            f"{name} has {len(channels)} channels of data, so it is neither grey nor "
            "RGB. Choose one with the parameter channel. If the last is alpha, leave "
            "it out, or pass the image's file."
        )
    red, green, blue = channels.astype(dtype, order="C")
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def check_size(shape: tuple[int, ...], smallest: int, name: str, why: str) -> None:
    """Refuse an image with a side shorter than ``smallest``.

    ``why`` begins the sentence that gives the limit, as in "a patch needs".
    """
    if min(shape) < smallest:
        raise ValueError(
            f"{name} is too small at {shape[0]}x{shape[1]} pixels: "
            f"{why} at least {smallest}x{smallest}."
        )


def _check_one_frame(contents: Contents, name: str) -> None:
    if contents.n_frames > 1:
        raise ValueError(
            f"{name} has {contents.n_frames} frames, but one image is expected. "
            "sklearn_gsm.read_frames(path) gives them as a list of images."
        )


def _check_layout(image: ImageLike | Contents, contents: Contents, name: str) -> None:
    """Refuse anything but real numbers of shape (height, width[, n_channels]).

    A file says which axis holds the channels. An array with more channels than pixels
    along a side has most likely its channels or frames first, unless it is square.
    """
    shape = contents.shape
    if contents.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold real numbers; it has {contents.dtype}.")
    if len(shape) not in (2, 3) or 0 in shape[2:]:
        raise ValueError(
            f"{name} has shape {shape}; expected (height, width[, channels]). "
            "Where a sequence of images is expected, pass a single one as [image]."
        )
    height, width, n_channels = (*shape, 1)[:3]
    is_ambiguous = n_channels > max(4, min(height, width) - 1) and height != width
    if is_ambiguous and not isinstance(image, str | os.PathLike | Contents):
        raise ValueError(
            f"{name} has shape {shape}; expected (height, width, channels). "
            "If its channels come first, pass np.moveaxis(image, 0, -1). If it is a "
            "stack of frames, pass list(image) in place of [image]."
        )


def _check_observed(plane: Array, name: str) -> None:
    """Refuse a channel with a pixel that is masked or isn't finite."""
    if np.ma.is_masked(plane):
        raise ValueError(
            f"{name} has pixels that are masked or marked as no data, which count as "
            "NaN. Fill them in."
        )
    if plane.dtype.kind == "f" and not np.isfinite(plane).all():
        raise ValueError(f"{name} contains NaN or infinity. Fill those pixels in.")


def _check_partly_observed(plane: Array, name: str) -> None:
    """Refuse a channel with an infinite pixel, or with nothing but NaN."""
    if plane.dtype.kind != "f" or np.isfinite(plane).all():
        return
    if np.isinf(plane).any():
        raise ValueError(f"{name} contains infinity. Mark missing pixels with NaN.")
    if np.isnan(plane).all():
        raise ValueError(
            f"{name} has a frame or a channel in which every pixel is missing (NaN or "
            "masked), so there is nothing to fill it from."
        )


def wild_pixels(channel: Array, min_gap: float) -> Array:
    """Mark the pixels that an empty gap separates from the bulk of a channel's values.

    The gap must exceed ``min_gap`` times the range of the bulk. Only distinct values
    count, so one mark for no data is found however much of the image it covers. Stars
    and highlights aren't wild, because their values trail off without such a gap.
    """
    values = np.unique(channel)
    values = values[~np.isnan(values)]
    n = min(len(values) // 4, _MAX_WILD_VALUES + int(_MAX_WILD_FRACTION * len(values)))
    # Each tail runs outwards from the end of the bulk.
    low, high = values[n::-1], values[-n - 1 :]
    widest_gap = min_gap * (float(high[0]) - float(low[0]))
    return (channel < _last_before_gap(low, widest_gap)) | (
        channel > _last_before_gap(high, widest_gap)
    )


def refuse_no_data(channel: Array, name: str) -> None:
    """Refuse a mark for no data, for work in which it would affect every result."""
    if max(-float(channel.min()), float(channel.max())) >= SMALLEST_NO_DATA:
        marks = channel[wild_pixels(channel, _NO_DATA_GAP)]
        if marks.size:
            raise ValueError(
                f"{name} has pixels of {marks[0]:.3g}, so far from its other values "
                "that they must stand for no data. Fill those pixels in."
            )


def _last_before_gap(tail: Array, widest_gap: float) -> np.generic:
    """Return the last value before the first wider gap, or else the last of all."""
    is_wide = np.abs(np.diff(tail.astype(np.float64))) > widest_gap
    return tail[np.append(is_wide, True).argmax()]
