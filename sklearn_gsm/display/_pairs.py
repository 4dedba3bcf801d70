"""The dependence between two columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter

from ._axes import axes_or_new, check_columns


@dataclass(eq=False)
class _PairDisplay:
    counts: NDArray[Any]  # by bin of column 0, then of column 1
    edges: list[NDArray[Any]]

    @classmethod
    def from_samples(
        cls,
        X: ArrayLike,
        *,
        bins: int = 41,
        coverage: float = 0.99,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw two columns, each over a central range that holds ``coverage``."""
        pairs = check_columns(X, 2)
        center = np.median(pairs, axis=0)
        reach = np.quantile(np.abs(pairs - center), coverage, axis=0)
        counts, edges = np.histogramdd(
            pairs, bins, np.c_[center - reach, center + reach].tolist()
        )
        return cls(counts, list(edges)).plot(ax, **options)

    @classmethod
    def from_estimator(
        cls, estimator: Any, n_samples: int = 500_000, **options: Any
    ) -> Self:
        """Draw a sample of a fitted density of two columns."""
        return cls.from_samples(estimator.sample(n_samples), **options)

    def plot(
        self,
        ax: Any = None,
        *,
        labels: tuple[str, str] = ("column 0", "column 1"),
        **options: Any,
    ) -> Self:
        """Draw on ``ax``, with column 0 across."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        self._draw(ax, options)
        ax.set(xlabel=labels[0], ylabel=labels[1], box_aspect=1)
        return self

    def _draw(self, ax: Any, options: dict[str, Any]) -> None:
        raise NotImplementedError


class ConditionalHistogramDisplay(_PairDisplay):
    """Histograms of column 1 given column 0, as in the paper's Figures 3 and 4.

    Each vertical strip is rescaled to fill the range of greys. A bow tie shows that
    one column's spread grows with the other's size.

    Attributes
    ----------
    counts, edges
        The joint histogram.
    ax_, figure_, image_
        Matplotlib's objects, after ``plot``.
    """

    def _draw(self, ax: Any, options: dict[str, Any]) -> None:
        strips = self.counts / np.maximum(self.counts.max(axis=1, keepdims=True), 1)
        self.image_ = ax.pcolormesh(
            *self.edges, strips.T, **({"cmap": "gray"} | options)
        )


class JointContourDisplay(_PairDisplay):
    """Contours at equal steps of log-probability, as in the paper's Figure 4.

    Attributes
    ----------
    counts, edges
        The joint histogram.
    ax_, figure_, contours_
        Matplotlib's objects, after ``plot``.
    """

    def _draw(self, ax: Any, options: dict[str, Any]) -> None:
        logs = np.log(gaussian_filter(self.counts, 0.7) + 0.1)
        # The outermost contour has enough rows to be smooth, and stays in view.
        border = max(logs[[0, -1]].max(), logs[:, [0, -1]].max())
        lowest = min(max(border, np.log(10)), logs.max() - 1)
        style = {
            "levels": np.linspace(lowest, logs.max(), 7)[:-1],
            "colors": "k",
            "linewidths": 0.9,
            "linestyles": "-",
        }
        centers = [(edges[:-1] + edges[1:]) / 2 for edges in self.edges]
        self.contours_ = ax.contour(*centers, logs.T, **(style | options))
