"""The choice of working coordinates, by a robust whitening of the rows.

EM itself uses only the observed values. But the whitening, and the partitions that
start a mixture, need whole rows. They get rows that are filled in by a rough Gaussian
model. That affects where EM starts, and not the likelihood that it maximizes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ...._utils.types import Array
from ...conditioning.completion import Conditioner
from ...model.covariance import NULL_SCALE, mean_and_root, resolution
from ...model.mahalanobis import squared_norms
from ...model.whitening import Whitening
from ..rows import TrainingRows

T = TypeVar("T")

# With fewer complete rows than this per column, their scatter is too rough to be used.
_COMPLETE_ROWS_PER_COLUMN = 2


@dataclass(frozen=True, eq=False)
class Whitener:
    """Whitens rows whose columns have these centres, scales and rounding errors."""

    center: Array
    scale: Array
    errors: Array
    assume_centered: bool

    def fill_and_whiten(
        self, rows: TrainingRows, conditional: bool
    ) -> tuple[TrainingRows, Whitening]:
        """Return the rows with a guess at each missing value, and their whitening.

        Guesses vary less than the values do. So the whitening also allows for the
        guesses' own uncertainty, as it does for the rounding errors.
        """
        basis, uncertainty = rows, None
        if rows.has_nan:
            rows = rows.without_skipped()
            rows, uncertainty = fill_rows(rows, self._rough_model(rows))
            is_short = len(rows.X) < _COMPLETE_ROWS_PER_COLUMN * len(self.scale)
            basis = self._with_every_axis(rows) if is_short else rows
        whitening = self._whiten(basis, conditional)
        if uncertainty is None and not self.errors.any():
            return rows, whitening
        errors = whitening.matrix * self.errors
        covariance = errors @ errors.T
        if uncertainty is not None:
            covariance += whitening.matrix @ uncertainty @ whitening.matrix.T
        return rows, whitening.widened(covariance)

    def _whiten(self, rows: TrainingRows, conditional: bool) -> Whitening:
        """Whiten whole rows, and tell why they don't vary along any other axes.

        ``m`` distinct rows span at most ``m - 1`` dimensions. If that is what limits
        the rank, new rows will vary along the other axes too. Those axes then get the
        columns' own scale instead of a tiny one.
        """
        sample = rows.survey
        whitening = self._m_estimate(sample, conditional)
        if len(whitening.null_space) and len(sample.X) < len(rows.X):
            # The sample may have missed the few rows that vary along some axis.
            whitening = self._m_estimate(rows, conditional)
        if 1 < len(sample.X) <= whitening.rank + 1:
            null_space = whitening.null_space * NULL_SCALE
            return replace(
                whitening, null_space=null_space, n_unspanned=len(null_space)
            )
        return whitening

    def _m_estimate(self, rows: TrainingRows, conditional: bool) -> Whitening:
        """Whiten by a one-step M-estimate of the location and the scatter.

        In standard units, a row gets the weight ``1 / (1 + mean square)``, which bounds
        its influence on the scatter.
        """
        center, scale = self.center, self.scale

        def robust_sum(function: Callable[[Array, Array], T]) -> T:
            def of_block(X: Array, weights: Array) -> T:
                Y = ((X - center) / scale).T
                return function(Y, weights / (1 + squared_norms(Y) / len(center)))

            return rows.sum(of_block)

        mean, root = mean_and_root(robust_sum)
        if self.assume_centered:
            mean, root = 0 * mean, np.vstack([root, mean])
        # Standard deviations are more precise than the quantiles that gave the scales.
        # None is less than a cell, or rare values would dominate the columns' axes.
        precision = resolution(rows.X.dtype, center, scale)
        ratios, cells = np.linalg.norm(root, axis=0), np.sqrt(12) * self.errors / scale
        ratios = np.where(ratios > precision, np.hypot(ratios, cells), 1)
        build = Whitening.conditional if conditional else Whitening.joint
        return build(
            center + scale * mean, root / ratios, scale * ratios, precision / ratios
        )

    def _with_every_axis(self, rows: TrainingRows) -> TrainingRows:
        """Add two rows along each column that varies, on either side of the centre.

        In a table with hardly more rows than columns, a dependence among the filled
        rows is an accident. The new rows have the columns' variances, and no more.
        """
        offsets = np.diag(self.scale * np.sqrt(len(self.scale)))
        offsets = offsets[np.ptp(rows.X, axis=0) > 0]
        extra = (self.center + np.r_[offsets, -offsets]).astype(rows.X.dtype)
        return TrainingRows.joined([rows, TrainingRows(extra, None, None)])

    def _rough_model(self, rows: TrainingRows) -> Conditioner:
        """Return the complete rows' robust Gaussian, or one of independent columns.

        If some columns determine others, the guesses must keep to that, or the
        whitening wouldn't find it. Their error is the square of the scale of the null
        axes, which is therefore made small enough for the error to pass for rounding.
        """
        complete = np.flatnonzero(~np.isnan(rows.X).any(axis=1))
        if len(complete) < _COMPLETE_ROWS_PER_COLUMN * (len(self.scale) + 1):
            return Conditioner(self.center[None], np.diag(1 / self.scale)[None])
        whitening = self._whiten(rows.subset(complete), conditional=False)
        precision = resolution(rows.X.dtype, self.center, self.scale).min()
        null_axes = whitening.null_space * (10 * NULL_SCALE / np.sqrt(precision))
        inverse_root = np.vstack([whitening.matrix, null_axes])
        return Conditioner(whitening.origin[None], inverse_root[None])


def fill_rows(rows: TrainingRows, model: Conditioner) -> tuple[TrainingRows, Array]:
    """Fill in conditional locations under a model of one component.

    Also return the mean of the rows' conditional scatters.
    """
    X, total = rows.X.copy(), np.zeros(model.inverse_roots.shape[1:])
    for part in model(rows.X):
        indices = part.group.rows
        X[indices, part.group.cells[0]] = part.locations[0]
        total += part.scatter_sum(rows.weights[None, indices])[0]
    return replace(rows, X=X, incomplete=rows.X), total / rows.total_weight
