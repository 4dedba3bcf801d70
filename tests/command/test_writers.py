"""A written file has its source's form, by the account of an independent reader."""

import struct
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin

from sklearn_gsm._command.storage import Storage
from sklearn_gsm._command.template import Template

RECORD = "What was done"
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def read(path):
    """Return each frame's stored values and header, as OpenImageIO reads them."""
    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    config.attribute("oiio:reorient", 0)
    file, frames, headers = oiio.ImageInput.open(str(path), config), [], []
    while file.seek_subimage(len(frames), 0):
        headers.append(oiio.ImageSpec(file.spec()))
        frames.append(file.read_image(headers[-1].format))
    file.close()
    return np.array(frames).squeeze(), headers


def rewrite(source, values, dtype="same"):
    """Write a copy of a file with new values, and return its path."""
    template, target = Template(source, dtype), source.with_stem("new")
    values = np.reshape(
        values, (len(template.frames), *template.frames[0].values.shape)
    )
    pairs = zip(template.frames, values.astype(float), strict=True)
    template.write([old._replace(values=new) for old, new in pairs], RECORD, target)
    return target


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("uint8", [0, 0, 1, 3, 255]),
        ("int8", [-128, -2, 1, 3, 127]),
        ("int64", [-(2**63), -2, 1, 3, 2**63 - 1024]),
        ("bool", [0, 0, 1, 1, 1]),
        ("float16", [-65504, -1.75, 0.75, 3.25, 65504]),
    ],
)
@pytest.mark.parametrize("source_type", [np.float32, np.float64])
def test_values_are_rounded_and_clipped(dtype, expected, source_type):
    values = np.array([-1e30, -1.75, 0.75, 3.25, 1e30], source_type)
    assert (
        Storage(np.dtype(dtype)).encode(values, np.isnan(values)).tolist() == expected
    )


@pytest.mark.parametrize(
    ("name", "dtype", "n_channels"),
    [
        *[("a.png", t, n) for t in ("uint8", "uint16") for n in (1, 2, 3, 4)],
        *[("a.tif", t, 1) for t in ("int8", "int16", "uint32", "int32", "float64")],
        *[("a.tif", t, n) for t in ("uint16", "float32") for n in (2, 3, 4, 7)],
        *[("a.bmp", "uint8", 3), ("a.tga", "uint8", 4), ("a.webp", "uint8", 4)],
        *[("a.pgm", "uint16", 1), ("a.ppm", "uint8", 3), ("a.sgi", "uint8", 3)],
    ],
)
def test_type_channels_and_alpha_are_kept(draw, write, name, dtype, n_channels):
    old, new = draw(dtype, (2, 20, 30, n_channels))
    alpha = n_channels - 1 if n_channels in (2, 4) else -1
    source = write(name, [old], alpha)
    values, [header] = read(rewrite(source, new))
    assert_array_equal(values, new.squeeze(), strict=True)
    assert header.alpha_channel == read(source)[1][0].alpha_channel


@pytest.mark.parametrize(
    "options",
    [
        {"planarconfig": "separate", "compression": "lzw", "predictor": True},
        {"byteorder": ">", "compression": "zlib", "tile": (16, 16)},
        {"bigtiff": True, "metadata": None},
    ],
    ids=str,
)
def test_a_tiff_stack_keeps_its_layout(draw, tmp_path, options):
    old, new = draw("uint16", (2, 5, 20, 30, 3))
    stored = np.moveaxis(old, 3, 1) if "planarconfig" in options else old
    tifffile.imwrite(source := tmp_path / "a.tif", stored, photometric="rgb", **options)
    target = rewrite(source, new)
    values, headers = read(target)
    assert_array_equal(values, new, strict=True)
    assert target.read_bytes()[:4] == source.read_bytes()[:4]
    for before, after in zip(read(source)[1], headers, strict=True):
        assert after.tile_width == before.tile_width
        for key in ("compression", "planarconfig"):
            assert after[key] == before[key]


def test_each_tiff_page_keeps_its_own_type_and_tags(draw, tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as tiff:
        for i, dtype in enumerate(["uint8", "int16"]):
            tags = [(274, "H", 1, 1 + 5 * i), (33550, "d", 3, (30.0, 30.0, i))]
            tags.append((318, "2I", 2, (1, 4, 1, 2)))
            text = f"{i} µm".encode()
            tiff.write(draw(dtype), description=text, metadata=None, extratags=tags)
    target = rewrite(source, np.full((2, 20, 30), -7.2))
    values, headers = read(target)
    assert values[:, 0, 0].tolist() == [0, -7]
    assert [x["Orientation"] for x in headers] == [1, 6]
    assert [x["ImageDescription"] for x in headers] == ["0 µm", "1 µm"]
    with Image.open(target) as image:
        assert image.tag_v2[33550] == (30, 30, 0)
        assert image.tag_v2[318] == (1 / 4, 1 / 2)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True},
    ],
    ids=str,
)
def test_a_hyperstack_keeps_its_axes_and_calibration(draw, tmp_path, options):
    old, new = draw("uint16", (2, 4, 2, 20, 30))
    metadata = {"axes": "ZCYX", "spacing": 0.3, "Labels": list("abcdefgh")}
    source = tmp_path / "a.tif"
    tifffile.imwrite(source, old, resolution=(6.5, 6.5), metadata=metadata, **options)
    target = rewrite(source, new)
    assert len(read(target)[1]) == len(read(source)[1])
    assert read(target)[1][0]["XResolution"] == 6.5
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(target) as after:
        assert after.series[0].axes == "ZCYX"
        assert after.imagej_metadata == before.imagej_metadata
        assert after.ome_metadata == before.ome_metadata
        # ImageJ reads a stack as one block of bytes.
        start, dtype = after.pages.first.dataoffsets[0], f"{after.byteorder}u2"
    assert_array_equal(np.fromfile(target, dtype, new.size, offset=start), new.ravel())


@pytest.mark.parametrize(
    "shape", [(40, 50, 2), (40, 50, 7), (3, 2, 40, 50), (40, 50, 1)]
)
def test_an_array_that_tifffile_saved_keeps_its_shape(draw, tmp_path, shape):
    old, new = draw("float32", (2, *shape))
    tifffile.imwrite(source := tmp_path / "a.tif", old)
    assert_array_equal(tifffile.imread(rewrite(source, new)), new, strict=True)


def test_twelve_bit_tiff_is_clipped_to_twelve_bits(draw, write):
    source = write("a.tif", [draw("uint16")], **{"oiio:BitsPerSample": 12})
    new = np.linspace(-100, 5000, 600).reshape(20, 30)
    values, [header] = read(rewrite(source, new))
    assert header["oiio:BitsPerSample"] == 12
    assert_array_equal(values >> 4, new.round().clip(0, 4095))


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_a_scan_that_stores_white_as_zero_is_not_inverted(rng, tmp_path, dtype):
    old, new = rng.integers(0, 2 if dtype == "bool" else 256, (2, 20, 30)).astype(dtype)
    tifffile.imwrite(source := tmp_path / "a.tif", old, photometric="miniswhite")
    with Image.open(rewrite(source, new)) as image:
        assert_array_equal(image, new)
        assert image.tag_v2[262] == 0


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pbm"])
def test_one_bit_stays_one_bit(rng, tmp_path, name):
    old, new = rng.random((2, 20, 30))
    Image.fromarray(old > 0.5).save(source := tmp_path / name)
    assert_array_equal(read(rewrite(source, new))[0] > 0, new > 0.5)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp"])
def test_a_palette_becomes_rgb(draw, tmp_path, name):
    old, new = draw("uint8", (2, 20, 30, 3))
    Image.fromarray(old).quantize().save(source := tmp_path / name)
    assert_array_equal(read(rewrite(source, new))[0], new, strict=True)


def test_a_tiff_with_lossy_compression_is_written_without_loss(draw, tmp_path):
    old, new = draw("uint8", (2, 32, 48, 3))
    tifffile.imwrite(source := tmp_path / "a.tif", old, compression="jpeg")
    assert_array_equal(read(rewrite(source, new))[0], new, strict=True)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
def test_a_photograph_keeps_its_metadata_and_is_not_turned(photos, tmp_path, name):
    new = np.dstack([photos[0][i : i + 64, :96] for i in (200, 201, 202)]).round()
    exif = Image.Exif()
    exif.update({274: 6, 271: "Maker"})
    options = {"exif": exif, "icc_profile": ICC, "dpi": (300, 300)}
    Image.new("RGB", (96, 64)).save(source := tmp_path / name, **options)
    target = rewrite(source, new)
    with Image.open(source) as before, Image.open(target) as after:
        assert after.format == before.format
        assert after.info["icc_profile"] == ICC
        assert after.info.get("dpi") == before.info.get("dpi")
        assert (after.getexif()[274], after.getexif()[271]) == (6, "Maker")
    values = imagecodecs.imread(target) if name == "a.avif" else read(target)[0]
    assert np.sqrt(np.mean((values - new) ** 2)) < 2


def test_sixteen_bit_colour_png_keeps_its_metadata(draw, write):
    old, new = draw("uint16", (2, 20, 30, 3))
    resolution = {"XResolution": 254.0, "YResolution": 254.0, "ResolutionUnit": "inch"}
    source = write("a.png", [old], Copyright="Somebody", **resolution)
    _, [header] = read(rewrite(source, new))
    assert header["Copyright"] == "Somebody"
    assert header["XResolution"] == pytest.approx(254)


@pytest.mark.parametrize("container", ["jp2", "j2k"])
def test_jpeg_2000_keeps_its_depth(draw, tmp_path, container):
    old, new = draw("uint16", (2, 40, 50, 3)) // 14
    data = imagecodecs.jpeg2k_encode(old // 2, bitspersample=12, codecformat=container)
    (source := tmp_path / f"a.{container}").write_bytes(data)
    values, [header] = read(rewrite(source, new))
    assert header["oiio:BitsPerSample"] == 12
    assert_array_equal(values >> 4, new.clip(0, 4095))


def test_grey_avif_stays_grey(draw, tmp_path):
    old, new = draw("uint8", (2, 20, 30))
    Image.fromarray(old).save(source := tmp_path / "a.avif")
    values, before = map(imagecodecs.imread, [rewrite(source, new), source])
    assert values.shape == before.shape
    assert np.abs(np.atleast_3d(values)[..., 0] - new.astype(int)).max() <= 2


def test_netpbm_keeps_its_maximum_and_comments(tmp_path):
    (source := tmp_path / "a.pgm").write_bytes(b"P5\n# Mine\n3 2 1023\n" + bytes(12))
    data = rewrite(source, [[-3, 1.4, 2], [300, 1023, 2000]]).read_bytes()
    assert data[:-12].decode() == f"P5\n# {RECORD}\n# Mine\n3 2 1023\n"
    assert np.frombuffer(data[-12:], ">u2").tolist() == [0, 1, 2, 300, 1023, 1023]


def test_fits_keeps_its_scaling_header_and_tables(tmp_path):
    image = fits.PrimaryHDU(np.zeros((2, 1, 3), np.int16))
    image.header.update(BSCALE=0.5, BZERO=100, BLANK=-32768, OBJECT="M31")
    table = fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1.5])])
    fits.HDUList([image, table]).writeto(source := tmp_path / "a.fits", checksum=True)
    target = rewrite(source, [[[-1e9, 100, 101.6]], [[0, 99, 1e9]]])
    stored = np.frombuffer(target.read_bytes(), ">i2", 6, offset=2880)
    assert stored.tolist() == [-32767, 0, 3, -200, -2, 32767]
    with fits.open(target, checksum=True) as units:
        assert units[0].header["OBJECT"] == "M31"
        assert_allclose(units[0].data[0, 0, 1:], [100, 101.5])
        assert units[1].data["x"] == [1.5]


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
@pytest.mark.parametrize("unit", [fits.ImageHDU, fits.CompImageHDU])
def test_a_fits_extension_keeps_its_type(rng, tmp_path, dtype, unit):
    old, new = rng.normal(40_000, 5, (2, 20, 30)).astype(dtype)
    fits.HDUList([fits.PrimaryHDU(), unit(old)]).writeto(source := tmp_path / "a.fits")
    with fits.open(rewrite(source, new)) as units:
        assert type(units[1]) is unit
        assert units[1].data.dtype.type is old.dtype.type
        assert_array_equal(units[1].data, new)


@pytest.mark.parametrize("dtype", ["same", "float32", "uint8"])
@pytest.mark.parametrize("unit", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("checksum", [True, "datasum"])
def test_fits_has_fresh_sums_and_a_history(rng, tmp_path, dtype, unit, checksum):
    old, new = rng.integers(200, size=(2, 20, 30), dtype="u2")
    image = unit(old, fits.Header({"DATAMAX": 999, "OBJECT": "M31"}))
    source = tmp_path / "a.fits"
    fits.HDUList([fits.PrimaryHDU(), image]).writeto(source, checksum=checksum)
    target = rewrite(source, new, dtype)
    with fits.open(target, disable_image_compression=True) as units:
        assert units[1].verify_datasum() == 1
    values, header = fits.getdata(target, header=True)
    assert_array_equal(values, new)
    assert values.dtype.name == dtype.replace("same", "uint16")
    assert (header["DATAMAX"], header["OBJECT"]) == (new.max(), "M31")
    assert list(header["HISTORY"]) == [RECORD]


@pytest.mark.parametrize("dtype", ["same", "float32"])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_every_tiff_tag_is_kept_with_what_it_points_to(
    draw, tmp_path, compression, dtype
):
    old, new = draw("uint16", (2, 20, 30)) >> 4
    tags = {34682: "PixelWidth=2e-09", 50844: (0.5,) * 92, 281: 4095, 305: "Camera"}
    tags |= {34665: {33434: 0.25}, 34853: {1: "N"}}  # The directories of EXIF and GPS
    Image.fromarray(old).save(source := tmp_path / "a.tif", tiffinfo=tags)
    if compression:
        # Pillow can't write EXIF beside compressed pixels, so they are put in after.
        with tifffile.TiffFile(source, mode="r+") as tiff, source.open("ab") as file:
            page, end = tiff.pages.first, file.tell()
            page.tags[279].overwrite(file.write(imagecodecs.lzw_encode(old.tobytes())))
            page.tags[273].overwrite(end)
            page.tags[259].overwrite(5)
    with Image.open(rewrite(source, new, dtype)) as image:
        assert_array_equal(image, new)
        assert image.tag_v2[34682] == tags[34682]
        assert image.tag_v2[50844] == tags[50844]
        assert image.tag_v2[281] == (4095,)
        assert image.tag_v2[305] == f"Camera; {RECORD}"
        for code in (34665, 34853):
            assert image.getexif().get_ifd(code) == tags[code]


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 16)}])
def test_a_tiff_keeps_no_old_pixels_and_does_not_grow(draw, tmp_path, options):
    old = draw("uint16", (5, 64, 64))
    tifffile.imwrite(source := tmp_path / "a.tif", old, **options)
    data = rewrite(source, old // 16).read_bytes()
    assert len(data) < 1.02 * source.stat().st_size
    with tifffile.TiffFile(source) as tiff:
        starts = [page.dataoffsets[0] + 50 for page in tiff.pages]
    assert not any(source.read_bytes()[i : i + 20] in data for i in starts)


def test_reduced_copies_are_dropped_only_with_the_pixels(draw, tmp_path):
    old, new = draw("uint8", (2, 32, 32))
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as tiff:
        tiff.write(old, subifds=1, metadata=None)
        for step in (2, 4):
            tiff.write(old[::step, ::step], subfiletype=1, metadata=None)
    for values, n_copies in [(old, 1), (new, 0)]:
        with tifffile.TiffFile(rewrite(source, values)) as tiff:
            assert len(tiff.pages) - 1 == len(tiff.pages[0].subifds or ()) == n_copies
            assert_array_equal(tiff.pages[0].asarray(), values)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}], ids=str)
def test_a_stack_can_become_float(draw, tmp_path, options):
    new, source = draw("float32", (5, 2, 20, 30)), tmp_path / "a.tif"
    tifffile.imwrite(
        source, np.ones(new.shape, "u2"), metadata={"axes": "ZCYX"}, **options
    )
    target = rewrite(source, new, "float32")
    assert_array_equal(read(target)[0], new.reshape(10, 20, 30), strict=True)
    assert_array_equal(
        tifffile.memmap(target, mode="r")
        if "imagej" in options
        else tifffile.imread(target),
        new,
    )
    assert ('Type="float"' in (tifffile.tiffcomment(target) or "")) == (
        "ome" in options
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("mark", [0, 7, 255])
def test_no_value_is_rounded_to_the_mark_for_no_data(dtype, mark):
    values = mark + np.array([-0.4, 0, 0.4, 0])
    numbers = Storage(np.dtype(dtype), no_data=mark).encode(values, np.arange(4) == 3)
    assert (numbers == mark).tolist() == [False, False, False, True]
    assert_allclose(numbers, values, atol=1.4)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_a_mark_at_the_end_of_the_range_moves_no_other_value(dtype):
    mark = float((np.finfo if "float" in dtype else np.iinfo)(dtype).min)
    values = np.array([mark, -5, 0, 7])
    numbers = Storage(np.dtype(dtype), no_data=mark).encode(values, values == mark)
    assert_array_equal(numbers, values)


def test_jpeg_keeps_every_segment(draw, tmp_path):
    iptc = b"\x1c\x02\x74\x00\x04Mine"
    body = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(iptc)) + iptc
    extra = b"\xff\xed" + struct.pack(">H", 2 + len(body)) + body
    old, new = draw("uint8", (2, 20, 30, 3))
    Image.fromarray(old).save(source := tmp_path / "a.jpg", extra=extra, comment="Hi")
    with Image.open(rewrite(source, new)) as image:
        assert IptcImagePlugin.getiptcinfo(image) == {(2, 116): b"Mine"}
        comments = [text for name, text in image.applist if name == "COM"]
    assert comments == [RECORD.encode(), b"Hi"]
    with Image.open(source) as before, Image.open(rewrite(source, before)) as after:
        assert_array_equal(after, before)


def test_png_keeps_every_chunk(draw, tmp_path):
    old, new = draw("uint16", (2, 20, 30))
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"sBIT", b"\x0c")
    chunks.add(b"prIv", b"Mine")
    Image.fromarray(old).save(source := tmp_path / "a.png", pnginfo=chunks)
    with Image.open(target := rewrite(source, new)) as image:
        assert image.private_chunks == [(b"prIv", b"Mine")]
        assert image.text == {"Software": RECORD}
    assert b"sBIT\x0c" in target.read_bytes()


def test_avif_keeps_its_colour_primaries(draw, tmp_path):
    old, new = draw("uint8", (2, 20, 30, 3))
    data = imagecodecs.avif_encode(old, 90, primaries=9, transfer=16, matrix=9)
    (source := tmp_path / "a.avif").write_bytes(data)
    target = rewrite(source, new)
    assert struct.unpack_from(">HH", target.read_bytes().split(b"nclx")[1]) == (9, 16)
    assert np.abs(imagecodecs.imread(target) - new.astype(int)).max() <= 3


def test_jpeg_2000_keeps_its_boxes(draw, tmp_path):
    old, new = draw("uint8", (2, 40, 50))
    box = b"\0\0\0\x0cxml <a/>"
    (source := tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(old) + box)
    target = rewrite(source, new)
    assert target.read_bytes().endswith(box)
    with Image.open(target) as image:
        assert image.info["comment"] == RECORD.encode()


@pytest.mark.parametrize("suffix", ["webp", "avif"])
def test_the_record_goes_into_xmp(draw, tmp_path, suffix):
    old, new = draw("uint8", (2, 20, 30, 3))
    Image.fromarray(old).save(source := tmp_path / f"a.{suffix}")
    with Image.open(rewrite(source, new)) as image:
        root = ElementTree.fromstring(image.info["xmp"])
    assert RECORD in root.find(".//{*}Description").attrib.values()


GREY = np.arange(600).reshape(20, 30).astype(np.uint8)
PICTURE = Image.fromarray(GREY)
UNWRITABLE = {
    "a.gif": PICTURE.save,
    "inks.jpg": PICTURE.convert("CMYK").save,
    "inks.tif": PICTURE.convert("CMYK").save,
    "key.png": lambda path: PICTURE.save(path, transparency=0),
    "film.png": lambda path: PICTURE.save(path, append_images=[PICTURE.rotate(9)]),
    "deep.avif": lambda path: path.write_bytes(
        imagecodecs.avif_encode(np.dstack([GREY] * 3).astype("u2"), bitspersample=10)
    ),
    "lut.tif": lambda path: tifffile.imwrite(
        path, GREY, imagej=True, colormap=np.tile(np.arange(256, dtype="u2"), (3, 1))
    ),
    "mask.fits": fits.HDUList([fits.PrimaryHDU(GREY), fits.ImageHDU(GREY)]).writeto,
    "a.npz": lambda path: np.savez(path, GREY),
}


@pytest.mark.parametrize("name", UNWRITABLE)
def test_a_form_that_cannot_be_written_is_refused_with_a_remedy(tmp_path, name):
    UNWRITABLE[name](tmp_path / name)
    with pytest.raises(ValueError, match=r"\. (Save|Convert) "):
        Template(tmp_path / name)


def test_an_encoder_that_drops_alpha_is_found_out(draw, tmp_path):
    Image.fromarray(draw("uint8", (20, 30, 4))).save(source := tmp_path / "a.webp")
    with pytest.raises(ValueError, match="channels"):
        rewrite(source, np.full((20, 30, 4), 255.0))
