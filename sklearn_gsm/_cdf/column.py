"""One column's law: standardization, an optional asinh, the network and a spike."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_ndtr

from .._spike import Spike
from .._typing import Array
from .network import Layer, log_logistic, log_mass, logits, logits_and_slopes


def warp(u: Array, is_heavy: bool) -> Array:
    """The stage before the network: asinh turns exponential tails into power laws."""
    return np.arcsinh(u) if is_heavy else u


@dataclass(frozen=True, eq=False)
class ColumnLaw:
    """The law whose CDF is ``sigmoid(network(warp((x - center) / scale)))``."""

    center: float
    scale: float
    is_heavy: bool
    layers: list[Layer]
    spike: Spike | None = None

    def logit_cdf(self, x: Array) -> Array:
        """Return ``log(cdf / (1 - cdf))``, which keeps its digits in both tails."""
        smooth = logits(self.layers, warp(self._standardize(x), self.is_heavy))
        if self.spike is None:
            return smooth
        own = np.clip((x - self.spike.location) / self.spike.width, -1e100, 1e100)
        odds = np.log(self.spike.weight) - np.log1p(-self.spike.weight)
        below = np.logaddexp(log_expit(smooth), odds + log_ndtr(own))
        return below - np.logaddexp(log_expit(-smooth), odds + log_ndtr(-own))

    def log_density(self, x: Array) -> Array:
        """Return the logarithm of the CDF's derivative."""
        u = self._standardize(x)
        warped = warp(u, self.is_heavy)
        values, slopes = logits_and_slopes(self.layers, warped)
        result = log_logistic(values) + np.log(slopes) - np.log(self.scale)
        if self.is_heavy:
            result -= np.log(np.cosh(warped))
        return self.spike.mix_into(result, x[:, None]) if self.spike else result

    def log_bin_density(self, x: Array, width: float) -> Array:
        """Return the logarithm of the mean density over ``x +- width / 2``."""
        lower, upper = self.logit_cdf(x - width / 2), self.logit_cdf(x + width / 2)
        result = log_mass(lower, upper) - np.log(width)
        # A bin too narrow for the difference to have digits has a flat density.
        is_narrow = upper - lower < 1e-8 * (1 + np.abs(upper))
        if is_narrow.any():
            result[is_narrow] = self.log_density(x[is_narrow])
        return result

    def invert(self, targets: Array) -> Array:
        """Solve ``logit_cdf(x) = targets``, by Newton's method within a bracket."""
        knots = self.center + self.scale * np.sinh(np.linspace(-1, 1, 513) ** 3 * 460)
        if self.spike:
            inner = self.spike.location + self.spike.width * np.linspace(-8, 8, 33)
            knots = np.sort(np.r_[knots, inner])
        known = np.maximum.accumulate(self.logit_cdf(knots))
        right = np.clip(np.searchsorted(known, targets), 1, len(knots) - 1)
        low, high = knots[right - 1], knots[right]
        result = x = np.interp(targets, known, knots)
        active = np.arange(len(targets))
        for _ in range(100):
            values = self.logit_cdf(x)
            error = values - targets[active]
            low, high = np.where(error < 0, x, low), np.where(error > 0, x, high)
            with np.errstate(over="ignore", invalid="ignore"):
                new = x - error * np.exp(log_logistic(values) - self.log_density(x))
            result[active] = x = np.where(
                (low <= new) & (new <= high), new, (low + high) / 2
            )
            go_on = (np.abs(error) > 1e-9 * (1 + np.abs(values))) & (
                high - low > np.abs(np.spacing(x))
            )
            active, x, low, high = active[go_on], x[go_on], low[go_on], high[go_on]
            if not len(active):
                break
        return result

    def _standardize(self, x: Array) -> Array:
        return (x - self.center) / self.scale
