"""Which patches, channels and frames are found to be alike."""

import numpy as np
import pytest

from sklearn_gsm._restoration.patch.matching import (
    correlation,
    match,
    related_channels,
    related_frames,
)
from sklearn_gsm._restoration.patches import Layout


def places_of(groups, layout):
    """Turn each group's numbers into a set of (frame, top, left)."""
    places = {number: place for place, number in np.ndenumerate(layout.numbers())}
    return [{places[number] for number in group} for group in groups]


@pytest.mark.parametrize("offset", [0, 1e4])
def test_it_finds_the_nearest_patches_over_all_channels_and_frames(rng, offset):
    images = rng.normal(offset, 1, (2, 3, 14, 17)).astype(np.float32)
    tops, lefts = np.array([0, 10]), np.array([2, 7, 13])
    groups = match(images, tops, lefts, side=4, radius=20, group_size=5)
    patches = {
        (t, y, x): images[:, t, y : y + 4, x : x + 4]
        for t, y, x in np.ndindex(3, 11, 14)
    }
    expected = [
        set(
            sorted(patches, key=lambda p: np.sum((patches[p] - patches[t, y, x]) ** 2))[
                :5
            ]
        )
        for t in range(3)
        for y in tops
        for x in lefts
    ]
    assert places_of(groups, Layout((3, 14, 17), 4)) == expected


def test_the_search_reaches_its_radius_in_every_direction(rng):
    image = rng.normal(size=(90, 90)).astype(np.float32)
    copies = {(0, y, x) for y in (28, 40, 52) for x in (28, 40, 52)}
    for _, y, x in [*copies, (0, 40, 80)]:
        image[y : y + 6, x : x + 6] = image[40:46, 40:46]
    groups = match(image[None, None], np.array([40]), np.array([40]), 6, 12, 10)
    [found] = places_of(groups, Layout((1, 90, 90), 6))
    assert copies < found
    assert (0, 40, 80) not in found


def test_a_reference_is_in_its_group_even_if_all_patches_are_equal():
    groups = match(np.ones((1, 1, 20, 20), np.float32), *[np.array([9])] * 2, 4, 8, 3)
    assert (0, 9, 9) in places_of(groups, Layout((1, 20, 20), 4))[0]


@pytest.fixture(scope="module")
def scenes(photos):
    return photos[0][100:300, 100:300] * 1.0, photos[1][100:300, 200:400] * 1.0


def test_channels_join_those_with_the_same_edges_whatever_the_sign(scenes):
    a, b = scenes
    channels = np.array([a, b, -np.sqrt(a), np.zeros_like(a), b**2])
    assert related_channels(channels) == [[0, 2], [1, 4], [3]]
    assert related_channels(np.array([a] * 6)) == [[0, 1, 2, 3], [4, 5]]


def test_runs_of_frames_end_at_cuts_and_are_short(scenes):
    a, b = scenes
    panning = [a[3 * t : 3 * t + 96, 5 * t : 5 * t + 96] for t in range(8)]
    frames = np.array([*panning, b[:96, :96], a[:96, :96], a[:96, :96]])
    assert related_frames(frames) == [
        slice(0, 4),
        slice(4, 8),
        slice(8, 9),
        slice(9, 11),
    ]


def test_the_correlation_is_that_of_the_gradients_at_the_best_shift(rng):
    a, b = rng.normal(size=(2, 200, 200))
    assert correlation(a, 3 * a + 4 * b, 32, 0) == pytest.approx(0.6, abs=0.01)
    shifted = np.roll(a, (2, -4), axis=(0, 1))
    assert correlation(a, shifted, 32, 4) == pytest.approx(30 * 28 / 32**2, abs=0.01)
    assert correlation(a, shifted, 32, 2) < 0.1
