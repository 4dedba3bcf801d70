"""The estimate of a ``NoiseModel`` from the noisy image alone.

1. Each channel's variance is fitted as a curve against intensity.
2. Patches are divided by that curve's square root, which makes their noise stationary.
3. The smoothest of them give the noise's correlation across channels, and with it
   components whose noise is uncorrelated.
4. Each component's power spectrum is estimated. That also sets the level of the curves.

Channels that don't borrow from each other go through steps 2 to 4 one at a time. A
sequence is first cut wherever its noise changes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..._utils.types import Array
from ..channels import Components, JointChannels, are_joint, choose_components
from ..inverse.fill import masked_out
from .curve import N_POINTS, Curve, estimate_curve
from .model import NoiseModel
from .sample import (
    FREQUENCIES,
    SIDE,
    Frames,
    Patches,
    channel_extremes,
    observed_sample,
    sample_packed_patches,
    sample_patches,
    smoothest,
)
from .spectrum import estimate_spectra

# A smaller image has too few coarse patches, and its noise counts as white.
_MIN_SIDE_FOR_SPECTRUM = 48
_MAX_FRAMES = 8  # A sequence is sampled at this many evenly spaced frames.
# Frames share a model while their sigmas differ by less than this share, plus an
# allowance for chance, which is divided by the root of their number of pixels.
_MAX_DRIFT, _DRIFT_BY_CHANCE = 0.06, 6.0
_MIN_CORRELATION = 0.15  # The detail left in smooth patches can cause this much.
_COMMON_CORRELATION = 0.3  # Demosaicking correlates the channels' noise by more.
# Photographs whose variance rises by less than this factor do better with a constant.
_MIN_COMMON_RISE = 10
_MIN_SHARE_LEFT = 0.3  # Where clipping leaves less variance, the noise is not Gaussian.
_MIN_PATCHES = 10  # Clipped or flat patches are left out only if this many remain.


class Stationary(NamedTuple):
    """The result of steps 2 and 3, for channels that are denoised together.

    ``coefficients`` has the components' coefficients at each scale, with shape
    (n_components, n_patches, 63).
    """

    components: Components
    coefficients: list[Array]


def estimate_noise(
    frames: Frames, name: str, joint: JointChannels, is_blurred: bool
) -> NoiseModel:
    """Estimate the noise of a sequence. NaN marks missing pixels.

    If the noise changes, the result is the middle frame's, with all in ``by_frame``.
    """
    estimate = partial(_estimate_pooled, name=name, joint=joint, is_blurred=is_blurred)
    cuts = _find_changes(frames, estimate) if len(frames) > 1 else []
    models = []
    for start, stop in pairwise([0, *cuts, len(frames)]):
        models += [estimate(frames[start:stop])] * (stop - start)
    middle = models[len(models) // 2]
    parameters = vars(middle).copy()
    parameters["by_frame"] = models
    return NoiseModel(**parameters) if cuts else middle


def _find_changes(
    frames: Frames, estimate: Callable[[Frames], NoiseModel]
) -> list[int]:
    """Return the frames whose own noise differs from that since the last change.

    A frame with too few pixels for an estimate is passed over.
    """
    limit = _MAX_DRIFT + _DRIFT_BY_CHANCE / np.sqrt(frames[0][0].size)
    cuts, last = [], None
    for t, frame in enumerate(frames):
        with suppress(ValueError):
            own = estimate([frame])
            last = last or own
            old, new = (np.sqrt(mean_variances(x, frame)) for x in (last, own))
            if (np.abs(new - old) > limit * np.minimum(new, old)).any():
                cuts.append(t)
                last = own
    return cuts


def mean_variances(noise: NoiseModel, frame: Sequence[Array]) -> Array:
    """Return the variance of each channel's noise, as the mean over its pixels."""
    sigmas = (noise.sigma(observed_sample(x))[c] for c, x in enumerate(frame))
    return np.array([np.mean(sigma**2) for sigma in sigmas])


def _estimate_pooled(
    frames: Frames, name: str, joint: JointChannels, is_blurred: bool
) -> NoiseModel:
    """Estimate the noise that the frames have in common."""
    n_channels, extremes = len(frames[0]), channel_extremes(frames)
    scales = sample_scales(frames, extremes, name)
    noisy = np.flatnonzero(scales[0].shows_noise.any(axis=1))
    if not len(noisy):
        return NoiseModel(np.zeros(n_channels))
    finest = scales[0].of_channels(noisy)
    is_common = joint is not False and is_noise_common(finest)
    curves = estimate_curves(finest, extremes[noisy], is_common, is_blurred)
    is_joint = are_joint(joint, np.array([c.variance for c in curves]), is_common)
    loadings, spectra = [], []
    for group in np.split(np.arange(len(noisy)), 1 if is_joint else len(noisy)):
        (analysis, is_opponent), coefficients = make_stationary(
            [patches.of_channels(noisy[group]) for patches in scales],
            [curves[k] for k in group],
            is_common,
        )
        spectra.append(estimate_spectra(coefficients, is_opponent, is_blurred))
        loadings.append(
            np.linalg.inv(analysis) * np.sqrt(spectra[-1].mean(axis=(1, 2)))
        )
    return _assemble(
        n_channels, noisy, curves, block_diag(*loadings), np.vstack(spectra)
    )


def sample_scales(frames: Frames, extremes: Array, name: str) -> list[Patches]:
    """Return the patches of all scales, or of the finest if the others have too few.

    Patches keep clear of regions that were masked out, if enough of them can.
    """
    frames = frames[:: -(-len(frames) // _MAX_FRAMES)]
    inside = [
        [np.where(is_masked, np.nan, x) for x in frame] if is_masked.any() else frame
        for frame, is_masked in zip(frames, map(masked_out, frames), strict=True)
    ]
    finest = sample_patches(inside, extremes, 0)
    if finest and min(frames[0][0].shape) >= _MIN_SIDE_FOR_SPECTRUM:
        middle, coarsest = (sample_patches(inside, extremes, s) for s in (1, 2))
        if middle and coarsest:
            return [finest, middle, coarsest]
    finest = finest or sample_packed_patches(frames, extremes)
    if finest is None:
        raise ValueError(
            f"{name} has too few observed pixels to show its noise. Give a sigma."
        )
    return [finest]


def is_noise_common(patches: Patches) -> bool:
    """Tell whether the channels share their finest noise, as after demosaicking."""
    shows_noise = patches.shows_noise.all(axis=0)
    if len(patches.means) == 1 or shows_noise.sum() < _MIN_PATCHES:
        return False
    values = smoothest(patches.coefficients[:, shows_noise])[..., FREQUENCIES > SIDE]
    return bool(_correlation(values)[0].min() > _COMMON_CORRELATION)


def estimate_curves(
    patches: Patches, extremes: Array, is_common: bool, is_blurred: bool = False
) -> list[Curve]:
    """Take step 1. Channels with common noise all get the curve of their mean.

    Different curves would stretch the shared noise differently in each channel, and
    some of it would pass for detail in the colour differences. One curve does so too
    wherever the channels' values differ, so it is made constant unless it is steep.
    """
    curves = [
        estimate_curve(patches.of_channels(k), x, is_blurred)
        for k, x in enumerate(extremes)
    ]
    if not is_common:
        return curves
    mean = Patches(*(field.mean(axis=0) for field in patches))
    mean = mean._replace(shows_noise=mean.shows_noise == 1)
    common = estimate_curve(
        mean, np.array([extremes.min(), extremes.max()]), is_blurred
    )
    intensity, variance, measured, _ = common
    dark, bright = np.interp(measured.intensity[[0, -1]], intensity, variance)
    if bright < _MIN_COMMON_RISE * dark:
        variance = np.full(N_POINTS, np.median(measured.variance))
    return [c._replace(intensity=intensity, variance=variance) for c in curves]


def make_stationary(
    scales: Sequence[Patches], curves: Sequence[Curve], is_common: bool
) -> Stationary:
    """Take steps 2 and 3."""
    coefficients = [_standardize(patches, curves) for patches in scales]
    finest = coefficients[0]
    typical = np.median(scales[0].means)
    grey = (
        np.array([np.interp(typical, c.intensity, c.variance) for c in curves]) ** -0.5
    )
    details = finest.reshape(len(finest), -1)
    analysis, is_opponent = choose_components(
        _covariance(finest, is_common), details, grey, is_white=False
    )
    # With rows of equal norm in the image's units, the components can be compared.
    # Their common scale is the noise's, so that it doesn't depend on those units.
    analysis /= np.linalg.norm(analysis * grey / grey.mean(), axis=1, keepdims=True)
    rotated = [np.tensordot(analysis, c, 1) for c in coefficients]
    return Stationary(Components(analysis, is_opponent), rotated)


def _standardize(patches: Patches, curves: Sequence[Curve]) -> Array:
    """Divide the coefficients by the curves' roots, in patches that show the noise."""
    shares = np.array(list(map(Curve.share_left, curves, patches.means)))
    is_used = np.ones(shares.shape[1], bool)
    for is_good in [*patches.shows_noise, *(shares > _MIN_SHARE_LEFT)]:
        if np.sum(is_used & is_good) >= _MIN_PATCHES:
            is_used &= is_good
    variances = shares[:, is_used] * [
        np.interp(means[is_used], curve.intensity, curve.variance)
        for means, curve in zip(patches.means, curves, strict=True)
    ]
    return patches.coefficients[:, is_used] / np.sqrt(variances)[..., None]


def _covariance(coefficients: Array, is_common: bool) -> Array:
    """Estimate the noise's covariance across channels, from smooth patches.

    The lowest frequencies, by which the patches are selected, are left out. What is
    common to all channels may as well be fine detail, which whitening would hide from
    step 4. So it isn't whitened, and the rotation gathers it in one component instead.
    """
    correlation, deviations = _correlation(
        smoothest(coefficients)[..., FREQUENCIES > 2]
    )
    np.fill_diagonal(correlation, 0)
    correlation *= not is_common and np.abs(correlation).max() > _MIN_CORRELATION
    # The added identity keeps the matrix invertible if two channels are copies.
    return (correlation + 1.001 * np.eye(len(deviations))) * np.outer(
        deviations, deviations
    )


def _correlation(coefficients: Array) -> tuple[Array, Array]:
    """Return the channels' correlation about zero, and their root mean squares."""
    values = coefficients.reshape(len(coefficients), -1)
    moment = values @ values.T / values.shape[1]
    deviations = np.sqrt(np.diag(moment) + 1e-12 * (moment.max() or 1))
    return moment / np.outer(deviations, deviations), deviations


def _assemble(
    n_channels: int,
    noisy: Array,
    curves: Sequence[Curve],
    loadings: Array,
    spectra: Array,
) -> NoiseModel:
    """Scale the curves, and give the channels that aren't ``noisy`` no variance."""
    intensity = np.tile(np.arange(N_POINTS, dtype=float), (n_channels, 1))
    variance, mixing = np.zeros_like(intensity), np.eye(n_channels)
    limits = np.tile([-np.inf, np.inf], (n_channels, 1))
    measurements = [np.empty((2, 0))] * n_channels
    levels = np.square(loadings).sum(axis=1)
    for channel, curve, level in zip(noisy, curves, levels, strict=True):
        intensity[channel], variance[channel] = curve.intensity, level * curve.variance
        limits[channel], measured = curve.limits, curve.measurements
        measurements[channel] = np.array(
            [measured.intensity, level * measured.variance]
        )
    mixing[np.ix_(noisy, noisy)] = loadings
    spectrum = np.ones((n_channels, *spectra.shape[1:]))
    spectrum[noisy] = spectra
    if not np.ptp(spectrum, axis=(1, 2)).any():
        spectrum = spectrum[:, :1, :1]
    return NoiseModel(
        variance,
        intensity,
        spectrum=spectrum,
        mixing=mixing,
        limits=limits,
        hot_pixels=True,
        measurements=measurements,
    )
