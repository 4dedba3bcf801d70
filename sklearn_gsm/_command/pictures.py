"""Writers of the formats that hold one picture, such as PNG and JPEG.

Pillow encodes the pixels, but imagecodecs those of JPEG 2000 and of 16-bit PNG. Where a
format is a list of blocks, the source's other blocks are put around them. A palette
can't hold new colours, so a file with one is written as the RGB that it was read as.
"""

import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from PIL import Image, PngImagePlugin

from .._io.frames import Frame
from .._io.pillow import PNG_BIT_DEPTH
from .._utils.types import Array
from .storage import Output, Storage, Writer

# The formats that Pillow writes whole, and how it is told to lose little or nothing.
_PILLOW_OPTIONS: dict[str | None, dict[str, Any]] = {
    **{name: {} for name in ("BMP", "DIB", "PCX", "PPM", "QOI", "SGI", "TGA")},
    "AVIF": {"quality": 100, "subsampling": "4:4:4"},
    "WEBP": {"lossless": True, "exact": True},
}
# A quality of 95 can undo over 1 dB of the denoising, and 100 gains little over this.
_JPEG_OPTIONS = {"quality": 99, "subsampling": "4:4:4"}
# These segments describe the old coding of colours, and pictures that were appended.
_STALE_IN_JPEG = (b"Adobe", b"MPF\0")
# These chunks hold or index the old pixels. The second list belongs to a palette.
_STALE_IN_PNG = b"IHDR IDAT IEND iDOT dSIG acTL fcTL fdAT".split()
_STALE_WITH_PALETTE = b"PLTE tRNS bKGD hIST sBIT".split()
_EMPTY_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999'
    b'/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta>'
)
# These boxes name a JP2 file's colour space. The decoder turns sYCC into sRGB.
_SYCC, _SRGB = b"colr\1\0\0\0\0\0\x12", b"colr\1\0\0\0\0\0\x10"
# The specifications fix the lengths of a PNG file's signature and of its header with
# it, and how far a JPEG 2000 codestream's first depth is from its opening markers.
_PNG_SIGNATURE_SIZE, _PNG_HEADER_SIZE = 8, 33
_JPEG2000_MARKERS, _JPEG2000_DEPTH = b"\xff\x4f\xff\x51", 42


class PillowWriter(Writer):
    """Hands Pillow all the metadata that it found. The record goes into XMP."""

    def __init__(self, data: bytes, frames: Sequence[Frame]) -> None:
        super().__init__(data, frames)
        self.image = Image.open(BytesIO(data))
        name, dtype = self.image.format, self.storages[0].dtype
        self.is_exact = name not in ("AVIF", "JPEG", "MPO")
        if len(frames) > 1:
            raise ValueError(
                f"Several frames can't be written as {name}. Save them as a TIFF stack."
            )
        if self.image.mode == "CMYK":
            raise ValueError("Its inks can't be recovered from RGB. Save it as RGB.")
        if name == "AVIF" and dtype != np.uint8:
            raise ValueError(
                "AVIF can't be written at over 8 bits. Convert it to TIFF."
            )

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        name, found = self.image.format, {str(k): v for k, v in self.image.info.items()}
        xmp = _add_history(found.get("xmp", b""), record)
        options = found | _PILLOW_OPTIONS[name] | {"xmp": xmp}
        if (name, self.image.mode) == ("AVIF", "L"):
            options["subsampling"] = "4:0:0"  # This is how AVIF stores grey.
        new = _save(outputs[0].numbers, str(name), **options)
        # Pillow neither reads nor takes AVIF's colour primaries and transfer function.
        colors = re.compile(rb"colrnclx....", re.DOTALL)
        if name == "AVIF" and (source := colors.search(self.data)):
            return colors.sub(lambda _: source[0], new, 1)
        return new


class JpegWriter(PillowWriter):
    """Copies the segments of metadata, and adds a comment."""

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        data = self.data
        if outputs[0].is_new:
            segments = (
                _jpeg_segment(0xFE if name == "COM" else 0xE0 + int(name[3:]), body)
                for name, body in getattr(self.image, "applist", [])
                if not body.startswith(_STALE_IN_JPEG)
            )
            new = _save(outputs[0].numbers, "JPEG", **_JPEG_OPTIONS)
            data = new[:2] + b"".join(segments) + new[_end_of_first_segment(new) :]
        return _add_comment(data, _jpeg_segment(0xFE, record.encode()))


class Jpeg2000Writer(PillowWriter):
    """Replaces the codestream by a lossless one of the same depth, with a comment."""

    def __init__(self, data: bytes, frames: Sequence[Frame]) -> None:
        super().__init__(data, frames)
        self._start = data.index(_JPEG2000_MARKERS)
        is_signed, last_bit = divmod(data[self._start + _JPEG2000_DEPTH], 128)
        if is_signed:
            raise ValueError("Signed JPEG 2000 can't be written. Convert it to TIFF.")
        self._depth = last_bit + 1
        self.storages = [Storage(frames[0].values.dtype, 2**self._depth - 1)]

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        import imagecodecs

        options: dict[str, Any] = {"bitspersample": self._depth, "codecformat": "j2k"}
        new = imagecodecs.jpeg2k_encode(outputs[0].numbers, reversible=True, **options)
        # The comment's first two bytes say that it is text.
        new = _add_comment(bytes(new), _jpeg_segment(0x64, b"\0\1" + record.encode()))
        if not self._start:
            return new
        return b"".join(
            (8 + len(new)).to_bytes(4) + b"jp2c" + new if box[4:8] == b"jp2c" else box
            for box in _boxes(self.data.replace(_SYCC, _SRGB, 1))
        )


class PngWriter(PillowWriter):
    """Copies the chunks of metadata, and adds a text named ``Software``."""

    def __init__(self, data: bytes, frames: Sequence[Frame]) -> None:
        super().__init__(data, frames)
        if self.image.mode != "P" and "transparency" in self.image.info:
            raise ValueError(
                "It marks one colour as transparent, and denoising would change which "
                "pixels have that colour. Save it with an alpha channel."
            )
        if self.image.mode == "L" and data[PNG_BIT_DEPTH] < 8:
            raise ValueError("Grey of 2 or 4 bits can't be written. Save it with 8.")

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        [(numbers, storage, is_new)], new, kept = outputs, self.data, []
        if is_new and storage.dtype == np.uint16:
            import imagecodecs

            new = bytes(imagecodecs.png_encode(np.ascontiguousarray(numbers)))
        elif is_new:
            new = _save(numbers, "PNG")
        if is_new:
            stale = _STALE_IN_PNG + _STALE_WITH_PALETTE * (self.image.mode == "P")
            kept = [x for x in _png_chunks(self.data) if x[4:8] not in stale]
        text = BytesIO()
        PngImagePlugin.putchunk(text, b"tEXt", b"Software\0" + record.encode())
        header, pixels = new[:_PNG_HEADER_SIZE], new[_PNG_HEADER_SIZE:]
        return b"".join([header, text.getvalue(), *kept, pixels])


class NetpbmWriter(Writer):
    """Keeps the header of a PGM or PPM file, and adds a comment to it."""

    def __init__(self, data: bytes, frames: Sequence[Frame]) -> None:
        import netpbmfile

        with netpbmfile.NetpbmFile(BytesIO(data)) as netpbm:
            self.data = data[: netpbm.dataoffset]
            self.storages = [Storage(frames[0].values.dtype, netpbm.maxval)]

    def encode(self, outputs: Sequence[Output], record: str, fill: bool) -> bytes:
        numbers, kind = outputs[0].numbers, self.data[:2]
        header = kind + f"\n# {record}\n".encode() + self.data[2:].lstrip()
        if kind in (b"P5", b"P6"):
            return header + numbers.astype(numbers.dtype.newbyteorder(">")).tobytes()
        return header + "".join(f"{x}\n" for x in numbers.flat).encode()


# The keys are the names that ``file_format`` gives.
PICTURE_WRITERS: dict[str | None, type[Writer]] = {
    **dict.fromkeys(_PILLOW_OPTIONS, PillowWriter),
    "JPEG": JpegWriter,
    "JPEG2000": Jpeg2000Writer,
    "MPO": JpegWriter,
    "NETPBM": NetpbmWriter,
    "PNG": PngWriter,
}


def _save(numbers: Array, name: str, **options: object) -> bytes:
    Image.fromarray(numbers).save(file := BytesIO(), name, **options)
    return file.getvalue()


def _add_history(xmp: bytes, record: str) -> bytes:
    """Add a description to XMP metadata, or to an empty packet if there is none."""
    description = (
        '<rdf:Description rdf:about="" xmlns:photoshop="http://ns.adobe.com/photoshop'
        f'/1.0/" photoshop:History={quoteattr(record)}/></rdf:RDF>'
    )
    return (xmp or _EMPTY_XMP).replace(b"</rdf:RDF>", description.encode(), 1)


def _jpeg_segment(marker: int, body: bytes) -> bytes:
    """Return a segment of JPEG or JPEG 2000: its marker, its length and its body."""
    return bytes([0xFF, marker]) + (2 + len(body)).to_bytes(2) + body


def _end_of_first_segment(data: bytes) -> int:
    """Return where the segment ends that follows the two bytes of a signature."""
    return 4 + int.from_bytes(data[4:6])


def _add_comment(data: bytes, comment: bytes) -> bytes:
    """Insert a segment after the first, whose place the specifications fix."""
    place = _end_of_first_segment(data)
    return data[:place] + comment + data[place:]


def _boxes(data: bytes) -> Iterator[bytes]:
    """Yield the boxes of a JP2 file: four bytes each of length and name, and a body.

    A length of 1 is followed by a longer one, and 0 stands for the rest of the file.
    """
    while data:
        length = int.from_bytes(data[:4]) or len(data)
        length = max(int.from_bytes(data[8:16]), 16) if length == 1 else length
        box, data = data[:length], data[length:]
        yield box


def _png_chunks(data: bytes) -> Iterator[bytes]:
    """Yield each chunk: four bytes each of length and name, the body and a checksum."""
    start = _PNG_SIGNATURE_SIZE
    while start < len(data) and data[start + 4 : start + 8] != b"IEND":
        stop = start + 12 + int.from_bytes(data[start : start + 4])
        yield data[start:stop]
        start = stop
