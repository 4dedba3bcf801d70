"""Conditional means in the columns' own units, and the choice of an ensemble."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ..._stats.columns import Column
from ..._utils.types import Array
from ..coordinates import Coordinates
from ..mixtures.ensemble import Ensembles
from ..mixtures.student import StudentMixture
from ..table import Table, hide_values

# An imputer is validated by hiding this proportion of the values, and one in each row.
_HIDDEN = 0.15
# Beyond this many scales a value is an outlier, and an error counts as no larger. A
# rare flag lies at 3.3.
FAR = 5.0
# Beyond this many, a value is so remote that a linear prediction from it may be wild.
_REMOTE = 10
# Gauss's rule for a mean over a standard normal score.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def choose_ensemble(
    X: Array,
    weights: Array,
    columns: Sequence[Column],
    size: int | None,
    ensembles_of: Callable[[Table], Ensembles],
) -> tuple[Coordinates, Ensembles, int]:
    """Choose the coordinates, and then the size, by the error on hidden values.

    Linear coordinates keep a mean unbiased. A row with an outlier loses weight in them,
    which bounds its pull. If any value is remote, normal scores are tried too, and are
    taken if they gain more than a standard error.
    """
    is_kept = np.array([not column.is_constant for column in columns])
    is_kept[0] |= not is_kept.any()
    linear = Coordinates.linear(columns, np.flatnonzero(is_kept))
    table = linear.table(X, weights)
    largest = np.fmax.reduce(np.abs(table.X), axis=1, initial=0)
    table = table._replace(weights=weights / np.maximum(largest / FAR, 1) ** 2)
    systems = {linear: ensembles_of(table)}
    if not len(rows := systems[linear].held_out):
        return linear, systems[linear], 1

    @cache
    def losses(system: Coordinates, size: int) -> Array:
        is_hidden, moments = predict_hidden(systems[system], size)
        errors = (standardized_means(system, moments).T - table.X[rows]).clip(-FAR, FAR)
        return weights[rows] * np.sum(errors**2, axis=1, where=is_hidden)

    best, trial_size = linear, size or systems[linear].sizes[0]
    if largest.max() > _REMOTE:
        scores = linear.as_scores(columns)
        systems[scores] = ensembles_of(scores.table(X, weights))
        gains = losses(linear, trial_size) - losses(scores, trial_size)
        if gains.sum() > gains.std() * np.sqrt(len(gains)):
            best = scores
    size = size or systems[best].best_size(lambda size: losses(best, size).sum())
    return best, systems[best], size


def predict_hidden(ensembles: Ensembles, size: int) -> tuple[Array, Array]:
    """Hide values of the held-out rows, and return the mask and ``pooled`` moments."""
    X = ensembles.table.X[ensembles.held_out]
    holes = hide_values(X, _HIDDEN, np.random.default_rng(ensembles.seed))
    predict = StudentMixture.conditional_moments
    moments = pooled(ensembles.predict_held_out(size, predict, holes))
    return np.isnan(holes) & ~np.isnan(X), moments


def pooled(moments: Array) -> Array:
    """Turn several members' ``conditional_moments`` into those of their average."""
    result = moments.mean(axis=0)
    result[1] += moments[:, 0].var(axis=0)
    return result


def standardized_means(coordinates: Coordinates, moments: Array) -> Array:
    """Return the means in linear coordinates, with shape (n_kept, n_rows).

    A normal score is taken to be Gaussian, and is mapped back at a few nodes. A node
    counts as at most ``FAR`` from the middle one, so that a remote code adds no bias.
    """
    if not coordinates.knots:
        return moments[0]
    means = np.empty_like(moments[0])
    for j, (values, scores) in enumerate(coordinates.knots):
        values = (values - coordinates.centers[j]) / coordinates.scales[j]
        nodes = moments[0, j] + np.outer(_NODES, np.sqrt(moments[1:, j].sum(axis=0)))
        restored = np.interp(nodes, scores, values)
        if len(values) > 1:  # Going on beyond the ends keeps a flag's mean unbiased.
            slopes = (np.diff(values) / np.diff(scores))[[0, -1]]
            restored += slopes[0] * np.minimum(nodes - scores[0], 0)
            restored += slopes[1] * np.maximum(nodes - scores[-1], 0)
        middle = restored[len(_NODES) // 2]
        shifts = np.average((restored - middle).clip(-FAR, FAR), 0, _NODE_WEIGHTS)
        means[j] = np.clip(middle + shifts, values[0], values[-1])
    return means
