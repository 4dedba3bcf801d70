"""The training rows, which are read in blocks so that a fit needn't copy them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from ..._stats.columns import Column, centers_and_scales
from ..._stats.spike import Spike
from ..._utils.parallel import Buffers, sum_blocks
from ..._utils.types import Array
from ..._utils.validation import weights_or_ones

T = TypeVar("T")

# A sample of this size gives medians and scales to about 1%, and is quick to sort.
SAMPLE_ROWS = 2**14
# A number that is chosen on n rows costs about 1 / 2n nats per row, so few are needed.
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 2**12


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Weighted rows.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The rows, whose missing values are NaN.
    sample_weight : ndarray of shape (n_rows,) or None
        Their frequency weights, or None if each counts once. Zero skips a row.
    n_jobs : int or None
        The number of threads that share the blocks.
    has_nan : bool
        Whether any value may be missing.
    is_whitened : bool
        Whether ``X`` is in the working coordinates of EM, instead of the data's.
    repeats_by_chance : ndarray of shape (n_rows,) or bool
        Whether a row's copies are independent observations that agree by chance.
        Otherwise they are one observation with a weight.
    """

    X: Array
    sample_weight: Array | None = None
    n_jobs: int | None = None
    has_nan: bool = False
    is_whitened: bool = False
    repeats_by_chance: Array | bool = False

    @classmethod
    def of(
        cls, X: Array, weights: Array | None, n_jobs: int | None, conditional: bool
    ) -> Self:
        """Look for missing values, and drop the rows that have nothing to score."""
        if not np.isnan(X.min(initial=0)):
            return cls(X, weights, n_jobs)
        is_scored = ~np.isnan(X[:, :1] if conditional else X).all(axis=1)
        rows = cls(X, weights, n_jobs, has_nan=True)
        rows = rows.with_weights(rows.weights * is_scored)
        return replace(rows, has_nan=bool(np.isnan(rows.X).any()))

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        """Return the rows of all the parts."""
        X = np.vstack([part.X for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        return cls(X, weights, parts[0].n_jobs, any(part.has_nan for part in parts))

    @cached_property
    def buffers(self) -> Buffers:
        """Scratch arrays, which every pass over these rows shares."""
        return Buffers()

    @cached_property
    def weights(self) -> Array:
        return weights_or_ones(self.sample_weight, len(self.X))

    @cached_property
    def total_weight(self) -> float:
        return float(len(self.X) if self.sample_weight is None else self.weights.sum())

    @cached_property
    def effective_count(self) -> float:
        """Kish's effective sample size. Copies that agree by chance each count."""
        if self.sample_weight is None:
            return self.total_weight
        weights = self.weights
        of_copies = np.where(self.repeats_by_chance, np.minimum(weights, 1), weights)
        return self.total_weight**2 / (weights @ of_copies)

    @cached_property
    def fixed_sample(self) -> Self:
        """The sample from which columns are described. Each has an observed value."""
        sample = self.sample(SAMPLE_ROWS, np.random.default_rng(0))
        if sample.has_nan and (is_unseen := np.isnan(sample.X).all(axis=0)).any():
            weights = self.weights * ~np.isnan(self.X[:, is_unseen]).all(axis=1)
            weights *= sample.total_weight / self.total_weight
            return self.joined(sample, self.with_weights(weights))
        return sample

    def without(self, spike: Spike | None) -> Self:
        """Give the spike's rows no weight."""
        if spike is None:
            return self
        weights = np.array(self.weights)
        weights[spike.rows_within(self.X, 1)] = 0
        return replace(self, sample_weight=weights)

    def with_weights(self, weights: Array) -> Self:
        """Return the rows that have a positive one of these weights."""
        index = slice(None) if weights.all() else np.flatnonzero(weights)
        X, weights = self.X[index], weights[index]
        return replace(self, X=X, sample_weight=weights, repeats_by_chance=False)

    def compact(self) -> Self:
        """Return the rows that have any weight."""
        return self.with_weights(self.weights)

    def sum(self, function: Callable[[Array, Array], T], n_copies: int = 1) -> T:
        """Add up ``function(X, weights)`` over the blocks, none of which is empty.

        ``n_copies`` says how many arrays of a block's size ``function`` works on.
        """

        def of_block(block: slice) -> T:
            # A view of ones would be slow in matrix products, so it is copied.
            X, weights = self.X[block], np.array(self.weights[block])
            if not weights.all():  # If no row has any weight, one stays for its shape.
                kept = np.flatnonzero(weights) if weights.any() else np.zeros(1, int)
                X, weights = X.take(kept, axis=0), weights[kept]
            return function(X, weights)

        return sum_blocks(of_block, self.X, self.n_jobs, n_copies)

    def exceeds(self, size: int) -> bool:
        """Tell whether a sample of this size would leave out half of the rows."""
        return min(len(self.X), self.total_weight) >= 2 * size

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Return ``size`` rows, or all if there are fewer than twice as many.

        The sample is stratified: the cumulative weight is cut into equal intervals,
        and one row is drawn from each. So weights give the same sample as repeated
        rows do.
        """
        if not self.exceeds(size):
            return self.compact()
        fractions = (np.arange(size) + rng.random(size)) / size
        positions: Array = fractions * self.total_weight
        if self.sample_weight is not None:
            positions = np.searchsorted(self.weights.cumsum(), positions, side="right")
        index, counts = np.unique(positions.astype(np.intp), return_counts=True)
        X = self.X.take(index, axis=0, mode="clip")
        return type(self)(X, counts.astype(float), self.n_jobs, self.has_nan)

    def distinct(self, columns: Sequence[Column]) -> Self:
        """Merge equal rows, and sort them along an arbitrary, fixed direction.

        The result is the same in any order and units, and whether rows came repeated
        or weighted. So is every fit to it.
        """
        rows = self.compact()
        center, scale = centers_and_scales(columns)
        # An irrational number stands for a missing value. The cosines of whole numbers
        # have no rational relation, so different rows seldom get the same key.
        standardized = np.nan_to_num((rows.X - center) / scale, nan=np.pi)
        keys = np.einsum("ij,j->i", standardized, np.cos(np.arange(len(scale))))
        order = np.argsort(keys)
        is_new = np.r_[True, np.diff(keys[order]) > 0]
        tied = np.flatnonzero(~is_new)
        differences = standardized[order[tied]] - standardized[order[tied - 1]]
        is_new[tied] = differences.any(axis=1)
        X = rows.X[order[is_new]]
        weights = np.add.reduceat(rows.weights[order], np.flatnonzero(is_new))
        by_chance = _repeats_by_chance(X, weights, columns)
        return replace(rows, X=X, sample_weight=weights, repeats_by_chance=by_chance)

    def folds(self, n_folds: int) -> list[Array]:
        """Divide distinct rows with a fixed seed; return their weights in each fold.

        The copies of a row stay together, or a model would be judged on its own rows.
        Only copies that agree by chance are divided.
        """
        rng = np.random.default_rng(0)
        shares = 1.0 * (rng.permutation(len(self.X)) % n_folds == np.c_[:n_folds])
        [common] = np.nonzero(self.repeats_by_chance & (self.weights > 1))
        copies = np.ceil(self.weights[common]).astype(int)
        shares[:, common] = rng.multinomial(copies, [1 / n_folds] * n_folds).T / copies
        return [weights for weights in shares * self.weights if weights.any()]

    def hold_out(self) -> tuple[Self, Self]:
        """Return the rows to fit, and others that are held out.

        The seed is fixed, and the copies of a row are divided like any other rows.
        """
        share = min(_HELD_OUT_SHARE, _MAX_HELD_OUT / self.total_weight)
        weights, copies = self.weights, np.ceil(self.weights).astype(int)
        n_held = np.random.default_rng(0).binomial(copies, share)
        held = weights * n_held / np.maximum(copies, 1)
        return replace(self, sample_weight=weights - held), self.with_weights(held)


def _repeats_by_chance(X: Array, weights: Array, columns: Sequence[Column]) -> Array:
    """Mark the repeated rows that independent columns would produce at least once.

    Such are all rows of a few small counts, and the nearly empty rows of a sparse
    table. A row with many rare values can only have been copied.
    """
    rows, repeats_by_chance = np.flatnonzero(weights > 1), np.zeros(len(X), bool)
    expected = np.full(len(rows), weights.sum())
    for j, column in enumerate(columns):
        if not len(rows):
            break
        values = X[rows, j]
        index = np.searchsorted(column.values[1:], values + column.step / 2, "right")
        shares = column.counts[index] / column.counts.sum()
        expected *= np.where(np.isnan(values), 1, shares)
        rows, expected = rows[expected > 1], expected[expected > 1]
    repeats_by_chance[rows] = True
    return repeats_by_chance
