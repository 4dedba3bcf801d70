"""Pillow images, and files in the formats that Pillow knows.

Pillow reads the header, and checks it against its limit on pixels. It holds colour in 8
bits and stretches other depths to fill its types, so imagecodecs decodes the values of
JPEG 2000, AVIF and 16-bit PNG.
"""

from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image, ImageMode

from .frames import Contents, Frame

# These hold palette indices, inks, padding or other coordinates of colour.
_MODES_TO_CONVERT = {"P", "PA", "CMYK", "YCbCr", "HSV", "LAB", "RGBX"}
_ALPHA_BY_MODE = {"LA": 1, "La": 1, "RGBA": 3, "RGBa": 3}
_CODECS = {"AVIF": "avif", "JPEG2000": "jpeg2k", "PNG": "png"}  # By Pillow's names.
# The formats' specifications fix these offsets in a file.
PNG_BIT_DEPTH, _PNG_COLOR_TYPE, _SGI_BYTES_PER_VALUE = 24, 25, 3
_PNG_GREY_WITH_ALPHA = 4  # At 16 bits, Pillow reports this colour type as RGBA.


def to_frame(image: Image.Image) -> Frame:
    """Return the grey or RGB values that a Pillow image shows, with any alpha."""
    mode = _picture_mode(image)
    values = np.asarray(image if mode == image.mode else image.convert(mode))
    return Frame(values, _ALPHA_BY_MODE.get(mode))


def count_frames(image: Image.Image) -> int:
    """Return the number of a Pillow image's frames that are pictures of their own.

    Photoshop's frames are the layers of one picture. Cameras append smaller previews
    and depth maps to a JPEG file, which Pillow then calls MPO.
    """
    n_frames = getattr(image, "n_frames", 1)
    if image.format == "MPO":
        position, sizes = image.tell(), []
        for index in range(n_frames):
            image.seek(index)
            sizes.append(image.size)
        image.seek(position)
        return n_frames if sizes[0] in sizes[1:] else 1
    return 1 if image.format == "PSD" else n_frames


def open_with_pillow(file: IO[bytes]) -> Contents:
    """Read the header of a file, and choose a decoder that keeps its values."""
    start = file.read(_PNG_COLOR_TYPE + 1)
    image = Image.open(file)
    mode, n_frames = _picture_mode(image), count_frames(image)
    is_deep_png = image.format == "PNG" and start[PNG_BIT_DEPTH] == 16
    is_deep_sgi = image.format == "SGI" and start[_SGI_BYTES_PER_VALUE] == 2
    if is_deep_sgi or (is_deep_png and n_frames > 1):
        raise ValueError(
            "The 16-bit values of SGI and of animated PNG would be cut to 8 bits. "
            "Convert it to TIFF."
        )
    if is_deep_png and start[_PNG_COLOR_TYPE] == _PNG_GREY_WITH_ALPHA:
        mode = "LA"
    description, alpha = ImageMode.getmode(mode), _ALPHA_BY_MODE.get(mode)
    shape = (image.height, image.width, len(description.bands))
    may_be_deep = is_deep_png or image.format in ("JPEG2000", "AVIF")
    if may_be_deep and image.mode not in _MODES_TO_CONVERT:
        frames = _decode_deep(
            file, _CODECS[str(image.format)], (n_frames, *shape), alpha
        )
    else:
        frames = _decode(image, n_frames)
    return Contents(n_frames, shape, np.dtype(description.typestr), alpha, frames)


def _picture_mode(image: Image.Image) -> str:
    """Return the image's own mode if that is grey or RGB, or else the one to get."""
    if image.mode not in _MODES_TO_CONVERT:
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def _decode(image: Image.Image, n_frames: int) -> Iterator[Frame]:
    """Yield the frames of a newly opened file."""
    yield to_frame(image)
    for index in range(1, n_frames):
        image.seek(index)
        yield to_frame(image)


def _decode_deep(
    file: IO[bytes], codec: str, shape: tuple[int, ...], alpha: int | None
) -> Iterator[Frame]:
    """Yield the frames that imagecodecs decodes, with the channels of the header.

    ``shape`` is (n_frames, height, width, n_channels). The alpha channel that
    imagecodecs makes of a PNG file's one transparent colour is dropped.
    """
    import imagecodecs

    file.seek(0)
    values = imagecodecs.imread(file.read(), codec=codec)
    *sizes, n_channels = shape
    for frame in values.reshape(*sizes, -1):
        yield Frame(frame[..., :n_channels] if n_channels > 1 else frame[..., 0], alpha)
