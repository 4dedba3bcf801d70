"""Hot and dead pixels go, and stars stay."""

import numpy as np
import pytest
from scipy import ndimage

from sklearn_gsm import GSMDenoiser
from sklearn_gsm._restoration.noise.hot_pixels import repair_channels, repair_hot_pixels


@pytest.mark.parametrize("hot", [1800, 65535])
def test_faulty_pixels_are_repaired(photos, rng, method, hot):
    clean = 500 + 3.0 * photos[0][:200, :200]
    noisy = rng.poisson(clean).astype(np.uint16)
    noisy[5::20, 7::20], noisy[15::40, 13::40] = hot, 0
    [denoised] = GSMDenoiser(method=method).transform([noisy])
    is_faulty = (noisy == hot) | (noisy == 0)
    assert np.quantile(np.abs(denoised - clean)[is_faulty], 0.9) < 30


@pytest.mark.parametrize("width", [1.3, 2, 4])
@pytest.mark.parametrize("peak", [8, 30, 3000])
def test_stars_are_not_faulty(rng, width, peak):
    points = np.zeros((200, 200))
    points[10::20, 10::20] = 1
    stars = ndimage.gaussian_filter(points, width / 2.355)
    n_found = repair_hot_pixels(rng.normal(peak * stars / stars.max())).sum()
    # A faint star that is hardly wider than a pixel can't always be told from a fault.
    assert n_found <= (10 if (width, peak) == (1.3, 8) else 0)


def test_noise_and_fine_detail_are_not_faulty(photos, rng):
    assert not repair_hot_pixels(rng.normal(size=(500, 500))).any()
    assert repair_hot_pixels(rng.normal(photos[2] / 5)).mean() < 1e-4


def test_dots_beside_thin_lines_are_not_faulty(rng):
    page = rng.normal(size=(60, 120))
    page[20:28, 10:60:10] -= 80
    page[17, 10:120:10] -= 80
    assert np.argwhere(repair_hot_pixels(page))[:, 1].tolist() == [70, 80, 90, 100, 110]


def test_a_white_speck_is_not_repaired_in_only_some_channels(rng):
    channels = rng.normal(size=(3, 40, 40))
    channels[:, 10, 10] += 30
    channels[1, 9:12:2, 10] += 10  # In this channel, the speck is no lone pixel.
    channels[0, 30, 30] += 30
    repaired = channels.copy()
    assert np.argwhere(repair_channels(repaired, False)).tolist() == [[0, 30, 30]]
    assert np.argwhere(repaired != channels).tolist() == [[0, 30, 30]]
