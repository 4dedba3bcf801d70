"""Ensembles of Student mixtures, and the search for their number of components.

The rows are divided into four folds, and each member of an ensemble is fitted without
one of them. So every row has a few members that haven't seen it, and their average
tells how well the ensemble predicts new rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._utils.parallel import map_tasks
from ..._utils.types import Array
from ..table import Table
from .em import Method, run_em
from .partition import random_partition
from .student import StudentMixture, mean_of_members

N_FOLDS = 4
# The largest size that is tried gives a component this many rows per column.
_ROWS_PER_COLUMN = 2
# Limits on the components, and on those times the columns, bound the time per row.
_MAX_COMPONENTS, _MAX_COMPONENTS_TIMES_COLUMNS = 64, 640
# Each size that is tried is this many times smaller than the last.
_SIZE_RATIO = 4
# The single component that all members start from is cheap, and gets more iterations.
_N_ITERATIONS_OF_START = 12
# A member takes this many rows at most, or one fold's worth if that is more.
_ENOUGH_ROWS = 10_000


class Member(NamedTuple):
    """A mixture, the indices of its training rows, and their values as last drawn."""

    mixture: StudentMixture
    rows: Array
    X: Array


@dataclass(frozen=True, eq=False)
class Ensembles:
    """Fits ensembles of any size to one table, and each member only when it is needed.

    Validation takes ``max_held_out`` rows at most. The default is enough to compare
    sizes, and to fit a few parameters.
    """

    table: Table
    method: Method
    n_members: int
    seed: int
    n_jobs: int | None
    verbose: bool
    max_held_out: int = 2000
    _fitted: dict[tuple[int, int], StudentMixture] = field(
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
        n, d = self.table.X.shape
        by_rows = n * (1 - 1 / N_FOLDS) / (_ROWS_PER_COLUMN * d)
        by_time = min(_MAX_COMPONENTS, _MAX_COMPONENTS_TIMES_COLUMNS / d)
        sizes = [max(int(min(by_rows, by_time)), 1)]
        while sizes[-1] > 1:
            sizes.append(max(round(sizes[-1] / _SIZE_RATIO), 1))
        return sizes

    def best_size(self, loss: Callable[[int], float]) -> int:
        """Try the sizes until one does worse than the last, and then try one component.

        A search upward could stop before it sees structure that needs many components.
        """
        best, *smaller = self.sizes
        if not smaller:
            return best
        least = loss(best)
        for size in smaller:
            if (found := loss(size)) > least:
                return 1 if size > 1 and loss(1) <= least else best
            best, least = size, found
        return best

    def members(
        self, size: int, which: Iterable[int] | None = None
    ) -> list[StudentMixture]:
        """Return all the members or some, each with at most ``size`` components."""
        which = range(self._n_distinct(size)) if which is None else which
        keys = [(size, i) for i in which]
        if new := [key for key in keys if key not in self._fitted]:
            fits = self.fit(size, [i for _, i in new], leaves_out=True)
            self._fitted.update(zip(new, (fit.mixture for fit in fits), strict=True))
        return [self._fitted[key] for key in keys]

    def predict_held_out(
        self, size: int, predict: Callable[[StudentMixture, Array], Array], X: Array
    ) -> Array:
        """Apply to each of the held-out rows ``X`` the members that left it out.

        ``predict(member, X)`` has the rows along its last axis. The result has one more
        axis in front, for the members.
        """
        parts = np.split(X, 1 + np.flatnonzero(np.diff(self.folds[self.held_out])))
        which = np.arange(self._n_distinct(size) // N_FOLDS * N_FOLDS)
        members = self.members(size, which[which % N_FOLDS < len(parts)].tolist())
        predictions = [
            [predict(member, part) for member in members[fold :: len(parts)]]
            for fold, part in enumerate(parts)
        ]
        return np.concatenate(predictions, axis=-1)

    def fit(self, size: int, which: Iterable[int], leaves_out: bool) -> list[Member]:
        """Fit members anew, either without their folds or to rows of all the folds."""
        n, tasks = len(self.table.X), []
        enough = max(_ENOUGH_ROWS, n // N_FOLDS)
        for i in which:
            rng, rows = np.random.default_rng([self.seed, size, i]), np.arange(n)
            if leaves_out and n >= N_FOLDS:
                rows = rows[self.folds != i % N_FOLDS]
            if len(rows) > enough:
                rows = rng.choice(rows, enough, replace=False)
            tasks.append((self.table, *self._start, rows, size, self.method, rng))
        return map_tasks(
            _fit_member,
            tasks,
            self.n_jobs,
            prefer="threads",
            verbose=self.verbose,
            unit="mixture",
        )

    def _n_distinct(self, size: int) -> int:
        """Members of one component have no tree, and differ only by their folds."""
        return self.n_members if size > 1 else N_FOLDS

    @cached_property
    def _order(self) -> Array:
        return np.random.default_rng(self.seed).permutation(len(self.table.X))

    @cached_property
    def _start(self) -> tuple[StudentMixture, Table]:
        """One component for all the rows, and the table as that fills and weighs it."""
        method = self.method._replace(n_iter=_N_ITERATIONS_OF_START)
        standard = StudentMixture.standard(self.table.X.shape[1])
        table = self.table
        without_cells = Table(table.X, table.weights, table.resolutions)
        start = run_em(standard, without_cells, method).mixture
        X = mean_of_members([start], table.X)
        weights = table.weights * (start.row_weights(X) if method.is_robust else 1)
        return start, table._replace(X=X, weights=weights)


def _fit_member(
    table: Table,
    start: StudentMixture,
    filled: Table,
    rows: Array,
    size: int,
    method: Method,
    rng: np.random.Generator,
) -> Member:
    """Partition some of the rows by a random tree, and run EM from there."""
    labels = random_partition(filled.subset(rows), size, rng)
    seed = int(rng.integers(2**32))
    fit = run_em(start, table.subset(rows), method, labels, seed)
    return Member(fit.mixture, rows, fit.table.X)
