"""The patch method: a local stage under the prior, and then a non-local stage.

The local stage denoises each channel of each frame alone. Its result is the pilot of
the non-local stage, which takes related channels and short runs of frames together.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._utils.types import Array
from .groups import NonlocalStage, local_mean
from .local import LocalStage
from .matching import related_channels, related_frames
from .prior import PatchPrior
from .settings import Settings
from .spectrum import Spectrum

# Values are rounded to this step, which is lost in the noise. Otherwise the last bits
# of the input, which depend on the image's units, could decide which patches match.
_QUANTUM = 2.0**-14
# Changes over time are sought under blurs of these widths, in pixels. A soft threshold
# leaves part of a change, so the wide ones recur.
_WIDTHS = (24, 24, 12, 12, 5, 2.5)
_THRESHOLD = 3.0  # Noise seldom exceeds this many standard errors, and then by little.


class PatchDenoiser(NamedTuple):
    """The patch method, for channels whose noise has unit variance.

    ``n_jobs`` threads share the work, and don't affect the result.
    """

    prior: PatchPrior
    n_jobs: int | None = None
    settings: Settings = Settings()

    def denoise(
        self, noisy: Array, spectra: Array, contrasts: Array | None = None
    ) -> Array:
        """Denoise a tile of shape (n_frames, n_channels, height, width), in float32.

        The noise is Gaussian, stationary, and independent between channels and frames.
        ``spectra``, of shape (n_channels, m, n), holds each channel's power spectrum in
        the order of ``numpy.fft.fft2``, with a mean of 1. ``contrasts`` has the
        contrast of each channel's scene. If None, it is measured in each frame.
        """
        noises = [Spectrum.resampled(power) for power in spectra]
        channels = np.round(noisy.swapaxes(0, 1) / _QUANTUM).astype(np.float32)
        channels *= _QUANTUM
        denoised = np.empty_like(channels)
        local = LocalStage(self.prior, self.settings, self.n_jobs)
        for c, t in np.ndindex(channels.shape[:2]):
            contrast = None if contrasts is None else float(contrasts[c])
            denoised[c, t] = local.denoise(channels[c, t], noises[c], contrast)
        if not self.settings.passes:
            return denoised.swapaxes(0, 1)
        stage = NonlocalStage(self.settings, self.n_jobs)
        for joined in related_channels(denoised[:, len(noisy) // 2]):
            for run in related_frames(denoised[joined[0]]):
                data, estimate = channels[joined, run], denoised[joined, run]
                estimate = stage.denoise(data, estimate, [noises[c] for c in joined])
                if data.shape[1] > 1:
                    estimate = self._average_still(data, estimate, spectra[joined])
                    for k, c in enumerate(joined):
                        estimate[k] += lost_changes(data[k] - estimate[k], noises[c])
                denoised[joined, run] = estimate
        return denoised.swapaxes(0, 1)

    def _average_still(self, noisy: Array, estimate: Array, spectra: Array) -> Array:
        """Blend in the denoised mean of the frames, wherever nothing moves.

        There the mean holds all that the frames have to tell, with less noise. Both
        images have shape (n_channels, n_frames, height, width).
        """
        factor = noisy.shape[1] ** 0.5
        [mean] = self.denoise(factor * noisy.mean(axis=1)[None], spectra) / factor
        motion = local_mean(estimate.var(axis=1, ddof=1))
        weight = 1 / (1 + (motion / self.settings.motion_variance) ** 2)
        return estimate + weight[:, None] * (mean[:, None] - estimate)


def lost_changes(residuals: Array, spectrum: Spectrum) -> Array:
    """Return what isn't noise in residuals of shape (n_frames, height, width).

    Denoising frames together takes away faint changes of brightness. A faint flash is
    hidden by the noise in each patch, but is plain over a wide region. So each frame's
    residual is blurred, from the widest blur to the narrowest, and softly thresholded.
    The threshold shrinks large values less than the non-negative garrote does.
    """
    down, across = (np.arange(n) / (2 * n) for n in residuals.shape[1:])
    squared_frequencies = np.add.outer(down**2, across**2)
    power = spectrum.power[0, 0]  # Only the lowest frequencies pass a wide blur.
    changes = np.zeros_like(residuals)
    for width in _WIDTHS:
        gains = np.exp(-2 * (np.pi * width) ** 2 * squared_frequencies)
        transform = fft.dctn(residuals - changes, axes=(1, 2), norm="ortho")
        blurred = fft.idctn(transform * gains, axes=(1, 2), norm="ortho")
        least = _THRESHOLD**2 * power * np.mean(gains**2)
        changes += blurred * (1 - (least / np.maximum(blurred**2, least)) ** 2)
    return changes
