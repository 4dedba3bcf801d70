"""The summary statistics of patches, and the networks that read the noise from them.

No single statistic tells noise from detail. The smoothest patches of gravel are as
Gaussian as a camera's noise, and crowded stars are as strongly correlated. Several
things together do tell: how alike the patches are in energy, at which frequencies, and
how skewed their pixels are.

So ``curve.py`` and ``spectrum.py`` use neural Bayes estimators (Sainsbury-Dale,
Zammit-Mangion and Huser, 2024). Those are small networks that were fitted to images
with known noise, by ``tools/train_noise_networks.py``, and so approximate the estimate
with the least expected loss. They see only ratios, so units don't matter.
"""

import functools
from importlib.resources import files
from itertools import pairwise

import numpy as np
from scipy.fft import idctn

from ..._utils.types import Array
from .sample import SIDE

# The eight frequencies along an axis are pooled into six, which gives 35 bands. The
# highest stands alone, because a lens leaves the least detail there.
_POOLED = np.array([0, 1, 2, 3, 3, 4, 4, 5])
_IS_IN_BAND = np.add.outer(6 * _POOLED, _POOLED).reshape(-1, 1)[1:] == np.arange(1, 36)
_BAND_SIZES = _IS_IN_BAND.sum(axis=0)
# Patches are ranked by energy, and summarized in groups between these quantiles.
_QUANTILES = np.array([0, 0.04, 0.15, 0.4, 0.7, 0.92])
_MAX_PATCHES = 200  # So many of a group give its skewness and kurtosis well enough.
_MAX_WHITENED = 1500  # So many patches give their scatter well enough.
_N_ITERATIONS = 3  # Tyler's estimate has settled enough by then.
# These map coefficients to the pixels of a patch, at its full size and at half of it.
_UNIT_PATCHES = np.eye(SIDE**2, dtype=np.float32)[1:].reshape(-1, SIDE, SIDE)
_SYNTHESES = [
    idctn(_UNIT_PATCHES, s=(n, n), norm="ortho").reshape(-1, n**2)
    for n in (SIDE, SIDE // 2)
]


def summarize(coefficients: Array, least: float) -> tuple[Array, Array]:
    """Describe patches, whose coefficients have the shape (n_patches, 63).

    ``least`` is added to every energy.

    Returns
    -------
    log_energies : ndarray of shape (6, 35)
        The log of each band's mean energy in each group. The last row is the mean of
        the logs in the smoother groups, which is much lower where JPEG left zeros.
    shapes : ndarray of shape (21,)
        Each group's skewness and log-kurtosis at two sizes. The last entry falls with
        the number of patches.
    """
    energies = np.square(coefficients) @ (_IS_IN_BAND / _BAND_SIZES)
    energies += 1e-5 * np.median(energies.mean(axis=1)) + least
    logs = np.log(energies)
    order = np.argsort(mean_over_bands(logs), kind="stable")
    groups = _groups(order)
    log_energies = [np.log(energies[group].mean(axis=0)) for group in groups]
    log_energies.append(logs[order[: int(len(order) * _QUANTILES[3]) + 1]].mean(axis=0))
    shapes = _shapes(coefficients, groups, _SYNTHESES)
    return np.array(log_energies), np.append(shapes, 10 / np.sqrt(len(order) + 10))


def summarize_whitened(coefficients: Array) -> Array:
    """Describe how far patches are from Gaussian once they are whitened, at two sizes.

    Whitening turns Gaussian noise of any spectrum into independent pixels, but turns
    crowded points back into spikes. It uses Tyler's scatter, which bright patches don't
    sway. The result has the logs of some of its eigenvalues and of some quantiles of
    the squared radii, and the shapes of the patches between those quantiles.
    """
    sample, summary = coefficients[:: 1 + len(coefficients) // _MAX_WHITENED], []
    for synthesis in _SYNTHESES:
        is_kept = synthesis.any(axis=1)
        rows = whitened = sample[:, is_kept]
        n, d = rows.shape
        for _ in range(_N_ITERATIONS):
            weights = 1 / (np.vecdot(whitened, whitened) + 1e-8)
            variances, axes = np.linalg.eigh((weights * rows.T) @ rows)
            # This floor allows for the directions that few patches leave empty.
            variances += (1e-6 + (d / (n + d)) ** 6) * variances.mean() + 1e-30
            variances /= variances.mean()
            whitened = rows @ (axes / np.sqrt(variances) @ axes.T)
        radii = np.vecdot(whitened, whitened) / d + 1e-8
        order = np.argsort(radii, kind="stable")
        places = (n * np.array([0.01, *_QUANTILES[1:]])).astype(int)
        middle = radii[order[n // 2]]
        summary += [
            np.log(middle * variances[[0, d // 8, d // 3, 2 * d // 3, -1]]),
            np.log(radii[order[places]] / middle).clip(-5, 5),
            _shapes(whitened, _groups(order), [synthesis[is_kept]]).ravel(),
        ]
    return np.concatenate(summary)


def mean_over_bands(values: Array) -> Array:
    """Average the last axis, with each band weighted by its number of frequencies."""
    return values @ _BAND_SIZES / _BAND_SIZES.sum()


def predict(name: str, activations: Array) -> Array:
    """Apply the network "curve" or "spectrum" to rows of statistics."""
    *hidden, (weights, biases) = _layers(name)
    for hidden_weights, hidden_biases in hidden:
        activations = np.maximum(activations @ hidden_weights + hidden_biases, 0)
    return activations @ weights + biases


def _groups(order: Array) -> list[Array]:
    """Divide ranked patches at the quantiles. No group is empty."""
    cuts = (len(order) * _QUANTILES).astype(int)
    return [order[start : stop + 1] for start, stop in pairwise(cuts)]


def _shapes(coefficients: Array, groups: list[Array], syntheses: list[Array]) -> Array:
    """Return each group's mean skewness and log-kurtosis of the pixels in a patch."""
    groups = [group[:: 1 + len(group) // _MAX_PATCHES] for group in groups]
    chosen, sizes = coefficients[np.concatenate(groups)], list(map(len, groups))
    chosen = (chosen / (np.abs(chosen).max() or 1)).astype(np.float32)
    by_patch = []
    for synthesis in syntheses:
        pixels = chosen @ synthesis
        pixels /= np.sqrt(np.vecdot(pixels, pixels) / pixels.shape[1])[:, None] + 1e-9
        squares = np.square(pixels)
        third, fourth = (np.vecdot(squares, x) / x.shape[1] for x in (pixels, squares))
        by_patch += [third, np.log1p(fourth)]
    return np.add.reduceat(by_patch, np.cumsum([0, *sizes[:-1]]), axis=1) / sizes


@functools.cache
def _layers(name: str) -> list[tuple[Array, Array]]:
    """Return the weights and the biases of each layer of a network."""
    with (files(__package__) / f"{name}.npz").open("rb") as file:
        arrays = [values.astype(float) for values in np.load(file).values()]
    return list(zip(arrays[::2], arrays[1::2], strict=True))
