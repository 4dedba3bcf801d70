"""A mixture of Student distributions with fixed degrees of freedom.

``GSMDensity`` learns each component's prior. An ensemble has hundreds of components,
each with a few dozen rows, which are too few for that. So here the prior is fixed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._gsm.conditioning.completion import (
    Completion,
    Conditioner,
    PatternGroup,
    group_rows,
)
from ..._stats.logspace import draw_classes, normalize_log_joint
from ..._utils.types import Array

# Few enough that an outlier has little pull, and enough to suit light tails too.
DF = 10.0


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Mixing weights, and the locations and scatters of the components."""

    weights: Array
    components: Conditioner
    df: float = DF

    @classmethod
    def standard(cls, d: int) -> Self:
        """Return one component at the origin, whose scatter is the identity."""
        return cls(np.ones(1), Conditioner(np.zeros((1, d)), np.eye(d)[None]))

    @classmethod
    def average(cls, mixtures: Sequence[Self]) -> Self:
        """Return the one mixture that has all their components."""
        weights = np.concatenate([m.weights for m in mixtures]) / len(mixtures)
        components = Conditioner(
            np.concatenate([m.components.locations for m in mixtures]),
            np.concatenate([m.components.inverse_roots for m in mixtures]),
        )
        return cls(weights, components, mixtures[0].df)

    def bayes_rule(
        self, r2: Array, rank: int, log_jacobians: Array
    ) -> tuple[Array, Array]:
        """Return the rows' log-densities, less a constant, and the responsibilities.

        Those, and the squared radii ``r2``, have shape (n_components, n_rows).
        """
        log_joint = np.log(self.df + r2) * (-(self.df + rank) / 2)
        log_joint += log_jacobians + np.log(self.weights)[:, None]
        return normalize_log_joint(log_joint)

    def em_weights(self, r2: Array, rank: int) -> Array:
        """Return ``E[z**-2]``, given ``rank`` observed values of this squared radius.

        Its inverse is the factor on the conditional scatter of the missing values,
        which are Student with ``df + rank`` degrees of freedom.
        """
        return (self.df + rank) / (self.df + r2)

    def condition(
        self, X: Array, groups: list[PatternGroup] | None = None
    ) -> Iterator[tuple[Completion, Array]]:
        """Yield the completion of each group of rows, with its responsibilities."""
        for group in self.components.groups(np.isnan(X)) if groups is None else groups:
            part = self.components.complete(X, group)
            yield part, self.bayes_rule(part.r2, group.rank, part.log_jacobians)[1]

    def conditional_moments(self, X: Array) -> Array:
        """Describe each missing value, in an array of shape (3, n_features, n_rows).

        It has the mean of the components' locations, the variance between those, and
        the mean of the components' own variances. Observed values get zeros.
        """
        out = np.zeros((3, *X.T.shape))
        groups = incomplete_groups(X, len(self.weights))
        for part, posterior in self.condition(X, groups):
            locations, weights = part.locations, posterior[:, None]
            mean = (weights * locations).sum(axis=0)
            between = (weights * (locations - mean) ** 2).sum(axis=0)
            within = (weights * part.variances).sum(axis=0)
            out[:, part.group.cells[0], part.group.rows] = mean, between, within
        return out

    def draw(self, X: Array, factor: float, rng: np.random.RandomState) -> Array:
        """Fill in the missing values by draws, with a factor on their errors.

        The errors are Gaussian. A Student's would be enormous in a row that breaks an
        exact relation between other columns.
        """
        out, groups = X.copy(), incomplete_groups(X, len(self.weights))
        for part, posterior in self.condition(X, groups):
            _fill(out, part, draw_classes(posterior, rng), factor, rng)
        return out

    def draw_given_components(
        self, X: Array, labels: Array, multipliers: Array, rng: np.random.RandomState
    ) -> Array:
        """Fill in the missing values, given each row's component and multiplier."""
        out = X.copy()
        for group in incomplete_groups(X, len(self.weights)):
            part = self.components.complete(X, group)
            _fill(out, part, labels[group.rows], multipliers[group.rows], rng)
        return out

    def row_weights(self, X: Array) -> Array:
        """Return each row's mean EM weight, which is small for an outlier."""
        weights = np.empty(len(X))
        for part, posterior in self.condition(X):
            of_components = self.em_weights(part.r2, part.group.rank)
            weights[part.group.rows] = (posterior * of_components).sum(axis=0)
        return weights


def mean_of_members(members: Sequence[StudentMixture], X: Array) -> Array:
    """Replace each missing value by the average of the members' conditional means."""
    size = max(len(member.weights) for member in members)
    filled, groups = np.nan_to_num(X), incomplete_groups(X, size)
    for member in members:
        for part, posterior in member.condition(X, groups):
            means = np.einsum("kn,kin->in", posterior, part.locations)
            filled[part.group.rows, part.group.cells[0]] += means / len(members)
    return filled


def incomplete_groups(X: Array, n_components: int) -> list[PatternGroup]:
    is_missing = np.isnan(X)
    groups = group_rows(is_missing, n_components) if is_missing.any() else []
    return [group for group in groups if group.n_missing]


def _fill(
    out: Array,
    part: Completion,
    labels: Array,
    factors: Array | float,
    rng: np.random.RandomState,
) -> None:
    """Draw a group's missing values into ``out``, each row from its own component."""
    locations = part.locations[labels, :, np.arange(len(labels))].T
    errors = factors * part.draw(labels, rng)
    out[part.group.rows, part.group.cells[0]] = locations + errors
