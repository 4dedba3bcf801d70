"""The M-steps of ``StudentMixture``, in which the components borrow from their pool.

A component has only a few rows per column, so plain maximum likelihood would fit noise.
Each is shrunk toward the pooled scatter within components, by some pseudo-observations.
The columns are standardized, and ``resolutions`` are those of ``Table``. The constants
were chosen by cross-validation, as the manual's page of measurements describes.
"""

import numpy as np
from scipy.linalg import lapack

from ..._gsm.conditioning.completion import Conditioner
from ..._stats.inverses import invert_lower
from ..._utils.types import Array
from .em import Moments

# Pseudo-observations for a joint scatter, and the variance added to its columns.
_ROWS_FOR_SCATTER, _MIN_JOINT_VARIANCE = 0.3, 1e-6
# With this few rows per column, the pool gets one pseudo-observation per column.
_FEW_ROWS_PER_COLUMN = 3
# Pseudo-observations in a regression. Slopes get few, since neighbours' slopes differ.
_ROWS_FOR_FEATURES, _ROWS_FOR_SLOPES, _ROWS_FOR_NOISE = 1.0, 0.1, 2.0
# The prior precision of a component's slopes, about the pooled ones.
_SLOPE_PRECISION = 0.3
# Added to a feature's variance, so that neighbouring components overlap.
_MIN_VARIANCE = 1e-3
# The variance that is left if some columns determine another exactly.
_MIN_RESIDUAL_VARIANCE = 1e-10
# Along no axis does the rounding error exceed this many times the rows' variance.
_MAX_ROUNDING = 10
# The penalties among which the pooled ridge regression chooses.
_RIDGES = np.logspace(-10, 5, 31)[:, None]


def joint_m_step(
    moments: Moments,
    resolutions: Array,
    min_variance: float | Array = _MIN_JOINT_VARIANCE,
    n_pooled: float = _ROWS_FOR_SCATTER,
) -> Conditioner:
    """Estimate components that predict any column from the others.

    The pool is itself shrunk toward its diagonal. That fades quickly as rows are added,
    so that a column which others determine is predicted almost exactly.

    In a mixture, each column's variance includes its rounding error. Otherwise a
    component on one value of a column would outbid the others for all its rows.
    """
    counts, means, squares = moments
    total, n, d = squares.sum(axis=0), counts.sum(), means.shape[1]
    n_pseudo = d * min(_FEW_ROWS_PER_COLUMN * d / n, 1) ** 2
    pool = _shrink(total, n, np.diag(np.diag(total)) / n, n_pseudo)
    scatters = _shrink(squares, counts[:, None, None], pool, n_pooled)
    if len(counts) > 1 and resolutions.any():
        deviations = means - counts @ means / n
        covariance = pool + (deviations.T * counts / n) @ deviations
        scatters += _rounding_covariance(resolutions, _MAX_ROUNDING * covariance)
    return Conditioner(means, _inverse_roots(scatters, min_variance))


def regression_m_step(moments: Moments, resolutions: Array) -> Conditioner:
    """Estimate components that predict the last column.

    A scatter is equivalent to the features' scatter, the target's slopes on them and
    the variance of its residual. Each of the three is shrunk on its own. The residual
    variance allows for the fitted slopes, and is shrunk on a logarithmic scale,
    since noise often varies by orders of magnitude.
    """
    counts, means, squares = moments
    pool = squares.sum(axis=0) / counts.sum()
    floor = resolutions[-1] ** 2 / 12 + _MIN_RESIDUAL_VARIANCE
    slopes, n_fitted = _slopes(moments, pool, floor)
    contrasts = np.c_[-slopes, np.ones(len(counts))]
    residual_squares = np.einsum("ki,kij,kj->k", contrasts, squares, contrasts).clip(0)
    dof = np.maximum(counts - 1 - n_fitted, 1e-3)
    logs = dof * np.log(residual_squares / dof + floor)
    log_variances = _shrink(logs, dof, logs.sum() / dof.sum(), _ROWS_FOR_NOISE)

    scatters = _shrink(squares, counts[:, None, None], pool, _ROWS_FOR_FEATURES)
    # Without its rounding error, a rare flag would mark its rows as outliers.
    floors = _MIN_VARIANCE + resolutions[:-1] ** 2 / 12
    inverse_roots = np.zeros_like(squares)
    inverse_roots[:, :-1, :-1] = _inverse_roots(scatters[:, :-1, :-1], floors)
    inverse_roots[:, -1] = contrasts / np.exp(log_variances / 2)[:, None]
    return Conditioner(means, inverse_roots)


def _rounding_covariance(resolutions: Array, covariance: Array) -> Array:
    """Return the covariance of the rounding errors, but below ``covariance``.

    It is the parallel sum of the two, ``inv(inv(A) + inv(B))``. So it vanishes along an
    exact relation, such as that the indicators of a category sum to 1.
    """
    rounding = np.diag(resolutions**2 / 12)
    both = (
        rounding
        + covariance
        + np.diag(_MIN_JOINT_VARIANCE + 1e-11 * np.diag(covariance))
    )
    return rounding - rounding @ np.linalg.solve(both, rounding)


def _slopes(moments: Moments, pool: Array, floor: float) -> tuple[Array, Array]:
    """Return each component's slopes, and their effective number."""
    counts, _, squares = moments
    dof = max(counts.sum() - len(counts), 1)
    pooled, n_fitted = _ridge_regression(squares.sum(axis=0), dof, floor)
    if len(counts) == 1:
        return pooled[None], np.array([n_fitted])
    contrast = np.r_[-pooled, 1]
    ridge = _SLOPE_PRECISION * max(contrast @ pool @ contrast, floor)
    shrunk = squares + _ROWS_FOR_SLOPES * pool
    roots = _inverse_roots(shrunk[:, :-1, :-1], ridge)
    inverses = roots.swapaxes(1, 2) @ roots
    slopes = np.einsum("kij,kj->ki", inverses, shrunk[:, :-1, -1] + ridge * pooled)
    return slopes, np.einsum("kij,kji->k", inverses, squares[:, :-1, :-1])


def _ridge_regression(squares: Array, dof: float, floor: float) -> tuple[Array, float]:
    """Return the last column's slopes on the others, and their effective number.

    The penalty maximizes the marginal likelihood under a Gaussian prior on the slopes
    (MacKay, 1992). The noise variance is at least ``floor``.
    """
    eigenvalues, axes = _principal_axes(squares[:-1, :-1])
    products = squares[:-1, -1] @ axes
    explained = (products**2 / (eigenvalues + _RIDGES)).sum(axis=1)
    residuals = np.maximum(squares[-1, -1] - explained, 0) + dof * floor
    losses = dof * np.log(residuals) + np.log1p(eigenvalues / _RIDGES).sum(axis=1)
    penalized = eigenvalues + _RIDGES[losses.argmin()]
    return axes @ (products / penalized), float((eigenvalues / penalized).sum())


def _principal_axes(squares: Array) -> tuple[Array, Array]:
    """Return the eigenvalues that may be positive, and their eigenvectors.

    With far more columns than rows, a pivoted Cholesky factor has them at little cost.
    """
    factor, pivots, rank, _ = lapack.dpstrf(squares, lower=True)
    if 0 < 2 * rank < len(squares):
        root = np.tril(factor[:, :rank])[pivots.argsort()]
        axes, singular_values, _ = np.linalg.svd(root, full_matrices=False)
        return singular_values**2, axes
    eigenvalues, axes = np.linalg.eigh(squares)
    return eigenvalues.clip(0), axes


def _shrink(
    total: Array, count: Array, target: Array | float, n_pseudo: float
) -> Array:
    """Average ``count`` observations with that total, and pseudo-observations."""
    return (total + n_pseudo * target) / (count + n_pseudo)


def _inverse_roots(scatters: Array, floor: Array | float) -> Array:
    """Add to the diagonals, by more than their rounding error, and invert the roots."""
    scatters, j = scatters.copy(), np.arange(scatters.shape[1])
    scatters[:, j, j] += floor + 1e-11 * scatters[:, j, j]
    return invert_lower(np.linalg.cholesky(scatters))
