"""The writer of FITS files, which keeps every header and table."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np
from astropy.io import fits

from .._io.frames import Frame
from .._io.unscaled import fits_images
from .._utils.types import Array
from .storage import Output, Storage, Writer

_BLOCK = 2880  # Headers and data are padded to a multiple of this many bytes.
# FITS holds these types as their counterparts of the other sign, with an offset.
_OFFSET_TYPES = {
    "int8": ("uint8", -(2**7)),
    "uint16": ("int16", 2**15),
    "uint32": ("int32", 2**31),
}


class FitsWriter(Writer):
    """Replaces a file's one image, and adds a ``HISTORY`` card."""

    is_exact = False  # Reading applies BSCALE and BZERO to the numbers.

    def __init__(self, source: Path, frames: Sequence[Frame]) -> None:
        self._source = source
        with self._open() as units:
            image, *others = fits_images(units)
            header = image.header
            first_row = image.section[(0,) * (len(image.shape) - 1)]
            dtype = np.dtype(first_row.dtype.type)
        if others:
            raise ValueError(
                f"It holds {1 + len(others)} images, and some may be masks or errors "
                "that mustn't be denoised. Save the picture in a file of its own."
            )
        blank = None if dtype.kind == "f" else header.get("BLANK")
        scale, zero = header.get("BSCALE", 1), header.get("BZERO", 0)
        storage = Storage(dtype, no_data=blank, scale=scale, zero=zero)
        self.storages = [storage] * len(frames)

    def with_type(self, storage: Storage, dtype: np.dtype) -> Storage:
        name, zero = _OFFSET_TYPES.get(dtype.name, (dtype.name, 0))
        blank = storage.no_data if storage.dtype == name else None
        return Storage(np.dtype(name), no_data=blank, zero=zero)

    def write(
        self, outputs: Sequence[Output], record: str, fill: bool, path: Path
    ) -> None:
        """Copy the bytes of the other units, and put the new image between them."""
        with self._open() as units:
            [image] = fits_images(units)
            place, planes = image.fileinfo(), (x.numbers for x in outputs)
            if not any(x.is_new for x in outputs):
                # The stored numbers are copied, since scaling may have lost digits.
                planes = (image.section[*i, :, :] for i in np.ndindex(image.shape[:-2]))
            describe = partial(_describe, image.header, outputs, record)
            with self._source.open("rb") as source, path.open("wb") as file:
                file.write(source.read(place["hdrLoc"]))  # The header begins there.
                header = fits.Header.fromfile(source)
                if isinstance(image, fits.CompImageHDU):
                    file.write(_compress(planes, image, header, describe))
                else:
                    header["BITPIX"] = fits.DTYPE2BITPIX[outputs[0].storage.dtype.name]
                    describe(header)
                    _write_image(file, header, planes)
                source.seek(place["datLoc"] + place["datSpan"])
                shutil.copyfileobj(source, file)

    def _open(self) -> fits.HDUList:
        return fits.open(self._source, memmap=False, do_not_scale_image_data=True)


def _write_image(file: IO[bytes], header: fits.Header, planes: Iterable[Array]) -> None:
    """Write a plain image one plane at a time, and renew any sums in its header."""
    start, data_sum = file.tell(), 0
    size = file.write(header.tostring().encode())
    for numbers in planes:
        data = numbers.astype(numbers.dtype.newbyteorder(">")).tobytes()
        # A plane may begin within a word, whose earlier bytes are already counted.
        data_sum = _checksum(bytes(size % 4) + data, data_sum)
        size += file.write(data)
    file.write(bytes(-size % _BLOCK))
    if "DATASUM" in header:
        header["DATASUM"] = str(data_sum)
    if "CHECKSUM" in header:
        header["CHECKSUM"] = "0" * 16
        header["CHECKSUM"] = _as_text(_checksum(header.tostring().encode(), data_sum))
    file.seek(start)
    file.write(header.tostring().encode())
    file.seek(0, os.SEEK_END)


def _checksum(data: bytes, earlier: int) -> int:
    """Add 32-bit words in ones' complement. Astropy would need all the data at once."""
    words = np.frombuffer(data + bytes(-len(data) % 4), ">u4")
    total = earlier + int(words.sum(dtype=np.uint64))
    while total >> 32:  # What is carried out at the top comes in at the bottom.
        total = sum(divmod(total, 2**32))
    return total


def _as_text(checksum: int) -> str:
    """Return the letters and digits that cancel a checksum, by the FITS standard.

    Each byte of its complement is spread over four characters, whose sum is kept while
    pairs of them move away from punctuation. The text is then rotated by one place,
    since a card's value begins at the last byte of a word.
    """
    columns = []
    for byte in (2**32 - 1 - checksum).to_bytes(4):
        codes = [ord("0") + byte // 4 + part for part in (byte % 4, 0, 0, 0)]
        for i in 0, 2:
            while not bytes(codes[i : i + 2]).isalnum():
                codes[i : i + 2] = codes[i] + 1, codes[i + 1] - 1
        columns.append(codes)
    return bytes(np.roll(np.transpose(columns).ravel(), 1).tolist()).decode()


def _compress(
    planes: Iterable[Array],
    source: fits.CompImageHDU,
    stored: fits.Header,
    describe: Callable[[fits.Header], None],
) -> bytes:
    """Compress the source's tiles without loss, which for floats only gzip can.

    Astropy needs all of the image in memory for that. ``stored`` is the header of the
    table of tiles, which has the sums.
    """
    numbers = np.array(list(planes)).reshape(source.shape)
    is_kept = numbers.dtype.kind != "f" and source.compression_type != "PLIO_1"
    image = fits.CompImageHDU(
        numbers,
        source.header,
        compression_type=source.compression_type if is_kept else "GZIP_2",
        tile_shape=source.tile_shape,
        quantize_level=0,
        do_not_scale_image_data=True,
    )
    describe(image.header)
    sums: bool | str = "CHECKSUM" in stored
    if not sums and "DATASUM" in stored:
        sums = "datasum"
    units = fits.HDUList([fits.PrimaryHDU(), image])
    units.writeto(file := BytesIO(), output_verify="ignore", checksum=sums)
    return file.getvalue()[_BLOCK:]  # The empty primary unit is left out.


def _describe(
    source: fits.Header, outputs: Sequence[Output], record: str, header: fits.Header
) -> None:
    """Set the cards that give the numbers their meaning, their range and the record.

    A card that would hold its default is left out, unless the ``source`` has it so.
    """
    storage = outputs[0].storage
    for key, value, default in [
        ("BSCALE", storage.scale, 1),
        ("BZERO", storage.zero, 0),
        ("BLANK", storage.no_data, None),
    ]:
        if value == default and source.get(key) != value:
            header.remove(key, ignore_missing=True)
        elif header.get(key) != value:
            header[key] = value, source.comments[key] if key in source else ""
    if {"DATAMIN", "DATAMAX"} & set(header) and any(x.is_new for x in outputs):
        ends = np.concatenate([_ends(output) for output in outputs])
        for key, value in [("DATAMIN", ends.min()), ("DATAMAX", ends.max())]:
            if key in header:
                header[key] = value
    header.add_history(record)


def _ends(output: Output) -> Array:
    """Return the least and the greatest value of a frame, or none if it has no data."""
    numbers, storage, _ = output
    valid = numbers[(numbers != storage.no_data) & ~np.isnan(numbers)]
    ends = np.array([valid.min(), valid.max()] if valid.size else [], float)
    return storage.zero + storage.scale * ends
