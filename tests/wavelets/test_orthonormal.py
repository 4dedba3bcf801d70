"""The orthonormal transform is invertible at any size, and its Jacobian is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_gsm._wavelets.orthonormal import decompose, reconstruct, to_pixel_map


def flatten(levels):
    approximations, details = levels
    bands = [band for level in details for band in level]
    return np.concatenate([approximations[-1], *bands], axis=None)


@pytest.mark.parametrize("shape", [(8, 8), (7, 10), (9, 5), (1, 6), (1, 1)])
@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym8"])
def test_the_transform_inverts_and_the_map_adds_its_log_jacobian(rng, wavelet, shape):
    image = rng.random(shape)
    levels = decompose(image, wavelet, 3)
    (*_, coarsest), details = levels
    assert_allclose(reconstruct(coarsest, details, wavelet), image)

    impulses = np.eye(image.size).reshape(-1, *shape)
    matrix = np.array([flatten(decompose(impulse, wavelet, 3)) for impulse in impulses])
    log_jacobian = np.linalg.slogdet(matrix)[1]
    total = to_pixel_map(coarsest, details, shape).sum()
    assert total == pytest.approx(flatten(levels).sum() + log_jacobian)
