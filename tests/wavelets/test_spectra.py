"""The pyramid's frequency responses, and their cache."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_gsm import SteerablePyramid
from sklearn_gsm._wavelets import spectra
from sklearn_gsm._wavelets.spectra import MirrorLevel, angular_response, radial_response


def test_a_shifted_level_has_the_energy_of_the_neighboring_subbands(rng):
    image = rng.normal(size=(32, 40))
    subbands = SteerablePyramid(2, 4).decompose(image)
    expected = {
        -1: [subbands["residual_highpass"]],
        0: [subbands[0, k] for k in range(4)],
        1: [subbands[1, k] for k in range(4)],
    }
    for octave, reference in expected.items():
        level = MirrorLevel(image.shape, 0, 4, image.dtype, octave)
        bands = dict(level.analyze(level.forward(image), range(4), quadrature=False))
        energy = np.square(list(bands.values())).sum()
        assert energy == pytest.approx(np.square(reference).sum(), rel=1e-12)


def test_the_squared_radial_responses_sum_to_one():
    radius = np.geomspace(0.01, 2, 200)
    kinds = {1: "highpass", 1 / 2: "bandpass", 1 / 4: "bandpass", 1 / 8: "lowpass"}
    responses = [radial_response(radius, peak, kind) for peak, kind in kinds.items()]
    assert_allclose(np.square(responses).sum(axis=0), 1)


@pytest.mark.parametrize("n", [1, 2, 6])
def test_the_squared_angular_responses_sum_to_one(n):
    angles = np.linspace(0, 6, 50) - np.pi * np.arange(n)[:, None] / n
    responses = angular_response(np.cos(angles), n, quadrature=False)
    assert_allclose(np.square(responses).sum(axis=0), 1)


def test_cached_filters_stay_within_their_limit_and_change_nothing(monkeypatch):
    monkeypatch.setattr(spectra, "_cached_filters", cache := {})
    monkeypatch.setattr(spectra, "_MAX_CACHED_BYTES", 10**5)
    pyramid, results = SteerablePyramid(1), {}
    for side in [20, 20, 30, 40, 200, 30, 20]:
        band = pyramid.decompose(np.eye(side))[0, 1]
        assert (results.setdefault(side, band) == band).all()
        assert 0 < sum(response.nbytes for response in cache.values()) <= 10**5
