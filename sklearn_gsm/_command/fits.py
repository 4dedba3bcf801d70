"""The writer of FITS files, which keeps every header and table."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
from astropy.io import fits

from .._io.frames import Frame
from .._io.unscaled import fits_images
from .._utils.types import Array
from .storage import Output, Storage, Writer

# FITS holds these types as their counterparts of the other sign, with an offset.
_OFFSET_TYPES = {
    "int8": ("uint8", -(2**7)),
    "uint16": ("int16", 2**15),
    "uint32": ("int32", 2**31),
}


class FitsWriter(Writer):
    """Replaces a file's one image, and adds a ``HISTORY`` card."""

    is_exact = False

    def __init__(self, data: bytes, frames: Sequence[Frame]) -> None:
        self.data = data
        with self._open() as units:
            image, *others = fits_images(units)
            header, dtype = image.header, np.dtype(image.data.dtype.type)
        if others:
            raise ValueError(
                f"It holds {1 + len(others)} images, and some may be masks or errors "
                "that mustn't be denoised. Save the picture in a file of its own."
            )
        blank = None if dtype.kind == "f" else header.get("BLANK")
        scaling = header.get("BSCALE", 1), header.get("BZERO", 0)
        self.storages = [Storage(dtype, None, blank, *scaling)] * len(frames)

    def with_type(self, storage: Storage, dtype: np.dtype) -> Storage:
        name, zero = _OFFSET_TYPES.get(dtype.name, (dtype.name, 0))
        blank = storage.no_data if storage.dtype == name else None
        return Storage(np.dtype(name), no_data=blank, zero=zero)

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        with self._open() as units:
            [image] = fits_images(units)
            index, header = units.index(image), image.header.copy()
            numbers, storage = image.data, outputs[0].storage
            if outputs[0].is_new:
                numbers = np.array([x.numbers for x in outputs]).reshape(image.shape)
            if isinstance(image, fits.CompImageHDU):
                image = units[index] = _compress(numbers, image)
            else:
                image.data = numbers
            _describe_values(image.header, header, storage)
            if outputs[0].is_new:
                _update_range(image.header, numbers, storage)
            image.header.add_history(record)
            # A compressed image has its sums in a header that Astropy hides.
            has_datasum = b"DATASUM =" in self.data
            checksum = b"CHECKSUM=" in self.data or (has_datasum and "datasum")
            units.writeto(file := BytesIO(), output_verify="ignore", checksum=checksum)
            return file.getvalue()

    def _open(self) -> fits.HDUList:
        return fits.open(BytesIO(self.data), do_not_scale_image_data=True)


def _compress(numbers: Array, source: fits.CompImageHDU) -> fits.CompImageHDU:
    """Compress the source's tiles without loss, which for floats only gzip can."""
    is_kept = numbers.dtype.kind != "f" and source.compression_type != "PLIO_1"
    return fits.CompImageHDU(
        numbers,
        source.header,
        compression_type=source.compression_type if is_kept else "GZIP_2",
        tile_shape=source.tile_shape,
        quantize_level=0,
        do_not_scale_image_data=True,
    )


def _describe_values(
    header: fits.Header, source: fits.Header, storage: Storage
) -> None:
    """Set the cards that give the numbers their meaning, which Astropy may drop."""
    for key, value, default in [
        ("BSCALE", storage.scale, 1),
        ("BZERO", storage.zero, 0),
        ("BLANK", storage.no_data, None),
    ]:
        if value == default and source.get(key) != value:
            header.remove(key, ignore_missing=True)
        elif header.get(key) != value:
            header[key] = value, source.comments[key] if key in source else ""


def _update_range(header: fits.Header, numbers: Array, storage: Storage) -> None:
    """Give the cards of the least and the greatest value, if any, the new values."""
    values = storage.zero + storage.scale * numbers[numbers != storage.no_data].astype(
        float
    )
    for key, extreme in [("DATAMIN", np.nanmin), ("DATAMAX", np.nanmax)]:
        if key in header:
            header[key] = extreme(values)
