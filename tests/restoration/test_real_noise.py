"""Each kind of real noise is removed with no settings."""

import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage

from sklearn_gsm import GSMDenoiser, NoiseModel


@pytest.fixture(scope="module")
def scene(photos):
    return photos[0][30:286, 130:386].astype(float)


def blind(noisy, method="patch"):
    return GSMDenoiser(method=method).transform([noisy])[0]


@pytest.mark.parametrize("mean", [0.3, 3, 30])
def test_photon_noise_is_removed_as_if_its_gain_were_known(
    psnr, scene, rng, method, mean
):
    clean = mean * scene / scene.mean()
    counts = rng.poisson(clean)
    model = GSMDenoiser(method=method, noise=NoiseModel.poisson_gaussian(1))
    [known], denoised = model.transform([counts]), blind(counts, method)
    blurred = [ndimage.gaussian_filter(counts * 1.0, s) for s in (0.7, 1, 2, 3, 4)]
    assert psnr(denoised, clean) > psnr(known, clean) - 0.15
    assert psnr(denoised, clean) > max(psnr(x, clean) for x in blurred)
    assert denoised.mean() == pytest.approx(counts.mean(), rel=0.01)


def test_correlated_noise_is_removed_better_than_by_any_sigma(psnr, scene, rng, method):
    scene = scene[:160, 48:208]
    noisy = scene + ndimage.gaussian_filter(rng.normal(0, 50, scene.shape), 1)
    white = [GSMDenoiser(s, method).transform([noisy])[0] for s in (15, 25, 35)]
    assert psnr(blind(noisy, method), scene) > max(psnr(x, scene) for x in white) + 1


def test_unequal_channels_each_gain_from_the_others(psnr, photos, rng, method):
    # The photograph is halved, since its own grain would count as noise beside sigma 3.
    clean = photos[4][:288, 150:438].reshape(144, 2, 144, 2, 3).mean(axis=(1, 3))
    levels = 3, 10, 30
    noisy = rng.normal(clean, levels)
    alone = [
        psnr(GSMDenoiser(level, method).transform([noisy[..., c]])[0], clean[..., c])
        for c, level in enumerate(levels)
    ]
    for sigma in (None, levels):
        [denoised] = GSMDenoiser(sigma, method).transform([noisy])
        gains = [psnr(denoised[..., c], clean[..., c]) - alone[c] for c in range(3)]
        assert min(gains) > -0.1
        assert gains[2] > 1


def test_noise_that_went_through_jpeg_is_removed(psnr, scene, rng):
    file = io.BytesIO()
    pixels = rng.normal(scene, 15).round().clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(file, "JPEG", quality=70)
    noisy = np.asarray(Image.open(file))
    assert psnr(blind(noisy), scene) > psnr(noisy, scene) + 6


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
def test_pages_that_hold_channels_get_their_own_noise(scene, rng, tmp_path, dialect):
    clean = np.stack([[scene[:64, :80], scene[-64:, :80]]] * 3)
    noisy = rng.normal(clean, [[[4]], [[30]]]).astype(np.float32)
    path = tmp_path / "cells.tif"
    tifffile.imwrite(path, noisy, metadata={"axes": "TCYX"}, **{dialect: True})
    [model] = GSMDenoiser().estimate_noise([path])
    assert model.sigma(150) == pytest.approx([4, 30], rel=0.15)
    frames = GSMDenoiser(None, "wavelet", stack=True).transform(
        np.moveaxis(noisy, 1, 3)
    )
    expected = np.moveaxis(frames, 3, 1).reshape(6, 64, 80)
    assert_array_equal(blind(path, "wavelet"), expected)


@pytest.mark.parametrize(("paper", "sigma"), [(255, 0), (255, 5), (200, 5)])
def test_small_print_is_not_taken_for_noise(rng, paper, sigma):
    page = Image.new("L", (160, 128), paper)
    for i in range(11):
        line = "The quick, brown. fox i jumps 0123456789"[i:]
        ImageDraw.Draw(page).text((0, 12 * i), line, fill=0)
    clean = np.asarray(page, float)
    noisy = rng.normal(clean, sigma).round().clip(0, 255)
    assert np.std(blind(noisy) - clean) < max(np.std(noisy - clean), 3)


def test_a_drawing_with_edges_everywhere_has_no_noise(rng):
    mosaic = np.kron(rng.integers(256, size=(12, 12)), np.ones((8, 8)))
    assert_array_equal(blind(mosaic), mosaic)


def test_a_bilevel_image_has_no_noise(photos):
    dithered = np.asarray(Image.fromarray(photos[0][:100, :120]).convert("1"))
    assert_array_equal(blind(dithered), dithered)


def test_a_stack_keeps_a_faint_flash(scene, rng):
    clean = np.array([scene[:96, :96]] * 4)
    clean[2, :, :48] += 3
    denoised = GSMDenoiser(10, stack=True).transform(rng.normal(clean, 10))
    assert np.mean((denoised[2] - denoised[0])[:, :32]) == pytest.approx(3, abs=0.75)


@pytest.mark.usefixtures("quick")
def test_repeated_frames_count_once(scene, rng):
    noisy = rng.normal(scene[:64, :64], 10)
    expected = GSMDenoiser(10).transform([noisy])
    assert_array_equal(GSMDenoiser(10, stack=True).transform([noisy] * 3), expected * 3)


def test_no_frame_does_worse_than_alone_when_the_noise_grows(psnr, scene, rng):
    clean, model = scene[60:116, 60:124], GSMDenoiser(stack=True)
    frames = [rng.normal(clean, sigma) for sigma in (2, 4, 8, 16, 16)]
    together, alone = model.transform(frames), GSMDenoiser().transform(frames)
    gains = [
        psnr(a, clean) - psnr(b, clean) for a, b in zip(together, alone, strict=True)
    ]
    assert min(gains) >= 0
    assert min(gains[-2:]) > 1
    noise = model.estimate_noise(frames)[0]
    assert "changing between frames" in str(noise)
    assert_array_equal(model.set_params(noise=noise).transform(frames), together)
