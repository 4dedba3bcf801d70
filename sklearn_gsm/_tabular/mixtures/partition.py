"""Random trees that divide the rows into parts, each of which is nearly Gaussian.

EM finds only a local optimum, and k-means starts it at clusters that may have nothing
to do with what is predicted. A tree instead makes the split that most raises the
likelihood of a linear model in each half. It chooses among a few random cuts, as
extremely randomized trees do (Geurts, Ernst and Wehenkel, 2006), so trees differ.
"""

from heapq import heappop, heappush

import numpy as np

from ..._stats.logspace import draw_classes
from ..._utils.types import Array
from ..table import Table

# The number of cuts across random columns that compete at each split.
_N_RANDOM_CUTS = 12
# Each side of a cut keeps this many rows, and borrows this many from the whole part.
_MIN_ROWS, _PSEUDO_OBSERVATIONS = 10, 10
# These keep a side's sums of squares, and its variances, regular if a column is tied.
_RIDGE, _MIN_VARIANCE = 0.03, 1e-3
# A cut in the target costs this part of its entropy. At 0.74, halving a Gaussian would
# break even. Just above that, skewed noise is divided too.
_ENTROPY_COST = 0.8
# A larger part is split by looking at a sample of this size, of which each side of a
# cut must keep a few.
_MAX_ROWS, _MIN_SAMPLED_ROWS = 512, 3


def random_partition(table: Table, n_parts: int, rng: np.random.Generator) -> Array:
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
    members = is_above[allowed] * weights
    counts, sums = members.sum(axis=1), members @ centered
    moments = (members[:, None] * np.ascontiguousarray(centered.T)) @ centered
    counts = np.maximum(np.concatenate([counts, len(X) - counts]), 1e-9)
    sums, scatters = (
        np.vstack([sums, -sums]),
        np.concatenate([moments, scatter - moments]),
    )
    scatters -= sums[:, :, None] * sums[:, None] / counts[:, None, None]
    log_volumes = _log_volumes(scatters, counts, scatter, len(X), has_target)
    losses = (counts * log_volumes).reshape(2, -1).sum(axis=0)
    if has_target:
        # The features can't tell on which side of a cut in the target a row lies.
        entropies = -(counts * np.log(counts / len(X))).reshape(2, -1).sum(axis=0)
        losses += 2 * _ENTROPY_COST * entropies * (directions[-1, allowed] != 0)
    # Of cuts that are equal but for rounding, the first is taken.
    best = allowed[np.argmax(losses <= losses.min() + 1e-6)]
    return directions[:, best], thresholds[best] + mean @ directions[:, best]


def _log_volumes(
    scatters: Array, counts: Array, whole: Array, n_rows: int, has_target: bool
) -> Array:
    """Return each side's log residual variance, or the log-determinant of its variance.

    ``scatters`` and ``whole`` are the sums of squares of the sides and of the part.
    """
    d, n = len(whole), _PSEUDO_OBSERVATIONS
    if has_target:
        ridge = 1e-10 * np.diagonal(whole) + 1e-9
        ridge[:-1] += _RIDGE
        both = np.concatenate([scatters, whole[None]]) + np.diag(ridge)
        squares = np.linalg.cholesky(both)[:, -1, -1] ** 2
        return np.log((squares[:-1] + n * squares[-1] / n_rows) / (counts + n))
    covariances = (scatters + n * whole / n_rows) / (counts + n)[:, None, None]
    return np.linalg.slogdet(covariances + _MIN_VARIANCE * np.eye(d))[1]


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
    ridge = np.diag(_RIDGE + _MIN_VARIANCE * len(X) + 1e-10 * np.diag(scatter)[:-1])
    whitening = np.linalg.inv(np.linalg.cholesky(scatter[:-1, :-1] + ridge))
    slopes = whitening.T @ whitening @ scatter[:-1, -1]
    hessian = whitening @ (X.T * weights * (y - X @ slopes)) @ X @ whitening.T
    curved = whitening.T @ np.linalg.eigh(hessian)[1][:, [0, -1]]
    curved *= np.where(np.cos(np.arange(d - 1)) @ curved < 0, -1, 1)  # Fix the signs.
    others = np.ones((d, 5))
    others[:-1] = np.column_stack([slopes, curved, -slopes, -slopes])
    others[-1, :3] = 0
    return np.hstack([axes, others])
