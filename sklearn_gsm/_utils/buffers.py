"""Scratch arrays that are reused from one block of rows to the next."""

import math
import threading

import numpy as np
from numpy.typing import DTypeLike

from .types import Array


class Buffers(threading.local):
    """Named scratch arrays, of which each thread has its own set.

    Large temporaries that are freed after each block go back to the operating system,
    and getting fresh pages for the next block can take as long as the arithmetic.
    """

    def get(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        """Return an uninitialized array. The next call with ``name`` overwrites it."""
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in vars(self) or len(vars(self)[name]) < n_bytes:
            vars(self)[name] = np.empty(n_bytes, np.uint8)
        return np.ndarray(shape, dtype, vars(self)[name])

    def as_float64(self, name: str, X: Array) -> Array:
        """Convert rows as ``astype`` does, which keeps their order in memory."""
        if X.dtype == np.float64:
            return X
        is_by_column = X.strides[0] < X.strides[1]
        out = self.get(name, X.T.shape).T if is_by_column else self.get(name, X.shape)
        out[:] = X
        return out
