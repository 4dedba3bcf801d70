"""A mixture of Student distributions, and what it says of a row's missing values.

``GSMDensity`` learns each component's prior. An ensemble has hundreds of components,
each with a few dozen rows, which are too few for that. So here the degrees of freedom
are fixed. Arrays over components and rows have the shape (n_components, n_rows).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._gsm.conditioning.completion import (
    Completion,
    Conditioner,
    PatternGroup,
    group_rows,
)
from .._gsm.fit.products import Products
from .._gsm.model.mixture import Mixture
from .._stats.logspace import draw_classes, normalize_log_joint
from .._utils.parallel import Buffers
from .._utils.types import Array

# Few enough that an outlier has little pull, and enough to suit light tails too.
DF = 10.0
# The quick route of ``Products`` is taken if its log-likelihood is this accurate.
EXACT = 1e-8
# A block of rows has this many radii and products, which stay in the processor's cache.
# But with fewer rows than the second number, NumPy's overhead would outweigh that.
_CACHED_VALUES, _MIN_BLOCK_ROWS = 2**17, 512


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

    def products(self, tolerance: float) -> Products | None:
        """Return the quick route to the radii of complete rows, if it is accurate."""
        if len(self.weights) == 1:
            return None
        parameters = self.components.locations, self.components.inverse_roots
        return Products.if_accurate(Mixture(self.weights, *parameters, ()), tolerance)

    @cached_property
    def _exact_products(self) -> Products | None:
        return self.products(EXACT)

    def blocks(self, rows: Array) -> list[Array]:
        """Divide the indices of rows into blocks that suit the processor's cache."""
        n_components, d = self.components.locations.shape
        size = max(_CACHED_VALUES // (n_components + d**2 // 2), _MIN_BLOCK_ROWS)
        return [rows[i : i + size] for i in range(0, len(rows), size)]

    def radii(self, X: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the indices of some rows, with their ``r2`` and ``log_jacobians``.

        Both describe the observed values, as in ``Completion``.
        """
        others, buffers = np.arange(len(X)), Buffers()
        if self._exact_products:
            is_complete = ~np.isnan(X).any(axis=1)
            for rows in self.blocks(others[is_complete]):
                r2, _ = self._exact_products.radii(X.take(rows, axis=0), buffers)
                yield rows, r2, self.components.log_jacobians[:, None]
            others = others[~is_complete]
        for part in self.components(X[others]):
            yield others[part.group.rows], part.r2, part.log_jacobians

    def log_joint(self, r2: Array, rank: Array | int, log_jacobians: Array) -> Array:
        """Return the log of each weight times its density, less a constant.

        ``r2`` has the squared radii of the observed values, whose number is ``rank``.
        """
        result = np.log(self.df + r2)
        result *= -(self.df + rank) / 2
        result += log_jacobians + np.log(self.weights)[:, None]
        return result

    def em_weights(self, r2: Array, rank: int) -> Array:
        """Return ``E[z**-2]``, given ``rank`` observed values of this squared radius.

        Its inverse is the factor on the conditional scatter of the missing values,
        which are Student with ``df + rank`` degrees of freedom.
        """
        return (self.df + rank) / (self.df + r2)

    def condition(
        self, X: Array, groups: list[PatternGroup]
    ) -> Iterator[tuple[Completion, Array]]:
        """Yield the completion of each group of rows, with its responsibilities."""
        for group in groups:
            part = self.components.complete(X, group)
            log_joint = self.log_joint(part.r2, group.rank, part.log_jacobians)
            yield part, normalize_log_joint(log_joint)[1]

    def draw(
        self,
        X: Array,
        rng: np.random.RandomState,
        multipliers: Array | float = 1,
        labels: Array | None = None,
    ) -> Array:
        """Fill in the missing values by Gaussian draws, given the multipliers.

        ``multipliers`` has each row's ``z``, and ``labels`` its component. By default
        the component is drawn too.
        """
        out, multipliers = X.copy(), np.broadcast_to(multipliers, len(X))
        for part, posterior in self.condition(X, incomplete_groups(X, [self])):
            rows = part.group.rows
            chosen = draw_classes(posterior, rng) if labels is None else labels[rows]
            locations = part.locations[chosen, :, np.arange(len(rows))].T
            errors = multipliers[rows] * part.draw(chosen, rng)
            out[rows, part.group.cells[0]] = locations + errors
        return out


def conditional_moments(
    members: Sequence[StudentMixture], X: Array, with_variances: bool = True
) -> Array:
    """Describe each missing value under the average of several mixtures.

    The result stacks three arrays of the shape of ``X``, or only the first: the means
    of the components' locations, of their squares, and of the components' variances.
    Observed values get zeros.
    """
    out = np.zeros((3 if with_variances else 1, *X.shape))
    groups = incomplete_groups(X, members)
    for member in members:
        for part, posterior in member.condition(X, groups):
            terms = [part.locations]
            if with_variances:
                terms += [terms[0] ** 2, part.variances]
            means = [np.einsum("kn,kin->in", posterior, term) for term in terms]
            out[:, part.group.rows, part.group.cells[0]] += means
    return out / len(members)


def fill_with_means(members: Sequence[StudentMixture], X: Array) -> Array:
    """Replace each missing value by the average of the members' conditional means."""
    return np.nan_to_num(X) + conditional_moments(members, X, with_variances=False)[0]


def incomplete_groups(
    X: Array, members: Sequence[StudentMixture]
) -> list[PatternGroup]:
    """Group the rows that lack any value, in groups that suit all these mixtures."""
    is_missing, size = np.isnan(X), max(len(member.weights) for member in members)
    groups = group_rows(is_missing, size) if is_missing.any() else []
    return [group for group in groups if group.n_missing]
