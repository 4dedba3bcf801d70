"""Displays of the dependence between two columns.

Both are views of the same two-dimensional histogram. The base class computes it and
labels the axes, and each subclass draws it in ``_draw``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from sklearn.base import BaseEstimator

from .._utils.types import Array
from ._common import OptionalAxes, PlotKwarg, check_values, new_figure


@dataclass(eq=False)
class _PairDisplay:
    """A joint histogram. Its fields are documented in the two subclasses."""

    counts: Array
    edges: list[Array]

    @classmethod
    def from_samples(
        cls,
        X: ArrayLike,
        *,
        bins: int = 41,
        coverage: float = 0.99,
        ax: OptionalAxes = None,
        **options: PlotKwarg,
    ) -> Self:
        """Plot the joint histogram of two columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2)
            The data.
        bins : int, default=41
            The number of bins along each axis. An odd number centres one on the median.
        coverage : float, default=0.99
            The proportion of each column that is in view. The range of each axis is
            symmetric about the column's median.
        ax : matplotlib Axes, default=None
            The axes to draw on. By default a new figure is created.
        **options : dict
            Passed to :meth:`plot`.

        Returns
        -------
        object
            The display, already plotted.
        """
        pairs = check_values(X, 2)
        center = np.median(pairs, axis=0)
        half_width = np.quantile(np.abs(pairs - center), coverage, axis=0)
        ranges = np.column_stack([center - half_width, center + half_width])
        counts, edges = np.histogramdd(pairs, bins, ranges.tolist())
        return cls(counts, list(edges)).plot(ax, **options)

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, n_samples: int = 500_000, **options: PlotKwarg
    ) -> Self:
        """Plot the joint histogram of a sample from a model.

        Parameters
        ----------
        estimator : estimator
            A fitted density of two columns, whose ``sample`` returns the rows alone.
        n_samples : int, default=500000
            The number of rows to sample.
        **options : dict
            Passed to :meth:`from_samples`.

        Returns
        -------
        object
            The display, already plotted.
        """
        return cls.from_samples(estimator.sample(n_samples), **options)

    def plot(
        self,
        ax: OptionalAxes = None,
        *,
        labels: tuple[str, str] = ("column 0", "column 1"),
        **options: PlotKwarg,
    ) -> Self:
        """Draw the histogram, with column 0 on the horizontal axis.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. By default a new figure is created.
        labels : tuple of str, default=("column 0", "column 1")
            The labels of the horizontal and the vertical axis.
        **options : dict
            Passed to Matplotlib: to ``pcolormesh`` for a conditional histogram, and to
            ``contour`` for contours.

        Returns
        -------
        object
            This display, with its artists as attributes.
        """
        self.ax_ = ax or new_figure().subplots()
        self.figure_ = self.ax_.figure
        self._draw(options)
        self.ax_.set(xlabel=labels[0], ylabel=labels[1], box_aspect=1)
        return self

    def _draw(self, options: dict[str, PlotKwarg]) -> None:
        """Draw ``counts`` on ``ax_``. The options override the default style."""
        raise NotImplementedError


class ConditionalHistogramDisplay(_PairDisplay):
    """Histograms of column 1 given column 0, as an image.

    This is the plot of Figures 3 and 4 in Wainwright and Simoncelli (1999). Each
    vertical strip is one histogram, rescaled to fill the range of greys. The shape of a
    bow tie shows that the spread of column 1 grows with the magnitude of column 0.

    Parameters
    ----------
    counts : ndarray of shape (n_bins, n_bins)
        The joint histogram, indexed by the bin of column 0 and then of column 1.
    edges : list of two ndarrays of shape (n_bins + 1,)
        The edges of each column's bins.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    image_ : matplotlib QuadMesh
        The rescaled histograms.

    See Also
    --------
    JointContourDisplay : Shows the same histogram as contours.
    sklearn_gsm.DivisiveNormalizer : Removes the bow tie.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from scipy.stats import multivariate_t
    >>> from sklearn_gsm.display import ConditionalHistogramDisplay
    >>> X = multivariate_t([0, 0], df=3, seed=0).rvs(10_000)
    >>> display = ConditionalHistogramDisplay.from_samples(X, ax=Figure().subplots())
    >>> display.counts.shape
    (41, 41)
    """

    def _draw(self, options: dict[str, PlotKwarg]) -> None:
        """Divide each strip by its largest count, and draw the result as an image."""
        strips = self.counts / np.maximum(self.counts.max(axis=1, keepdims=True), 1)
        options.setdefault("cmap", "gray")
        self.image_ = self.ax_.pcolormesh(*self.edges, strips.T, **options)


class JointContourDisplay(_PairDisplay):
    """Contours of a joint histogram, at equal steps of log-probability.

    This is the plot of Figure 4 in Wainwright and Simoncelli (1999). Two coefficients
    with the same multiplier have elliptical contours. With independent multipliers,
    the contours are shaped like a star.

    Parameters
    ----------
    counts : ndarray of shape (n_bins, n_bins)
        The joint histogram, indexed by the bin of column 0 and then of column 1.
    edges : list of two ndarrays of shape (n_bins + 1,)
        The edges of each column's bins.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    contours_ : matplotlib QuadContourSet
        The contours.

    See Also
    --------
    ConditionalHistogramDisplay : Shows column 1 given column 0.
    sklearn_gsm.GSMCascade : Samples pairs of coefficients at any separation.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from scipy.stats import laplace
    >>> from sklearn_gsm.display import JointContourDisplay
    >>> X = laplace.rvs(size=(10_000, 2), random_state=0)
    >>> display = JointContourDisplay.from_samples(X, ax=Figure().subplots())
    >>> len(display.contours_.levels)
    6
    """

    def _draw(self, options: dict[str, PlotKwarg]) -> None:
        """Draw six contours of the log counts, evenly spaced below the peak.

        The counts are smoothed over 0.7 bins, which trades noise in the contours
        against detail, and 0.1 is added so that empty bins have a logarithm. The lowest
        contour lies above the counts on the border, so that it stays in view, and at 10
        counts or more, so that it isn't ragged. Both rules give way if it would come
        within a factor ``e`` of the peak.
        """
        log_counts = np.log(gaussian_filter(self.counts, 0.7) + 0.1)
        border = max(log_counts[[0, -1]].max(), log_counts[:, [0, -1]].max())
        lowest = min(max(border, np.log(10)), log_counts.max() - 1)
        options.setdefault("levels", np.linspace(lowest, log_counts.max(), 7)[:-1])
        options = {"colors": "k", "linewidths": 0.9, "linestyles": "-", **options}
        centers = [(edges[:-1] + edges[1:]) / 2 for edges in self.edges]
        self.contours_ = self.ax_.contour(*centers, log_counts.T, **options)
