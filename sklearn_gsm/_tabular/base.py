"""What the estimators of tables share: their input, and some of their parameters."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .._utils.estimators import AllowsMissingMixin
from .._utils.lazy import in_memory
from .._utils.types import Array
from .._utils.validation import (
    check_count,
    check_observed,
    check_rows,
    check_training_rows,
    weights_or_ones,
)
from .schema import Schema

# Far more components or members than ever help. It only keeps a mistyped number from
# filling the memory.
MAX_COUNT = 1024
# The time of a fit grows with the cube of the number of columns.
_MAX_COLUMNS = 2000


def check_n_components(n_components: int | str) -> int | None:
    """Return the number of components, or None for ``"auto"``."""
    if not isinstance(n_components, str):
        check_count(n_components, "n_components", 1, MAX_COUNT)
        return n_components
    if n_components != "auto":
        raise ValueError(
            f"n_components must be 'auto' or an integer; got {n_components!r}."
        )
    return None


class TableEstimator(AllowsMissingMixin, BaseEstimator):
    """An estimator that takes DataFrames with columns of any type."""

    _takes_empty_columns = False

    def _read_training_rows(
        self, X: ArrayLike, sample_weight: ArrayLike | None, target: Array | None = None
    ) -> tuple[Array, Array]:
        """Learn the columns' types, and return rows of floats and their weights."""
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) > 1 and shape[1] > _MAX_COLUMNS:
            raise ValueError(
                f"{type(self).__name__} takes at most {_MAX_COLUMNS:,} columns; got "
                f"{shape[1]:,}. Select some, or reduce them first, as PCA does."
            )
        schema = Schema.of(X)
        rows, given = check_training_rows(
            self,
            schema.encode(X),
            sample_weight,
            takes_empty_columns=self._takes_empty_columns,
        )
        weights = weights_or_ones(given, len(rows))
        if target is not None:
            check_consistent_length(rows, target)
        self._schema, rows = schema.with_ordered_levels(rows, weights, target)
        # A column with no observed value is made constant, so that models leave it out.
        self._is_empty = np.isnan(rows[weights > 0]).all(axis=0)
        if self._is_empty.all():
            check_observed(self, rows, weights)
        if self._is_empty.any():
            rows = np.where(self._is_empty, 0, rows)
        return rows, weights

    def _read_rows(self, X: ArrayLike, significance: float = 0) -> Array:
        """Return floats. ``significance`` is as in ``Schema.encode``."""
        check_is_fitted(self)
        return check_rows(self, self._schema.encode(in_memory(X), significance))
