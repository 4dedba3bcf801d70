"""The predictive distribution of a regressor, and its calibration on held-out rows.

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

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma

from .._gsm.conditioning.terms import student_log_pdf
from .._stats.logspace import normalize_log_joint
from .._utils.types import Array
from .mixture import DF, StudentMixture, incomplete_groups

# A member keeps this many terms for a row: its likeliest components, and their rest.
MAX_TERMS = 5
# The parameters that change nothing, in the order above, with logs for the last two.
IDENTITY = np.array([1, 1, 1, 0, np.log(DF)])
# More than 2 degrees of freedom keep the standard deviation finite.
_BOUNDS = [(0, 1), (0, 1), (0, 1.5), (-3, 6), (np.log(2.5), np.log(100))]
# A ridge penalty toward the identity, in nats, steadies the fit to a few dozen rows.
_PENALTIES = np.array([2, 2, 2, 1, 0.5])
# The fall in the log-scales per nat that the whole ensemble gains, and its limit.
# One would do for a single Gaussian, but the spread between terms isn't narrowed. In
# cross-validation, 1 left the 90% intervals covering 93%.
_NARROWING_PER_NAT, _MAX_NARROWING = 2, 0.2


def forecast(members: list[StudentMixture], X: Array, size: int) -> Array:
    """Return each member's mixture for the last column, which is NaN in every row.

    The members have at most ``size`` components. The result stacks the weights, the
    locations and the log-scales, in the shape (3, n_members, n_terms, n_rows).
    """
    n_terms = min(size, MAX_TERMS)
    out = np.empty((3, len(members), n_terms, len(X)))
    for i, rows, components in _regressions(members, X):
        out[:, i][..., rows] = _reduce(np.array(components), n_terms)
    out[2] = np.log(out[2]) / 2
    return out


def forecast_mean(members: list[StudentMixture], X: Array) -> Array:
    """Return the mean of the members' forecasts, which no calibration changes."""
    total = np.zeros(len(X))
    for _, rows, (weights, locations, _variances) in _regressions(members, X):
        total[rows] += np.einsum("kn,kn->n", weights, locations)
    return total / len(members)


def _regressions(
    members: list[StudentMixture], X: Array
) -> Iterator[tuple[int, Array, tuple[Array, Array, Array]]]:
    """Yield a member's index and some rows, with what its components predict for them.

    That is their posterior weights, and the target's locations and squared scales.
    """
    is_incomplete = np.isnan(X[:, :-1]).any(axis=1)
    complete, others = np.flatnonzero(~is_incomplete), np.flatnonzero(is_incomplete)
    groups = incomplete_groups(holes := X[others], members)
    for i, member in enumerate(members):
        for rows in member.blocks(complete):
            yield i, rows, _given_all_features(member, X[rows, :-1])
        for part, posterior in member.condition(holes, groups):
            locations, scales = part.location_and_scale(X.shape[1] - 1)
            variances = scales**2 / member.em_weights(part.r2, part.group.rank)
            yield i, others[part.group.rows], (posterior, locations, variances)


def _given_all_features(member: StudentMixture, X: Array) -> tuple[Array, Array, Array]:
    """Take a short cut for complete features, in half the time of a ``Completion``.

    An inverse root is triangular. Its first rows standardize the features, and its last
    gives the regression's residual, divided by its scale.
    """
    components, d = member.components, X.shape[1]
    locations, inverse_roots = components.locations, components.inverse_roots
    deviations = np.ascontiguousarray(X.T) - locations[:, :d, None]
    Y, scales = inverse_roots[:, :, :d] @ deviations, 1 / inverse_roots[:, d, d:]
    r2 = np.einsum("kin,kin->kn", Y[:, :d], Y[:, :d])
    log_jacobians = components.log_jacobians[:, None] + np.log(scales)
    _, posterior = normalize_log_joint(member.log_joint(r2, d, log_jacobians))
    variances = scales**2 / member.em_weights(r2, d)
    return posterior, locations[:, d:] - scales * Y[:, d], variances


class Forecasts:
    """The result of ``forecast``, as each row's means and each term's deviations."""

    def __init__(self, forecasts: Array) -> None:
        self._forecasts = weights, locations, log_scales = forecasts
        n_members, n_terms, n_rows = weights.shape
        shape, means = (n_members * n_terms, n_rows), (weights * locations).sum(axis=1)
        self.mean = means.mean(axis=0)
        self._log_weights = np.log(weights / n_members).reshape(shape)
        self._between_members = (means - self.mean).repeat(n_terms, axis=0)
        self._within_members = (locations - means[:, None]).reshape(shape)
        self._mean_log_scale = (weights * log_scales).sum(axis=1).mean(axis=0)
        self._log_scale_deviations = (log_scales - self._mean_log_scale).reshape(shape)

    def calibrate(
        self, y: Array, weights: Array, n_members: int
    ) -> tuple[Array, float]:
        """Return the parameters for an ensemble of ``n_members``, and their loss."""
        if not (total := weights.sum()):
            return IDENTITY, 0.0

        def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
            log_density, gradients = self.log_density_and_gradients(parameters, y)
            change = parameters - IDENTITY
            loss = _PENALTIES @ change**2 / 2 - weights @ log_density
            return loss / total, (_PENALTIES * change - gradients @ weights) / total

        options = {"ftol": 1e-5, "maxiter": 30}
        best = minimize(
            loss_and_gradient, IDENTITY, jac=True, bounds=_BOUNDS, options=options
        )
        gain = self._gain_from_more(best.x, y, n_members) @ weights / total
        best.x[3] -= np.clip(_NARROWING_PER_NAT * gain, 0, _MAX_NARROWING)
        return best.x, best.fun

    def terms(self, parameters: Array) -> Array:
        """Return the calibrated Students, as ``empty_terms`` has them."""
        locations, log_scales = self._adjust(parameters)
        df = np.full_like(locations, np.exp(parameters[4]))
        terms = np.array([self._log_weights, locations, np.exp(log_scales), df])
        return terms.transpose(2, 0, 1)

    def log_density_and_gradients(
        self, parameters: Array, y: Array
    ) -> tuple[Array, Array]:
        """Return each row's log-density, and its gradient of shape (5, n_rows)."""
        (locations, log_scales), df = self._adjust(parameters), np.exp(parameters[4])
        inverse_scales = np.exp(-log_scales)
        t = (y - locations) * inverse_scales
        log_joint = student_log_pdf(t, df) - log_scales + self._log_weights
        log_density, posterior = normalize_log_joint(log_joint)
        slopes = (df + 1) * t / (df + t**2)
        by_location, by_log_scale = slopes * inverse_scales, slopes * t - 1
        by_log_df = df * (digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(t**2 / df))
        gradients = [
            by_location * self._between_members,
            by_location * self._within_members,
            by_log_scale * self._log_scale_deviations,
            by_log_scale,
            (by_log_df + by_log_scale) / 2,
        ]
        return log_density, np.array([(posterior * g).sum(axis=0) for g in gradients])

    def _adjust(self, parameters: Array) -> tuple[Array, Array]:
        """Return the terms' locations and log-scales."""
        between, within, of_scales, log_factor, _ = parameters
        shifts = between * self._between_members + within * self._within_members
        log_scales = of_scales * self._log_scale_deviations
        return self.mean + shifts, self._mean_log_scale + log_factor + log_scales

    def _gain_from_more(self, parameters: Array, y: Array, n_members: int) -> Array:
        """Predict how much higher each row's log-density is under ``n_members``.

        Only a few members left each row out, and the whole ensemble is more accurate.
        Its log-density is extrapolated, linearly in one over the number of members,
        from that of these few and of each one alone.
        """
        if (n := self._forecasts.shape[1]) == 1:
            return np.zeros(len(y))
        together, *alone = (
            part.log_density_and_gradients(parameters, y)[0]
            for part in [self, *map(Forecasts, np.split(self._forecasts, n, axis=1))]
        )
        return (together - np.mean(alone, axis=0)) * (1 - n / n_members) / (n - 1)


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
