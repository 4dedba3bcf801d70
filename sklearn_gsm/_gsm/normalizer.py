"""Divisive normalization: dividing each row by an estimate of its multiplier."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import (
    FLOATS,
    KeepsPrecisionMixin,
    all_or_nothing,
    check_training_rows,
    choose,
)
from .._parallel import fill_blocks, sum_blocks
from .._typing import Array
from .whitening import (
    bordered_moment,
    mean_and_covariance,
    scatter_of,
    split_whitening,
    squared_norms,
)

_COLUMNS = {"all": slice(None), "center": slice(1)}


def whiten_second_moment(X: Array, weights: Array, n_jobs: int | None) -> Array:
    """Return the matrix that whitens the rows' second moment about zero."""
    # An offset would hide the other axes in rounding errors: factor it in last.
    d, origin = X.shape[1], X[np.argmax(weights > 0)].astype(np.float64)

    def moments(block: slice) -> Array:
        return bordered_moment((X[block] - origin).T, weights[block])

    shift, covariance = mean_and_covariance(sum_blocks(moments, X, n_jobs))
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    scale[scale == 0] = scale.max() or np.abs(origin).max() or 1.0
    whitening = np.vstack(split_whitening(covariance / np.outer(scale, scale), scale))
    mean = whitening @ (origin + shift)
    length = np.sqrt(1 + mean @ mean)
    return (np.eye(d) - np.outer(mean, mean) / (length * (1 + length))) @ whitening


def ml_multipliers(X: Array, whitening: Array) -> Array:
    """Return ``sqrt(y' Q^-1 y / N)`` for each row ``y``."""
    return np.sqrt(squared_norms(whitening @ X.T) / X.shape[1])


_METHODS = {"ml": ml_multipliers}


class DivisiveNormalizer(OneToOneFeatureMixin, KeepsPrecisionMixin, BaseEstimator):
    """Divide each row by its multiplier, which makes a scale mixture near Gaussian.

    The multiplier of a row ``y`` with ``N`` columns is the maximum-likelihood estimate
    of Wainwright and Simoncelli (1999), ``sqrt(y' Q^-1 y / N)``. ``Q`` is the second
    moment of the training rows about zero. A row of zeros stays zero.

    The output lies on an ellipsoid and the multiplier is lost. So a density fitted
    after this step describes the normalized rows, not the input: compare its scores
    only with those of other densities after the same step.

    Parameters
    ----------
    method : {"ml"}, default="ml"
        How the multiplier is estimated.
    columns : {"all", "center"}, default="all"
        Whether to return every column, or column 0 alone as in the paper.
    n_jobs : int, optional
        How many threads share the rows. Results don't change.

    Attributes
    ----------
    scatter_ : ndarray of shape (n_features, n_features)
        ``Q``.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of str
        Their names, if ``fit`` was given any.

    Examples
    --------
    >>> from scipy.stats import kurtosis
    >>> from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods, datasets
    >>> rows = WaveletNeighborhoods().fit_transform(datasets.load_sample_photos()[:1])
    >>> normalized = DivisiveNormalizer(columns="center").fit_transform(rows)
    >>> bool(kurtosis(rows[:, 0]) > 20), bool(abs(kurtosis(normalized[:, 0])) < 1)
    (True, True)
    """

    def __init__(
        self, method: str = "ml", *, columns: str = "all", n_jobs: int | None = None
    ) -> None:
        self.method = method
        self.columns = columns
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate ``Q`` from rows of shape (n_samples, n_features)."""
        self._multipliers = choose(_METHODS, self.method, "method")
        self._kept = choose(_COLUMNS, self.columns, "columns")
        rows, weights = check_training_rows(self, X, sample_weight)
        if rows.shape[1] == 1:
            raise ValueError(
                "With n_features=1, a row divided by its multiplier keeps only its "
                "sign. Add neighbours, for example with neighborhood='paper'."
            )
        self._whitening = whiten_second_moment(rows, weights, self.n_jobs)
        self.scatter_ = scatter_of(self._whitening)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the normalized rows, in the precision of ``X``."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=FLOATS, reset=False)

        def normalize(block: Array) -> Array:
            multipliers = self._multipliers(block, self._whitening)
            multipliers[multipliers == 0] = 1
            return block[:, self._kept] / multipliers[:, None]

        out = np.empty_like(rows[:, self._kept])
        return fill_blocks(out, normalize, rows, self.n_jobs)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns that ``transform`` keeps."""
        return super().get_feature_names_out(input_features)[self._kept]
