"""The blur and the step toward the data, against SciPy and dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import convolve

from sklearn_gsm._restoration.inverse.blur import Blur
from sklearn_gsm._restoration.inverse.data_term import DataTerm
from sklearn_gsm._restoration.inverse.psf import check_psf
from sklearn_gsm._restoration.noise.stabilizer import Stabilizer


@pytest.mark.parametrize("shape", [(3, 5), (4, 4), (1, 2), (6, 3)])
def test_the_blur_is_scipys_convolution_and_has_its_adjoint(rng, shape):
    psf, (image, other) = rng.random(shape), rng.normal(size=(2, 11, 14))
    blur = Blur(check_psf(psf).kernels[0], image.shape)
    expected = convolve(image, psf / psf.sum(), "same")
    assert_allclose(blur.apply(np.pad(image, blur.margins)), expected, atol=1e-6)
    spread = blur.adjoint(other)
    scene = rng.normal(size=spread.shape)
    assert np.vdot(blur.apply(scene), other) == pytest.approx(np.vdot(scene, spread))


def test_the_step_solves_the_ridge_regression_on_the_observed_pixels(rng):
    kernel, penalty = check_psf(rng.random((3, 3))).kernels[0], 0.02
    image, scene = rng.normal(size=(10, 10)), rng.normal(size=(12, 12))
    image[4, 5] = np.nan
    is_observed = ~np.isnan(image)
    points = np.eye(scene.size).reshape(-1, *scene.shape)
    H = np.array([convolve(x, kernel, "valid")[is_observed] for x in points]).T
    residuals = image[is_observed] - H @ scene.ravel()
    change = np.linalg.solve(H.T @ H + penalty * np.eye(scene.size), H.T @ residuals)
    unit_noise = Stabilizer(np.zeros(1), np.ones(1))
    term = DataTerm(
        image, [-np.inf, np.inf], Blur(kernel, image.shape), unit_noise, 0.0
    )
    errors = term.step(scene, penalty).ravel() / (1 + penalty) - change
    # Conjugate gradients are stopped early.
    assert np.linalg.norm(errors) < 0.1 * np.linalg.norm(change)


@pytest.mark.parametrize("shape", [(3, 5, 3), (9, 1, 3), (3, 3, 81)])
def test_a_volumes_own_light_does_not_wrap_around(rng, shape):
    psf, (volume, other) = rng.random(shape), rng.normal(size=(2, 4, 5, 50))
    blur = Blur(psf / psf.sum(), volume.shape)
    expected = convolve(volume, psf / psf.sum(), "same")
    assert_allclose(blur.apply(np.pad(volume, blur.margins)), expected, atol=1e-6)
    spread = blur.adjoint(other)
    scene = rng.normal(size=spread.shape)
    assert np.vdot(blur.apply(scene), other) == pytest.approx(np.vdot(scene, spread))
