"""A spike for a row that is repeated many times, such as the zeros of a flat image.

Repeated rows make a continuous likelihood unbounded, and a fit collapses onto them. As
in a spike-and-slab model, they get a narrow Gaussian of their own, and the main model
is fitted to the other rows. The density is then
``weight * spike(x) + (1 - weight) * main(x)``.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_ndtr

from .._utils.types import Array
from .robust import distinct_values

# The spike's standard deviation over the data's scale. It depends on no hyperparameter,
# so that the spike adds the same to the score of every candidate in a search.
RELATIVE_WIDTH = 1e-8
# A fit to the masses of bins needs a spike only for a tall bin among many low ones. As
# a rule of thumb, those are many if none of them has this share of their rows.
MAX_SHARE_OF_LOW_BIN = 0.15
# This many standard deviations out, a Gaussian's density underflows in float64.
_UNDERFLOW_WIDTHS = 40


@dataclass(frozen=True, eq=False)
class Spike:
    """A Gaussian with the standard deviations ``width``, and its mixing weight."""

    location: Array
    width: Array
    weight: float

    def rows_within(self, X: Array, n_widths: float) -> Array:
        """Return the indices of the rows within ``n_widths`` in every column.

        Training rows within one width belong to the spike. Its density dominates out to
        about six. A row with missing values is judged by its observed ones.
        """
        return _rows_within(X, self.location, n_widths * self.width)

    def log_density(self, X: Array, steps: Array | None = None) -> Array:
        """Return the Gaussian's log-density of each row's observed values.

        In a column that has a step, the spike is uniform over its cell instead.
        """
        distances = np.abs(X - self.location)
        log_normalizer = np.log(np.sqrt(2 * np.pi) * self.width)
        terms = (distances / self.width) ** 2 / 2 + log_normalizer
        if steps is not None:
            rows, columns = np.nonzero((distances <= steps / 2) & (steps > 0))
            terms[rows, columns] = np.log(steps[columns])
        return -np.nansum(terms, axis=1)

    def mix_log_density(
        self, log_density: Array, X: Array, steps: Array | None = None
    ) -> Array:
        """Turn the main model's log-density at ``X`` into the mixture's, in place."""
        log_density += np.log1p(-self.weight)
        reach = _UNDERFLOW_WIDTHS * self.width + (0 if steps is None else steps / 2)
        near = _rows_within(X, self.location, reach)
        log_spike = np.log(self.weight) + self.log_density(X[near], steps)
        log_density[near] = np.logaddexp(log_density[near], log_spike)
        return log_density

    def mix_logits(self, logits: Array, x: Array) -> Array:
        """Turn the logit of the main model's CDF into the mixture's, for one column."""
        t = np.clip((x - self.location) / self.width, -1e100, 1e100)
        log_odds = np.log(self.weight) - np.log1p(-self.weight)
        log_below = np.logaddexp(log_expit(logits), log_odds + log_ndtr(t))
        return log_below - np.logaddexp(log_expit(-logits), log_odds + log_ndtr(-t))

    def mix_p_values(self, p: Array, X: Array, p_at_location: Array | float) -> Array:
        """Turn the main model's p-values of the rows ``X`` into the mixture's.

        A spike has the highest density of all, yet a rare code for missing values, such
        as -9999, shouldn't pass for the most typical row. So the spike ranks with the
        rows whose p-value equals its weight, or with the rows at its own location if
        those are less extreme. Any fixed ranking gives valid p-values.
        ``p_at_location`` may differ by row, as their observed columns do.
        """
        rank = np.broadcast_to(np.maximum(self.weight, p_at_location), p.shape)
        members = self.rows_within(X, 6)
        p[members] = rank[members]
        return (1 - self.weight) * p + self.weight * (p >= rank)

    def mix_sample(self, X: Array, rng: np.random.RandomState) -> Array:
        """Turn a sample of the main model into one of the mixture, in place.

        The spike stands for a point mass, so its rows get exactly its location.
        """
        X[rng.random_sample(len(X)) < self.weight] = self.location
        return X

    def knots(self) -> Array:
        """Return values that bracket the quantiles of a spike of one column."""
        return self.location + self.width * np.linspace(-8, 8, 33)

    def remove(self, X: Array, weights: Array) -> tuple[Array, Array]:
        """Return the rows that don't belong to the spike, and their weights."""
        members = self.rows_within(X, 1)
        return np.delete(X, members, axis=0), np.delete(weights, members)


def spike_at(point: Array, X: Array, weights: Array, scale: Array) -> Spike | None:
    """Return a spike for the rows at ``point``, or None if no row or every row is."""
    width = RELATIVE_WIDTH * scale
    members = _rows_within(X, point, width)
    if len(members) in (0, len(X)):
        return None
    proportion = min(weights[members].sum() / weights.sum(), 1 - 1e-15)
    return Spike(point.astype(np.float64), width, float(proportion))


def find_spike(
    X: Array, weights: Array, center: Array, scale: Array, *, favor_center: bool
) -> Spike | None:
    """Return a spike for a row that is four times as frequent as any other, or None.

    That row must also lie within one ``scale`` of ``center``, or make up 20% of the
    rows, or make up 1% of them and occur ten times. A few equal rows far from the
    centre do a fit no harm, and should remain outliers.

    A peaked density can collapse onto fewer ties if they are at its centre, as in
    flat regions. With ``favor_center``, the centre therefore gets a spike if it is
    twice as frequent as the average distinct row, or makes up 5% of the rows.
    """
    # Equal rows are found by hashing: each is projected on a generic direction, and
    # rounded to the spike's width. The centre's hash is 0.
    direction = np.cos(np.arange(X.shape[1])) / (RELATIVE_WIDTH * scale)
    hashes = np.zeros(len(X))
    for column, middle, factor in zip(X.T, center, direction, strict=True):
        hashes += np.subtract(column, middle, dtype=np.float64) * factor
    distinct, counts = distinct_values(np.rint(hashes, out=hashes), weights)
    if len(counts) == 1:
        return None

    second, first = np.partition(counts, -2)[-2:]
    if first >= 4 * second:
        point = X[np.argmax(hashes == distinct[counts.argmax()])]
        proportion = first / counts.sum()
        is_central = (np.abs(point - center) < scale).all()
        if is_central or proportion >= 0.2 or (proportion >= 0.01 and first >= 10):
            return spike_at(point, X, weights, scale)
    enough = min(2 * counts.mean(), max(0.05 * counts.sum(), 2))
    if favor_center and counts[distinct == 0].sum() >= enough:
        return spike_at(center, X, weights, scale)
    return None


def _rows_within(X: Array, point: Array, distance: Array) -> Array:
    """Return the indices of the rows whose first ``len(point)`` values are near it.

    Column 0 is tested alone first, which rules out most rows cheaply. NaN is never far.
    """
    rows = np.flatnonzero(~(np.abs(X[:, :1] - point[:1]) > distance[0]))
    return rows[~(np.abs(X[rows, : len(point)] - point) > distance).any(axis=1)]
