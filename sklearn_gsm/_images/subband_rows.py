"""The rows of every subband of an image, from one decomposition."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._meta import fit_weighted
from .._typing import Array
from .._wavelets.input import check_size, describe, read_luminance
from .._wavelets.memory import check_memory, fits_in_memory
from .._wavelets.pyramid import Band
from .._wavelets.stencil import Stencil, draw_positions

# Enough rows that an estimator's checks cost little, few enough to bound memory.
_ROWS_PER_CALL = 2**17


def even_shares(total: int, n_parts: int) -> Array:
    """Split ``total`` into integers that differ by at most one, evenly interleaved."""
    return np.diff(np.arange(n_parts + 1) * total // n_parts)


def check_sample_size(
    stencils: Sequence[Stencil], tasks: Sequence[tuple[Any, str, int | None]]
) -> None:
    """Refuse more rows than memory holds, given each image, its name and quota."""
    row_bytes = 8 * len(stencils[0].columns)
    quotas = [quota or np.inf for *_, quota in tasks]
    if sum(quotas) < np.inf and fits_in_memory(sum(quotas) * len(stencils) * row_bytes):
        return  # no need to open any file
    shapes = [describe(image, name)[0] for image, name, _ in tasks]
    n_rows = [[each.n_rows(shape) for shape in shapes] for each in stencils]
    check_memory(np.minimum(n_rows, quotas).sum() * row_bytes)


def sample_rows(
    stencils: Sequence[Stencil], seed: int, image: Any, name: str, quota: int | None
) -> list[Array]:
    """Return up to ``quota`` random rows of an image for each stencil."""
    pixels, subbands = _decompose(stencils, image, name)
    samples = []
    for stencil in stencils:
        n_rows = stencil.n_rows(pixels.shape)
        kept = draw_positions(pixels, n_rows, quota, [seed, *stencil.band])
        shape = (min(n_rows, quota or n_rows), len(stencil.columns))
        out = np.empty(shape, pixels.dtype, order="F")
        samples.append(stencil.gather(subbands, pixels.shape, kept, out))
    return samples


def fit_rows(estimator: Any, parts: Sequence[Array], weights: Array | None) -> Any:
    """Fit an estimator to rows that are given by image, with a weight per image."""
    if weights is not None:
        weights = np.repeat(weights, [len(part) for part in parts])
    return fit_weighted(estimator, np.concatenate(parts), weights)


def score_subbands(
    stencils: Sequence[Stencil], estimators: Sequence[Any], image: Any, name: str
) -> tuple[Array, Array, np.dtype]:
    """Return each subband's mean log-density and number of rows, and their dtype."""
    pixels, subbands = _decompose(stencils, image, name)
    totals = np.zeros(len(stencils))
    for i, (stencil, estimator) in enumerate(zip(stencils, estimators, strict=True)):
        for rows in stencil.blocks(subbands, pixels.shape, size=_ROWS_PER_CALL):
            totals[i] += np.sum(estimator.score_samples(rows), dtype=np.float64)
    counts = np.array([stencil.n_rows(pixels.shape) for stencil in stencils])
    return totals / counts, counts, pixels.dtype


def _decompose(
    stencils: Sequence[Stencil], image: Any, name: str
) -> tuple[Array, dict[Band, Array]]:
    pixels = read_luminance(image, name)
    check_size(pixels.shape, max(each.smallest_side for each in stencils), name)
    bands = set().union(*(each.bands for each in stencils))
    return pixels, stencils[0].transform.decompose(pixels, bands)
