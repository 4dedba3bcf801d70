"""The types and helpers that the displays have in common.

Matplotlib is optional, so it is imported only when a figure is created.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._utils.types import Array
from .._utils.validation import check_unmasked

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OptionalAxes: TypeAlias = "Axes | None"
# The value of a keyword argument that is passed on to Matplotlib, which checks it.
PlotKwarg: TypeAlias = Any


def new_figure(inches: tuple[float, float] | None = None) -> "Figure":
    """Create a figure through pyplot, so that ``pyplot.show`` will show it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=inches, layout="constrained")


def check_values(X: ArrayLike, n_columns: int) -> Array:
    """Return finite values of shape (n_samples, n_columns), with no constant column."""
    check_unmasked(X, "X")
    values = check_array(X, ensure_2d=False, dtype=np.float64, input_name="X")
    values = values.reshape(len(values), -1)
    if values.shape[1] != n_columns or not np.ptp(values, axis=0).all():
        raise ValueError(
            f"X must have {n_columns} column(s) that vary; its shape is {values.shape}."
        )
    return values
