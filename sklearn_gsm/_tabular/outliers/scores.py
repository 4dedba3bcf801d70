"""How unusual a row is, under Student mixtures of several sizes and folds.

A component of weight ``w`` and scatter ``Q`` gives a row of ``d`` columns the joint
density ``w |Q|^(-1/2) (df + r2)^(-(df + d) / 2)``, up to a constant. That is a falling
power of the row's *distance* from the component, ::

    factor * (df + r2),  with  factor = (w |Q|^(-1/2))^(-2 / (df + d)).

A mixture's score is the logarithm of the least distance. It ranks rows as the density
of their likeliest component does, and needs no exponential for each component.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from ..._gsm.conditioning.completion import Conditioner
from ..._stats.k_means import nearest_centers
from ..._stats.robust import distinct_values, weighted_quantiles
from ..._utils.parallel import fill_blocks, map_tasks
from ..._utils.types import Array
from ..em import Fit, Method, Moments, joint_m_step, run_em
from ..ensemble import N_FOLDS
from ..mixture import StudentMixture, fill_with_means
from ..table import ENOUGH_ROWS, Table
from .null import NullDistribution

# The degrees of freedom for scoring. With so few, a score is nearly the logarithm of
# ``r2`` throughout its tail, as ``null`` assumes, even if there is only one column.
_SCORING_DF = 1.0
# The numbers of components, beside a single one whose columns are independent.
_SIZES = (1, 2, 6, 24)
# The time to score a component grows with the square of the number of columns. So a
# table with more columns than this gets fewer components.
_WIDE, _SIZES_IF_WIDE = 20, (1, 2, 16)
# A component gets at least this many rows on average, and that many per column.
_MIN_ROWS, _MIN_ROWS_PER_COLUMN = 6, 0.25
# This bounds the time and the memory for a wide table.
_MAX_COMPONENTS_TIMES_COLUMNS = 1600
# The ridge is the variance that is added to each standardized column. In a mixture it
# keeps a component from collapsing onto tied values. A single component needs less, and
# so notices a row that breaks a close relation between columns.
_RIDGE_OF_MIXTURE, _RIDGE_OF_ONE = 0.1**2, 0.01**2
# More iterations of EM hardly change how rows are ranked.
_N_ITER = 5
# This many rows give a p-value of 0.001 to within a tenth.
_MAX_CALIBRATION_ROWS = 100_000
# Four folds rank a little better than two. But the time to score a row grows with the
# square of its length, so a table with more columns than this gets two, provided that
# it has that many rows per column.
_MANY_COLUMNS, _MANY_ROWS_PER_COLUMN = 16, 40
# The position of the single, correlated component among a fold's mixtures.
_SINGLE = 1
# One component fits most tables badly, so its baseline is raised by this many
# interquartile ranges of its scores.
_ALLOWANCE_OF_SINGLE = 0.4
# A robust scatter is fitted to this proportion of the rows, which leaves room for more
# than the most outliers that ``null`` allows.
_CORE = 0.75
# A value within this many steps of its column's median is never a gross outlier.
_FREE_STEPS = 4
# The scores of rows of 1,500 Gaussian columns have this interquartile range. A smaller
# one can come only from ties.
_MIN_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Scorer:
    """For each fold, mixtures of several sizes that were fitted without it.

    ``mixture`` has all their components, scaled so that their ``r2`` include the
    ``factors``. Mixture ``i`` has those from ``edges[i]`` to ``edges[i + 1]``.
    ``dimensions`` has each column's mean contribution to each component's plain ``r2``.
    It is 1 if the column varies freely, and near 0 if only the ridge widens it.

    ``baselines`` has about the upper quartile of each mixture's scores. A row's score
    is its highest excess over a baseline, much as Tippett's method takes the least
    p-value. For a training row that usually comes from the fold that left it out, so
    training rows and new ones are scored alike. The unit is ``spread``, the
    interquartile range of a single component's scores.
    """

    mixture: StudentMixture
    edges: Array
    factors: Array
    dimensions: Array
    baselines: Array
    spread: float

    @classmethod
    def of(cls, fits: list[Fit]) -> Self:
        """Join the mixtures, with the baselines 0 and the unit 1."""
        mixture = StudentMixture.average([fit.mixture for fit in fits])
        edges = np.cumsum([0, *(len(fit.mixture.weights) for fit in fits)])
        counts = np.concatenate([fit.moments.counts for fit in fits])
        squares = np.concatenate([fit.moments.squares for fit in fits])
        components = mixture.components
        traces = np.vecdot(components.precisions, squares)
        dimensions = (traces / counts[:, None]).clip(0, 1)
        log_heights = np.log(mixture.weights) + components.log_jacobians
        factors = np.exp(-2 / (_SCORING_DF + squares.shape[1]) * log_heights)[:, None]
        roots = components.inverse_roots * np.sqrt(factors[:, None])
        scaled = replace(mixture, components=Conditioner(components.locations, roots))
        return cls(scaled, edges, factors, dimensions, np.zeros(len(fits)), 1)

    def __call__(self, X: Array) -> Array:
        """Score standardized rows, in an array of shape (n_rows, n_mixtures)."""
        out = np.empty((len(self.baselines), len(X)))
        for rows, distances in self._distances(X):
            for scores, (first, last) in zip(out, pairwise(self.edges), strict=True):
                scores[rows] = np.log(distances[first:last].min(axis=0))
        out -= self.baselines[:, None]
        out /= self.spread
        return out.T

    def shares(self, X: Array) -> Array:
        """Divide each row's ``r2`` among its columns, in proportions that sum to 1.

        It is that of the component which sets the row's score. A column's part of
        ``r2 = x' P x`` is its Shapley value ``x[j] (P x)[j]`` (Mayrhofer and Filzmoser,
        2023). A negative one counts as 0.
        """
        owners = np.arange(len(self.baselines)).repeat(np.diff(self.edges))[:, None]
        worst, nearest = self(X).argmax(axis=1), np.empty(len(X), int)
        for rows, distances in self._distances(X):
            nearest[rows] = np.where(owners == worst[rows], distances, np.inf).argmin(0)
        out, components = np.empty(X.shape), self.mixture.components
        for k in np.unique(nearest):
            [rows], root = np.nonzero(nearest == k), components.inverse_roots[k]
            deviations = X[rows] - components.locations[k]
            if np.isnan(deviations).any():
                centered = Conditioner(np.zeros((1, len(root))), root[None])
                component = StudentMixture(np.ones(1), centered)
                deviations = fill_with_means([component], deviations)
            out[rows] = np.maximum(deviations * (deviations @ root.T @ root), 0)
        out[np.isnan(X)] = 0
        return out / np.maximum(out.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def _distances(self, X: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the indices of some rows, and their distances from all components.

        Missing values are expected to lengthen a distance in proportion to their
        dimensions. That keeps rows with different missing columns comparable.
        """
        whole = _SCORING_DF + self.dimensions.sum(axis=1, keepdims=True)
        is_missing = np.isnan(X)
        for rows, distances, _ in self.mixture.radii(X):
            distances += _SCORING_DF * self.factors
            if is_missing[rows[0]].any():  # Complete rows come apart from the others.
                distances *= whole / (whole - self.dimensions @ is_missing[rows].T)
            yield rows, distances


def fit_scorer(
    table: Table, seed: int, n_jobs: int | None, verbose: bool
) -> tuple[Scorer, NullDistribution]:
    """Fit the mixtures, and calibrate them on the rows that they left out."""
    rng = np.random.default_rng(seed)
    table = table.subset(rng.permutation(len(table.X))[:_MAX_CALIBRATION_ROWS])
    folds, fits = _fit_folds(table, rng, n_jobs, verbose)
    scorer = Scorer.of([fit for of_fold in fits for fit in of_fold])
    n, weights = len(table.X), table.weights
    scores = fill_blocks(np.empty((n, len(scorer.baselines))), scorer, table.X, n_jobs)

    # From here on, the axes are those of the rows, the folds and the sizes.
    scores = scores.reshape(n, len(fits), -1)
    baselines, spreads = _quartiles_and_spreads(scores, weights)
    spread, excesses = spreads[:, _SINGLE].mean(), scores - baselines
    # A large mixture scores its own rows far too well, which its baseline makes up for.
    # It moves by the quartile of the held-out scores, relative to that of all of them.
    baselines += _quartiles_and_spreads(excesses[np.arange(n), folds], weights)[0]
    baselines -= _quartiles_and_spreads(excesses.mean(axis=1), weights)[0]
    baselines[:, : _SINGLE + 1] += _ALLOWANCE_OF_SINGLE * spread

    by_fold = (scores - baselines).max(axis=2) / spread
    # A new row gets the worst of several held-out scores. The other folds tell by about
    # how much that exceeds a single one.
    others = np.where(folds[:, None] == np.arange(len(fits)), np.nan, by_fold)
    excess = np.median(np.nanmax(others, axis=1) - np.nanmean(others, axis=1))
    null = NullDistribution.fit(by_fold[np.arange(n), folds] + excess, weights)
    return replace(scorer, baselines=baselines.ravel(), spread=spread), null


def _fit_folds(
    table: Table, rng: np.random.Generator, n_jobs: int | None, verbose: bool
) -> tuple[Array, list[list[Fit]]]:
    """Return the fold of each of the shuffled rows, and the mixtures without each."""
    n, d = table.X.shape
    n_folds = 2 if d > _MANY_COLUMNS and n > _MANY_ROWS_PER_COLUMN * d else N_FOLDS
    folds, normal = np.arange(n) % n_folds, np.flatnonzero(~_gross_outliers(table))
    folds[normal] = np.arange(len(normal)) % n_folds
    by_rows = len(normal) * (1 - 1 / n_folds) / max(_MIN_ROWS, _MIN_ROWS_PER_COLUMN * d)
    limit = max(int(min(by_rows, _MAX_COMPONENTS_TIMES_COLUMNS / d)), 1)
    sizes = {min(size, limit) for size in (_SIZES_IF_WIDE if d > _WIDE else _SIZES)}
    tasks = []
    for fold, generator in enumerate(rng.spawn(n_folds)):
        training = normal[folds[normal] != fold] if len(normal) > 1 else normal
        training = generator.permutation(training)[:ENOUGH_ROWS]
        tasks.append((table.subset(training), sorted(sizes), generator))
    return folds, map_tasks(
        _fit_sizes, tasks, n_jobs, prefer="threads", verbose=verbose, unit="fold"
    )


def _fit_sizes(table: Table, sizes: list[int], rng: np.random.Generator) -> list[Fit]:
    """Fit a component with independent columns, and then a mixture of each size.

    A mixture starts at random rows. k-means++ would give outliers components.
    """
    standard = StudentMixture.standard(table.X.shape[1])
    independent = run_em(standard, table, Method(_diagonal_m_step, _N_ITER))
    method = Method(partial(_m_step, ridge=_RIDGE_OF_ONE), _N_ITER)
    one = run_em(independent.mixture, table, method)
    fits, X = [independent, one], fill_with_means([one.mixture], table.X)
    for size in sizes[1:]:
        seeds = X[np.argsort(rng.exponential(size=len(X)) / table.weights)[:size]]
        _, labels = np.unique(nearest_centers(X, seeds), return_inverse=True)
        method = Method(_m_step, _N_ITER)
        fits.append(run_em(one.mixture, table, method, labels))
    return fits


def _m_step(
    moments: Moments, resolutions: Array, ridge: float = _RIDGE_OF_MIXTURE
) -> Conditioner:
    """Add the ridge, and the rounding error that only a mixture would otherwise get."""
    floor = ridge + (len(moments.counts) == 1) * resolutions**2 / 12
    return joint_m_step(moments, resolutions, floor)


def _diagonal_m_step(moments: Moments, resolutions: Array) -> Conditioner:
    squares = moments.squares * np.eye(len(resolutions))
    return _m_step(moments._replace(squares=squares), resolutions)


def _gross_outliers(table: Table) -> Array:
    """Mark the rows that lie too far out to be in the tail of the others.

    A cluster of outliers can stretch a fitted scatter until it looks normal. So the
    first radii are plain distances from the columns' medians. The next are under a
    scatter of the nearest rows, as in a concentration step of Rousseeuw and Van
    Driessen (1999). A row is marked if either radius is too large.

    The first few steps of a discrete column don't count. The nearest rows may all have
    one value there, and every row with a flag or a rarer category would look remote.
    """
    free, weights = _FREE_STEPS * table.resolutions, table.weights
    table = table._replace(X=table.X - table.X.clip(-free, free))
    standard = StudentMixture.standard(table.X.shape[1])
    first = _log_radii(standard, table.X)
    limit = weighted_quantiles(*distinct_values(first, weights), _CORE)
    core = table.subset(np.flatnonzero(first <= limit)[:ENOUGH_ROWS])
    robust = run_em(standard, core, Method(_m_step, _N_ITER)).mixture
    is_gross = np.zeros(len(first), bool)
    for radii in first, _log_radii(robust, table.X):
        scores = radii / _quartiles_and_spreads(radii, weights)[1]
        is_gross |= scores > NullDistribution.fit(scores, weights).scores[-1]
    return is_gross


def _log_radii(model: StudentMixture, X: Array) -> Array:
    """Return about the log of each row's ``r2`` per observed value."""
    out = np.empty(len(X))
    for rows, [r2], _ in model.radii(X):
        out[rows] = r2
    return np.log((1 + out) / (1 + (~np.isnan(X)).sum(axis=1)))


def _quartiles_and_spreads(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return the upper quartiles and the interquartile ranges along the first axis."""

    def quartiles(x: Array) -> Array:
        return weighted_quantiles(*distinct_values(x, weights), [0.25, 0.75])

    low, high = np.apply_along_axis(quartiles, 0, scores)
    return high, np.maximum(high - low, _MIN_SPREAD)
