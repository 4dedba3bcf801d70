"""The affine map from the data's coordinates to the working coordinates of a fit.

In working coordinates the rows are roughly uncorrelated with unit scale, and axes
along which they don't vary are left out. That makes a fit independent of the columns'
units, and lets it assume full rank. ``Whitener`` estimates the map robustly.

Forming a covariance squares the rows, which loses half of their digits. An axis along
which the rows vary by less than about 1e-7 of their scale would look constant. So a
covariance ``C`` is held as a root: a matrix ``R`` of ``d`` columns with ``R'R = C``.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from ..._utils.types import Array
from ..conditioning.completion import Conditioner
from ..model.mixture import (
    Mixture,
    augmented,
    second_moment,
    squared_norms,
    standardize,
)
from .rows import SAMPLE_ROWS, TrainingRows

# The standard deviation that a constant axis is given, relative to the columns' scale,
# so that the density is finite.
_NULL_SCALE = 1e-3
# A covariance whose eigenvalues span less than this ratio keeps seven digits in each.
_MAX_CONDITION_NUMBER = 1e9
# Widening multiplies a variance by at most this. Only wild values could ask for more.
_MAX_WIDENING = 1e6


@dataclass(frozen=True, eq=False)
class Whitening:
    """Maps a row ``x`` to ``matrix @ (x - origin)``.

    Attributes
    ----------
    origin, scale : ndarray of shape (n_features,)
        A robust centre of the rows, and a robust standard deviation of each column.
    matrix : ndarray of shape (rank, n_features)
        Whitens the axes along which the rows vary.
    null_space : ndarray of shape (n_features - rank, n_features)
        Standardizes the other axes, by the fixed scale that every component has there.
    has_zero_residual : bool
        For a conditional fit, whether the other columns determine column 0 exactly.
    n_unspanned : int
        The number of those other axes if the rows are merely too few to span them, so
        that new rows will vary along them. Otherwise it is 0.
    """

    origin: Array
    scale: Array
    matrix: Array
    null_space: Array
    has_zero_residual: bool = False
    n_unspanned: int = 0

    @classmethod
    def conditional(
        cls, origin: Array, root: Array, scale: Array, errors: Array
    ) -> Self:
        """Whiten the context (all columns but the first), and append a residual.

        Column 0 enters only the last axis, which is its standardized residual from a
        linear regression on the context. So dropping that axis leaves the context.
        """
        parts = split_whitening(root[:, 1:], scale[1:], errors[1:])
        context, null_space = (np.pad(part, [(0, 0), (1, 0)]) for part in parts)
        coefficients = root[:, 0] @ (root @ (context * scale).T)
        residual = np.eye(len(scale))[0] / scale[0] - coefficients @ context
        deviation = np.linalg.norm(root @ (residual * scale))
        is_zero = bool(deviation <= np.linalg.norm(residual * scale * errors))
        residual /= _NULL_SCALE if is_zero else deviation
        return cls(origin, scale, np.vstack([context, residual]), null_space, is_zero)

    @property
    def rank(self) -> int:
        return len(self.matrix)

    @property
    def n_dimensions(self) -> int:
        """The number of axes along which new rows vary, or of all if the rows don't."""
        return (self.rank + self.n_unspanned) or len(self.origin)

    @cached_property
    def inverse(self) -> Array:
        """The map back from working coordinates, with shape (n_features, rank)."""
        square = np.vstack([self.matrix, self.null_space])
        return np.linalg.solve(square, np.eye(len(square), self.rank))

    @cached_property
    def to_standard_units(self) -> Array:
        """A square matrix that undoes the whitening, up to a rotation.

        Applied to a row in working coordinates, it gives the length of the original row
        when each column is divided by its ``scale``.
        """
        return np.asarray(np.linalg.qr(self.inverse / self.scale[:, None], mode="r"))

    def __call__(self, X: Array, out: Array | None = None) -> Array:
        """Return the rows in working coordinates, as the transpose of ``out``."""
        return standardize(X, self.origin, self.matrix, out).T

    def applied_to(self, rows: TrainingRows) -> TrainingRows:
        """Whiten complete rows once for many passes, if a copy of them is small."""
        if rows.has_nan or rows.is_whitened or len(rows.X) > 4 * SAMPLE_ROWS:
            return rows
        return replace(rows, X=self(rows.X), is_whitened=True)

    def widened(self, covariance: Array) -> Self:
        """Return the whitening of the rows plus errors of this covariance."""
        variances, axes = np.linalg.eigh(self.matrix @ covariance @ self.matrix.T)
        scatter = (axes * (1 + variances.clip(0, _MAX_WIDENING))) @ axes.T
        # A triangular factor keeps column 0 of a conditional fit in the last axis.
        factor = np.tril(np.linalg.inv(np.linalg.cholesky(scatter)))
        return replace(self, matrix=factor @ self.matrix)

    def fill(self, rows: TrainingRows) -> tuple[Array, Array]:
        """Fill in any missing values, as the whitened Gaussian predicts them.

        Also return the mean covariance of the errors of those guesses.
        """
        square = np.vstack([self.matrix, self.null_space])
        X, total = rows.X.copy(), np.zeros(square.shape)
        for part in Conditioner(self.origin[None], square[None])(rows.X):
            X[part.group.rows, part.group.cells[0]] = part.locations[0]
            total += part.scatter_sum(rows.weights[None, part.group.rows])[0]
        return X, total / rows.total_weight

    def is_off_plane(self, X: Array) -> Array:
        """Mark the rows that vary along an axis that is left out."""
        X = self.fill(TrainingRows(X))[0] if np.isnan(X).any() else X
        return squared_norms(standardize(X, self.origin, self.null_space)) > 1

    def to_data_coordinates(
        self,
        mixture: Mixture,
        null_variances: Array | float = 1.0,
        errors: Array | float = 0.0,
    ) -> Mixture:
        """Express a mixture that is in working coordinates in those of the data.

        Along the other axes, the components have the ``null_variances``, plus that of
        independent errors in the columns, whose standard deviations are ``errors``.
        """
        n, d = len(mixture.weights), len(self.origin)
        inverse_roots, noise = np.empty((n, d, d)), self.null_space * errors
        inverse_roots[:, : self.rank] = mixture.inverse_roots @ self.matrix
        for k, variance in enumerate(np.broadcast_to(null_variances, n)):
            if noise.any():
                covariance = variance * np.eye(len(noise)) + noise @ noise.T
                root = np.linalg.cholesky(covariance)
                null_axes = solve_triangular(root, self.null_space, lower=True)
            else:
                null_axes = self.null_space / np.sqrt(variance)
            inverse_roots[k, self.rank :] = null_axes
        locations = self.origin + mixture.locations @ self.inverse.T
        parameters = mixture.weights, locations, inverse_roots, mixture.priors
        return Mixture(*parameters, n_null_axes=d - self.n_dimensions)

    def to_working_coordinates(self, mixture: Mixture) -> Mixture:
        """Express a mixture that is in the data's coordinates in working ones."""
        locations, roots = self(mixture.locations), self.matrix @ mixture.roots
        return Mixture.from_roots(mixture.weights, locations, roots, mixture.priors)


@dataclass(frozen=True, eq=False)
class Whitener:
    """Whitens rows whose columns have these centres, scales and rounding errors."""

    center: Array
    scale: Array
    errors: Array
    assume_centered: bool

    def fit(self, rows: TrainingRows, conditional: bool) -> Whitening:
        """Whiten a sample of the rows, or all if it is constant along some axis.

        ``m`` distinct rows span at most ``m - 1`` dimensions. If that is what limits
        the rank, new rows will vary along the other axes too. Those axes then get the
        columns' own scale instead of a tiny one.
        """
        rough = self._rough_model(rows) if rows.has_nan else None
        sample = rows.fixed_sample
        whitening = self._whiten(sample, rough, conditional)
        if len(whitening.null_space) and len(sample.X) < len(rows.X):
            whitening = self._whiten(rows, rough, conditional)
        if 1 < len(sample.X) <= whitening.rank + 1 and not rows.has_nan:
            axes = whitening.null_space * _NULL_SCALE
            return replace(whitening, null_space=axes, n_unspanned=len(axes))
        return whitening

    def _whiten(
        self, rows: TrainingRows, rough: Whitening | None, conditional: bool
    ) -> Whitening:
        """Whiten the rows with their errors, which include those of guessed values.

        The ``rough`` model guesses each missing value. That affects where EM starts,
        and not the likelihood that it maximizes.
        """
        covariance = np.diag(self.errors**2)
        if rough:
            X, uncertainty = rough.fill(rows)
            rows, covariance = replace(rows, X=X), covariance + uncertainty
        whitening = self._m_estimate(rows, conditional)
        return whitening.widened(covariance) if covariance.any() else whitening

    def _m_estimate(self, rows: TrainingRows, conditional: bool) -> Whitening:
        """Whiten by a one-step M-estimate of the location and the scatter.

        In standard units, a row gets the weight ``1 / (1 + mean square)``, which bounds
        its influence on the scatter.
        """
        center, scale, d = self.center, self.scale, len(self.scale)

        def robustly(X: Array, weights: Array) -> tuple[Array, Array]:
            Y = ((X - center) / scale).T
            return Y, weights / (1 + squared_norms(Y) / d)

        mean, root = mean_and_root(rows, robustly)
        if self.assume_centered:  # The second moment about zero is C + mean mean'.
            mean, root = 0 * mean, np.vstack([root, mean])
        if rows.has_nan and len(rows.X) < 2 * d:
            # A dependence among so few rows is an accident of the guesses.
            root = np.vstack([root, np.diag(np.ptp(rows.X, axis=0) > 0)]) / np.sqrt(2)
        # Standard deviations are more precise than the quantiles that gave the scales.
        # None is less than a cell, or rare values would dominate the columns' axes.
        precision = resolution(rows.X.dtype, center, scale)
        ratios, cells = np.linalg.norm(root, axis=0), np.sqrt(12) * self.errors / scale
        ratios = np.where(ratios > precision, np.hypot(ratios, cells), 1)
        origin, root = center + scale * mean, root / ratios
        scale, precision = scale * ratios, precision / ratios
        if conditional:
            return Whitening.conditional(origin, root, scale, precision)
        return Whitening(origin, scale, *split_whitening(root, scale, precision))

    def _rough_model(self, rows: TrainingRows) -> Whitening:
        """Whiten the complete rows, or each column alone if those rows are too few.

        If some columns determine others, the guesses must keep to that, or the
        whitening wouldn't find it. Their error is the square of the scale of the null
        axes, which is therefore made small enough for the error to pass for rounding.
        """
        complete = rows.with_weights(rows.weights * ~np.isnan(rows.X).any(axis=1))
        if len(complete.X) < 2 * (len(self.scale) + 1):
            matrix = np.diag(1 / self.scale)
            return Whitening(self.center, self.scale, matrix, matrix[:0])
        whitening = self._m_estimate(complete, conditional=False)
        precision = resolution(rows.X.dtype, self.center, self.scale).min()
        factor = 10 * _NULL_SCALE / np.sqrt(precision)
        return replace(whitening, null_space=factor * whitening.null_space)


def mean_and_root(
    rows: TrainingRows, prepare: Callable[[Array, Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Return the rows' weighted mean, and a root of their weighted covariance.

    ``prepare`` turns each block and its weights into those that are to be summed, with
    the shape (d, n_rows). One pass gives the covariance. If that is ill-conditioned, a
    second pass finds the root by QR decomposition, which is slower but loses no digits.
    """

    def moment_of_block(X: Array, weights: Array) -> Array:
        Y, weights = prepare(X, weights)
        return second_moment(augmented(Y, rows.buffers), weights)

    moment = rows.sum(moment_of_block)
    total, mean = moment[-1, -1], moment[-1, :-1] / moment[-1, -1]
    covariance = moment[:-1, :-1] / total - np.outer(mean, mean)
    with suppress(np.linalg.LinAlgError):  # Cholesky fails early if the rank is low.
        root = np.linalg.cholesky(covariance).T
        variances = np.linalg.eigvalsh(covariance)
        if variances[0] * _MAX_CONDITION_NUMBER > variances[-1] + mean @ mean:
            return mean, root

    def root_of_block(X: Array, weights: Array) -> list[Array]:
        Y, weights = prepare(X, weights)
        deviations = (Y.T - mean) * np.sqrt(weights / total)[:, None]
        return [np.asarray(np.linalg.qr(deviations, mode="r"))]

    return mean, np.asarray(np.linalg.qr(np.vstack(rows.sum(root_of_block)), mode="r"))


def resolution(dtype: np.dtype, center: Array, scale: Array) -> Array:
    """Return the variation that floating-point error can explain in each column.

    It is relative to ``scale``, and allows for a few roundings of values near
    ``center``. It is at least 1e-11, as a long computation or a text file may leave.
    """
    return np.maximum(8 * np.finfo(dtype).eps * np.hypot(1, center / scale), 1e-11)


def split_whitening(root: Array, scale: Array, errors: Array) -> tuple[Array, Array]:
    """Whiten the covariance of ``X / scale`` on its range and on its null space.

    An axis is in the null space if the columns' ``errors``, as ``resolution`` gives
    them, can explain its standard deviation. That happens if columns are constant,
    dependent or outnumber the rows. Stacked, the two results make an invertible matrix
    that applies to ``X`` itself.
    """
    deviations, axes = _principal_axes(root)
    errors = errors * max(deviations.max(initial=0), 1)
    is_null = deviations <= np.linalg.norm(axes * errors, axis=1)
    matrix = axes / np.where(is_null, _NULL_SCALE, deviations)[:, None] / scale
    return matrix[~is_null], matrix[is_null]


def _principal_axes(root: Array) -> tuple[Array, Array]:
    """Return the standard deviations along the principal axes, and those axes as rows.

    The covariance's eigenvectors are quicker to find than the root's singular vectors,
    and serve unless it is ill-conditioned. The sign of a singular vector depends on the
    order of the rows, so it is fixed by an arbitrary direction.
    """
    if len(root) >= root.shape[1]:
        variances, axes = np.linalg.eigh(root.T @ root)
        if (variances * _MAX_CONDITION_NUMBER > variances.max(initial=0)).all():
            return np.sqrt(variances), axes.T
    _, singular_values, axes = np.linalg.svd(root)
    axes *= np.where(axes @ np.cos(np.arange(len(axes))) < 0, -1, 1)[:, None]
    return np.pad(singular_values, (0, len(axes) - len(singular_values))), axes


def symmetric_whitening(root: Array) -> Array:
    """Whiten ``root @ root.T`` by the inverse symmetric root of its correlations.

    Of all whitenings, this one keeps each output most correlated with its input. It is
    the "ZCA-cor" of Kessy, Lewin and Strimmer (2018).
    """
    scale = np.linalg.norm(root, axis=1)
    axes, singular_values, _ = np.linalg.svd(root / scale[:, None])
    return (axes / singular_values) @ axes.T / scale
