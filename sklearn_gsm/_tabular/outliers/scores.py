"""How unusual a row is under many Student mixtures at once.

A component of weight ``w`` and scatter ``Q`` gives a row of ``d`` columns the joint
density ``w |Q|^(-1/2) (DF + r2)^(-(DF + d) / 2)``, up to a constant. That is a falling
power of the row's *distance* from the component, ::

    factor * (DF + r2),  with  factor = (w |Q|^(-1/2))^(-2 / (DF + d)).

A mixture's score is the logarithm of the least distance. It ranks rows as the density
of their likeliest component does, and needs no exponential for each component.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ..._gsm.conditioning.completion import Completion, Conditioner
from ..._utils.types import Array
from ..mixtures.student import StudentMixture
from .mixtures import Member
from .quadratic import QuadraticForms

# The degrees of freedom for scoring. With so few, a score is nearly the logarithm of
# ``r2`` throughout its tail, as ``null`` assumes, even if there is only one column.
DF = 1.0
# Up to this many columns, the products of all pairs of them fit in the cache.
_MAX_EXPANDED_COLUMNS = 128


@dataclass(frozen=True, eq=False)
class Distances:
    """The components of several mixtures, side by side.

    Mixture ``i`` has the components ``edges[i]`` up to ``edges[i + 1]``. ``dimensions``
    are those of ``Member``. ``whitening`` roughly decorrelates the columns.
    """

    components: Conditioner
    factors: Array
    dimensions: Array
    edges: Array
    whitening: Array

    @classmethod
    def of(cls, members: Sequence[Member], whitening: Array) -> Self:
        mixtures = [member.mixture for member in members]
        components = StudentMixture.average(mixtures).components
        log_weights = np.log(np.concatenate([m.weights for m in mixtures]))
        power = -2 / (DF + len(whitening))
        factors = np.exp(power * (log_weights + components.log_jacobians))
        dimensions = np.concatenate([member.dimensions for member in members])
        edges = np.cumsum([0, *(len(m.weights) for m in mixtures)])
        return cls(components, factors, dimensions, edges, whitening)

    def scores(self, X: Array) -> Array:
        """Return each mixture's score of each row, of shape (n_mixtures, n_rows)."""
        out = np.empty((len(self.edges) - 1, len(X)))
        others = np.arange(len(X))
        if X.shape[1] <= _MAX_EXPANDED_COLUMNS:
            Y = self.whitening @ X.T
            others = others[~self._expansion.is_accurate(Y)]
            Y[:, others] = 0
            for rows, distances in self._expansion(Y):
                out[:, rows] = self._least(distances)
        for part, distances in self._by_completion(X[others]):
            out[:, others[part.group.rows]] = self._least(distances)
        return np.log(out, out=out)

    def shares(self, X: Array, chosen: Array) -> Array:
        """Divide each row's ``r2`` among its columns, in proportions that sum to 1.

        ``chosen`` has shape (n_choices, n_rows), and names mixtures. The result is the
        mean over their nearest components. A column's part of ``r2 = x' P x`` is its
        Shapley value ``x[j] (P x)[j]`` (Mayrhofer and Filzmoser, 2023). A negative one
        counts as 0.
        """
        out = np.zeros(X.shape)
        for part, distances in self._by_completion(X):
            rows, index = part.group.rows, np.arange(len(part.group.rows))
            nearest = [
                a + distances[a:b].argmin(axis=0) for a, b in pairwise(self.edges)
            ]
            picked = np.array(nearest)[chosen[:, rows], index]
            gradients = self.components.inverse_roots.swapaxes(1, 2) @ part.standardized
            parts = part.deviations[picked, :, index] * gradients[picked, :, index]
            parts = np.where(np.isnan(X[rows]), 0, parts.clip(0))
            totals = np.maximum(parts.sum(axis=2, keepdims=True), np.finfo(float).tiny)
            out[rows] = (parts / totals).mean(axis=0)
        return out

    def _least(self, distances: Array) -> list[Array]:
        return [distances[a:b].min(axis=0) for a, b in pairwise(self.edges)]

    def _by_completion(self, X: Array) -> Iterator[tuple[Completion, Array]]:
        """Yield groups of any rows, with distances of shape (n_components, n_rows).

        Missing values are expected to lengthen a distance in proportion to their
        dimensions. That keeps rows with different missing columns comparable.
        """
        whole = DF + self.dimensions.sum(axis=1, keepdims=True)
        for part in self.components(X):
            missing = self.dimensions[:, part.group.columns].sum(axis=1)
            factors = self.factors[:, None] * whole / (whole - missing)
            yield part, factors[:, part.group.pattern] * (DF + part.r2)

    @cached_property
    def _expansion(self) -> QuadraticForms:
        """The distances of complete rows, as forms in the whitened values and a 1."""
        roots, locations = self.components.inverse_roots, self.components.locations
        linear = roots @ np.linalg.inv(self.whitening)
        affine = np.concatenate([linear, -roots @ locations[:, :, None]], axis=2)
        forms = affine.swapaxes(1, 2) @ affine
        forms[:, -1, -1] += DF
        return QuadraticForms.of(forms, self.factors)
