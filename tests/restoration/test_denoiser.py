"""The estimator: the quality of its results, its score and its parameters."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_gsm import (
    GSMDenoiser,
    NoiseModel,
    WaveletNeighborhoods,
)
from sklearn_gsm._restoration.patch.prior import default_prior


@pytest.mark.parametrize(("method", "margin"), [("patch", 2.5), ("wavelet", 1.5)])
def test_it_beats_the_best_gaussian_blur(psnr, clean, noisy, method, margin):
    blurred = max(
        psnr(ndimage.gaussian_filter(noisy, s), clean) for s in (0.6, 0.8, 1, 1.2)
    )
    known = GSMDenoiser(25, method).score([noisy], [clean])
    assert known == pytest.approx(
        psnr(GSMDenoiser(25, method).transform([noisy])[0], clean)
    )
    assert known > blurred + margin
    assert GSMDenoiser(None, method).score([noisy], [clean]) > known - 0.05


@pytest.mark.parametrize(
    ("method", "expected"),
    [("patch", [29.504, 32.416, 27.351]), ("wavelet", [28.377, 30.051, 26.985])],
)
def test_no_quality_is_lost(photos, clean, method, expected):
    """The expected PSNRs are recorded results. Raise them when a method improves."""
    smooth, colour = photos[0][:192, :192], photos[3][200:330, 100:260]
    for image, sigma, recorded in zip(
        [clean, smooth, colour], [25, 50, 25], expected, strict=True
    ):
        noisy = np.random.RandomState(1).normal(image, sigma)
        assert GSMDenoiser(sigma, method).score([noisy], [image]) > recorded - 0.01


@pytest.mark.usefixtures("quick")
def test_jobs_do_not_change_the_result(photos, rng, method):
    images = rng.normal(photos[0][None, :300, :300], 25)
    one, two = (GSMDenoiser(25, method, n_jobs=n).transform(images) for n in (1, 2))
    assert_array_equal(one, two)
    assert one.shape == images.shape


def test_a_search_finds_the_noise_level(clean, noisy):
    search = GridSearchCV(GSMDenoiser(method="wavelet"), {"sigma": [10, 25, 50]}, cv=2)
    assert search.fit([noisy, noisy.T], [clean, clean.T]).best_params_ == {"sigma": 25}
    unit = GSMDenoiser(25 / 255, "wavelet")
    assert unit.score([noisy / 255], [clean / 255], data_range=1) == pytest.approx(
        search.best_score_, abs=0.01
    )
    assert unit.score([noisy / 255], [clean / 255], data_range=10) == pytest.approx(
        search.best_score_ + 20, abs=0.01
    )


@pytest.mark.parametrize("scale", [1, 1 / 150, 1e9])
def test_the_peak_of_floats_is_their_own_range(clean, noisy, scale):
    expected = 10 * np.log10(int(np.ptp(clean)) ** 2 / np.mean((noisy - clean) ** 2))
    score = GSMDenoiser(0).score([noisy * scale], [clean * float(scale)])
    assert score == pytest.approx(expected)
    with pytest.raises(ValueError, match="data_range"):
        GSMDenoiser(0).score([noisy], [np.ones(noisy.shape)])


@pytest.mark.usefixtures("quick")
def test_every_frame_of_a_file_is_denoised_and_scored(psnr, photos, rng, tmp_path):
    clean = np.stack(photos[:3])[:, 200:240, 200:250]
    noisy, path = rng.normal(clean, 15), tmp_path / "noisy.tif"
    tifffile.imwrite(path, noisy, photometric="minisblack")
    tifffile.imwrite(tmp_path / "clean.tif", clean, photometric="minisblack")
    model = GSMDenoiser(15)
    [denoised] = model.transform([path])
    assert_array_equal(denoised, GSMDenoiser(15, stack=True).transform(noisy))
    for truth in (clean, tmp_path / "clean.tif"):
        assert model.score([path], [truth]) == pytest.approx(psnr(denoised, clean))
    assert model.estimate_sigma([path]) == pytest.approx(15, rel=0.1)
    tifffile.imwrite(path, noisy[0, :9], append=True)
    with pytest.raises(ValueError, match=r"different shapes.*read_frames"):
        model.transform([path])


def test_a_stack_shares_its_noise_and_needs_one_shape(clean, rng):
    frames, model = list(rng.normal([clean[:60, :70]] * 3, 20)), GSMDenoiser(stack=True)
    first, *others = model.estimate_noise(frames)
    assert others == [first, first]
    with pytest.raises(ValueError, match="images of a stack must have one shape"):
        model.transform([*frames, clean])


def test_sigmas_must_match_the_channels(noisy):
    with pytest.raises(ValueError, match=r"given for 3 channels, but .* has 1"):
        GSMDenoiser([1, 2, 3]).transform([noisy])


def test_a_pipeline_takes_set_output(crops):
    pipeline = make_pipeline(GSMDenoiser(5), WaveletNeighborhoods())
    expected = pipeline.fit_transform(crops[:2])
    table = pipeline.set_output(transform="pandas").fit_transform(crops[:2])
    assert table.columns[0] == "center"
    assert_array_equal(table, expected)


@pytest.mark.parametrize(
    "params",
    [
        {"sigma": -1},
        {"sigma": np.nan},
        {"method": "bm3d"},
        {"sigma": [[1, 2]]},
        {"sigma": "5"},
        {"joint_channels": "yes"},
        {"noise": NoiseModel(1), "sigma": 1},
        {"noise_spectrum": np.zeros((4, 4)), "method": "wavelet"},
        {"prior": default_prior(), "method": "wavelet"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(noisy, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        GSMDenoiser(**params).fit([noisy])
