"""``GSMDeconvolver`` recovers known scenes from images that SciPy has blurred."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.signal import convolve
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_gsm import GSMDeconvolver, GSMDenoiser, NoiseModel
from sklearn_gsm._restoration import tiles

# This hook is asymmetric and unnormalized, and has one even side.
PSF = np.zeros((8, 9))
PSF[:, 3], PSF[4, 3:], PSF[2, :3] = 2, 3, 4
CROP = np.s_[30:110, 40:136]


def blur(scene, psf=PSF):
    """Return the image of a crop, whose scene goes on beyond its border."""
    return convolve(scene * 1.0, psf / psf.sum(), "same")[CROP]


@pytest.fixture(scope="module")
def blurred(clean):
    return np.random.default_rng(0).normal(blur(clean), 2)


@pytest.fixture(scope="module")
def sharp(blurred):
    return GSMDeconvolver(PSF).transform([blurred])[0]


def test_the_scene_is_recovered_up_to_the_border(clean, blurred, sharp, psnr):
    assert psnr(sharp, clean[CROP]) > psnr(blurred, clean[CROP]) + 7
    rim = np.pad(np.zeros((72, 88), bool), 4, constant_values=True)
    truth = clean[CROP][rim]
    assert psnr(sharp[rim], truth) > psnr(blurred[rim], truth) + 3


@pytest.mark.parametrize("prepare", [np.asarray, np.round])
def test_less_noise_gives_a_better_result(clean, sharp, psnr, prepare):
    [result] = GSMDeconvolver(PSF, 0).transform([prepare(blur(clean))])
    assert psnr(result, clean[CROP]) > psnr(sharp, clean[CROP]) + 2


@pytest.mark.parametrize("photons", [100, 1000, 30_000])
def test_well_exposed_images_do_not_diverge(clean, rng, psnr, photons):
    scene = np.maximum(clean - np.quantile(clean[CROP], 0.3), 0) + 1
    counts = rng.poisson(photons * blur(scene))
    camera = NoiseModel.poisson_gaussian(1)
    constant, *results = (
        psnr(GSMDeconvolver(PSF, noise=n).transform([counts])[0] / photons, scene[CROP])
        for n in (NoiseModel(counts.mean()), camera, None)
    )
    assert min(results) > constant - 2


def test_blurred_detail_is_not_taken_for_noise(clean, rng):
    image = rng.normal(convolve(clean, PSF / PSF.sum(), "valid"), 5)
    assert GSMDeconvolver(PSF).estimate_sigma([image]) == pytest.approx(5, rel=0.1)


def test_units_do_not_matter(blurred, sharp):
    [result] = GSMDeconvolver(PSF / 1000).transform([blurred / 255 - 7])
    assert np.std((result + 7) * 255 - sharp) < 0.5  # The result's error is about 10.


@pytest.mark.parametrize("model", [GSMDeconvolver(PSF), GSMDenoiser()])
@pytest.mark.usefixtures("quick")
def test_extreme_units_do_not_matter(blurred, model):
    image = blurred[:48, :48].copy()
    image[20, 20] = np.nan
    [expected] = model.transform([image])
    for scale in (1e-18, 1e18):
        [result] = model.transform([image * scale])
        assert np.std(result / scale - expected) < 0.1  # The noise's is 2.


def test_a_masked_region_stays_zero_and_counts_as_missing(clean, blurred, psnr):
    is_inside = np.hypot(*np.ogrid[-40:40, -48:48]) < 36
    images = [np.where(is_inside, blurred, fill) for fill in (0, np.nan)]
    result, expected = GSMDeconvolver(PSF).transform(images)
    assert not result[~is_inside].any()
    truth = clean[CROP][is_inside]
    assert psnr(result[is_inside], truth) > psnr(expected[is_inside], truth) - 0.5


def test_the_zeros_of_a_black_ground_are_data(rng):
    scene = np.zeros((120, 150))
    scene[70, 90] = 3000
    psf = ndimage.gaussian_filter(np.pad([[1.0]], 6), 1.5)
    model = GSMDeconvolver(psf, noise=NoiseModel.poisson_gaussian(1))
    [result] = model.transform([rng.poisson(blur(scene, psf)[16:64, 26:74].clip(0))])
    assert result.sum() == pytest.approx(3000, rel=0.05)


@pytest.mark.usefixtures("quick")
def test_a_copy_works_and_leaves_its_input_unchanged(blurred):
    model = pickle.loads(pickle.dumps(clone(GSMDeconvolver(PSF))))
    image = blurred[:24, :20].astype(np.float32)
    image[3, 4] = np.nan
    before = image.copy()
    [result] = model.fit_transform([image])
    assert (result.shape, result.dtype) == (image.shape, np.float32)
    assert_array_equal(image, before)
    assert_array_equal(model.psf, PSF)


def test_a_kernel_of_one_pixel_gives_the_denoisers_result(clean, noisy, psnr):
    [expected] = GSMDenoiser().transform([noisy[CROP]])
    for psf in ([[5]], np.pad([[1]], 2)):
        assert_array_equal(GSMDeconvolver(psf).transform([noisy[CROP]])[0], expected)
    [result] = GSMDeconvolver([[0.999, 0.001]]).transform([noisy[CROP]])
    assert psnr(result, clean[CROP]) > psnr(expected, clean[CROP]) - 0.5


def test_each_channel_has_its_own_kernel(clean, rng, psnr):
    psfs = [PSF, PSF[::-1, ::-1]]
    image = rng.normal(np.dstack([blur(clean, psf) for psf in psfs]), 2)
    [result] = GSMDeconvolver(np.dstack(psfs), 2).transform([image])
    for c in range(2):
        assert psnr(result[..., c], clean[CROP]) > psnr(image[..., c], clean[CROP]) + 7


@pytest.mark.parametrize("value", [np.nan, -9999, -3.4e38])
def test_pixels_without_data_do_not_spread(clean, blurred, sharp, psnr, value):
    image = blurred.copy()
    image[20], image[50:53, 60:63] = value, value
    [result] = GSMDeconvolver(PSF).transform([image])
    is_mark = image == value
    assert_array_equal(result[is_mark], value)
    truth = clean[CROP][~is_mark]
    assert psnr(result[~is_mark], truth) > psnr(sharp[~is_mark], truth) - 0.5


def test_a_hot_pixel_does_not_spread_when_the_noise_is_given(blurred):
    image = blurred[:40, :40].copy()
    [expected] = GSMDeconvolver(PSF, 2).transform([image])
    image[20, 20] += 100
    [result] = GSMDeconvolver(PSF, 2).transform([image])
    assert np.abs(result - expected).max() < 20


def test_a_star_under_a_sharp_psf_is_no_hot_pixel(clean, rng):
    psf, scene = np.pad([[40.0]], 2, constant_values=1), clean / 20
    scene[70, 90] += 20
    [result] = GSMDeconvolver(psf, 0.1).transform([rng.normal(blur(scene, psf), 0.1)])
    assert result[40, 50] == pytest.approx(scene[70, 90], rel=0.1)


def test_a_saturated_lamp_does_not_ring(clean, sharp, rng, psnr):
    scene = clean * 0.9
    scene[69:72, 87:90] = 5000
    image = rng.normal(blur(scene), 1.8).clip(max=255)
    [result] = GSMDeconvolver(PSF).transform([image])
    is_far = np.hypot(*np.ogrid[-40:40, -48:48]) > 10
    truth = clean[CROP][is_far]
    assert psnr(result[is_far] / 0.9, truth) > psnr(sharp[is_far], truth) - 1


def test_a_star_returns_to_its_place_with_its_flux(rng):
    scene = np.full((120, 150), 10.0)
    scene[70, 90] += 20_000
    counts = rng.poisson(blur(scene))
    for noise in (None, NoiseModel.poisson_gaussian(1)):
        [result] = GSMDeconvolver(PSF, noise=noise).transform([counts])
        assert result[39:42, 49:52].sum() == pytest.approx(20_000, rel=0.05)
        assert result.sum() == pytest.approx(counts.sum(), rel=0.02)
        assert result.min() > -20


def test_tiles_leave_no_seam_at_any_n_jobs(clean, rng, psnr, monkeypatch):
    scene = np.tile(clean[40:76], 2)
    image = rng.normal(convolve(scene, PSF / PSF.sum(), "same"), 2)[5:-5, 5:-5]
    [whole] = GSMDeconvolver(PSF, 2).transform([image])
    monkeypatch.setattr(tiles, "_MAX_SIDE", 200)
    one, two = (GSMDeconvolver(PSF, 2, n_jobs=n).transform([image])[0] for n in (1, 2))
    assert_allclose(one, two)
    seam, truth = np.s_[:, 160:192], scene[5:-5, 5:-5]
    assert psnr(one[seam], truth[seam]) > psnr(whole[seam], truth[seam]) - 0.3


@pytest.mark.usefixtures("quick")
def test_a_search_finds_the_true_kernel(clean, blurred):
    search = GridSearchCV(
        GSMDeconvolver([[1]], 2),
        {"psf": [PSF[::-1], PSF]},
        cv=[([0], [0])],
        refit=False,
    )
    search.fit([blurred[:40, :40]], [clean[CROP][:40, :40]])
    assert_array_equal(search.best_params_["psf"], PSF)
