"""``WaveletNeighborhoods`` draws rows repeatably, and says where they came from."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm import WaveletNeighborhoods
from sklearn_gsm._wavelets import spectra


def test_kept_rows_ignore_the_images_order_and_units(crops):
    model = WaveletNeighborhoods(max_samples=800).fit(crops)
    alone = [model.transform([crop]) for crop in crops]
    assert [len(rows) for rows in alone] == [800, 800, 784, 800]
    assert_array_equal(model.transform(crops[::-1]), np.vstack(alone[::-1]))
    assert_allclose(model.transform([crops[0] / 255]) * 255, alone[0], atol=1e-9)


def test_kept_rows_follow_the_seed_and_differ_between_images(rng):
    images = rng.random((2, 30, 30))

    def positions(**params):
        model = WaveletNeighborhoods(max_samples=50, **params)
        return model.fit(images).locate(images).position

    first = positions(random_state=0)
    assert_array_equal(positions(random_state=0, neighborhood="3x3"), first)
    assert (positions(random_state=1) != first).any()
    assert (first[:50] != first[50:]).any()


@pytest.mark.parametrize("wavelet", ["steerable", "db2"])
def test_locations_index_the_rows_of_a_full_transform(columns_as_maps, crops, wavelet):
    model = WaveletNeighborhoods(wavelet, max_samples=300, random_state=0)
    rows, locations = model.fit_transform(crops), model.locate(crops)
    maps = locations.to_maps(rows[:, 0])
    for i, crop in enumerate(crops):
        full = columns_as_maps(crop, wavelet=wavelet)["center"]
        in_image = locations.image == i
        assert locations.shapes[i] == full.shape
        assert_array_equal(
            rows[in_image, 0], full[tuple(locations.position[in_image].T)]
        )
        assert np.isfinite(maps[i]).sum() == (maps[i] == full).sum() == in_image.sum()
    with pytest.raises(ValueError, match="one value for each"):
        locations.to_maps(rows[1:, 0])


def test_an_output_beyond_memory_is_refused_before_any_work():
    huge = np.broadcast_to(np.uint8(0), (2**22, 2**22))
    with pytest.raises(MemoryError, match="max_samples"):
        WaveletNeighborhoods().fit_transform([huge] * 100)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"wavelet": "morl"}, "wavelet must be"),
        ({"wavelet": "haar", "orientation": 3}, "orientation must be less than 3"),
        ({"wavelet": "haar", "n_orientations": 0}, "n_orientations"),
        ({"level": -1}, "level"),
        ({"neighborhood": "7x7"}, "neighborhood must be"),
        ({"max_samples": 0}, "max_samples"),
    ],
)
def test_bad_parameters_are_named(crops, params, message):
    with pytest.raises(ValueError, match=message):
        WaveletNeighborhoods(**params).fit(crops)


@pytest.mark.parametrize("max_samples", [None, 1000])
def test_the_subbands_are_never_all_in_memory(monkeypatch, rng, max_samples):
    monkeypatch.setattr(spectra, "_MAX_CACHED_BYTES", 0)  # The filters count too.
    image = rng.random((700, 900))
    tracemalloc.start()
    rows = WaveletNeighborhoods(max_samples=max_samples).fit_transform([image])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - rows.nbytes < 6.5 * image.nbytes
