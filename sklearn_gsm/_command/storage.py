"""How a file stores values, what rounding to them costs, and what a writer must do."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._io.frames import Frame
from .._utils.types import Array

# Rounding moves a value by a quarter of a step on average. That is this share of a
# signal of six steps, so a scene of up to five photons a pixel counts as faint.
_FAINT = 0.25 / 6
# On a smooth scene, denoising leaves about this share of the noise.
_LEAST_NOISE_LEFT = 0.05
_MAX_CHANGE_OF_FLUX = 0.005  # Few measurements of flux are more accurate.


class Storage(NamedTuple):
    """The form of a frame's numbers. Each stands for ``zero + scale * number``.

    ``maximum`` is the greatest number, if that is less than the type allows.
    ``no_data`` is the number that marks a missing pixel.
    """

    dtype: np.dtype
    maximum: int | None = None
    no_data: float | None = None
    scale: float = 1
    zero: float = 0

    def encode(self, values: Array, is_missing: Array) -> Array:
        """Return the nearest numbers. Only a missing pixel may become ``no_data``."""
        exact = self._in_steps(values)
        numbers = self._nearest(exact)
        if self.no_data is not None and np.isfinite(self.no_data):
            mark = self._nearest(np.array(self.no_data, float)).item()
            is_valid = ~is_missing
            numbers[is_valid] = self._avoiding(mark, numbers[is_valid], exact[is_valid])
            if self.dtype.kind != "f":
                numbers[np.isnan(values)] = mark
        return numbers

    def loses_much(self, restored: Array, original: Array, is_volume: bool) -> bool:
        """Tell whether rounding would spoil a frame, given as its ``channels``.

        An 8-bit picture is judged as a whole. Its signal starts at black, and clipping
        at white does no harm. Deeper channels and a volume's are measurements, and each
        is judged alone. Its signal starts at its median, which may be a camera's
        offset, and clipping at the top loses flux.
        """
        if self.dtype.kind not in "iu":
            return False
        is_picture = self.dtype == np.uint8 and not is_volume
        low, high = self._limits()
        shape = (1 if is_picture else len(restored), -1)
        pairs = zip(restored.reshape(shape), original.reshape(shape), strict=True)
        for new, old in pairs:
            is_known = ~np.isnan(old)
            if is_known.any():
                new, old = self._in_steps(new[is_known]), self._in_steps(old[is_known])
                new = new.clip(low, high if is_picture else None)
                signal = new if is_picture else new - np.median(new)
                if _is_spoiled(signal, noise=old - new, error=self._nearest(new) - new):
                    return True
        return False

    def holds(self, number: float) -> bool:
        """Tell whether a number can be stored as it is."""
        return self.dtype.kind == "f" or self._nearest(np.array([number]))[0] == number

    def _avoiding(self, mark: float, numbers: Array, exact: Array) -> Array:
        """Move the numbers that would read as the mark to its nearer neighbour.

        A mark at an end of the type's range has only one neighbour.
        """
        step = 1.0
        if self.dtype.kind == "f":
            # GDAL takes floats within a few rounding errors of the mark for the mark.
            single = np.finfo(np.float32)
            step = max(8 * float(single.eps) * abs(mark), float(single.tiny))
        below, above = self._nearest(np.array([mark - step, mark + step]))
        goes_up = (below == mark) | ((above != mark) & (exact >= mark))
        is_mark = np.abs(numbers - np.float64(mark)) < step
        return np.where(is_mark, np.where(goes_up, above, below), numbers)

    def _in_steps(self, values: Array) -> Array:
        """Return the numbers that stand for values, before any rounding."""
        return (values.astype(np.float64) - self.zero) / self.scale

    def _limits(self) -> tuple[float, float]:
        if self.dtype.kind == "f":
            return float(np.finfo(self.dtype).min), float(np.finfo(self.dtype).max)
        limits = np.iinfo(self.dtype)
        # As a float, the largest 64-bit integer rounds up to a value that overflows.
        high = np.nextafter(float(min(limits.max, self.maximum or limits.max)), 0)
        return limits.min, high

    def _nearest(self, exact: Array) -> Array:
        if self.dtype.kind == "b":
            return exact > 1 / 2
        clipped = exact.clip(*self._limits())
        if self.dtype.kind == "f":
            return clipped.astype(self.dtype)
        return np.rint(np.nan_to_num(clipped)).astype(self.dtype)


def _is_spoiled(signal: Array, noise: Array, error: Array) -> bool:
    """Tell whether the error of rounding changes the flux, or swamps a faint signal.

    ``noise`` is what was removed. The flux above a camera's offset is unknown, but it
    is at least the signal's absolute sum, and at least half the noise's. A faint signal
    isn't spoiled if denoising has left more error in it than rounding adds.
    """
    signal_sum, noise_sum, error_sum = (np.abs(x).sum() for x in (signal, noise, error))
    least_flux = max(signal_sum, noise_sum / 2)
    changes_flux = abs(error.sum()) > _MAX_CHANGE_OF_FLUX * least_flux
    is_faint = error_sum > _FAINT * signal_sum
    return changes_flux or (is_faint and error_sum > _LEAST_NOISE_LEFT * noise_sum)


class Output(NamedTuple):
    """A frame's numbers, their form, and whether they differ from the source's."""

    numbers: Array
    storage: Storage
    is_new: bool


class Writer:
    """Makes a copy of a file with new pixels, and with a record of what was done.

    A subclass takes the source's bytes, or its path if it may be a long stack. It
    refuses at once what it can't write. Its errors call the file "It".

    Attributes
    ----------
    storages : list of Storage
        The form of each of the source's frames.
    is_exact : bool
        Whether reading a copy gives the very numbers that were written.
    is_in_set : bool
        Whether the file is one of several that must all have the same type.
    """

    is_exact, is_in_set = True, False

    def __init__(self, data: bytes, frames: Sequence[Frame]) -> None:
        self.data = data
        self.storages = [Storage(frame.values.dtype) for frame in frames]

    def with_type(self, storage: Storage, dtype: np.dtype) -> Storage:
        """Return the form of a frame in another type, if the file can hold that."""
        if dtype != storage.dtype:
            raise ValueError(
                f"Its format can't be changed to {dtype}. Convert it to TIFF for that."
            )
        return storage

    def write(
        self, outputs: Sequence[Output], record: str, fill: bool, path: Path
    ) -> None:
        """Write the new file. With ``fill``, the pixels that were missing are not."""
        path.write_bytes(self.encode(outputs, record, fill))

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        """Return what ``write`` writes, in a format that holds one picture."""
        raise NotImplementedError
