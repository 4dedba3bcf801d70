"""The choice between linear coordinates and normal scores, on held-out rows."""

from typing import NamedTuple

import numpy as np

from ..._utils.types import Array
from ..ensemble import N_FOLDS, Ensembles
from ..table import Table
from .coordinates import (
    Coordinates,
    linear_coordinates,
    normal_scores,
    with_drawn_target,
)
from .validation import RegressionValidation

# A row counts for at most this many nats, so no few wild rows decide.
_MAX_GAIN = 5
# This many rows are enough for the choice.
_MAX_TRIAL_ROWS = 3000
# A target that spans more scales than this has gross errors. They would swamp the means
# of normal scores, which average to the target's own mean.
_MAX_SPREAD = 1e6
# A bias of under this many of the target's standard deviations is of no account.
_NEGLIGIBLE_BIAS = 0.02


def choose_coordinates(
    X: Array, weights: Array, size: int | None, seed: int, n_jobs: int | None
) -> Coordinates:
    """Fit a small ensemble in each system, and take the one that predicts better.

    A Student's location isn't the mean of skewed noise. So linear coordinates also lose
    if their predictions are biased, or if remote features throw them far out of range.
    """
    linear = linear_coordinates(X, weights)
    spread = np.ptp(linear.table.X[:, -1])
    if len(X) < N_FOLDS or not 0 < spread < _MAX_SPREAD:
        return linear
    scores = normal_scores(X, weights, seed)
    rows = np.sort(np.random.default_rng(seed).permutation(len(X))[:_MAX_TRIAL_ROWS])
    of_linear, of_scores = (
        _try(system.subset(rows), size, seed, n_jobs) for system in (linear, scores)
    )
    held_out, residuals = of_linear.rows, of_linear.residuals
    gains = of_scores.log_densities - of_linear.log_densities
    gain = held_out.weights @ gains.clip(-_MAX_GAIN, _MAX_GAIN)
    is_wild = np.ptp(held_out.X[:, -1] - residuals) > 2 * spread
    if gain > 0 or is_wild or _is_biased(residuals, held_out):
        return with_drawn_target(scores, X[:, -1], of_scores.size, seed)
    return linear


class _Trial(NamedTuple):
    """The best size, and the held-out rows. Densities are in the target's units."""

    size: int
    rows: Table
    log_densities: Array
    residuals: Array


def _try(
    system: Coordinates, size: int | None, seed: int, n_jobs: int | None
) -> _Trial:
    ensembles = Ensembles(system.table, N_FOLDS, seed, n_jobs, verbose=False)
    validation = RegressionValidation(ensembles)
    members, calibration = ensembles.search(size, validation.evaluate)
    of_latent, residuals = validation.judge(members, calibration)
    held_out, size = system.subset(ensembles.validation_rows), len(members[0].weights)
    return _Trial(size, held_out.table, of_latent + held_out.log_jacobians, residuals)


def _is_biased(residuals: Array, rows: Table) -> bool:
    """Tell whether the mean residual is both significant and large enough to matter."""
    total = abs(rows.weights @ residuals)
    spread = np.sqrt(np.cov(rows.X[:, -1], aweights=rows.weights, ddof=0))
    is_significant = total > 2 * np.linalg.norm(rows.weights * residuals)
    matters = total > _NEGLIGIBLE_BIAS * spread * rows.weights.sum()
    return bool(is_significant and matters)
