"""An image's density by the chain rule, with one fitted density for each subband.

With the wavelet coefficients ``c[i]`` in the order of ``_wavelets.context``::

    log p(image) = sum over i of log p(c[i] | context of c[i]) + log-Jacobian.

Every context holds only earlier values, so the product integrates to 1 whatever the
conditional densities are. The coefficients of a subband share one such density, and the
subbands are fitted separately. Theis, Hosseini and Bethge (2012) model images in this
way, with mixtures of conditional Gaussian scale mixtures.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._gsm.density import GSMDensity
from .._gsm.priors.families import StudentPrior
from .._images.base import ROWS_PER_CALL, fit_to_image_rows
from .._utils.types import Array
from .._wavelets.context import APPROXIMATION, FIRST_COEFFICIENT, CausalRows, Subband
from .._wavelets.orthonormal import to_pixel_map
from .layout import RowLayout

# These rules of thumb trade detail against overfitting. See fit_subband.
_ROWS_PER_CONTEXT_COLUMN = 40
_ROWS_PER_PARAMETER = 30
_MIN_ROWS_TO_FIT = 10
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


def fit_subband(
    estimator: BaseEstimator,
    layout: RowLayout,
    band: Subband,
    parts: list[Array],
    weights: Array | None,
) -> SubbandDensity | None:
    """Fit ``estimator`` to a subband, or return None if the subband has no rows.

    ``parts`` holds each image's rows, and ``weights`` one weight for each image. The
    numbers of context columns and of components are limited in proportion to the rows.

    Too few rows get a Cauchy distribution in place of a fit. So does the
    approximation's first coefficient, so that an image of another brightness costs only
    a few bits more. The scale is the mean absolute deviation. For a constant channel of
    exact pixels, it is as if one more row had been a step away.
    """
    n_rows = sum(map(len, parts))
    if not n_rows:
        return None
    values = np.concatenate([part[:, :1].ravel() for part in parts])
    limits = values.min(), values.max()
    if band.is_first_coefficient(layout.n_levels) or n_rows < _MIN_ROWS_TO_FIT:
        is_exact = not layout.dequantizer.adds_noise
        of_constant = 1 / n_rows if is_exact else abs(values[0]) or 1.0
        scale = np.abs(values - values.mean()).mean() or of_constant
        cauchy = GSMDensity.from_parameters(values.mean(), scale**2, StudentPrior(1))
        return SubbandDensity(cauchy, 1, n_rows, limits)
    n_available = max(part.shape[1] for part in parts)
    n_columns = min(n_available, 1 + n_rows // _ROWS_PER_CONTEXT_COLUMN)
    if hasattr(estimator, "n_components"):
        limit = _most_components(values, n_columns, layout.centers is None)
        estimator.set_params(n_components=min(estimator.n_components, limit))
    if isinstance(estimator, GSMDensity) and estimator.init is None:
        estimator.set_params(init="random")
    parts = [part[:, :n_columns].reshape(-1, n_columns) for part in parts]
    fitted = fit_to_image_rows(estimator, parts, weights)
    return SubbandDensity(fitted, n_columns, n_rows, limits)


def _most_components(values: Array, n_columns: int, are_differences: bool) -> int:
    """Return the most components that rows with these values of column 0 can support.

    One component overfits far less than a mixture, which has to learn which to use. So
    the rows for one component are set aside.
    """
    is_mostly_flat = are_differences and np.mean(values == 0) > 0.5
    has_few_levels = is_mostly_flat and len(np.unique(values)) <= _FEW_DIFFERENCES
    n_rows = len(values) * (_FEW_LEVELS_FACTOR if has_few_levels else 1)
    n_parameters = n_columns * (n_columns + 1) // 2
    return max(n_rows // (_ROWS_PER_PARAMETER * n_parameters) - 1, 1)


@dataclass(frozen=True, eq=False)
class ChainRuleDensity:
    """The product of the subbands' conditional densities."""

    layout: RowLayout
    factors: dict[Subband, SubbandDensity]

    def __call__(self, channels: Array) -> Array:
        """Return a map of shape (height, width) that sums to an image's log-density.

        ``channels`` is the dequantized image, of shape (n_channels, height, width).
        """
        rows = self.layout.transform(channels)
        total = np.zeros(channels[0].shape)
        for c in range(len(channels)):
            details = []
            for level in range(rows.n_levels):
                bands = [Subband(level, k, c) for k in range(3)]
                details.append([self.factors[b].log_densities(rows, b) for b in bands])
            total += to_pixel_map(self.score_coarsest(rows, c), details, total.shape)
        return total

    def score_coarsest(self, rows: CausalRows, channel: int) -> Array:
        """Return the log-density of each coefficient of a channel's approximation."""
        band = Subband(rows.n_levels, APPROXIMATION, channel)
        first = Subband(rows.n_levels, FIRST_COEFFICIENT, channel)
        log_densities = self.factors[band].log_densities(rows, band)
        log_densities[:1, :1] = self.factors[first].log_densities(rows, first)
        return log_densities
