"""Images drawn from a chain-rule density, by ancestral sampling.

Each coefficient is drawn given the earlier ones. Those of one wavefront don't depend on
each other, so they are drawn in one call, for all images at once.

A draw's scale follows that of its context, so one draw from a far tail could make all
later ones grow without bound. Every draw is therefore kept within the training range.
The first rows and columns have little context and come out too calm, so a margin is
drawn there and cut off. Wavelets need one on all sides, since their contexts look ahead
and their filters wrap around.

Contexts hold differences, so the brightness would wander, and add contrast at coarse
scales. Each sample therefore takes the mean of a training tile, which is its first
value, and stands in its contexts for the mean of the region.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator

from .._utils.estimators import innermost, sample_from
from .._utils.types import Array, Shape
from .._utils.validation import check_count, fits_in_memory
from .._wavelets.context import CausalRows, Subband
from .._wavelets.orthonormal import reconstruct
from .chain_rule import ChainRuleDensity
from .tiles import Histogram

# After about this many pixels, a sample has forgotten the edge at which it began.
_BURN_IN = 64
_BYTES_PER_VALUE = 64  # About eight arrays of the samples' size exist at once.


def check_sample_size(n_images: int, shape: Shape, n_channels: int) -> None:
    """Refuse a number or a size of images that is meaningless, or too large."""
    check_count(n_images, "n_samples")
    if np.shape(shape) != (2,):
        raise ValueError(f"size must be a pair (height, width); got {shape!r}.")
    for side in shape:
        check_count(side, "Each side in size")
    n_pixels = np.prod([float(side + 2 * min(side, _BURN_IN)) for side in shape])
    if not fits_in_memory(_BYTES_PER_VALUE * n_pixels * n_images * n_channels):
        raise ValueError(
            f"n_samples={n_images} images of size={shape} wouldn't fit in memory."
        )


def draw_images(
    density: ChainRuleDensity,
    histograms: Sequence[Histogram],
    means: Array,
    shape: Shape,
    is_exact: bool,
    rng: RandomState,
) -> list[Array]:
    """Return each channel's values in steps, with shape (n_images, height, width).

    ``means`` sets the images' brightness, and has the shape (n_channels, n_images). If
    ``is_exact``, pixels are rounded before they become the context of others.
    """
    layout, block = density.layout, 2**density.layout.n_levels
    top, left = (ceil(min(side, _BURN_IN) / block) * block for side in shape)
    n_margins = 2 if layout.n_levels else 1
    height, width = shape[0] + n_margins * top, shape[1] + n_margins * left
    rows = CausalRows(np.zeros((*means.shape, height, width)), layout)
    # Each level makes the approximation twice as bright.
    rows.means = block * means
    if rows.subtracts_first_channel:
        rows.means[1:] -= rows.means[0]

    for c, histogram in enumerate(histograms):
        band = Subband(layout.n_levels, 0, c)
        for y, x in rows.wavefronts(band):
            shift = rows.subtracted(band, y, x)
            if y[0] == x[0] == 0:
                draws = block * means[c, :, None]
            else:
                draws = _draw_at(density, rows, band, y, x, rng)
                draws += rows.baseline(band, y, x) + shift
            draws = np.clip(draws, *(block * histogram.limits))
            draws = histogram.snap(draws).round() if is_exact else draws
            rows.values(band)[:, y, x] = draws - shift
    for level in reversed(range(layout.n_levels)):
        for k, c in np.ndindex(3, len(means)):
            band = Subband(level, k, c)
            for y, x in rows.wavefronts(band):
                rows.values(band)[:, y, x] = _draw_at(density, rows, band, y, x, rng)
        for images, details in zip(rows.approximations, rows.details, strict=True):
            finer = reconstruct(images[level + 1], [details[level]], layout.wavelet)
            images[level] = np.ascontiguousarray(finer)

    channels = np.array([images[0] for images in rows.approximations])
    if rows.subtracts_first_channel:
        channels[1:] += channels[0]
    channels = channels[..., top : top + shape[0], left : left + shape[1]]
    return list(map(Histogram.snap, histograms, channels))


def _draw_at(
    density: ChainRuleDensity,
    rows: CausalRows,
    band: Subband,
    y: Array,
    x: Array,
    rng: RandomState,
) -> Array:
    """Draw column 0 of the rows at these positions, as (n_images, n_positions)."""
    factor = density.factors[band]
    contexts = rows.at(band, y, x)[..., : factor.n_columns]
    draws = _draw(factor.estimator, contexts.reshape(-1, factor.n_columns), rng)
    return np.clip(draws, *factor.limits).reshape(contexts.shape[:-1])


def _draw(estimator: BaseEstimator, rows: Array, rng: RandomState) -> Array:
    """Draw column 0 of each row from any density that can."""
    estimator = innermost(estimator)
    if rows.shape[1] > 1 or not hasattr(estimator, "sample"):
        if not hasattr(estimator, "predict_distribution"):
            raise TypeError(
                "To draw images, estimator needs the method sample, or if it is "
                f"conditional, predict_distribution; got {estimator!r}."
            )
        return estimator.predict_distribution(rows).rvs(random_state=rng)
    return np.ravel(sample_from(estimator, len(rows), rng))
