"""The readers agree with each other, never rescale, and find marks for no data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from sklearn_gsm._io.images import (
    check_images,
    describe,
    read_channels,
    read_luminance,
    wild_pixels,
)


def test_luminance_has_the_weights_of_bt_601():
    assert_allclose(read_luminance(np.eye(3)[None], "It"), [[0.299, 0.587, 0.114]])


def test_three_equal_channels_give_exactly_their_value(rng):
    grey = rng.random((9, 9))
    assert_array_equal(read_luminance(np.dstack([grey] * 3), "It"), grey)


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", ">f4", "f8"])
@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 2), (5, 6, 3)])
def test_describe_predicts_the_shape_and_dtype_of_the_luminance(shape, dtype):
    image = np.ones(shape, dtype)
    luminance = read_luminance(image, "It")
    description = describe(image, "It")
    assert (description.shape, description.dtype) == (luminance.shape, luminance.dtype)


def test_a_pillow_image_declares_its_alpha(draw):
    values = draw("u1", (5, 6, 4))
    channels = np.moveaxis(values, 2, 0)
    assert_array_equal(read_channels(Image.fromarray(values), "It"), channels[:3])
    assert_array_equal(read_channels(values, "It"), channels)


@pytest.mark.parametrize("n_channels", [2, 4])
def test_an_arrays_last_channel_is_alpha_only_if_it_is_constant(draw, n_channels):
    colors = draw("u1", (20, 30, n_channels - 1))
    lasts = {
        "opaque": np.full((20, 30), 255),
        "mask": np.tri(20, 30),
        "blank": np.zeros((20, 30)),
    }
    for name, last in lasts.items():
        description = describe(np.dstack([colors, last]), "It")
        assert description.n_channels == n_channels - (name == "opaque")


def test_only_the_chosen_channel_needs_values():
    image = np.full((5, 6, 2), [7, np.nan])
    assert_array_equal(read_luminance(image, "It", channel=0), image[..., 0])


@pytest.mark.parametrize(
    "shape", [(1000, 28, 28), (500, 8, 8), (99, 128, 64), (2, 9, 5)]
)
def test_a_stack_of_grey_images_is_no_single_image(shape):
    assert len(check_images(np.zeros(shape, bool))) == shape[0]


@pytest.mark.parametrize("mark", [-3.4e38, -9999, 65535])
@pytest.mark.parametrize("region", [np.s_[3, 4], np.s_[:50]], ids=["pixel", "most"])
def test_a_mark_is_found_whatever_it_covers(crops, mark, region):
    image = crops[0].astype(np.float32)
    image[region] = mark
    assert_array_equal(wild_pixels(image, 2), image == np.float32(mark))


def test_pictures_have_no_wild_pixels(photos, rng):
    points = (rng.random((200, 200)) < 0.001) * rng.lognormal(8, 1, (200, 200))
    stars = rng.normal(ndimage.gaussian_filter(points, 1.5), 1)
    square = rng.normal(np.pad(np.full((6, 6), 1000), 50), 1)
    for image in (*photos[:3], stars, square, photos[0] > 100, np.ones((1, 1))):
        assert not wild_pixels(image, 2).any()
