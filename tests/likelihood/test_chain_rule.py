"""Each subband gets the documented training rows, and a model of their size."""

import numpy as np
from numpy.testing import assert_allclose

from sklearn_gsm import GSMDensity, ImageDensity
from sklearn_gsm._likelihood.base import Dequantizer
from sklearn_gsm._likelihood.chain_rule import RowSampler
from sklearn_gsm._likelihood.grid import Grid
from sklearn_gsm._wavelets.context import RowLayout

LAYOUT = RowLayout("haar", n_levels=2)
ROWS = RowSampler(Dequantizer([Grid(1)], 0, False), LAYOUT, LAYOUT.subbands(1))


def test_without_a_quota_every_coefficient_is_in_exactly_one_subband(rng):
    image = rng.normal(size=(16, 24))
    first = image[:4, :4].sum() / 4
    rows = np.vstack([[first], *ROWS.draw(image, "image", np.inf).values()])
    assert rows.shape == (image.size, 1)
    assert_allclose(np.sum(rows**2), np.sum(image**2))


def test_the_quota_halves_with_each_coarser_level(rng):
    samples = ROWS.draw(rng.normal(size=(64, 64)), "image", 100)
    assert [len(samples[0, k, 0]) for k in range(3)] == [100] * 3
    assert [len(samples[1, k, 0]) for k in range(3)] == [50] * 3


def test_an_estimator_may_choose_its_own_size(rng):
    """The pixels come from two narrow bumps, which one Gaussian can't describe."""
    image = rng.normal(rng.choice([0, 20], (30, 30)))
    estimator = GSMDensity("gaussian", n_components="auto")
    model = ImageDensity(n_levels=0, estimator=estimator, random_state=0).fit([image])
    assert len(model.estimators_[0, 0, 0].weights_) == 2
