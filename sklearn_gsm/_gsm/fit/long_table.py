"""The fit to a table of millions of rows, in memory or in the partitions of Dask.

A pass over such a table is slow, so most of the work is done on a sample of it:

1. ``sample`` draws rows from the whole table, which may well be sorted.
2. ``fit_mixture`` fits them, as it would any rows.
3. ``_finish`` goes on with EM on all the rows. Sufficient statistics add, so an E-step
   is one task for each partition, and a sum. One or two are usually enough. A single
   column needs one pass, which bins it.

None of these depends on where the partitions begin, so neither does the fit.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ..._stats.spike import Spike
from ..._utils.partitions import Partitions, sample_size
from ..._utils.types import Array
from ..._utils.validation import as_rows, fits_in_memory
from ..model.mixture import Mixture
from .em import EMSettings, EStep, MStep, Statistics, iterate
from .incremental import moved
from .preprocessing import (
    Settings,
    Summary,
    ample_rows,
    preprocess,
    sums_of_squares_about,
)
from .rows import TrainingRows
from .stages import Fit, fit_mixture
from .starts import fit_to_bins, sums_in_bins

# The sample of a mixture is so large that one pass usually meets its tolerance. One
# component has a finer tolerance and needs two anyway, so it has this many times less.
_SMALLER_FOR_ONE = 8
# No pass can mend a start that has missed a cluster, and a start costs less than one.
_LEAST_STARTS = 3


def begins_with_sample(shape: tuple[int, ...], settings: Settings) -> bool:
    """Tell whether rows that are in memory are better fitted as a ``LongTable``.

    A single column is binned in one pass anyway, and a conditional fit reads all rows.
    """
    n_rows, d = shape
    is_binned = d == settings.n_components == 1
    return _is_long(n_rows, d, settings) and not (is_binned or settings.conditional)


def _is_long(n_rows: int, d: int, settings: Settings) -> bool:
    """Tell whether a sample would leave out at least half of so many rows."""
    return n_rows >= 2 * max(sample_size(d), _least_size(d, settings))


def _least_size(d: int, settings: Settings) -> int:
    """Return a number of rows that is ample, even if weights halve their worth."""
    return int(2 * ample_rows(settings.n_components, d))


class _Totals(NamedTuple):
    """What a pass adds up: its result, and the arguments of ``Summary.recounted``."""

    result: Any
    n_all: float
    n_rows: float
    squares: Any

    def __add__(self, other: Self) -> Self:  # type: ignore[override]
        return type(self)(*map(operator.add, self, other))


@dataclass(frozen=True, eq=False)
class LongTable:
    """Partitions of ``d`` columns, each of which ``n_jobs`` threads share."""

    partitions: Partitions
    d: int
    n_jobs: int | None

    def sample(self, settings: Settings) -> TrainingRows:
        """Return rows whose weights make them stand for the whole table.

        A uniform sample can lack a kind of row without which the fit would go wrong.
        Each such kind gets a sample of its own, as a stratum does in a survey.
        """
        rows = self._draw(self.partitions, settings)
        if not self._is_sampled(settings):
            return rows
        if len(unseen := np.flatnonzero(np.isnan(rows.X).all(axis=0))):
            rows = self._with_stratum(rows, partial(_has_any, unseen), settings)
        if np.isnan(rows.X).all(axis=0).any():
            return rows  # The table can't be fitted.
        summary = preprocess(rows, settings)[1]
        if summary.spike and summary.has_few_rows:
            is_off_spike = partial(_is_off_spike, summary.spike)
            rows = self._with_stratum(rows, is_off_spike, settings)
        elif len(summary.whitening.null_space):
            rows = self._with_stratum(rows, summary.whitening.is_off_plane, settings)
        if settings.conditional:  # No pass follows, so it's worth only its own rows.
            return replace(rows, sample_weight=rows.weights / np.median(rows.weights))
        return rows

    def fit(
        self,
        sample: TrainingRows,
        settings: Settings,
        rng: np.random.Generator,
        warm: Fit | None,
    ) -> Fit:
        """Fit the sample, and then all the rows.

        A conditional fit stays as it is, since it would take hundreds of passes. So
        does one to few rows, whose sample holds nearly all that the table has to say.
        """
        if not self._is_sampled(settings):
            return fit_mixture(sample, settings, rng, warm)
        settings = replace(settings, n_init=max(settings.n_init, _LEAST_STARTS))
        fit = fit_mixture(sample, settings, rng, warm)
        are_few = fit.summary.has_few_rows or fit.em.whitening.n_unspanned
        if settings.conditional or are_few or not fit.em.whitening.rank:
            return fit
        return self._finish(fit)

    def _finish(self, fit: Fit) -> Fit:
        """Continue the fit to the sample by EM on all the rows."""
        summary, em, state, is_exact = fit.summary, fit.em, fit.state, False
        passes: list[_Totals] = []

        def read(function: Callable[[TrainingRows], object]) -> _Totals:
            options = summary, not passes, self._unit, self.n_jobs
            totals = self.partitions.sum(partial(_totals, function, *options))
            passes.append(cast(_Totals, totals))
            return passes[-1]

        def e_step(mixture: Mixture, inner_r2: Array | None) -> Statistics:
            return read(partial(_e_step, mixture, em, inner_r2)).result

        if self.d == fit.settings.n_components == 1:
            sums = read(partial(sums_in_bins, em.whitening)).result
            state, is_exact = fit_to_bins(sums, em)
        if not is_exact:
            start = state.mixture
            state = iterate(e_step, summary.n_rows, start, em, saves_last_pass=True)
            m_step = MStep(state.mixture, cast(Statistics, state.statistics), em)
            if m_step.expected_gain() <= em.tol:
                state = moved(state, m_step.take(), em)
        return replace(fit, summary=summary.recounted(*passes[0][1:]), state=state)

    @property
    def _unit(self) -> float:
        """The weight that counts as one row, as ``check_training_rows`` defines it."""
        return min(self.partitions.mean_weight, 1.0)

    def _is_sampled(self, settings: Settings) -> bool:
        return _is_long(self.partitions.n_rows, self.d, settings)

    def _draw(self, partitions: Partitions, settings: Settings) -> TrainingRows:
        size, is_one = sample_size(self.d), settings.n_components == 1
        if is_one and self._is_sampled(settings) and not settings.conditional:
            size //= _SMALLER_FOR_ONE
        size = max(size, _least_size(self.d, settings))
        n_rows = min(partitions.n_rows, 2 * size)
        if partitions.are_lazy and not fits_in_memory(8.0 * n_rows * self.d):
            raise ValueError(
                f"n_components={settings.n_components} of {self.d:,} columns need a "
                f"sample of {min(size, n_rows):,} rows, which wouldn't fit in memory. "
                "Use fewer components or columns."
            )
        X, _, weights, _ = partitions.sample(size)
        weights = None if weights is None else weights / self._unit
        return TrainingRows.of(as_rows(X), weights, self.n_jobs, settings.conditional)

    def _with_stratum(
        self, rows: TrainingRows, is_in: Callable[[Array], Array], settings: Settings
    ) -> TrainingRows:
        """Replace the rows that ``is_in`` selects by a sample of all such rows."""
        stratum = self.partitions.with_weights(partial(_weights_within, is_in))
        if not stratum.n_rows:
            return rows
        others = rows.with_weights(rows.weights * ~is_in(rows.X))
        return TrainingRows.joined(others, self._draw(stratum, settings))


def _weights_within(
    is_in: Callable[[Array], Array], X: ArrayLike, weights: Array
) -> Array:
    return weights * is_in(as_rows(X))


def _has_any(columns: Array, X: Array) -> Array:
    """Mark the rows that have a value in any of these columns."""
    return np.isfinite(X[:, columns]).sum(axis=1) > 0


def _is_off_spike(spike: Spike, X: Array) -> Array:
    """Mark the rows that don't belong to the spike."""
    return np.bincount(spike.rows_within(X, 1), minlength=len(X)) == 0


def _e_step(
    mixture: Mixture, em: EMSettings, inner_r2: Array | None, rows: TrainingRows
) -> Statistics:
    return EStep(mixture, em, inner_r2)(rows)


def _totals(
    function: Callable[[TrainingRows], object],
    summary: Summary,
    with_squares: bool,
    unit: float,
    n_jobs: int | None,
    X: ArrayLike,
    weights: Array,
) -> _Totals | None:
    """Apply ``function`` to one partition, unless it has nothing observed."""
    weights = weights if unit == 1 else weights / unit
    everything = TrainingRows.of(as_rows(X), weights, n_jobs, conditional=False)
    if not (n_all := everything.total_weight):
        return None
    rows = everything.without(summary.spike)
    squares = sums_of_squares_about(rows, summary.center) if with_squares else 0
    return _Totals(function(rows), n_all, rows.total_weight, squares)
