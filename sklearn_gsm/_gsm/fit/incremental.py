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

from ..._stats.spike import Spike
from ..._utils.types import Array
from ..model.mixture import Mixture
from .em import EMSettings, EStep, FitState, MStep, Statistics
from .preprocessing import describe_sample, fit_spike, sums_of_squares_about
from .rows import SAMPLE_ROWS, TrainingRows
from .stages import Fit, em_settings
from .whitening import Whitening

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
    return replace(rows, X=X, sample_weight=np.bincount(inverse.ravel(), rows.weights))


def add_chunk(fit: Fit, chunk: TrainingRows) -> Fit:
    """Return the fit to the earlier rows and this chunk together.

    Its statistics are approximate. Its ``objective`` and ``converged`` aren't updated.
    """
    if not chunk.total_weight:
        return fit
    if fit.summary.has_few_rows or fit.em.whitening.n_unspanned:
        fit = _with_moments(fit)
    summary, past, em = fit.summary, fit.state, fit.em
    n_seen = summary.n_rows / (1 - summary.spike.weight if summary.spike else 1)
    rows = chunk.without(spike := summary.spike or _find_new_spike(fit, chunk))
    squares = summary.squares + sums_of_squares_about(rows, summary.center)
    counts = n_seen + chunk.total_weight, summary.n_rows + rows.total_weight
    summary = replace(summary, spike=spike).recounted(*counts, squares)
    is_off_plane = em.whitening.is_off_plane
    if len(em.whitening.null_space) and rows.sum(lambda X, w: w @ is_off_plane(X)):
        raise ValueError(
            "These rows vary in a direction in which the earlier ones were constant. "
            "Shuffle the rows, or begin with a chunk in which every column varies."
        )
    if not (rows.total_weight and past.statistics):
        return replace(fit, summary=summary)

    n_iter = 1 + int(_MAX_EXTRA_ITERATIONS * rows.total_weight / summary.n_rows)
    mixture, inner_r2 = past.mixture, past.statistics.radii.inner_r2()
    for _ in range(n_iter):
        of_chunk = EStep(mixture, em, inner_r2)(rows)
        statistics = cast(Statistics, moved(past, mixture, em).statistics) + of_chunk
        state = past._replace(mixture=mixture, statistics=statistics, n_iter=n_iter)
        mixture = MStep(mixture, statistics, em).take()
    return replace(fit, summary=summary, state=moved(state, mixture, em))


def moved(state: FitState, new: Mixture, em: EMSettings) -> FitState:
    """Return the state at a new mixture, with about the statistics that it has there.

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
        statistics = replace(statistics, moments=moments)
        return state._replace(mixture=new, statistics=statistics)

    def sums_of_r2(moments: Array, A: Array) -> Array:
        rounding = np.einsum("kij,kij->k", A @ em.rounding, A) * statistics.weights
        return moments[:, :d, :d].trace(axis1=1, axis2=2) + rounding + 1e-100

    sums = sums_of_r2(moments, new.inverse_roots)
    shifts = np.log(sums / sums_of_r2(statistics.moments, old.inverse_roots))
    radial, reweighted = em.learner.radial(new.priors), np.zeros(n)
    for log_r2, counts, rank in statistics.radii.sharpened:
        r2 = np.exp(log_r2 + shifts[:, None])
        # Each missing dimension adds 1 to the expectation of r2 / z**2.
        reweighted += np.vecdot(counts, r2 * radial(r2, rank, None)[1] + (d - rank))
    factors, radii = reweighted.clip(0) / sums, statistics.radii.shifted(shifts)
    weights, moments = statistics.weights * factors, moments * factors[:, None, None]
    statistics = replace(statistics, weights=weights, moments=moments, radii=radii)
    return state._replace(mixture=new, statistics=statistics)


def _with_moments(fit: Fit) -> Fit:
    """Give a fit to few rows the statistics whose M-step would be that very fit.

    Later rows are then pooled with the shrunken scatters, along all the axes.
    """
    state, whitening = fit.state, fit.em.whitening
    in_data = whitening.to_data_coordinates(state.mixture, state.null_variances)
    if whitening.n_unspanned:
        matrix = np.vstack([whitening.matrix, whitening.null_space])
        whitening = Whitening(whitening.origin, whitening.scale, matrix, matrix[:0])
    summary = replace(fit.summary, whitening=whitening, has_few_rows=False)
    mixture = whitening.to_working_coordinates(in_data)
    em = em_settings(fit.settings, summary)
    statistics = cast(Statistics, state.statistics)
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
    simulated = TrainingRows(fit.mixture.sample(64, np.random.RandomState(0)))
    both = TrainingRows.joined(chunk.sample(4096, np.random.default_rng(0)), simulated)
    # The simulated rows hide the steps, which decide what counts as a spike.
    steps = fit.summary.steps
    return fit_spike(both, describe_sample(both), steps, fit.settings.assume_centered)
