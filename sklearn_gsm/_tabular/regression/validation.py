"""How well a regressor's ensemble predicts the rows that its members left out."""

from functools import partial

import numpy as np

from ..._utils.types import Array
from ..ensemble import Ensembles
from ..student_mixture import StudentMixture
from ..table import hide_values
from .calibration import MAX_TERMS, Calibration, forecast

# To calibrate for missing features, each row hides a random proportion up to this.
_MAX_HIDDEN = 0.5


class RegressionValidation:
    """The held-out rows of a regression, on which ensembles are calibrated.

    A target that has a step gets uniform noise of that width. Otherwise a density could
    raise its likelihood without limit, by narrow peaks at the recorded values.
    """

    def __init__(self, ensembles: Ensembles) -> None:
        self._ensembles, self._rng = ensembles, np.random.default_rng(ensembles.seed)
        rows = ensembles.table.subset(ensembles.validation_rows)
        noise = rows.resolutions[-1] * self._rng.uniform(-0.5, 0.5, len(rows.X))
        self._X, self._y = rows.X[:, :-1], rows.X[:, -1] + noise
        self._weights = rows.weights

    def evaluate(self, members: list[StudentMixture]) -> tuple[float, Calibration]:
        """Return the loss of the calibrated ensemble, and its calibration."""
        calibration, loss = self._calibrate(members, self._X, self._weights)
        return loss, calibration

    def judge(
        self, members: list[StudentMixture], calibration: Calibration
    ) -> tuple[Array, Array]:
        """Return the log-density and the residual of each held-out row."""
        return calibration.judge(self._forecasts(members, self._X), self._y)

    def by_completeness(
        self, members: list[StudentMixture], of_all: Calibration
    ) -> tuple[Calibration, Calibration]:
        """Return one calibration for complete rows, and one for all other rows.

        Given all the features, components may disagree only by estimation error. Given
        some, their disagreement is real, and must be kept. ``of_all`` is the result of
        ``evaluate``. Complete rows hide some features, to stand for incomplete ones.
        """
        is_complete, of_complete = ~np.isnan(self._X).any(axis=1), of_all
        if not is_complete.all():
            weights = self._weights * is_complete
            of_complete, _ = self._calibrate(members, self._X, weights)
        rates = self._rng.uniform(0, _MAX_HIDDEN, (len(self._X), 1))
        X = np.where(
            np.reshape(is_complete, (-1, 1)),
            hide_values(self._X, rates, self._rng),
            self._X,
        )
        return of_complete, self._calibrate(members, X, self._weights)[0]

    def _calibrate(
        self, members: list[StudentMixture], X: Array, weights: Array
    ) -> tuple[Calibration, float]:
        if not weights.any():
            return Calibration(), 0.0
        return Calibration.fit(
            self._forecasts(members, X), self._y, weights, len(members)
        )

    def _forecasts(self, members: list[StudentMixture], X: Array) -> Array:
        n_terms = min(max(len(member.weights) for member in members), MAX_TERMS)
        rows = np.c_[X, np.full(len(X), np.nan)]
        predict = partial(forecast, n_terms=n_terms)
        return self._ensembles.predict_held_out(members, predict, rows)
