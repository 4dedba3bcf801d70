"""One column beside its fitted law."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..metrics import bin_masses, histogram_divergence
from ._axes import axes_or_new, check_columns


@dataclass(eq=False)
class HistogramDisplay:
    """A log histogram with a model and their ΔH/H, as in the paper's Figures 1 and 2.

    Attributes
    ----------
    edges, density, model_density : ndarray
        The bins, and the data's and the model's mean density in each.
    divergence : float
        ΔH/H.
    ax_, figure_, histogram_, line_
        Matplotlib's objects, after ``plot``.
    """

    edges: NDArray[Any]
    density: NDArray[Any]
    model_density: NDArray[Any]
    divergence: float

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        bins: int = 256,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw one column with a fitted density or a frozen SciPy distribution."""
        density, edges = np.histogram(check_columns(X, 1), bins, density=True)
        expected = bin_masses(estimator, [edges]) / np.diff(edges)
        divergence = histogram_divergence(X, estimator, bins)
        return cls(edges, density, expected, divergence).plot(ax, **options)

    def plot(self, ax: Any = None, *, name: str = "model", **line_options: Any) -> Self:
        """Draw on ``ax``. A second model of the same data shares the histogram."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        drawn = [patch for patch in ax.patches if self._is_own(patch)]
        self.histogram_ = (
            drawn[0]
            if drawn
            else ax.stairs(
                self.density, self.edges, fill=True, color="0.8", label="data"
            )
        )
        centers = (self.edges[:-1] + self.edges[1:]) / 2
        label = f"{name}, ΔH/H = {self.divergence:.2g}"
        [self.line_] = ax.plot(centers, self.model_density, label=label, **line_options)
        low, high = self.density[self.density > 0].min() / 3, self.density.max()
        # The space above the peak is the legend's.
        ax.set(yscale="log", ylim=(low, high * (high / low) ** 0.45))
        ax.set(xlabel="coefficient", ylabel="density")
        ax.legend(loc="upper left", fontsize="small", frameon=False)
        return self

    def _is_own(self, patch: Any) -> bool:
        is_histogram = patch.get_label() == "data" and hasattr(patch, "get_data")
        return is_histogram and np.array_equal(patch.get_data().values, self.density)


@dataclass(eq=False)
class CDFDisplay:
    """A fitted CDF and density over the empirical CDF and a histogram.

    Attributes
    ----------
    x, cdf, density : ndarray
        Even values over the middle 99% of the data, and the model at them.
    values : ndarray
        The sorted data.
    ax_, density_ax_, figure_, cdf_line_, density_line_, empirical_line_, histogram_
        Matplotlib's objects, after ``plot``.
    """

    x: NDArray[Any]
    cdf: NDArray[Any]
    density: NDArray[Any]
    values: NDArray[Any]

    @classmethod
    def from_estimator(cls, estimator: Any, X: ArrayLike, *, ax: Any = None) -> Self:
        """Draw one column with an estimator that has ``cdf`` and was fitted to it."""
        values = np.sort(check_columns(X, 1), axis=None)
        low, high = np.quantile(values, [0.005, 0.995])
        x = low + (high - low) * np.linspace(-0.05, 1.05, 400)
        rows = x[:, None]
        if hasattr(estimator, "feature_names_in_"):
            import pandas as pd

            rows = pd.DataFrame(rows, columns=estimator.feature_names_in_)
        density = np.exp(estimator.score_samples(rows))
        return cls(x, estimator.cdf(rows)[:, 0], density, values).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the CDFs on ``ax``, and the densities on a twin of it."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_, self.density_ax_ = ax.figure, ax.twinx()
        counts, edges = np.histogram(self.values, 60, (self.x[0], self.x[-1]))
        heights = counts / (len(self.values) * np.diff(edges))
        self.histogram_ = self.density_ax_.stairs(
            heights, edges, fill=True, color="C1", alpha=0.25, label="histogram"
        )
        [self.density_line_] = self.density_ax_.plot(
            self.x, self.density, "C1", label="fitted density"
        )
        below = np.searchsorted(self.values, self.x, side="right") / len(self.values)
        [self.empirical_line_] = ax.plot(
            self.x, below, "0.7", lw=4, label="empirical CDF"
        )
        [self.cdf_line_] = ax.plot(self.x, self.cdf, "C0", label="fitted CDF")
        ax.set(
            xlabel="value",
            ylabel="cumulative probability",
            xlim=self.x[[0, -1]],
            ylim=(0, 1.25),
            yticks=np.linspace(0, 1, 6),
        )
        self.density_ax_.set(ylabel="density", ylim=(0, 1.35 * heights.max()))
        artists = [
            self.empirical_line_,
            self.cdf_line_,
            self.histogram_,
            self.density_line_,
        ]
        ax.legend(
            handles=artists,
            loc="upper center",
            ncols=2,
            fontsize="small",
            frameon=False,
        )
        return self
