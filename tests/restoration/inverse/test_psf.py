"""A point spread function is read from any of its forms, or refused with the cause."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from sklearn_gsm import GSMDeconvolver
from sklearn_gsm._restoration.inverse.psf import check_psf


def test_files_give_the_kernel_of_the_array(tmp_path):
    psf = np.array([[1, 2, 0], [3, 9, 1], [0, 0, 4]], np.uint8)
    np.save(tmp_path / "psf.npy", psf)
    np.savetxt(tmp_path / "psf.csv", psf, delimiter=",")
    np.savetxt(tmp_path / "psf.txt", psf)
    Image.fromarray(psf).save(tmp_path / "psf.png")
    for path in tmp_path.iterdir():
        assert_allclose(check_psf(path).kernels, [psf / 20])


@pytest.mark.parametrize(
    ("psf", "message"),
    [
        (np.ones((0, 3)), "empty"),
        ([[1, np.nan]], "finite"),
        ([[1, np.inf]], "finite"),
        ([[1, -1]], "sums to zero"),
        (np.zeros((3, 3)), "sums to zero"),
        ([1, 2, 1], r"pass \[psf\]"),
        (np.fft.ifftshift(np.pad(np.ones((3, 3)), 4)), "corners.*fftshift"),
        (None, "real numbers"),
        ("absent.png", "neither an array nor a file"),
        (np.ones((3, 21)), "larger than the image"),
        (np.arange(1, 19).reshape(3, 3, 2), "2 channels"),
    ],
)
def test_a_psf_that_cannot_work_is_refused(rng, psf, message):
    with pytest.raises(ValueError, match=f"psf.*{message}"):
        GSMDeconvolver(psf).transform([rng.normal(size=(20, 20, 3))])


@pytest.mark.parametrize(
    ("shape", "centre"),
    [
        ((12, 12), (6, 6)),
        ((12, 12), (5, 5)),
        ((12, 12), (5.5, 5.5)),
        ((13, 12), (6, 6)),
    ],
)
def test_a_symmetric_psf_shifts_nothing(rng, shape, centre):
    def spot(shape, centre):
        down, across = np.indices(shape) - np.reshape(centre, (2, 1, 1))
        return np.exp(-(down**2 + across**2) / (2 * 1.3**2))

    measured = rng.normal(spot(shape, centre), 0.002)
    image = rng.normal(500 * spot((25, 25), (12, 12)), 1)
    [result] = GSMDeconvolver(measured, 1).transform([image])
    assert_allclose(ndimage.center_of_mass(result[9:16, 9:16]), 3, atol=0.05)
    assert result.max() > 2 * image.max()


def bead(shape, centre):
    z, y, x = np.indices(shape) - np.reshape(centre, (3, 1, 1, 1))
    return np.exp(-(z**2) / 8 - (y**2 + x**2) / 3)


@pytest.mark.parametrize("centre", [(10, 12, 12), (9.5, 11.5, 11.5), (8, 15, 9.5)])
@pytest.mark.parametrize("background", [0, 100])
def test_a_measured_bead_is_centred_and_loses_its_background(rng, centre, background):
    measured = rng.poisson(20_000 * bead((20, 24, 24), centre) + background)
    [kernel] = check_psf(measured.astype(np.uint16), is_volume=True).kernels
    expected = bead(kernel.shape, np.array(kernel.shape) // 2)
    assert_allclose(kernel, expected / expected.sum(), atol=0.04 / expected.sum())


@pytest.mark.parametrize("peak", [300, 20_000])
def test_a_cameras_offset_and_noise_leave_a_bead_its_light(rng, peak):
    clean = bead((21, 41, 41), (10, 20, 20))
    [kernel] = check_psf(rng.normal(peak * clean + 100, 3), is_volume=True).kernels
    assert kernel.max() == pytest.approx(1 / clean.sum(), rel=0.05)


@pytest.mark.parametrize("least", [-np.inf, 0], ids=["signed", "clipped"])
def test_the_noise_that_a_subtraction_leaves_is_cleared(rng, least):
    clean = bead((21, 31, 31), (10, 15, 15))
    measured = rng.normal(500 * clean, 3).clip(least)
    [kernel] = check_psf(measured, is_volume=True).kernels
    assert kernel.max() == pytest.approx(1 / clean.sum(), rel=0.05)
    assert np.count_nonzero(kernel) < clean.size / 10


def test_a_faint_bead_loses_its_background(rng):
    clean = bead((21, 21, 21), (10, 10, 10))
    [kernel] = check_psf(rng.normal(36 * clean + 100, 3), is_volume=True).kernels
    core = tuple(slice(n // 2 - 1, n // 2 + 2) for n in kernel.shape)
    expected = clean[9:12, 9:12, 9:12].sum() / clean.sum()
    assert kernel[core].sum() == pytest.approx(expected, rel=0.2)


def test_a_hot_voxel_is_not_the_centre_of_a_bead(rng):
    measured = rng.normal(2000 * bead((21, 21, 21), (10, 10, 10)) + 100, 3)
    measured[3, 4, 5] = 4095
    [kernel] = check_psf(measured, is_volume=True).kernels
    assert ndimage.uniform_filter(kernel, 3).argmax() == kernel.size // 2


def test_a_lopsided_psf_that_peaks_in_the_middle_stays_there():
    psf = bead((9, 7, 7), (4, 3, 3))
    psf[5:] *= 0.6
    assert_allclose(check_psf(psf, is_volume=True).kernels, [psf / psf.sum()])


def test_an_aberrated_bead_is_centred_on_its_brightest_voxel():
    aberrated = bead((24, 15, 15), (8, 7, 6)) + 0.6 * bead((24, 15, 15), (15, 7, 6))
    [kernel] = check_psf(aberrated, is_volume=True).kernels
    assert kernel.argmax() == kernel.size // 2
    assert ndimage.center_of_mass(kernel)[0] > len(kernel) // 2 + 2


@pytest.mark.parametrize("side", [3, 5, 7, 9])
def test_a_tightly_cropped_psf_has_no_background(side):
    psf = bead((side,) * 3, (side // 2,) * 3)
    assert_allclose(check_psf(psf, is_volume=True).kernels, [psf / psf.sum()])


def test_a_volumes_psf_in_the_corners_is_refused():
    with pytest.raises(ValueError, match=r"fftshift\(psf, axes=\(0, 1, 2\)"):
        check_psf(np.fft.ifftshift(bead((16,) * 3, (8,) * 3)), is_volume=True)
