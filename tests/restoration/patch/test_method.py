"""What the patch method gains from each of its parts, and the inputs that it takes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import fft

from sklearn_gsm import PatchPrior
from sklearn_gsm._restoration.patch.method import PatchDenoiser
from sklearn_gsm._restoration.patch.prior import default_prior
from sklearn_gsm._restoration.patch.settings import Settings

METHOD = PatchDenoiser(default_prior())
LOCAL_ONLY = METHOD._replace(settings=Settings()._replace(passes=()))


def low_pass(shape, width):
    squares = np.add.outer(*((2 * np.pi * fft.fftfreq(n)) ** 2 for n in shape))
    power = np.exp(-squares * width**2) + 1e-5
    return power / power.mean()


def add_noise(tile, rng, width=0):
    white = fft.fft2(rng.normal(size=tile.shape))
    noise = fft.ifft2(white * np.sqrt(low_pass(tile.shape[2:], width))).real
    return (tile + noise).astype(np.float32)


def denoise(noisy, width=0, method=METHOD):
    return method.denoise(noisy, np.array([low_pass((64, 64), width)] * noisy.shape[1]))


def each_alone(noisy, axis):
    parts = np.split(noisy, noisy.shape[axis], axis)
    return np.concatenate([denoise(part) for part in parts], axis)


def gain(denoised, baseline, clean):
    """Return how many decibels the first estimate is better than the second."""
    errors = [np.mean((x - clean) ** 2) for x in (denoised, baseline)]
    return 10 * np.log10(errors[1] / errors[0])


@pytest.fixture(scope="module")
def tile(clean):
    return (clean[None, None, :112, :112] - clean.mean()) / 25


@pytest.mark.parametrize("width", [0, 0.7])
def test_the_nonlocal_stage_gains_on_repeating_structure(rng, width):
    clean = np.tile(rng.normal(0, 1.5, (1, 1, 7, 9)), (14, 11))
    noisy = add_noise(clean, rng, width)
    assert gain(denoise(noisy, width), denoise(noisy, width, LOCAL_ONLY), clean) > 2


def test_the_nonlocal_stage_adds_no_noise_to_a_smooth_image(rng):
    y, x = np.indices((1, 1, 160, 160))[2:]
    clean = 2 * np.sin(y / 15) * np.cos(x / 11)
    noisy = add_noise(clean, rng)
    assert gain(denoise(noisy), denoise(noisy, 0, LOCAL_ONLY), clean) > -0.05


@pytest.mark.parametrize("width", [0.6, 1.5])
def test_correlated_noise_is_removed_by_its_spectrum(tile, rng, width):
    noisy = add_noise(tile, rng, width)
    denoised = denoise(noisy, width)
    assert gain(denoised, denoise(noisy), tile) > 1
    assert gain(denoised, denoise(noisy, width, LOCAL_ONLY), tile) > 0.05


def test_channels_with_the_same_edges_gain_from_each_other(tile, rng):
    clean = tile * np.array([1, -0.5, 0.3])[:, None, None]
    noisy = add_noise(clean, rng)
    assert gain(denoise(noisy), each_alone(noisy, 1), clean) > 0.4


@pytest.mark.parametrize("axis", [0, 1])
def test_unrelated_frames_and_channels_are_denoised_alone(tile, photos, rng, axis):
    other = photos[1][None, None, 150:262, 250:362] / 25
    noisy = add_noise(np.concatenate([tile, other], axis), rng)
    assert_array_equal(denoise(noisy), each_alone(noisy, axis))


@pytest.mark.parametrize(("speed", "least_gain"), [(0, 2.8), (3, 1.5), (15, 0)])
def test_frames_of_one_scene_gain_from_each_other(clean, rng, speed, least_gain):
    frames = [clean[None, :72, speed * t : speed * t + 96] / 25 for t in range(4)]
    noisy = add_noise(np.array(frames), rng)
    assert gain(denoise(noisy), each_alone(noisy, 0), frames) >= least_gain


def test_threads_do_not_change_the_result(photos, small_prior, rng):
    noisy = add_noise(photos[0][None, None, :272] / 25, rng, 0.7)
    one, three = (denoise(noisy, 0.7, PatchDenoiser(small_prior, n)) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize("width", [0, 1])
@pytest.mark.parametrize("size", [(1, 1), (1, 40), (7, 6), (8, 8), (9, 33), (34, 33)])
def test_tiny_tiles_keep_their_shape_and_lose_noise(rng, small_prior, size, width):
    noisy = add_noise(np.zeros((2, 2, 64, 64)), rng, width)[..., : size[0], : size[1]]
    denoised = denoise(noisy, width, PatchDenoiser(small_prior))
    assert (denoised.shape, denoised.dtype) == (noisy.shape, np.float32)
    assert np.mean(denoised**2) < 1.001 * np.mean(noisy**2)


@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("contrast", [0, 1e2, 1e4, 1e5, 1e6])
def test_a_drawing_of_any_contrast_gets_no_worse(rng, contrast, width):
    y, x = np.indices((1, 1, 64, 64))[2:]
    clean = contrast * ((np.hypot(y - 30, x - 25) < 17) - 0.5)
    noisy = add_noise(clean, rng, width)
    assert gain(denoise(noisy, width), noisy, clean) > -0.005


@pytest.mark.parametrize("side", [4, 5, 11])
def test_a_prior_may_have_any_side_and_few_components(tile, photos, rng, side):
    prior = PatchPrior.from_images(photos[1:2], 2, side, 3000, random_state=0)
    for width in (0, 0.7):
        noisy = add_noise(tile, rng, width)
        assert gain(denoise(noisy, width, PatchDenoiser(prior)), noisy, tile) > 3
