"""An output means what its input meant: its flux, its missing pixels and its axes."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from gsm_restore import main
from sklearn_gsm import GSMDenoiser, NoiseModel, __version__, read_frames
from sklearn_gsm._restoration.inverse import solver

Y, X = np.indices((64, 64))
SCENE = 1 + 0.8 * np.sin(X / 7) * np.cos(Y / 9)  # Its mean is about 1.
HOLE = np.hypot(Y - 20, X - 40) < 9


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main([*line.split(), "--output", "out", "--overwrite", "--jobs", "1"])


def read(name):
    return fits.getdata(name) if name.endswith("fits") else tifffile.imread(name)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(
    ("name", "dtype", "photons", "offset"),
    [("a.tif", "u2", 0.3, 0), ("a.tif", "u1", 5, 0), ("a.fits", "u2", 2, 100)],
)
def test_few_photons_are_not_rounded(rng, capsys, name, dtype, photons, offset):
    counts = (offset + rng.poisson(photons * SCENE)).astype(dtype)
    (fits.writeto if name == "a.fits" else tifffile.imwrite)(name, counts)
    assert run(f"{name} --gain 1 --offset {offset} --method wavelet") == 0
    assert "float32" in capsys.readouterr().out
    noise = NoiseModel.poisson_gaussian(1, 0, offset)
    [expected] = GSMDenoiser(method="wavelet", noise=noise).transform([counts])
    assert_allclose(read(f"out/{name}"), expected, atol=1e-4)


def test_rounding_does_not_lose_a_faint_sky_between_bright_stars(rng):
    stars = 500 * np.exp(-((X % 32 - 16) ** 2 + (Y % 32 - 16) ** 2) / 4)
    tifffile.imwrite("a.tif", counts := (100 + rng.poisson(0.3 + stars)).astype("u2"))
    assert run("a.tif --gain 1 --offset 100") == 0
    assert np.mean(read("out/a.tif")) - 100 == pytest.approx(counts.mean() - 100, 0.01)


def test_few_photons_in_a_png_are_refused_or_rounded_on_request(rng, capsys):
    Image.fromarray(rng.poisson(0.3 * SCENE).astype("u2")).save("a.png")
    assert run("a.png --gain 1") == 1
    assert "--dtype" in capsys.readouterr().err
    assert not list(Path("out").iterdir())
    assert run("a.png --gain 1 --dtype float32") == 1
    assert run("a.png --gain 1 --dtype uint16") == 0


@pytest.mark.parametrize("contrast", [1, 50])
def test_a_picture_with_little_noise_keeps_its_type(rng, contrast):
    picture = rng.normal(100 + contrast * SCENE, 1.5).round().astype("u1")
    tifffile.imwrite("a.tif", picture)
    assert run("a.tif") == 0
    assert read("out/a.tif").dtype == np.uint8


def save_with_hole(form, noisy):
    """Save an image with no data in the hole, and return a reader of its mask."""
    values = np.where(HOLE, 0, noisy)
    if form == "nan.fits":
        fits.writeto(form, np.where(HOLE, np.nan, noisy).astype("f4"))
        return lambda path: np.isnan(read(path))
    if form == "blank.fits":
        fits.writeto(form, values.astype("u2"), fits.Header({"BLANK": -32768}))
        return lambda path: ~(read(path) > 0)
    if form == "value.tif":
        tifffile.imwrite(form, values.astype("u1"), extratags=[(42113, "s", 0, "0")])
        return lambda path: read(path) == 0
    if form == "alpha.tif":
        pixels, tags = np.dstack([values, 255 * ~HOLE]), [(34735, "H", 4, (1, 1, 0, 0))]
        options = {"photometric": "minisblack", "extrasamples": [2], "extratags": tags}
        tifffile.imwrite(form, pixels.astype("u1"), **options)
        return lambda path: read(path)[..., 1] == 0
    with tifffile.TiffWriter(form) as tiff:
        tiff.write(values.astype("u1"), metadata=None)
        tiff.write(~HOLE, subfiletype=4, photometric="mask", metadata=None)

    def read_mask(path):
        with tifffile.TiffFile(path) as tiff:
            masks = [~page.asarray() for page in tiff.pages if page.is_mask]
        return np.any(masks, axis=0)

    return read_mask


@pytest.mark.parametrize(
    "form", ["nan.fits", "blank.fits", "value.tif", "alpha.tif", "mask.tif"]
)
def test_no_data_is_left_out_and_stays_unless_it_is_filled(
    rng, capsys, monkeypatch, form
):
    schedule = solver.INPAINTING._replace(n_local=3, n_nonlocal=0)  # They are enough.
    monkeypatch.setattr(solver, "INPAINTING", schedule)
    truth = 80 + 60 * SCENE
    read_mask = save_with_hole(form, rng.normal(truth, 8).round())
    output = f"out/{form}"

    def errors():
        return np.atleast_3d(read(output))[..., 0] - truth

    for options in ("--sigma 0 --dtype float32", "--sigma 8"):
        assert run(f"{form} {options}") == 0
        assert f"0 filled, {HOLE.sum()} left" in capsys.readouterr().out
        assert_array_equal(read_mask(output), HOLE)
    assert np.abs(errors()[~HOLE]).max() < 12
    assert run(f"{form} --sigma 8 --fill") == 0
    assert f"{HOLE.sum()} filled" in capsys.readouterr().out
    assert not read_mask(output).any()
    assert rms(errors()[HOLE]) < 15
    [filled] = GSMDenoiser(8).transform([form])
    assert_allclose(np.atleast_3d(filled)[..., 0] - truth, errors(), atol=0.51)


def test_one_file_of_an_ome_set_changes_its_type_only_on_request(rng, capsys):
    xml = '<OME UUID="1"><BinaryOnly MetadataFile="a.ome" UUID="2"/></OME>'
    counts = rng.poisson(0.3, (32, 32)).astype("u2")
    tifffile.imwrite("a.tif", counts, description=xml, metadata=None)
    assert run("a.tif --gain 1 --method wavelet") == 1
    assert "--dtype float32" in capsys.readouterr().err
    assert run("a.tif --gain 1 --method wavelet --dtype float32") == 0


def test_a_plane_without_data_stays_so(rng):
    cube = rng.normal(size=(4, 16, 16)).astype("f4")
    cube[0] = np.nan
    fits.writeto("a.fits", cube)
    assert run("a.fits --sigma 1 --method wavelet") == 0
    assert_array_equal(np.isnan(read("out/a.fits")), np.isnan(cube))
    assert run("a.fits --sigma 0 --dtype int16") == 1


def test_each_image_and_channel_has_its_own_noise(rng):
    sigmas = np.array([[3, 60], [30, 6]])
    noisy = rng.normal(500 + 3 * X, sigmas[..., None, None]).round().astype("u2")
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        for image in noisy:
            tiff.write(image, metadata={"axes": "CYX"})
    assert run("a.ome.tif") == 0
    restored = tifffile.imread("out/a.ome.tif", key=range(4))
    for frame, sigma in zip(restored, sigmas.flat, strict=True):
        assert rms(frame - (500.0 + 3 * X)) < 0.6 * sigma
    assert_allclose(GSMDenoiser().transform(["a.ome.tif"])[0], restored, atol=0.51)


@pytest.mark.parametrize("option", ["", "--sigma 20"])
@pytest.mark.parametrize("is_ome", [False, True])
def test_labels_beside_an_image_do_not_change(rng, option, is_ome):
    labels = (Y // 9 * 8 + X // 11).astype("u2") * (SCENE > 0.8)
    with tifffile.TiffWriter("a.tif", ome=is_ome) as tiff:
        tiff.write(rng.normal(200 * SCENE + 100, 20).astype("u2"))
        tiff.write(labels)
    assert run(f"a.tif {option}") == 0
    assert rms(tifffile.imread("out/a.tif", series=0) - 200 * SCENE - 100) < 8
    assert_array_equal(tifffile.imread("out/a.tif", series=1), labels, strict=True)


@pytest.mark.parametrize("name", ["a.fits", "a.tif"])
def test_a_bayer_mosaic_is_denoised_in_four_planes(rng, name):
    truth = (300 * SCENE * np.tile([[1, 4], [4, 2]], (32, 32)))[:63, :61]
    noisy = rng.normal(truth, 40).astype("f4")
    fits.writeto("a.fits", noisy, fits.Header({"BAYERPAT": "RGGB"}))
    tifffile.imwrite("a.tif", noisy, photometric="cfa")
    assert run(f"{name} --sigma 40 --method wavelet") == 0
    assert rms(read(f"out/{name}") - truth) < 25
    [expected] = GSMDenoiser(40, "wavelet").transform([name])
    assert_allclose(read(f"out/{name}"), expected)
    np.save("psf.npy", np.ones((3, 3)))
    assert run(f"{name} --psf psf.npy") == 1


def test_the_line_and_the_record_give_the_noise_and_the_repairs(rng, capsys):
    image = rng.normal(100 * SCENE, 5).astype("f4")
    image[5::20, 5::20] += 90
    fits.writeto("a.fits", image)
    run("a.fits")
    line = capsys.readouterr().out.strip().removeprefix("a.fits: ")
    assert "9 pixels repaired, 0 filled" in line
    history = "".join(fits.getheader("out/a.fits")["HISTORY"]).replace(" ", "")
    assert history.startswith(f"gsm-restore(sklearn_gsm{__version__})")
    assert history.endswith(line.replace(" ", ""))


def test_compressed_floats_are_not_quantized_again(rng):
    fits.CompImageHDU(rng.normal(SCENE, 0.1).astype("f4")).writeto("a.fits")
    assert run("a.fits --sigma 0") == 0
    assert_array_equal(read_frames("out/a.fits"), read_frames("a.fits"))
