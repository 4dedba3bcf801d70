"""A grid of subbands."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._axes import axes_or_new


@dataclass(eq=False)
class SubbandDisplay:
    """Subbands or maps of multipliers: a row for each level, a column for each band.

    Signed values are grey at zero, on a scale for each level. Complex bands show their
    magnitude, and colour ones their mean. Residual bands aren't shown.

    Attributes
    ----------
    bands : dict of ndarray
        Values by ``(level, orientation)``.
    axes_, figure_, images_
        Matplotlib's objects, after ``plot``.
    """

    bands: Mapping[Any, NDArray[Any]]

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, *, ax: Any = None) -> Self:
        """Draw a ``SteerablePyramid``'s bands, or a ``GSMCascade``'s multipliers."""
        if hasattr(estimator, "decompose"):
            return cls(estimator.decompose(image)).plot(ax)
        return cls(estimator.multipliers([image])[0]).plot(ax, label="multiplier")

    def plot(self, ax: Any = None, *, label: str = "coefficient") -> Self:
        """Draw on a grid of axes, of shape (n_levels, n_orientations)."""
        bands = {
            key: _real(values)
            for key, values in self.bands.items()
            if isinstance(key, tuple) and values.size
        }
        n_levels, n_bands = np.max(list(bands), axis=0) + 1
        size = (1.9 * n_bands + 1.3, 1.8 * n_levels + 0.4)
        ax = axes_or_new(ax, nrows=n_levels, ncols=n_bands, figsize=size)
        self.axes_ = np.reshape(ax, (n_levels, n_bands))
        self.figure_, self.images_ = self.axes_[0, 0].figure, {}
        for level, row in enumerate(self.axes_):
            own = {key: values for key, values in bands.items() if key[0] == level}
            flat = np.concatenate([values.ravel() for values in own.values()])
            top = np.quantile(np.abs(flat), 0.995) or 1
            style = (
                {"cmap": "gray", "vmin": -top}
                if flat.min() < 0
                else {"cmap": "magma", "vmin": 0}
            )
            for key, values in own.items():
                self.images_[key] = row[key[1]].imshow(values, vmax=top, **style)
                row[key[1]].set(xticks=[], yticks=[])
            row[0].set_ylabel(f"level {level}")
            self.figure_.colorbar(
                self.images_[key], ax=row, label=label, aspect=10, shrink=0.9
            )
        for k, top_axes in enumerate(self.axes_[0]):
            top_axes.set_title(f"orientation {k}", fontsize="medium")
        return self


def _real(values: NDArray[Any]) -> NDArray[Any]:
    return np.atleast_3d(np.abs(values) if np.iscomplexobj(values) else values).mean(
        axis=2
    )
