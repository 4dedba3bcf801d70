"""The peak signal-to-noise ratio (PSNR) of a restored image, and its default peak."""

from collections.abc import Sequence

import numpy as np

from .._io.frames import Frame
from .._io.images import read_all_frames, refuse_no_data
from .._utils.types import Array, ImageLike

_INTEGER_PEAKS = (1, 255, 65535)  # They are those of 1, 8 and 16 bits.


def psnr(
    frames: Sequence[Frame],
    clean: ImageLike | list[ImageLike],
    name: str,
    clean_name: str,
    peak: float | None,
) -> float:
    """Return the PSNR over all frames of a restored image, against the clean one.

    Alpha doesn't count, nor do pixels that are missing in the clean image. The clean
    version of a file with several frames is another such file, or an array with the
    frames along its first axis.
    """
    targets = _clean_channels(frames, clean, name, clean_name)
    peak = peak or _default_peak(targets, clean_name)
    total = 0.0
    for frame, target in zip(frames, targets, strict=True):
        total += np.nansum(np.subtract(frame.channels, target, dtype=np.float64) ** 2)
    error = total / sum(np.count_nonzero(~np.isnan(target)) for target in targets)
    return 10 * np.log10(peak**2 / error) if error else np.inf


def _clean_channels(
    frames: Sequence[Frame],
    clean: ImageLike | list[ImageLike],
    name: str,
    clean_name: str,
) -> list[Array]:
    """Read the channels that each restored frame is to be compared with."""
    sources: list = [clean]
    if len(frames) > 1 and isinstance(clean, np.ndarray | list):
        sources = list(clean)
    truths = [f for source in sources for f in read_all_frames(source, clean_name)]
    if len(truths) != len(frames):
        raise ValueError(f"{name} and its clean version differ in their frames.")
    targets = []
    for frame, truth in zip(frames, truths, strict=True):
        if truth.values.shape == frame.values.shape:
            # An array's alpha is a guess, so the restored image's guess holds for both.
            truth = truth._replace(alpha=frame.alpha)
        if truth.channels.shape != frame.channels.shape:
            raise ValueError(f"{name} and its clean version differ in shape.")
        for channel in truth.channels:
            refuse_no_data(channel[~np.isnan(channel)], clean_name)
        targets.append(truth.channels)
    return targets


def _default_peak(frames: list[Array], name: str) -> float:
    """Return the peak of a clean image's integers, or else the range of its values.

    Floats can be in any units, so only their own range can serve. Integers of a wide
    type, such as int64, are taken for 1, 8 or 16 bits: the fewest whose range they
    overshoot by at most half.
    """
    dtype = frames[0].dtype
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return np.iinfo(dtype).max
    least = min(float(np.nanmin(values)) for values in frames)
    greatest = max(float(np.nanmax(values)) for values in frames)
    if dtype.kind != "f":
        for peak in _INTEGER_PEAKS:
            if least >= -peak / 2 and greatest <= 1.5 * peak:
                return peak
    if least == greatest:
        raise ValueError(f"{name} is constant, so it has no range. Give a data_range.")
    return greatest - least
