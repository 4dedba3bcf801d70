"""The affine map from the data's coordinates to the working coordinates of a fit.

In working coordinates the rows are roughly uncorrelated with unit scale, and axes
along which they don't vary are left out. That makes a fit independent of the columns'
units, and lets it assume full rank.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from ..._utils.types import Array
from .covariance import NULL_SCALE, split_whitening
from .mahalanobis import standardize
from .mixture import Mixture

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
    def joint(cls, origin: Array, root: Array, scale: Array, errors: Array) -> Self:
        """Whiten the rows, given the arguments of ``split_whitening``."""
        return cls(origin, scale, *split_whitening(root, scale, errors))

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
        residual /= NULL_SCALE if is_zero else deviation
        return cls(origin, scale, np.vstack([context, residual]), null_space, is_zero)

    @property
    def rank(self) -> int:
        return len(self.matrix)

    @property
    def n_dimensions(self) -> int:
        """The number of axes along which new rows vary, or of all if the rows don't."""
        return self.rank + self.n_unspanned or len(self.origin)

    @cached_property
    def inverse(self) -> Array:
        """The map back from working coordinates, with shape (n_features, rank)."""
        square = np.vstack([self.matrix, self.null_space])
        return np.linalg.solve(square, np.eye(len(square), self.rank))

    @cached_property
    def to_standard_units(self) -> Array:
        """A square matrix that gives a row the length of its standardized columns."""
        return np.asarray(np.linalg.qr(self.inverse / self.scale[:, None], mode="r"))

    def __call__(self, X: Array, out: Array | None = None) -> Array:
        """Return the rows in working coordinates, as the transpose of ``out``."""
        return standardize(X, self.origin, self.matrix, out).T

    def widened(self, covariance: Array) -> Self:
        """Return the whitening of the rows plus errors of this working covariance."""
        variances, axes = np.linalg.eigh(covariance)
        scatter = (axes * (1 + variances.clip(0, _MAX_WIDENING))) @ axes.T
        # A triangular factor keeps column 0 of a conditional fit in the last axis.
        factor = np.tril(np.linalg.inv(np.linalg.cholesky(scatter)))
        return replace(self, matrix=factor @ self.matrix)

    def with_all_axes(self) -> Self:
        """Return the whitening whose working coordinates include the unspanned axes."""
        if not self.n_unspanned:
            return self
        matrix = np.vstack([self.matrix, self.null_space])
        return type(self)(self.origin, self.scale, matrix, self.null_space[:0])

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
        return Mixture(mixture.weights, locations, inverse_roots, mixture.priors)

    def to_working_coordinates(self, mixture: Mixture) -> Mixture:
        """Express a mixture that is in the data's coordinates in working ones."""
        locations, roots = self(mixture.locations), self.matrix @ mixture.roots
        return Mixture.from_roots(mixture.weights, locations, roots, mixture.priors)
