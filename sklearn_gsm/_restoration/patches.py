"""Square patches: taking them out of images, describing them, and adding them back.

A patch is described by its orthonormal two-dimensional discrete cosine transform (DCT),
without the constant term. The ``side**2 - 1`` coefficients ignore the patch's mean, and
white noise in the pixels is white noise of the same variance in them.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct
from scipy.sparse import csc_array

from .._utils.types import Array


@functools.cache
def cosine_basis(side: int) -> Array:
    """Return the basis, of shape (side**2 - 1, side**2), low frequencies first."""
    basis_1d = dct(np.eye(side), norm="ortho", axis=0)
    order = np.argsort(np.hypot(*np.indices((side, side))), axis=None, kind="stable")
    return np.kron(basis_1d, basis_1d)[order[1:]]


def grid_patches(image: Array, side: int, max_patches: int) -> Array:
    """Return up to about ``max_patches`` patches on a grid, as (n_patches, side, side).

    The stride is odd, so that the grid doesn't line up with JPEG's 8x8 blocks.
    """
    windows = sliding_window_view(image, (side, side))
    n_windows = windows.shape[0] * windows.shape[1]
    stride = int(np.ceil(np.sqrt(n_windows / max_patches))) | 1
    return windows[::stride, ::stride].reshape(-1, side, side)


def cosine_coefficients(patches: Array) -> Array:
    """Transform patches (n_patches, side, side) to rows (n_patches, side**2 - 1).

    Each patch's first pixel is subtracted, so that a flat patch gives exact zeros.
    """
    side = patches.shape[-1]
    return (patches - patches[:, :1, :1]).reshape(-1, side**2) @ cosine_basis(side).T


def rms_contrast(
    image: Array, side: int, sigma: float = 0, max_patches: int = 20_000
) -> float:
    """Return the root mean square of the patches' coefficients, without their noise.

    The noise's variance, ``sigma**2``, is subtracted from the mean square of a sample
    of patches. In an image of pure noise that may leave nothing, so the result is at
    least ``sigma / 20``. An image that is smaller than a patch is extended.
    """
    if min(image.shape) < side:
        image = np.pad(image, side // 2, "symmetric")
    power = np.mean(cosine_coefficients(grid_patches(image, side, max_patches)) ** 2)
    return float(np.sqrt(max(power - sigma**2, (sigma / 20) ** 2)))


class Layout(NamedTuple):
    """The numbering of the square patches in a stack of frames.

    Patches go through vertical strips, one for each column at which a patch can start.
    A strip is as wide as a patch, so each patch is a contiguous piece of one, and is
    quick to copy.

    Attributes
    ----------
    shape : tuple of int
        The stack's shape, (n_frames, height, width).
    side : int
        The side of a patch, which is at most the height and the width.
    """

    shape: tuple[int, ...]
    side: int

    def numbers(self) -> Array:
        """Return each patch's number, indexed by its frame, top row and left column."""
        n_frames, height, width = self.shape
        numbers = np.arange(n_frames * (width - self.side + 1) * height)
        by_strip = numbers.reshape(n_frames, -1, height)
        return by_strip.transpose(0, 2, 1)[:, : height - self.side + 1]

    def patches(self, images: Array) -> Array:
        """Return a table whose rows are the patches, in the order of their numbers.

        ``images`` has shape (n_channels, *shape), and the result has shape (n_channels,
        n_rows, side**2). Rows that have no number in ``numbers`` are meaningless.
        """
        strips = sliding_window_view(images, self.side, axis=-1).swapaxes(2, 3)
        flat = strips.reshape(len(images), -1)
        return sliding_window_view(flat, self.side**2, axis=1)[:, :: self.side]

    def add_up(
        self, patches: list[Array], numbers: Array, weights: Array, kaiser_beta: float
    ) -> Array:
        """Return the weighted sum of patches at each pixel, and the sum of the weights.

        ``patches`` has an array of shape (*numbers.shape, side**2) for each channel. A
        pixel's weight is a Kaiser window times its patch's entry in ``weights``, which
        is broadcast to ``numbers``. The result has shape (n_channels + 1, *shape). Its
        last channel is the sum of the weights.
        """
        (n_frames, height, width), side = self.shape, self.side
        n_strips = width - side + 1
        window = np.kaiser(side, kaiser_beta).astype(np.float32)
        # A sparse matrix adds each row of each patch to its row of a strip.
        targets = np.add.outer(numbers, np.arange(side)).ravel()
        entries = np.outer(np.broadcast_to(weights, numbers.shape), window).ravel()
        adder = csc_array(
            (entries, targets, np.arange(len(targets) + 1)),
            shape=(n_frames * n_strips * height, len(targets)),
        )
        strips = [adder @ channel.reshape(-1, side) for channel in patches]
        total_weight = adder @ np.ones((len(targets), 1), np.float32)
        strips.append(np.broadcast_to(total_weight, strips[0].shape))
        sums = np.zeros((len(strips), n_frames, width, height), np.float32)
        for total, rows in zip(sums, strips, strict=True):
            for x, column in enumerate(rows.T):
                column = column.reshape(n_frames, n_strips, height)
                total[:, x : x + n_strips] += window[x] * column
        return sums.swapaxes(2, 3)
