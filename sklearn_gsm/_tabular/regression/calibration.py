"""The predictive distribution of an ensemble, and its calibration on held-out rows.

Each member predicts a mixture of Student distributions. Their plain average is too wide
where the members differ only by estimation error, because averaging their means removes
most of that error. And each member's own scales are too small, because it has seen its
rows. So five numbers adjust the average, and maximize the held-out likelihood:

- the proportion that is kept of each member's deviation from the ensemble's mean;
- the proportion that is kept of each component's deviation from its member's mean;
- the proportion that is kept of each log-scale's deviation from their mean;
- a factor on all the scales;
- the degrees of freedom.

None of them changes the mean. Where the data have several modes, the first two stay 1.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma

from ..._gsm.conditioning.terms import student_log_pdf
from ..._stats.logspace import normalize_log_joint
from ..._utils.types import Array
from ..mixtures.student import DF, StudentMixture

# A member keeps this many terms for a row: its likeliest components, and their rest.
MAX_TERMS = 5
# The parameters that change nothing, in the order above, with logs for the last two.
_IDENTITY = np.array([1, 1, 1, 0, np.log(DF)])
# More than 2 degrees of freedom keep the standard deviation finite.
_BOUNDS = [(0, 1), (0, 1), (0, 1.5), (-3, 6), (np.log(2.5), np.log(100))]
# A ridge penalty toward the identity, in nats, steadies the fit to a few dozen rows.
_PENALTIES = np.array([2, 2, 2, 1, 0.5])
# The fall in the log-scales per nat that ``_gain_from_more`` predicts, and its limit.
# One would do for a single Gaussian, but the spread between terms isn't narrowed. In
# cross-validation, 1 left the 90% intervals covering 93%.
_NARROWING_PER_NAT, _MAX_NARROWING = 2, 0.2


def forecast(member: StudentMixture, X: Array, n_terms: int) -> Array:
    """Return a member's mixture for the last column, which is NaN in every row.

    The result has the weights, the locations and the log-scales, with the shape
    (3, n_terms, n_rows). A ``forecasts`` argument stacks those of several members.
    """
    out = np.empty((3, n_terms, len(X)))
    for part, posterior in member.condition(X):
        locations, scales = part.location_and_scale(X.shape[1] - 1)
        variances = scales**2 / member.em_weights(part.r2, part.group.rank)
        terms = _reduce(np.array([posterior, locations, variances]), n_terms)
        out[:, :, part.group.rows] = terms
    out[2] = np.log(out[2]) / 2
    return out


@dataclass(frozen=True, eq=False)
class Calibration:
    """The five parameters that the module describes."""

    parameters: Array = field(default_factory=_IDENTITY.copy)

    @classmethod
    def fit(
        cls, forecasts: Array, y: Array, weights: Array, n_members: int
    ) -> tuple[Self, float]:
        """Calibrate an ensemble of ``n_members``, and return the penalized loss too."""
        parts, total = _Decomposition.of(forecasts), weights.sum()

        def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
            log_density, gradients = parts.log_density_and_gradients(parameters, y)
            change = parameters - _IDENTITY
            loss = _PENALTIES @ change**2 / 2 - weights @ log_density
            return loss / total, (_PENALTIES * change - gradients @ weights) / total

        options = {"ftol": 1e-5, "maxiter": 30}
        best = minimize(
            loss_and_gradient, _IDENTITY, jac=True, bounds=_BOUNDS, options=options
        )
        parameters = best.x.copy()
        parameters[3] -= _gain_from_more(forecasts, y, weights, best.x, n_members)
        return cls(parameters), best.fun

    def judge(self, forecasts: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's calibrated log-density, and its residual from the mean."""
        parts = _Decomposition.of(forecasts)
        return parts.log_density_and_gradients(self.parameters, y)[0], y - parts.mean

    def __call__(self, forecasts: Array) -> Array:
        """Return the log-weights, locations, log-scales and degrees of freedom.

        The result has shape (4, n_members * n_terms, n_rows).
        """
        parts = _Decomposition.of(forecasts)
        df = np.full_like(parts.log_weights, np.exp(self.parameters[4]))
        return np.array([parts.log_weights, *parts.adjust(self.parameters), df])


class _Decomposition(NamedTuple):
    """Forecasts as means of shape (n_rows,), and each term's deviations from them."""

    log_weights: Array
    mean: Array
    between_members: Array
    within_members: Array
    mean_log_scale: Array
    log_scale_deviations: Array

    @classmethod
    def of(cls, forecasts: Array) -> Self:
        weights, locations, log_scales = forecasts.swapaxes(0, 1)
        n_members, n_terms, n_rows = weights.shape
        means = (weights * locations).sum(axis=1)
        mean_log_scale = (weights * log_scales).sum(axis=1).mean(axis=0)
        shape = n_members * n_terms, n_rows
        return cls(
            np.log(weights / n_members).reshape(shape),
            means.mean(axis=0),
            (means - means.mean(axis=0)).repeat(n_terms, axis=0),
            (locations - means[:, None]).reshape(shape),
            mean_log_scale,
            (log_scales - mean_log_scale).reshape(shape),
        )

    def adjust(self, parameters: Array) -> tuple[Array, Array]:
        """Return the terms' locations and log-scales."""
        between, within, of_scales, log_factor, _ = parameters
        shifts = between * self.between_members + within * self.within_members
        log_scales = of_scales * self.log_scale_deviations
        return self.mean + shifts, self.mean_log_scale + log_factor + log_scales

    def log_density_and_gradients(
        self, parameters: Array, y: Array
    ) -> tuple[Array, Array]:
        """Return each row's log-density, and its gradient of shape (5, n_rows)."""
        (locations, log_scales), df = self.adjust(parameters), np.exp(parameters[4])
        inverse_scales = np.exp(-log_scales)
        t = (y - locations) * inverse_scales
        log_joint = student_log_pdf(t, df) - log_scales + self.log_weights
        log_density, posterior = normalize_log_joint(log_joint)
        slopes = (df + 1) * t / (df + t**2)
        by_location, by_log_scale = slopes * inverse_scales, slopes * t - 1
        by_log_df = df * (digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(t**2 / df))
        gradients = [
            by_location * self.between_members,
            by_location * self.within_members,
            by_log_scale * self.log_scale_deviations,
            by_log_scale,
            (by_log_df + by_log_scale) / 2,
        ]
        return log_density, np.array([(posterior * g).sum(axis=0) for g in gradients])


def _gain_from_more(
    forecasts: Array, y: Array, weights: Array, parameters: Array, n_members: int
) -> float:
    """Predict how much narrower, in logs, the whole ensemble's distribution should be.

    Only a few members left each row out, and the whole ensemble is more accurate. Its
    log-density is extrapolated, linearly in one over the number of members, from that
    of these few and of each one alone.
    """
    if (n := len(forecasts)) == 1:
        return 0.0
    together, *alone = (
        _Decomposition.of(part).log_density_and_gradients(parameters, y)[0]
        for part in [forecasts, *forecasts[:, None]]
    )
    gain = np.average(together - np.mean(alone, axis=0), weights=weights)
    gain *= (1 - n / n_members) / (n - 1)
    return float(np.clip(_NARROWING_PER_NAT * gain, 0, _MAX_NARROWING))


def _reduce(terms: Array, n_terms: int) -> Array:
    """Turn weights, locations and variances, stacked, into those of ``n_terms`` terms.

    The least likely terms are merged into one with their mean and variance. If there
    are too few terms, the first is repeated with a negligible weight.
    """
    n_spare = n_terms - terms.shape[1]
    if n_spare >= 0:
        padding = terms[:, [0] * n_spare] * np.array([1e-100, 1, 1])[:, None, None]
        return np.concatenate([terms, padding], axis=1)
    likeliest = np.argpartition(-terms[0], n_terms - 2, axis=0)[: n_terms - 1]
    kept = np.take_along_axis(terms, likeliest[None], axis=1)
    weights, locations, variances = terms
    np.put_along_axis(weights, likeliest, 0, axis=0)
    total = weights.sum(axis=0)
    mean = (weights * locations).sum(axis=0) / total
    variance = (weights * (variances + (locations - mean) ** 2)).sum(axis=0) / total
    return np.concatenate([kept, np.array([total, mean, variance])[:, None]], axis=1)
