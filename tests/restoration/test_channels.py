"""Every channel of data is denoised, together with the others where that helps."""

import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.base import clone

from sklearn_gsm import GSMDeconvolver, GSMDenoiser, NoiseModel


@pytest.fixture(scope="module")
def scenes(photos):
    """Seven unrelated pictures, as the channels of one image."""
    return np.dstack([photos[i % 2][55 * i :, 230:][:64, :80] for i in range(7)])


def gains(denoised, noisy, clean):
    """Return by how many dB the error of each channel fell."""
    before, after = (np.mean((x - clean) ** 2, axis=(0, 1)) for x in (noisy, denoised))
    return 10 * np.log10(before / after)


@pytest.mark.parametrize("n_channels", [2, 4, 7])
def test_every_channel_gains_4_db(scenes, rng, n_channels):
    clean = scenes[..., :n_channels]
    noisy = rng.normal(clean, 15)
    [denoised] = GSMDenoiser(15).transform([noisy])
    assert gains(denoised, noisy, clean).min() > 4


@pytest.mark.parametrize("sigma", [15, None])
@pytest.mark.usefixtures("quick")
def test_unrelated_channels_are_not_mixed(scenes, rng, method, sigma):
    noisy = rng.normal(scenes[..., :4], 15)
    model = GSMDenoiser(sigma, method, joint_channels=True)
    separate = np.dstack(model.transform(list(np.moveaxis(noisy, 2, 0))))
    assert np.std(model.transform([noisy])[0] - separate) < 0.1  # The noise's is 15.


def test_related_channels_help_each_other(photos, rng):
    clean = photos[3][200:280, 100:200] @ rng.dirichlet([1, 1, 1], 5).T
    noisy, model = rng.normal(clean, 15), GSMDenoiser(15, joint_channels=True)
    separate = np.dstack(model.transform(list(np.moveaxis(noisy, 2, 0))))
    assert gains(model.transform([noisy])[0], separate, clean).min() > 2


def test_channels_may_differ_in_noise_or_be_blank(scenes, rng):
    clean, sigmas = scenes[..., :5] * [1, 1, 1, 1, 0], np.array([5, 40, 10, 20, 0])
    noisy = rng.normal(clean, sigmas)
    [denoised] = GSMDenoiser().transform([noisy])
    assert gains(denoised[..., :4], noisy[..., :4], clean[..., :4]).min() > 3
    assert_array_equal(denoised[..., 4], 0)
    expected = np.sqrt(np.mean(sigmas**2))
    assert GSMDenoiser().estimate_sigma([noisy]) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("noise", [None, NoiseModel.poisson_gaussian(1)])
@pytest.mark.parametrize("n_channels", [2, 3])
def test_spots_do_not_leak_into_other_channels_of_counts(clean, rng, n_channels, noise):
    points = np.zeros((80, 96))
    points[8::16, 8::16] = 200
    ground = np.dstack([5 + clean[:80, :96] / 5] * n_channels)
    without = rng.poisson(ground)
    with_spots = without.copy()
    with_spots[..., 0] += rng.poisson(ndimage.gaussian_filter(points, 1.3))
    first, second = GSMDenoiser(noise=noise).transform([with_spots, without])
    is_spot = ndimage.maximum_filter(points, 7) > 0
    shares = (first - second)[is_spot].sum(axis=0) / points.sum()
    assert shares[0] > 0.75
    assert np.abs(shares[1:]).max() < 0.01


@pytest.mark.parametrize("model", [GSMDenoiser(15), GSMDeconvolver([[1, 2, 1]], 15)])
@pytest.mark.usefixtures("quick")
def test_declared_channels_are_restored_alone(photos, rng, tmp_path, model):
    noisy = rng.normal(photos[3][200:232, 100:140], 15).astype(np.float32)
    path, channels = tmp_path / "cells.tif", np.moveaxis(noisy, 2, 0)
    tifffile.imwrite(path, channels, imagej=True, metadata={"axes": "CYX"})
    alone, [joint] = model.transform(channels), model.transform([noisy])
    assert_array_equal(model.transform([path])[0], alone)
    [result] = clone(model).set_params(joint_channels=False).transform([noisy])
    assert_array_equal(np.moveaxis(result, 2, 0), alone)
    [result] = clone(model).set_params(joint_channels=True).transform([path])
    assert_array_equal(np.moveaxis(result, 0, 2), joint)
    assert np.std(joint - np.dstack(alone)) > 1


@pytest.mark.usefixtures("quick")
def test_grey_with_a_pixel_missing_in_one_colour_is_denoised_as_grey(noisy):
    grey = noisy[:64, :80]
    colour = np.dstack([grey] * 3)
    colour[5, 5, 1] = colour[30:40, 30:40, 0] = np.nan
    expected, result = GSMDenoiser().transform([grey, colour])
    assert_allclose(result, np.dstack([expected] * 3), atol=1e-9)


def test_grey_after_lossy_webp_is_denoised_as_well_as_grey(clean, noisy, psnr):
    file = io.BytesIO()
    Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(file, "WEBP")
    colour = np.asarray(Image.open(file))
    assert np.ptp(colour, axis=2).any()
    grey, result = GSMDenoiser().transform([colour[..., 1], colour])
    assert psnr(result[..., 1], clean) > psnr(grey, clean) - 0.5
