"""Methods that densities share: those of single columns, and ``aic`` and ``bic``."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import expit, logit
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._utils.estimators import MeanScoreMixin
from .._utils.lazy import per_row
from .._utils.parallel import BLOCK_ROWS, map_threads
from .._utils.partitions import sum_and_count
from .._utils.types import Array
from .._utils.validation import check_n_columns, check_rows
from .univariate import UnivariateDistribution, expected_shortfall

# It takes the estimator's own kind of UnivariateDistribution, and a column's values.
ColumnFunction: TypeAlias = Callable[[Any, Array], Array]
Tile: TypeAlias = tuple[slice, slice]
# With BLOCK_ROWS rows, a tile of this many columns is as large as any block of rows.
_TILE_COLUMNS = 16


def is_joint(estimator: object) -> bool:
    """Tell ``available_if`` to hide a method from a conditional density."""
    if getattr(estimator, "conditional", False):
        raise AttributeError("This needs the joint density: use conditional=False.")
    return True


class ColumnwiseMixin:
    """Probabilities and quantiles from the marginal distribution of each column."""

    n_jobs: int | None

    def _column_distributions(self) -> Sequence[UnivariateDistribution]:
        raise NotImplementedError

    @available_if(is_joint)
    @per_row
    def cdf(self, X: ArrayLike) -> Array:
        """Evaluate each column's marginal cumulative distribution function.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The probability that the column is at most the value, or NaN if the value
            is missing.
        """
        rows = check_rows(self, X)
        return self._map_columns(lambda column, x: expit(column.logit_cdf(x)), rows)

    @available_if(is_joint)
    @per_row
    def sf(self, X: ArrayLike) -> Array:
        """Evaluate each column's survival function, ``1 - cdf(X)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The probability that the column exceeds the value. It keeps its relative
            precision far into the upper tail. It is NaN if the value is missing.
        """
        rows = check_rows(self, X)
        return self._map_columns(lambda column, x: expit(-column.logit_cdf(x)), rows)

    @available_if(is_joint)
    @per_row
    def ppf(self, Q: ArrayLike) -> Array:
        """Evaluate each column's quantile function, the inverse of ``cdf``.

        Parameters
        ----------
        Q : float or array-like of shape (n_levels, n_features)
            Probabilities from 0 to 1. A number applies to every column. A model of one
            column also takes a list of levels.

        Returns
        -------
        ndarray of shape (n_features,) or (n_levels, n_features)
            The value below which the column lies with that probability.
        """
        return self._map_levels(lambda column, q: column.quantiles(logit(q)), Q)

    @available_if(is_joint)
    @per_row
    def expected_shortfall(self, q: ArrayLike) -> Array:
        """Compute each column's mean below its quantile ``ppf(q)``.

        For returns, this is the mean result in the worst proportion ``q`` of periods,
        so a loss is negative. At ``q=1`` it is the column's mean.

        Parameters
        ----------
        q : float or array-like of shape (n_levels, n_features)
            Probabilities from 0 to 1. A number applies to every column. A model of one
            column also takes a list of levels.

        Returns
        -------
        ndarray of shape (n_features,) or (n_levels, n_features)
            The means. They are ``-inf`` if the lower tail is too heavy to have one.
        """
        return self._map_levels(expected_shortfall, q)

    def _map_levels(self, function: ColumnFunction, Q: ArrayLike) -> Array:
        """Validate probabilities, and apply ``function`` as ``_map_columns`` does."""
        check_is_fitted(self)
        n_columns = len(self._column_distributions())
        if n_columns == 1 and np.asarray(Q).ndim == 1:
            Q = np.asarray(Q)[:, None]
        if isinstance(Q, Real | np.ndarray) and np.ndim(Q) == 0:
            return self._map_levels(function, np.full((1, n_columns), Q))[0]
        levels = check_n_columns(self, Q)
        if levels.min() < 0 or levels.max() > 1:
            raise ValueError("The levels of quantiles must lie in [0, 1].")
        return self._map_columns(function, levels)

    def _map_columns(
        self, function: ColumnFunction, rows: Array, dtype: DTypeLike = np.float64
    ) -> Array:
        """Return ``function(distribution, values)`` for every column, side by side.

        A missing value stays missing.
        """
        out = np.empty(rows.shape, dtype)
        for tile, values in self._map_tiles(function, rows, np.nan):
            out[tile] = np.transpose(values)
        return out

    def _sum_columns(self, function: ColumnFunction, rows: Array) -> Array:
        """Return the sum of ``function(distribution, values)`` over observed values."""
        out = np.zeros(len(rows))
        for (block, _), values in self._map_tiles(function, rows, 0.0):
            out[block] += sum(values)
        return out

    def _map_tiles(
        self, function: ColumnFunction, rows: Array, if_missing: float
    ) -> Iterator[tuple[Tile, list[Array]]]:
        """Split the table into tiles, and yield each with the results of its columns.

        ``function`` gets the observed values in each column of a tile, as a contiguous
        float64 array. The others have the result ``if_missing``.
        """
        distributions = self._column_distributions()
        tiles = [
            np.s_[i : i + BLOCK_ROWS, j : j + _TILE_COLUMNS]
            for i in range(0, len(rows), BLOCK_ROWS)
            for j in range(0, len(distributions), _TILE_COLUMNS)
        ]

        def of_observed(distribution: UnivariateDistribution, x: Array) -> Array:
            is_observed = ~np.isnan(x)
            if is_observed.all():
                return function(distribution, x)
            result = np.full(len(x), if_missing)
            if is_observed.any():
                result[is_observed] = function(distribution, x[is_observed])
            return result

        def apply(tile: Tile) -> tuple[Tile, list[Array]]:
            columns = np.ascontiguousarray(rows[tile]).T.astype(np.float64, order="C")
            return tile, list(map(of_observed, distributions[tile[1]], columns))

        return map_threads(apply, tiles, self.n_jobs)


class InformationCriteriaMixin(MeanScoreMixin):
    """Derives ``aic`` and ``bic`` from ``score_samples`` and ``n_parameters_``."""

    @available_if(is_joint)
    def aic(self, X: ArrayLike) -> float:
        """Compute Akaike's information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        float
            ``-2 log L + 2 n_parameters_``. Lower is better.
        """
        total, _ = sum_and_count(self.score_samples, X)
        return float(-2 * total + 2 * self.n_parameters_)

    @available_if(is_joint)
    def bic(self, X: ArrayLike) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        float
            ``-2 log L + log(n_samples) n_parameters_``. Lower is better.
        """
        total, count = sum_and_count(self.score_samples, X)
        return float(-2 * total + np.log(count) * self.n_parameters_)
