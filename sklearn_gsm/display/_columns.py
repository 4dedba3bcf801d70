"""Displays that compare single columns of data with their fitted distributions.

``HistogramDisplay`` has a logarithmic axis, which shows the fit in the tails.
``CDFDisplay`` has linear axes, which show the fit in the bulk of the data.
``MarginalsDisplay`` has a panel for each column of a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._stats.columns import describe_columns
from .._utils.estimators import with_feature_names
from .._utils.types import Array
from .._utils.validation import check_columns, check_count, check_rows
from ..metrics import _Density, bin_masses, histogram_divergence
from ._common import OptionalAxes, PlotKwarg, check_values, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The bins leave out this share of the values at each end, if they lie far out.
_TAIL = 0.005
# A new figure has this many panels in a row, each of this many inches.
_PANELS_PER_ROW, _PANEL_INCHES = 4, (2.8, 2.1)
# A bin that is this many times as tall as all others gets a logarithmic axis.
_TALL_BIN = 8


@dataclass(eq=False)
class HistogramDisplay:
    """A histogram and a model on a logarithmic axis, with the model's ΔH/H.

    This is the plot of Figures 1 and 2 in Wainwright and Simoncelli (1999). ΔH/H is the
    relative entropy from the histogram to the model, over the histogram's entropy.

    Parameters
    ----------
    edges : ndarray of shape (n_bins + 1,)
        The edges of the bins.
    density : ndarray of shape (n_bins,)
        The proportion of the data in each bin, divided by the bin's width.
    model_density : ndarray of shape (n_bins,)
        The model's mass in each bin, divided by the bin's width.
    divergence : float
        ΔH/H, which is shown in the legend.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    histogram_ : matplotlib StepPatch
        The histogram of the data.
    line_ : matplotlib Line2D
        The model's curve.

    See Also
    --------
    CDFDisplay : Compares the CDFs, on linear axes.
    sklearn_gsm.metrics.histogram_divergence : Computes ΔH/H.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from scipy import stats
    >>> from sklearn_gsm.display import HistogramDisplay
    >>> x = stats.laplace.rvs(size=100_000, random_state=0)
    >>> gaussian = stats.norm(scale=x.std())
    >>> display = HistogramDisplay.from_estimator(gaussian, x, ax=Figure().subplots())
    >>> round(display.divergence, 2)
    0.02
    """

    edges: Array
    density: Array
    model_density: Array
    divergence: float

    @classmethod
    def from_estimator(
        cls,
        estimator: _Density,
        X: ArrayLike,
        *,
        bins: int = 256,
        ax: OptionalAxes = None,
        **options: PlotKwarg,
    ) -> Self:
        """Plot the histogram of one column together with a model of it.

        Parameters
        ----------
        estimator : estimator or SciPy distribution
            A fitted density of one column, or a frozen distribution.
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The data.
        bins : int, default=256
            The number of equal bins between the smallest and the largest value.
        ax : matplotlib Axes, default=None
            The axes to draw on. By default a new figure is created.
        **options : dict
            Passed to :meth:`plot`.

        Returns
        -------
        HistogramDisplay
            The display, already plotted.
        """
        density, edges = np.histogram(check_values(X, 1), bins, density=True)
        model_density = bin_masses(estimator, [edges]) / np.diff(edges)
        divergence = histogram_divergence(X, estimator, bins)
        return cls(edges, density, model_density, divergence).plot(ax, **options)

    def plot(
        self, ax: OptionalAxes = None, *, name: str = "model", **line_options: PlotKwarg
    ) -> Self:
        """Draw the histogram and the model's curve.

        If the axes already show the same histogram, only the curve is added. Several
        models of the same data can be compared in this way.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. By default a new figure is created.
        name : str, default="model"
            The model's name in the legend.
        **line_options : dict
            Passed to Matplotlib's ``plot`` for the model's curve.

        Returns
        -------
        HistogramDisplay
            This display, with its artists as attributes.
        """
        self.ax_ = ax = ax or new_figure().subplots()
        self.figure_ = ax.figure
        if drawn := [patch for patch in ax.patches if self._is_same_histogram(patch)]:
            self.histogram_ = drawn[0]
        else:
            self.histogram_ = ax.stairs(
                self.density, self.edges, fill=True, color="0.8", label="data"
            )
        centers = (self.edges[:-1] + self.edges[1:]) / 2
        label = f"{name}, ΔH/H = {self.divergence:.2g}"
        [self.line_] = ax.plot(centers, self.model_density, label=label, **line_options)
        low, high = self.density[self.density > 0].min() / 3, self.density.max()
        # The axis goes on above the peak, to leave room for the legend.
        ax.set(yscale="log", ylim=(low, high * (high / low) ** 0.45))
        ax.set(xlabel="coefficient", ylabel="density")
        ax.legend(loc="upper left", fontsize="small", frameon=False)
        return self

    def _is_same_histogram(self, patch: object) -> bool:
        """Tell whether an earlier ``plot`` drew this patch, with the same heights."""
        from matplotlib.patches import StepPatch

        if not isinstance(patch, StepPatch) or patch.get_label() != "data":
            return False
        return np.array_equal(patch.get_data()[0], self.density)


@dataclass(eq=False)
class CDFDisplay:
    """A fitted CDF and density, drawn over the empirical CDF and a histogram.

    Parameters
    ----------
    x : ndarray of shape (n_points,)
        The increasing points at which the model is drawn.
    cdf : ndarray of shape (n_points,)
        The model's CDF at ``x``.
    density : ndarray of shape (n_points,)
        The model's density at ``x``.
    values : ndarray of shape (n_samples,)
        The data, in increasing order.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the two CDFs.
    density_ax_ : matplotlib Axes
        The twin axes of the density and the histogram.
    figure_ : matplotlib Figure
        The figure that holds them.
    cdf_line_, density_line_, empirical_line_ : matplotlib Line2D
        The fitted CDF, the fitted density and the empirical CDF.
    histogram_ : matplotlib StepPatch
        The histogram of the data.

    See Also
    --------
    HistogramDisplay : Shows the tails, on a logarithmic axis.
    sklearn_gsm.MonotoneCDFDensity : Learns a CDF for each column.

    References
    ----------
    J. Ballé, D. Minnen, S. Singh, S. J. Hwang and N. Johnston, "Variational image
    compression with a scale hyperprior", ICLR, 2018.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from scipy import stats
    >>> from sklearn_gsm import MonotoneCDFDensity
    >>> from sklearn_gsm.display import CDFDisplay
    >>> X = stats.logistic.rvs(size=(5000, 1), random_state=0)
    >>> model = MonotoneCDFDensity().fit(X)
    >>> display = CDFDisplay.from_estimator(model, X, ax=Figure().subplots())
    >>> display.cdf[[0, -1]].round(1)
    array([0., 1.])
    """

    x: Array
    cdf: Array
    density: Array
    values: Array

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, X: ArrayLike, *, ax: OptionalAxes = None
    ) -> Self:
        """Plot a model over the middle 99% of one column, with a small margin.

        Parameters
        ----------
        estimator : estimator
            A fitted density of one column, with ``cdf`` and ``score_samples``.
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The data.
        ax : matplotlib Axes, default=None
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        CDFDisplay
            The display, already plotted.
        """
        values = np.sort(check_values(X, 1), axis=None)
        low, high = np.quantile(values, [0.005, 0.995])
        x = low + (high - low) * np.linspace(-0.05, 1.05, 400)
        rows = with_feature_names(estimator, x[:, None])
        density = np.exp(estimator.score_samples(rows))
        return cls(x, estimator.cdf(rows)[:, 0], density, values).plot(ax)

    def plot(self, ax: OptionalAxes = None) -> Self:
        """Draw the CDFs against the left axis, and the densities against the right.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        CDFDisplay
            This display, with its artists as attributes.
        """
        self.ax_ = ax = ax or new_figure().subplots()
        self.density_ax_ = twin = ax.twinx()
        self.figure_ = ax.figure
        x, n_samples = self.x, len(self.values)
        ecdf = np.searchsorted(self.values, x, side="right") / n_samples
        [self.empirical_line_] = ax.plot(x, ecdf, "0.7", lw=4, label="empirical CDF")
        [self.cdf_line_] = ax.plot(x, self.cdf, "C0", label="fitted CDF")
        counts, edges = np.histogram(self.values, bins=60, range=(x[0], x[-1]))
        heights = counts / (n_samples * np.diff(edges))
        self.histogram_ = twin.stairs(
            heights, edges, fill=True, color="C1", alpha=0.25, label="histogram"
        )
        [self.density_line_] = twin.plot(x, self.density, "C1", label="fitted density")
        # The axes go on above the CDF and the histogram, to leave room for the legend.
        ax.set(xlabel="value", xlim=(x[0], x[-1]), ylabel="cumulative probability")
        ax.set(ylim=(0, 1.25), yticks=np.linspace(0, 1, 6))
        twin.set(ylabel="density", ylim=(0, 1.35 * heights.max()))
        keys = self.empirical_line_, self.cdf_line_, self.histogram_, self.density_line_
        ax.legend(
            handles=keys, loc="upper center", ncols=2, fontsize="small", frameon=False
        )
        return self


@dataclass(eq=False)
class MarginalsDisplay:
    """Each column's histogram, under the model's probability of the same bins.

    In a column with a step, each bin holds a whole number of steps, so that counts and
    ratings show no false gaps. A column that one bin dominates has a logarithmic axis.

    Parameters
    ----------
    names : list of str
        The title of each panel.
    edges : list of ndarray of shape (n_bins + 1,)
        The edges of each column's bins.
    proportions : list of ndarray of shape (n_bins,)
        The proportion of the column's observed values in each bin.
    probabilities : list of ndarray of shape (n_bins,)
        The model's probability of each bin.

    Attributes
    ----------
    axes_ : list of matplotlib Axes
        The panel of each column.
    figure_ : matplotlib Figure
        The figure that holds them.
    histograms_, lines_ : list of matplotlib StepPatch
        The histograms of the data, and the model's outlines.

    See Also
    --------
    CDFDisplay : Compares one column's CDF with the empirical one.
    sklearn_gsm.GSMCopula : A density of tables, with a distribution for each column.

    References
    ----------
    A. Gelman, X.-L. Meng and H. Stern, "Posterior predictive assessment of model
    fitness via realized discrepancies", Statistica Sinica 6(4), 1996.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from sklearn_gsm import GSMCopula
    >>> from sklearn_gsm.display import MarginalsDisplay
    >>> X = np.random.RandomState(0).binomial([1, 3], 0.5, size=(1000, 2))
    >>> model = GSMCopula(1).fit(X)
    >>> display = MarginalsDisplay.from_estimator(model, X, axes=Figure().subplots(2))
    >>> display.probabilities[1].round(1)
    array([0.1, 0.4, 0.4, 0.1])
    """

    names: list[str]
    edges: list[Array]
    proportions: list[Array]
    probabilities: list[Array]

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        *,
        columns: Sequence[int | str] | None = None,
        bins: int = 30,
        axes: "Sequence[Axes] | None" = None,
        **options: PlotKwarg,
    ) -> Self:
        """Plot columns of a table together with a model's marginal distributions.

        Parameters
        ----------
        estimator : estimator
            A fitted ``GSMCopula``, ``GSMDensity`` or ``MonotoneCDFDensity``.
        X : array-like of shape (n_samples, n_features)
            The rows. Every column must hold numbers. Missing values are left out.
        columns : sequence of int or str, default=None
            The positions or the names of the columns to show. By default all are shown.
        bins : int, default=30
            The most bins in a panel. They leave out a few far values.
        axes : sequence of matplotlib Axes, default=None
            One for each column that is shown. By default a new figure is created.
        **options : dict
            Passed to :meth:`plot`.

        Returns
        -------
        MarginalsDisplay
            The display, already plotted.
        """
        check_is_fitted(estimator)
        check_count(bins, "bins")
        model = getattr(estimator, "marginals_", estimator)
        rows = check_rows(model, X).astype(np.float64)
        d = rows.shape[1]
        names = getattr(model, "feature_names_in_", [f"column {j}" for j in range(d)])
        shown = (
            range(d) if columns is None else check_columns(model, columns, "columns")
        )
        observed = [rows[~np.isnan(rows[:, j]), j] for j in shown]
        edges, points = [], np.full((bins + 1, d), np.nan)
        for j, x in zip(shown, observed, strict=True):
            if not len(x):
                raise ValueError(f"X has no observed value in {names[j]!r} to show.")
            edges.append(_edges(x, bins))
            points[: len(edges[-1]), j] = edges[-1]
        masses = np.diff(model.cdf(with_feature_names(model, points)), axis=0)
        display = cls(
            [names[j] for j in shown],
            edges,
            [
                np.histogram(x, e)[0] / len(x)
                for x, e in zip(observed, edges, strict=True)
            ],
            [masses[: len(e) - 1, j] for j, e in zip(shown, edges, strict=True)],
        )
        return display.plot(axes, **options)

    def plot(
        self,
        axes: "Sequence[Axes] | None" = None,
        *,
        name: str = "model",
        **line_options: PlotKwarg,
    ) -> Self:
        """Draw a panel for each column.

        To compare models, pass the ``axes_`` of one display to the next. Axes that
        already show a histogram only get the new outline.

        Parameters
        ----------
        axes : sequence of matplotlib Axes, default=None
            One for each column. By default a new figure is created.
        name : str, default="model"
            The model's name in the legend.
        **line_options : dict
            Passed to Matplotlib's ``stairs`` for the model's outlines.

        Returns
        -------
        MarginalsDisplay
            This display, with its artists as attributes.
        """
        n = len(self.names)
        self.axes_ = _new_panels(n) if axes is None else list(np.ravel(np.array(axes)))
        if len(self.axes_) != n:
            raise ValueError(f"axes must have {n} Axes; got {len(self.axes_)}.")
        self.figure_, self.histograms_, self.lines_ = self.axes_[0].figure, [], []
        for j, ax in enumerate(self.axes_):
            data, edges = self.proportions[j], self.edges[j]
            if not ax.patches:
                ax.stairs(data, edges, fill=True, color="0.8", label="data")
            style: dict[str, PlotKwarg] = line_options | {"label": name}
            style.setdefault("color", f"C{len(ax.patches) - 1}")
            self.histograms_.append(ax.patches[0])
            self.lines_.append(ax.stairs(self.probabilities[j], edges, **style))
            heights = np.sort(data[data > 0])
            if len(heights) > 2 and heights[-1] > _TALL_BIN * heights[-2]:
                ax.set(yscale="log", ylim=(heights[0] / 3, 1))
            ax.set_title(self.names[j], fontsize="medium")
        self.axes_[0].set(ylabel="proportion")
        self.axes_[0].margins(y=0.6)  # This leaves room for the legend.
        self.axes_[0].legend(loc="upper left", fontsize="small", frameon=False)
        return self


def _edges(x: Array, n_bins: int) -> Array:
    """Return at most ``n_bins`` equal bins, whose edges avoid steps and atoms."""
    low, high = np.quantile(x, [_TAIL, 1 - _TAIL])
    reach = (high - low) / 4 or np.inf
    x = x[(low - reach <= x) & (x <= high + reach)] if len(x) > 2 else x
    low, high = x.min(), x.max()
    if low == high:
        return low + (abs(low) or 1) * np.array([-0.5, 0.5])
    if lattice := describe_columns(x[:, None], np.ones(len(x)))[0].lattice:
        n_steps = round((high - low) / lattice.step) + 1
        steps_per_bin = ceil(n_steps / n_bins)
        steps = steps_per_bin * np.arange(ceil(n_steps / steps_per_bin) + 1.0)
        return low + lattice.step * (steps - 0.5)
    padding = (high - low) / 1000
    return np.linspace(low - padding, high + padding, n_bins + 1)


def _new_panels(n: int) -> "list[Axes]":
    n_rows = ceil(n / _PANELS_PER_ROW)
    n_columns, (width, height) = ceil(n / n_rows), _PANEL_INCHES
    figure = new_figure((width * n_columns, height * n_rows))
    return [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n)]
