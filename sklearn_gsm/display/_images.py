"""Displays of what a model finds in one image: its subbands, or its noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.fft import rfftfreq
from sklearn.base import BaseEstimator

from .._restoration.noise.model import NoiseModel, check_noise_model
from .._utils.types import Array, ImageLike
from ._common import new_figure

_RGB = ("tab:red", "tab:green", "tab:blue")


@dataclass(eq=False)
class SubbandDisplay:
    """A grid of subbands, with a row for each level and a column for each orientation.

    Signed values are drawn in greys, with zero in the middle, and non-negative values
    in colours. Each level's scale ends at the 99.5th percentile of its magnitudes, so
    that a few large values don't hide the rest. A complex band is shown as its
    magnitude, and a colour band as the mean of its channels.

    Parameters
    ----------
    bands : dict of ndarray of shape (height, width[, n_channels])
        The values, keyed by ``(level, orientation)``. Residual bands, whose keys are
        strings, aren't shown.

    Attributes
    ----------
    axes_ : ndarray of shape (n_levels, n_orientations)
        The Matplotlib axes that were drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    images_ : dict of matplotlib AxesImage
        The picture of each band, keyed by ``(level, orientation)``.

    See Also
    --------
    sklearn_gsm.SteerablePyramid : Splits an image into subbands.
    sklearn_gsm.GSMCascade : Estimates a multiplier for every coefficient.

    References
    ----------
    E. P. Simoncelli and W. T. Freeman, "The steerable pyramid: A flexible architecture
    for multi-scale derivative computation", IEEE ICIP, 1995.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn_gsm import SteerablePyramid, datasets
    >>> from sklearn_gsm.display import SubbandDisplay
    >>> image = datasets.load_sample_photos()[0]
    >>> pyramid = SteerablePyramid(n_levels=2, n_orientations=3)
    >>> axes = Figure().subplots(2, 3)
    >>> len(SubbandDisplay.from_estimator(pyramid, image, ax=axes).images_)
    6
    """

    bands: Mapping[tuple[int, int], Array]

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, image: ImageLike, *, ax: Array | None = None
    ) -> Self:
        """Plot the subbands of one image, or the multipliers of its coefficients.

        Parameters
        ----------
        estimator : SteerablePyramid or GSMCascade
            A pyramid gives the subbands, and a fitted cascade gives the multipliers.
        image : array, Pillow image or path
            One image, of shape (height, width[, n_channels]).
        ax : array-like of shape (n_levels, n_orientations), default=None
            The Matplotlib axes to draw on. By default a new figure is created.

        Returns
        -------
        SubbandDisplay
            The display, already plotted.
        """
        if hasattr(estimator, "decompose"):
            return cls(estimator.decompose(image)).plot(ax)
        return cls(estimator.multipliers([image])[0]).plot(ax, label="multiplier")

    def plot(self, ax: Array | None = None, *, label: str = "coefficient") -> Self:
        """Draw the bands, with a colour bar for each level.

        Parameters
        ----------
        ax : array-like of shape (n_levels, n_orientations), default=None
            The Matplotlib axes to draw on. By default a new figure is created.
        label : str, default="coefficient"
            The label of the colour bars.

        Returns
        -------
        SubbandDisplay
            This display, with its artists as attributes.
        """
        bands = {
            key: _as_picture(band)
            for key, band in self.bands.items()
            if isinstance(key, tuple) and band.size
        }
        n_levels, n_orientations = np.max(list(bands), axis=0) + 1
        if ax is None:
            inches = (1.9 * n_orientations + 1.3, 1.8 * n_levels + 0.4)
            ax = new_figure(inches).subplots(n_levels, n_orientations)
        self.axes_ = np.reshape(ax, (n_levels, n_orientations))
        self.figure_ = self.axes_[0, 0].figure
        self.images_ = {}
        for level, row in enumerate(self.axes_):
            keys = [key for key in bands if key[0] == level]
            values = np.concatenate([bands[key].ravel() for key in keys])
            vmax = np.quantile(np.abs(values), 0.995) or 1
            cmap, vmin = ("gray", -vmax) if values.min() < 0 else ("magma", 0)
            for key in keys:
                image = self.axes_[key].imshow(bands[key], cmap, vmin=vmin, vmax=vmax)
                self.axes_[key].set(xticks=[], yticks=[])
                self.images_[key] = image
            row[0].set_ylabel(f"level {level}")
            self.figure_.colorbar(image, ax=row, label=label, aspect=10, shrink=0.9)
        for orientation, top_ax in enumerate(self.axes_[0]):
            top_ax.set_title(f"orientation {orientation}", fontsize="medium")
        return self


def _as_picture(band: Array) -> Array:
    """Reduce a complex or colour band to real values of shape (height, width)."""
    real = np.abs(band) if np.iscomplexobj(band) else band
    return np.atleast_3d(real).mean(axis=2)


@dataclass(eq=False)
class NoiseDisplay:
    """A noise model, drawn over the measurements to which it was fitted.

    The left panel has each channel's standard deviation against intensity. A dot is a
    measurement in the smoothest patches of one intensity. Dots above the curve are
    usual, and mark intensities at which the image has no smooth region. The right panel
    has each channel's power spectrum along the rows and down the columns, relative to
    white noise.

    Parameters
    ----------
    noise : NoiseModel
        The model to draw.

    Attributes
    ----------
    axes_ : ndarray of shape (2,)
        The Matplotlib axes that were drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    curves_ : list of matplotlib Line2D
        Each channel's standard deviation.
    dots_ : list of matplotlib Line2D
        Each channel's measurements. It is empty for a model that was made by hand.
    spectra_ : list of matplotlib Line2D
        Two for each channel: the spectrum along the rows, and then down the columns.

    See Also
    --------
    sklearn_gsm.NoiseModel : The description of an image's noise.
    sklearn_gsm.GSMDenoiser : Estimates that noise, and removes it.

    References
    ----------
    M. Colom and A. Buades, "Analysis and extension of the Ponomarenko et al. method,
    estimating a noise curve from a single image", Image Processing On Line 3, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from sklearn_gsm import GSMDenoiser, datasets
    >>> from sklearn_gsm.display import NoiseDisplay
    >>> counts = np.random.default_rng(0).poisson(datasets.load_sample_photos()[0] / 10)
    >>> axes = Figure().subplots(1, 2)
    >>> len(NoiseDisplay.from_estimator(GSMDenoiser(), counts, ax=axes).curves_)
    1
    """

    noise: NoiseModel

    def __post_init__(self) -> None:
        check_noise_model(self.noise)

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, image: ImageLike, *, ax: Array | None = None
    ) -> Self:
        """Estimate the noise of one image, and plot it.

        Parameters
        ----------
        estimator : GSMDenoiser
            The estimator whose ``estimate_noise`` is called. It needs no fit.
        image : array, Pillow image or path
            One noisy image, of shape (height, width[, n_channels]).
        ax : array-like of shape (2,), default=None
            The Matplotlib axes to draw on. By default a new figure is created.

        Returns
        -------
        NoiseDisplay
            The display, already plotted.
        """
        return cls(estimator.estimate_noise([image])[0]).plot(ax)

    def plot(self, ax: Array | None = None) -> Self:
        """Draw the model.

        Parameters
        ----------
        ax : array-like of shape (2,), default=None
            The Matplotlib axes to draw on. By default a new figure is created.

        Returns
        -------
        NoiseDisplay
            This display, with its artists as attributes.
        """
        self.axes_ = np.reshape(
            new_figure((9, 3.4)).subplots(1, 2) if ax is None else ax, 2
        )
        left, right = self.axes_
        self.figure_, self.curves_, self.dots_, self.spectra_ = left.figure, [], [], []
        noise, n_channels = self.noise, self.noise.n_channels
        spectra = np.tensordot(np.square(noise.mixing), noise.spectrum, 1)
        for c, spectrum in enumerate(spectra):
            color = _RGB[c] if n_channels == 3 else f"C{c}"
            x = _intensities(noise, c)
            self.curves_ += left.plot(x, noise.sigma(x)[c], color, label=f"channel {c}")
            if noise.measurements is not None:
                x, variance = noise.measurements[c]
                self.dots_ += left.plot(x, np.sqrt(variance), ".", color=color)
            for axis, style in enumerate(("-", "--")):
                profile = _profile(spectrum.mean(axis=axis))
                self.spectra_ += right.semilogy(*profile, style, color=color)
        left.set(xlabel="intensity", ylabel="standard deviation", ylim=(0, None))
        if n_channels > 1:
            left.legend()
        low, high = right.get_ylim()
        right.set(xlabel="cycles per pixel", ylabel="power relative to white noise")
        right.set(ylim=(min(low, 0.3), max(high, 3)))
        right.legend(self.spectra_[:2], ["along rows", "down columns"])
        return self


def _intensities(noise: NoiseModel, channel: int) -> Array:
    """Span the points of a channel's curve, or 8 bits if they only give a line."""
    points = noise.intensity[channel]
    last = points[-1] if len(points) > 2 else max(points[-1], points[0] + 255)
    return np.linspace(points[0], last, 200)


def _profile(power: Array) -> tuple[Array, Array]:
    """Return the frequencies from 0 up, and a one-dimensional spectrum at them."""
    power = np.resize(power, max(len(power), 2))
    return rfftfreq(len(power)), power[: len(power) // 2 + 1]
