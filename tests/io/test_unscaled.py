"""FITS and Netpbm files give their stored values."""

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_gsm import read_frames
from sklearn_gsm._io.files import open_image
from sklearn_gsm._io.images import read_channels


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "u4", "f4", "f8"])
def test_fits_gives_the_array_that_astropy_wrote(draw, tmp_path, dtype):
    values = draw(dtype)
    fits.writeto(tmp_path / "a.fits", values)
    assert_array_equal(read_frames(tmp_path / "a.fits")[0], values, strict=True)


def test_fits_gives_every_plane_of_every_image_and_no_table(draw, tmp_path):
    cube, last = draw("f4", (3, 20, 30)), draw("i2")
    table = fits.BinTableHDU.from_columns([fits.Column("x", "PE()", array=cube[0])])
    units = [fits.PrimaryHDU(), fits.ImageHDU(cube), table, fits.ImageHDU(last)]
    fits.HDUList(units).writeto(tmp_path / "a.fits")
    assert_array_equal(read_frames(tmp_path / "a.fits"), [*cube, last])


def test_fits_is_scaled_as_its_header_says_and_blank_pixels_are_nan(draw, tmp_path):
    path, stored = tmp_path / "a.fits", draw("i2")
    unit = fits.PrimaryHDU(stored)
    unit.header.update(BSCALE=0.25, BZERO=-7.5, BLANK=int(stored[2, 3]))
    unit.writeto(path)
    [frame] = read_frames(path)
    expected = np.where(stored == stored[2, 3], np.nan, 0.25 * stored - 7.5)
    assert_allclose(frame, expected)
    with pytest.raises(ValueError, match="NaN"):
        read_channels(path, "It")


def test_compressed_fits_gives_its_values(draw, tmp_path):
    values = draw("i2")
    fits.CompImageHDU(values).writeto(tmp_path / "a.fits")
    assert_array_equal(read_frames(tmp_path / "a.fits"), [values])


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("is_binary", [0, 1])
@pytest.mark.parametrize(("name", "shape"), [("a.pgm", (5, 6)), ("a.ppm", (5, 6, 3))])
def test_netpbm_gives_its_values(write, draw, dtype, is_binary, name, shape):
    values = draw(dtype, shape)
    path = write(name, [values], **{"pnm:binary": is_binary})
    assert_array_equal(read_frames(path)[0], values, strict=True)


def test_12_bit_netpbm_is_unscaled_and_several_images_are_refused(rng, tmp_path):
    frames = rng.integers(4096, size=(2, 5, 6)).astype(">u2")
    parts = [b"P5\n# A comment.\n6 5\n4095\n" + frame.tobytes() for frame in frames]
    (tmp_path / "a.pgm").write_bytes(parts[0])
    assert_array_equal(read_frames(tmp_path / "a.pgm"), frames[:1])
    (tmp_path / "b.pgm").write_bytes(b"".join(parts))
    with pytest.raises(OSError, match=r"b\.pgm.*several images"):
        read_frames(tmp_path / "b.pgm")


@pytest.mark.parametrize(
    "data", [b"P5 2 2 255 abcdP5 1 1 255 e", b"P2 2 1 255 1 2\nP2 2 1 255 3 4\n"]
)
def test_a_second_netpbm_image_of_any_size_is_not_dropped(tmp_path, data):
    (tmp_path / "a.pgm").write_bytes(data)
    with pytest.raises(OSError, match=r"a\.pgm"):
        read_frames(tmp_path / "a.pgm")


def test_a_pillow_image_of_a_fits_file_can_be_read_twice(draw, tmp_path):
    values = draw("u1")
    fits.writeto(tmp_path / "a.fits", values)
    with Image.open(tmp_path / "a.fits") as image:
        for _ in range(2):
            assert_array_equal(read_channels(image, "It"), [values])


@pytest.mark.parametrize(
    ("cards", "channels"),
    [({}, [0, 1, 2]), ({"BAYERPAT": "RGGB"}, [0, 1, 2]), ({"CTYPE3": "TIME"}, [0] * 3)],
)
def test_a_cube_of_three_planes_is_in_colour(draw, tmp_path, cards, channels):
    fits.writeto(tmp_path / "a.fits", draw("f4", (3, 20, 30)), fits.Header(cards))
    with open_image(tmp_path / "a.fits", "It") as contents:
        places = [(frame.channel, frame.mosaic) for frame in contents.frames]
    assert places == [(channel, 1) for channel in channels]
