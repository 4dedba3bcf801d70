"""Radii and moments for many components at once, from products of pairs of values.

With a 1 appended to each row, a squared radius is a linear function of the products of
the row's values, and a moment is a weighted sum of them. All components share those
products, so either takes one matrix product. That is several times as fast as
standardizing the rows for each component, but its terms cancel. So it serves only
where the loss of digits is harmless.
"""

from functools import cache
from typing import Self

import numpy as np

from ..._utils.parallel import Buffers
from ..._utils.types import Array
from ..model.mixture import Mixture, augmented, second_moment, squared_norms

# From this many columns on, a row belongs to only a few components. Each component then
# sums only the rows whose responsibility isn't negligible.
MANY_COLUMNS, _NEGLIGIBLE_RESPONSIBILITY = 16, 1e-3
# For fewer components than this, the products of so many columns aren't worth forming.
_MANY_COMPONENTS = 10
# This many products stay in the processor's cache.
_PRODUCTS_AT_ONCE = 2**20
# An error of this size in r2 changes no responsibility by more than 1%.
_MAX_ERROR = 0.02

_pairs = cache(np.tril_indices)


class Products:
    """The two halves of an E-step, in a precision whose error in ``r2`` is known."""

    def __init__(self, affine: Array, coefficients: Array, errors: Array) -> None:
        self._affine, self._coefficients, self._errors = affine, coefficients, errors

    @classmethod
    def if_accurate(cls, mixture: Mixture, tol: float) -> Self | None:
        """Choose the least precision that keeps the log-likelihood well within ``tol``.

        The error in the ``r2`` of a component's typical row is within four times the
        precision, times the root sum of squares of the terms.
        """
        affine, (n, d) = mixture.affine, mixture.locations.shape
        rows, columns = _pairs(d + 1)
        coefficients = (affine.mT @ affine)[:, rows, columns] * (2 - (rows == columns))
        squares = np.ones((n, d + 1))
        squares[:, :d] = np.vecdot(mixture.roots, mixture.roots) + mixture.locations**2
        of_products = squares[:, rows] * squares[:, columns]
        terms = np.sqrt(np.vecdot(coefficients**2, of_products))
        for dtype in np.float32, np.float64:
            errors = 4 * np.finfo(dtype).eps * terms
            in_likelihood = np.linalg.norm(mixture.weights * errors)
            if errors.max() < _MAX_ERROR and in_likelihood < tol:
                return cls(affine, coefficients.astype(dtype), errors)
        return None

    def radii(self, X: Array, buffers: Buffers) -> tuple[Array, Array]:
        """Return the squared radii, and what ``moments`` needs of the rows.

        That is their products if the columns are few, and otherwise their values.
        """
        (n, d, _), dtype = self._affine.shape, self._coefficients.dtype
        Y = augmented(X.T, buffers, dtype.type)
        if d < MANY_COLUMNS:
            products = _products(Y, buffers)
            return self._at_least_errors(np.dot(self._coefficients, products)), products
        r2 = np.empty((n, len(X)), dtype)
        if n < _MANY_COMPONENTS:
            out = buffers.get("standardized", X.T.shape, dtype)
            for k, affine in enumerate(self._affine.astype(dtype)):
                r2[k] = squared_norms(np.dot(affine, Y, out=out))
        else:
            size = max(_PRODUCTS_AT_ONCE // self._coefficients.shape[1], 64)
            for chunk in (slice(i, i + size) for i in range(0, len(X), size)):
                products = _products(Y[:, chunk], buffers)
                r2[:, chunk] = np.dot(self._coefficients, products)
        return self._at_least_errors(r2), Y

    def moments(
        self, values: Array, responsibilities: Array, w: Array, capped_w: Array
    ) -> Array:
        """Return the bordered moments of ``Statistics``.

        Each gets a multiple of the identity of the size of its error, which keeps it
        positive definite and doesn't move the point that EM tends to.
        """
        n, d, _ = self._affine.shape
        sums = np.empty((n, d + 1, d + 1))
        if d < MANY_COLUMNS:
            rows, columns = _pairs(d + 1)
            sums[:, rows, columns] = sums[:, columns, rows] = np.dot(w, values.T)
        else:
            X = np.ascontiguousarray(values.T)
            for k, posterior in enumerate(responsibilities):
                members = np.flatnonzero(posterior > _NEGLIGIBLE_RESPONSIBILITY)
                sums[k] = second_moment(X.take(members, axis=0).T, w[k].take(members))
        border = sums[:, d] if capped_w is w else np.dot(capped_w, values[-d - 1 :].T)
        moments = np.empty_like(sums)
        moments[:, :d, :d] = self._affine @ sums @ self._affine.mT
        moments[:, :d, :d] += np.multiply.outer(self._errors * sums[:, d, d], np.eye(d))
        moments[:, d, :d] = moments[:, :d, d] = np.vecdot(self._affine, border[:, None])
        moments[:, d, d] = border[:, d]
        return moments

    def _at_least_errors(self, r2: Array) -> Array:
        """Keep a radius that is lost to rounding from getting a huge EM weight."""
        return np.maximum(r2, self._errors.astype(r2.dtype)[:, None], out=r2)


def _products(Y: Array, buffers: Buffers) -> Array:
    """Multiply each of the rows of ``Y`` by itself and by those before it."""
    shape = len(Y) * (len(Y) + 1) // 2, Y.shape[1]
    products = buffers.get("products", shape, Y.dtype)
    for i, y in enumerate(Y):
        np.multiply(y, Y[: i + 1], out=products[i * (i + 1) // 2 :][: i + 1])
    return products
