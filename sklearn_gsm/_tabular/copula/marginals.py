"""``CopulaMarginals``: the estimator that fits and holds a copula's margins."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._cdf.density import MonotoneCDFDensity
from ..._cdf.fit.columns import ColumnFit, fit_columns
from ..._stats.robust import observed_values
from ..._utils.estimators import unfitted_on_error
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import check_training_rows, weights_or_ones
from ..table import merge_rows
from .frequencies import is_mostly_tied
from .levels import Levels
from .margin import Margin

# The Fisher scoring steps for a column whose values mostly repeat.
_ROUGH_STEPS = 20


class CopulaMarginals(MonotoneCDFDensity):
    """A ``MonotoneCDFDensity`` whose columns also keep the frequencies of their values.

    The CDF and the density of a column with a step are those of its values plus uniform
    noise of that width. ``sample`` gives the values without the noise.
    """

    def __init__(
        self,
        *,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_jobs=n_jobs, random_state=random_state, verbose=verbose)

    @unfitted_on_error
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a distribution to each column, as ``MonotoneCDFDensity.fit`` does."""
        rows, weights = check_training_rows(self, X, sample_weight)
        return self._fit(*merge_rows(rows, weights_or_ones(weights, len(rows))))

    def _fit(self, rows: Array, weights: Array) -> Self:
        """Fit the result of ``merge_rows``."""
        fits = self._fit_networks(rows, weights)
        self._store(fits)
        self.n_iter_ = max(fit.n_iter for fit in fits)
        self._margins = [
            Margin.fit(fit.distribution, *observed_values(x, weights))
            for fit, x in zip(fits, rows.T, strict=True)
        ]
        self._columns = self._margins  # type: ignore[assignment]
        self.steps_ = np.array([margin.bin_width for margin in self._margins])
        self.bin_width_ = self.steps_.copy()
        return self

    def _levels(self, rows: Array) -> Levels:
        """Return the rows' intervals. A constant column counts as missing."""
        ends = np.full((2, *rows.T.shape), np.nan)
        for j, (margin, x) in enumerate(zip(self._margins, rows.T, strict=True)):
            if margin.bounds[0] < margin.bounds[1]:
                is_observed = ~np.isnan(x)
                values, inverse = np.unique(x[is_observed], return_inverse=True)
                intervals = margin.intervals(values.astype(np.float64))
                ends[:, j, is_observed] = np.array(intervals)[:, inverse]
        return Levels.between(*ends)

    def _values(self, logits: Array) -> Array:
        """Return the rows that have these levels, of shape (n_features, n_rows)."""
        return np.column_stack(list(map(Margin.recorded_values, self._margins, logits)))

    def _fit_networks(self, rows: Array, weights: Array) -> Sequence[ColumnFit]:
        """Fit the smooth distributions, with each column's step as its bin width.

        Where most values repeat, their frequencies show the modes, and a rough fit of
        one network is enough for the rest.
        """
        settings = self._check_parameters()
        rough = settings._replace(is_adaptive=False, max_iter=_ROUGH_STEPS)
        counts = (np.unique(x[~np.isnan(x)], return_counts=True)[1] for x in rows.T)
        is_tied = np.array([is_mostly_tied(n_rows) for n_rows in counts])
        fits: dict[int, ColumnFit] = {}
        for tied in np.unique(is_tied):
            columns = np.flatnonzero(is_tied == tied)
            found = fit_columns(
                rows[:, columns],
                weights,
                [None] * len(columns),
                rough if tied else settings,
                self.n_jobs,
                self.verbose,
            )
            fits.update(zip(columns, found, strict=True))
        return [fits[j] for j in range(rows.shape[1])]

    def _log_density(self, column: Margin, x: Array) -> Array:  # type: ignore[override]
        values, inverse = np.unique(x, return_inverse=True)
        return column.log_density(values)[inverse]
