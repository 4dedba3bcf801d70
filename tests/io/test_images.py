"""The readers agree with each other, and never rescale an image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_gsm._io.images import check_images, describe, read_channels, read_luminance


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
