"""EM with momentum (Nesterov, 1983), which restarts if it overshoots.

Where EM is slow, its steps keep their direction. So each step here also repeats a part
of the earlier ones, and that part grows for as long as the objective rises. That takes
about the square root of plain EM's iterations (O'Donoghue and Candès, 2015).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._utils.parallel import progress
from ..._utils.types import Array
from ..model.mixture import Mixture
from .e_step import EStep, Statistics
from .m_step import MStep, Step, shrinkage_penalty
from .rows import TrainingRows
from .settings import EMSettings

# The interpolation tables can explain a fall in the objective of up to this many nats
# per row. A larger fall means that the fit has failed.
_MAX_NUMERICAL_FALL = 1e-4
# Without momentum a step gains about this many times less, so it is held to less.
_PLAIN_SLOWDOWN = 4
# The first E-step hasn't found the nearest rows yet, and uses an inner radius of 0.02.
_FIRST_INNER_R2 = 4e-4


class FitState(NamedTuple):
    """A mixture in working coordinates, and how its optimization went.

    ``objective`` is the penalized log-likelihood per row. ``statistics`` come from an
    E-step at this mixture, and are None if the mixture wasn't fitted by EM.
    ``null_variances`` are the components' variances along the whitening's other axes.
    """

    mixture: Mixture
    objective: float
    statistics: Statistics | None = None
    n_iter: int = 1
    converged: bool = True
    null_variances: Array | float = 1.0


def run_em(
    rows: TrainingRows, start: Mixture, settings: EMSettings, to_beat: float = -np.inf
) -> FitState:
    """Iterate until the objective stops rising. It never falls.

    EM has converged if an iteration gains under ``tol``. It gives up if, at its last
    gain, it wouldn't reach the objective ``to_beat``.
    """

    def e_step(mixture: Mixture, inner_r2: Array | None) -> Statistics:
        return EStep(mixture, settings, inner_r2)(rows)

    return iterate(e_step, rows.total_weight, start, settings, to_beat)


def iterate(
    e_step: Callable[[Mixture, Array | None], Statistics],
    total_weight: float,
    start: Mixture,
    settings: EMSettings,
    to_beat: float = -np.inf,
    saves_last_pass: bool = False,
) -> FitState:
    """Run EM with any E-step, which takes a mixture and its squared inner radii.

    With ``saves_last_pass``, it also stops before a step that is expected to gain under
    ``tol``. The caller can then take that step without a pass that only confirms it.
    """

    def evaluate(mixture: Mixture, inner_r2: Array | None) -> tuple[FitState, MStep]:
        statistics = e_step(mixture, inner_r2)
        total = statistics.log_likelihood - shrinkage_penalty(mixture, settings)
        state = FitState(mixture, total / total_weight, statistics)
        return state, MStep(mixture, statistics, settings)

    tol = settings.tol
    state, m_step = evaluate(start, np.full(len(start.weights), _FIRST_INNER_R2))
    velocity, n_rises = m_step.step, 0
    for n_iter in progress(range(1, settings.max_iter + 1), settings.verbose):
        if saves_last_pass and m_step.expected_gain() <= tol:
            return state._replace(n_iter=n_iter)
        momentum = n_rises / (n_rises + 2)
        velocity = m_step.step.plus(velocity, momentum)
        longer = m_step.step.plus(velocity, momentum) if momentum else None
        for proposal, has_momentum in _proposals(m_step, longer):
            new_state, next_m_step = evaluate(proposal, m_step.inner_r2)
            gain = new_state.objective - state.objective
            if gain > (0 if has_momentum else -tol):
                break
            velocity, n_rises = m_step.step, 0
        if not gain > 0:
            converged = bool(gain > -max(_MAX_NUMERICAL_FALL, tol))
            return state._replace(n_iter=n_iter, converged=converged)
        state, m_step = new_state._replace(n_iter=n_iter), next_m_step
        n_rises += 1
        if gain <= (tol if has_momentum else tol / _PLAIN_SLOWDOWN):
            return state
        if state.objective + gain * (settings.max_iter - n_iter) < to_beat:
            break
    return state._replace(converged=False)


def _proposals(m_step: MStep, longer: Step | None) -> Iterator[tuple[Mixture, bool]]:
    """Yield ever more cautious updates, and whether each has momentum.

    Under a peaked prior, even the ordinary step can move the location off a peak. So
    the last two keep the location fixed. The very last also keeps the prior fixed, so
    it can lower the objective only by numerical error.
    """
    if longer:
        yield m_step.take(longer), True
    yield m_step.take(), False
    yield m_step.take(m_step.step_in_place()), False
    yield m_step.take(m_step.step_in_place(), fit_prior=False), False
