"""Wavelet transforms with as many coefficients as pixels, and a known Jacobian.

This is the separable orthonormal transform of Mallat (1989), with periodic edges. Each
level splits the image along both axes into a low-pass and a high-pass half. The part
that is low-pass along both, the approximation, is what the next level splits.

The filters need an even number of samples. The last sample of an odd side therefore
joins the low-pass half unfiltered. It is multiplied by ``sqrt(2)``, as the low-pass
filter multiplies a constant, so that it is as bright as its neighbours. These factors
are the only part of the transform whose Jacobian isn't 1.
"""

from collections.abc import Sequence

import numpy as np
import pywt

from .._utils.types import Array, Shape
from .spectra import level_shape

_MODE = "periodization"  # PyWavelets' other modes add coefficients at the edges.
Details = Sequence[Array]  # A level's horizontal, vertical and diagonal details.


def check_orthonormal(wavelet: str) -> None:
    """Refuse anything but the name of a wavelet whose transform is orthonormal.

    The matrix of the transform is tested, because PyWavelets also calls ``"dmey"``
    orthogonal, which it is only approximately.
    """
    if isinstance(wavelet, str) and wavelet in pywt.wavelist(kind="discrete"):
        identity = np.eye(2 * pywt.Wavelet(wavelet).dec_len)
        matrix = np.hstack(pywt.dwt(identity, wavelet, _MODE))
        if np.abs(matrix @ matrix.T - identity).max() < 1e-8:
            return
    raise ValueError(
        "wavelet must name an orthonormal wavelet of PyWavelets, such as 'haar', "
        f"'db2', 'sym4' or 'coif1'; got {wavelet!r}."
    )


def decompose(
    image: Array, wavelet: str, n_levels: int
) -> tuple[list[Array], list[Details]]:
    """Transform the last two axes; return the approximations and each level's details.

    Both go from fine to coarse. Approximation 0 is the image itself. Approximation
    ``level + 1`` and the details of ``level`` are the four parts of the one before.
    """
    approximations, details = [np.ascontiguousarray(image)], list[Details]()
    for _ in range(n_levels):
        # The first split is down the columns, and the next two are along the rows.
        low, high = _split(approximations[-1].mT, wavelet)
        approximation, vertical = _split(low.mT, wavelet)
        horizontal, diagonal = _split(high.mT, wavelet)
        approximations.append(approximation)
        details.append((horizontal, vertical, diagonal))
    return approximations, details


def reconstruct(coarsest: Array, details: Sequence[Details], wavelet: str) -> Array:
    """Invert ``decompose``, from the last approximation and every level's details."""
    image = coarsest
    for horizontal, vertical, diagonal in reversed(details):
        low = _merge(image, vertical, wavelet)
        high = _merge(horizontal, diagonal, wavelet)
        image = _merge(low.mT, high.mT, wavelet).mT
    return image


def to_pixel_map(coarsest: Array, details: Sequence[Details], shape: Shape) -> Array:
    """Turn the log-densities of coefficients into a map over an image of this shape.

    ``coarsest`` and ``details`` are laid out as for ``reconstruct``, but hold
    log-densities. A level may list no details. Each term is divided among the block of
    pixels at its coefficient's position, and the transform's log-Jacobian is added. The
    map therefore sums to the log-density of the image.
    """
    if not details:
        return coarsest
    terms = to_pixel_map(coarsest, details[1:], level_shape(shape, 1)).copy()
    for band in details[0]:  # On an odd side, it is one shorter than the approximation.
        terms[: band.shape[0], : band.shape[1]] += band
    height, width = shape
    terms = _share_out(_share_out(terms.T, width).T, height)
    # Each sample of an odd last row or column was multiplied by sqrt(2).
    terms[-1] += height % 2 * np.log(2) / 2
    terms[:, -1] += width % 2 * np.log(2) / 2
    return terms


def _split(values: Array, wavelet: str) -> tuple[Array, Array]:
    """Filter along the last axis, and return the low-pass and the high-pass half."""
    paired, unpaired = np.split(values, [values.shape[-1] // 2 * 2], axis=-1)
    if paired.size:
        low, high = pywt.dwt(paired, wavelet, _MODE)
    else:  # PyWavelets refuses empty arrays. These are empty too, but half as long.
        low = high = paired[..., ::2]
    return np.concatenate([low, np.sqrt(2) * unpaired], axis=-1), high


def _merge(low: Array, high: Array, wavelet: str) -> Array:
    """Invert ``_split``."""
    low, unpaired = np.split(low, [high.shape[-1]], axis=-1)
    # An empty array is repeated only to give it the right shape.
    paired = pywt.idwt(low, high, wavelet, _MODE) if high.size else high.repeat(2, -1)
    return np.concatenate([paired, unpaired / np.sqrt(2)], axis=-1)


def _share_out(terms: Array, n_rows: int) -> Array:
    """Divide each row between two, except one that stands for an odd last row."""
    return np.vstack([terms[: n_rows // 2].repeat(2, axis=0) / 2, terms[n_rows // 2 :]])
