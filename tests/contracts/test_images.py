"""What every estimator of images promises. scikit-learn's own checks skip them."""

import copy
import functools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags

from sklearn_gsm import (
    GSMCascade,
    GSMDenoiser,
    GSMDensity,
    ImageDensity,
    SubbandModel,
    WaveletNeighborhoods,
    read_frames,
)

# These make rows of wavelet coefficients from an image's luminance.
ROW_ESTIMATORS = [
    WaveletNeighborhoods(random_state=0),
    WaveletNeighborhoods("db4", level=1, max_samples=60, random_state=0),
    SubbandModel(n_levels=1, n_orientations=2, max_samples=2000, random_state=0),
    SubbandModel(GSMDensity("student"), "haar", n_levels=2, random_state=0),
]


ESTIMATORS = [
    *ROW_ESTIMATORS,
    ImageDensity(n_levels=2, bin_width=1, random_state=0),
    GSMCascade(n_levels=3, bin_width=1, random_state=0),
    GSMDenoiser(5),
]


def name_of(estimator):
    return f"{type(estimator).__name__}-{getattr(estimator, 'wavelet', '')}"


@pytest.fixture(params=ESTIMATORS, ids=name_of)
def estimator(request):
    return clone(request.param)


@pytest.fixture(scope="module")
def fit_once(crops, photos):
    """Return a fitted copy of an estimator. All tests share one fit of each."""

    @functools.cache
    def fit(estimator):
        return clone(estimator).fit([*crops, photos[3][200:240, 100:140]])

    return lambda estimator: copy.deepcopy(fit(estimator))


@pytest.fixture(params=ESTIMATORS, ids=name_of)
def fitted(request, fit_once):
    return fit_once(request.param)


@pytest.fixture(params=ROW_ESTIMATORS, ids=name_of)
def row_estimator(request, fit_once):
    return fit_once(request.param)


def apply(estimator, images):
    """Return an estimator's output for these images, as one flat array."""
    method = getattr(estimator, "transform", None) or estimator.score_samples
    return np.concatenate([np.ravel(output) for output in method(images)])


def fit_apply(estimator, images):
    return apply(estimator.fit(images), images)


def assert_same(fitted, *forms):
    """Check that every form of some images gives the result of the last one."""
    *results, expected = (apply(fitted, images) for images in forms)
    for result in results:
        assert_allclose(result, expected, atol=1e-9)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_checks_of_scikit_learn_that_need_no_data(estimator, check):
    assert check(type(estimator).__name__, estimator) is None  # A failure raises.


def test_a_fit_changes_nothing_else_is_repeatable_and_can_show_progress(
    estimator, crops, capsys
):
    before, images = estimator.get_params(), [crop.astype(float) for crop in crops]
    assert estimator.fit(images) is estimator
    output = apply(estimator, images)
    assert np.isfinite(output).all()
    assert estimator.get_params() == before
    for image, crop in zip(images, crops, strict=True):
        assert_array_equal(image, crop)
    assert not capsys.readouterr().err

    again = clone(estimator).set_params(verbose=True).fit(images)
    assert_array_equal(apply(pickle.loads(pickle.dumps(again)), images), output)
    assert "4/4" in capsys.readouterr().err


def test_an_unfitted_or_failed_estimator_refuses_to_work(estimator, crops):
    if not get_tags(estimator).requires_fit:
        pytest.skip("This estimator needs no fit.")
    with pytest.raises(NotFittedError):
        apply(estimator, crops)
    estimator.fit(crops)
    with pytest.raises(ValueError, match="empty"):
        estimator.fit([])
    with pytest.raises(NotFittedError):
        apply(estimator, crops)


def test_an_image_does_not_depend_on_the_others(fitted, crops):
    alone = [apply(fitted, [crop]) for crop in crops[:3]]
    assert_array_equal(apply(fitted, crops[:3]), np.concatenate(alone))


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i4", "?", "f2"])
def test_any_dtype_gives_the_result_of_its_values(fitted, crops, dtype):
    image = (crops[0] > 100 if dtype == "?" else crops[0].astype(dtype))[:24, :24]
    assert_same(fitted, [image], [image.astype(float)])


def test_float32_gives_float32(row_estimator, crops):
    output = row_estimator.transform([crop.astype(np.float32) for crop in crops])
    assert output.dtype == np.float32
    assert_allclose(output, row_estimator.transform(crops), atol=1e-3)


def test_colour_becomes_luminance_and_alpha_is_ignored(row_estimator, photos, crops):
    rgb, grey = photos[3][200:265, 200:265], crops[0]
    luminance = rgb @ [0.299, 0.587, 0.114]
    alpha = np.full((65, 65), 255, np.uint8)
    assert_same(row_estimator, [rgb, np.dstack([rgb, alpha])], [luminance] * 2)
    assert_same(row_estimator, [grey[..., None], np.dstack([grey, alpha])], [grey] * 2)


@pytest.mark.parametrize("n_channels", [2, 4, 7])
def test_rows_of_other_channels_need_one_to_be_chosen(
    row_estimator, photos, n_channels
):
    image = np.dstack([photos[2][40 * i :][:40, :50] for i in range(n_channels)])
    with pytest.raises(ValueError, match="parameter channel"):
        fit_apply(row_estimator, [image])
    expected = fit_apply(row_estimator, [image[..., -1]])
    row_estimator.set_params(channel=n_channels - 1)
    assert_array_equal(fit_apply(row_estimator, [image]), expected)
    with pytest.raises(ValueError, match=f"channel must be below {n_channels}"):
        fit_apply(row_estimator.set_params(channel=n_channels), [image])


def test_a_file_with_several_frames_never_gives_only_the_first(
    fitted, photos, tmp_path
):
    path, frames = tmp_path / "stack.tif", [photo[:24, :30] for photo in photos[:3]]
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others)
    assert_same(fitted, read_frames(path), frames)
    if isinstance(fitted, GSMDenoiser):
        as_stack = clone(fitted).set_params(stack=True).transform(frames)
        assert_allclose(fitted.transform([path])[0], as_stack, atol=1e-9)
    else:
        with pytest.raises(ValueError, match=r"stack\.tif.*3 frames.*read_frames"):
            apply(fitted, [path])


def test_a_mask_that_hides_nothing_changes_nothing(fitted, crops):
    assert_same(fitted, [np.ma.masked_array(crops[2], False)], [crops[2]])


@pytest.mark.parametrize(
    "model", [WaveletNeighborhoods(), SubbandModel(), ImageDensity(), GSMCascade()]
)
def test_a_mark_for_no_data_is_refused_where_it_would_spread(model, crops):
    image = crops[0].astype(np.float32)
    image[3, 4] = -3.4e38
    with pytest.raises(ValueError, match=r"Image 0 .*-3\.4e\+38.*no data"):
        fit_apply(model, [image])


@pytest.mark.parametrize("kind", [ImageDensity, GSMCascade])
def test_a_mark_for_no_data_changes_no_bits_far_from_it(kind, crops):
    image = crops[0].astype(np.float32)
    image[3, 4] = -3.4e38
    model = kind("haar", 2, random_state=0).fit(crops)
    bits, expected = model.bit_maps([image, crops[0]])
    assert_allclose(bits[32:], expected[32:])


def test_any_container_gives_the_same_result(fitted, photos):
    for stack in (np.stack(photos[:2])[:, :24, :20], np.stack(photos[3:])[:, :24, :20]):
        forms = stack, tuple(stack), iter(stack), stack.tolist()
        assert_same(fitted, *forms, list(stack))


def test_files_and_pillow_images_give_the_pictures_values(
    fitted, photos, crops, tmp_path
):
    rgb, grey = Image.fromarray(photos[4][150:175, 250:280]), crops[2]
    palette, deep = rgb.quantize(64), grey.astype(np.uint16) * 251
    pictures = [rgb, palette, Image.fromarray(grey > 150), Image.fromarray(deep)]
    values = [np.asarray(rgb), np.asarray(palette.convert("RGB")), grey > 150, deep]
    paths = [tmp_path / f"{i}.png" for i in range(4)]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    assert_same(fitted, pictures, paths, np.array(list(map(str, paths))), values)
    assert_same(fitted, [rgb.convert("CMYK")], values[:1])


def test_a_series_works_with_pandas_output(row_estimator, crops):
    series = pd.Series(crops, index=list("wxyz"))
    expected = clone(row_estimator).fit_transform(crops)
    row_estimator.set_output(transform="pandas")
    for frame in (row_estimator.fit_transform(series), row_estimator.transform(series)):
        assert list(frame.columns) == list(row_estimator.get_feature_names_out())
        assert frame.columns.is_unique
        assert_array_equal(frame, expected)


def test_a_generator_works_once_and_then_says_why_not(row_estimator, crops):
    generator = (crop for crop in crops)
    assert_array_equal(
        row_estimator.fit_transform(generator), row_estimator.transform(crops)
    )
    with pytest.raises(ValueError, match="generator can be read only once"):
        row_estimator.transform(generator)


def test_flat_images_give_finite_results(estimator, crops):
    black, saturated = np.zeros((40, 40)), crops[0].copy()
    saturated[:32] = 255
    for training in ([black], [saturated], [black, saturated, crops[1]]):
        output = apply(estimator.fit(training), [black, saturated, crops[1]])
        assert np.isfinite(output).all()


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.ones((40, 40)), r"\[image\]"),
        (np.ones((40, 40, 3)), r"\[image\]"),
        (np.ones((40, 40)).tolist(), r"\[image\]"),
        (Image.new("L", (40, 40)), r"\[image\]"),
        ("photo.png", r"\[image\]"),
        ([np.ones((3, 40, 40))], "channels come first"),
        ([np.ones((40, 40), complex)], "real numbers"),
        ([np.eye(40), np.where(np.eye(40), np.inf, 1)], "Image 1 contains.* infinity"),
        (np.ones((40, 40, 7)), r"\[image\]"),
        ([np.ones((7, 40, 50))], "channels come first"),
    ],
    ids=range(10),
)
def test_wrong_input_names_the_cause(estimator, images, message):
    with pytest.raises(ValueError, match=message):
        fit_apply(estimator, images)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([np.eye(40), np.where(np.eye(40), np.nan, 1)], "Image 1 contains NaN"),
        (
            [np.eye(40), np.ma.masked_equal(np.eye(40, dtype=int), 1)],
            "Image 1 .*masked",
        ),
        (np.ma.masked_equal([np.eye(40)], 1), "Image 0 .*masked"),
    ],
    ids=range(3),
)
def test_missing_pixels_are_filled_in_or_refused(estimator, images, message):
    if isinstance(estimator, GSMDenoiser):
        assert np.isfinite(fit_apply(estimator, images)).all()
    else:
        with pytest.raises(ValueError, match=message):
            fit_apply(estimator, images)


def test_a_bad_file_among_many_is_named(estimator, crops, tmp_path):
    good, cut = tmp_path / "good.png", tmp_path / "cut.png"
    Image.fromarray(crops[0]).save(good)
    cut.write_bytes(good.read_bytes()[:500])
    with pytest.raises(FileNotFoundError, match=r"Image 1 .*gone\.png"):
        fit_apply(estimator, [good, tmp_path / "gone.png"])
    with pytest.raises(OSError, match=r"Image 1 .*cut\.png"):
        fit_apply(estimator, [good, cut])


@pytest.mark.parametrize("file", ["P.tif", "CMYK.tif", "CMYK.jpg", "YCbCr.tif"])
def test_a_file_of_indices_or_inks_gives_its_picture(fitted, photos, tmp_path, file):
    colour = Image.fromarray(photos[3][200:224, 100:130])
    colour.convert(file.split(".")[0]).save(tmp_path / file, compression="tiff_lzw")
    with Image.open(tmp_path / file) as saved:
        assert_same(fitted, [tmp_path / file], [np.asarray(saved.convert("RGB"))])


def test_the_error_for_a_small_image_gives_the_smallest_valid_size(row_estimator, rng):
    with pytest.raises(ValueError, match="too small") as error:
        row_estimator.transform([rng.random((2, 50))])
    side = int(re.search(r"at least (\d+)x", str(error.value))[1])
    assert np.isfinite(row_estimator.transform([rng.random((side, side))])).all()
    with pytest.raises(ValueError, match="too small"):
        row_estimator.transform([rng.random((side, side - 1))])
