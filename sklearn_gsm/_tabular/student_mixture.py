"""A mixture of Student distributions with fixed degrees of freedom, and its EM.

``GSMDensity`` learns each component's prior, which costs about a millisecond per
component and iteration. An ensemble has hundreds of components, each with a few dozen
rows. So here the prior is fixed, all components are updated in one array operation,
and ``shrinkage`` lets them borrow from each other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._gsm.conditioning.completion import Completion, Conditioner
from .._gsm.conditioning.patterns import PatternGroup, group_rows
from .._stats.logspace import draw_classes, normalize_log_joint
from .._utils.types import Array
from .table import Table

# Few enough that an outlier has little pull, and enough to suit light tails too.
DF = 10.0


class Moments(NamedTuple):
    """Each component's expected number of rows, weighted mean, and sum of squares."""

    counts: Array
    means: Array
    squares: Array


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Mixing weights, and the locations and scatters of the components."""

    weights: Array
    components: Conditioner

    def posterior(self, part: Completion) -> Array:
        """Return the responsibilities, of shape (n_components, n_rows)."""
        log_joint = np.log1p(part.r2 / DF) * (-(DF + part.group.rank) / 2)
        log_joint += part.log_jacobians + np.log(self.weights)[:, None]
        return normalize_log_joint(log_joint)[1]

    def condition(
        self, X: Array, groups: list[PatternGroup] | None = None
    ) -> Iterator[tuple[Completion, Array]]:
        """Yield the completion of each group of rows, with its responsibilities."""
        for group in self.components.groups(np.isnan(X)) if groups is None else groups:
            part = self.components.complete(X, group)
            yield part, self.posterior(part)

    def conditional_moments(self, X: Array) -> Array:
        """Describe each missing value, in an array of shape (3, n_features, n_rows).

        It has the mean of the components' locations, the variance between those, and
        the mean of the components' own variances. Observed values get zeros.
        """
        out = np.zeros((3, *X.T.shape))
        for part, posterior in self.condition(
            X, _incomplete_groups(X, len(self.weights))
        ):
            locations, weights = part.locations, posterior[:, None]
            mean = (weights * locations).sum(axis=0)
            between = (weights * (locations - mean) ** 2).sum(axis=0)
            within = (weights * part.variances).sum(axis=0)
            out[:, part.group.cells[0], part.group.rows] = mean, between, within
        return out

    def draw(self, X: Array, factor: float, rng: np.random.RandomState) -> Array:
        """Draw the missing values, with a factor on their errors. Others get zeros.

        The errors are Gaussian. A Student's would be enormous in a row that breaks an
        exact relation between other columns.
        """
        out, groups = np.zeros(X.shape), _incomplete_groups(X, len(self.weights))
        for part, posterior in self.condition(X, groups):
            chosen, rows = draw_classes(posterior, rng), np.arange(posterior.shape[1])
            values = part.locations[chosen, :, rows].T + factor * part.draw(chosen, rng)
            out[part.group.rows, part.group.cells[0]] = values
        return out

    def row_weights(self, X: Array) -> Array:
        """Return each row's mean EM weight, which is small for an outlier."""
        weights = np.empty(len(X))
        for part, posterior in self.condition(X):
            of_components = em_weights(part.r2, part.group.rank)
            weights[part.group.rows] = (posterior * of_components).sum(axis=0)
        return weights

    def e_step(
        self,
        table: Table,
        groups: list[PatternGroup],
        labels: Array | None,
        robust: bool,
    ) -> Moments:
        """Compute the expected moments.

        A single component can be divided by ``labels``, which then serve as the
        responsibilities of its parts.

        Only a ``robust`` step uses the EM weights. In an imputer they would bias the
        means of flags and of skewed columns toward their usual values, so its table's
        own weights limit the pull of outliers instead.
        """
        X, weights = table.X, table.weights
        n, d = len(self.weights) if labels is None else labels.max() + 1, X.shape[1]
        counts, totals = np.full((2, n), 1e-9)  # This keeps an empty component finite.
        sums, squares = np.zeros((n, d)), np.zeros((n, d, d))
        for part, posterior in self.condition(X, groups):
            rows = part.group.rows
            if labels is not None:
                posterior = labels[rows] == np.arange(n)[:, None]
            w = members = posterior * weights[rows]
            if robust:
                w = members * em_weights(part.r2, part.group.rank)
            weighted = part.deviations * w[:, None]
            counts += members.sum(axis=1)
            totals += w.sum(axis=1)
            sums += (part.deviations @ w[:, :, None])[:, :, 0]
            squares += weighted @ part.deviations.swapaxes(1, 2)
            if part.group.n_missing:
                squares += part.scatter_sum(members)
        shifts = sums / totals[:, None]
        squares -= sums[:, :, None] * shifts[:, None]
        return Moments(counts, self.components.locations + shifts, squares)


def mean_of_members(members: Sequence[StudentMixture], X: Array) -> Array:
    """Replace each missing value by the average of the members' conditional means."""
    size = max((len(member.weights) for member in members), default=1)
    filled, groups = np.nan_to_num(X), _incomplete_groups(X, size)
    for member in members:
        for part, posterior in member.condition(X, groups):
            means = np.einsum("kn,kin->in", posterior, part.locations)
            filled[part.group.rows, part.group.cells[0]] += means / len(members)
    return filled


def _incomplete_groups(X: Array, n_components: int) -> list[PatternGroup]:
    groups = group_rows(np.isnan(X), n_components) if X.size else []
    return [group for group in groups if group.n_missing]


def em_weights(r2: Array, rank: int) -> Array:
    """Return ``E[z**-2]`` given observed values of this squared radius and dimension.

    Its inverse is the factor on the conditional scatter of the missing values, which
    are Student with ``DF + rank`` degrees of freedom.
    """
    return (DF + rank) / (DF + r2)
