"""The prior with learned weights on a grid of multipliers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from ..._typing import Array
from ..radial import gaussian_spread, log_gaussian, normalized_exp
from ..radii import Radii
from .base import Prior, PriorFit
from .simplex import mixing_weights

_WIDEST_BUMP = 3.0
# Above Akaike's 1, since weights that are pressed to zero count for too little.
_NATS_PER_DOF = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class NonparametricPrior(Prior):
    """Weights on a grid of ``log z**2``.

    A learned grid is even, and reaches far beyond the data. Its weights are a sum of
    Gaussian bumps, as wide as a penalized likelihood allows, so that small samples
    don't overfit. Three pseudo-rows are spread over the grid, which give a Cauchy
    tail beyond the largest training row.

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
        d, log_scale = radii.n_features, radii.log_scale()
        step = min(0.7 * gaussian_spread(d), 0.5)
        widest = 2 ** int(np.log2(_WIDEST_BUMP / step))
        if is_warm := isinstance(fitted, LearnedPrior):  # keep its bumps in place
            log_scale = widest * step * np.trunc(log_scale / (widest * step))
        log_r2 = radii.log_r2 - log_scale
        low, high = radii.extreme_scales() - log_scale
        low, high = min(low, 0), max(high, 0)
        places = _grid(low, high, step)
        log_z2 = step * places
        likelihoods = normalized_exp(log_gaussian(log_r2[:, None], log_z2, d))[1]
        weights = _pseudo_rows(log_z2, low, high)
        if is_warm:
            weights = np.interp(log_z2 + log_scale, fitted.log_z2, fitted.weights, 0, 0)

        # Narrow the bumps for as long as that is worth the degrees of freedom.
        width, best = fitted.width if is_warm else widest, -np.inf
        while True:
            centers, bumps = _bumps(places, width)
            pseudo = _pseudo_rows(step * centers, low, high)
            start = np.dot(weights, bumps) + pseudo / radii.counts.sum()
            found = mixing_weights(
                np.dot(likelihoods, bumps),
                radii.counts,
                pseudo,
                start / start.sum(),
                tol,
            )
            score = found.log_likelihood - _NATS_PER_DOF * found.dof
            if score <= best:
                break
            best, weights = score, np.dot(bumps, found.values)
            # The weights' sum is fixed, and the scatter has already counted the scale.
            prior = LearnedPrior(log_z2, weights, width, max(found.dof - 2, 0))
            if not width:
                break
            width //= 2
        return PriorFit(prior, log_scale)

    def n_parameters(self, fitted: Any) -> float:
        return fitted.dof if self.open_fields() else 0

    def coordinates(self, fitted: Any) -> Array:
        return np.log(fitted.weights) if self.open_fields() else np.zeros(0)

    def limits(self, fitted: Any) -> Array:
        return self.coordinates(fitted) + np.array([[-20], [20]])

    def moved(self, fitted: Any, coordinates: Array) -> Prior:
        if not self.open_fields():
            return self
        return replace(fitted, weights=softmax(coordinates))

    def gradient(self, fitted: Any, terms: Sequence[Radii]) -> Array:
        if not self.open_fields():
            return np.zeros(0)
        counts = np.sum([each.counts @ _posterior(fitted, each) for each in terms], 0)
        return counts - counts.sum() * fitted.weights


@dataclass(frozen=True, eq=False, repr=False)
class LearnedPrior(NonparametricPrior):
    """Weights that are a sum of bumps, each ``width`` steps of the grid wide."""

    width: int = 0
    dof: float = 0.0


def _bumps(places: Array, width: int) -> tuple[Array, Array]:
    """Return centres ``width`` apart, and a column with a Gaussian around each."""
    if not width:
        return places, np.eye(len(places))
    centers = places[places % width == 0]
    distances = np.subtract.outer(places, centers) / width
    bumps = np.exp(-np.minimum(distances**2 / 2, 100))
    return centers, bumps / bumps.sum(axis=0)


def _grid(low: float, high: float, step: float) -> Array:
    """Values of ``log z**2 / step``, from below the rows' own to far above."""
    start, stop = min(low - 6, -10), min(30 + high + min(high, 30), 700)
    return np.arange(np.floor(start / step), np.ceil(stop / step))


def _pseudo_rows(log_z2: Array, low: float, high: float) -> Array:
    """One near the median, one evenly over the rows' range, and one at its top."""
    near = -np.logaddexp(-log_z2, log_z2 / 2)
    even = -np.logaddexp(0, np.maximum(low - log_z2, log_z2 - high) / 2)
    far = -np.logaddexp(high - log_z2, (log_z2 - high) / 2)
    return softmax([near, even, far], axis=1).sum(axis=0)


def _posterior(prior: NonparametricPrior, radii: Radii) -> Array:
    logs = log_gaussian(radii.log_r2[:, None], prior.log_z2, radii.n_features)
    terms = normalized_exp(logs + np.log(prior.weights))[1]
    return terms / terms.sum(axis=1, keepdims=True)
