"""A TIFF file gives its stored values, in every layout."""

import struct

import numpy as np
import OpenImageIO as oiio
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_gsm import read_frames
from sklearn_gsm._io.files import open_image
from sklearn_gsm._io.images import describe, read_channels


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])
@pytest.mark.parametrize("layout", ["contig", "separate"])
@pytest.mark.parametrize("n_channels", [1, 3, 7])
def test_any_type_gives_its_values(write, draw, dtype, layout, n_channels):
    values = draw(dtype, (20, 30, n_channels)).squeeze()
    path = write("a.tif", [values], planarconfig=layout, compression="lzw")
    assert_array_equal(read_frames(path)[0], values, strict=True)
    assert describe(path, "It")[:2] == ((20, 30), n_channels)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_big_endian_compressed_values_are_not_swapped(draw, tmp_path, dtype):
    """OpenImageIO can't write these, so it confirms what tifffile wrote."""
    path, values = tmp_path / "a.tif", draw(dtype)
    tifffile.imwrite(path, values, byteorder=">", compression="zlib", predictor=True)
    confirmed = oiio.ImageInput.open(str(path)).read_image(oiio.UNKNOWN)
    assert_array_equal(confirmed[..., 0], values)
    assert_array_equal(read_frames(path), [values])


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3)])
def test_packed_values_are_not_stretched(write, rng, bits, shape):
    values = rng.integers(2**bits, size=shape, dtype=np.uint16)
    # OpenImageIO takes 16 bits, and packs the leading ones.
    stretched = values << (16 - bits) | values >> (2 * bits - 16)
    path = write("a.tif", [stretched], **{"oiio:BitsPerSample": bits})
    assert_array_equal(read_frames(path), [values])


@pytest.mark.parametrize("compression", ["zstd", "lzma", "packbits", "group4"])
def test_the_compressions_of_pillow_open(rng, tmp_path, compression):
    values = rng.random((20, 30)) < 0.5
    Image.fromarray(values).save(tmp_path / "a.tif", compression=compression)
    assert_array_equal(read_frames(tmp_path / "a.tif"), [values])


def test_white_as_zero_gives_the_picture(draw, tmp_path):
    values = draw("u1")
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="miniswhite")
    assert_array_equal(read_frames(tmp_path / "a.tif"), [255 - values])


def test_every_page_is_a_frame_in_any_size(write, draw):
    frames = [draw("u2"), draw("u2"), draw("u2", (10, 15)), draw("u1", (5, 6, 3))]
    for read, frame in zip(read_frames(write("a.tif", frames)), frames, strict=True):
        assert_array_equal(read, frame)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "truncate": True},
        {"ome": True, "photometric": "minisblack"},
        {"volumetric": True, "tile": (2, 16, 16), "photometric": "minisblack"},
    ],
    ids=["one page of a large ImageJ stack", "OME", "volume"],
)
def test_a_stack_gives_all_its_frames(draw, tmp_path, options):
    stack = draw("u2", (5, 20, 30))
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    assert_array_equal(read_frames(tmp_path / "a.tif"), stack)


@pytest.mark.parametrize("n_channels", [2, 7])
def test_an_array_that_tifffile_saved_by_rows_is_one_image(draw, tmp_path, n_channels):
    values = draw("u2", (20, 30, n_channels))
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert_array_equal(read_frames(tmp_path / "a.tif"), [values])


def test_a_thumbnail_is_no_frame(draw, tmp_path):
    values = draw("u1")
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(values[::5, ::5], subfiletype=1, metadata=None)
        file.write(values, metadata=None)
    assert_array_equal(read_frames(tmp_path / "a.tif"), [values])


@pytest.mark.parametrize(
    ("extras", "kept"),
    [([0], [0, 1, 2, 3]), ([1], [0, 1, 2]), ([2], [0, 1, 2]), ([2, 0], [0, 1, 2, 4])],
)
def test_the_header_says_which_channel_is_alpha(draw, tmp_path, extras, kept):
    path, values = tmp_path / "a.tif", draw("u1", (20, 30, 3 + len(extras)))
    values[..., -1] = 255  # In an array, this would be taken for alpha.
    tifffile.imwrite(path, values, photometric="rgb", extrasamples=extras)
    assert_array_equal(read_channels(path, "It"), np.moveaxis(values, 2, 0)[kept])
    assert describe(path, "It").n_channels == len(kept)


def test_deep_inks_are_refused(draw, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", draw("u2", (5, 6, 4)), photometric="separated")
    with pytest.raises(OSError, match=r"a\.tif.*16-bit SEPARATED"):
        read_frames(tmp_path / "a.tif")


def test_the_limit_on_pixels_is_checked_from_the_header(tmp_path):
    """The file declares 20,000 x 20,000 float64 values, and holds none."""
    tags = {256: 20_000, 257: 20_000, 258: 64, 262: 1, 273: 8, 279: 8, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, n) for tag, n in tags.items())
    header = struct.pack("<4sIH", b"II*\0", 8, len(tags))
    (tmp_path / "a.tif").write_bytes(header + entries + bytes(4))
    with pytest.raises(OSError, match=r"a\.tif.*400,000,000 pixels.*MAX_IMAGE_PIXELS"):
        read_frames(tmp_path / "a.tif")


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("sides", [(64, 32), (64, 64, 16, 16), (20, 30, 20, 30)])
def test_pages_of_mixed_sizes_are_all_kept_in_order(tmp_path, sides, metadata):
    pages = [np.full((side, side), i, np.uint8) for i, side in enumerate(sides)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page in pages:
            writer.write(page, metadata=metadata)
    for frame, page in zip(read_frames(tmp_path / "a.tif"), pages, strict=True):
        assert_array_equal(frame, page)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"metadata": None}])
def test_a_stack_that_is_cut_short_is_refused(draw, tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, draw("u2", (6, 20, 24)), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(OSError, match=r"a\.tif.*cut short"):
        read_frames(path)


def places(path):
    with open_image(path, "It") as contents:
        return [(frame.series, frame.channel) for frame in contents.frames]


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}], ids=str)
def test_the_metadata_says_which_pages_are_channels(draw, tmp_path, options):
    path, values = tmp_path / "a.tif", draw("u2", (3, 2, 20, 30))
    tifffile.imwrite(path, values, metadata={"axes": "ZCYX"}, **options)
    assert places(path) == [(0, 0), (0, 1)] * 3


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
def test_the_header_says_whether_samples_are_colours(draw, tmp_path, photometric):
    path, values = tmp_path / "a.tif", draw("u1", (20, 30, 3))
    tifffile.imwrite(path, values, photometric=photometric, planarconfig="contig")
    with open_image(path, "It") as contents:
        assert [x.has_bands for x in contents.frames] == [photometric != "rgb"]


def test_one_file_of_an_ome_set_has_its_own_channels(draw, tmp_path):
    blocks = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="2">'
        f'<UUID FileName="{t}.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    pixels = (
        'DimensionOrder="XYCZT" SizeX="30" SizeY="20" SizeC="2" SizeZ="1" SizeT="3"'
    )
    xml = f"<Image><Pixels {pixels}>{blocks}</Pixels></Image>"
    xml = f'<OME UUID="urn:uuid:1">{xml}</OME>'
    path, values = tmp_path / "1.tif", draw("u2", (2, 20, 30))
    tifffile.imwrite(path, values, description=xml, metadata=None)
    assert places(path) == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("dtype", "mark"), [("u1", "0"), ("i2", "-9999"), ("f4", "-3.4028234663852886e+38")]
)
def test_a_no_data_value_is_masked_in_each_sample(tmp_path, dtype, mark):
    path, values = tmp_path / "a.tif", np.ones((5, 6, 3), dtype)
    values[2, 3, 1] = float(mark)
    tifffile.imwrite(path, values, photometric="rgb", extratags=[(42113, "s", 0, mark)])
    [frame] = read_frames(path)
    assert_array_equal(frame.data, values, strict=True)
    assert np.argwhere(frame.mask).tolist() == [[2, 3, 1]]
    with pytest.raises(ValueError, match="no data"):
        read_channels(path, "It")
