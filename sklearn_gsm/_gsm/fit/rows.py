"""The training rows, which are read in blocks so that a fit needs no memory per row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numpy as np

from ..._stats.binning import logarithmic_bin_sums, two_point_summary
from ..._stats.columns import Column
from ..._stats.spike import Spike
from ..._utils.buffers import Buffers
from ..._utils.parallel import row_blocks, sum_blocks
from ..._utils.types import Array
from ..._utils.validation import weights_or_ones
from ..model.whitening import Whitening

T = TypeVar("T")

# A sample of this size gives medians and scales to about 1%, and is quick to sort.
SAMPLE_ROWS = 2**14
# A number that is chosen on n rows costs about 1 / 2n nats per row, so few are needed.
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 2**12


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Weighted rows, which are filtered and transformed as each block is read.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The rows. Missing values are NaN, or are first guesses if ``incomplete`` is set.
    sample_weight : ndarray of shape (n_rows,) or None
        Their frequency weights, or None if each counts once.
    n_jobs : int or None
        The number of threads that share the blocks.
    spike : Spike or None
        If given, its rows are skipped, as are rows of zero weight.
    whitening : Whitening or None
        If given, blocks are read in its working coordinates.
    incomplete : ndarray of shape (n_rows, n_features) or None
        The same rows with NaN for their missing values, always in the data's
        coordinates. The E-step reads these instead of ``X``.
    applied_whitening : Whitening or None
        The whitening that ``X`` has been through, if this is a sample.
    """

    X: Array
    sample_weight: Array | None
    n_jobs: int | None
    spike: Spike | None = None
    whitening: Whitening | None = None
    incomplete: Array | None = None
    applied_whitening: Whitening | None = None

    @cached_property
    def has_nan(self) -> bool:
        return bool(np.isnan(self.X.min(initial=0)))

    @property
    def coordinates(self) -> Whitening:
        """The map to the working coordinates, in which the blocks are read."""
        return cast(Whitening, self.whitening or self.applied_whitening)

    @cached_property
    def buffers(self) -> Buffers:
        """Scratch arrays, which every pass over these rows shares."""
        return Buffers()

    @cached_property
    def weights(self) -> Array:
        return weights_or_ones(self.sample_weight, len(self.X))

    @cached_property
    def total_weight(self) -> float:
        """The total weight of the rows that aren't skipped."""
        if self._all_count_once:
            return float(len(self.X))
        return float(sum(self._weights(block).sum() for block in row_blocks(self.X)))

    @cached_property
    def survey(self) -> Self:
        """A sample with a fixed seed, in which every column has an observed value."""
        sample = self.sample(SAMPLE_ROWS, np.random.default_rng(0))
        if sample.has_nan and (is_unseen := np.isnan(sample.X).all(axis=0)).any():
            is_rare = ~np.isnan(self.X[:, is_unseen]).all(axis=1)
            weights = self._weights(slice(None)) * is_rare
            weights *= sample.total_weight / self.total_weight
            rare = type(self)(self.X, weights, None).without_skipped()
            return self.joined([sample, rare])
        return sample

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all the parts."""
        weights = np.concatenate([part.weights for part in parts])
        return cls(np.vstack([part.X for part in parts]), weights, parts[0].n_jobs)

    def as_observed(self) -> Self:
        """Return the rows in the data's coordinates, with NaN for missing values."""
        if self.incomplete is None:
            return self
        return type(self)(self.incomplete, self.sample_weight, self.n_jobs)

    def without_last_axis(self) -> Self:
        """Return the contexts of a conditional fit's rows, which lack column 0."""
        if self.incomplete is not None:
            missing = np.full(len(self.X), np.nan)
            return replace(self, incomplete=np.c_[missing, self.incomplete[:, 1:]])
        if self.whitening is None:
            return replace(self, X=self.X[:, :-1])
        return replace(
            self, whitening=replace(self.whitening, matrix=self.whitening.matrix[:-1])
        )

    def without_skipped(self) -> Self:
        """Return the rows that count, in the data's coordinates."""
        return self.subset(self._weights(slice(None)) > 0)

    def sum(self, function: Callable[[Array, Array], T], n_copies: int = 1) -> T:
        """Add up ``function(X, weights)`` over the blocks.

        ``n_copies`` says how many arrays of a block's size ``function`` works on.
        """

        def of_block(block: slice) -> T:
            X, weights = self.X[block], self._weights(block)
            if not weights.all():
                is_kept = weights > 0
                is_kept[
                    0
                ] |= not is_kept.any()  # No function need handle an empty block.
                X, weights = X[is_kept], weights[is_kept]
            if self.whitening:
                shape = self.whitening.rank, len(X)
                X = self.buffers.as_float64("rows", X)
                X = self.whitening(X, out=self.buffers.get("whitened", shape))
            return function(X, weights)

        return sum_blocks(of_block, self.X, self.n_jobs, n_copies)

    def exceeds(self, size: int) -> bool:
        """Tell whether a sample of this size would leave out half of the rows."""
        return min(len(self.X), self.total_weight) >= 2 * size

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Return ``size`` rows, or all if there are fewer than twice as many.

        The sample is stratified: the cumulative weight is cut into equal intervals,
        and one row is drawn from each. So weights give the same sample as repeated
        rows do. The result's ``X`` is already filtered and transformed.
        """
        if not self.exceeds(size):
            weights = self._weights(slice(None))
            indices: Array | slice = (
                slice(None) if weights.all() else np.flatnonzero(weights)
            )
            weights = weights[indices]
        else:
            fractions = (np.arange(size) + rng.random(size)) / size
            indices, weights = self._rows_at(fractions * self.total_weight)
        X = self.whitening(self.X[indices]) if self.whitening else self.X[indices]
        return self._select(
            X, weights, indices, self.whitening or self.applied_whitening
        )

    def binned(self) -> Self:
        """Summarize rows of one column by a few thousand points, densest near zero."""
        sums = self.sum(lambda X, weights: logarithmic_bin_sums(X[:, 0], weights))
        values, weights = two_point_summary(sums[:, sums[0] > 0])
        return type(self)(values[:, None], weights, self.n_jobs)

    def subset(self, index: Array) -> Self:
        """Return the rows of a sample that ``index`` selects."""
        return self._select(
            self.X[index], self.weights[index], index, self.applied_whitening
        )

    def distinct(self, columns: Sequence[Column]) -> Self:
        """Merge equal rows, and sort them along an arbitrary, fixed direction.

        The result is the same in any order and units, and whether rows came repeated
        or weighted. So is every fit to it.
        """
        rows = self.without_skipped()
        center, scale = np.array([(c.center, c.scale) for c in columns]).T
        # An irrational number stands for a missing value.
        standardized = np.nan_to_num((rows.X - center) / scale, nan=np.pi)
        keys = np.einsum("ij,j->i", standardized, np.cos(np.arange(len(scale))))
        order = np.argsort(keys)
        is_new = np.r_[True, np.diff(keys[order]) > 0]
        tied = np.flatnonzero(~is_new)
        differences = standardized[order[tied]] - standardized[order[tied - 1]]
        is_new[tied] = differences.any(axis=1)
        weights = np.add.reduceat(rows.weights[order], np.flatnonzero(is_new))
        return type(self)(rows.X[order[is_new]], weights, self.n_jobs)

    def folds(self, n_folds: int, splits_repeats: bool) -> list[Array]:
        """Divide distinct rows at random, and return their weights in each fold.

        The copies of a row stay together, or a model would be judged on its own rows.
        With ``splits_repeats`` they are divided too. The seed is fixed.
        """
        rng = np.random.default_rng(0)
        if splits_repeats:
            copies = np.ceil(self.weights).astype(int)
            shares = rng.multinomial(copies, np.full(n_folds, 1 / n_folds)).T / copies
        else:
            shares = rng.permutation(len(self.X)) % n_folds == np.c_[:n_folds]
        return [share * self.weights for share in shares if share.any()]

    def hold_out(self) -> tuple[Self, Self]:
        """Return the rows to fit, and others in the data's coordinates.

        The seed is fixed, and the copies of a row are divided like any other rows.
        """
        share = min(_HELD_OUT_SHARE, _MAX_HELD_OUT / self.total_weight)
        copies = np.ceil(self.weights).astype(int)
        n_held = np.random.default_rng(0).binomial(copies, share)
        held = self.weights * n_held / np.maximum(copies, 1)
        others = replace(self.as_observed(), sample_weight=held, spike=self.spike)
        return replace(
            self, sample_weight=self.weights - held
        ), others.without_skipped()

    def with_weights(self, weights: Array) -> Self:
        """Return the rows of a sample that have a positive one of these weights."""
        index = np.flatnonzero(weights)
        return replace(self.subset(index), sample_weight=weights[index])

    @property
    def _all_count_once(self) -> bool:
        return self.sample_weight is None and self.spike is None

    def _select(
        self, X: Array, weights: Array, index: Array | slice, applied: Whitening | None
    ) -> Self:
        incomplete = None if self.incomplete is None else self.incomplete[index]
        return type(self)(X, weights, self.n_jobs, None, None, incomplete, applied)

    def _rows_at(self, positions: Array) -> tuple[Array, Array]:
        """Find the rows at increasing positions along the cumulative weight.

        Return their distinct indices, and how many positions fall on each.
        """
        if self._all_count_once:
            return positions.astype(np.intp), np.ones(len(positions))
        indices, start = [], 0.0
        for block in row_blocks(self.X):
            ends = start + np.cumsum(self._weights(block))
            inside = positions[slice(*np.searchsorted(positions, [start, ends[-1]]))]
            indices.append(block.start + np.searchsorted(ends, inside, side="right"))
            start = ends[-1]
        distinct, counts = np.unique(np.concatenate(indices), return_counts=True)
        return distinct, counts.astype(np.float64)

    def _weights(self, block: slice) -> Array:
        weights = np.array(self.weights[block])
        if self.spike:
            weights[self.spike.rows_within(self.X[block], 1)] = 0
        return weights
