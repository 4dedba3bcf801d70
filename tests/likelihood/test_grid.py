"""The grid of pixel values is found in any units, so code lengths don't change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_gsm import GSMCascade, ImageDensity
from sklearn_gsm._likelihood.base import Dequantizer
from sklearn_gsm._likelihood.grid import Grid, find_grid, sample_values

RESCALINGS = {
    "to [-1, 1]": (lambda x: x / 127.5 - 1, 1 / 127.5),
    "float16": (lambda x: np.float16(x / 127.5 - 1), 1 / 127.5),
    "standardized": (lambda x: (np.float32(x) / 255 - 0.485) / 0.229, 1 / 255 / 0.229),
    "16 bits": (lambda x: np.uint16(x) * 257, 257),
    "12 bits": (lambda x: np.uint16(x) * 16, 16),
    "tiny": (lambda x: x * 1e-9, 1e-9),
    "offset": (lambda x: x / 100 + 1e6, 0.01),
}


@pytest.fixture(params=[ImageDensity, GSMCascade])
def model(request):
    return request.param(n_levels=2, max_samples=1000, random_state=0)


@pytest.mark.parametrize(("rescale", "step"), RESCALINGS.values(), ids=RESCALINGS)
def test_rescaling_keeps_the_bits(model, training, held_out, rescale, step):
    bits = model.fit(training).bits_per_pixel([held_out])
    nats = model.score([held_out])
    model.fit(list(map(rescale, training)))
    assert model.bin_width_ == pytest.approx(step, rel=1e-5)
    assert model.bits_per_pixel([rescale(held_out)]) == pytest.approx(bits, abs=0.002)
    shifted = model.score([rescale(held_out)])
    assert shifted == pytest.approx(nats - np.log(step), abs=0.002)


def test_each_channel_may_have_its_own_units(model, photos):
    image, deviations = photos[3][200:280, 100:200], np.array([58.4, 57.1, 20.0])
    bits, nats = model.fit([image]).bits_per_pixel([image]), model.score([image])
    scaled = np.float32((image - np.array([123.675, 116.28, 103.53])) / deviations)
    assert_allclose(model.fit([scaled]).bin_width_, 1 / deviations, rtol=1e-6)
    assert model.bits_per_pixel([scaled]) == pytest.approx(bits, abs=0.02)
    expected = nats + np.log(deviations).mean()
    assert model.score([scaled]) == pytest.approx(expected, abs=0.01)


def test_the_bits_of_an_image_off_the_grid_are_refused(model, training, held_out):
    model.fit([np.uint16(image) * 257 for image in training])
    for image in (held_out, np.uint16(held_out) * 257 + 1, held_out * 1e-9):
        with pytest.raises(ValueError, match="aren't multiples of 257"):
            model.bits_per_pixel([image])


def test_samples_are_in_the_units_of_the_training_images(training):
    model = GSMCascade(n_levels=2, max_samples=1000, random_state=0)
    expected = model.fit(training).sample(size=(8, 8)) / 100 + 1e6
    model.fit([image / 100 + 1e6 for image in training])
    assert_allclose(model.sample(size=(8, 8)), expected, rtol=0, atol=0.005)


@pytest.mark.parametrize("size", [30, 300])
def test_standardized_16_bit_values_are_found_in_float32(rng, size):
    counts = rng.normal(30_000, 6000, (size, size)).round()
    values = np.float32((counts - counts.mean()) / counts.std())
    grid = find_grid([sample_values(values)])
    assert grid.step == pytest.approx(1 / counts.std())
    assert grid.holds(values)


def test_continuous_values_have_no_grid(photos, rng):
    one_off = rng.integers(4096, size=(200, 200)).astype(float)
    one_off[5, 5] += np.pi / 7
    images = [
        *(rng.normal(mean, 1, (50, 50)) for mean in (0, 1e9)),
        *(scale * rng.normal(size=(50, 50)) for scale in (1e-9, 1e20)),
        *(rng.normal(1000, 1, (99, 99)).astype("f4"), rng.random((99, 99), "f4")),
        *(photos[3] @ [0.299, 0.587, 0.114], one_off),
    ]
    assert [find_grid([sample_values(image)]) for image in images] == [None] * 8


@pytest.mark.parametrize(
    ("maximum", "dtype"), [(255, np.float64), (255, np.float32), (65535, np.float32)]
)
def test_the_step_is_inferred_from_the_values(training, held_out, maximum, dtype):
    model = ImageDensity(max_samples=1000, random_state=0)
    bits = model.fit(training).bits_per_pixel([held_out])
    nats = model.score([held_out])
    training = [image.astype(dtype) / maximum for image in training]
    test = [held_out.astype(dtype) / maximum]
    assert model.fit(training).bin_width_ == 1 / maximum
    assert_array_equal(model.bits_per_pixel(test), bits)
    assert model.score(test) == pytest.approx(nats + np.log(maximum))


def test_bits_need_images_that_are_multiples_of_the_step(training, held_out):
    def bits(known, new, **params):
        model = ImageDensity(max_samples=2000, random_state=0, **params)
        return model.fit(known).bits_per_pixel(new)

    with pytest.raises(ValueError, match="aren't multiples of 1,"):
        bits(training, [held_out / 255])
    continuous = [np.sqrt(image + 0.5) for image in training]
    with pytest.raises(ValueError, match="bin_width"):
        bits(continuous, continuous)
    coarse, fine = (bits(continuous, continuous, bin_width=w) for w in (2e-4, 1e-4))
    assert_allclose(fine - coarse, 1, atol=0.02)


def test_mixed_units_are_refused_unless_one_has_no_weight(training):
    first, second = training
    model = ImageDensity(max_samples=2000, random_state=0)
    with pytest.raises(ValueError, match="same units"):
        model.fit([first, second / 255])
    weighted = model.fit([first, second / 255], sample_weight=[1, 0]).score([second])
    assert weighted == pytest.approx(model.fit([first]).score([second]))


def test_the_noise_is_uniform_over_exactly_one_step(rng):
    """Narrower noise would give code lengths that no coder can reach."""
    counts = rng.integers(256, size=(200, 200))
    noise = Dequantizer([Grid(1 / 255)], seed=0).read(counts / 255, "image") - counts
    assert stats.kstest(noise.ravel(), stats.uniform(-0.5, 1).cdf).pvalue > 1e-3
