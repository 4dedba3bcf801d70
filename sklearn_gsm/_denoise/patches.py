"""Square patches of an image, as rows of cosine coefficients."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from .._typing import Array


@functools.cache
def cosine_basis(side: int) -> Array:
    """Return orthonormal rows that span mean-free patches, low frequencies first."""
    line = dct(np.eye(side), norm="ortho", axis=0)
    order = np.argsort(np.hypot(*np.indices((side, side))), axis=None, kind="stable")
    return np.kron(line, line)[order[1:]]


def spread_patches(image: Array, side: int, most: int) -> Array:
    """Return the coefficients of about ``most`` patches on an even grid."""
    windows = sliding_window_view(image, (side, side))
    stride = max(int(np.sqrt(windows.shape[0] * windows.shape[1] / most)), 1) | 1
    patches = windows[::stride, ::stride].reshape(-1, side**2).astype(np.float64)
    return (patches - patches[:, :1]) @ cosine_basis(side).T


def contrast_of(coefficients: Array, sigma: float = 0) -> float:
    """Return the root mean square of patches' coefficients, without the noise's."""
    return float(np.sqrt(max(np.mean(coefficients**2) - sigma**2, (sigma / 20) ** 2)))
