"""The number of components, chosen by the likelihood of held-out rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._utils.parallel import fill_blocks, progress
from ..._utils.types import Array
from .preprocessing import Settings, describe_sample
from .rows import TrainingRows
from .shrinkage import N_FOLDS
from .stages import fit_mixture

# Folds are held out in turn until they have this many rows in all.
_ENOUGH_HELD_OUT_ROWS = 1000
# These limits bound the time of a search.
_MAX_ROWS, _LARGEST_TRIED = 2**16, 256
# A size is tried only if it leaves each component this many rows.
_MIN_ROWS_PER_COMPONENT = 10
# A smaller mixture wins if it trails by under a standard error, and by under this.
_NEGLIGIBLE_LOSS = 0.02


def choose_size(rows: TrainingRows, settings: Settings, seed: int) -> int:
    """Return the number of components under which held-out rows are likeliest."""
    sample = rows.sample(_MAX_ROWS, np.random.default_rng(0))
    sample = sample.distinct(describe_sample(sample))
    folds = sample.folds(N_FOLDS)
    n_used = -(-_ENOUGH_HELD_OUT_ROWS * len(folds) // len(sample.X))
    splits = [
        (sample.with_weights(sample.weights - fold), sample.with_weights(fold))
        for fold in folds[:n_used]
    ]
    # Every column needs an observed value to be fitted to.
    splits = [split for split in splits if not np.isnan(split[0].X).all(axis=0).any()]
    if not splits:
        return 1

    def held_out_scores(size: int) -> Array:
        trial, scores = replace(settings, n_components=size, verbose=False), []
        for training, fold in splits:
            fit = fit_mixture(training, trial, np.random.default_rng(seed), None)
            model, out = fit.conditional or fit.mixture, np.empty(len(fold.X))
            scores.append(fill_blocks(out, model.log_score, fold.X, rows.n_jobs))
        return np.concatenate(scores)

    weights = np.concatenate([fold.weights for _, fold in splits])
    n_rows = min(sample.total_weight, _MIN_ROWS_PER_COMPONENT * len(sample.X))
    largest = int(np.clip(n_rows // _MIN_ROWS_PER_COMPONENT, 1, _LARGEST_TRIED))
    return search_sizes(held_out_scores, weights, largest, settings.verbose)


def search_sizes(
    held_out_scores: Callable[[int], Array], weights: Array, largest: int, verbose: bool
) -> int:
    """Return the best size, given a function that scores each held-out row under one.

    The size doubles until that twice fails to help, since the first few components may
    show nothing of what more would find. The sizes halfway to the best one's neighbours
    are tried too.
    """
    scores: dict[int, Array] = {}

    def best() -> int:
        means = {n: np.average(rows, weights=weights) for n, rows in scores.items()}
        top = max(means, key=means.__getitem__)
        for size in sorted(scores):
            losses, loss = scores[top] - scores[size], means[top] - means[size]
            error = np.linalg.norm(weights * (losses - loss)) / weights.sum()
            if loss <= min(error, _NEGLIGIBLE_LOSS):
                return size
        return top

    for size in progress([2**i for i in range(largest.bit_length())], verbose):
        if scores and size > 4 * best():
            break
        scores[size] = held_out_scores(size)
    for size in {3 * best() // 4, 3 * best() // 2} - {0, *scores}:
        if size <= largest:
            scores[size] = held_out_scores(size)
    return best()
