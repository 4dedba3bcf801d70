"""Maximum likelihood for a Gaussian scale mixture.

Each iteration passes over the rows twice. One pass finds their radii, to whose
histogram the prior and the overall scale are fitted outright. The other weighs each row
by its expected precision to update the location and the scatter. Plain EM is slow in
just the two directions that the histogram settles.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._parallel import fill_blocks, map_blocks, progress
from .._robust import center_and_scale
from .._spike import Spike, find_spike, spike_at
from .._typing import Array
from .model import ScaleMixture
from .priors import Prior, StudentPrior
from .radial import Table, log_radii
from .radii import Radii
from .whitening import second_moment, split_whitening, squared_norms, whitened

# How far an axis's log-variance may stray from the mean of all, where the first guess
# had them equal. The likelihood is unbounded if most rows lie in one plane.
_MAX_STRETCH = np.log(1e5)
# A fall in the mean log-likelihood that the histogram's error can't explain.
_FALL = 1e-4


class Result(NamedTuple):
    """A fitted mixture, and how the fit went."""

    model: ScaleMixture
    n_iter: int
    converged: bool


def fit_mixture(
    X: Array,
    weights: Array,
    prior: Prior,
    *,
    assume_centered: bool,
    tol: float,
    max_iter: int,
    n_jobs: int | None,
    verbose: bool,
) -> Result:
    """Fit a spike if the rows have one, and a scale mixture to the other rows."""
    center, scale = center_and_scale(X, weights)
    origin = np.zeros_like(center)
    spike: Spike | None = (
        spike_at(origin, X, weights, scale) if assume_centered else None
    )
    spike = spike or find_spike(X, weights, center, scale, any_tie_at_center=True)
    if spike:
        X, weights = spike.remove(X, weights)
        center, scale = center_and_scale(X, weights)
    if assume_centered:
        center, scale = origin, np.hypot(center, scale)

    location, moment = _first_guess(X, weights, center, scale, assume_centered, n_jobs)
    basis, null_space = split_whitening(moment, scale)
    if not len(basis):  # every row is the same: any prior will do, at this width
        unit = Radii(np.zeros(1), np.ones(1), 1.0, X.shape[1])
        model = ScaleMixture(location, null_space, prior.fit(unit).prior, spike)
        return Result(model, n_iter=1, converged=True)

    inverse_basis = np.linalg.inv(np.vstack([basis, null_space]))[:, : len(basis)]
    problem = _Problem(X, weights, location, basis, inverse_basis, prior, n_jobs)
    state, n_iter, converged = problem.solve(
        not assume_centered, tol, progress(range(1, max_iter + 1), verbose)
    )
    whitening = np.vstack([state.whitening, null_space])
    model = ScaleMixture(state.location, whitening, state.prior, spike)
    return Result(model, n_iter, converged)


def _first_guess(
    X: Array,
    weights: Array,
    center: Array,
    scale: Array,
    assume_centered: bool,
    n_jobs: int | None,
) -> tuple[Array, Array]:
    """A location, and a scatter of ``X / scale``, on which no row has much pull."""
    d, standardize = len(center), np.diag(1 / scale)

    def moments(block: slice) -> Array:
        columns = whitened(X[block], center, standardize)
        damped = weights[block] / (1 + squared_norms(columns) / d)
        return second_moment(np.vstack([columns, np.ones_like(damped)]), damped)

    sums = np.sum(map_blocks(moments, len(X), n_jobs), axis=0)
    sums /= sums[d, d]
    mean = np.zeros(d) if assume_centered else sums[d, :d]
    return center + scale * mean, sums[:d, :d] - np.outer(mean, mean)


class _State(NamedTuple):
    """Parameters, with the prior that suits them best and the rows' radii."""

    offset: Array  # the location, in the coordinates of the problem's basis
    root: Array  # of the scatter, in those coordinates
    location: Array
    whitening: Array
    prior: Prior
    log_r2: Array
    occupied: Array  # the points of the radii's histogram
    objective: float


@dataclass
class _Problem:
    """Rows to fit, within the subspace where they vary and that ``basis`` whitens."""

    X: Array
    weights: Array
    origin: Array
    basis: Array
    inverse_basis: Array
    prior: Prior
    n_jobs: int | None

    def solve(
        self, moves: bool, tol: float, iterations: Any
    ) -> tuple[_State, int, bool]:
        """Iterate until a step gains less than ``tol``."""
        d = len(self.basis)
        # A step as a Student, whose weights are bounded, is a safe start for any prior.
        state = self._evaluate(np.zeros(d), np.eye(d), StudentPrior(4), None)
        shift, root = self._update(state)
        state = self._evaluate(moves * shift, root, self.prior, None)
        stride = float(moves)
        for n_iter in iterations:
            last_shift, (shift, root) = shift, self._update(state)
            # A peaked prior moves the location in many short steps: lengthen them.
            is_steady = shift @ last_shift > last_shift @ last_shift / 2
            stride = 3 * stride if is_steady else min(stride, 1)
            while True:
                offset = state.offset + stride * shift
                new = self._evaluate(offset, root, self.prior, state.prior)
                if new.objective >= state.objective or not stride:
                    break
                # If even EM's own step fails, the location is at a peak: hold it there.
                stride = float(stride > 1)
            gain = new.objective - state.objective
            state = new if gain > 0 else state
            if not gain >= tol:
                return state, n_iter, bool(gain > -_FALL)
        return state, n_iter, False

    def _evaluate(
        self, offset: Array, root: Array, prior: Prior, start: Prior | None
    ) -> _State:
        """Find the radii, and fit ``prior`` and a factor on the scatter to them."""
        location = self.origin + self.inverse_basis @ offset
        whitening = np.linalg.solve(root, self.basis)
        log_r2 = fill_blocks(
            np.empty(len(self.X)),
            lambda rows: log_radii(squared_norms(whitened(rows, location, whitening))),
            self.X,
            self.n_jobs,
        )
        radii = Radii.summarize(log_r2, self.weights, len(root), self.n_jobs)
        fitted, log_scale, objective = prior.fit(radii, start)
        log_r2 -= log_scale
        factor = np.exp(log_scale / 2)
        return _State(
            offset,
            root * factor,
            location,
            whitening / factor,
            fitted,
            log_r2,
            radii.log_r2 - log_scale,
            objective - np.linalg.slogdet(root)[1],
        )

    def _update(self, state: _State) -> tuple[Array, Array]:
        """The M-step: a shift, and the root of a better scatter of the same volume."""
        d, points = len(state.root), state.occupied
        log_precision = Table(
            partial(state.prior.log_precision, d=d),
            points[0] - 0.2,
            points[-1] + 0.2,
            4 * state.prior.table_step,
        )
        # Under a peaked prior the nearest row would draw the location onto itself. So
        # no row pulls much harder than those in the third bin of the histogram.
        cap = 2 * np.exp(log_precision(points[:5][-1:])[0])

        def moments(block: slice) -> tuple[Array, Array, float]:
            columns = whitened(self.X[block], state.location, state.whitening)
            precision = np.exp(log_precision(state.log_r2[block]))
            pull = self.weights[block] * np.minimum(precision, cap)
            shift = np.dot(columns, pull)
            scatter = second_moment(columns, self.weights[block] * precision)
            return scatter, shift, pull.sum()

        parts = map_blocks(moments, len(self.X), self.n_jobs)
        scatter, shift, pull = (
            np.sum(part, axis=0) for part in zip(*parts, strict=True)
        )
        variances, axes = np.linalg.eigh(state.root @ scatter @ state.root.T)
        size = np.exp(np.linalg.slogdet(state.root)[1] / d)
        return state.root @ (shift / pull), axes * (size * _axis_lengths(variances))


def _axis_lengths(variances: Array) -> Array:
    """The likeliest axes for these variances, of unit volume and bounded stretch."""
    logs = np.log(np.maximum(variances, 1e-30 * variances[-1]))

    def stretch(shift: Array) -> Array:
        return np.clip(logs - shift, -_MAX_STRETCH, _MAX_STRETCH)

    # The log-volume is piecewise linear in the shift, with these corners.
    corners = np.sort(np.r_[logs - _MAX_STRETCH, logs + _MAX_STRETCH])
    shift = np.interp(0, -stretch(corners[:, None]).sum(axis=1), corners)
    return np.exp(stretch(shift) / 2)
