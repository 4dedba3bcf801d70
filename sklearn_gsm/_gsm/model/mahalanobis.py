"""Linear algebra for Mahalanobis radii and weighted sums.

``X`` has shape (n_rows, d), as in scikit-learn. Its standardized form ``Y`` is
transposed, with shape (d, n_rows), because NumPy is much faster along the long axis
when that is the contiguous one.
"""

import numpy as np

from ..._utils.buffers import Buffers
from ..._utils.types import Array


def standardize(
    X: Array, location: Array, matrix: Array, out: Array | None = None
) -> Array:
    """Return ``Y = matrix @ (X - location).T``, in ``out`` if given.

    ``location`` and ``matrix`` may have a first axis of components, and then so has Y.
    """
    location = location[..., None]
    if (np.abs(matrix) @ np.abs(location)).max(initial=0) > 1e3:
        return np.matmul(matrix, X.T - location, out=out)
    # Subtracting last is a quarter faster, and is accurate unless the offset is large.
    Y = np.matmul(matrix, X.T, out=out)
    Y -= matrix @ location
    return Y


def squared_norms(Y: Array) -> Array:
    """Return the squared length of each column of ``Y``."""
    return np.einsum("...ij,...ij->...j", Y, Y)


def second_moment(Y: Array, weights: Array) -> Array:
    """Return the sum of ``weight * y y'`` over the columns ``y``, and overwrite Y."""
    Y *= np.sqrt(weights)
    return np.dot(Y, Y.T)  # Unlike @, np.dot releases the GIL for a small result.


def augmented(Y: Array, buffers: Buffers, dtype: type = np.float64) -> Array:
    """Append a row of ones to ``Y``, so that a matrix product can shift it too."""
    out = buffers.get("augmented", (len(Y) + 1, Y.shape[1]), dtype)
    out[:-1], out[-1] = Y, 1
    return out
