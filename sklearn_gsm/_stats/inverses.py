"""Inverses of whole stacks of matrices, for which NumPy's general routine is slow."""

import numpy as np

from .._utils.types import Array

# Up to this size, LAPACK's general inverse is quicker than halving a triangular matrix.
_MAX_UNDIVIDED = 12
# Up to this size, sweeping many matrices at once is faster than LAPACK on each.
_MAX_SWEPT_SIZE = 16


def invert_lower(L: Array) -> Array:
    """Invert a stack of lower triangular matrices by halves. NumPy has no such call."""
    if (d := L.shape[-1]) <= _MAX_UNDIVIDED:
        return np.tril(np.linalg.inv(L))
    top, bottom, inverse = slice(d // 2), slice(d // 2, d), np.zeros(L.shape)
    first = inverse[..., top, top] = invert_lower(L[..., top, top])
    second = inverse[..., bottom, bottom] = invert_lower(L[..., bottom, bottom])
    inverse[..., bottom, top] = -second @ L[..., bottom, top] @ first
    return inverse


def invert_definite(matrices: Array) -> tuple[Array, Array]:
    """Return the inverses and log-determinants of positive definite matrices.

    The matrices occupy the first two axes, and may be overwritten. Small ones are
    inverted by the sweep operator (Goodnight, 1979), one pivot at a time.
    """
    if len(matrices) > _MAX_SWEPT_SIZE:
        inverse_roots = invert_lower(np.linalg.cholesky(matrices.T))
        inverses = np.ascontiguousarray((inverse_roots.mT @ inverse_roots).T)
        return inverses, -2 * np.log(np.einsum("...ii->i...", inverse_roots)).sum(0).T
    pivots = np.empty(matrices.shape[1:])
    for j in range(len(matrices)):
        pivots[j] = matrices[j, j]
        column = matrices[j] / pivots[j]
        matrices -= column[:, None] * matrices[j]
        matrices[j] = matrices[:, j] = column
        matrices[j, j] = -1 / pivots[j]
    return np.negative(matrices, out=matrices), np.log(pivots).sum(axis=0)


def invert_roots(roots: Array) -> Array:
    """Invert a stack of square matrices, which is quicker if they are triangular."""
    return invert_lower(roots) if _are_lower(roots) else np.linalg.inv(roots)


def log_abs_determinants(roots: Array) -> Array:
    """Return ``log |det|`` for a stack of square matrices, which may be triangular."""
    if _are_lower(roots):
        return np.log(np.abs(np.einsum("kii->ki", roots))).sum(axis=1)
    return np.linalg.slogdet(roots)[1]


def _are_lower(matrices: Array) -> bool:
    return not np.triu(matrices, 1).any()
