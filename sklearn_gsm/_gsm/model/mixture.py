"""A finite mixture of Gaussian scale mixtures with known parameters.

A component is the distribution of ``location + z U``, where ``U ~ N(0, Q)`` and ``z``
follows the component's prior. Its scatter ``Q = root @ root.T`` is stored as the root's
inverse, which standardizes a row ``x`` to ``y = inverse_root @ (x - location)``. The
density depends only on the squared Mahalanobis radius ``r2 = y'y``.

``X`` has shape (n_rows, d), as in scikit-learn. Its standardized form ``Y`` is
transposed, with shape (d, n_rows), because NumPy is much faster along the long axis
when that is the contiguous one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.utils import assert_all_finite

from ..._stats.inverses import invert_lower, invert_roots, log_abs_determinants
from ..._stats.logspace import log_sum_exp, normalize_log_joint
from ..._stats.spike import Spike
from ..._utils.parallel import Buffers
from ..._utils.types import Array
from ..conditioning.completion import Conditioner
from ..priors import Prior
from ..radial import RadialTables, student_df, student_radial

# A column that adds less than this to r2 changes a total over cells too little to
# matter, and so does a multiplier that is less likely than this.
_NEGLIGIBLE_SHIFT, _LEAST_LOG_WEIGHT = 1e-6, -50


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weighted components, whose parameters are stacked, and perhaps a spike.

    A row with NaN is judged by its other values, under their marginal distribution.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
        They sum to 1, and divide the probability that the spike leaves.
    locations : ndarray of shape (n_components, n_features)
        The components' centres.
    inverse_roots : ndarray of shape (n_components, n_features, n_features)
        The matrices that standardize a row. They needn't be triangular.
    priors : sequence of Prior
        The distribution of each component's multiplier.
    spike : Spike or None
        The repeated row.
    steps : ndarray of shape (n_features,) or None
        The columns' steps, if any has one.
    n_null_axes : int
        The number of standardized axes along which the training rows were constant.
        They come last, and all components share them.
    """

    weights: Array
    locations: Array
    inverse_roots: Array
    priors: Sequence[Prior]
    spike: Spike | None = None
    steps: Array | None = None
    n_null_axes: int = 0

    @classmethod
    def from_roots(
        cls, weights: Array, locations: Array, roots: Array, priors: Sequence[Prior]
    ) -> Self:
        """Build the mixture with ``Q = root @ root.T``; the roots may be rectangular.

        Its ``inverse_roots`` are lower triangular, so the first ``k`` standardized
        values depend only on the first ``k`` columns.
        """
        lower = np.asarray(np.linalg.qr(roots.mT, mode="r")).mT
        cholesky = lower * np.sign(lower.diagonal(axis1=1, axis2=2))[:, None]
        return cls(weights, locations, invert_lower(cholesky), priors)

    def knowing_roots(self, roots: Array) -> Self:
        """Fill the cache of ``roots``, if the caller has them already."""
        vars(self)["roots"] = roots
        return self

    @property
    def n_features(self) -> int:
        return self.locations.shape[1]

    @property
    def rank(self) -> int:
        """The number of axes along which rows vary."""
        return self.n_features - self.n_null_axes

    @cached_property
    def conditioner(self) -> Conditioner:
        """What completes rows, with radii that count every axis, as scores do."""
        return Conditioner(self.locations, self.inverse_roots)

    @cached_property
    def roots(self) -> Array:
        return invert_roots(self.inverse_roots)

    @cached_property
    def log_jacobians(self) -> Array:
        """The log-determinants of ``inverse_roots``, which are ``-log|Q| / 2``."""
        return log_abs_determinants(self.inverse_roots)

    @cached_property
    def affine(self) -> Array:
        """The matrices that standardize a row to which a 1 has been appended."""
        shifts = self.inverse_roots @ -self.locations[:, :, None]
        return np.concatenate([self.inverse_roots, shifts], axis=2)

    @cached_property
    def tables(self) -> list[RadialTables]:
        return list(map(RadialTables, self.priors))

    @cached_property
    def df(self) -> Array | None:
        """The degrees of freedom, if all components are Students."""
        return student_df(self.priors)

    def squared_radii(self, X: Array) -> Array:
        """Return ``r2`` with shape (n_components, n_rows), and refuse infinite values.

        The result is NaN for a row with missing values.
        """
        r2 = np.empty((len(self.weights), len(X)))
        with np.errstate(invalid="ignore", over="ignore"):
            for k, location in enumerate(self.locations):
                squared_norms(standardize(X, location, self.inverse_roots[k]), r2[k])
        if not np.isfinite(r2).all():  # This is cheaper than checking X beforehand.
            assert_all_finite(X, allow_nan=True, input_name="X")
            r2[np.isnan(r2) & ~np.isnan(X).any(axis=1)] = np.inf
        return r2

    def log_joint(self, r2: Array, d: int, log_jacobians: Array) -> Array:
        """Return ``log p(component, observed values)``, and overwrite ``r2``.

        The ``d`` observed values have the squared radii ``r2``. Their
        ``log_jacobians`` broadcast with those.
        """
        if d and self.df is not None:
            r2 = student_radial(self.df, np.minimum(r2, 1e299, out=r2), d)[0]
        else:
            for k, tables in enumerate(self.tables):
                r2[k] = tables.log_density(r2[k], d)
        r2 += log_jacobians + np.log(self.weights)[:, None]
        return r2

    def log_marginal(self, r2: Array, d: int, log_jacobians: Array) -> Array:
        """Return ``log p(observed values)``, which sums over the components."""
        return normalize_log_joint(self.log_joint(r2, d, log_jacobians))[0]

    def posterior(self, r2: Array, d: int, log_jacobians: Array) -> Array:
        """Return ``P(component | observed values)``, by Bayes' rule."""
        return normalize_log_joint(self.log_joint(r2, d, log_jacobians))[1]

    def log_density_without_spike(self, X: Array) -> Array:
        """Return the log-density of each row under the components alone."""
        return self._map_observed(self.log_marginal, X)

    def log_score(self, X: Array) -> Array:
        """Return the log-density, or its mean over the cell of values on a step."""
        scores = self._map_observed(self.log_marginal, X, self._cells)
        if self.spike is None:
            return scores
        return self.spike.mix_log_density(scores, X, self.steps)

    def responsibilities(self, X: Array) -> Array:
        """Return ``P(component | row)``, with shape (n_rows, n_components)."""
        return self._map_observed(self.posterior, X, self._cells).T

    def multipliers(
        self, X: Array, estimate: Callable[[RadialTables, Array, int], Array]
    ) -> Array:
        """Average the components' estimates of ``z`` by their responsibilities.

        A row of the spike gets 0, and one with nothing observed gets NaN.
        """

        def of_group(r2: Array, d: int, log_jacobians: Array) -> Array:
            if not d:
                return np.full(r2.shape[1], np.nan)
            pairs = zip(self.tables, r2.copy(), strict=True)
            estimates = [estimate(tables, radii, d) for tables, radii in pairs]
            return (self.posterior(r2, d, log_jacobians) * estimates).sum(axis=0)

        average = self._map_observed(of_group, X)
        if self.spike:
            average[self.spike.rows_within(X, 6)] *= 0
        return average

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows by the definition of a GSM, ``location + z U``."""
        labels, d = rng.choice(len(self.weights), n, p=self.weights), self.n_features

        def draw(k: int, size: int) -> Array:
            rows = rng.standard_normal((size, d)) @ self.roots[k].T
            rows *= self.priors[k].sample(size, d, rng)[:, None]
            return np.add(rows, self.locations[k], out=rows)

        if len(self.weights) == 1:
            X = draw(0, n)
        else:
            X = np.empty((n, d))
            for k, size in enumerate(np.bincount(labels)):
                X[labels == k] = draw(k, size)
        return self.spike.mix_sample(X, rng) if self.spike else X

    def characteristic_function(self, T: Array) -> Array:
        """Return ``E[exp(i t'x)]`` for each row ``t`` of ``T``."""
        moduli = [
            prior.characteristic_function(squared_norms(root.T @ T.T))
            for prior, root in zip(self.priors, self.roots, strict=True)
        ]
        main = self.weights @ (moduli * np.exp(1j * (self.locations @ T.T)))
        if not self.spike:
            return main
        exponent = 1j * (T @ self.spike.location) - T**2 @ self.spike.width**2 / 2
        return main + self.spike.weight * (np.exp(exponent) - main)

    def project(self, weights: Array, steps: Array | None = None) -> Self:
        """Return the distribution of ``X @ weights``, for a matrix of full rank.

        A linear map of a GSM is a GSM with the same prior, so it shares the tables.
        """
        spike = self.spike
        if spike:
            width = np.linalg.norm(spike.width * weights.T, axis=1)
            spike = Spike(spike.location @ weights, width, spike.weight)
        locations, roots = self.locations @ weights, weights.T @ self.roots
        mixture = self.from_roots(self.weights, locations, roots, self.priors)
        mixture = replace(mixture, spike=spike, steps=steps)
        vars(mixture)["tables"] = self.tables
        return mixture

    def marginal(self, columns: Array) -> Self:
        """Return the distribution of some of the columns."""
        steps = None if self.steps is None else self.steps[columns]
        selection = np.equal.outer(range(self.n_features), columns)
        return self.project(selection.astype(float), steps)

    def rescaled(self, priors: Sequence[Prior], log_scales: Array) -> Self:
        """Return the mixture with other priors, and with its scatters scaled."""
        factors = np.exp(-log_scales / 2)[:, None, None]
        return replace(self, inverse_roots=self.inverse_roots * factors, priors=priors)

    @cached_property
    def _cells(self) -> "_Cells | None":
        has_steps = self.steps is not None and self.steps.any()
        return _Cells(self) if has_steps else None

    def _map_observed(
        self,
        function: Callable[[Array, int, Array], Array],
        X: Array,
        cells: "_Cells | None" = None,
    ) -> Array:
        """Apply a function of the arguments of ``log_joint`` to rows' observed values.

        The rows are along the last axis of its result. With ``cells``, the arguments
        give the mean density in each row's cell.
        """
        r2, log_jacobians = self.squared_radii(X), self.log_jacobians[:, None]
        incomplete = np.flatnonzero(np.isnan(r2[0]))
        r2[:, incomplete] = 1  # Their results are replaced below.
        if cells:
            r2 += cells.of_complete[0]
            log_jacobians = log_jacobians - cells.of_complete[1]
        out = function(r2, self.n_features, log_jacobians)
        for part in self.conditioner(X[incomplete]):
            group, r2, log_jacobians = part.group, part.r2, part.log_jacobians
            if cells:
                shifts, log_totals = cells.of(group.columns)[:, :, group.pattern]
                r2, log_jacobians = r2 + shifts, log_jacobians - log_totals
            out[..., incomplete[group.rows]] = function(r2, group.rank, log_jacobians)
        return out


class _Cells:
    """The mean density in a row's cell, for columns whose values lie on a step.

    The exact mean is an integral over a box. It is approximated in such a way that the
    probabilities of all cells sum to at most 1, and usually to nearly 1. So no model
    can gain by a peak that is narrower than a cell.

    1. A uniform position in the cell adds ``shift = sum(step**2 / 12 * diag(inv(Q)))``
       to the expected ``r2``. A GSM's log-density is convex in ``r2``, so its value
       there is a lower bound, by Jensen's inequality. This is what the fit maximizes.
    2. That value is divided by an upper bound on its total over all cells. Given ``z``,
       the shift multiplies the density by ``exp(-shift / (2 z**2))``. And the sum of a
       Gaussian's density along one column's lattice, times the step, is at most
       Jacobi's theta function of the column's variance given the others.
    """

    def __init__(self, mixture: Mixture) -> None:
        self._shifts = squared_norms(mixture.inverse_roots * mixture.steps) / 12
        self._coarse = np.flatnonzero(self._shifts.max(axis=0) > _NEGLIGIBLE_SHIFT)
        self._terms = []
        for prior, shifts in zip(mixture.priors, self._shifts, strict=True):
            log_z2, log_weights = prior.nodes(mixture.n_features)
            kept = log_weights > _LEAST_LOG_WEIGHT
            ratios = np.outer(shifts[self._coarse], np.exp(-log_z2[kept])).clip(1e-300)
            log_factors = _log_theta(1 / (12 * ratios)) - ratios / 2
            self._terms.append((log_weights[kept], log_factors))
        self.of_complete = self.of(np.zeros((0, 1), int))

    def of(self, missing: Array) -> Array:
        """Return the shifts and the log-totals, as (2, n_components, n_patterns).

        ``missing`` has each pattern's missing columns, as (n_missing, n_patterns).
        """
        is_observed = np.ones((missing.shape[1], self._shifts.shape[1]))
        is_observed[np.arange(len(is_observed)), missing] = 0
        log_totals = [
            log_sum_exp(log_weights + is_observed[:, self._coarse] @ log_factors)
            for log_weights, log_factors in self._terms
        ]
        return np.array([self._shifts @ is_observed.T, log_totals])


def _log_theta(variance: Array) -> Array:
    """Return the log of the sum of a zero-mean Gaussian's density over the integers.

    By Poisson's summation formula, it is also the sum over the integers ``m`` of
    ``exp(-2 pi**2 variance m**2)``. Three terms of the quicker series are enough.
    """
    width = 2 * np.pi * variance
    exponents = np.multiply.outer(np.maximum(width, 1 / width), [1, 4, 9])
    series = 1 + 2 * np.exp(-np.pi * np.minimum(exponents, 100)).sum(axis=-1)
    return np.log(series) - np.log(np.minimum(width, 1)) / 2


def standardize(
    X: Array, location: Array, matrix: Array, out: Array | None = None
) -> Array:
    """Return ``Y = matrix @ (X - location).T``, in ``out`` if given.

    ``location`` and ``matrix`` may have a first axis of components, and then so has Y.
    """
    location = location[..., None]
    if (np.abs(matrix) @ np.abs(location)).max(initial=0) > 1e3:
        return np.matmul(matrix, X.T - location, out=out)
    # Subtracting last is a quarter faster, and is accurate unless the offset is large.
    Y = np.matmul(matrix, X.T, out=out)
    Y -= matrix @ location
    return Y


def squared_norms(Y: Array, out: Array | None = None) -> Array:
    """Return the squared length of each column of ``Y``."""
    return np.einsum("...ij,...ij->...j", Y, Y, out=out)


def second_moment(Y: Array, weights: Array) -> Array:
    """Return the sum of ``weight * y y'`` over the columns ``y``, and overwrite Y."""
    Y *= np.sqrt(weights)
    return np.dot(Y, Y.T)  # Unlike @, np.dot releases the GIL for a small result.


def augmented(Y: Array, buffers: Buffers, dtype: type = np.float64) -> Array:
    """Append a row of ones to ``Y``, so that a matrix product can shift it too."""
    out = buffers.get("augmented", (len(Y) + 1, Y.shape[1]), dtype)
    out[:-1], out[-1] = Y, 1
    return out
