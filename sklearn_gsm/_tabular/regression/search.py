"""The choice of a regressor's coordinates, size and calibration, on held-out rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._stats.columns import describe_columns
from ..._utils.types import Array
from ..mixtures.ensemble import Ensembles
from ..table import Table, hide_values
from .calibration import MAX_TERMS, Calibration, forecast
from .target import System, linear_system, normal_scores, with_drawn_target

# To calibrate for missing features, each row hides a random proportion up to this.
_MAX_HIDDEN = 0.5
# A row counts for at most this many nats, so no few wild rows choose the coordinates.
_MAX_GAIN = 5
# A target that spans more scales than this has gross errors. They would swamp the means
# of normal scores, which average to the target's own mean.
_MAX_SPREAD = 1e6
# A bias of under this many of the target's standard deviations is of no account.
_NEGLIGIBLE_BIAS = 0.02


class Validation:
    """The held-out rows of a regression, on which ensembles are calibrated.

    A target that has a step gets uniform noise of that width. Otherwise a density could
    raise its likelihood without limit, by narrow peaks at the recorded values.
    """

    def __init__(self, system: System, ensembles: Ensembles) -> None:
        self.system, self.ensembles = system, ensembles
        self.rows = rows = ensembles.table.subset(ensembles.held_out)
        self._rng = np.random.default_rng(ensembles.seed)
        noise = rows.resolutions[-1] * self._rng.uniform(-0.5, 0.5, len(rows.X))
        self._X, self._y = rows.X[:, :-1], rows.X[:, -1] + noise
        self._fits: dict[int, tuple[Calibration, float]] = {}

    def loss(self, size: int) -> float:
        """Return the loss of the calibrated ensemble of this size."""
        return self._fit(size)[1]

    def judge(self, size: int) -> tuple[Array, Array]:
        """Return each row's log-density in the target's own units, and its residual."""
        calibration, _ = self._fit(size)
        scores, residuals = calibration.judge(self._forecasts(size, self._X), self._y)
        return scores + self.system.log_jacobians[self.ensembles.held_out], residuals

    def calibrations(self, size: int) -> tuple[Calibration, Calibration]:
        """Return one calibration for complete rows, and one for all other rows.

        Given all the features, components may disagree only by estimation error. Given
        some, their disagreement is real, and must be kept. Complete rows hide some
        features, to stand for incomplete ones.
        """
        is_complete, weights = ~np.isnan(self._X).any(axis=1), self.rows.weights
        if is_complete.all():
            of_complete, _ = self._fit(size)
        else:
            of_complete, _ = self._calibrate(size, self._X, weights * is_complete)
        rates = self._rng.uniform(0, _MAX_HIDDEN, (len(self._X), 1))
        holes = hide_values(self._X, rates, self._rng)
        X = np.where(np.reshape(is_complete, (-1, 1)), holes, self._X)
        return of_complete, self._calibrate(size, X, weights)[0]

    def _fit(self, size: int) -> tuple[Calibration, float]:
        if size not in self._fits:
            self._fits[size] = self._calibrate(size, self._X, self.rows.weights)
        return self._fits[size]

    def _calibrate(
        self, size: int, X: Array, weights: Array
    ) -> tuple[Calibration, float]:
        if not weights.any():
            return Calibration(), 0.0
        forecasts = self._forecasts(size, X)
        return Calibration.fit(forecasts, self._y, weights, self.ensembles.n_members)

    def _forecasts(self, size: int, X: Array) -> Array:
        predict = partial(forecast, n_terms=min(size, MAX_TERMS))
        rows = np.c_[X, np.full(len(X), np.nan)]
        return self.ensembles.predict_held_out(size, predict, rows)


def choose_coordinates(
    X: Array,
    weights: Array,
    size: int | None,
    ensembles_of: Callable[[Table], Ensembles],
) -> Validation:
    """Try an ensemble in each system of coordinates, and keep the one that does better.

    A Student's location isn't the mean of skewed noise. So linear coordinates also lose
    if their predictions are biased, or if remote features throw them far out of range.
    """

    def validation_of(system: System) -> Validation:
        return Validation(system, ensembles_of(system.table))

    columns = describe_columns(X, weights)
    linear = validation_of(linear_system(X, weights, columns))
    spread = np.ptp(linear.system.table.X[:, -1])
    if not len(linear.rows.X) or not 0 < spread < _MAX_SPREAD:
        return linear
    seed, largest = linear.ensembles.seed, size or linear.ensembles.sizes[0]
    scores = validation_of(normal_scores(X, weights, columns, linear.system, seed))
    gains = scores.judge(largest)[0] - linear.judge(largest)[0]
    if linear.rows.weights @ gains.clip(-_MAX_GAIN, _MAX_GAIN) <= 0:
        _, residuals = linear.judge(size or linear.ensembles.best_size(linear.loss))
        is_wild = np.ptp(linear.rows.X[:, -1] - residuals) > 2 * spread
        if not is_wild and not _is_biased(residuals, linear.rows):
            return linear
    drawn = with_drawn_target(scores.system, X[:, -1], largest, seed)
    return scores if drawn is scores.system else validation_of(drawn)


def _is_biased(residuals: Array, rows: Table) -> bool:
    """Tell whether the mean residual is both significant and large enough to matter."""
    total = abs(rows.weights @ residuals)
    spread = np.sqrt(np.cov(rows.X[:, -1], aweights=rows.weights, ddof=0))
    is_significant = total > 2 * np.linalg.norm(rows.weights * residuals)
    matters = total > _NEGLIGIBLE_BIAS * spread * rows.weights.sum()
    return bool(is_significant and matters)
