"""The writer of TIFF files.

Tags may point to records anywhere in the file, as those of EXIF and of many microscopes
do. So a copy keeps every byte of the source in its place, apart from the old pixels and
the pages' directories of tags. tifffile encodes the new pixels, in a file of their own,
from which they are taken with the tags that describe their coding.

Reduced copies of a page would still show the noise, and are left out. A page with a
palette or in YCbCr is written as the RGB that it was read as.
"""

import os
import re
import shutil
import struct
import weakref
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate, islice
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import (
    COMPRESSION,
    DATATYPE,
    PHOTOMETRIC,
    PREDICTOR,
    TIFF,
    TiffFile,
    TiffPage,
    TiffPageSeries,
)

from .._io.frames import Frame
from .._io.tiff import count_frames, needs_conversion, no_data_value, picture_runs
from .._utils.types import Array
from .storage import Output, Storage, Writer

# A page's changed tags, by name. Each has its type, count and bytes, or None to go.
Changes = dict[str, tuple[Any, ...] | None]

# tifffile's kinds of series whose pixels nothing but the standard tags describes.
_PLAIN_KINDS = {"generic", "imagej", "shaped"}
# These tags say how and where the pixels are stored.
_CODING = (
    *("BitsPerSample", "SamplesPerPixel", "SampleFormat", "PhotometricInterpretation"),
    *("PlanarConfiguration", "FillOrder", "Compression", "Predictor", "T4Options"),
    *("T6Options", "JPEGTables", "JPEGInterchangeFormat", "YCbCrSubSampling"),
    *("RowsPerStrip", "StripOffsets", "StripByteCounts", "TileByteCounts"),
)
# A source with any other compression is written with Deflate, which loses nothing.
_LOSSLESS = {
    COMPRESSION[name]
    for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")
}
_ZEROS_AT_ONCE = 2**20
_OME_TYPES = {"float32": "float", "float64": "double"}  # The others have NumPy's names.


class TiffWriter(Writer):
    """Replaces the pixels of pages, and adds the record to the tag ``Software``."""

    def __init__(self, source: Path, frames: Sequence[Frame]) -> None:
        self._source, file = source, source.open("rb")
        weakref.finalize(self, file.close)
        self._runs = picture_runs(file)
        self._tiff = self._runs[0].keyframe.parent
        first = self._tiff.pages.first
        self._ome = first.description if first.is_ome else ""
        self._series = [frame.series for frame in frames]
        self.is_in_set = _is_in_set(self._ome)
        for run in self._runs:
            _check_run(run)
        pages = [run.keyframe for run in self._runs for _ in range(count_frames(run))]
        self.storages = list(map(_storage, pages, frames))

    def with_type(self, storage: Storage, dtype: np.dtype) -> Storage:
        if dtype == storage.dtype:
            return storage
        new, first = Storage(dtype, no_data=storage.no_data), self._tiff.pages.first
        is_grey = first.samplesperpixel == 1
        fits_imagej = is_grey and dtype.name in ("uint8", "uint16", "int16", "float32")
        if first.is_micromanager or (first.is_imagej and not fits_imagej):
            program = "Micro-Manager" if first.is_micromanager else "ImageJ"
            raise ValueError(
                f"{program} couldn't read it as {dtype}. Save it as OME-TIFF for that."
            )
        if storage.no_data is not None and not new.holds(storage.no_data):
            raise ValueError(f"{dtype} can't hold its no-data value, {new.no_data:g}.")
        return new

    def write(
        self, outputs: Sequence[Output], record: str, fill: bool, path: Path
    ) -> None:
        shutil.copyfile(self._source, path)
        with path.open("r+b") as file:
            self._edit(file, outputs, record, fill)

    def _edit(
        self, file: IO[bytes], outputs: Sequence[Output], record: str, fill: bool
    ) -> None:
        are_new = [output.is_new for output in outputs]
        storages = [output.storage for output in outputs]
        remaining = iter(range(len(outputs)))
        parts = [(x, list(islice(remaining, count_frames(x)))) for x in self._runs]
        renewed = [(run, part) for run, part in parts if any(are_new[i] for i in part)]
        pages = [page.aspage() for page in self._tiff.pages]
        # A first page may be a thumbnail, but it holds the metadata of the whole file.
        later = pages[1:] if renewed else []
        stale = [page for page in later if page.is_reduced or (fill and page.is_mask)]
        blocks = [block for run, _ in renewed for block in _blocks_of_run(run)]
        copy = _Copy(self._tiff, file, blocks + _blocks(stale))
        changes: dict[int, Changes] = {page.offset: {} for page in pages}
        for run, part in renewed:
            changes |= _replace_pixels(copy, run, (outputs[i].numbers for i in part))
        first = pages[0]
        if self._ome and storages != self.storages:
            by_image = dict(zip(self._series, storages, strict=True))
            text = _retype_ome(self._ome, [x.dtype for x in by_image.values()])
            changes[first.offset]["ImageDescription"] = _text(text.encode())
        # tifffile knows MetaSeries files by that one word in their Software.
        name = "ProcessingSoftware" if first.is_metaseries else "Software"
        earlier = first.tags[name].astuple()[3] if name in first.tags else b""
        texts = filter(None, [earlier.rstrip(b"\0"), record.encode()])
        changes[first.offset][name] = _text(b"; ".join(texts))
        for page in stale:
            del changes[page.offset]
        copy.write_directories(changes)


class _Copy:
    """A copy of a TIFF file, in which the blocks of old pixels are free again.

    A block is given by its offset and its length.
    """

    def __init__(
        self, tiff: TiffFile, file: IO[bytes], blocks: Iterable[tuple[int, int]]
    ) -> None:
        self.format, self._file = tiff.tiff, file
        self._size = file.seek(0, os.SEEK_END)
        gaps: list[list[int]] = []
        for start, length in sorted(x for x in blocks if x[1]):
            if not gaps or start > gaps[-1][1]:
                gaps.append([start, start])
            gaps[-1][1] = min(max(gaps[-1][1], start + length), self._size)
        if gaps and gaps[-1][1] == self._size:
            self._size = file.truncate(gaps.pop()[0])
        for start, stop in gaps:
            for offset in range(start, stop, _ZEROS_AT_ONCE):
                self.write(offset, bytes(min(stop - offset, _ZEROS_AT_ONCE)))
        # The last gap is empty, and stands for the end of the file.
        self._starts, self._stops = np.array([*gaps, [0, 0]]).T
        # A cloud-optimized GeoTIFF begins by promising an order that the copy lacks.
        promise = re.match(rb"(?s).{8,16}(GDAL_STRUCTURAL_METADATA)", self._read(0, 64))
        if promise:
            self.write(promise.start(1), bytes(len(promise[1])))

    def reserve(self, length: int) -> int:
        """Take room in the first gap that is long enough, and return its offset."""
        fits = self._stops - self._starts >= length
        if not fits.any():
            return self._extend(length)
        self._starts[fits.argmax()] += length
        return int(self._starts[fits.argmax()]) - length

    def write(self, offset: int, block: bytes) -> int:
        """Store a block at an offset, and return that."""
        self._file.seek(offset)
        self._file.write(block)
        return offset

    def write_directories(self, changes: dict[int, Changes]) -> None:
        """Change the tags of the directories at these offsets, and drop all others."""
        form, following = self.format, 0
        for offset in reversed(changes):
            [n_tags] = struct.unpack(
                form.tagnoformat, self._read(offset, form.tagnosize)
            )
            table = self._read(offset + form.tagnosize, n_tags * form.tagsize)
            changed = {TIFF.TAGS[name]: tag for name, tag in changes[offset].items()}
            entries = struct.iter_unpack(form.tagheaderformat, table)
            tags = [entry for entry in entries if entry[0] not in changed]
            tags += [self._entry(code, *tag) for code, tag in changed.items() if tag]
            tags.sort(key=lambda entry: entry[0])
            directory = struct.pack(form.tagnoformat, len(tags))
            directory += b"".join(struct.pack(form.tagheaderformat, *x) for x in tags)
            directory += struct.pack(form.offsetformat, following)
            if len(tags) > n_tags:
                offset = self._extend(len(directory))
            following = self.write(offset, directory)
        self.write(form.offsetsize, struct.pack(form.offsetformat, following))

    def _entry(self, code: int, kind: int, count: int, value: bytes) -> tuple[Any, ...]:
        """Return a directory's entry, which holds a short value or points to it."""
        if len(value) > self.format.offsetsize:
            offset = self.write(self._extend(len(value)), value)
            value = struct.pack(self.format.offsetformat, offset)
        return code, kind, count, value

    def _read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)

    def _extend(self, length: int) -> int:
        """Take room for a block at the end of the file, and return its offset."""
        self._size += -self._size % 8 + length  # Readers expect alignment.
        if self._size >= 256**self.format.offsetsize:
            raise ValueError("Its output would exceed 4 GB. Save it as BigTIFF.")
        return self._size - length


def _check_run(run: TiffPageSeries) -> None:
    page, first = run.keyframe, run.keyframe.parent.pages.first
    if run.kind not in _PLAIN_KINDS or page.is_reduced:
        raise ValueError(
            "It is a special kind of TIFF, such as a manufacturer's own, which can't "
            "be written. Save it as plain TIFF, ImageJ TIFF or OME-TIFF."
        )
    if page.photometric == PHOTOMETRIC.PALETTE:
        # In a micrograph or a map, the indices are the data.
        is_writable = not (first.is_imagej or first.is_ome or first.is_geotiff)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        is_writable = page.bitspersample not in range(2, 8)
    else:
        is_writable = page.photometric == PHOTOMETRIC.YCBCR
    if needs_conversion(run) and not is_writable:
        raise ValueError(
            f"Its {page.bitspersample}-bit {PHOTOMETRIC(page.photometric).name} values "
            "can't be recovered from the picture. Save it as grey or RGB."
        )


def _storage(page: TiffPage, frame: Frame) -> Storage:
    """Describe a frame's numbers. ``MaxSampleValue`` binds them if it did the old."""
    dtype, is_indexed = frame.values.dtype, page.photometric == PHOTOMETRIC.PALETTE
    maximum = None if is_indexed else 2 ** int(np.max(page.bitspersample)) - 1
    stated = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if maximum and 0 < np.asarray(frame.values).max() <= stated:
        maximum = min(maximum, stated)
    storage, no_data = Storage(dtype, maximum), no_data_value(page)
    is_possible = no_data is not None and storage.holds(no_data)
    return storage._replace(no_data=no_data) if is_possible else storage


def _is_in_set(ome: str) -> bool:
    """Tell whether OME's metadata describes other files too, or is in another file."""
    try:
        root = ElementTree.fromstring(ome)
    except ElementTree.ParseError:
        return False
    names = {uuid.text for uuid in root.iterfind(".//{*}UUID")}
    return len(names) > 1 or root.find("{*}BinaryOnly") is not None


def _retype_ome(ome: str, dtypes: list[np.dtype]) -> str:
    """Give OME's images their types, in turn. Any others get the last."""
    names = [_OME_TYPES.get(dtype.name, dtype.name) for dtype in dtypes]

    def retype(element: re.Match[str]) -> str:
        name = names.pop(0) if len(names) > 1 else names[0]
        text = re.sub(r"""\sSignificantBits=["']\d+["']""", "", element[0])
        return re.sub(r"""(?<=\sType=["'])\w+""", name, text)

    return re.sub(r"<(\w+:)?Pixels\s[^>]*>", retype, ome)


def _text(text: bytes) -> tuple[int, int, bytes]:
    return DATATYPE.ASCII, len(text) + 1, text + b"\0"


def _levels(page: TiffPage) -> list[TiffPage]:
    """Return the reduced copies that hang from a page, as in a pyramid."""
    return [x.aspage() for x in page.pages or () if x.aspage().is_reduced]


def _blocks(pages: Iterable[Any]) -> list[tuple[int, int]]:
    """Return the offset and the length of each strip or tile of some pages."""
    pairs = (zip(x.dataoffsets, x.databytecounts, strict=True) for x in pages)
    return [block for pair in pairs for block in pair]


def _blocks_of_run(run: TiffPageSeries) -> list[tuple[int, int]]:
    """Return the blocks of a run and of its pyramid. A long stack may lack pages."""
    levels = [x for page in filter(None, run) for x in _levels(page.aspage())]
    own = _blocks(run) if run.dataoffset is None else [(run.dataoffset, run.nbytes)]
    return own + _blocks(levels)


def _replace_pixels(
    copy: _Copy, run: TiffPageSeries, frames: Iterator[Array]
) -> dict[int, Changes]:
    """Put a run's new pixels into the copy, and return the changes to its tags."""
    changes, olds, position = {}, filter(None, run), None
    for new, pieces in _encode_pages(run, frames):
        if run.dataoffset is None:
            offsets = [copy.reserve(len(piece)) for piece in pieces]
        else:
            # ImageJ, and programs that map a file to memory, need it in one piece.
            n_pages = run.size // run.keyframe.size
            position = position or copy.reserve(n_pages * sum(map(len, pieces)))
            *offsets, position = accumulate(map(len, pieces), initial=position)
        places = np.array(
            list(map(copy.write, offsets, pieces)), copy.format.offsetformat
        )
        if (old := next(olds, None)) is None:
            continue  # A long stack may have a directory only for its first page.
        tags = changes[old.offset] = _outdated_tags(old.aspage(), new)
        for name in _CODING:
            tags[name] = new.tags[name].astuple()[1:4] if name in new.tags else None
        name = "TileOffsets" if new.is_tiled else "StripOffsets"
        kind = DATATYPE.LONG8 if places.itemsize == 8 else DATATYPE.LONG
        tags[name] = kind, len(places), places.tobytes()
    return changes


def _encode_pages(
    run: TiffPageSeries, frames: Iterator[Array]
) -> Iterator[tuple[TiffPage, list[bytes]]]:
    """Yield each new page with its strips or tiles, from as few frames as it takes."""
    n_frames = max(run.keyframe.size * count_frames(run) // run.size, 1)
    while batch := list(islice(frames, n_frames)):
        data = _encode_run(run, np.array(batch))
        # The pages refer to their file, whose bytes are freed only if it is closed.
        with BytesIO(data) as file:
            for page in TiffFile(file).pages:
                yield page.aspage(), [data[i : i + n] for i, n in _blocks([page])]


def _outdated_tags(old: TiffPage, new: TiffPage) -> Changes:
    """Return the changes to the tags that would still describe the old pixels."""
    changes: Changes = {"ImageSourceData": None}  # These are Photoshop's layers.
    if _levels(old):
        changes["SubIFDs"] = None
    if old.photometric == PHOTOMETRIC.PALETTE:
        changes["ColorMap"] = None
        if old.is_shaped:
            changes["ImageDescription"] = None
    if old.dtype != new.dtype:
        changes |= dict.fromkeys(["SMinSampleValue", "SMaxSampleValue"])
    if old.is_gdal:
        statistics = rb'\s*<Item name="STATISTICS_[^<]*</Item>'
        text = old.tags["GDAL_METADATA"].astuple()[3].rstrip(b"\0")
        changes["GDAL_METADATA"] = _text(re.sub(statistics, b"", text))
    return changes


def _encode_run(run: TiffPageSeries, numbers: Array) -> bytes:
    """Return a plain TIFF file that codes new frames as the run's pages are coded."""
    page = run.keyframe
    n_planes, *others = page.shaped
    is_lossless = page.compression in _LOSSLESS
    # tifffile has no predictor for 64-bit integers.
    may_predict = page.compression != COMPRESSION.NONE and numbers.itemsize < 8
    options: dict[str, Any] = {
        "photometric": page.photometric,
        "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
        "extrasamples": page.extrasamples or None,
        "volumetric": page.imagedepth > 1,
        "tile": page.tile,
        "rowsperstrip": page.rowsperstrip or None,
        "compression": page.compression if is_lossless else COMPRESSION.ADOBE_DEFLATE,
        "predictor": may_predict and page.predictor != PREDICTOR.NONE,
        "bigtiff": page.parent.is_bigtiff,
        "byteorder": page.parent.byteorder,
        "metadata": None,
    }
    is_same_type = numbers.dtype == page.dtype
    if needs_conversion(run) and page.photometric != PHOTOMETRIC.MINISWHITE:
        n_planes, others = 1, [1, page.imagelength, page.imagewidth, 3]
        options |= {"photometric": "rgb", "planarconfig": "contig"}
    elif needs_conversion(run) and is_same_type:
        numbers = ~numbers
    elif needs_conversion(run):
        options["photometric"] = "minisblack"
    elif is_same_type and page.bitspersample not in (1, 8 * numbers.itemsize):
        # tifffile can't compress values that are packed across bytes.
        options |= {"compression": None, "predictor": None}
        options["bitspersample"] = page.bitspersample
    # The axes are page, plane, depth, height, width and interleaved sample.
    pages = np.moveaxis(numbers.reshape(-1, *others, n_planes), -1, 1)
    pages = pages.squeeze(tuple(x for x in (0, 1, 2, 5) if pages.shape[x] == 1))
    tifffile.imwrite(file := BytesIO(), pages, **options)
    return file.getvalue()
