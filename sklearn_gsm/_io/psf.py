"""``read_psf``, which reads a point spread function from an image or a table.

A misread table still looks like a blur, and spoils the result without a sign. So a
table's labels are left out where they are evident, and a table that can be read in two
ways is refused with the cause.
"""

import codecs
import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .._utils.types import Array
from .frames import ends_with_channels, gather_planes
from .images import read_all_frames

_TABLE_SUFFIXES = (".csv", ".dat", ".tsv", ".txt")
# A leading zero, as in "05", is the rest of a number that a decimal comma has split.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_WHOLE_NUMBER = re.compile(r"-?\d+")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # It spares errors such as #DIV/0!.
# Fewer numbers that count upwards may well be part of a kernel.
_MIN_EVIDENT_LABELS = 5
_AS_GRID = "Save the PSF with one row of pixels on each line, or as .npy or TIFF."


def read_psf(path: str | os.PathLike[str], is_volume: bool = False) -> Array:
    """Return a PSF as (height, width[, channels]) or (depth, height, width, channels).

    The frames of a file are its slices, unless its header calls them channels. With
    ``is_volume``, an image file must have several.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() == ".npy":
        values = np.load(file)
        has_slices = values.ndim == 3 and not ends_with_channels(values.shape)
        return values[..., None] if has_slices else values
    if file.suffix.lower() not in _TABLE_SUFFIXES:
        frames = read_all_frames(str(file), str(file))
        values = np.moveaxis(np.array(gather_planes(frames)), 1, -1)
        if len(values) > 1:
            return values
        if is_volume:
            raise ValueError(
                f"{file} has one slice, so volume=True can't use it. If its frames are "
                "slices, its header must call them Z, and not channels."
            )
        return values[0] if values.shape[3] > 1 else values[0, ..., 0]
    data = file.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    try:
        return _read_table([_COMMENT.sub("", line) for line in text.splitlines()])
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{file} can't be read as a table. {error}") from error


def _read_table(lines: list[str]) -> Array:
    """Return the numbers of a table, without its title and its labels."""
    # The separator is the one that leaves nothing but numbers on the most lines.
    splits = {separator: _split(lines, separator) for separator in ",;\t| "}
    separator = max(splits, key=lambda x: sum(map(_are_numbers, splits[x].values())))
    cells = _to_grid(_without_margins(splits[separator]))
    _check_marks(cells, separator)
    if _begins_with_labels(cells, "row"):
        cells = cells[1:]
    if _begins_with_labels(cells.T, "column"):
        cells = cells[:, 1:]
    values = _to_floats(cells)
    if values.shape[1] == 1 and len(values) > 1:
        raise ValueError(
            f"It has one value a line, so its width is unknown. {_AS_GRID} For a "
            "vertical blur, add a column of zeros on each side."
        )
    if _lists_points(values):
        raise ValueError(f"It is a list of coordinates and values. {_AS_GRID}")
    return values


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Return the cells of each line that has any, by the line's number."""
    rows = {}
    for number, line in enumerate(lines, 1):
        line = " ".join(line.split()) if separator == " " else line
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    return rows


def _without_margins(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Drop the text above a table, empty columns before it, and a pair of axes.

    Axes are evident if their corner holds no number, or if they reach below zero.
    """
    while rows and not any(map(_NUMBER.fullmatch, rows[min(rows)])):
        del rows[min(rows)]
    if not rows:
        raise ValueError(f"It holds no row of numbers. {_AS_GRID}")
    while not any(cells[0] for cells in rows.values()):
        rows = {number: cells[1:] for number, cells in rows.items()}
    top, *others = rows.values()
    across, down = top[1 - len(others[0] if others else top) :], [x[0] for x in others]
    has_corner = len(top) > len(across) and _NUMBER.fullmatch(top[0])
    if _is_even(across) and _is_even(down) and (not has_corner or across[0][0] == "-"):
        return {number: rows[number][1:] for number in list(rows)[1:]}
    return rows


def _to_grid(rows: dict[int, list[str]]) -> Array:
    """Return the cells as an array, after checking that they form a grid of numbers."""
    first = min(rows)
    for number, cells in rows.items():
        for cell in cells:
            if not _NUMBER.fullmatch(cell):
                what = f"{cell[:40]!r}" if cell else "an empty cell"
                raise ValueError(f"Line {number} has {what} in place of a number.")
        if len(cells) != len(rows[first]):
            raise ValueError(
                f"Line {number} has {len(cells)} values, but line {first} has "
                f"{len(rows[first])}."
            )
    return np.array(list(rows.values()))


def _check_marks(cells: Array, separator: str) -> None:
    """Refuse numbers whose commas or points have two possible meanings."""
    others = [cell for cell in cells.flat if not _WHOLE_NUMBER.fullmatch(cell)]
    # Spreadsheets that separate by semicolons group the thousands by points.
    grouped = r"[1-9]\d{0,2}[,.]\d{3}" if separator == ";" else r"[1-9]\d{0,2},\d{3}"
    if 0 < len(others) < cells.size and all(re.fullmatch(grouped, x) for x in others):
        raise ValueError(
            f"The mark in {others[0]} may separate decimals or thousands. Save the "
            "table with decimal points, and without separators of thousands."
        )
    if not others and separator == "," and cells.shape[1] == 2 < len(cells):
        raise ValueError(
            f"{','.join(cells[-1])} may be two values, or one with a decimal comma. "
            "Save the table with decimal points."
        )


def _begins_with_labels(cells: Array, kind: str) -> bool:
    """Tell whether the first row numbers the columns, as in the files of pandas.

    It may be part of the kernel if it is short, or if the next row is a ramp too. It
    is then taken for values if it has decimal points, and is ambiguous if not.
    """
    first = _to_floats(cells[0])
    if min(cells.shape) < 2 or first[0] > 1 or (np.diff(first) != 1).any():
        return False
    is_plain = _are_whole(cells[0])
    stands_out = is_plain and len(first) > 2 and not _are_whole(cells[1:].flat)
    if (stands_out or len(first) >= _MIN_EVIDENT_LABELS) and not _is_even(cells[1]):
        return True
    if is_plain:
        raise ValueError(
            f"Its first {kind}, {' '.join(cells[0])}, may be labels or values. Delete "
            f"it if it is labels, and otherwise write {cells[0, 0]} as {cells[0, 0]}.0."
        )
    return False


def _lists_points(values: Array) -> bool:
    """Tell whether all columns but the last are the coordinates of distinct points.

    The points must fill a grid, or be whole numbers beside values that aren't.
    """
    points, last = values[:, :-1], values[:, -1]
    sides = [len(np.unique(column)) for column in points.T]
    if not 1 <= len(sides) <= 3 or len(values) <= values.shape[1]:
        return False
    is_grid = np.prod(sides) == len(values) and (len(sides) > 1 or points.min() < 0)
    are_whole = not (points % 1).any() and (last % 1).any()
    return len(np.unique(points, axis=0)) == len(values) and bool(is_grid or are_whole)


def _is_even(cells: Array | list[str]) -> bool:
    """Tell whether cells are numbers that rise or fall in equal steps."""
    if len(cells) < 2 or not all(map(_NUMBER.fullmatch, cells)):
        return False
    steps = np.diff(_to_floats(cells))
    return bool(steps[0] and np.allclose(steps / steps[0], 1, rtol=0.01))


def _are_numbers(cells: Iterable[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _are_whole(cells: Iterable[str]) -> bool:
    return all(map(_WHOLE_NUMBER.fullmatch, cells))


def _to_floats(cells: Array | list[str]) -> Array:
    return np.char.replace(cells, ",", ".").astype(float)
