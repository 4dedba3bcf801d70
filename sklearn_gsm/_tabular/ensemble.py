"""Ensembles of Student mixtures, each of which starts from a random tree.

The rows are divided into four folds, and each member of an ensemble is fitted without
one of them. So every row has a few members that haven't seen it, and their average
tells how well the ensemble predicts new rows. That chooses the *size*, which is the
number of components of a member.

EM finds only a local optimum, and k-means starts it at clusters that may have nothing
to do with what is predicted. A tree instead makes the split that most raises the
likelihood of a linear model in each half. It chooses among a few random cuts, as
extremely randomized trees do (Geurts, Ernst and Wehenkel, 2006), so members differ.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush

import numpy as np

from .._stats.logspace import draw_classes
from .._utils.parallel import map_tasks
from .._utils.types import Array
from .em import MIN_VARIANCE, Fit, Method, run_em
from .mixture import StudentMixture, fill_with_means
from .table import ENOUGH_ROWS, Table

N_FOLDS = 4
# The largest size that is tried gives a component this many rows per column.
_ROWS_PER_COLUMN = 2
# Limits on the components, and on those times the columns, bound the time per row.
_MAX_COMPONENTS, _MAX_COMPONENTS_TIMES_COLUMNS = 64, 640
# Each size that is tried is this many times smaller than the last.
_SIZE_RATIO = 4
# The single component that all members start from is cheap, and gets more iterations.
_N_ITERATIONS_OF_START = 12
# The number of cuts across random columns that compete at each split.
_N_RANDOM_CUTS = 12
# Each side of a cut keeps this many rows, and borrows this many from the whole part.
_MIN_ROWS, _PSEUDO_OBSERVATIONS = 10, 10
# This keeps a side's sums of squares regular if a feature is tied.
_RIDGE = 0.03
# A cut in the target costs this part of its entropy. At 0.74, halving a Gaussian would
# break even. Just above that, skewed noise is divided too.
_ENTROPY_COST = 0.8
# A larger part is split by looking at a sample of this size, of which each side of a
# cut must keep a few.
_MAX_ROWS, _MIN_SAMPLED_ROWS = 512, 3


@dataclass(frozen=True, eq=False)
class Ensembles:
    """Fits ensembles of any size to one table, and each member only when it is needed.

    If ``n_components`` is given, it is the only size, and every member has exactly that
    many. Otherwise a size is a limit, which a tree may lack the rows to reach.

    Validation takes ``max_held_out`` rows at most. The default is enough to compare
    sizes, and to fit a few parameters.
    """

    table: Table
    method: Method
    n_components: int | None
    n_members: int
    seed: int
    n_jobs: int | None
    verbose: bool
    max_held_out: int = 2000
    _fitted: dict[int, dict[int, StudentMixture]] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def folds(self) -> Array:
        """The fold of each row. Member ``i`` leaves out fold ``i % N_FOLDS``."""
        return self._order.argsort() * N_FOLDS // len(self._order)

    @cached_property
    def held_out(self) -> Array:
        """The rows on which to validate, from the first fold on.

        There are none if too few can be spared.
        """
        return self._order[: self.max_held_out if len(self._order) >= N_FOLDS else 0]

    @cached_property
    def sizes(self) -> list[int]:
        """The numbers of components that are worth trying, from the largest down."""
        if self.n_components:
            return [self.n_components]
        n, d = self.table.X.shape
        by_rows = n * (1 - 1 / N_FOLDS) / (_ROWS_PER_COLUMN * d)
        by_time = min(_MAX_COMPONENTS, _MAX_COMPONENTS_TIMES_COLUMNS / d)
        sizes = [max(int(min(by_rows, by_time)), 1)]
        while sizes[-1] > 1:
            sizes.append(max(round(sizes[-1] / _SIZE_RATIO), 1))
        return sizes

    def best_size(self, loss: Callable[[int], float]) -> int:
        """Try the sizes until one does worse than the last, and then try the smallest.

        A search upward could stop before it sees structure that needs many components.
        ``loss`` is called more than once for a size, so it should keep its results.
        """
        best, *smaller = self.sizes
        for size in smaller:
            if loss(size) > loss(best):
                break
            best = size
        return min(self.sizes[-1], best, key=loss) if smaller else best

    def members(
        self, size: int, which: Iterable[int] | None = None
    ) -> list[StudentMixture]:
        """Return all the members or some, each with at most ``size`` components."""
        fitted = self._fitted.setdefault(size, {})
        which = range(self._n_distinct(size)) if which is None else which
        if new := [i for i in which if i not in fitted]:
            fits = self.fit(size, new, leaves_out=True)
            for i, (_, fit) in zip(new, fits, strict=True):
                fitted[i] = fit.mixture
        return [fitted[i] for i in which]

    def predict_held_out(
        self,
        size: int,
        predict: Callable[[list[StudentMixture], Array], Array],
        X: Array,
    ) -> list[Array]:
        """Call ``predict`` for each fold of the held-out rows ``X``.

        It gets the members that left the fold out, and the fold's part of ``X``. Every
        fold gets equally many members, so up to three are unused.
        """
        parts = np.split(X, 1 + np.flatnonzero(np.diff(self.folds[self.held_out])))
        which = np.arange(self._n_distinct(size) // N_FOLDS * N_FOLDS)
        members = self.members(size, which[which % N_FOLDS < len(parts)].tolist())
        return [predict(members[i :: len(parts)], part) for i, part in enumerate(parts)]

    def fit(
        self, size: int, which: Iterable[int], leaves_out: bool
    ) -> list[tuple[Array, Fit]]:
        """Fit members anew, either without their folds or to rows of all the folds.

        Each comes with the indices of its training rows.
        """
        tasks = [(*self._start, size, i, leaves_out) for i in which]
        return map_tasks(
            self._fit_member,
            tasks,
            self.n_jobs,
            prefer="threads",
            verbose=self.verbose,
            unit="mixture",
        )

    def _fit_member(
        self, start: StudentMixture, filled: Table, size: int, i: int, leaves_out: bool
    ) -> tuple[Array, Fit]:
        """Partition some of the rows by a random tree, and run EM from there.

        A member takes at most ``ENOUGH_ROWS``, or one fold's worth if that is more.
        """
        n = len(self.table.X)
        rng, rows = np.random.default_rng([self.seed, size, i]), np.arange(n)
        if leaves_out and n >= N_FOLDS:
            rows = rows[self.folds != i % N_FOLDS]
        if len(rows) > (enough := max(ENOUGH_ROWS, n // N_FOLDS)):
            rows = rng.choice(rows, enough, replace=False)
        labels = _random_tree(filled.subset(rows), size, rng)
        if self.n_components:
            _halve_until(size, labels, rng)
        seed = int(rng.integers(2**32))
        return rows, run_em(start, self.table.subset(rows), self.method, labels, seed)

    def _n_distinct(self, size: int) -> int:
        """Members of one component have no tree, and differ only by their folds."""
        return self.n_members if size > 1 else N_FOLDS

    @cached_property
    def _order(self) -> Array:
        return np.random.default_rng(self.seed).permutation(len(self.table.X))

    @cached_property
    def _start(self) -> tuple[StudentMixture, Table]:
        """One component for all rows, and the table with its means and EM weights."""
        table, method = self.table, self.method._replace(n_iter=_N_ITERATIONS_OF_START)
        standard = StudentMixture.standard(d := table.X.shape[1])
        without_cells = Table(table.X, table.weights, table.resolutions)
        start = run_em(standard, without_cells, method).mixture
        X, weights = fill_with_means([start], table.X), table.weights.copy()
        if method.is_robust:
            for rows, [r2], _ in start.radii(X):
                weights[rows] *= start.em_weights(r2, d)
        return start, table._replace(X=X, weights=weights)


def _random_tree(table: Table, n_parts: int, rng: np.random.Generator) -> Array:
    """Label complete rows with at most ``n_parts`` parts, by splitting the largest.

    With a target, which is the last column, the likelihood is that of its regression on
    the others. Otherwise it is the joint one.
    """
    X, weights, has_target = table.X, table.weights, table.has_target
    labels, n_labels = np.zeros(len(X), int), 1
    queue = [(-len(X), 0, np.arange(len(X)))]
    while queue and n_labels < n_parts:
        _, label, rows = heappop(queue)
        sample = rows if len(rows) <= _MAX_ROWS else rng.choice(rows, _MAX_ROWS, False)
        min_rows = max(_MIN_ROWS * len(sample) / len(rows), _MIN_SAMPLED_ROWS)
        cut = _best_cut(X[sample], weights[sample], has_target, rng, min_rows)
        if cut is None:
            continue
        is_above = X[rows] @ cut[0] > cut[1]
        labels[rows[is_above]] = n_labels
        heappush(queue, (-is_above.sum(), n_labels, rows[is_above]))
        heappush(queue, (-(~is_above).sum(), label, rows[~is_above]))
        n_labels += 1
    return labels


def _halve_until(n_parts: int, labels: Array, rng: np.random.Generator) -> None:
    """Make up the number of parts, by giving each new label to half of the largest.

    The last label is given first, so that it has a row even if others must go without.
    """
    for label in range(n_parts - 1, labels.max(), -1):
        rows = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[rng.permutation(rows)[::2]] = label


def _best_cut(
    X: Array,
    weights: Array,
    has_target: bool,
    rng: np.random.Generator,
    min_rows: float,
) -> tuple[Array, float] | None:
    """Return the best cut's direction and threshold, or None if none is allowed."""
    if len(X) < 2 * _MIN_ROWS:
        return None
    weights = weights / weights.mean()
    mean = weights @ X / len(X)
    centered = X - mean
    scatter = (centered.T * weights) @ centered
    directions = _directions(centered, weights, scatter, has_target, rng)
    positions = centered @ directions
    n_cuts = positions.shape[1]
    # A cut lies halfway from the mean to a random row, off any tie with either. Every
    # second one favours distant rows, or a rare flag would hardly ever be cut.
    distances = np.where(np.arange(n_cuts) % 2, np.abs(positions), 1)
    chosen = draw_classes(weights[:, None] * distances, rng)
    thresholds = 0.499 * positions[chosen, np.arange(n_cuts)]
    is_above = (positions > thresholds).T
    n_above = is_above.sum(axis=1)
    is_balanced = np.minimum(n_above, len(X) - n_above) >= min_rows
    # A constant direction has positions that differ only by rounding.
    allowed = np.flatnonzero(is_balanced & (np.abs(thresholds) > 1e-9))
    if not len(allowed):
        return None
    counts, scatters = _sides(centered, is_above[allowed] * weights, scatter)
    log_variances = _log_variances(scatters, counts, scatter, len(X), has_target)
    # This is twice the negative log-likelihood of both sides, less a constant.
    losses = (counts * log_variances).reshape(2, -1).sum(axis=0)
    if has_target:
        # The features can't tell on which side of a cut in the target a row lies.
        entropies = -(counts * np.log(counts / len(X))).reshape(2, -1).sum(axis=0)
        losses += 2 * _ENTROPY_COST * entropies * (directions[-1, allowed] != 0)
    # Of cuts that are equal but for rounding, the first is taken.
    best = allowed[np.argmax(losses <= losses.min() + 1e-6)]
    return directions[:, best], thresholds[best] + mean @ directions[:, best]


def _sides(centered: Array, above: Array, whole: Array) -> tuple[Array, Array]:
    """Return the counts and sums of squares of the upper sides, then of the lower.

    ``above`` has each cut's weights of the rows above it, and zeros for the others.
    """
    counts, sums = above.sum(axis=1), above @ centered
    moments = (above[:, None] * np.ascontiguousarray(centered.T)) @ centered
    counts = np.maximum(np.concatenate([counts, len(centered) - counts]), 1e-9)
    sums, scatters = np.vstack([sums, -sums]), np.vstack([moments, whole - moments])
    return counts, scatters - sums[:, :, None] * sums[:, None] / counts[:, None, None]


def _log_variances(
    scatters: Array, counts: Array, whole: Array, n_rows: int, has_target: bool
) -> Array:
    """Return the log of each side's residual variance, or of its generalized variance.

    ``scatters`` and ``whole`` are the sums of squares of the sides and of the part.
    """
    d, n = len(whole), _PSEUDO_OBSERVATIONS
    if has_target:
        ridge = 1e-10 * np.diagonal(whole) + 1e-9
        ridge[:-1] += _RIDGE
        both = np.concatenate([scatters, whole[None]]) + np.diag(ridge)
        # The last pivot is the residual sum of squares of the last column.
        squares = np.linalg.cholesky(both)[:, -1, -1] ** 2
        return np.log((squares[:-1] + n * squares[-1] / n_rows) / (counts + n))
    covariances = (scatters + n * whole / n_rows) / (counts + n)[:, None, None]
    return np.linalg.slogdet(covariances + MIN_VARIANCE * np.eye(d))[1]


def _directions(
    centered: Array,
    weights: Array,
    scatter: Array,
    has_target: bool,
    rng: np.random.Generator,
) -> Array:
    """Return the directions across which to try cuts, as columns.

    They are random columns of the table. A target adds its gradient, and the two
    principal Hessian directions (Li, 1992), along which it curves most up and down. Two
    more cuts are across its residual, which can separate modes.
    """
    d = centered.shape[1]
    axes = np.eye(d)[:, rng.integers(max(d - has_target, 1), size=_N_RANDOM_CUTS)]
    if not has_target or d == 1:
        return axes
    X, y = centered[:, :-1], centered[:, -1]
    ridge = np.diag(_RIDGE + MIN_VARIANCE * len(X) + 1e-10 * np.diag(scatter)[:-1])
    whitening = np.linalg.inv(np.linalg.cholesky(scatter[:-1, :-1] + ridge))
    slopes = whitening.T @ whitening @ scatter[:-1, -1]
    hessian = whitening @ (X.T * weights * (y - X @ slopes)) @ X @ whitening.T
    curved = whitening.T @ np.linalg.eigh(hessian)[1][:, [0, -1]]
    # An eigenvector's sign depends on LAPACK, so an arbitrary fixed vector sets it.
    curved *= np.where(np.cos(np.arange(d - 1)) @ curved < 0, -1, 1)
    of_features = np.vstack([np.column_stack([slopes, curved]), np.zeros(3)])
    residual = np.append(-slopes, 1)
    return np.column_stack([axes, of_features, residual, residual])
