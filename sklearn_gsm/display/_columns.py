"""A display of every column of a table, each under its fitted distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._stats.columns import describe_columns
from .._utils.meta import with_feature_names
from .._utils.types import Array
from .._utils.validation import check_columns, check_count, check_rows
from ._common import PlotKwarg, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The bins leave out this share of the values at each end, if they lie far out.
_TAIL = 0.005
# A new figure has this many panels in a row, each of this many inches.
_PANELS_PER_ROW, _PANEL_INCHES = 4, (2.8, 2.1)
# A bin that is this many times as tall as all others gets a logarithmic axis.
_TALL_BIN = 8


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
            The rows. Missing values are left out.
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
