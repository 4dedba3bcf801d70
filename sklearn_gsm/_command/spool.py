"""A list that is kept in a temporary file, so that a long movie needs little memory."""

import os
import pickle
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TypeVar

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
