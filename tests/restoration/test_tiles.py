"""Tiles blend into the result of the whole image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm import GSMDenoiser
from sklearn_gsm._restoration import tiles


def test_tiles_leave_no_seams(psnr, photos, rng, method, monkeypatch):
    clean = photos[2][:200, :330]
    noisy, model = rng.normal(clean, 25), GSMDenoiser(25, method)
    [whole] = model.transform([noisy])
    monkeypatch.setattr(tiles, "_MAX_SIDE", 170)
    [tiled] = model.transform([noisy])
    assert psnr(tiled, clean) > psnr(whole, clean) - 0.05
    errors = [np.mean((x - clean) ** 2, axis=0)[100:220] for x in (tiled, whole)]
    assert_allclose(*errors, rtol=0.1)  # in every column near the cut


def test_the_weights_sum_to_one_and_ignore_the_edges_of_tiles():
    total = np.zeros((1100, 2500))
    for tile in tiles.cut_into_tiles(total.shape):
        total[tile.pixels] += tile.weights
        assert tile.pixels[1].start == 0 or not tile.weights[:, :20].any()
    assert_allclose(total, 1)


@pytest.mark.parametrize("shape", [(64, 256, 256), (300, 210, 200), (3, 900, 1100)])
def test_blocks_are_bounded_and_their_weights_sum_to_one(shape):
    total = np.zeros(shape, np.float32)
    for block in tiles.cut_into_blocks(shape):
        assert total[block.pixels].size <= 64 * 256 * 256
        total[block.pixels] += block.weights
    assert_allclose([total.min(), total.max()], 1, rtol=1e-6)


@pytest.mark.usefixtures("quick")
def test_threads_that_share_the_tiles_give_the_same_result(photos, rng, monkeypatch):
    monkeypatch.setattr(tiles, "_MAX_SIDE", 120)
    noisy = [rng.poisson(photos[0][:130, :200])]
    assert_array_equal(*(GSMDenoiser(n_jobs=n).transform(noisy) for n in (1, 2)))
