"""FITS and Netpbm, whose values Pillow would alter, and DICOM and ``.npz`` files."""

from collections.abc import Iterator
from itertools import chain, count
from math import isqrt, prod
from typing import IO, TYPE_CHECKING
from zipfile import is_zipfile

import numpy as np

from .._utils.types import Array
from .frames import Contents, Frame, check_pixels

if TYPE_CHECKING:
    from astropy.io.fits import HDUList, ImageHDU


def open_netpbm(file: IO[bytes]) -> Contents:
    """Read a PGM or PPM file, whatever its maximum value."""
    import netpbmfile

    with netpbmfile.NetpbmFile(file) as netpbm:
        values = netpbm.asarray()
        n_values = netpbm.height * netpbm.width * netpbm.depth
        is_binary = netpbm.magicnumber in ("P5", "P6")
        file.seek(netpbm.dataoffset + n_values * values.itemsize)
        if values.size > n_values or (is_binary and file.read().strip()):
            raise ValueError("It holds several images. Save them as a TIFF stack.")
    return Contents.from_frames([Frame(values.astype(values.dtype.type))])


def open_npz(file: IO[bytes]) -> Contents:
    """Read each array of a NumPy archive as a frame."""
    if not is_zipfile(file):
        raise ValueError("It is damaged, or isn't in any format that can be read.")
    file.seek(0)
    arrays = [x for x in np.load(file).values() if isinstance(x, np.ndarray)]
    return Contents.from_frames(list(map(Frame.from_array, arrays)))


def open_dicom(file: IO[bytes]) -> Contents:
    """Read the frames of a DICOM file, in its units, such as Hounsfield's for CT."""
    from pydicom import dcmread, pixels

    dataset = dcmread(file)
    check_pixels(dataset.Rows * dataset.Columns)
    is_indexed = dataset.PhotometricInterpretation == "PALETTE COLOR"
    convert = pixels.apply_color_lut if is_indexed else pixels.apply_modality_lut
    arrays = (convert(stored, dataset) for stored in pixels.iter_pixels(dataset))
    frames = (Frame(values.astype(values.dtype.type)) for values in arrays)
    return Contents.from_stream(frames, int(dataset.get("NumberOfFrames") or 1))


def open_fits(file: IO[bytes]) -> Contents:
    """Read every plane of every image in a FITS file, with row 0 first."""
    from astropy.io import fits

    # The units stay open, since Astropy would close a file that belongs to the caller.
    images = fits_images(fits.open(file, memmap=False))
    frames = chain.from_iterable(map(_fits_frames, images, count()))
    return Contents.from_stream(frames, sum(prod(x.shape[:-2]) for x in images))


def fits_images(units: "HDUList") -> list["ImageHDU"]:
    """Return the units of a FITS file that hold an image or a cube."""
    return [x for x in units if x.is_image and len(x.shape) > 1 and all(x.shape)]


def _fits_frames(image: "ImageHDU", series: int) -> Iterator[Frame]:
    """Yield the planes of one image, with NaN at its ``BLANK`` pixels.

    By the cameras' convention, a cube of three planes on an unnamed axis is in colour.
    Of the other axes, the innermost is z, and the rest count as time.
    """
    *others, height, width = image.shape
    check_pixels(height * width)
    header, blank = image.header, None

    def planes() -> Iterator[Array]:
        for index in np.ndindex(*others):
            plane = image.section[*index, :, :]
            yield plane.astype(plane.dtype.type)

    if header["BITPIX"] > 0 and isinstance(header.get("BLANK"), int):
        # Astropy overlooks BLANK among unsigned integers.
        value = header["BLANK"] * header.get("BSCALE", 1) + header.get("BZERO", 0)
        blank = value if any((plane == value).any() for plane in planes()) else None
    is_color = others[-1:] == [3] and header.get("CTYPE3", "") in ("", "RGB")
    n_channels = others[-1] if is_color or header.get("CTYPE3") == "STOKES" else 1
    sides = [n for n in (others[:-1] if n_channels > 1 else others) if n > 1]
    n_per_time = n_channels * prod(sides[-1:])
    # Programs leave the pattern in the header when they interpolate the colours.
    pattern = "" if is_color else str(header.get("BAYERPAT", ""))
    is_mosaic = set(pattern.upper()) <= set("RGBCMY") and len(pattern) > 3
    period = isqrt(len(pattern)) if is_mosaic else 1
    for index, plane in enumerate(planes()):
        if blank is not None:
            plane = np.where(plane == blank, np.float32("nan"), plane)
        time = index // n_per_time
        yield Frame(plane, None, index % n_channels, series, period, time=time)
