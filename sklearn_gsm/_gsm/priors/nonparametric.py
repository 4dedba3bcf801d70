"""The prior with learned weights on a grid of multipliers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from ..._typing import Array
from ..radial import gaussian_spread, log_gaussian, normalized_exp
from ..radii import Radii
from .base import Prior, PriorFit

_PSEUDO_ROWS = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class NonparametricPrior(Prior):
    """Weights on a grid of ``log z**2``.

    A learned grid is even, and reaches far beyond the data. Three pseudo-rows are
    spread over it as ``1 / (z**-2 + z)``. They keep small samples from overfitting,
    and give a Cauchy tail beyond the largest training row.

    Parameters
    ----------
    log_z2, weights : array-like of shape (n_multipliers,), optional
        The grid, in increasing order, and its positive weights. Learned if None.
    """

    log_z2: Any = None
    weights: Any = None
    table_step: ClassVar[float] = 1 / 128

    def __post_init__(self) -> None:
        if self.log_z2 is None and self.weights is None:
            return
        grid, weights = np.array(self.log_z2, float), np.array(self.weights, float)
        is_paired = grid.ndim == 1 and grid.shape == weights.shape
        if not (is_paired and (np.diff(grid) > 0).all() and (weights > 0).all()):
            raise ValueError(
                "log_z2 must increase, and weights must hold a positive number for "
                "each of its values."
            )
        object.__setattr__(self, "log_z2", grid)
        object.__setattr__(self, "weights", weights / weights.sum())

    def __repr__(self) -> str:
        size = "" if self.log_z2 is None else f"<{len(self.log_z2)} multipliers>"
        return f"NonparametricPrior({size})"

    def nodes(self, d: int) -> tuple[Array, Array]:
        return self.log_z2, np.log(self.weights)

    def fit(self, radii: Radii, fitted: Any, tol: float) -> PriorFit:
        if not self.open_fields():
            return super().fit(radii, self, tol)
        d, n_rows = radii.n_features, radii.counts.sum()
        step, log_scale = min(0.7 * gaussian_spread(d), 0.5), radii.log_scale()
        if fitted is not None:  # whole steps keep its weights on the grid
            log_scale = step * np.trunc(log_scale / step)
        log_r2 = radii.log_r2 - log_scale
        log_z2 = _grid(log_r2, d, step)
        weights = spread = _spread(log_z2)
        pseudo = spread * _PSEUDO_ROWS / n_rows
        if fitted is not None:
            weights = np.interp(log_z2 + log_scale, fitted.log_z2, fitted.weights, 0, 0)
            weights = np.maximum(weights, pseudo / (1 + pseudo.sum()))

        likelihoods = normalized_exp(log_gaussian(log_r2[:, None], log_z2, d))[1]
        weights = _mixing_weights(
            likelihoods, radii.counts / n_rows, pseudo, weights / weights.sum(), tol
        )
        return PriorFit(NonparametricPrior(log_z2, weights), log_scale)

    def n_parameters(self, fitted: Any, radii: Radii) -> float:
        """Count the directions in which the rows know more than the pseudo-rows."""
        if not self.open_fields():
            return 0
        pseudo = _PSEUDO_ROWS * _spread(fitted.log_z2)
        scores = _posterior(fitted, radii) * np.sqrt(radii.counts[:, None] / pseudo)
        information = np.linalg.svd(scores, compute_uv=False) ** 2
        # The weights' sum is fixed, and the scatter has already counted the scale.
        return max(float(np.sum(information / (1 + information))) - 2, 0)

    def coordinates(self, fitted: Any) -> Array:
        return np.log(fitted.weights) if self.open_fields() else np.zeros(0)

    def limits(self, fitted: Any) -> Array:
        return self.coordinates(fitted) + np.array([[-20], [20]])

    def moved(self, fitted: Any, coordinates: Array) -> Prior:
        if not self.open_fields():
            return self
        return NonparametricPrior(fitted.log_z2, softmax(coordinates))

    def gradient(self, fitted: Any, terms: Sequence[Radii]) -> Array:
        if not self.open_fields():
            return np.zeros(0)
        counts = np.sum([each.counts @ _posterior(fitted, each) for each in terms], 0)
        return counts - counts.sum() * fitted.weights


def _grid(log_r2: Array, d: int, step: float) -> Array:
    """Multipliers, 1 among them, from below the radii to far above."""
    smallest, largest = log_r2[[0, -1]] - np.log(d)
    low, high = min(smallest - 2, -10), 30 + max(largest, 0) + np.clip(largest, 0, 30)
    return step * np.arange(np.floor(low / step), np.ceil(min(high, 700) / step))


def _spread(log_z2: Array) -> Array:
    spread = np.exp(-np.logaddexp(-log_z2, log_z2 / 2))
    return spread / spread.sum()


def _posterior(prior: NonparametricPrior, radii: Radii) -> Array:
    logs = log_gaussian(radii.log_r2[:, None], prior.log_z2, radii.n_features)
    terms = normalized_exp(logs + np.log(prior.weights))[1]
    return terms / terms.sum(axis=1, keepdims=True)


def _mixing_weights(
    likelihoods: Array, shares: Array, pseudo: Array, weights: Array, tol: float
) -> Array:
    """Maximize ``shares @ log(likelihoods @ w) + pseudo @ log(w)`` by EM.

    Each round extrapolates two steps in the logarithms of the weights, as in SQUAREM
    (Varadhan and Roland, 2008), and keeps the result only if it is better.
    """

    def step(w: Array) -> Array:
        counts = w * ((shares / (likelihoods @ w)) @ likelihoods) + pseudo
        return counts / counts.sum()

    def objective(w: Array) -> float:
        return float(shares @ np.log(likelihoods @ w) + pseudo @ np.log(w))

    value = objective(weights)
    for _ in range(100):
        once = step(weights)
        twice = step(once)
        change, bend = np.log(once / weights), np.log(twice * weights / once**2)
        length = np.sqrt(twice @ change**2 / (twice @ bend**2 + 1e-24))
        leap = np.exp(np.clip(2 * length * change + length**2 * bend, -3, 3))
        previous = value
        candidates = (twice, step(weights * leap))
        weights, value = max(
            ((w, objective(w)) for w in candidates), key=lambda c: c[1]
        )
        if value - previous <= tol:
            break
    return weights
