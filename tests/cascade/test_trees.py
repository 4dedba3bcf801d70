"""Subbands become rows of quadtrees, and back."""

import numpy as np
from numpy.testing import assert_array_equal

from sklearn_gsm._cascade.hidden_markov import to_bands, to_trees


def test_a_nodes_children_are_the_block_at_its_position(rng):
    bands = [rng.random(shape) for shape in [(7, 9), (3, 5), (2, 2)]]
    trees = to_trees([[band] for band in bands], 0, (2, 3))
    assert trees[4, 0] == bands[2][1, 1]
    assert_array_equal(trees[4, 1:5], [*bands[1][2, 2:4], np.nan, np.nan])
    assert_array_equal(trees[4, 9:13], bands[0][4:6, 6:8].ravel())
    restored = to_bands(trees, (2, 3), 3)
    for before, after in zip(bands, restored, strict=True):
        assert_array_equal(before, after[: len(before), : before.shape[1]])
