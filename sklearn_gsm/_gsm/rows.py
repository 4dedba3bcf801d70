"""Training rows, read block by block so that a fit needs no memory per row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from .._parallel import blocks_of, sum_blocks
from .._spike import Spike
from .._typing import Array
from .frame import Frame

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of positive weight, less those of a spike, as seen in a frame."""

    X: Array
    weights: Array
    n_jobs: int | None
    spike: Spike | None = None
    frame: Frame | None = None

    @cached_property
    def total(self) -> float:
        """The rows' weight."""
        return float(sum(self._weights(block).sum() for block in blocks_of(self.X)))

    def sum(self, function: Callable[[Array, Array], T], n_copies: int = 1) -> T:
        """Add up ``function(X, weights)`` over blocks, of which it holds ``n_copies``."""
        return sum_blocks(
            lambda block: function(*self._read(self.X[block], self._weights(block))),
            self.X,
            self.n_jobs,
            n_copies,
        )

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Return about ``size`` rows, or all if there are under twice as many.

        One is drawn from each stretch of equal weight, so that weights give the same
        sample as repeated rows.
        """
        stride = self.total // size
        if stride < 2:
            X, weights = self._read(self.X, self._weights(slice(None)))
        else:
            n = int(self.total // stride)
            places = stride * (np.arange(n) + rng.random(n))
            indices, counts = np.unique(self._locate(places), return_counts=True)
            X, weights = self._read(self.X[indices], counts.astype(np.float64))
        return replace(self, X=X, weights=weights, spike=None, frame=None)

    def joined(self, other: "Rows") -> Self:
        """Return these rows followed by others."""
        weights = np.r_[self.weights, other.weights]
        return replace(self, X=np.vstack([self.X, other.X]), weights=weights)

    def _locate(self, places: Array) -> Array:
        """Index the rows at these increasing places along the cumulative weight."""
        indices, passed = [], 0.0
        for block in blocks_of(self.X):
            ends = passed + np.cumsum(self._weights(block))
            own = places[slice(*np.searchsorted(places, [passed, ends[-1]]))]
            indices.append(block.start + np.searchsorted(ends, own, side="right"))
            passed = ends[-1]
        return np.concatenate(indices)

    def _weights(self, block: slice) -> Array:
        weights = np.array(self.weights[block])
        if self.spike:
            weights[self.spike.nearby(self.X[block], 1)] = 0
        return weights

    def _read(self, X: Array, weights: Array) -> tuple[Array, Array]:
        if not weights.all():
            X, weights = X[weights > 0], weights[weights > 0]
        return self.frame(X) if self.frame else X, weights
