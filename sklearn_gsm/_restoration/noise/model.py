"""``NoiseModel``, the description of an image's noise that users see and make."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import ifft2
from sklearn.utils import check_array

from ..._utils.types import Array


class NoiseModel:
    """The noise of a camera or a microscope, for :class:`GSMDenoiser`.

    The noise in channel ``c``, at a pixel whose true value is ``x``, is::

        sqrt(variance[c](x)) * sum(mixing[c, k] * source[k] for k in sources)

    The sources are independent, stationary fields of unit variance, each with its own
    power spectrum. Get a model from :meth:`GSMDenoiser.estimate_noise`, or make one by
    hand. A parameter that is given for one channel applies to them all. A model can't
    be changed, and each parameter is kept as an attribute with an axis of channels.

    Parameters
    ----------
    variance : float or array-like
        Without ``intensity``, a constant variance, or one for each channel. With it,
        the variance at each of those points, of shape ([n_channels, ]n_points).
    intensity : array-like of shape ([n_channels, ]n_points), default=None
        Increasing values, between which the variance is linear. It is constant below
        the first. Above the last, it goes on rising if it was, or else is constant.
    spectrum : array-like of shape ([n_channels, ]height, width), default=None
        The power spectrum of each source, in the order of ``numpy.fft.fft2`` and at any
        size. Only its shape counts. If None, the noise is white.
    mixing : array-like of shape (n_channels, n_channels), default=None
        The weight of each source in each channel, such as the Cholesky factor of the
        channels' correlation. Rows are scaled to unit norm. If None, each channel has
        its own source.
    limits : array-like of shape ([n_channels, ]2), default=None
        The least and the greatest value, to which the noisy values were clipped. Either
        may be infinite. If None, they are each image's own extremes, if its pixels pile
        up there.
    hot_pixels : bool, default=False
        Whether isolated pixels may be far too bright or too dark.
    measurements : list of ndarray of shape (2, n_bins), default=None
        For each channel, the intensities and the variances to which its curve was
        fitted. They serve only :class:`~sklearn_gsm.display.NoiseDisplay`.
    by_frame : list of NoiseModel, default=None
        The noise of each frame, if it changes along a sequence. These models take the
        place of this one for a sequence of as many frames.

    See Also
    --------
    GSMDenoiser : Estimates this noise, and removes it.
    sklearn_gsm.display.NoiseDisplay : Plots a model over its measurements.

    References
    ----------
    A. Foi, M. Trimeche, V. Katkovnik and K. Egiazarian, "Practical Poissonian-Gaussian
    noise modeling and fitting for single-image raw-data", IEEE Transactions on Image
    Processing 17(10), 2008.

    Examples
    --------
    >>> from sklearn_gsm import NoiseModel
    >>> NoiseModel(25.0)
    NoiseModel(<sigma 5, white>)
    >>> camera = NoiseModel.poisson_gaussian(gain=2, sigma=3, offset=100)
    >>> print(camera)
    sigma 3 at 100 rising with gain 2, white
    >>> camera.sigma([100, 120])
    array([[3., 7.]])
    """

    variance: Array
    intensity: Array
    spectrum: Array
    mixing: Array
    limits: Array | None
    hot_pixels: bool
    measurements: list[Array] | None
    by_frame: "list[NoiseModel] | None" = None

    def __init__(
        self,
        variance: ArrayLike,
        intensity: ArrayLike | None = None,
        *,
        spectrum: ArrayLike | None = None,
        mixing: ArrayLike | None = None,
        limits: ArrayLike | None = None,
        hot_pixels: bool = False,
        measurements: Sequence[Array] | None = None,
        by_frame: "Sequence[NoiseModel] | None" = None,
    ) -> None:
        if intensity is None:
            variance, intensity = _by_channel(variance, "variance", 1)[:, None], [0]
        arrays = {
            "variance": _by_channel(variance, "variance", 2),
            "intensity": _by_channel(intensity, "intensity", 2),
            "spectrum": _by_channel(1 if spectrum is None else spectrum, "spectrum", 3),
            "limits": _by_channel(
                (-np.inf, np.inf) if limits is None else limits, "limits", 2
            ),
        }
        n_channels = max(map(len, arrays.values()))
        arrays["mixing"] = _by_channel(
            np.eye(n_channels) if mixing is None else mixing, "mixing", 2
        )
        _check(**arrays)
        if not all(isinstance(model, NoiseModel) for model in by_frame or ()):
            raise TypeError("by_frame must be a list of NoiseModel.")
        arrays["spectrum"] /= arrays["spectrum"].mean(axis=(1, 2), keepdims=True)
        arrays["mixing"] /= np.linalg.norm(arrays["mixing"], axis=1, keepdims=True)
        for name, values in arrays.items():  # A broadcast view is read-only.
            shape = (len(arrays["mixing"]), *values.shape[1:])
            vars(self)[name] = np.broadcast_to(values, shape)
        vars(self).update(
            limits=None if limits is None else self.limits,
            hot_pixels=bool(hot_pixels),
            measurements=None if measurements is None else list(measurements),
            by_frame=None if by_frame is None else list(by_frame),
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A NoiseModel can't be changed. Make a new one.")

    def __setstate__(self, state: dict[str, object]) -> None:
        """Make the arrays of a copy read-only too."""
        vars(self).update(state)
        for values in state.values():
            if isinstance(values, np.ndarray):
                values.flags.writeable = False

    @classmethod
    def poisson_gaussian(
        cls, gain: ArrayLike, sigma: ArrayLike = 0, offset: ArrayLike = 0
    ) -> Self:
        """Make the model of a linear sensor that counts photons.

        Parameters
        ----------
        gain : float or array-like of shape (n_channels,)
            How much one photon raises a pixel's value.
        sigma : float or array-like of shape (n_channels,), default=0
            The standard deviation of the read noise, in the image's units.
        offset : float or array-like of shape (n_channels,), default=0
            The mean value of a pixel that gets no light.

        Returns
        -------
        NoiseModel
            White noise of variance ``gain * (x - offset) + sigma**2``.
        """
        named = {"gain": gain, "sigma": sigma, "offset": offset}
        g, s, x = np.broadcast_arrays(*(_by_channel(v, k, 1) for k, v in named.items()))
        if g.min() <= 0 or s.min() < 0:
            raise ValueError("gain must be positive, and sigma must not be negative.")
        return cls(np.c_[s**2, s**2 + g**2], np.c_[x, x + g])

    @property
    def n_channels(self) -> int:
        """The number of channels. A model of one channel suits any number."""
        return len(self.variance)

    @property
    def channel_correlation(self) -> Array:
        """The correlation of a pixel's noise across channels, as a square matrix."""
        return self.mixing @ self.mixing.T

    @property
    def neighbor_correlation(self) -> Array:
        """Each channel's correlation with the next pixel down and across, as (n, 2)."""
        autocorrelation = ifft2(self.spectrum).real
        _, height, width = autocorrelation.shape
        down = autocorrelation[:, 1 % height, 0] * (height > 1)
        across = autocorrelation[:, 0, 1 % width] * (width > 1)
        return np.square(self.mixing) @ np.c_[down, across]

    def sigma(self, intensity: ArrayLike) -> Array:
        """Compute the noise's standard deviation at some intensities.

        Parameters
        ----------
        intensity : array-like of any shape
            True values of pixels.

        Returns
        -------
        ndarray of shape (n_channels, *intensity.shape)
            The standard deviation in each channel.
        """
        x = np.asarray(intensity, float)
        curves = zip(self.intensity, self.variance, strict=True)
        return np.sqrt([evaluate_curve(x, *curve) for curve in curves])

    def __repr__(self) -> str:
        return f"NoiseModel(<{self}>)"

    def __str__(self) -> str:
        if not self.variance.any():
            return "no noise"
        curves = map(_describe_curve, self.intensity, self.variance)
        facts = ["sigma " + " / ".join(curves)]
        correlation = self.neighbor_correlation.mean()
        if abs(correlation) >= 0.005:
            facts.append(f"neighbours correlated {correlation:.2f}")
        elif not np.ptp(self.spectrum, axis=(1, 2)).any():
            facts.append("white")
        pairs = self.channel_correlation[np.triu_indices(self.n_channels, 1)]
        if np.abs(pairs).max(initial=0) > 0.1:
            facts.append(f"channels correlated {pairs.mean():.2f}")
        if self.limits is not None and np.isfinite(self.limits).any():
            facts.append("clipped")
        if self.by_frame:
            facts.append("changing between frames")
        return ", ".join(facts)


def evaluate_curve(x: Array, intensity: Array, variance: Array) -> Array:
    """Return one channel's variance at the values ``x``."""
    beyond = final_slope(intensity, variance) * np.maximum(x - intensity[-1], 0)
    return np.interp(x, intensity, variance) + beyond


def final_slope(intensity: Array, variance: Array) -> float:
    """Return the slope of one channel's variance beyond its last point."""
    if len(intensity) == 1:
        return 0.0
    return max((variance[-1] - variance[-2]) / (intensity[-1] - intensity[-2]), 0.0)


def _describe_curve(intensity: Array, variance: Array) -> str:
    """Give a constant's sigma, a line's start and slope, or else the range of sigma."""
    least, greatest = (f"{v**0.5:.3g}" for v in (variance.min(), variance.max()))
    if not np.ptp(variance):
        return least
    gain = final_slope(intensity, variance)
    if gain and np.allclose(np.diff(variance) / np.diff(intensity), gain, atol=0):
        return f"{least} at {intensity[0]:.3g} rising with gain {gain:.3g}"
    return f"{least} to {greatest}"


def _by_channel(values: ArrayLike, name: str, n_axes: int) -> Array:
    """Return a copy in floats, with the axis of channels added if it is missing."""
    try:
        array = np.array(values, float, ndmin=n_axes)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    if array.ndim > n_axes or not array.size:
        raise ValueError(f"{name} can't have the shape {array.shape}.")
    if np.isnan(array).any() or (name != "limits" and np.isinf(array).any()):
        raise ValueError(f"{name} must be finite.")
    return array


def _check(
    variance: Array, intensity: Array, spectrum: Array, limits: Array, mixing: Array
) -> None:
    n = len(mixing)
    if any(len(a) not in (1, n) for a in (variance, intensity, spectrum, limits)):
        raise ValueError("The parameters are for different numbers of channels.")
    if mixing.shape != (n, n) or not mixing.any(axis=1).all():
        raise ValueError("mixing must be a square matrix with no row of zeros.")
    if variance.min() < 0:
        raise ValueError("variance must not be negative.")
    if intensity.shape[1] != variance.shape[1] or (np.diff(intensity) <= 0).any():
        raise ValueError("intensity must increase, with one value for each variance.")
    if spectrum.min() < 0 or not spectrum.any(axis=(1, 2)).all():
        raise ValueError("spectrum must not be negative, or all zeros.")
    if limits.shape[1] != 2 or (limits[:, 0] >= limits[:, 1]).any():
        raise ValueError("limits must be a least value and a greater one.")


def given_noise(
    sigma: ArrayLike | None, spectrum: ArrayLike | None, noise: NoiseModel | None
) -> NoiseModel | None:
    """Check the parameters, and return their model, or None to have it estimated."""
    if noise is not None:
        check_noise_model(noise)
    if sigma is None and spectrum is None:
        return noise
    if noise is not None:
        raise ValueError("noise can't be given with a sigma or a noise_spectrum.")
    if spectrum is None:
        return NoiseModel(_variances(sigma))
    try:
        power = check_array(spectrum, ensure_non_negative=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"noise_spectrum is invalid: {error}") from error
    if not power.any():
        raise ValueError("noise_spectrum must not be all zeros.")
    return NoiseModel(
        power.mean() if sigma is None else _variances(sigma), spectrum=power
    )


def check_noise_model(noise: object) -> None:
    """Refuse anything but one model."""
    if not isinstance(noise, NoiseModel):
        raise TypeError(
            f"noise must be a NoiseModel; got {type(noise).__name__}. estimate_noise "
            "returns a list of them, one for each image."
        )


def _variances(sigma: ArrayLike | None) -> Array:
    values = np.asarray(sigma)
    is_numeric = values.dtype.kind in "uif" and values.ndim < 2 and values.size
    if not (is_numeric and np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(
            "sigma must be a finite number that isn't negative, or one for each "
            f"channel; got {sigma!r}."
        )
    return np.square(values, dtype=float)
