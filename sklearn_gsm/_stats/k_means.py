"""K-means on weighted rows, by greedy seeding and Lloyd's algorithm.

scikit-learn's ``KMeans`` spends longer checking its input than a small mixture takes to
fit.
"""

from collections.abc import Callable

import numpy as np

from .._utils.types import Array

# K-means keeps the best of up to this many starts, each with at most so many of Lloyd's
# iterations. More of either changed few of the clusterings of six labelled tables.
_N_STARTS, _N_ITERATIONS = 4, 6


def k_means(points: Array, weights: Array, n: int, rng: np.random.Generator) -> Array:
    """Return the labels of the best start. The search ends if it finds them twice."""
    squares = np.vecdot(points, points)

    def squared_distances(seeds: Array) -> Array:
        return squares[seeds, None] - 2 * (points[seeds] @ points.T) + squares

    best, most = np.zeros(len(points), int), 0.0
    for _ in range(_N_STARTS):
        seeded = nearest_seeds(squared_distances, weights, n, rng)
        labels, explained = _lloyd(points, weights, seeded, n)
        if abs(explained - most) <= 1e-9 * most:
            break
        if explained > most:
            best, most = labels, explained
    return best


def _lloyd(points: Array, weights: Array, labels: Array, n: int) -> tuple[Array, float]:
    """Move points to the nearest mean; return labels and the means' sum of squares."""
    for _ in range(_N_ITERATIONS):
        means, totals = cluster_means(points, weights, labels, n)
        previous, labels = labels, nearest_centers(points, means)
        if (labels == previous).all():
            break
    return labels, float(totals @ np.vecdot(means, means))


def nearest_seeds(
    distances: Callable[[Array], Array],
    weights: Array,
    n: int,
    rng: np.random.Generator,
) -> Array:
    """Label each row by the nearest of ``n`` seeds, chosen by greedy k-means++.

    ``distances(seeds)`` gives the squared distances from those rows to all rows. Each
    seed is the best of ``3 + log n`` that are drawn in proportion to their squared
    distance from the earlier seeds (Arthur and Vassilvitskii, 2007).
    """
    labels, nearest = np.zeros(len(weights), int), np.full(len(weights), np.inf)
    for k in range(n):
        cumulative = np.cumsum(weights * nearest if k else weights)
        draws = cumulative[-1] * rng.random(3 + int(np.log(n)))
        candidates = distances(np.searchsorted(cumulative, draws)).clip(0, nearest)
        best = candidates[np.argmin(candidates @ weights)]
        labels[best < nearest] = k
        nearest = best
    return labels


def nearest_centers(X: Array, centers: Array) -> Array:
    """Label each row by the nearest of the centres."""
    return (X @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)


def cluster_means(
    X: Array, weights: Array, labels: Array, n: int
) -> tuple[Array, Array]:
    """Return the means of ``n`` clusters and their weights. An empty one has mean 0."""
    members = (labels == np.arange(n)[:, None]) * weights
    totals = members.sum(axis=1)
    return members @ X / np.maximum(totals, 1e-300)[:, None], totals
