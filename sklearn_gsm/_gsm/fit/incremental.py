"""EM for chunks of rows that are seen only once.

This approximates incremental EM (Neal and Hinton, 1998), which would revisit each chunk
and recompute its statistics.

Sufficient statistics are additive, so only their sum over earlier chunks is kept. They
are expressed in each component's standardized coordinates, so that sum is transformed
whenever the parameters change. Every row counts the same, whenever it came.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._stats.columns import describe_columns
from ..._stats.spike import Spike
from ..._utils.types import Array
from ..conditioning.completion import Conditioner
from ..model.mahalanobis import squared_norms, standardize
from ..model.mixture import Mixture
from .e_step import EStep, Statistics
from .em import FitState
from .m_step import MStep
from .preprocessing.coordinates import fill_rows
from .preprocessing.summary import fit_spike, sums_of_squares_about
from .result import Fit
from .rows import SAMPLE_ROWS, TrainingRows
from .settings import EMSettings
from .stages import em_settings

# While some axis is constant, rows are kept until there are this many of them.
_ENOUGH_ROWS_IF_SINGULAR = 2**16
# A chunk gets this many extra iterations, times its proportion of all the rows so far.
# A small chunk can't move the parameters far, so one iteration is enough for it.
_MAX_EXTRA_ITERATIONS = 12


def rows_to_keep(fit: Fit, rows: TrainingRows) -> TrainingRows | None:
    """Return the distinct rows so far, or None once their statistics can replace them.

    Earlier rows never get another E-step, so the fit to them must already be good. As a
    rule of thumb, that takes ``SAMPLE_ROWS`` and 20 more per component and column. If
    an axis is constant it takes more, because later rows may yet vary along it.
    """
    enough = SAMPLE_ROWS + 20 * fit.settings.n_components * rows.X.shape[1]
    whitening, spike = fit.summary.whitening, fit.summary.spike
    if len(whitening.null_space):
        enough = max(enough, _ENOUGH_ROWS_IF_SINGULAR)
    n_rows = np.count_nonzero(rows.weights) * (1 - spike.weight if spike else 1)
    if whitening.rank and n_rows >= enough:
        return None
    X, inverse = np.unique(rows.X, axis=0, return_inverse=True)
    return TrainingRows(X, np.bincount(inverse.ravel(), rows.weights), rows.n_jobs)


def add_chunk(fit: Fit, chunk: TrainingRows) -> Fit:
    """Return the fit to the earlier rows and this chunk together.

    Its statistics are approximate. Its ``objective`` and ``converged`` aren't updated.
    """
    if not chunk.total_weight:
        return fit
    if fit.summary.has_few_rows or fit.summary.whitening.n_unspanned:
        fit = _with_moments(fit)
    summary, past = fit.summary, fit.state
    n_seen = past.statistics.counts.sum() if past.statistics else summary.squares[0, 0]
    spike = summary.spike or _find_new_spike(fit, chunk)
    rows = replace(chunk, spike=spike)
    if spike:
        old_weight = summary.spike.weight if summary.spike else 0
        n_all = chunk.total_weight + n_seen / (1 - old_weight)
        spike = replace(spike, weight=1 - (n_seen + rows.total_weight) / n_all)
    squares = summary.squares + sums_of_squares_about(rows, summary.center)
    summary = replace(summary, spike=spike, squares=squares)
    if rows.has_nan and rows.total_weight:
        first = Conditioner(fit.mixture.locations[:1], fit.mixture.inverse_roots[:1])
        rows, _ = fill_rows(rows.without_skipped(), first)
    _check_null_space(fit, rows)
    if not (rows.total_weight and past.statistics):
        return replace(fit, summary=summary)

    rows, mixture, em = replace(rows, whitening=summary.whitening), past.mixture, fit.em
    share = rows.total_weight / (n_seen + rows.total_weight)
    n_iter = 1 + int(_MAX_EXTRA_ITERATIONS * share)
    inner_r2 = past.statistics.radii.inner_r2()
    for _ in range(n_iter):
        of_chunk = EStep(mixture, em, inner_r2)(rows)
        statistics = statistics_at(mixture, past, em) + of_chunk
        state = past._replace(mixture=mixture, statistics=statistics, n_iter=n_iter)
        mixture = MStep(mixture, statistics, em).take()
    statistics = statistics_at(mixture, state, em)
    state = state._replace(mixture=mixture, statistics=statistics)
    return replace(fit, summary=summary, state=state)


def _with_moments(fit: Fit) -> Fit:
    """Give a fit to few rows the statistics whose M-step would be that very fit.

    Later rows are then pooled with the shrunken scatters, along all the axes.
    """
    state, whitening = fit.state, fit.summary.whitening
    in_data = whitening.to_data_coordinates(state.mixture, state.null_variances)
    whitening, statistics = (
        whitening.with_all_axes(),
        cast(Statistics, state.statistics),
    )
    summary = replace(fit.summary, whitening=whitening, has_few_rows=False)
    mixture = whitening.to_working_coordinates(in_data)
    em = em_settings(fit.settings, summary)
    A, d = mixture.inverse_roots, mixture.n_features
    moments = np.eye(d + 1) * statistics.counts[:, None, None]
    moments[:, :d, :d] -= A @ em.rounding @ A.mT * statistics.weights[:, None, None]
    moments[:, d, d] = statistics.weights
    statistics = replace(statistics, moments=moments)
    state = state._replace(mixture=mixture, statistics=statistics, null_variances=1.0)
    return Fit(fit.settings, summary, em, state)


def _find_new_spike(fit: Fit, chunk: TrainingRows) -> Spike | None:
    """Look for a spike in the chunk.

    The search runs on every chunk, so it uses a small sample. A few rows from the
    fitted model are added, so that there is a scale even if all the chunk's are equal.
    """
    simulated = fit.mixture.sample(64, np.random.RandomState(0))
    sample = chunk.sample(4096, np.random.default_rng(0))
    both = TrainingRows.joined([sample, TrainingRows(simulated, None, None)])
    # The simulated rows hide the steps, which decide what counts as a spike.
    is_continuous = not fit.summary.steps.all()
    columns = describe_columns(both.X, both.weights)
    return fit_spike(both, columns, fit.settings.assume_centered, is_continuous)


def _check_null_space(fit: Fit, rows: TrainingRows) -> None:
    """Refuse rows that vary along an axis for which no statistics were kept."""
    origin, null_space = fit.summary.whitening.origin, fit.summary.whitening.null_space
    if len(null_space) and rows.sum(
        lambda X, w: w @ (squared_norms(standardize(X, origin, null_space)) > 1)
    ):
        raise ValueError(
            "These rows vary in a direction in which the earlier ones were constant. "
            "Shuffle the rows, or begin with a chunk in which every column varies."
        )


def statistics_at(new: Mixture, state: FitState, em: EMSettings) -> Statistics:
    """Approximate the statistics that the rows of ``state`` have under a new mixture.

    The moments transform exactly, unless some EM weights were capped. The radii can't
    be recomputed, so all are scaled by the factor by which their weighted mean changes.
    The moments are then rescaled to agree with the new EM weights there.
    """
    old, statistics = state.mixture, cast(Statistics, state.statistics)
    n, d = old.locations.shape
    change = np.tile(np.eye(d + 1), (n, 1, 1))
    change[:, :d, :d] = new.inverse_roots @ old.roots
    change[:, :d, d] = np.vecdot(new.affine, np.c_[old.locations, np.ones(n)][:, None])
    moments = change @ statistics.moments @ change.mT
    if not statistics.radii.bins:
        return replace(statistics, moments=moments)

    def sums_of_r2(moments: Array, A: Array) -> Array:
        rounding = np.einsum("kij,kij->k", A @ em.rounding, A) * statistics.weights
        return moments[:, :d, :d].trace(axis1=1, axis2=2) + rounding + 1e-100

    sums = sums_of_r2(moments, new.inverse_roots)
    shifts = np.log(sums / sums_of_r2(statistics.moments, old.inverse_roots))
    radial, reweighted = em.learner.radial(new.priors), np.zeros(n)
    for log_r2, counts, rank in statistics.radii.sharpened:
        r2 = np.exp(log_r2 + shifts[:, None])
        # Each missing dimension adds 1 to the expectation of r2 / z**2.
        reweighted += np.vecdot(counts, r2 * radial(r2, rank)[1] + (d - rank))
    factors, radii = reweighted.clip(0) / sums, statistics.radii.shifted(shifts)
    weights, moments = statistics.weights * factors, moments * factors[:, None, None]
    return replace(statistics, weights=weights, moments=moments, radii=radii)
