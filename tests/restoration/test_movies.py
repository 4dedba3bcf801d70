"""A movie has one result, whether it is in memory, in Dask's chunks or in a file."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from gsm_restore import main
from sklearn_gsm import GSMDeconvolver, GSMDenoiser, NoiseModel, read_frames
from sklearn_gsm._command import template
from sklearn_gsm._restoration import image


@pytest.fixture(autouse=True)
def short_sections(monkeypatch):
    monkeypatch.setattr(image, "_SECTION_FRAMES", 3)


@pytest.fixture
def movie(clean, rng):
    frames = [clean[40:62, t : t + 23] for t in range(7)]
    return rng.normal(frames, 10).astype(np.float32)


@pytest.mark.parametrize(
    "model",
    [
        GSMDenoiser(stack=True),
        GSMDenoiser(10, method="wavelet"),
        GSMDeconvolver(np.ones((1, 3)), 10, stack=True),
    ],
)
@pytest.mark.usefixtures("quick")
def test_the_chunks_of_a_lazy_movie_leave_no_trace(model, movie):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It wasn't lazy.")):
        lazy = model.fit_transform(da.from_array(movie, ((1, 0, 4, 2), 15, -1)))
    assert (lazy.shape, lazy.dtype) == (movie.shape, np.float32)
    assert_array_equal(lazy.compute(), model.transform(movie))


@pytest.mark.usefixtures("quick")
def test_a_section_reads_only_its_own_frames_and_has_their_noise(movie):
    frames = [dask.delayed(x) for x in movie[:5]] + [dask.delayed(divmod)(1, 0)] * 2
    lazy = da.stack([da.from_delayed(x, (22, 23), np.float32) for x in frames])
    noises = [NoiseModel(variance) for variance in [0, 0, 0, 0, 100, 0, 0]]
    model = GSMDenoiser(noise=NoiseModel(1, by_frame=noises), stack=True)
    restored = model.transform(lazy)[3:5].compute()
    assert_array_equal(restored[0], movie[3])
    assert_array_equal(restored[1], GSMDenoiser(10).transform(movie[4:5])[0])


def test_a_lazy_image_is_refused_as_one_in_memory_is(movie):
    with pytest.raises(ValueError, match=r"single image as \[image\]"):
        GSMDenoiser().transform(da.from_array(movie[0]))
    movie[5, 0, 0] = np.inf
    with pytest.raises(ValueError, match="Image 5 contains infinity"):
        GSMDenoiser(0).transform(da.from_array(movie, (2, -1, -1))).compute()


def test_the_command_gives_each_channel_of_a_file_the_result_of_its_movie(
    movie, tmp_path
):
    pages = np.stack([movie, movie[::-1]], axis=1)
    tifffile.imwrite(tmp_path / "a.tif", pages, imagej=True, metadata={"axes": "TCYX"})
    options = "--sigma", "10", "--method", "wavelet", "--jobs", "1"
    assert main([str(tmp_path / "a.tif"), "-o", str(tmp_path / "out"), *options]) == 0
    expected = GSMDenoiser(10, method="wavelet", stack=True).transform(movie)
    restored = tifffile.imread(tmp_path / "out" / "a.tif")
    assert_allclose(restored[:, 0], expected, atol=1e-3)
    assert_allclose(restored[::-1, 1], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", {"compression": "zlib", "compressionargs": {"level": 1}}),
        ("a.tif", {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}),
        ("a.fits", {"checksum": True}),
    ],
)
def test_the_command_holds_only_a_few_frames(name, options, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(template, "_MAX_BYTES_IN_MEMORY", 1)
    path, peaks = tmp_path / name, []
    arguments = [str(path), "-o", str(tmp_path / "out"), "--overwrite", "--sigma", "0"]
    for n_frames in 6, 30:
        frames = rng.integers(50_000, size=(n_frames, 199, 201), dtype=np.uint16)
        path.unlink(missing_ok=True)
        (fits.writeto if name == "a.fits" else tifffile.imwrite)(
            path, frames, **options
        )
        tracemalloc.start()
        assert main([*arguments, "--dtype", "float32"]) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < frames.nbytes / 4
    assert_array_equal(read_frames(tmp_path / "out" / name), frames)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float64"])
def test_a_cube_of_odd_planes_gets_checksums_that_astropy_accepts(dtype, tmp_path, rng):
    cube = rng.uniform(0, 250, (5, 9, 11)).astype(dtype)
    table = fits.BinTableHDU.from_columns([fits.Column("t", "E", array=[1, 2])])
    units = fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(cube), table])
    units.writeto(tmp_path / "a.fits", checksum=True)
    options = "--sigma", "40", "--method", "wavelet", "--dtype", "same"
    assert main([str(tmp_path / "a.fits"), "-o", str(tmp_path / "out"), *options]) == 0
    with fits.open(tmp_path / "out" / "a.fits") as units:
        assert {(x.verify_checksum(), x.verify_datasum()) for x in units} == {(1, 1)}
        assert units[1].data.std() < cube.std()
