"""GSMCascade is a normalized density that scores, explains and samples images."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy import stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sklearn_gsm import GSMCascade
from sklearn_gsm._io import pillow
from sklearn_gsm._wavelets.orthonormal import decompose


def test_the_density_of_a_tiny_image_integrates_to_one(rng):
    """The integral over images of 1 x 3 pixels is taken by importance sampling."""
    model = GSMCascade("haar", 2, mu=0.8).fit([rng.laplace(size=(60, 60))])
    proposal = stats.multivariate_t(shape=np.eye(3), df=1, seed=0)
    X = proposal.rvs(1500)
    ratios = np.exp(3 * model.score_samples(list(X[:, None])) - proposal.logpdf(X))
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))
    assert stats.sem(ratios) < 0.07


@pytest.fixture(scope="module")
def training(photos):
    return [photos[1][:255], photos[3][200:, :301]]


@pytest.fixture(scope="module")
def fitted(training):
    return GSMCascade(random_state=0).fit(training)


def test_linked_multipliers_save_bits_on_another_photograph(fitted, training, photos):
    independent = GSMCascade(mu=0, random_state=0).fit(training)
    bits = fitted.bits_per_pixel(photos[:1])
    assert bits < independent.bits_per_pixel(photos[:1]) - 0.3


def test_multipliers_follow_the_local_contrast(fitted, rng):
    image = rng.normal(100, 1, (67, 130, 3))
    image[:, 64:, 0] = rng.normal(100, 20, (67, 66))
    [maps] = fitted.multipliers([image])
    diagonal = maps[0, 2]
    band_shape = decompose(image[..., 0], "haar", 1)[1][0][2].shape
    assert diagonal.shape == (*band_shape, 3)
    ratios = diagonal[:, 36:60].mean(axis=(0, 1)) / diagonal[:, 4:28].mean(axis=(0, 1))
    assert ratios[0] > 5 > 1.2 > ratios[1:].max()


def test_a_fit_to_sampled_images_recovers_the_parameters(fitted):
    images = fitted.sample(3, (257, 300))
    refitted = GSMCascade().fit(images)
    assert images.shape == (3, 257, 300)
    assert refitted.mu_ == pytest.approx(fitted.mu_, abs=0.01)
    assert_allclose(refitted.gains_, fitted.gains_[..., 1], rtol=0.15)


def test_errors_and_warnings_name_the_parameter(crops):
    with pytest.raises(NotFittedError, match="give it a mu"):
        GSMCascade().sample_pairs(1)
    with pytest.raises(ValueError, match="mu"):
        GSMCascade(mu=1).fit(crops)
    with pytest.raises(ValueError, match="size must be a pair"):
        GSMCascade(n_levels=2).fit(crops[2:3]).sample(size=5)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        GSMCascade(max_iter=1).fit(crops)


def test_the_cascade_has_no_nested_estimator():
    with pytest.raises(ValueError, match="Invalid parameter 'estimator'"):
        GSMCascade().set_params(estimator__prior="student")


def test_each_file_is_decoded_once(crops, tmp_path, monkeypatch):
    paths = [tmp_path / f"{i}.png" for i in range(len(crops))]
    for path, crop in zip(paths, crops, strict=True):
        Image.fromarray(crop).save(path)
    monkeypatch.setattr(pillow, "to_frame", Mock(wraps=pillow.to_frame))
    assert GSMCascade(n_levels=2).fit(paths).bin_width_ == 1
    assert pillow.to_frame.call_count == len(paths)
