"""What holds for files of every format: paths, rotation, headers and limits."""

import os
import struct
import subprocess
import sys
from pathlib import PurePath

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

from sklearn_gsm import WaveletNeighborhoods, read_frames
from sklearn_gsm._io.images import describe


def test_every_kind_of_path_opens(write, draw, tmp_path, monkeypatch):
    values = draw("u1")
    path = write("é.png", [values])
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    [entry] = os.scandir(tmp_path)
    model = WaveletNeighborhoods("haar", neighborhood="center").fit([values])
    for source in (entry, PurePath(path), "~/é.png"):
        assert_array_equal(read_frames(source), [values])
        assert_array_equal(model.transform([source]), model.transform([values]))


def test_a_string_like_a_url_is_a_missing_file(write, draw):
    url = write("a.png", [draw("u1")]).as_uri()
    with pytest.raises(OSError, match=r"file:///.*can't be read"):
        read_frames(url)


def test_the_format_is_told_by_the_contents(write, draw, tmp_path):
    values = draw("i2")
    path = write("a.tif", [values]).rename(tmp_path / "a.jpg")
    assert_array_equal(read_frames(path), [values])


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("file", ["RGB.jpg", "RGB.png", "RGB.tif", "P.tif"])
def test_a_rotation_tag_is_never_applied(draw, tmp_path, file, orientation):
    image = Image.fromarray(draw("u1", (20, 30, 3))).convert(file.split(".")[0])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / f"tagged{file}", exif=exif)
    image.save(tmp_path / file)
    with Image.open(tmp_path / file) as untagged:
        expected = np.asarray(untagged.convert("RGB"))
    assert_array_equal(read_frames(tmp_path / f"tagged{file}"), [expected])
    assert describe(tmp_path / f"tagged{file}", "It").shape == (20, 30)


def test_each_array_of_an_archive_is_a_frame(draw, tmp_path):
    frames = draw("u2", (12, 20, 30))
    np.savez(tmp_path / "a.npz", *frames)
    assert_array_equal(read_frames(tmp_path / "a.npz"), frames, strict=True)


def write_dicom(path, frames, *others):
    """Write 16-bit grey frames by hand, behind a preamble that imitates TIFF."""

    def element(number, kind, value, group=0x28):
        value = struct.pack("<H", value) if kind == b"US" else value
        return struct.pack("<HH2sH", group, number, kind, len(value)) + value

    n_frames, height, width = frames.shape
    sizes = {0x10: height, 0x11: width, 0x100: 16, 0x101: 16, 0x103: 0}
    parts = [
        b"II*\0".ljust(128, b"\0") + b"DICM",
        element(0x10, b"UI", b"1.2.840.10008.1.2.1\0", group=2),
        element(0x2, b"US", 1),
        element(0x4, b"CS", b"MONOCHROME2 "),
        element(0x8, b"IS", b"%2d" % n_frames),
        *(element(number, b"US", size) for number, size in sizes.items()),
        *(element(*other) for other in others),
        struct.pack("<HH2sHI", 0x7FE0, 0x10, b"OW", 0, frames.nbytes),
        frames.astype("<u2").tobytes(),
    ]
    path.write_bytes(b"".join(parts))
    return path


def test_a_dicom_file_gives_its_own_frames_in_its_units(draw, tmp_path):
    frames, rescale = (
        draw("u2", (3, 20, 30)),
        [(0x1052, b"DS", b"-8"), (0x1053, b"DS", b"2 ")],
    )
    single = write_dicom(tmp_path / "0.dcm", frames[:1])
    scaled = write_dicom(tmp_path / "1.dcm", frames, *rescale)
    assert_array_equal(read_frames(single), frames[:1], strict=True)
    assert_array_equal(read_frames(scaled), 2.0 * frames - 8)


def test_without_the_extra_a_png_opens_and_other_files_name_it(write, draw, tmp_path):
    paths = [write(f"a.{x}", [draw("u2")]) for x in ("tif", "fits", "png", "pgm")]
    paths.append(write_dicom(tmp_path / "a.dcm", draw("u2", (1, 20, 30))))
    script = """
import sys
for name in "astropy imagecodecs netpbmfile pydicom tifffile".split():
    sys.modules[name] = None
from sklearn_gsm import read_frames
import sklearn_gsm._command.main
for path in sys.argv[1:]:
    try:
        print(read_frames(path)[0].shape)
    except ImportError as error:
        print(error)
"""
    paths.append(write("b.png", [draw("u1")]))
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    *errors, shape = output.splitlines()
    assert shape == "(20, 30)"
    for path, error in zip(paths[:-1], errors, strict=True):
        assert path.name in error
        assert error.endswith('pip install "sklearn-gsm[formats]"')


def test_the_header_is_read_without_the_pixels(crops, tmp_path):
    path = tmp_path / "cut.png"
    Image.fromarray(crops[1]).save(path)
    path.write_bytes(path.read_bytes()[:200])
    assert describe(path, "It") == ((33, 47), 1, np.float64)


@pytest.mark.parametrize("contents", [b"", b"This is no picture."])
def test_a_file_of_no_format_is_refused_by_name(tmp_path, contents):
    (tmp_path / "a.png").write_bytes(contents)
    with pytest.raises(OSError, match=r"a\.png can't be read: It is damaged"):
        read_frames(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["fits", "jp2", "pgm", "png", "tif"])
def test_a_cut_file_is_refused_by_name(write, draw, suffix):
    path = write(f"cut.{suffix}", [draw("u2", (64, 64))])
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(OSError, match=rf"cut\.{suffix} can't be read"):
        read_frames(path)


@pytest.mark.parametrize("suffix", ["fits", "jp2", "pgm", "png", "tif"])
def test_pillows_limit_on_pixels_holds_for_all(write, draw, monkeypatch, suffix):
    path = write(f"a.{suffix}", [draw("u2", (64, 64))])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2000)
    with pytest.raises(OSError, match=r"limit of 4,?000"):
        read_frames(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert np.shape(read_frames(path)) == (1, 64, 64)
