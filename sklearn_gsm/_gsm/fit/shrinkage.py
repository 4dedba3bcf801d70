"""Scatters and priors that are right for new rows, by cross-validation.

With few rows per column, a sample scatter's axes are still useful, but its variances
along them are not: the large ones are too large, and the small ones far too small. So
the axes are taken from all folds but one, and the variances along them are measured on
that one. They are pooled over the folds, and made monotone by isotonic regression
(Bartz, 2016; Lam, 2016). Nothing is tuned: the same steps leave a well-determined
scatter as it is, and turn a useless one into a multiple of a reference.

Axes are relative to that reference. For one component it has independent columns. In a
mixture, the pooled scatter is estimated in that way, and is the reference of each
component.

The next E-step judges each fold by the parameters that left it out, as in
cross-validated EM (Shinozaki and Ostendorf, 2008). So the responsibilities, the EM
weights and the radii that the priors are fitted to are all those of new rows. A
missing value would carry in what the parameters that completed it have seen. So for
incomplete rows, each fold's parameters also complete the rows that they are fitted to.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from ..._stats.inverses import invert_lower
from ..._utils.types import Array
from ..model.mixture import Mixture
from ..priors import Prior
from .em import EMSettings, EStep, FitState, Statistics
from .preprocessing import ample_rows
from .rows import TrainingRows
from .whitening import Whitening

# More folds lose fewer rows to each fit, but each costs an eigendecomposition for every
# component. So a mixture has half as many, as do rows with missing values.
N_FOLDS = 10
# The held-out likelihood has nearly settled by then.
_MAX_ROUNDS = 8
# Below this fraction of the mean variance, the training rows don't vary along an axis.
_NULL_VARIANCE = 1e-5
# This fraction of a trace is well above the rounding error of an eigenvalue.
_JITTER = 1e-13
# Each component gets this many rows of the pool, so that an empty one has parameters.
_LEAST_COUNT = 1e-3


def pseudo_observations(
    whitening: Whitening, n_components: int, n_rows: float
) -> tuple[float, Array]:
    """Return the number of EM's pseudo-observations, and a root of their shape.

    The penalized likelihood has a maximum if they and a component's rows together
    number ``d``, so half of that covers all but the smallest components. Their shape is
    that of all the rows, blended with independent columns if the rows are few.
    """
    d = whitening.rank
    count = max(d / 2, d - n_rows / n_components)
    if n_rows >= ample_rows(1, d):
        return count, np.eye(d)
    independent = np.linalg.inv(whitening.to_standard_units)
    roots = np.vstack([np.eye(d), np.sqrt(d / n_rows) * independent.T])
    return count, np.asarray(np.linalg.qr(roots, mode="r")).T


class _Estimates(NamedTuple):
    """Each fold's parameters, from the other folds. The axes start with (fold, k)."""

    counts: Array
    locations: Array
    scatters: Array
    null_variances: Array  # It has shape (n_components,), for the unspanned axes.

    def mixtures(self, priors: Sequence[Prior]) -> list[Mixture]:
        weights = self.counts / self.counts.sum(axis=1, keepdims=True)
        inverse_roots = map(invert_lower, np.linalg.cholesky(self.scatters))
        parts = zip(weights, self.locations, inverse_roots, strict=True)
        return [Mixture(*parameters, priors=priors) for parameters in parts]

    def average(self) -> "_Estimates":
        counts, locations, scatters = (part.mean(axis=0)[None] for part in self[:3])
        return _Estimates(counts, locations, scatters, self.null_variances)


def cross_validate(
    rows: TrainingRows, state: FitState, settings: EMSettings, n_rows: float
) -> FitState:
    """Go on from a fit to all the rows, until the held-out likelihood settles.

    The result is the average of the folds' parameters. Only the columns' scales have
    seen the held-out rows. Against a sample variance, a new value's square is larger by
    about ``2 / n_rows`` than a training value's, which is made up for at the end.
    """
    learner, priors = settings.learner, state.mixture.priors
    rows = settings.whitening.applied_to(rows)
    shares = rows.folds(N_FOLDS // 2 if len(priors) > 1 or rows.has_nan else N_FOLDS)
    folds = list(map(rows.with_weights, shares))
    # Single precision would mix the whole fit's shapes into every fold's moments.
    exact = settings.in_double_precision()
    mixtures = [state.mixture] * len(folds)
    steps = [EStep(state.mixture, exact)] * len(folds)
    statistics = [step(fold) for step, fold in zip(steps, folds, strict=True)]
    total, objective, others = reduce(operator.add, statistics), -np.inf, None
    for _ in range(_MAX_ROUNDS):
        estimates = _estimate(mixtures, statistics, others, settings)
        mixtures, radial = estimates.mixtures(priors), learner.radial(priors)
        inner_r2, n_unspanned = total.radii.inner_r2(), settings.whitening.n_unspanned
        nulls = np.outer(np.log(estimates.null_variances), np.ones(n_unspanned))
        steps = [EStep(mixture, exact, inner_r2, radial, nulls) for mixture in mixtures]
        statistics = [step(fold) for step, fold in zip(steps, folds, strict=True)]
        if rows.has_nan:
            rests = (rows.with_weights(rows.weights - share) for share in shares)
            others = [step(rest) for step, rest in zip(steps, rests, strict=True)]
        total = reduce(operator.add, statistics)
        priors, log_scales = learner.fit(total.radii, priors, settings.tol / 10)
        previous, objective = objective, total.log_likelihood / total.counts.sum()
        if abs(objective - previous) < max(settings.tol, 1 / n_rows):
            break

    log_factors = log_scales + np.log1p(2 / n_rows)
    [mixture] = estimates.average().mixtures(priors)
    return state._replace(
        mixture=mixture.rescaled(priors, log_factors),
        objective=objective,
        statistics=replace(total, radii=total.radii.shifted(-log_scales)),
        null_variances=estimates.null_variances * np.exp(log_factors),
    )


def _estimate(
    mixtures: Sequence[Mixture],
    statistics: Sequence[Statistics],
    of_others: Sequence[Statistics] | None,
    settings: EMSettings,
) -> _Estimates:
    """Do the M-step for each fold, from the statistics of the others.

    ``of_others`` has those under each fold's mixture, if their sums won't do.
    """
    counts = np.array([part.counts for part in statistics])
    n_rows = counts.sum(axis=0) + _LEAST_COUNT
    reference = settings.whitening.to_standard_units
    n_unspanned = settings.whitening.n_unspanned
    locations, training, held_out = _scatters(mixtures, statistics, of_others, settings)
    mean_weights = sum(part.weights for part in statistics) / n_rows
    rounding = settings.rounding * mean_weights[:, None, None]
    of_pool = np.ones(1)
    if len(n_rows) > 1:
        # The components enter the pool with equal sizes, since priors can absorb those.
        sizes = _traces(held_out.sum(axis=0) / n_rows[:, None, None] + rounding)
        sizes = sizes.clip(_JITTER * sizes.max())
        pooled = ([training, held_out] / (sizes * n_rows.sum())).sum(2, keepdims=True)
        pool, of_pool = _held_out_spectrum(pooled[0], pooled[1], reference, n_unspanned)
        pool = _plus(pool, np.average(rounding / sizes, axis=0, weights=n_rows))
        reference = invert_lower(np.linalg.cholesky(pool))
        held_out += _LEAST_COUNT / len(counts) * sizes * pool
    held_out /= n_rows[:, None, None]
    scatters, relative = _held_out_spectrum(training, held_out, reference, n_unspanned)
    scatters = _plus(scatters, rounding)
    return _Estimates(n_rows - counts, locations, scatters, of_pool * relative)


def _traces(matrices: Array) -> Array:
    return matrices.trace(axis1=-2, axis2=-1)[..., None, None]


def _plus(scatters: Array, rounding: Array) -> Array:
    """Add the rounding errors, and enough to make the sums positive definite."""
    total = scatters + rounding
    return total + _JITTER * _traces(total) * np.eye(total.shape[-1])


def _scatters(
    mixtures: Sequence[Mixture],
    statistics: Sequence[Statistics],
    of_others: Sequence[Statistics] | None,
    settings: EMSettings,
) -> tuple[Array, Array, Array]:
    """Return each fold's locations, from the other folds, and two sums of squares.

    The first sum is over those other folds, and the second over the fold itself.
    """
    centers = np.mean([mixture.locations for mixture in mixtures], axis=0)
    n, d = centers.shape
    maps = np.zeros((len(mixtures), n, d + 1, d + 1))
    maps[..., :d, :d] = [mixture.roots for mixture in mixtures]
    maps[..., :d, d] = [mixture.locations - centers for mixture in mixtures]
    maps[..., d, d] = 1
    own = maps @ np.array([part.moments for part in statistics]) @ maps.mT
    others = own.sum(axis=0) - own
    if of_others:
        others = maps @ np.array([part.moments for part in of_others]) @ maps.mT
    totals = others[..., d:, d:] + 1e-9 * own[..., d:, d:] + 1e-100
    means = settings.learns_location * others[..., :d, d:] / totals

    def sums_about_means(moments: Array) -> Array:
        cross = means * (moments[..., :d, d:] - means * moments[..., d:, d:] / 2).mT
        return moments[..., :d, :d] - cross - cross.mT

    return centers + means[..., 0], sums_about_means(others), sums_about_means(own)


def _held_out_spectrum(
    training: Array, held_out: Array, reference: Array, n_unspanned: int
) -> tuple[Array, Array]:
    """Put the held-out sums of squares along the principal axes of the training ones.

    The sums have shape (n_folds, n_components, d, d), and so has the first result.
    ``reference`` maps a row to the coordinates in which the axes are orthogonal.

    Axes along which the training rows don't vary can't be told apart, so they share
    one variance with the unspanned axes. That variance is the second result.
    """
    _, vectors = np.linalg.eigh(reference @ training @ reference.mT)
    axes, directions = vectors.mT @ reference, np.linalg.inv(reference) @ vectors
    sums = np.vecdot(axes @ held_out, axes).sum(axis=0).clip(0)
    of_training = np.vecdot(axes @ training, axes) / np.vecdot(axes, axes)
    is_null = of_training <= _NULL_VARIANCE * of_training.mean(axis=2, keepdims=True)
    for spectrum, n_null in zip(sums, is_null.sum(axis=2).max(axis=0), strict=True):
        weights = np.ones(len(spectrum))
        if n_null:
            weights[:n_null] += n_unspanned / n_null
            spectrum[:n_null] = spectrum[:n_null].sum() / (n_null + n_unspanned)
        spectrum[:] = isotonic_regression(spectrum, weights=weights).x
    return directions * sums[:, None] @ directions.mT, sums[:, 0] + 1e-100
