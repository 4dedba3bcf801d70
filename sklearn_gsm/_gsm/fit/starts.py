"""EM from scratch: its starting point, and its first iterations on samples.

One component starts as a Student whose scatter is the identity, which suits whitened
rows.

Components may differ in location, as k-means assumes. In zero-mean data, such as
wavelet coefficients, they differ in direction or in magnitude instead. So a mixture has
a multi-start: the rows are partitioned in three such ways, each partition gets a short
run of EM, and the likeliest result is kept (Biernacki, Celeux and Govaert, 2003).

Until the start is found, all components have the same fixed Student prior, whose
iterations are quick. Its tails are those of the rows as a whole. With lighter ones,
components would be spent on the tails that their final priors can cover.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._stats.k_means import k_means, nearest_seeds
from ..._stats.robust import (
    RELATIVE_BIN_WIDTH,
    logarithmic_bin_sums,
    two_point_summary,
    weighted_quantiles,
)
from ..._utils.types import Array
from ..model.mixture import Mixture, squared_norms, standardize
from ..priors import StudentPrior
from .em import EMSettings, EStep, FitState, MStep, Statistics, bordered_moment, run_em
from .preprocessing import Settings
from .priors import PriorLearner, Radii, StudentLearner
from .rows import SAMPLE_ROWS, TrainingRows
from .whitening import Whitening

# A Student's EM weights are bounded, so it is a safe start for any prior. With this
# many degrees of freedom an outlier has little pull, and light tails are nearly right.
_LIGHTEST_PRIOR = StudentPrior(10)
# Iterations under that prior aren't worth taking beyond this gain per row.
_LEAST_TOL = 1e-4
# The partitions use a quarter of the rows, but at least this many.
_MIN_ROWS = 1000
# The short runs need only rank the partitions, and needn't converge.
_SHORT_RUN_ITERATIONS = 8
# Components are well separated if each one's location lies at a Mahalanobis radius of
# over this from all the others. The halves of one cluster are 3 to 4 apart.
_MIN_SEPARATION = 4.5
# For k-means, squared norms are softly capped at this many times the number
# of columns, so that outliers don't become clusters.
_MAX_SQUARED_NORM = 50
# The first sample has at least this many rows for each component and column. The second
# is so many times the first that its sampling error is half.
_SAMPLE_ROWS_PER_COLUMN, _SAMPLE_GROWTH = 30, 4
# EM on a sample stops at a gain of this fraction of the expected loss from sampling.
_FRACTION_OF_SAMPLING_ERROR = 0.02


def fit_from_scratch(
    rows: TrainingRows, settings: Settings, em: EMSettings, rng: np.random.Generator
) -> FitState:
    """Run EM from the best of ``n_init`` starts, on growing samples of the rows.

    A fit of ``p`` parameters to ``m`` of the ``N`` rows loses about
    ``(p / 2) (1 / m - 1 / N)`` nats per row, so EM on a sample needn't be exact. Here
    ``n * d**2`` is a rough stand-in for ``p / 2``. A single long column is binned
    instead.
    """
    n, d = settings.n_components, em.whitening.rank
    if n == d == 1 and not rows.has_nan and rows.exceeds(SAMPLE_ROWS):
        state, is_exact = fit_to_bins(sums_in_bins(em.whitening, rows), em)
        return state if is_exact else run_em(rows, state.mixture, em)

    def settings_for(sample: TrainingRows) -> EMSettings:
        loss = n * d**2 * (1 / sample.total_weight - 1 / rows.total_weight)
        return replace(em, tol=max(em.tol, _FRACTION_OF_SAMPLING_ERROR * loss))

    size = max(SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * n * d)
    sample = rows.sample(size, rng)
    loose, n_init = settings_for(sample), settings.n_init if n > 1 else 1
    starts = (_starting_point(sample, n, loose, rng) for _ in range(n_init))
    state = max((run_em(sample, s, loose) for s in starts), key=lambda s: s.objective)
    if rows.exceeds(_SAMPLE_GROWTH * size):
        sample = rows.sample(_SAMPLE_GROWTH * size, rng)
        state = run_em(sample, state.mixture, settings_for(sample))
    return run_em(rows, state.mixture, em) if rows.exceeds(size) else state


def sums_in_bins(whitening: Whitening, rows: TrainingRows) -> Array:
    """Sum rows of one working coordinate in bins that are narrowest near zero."""
    return rows.sum(lambda X, w: logarithmic_bin_sums(whitening(X)[:, 0], w))


def fit_to_bins(sums: Array, em: EMSettings) -> tuple[FitState, bool]:
    """Fit one component to ``sums_in_bins``, and tell if that is the fit to their rows.

    It isn't if 1% of the rows lie within one bin's width of the fitted location.
    """
    values, weights = two_point_summary(sums[:, sums[0] > 0])
    X = em.whitening.origin + np.outer(values, em.whitening.inverse)
    bins = TrainingRows(X, weights)
    state = run_em(bins, change_prior(bins, standard_mixture(1, 1), em), em)
    [[peak]] = state.mixture.locations
    is_near = np.abs(values - peak) < RELATIVE_BIN_WIDTH * np.abs(peak)
    return state, weights[is_near].sum() < 0.01 * weights.sum()


def standard_mixture(n: int, d: int) -> Mixture:
    """Return ``n`` equal Students at zero, whose scatter is the identity."""
    identities, priors = np.tile(np.eye(d), (n, 1, 1)), [_LIGHTEST_PRIOR] * n
    return Mixture(np.full(n, 1 / n), np.zeros((n, d)), identities, priors)


def change_prior(rows: TrainingRows, mixture: Mixture, em: EMSettings) -> Mixture:
    """Take one step of EM from a mixture of Students to the family that is learned."""
    return MStep(mixture, EStep(mixture, em)(rows), em).take()


def _starting_point(
    sample: TrainingRows, n: int, em: EMSettings, rng: np.random.Generator
) -> Mixture:
    """Return ``n`` components, with priors of the family that is learned."""
    mixture = standard_mixture(1, em.whitening.rank)
    if n > 1:
        few = sample.sample(max(len(sample.X) // 4, _MIN_ROWS), rng)
        # One rough step of a single Student measures the tails of all the rows.
        of_one = replace(em, learner=StudentLearner(StudentPrior()), tol=1e-2)
        df = vars(change_prior(few, mixture, of_one).priors[0])["df"]
        learner = PriorLearner(StudentPrior(min(df, _LIGHTEST_PRIOR.df)))
        quick = replace(em, learner=learner, tol=max(em.tol, _LEAST_TOL))
        mixture = run_em(sample, _best_partition(few, n, quick, rng), quick).mixture
    return change_prior(sample, mixture, em)


def _best_partition(
    sample: TrainingRows, n: int, em: EMSettings, rng: np.random.Generator
) -> Mixture:
    """Keep the best of the short runs, or a first one that finds separate clusters."""
    short = replace(em, max_iter=_SHORT_RUN_ITERATIONS, verbose=False)
    Y = em.whitening(em.whitening.fill(sample)[0] if sample.has_nan else sample.X)
    weights, runs = sample.weights, []
    for labels in _partitions(Y, weights, n, em, rng):
        runs.append(run_em(sample, _from_labels(Y, weights, labels, n, em), short))
        if _is_well_separated(runs[0].mixture, sample.total_weight):
            break
    return max(runs, key=lambda state: state.objective).mixture


def _partitions(
    Y: Array, weights: Array, n: int, em: EMSettings, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield labels that divide whitened rows in ``n``: by location, direction and norm.

    The cuts between norms are raised slightly, so that rounding can't separate ties.
    """
    norms, d = np.sqrt(squared_norms(Y.T)), Y.shape[1]
    if em.learns_location:
        # Whitening shrinks the very axes that separate clusters, so k-means undoes it.
        points = Y @ em.whitening.to_standard_units.T
        points /= np.hypot(1, norms / np.sqrt(_MAX_SQUARED_NORM * d))[:, None]
        yield k_means(points, weights, n, rng)
    if d > 1:
        # The distance between two directions is the squared sine of their angle.
        units = Y / norms[:, None].clip(1e-300)
        yield nearest_seeds(lambda i: 1 - (units[i] @ units.T) ** 2, weights, n, rng)
    order = np.argsort(norms)
    cuts = weighted_quantiles(norms[order], weights[order], np.arange(1, n) / n)
    yield np.searchsorted(cuts * (1 + 1e-9), norms)


def _from_labels(
    Y: Array, weights: Array, labels: Array, n: int, em: EMSettings
) -> Mixture:
    """Take one M-step from a partition of whitened rows, under a fixed prior."""
    d, radial = Y.shape[1], em.learner.radial([em.learner.specification])
    w = weights * radial(squared_norms(Y.T)[None].clip(0, 1e299), d, None)[1][0]
    members = (np.flatnonzero(labels == k) for k in range(n))
    moments = np.array([bordered_moment(Y[i].T, w[i], w[i]) for i in members])
    counts = np.bincount(labels, weights, n)
    statistics = Statistics(0.0, counts, moments[:, d, d], moments, Radii({}))
    return MStep(standard_mixture(n, d), statistics, em).take()


def _is_well_separated(mixture: Mixture, n_rows: float) -> bool:
    """Tell whether the components are far apart, and have the rows to show it.

    Under two rows per column, a component's scatter makes any other point seem far.
    """
    locations = mixture.locations
    r2 = squared_norms(standardize(locations, locations, mixture.inverse_roots))
    np.fill_diagonal(r2, np.inf)
    has_rows = mixture.weights.min() * n_rows > 2 * (mixture.n_features + 1)
    return bool(has_rows and r2.min() > _MIN_SEPARATION**2)
