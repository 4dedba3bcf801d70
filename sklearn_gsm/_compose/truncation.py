"""The density of the transformed rows, as a proper distribution of the input.

A Box-Cox transform with a positive exponent has a least output, and so does a square
root. A density that is fitted to that output puts some mass beyond the bound, where no
row can go. Sampling rejects the draws that land there, and the density is divided by
the mass that remains, so that scores and samples describe the same distribution.

The exponential of a Student variable has no moments, however many degrees of freedom
it has. A heavy-tailed density behind a logarithm therefore gives draws such as 1e50,
although it fits the transformed rows well. So does any density that reaches the pole in
the inverse of a negative power. The data are no evidence for such tails. So if a
column would have no fourth moment, the density is tapered: a draw beyond the data is
accepted with a probability that falls as the fourth power of its distance.
"""

from collections.abc import Callable, Iterable
from math import ceil
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._utils.estimators import innermost, sample_from
from .._utils.parallel import fill_blocks
from .._utils.types import Array
from .._utils.validation import draw_seed
from .fitting import Bijection
from .maps import Linear, Scaling

# These many draws give a lost mass of 5% with a standard error of 0.001.
_N_DRAWS = 50_000
# A smaller loss changes scores by under 0.001 nats, which is less than the error in a
# large one. It is ignored, and the scores then have no Monte Carlo error at all.
_NEGLIGIBLE_MASS = 1e-3
# With less mass than this in the range, the density can't be one of the steps' output.
_LEAST_MASS = 0.01
# The p-values of the accepted draws are summarized by their quantiles at these levels.
_LEVELS = np.linspace(0, 1, 501)
# The taper is 1 up to this fraction of a column's range beyond its ends, which new rows
# seldom pass. It then falls with this power of the distance.
_MARGIN, _POWER = 0.25, 4
# A tail is measured this many ranges from the data, and at the square of that.
_FAR = 1e10


def can_sample(density: BaseEstimator, steps: Iterable[BaseEstimator]) -> bool:
    """Tell whether the density can draw rows, and the steps can map them back."""
    return hasattr(innermost(density), "sample") and all(
        hasattr(step, "inverse_transform") or not hasattr(step, "log_det_jacobian")
        for step in steps
    )


class TruncatedDensity:
    """A bijection and a fitted density of its output, truncated and perhaps tapered.

    ``X`` has the training rows. ``extent`` has their least and greatest values if the
    density is tapered, and is otherwise None. ``mass`` is the share of draws that are
    accepted, which is estimated with a fixed seed.
    """

    def __init__(self, bijection: Bijection, density: BaseEstimator, X: Array) -> None:
        self.bijection, self.density, self.mass = bijection, density, 1.0
        self.extent: Array | None = None
        self.p_value_quantiles = _LEVELS
        if all(isinstance(stage.map, Scaling | Linear) for stage in bijection.stages):
            return
        if not can_sample(density, [stage.step for stage in bijection.stages]):
            return
        rng = np.random.RandomState(0)
        try:
            draws = self._draw(_N_DRAWS, rng)
        except NotImplementedError:  # KernelDensity can sample only some kernels.
            return
        if not isinstance(density, FrozenEstimator) and self._has_heavy_tail(X):
            self.extent = np.array([np.nanmin(X, axis=0), np.nanmax(X, axis=0)])
        is_rejected = self._rejects(bijection.inverse(draws), rng)
        is_accepted = ~is_rejected.any(axis=1)
        if (mass := float(is_accepted.mean())) < _LEAST_MASS:
            raise ValueError(
                f"Only {mass:.2%} of the density's mass is within the range of the "
                "transformer. Use a density that is fitted to the transformer's output."
            )
        if mass > 1 - _NEGLIGIBLE_MASS:
            return
        self.mass = mass
        self.rejections = np.unique(
            is_rejected[~is_accepted], axis=0, return_counts=True
        )
        if hasattr(innermost(density), "tail_probability"):
            accepted = bijection.header.attach(draws[is_accepted])
            p_values = innermost(density).tail_probability(accepted)
            self.p_value_quantiles = np.r_[0, np.quantile(p_values, _LEVELS[1:-1]), 1]

    def call(
        self, method: str, X: Array, outside: Callable[[], ArrayLike]
    ) -> tuple[Array, Array]:
        """Call the density's method on the rows' images; return the log-Jacobians too.

        A row that is outside the domain gets the result ``outside()``.
        """
        Y, log_jacobian = self.bijection.forward(X)
        function = getattr(innermost(self.density), method)
        if (is_inside := np.isfinite(log_jacobian)).all():
            return function(self.bijection.header.attach(Y)), log_jacobian
        result = np.repeat([outside()], len(X), axis=0)
        if is_inside.any():
            result[is_inside] = function(self.bijection.header.attach(Y[is_inside]))
        return result, log_jacobian

    def log_density(self, X: Array) -> Array:
        """Return the log-density of each row's observed values."""
        scores, log_jacobian = self.call("score_samples", X, lambda: -np.inf)
        scores = scores + log_jacobian
        if self.extent is not None:
            scores += self._log_taper(X).sum(axis=1)
        if self.mass < 1:
            scores -= np.log(fill_blocks(np.empty(len(X)), self._observed_mass, X))
        return scores

    def tail_probability(self, X: Array) -> Array:
        """Return the density's p-values, made uniform on the accepted draws."""
        p_values, _ = self.call("tail_probability", X, lambda: 0.0)
        return np.interp(p_values, self.p_value_quantiles, _LEVELS)

    def sample(self, n_samples: int, rng: np.random.RandomState) -> Array:
        """Draw rows until so many have been accepted."""
        parts, n_needed = [], n_samples
        while n_needed:
            X = self.bijection.inverse(self._draw(ceil(n_needed / self.mass), rng))
            parts.append(X[~self._rejects(X, rng).any(axis=1)][:n_needed])
            n_needed -= len(parts[-1])
        return np.concatenate(parts)

    def _draw(self, n_samples: int, rng: np.random.RandomState) -> Array:
        """Draw transformed rows, with new random numbers each time."""
        return sample_from(innermost(self.density), n_samples, draw_seed(rng))

    def _rejects(self, X: Array, rng: np.random.RandomState) -> Array:
        """Mark the drawn values that the range or the taper rejects."""
        if self.extent is None:
            return ~np.isfinite(X)
        return np.isnan(X) | (rng.random_sample(X.shape) >= np.exp(self._log_taper(X)))

    def _log_taper(self, X: Array) -> Array:
        """Return the log of the probability that each value is accepted."""
        low, high = cast(Array, self.extent)
        margins = _MARGIN * np.where(high > low, high - low, np.nan)
        with np.errstate(over="ignore"):
            return -_POWER * np.log(np.fmax(np.maximum(X - high, low - X) / margins, 1))

    def _observed_mass(self, X: Array) -> Array:
        """Return the share of draws that each row's observed columns accept."""
        masses, is_observed = np.full(len(X), self.mass), ~np.isnan(X)
        if not is_observed.all():
            columns, counts = self.rejections
            is_hit = is_observed.astype(np.float32) @ columns.T > 0
            masses = 1 - is_hit @ counts / _N_DRAWS
        return masses

    def _has_heavy_tail(self, X: Array) -> bool:
        """Tell whether some column's tail probability falls no faster than the taper.

        Each column in turn is moved far from its median, up and down. If such a row has
        an image at the distance ``r`` from that of the median, where the density is
        ``q``, then the mass beyond it is about proportional to ``q * r**d``.
        """
        center, d = np.nanmedian(X, axis=0), X.shape[1]
        moves = np.diag(np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
        log_tails = []
        with np.errstate(all="ignore"):
            for distance in (_FAR, _FAR**2):
                rows = center + distance * np.r_[moves, -moves]
                images = self.bijection.forward(np.r_[[center], rows])[0]
                radii = np.linalg.norm(images[1:] - images[0], axis=1)
                log_q, _ = self.call("score_samples", rows, lambda: np.nan)
                log_tails.append(log_q + d * np.log(radii))
            tail_indices = (log_tails[0] - log_tails[1]) / np.log(_FAR)
        return bool((tail_indices <= _POWER).any())
