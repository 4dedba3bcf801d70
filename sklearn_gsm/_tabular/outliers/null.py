"""The distribution of normal rows' scores, learned from rows that include outliers.

A conformal p-value is the proportion of held-out rows that score at least as high. If
5% of those rows are outliers, only a fifth of the outliers can get a p-value below
0.01. So the outliers are counted first, and that many of the top scores are left out.

The count needs a model of the normal rows' tail. A score is the logarithm of a squared
radius, so its tail is exponential for Student data, and lighter for most others. An
exponential is fitted to moderate scores and extrapolated. The outliers are the rows in
excess of it, as in the lower bound of Meinshausen and Rice (2006). Higher scores are
more unusual throughout this file.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._stats.logspace import normalize_log_joint
from ..._stats.robust import distinct_values
from ..._utils.types import Array

# At most this proportion of the rows are outliers. A larger group is part of the data.
MAX_OUTLIERS = 0.15
# The fit takes in higher scores until it gives the next one a p-value below this.
_STOPPING_LEVEL = 0.01
# Rows are in excess only beyond this many times the expected number, since an
# extrapolated tail is uncertain by about that factor.
_MARGIN = 1.5
# The fit is tried at this many scores at most, which bounds its time and memory.
_MAX_CUTS = 1000
# The tail's possible rates, for scores whose interquartile range is about 1.
_RATES = np.geomspace(0.002, 20, 200)[:, None]
# A small table needs a prior. This log-normal one is centred a little above the rate of
# exponential scores, which is 1.1, and allows that of a Gaussian's far tail, 3.6.
_LOG_PRIOR = -((np.log(_RATES / 1.3) / 0.6) ** 2) / 2


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """Increasing scores with their log p-values, and the rate of the tail beyond."""

    scores: Array
    log_p: Array
    rate: float
    outlier_fraction: float

    @classmethod
    def fit(cls, scores: Array, weights: Array) -> Self:
        """Estimate the distribution from held-out rows, whose weights average 1."""
        values, counts = distinct_values(scores, weights)
        at_least = np.cumsum(counts[::-1])[::-1]
        n_outliers, rate = _count_outliers(values, counts, at_least, 2 * MAX_OUTLIERS)
        normal = at_least - n_outliers
        is_kept = normal >= np.minimum(counts / 2, normal[0])
        log_p = np.log(normal[is_kept] / (normal[0] + 1))
        return cls(values[is_kept], log_p, rate, float(n_outliers / at_least[0]))

    def p_values(self, scores: Array) -> Array:
        """Return the probability that a normal row scores at least as high."""
        beyond = self.rate * np.maximum(scores - self.scores[-1], 0)
        return np.exp(np.interp(scores, self.scores, self.log_p, left=0) - beyond)

    def threshold(self, level: float) -> float:
        """Return the score whose p-value is ``level``."""
        beyond = max(self.log_p[-1] - np.log(level), 0) / self.rate
        return float(np.interp(-np.log(level), -self.log_p, self.scores) + beyond)


def _count_outliers(
    values: Array, counts: Array, at_least: Array, share: float
) -> tuple[float, float]:
    """Return the weight of the rows in excess of an exponential tail, and its rate.

    This is a forward search (Atkinson, Riani and Cerioli, 2004) through the top
    ``share`` of the scores, of which the upper half may be outliers. Each candidate cut
    has a posterior for the rate, from the truncated likelihood of the scores below it.
    The search stops at the first cut that is too improbable, before outliers enter the
    fit. If even the lowest cut is, the rows beyond it are too many to be outliers, and
    the search starts again among them.
    """
    n = at_least[0]
    most, first = share * n / 2, np.flatnonzero(at_least >= share * n)[-1] + 1
    excesses, weights = values[first:] - values[first - 1], counts[first:]
    n_too_low = int(np.count_nonzero(at_least[first:] > max(most, 1)))
    cuts = np.arange(max(n_too_low - 1, 0), len(excesses))
    if not len(cuts):
        return 0.0, 1.0
    cuts = cuts[np.linspace(0, len(cuts) - 1, min(len(cuts), _MAX_CUTS), dtype=int)]
    n_below = (np.cumsum(weights) - weights)[cuts]
    sum_below = (np.cumsum(weights * excesses) - weights * excesses)[cuts]
    within = -np.expm1(-_RATES * excesses[cuts])
    log_likelihood = n_below * np.log(_RATES / within) - _RATES * sum_below
    posterior = normalize_log_joint(log_likelihood + _LOG_PRIOR)[1]
    n_in_tail = posterior * (n_below + 1) / within
    is_improbable = (n_in_tail * (1 - within)).sum(axis=0) < _STOPPING_LEVEL * n
    if n_too_low and is_improbable[0] and most > _STOPPING_LEVEL * n:
        return _count_outliers(values, counts, at_least, share / 2)
    stop = is_improbable.argmax() if is_improbable.any() else len(cuts) - 1
    expected = n_in_tail[:, stop] @ np.exp(-_RATES * excesses[cuts[stop:]])
    excess = (at_least[first + cuts[stop:]] - _MARGIN * expected).max()
    rate = posterior[:, stop] @ _RATES[:, 0]
    return float(np.clip(excess, 0, max(most, 1))), float(rate)
