"""Accelerated EM for a mixture of Gaussian scale mixtures, one pass per iteration."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._typing import Array
from .evidence import Evidence, Observer, Tally
from .model import Mixture
from .priors import Prior
from .rows import Rows
from .update import Update, shape_penalty

# Keep a mixture's small components from flattening onto their few rows.
_PSEUDO_ROWS = 2.0
# A fall in the mean log-likelihood that the tables' errors can't explain.
_FALL = 1e-4
_LONGEST_STRIDE = 1e4


class State(NamedTuple):
    """Parameters, with what the rows say of them."""

    mixture: Mixture
    evidence: Evidence
    objective: float  # the mean log-likelihood, less the pseudo-rows' penalty


class Climb(NamedTuple):
    """Where the iterations ended, and how."""

    state: State
    n_iter: int
    converged: bool


class Step:
    """The updates of all components and their weights."""

    def __init__(
        self, mixture: Mixture, counts: Array, updates: Sequence[Update | None]
    ):
        self._mixture, self._updates = mixture, updates
        self._shares = np.maximum(counts / counts.sum(), 1e-15)
        self._growth = np.log(self._shares / mixture.weights)
        self.nearby = [each.nearby if each else 0.0 for each in updates]

    def direction(self) -> Array:
        d = self._mixture.n_features
        parts = [
            each.direction() if each else np.zeros(d + d * d) for each in self._updates
        ]
        return (np.sqrt(self._shares)[:, None] * np.c_[self._growth, parts]).ravel()

    def take(
        self, stride: float = 1, moves: bool = True, refits: bool = True
    ) -> Mixture:
        components = [
            update.take(stride, moves, refits) if update else old
            for old, update in zip(self._mixture.components, self._updates, strict=True)
        ]
        extra = np.clip((stride - 1) * self._growth, -1, 1)
        return Mixture(softmax(np.log(self._shares) + extra), components)

    def attempts(self, stride: float) -> Iterator[tuple[Mixture, bool]]:
        """Yield ever safer steps, and whether each is a long one.

        Under a peaked prior even EM's own step can move the location off a peak. The
        last step is one that can't lower the likelihood.
        """
        if stride > 1:
            yield self.take(stride), True
        yield self.take(), False
        yield self.take(moves=False), False
        yield self.take(moves=False, refits=False), False


@dataclass(frozen=True, eq=False)
class EM:
    """The iterations for one prior, in one frame."""

    prior: Prior
    moves: bool  # whether locations are learned
    blur: Array
    tol: float

    def observe(
        self, rows: Rows, mixture: Mixture, nearby: Sequence[float] = ()
    ) -> State:
        """The E-step."""
        n = len(mixture.components)
        evidence = rows.sum(Observer(mixture, self.blur, nearby or [-8.0] * n))
        penalty = _pseudo_rows(mixture) * sum(map(shape_penalty, mixture.components))
        return State(
            mixture, evidence, (evidence.log_likelihood - penalty) / rows.total
        )

    def step(
        self, mixture: Mixture, tallies: Sequence[Tally], is_new: bool = False
    ) -> Step:
        """The M-step. ``is_new`` tells that the components have some other prior."""
        updates = [
            Update(
                each,
                tally,
                self.prior,
                None if is_new else each.prior,
                moves=self.moves,
                pseudo_rows=_pseudo_rows(mixture),
                tol=max(self.tol / 30, 1e-9),
            )
            if is_new or tally.n_rows > 1e-6
            else None
            for each, tally in zip(mixture.components, tallies, strict=True)
        ]
        return Step(mixture, np.array([tally.n_rows for tally in tallies]), updates)

    def climb(self, rows: Rows, mixture: Mixture, iterations: Iterable[int]) -> Climb:
        """Iterate until a step gains less than ``tol``. No step lowers the objective."""
        state = self.observe(rows, mixture)
        stride, last = 1.0, None
        for n_iter in iterations:
            step = self.step(state.mixture, state.evidence.tallies)
            direction = step.direction()
            if last is not None:
                stride = _next_stride(stride, last, direction)
            last = direction
            for trial, is_long in step.attempts(stride):
                new = self.observe(rows, trial, step.nearby)
                gain = new.objective - state.objective
                if gain > (self.tol if is_long else -self.tol):
                    break
                stride = 1.0
            state = new if gain > 0 else state
            if not gain > self.tol:
                return Climb(state, n_iter, bool(gain > -max(_FALL, self.tol)))
        return Climb(state, n_iter, False)


def _pseudo_rows(mixture: Mixture) -> float:
    return _PSEUDO_ROWS if len(mixture.components) > 1 else 0.0


def _next_stride(stride: float, last: Array, direction: Array) -> float:
    """The stride that would have left nothing of the last direction, within limits."""
    removed = 1 - direction @ last / (last @ last + 1e-300)
    return (
        float(np.clip(stride / max(removed, 1 / 3), 1, _LONGEST_STRIDE))
        if removed < 0.7
        else 1.0
    )
