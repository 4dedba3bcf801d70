"""``CopulaMarginals``: the estimator that fits and holds a copula's margins."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._cdf.density import MonotoneCDFDensity
from ..._cdf.fisher_scoring import Settings
from ..._cdf.fit import ColumnFit, fit_columns
from ..._stats.columns import Column, column_steps, describe_columns
from ..._stats.robust import observed_values
from ..._utils.estimators import unfitted_on_error
from ..._utils.frames import Header
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import check_training_rows, weights_or_ones
from ..table import merge_rows
from .levels import Levels
from .margin import Margin

# The Fisher scoring steps for a column whose values repeat often.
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
        self._fit(*merge_rows(rows, weights_or_ones(weights, len(rows))))
        self._header = Header.of(X)
        return self

    def _fit(self, rows: Array, weights: Array) -> Self:
        """Fit the result of ``merge_rows``.

        Where values repeat often, their frequencies show the modes, and a rough fit of
        one network is usually enough for the rest. A margin that misses its column is
        fitted again with networks twice as deep, to the rows that its frequencies
        leave.
        """
        columns = dict(enumerate(describe_columns(rows, weights)))
        settings = self._check_parameters()
        rough = settings._replace(is_adaptive=False, max_iter=_ROUGH_STEPS)
        tied = {j: c for j, c in columns.items() if _repeats_often(c)}
        others = {j: c for j, c in columns.items() if j not in tied}
        fits = self._fit_networks(tied, rough) | self._fit_networks(others, settings)
        margins = [
            Margin.fit(fits[j].distribution, *observed_values(x, weights))
            for j, x in enumerate(rows.T)
        ]
        missed = [j for j in columns if margins[j].misses(columns[j])]
        rests = {j: margins[j].rest(columns[j]) for j in missed}
        deeper = settings._replace(filters=2 * tuple(settings.filters))
        fits |= self._fit_networks(rests, deeper)
        for j in missed:
            margins[j] = margins[j].with_smooth(fits[j].distribution)
        self._store([fits[j] for j in columns], Header(None))
        self._columns = self._margins = margins  # type: ignore[assignment]
        self.steps_ = np.array([margin.smooth.step for margin in margins])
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

    def _fit_networks(
        self, columns: Mapping[int, Column], settings: Settings
    ) -> dict[int, ColumnFit]:
        """Fit the smooth distributions, with each column's step as its bin width."""
        if not (group := list(columns.values())):
            return {}
        steps = column_steps(group)
        fits = fit_columns(group, steps, settings, self.n_jobs, self.verbose)
        return dict(zip(columns, fits, strict=True))

    def _log_density(self, column: Margin, x: Array) -> Array:  # type: ignore[override]
        values, inverse = np.unique(x, return_inverse=True)
        return column.log_density(values)[inverse]


def _repeats_often(column: Column) -> bool:
    """Tell whether the values other than the commonest occur twice on average."""
    counts = column.counts
    return bool(counts.sum() - counts.max() >= 2 * (len(counts) - 1))
