"""Colour, units, sizes and precision, which are handled alike for both methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm import GSMDenoiser, NoiseModel
from sklearn_gsm._io.frames import Frame
from sklearn_gsm._restoration.image import ImageRestorer
from sklearn_gsm._restoration.inverse.solver import Solver


@pytest.mark.parametrize("sigma", [None, 25])
def test_units_do_not_matter(noisy, method, sigma):
    noisy = noisy[:71, :81]
    [expected] = GSMDenoiser(sigma, method).transform([noisy])
    for scale, offset in [(1 / 255, 0), (257, 0), (1e-9, 1e-3)]:
        model = GSMDenoiser(sigma and sigma * scale, method)
        [denoised] = model.transform([noisy * scale + offset])
        assert_allclose((denoised - offset) / scale, expected, atol=0.05)


def test_colour_beats_separate_channels_and_alpha_passes(psnr, photos, rng, method):
    clean = photos[3][200:280, 100:200]
    noisy, alpha = rng.normal(clean, 25), np.full(clean.shape[:2], 255)
    model = GSMDenoiser(25, method)
    [denoised] = model.transform([np.dstack([noisy, alpha])])
    separate = np.dstack(model.transform(list(np.moveaxis(noisy, 2, 0))))
    assert psnr(denoised[..., :3], clean) > psnr(separate, clean) + 1
    assert_array_equal(denoised[..., 3], alpha)


@pytest.mark.parametrize("sigma", [None, 25])
@pytest.mark.usefixtures("quick")
def test_grey_stored_as_colour_is_denoised_as_grey(noisy, method, sigma):
    noisy = noisy[:71, :81]
    grey, colour = GSMDenoiser(sigma, method).transform([noisy, np.dstack([noisy] * 3)])
    assert_allclose(colour, np.dstack([grey] * 3), atol=0.05)


@pytest.mark.usefixtures("quick")
def test_flat_and_noise_free_images_come_back_unharmed(clean, method):
    y, x = np.indices((90, 120))
    drawn = [
        np.full((40, 40), 7.0),
        x + 0.5 * y,
        200.0 * (np.hypot(y - 40, x - 50) < 30),
        255.0 * ((x // 6 + y // 6) % 2),
    ]
    for image, denoised in zip(
        drawn, GSMDenoiser(method=method).transform(drawn), strict=True
    ):
        assert_allclose(denoised, image, atol=0.5)
    assert_array_equal(GSMDenoiser(25, method).transform(drawn[:1])[0], drawn[0])
    assert_array_equal(GSMDenoiser(0, method).transform([clean])[0], clean)
    assert GSMDenoiser(method=method).score([clean], [clean]) > 50


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (5, 7), (33, 47, 1), (9, 20, 2)])
@pytest.mark.usefixtures("quick")
def test_any_size_works_and_keeps_its_precision(rng, method, shape):
    images = rng.normal(100, 10, (2, *shape)).astype(np.float32)
    denoised = GSMDenoiser(10, method).transform(list(images))
    assert (denoised[0].shape, denoised[0].dtype) == (shape, np.float32)
    assert np.abs(np.subtract(denoised, 100)).mean() <= np.abs(images - 100).mean()


def test_a_method_gets_the_opponent_colours_in_units_of_the_noise(rng):
    image, received = rng.normal(100, 10, (6, 7, 3)), []

    def halve(tile, spectra, n_threads):
        received.extend(tile[0].copy())
        return tile / 2

    [denoised] = ImageRestorer(Solver(method=halve), NoiseModel(4**2)).restore(
        [Frame(image)], "Image"
    )
    mean = np.median(image[::4, ::4], axis=(0, 1))
    red, green, blue = np.moveaxis(image - mean, 2, 0) / 4
    brightness = (red + green + blue) / np.sqrt(3)
    differences = [(red - blue) / np.sqrt(2), (red - 2 * green + blue) / np.sqrt(6)]
    assert_allclose(received, [brightness, *differences], atol=1e-5)
    assert_allclose(denoised.values, (image + mean) / 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("sigma", "mark"), [(None, -3.4e38), (25, -3.4e38), (25, 65535)]
)
def test_a_wild_pixel_stays_and_changes_nothing_far_from_it(noisy, method, sigma, mark):
    model, marked = GSMDenoiser(sigma, method), noisy.astype(np.float32)
    marked[5, 5] = mark
    expected, denoised = model.transform([noisy, marked])
    assert denoised[5, 5] == marked[5, 5]
    assert np.std(denoised[50:] - expected[50:]) < 0.05  # The noise's is 25.
