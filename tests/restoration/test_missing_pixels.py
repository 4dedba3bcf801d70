"""``GSMDenoiser`` fills in pixels that are NaN or masked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import griddata

from sklearn_gsm import GSMDenoiser
from sklearn_gsm._restoration import tiles

CROP = np.s_[30:110, 40:136]
DOWN, ACROSS = np.indices((80, 96))
MASKS = {
    "scattered": np.random.default_rng(0).random(DOWN.shape) < 0.5,
    "dead rows": DOWN % 9 == 4,
    "scratches": (DOWN + ACROSS) % 30 < 2,
    "holes": (DOWN % 16 > 11) & (ACROSS % 16 > 11),
}


@pytest.mark.parametrize("name", MASKS)
def test_the_fill_beats_cubic_interpolation_and_keeps_the_rest(clean, psnr, name):
    image, mask = clean[CROP], MASKS[name]
    [result] = GSMDenoiser(0).transform([np.where(mask, np.nan, image)])
    assert_array_equal(result[~mask], image[~mask])
    cubic = griddata(np.argwhere(~mask), image[~mask], np.argwhere(mask), "cubic")
    truth, is_inside = image[mask], ~np.isnan(cubic)
    ours, theirs = (psnr(x[is_inside], truth[is_inside]) for x in (result[mask], cubic))
    assert ours > theirs + 0.5


@pytest.mark.parametrize("mask", [*MASKS.values(), ACROSS < 40], ids=[*MASKS, "margin"])
def test_missing_pixels_do_not_bias_the_noise(noisy, mask):
    sigma = GSMDenoiser().estimate_sigma([np.where(mask, np.nan, noisy[CROP])])
    assert sigma == pytest.approx(25, rel=0.15)


def test_a_margin_and_a_dead_pixel_leave_the_denoising_as_good(
    clean, noisy, method, psnr
):
    image = noisy[CROP].copy()
    image[:, :30] = image[40, 60] = np.nan
    cropped, result = GSMDenoiser(25, method).transform([noisy[CROP][:, 30:], image])
    truth = clean[CROP][:, 30:]
    assert psnr(result[:, 30:], truth) > psnr(cropped, truth) - 0.2
    assert np.abs(np.diff(result[:, :15])).max() < 3


@pytest.mark.usefixtures("quick")
def test_a_masked_value_is_never_used_even_in_alpha(photos):
    image = np.dstack([photos[3][200:232, 100:132], np.full((32, 32), 255, np.uint8)])
    mask = np.dstack([MASKS["holes"][:32, :32]] * 4)
    changed = np.where(mask & [True, True, True, False], 0, image)
    images = [np.ma.array(x, mask=mask) for x in (image, changed)]
    first, second = GSMDenoiser(0).transform(images)
    assert_array_equal(first, second)
    assert_allclose(first[..., 3], 255)


def test_a_hole_that_is_wider_than_a_tile_is_filled_smoothly(rng, monkeypatch):
    monkeypatch.setattr(tiles, "_MAX_SIDE", 128)
    image = np.full((16, 640), np.nan)
    image[:, :30], image[:, -30:] = rng.normal([[[0]], [[100]]], 1, (2, 16, 30))
    [result] = GSMDenoiser(0).transform([image])
    assert np.abs(np.diff(result[:, 40:-40])).max() < 1
    assert result[:, 320] == pytest.approx(50, abs=15)


def test_score_leaves_out_what_the_clean_image_lacks():
    clean = np.array([[1, 2, np.nan]])
    assert GSMDenoiser(0).score([[[2, 3, 99]]], [clean], data_range=10) == 20


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((20, 20), np.nan), "every pixel is missing"),
        (np.where(np.eye(20), np.inf, 1), "infinity"),
        (np.where(np.eye(20), np.arange(20), np.nan), "Give a sigma"),
    ],
)
def test_too_little_data_is_refused(image, message):
    with pytest.raises(ValueError, match=f"Image 0 .*{message}"):
        GSMDenoiser().transform([image])


@pytest.mark.parametrize("mask", [ACROSS < 40, MASKS["holes"]], ids=["margin", "holes"])
@pytest.mark.parametrize("offset", [0, -120])
def test_regions_set_to_zero_get_no_light(clean, noisy, psnr, mask, offset):
    image, truth = noisy[CROP] + offset, clean[CROP][~mask] + float(offset)
    whole, result = GSMDenoiser().transform([image, np.where(mask, 0, image)])
    assert not result[mask].any()
    assert psnr(result[~mask], truth) > psnr(whole[~mask], truth) - 0.7


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_the_gaps_between_sparse_photons_are_no_mask(rng, rate):
    counts = rng.poisson(np.where(ACROSS < 30, 20, rate))
    [result] = GSMDenoiser().transform([counts])
    assert result[:, 40:].mean() == pytest.approx(counts[:, 40:].mean(), rel=0.1)
