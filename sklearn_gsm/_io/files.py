"""``open_image``, the one call that turns any image into its header and its frames.

Every frame is given, with its stored values and in its stored order of rows: nothing is
rescaled, and no rotation tag is applied. A file that can't be read so is an error. The
format is told by the file's contents, and each goes to a reader that is exact for it:

- TIFF goes to tifffile, in ``tiff``.
- FITS goes to Astropy, Netpbm to netpbmfile, DICOM to pydicom and ``.npz`` to NumPy,
  all in ``unscaled``.
- The other formats that Pillow knows go to ``pillow``.

The extra ``formats`` has the libraries besides Pillow and NumPy. Each is imported when
a file needs it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

from .._utils.types import ImageLike
from .._utils.validation import fits_in_memory
from .frames import Contents, Frame
from .pillow import count_frames, open_with_pillow, to_frame
from .unscaled import open_dicom, open_fits, open_netpbm, open_npz

# Pillow can cut or rescale the values of these formats when it loads them.
_DEEP_FORMATS = {"AVIF", "FITS", "JPEG2000", "PNG", "PPM", "SGI", "TIFF"}
# Netpbm's bitmaps and floats have no maximum to rescale by, and are left to Pillow.
_NETPBM_TYPES = {"image/x-portable-graymap", "image/x-portable-pixmap"}
# They give the byte order, and then the version: classic or BigTIFF.
_TIFF_SIGNATURES = {b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"}
_DICOM_PREAMBLE = 128  # These first bytes are free, and often imitate a TIFF header.


@contextmanager
def open_image(
    image: ImageLike | Contents, name: str, streams: bool = False
) -> Iterator[Contents]:
    """Give a ``with`` block the contents of a file, a Pillow image or an array.

    A Pillow image that hasn't been loaded yet is read from its file, if loading might
    alter its values. ``name`` is how errors refer to the image. A file's frames must
    fit in memory together, unless the caller ``streams`` them and keeps only a few.
    """
    if isinstance(image, Contents):
        yield image
    elif isinstance(image, str | os.PathLike):
        path = os.path.expanduser(os.fsdecode(image))
        with _naming_errors(name), open(path, "rb") as file:
            yield _read_header(file) if streams else _open_file(file)
    elif not isinstance(image, Image.Image):
        values = image if isinstance(image, np.ma.MaskedArray) else np.asarray(image)
        yield Contents.from_frames([Frame.from_array(values)])
    elif count_frames(image) > 1:
        raise ValueError(
            f"{name} is a Pillow image with several frames. For all of them, pass "
            "sklearn_gsm.read_frames(path). For the current one, pass image.copy()."
        )
    else:
        unloaded_file = getattr(image, "fp", None)
        with _naming_errors(name):
            if unloaded_file and image.format in _DEEP_FORMATS:
                yield _open_file(unloaded_file)
            else:
                yield Contents.from_frames([to_frame(image)])


def _open_file(file: IO[bytes]) -> Contents:
    """Read a file's header, and refuse frames that together wouldn't fit in memory."""
    contents = _read_header(file)
    n_bytes = contents.n_frames * prod(contents.shape) * contents.dtype.itemsize
    if not fits_in_memory(n_bytes):
        raise ValueError(
            f"Its pixels need {n_bytes / 2**30:,.1f} GiB, more than this machine can "
            "hold. Divide it into smaller files."
        )
    return contents


def file_format(file: IO[bytes]) -> str | None:
    """Name a file's format by its contents: as Pillow does, or DICOM or NETPBM."""
    file.seek(0)
    start = file.read(_DICOM_PREAMBLE + 4)
    if start[_DICOM_PREAMBLE:] == b"DICM":
        return "DICOM"
    if start[:4] in _TIFF_SIGNATURES:
        return "TIFF"
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        return None
    return "NETPBM" if image.get_format_mimetype() in _NETPBM_TYPES else image.format


def _read_header(file: IO[bytes]) -> Contents:
    """Hand a file to the reader of its format."""
    name = file_format(file)
    file.seek(0)
    if name == "TIFF":
        from .tiff import open_tiff

        return open_tiff(file)
    readers = {
        "DICOM": open_dicom,
        "FITS": open_fits,
        "NETPBM": open_netpbm,
        None: open_npz,
    }
    return readers.get(name, open_with_pillow)(file)


@contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    """Raise any error again with the image's name, as an ``OSError``.

    A ``FileNotFoundError`` keeps its type, and so does the lack of a library.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name} can't be read without {error.name}. Install the readers of all "
            'formats with: pip install "sklearn-gsm[formats]"',
            name=error.name,
        ) from error
    except Exception as error:
        error_type = type(error) if isinstance(error, FileNotFoundError) else OSError
        raise error_type(f"{name} can't be read: {error}") from error
