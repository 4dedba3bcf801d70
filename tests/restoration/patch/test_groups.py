"""A pass of the non-local stage, against a slow and obvious version of it."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_gsm._restoration.patch import groups
from sklearn_gsm._restoration.patch.settings import Pass, Settings

# The radius covers the whole of each image in these tests.
STEP = Pass(0.7, 0.3, 0.5, 1.2, side=4, group_size=6, shift=1, radius=30)


def slow_pass(noisy, estimate):
    """Filter each group by the Wiener filter of its pilot's covariance."""
    n_channels, n_frames, height, width = noisy.shape
    guide, pilot, data = (estimate + w * (noisy - estimate) for w in (0.15, 0.3, 0.7))
    noise = 0.5**2 * (6 + 16 * n_channels) / 2 * np.eye(16 * n_channels)
    squares = {
        (t, y, x): np.s_[:, t, y : y + 4, x : x + 4]
        for t, y, x in np.ndindex(n_frames, height - 3, width - 3)
    }
    grids = ({0, *range(3, n - 4, 4), n - 4} for n in (height, width))
    window = np.outer(np.kaiser(4, 2), np.kaiser(4, 2))
    total, total_weight = np.zeros((2, *noisy.shape))
    for place in product(range(n_frames), *grids):
        reference = guide[squares[place]]
        group = sorted(
            squares.values(), key=lambda s: np.sum((guide[s] - reference) ** 2)
        )[:6]
        X, Y = (np.array([image[s].ravel() for s in group]) for image in (pilot, data))
        scatter = 6 * np.cov(X.T, bias=True)
        wiener = np.linalg.solve(scatter + noise, scatter)
        filtered = Y.mean(axis=0) + (Y - Y.mean(axis=0)) @ wiener
        weight = window / (0.3 + np.trace(wiener @ wiener))
        for square, patch in zip(group, filtered, strict=True):
            total[square] += weight * patch.reshape(-1, 4, 4)
            total_weight[square] += weight
    return estimate + 1.2 * (total / total_weight - estimate)


@pytest.mark.parametrize("contrast", [1, 1000])
@pytest.mark.parametrize(("n_channels", "n_frames"), [(1, 1), (3, 2)])
def test_it_equals_a_slow_version(rng, monkeypatch, n_channels, n_frames, contrast):
    monkeypatch.setattr(groups, "_BLOCK_SIDE", 8)
    estimate = rng.normal(0, contrast, (n_channels, n_frames, 13, 17))
    noisy = rng.normal(estimate)
    stage = groups.NonlocalStage(Settings(kaiser_beta=2.0))
    refined = stage.refine(noisy.astype(np.float32), estimate.astype(np.float32), STEP)
    assert_allclose(refined, slow_pass(noisy, estimate), atol=2e-3)


@pytest.mark.parametrize("n", [1, 2, 12, 13, 32, 51])
def test_the_inverse_cholesky_factors_are_those_of_lapack(rng, n):
    X = rng.normal(size=(5, n, n + 3))
    matrices = X @ X.swapaxes(1, 2)
    expected = np.linalg.inv(np.linalg.cholesky(matrices))
    assert_allclose(groups.inverse_cholesky(matrices), expected, atol=1e-10)
