"""Stochastic gradient ascent by Adam (Kingma and Ba, 2015), on batches of rows."""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from .types import Array

# The moments forget at these rates. The first steps are shorter while they settle.
_DECAYS, _WARM_UP_STEPS = (0.9, 0.99), 20
# A gradient below this many nats per row no longer gets a full step.
_NEGLIGIBLE_GRADIENT = 1e-6


class Adam:
    """Turns gradients into steps, whose size rises briefly and then falls to zero.

    The largest step is about ``size / sqrt(n_steps)``.
    """

    def __init__(self, parameters: Sequence[Array], size: float, n_steps: int) -> None:
        self.means = [np.zeros_like(part) for part in parameters]
        self.squares = [np.zeros_like(part) for part in parameters]
        self.size, self.n_done, self.n_steps = size, 0, n_steps

    def step(self, gradient: Sequence[Array]) -> list[Array]:
        """Return the change of each array of parameters."""
        size = self.size / sqrt(self.n_steps) * (1 - self.n_done / self.n_steps)
        self.n_done += 1
        size *= min(self.n_done / _WARM_UP_STEPS, 1)
        # These rates make each moment a weighted mean, which needs no bias correction.
        first, second = ((1 - decay) / (1 - decay**self.n_done) for decay in _DECAYS)
        steps = []
        for mean, square, part in zip(self.means, self.squares, gradient, strict=True):
            mean += first * (part - mean)
            square += second * (part**2 - square)
            steps.append(size * mean / (np.sqrt(square) + _NEGLIGIBLE_GRADIENT))
        return steps


def draw_batches(
    X: Array, weights: Array, n_batches: int, size: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield batches of rows, by systematic sampling along the cumulative weight."""
    ends, n = np.cumsum(weights), n_batches * size
    positions = (np.arange(n) + rng.random()) * (ends[-1] / n)
    indices = rng.permutation(np.searchsorted(ends, positions))
    for batch in indices.reshape(n_batches, size):
        yield X.take(batch, axis=0, mode="clip")
