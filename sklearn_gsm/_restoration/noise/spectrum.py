"""The level and the power spectrum of stationary noise, as a network estimates them.

The network's loss is what its mistake would cost. If an image has the power ``T`` at a
frequency, of which ``N`` is noise, a Wiener filter that assumes ``M`` instead adds
``(M - N)**2 / T`` to the squared error. The loss grows with the sum of that over the
frequencies, relative to the noise's variance. Too low an estimate can cost no more than
the noise, but one that is too high can cost any multiple of it. So where the image
can't decide, the estimate is near the least noise that it allows.
"""

from collections.abc import Sequence

import numpy as np
from scipy.fft import fftfreq
from scipy.special import gammaincinv

from ..._utils.types import Array
from .network import mean_over_bands, predict, summarize, summarize_whitened
from .sample import FREQUENCIES, SIDE, smoothest

# The network gives the log-power on a grid of these frequencies, in cycles per pixel.
KNOTS = np.array([0, 0.05, 0.1, 0.17, 0.26, 0.37, 0.5])
GRID_SIZE = 64  # A spectrum of this size resolves the closest knots.
N_SCALES = 3
_LEAST = 1e-8  # A component with less power, as a grey image's colour has, is empty.
# Noise is taken for white if its estimated log-spectrum has a smaller standard
# deviation than this, which the error of estimation would explain.
_MAX_SPREAD_OF_WHITE = 0.2
# The network's loss makes it underestimate white noise. So the upper bound from the
# patches is used instead, up to this multiple of the network's estimate.
_CAUTION = 1.6
# The bound from the least eigenvalue is noisy. It is raised by this factor, so that it
# seldom falls below the other bound by chance.
_EIGENVALUE_MARGIN = 1.5


def estimate_spectra(
    scales: Sequence[Array], is_opponent: bool, is_blurred: bool
) -> Array:
    """Return each component's power spectrum, in the order of ``numpy.fft.fft2``.

    Without the coarser scales, the noise is taken to be white. Blur leaves no detail
    that could pass for white noise, and undoing it would amplify any that is missed. So
    a blurred image gets as much white noise as it allows.
    """
    inputs, units = component_statistics(scales, is_opponent)
    at_knots = predict("spectrum", inputs).reshape(-1, len(KNOTS), len(KNOTS))
    hats = knot_weights()
    log_power = hats.T @ at_knots @ hats + units[:, None, None]
    spreads = log_power.std(axis=(1, 2), keepdims=True)
    is_white = (spreads < _MAX_SPREAD_OF_WHITE) | (len(scales) < N_SCALES)
    limits = np.reshape(list(map(_most_white_noise, scales[0])), (-1, 1, 1))
    levels = np.minimum(
        _CAUTION * np.exp(log_power.mean(axis=(1, 2), keepdims=True)), limits
    )
    power = np.where(is_white, levels, np.exp(log_power))
    return np.maximum(power, limits) if is_blurred else power


def _most_white_noise(coefficients: Array) -> float:
    """Return the greatest variance of white noise that patches allow.

    Such noise is in every patch and in every direction. So it can't exceed the energy
    at the high frequencies of the smoothest patches. Nor can it much exceed the least
    eigenvalue of their second moment, divided by ``(1 - sqrt(d / n))**2`` (Marchenko
    and Pastur, 1967). That limit is too unsteady to use unless ``n > 4 d``.
    """
    energies = np.square(smoothest(coefficients[None])[0][:, FREQUENCIES > SIDE])
    chi2_median = 2 * gammaincinv(energies.shape[1] / 2, 0.5)
    variance = np.median(energies.sum(axis=1)) / chi2_median
    n, d = coefficients.shape
    if n > 4 * d:
        least = np.linalg.eigvalsh(coefficients.T @ coefficients / n)[0]
        variance = min(variance, _EIGENVALUE_MARGIN * least / (1 - np.sqrt(d / n)) ** 2)
    return max(float(variance), _LEAST)


def component_statistics(
    scales: Sequence[Array], is_opponent: bool
) -> tuple[Array, Array]:
    """Return the network's input for each component, and the log of its unit of power.

    ``scales`` has the coefficients at each scale, as (n_components, n_patches, 63). If
    the components are brightness and two colour differences, each one's input also
    says which it is, and how much energy the smooth patches of the other two have.
    """
    summaries = map(_summarize_component, zip(*scales, strict=True))
    logs, shapes, units = map(np.array, zip(*summaries, strict=True))
    n = len(logs)
    smooth = logs[:, :, 1].reshape(n, -1)
    others = (smooth.sum(axis=0) - smooth) / 2 - units[:, None]
    roles = np.c_[np.arange(n) == 0, np.arange(n) > 0]
    inputs = [
        logs.reshape(n, -1) - units[:, None],
        is_opponent * np.c_[others, roles],
        shapes,
        np.full((n, 1), len(scales) < N_SCALES),
    ]
    return np.hstack(inputs), units


def _summarize_component(scales: Sequence[Array]) -> tuple[Array, Array, Array]:
    """Return the log-energies, the shapes and the log of the unit of one component.

    The finest scale stands in for any that are missing.
    """
    scales = [*scales, *[scales[0]] * (N_SCALES - len(scales))]
    logs, shapes = zip(*(summarize(x, _LEAST) for x in scales), strict=True)
    unit = mean_over_bands(logs[0][2])
    whitened = [summarize_whitened(x / np.exp(unit / 2)) for x in scales[:2]]
    return np.array(logs), np.concatenate([*shapes, *whitened]), unit


def knot_weights() -> Array:
    """Return the weights that interpolate knots, as (n_knots, ``GRID_SIZE``)."""
    frequencies = np.abs(fftfreq(GRID_SIZE))
    return np.array([np.interp(frequencies, KNOTS, hat) for hat in np.eye(len(KNOTS))])
