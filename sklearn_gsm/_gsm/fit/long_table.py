"""The fit to a table of millions of rows, in memory or in the partitions of Dask.

A pass over such a table is slow, so most of the work is done on a sample of it:

1. ``sample`` draws rows from the whole table, which may well be sorted.
2. ``fit_mixture`` fits them, as it would any rows.
3. ``_finish`` goes on with EM on all the rows. Sufficient statistics add, so an E-step
   is one task for each partition, and a sum. One or two are usually enough.

None of these depends on where the partitions begin, so neither does the fit.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ..._utils.memory import fits_in_memory
from ..._utils.partitions import Partitions, sample_size
from ..._utils.types import Array
from ..._utils.validation import as_rows
from ..model.mahalanobis import squared_norms, standardize
from ..model.mixture import Mixture
from .e_step import EStep, Statistics
from .em import iterate
from .incremental import statistics_at
from .m_step import MStep
from .preprocessing.summary import (
    Summary,
    informative_rows,
    preprocess,
    sums_of_squares_about,
)
from .result import Fit
from .rows import TrainingRows
from .settings import EMSettings, Settings
from .shrinkage import ample_rows
from .stages import fit_mixture

# The sample of a mixture is so large that one pass usually meets its tolerance. One
# component has a finer tolerance and needs two anyway, so it has this many times less.
_SMALLER_FOR_ONE = 8
# No pass can mend a start that has missed a cluster, and a start costs less than one.
_LEAST_STARTS = 3


def is_long(n_rows: int, d: int, settings: Settings) -> bool:
    """Tell whether a fit to so many rows begins with a sample."""
    return n_rows >= 2 * max(sample_size(d), _least_size(d, settings))


def _least_size(d: int, settings: Settings) -> int:
    """Return a number of rows that is ample, even if weights halve their worth."""
    return int(2 * ample_rows(settings.n_components, d))


class _Totals(NamedTuple):
    """What one pass adds up. ``weight`` includes the rows of the spike."""

    statistics: Statistics
    squares: Array
    weight: float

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
            rows = self._with_stratum(rows, partial(_is_off_spike, summary), settings)
            summary = preprocess(rows, settings)[1]
        if len(summary.whitening.null_space):
            rows = self._with_stratum(rows, partial(_is_off_plane, summary), settings)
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
        """Fit the sample, and then all the rows."""
        if self._is_sampled(settings):
            settings = replace(settings, n_init=max(settings.n_init, _LEAST_STARTS))
        return self._finish(fit_mixture(sample, settings, rng, warm))

    def _finish(self, fit: Fit) -> Fit:
        """Continue the fit to the sample by EM on all the rows.

        A conditional fit stays as it is, since it would take hundreds of passes. So
        does one to few rows, whose sample holds nearly all that the table has to say.
        """
        summary, em, whitening = fit.summary, fit.em, fit.summary.whitening
        if not self._is_sampled(fit.settings) or fit.settings.conditional:
            return fit
        if summary.has_few_rows or whitening.n_unspanned or not whitening.rank:
            return fit
        passes: list[_Totals] = []

        def e_step(mixture: Mixture, inner_r2: Array | None) -> Statistics:
            model = summary, em, mixture, inner_r2
            of_rows = partial(_totals, *model, not passes, self._unit, self.n_jobs)
            passes.append(self.partitions.sum(of_rows))
            return passes[-1].statistics

        weight = cast(Statistics, fit.state.statistics).counts.sum()
        state = iterate(e_step, weight, fit.state.mixture, em, saves_last_pass=True)
        m_step = MStep(state.mixture, cast(Statistics, state.statistics), em)
        if m_step.expected_gain() <= em.tol:
            mixture = m_step.take()
            statistics = statistics_at(mixture, state, em)
            state = state._replace(mixture=mixture, statistics=statistics)
        first, spike = passes[0], summary.spike
        if spike:
            share = 1 - first.statistics.counts.sum() / first.weight
            spike = replace(spike, weight=float(np.clip(share, 1e-300, 1 - 1e-15)))
        summary = replace(summary, squares=first.squares, spike=spike)
        return replace(fit, summary=summary, state=state)

    @property
    def _unit(self) -> float:
        """The weight that counts as one row, as ``check_training_rows`` defines it."""
        return min(self.partitions.mean_weight, 1.0)

    def _is_sampled(self, settings: Settings) -> bool:
        return is_long(self.partitions.n_rows, self.d, settings)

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
        rows = TrainingRows(as_rows(X), weights, self.n_jobs)
        return informative_rows(rows, settings.conditional)

    def _with_stratum(
        self, rows: TrainingRows, is_in: Callable[[Array], Array], settings: Settings
    ) -> TrainingRows:
        """Replace the rows that ``is_in`` selects by a sample of all such rows."""
        stratum = self.partitions.with_weights(partial(_weights_within, is_in))
        if not stratum.n_rows:
            return rows
        others = rows.subset(~is_in(rows.X))
        return TrainingRows.joined([others, self._draw(stratum, settings)])


def _weights_within(
    is_in: Callable[[Array], Array], X: ArrayLike, weights: Array
) -> Array:
    return weights * is_in(as_rows(X))


def _has_any(columns: Array, X: Array) -> Array:
    """Mark the rows that have a value in any of these columns."""
    return np.isfinite(X[:, columns]).sum(axis=1) > 0


def _is_off_spike(summary: Summary, X: Array) -> Array:
    """Mark the rows that don't belong to the spike."""
    is_off = np.ones(len(X), bool)
    is_off[summary.spike.rows_within(X, 1) if summary.spike else []] = False
    return is_off


def _is_off_plane(summary: Summary, X: Array) -> Array:
    """Mark the rows that vary along an axis on which the sample is constant."""
    origin, axes = summary.whitening.origin, summary.whitening.null_space
    filled = np.where(np.isnan(X), origin, X)
    return squared_norms(standardize(filled, origin, axes)) > 1


def _totals(
    summary: Summary,
    em: EMSettings,
    mixture: Mixture,
    inner_r2: Array | None,
    with_squares: bool,
    unit: float,
    n_jobs: int | None,
    X: ArrayLike,
    weights: Array,
) -> _Totals:
    """Run the E-step on one partition."""
    weights = weights if unit == 1 else weights / unit
    rows = informative_rows(TrainingRows(as_rows(X), weights, n_jobs), False)
    weight, rows = rows.weights.sum(), replace(rows, spike=summary.spike)
    if summary.spike and rows.has_nan:  # That E-step wouldn't skip the spike's rows.
        rows = rows.without_skipped()
    squares = np.zeros_like(summary.squares)
    if not rows.total_weight:
        return _Totals(Statistics.of_no_rows(*mixture.locations.shape), squares, weight)
    if with_squares:
        squares = sums_of_squares_about(rows, summary.center)
    incomplete = rows.X if rows.has_nan else None
    rows = replace(rows, whitening=summary.whitening, incomplete=incomplete)
    return _Totals(EStep(mixture, em, inner_r2)(rows), squares, weight)
