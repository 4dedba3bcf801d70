"""The local stage, against a slow and obvious version of it."""

import numpy as np
import pytest
from scipy import fft

from sklearn_gsm._gsm.model.wiener import NoisyMixture, diagonalize
from sklearn_gsm._restoration.patch.local import LocalStage
from sklearn_gsm._restoration.patch.prior import default_prior
from sklearn_gsm._restoration.patch.settings import Round, Settings
from sklearn_gsm._restoration.patch.spectrum import Spectrum
from sklearn_gsm._restoration.patches import cosine_basis

WHITE = Spectrum.resampled(np.ones((1, 1)))
# With all 64 components on the shortlist, the posterior means are exact.
EXACT = Settings()._replace(
    rounds=(
        Round(1.0, 0.8, 0.9, (0, 0), 64),
        Round(0.5, 0.5, 1.1, (1, 1), 64),
        Round(0.2, 0.4, 0.7, (0, 1), 64),
    ),
    contrast_factor=1.4,
    kaiser_beta=2.0,
    crossover=0.48,
    n_scales=3,
)


def power(down, across, width):
    """Return a low-pass spectrum at frequencies in cycles per pixel, or a flat one."""
    return 0.1 + 0.9 * np.exp(-(width**2) * (down[:, None] ** 2 + 2 * across**2))


def slow_covariance(width):
    """Add up the covariance that each frequency gives a patch's cosine coefficients."""
    f = fft.fftfreq(32)
    waves = np.exp(2j * np.pi * np.outer(np.arange(8), f))
    waves = cosine_basis(8) @ np.kron(waves, waves)
    return (waves * power(f, f, width).ravel() @ waves.conj().T).real / 32**2


def slow_average_of_patches(image, model, shift):
    """Denoise 8x8 patches that lie 4 pixels apart, and average them under a window."""
    padded, basis = np.pad(image, 8, "symmetric"), cosine_basis(8)
    squares = [
        np.s_[y : y + 8, x : x + 8]
        for y in range(4 - 2 * shift[0], len(padded) - 8, 4)
        for x in range(4 - 2 * shift[1], padded.shape[1] - 8, 4)
    ]
    patches = np.array([padded[square].ravel() for square in squares])
    denoised = model.posterior_mean(basis @ patches.T).T @ basis
    denoised += patches.mean(axis=1, keepdims=True)
    window = np.outer(np.kaiser(8, 2), np.kaiser(8, 2))
    total, total_weight = np.zeros((2, *padded.shape))
    for square, patch in zip(squares, denoised, strict=True):
        total[square] += window * patch.reshape(8, 8)
        total_weight[square] += window
    return total[8:-8, 8:-8] / total_weight[8:-8, 8:-8]


def slow_denoise(noisy, gain, blur, n_scales):
    """Run the rounds, and take the low frequencies from the coarser scales."""
    estimate, covariance = noisy, slow_covariance(blur)
    components = [diagonalize(c, covariance) for c in default_prior()._components]
    for data_weight, sigma, step_size, shift, _ in EXACT.rounds:
        mean = data_weight * noisy + (1 - data_weight) * estimate
        model = NoisyMixture(components, gain, sigma)
        average = slow_average_of_patches(mean, model, shift)
        estimate = step_size * average + (1 - step_size) * estimate
    if n_scales == 1:
        return estimate
    height, width = np.array(noisy.shape) // 2
    halved = fft.idctn(fft.dctn(noisy, norm="ortho")[:height, :width], norm="ortho")
    coarse = slow_denoise(halved, gain, blur / 2, n_scales - 1)
    coarse, blended = fft.dctn(coarse, norm="ortho"), fft.dctn(estimate, norm="ortho")
    for y, x in np.ndindex(height, width):
        weight = np.exp(-((np.hypot(y / height, x / width) / 0.48) ** 2))
        blended[y, x] = weight * coarse[y, x] + (1 - weight) * blended[y, x]
    return fft.idctn(blended, norm="ortho")


@pytest.mark.parametrize("blur", [0, 5])
def test_it_equals_a_slow_version_with_every_round_and_scale(noisy, blur):
    image, f = noisy[30:75, 40:93] / 25, fft.fftfreq(64)
    variances = [
        np.var(image[y : y + 8, x : x + 8], ddof=1) for y, x in np.ndindex(38, 46)
    ]
    gain = 1.4 * np.sqrt(np.mean(variances) - np.diag(slow_covariance(blur)).mean())
    spectrum = Spectrum.resampled(power(f, f, blur))
    denoised = LocalStage(default_prior(), EXACT).denoise(image, spectrum)
    errors = np.abs(denoised - slow_denoise(image, gain, blur, n_scales=3))
    assert np.median(errors) < 1e-4
    assert errors.max() < 0.01


def local_psnr(psnr, noisy, clean, sigma, settings):
    denoised = LocalStage(default_prior(), settings).denoise(noisy / sigma, WHITE)
    return psnr(sigma * denoised, clean)


def test_each_coarser_scale_helps_in_a_smooth_region(photos, rng, psnr):
    clean = photos[0][:128, 330:490]
    noisy = rng.normal(clean, 50)
    by_scales = [Settings()._replace(n_scales=n) for n in (1, 2, 3)]
    scores = [local_psnr(psnr, noisy, clean, 50, settings) for settings in by_scales]
    assert min(np.diff(scores)) > 0.5


@pytest.mark.parametrize("sigma", [3, 25, 80])
def test_the_shortlist_loses_little_against_all_components(clean, rng, psnr, sigma):
    clean = clean[:112, :128]
    noisy, short = rng.normal(clean, sigma), Settings()._replace(n_scales=1)
    rounds = tuple(step._replace(n_components=64) for step in short.rounds)
    full = local_psnr(psnr, noisy, clean, sigma, short._replace(rounds=rounds))
    assert local_psnr(psnr, noisy, clean, sigma, short) > full - 0.1
