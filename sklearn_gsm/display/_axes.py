"""What the displays share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array


def axes_or_new(ax: Any, **options: Any) -> Any:
    """Return ``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained", **options)[1]


def check_columns(X: ArrayLike, n_columns: int) -> NDArray[Any]:
    """Return finite values of shape (n_samples, n_columns), none of them constant."""
    values = check_array(X, ensure_2d=False, dtype=np.float64, input_name="X")
    values = values.reshape(len(values), -1)
    if values.shape[1] != n_columns or not np.ptp(values, axis=0).all():
        raise ValueError(
            f"X must have {n_columns} column(s) that vary; its shape is {values.shape}."
        )
    return values
