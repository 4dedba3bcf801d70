"""Maximum likelihood for ``mu`` and the gains of the cascade.

The likelihood is maximized by BFGS. Its gradient comes from Fisher's identity (Cappé,
Moulines and Rydén, 2005): the gradient of the log-likelihood is the posterior mean of
the gradient of the complete-data log-likelihood. One E-step by the upward-downward
algorithm therefore gives both the value and the gradient::

    d/d log(gain) = sum over the subband of (y / gain)**2 E[1 / z**2 | all y] - 1
    d/d mu        = sum over i, j of transition_counts[i, j] d log A[i, j] / d mu

``A`` is the transition matrix, whose derivative is taken by a central difference.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._utils.parallel import map_threads
from .._utils.types import Array
from .hidden_markov import HiddenMarkovTree, States, level_slices, node_gains

_MAX_MU = 0.999  # At 1, the transition density is singular.
_MAX_LOG_GAIN_CHANGE = 8.0  # The gain of a blank subband would fall without end.
_DIFFERENCE_STEP = 1e-4  # This keeps both truncation and rounding errors small.
_MIN_CURVATURE = 0.03  # A flatter direction would get too long a step.
_WARM_UP_NODES = 30_000  # More would give a better start, but a slower one.


class Forest(NamedTuple):
    """The trees of one channel and orientation, which share their gains.

    ``trees`` has shape (n_trees, n_nodes), and ``weights`` has shape (n_trees,).
    """

    trees: Array
    weights: Array


@dataclass
class Objective:
    """The negative log-likelihood per coefficient, as a function of a free vector.

    The vector ``x`` is 0 at the start, and ``x * scales`` holds the changes of the
    parameters: first of a transform of ``mu``, then of the log of each gain.

    The start and the scales are rules of thumb. A gain starts at 1.4 times the mean
    absolute coefficient; the true ratio is 1.25 for a Gaussian and 1.57 for the paper's
    model. A scale is the inverse square root of a guess at the Fisher information per
    coefficient: 0.03 for ``mu``, and for a gain 0.3 times its subband's proportion of
    the coefficients. The Hessian in ``x`` is then roughly the identity.
    """

    forests: list[Forest]
    n_levels: int
    states: States
    fixed_mu: float | None
    n_jobs: int | None

    def __post_init__(self) -> None:
        counts = np.array([self._level_sums(~np.isnan(y), w) for y, w in self.forests])
        totals = np.array([self._level_sums(np.abs(y), w) for y, w in self.forests])
        means = totals / counts
        # The floor keeps the gains of blank subbands and blank images above zero.
        self.initial_gains = 1.4 * np.maximum(means, 1e-8 * means.max() or 1)
        self.scales = np.r_[0.03, 0.3 * counts.ravel() / counts.sum()] ** -0.5

    def mu(self, x: Array, shift: float = 0.0) -> float:
        """Map ``x[0] + shift`` into (0, _MAX_MU); 0 gives about 0.93."""
        if self.fixed_mu is not None:
            return float(self.fixed_mu)
        softplus = np.logaddexp(0, 1.5 + (x[0] + shift) * self.scales[0])
        return float(_MAX_MU * np.tanh(softplus))

    def gains(self, x: Array) -> Array:
        """Return the gains at ``x``, with shape (n_forests, n_levels)."""
        changes = (x * self.scales)[1:].reshape(self.initial_gains.shape)
        changes = np.clip(changes, -_MAX_LOG_GAIN_CHANGE, _MAX_LOG_GAIN_CHANGE)
        return self.initial_gains * np.exp(changes)

    def __call__(self, x: Array, thinning: int) -> tuple[float, Array]:
        """Return the loss and its gradient at ``x``, on every ``thinning``-th tree."""
        gains = self.gains(x)
        model = HiddenMarkovTree(self.states, self.mu(x), self.n_levels)

        def e_step(k: int) -> tuple[float, Array, Array, float]:
            """Return what forest ``k`` adds to the loss and to its gradient."""
            trees = self.forests[k].trees[::thinning] / node_gains(gains[k])
            weights = self.forests[k].weights[::thinning]
            scores, precisions, counts = model.e_step(trees, self.states.z**-2, weights)
            n_nodes = self._level_sums(~np.isnan(trees), weights)
            log_likelihood = weights @ scores - n_nodes @ np.log(gains[k])
            gain_gradient = self._level_sums(trees**2 * precisions, weights) - n_nodes
            return log_likelihood, gain_gradient, counts, n_nodes.sum()

        results = map_threads(e_step, range(len(self.forests)), self.n_jobs)
        log_likelihoods, gain_gradients, counts, n_nodes = zip(*results, strict=True)
        mu_gradient = self._mu_gradient(x, np.array(counts))
        is_unclipped = np.abs(x * self.scales)[1:] < _MAX_LOG_GAIN_CHANGE
        gradient = np.r_[mu_gradient, np.ravel(gain_gradients) * is_unclipped]
        n_total = np.sum(n_nodes)
        return -np.sum(log_likelihoods) / n_total, -gradient * self.scales / n_total

    def _mu_gradient(self, x: Array, counts: Array) -> float:
        """Differentiate the log-likelihood with respect to ``x[0] * scales[0]``.

        ``counts`` has each forest's expected transition counts, with shape
        (n_forests, n_states, n_states). If ``mu`` is fixed, the result is 0.
        """
        shift = _DIFFERENCE_STEP / self.scales[0]
        above = self.states.log_transitions(self.mu(x, shift))
        below = self.states.log_transitions(self.mu(x, -shift))
        return np.sum(counts * (above - below)) / (2 * _DIFFERENCE_STEP)

    def _level_sums(self, values: Array, weights: Array) -> Array:
        """Sum values of shape (n_trees, n_nodes) by level, weighted and without NaN."""
        totals = weights @ np.nan_to_num(values)
        return np.array([totals[nodes].sum() for nodes in level_slices(self.n_levels)])


def run_bfgs(loss: Objective, tol: float, max_iter: int) -> tuple[Array, int, bool]:
    """Return the best ``x``, the number of iterations, and whether they converged.

    A first run on a thinned set of trees finds a start for the run on all of them. The
    Hessian is measured there, so that the second run is close to Newton's method and
    needs about as few iterations whatever the number of trees. The thinning is odd, so
    that it doesn't pick the same columns from every row of an image whose width is a
    power of 2.

    With a Hessian near the identity, a gradient ``g`` leaves about ``g**2 / 2`` nats
    per coefficient to gain, so BFGS stops at ``sqrt(tol)``. A run whose line search
    fails within 10 times that still counts as converged.
    """
    x = np.zeros(len(loss.scales))
    n_nodes = sum(forest.trees.size for forest in loss.forests)
    warm_up_thinning = (n_nodes // _WARM_UP_NODES) | 1  # The last bit makes it odd.
    for thinning in sorted({warm_up_thinning, 1}, reverse=True):
        options = {"gtol": np.sqrt(tol), "maxiter": max_iter}
        options["hess_inv0"] = _inverse_hessian(loss, x, warm_up_thinning)
        result = minimize(loss, x, (thinning,), "BFGS", jac=True, options=options)
        x = result.x
    reached_max_iter = result.status == 1
    converged = not reached_max_iter and np.abs(result.jac).max() < 10 * np.sqrt(tol)
    return x, max(result.nit, 1), bool(converged)


def _inverse_hessian(loss: Objective, x: Array, thinning: int) -> Array:
    """Invert the Hessian at ``x``, which is found from differences of the gradient.

    Given ``mu``, the forests are independent. So one difference can move a level's gain
    in all of them, and ``1 + n_levels`` differences are enough.
    """
    forest, level = np.divmod(np.arange(len(x) - 1), loss.n_levels)
    moves = np.eye(1 + loss.n_levels)[:, np.r_[0, 1 + level]]
    _, gradient = loss(x, thinning)
    changes = [
        loss(x + _DIFFERENCE_STEP * move, thinning)[1] - gradient for move in moves
    ]
    hessian = moves.T @ changes / _DIFFERENCE_STEP
    hessian[1:, 1:] *= forest[:, None] == forest
    hessian[1:, 0] = hessian[0, 1:]
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    root = axes / np.sqrt(np.maximum(np.abs(curvatures), _MIN_CURVATURE))
    return root @ root.T
