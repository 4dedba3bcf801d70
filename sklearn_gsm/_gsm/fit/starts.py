"""Starting points for EM.

Components may differ in location, as k-means assumes. In zero-mean data, such as
wavelet coefficients, they differ in direction or in magnitude instead. So a mixture has
a multi-start: the rows are partitioned in up to three such ways, each partition gets
a short run of EM, and the likeliest result is kept (Biernacki, Celeux and Govaert,
2003). If the first partition already finds well-separated clusters, it is enough.

Until the start is found, all components have the same fixed Student prior, whose
iterations are quick. Its tails are those of the rows as a whole. With lighter ones,
components would be spent on the tails that their final priors can cover.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._stats.k_means import k_means, nearest_seeds
from ..._stats.robust import weighted_quantiles
from ..._utils.types import Array
from ..model.mahalanobis import squared_norms, standardize
from ..model.mixture import Mixture
from ..priors import Prior, StudentPrior
from ..radial.histogram import Radii
from .e_step import EStep, Statistics, bordered_moment
from .em import FitState, run_em
from .m_step import MStep
from .priors import FixedLearner, learner_for
from .rows import SAMPLE_ROWS, TrainingRows
from .settings import EMSettings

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
# Each restart of the small components costs a whole run of EM, so there are few.
_MAX_RESTARTS = 3


def starting_point(
    sample: TrainingRows, n: int, settings: EMSettings, rng: np.random.Generator
) -> Mixture:
    """Return ``n`` components for a sample that is in working coordinates."""
    mixture = standard_mixture(n, sample.X.shape[1])
    if n > 1:
        few = sample.sample(max(len(sample.X) // 4, _MIN_ROWS), rng)
        quick = _with_fixed_student(few, settings)
        start = _best_partition(few, n, quick, rng)
        mixture = run_em_with_restarts(sample, start, quick, rng).mixture
    return change_prior(sample, mixture, settings)


def standard_mixture(n: int, d: int, prior: Prior = _LIGHTEST_PRIOR) -> Mixture:
    """Return ``n`` equal components at zero, whose scatter is the identity."""
    identities = np.broadcast_to(np.eye(d), (n, d, d))
    parameters = np.full(n, 1 / n), np.zeros((n, d)), identities, identities
    return Mixture.from_triangular(*parameters, [prior] * n)


def from_labels(
    sample: TrainingRows, labels: Array, n: int, settings: EMSettings
) -> Mixture:
    """Take one M-step from any partition of the rows, such as a tree's leaves.

    The settings must have a fixed prior.
    """
    X, d = sample.X, sample.X.shape[1]
    standard = standard_mixture(n, d, settings.prior)
    radial = settings.learner.radial(standard.priors)
    w = sample.weights * radial(squared_norms(X.T)[None].clip(0, 1e299), d)[1][0]
    members = (np.flatnonzero(labels == k) for k in range(n))
    moments = np.array([bordered_moment(X[i].T, w[i], w[i]) for i in members])
    counts = np.bincount(labels, sample.weights, n)
    statistics = Statistics(0.0, counts, moments[:, d, d], moments, Radii({}))
    return MStep(standard, statistics, settings).take()


def change_prior(rows: TrainingRows, mixture: Mixture, settings: EMSettings) -> Mixture:
    """Take one step of EM from a fixed Student to priors of ``settings``' family."""
    radial = FixedLearner(mixture.priors[0]).radial(mixture.priors)
    statistics = EStep(mixture, settings, radial=radial)(rows)
    return MStep(mixture, statistics, settings, is_new_prior=True).take()


def run_em_with_restarts(
    rows: TrainingRows, start: Mixture, settings: EMSettings, rng: np.random.Generator
) -> FitState:
    """Run EM, and restart the components that end up too small while that helps.

    A component is too small if it has too few rows to determine a scatter, and less
    than a quarter of the average number. A large one is split to take its place. But if
    the rows are few and most components are too small, there are just too many.
    """
    best = run_em(rows, start, settings)
    for _ in range(_MAX_RESTARTS):
        counts = best.mixture.weights * rows.total_weight
        enough, order = min(start.n_features + 1, counts.mean() / 4), np.argsort(counts)
        too_small = order[: min(np.sum(counts < enough), len(counts) // 2)]
        is_hopeless = np.median(counts) < enough < start.n_features + 1
        if is_hopeless or not len(too_small):
            break
        sample = rows.sample(SAMPLE_ROWS * len(counts), rng)
        pairs = np.c_[too_small, order[::-1][: len(too_small)]]
        state = run_em(
            rows, _split(sample, best.mixture, pairs, settings, rng), settings
        )
        if state.objective <= best.objective:
            break
        best = state
    return best


def _with_fixed_student(sample: TrainingRows, settings: EMSettings) -> EMSettings:
    d = sample.X.shape[1]
    of_one = replace(settings, learner=learner_for(StudentPrior(), d), tol=1e-2)
    [fitted] = change_prior(sample, standard_mixture(1, d), of_one).priors
    learner = FixedLearner(StudentPrior(min(vars(fitted)["df"], _LIGHTEST_PRIOR.df)))
    return replace(settings, learner=learner, tol=max(settings.tol, _LEAST_TOL))


def _best_partition(
    sample: TrainingRows, n: int, settings: EMSettings, rng: np.random.Generator
) -> Mixture:
    short = replace(settings, max_iter=_SHORT_RUN_ITERATIONS, verbose=False)
    runs: list[FitState] = []
    for labels in _partitions(sample, n, settings.learns_location, rng):
        start = from_labels(sample, labels, n, settings)
        if not runs and _is_well_separated(start, sample.total_weight):
            return start
        to_beat = max((state.objective for state in runs), default=-np.inf)
        runs.append(run_em(sample, start, short, to_beat))
        if len(runs) == 1 and _is_well_separated(runs[0].mixture, sample.total_weight):
            break
    return max(runs, key=lambda state: state.objective).mixture


def _split(
    sample: TrainingRows,
    mixture: Mixture,
    pairs: Array,
    settings: EMSettings,
    rng: np.random.Generator,
) -> Mixture:
    """Replace each pair of components by two halves of the second one."""
    labels = mixture.responsibilities(sample.X).argmax(axis=1)
    weights, locations = mixture.weights.copy(), mixture.locations.copy()
    roots = mixture.roots.copy()
    quick = replace(settings, learner=FixedLearner(_LIGHTEST_PRIOR))
    for pair in pairs:
        members = sample.subset(labels == pair[1])
        if members.total_weight:
            sides = next(_partitions(members, 2, settings.learns_location, rng))
            halves = from_labels(members, sides, 2, quick)
            weights[pair] = halves.weights * weights[pair].sum()
            locations[pair], roots[pair] = halves.locations, halves.roots
    return Mixture.from_roots(weights, locations, roots, mixture.priors)


def _partitions(
    sample: TrainingRows, n: int, by_location: bool, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield labels that divide the rows in ``n``: by location, direction and norm.

    The cuts between norms are raised slightly, so that rounding can't separate ties.
    """
    X, weights, norms = sample.X, sample.weights, np.sqrt(squared_norms(sample.X.T))
    if by_location:
        # Whitening shrinks the very axes that separate clusters, so k-means undoes it.
        points = X @ sample.coordinates.to_standard_units.T
        points /= np.hypot(1, norms / np.sqrt(_MAX_SQUARED_NORM * X.shape[1]))[:, None]
        yield k_means(points, weights, n, rng)
    if X.shape[1] > 1:
        units = X / norms[:, None].clip(1e-300)
        yield nearest_seeds(lambda i: 1 - (units[i] @ units.T) ** 2, weights, n, rng)
    order = np.argsort(norms)
    cuts = weighted_quantiles(norms[order], weights[order], np.arange(1, n) / n)
    yield np.searchsorted(cuts * (1 + 1e-9), norms)


def _is_well_separated(mixture: Mixture, n_rows: float) -> bool:
    """Tell whether the components are far apart, and have the rows to show it.

    Under two rows per column, a component's scatter makes any other point seem far.
    """
    locations = mixture.locations
    r2 = squared_norms(standardize(locations, locations, mixture.inverse_roots))
    np.fill_diagonal(r2, np.inf)
    has_rows = mixture.weights.min() * n_rows > 2 * (mixture.n_features + 1)
    return bool(has_rows and r2.min() > _MIN_SEPARATION**2)
