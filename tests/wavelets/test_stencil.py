"""A row holds the neighbours that were asked for, also at the edges."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gsm import Neighborhood, SteerablePyramid, WaveletNeighborhoods


def test_paper_neighborhood_matches_a_loop_over_the_pyramid(rng):
    image = rng.random((48, 40))
    bands = SteerablePyramid(4, 6).decompose(image)
    padded = np.pad(bands[1, 2], 1, "reflect")
    expected = [
        [
            bands[1, 2][y, x],
            *(padded[y + dy, x + dx] for dy, dx in [(0, 1), (1, 0), (1, 2), (2, 1)]),
            *(bands[1, k][y, x] for k in (0, 1, 3, 4, 5)),
            bands[2, 2][y // 2, x // 2],
            bands[3, 2][y // 4, x // 4],
        ]
        for y, x in np.ndindex(24, 20)
    ]
    model = WaveletNeighborhoods(level=1, orientation=2)
    assert_array_equal(model.fit_transform([image]), expected)
    assert " ".join(model.get_feature_names_out()) == (
        "center up1 left1 right1 down1 orientation0 orientation1 orientation3 "
        "orientation4 orientation5 parent grandparent"
    )


@pytest.mark.parametrize("wavelet", ["steerable", "db3"])
@pytest.mark.parametrize(
    "neighborhood", ["paper", "3x3", "5x5", Neighborhood([(0, 4), (-3, -2), (6, 6)])]
)
def test_a_neighbor_is_never_the_coefficient_itself(rng, wavelet, neighborhood):
    images = [rng.random((23, 26))]
    model = WaveletNeighborhoods(wavelet, neighborhood=neighborhood)
    rows = model.fit_transform(images)
    alone = WaveletNeighborhoods(wavelet, neighborhood="center").fit_transform(images)
    assert_array_equal(rows[:, :1], alone)
    assert (rows[:, 1:] != alone).all()


def test_neighbors_are_mirrored_at_the_edges(columns_as_maps, rng):
    maps = columns_as_maps(rng.random((9, 12)), neighborhood="5x5")
    assert len(maps) == 25
    assert_array_equal(maps["up2"], maps["center"][[2, 3, 0, 1, 2, 3, 4, 5, 6]])
    assert_array_equal(maps["down1_right1"][-1, -1], maps["center"][-2, -2])


@pytest.mark.parametrize(
    "offsets", [[(0, 0)], [(0, 1), (0, 1)], [(0.5, 1)], [1, 2], [(1, 2), (3,)], None]
)
def test_bad_offsets_are_refused(offsets):
    with pytest.raises(ValueError, match="offsets must"):
        Neighborhood(offsets)


def test_other_orientations_must_be_true_or_false():
    with pytest.raises(TypeError, match="other_orientations"):
        Neighborhood(other_orientations="no")


def test_ancestors_are_named_by_generation():
    model = WaveletNeighborhoods(neighborhood=Neighborhood(n_ancestors=3))
    names = model.fit(["unread.png"]).get_feature_names_out()
    assert list(names) == ["center", "parent", "grandparent", "great_grandparent"]
