"""``Template``, which writes restored frames in the form of the file they came from.

The frames wait in a ``Spool`` meanwhile, so that a long movie needs little memory.
"""

import os
import pickle
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TypeVar

import numpy as np

from .._io.files import file_format, open_image
from .._io.frames import Frame
from .pictures import PICTURE_WRITERS
from .storage import Output, Storage, Writer

T = TypeVar("T")

_MAX_BYTES_IN_MEMORY = 2**24  # An ordinary picture never goes to the disk.


class Spool(Sequence[T]):
    """A sequence whose items can be set in any order, and are read back on demand.

    Its file lies in ``folder``, has no name, and disappears with the object.
    """

    def __init__(self, items: Iterable[T], folder: Path | None) -> None:
        where = None if folder is None else str(folder)
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=where)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[int, int] = {}
        for index, item in enumerate(items):
            self[index] = item

    def __len__(self) -> int:
        return len(self._offsets)

    def __setitem__(self, index: int, item: T) -> None:
        self._offsets[index] = self._file.seek(0, os.SEEK_END)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        if index not in self._offsets:
            raise IndexError(index)
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)


class Template:
    """An image file and its ``frames``. One that can't be written is refused at once.

    ``dtype`` and ``fill`` are the command's options, and ``folder`` is for temporary
    files. Errors call the file "It", so the caller must say which file it is.
    """

    def __init__(
        self,
        source: Path,
        dtype: str = "auto",
        fill: bool = False,
        folder: Path | None = None,
        is_volume: bool = False,
    ) -> None:
        with open_image(source, "It", streams=True) as contents:
            self.frames = Spool(contents.frames, folder)
        self._dtype, self._fill, self._folder = dtype, fill, folder
        self._is_volume = is_volume
        self._writer = writer = _make_writer(source, self.frames)
        self._storages = [
            x if dtype in ("auto", "same") else writer.with_type(x, np.dtype(dtype))
            for x in writer.storages
        ]

    def write(self, restored: Sequence[Frame], record: str, path: Path) -> bool:
        """Write frames of floats, and tell whether rounding had to be avoided."""
        is_auto = self._dtype == "auto"
        storages = self._spare_rounding(restored) if is_auto else self._storages
        columns = self.frames, restored, self._writer.storages, storages
        outputs = Spool(map(self._output, *columns), self._folder)
        self._writer.write(outputs, record, self._fill, path)
        self._check(path, outputs)
        return storages != self._storages

    def _spare_rounding(self, restored: Sequence[Frame]) -> list[Storage]:
        """Return each frame's form, with float32 for images that rounding spoils."""
        triples = zip(self.frames, self._storages, restored, strict=True)
        spoiled = {
            old.series
            for old, storage, new in triples
            if storage.loses_much(
                new.channels, old.with_nan().channels, self._is_volume
            )
        }
        try:
            if spoiled and self._writer.is_in_set:
                raise ValueError("It is in a set, all of which needs --dtype float32.")
            return [
                self._writer.with_type(storage, np.dtype("float32"))
                if frame.series in spoiled
                else storage
                for frame, storage in zip(self.frames, self._storages, strict=True)
            ]
        except ValueError as error:
            raise ValueError(
                f"Rounding to its type would lose much of the result. {error} To round "
                "it all the same, pass --dtype same."
            ) from error

    def _output(self, old: Frame, new: Frame, source: Storage, to: Storage) -> Output:
        """Round a frame. Its missing pixels get back what they held, or are filled."""
        before, is_missing = np.ma.getdata(old.values), np.isnan(old.with_nan().values)
        is_filled = is_missing & ~np.isnan(new.values) & self._fill
        is_kept = is_missing & ~is_filled
        values = np.where(is_kept, before, new.values)
        if old.alpha is not None:
            # In a GeoTIFF file, a transparent pixel would still count as missing.
            opacity = values[..., old.alpha]
            opacity[is_filled.any(axis=2) & (opacity == 0)] = opacity.max()
        if to.dtype.kind != "f" and to.no_data is None and np.isnan(values).any():
            raise ValueError(
                f"Its missing pixels can't be marked in {self._dtype}. Pass --fill, or "
                "another --dtype."
            )
        is_same = to == source and np.array_equal(values, before, equal_nan=True)
        is_new = bool(is_filled.any()) or not is_same
        return Output(to.encode(values, is_kept), to, is_new)

    def _check(self, path: Path, outputs: Sequence[Output]) -> None:
        """Read a new file back, since an encoder may quietly drop or alter channels."""
        with open_image(path, "Its output", streams=True) as contents:
            is_intact = contents.n_frames == len(outputs) and all(
                map(self._is_intact, contents.frames, self.frames, outputs)
            )
        if not is_intact:
            raise ValueError(
                "Its channels and values can't be written in its own format. Convert "
                "it to grey or RGB TIFF."
            )

    def _is_intact(self, copy: Frame, old: Frame, output: Output) -> bool:
        if (copy.values.shape, copy.alpha) != (old.values.shape, old.alpha):
            return False
        is_comparable = self._writer.is_exact and output.is_new
        return not is_comparable or np.array_equal(copy.values, output.numbers, True)


def _make_writer(source: Path, frames: Sequence[Frame]) -> Writer:
    """Return the writer of a file's format. Two of them need optional libraries."""
    with source.open("rb") as file:
        name = file_format(file)
    if name == "TIFF":
        from .tiff import TiffWriter

        return TiffWriter(source, frames)
    if name == "FITS":
        from .fits import FitsWriter

        return FitsWriter(source, frames)
    if name not in PICTURE_WRITERS:
        raise ValueError(
            f"Its format, {name or source.suffix}, can't be written faithfully. "
            "Convert it to TIFF or PNG."
        )
    return PICTURE_WRITERS[name](source.read_bytes(), frames)
