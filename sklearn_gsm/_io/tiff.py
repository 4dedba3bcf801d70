"""TIFF files, which tifffile reads.

Every page is a frame, except a mask or a reduced copy of another page. The samples of a
page are its channels, whether they are interleaved or stored in planes. tifffile
converts no colours, so a page of palette indices or inks is left to Pillow. So are the
compressions of faxes and early scanners, which not all its versions know.

Pixels are masked where GDAL finds no data: by a no-data value, by a page that is a
mask, or by full transparency in a GeoTIFF file.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from math import prod
from typing import IO
from xml.etree import ElementTree

import numpy as np
from PIL import ExifTags, Image
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    PHOTOMETRIC,
    SAMPLEFORMAT,
    TiffFile,
    TiffPage,
    TiffPageSeries,
)

from .._utils.types import Array
from .frames import Contents, Frame, check_pixels, ends_with_channels
from .pillow import to_frame

_GREY = {PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE}
_NEITHER_GREY_NOR_RGB = {
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
    PHOTOMETRIC.CIELAB,
}
_OLD_COMPRESSIONS = {
    COMPRESSION.CCITTRLE,
    COMPRESSION.CCITT_T4,
    COMPRESSION.CCITT_T6,
    COMPRESSION.OJPEG,
}
# Pillow turns a page by its orientation tag. For each value, this turns it back.
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def open_tiff(file: IO[bytes]) -> Contents:
    """Read the header of a TIFF file, whose pages may form several series."""
    runs = picture_runs(file)
    parts = [_open_run(run, file) for run in runs]
    if not parts:
        raise ValueError("It holds no image.")

    def frames() -> Iterator[Frame]:
        places = _places(runs)
        for run, part in zip(runs, parts, strict=True):
            page, is_valid = run.keyframe, _mask_of(run.keyframe)
            period, is_grey = _mosaic_period(page), page.photometric in _GREY
            for frame in part.frames:
                has_bands = is_grey and len(frame.planes) > 1
                series, channel, time = next(places)
                values = _mask_no_data(frame, page, is_valid)
                yield Frame(
                    values, frame.alpha, channel, series, period, has_bands, time
                )

    n_frames = sum(part.n_frames for part in parts)
    return parts[0]._replace(n_frames=n_frames, frames=frames())


def picture_runs(file: IO[bytes]) -> list[TiffPageSeries]:
    """Return the runs of like pages that hold a file's frames, in their order."""
    file.seek(0)
    # The metadata of these three dialects would draw in the pages of other files.
    tiff = TiffFile(file, is_ome=False, is_mmstack=False, is_ndtiff=False)
    pictures = [run for run in _runs_in_order(tiff) if not run.keyframe.is_mask]
    return [run for run in pictures if not run.keyframe.is_reduced] or pictures


def count_frames(run: TiffPageSeries) -> int:
    """Return the number of frames in a run, which may differ from that of its pages."""
    return run.size // prod(_frame_shape(run))


def no_data_value(page: TiffPage) -> float | None:
    """Return the value by which GDAL marks a sample as missing."""
    text = page.tags.valueof("GDAL_NODATA", "").replace(",", ".")
    is_indexed = page.photometric == PHOTOMETRIC.PALETTE
    return float(text) if text and not is_indexed else None


def _mask_of(page: TiffPage) -> Array | None:
    """Return a page's mask, which GDAL puts after it, or after its reduced copies."""
    pages = page.parent.pages
    for index in range(page.index + 1, len(pages)):
        if not (following := pages.get(index, cache=True).aspage()).is_reduced:
            return following.asarray() if following.is_mask else None
    return None


def _mask_no_data(frame: Frame, page: TiffPage, is_valid: Array | None) -> Array:
    """Return a frame's values, as a masked array if some are missing."""
    samples = np.atleast_3d(frame.values)
    is_missing = np.zeros(samples.shape, bool)
    if is_valid is not None:
        is_missing |= np.atleast_3d(is_valid) == 0
    if (no_data := no_data_value(page)) is not None:
        with np.errstate(over="ignore"):  # The value may lie beyond the type's range.
            is_missing |= samples == no_data
    if frame.alpha is not None:
        if page.is_geotiff:
            is_missing |= samples[..., [frame.alpha]] == 0
        is_missing[..., frame.alpha] = False
    if not is_missing.any():
        return frame.values
    return np.ma.masked_array(frame.values, is_missing.reshape(frame.values.shape))


def _mosaic_period(page: TiffPage) -> int:
    """Return the period of the colour filters, in a page of a camera's raw values."""
    sides = page.tags.valueof("CFARepeatPatternDim", (2, 2))
    return int(np.lcm(*sides)) if page.photometric == PHOTOMETRIC.CFA else 1


def _places(runs: list[TiffPageSeries]) -> Iterator[tuple[int, ...]]:
    """Yield the series, the channel and the time point of each frame.

    Pages without metadata form one series if they have the same shape and type. A page
    that OME's metadata doesn't describe may be any channel, so it stands alone.
    """
    first = runs[0].keyframe.parent.pages.first
    described = _ome_places(first) if first.is_ome else {}
    numbers: dict[object, int] = {}
    for run in runs:
        page, n_frames = run.keyframe, count_frames(run)
        is_plain = run.kind == "generic" and not first.is_ome
        key: object = (page.shape, page.dtype) if is_plain else page.index
        key, place = described.get(page.index, (key, [0, 0]))
        places = [place] * n_frames
        sizes = zip(run.axes, run.shape, strict=True)
        outer = [(axis, size) for axis, size in sizes if axis not in "YXS"]
        if outer and prod(size for _, size in outer) == n_frames:
            places = _channels_and_times(*zip(*outer, strict=True))
        series = numbers.setdefault(key, len(numbers))
        yield from ((series, *place) for place in places)


def _channels_and_times(axes: Sequence[str], sizes: Sequence[int]) -> list[list[int]]:
    """Return the channel and the time point of each frame along some named axes.

    Every axis but the channels and z counts as time. If none is named Z, the last
    without a name is z, which tifffile calls Q or I.
    """
    roles = "".join(axes)
    if "Z" not in roles:
        roles = "Z".join(roles.replace("I", "Q").rsplit("Q", 1))
    places = np.zeros((2, prod(sizes)), int)
    for role, size, index in zip(roles, sizes, np.indices(sizes), strict=True):
        if role != "Z":
            row = int(role != "C")
            places[row] = places[row] * size + index.ravel()
    return places.T.tolist()


def _ome_places(first: TiffPage) -> dict[object, tuple[object, list[int]]]:
    """Return each page's OME image, and its channel and time, by the page's index.

    tifffile would open every file of a set for this, and fill in those that are absent.
    """
    places: dict[object, tuple[object, list[int]]] = {}
    with suppress(ElementTree.ParseError, KeyError, ValueError):
        root = ElementTree.fromstring(first.description)
        for pixels in root.iterfind(".//{*}Pixels"):
            axes = pixels.attrib["DimensionOrder"][:1:-1]
            sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in axes}
            sizes["C"] = max(sizes["C"] // first.samplesperpixel, 1)
            shape = list(sizes.values())
            in_order = _channels_and_times(axes, shape)
            for block in pixels.iterfind("{*}TiffData"):
                if _is_in_other_file(block, root, first.parent.filename):
                    continue
                corner = [int(block.get(f"First{axis}", 0)) for axis in axes]
                start = np.ravel_multi_index(corner, shape)
                count = block.get("PlaneCount", 1 if "IFD" in block.attrib else None)
                planes = in_order[start:][: int(count) if count else None]
                for index, place in enumerate(planes, int(block.get("IFD", 0))):
                    places[index] = pixels, place
    return places


def _is_in_other_file(
    block: ElementTree.Element, root: ElementTree.Element, filename: str
) -> bool:
    """Tell whether an OME ``TiffData`` element refers to another file of a set."""
    uuid = block.find("{*}UUID")
    if uuid is None or uuid.text == root.get("UUID"):
        return False
    return "UUID" in root.attrib or uuid.get("FileName") != filename


def _runs_in_order(tiff: TiffFile) -> list[TiffPageSeries]:
    """Return all the pages, in their order, grouped as the file's metadata says.

    Without metadata, tifffile groups like pages wherever they are, and takes smaller
    ones for the levels of a pyramid. Here each page then stands alone, as it does in
    OME-TIFF. tifffile also stops quietly where a file was cut short, so the last page
    must point to no other.
    """
    n_pages = len(tiff.pages)
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    if n_pages and (any(pointer) or not pointer):
        raise ValueError(f"It is cut short or damaged after page {n_pages}.")
    is_plain = all(series.kind in ("generic", "uniform") for series in tiff.series)
    if is_plain or tiff.pages.first.is_ome:
        pages = [tiff.pages.get(i, cache=True).aspage() for i in range(n_pages)]
        return [TiffPageSeries([page], parent=tiff, kind="generic") for page in pages]
    levels = [level for series in tiff.series for level in series.levels]
    return [level for level in levels if not level.keyframe.is_subifd]


def _open_run(series: TiffPageSeries, file: IO[bytes]) -> Contents:
    """Describe a run of like pages, after checking their size."""
    page = series.keyframe
    shape, n_frames, alpha = _frame_shape(series), count_frames(series), _alpha(series)
    check_pixels(shape[0] * shape[1])
    if not (needs_conversion(series) or page.compression in _OLD_COMPRESSIONS):
        frames = _decode(series, shape, alpha)
        return Contents(n_frames, shape, series.dtype, alpha, frames)
    if page.bitspersample > 8 or len(series) != n_frames:
        raise ValueError(
            f"Its {page.bitspersample}-bit {PHOTOMETRIC(page.photometric).name} values "
            "can't be converted to RGB exactly. Save it as grey or RGB."
        )
    n_colors = 3 if page.photometric in _NEITHER_GREY_NOR_RGB or shape[2] > 2 else 1
    frames = _convert(series, file)
    return Contents(n_frames, (*shape[:2], n_colors), series.dtype, None, frames)


def _frame_shape(series: TiffPageSeries) -> tuple[int, ...]:
    """Return (height, width, n_channels), by the axes that the metadata may name."""
    page = series.keyframe
    # tifffile writes an array with neither 3 nor 4 channels as one page for each row.
    is_array = series.kind == "shaped" and page.samplesperpixel == 1 and series.ndim > 2
    is_unnamed = is_array and series.axes.endswith("QYX")
    if is_array and series.axes[-3:-1] == "YX":
        return series.shape[-3:]
    if is_unnamed and ends_with_channels(series.shape[-3:]):
        return series.shape[-3:]
    return page.imagelength, page.imagewidth, page.samplesperpixel


def _alpha(series: TiffPageSeries) -> int | None:
    """Return the index of the first sample that is declared to be alpha."""
    extras = series.keyframe.extrasamples
    first_extra = series.keyframe.samplesperpixel - len(extras)
    for index, kind in enumerate(extras, first_extra):
        if kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return index
    return None


def needs_conversion(series: TiffPageSeries) -> bool:
    """Tell whether the stored numbers differ from the picture's grey or RGB values.

    Scans and faxes store white as zero. Deeper or signed values are measurements, which
    that convention only tells how to display.
    """
    page = series.keyframe
    is_scan = page.bitspersample <= 8 and page.sampleformat == SAMPLEFORMAT.UINT
    is_inverted = is_scan and page.photometric == PHOTOMETRIC.MINISWHITE
    return is_inverted or page.photometric in _NEITHER_GREY_NOR_RGB


def _decode(
    series: TiffPageSeries, shape: tuple[int, ...], alpha: int | None
) -> Iterator[Frame]:
    """Yield the stored values of each frame, with any channels last."""
    if series.keyframe.compression != COMPRESSION.NONE:
        import_module("imagecodecs")  # tifffile's error wouldn't say how to get it.
    # The axes are page, plane, depth, height, width and interleaved sample.
    for part in _decode_pages(series, prod(shape)):
        pages = part.reshape(-1, *series.keyframe.shaped)
        for values in np.moveaxis(pages, 1, -1).reshape(-1, *shape):
            yield Frame(values if shape[2] > 1 else values[..., 0], alpha)


def _decode_pages(series: TiffPageSeries, frame_size: int) -> Iterator[Array]:
    """Yield one page at a time, or all at once if it takes several to make a frame."""
    page = series.keyframe
    if page.size < frame_size or page.size == series.size:
        yield series.asarray()
    elif series.dataoffset is None:
        yield from (series.asarray(key=index) for index in range(len(series)))
    else:  # Beyond 4 GB, ImageJ stores such pages without their directories.
        file, dtype = page.parent.filehandle, page.parent.byteorder + series.dtype.char
        for offset in range(0, series.nbytes, page.nbytes):
            yield file.read_array(dtype, page.size, series.dataoffset + offset)


def _convert(series: TiffPageSeries, file: IO[bytes]) -> Iterator[Frame]:
    """Yield the picture that Pillow makes of each page, in its stored orientation."""
    image = Image.open(file)
    for index in [page.index for page in series if page is not None]:
        image.seek(index)
        undo = _UNDO_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        yield to_frame(image if undo is None else image.transpose(undo))
