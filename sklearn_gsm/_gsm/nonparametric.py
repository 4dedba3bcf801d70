"""The prior with learned weights on a grid of multipliers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._typing import Array
from .priors import Prior, PriorFit
from .radial import Radial, log_gaussian, mix, normalized_exp
from .radii import Radii, gaussian_spread

_PSEUDO_ROWS = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class NonparametricPrior(Prior):
    """Learned weights on an even grid of ``log z**2``.

    The grid reaches far beyond the data, and three pseudo-rows are spread over it as
    ``1 / (z**-2 + z)``. They keep small samples from overfitting, and give a Cauchy
    tail beyond the largest training row.

    Attributes
    ----------
    log_z2, weights : ndarray of shape (n_multipliers,)
        The grid and its probabilities, in the ``prior_`` of a fitted model.
    """

    log_z2: Any = None
    weights: Any = None
    table_step: ClassVar[float] = 1 / 128

    def __repr__(self) -> str:
        size = "" if self.log_z2 is None else f"<{len(self.log_z2)} multipliers>"
        return f"NonparametricPrior({size})"

    def radial(self, log_r2: Array, d: int) -> Radial:
        return mix(log_r2, self.log_z2, np.log(self.weights), d)

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        return np.exp(rng.choice(self.log_z2, n, p=self.weights))

    def fit(self, radii: Radii, start: Any = None) -> PriorFit:
        log_scale = radii.log_scale() if start is None else 0.0
        log_r2, d = radii.log_r2 - log_scale, radii.n_features
        log_z2 = _grid(log_r2, d) if start is None else start.log_z2
        spread = np.exp(-np.logaddexp(-log_z2, log_z2 / 2))
        spread /= spread.sum()
        pseudo = spread * _PSEUDO_ROWS / radii.n_rows

        peak, likelihoods = normalized_exp(log_gaussian(log_r2[:, None], log_z2, d))
        weights, objective = _mixing_weights(
            likelihoods,
            radii.shares,
            pseudo,
            spread if start is None else start.weights,
        )
        objective += radii.shares @ peak - d / 2 * log_scale
        return PriorFit(NonparametricPrior(log_z2, weights), log_scale, objective)


def _grid(log_r2: Array, d: int) -> Array:
    """Multipliers, 1 among them, closer together than a Gaussian's radii spread."""
    step = min(0.7 * gaussian_spread(d), 0.5)
    smallest, largest = log_r2[[0, -1]] - np.log(d)
    low, high = min(smallest - 2, -10), 30 + max(largest, 0) + np.clip(largest, 0, 30)
    return step * np.arange(np.floor(low / step), np.ceil(min(high, 700) / step))


def _mixing_weights(
    likelihoods: Array, shares: Array, pseudo: Array, weights: Array
) -> tuple[Array, float]:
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
        if value - previous < 3e-7:
            break
    return weights, value
