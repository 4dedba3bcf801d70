"""An image's density by the chain rule, with one fitted density for each subband.

With the wavelet coefficients ``c[i]`` in the order of ``_wavelets.context``::

    log p(image) = sum over i of log p(c[i] | context of c[i]) + log-Jacobian.

Every context holds only earlier values, so the product integrates to 1 whatever the
conditional densities are. The coefficients of a subband share one such density, and the
subbands are fitted separately. Theis, Hosseini and Bethge (2012) model images in this
way, with mixtures of conditional Gaussian scale mixtures.

A fit doesn't need every coefficient, so each image gives a random subset of its rows.
Its quota is the number that it may give to each subband of the finest level. The quota
halves with each coarser level, whose subbands are smaller and so matter less to the
image's log-density.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._gsm.density import GSMDensity
from .._gsm.priors.families import StudentPrior
from .._images.base import ROWS_PER_CALL, RowSample
from .._utils.types import Array, ImageLike, Shape
from .._wavelets.context import CausalRows, RowLayout, Subband
from .._wavelets.orthonormal import to_pixel_map
from .._wavelets.stencil import sample_positions
from .base import Dequantizer

# These trade detail against overfitting. Choosing each subband's size on held-out rows
# takes 4 to 40 times as long, and saves hardly any bits of a photograph.
_ROWS_PER_CONTEXT_COLUMN, _ROWS_PER_PARAMETER, _MIN_ROWS_TO_FIT = 40, 30, 10
# An image of flat regions needs a component for each way of copying a neighbour, and
# has little noise to overfit. Its rows count this many times, if it has so few levels
# that there are at most this many differences.
_FEW_LEVELS_FACTOR, _FEW_DIFFERENCES = 4, 32


class SubbandDensity(NamedTuple):
    """A subband's fitted density, which takes the first ``n_columns`` of its rows.

    It was fitted to ``n_rows`` rows, whose column 0 lay within ``limits``.
    """

    estimator: BaseEstimator
    n_columns: int
    n_rows: int
    limits: tuple[float, float]

    def log_densities(self, rows: CausalRows, band: Subband) -> Array:
        """Return the log-density of each coefficient, in the subband's shape."""
        values = rows.values(band)
        scores = [np.zeros(0)]  # A subband of a thin image can be empty.
        for block in rows.blocks(band, np.arange(values.size), ROWS_PER_CALL):
            scores.append(self.estimator.score_samples(block[:, : self.n_columns]))
        return np.concatenate(scores).reshape(values.shape)


@dataclass(frozen=True, eq=False)
class ChainRuleDensity:
    """The product of the subbands' conditional densities.

    The first coefficient of a channel's approximation has no earlier neighbour. It has
    a density of its own, in ``first``.
    """

    layout: RowLayout
    factors: dict[Subband, SubbandDensity]
    first: Sequence[GSMDensity]

    def __call__(self, channels: Array) -> Array:
        """Return a map of shape (height, width) that sums to an image's log-density.

        ``channels`` is the dequantized image, of shape (n_channels, height, width).
        """
        rows, n_levels = CausalRows(channels, self.layout), self.layout.n_levels
        total = np.zeros(channels[0].shape)
        for c in range(len(channels)):
            bands = [band for band in self.factors if band.channel == c]
            terms = {b[:2]: self.factors[b].log_densities(rows, b) for b in bands}
            coarsest = terms[n_levels, 0]
            coarsest[0, 0] = self.first[c].score(rows.approximations[c][-1][:1, :1])
            details = [[terms[j, k] for k in range(3)] for j in range(n_levels)]
            total += to_pixel_map(coarsest, details, total.shape)
        return total


class RowSampler(NamedTuple):
    """Draws an image's rows for some subbands."""

    dequantizer: Dequantizer
    layout: RowLayout
    bands: list[Subband]

    def draw(self, image: ImageLike, name: str, quota: float) -> dict[Subband, Array]:
        """Return the rows of each subband that has any, but the first coefficient's."""
        channels = self.dequantizer.read(image, name, is_training=True)
        rows, samples = CausalRows(channels, self.layout), {}
        for band in (band for band in self.bands if band.channel < len(channels)):
            size, limit = rows.values(band).size, self._limit(band, quota)
            seed = [self.dequantizer.seed, *band]
            positions = sample_positions(channels, size, limit, seed)
            if band.level == self.layout.n_levels:
                positions = positions[positions > 0]
            if len(positions):
                blocks = rows.blocks(band, positions, ROWS_PER_CALL)
                samples[band] = np.vstack(list(blocks))
        return samples

    def n_bytes(self, shape: Shape, quota: float) -> float:
        """Estimate the memory that ``draw`` returns for an image of this shape."""
        context, n_rows = self.layout.context, 0.0
        for band in self.bands:
            size = shape[0] * shape[1] / 4 ** min(band.level + 1, self.layout.n_levels)
            n_rows += min(size, self._limit(band, quota))
        return 8 * n_rows * (1 + (sum(astuple(context)) if context else 0))

    def _limit(self, band: Subband, quota: float) -> float:
        """Halve the quota for each level; the approximation is on the last level."""
        return quota / 2 ** min(band.level, max(self.layout.n_levels - 1, 0))


def fit_subband(
    estimator: BaseEstimator, sample: RowSample, are_differences: bool = False
) -> SubbandDensity:
    """Fit ``estimator`` to a subband, with no more parameters than its rows support.

    The columns of context are limited in proportion to the rows, and then so are the
    components. One component overfits far less than a mixture, which has to learn which
    to use. So the rows for one component are set aside.
    """
    values = np.concatenate([part[:, 0] for part in sample.parts])
    n_rows, limits = len(values), (values.min(), values.max())
    if n_rows < _MIN_ROWS_TO_FIT:
        return SubbandDensity(broad_cauchy(values), 1, n_rows, limits)
    n_columns = min(sample.parts[0].shape[1], 1 + n_rows // _ROWS_PER_CONTEXT_COLUMN)
    if isinstance(getattr(estimator, "n_components", None), Integral):
        is_mostly_flat = are_differences and np.mean(values == 0) > 0.5
        has_few_levels = is_mostly_flat and len(np.unique(values)) <= _FEW_DIFFERENCES
        n_counted = n_rows * (_FEW_LEVELS_FACTOR if has_few_levels else 1)
        rows_per_component = _ROWS_PER_PARAMETER * n_columns * (n_columns + 1) // 2
        most = max(n_counted // rows_per_component - 1, 1)
        estimator.set_params(n_components=min(estimator.n_components, most))
    if isinstance(estimator, GSMDensity) and estimator.init is None:
        estimator.set_params(init="random")
    return SubbandDensity(sample.fit(estimator, n_columns), n_columns, n_rows, limits)


def broad_cauchy(values: Array) -> GSMDensity:
    """Return a Cauchy distribution for values of which little is known.

    Under it, even a remote value costs only a few bits more. Its scale is the mean
    absolute deviation. If the values are all equal, it is as if one of them were zero,
    or as if one of all zeros were 1.
    """
    deviation = np.abs(values - values.mean()).mean()
    scale = deviation or (abs(values[0]) or 1) / len(values)
    return GSMDensity.from_parameters(values.mean(), scale**2, StudentPrior(1))
