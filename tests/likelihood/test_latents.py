"""Quantized latents, as images of many channels, never lose to independent values."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from sklearn_gsm import ImageDensity, MonotoneCDFDensity

CODER = runpy.run_path(Path(__file__).parents[2] / "examples" / "latents.py")


def latents(rng, n_channels, smoothing):
    """Return 40 small images of unit variance."""
    noise = rng.normal(size=(40, 12, 12, n_channels))
    field = gaussian_filter(noise, (0, smoothing, smoothing, 0), mode="wrap")
    return field / field.std()


def bits_with_and_without_context(images):
    training, test = images[:30], images[30:]
    rows = [part.reshape(-1, images.shape[-1]) for part in (training, test)]
    factorized = MonotoneCDFDensity(bin_width="auto").fit(rows[0]).code_length(rows[1])
    model = ImageDensity(n_levels=0, random_state=0).fit(training)
    return model.bits_per_pixel(test).mean(), factorized.mean()


@pytest.mark.parametrize("step", [0.5, 3])
def test_context_saves_bits_on_dense_and_on_sparse_latents(rng, step):
    images = step * np.round(latents(rng, 5, 0.7) / step)
    with_context, without = bits_with_and_without_context(images)
    assert with_context < 0.9 * without


@pytest.mark.parametrize("n_channels", [1, 3])
def test_independent_skewed_values_cost_no_more_than_without_context(rng, n_channels):
    images = np.round(2 * latents(rng, n_channels, 0).clip(0))
    with_context, without = bits_with_and_without_context(images)
    assert with_context < 1.01 * without


def test_a_constant_channel_costs_nothing_on_any_grid(rng):
    offsets = rng.uniform(-0.5, 0.5, 3)
    images = np.round(latents(rng, 3, 0)) * [1, 1, 0] + offsets
    model = ImageDensity(n_levels=0, random_state=0).fit(images)
    groups = model.predict_pixels(images[0, :4, :4], [offsets])
    assert np.vstack([p for index, p in groups if index[2][0] == 2]).min() > 0.998


def test_sparse_latents_are_decoded_exactly_and_sampled_as_sparse(rng):
    images = np.round(latents(rng, 3, 0.5) / 3).astype(int)
    model, image = (
        ImageDensity(n_levels=0, random_state=0).fit(images),
        images[0, :8, :8],
    )
    words = CODER["encode"](model, image)
    assert_array_equal(CODER["decode"](model, words, image.shape), image)
    assert 32 * len(words) == pytest.approx(model.bit_maps([image])[0].sum(), abs=64)
    samples = model.sample(20, (12, 12))
    assert np.mean(samples != 0) == pytest.approx(np.mean(images != 0), abs=0.03)
