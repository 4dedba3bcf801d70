"""The local stage: half-quadratic splitting under a prior of patches, at three scales.

Zoran and Weiss (2011) denoise ``y`` by seeking an image ``x`` that is close to it, and
whose overlapping patches are all likely under a prior. Half-quadratic splitting (Geman
and Yang, 1995) gives each patch a free copy, which a quadratic penalty ties to ``x``,
and then alternates two easy steps. Each round here takes both:

1. ``x`` becomes a weighted mean of ``y`` and the previous round's average of patches.
2. Each patch of ``x`` is denoised on its own, and the overlapping patches are averaged.

There are three departures from Zoran and Weiss. A patch becomes its posterior mean
under the likeliest few of a mixture of GSMs, not the Wiener estimate of one Gaussian.
Patches lie half a side apart, on a grid that shifts between rounds, not at every pixel.
And the weights and noise levels of the rounds are tuned separately, where theirs both
follow from the strength of the penalty.

A patch is too small to see noise at low frequencies. So those frequencies are taken
from a denoised copy of half the size, recursively. This is multiscale denoising on a
DCT pyramid (Facciolo, Pierazzo and Morel, 2017), with a smooth crossover.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._gsm.model.wiener import DiagonalizedGSM, NoisyMixture, diagonalize_all
from ..._utils.parallel import map_threads
from ..._utils.types import Array
from ..patches import Layout, cosine_basis, rms_contrast
from .prior import PatchPrior
from .settings import Round, Settings
from .shortlist import Shortlist
from .spectrum import Spectrum

_PATCHES_PER_BAND = 8192  # Smaller bands suit more threads, but add overhead.
_NoisyPrior = tuple[list[DiagonalizedGSM], Shortlist]


class LocalStage(NamedTuple):
    """Denoises an image of shape (height, width), in units of its noise."""

    prior: PatchPrior
    settings: Settings
    n_jobs: int | None = None

    def denoise(
        self, noisy: Array, spectrum: Spectrum, contrast: float | None = None
    ) -> Array:
        """Denoise under the prior, scaled to ``contrast`` or else to the image's."""
        side = self.prior.side
        sigma = np.sqrt(np.diag(spectrum.cosine_covariance(side)).mean())
        contrast = contrast or rms_contrast(noisy, side, sigma)
        gain = self.settings.contrast_factor * contrast
        return self._at_scales(noisy, spectrum, gain, self.settings.n_scales)

    def _at_scales(
        self, noisy: Array, spectrum: Spectrum, gain: float, n_scales: int
    ) -> Array:
        """Denoise an image, and blend in the low frequencies of a half-size copy.

        The copy is made by cropping the orthonormal DCT, which keeps the noise's power
        at each frequency. Its weight falls as a Gaussian function of the frequency,
        because a sharp cut would cause ringing.
        """
        fine = self._at_one_scale(noisy, spectrum, gain)
        height, width = noisy.shape[0] // 2, noisy.shape[1] // 2
        if n_scales == 1 or min(height, width) < self.prior.side:
            return fine
        halved = fft.idctn(fft.dctn(noisy, norm="ortho")[:height, :width], norm="ortho")
        coarse = self._at_scales(halved, spectrum.halved(), gain, n_scales - 1)
        down, across = (np.arange(n) / n for n in coarse.shape)
        weights = np.exp(-np.add.outer(down**2, across**2) / self.settings.crossover**2)
        # Only the noise that each scale removed is transformed, to keep the precision.
        removed = fft.dctn(noisy - fine, norm="ortho")[:height, :width]
        removed -= fft.dctn(halved - coarse, norm="ortho")
        removed *= weights
        return fine + fft.idctn(removed, s=fine.shape, norm="ortho")

    def _at_one_scale(self, noisy: Array, spectrum: Spectrum, gain: float) -> Array:
        """Run the rounds of half-quadratic splitting."""
        covariance = spectrum.cosine_covariance(self.prior.side)
        prepared, estimate = _prepare(self.prior, covariance.tobytes()), noisy
        for step in self.settings.rounds:
            mean = estimate + step.data_weight * (noisy - estimate)
            average = mean - self._average_noise(mean, prepared, gain, step)
            estimate = estimate + step.step_size * (average - estimate)
        return estimate

    def _average_noise(
        self, image: Array, prepared: _NoisyPrior, gain: float, step: Round
    ) -> Array:
        """Average the expected noise of the patches on a grid.

        The image is extended by reflection, so that its edges are covered as often as
        its interior. Horizontal bands of patches go to threads.
        """
        side, stride = self.prior.side, self.prior.side // 2
        height, width = image.shape
        top, left = (side - stride + n * stride // 2 for n in step.shift)
        padded = np.pad(image, [(top, side - 1), (left, side - 1)], "symmetric")
        basis = cosine_basis(side).astype(np.float32)
        components, shortlist = prepared
        model = NoisyMixture(components, gain, step.sigma, np.float32)

        def sum_noise(band: slice) -> Array:
            layout = Layout(padded[None, band].shape, side)
            numbers = layout.numbers()[:, ::stride, ::stride].ravel()
            rows = layout.patches(padded[None, None, band])[0][numbers]
            # The first pixel is subtracted, so that a large mean costs no precision.
            columns = basis @ (rows - rows[:, :1]).astype(np.float32, copy=False).T
            best = shortlist.best(columns, gain, step.sigma, step.n_components)
            noise = model.expected_noise_among(columns, best).T @ basis
            weights, beta = np.ones(1, np.float32), self.settings.kaiser_beta
            return layout.add_up([noise], numbers, weights, beta)[:, 0]

        tops = np.arange(0, top + height, stride)
        n_bands = min(ceil(len(tops) * width / stride / _PATCHES_PER_BAND), len(tops))
        bands = [slice(y[0], y[-1] + side) for y in np.array_split(tops, n_bands)]
        by_band = map_threads(sum_noise, bands, self.n_jobs)
        sums = np.zeros((2, *padded.shape), np.float32)
        for band, terms in zip(bands, by_band, strict=True):
            sums[:, band] += terms
        noise, weight = sums[:, top : top + height, left : left + width]
        return noise / weight


@lru_cache(maxsize=12)  # This holds three scales of four channels, about 6 MB each.
def _prepare(prior: PatchPrior, covariance_bytes: bytes) -> _NoisyPrior:
    """Prepare a prior for noise of this covariance, times any factor.

    The result is cached, because an image's tiles and frames share it.
    """
    gsms = prior._components
    covariance = np.frombuffer(covariance_bytes).reshape(gsms[0].scatter.shape)
    return diagonalize_all(gsms, covariance), Shortlist(gsms, covariance)
