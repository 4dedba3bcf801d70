"""EM for a ``StudentMixture``, which every estimator of tables runs.

The E-step integrates a missing value out, as in ``Completion``. A value that is known
only to lie in a cell is drawn again and again by Gibbs sampling, as in Hoff (2007).
That makes the algorithm the stochastic EM of Celeux and Diebolt (1985).

A component has only a few rows per column, so plain maximum likelihood would fit noise.
Both M-steps shrink it toward the pooled scatter within components, by some
pseudo-observations. Their constants were chosen by cross-validation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import log_ndtr, ndtri_exp

from .._gsm.conditioning.completion import Conditioner, PatternGroup, group_rows
from .._stats.inverses import invert_lower
from .._stats.logspace import draw_classes, normalize_log_joint
from .._utils.parallel import Buffers
from .._utils.types import Array
from .mixture import DF, EXACT, StudentMixture
from .table import Table

# One component has converged when it gains less than this many nats for each value.
_CONVERGED = 1e-4
# Over a cell that is narrower than this many conditional scales, the density is flat.
_NARROW = 0.25
# Pseudo-observations for a joint scatter, and the variance added to its columns.
_ROWS_FOR_SCATTER, _MIN_JOINT_VARIANCE = 0.3, 1e-6
# With this few rows per column, the pool gets one pseudo-observation per column.
_FEW_ROWS_PER_COLUMN = 3
# Pseudo-observations in a regression. Slopes get few, since neighbours' slopes differ.
_ROWS_FOR_FEATURES, _ROWS_FOR_SLOPES, _ROWS_FOR_NOISE = 1.0, 0.1, 2.0
# The prior precision of a component's slopes, about the pooled ones.
_SLOPE_PRECISION = 0.3
# Added to a feature's variance, so that neighbouring components overlap, and so that a
# tied column's isn't zero.
MIN_VARIANCE = 1e-3
# The variance that is left if some columns determine another exactly.
_MIN_RESIDUAL_VARIANCE = 1e-10
# Along no axis does the rounding error exceed this many times the rows' variance.
_MAX_ROUNDING = 10
# The penalties among which the pooled ridge regression chooses.
_RIDGES = np.logspace(-10, 5, 31)[:, None]


class Moments(NamedTuple):
    """Each component's expected number of rows, weighted mean, and sum of squares."""

    counts: Array
    means: Array
    squares: Array


class Method(NamedTuple):
    """An M-step, the number of iterations, and whether they use the EM weights.

    Those weights, ``E[z**-2]``, make a fit robust. But they would bias an imputer's
    means of flags and of skewed columns toward their usual values.

    ``tolerance`` is the error that is allowed in a row's log-likelihood. A larger one
    permits single precision, which is faster, but in which remote values overflow.
    """

    m_step: Callable[[Moments, Array], Conditioner]
    n_iter: int
    is_robust: bool = True
    df: float = DF
    tolerance: float = EXACT


class Fit(NamedTuple):
    """A mixture, the last moments, and the rows as last drawn."""

    mixture: StudentMixture
    moments: Moments
    table: Table


def run_em(
    mixture: StudentMixture,
    table: Table,
    method: Method,
    labels: Array | None = None,
    seed: int = 0,
) -> Fit:
    """Improve a mixture. If it has one component, ``labels`` may first divide that.

    Drawing within cells is the slowest part, so only every second iteration does it.
    """
    size = len(mixture.weights) if labels is None else labels.max() + 1
    groups, buffers = group_rows(np.isnan(table.X), size), Buffers()
    rng = np.random.RandomState(seed) if table.cells.size else None
    # Only a single component without draws converges within so few iterations.
    may_stop = size == 1 and not rng
    least_gain = _CONVERGED * table.weights @ (~np.isnan(table.X)).sum(axis=1)
    last = -np.inf
    for i in range(method.n_iter):
        step = _EStep(mixture, table, method, size, labels)
        moments, labels = step.moments(groups, buffers), None
        if rng and i % 2:
            table = table._replace(X=step.draw_within_cells(rng))
        if may_stop and abs(step.log_likelihood - last) < least_gain:
            break
        last = step.log_likelihood
        weights = moments.counts / moments.counts.sum()
        components = method.m_step(moments, table.resolutions)
        mixture = StudentMixture(weights, components, method.df)
    return Fit(mixture, moments, table)


class _EStep:
    """One pass over the rows. ``labels``, if any, serve as the responsibilities."""

    def __init__(
        self,
        mixture: StudentMixture,
        table: Table,
        method: Method,
        size: int,
        labels: Array | None,
    ) -> None:
        self._mixture, self._table = mixture, table
        self._method, self._labels = method, labels
        # The small start keeps an empty component finite.
        self._counts, self._totals = np.full((2, size), 1e-9)
        self._posteriors: list[tuple[Array, Array, Array]] = []
        self.log_likelihood = 0.0

    def moments(self, groups: list[PatternGroup], buffers: Buffers) -> Moments:
        """Sum the rows' deviations from each component's location, and the squares."""
        components, X = self._mixture.components, self._table.X
        size, d = len(self._counts), X.shape[1]
        sums, squares = np.zeros((size, d)), np.zeros((size, d, d))
        complete = [group.rows for group in groups if not group.n_missing]
        # Complete rows, whose groups come first, can take the quicker route.
        if complete and (products := self._mixture.products(self._method.tolerance)):
            groups, log_jacobians = groups[len(complete) :], components.log_jacobians
            total = np.zeros((size, d + 1, d + 1))
            for rows in self._mixture.blocks(np.concatenate(complete)):
                r2, values = products.radii(X[rows], buffers)
                posterior, _, w = self._weigh(rows, r2, d, log_jacobians[:, None])
                total += products.moments(values, posterior, w, w)
            # Those moments are of standardized rows, with a 1 appended.
            sums += np.vecdot(components.roots, total[:, None, -1, :-1])
            squares += components.roots @ total[:, :-1, :-1] @ components.roots.mT
        for group in groups:
            part = components.complete(X, group)
            _, counts, w = self._weigh(
                group.rows, part.r2, group.rank, part.log_jacobians
            )
            sums += (part.deviations @ w[:, :, None])[:, :, 0]
            squares += (part.deviations * w[:, None]) @ part.deviations.mT
            if group.n_missing:
                squares += part.scatter_sum(counts)
        shifts = sums / self._totals[:, None]
        squares -= sums[:, :, None] * shifts[:, None]
        return Moments(self._counts, components.locations + shifts, squares)

    def draw_within_cells(self, rng: np.random.RandomState) -> Array:
        """Draw each row's component and multiplier, and then each value in its cell.

        Missing values are drawn first, so that a value is drawn given all the others.
        """
        mixture, (lower, upper) = self._mixture, self._table.cells
        is_missing = np.isnan(X := self._table.X)
        labels, r2 = np.empty(len(X), int), np.empty(len(X))
        for rows, radii, posterior in self._posteriors:
            labels[rows] = chosen = draw_classes(posterior, rng)
            r2[rows] = radii[chosen, np.arange(len(rows))]
        # Given a row, (df + r2) / z**2 is chi-squared with df + n_observed degrees.
        chi2 = rng.chisquare(mixture.df + (~is_missing).sum(axis=1))
        multipliers = np.sqrt((mixture.df + r2) / chi2)
        X = mixture.draw(X, rng, multipliers, labels)
        deviations = X - mixture.components.locations[labels]
        for j, precisions in enumerate(mixture.components.precisions.swapaxes(0, 1)):
            stds = multipliers / np.sqrt(precisions[:, j])[labels]
            [i] = np.nonzero(upper[:, j] - lower[:, j] > _NARROW * stds)
            slopes = (precisions / precisions[:, [j]]).take(labels[i], axis=0)
            old, std, low, high = X[i, j], stds[i], lower[i, j], upper[i, j]
            mean = old - np.vecdot(slopes, deviations.take(i, axis=0))
            errors = truncated_normal((low - mean) / std, (high - mean) / std, rng)
            X[i, j] = new = np.clip(mean + std * errors, low, high)
            deviations[i, j] += new - old
        return np.where(is_missing, np.nan, X)

    def _weigh(
        self, rows: Array, r2: Array, rank: int, log_jacobians: Array
    ) -> tuple[Array, Array, Array]:
        """Count the rows, and return three arrays of shape (n_components, n_rows).

        They are the responsibilities, those times the rows' weights, and those times
        the EM weights.
        """
        log_joint = self._mixture.log_joint(r2, rank, log_jacobians)
        scores, posterior = normalize_log_joint(log_joint)
        self.log_likelihood += scores @ self._table.weights[rows]
        if self._labels is not None:
            posterior = self._labels[rows] == np.arange(len(self._counts))[:, None]
        w = counts = posterior * self._table.weights[rows].astype(r2.dtype)
        if self._method.is_robust:
            w = counts * self._mixture.em_weights(r2, rank)
        self._counts += counts.sum(axis=1)
        self._totals += w.sum(axis=1)
        self._posteriors.append((rows, r2, posterior))
        return posterior, counts, w


def truncated_normal(low: Array, high: Array, rng: np.random.RandomState) -> Array:
    """Draw by inverting the CDF, on the negative side, where that is accurate."""
    is_mirrored = low + high > 0
    far, near = log_ndtr(np.where(is_mirrored, [-high, -low], [low, high]))
    log_cdf = near + np.log1p(np.expm1(far - near) * rng.random_sample(len(low)))
    return ndtri_exp(log_cdf) * np.where(is_mirrored, -1, 1)


def joint_m_step(
    moments: Moments,
    resolutions: Array,
    min_variance: float | Array = _MIN_JOINT_VARIANCE,
    n_pooled: float = _ROWS_FOR_SCATTER,
) -> Conditioner:
    """Estimate components that predict any standardized column from the others.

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
    floors = MIN_VARIANCE + resolutions[:-1] ** 2 / 12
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
    [whitening] = _inverse_roots((rounding + covariance)[None], _MIN_JOINT_VARIANCE)
    return rounding - rounding @ whitening.T @ whitening @ rounding


def _slopes(moments: Moments, pool: Array, floor: float) -> tuple[Array, Array]:
    """Return each component's slopes, and their effective degrees of freedom.

    They are those of a ridge regression whose prior mean is the pooled slopes.
    """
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
    """Return the last column's slopes on the others, and their degrees of freedom.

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
