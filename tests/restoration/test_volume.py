"""Volumes that SciPy has blurred are recovered, in every form that they come in."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.signal import convolve
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from gsm_restore import main
from sklearn_gsm import GSMDeconvolver, NoiseModel
from sklearn_gsm._restoration import tiles
from sklearn_gsm._restoration.inverse import solver

Z, Y, X = np.ogrid[-4:5, -3:4, -3:4]
# The first leans to one side, so that a flipped axis shows. The second is a cone.
PSF = np.exp(-(Z**2) / 6 - (Y - Z / 4) ** 2 / 2 - X**2 / 2) * np.where(Z > 0, 0.6, 1)
CONE = np.exp(-(Y**2 + X**2) / (1 + Z**2 / 3)) / (1 + Z**2 / 3)
CROP = np.s_[4:-4, 3:-3, 3:-3]
PHOTONS = NoiseModel.poisson_gaussian(1)


def blur(scene, psf=PSF):
    return convolve(scene, psf / psf.sum(), "same").clip(0)


def error(result, truth):
    return np.sqrt(np.mean((result - truth) ** 2))


def deconvolve(volume, psf=PSF, **options):
    return GSMDeconvolver(psf, volume=True, **options).transform(volume)


@pytest.fixture(scope="module")
def scene():
    """Solid shapes, which go on beyond every face of the crop."""
    field = np.random.default_rng(0).normal(size=(18, 34, 38))
    field = ndimage.gaussian_filter(field, (1.5, 2.5, 2.5))
    return 300 * np.clip(3 * field / field.std() - 1.5, 0, 1)


@pytest.fixture(scope="module")
def counts(scene):
    return np.random.default_rng(1).poisson(blur(scene)[CROP])


@pytest.fixture(scope="module")
def sharp(counts):
    return deconvolve(counts)


def test_the_scene_is_recovered_up_to_all_six_faces(scene, counts, sharp):
    truth = scene[CROP]
    for axis, end in np.ndindex(3, 2):
        result, before, face = (x.take(-end, axis) for x in (sharp, counts, truth))
        assert error(result, face) < 0.8 * error(before, face)


@pytest.mark.parametrize("sigma", [None, 0, 10])
def test_it_beats_richardson_lucy_stopped_by_the_truth(scene, counts, rng, sigma):
    """The noise is that of photons, or none, or constant."""
    volume = counts if sigma is None else rng.normal(blur(scene)[CROP], sigma)
    psf = PSF / PSF.sum()
    seen = convolve(np.ones(volume.shape), np.flip(psf)).clip(1e-6)
    estimate, errors = np.full(scene.shape, volume.mean()), []
    for _ in range(100):
        ratios = volume.clip(0) / convolve(estimate, psf, "valid").clip(1e-6)
        estimate *= convolve(ratios, np.flip(psf)).clip(0) / seen
        errors.append(error(estimate[CROP], scene[CROP]))
    assert error(deconvolve(volume), scene[CROP]) < min(errors)


def test_light_from_outside_the_stack_is_removed(rng):
    scene = np.zeros((18, 30, 30))
    scene[2, 12:18, 12:18], scene[9, 8, 8] = 5000, 5000
    counts = rng.poisson(blur(scene, CONE)[CROP])
    result = deconvolve(counts, CONE)
    assert result[:2].sum() < 0.1 * counts[:2].sum()


@pytest.mark.parametrize(("psf", "ground"), [(PSF, 0), (PSF, 5), (CONE, 0)])
def test_a_bead_returns_to_its_place_with_its_flux(rng, psf, ground):
    scene = np.zeros((14, 24, 24))
    scene[7, 11, 13] = 20_000
    result = deconvolve(rng.poisson(blur(scene, psf) + ground), psf) - ground
    assert result.argmax() == scene.argmax()
    assert result[5:10, 9:14, 11:16].sum() == pytest.approx(20_000, rel=0.05)


def test_a_cameras_gain_and_offset_do_not_matter(scene, counts, sharp):
    result = deconvolve((3 * counts + 500).astype(np.uint16))
    truth = scene[CROP]
    assert error((result - 500) / 3, truth) < 1.05 * error(sharp, truth)


@pytest.mark.parametrize("offset", [0, 10_000])
def test_under_constant_noise_a_bead_keeps_its_light_on_any_offset(rng, offset):
    scene = np.zeros((14, 24, 24))
    scene[7, 11, 13] = 20_000
    result = deconvolve(rng.normal(blur(scene, CONE) + offset, 5), CONE) - offset
    assert result[7, 11, 13] > 0.8 * 20_000
    assert result[5:10, 9:14, 11:16].sum() == pytest.approx(20_000, rel=0.05)


def test_counts_give_no_negative_light(sharp):
    assert sharp.min() > -1e-3


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("scale", [1e-18, 1e18])
def test_extreme_units_do_not_matter(counts, scale):
    assert error(deconvolve(counts * scale) / scale, deconvolve(counts)) < 0.5


def test_the_noise_is_estimated(counts):
    model = GSMDeconvolver(PSF, volume=True)
    assert_allclose(model.estimate_sigma(counts), counts.mean() ** 0.5, rtol=0.15)


def test_missing_and_hot_voxels_do_not_spread(scene, counts, sharp, rng):
    volume = np.where(rng.random(counts.shape) < 0.01, np.nan, counts)
    volume[5], volume[:, 10, 10] = np.nan, 4000
    before = volume.copy()
    assert error(deconvolve(volume), scene[CROP]) < 1.2 * error(sharp, scene[CROP])
    assert_array_equal(volume, before)


def test_a_region_that_was_set_to_zero_stays_zero(scene, counts, sharp):
    volume = counts + 100
    volume[..., :8] = 0
    result, truth = deconvolve(volume), scene[CROP][..., 8:]
    assert not result[..., :8].any()
    assert error(result[..., 8:] - 100, truth) < 1.3 * error(sharp[..., 8:], truth)


def test_a_psf_may_be_deeper_than_the_stack(scene, counts):
    few, truth = counts[3:7], scene[CROP][3:7]
    assert error(deconvolve(few), truth) < 0.8 * error(few, truth)


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("value", [0, 7])
def test_a_constant_volume_is_unchanged(value):
    assert_array_equal(deconvolve(np.full((4, 12, 12), value)), value)


@pytest.mark.usefixtures("quick")
def test_blocks_do_not_depend_on_chunks_or_jobs(counts, monkeypatch, capsys):
    monkeypatch.setattr(tiles, "_LARGEST_BLOCK", np.array([10, 36, 36]))
    monkeypatch.setattr(tiles, "_BLOCK_MARGIN", 4)
    volume = np.tile(counts, (1, 2, 2)).astype(np.float32)
    volume[2, 3, 30] = np.nan
    expected = deconvolve(volume, verbose=True, n_jobs=2)
    assert "/4 " in capsys.readouterr().err
    reads = []
    chunked = da.from_array(volume, (3, 20, 9)).map_blocks(
        lambda x: reads.append(x) or x, meta=volume[:0]
    )
    lazy = deconvolve(chunked)
    assert not reads
    assert lazy.dtype == expected.dtype == np.float32
    assert_allclose(lazy.compute(), expected, atol=1e-3)


@pytest.mark.usefixtures("quick")
def test_masked_voxels_are_missing_in_a_dask_array_too(counts):
    volume = np.ma.masked_array(counts)[:, :12, :12]
    volume[3, 4, 5] = np.ma.masked
    lazy = deconvolve(da.from_array(volume, 7))
    assert_allclose(lazy.compute(), deconvolve(volume), atol=1e-3)


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("form", [np.asarray, da.asarray])
def test_a_block_without_data_stays_nan(counts, monkeypatch, form):
    monkeypatch.setattr(tiles, "_LARGEST_BLOCK", np.array([10, 12, 20]))
    monkeypatch.setattr(tiles, "_BLOCK_MARGIN", 4)
    volume = counts[:, :12] + 1000.0
    volume[..., 12:] = np.nan
    result = np.asarray(deconvolve(form(volume)))
    assert_array_equal(np.isnan(result), np.isnan(volume))


@pytest.mark.usefixtures("quick")
def test_a_constant_slice_of_a_channel_is_not_alpha(counts):
    volume = np.stack([counts, counts[::-1]], axis=3)[:, :12, :12]
    volume[0, ..., 1] = 7
    result = deconvolve(volume, noise=PHOTONS)
    assert_allclose(result[..., 1], deconvolve(volume[..., 1], noise=PHOTONS))


@pytest.mark.usefixtures("quick")
def test_a_volume_is_scored_as_a_whole(scene, counts):
    volume, truth = counts[:, :12, :12], scene[CROP][:, :12, :12].copy()
    truth[0] = 0
    expected = 20 * np.log10(truth.max() / error(deconvolve(volume), truth))
    score = GSMDeconvolver(PSF, volume=True).score(volume, truth)
    assert score == pytest.approx(expected)


def test_blocks_leave_no_seam(scene, counts, sharp, monkeypatch):
    monkeypatch.setattr(tiles, "_LARGEST_BLOCK", np.array([10, 28, 28]))
    monkeypatch.setattr(tiles, "_BLOCK_MARGIN", 8)
    seam = np.s_[..., 12:20]
    result, truth = deconvolve(counts)[seam], scene[CROP][seam]
    assert error(result, truth) < 1.1 * error(sharp[seam], truth)


@pytest.mark.usefixtures("quick")
def test_memory_does_not_grow_with_the_volume(counts, monkeypatch):
    monkeypatch.setattr(tiles, "_LARGEST_BLOCK", np.array([20, 56, 64]))
    monkeypatch.setattr(tiles, "_BLOCK_MARGIN", 2)
    schedule = solver.VOLUMES._replace(n_local=1, n_nonlocal=0)
    monkeypatch.setattr(solver, "VOLUMES", schedule)
    peaks = []
    for repeats in [(2, 2, 2), (2, 4, 6)]:
        volume = np.tile(counts, repeats)
        tracemalloc.start()
        deconvolve(volume, noise=PHOTONS)
        peaks.append(tracemalloc.get_traced_memory()[1] - volume.nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("form", ["array", "dask", "imagej", "ome", "command"])
def test_each_time_point_and_channel_is_a_volume_with_its_own_psf(
    counts, tmp_path, form
):
    psfs = np.float32([PSF, CONE])
    stack = np.float32([[counts, counts[::-1]], [counts // 2, 3 * counts]])[
        ..., :12, :16
    ]
    expected = [
        [deconvolve(x, psf, noise=PHOTONS) for x, psf in zip(time, psfs, strict=True)]
        for time in stack
    ]
    path, psf = tmp_path / "cells.tif", tmp_path / "bead.tif"
    tifffile.imwrite(psf, psfs.swapaxes(0, 1), imagej=True, metadata={"axes": "ZCYX"})
    model = GSMDeconvolver(psf, noise=PHOTONS)
    if form in ("array", "dask"):
        model.set_params(psf=np.moveaxis(psfs, 0, 3), volume=True)
        volumes = map(da.asarray if form == "dask" else list, np.moveaxis(stack, 1, 4))
        result = np.moveaxis(np.array(list(map(model.transform, volumes))), 4, 1)
    elif form == "ome":
        ordered = stack.transpose(2, 1, 0, 3, 4)
        tifffile.imwrite(path, ordered, ome=True, metadata={"axes": "ZCTYX"})
        result = model.transform([path])[0].reshape(ordered.shape).swapaxes(0, 2)
    else:
        ordered = stack.swapaxes(1, 2)
        tifffile.imwrite(path, ordered, imagej=True, metadata={"axes": "TZCYX"})
        if form == "command":
            out = tmp_path / "out"
            assert main([str(path), f"--psf={psf}", "--gain=1", f"-o={out}"]) == 0
            frames = tifffile.imread(out / path.name)
        else:
            [frames] = model.transform([path])
        result = frames.reshape(ordered.shape).swapaxes(1, 2)
    assert_allclose(result, expected, atol=0.05)


@pytest.mark.usefixtures("quick")
def test_files_are_slices_or_whole_volumes(counts, tmp_path):
    expected = deconvolve(counts)
    paths = [tmp_path / f"{z}.tif" for z in range(len(counts))]
    for path, image in zip(paths, counts, strict=True):
        tifffile.imwrite(path, image)
    assert_array_equal(deconvolve(paths), expected)
    tifffile.imwrite(paths[0], counts)
    np.save(tmp_path / "psf.npy", np.pad(PSF, 2))
    for result in GSMDeconvolver(tmp_path / "psf.npy").transform([paths[0]] * 2):
        assert_allclose(result, expected, atol=0.05)


@pytest.mark.usefixtures("quick")
def test_the_outer_axis_of_a_fits_file_is_time(counts, tmp_path, monkeypatch, capsys):
    """The second time point was lost, and can't be filled in from the first."""
    monkeypatch.chdir(tmp_path)
    volume = np.float32(counts[:, :12, :12])
    fits.writeto("a.fits", np.array([volume, np.nan * volume]))
    tifffile.imwrite("psf.tif", PSF)
    assert main(["a.fits", "--psf", "psf.tif", "--fill", "-o", "out"]) == 0
    assert "no noise" not in capsys.readouterr().out
    first, second = fits.getdata("out/a.fits")
    assert_allclose(first, deconvolve(volume), atol=1e-3)
    assert np.isnan(second).all()


@pytest.mark.usefixtures("quick")
def test_the_command_keeps_the_size_of_a_voxel(counts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = {"axes": "ZYX", "spacing": 0.3, "unit": "um"}
    volume = np.uint16(counts[:, :12, :12])
    tifffile.imwrite("a.tif", volume, imagej=True, resolution=(8, 8), metadata=header)
    tifffile.imwrite("psf.tif", PSF)
    assert main(["a.tif", "--psf", "psf.tif", "--dtype", "float32", "-o", "out"]) == 0
    with tifffile.TiffFile("a.tif") as old, tifffile.TiffFile("out/a.tif") as new:
        assert new.imagej_metadata == old.imagej_metadata
        assert new.pages.first.resolution == (8, 8)


def test_the_command_does_not_clip_a_volume_of_eight_bits(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = np.zeros((10, 16, 16))
    scene[5, 8, 8] = 4000
    tifffile.imwrite("bead.tif", rng.poisson(blur(scene)).astype(np.uint8))
    tifffile.imwrite("psf.tif", PSF)
    assert main(["bead.tif", "--psf", "psf.tif", "-o", "out"]) == 0
    assert tifffile.imread("out/bead.tif").sum() == pytest.approx(4000, rel=0.05)


@pytest.mark.usefixtures("quick")
def test_a_search_finds_the_true_psf(scene, counts, tmp_path):
    tifffile.imwrite(blurred := tmp_path / "blurred.tif", counts)
    model = pickle.loads(pickle.dumps(clone(GSMDeconvolver(CONE, volume=True))))
    grid = {"psf": [PSF[3:6, 2:5, 2:5], PSF]}
    search = GridSearchCV(model, grid, cv=[([0], [0])], refit=False)
    search.fit([blurred], [scene[CROP]])
    assert_array_equal(search.best_params_["psf"], PSF)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"volume": False}, (9, 20, 20), "needs volume=True"),
        ({"volume": "yes"}, (9, 20, 20), "volume"),
        ({"psf": PSF[4]}, (9, 20, 20), r"\(depth, height, width"),
        ({"psf": np.stack([PSF, CONE], 3)}, (9, 20, 20), "2 channels"),
        ({}, (1, 20, 20, 20), "not in a list"),
        ({}, (2, 40, 48, 30), "not in a list"),
        ({"volume": False, "psf": np.pad(PSF, 1)}, (9, 20, 20), "needs volume=True"),
        ({}, (1, 20, 20), "one slice"),
        ({}, (9, 6, 20), "too small"),
    ],
)
def test_what_cannot_work_is_refused(rng, options, shape, message):
    model = GSMDeconvolver(PSF, volume=True).set_params(**options)
    with pytest.raises((ValueError, TypeError), match=message):
        model.transform(rng.random(shape))


@pytest.mark.parametrize("psf", [PSF, PSF[4]], ids=["channels", "picture"])
def test_a_psfs_file_must_have_slices(counts, tmp_path, psf):
    tifffile.imwrite(path := tmp_path / "bead.tif", np.float32(psf), imagej=True)
    with pytest.raises(ValueError, match=r"one slice.*call them Z, and not channels"):
        deconvolve(counts, path)


def test_the_graph_of_a_large_dask_array_grows_only_in_proportion():
    sizes = [len(deconvolve(da.zeros((200, 1000, n))).dask) for n in (500, 2000)]
    assert sizes[1] < 6 * sizes[0]


def test_a_movie_is_not_taken_for_a_volume(counts, tmp_path):
    path = tmp_path / "movie.tif"
    tifffile.imwrite(path, np.uint16(counts), imagej=True, metadata={"axes": "TYX"})
    with pytest.raises(ValueError, match="call them Z"):
        deconvolve([path])
