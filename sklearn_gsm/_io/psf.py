"""``read_psf``, which reads a point spread function from an image or a table.

A misread table still looks like a blur, and spoils the result without a sign. So a
table's labels are left out where they are evident, and a table that can be read in two
ways is refused with the cause.
"""

import codecs
import csv
import os
import re
from pathlib import Path

import numpy as np

from .._utils.types import Array
from .images import read_channels

_TABLE_SUFFIXES = (".csv", ".dat", ".tsv", ".txt")
# A leading zero, as in "05", is the rest of a number that a decimal comma has split.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_WHOLE_NUMBER = re.compile(r"-?\d+")
# Fewer whole numbers that count upwards may well be part of a kernel of whole numbers.
_MIN_EVIDENT_LABELS = 5
_AS_GRID = "Save the PSF with one row of pixels on each line, or as .npy or TIFF."


def read_psf(path: str | os.PathLike[str]) -> Array:
    """Return the values of a PSF file, as (height, width[, n_channels])."""
    file = Path(path).expanduser()
    if file.suffix.lower() == ".npy":
        return np.load(file)
    if file.suffix.lower() not in _TABLE_SUFFIXES:
        return np.moveaxis(read_channels(str(file), str(file)), 0, 2)
    data = file.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return _read_table(
            data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
        )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{file} can't be read as a table. {error}") from error


def _read_table(text: str) -> Array:
    """Return the numbers of a table, without its title and its labels."""
    lines = [line.partition("#")[0] for line in text.splitlines()]
    # The separator is the one that leaves nothing but numbers on the most lines.
    rows = max((_split(lines, x) for x in ",;\t| "), key=_count_rows_of_numbers)
    cells = _to_grid(rows)
    _check_separators(cells, text)
    if _are_labels(cells[0], cells[1:], "row"):
        cells = cells[1:]
    if _are_labels(cells[:, 0], cells[:, 1:], "column"):
        cells = cells[:, 1:]
    values = np.char.replace(cells, ",", ".").astype(float)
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


def _count_rows_of_numbers(rows: dict[int, list[str]]) -> int:
    return sum(all(map(_NUMBER.fullmatch, filter(None, x))) for x in rows.values())


def _to_grid(rows: dict[int, list[str]]) -> Array:
    """Return the cells from the first line with a number on, after checking them.

    A first line that numbers all the columns but one marks labels on two sides.
    """
    while rows and not any(map(_NUMBER.fullmatch, rows[min(rows)])):
        del rows[min(rows)]
    if not rows:
        raise ValueError(f"It holds no row of numbers. {_AS_GRID}")
    while not any(cells[0] for cells in rows.values()):
        rows = {number: cells[1:] for number, cells in rows.items()}
    top, *others = rows.values()
    labels = top if _NUMBER.fullmatch(top[0]) else top[1:]
    if (
        others
        and len(others[0]) == 1 + len(labels)
        and _count_upwards(np.array(labels))
    ):
        rows = {number: rows[number][1:] for number in list(rows)[1:]}
    first = min(rows)
    for number, cells in rows.items():
        for cell in cells:
            if not _NUMBER.fullmatch(cell):
                what = f"has {cell[:40]!r}" if cell else "has an empty cell"
                raise ValueError(f"Line {number} {what} where a number is expected.")
        if len(cells) != len(rows[first]):
            raise ValueError(
                f"Line {number} has {len(cells)} values, but line {first} has "
                f"{len(rows[first])}."
            )
    return np.array(list(rows.values()))


def _check_separators(cells: Array, text: str) -> None:
    """Refuse numbers whose commas or points have two possible meanings."""
    others = [cell for cell in cells.flat if not _WHOLE_NUMBER.fullmatch(cell)]
    # Spreadsheets that separate by semicolons group the thousands by points.
    grouped = r"[1-9]\d{0,2}[,.]\d{3}" if ";" in text else r"[1-9]\d{0,2},\d{3}"
    if 0 < len(others) < cells.size and all(re.fullmatch(grouped, x) for x in others):
        raise ValueError(
            f"The mark in {others[0]} may separate decimals or thousands. Save the "
            "table with decimal points, and without separators of thousands."
        )
    if not others and "," in text and cells.shape[1] == 2 < len(cells):
        raise ValueError(
            f"{','.join(cells[-1])} may be two values, or one with a decimal comma. "
            "Save the table with decimal points."
        )


def _are_labels(cells: Array, others: Array, kind: str) -> bool:
    """Tell whether the first row or column numbers the others, as pandas does."""
    if not (others.size and _count_upwards(cells)):
        return False
    has_fractions = not all(map(_WHOLE_NUMBER.fullmatch, others.flat))
    if len(cells) < _MIN_EVIDENT_LABELS and not (has_fractions and len(cells) > 2):
        raise ValueError(
            f"Its first {kind}, {' '.join(cells)}, may be labels or values. Delete it "
            f"if it is labels, and otherwise write {cells[0]} as {cells[0]}.0."
        )
    return True


def _count_upwards(cells: Array) -> bool:
    """Tell whether cells are consecutive whole numbers, from 0, 1 or below."""
    if len(cells) < 2 or not all(map(_WHOLE_NUMBER.fullmatch, cells)):
        return False
    return int(cells[0]) <= 1 and bool(np.all(np.diff(cells.astype(float)) == 1))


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
