"""The interval of levels that each value of a table stands for."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_expit, ndtri_exp

from ..._cdf.network import log_mass
from ..._utils.types import Array

# Levels beyond this logit, a probability of 1e-13, are all alike to the copula.
MAX_LOGIT = 30.0
# A continuous value gets an interval this wide. The copula's density is constant over
# it, and differences across it still keep eight digits.
MIN_WIDTH = 1e-7


class Levels(NamedTuple):
    """The logits at the ends of the intervals, of shape (n_features, n_rows)."""

    lower: Array
    upper: Array

    @classmethod
    def between(cls, lower: Array, upper: Array) -> Self:
        """Make intervals that are finite and not empty. NaN stands for all levels."""
        lower = np.nan_to_num(lower, nan=-np.inf).clip(-MAX_LOGIT, MAX_LOGIT - 1)
        upper = np.nan_to_num(upper, nan=np.inf).clip(1 - MAX_LOGIT, MAX_LOGIT)
        padding = np.maximum(MIN_WIDTH - (upper - lower), 0) / 2
        return cls(lower - padding, upper + padding)

    @property
    def widths(self) -> Array:
        return self.upper - self.lower

    @property
    def is_observed(self) -> Array:
        return self.widths < 2 * MAX_LOGIT

    @property
    def is_point(self) -> Array:
        """Whether each row has only continuous and missing values."""
        return np.all((self.widths < 2 * MIN_WIDTH) | ~self.is_observed, axis=0)

    def log_volumes(self) -> Array:
        """Return the log-probability of each row if the columns were independent."""
        return (log_mass(self.lower, self.upper) * self.is_observed).sum(axis=0)

    def narrowest_first(self, weights: Array) -> Array:
        """Order the columns by the mean width of their intervals."""
        counted = weights * self.is_observed + 1e-9
        widths = np.average(np.minimum(self.widths, 1), axis=1, weights=counted)
        return np.argsort(widths.round(6), kind="stable")

    def variances(self, weights: Array) -> Array:
        """Estimate each column's mean variance of normal scores within an interval."""
        quartiles = [normal_scores(self.at(share)) for share in (0.25, 0.75)]
        squares = (quartiles[1] - quartiles[0]) ** 2 * self.is_observed
        return squares @ weights / (self.is_observed @ weights + 1e-9) / 2

    def of_rows(self, rows: Array | slice) -> Self:
        return type(self)(self.lower[:, rows], self.upper[:, rows])

    def at(self, share: Array | float) -> Array:
        """Return the logit of the level that lies this share up each interval."""
        return interpolate_logits(self.lower, self.upper, np.asarray(share))

    def draw(self, rng: np.random.RandomState) -> Array:
        """Draw a level uniformly from each interval, and return its logit."""
        return self.at(rng.random_sample(self.lower.shape))


def normal_scores(logits: Array) -> Array:
    """Return the standard normal quantiles at these levels."""
    logits = logits.clip(-MAX_LOGIT, MAX_LOGIT)
    return -np.sign(logits) * ndtri_exp(log_expit(-np.abs(logits)))


def interpolate_logits(lower: Array, upper: Array, share: Array) -> Array:
    """Return the logit of the level that lies this share of the way up an interval."""
    with np.errstate(divide="ignore"):
        left, right = np.log1p(-share), np.log(share)
    below = np.logaddexp(left + log_expit(lower), right + log_expit(upper))
    return below - np.logaddexp(left + log_expit(-lower), right + log_expit(-upper))
