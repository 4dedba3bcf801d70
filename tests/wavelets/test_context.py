"""A coefficient's context holds the documented values, and only earlier ones."""

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from sklearn_gsm import Context
from sklearn_gsm._wavelets.context import CONTEXTS, CausalRows, RowLayout, Subband
from sklearn_gsm._wavelets.orthonormal import reconstruct


def blocks_of(rows, band):
    return rows.blocks(band, np.arange(rows.values(band).size), 7)


@pytest.mark.parametrize("shape", [(4, 8), (7, 5)])
@pytest.mark.parametrize(
    ("wavelet", "n_levels"), [("haar", 0), ("haar", 2), ("db2", 1)]
)
@pytest.mark.parametrize(
    "context", [None, CONTEXTS["medium"], Context(24, 48, 49, 49)], ids=str
)
def test_a_coefficient_affects_only_column_0_of_its_row_and_later_rows(
    rng, shape, wavelet, n_levels, context
):
    """Column 0 is a triangular map of the coefficients, with a unit diagonal."""
    layout = RowLayout(wavelet, n_levels, context)
    bands = layout.subbands(3)
    blank = CausalRows(np.zeros((3, *shape)), layout)

    def image_of(coefficients):
        values = {}
        for band in bands:
            part, coefficients = np.split(coefficients, [blank.values(band).size])
            values[band] = part.reshape(blank.values(band).shape)
        channels = []
        for c in range(3):
            details = [[values[j, k, c] for k in range(3)] for j in range(n_levels)]
            coarsest = values[n_levels, 0, c]
            channels.append(reconstruct(coarsest, details, wavelet))
        return np.array(channels)

    def rows_of(coefficients):
        rows = CausalRows(image_of(coefficients), layout)
        blocks = [block for band in bands for block in blocks_of(rows, band)]
        width = max(block.shape[1] for block in blocks)
        return np.vstack([np.pad(b, [(0, 0), (0, width - b.shape[1])]) for b in blocks])

    n = 3 * shape[0] * shape[1]
    coefficients = rng.normal(size=n)
    before = rows_of(coefficients)
    for i in range(n):
        # Changing all coefficients from i on tests them together against earlier rows.
        change = np.r_[np.zeros(i), 1, rng.normal(size=n - i - 1)]
        difference = rows_of(coefficients + change) - before
        assert np.abs(difference[:i]).max(initial=0) < 1e-9
        assert_allclose(difference[i], np.eye(before.shape[1])[0], atol=1e-9)


def row_at(rows, band, y, x):
    position = y * rows.values(band).shape[1] + x
    [block] = rows.blocks(band, np.array([position]), 1)
    return block[0]


def test_a_details_row_has_the_nearest_values_of_each_kind(rng):
    green, red, blue = rng.normal(size=(3, 12, 12))
    rows = CausalRows(
        np.array([green, red, blue]), RowLayout("haar", 1, Context(2, 2, 1, 1))
    )
    _, (_, green_vertical, _) = pywt.dwt2(green, "haar")
    approximation, (horizontal, vertical, _) = pywt.dwt2(red - green, "haar")
    expected = [
        vertical[2, 3],
        green_vertical[2, 3],
        vertical[2, 2],
        approximation[2, 2] - approximation[2, 3],
        horizontal[2, 3],
        vertical[1, 3],
        approximation[2, 4] - approximation[2, 3],
    ]
    assert_allclose(row_at(rows, Subband(0, 1, 1), 2, 3), expected)


def test_the_approximations_row_is_relative_to_the_preceding_value(rng):
    image = rng.normal(size=(4, 5))
    rows = CausalRows(image[None], RowLayout("haar", 0, Context(2, 1)))
    band = Subband(0, 0, 0)
    expected = np.array([image[2, 3], image[1, 3], image[1, 2]]) - image[2, 2]
    assert_allclose(np.delete(row_at(rows, band, 2, 3), 2), expected)
    # Column 2 is the mean of a region, which at (0, 1) is just the left neighbour.
    assert_allclose(row_at(rows, band, 0, 1)[2], 0, atol=1e-12)
    region_mean = row_at(rows, band, 2, 3)[2] + image[2, 2]
    assert region_mean == pytest.approx(image[:2, :3].mean(), abs=0.3)
    # In the first column, the value above precedes, and the upper left one is missing.
    assert_allclose(
        np.delete(row_at(rows, band, 2, 0), 2), [image[2, 0] - image[1, 0], 0, 0]
    )


@pytest.mark.parametrize("context", [None, *CONTEXTS.values()], ids=str)
def test_a_wavefront_needs_only_those_before_it(rng, context):
    whole = CausalRows(rng.normal(size=(1, 14, 19)), RowLayout("haar", 1, context))
    for band in [Subband(1, 0, 0), Subband(0, 1, 0)]:
        values = whole.values(band)
        truth, fronts = values.copy(), list(whole.wavefronts(band))
        expected = [whole.at(band, y, x)[:, 1:] for y, x in fronts]
        values[:] = 0
        for (y, x), contexts in zip(fronts, expected, strict=True):
            assert_allclose(whole.at(band, y, x)[:, 1:], contexts)
            values[y, x] += truth[y, x]
        assert_allclose(values, truth)
