"""Maximum likelihood for column 0 given the other columns, which are its context.

That likelihood has no closed-form M-step, so it is maximized directly, from a rough
joint fit. L-BFGS does so for any prior. Large mixtures of Students, and Students in
bins, go to ``stochastic`` instead.

The conditional log-likelihood is the joint one less the context's. By Fisher's
identity, the gradient of each is the expected gradient of its complete-data
log-likelihood. So the gradient is the difference of two E-steps. It barely depends on
the parameters of the context's own distribution, so a weak ridge penalty toward the
joint fit keeps those determined.

In working coordinates, the last axis is column 0's residual from a linear regression on
the context, and the other axes are the whitened context.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit, ndtr, softmax

from ..._stats.robust import distinct_values
from ..._stats.spike import Spike
from ..._utils.parallel import progress
from ..._utils.types import Array
from ..conditioning.distribution import ConditionalDistribution
from ..model.conditional import (
    ConditionalModel,
    SmoothHistogram,
    has_flat_context,
    log_convolved_density,
)
from ..model.mixture import Mixture
from ..priors import StudentPrior
from .em import EMSettings, EStep, FitState, Statistics, run_em, with_exp_diagonal
from .preprocessing import Settings, Summary
from .priors import StudentLearner
from .rows import SAMPLE_ROWS, TrainingRows
from .starts import change_prior, fit_from_scratch
from .stochastic import fit_stochastically
from .whitening import Whitening

# With fewer rows, L-BFGS is about as quick as Adam, and finds a more precise optimum.
_MIN_ROWS_FOR_ADAM = 2**13
# A joint fit that only starts a conditional one stops at this gain per row and column.
_ROUGH_TOL_PER_COLUMN = 1e-3
# The ridge weighs as much as a few rows per column, so it matters only in small fits.
_RIDGE_PER_COLUMN = 3.0
# Convergence is judged over this many iterations, since a single one may gain nothing.
_CONVERGENCE_WINDOW = 5
# This bound on the change of a parameter only keeps a line search from overflowing.
_MAX_CHANGE = 8
# Each evaluation in a line search reads all the rows, so only a few are allowed.
_LBFGS_OPTIONS = {"ftol": 0, "gtol": 1e-6, "maxcor": 20, "maxls": 8}
# These weights of a histogram are equally likely beforehand. The greatest leaves the
# GSM enough to give every value a probability.
_HISTOGRAM_WEIGHTS = expit(np.linspace(-5, 5, 21))
# A histogram of less weight would save too little to pay for the time that it takes.
_LEAST_WEIGHT = 0.05
# A Gaussian of this many bins has all but 1e-6 of its mass in one bin.
_LEAST_SCALE = 0.1
_N_EM_STEPS = 5  # Each class has most of its own Gaussian, so EM settles quickly.


def fit_conditional(
    rows: TrainingRows,
    start: Mixture | None,
    settings: Settings,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Maximize the likelihood of column 0 given the others.

    Only the Student has a quick formula for the mass of a bin. Any other prior is
    fitted to values that are drawn within their bins from a fit of Students, which is a
    step of stochastic EM. Those values have no rounding error left.
    """
    is_student, width = type(settings.prior) is StudentPrior, settings.bin_width
    if width and not is_student and not rows.has_nan:
        of_students = replace(em, learner=StudentLearner(StudentPrior()))
        as_students = replace(settings, prior=StudentPrior())
        students = fit_conditional(rows, start, as_students, of_students, rng).mixture
        rows = _unrounded(rows, students, em.whitening, width, rng)
        em = replace(em, rounding=np.pad(em.rounding[:-1, :-1], (0, 1)))
        start = change_prior(rows, students, em)
    is_mixture = settings.n_components > 1
    is_large = is_mixture and rows.total_weight >= _MIN_ROWS_FOR_ADAM
    is_stochastic = is_student and not rows.has_nan and (is_large or width)
    starts_at_random = is_stochastic and (settings.init == "random" or not is_mixture)
    if start is None and not starts_at_random:
        tol = max(em.tol, _ROUGH_TOL_PER_COLUMN * em.whitening.rank)
        start = fit_from_scratch(rows, settings, replace(em, tol=tol), rng).mixture
    if start is None or is_stochastic:
        return fit_stochastically(rows, start, settings, em, rng)
    if em.whitening.rank == 1:  # With no context, the joint likelihood is the same.
        return run_em(rows, start, em)
    return _maximize_by_lbfgs(rows, start, em)


def conditional_model(
    joint: Mixture,
    settings: Settings,
    summary: Summary,
    rows: TrainingRows,
    training: TrainingRows,
    held_out: TrainingRows | None,
) -> ConditionalModel:
    """Add column 0's histogram and spike to a fit. ``rows`` include the spike's."""
    if not summary.is_conditional:  # The model needs column 0 in its last axis alone.
        joint = joint.marginal(np.roll(np.arange(joint.n_features), -1))
        inverse_roots = np.roll(joint.inverse_roots, 1, axis=2)
        locations = np.roll(joint.locations, 1, axis=1)
        joint = Mixture(joint.weights, locations, inverse_roots, joint.priors)
    else:
        joint = replace(joint, n_null_axes=len(summary.whitening.null_space))
    model = ConditionalModel(joint, settings.bin_width or summary.steps[0])
    if held_out and len(held_out.X):
        model = replace(model, histogram=_weigh_histogram(model, training, held_out))
    if summary.spike:
        model = replace(model, spikes=_spike_by_context(summary.spike, rows))
    return model


def _maximize_by_lbfgs(
    rows: TrainingRows, start: Mixture, settings: EMSettings
) -> FitState:
    """Optimize until the mean gain per iteration falls below ``tol``.

    A line search that finds no gain also counts as convergence. It happens near the
    optimum, where the gains are as small as the errors of the interpolation tables.
    """
    objective = ConditionalObjective(rows, start, settings)
    losses: list[float] = []
    progress_bar = iter(progress(range(settings.max_iter), settings.verbose))

    def has_converged() -> bool:
        n = _CONVERGENCE_WINDOW
        return len(losses) > n and losses[-1 - n] - losses[-1] < n * settings.tol

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        next(progress_bar)
        losses.append(intermediate_result.fun)
        if has_converged():
            raise StopIteration

    result = minimize(
        objective.loss_and_gradient,
        np.zeros(objective.scales.size),
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds(),
        callback=after_iteration,
        options=_LBFGS_OPTIONS | {"maxiter": settings.max_iter},
    )
    converged = has_converged() or result.nit < settings.max_iter
    mixture = objective.mixture_at(result.x)
    return FitState(mixture, -result.fun, None, max(result.nit, 1), converged)


class _Changes(NamedTuple):
    """The changes from the joint fit. Each array has a row for each component.

    The standardized rows ``y`` become ``A (y - shift)``. ``matrices`` holds the lower
    triangle of ``A``, with logarithms on the diagonal. ``log_weights`` is added to the
    log of the mixing weight, and ``priors`` to the prior's unconstrained parameters.
    """

    matrices: Array
    shifts: Array
    log_weights: Array
    priors: Array


class ConditionalObjective:
    """The penalized negative conditional log-likelihood per row.

    Its argument ``x`` is the ``_Changes`` from ``start``, side by side, divided by
    ``scales`` and flattened. The scales are a diagonal preconditioner.
    """

    def __init__(self, rows: TrainingRows, start: Mixture, em: EMSettings) -> None:
        d, whitening = start.n_features, em.whitening
        self._rows, self._start, self._prior = rows, start, em.learner.specification
        # Only the residual has a rounding error.
        rounding = np.diag(np.eye(d)[-1] * em.rounding[-1, -1])
        self._em = replace(em.in_double_precision(), rounding=rounding)
        self._ridge, self._lower = _RIDGE_PER_COLUMN * d, np.tril_indices(d)
        coordinates = map(self._prior.to_unconstrained, start.priors)
        self._coordinates = np.array(list(coordinates))
        self.scales = self._preconditioner()
        X = np.ascontiguousarray(rows.X[:, 1:])
        self._contexts = TrainingRows(X, rows.weights, rows.n_jobs, rows.has_nan)
        axes = whitening.matrix[:-1, 1:], whitening.null_space[:, 1:]
        whitening = Whitening(whitening.origin[1:], whitening.scale[1:], *axes)
        rounding = np.zeros((d - 1, d - 1))
        self._context_em = replace(self._em, whitening=whitening, rounding=rounding)

    def bounds(self) -> Array:
        """Return the least and the greatest value of each entry of ``x``."""
        shift = np.full(self._start.n_features, self._em.learns_location)
        is_free = np.r_[np.ones(len(self._lower[0])), shift, 1]
        limits = np.outer([-_MAX_CHANGE, _MAX_CHANGE], is_free)
        pairs = zip(self._start.priors, self._coordinates, strict=True)
        bounds = [
            np.c_[limits, self._prior.unconstrained_bounds(p) - x] for p, x in pairs
        ]
        return (np.hstack(bounds) / self.scales.ravel()).T

    def mixture_at(self, x: Array) -> Mixture:
        """Return the mixture that ``x`` stands for."""
        old, changes = self._start, self._unpack(x)
        coordinates = self._coordinates + changes.priors
        return Mixture(
            softmax(np.log(old.weights) + changes.log_weights[:, 0]),
            old.locations + np.vecdot(old.roots, changes.shifts[:, None]),
            self._matrices(changes) @ old.inverse_roots,
            list(map(self._prior.from_unconstrained, old.priors, coordinates)),
        )

    def loss_and_gradient(self, x: Array) -> tuple[float, Array]:
        """Subtract the context's E-step from the joint one, and apply the chain rule.

        If the standardized rows ``y`` became ``A y + b``, an E-step's gradient in
        ``[A, b]`` would be ``[n I, 0]`` less its moment.
        """
        mixture, learner = self.mixture_at(x), self._em.learner
        joint, context = self._e_steps(mixture)
        d, diagonal = mixture.n_features, np.arange(mixture.n_features)
        counts = joint.counts - context.counts
        relative = (context.moments - joint.moments)[:, :d]
        relative[:, diagonal, diagonal] += counts[:, None]
        rounding = self._em.rounding[-1, -1] * mixture.inverse_roots[:, -1, -1] ** 2
        relative[:, -1, d - 1] -= rounding * joint.weights
        A = self._matrices(self._unpack(x))
        by_matrix = np.linalg.solve(A, relative[:, :, :d].mT).mT
        by_matrix[:, diagonal, diagonal] *= A[:, diagonal, diagonal]
        by_prior = learner.gradient(joint.radii, mixture.priors)
        if context.radii.bins:
            by_prior -= learner.gradient(context.radii, mixture.priors)
        gradient = _Changes(
            matrices=by_matrix[:, *self._lower],
            shifts=-(relative[:, None, :, d] @ A)[:, 0],
            # The E-step skips an empty context, whose posterior is the mixing weights.
            log_weights=(counts - counts.sum() * mixture.weights)[:, None],
            priors=by_prior,
        )
        changes, n_rows = x * self.scales.ravel(), self._rows.total_weight
        loss = self._ridge / 2 * changes @ changes
        loss -= joint.log_likelihood - context.log_likelihood
        gradient_of_loss = self._ridge * changes - np.hstack(gradient).ravel()
        return loss / n_rows, gradient_of_loss * self.scales.ravel() / n_rows

    def _e_steps(self, mixture: Mixture) -> tuple[Statistics, Statistics]:
        """Return the statistics of the whole rows, and those with column 0 missing."""
        radial = self._em.learner.radial(mixture.priors)
        joint = EStep(mixture, self._em, radial=radial)(self._rows)
        parameters = mixture.locations[:, :-1], mixture.inverse_roots[:, :-1, :-1]
        marginal = Mixture(mixture.weights, *parameters, mixture.priors)
        context = EStep(marginal, self._context_em, radial=radial)(self._contexts)
        # The residual is then independent of the rest, and has its own variance of 1.
        moments = np.insert(np.insert(context.moments, -1, 0, axis=1), -1, 0, axis=2)
        moments[:, -2, -2] = context.counts
        return joint, replace(context, moments=moments)

    def _unpack(self, x: Array) -> _Changes:
        ends = np.cumsum([len(self._lower[0]), self._start.n_features, 1])
        return _Changes(*np.split(x.reshape(self.scales.shape) * self.scales, ends, 1))

    def _matrices(self, changes: _Changes) -> Array:
        A = np.zeros(self._start.inverse_roots.shape)
        A[:, *self._lower] = changes.matrices
        return with_exp_diagonal(A)

    def _preconditioner(self) -> Array:
        """Return ``1 / sqrt(curvature)`` for each component and parameter.

        The curvatures per row are rules of thumb, and a poor one costs iterations but
        no accuracy. The residual's parameters get 1, as in a Gaussian regression. The
        context's get ``2 / d**2``, since they act only through the multiplier, and 0.03
        more in a mixture, where they also select the component. The mixing weight gets
        0.05, and the prior's parameters share another 0.05.
        """
        n, d = self._start.locations.shape
        of_axes = np.r_[np.full(d - 1, 2 / d**2 + 0.03 * (n > 1)), 1]
        shared = np.tile(np.r_[of_axes[self._lower[0]], of_axes, 0.05], (n, 1))
        shares = np.exp(self._coordinates)
        curvatures = np.c_[shared, 0.05 * shares / shares.sum(axis=1, keepdims=True)]
        of_ridge = self._ridge / self._rows.total_weight
        return (self._start.weights[:, None] * curvatures + of_ridge) ** -0.5


def _unrounded(
    rows: TrainingRows,
    students: Mixture,
    whitening: Whitening,
    width: float,
    rng: np.random.Generator,
) -> TrainingRows:
    """Draw each row's column 0 from its conditional distribution within its bin.

    A row that stands for many gets many draws, and few rows are all drawn repeatedly.
    """
    rows = rows.compact()
    n_draws = max(len(rows.X), SAMPLE_ROWS)
    copies = np.ceil(rows.weights * (n_draws / rows.total_weight) - 1e-9).astype(int)
    X = np.repeat(rows.X.astype(np.float64), copies, axis=0)
    joint = whitening.to_data_coordinates(students)
    joint = replace(joint, n_null_axes=len(whitening.null_space))
    law = ConditionalModel(joint, width).distribution(X, rows.n_jobs)
    edges = X[:, 0] + np.array([[-width / 2], [width / 2]])
    X[:, 0] = np.clip(law.ppf(rng.uniform(*np.sort(law.cdf(edges), axis=0))), *edges)
    weights = np.repeat(rows.weights / np.maximum(copies, 1), copies)
    return TrainingRows(X, weights, rows.n_jobs)


def _weigh_histogram(
    model: ConditionalModel, training: TrainingRows, held_out: TrainingRows
) -> SmoothHistogram | None:
    """Return column 0's histogram with the posterior mean of its weight, or None.

    A GSM is symmetric, and has many parameters to overfit. Where the context says
    little, a plain histogram can therefore predict better. The model mixes the two in
    the proportions that suit held-out rows, so it is as good as either.
    """
    X, width = held_out.X.astype(np.float64), model.bin_width
    values, counts = distinct_values(training.X[:, 0], training.weights)
    histogram = _smooth_histogram(values, counts, width)
    alone = ConditionalDistribution([histogram.terms(len(X))])
    log_ratios = log_convolved_density(alone, X[:, 0], width) - model.log_score(X)
    weights = _HISTOGRAM_WEIGHTS[:, None]
    gains = np.log1p(weights * np.expm1(np.minimum(log_ratios, 100))) @ held_out.weights
    weight = float(softmax(gains) @ _HISTOGRAM_WEIGHTS)
    return replace(histogram, weight=weight) if weight > _LEAST_WEIGHT else None


def _smooth_histogram(values: Array, counts: Array, width: float) -> SmoothHistogram:
    """Group sorted values into at most ``2 * n**(1/3)`` classes, by Rice's rule.

    The classes have equal sums of the counts' square roots, so that rare values are
    resolved too. A Gaussian is twice as wide as its class, which joins the classes
    smoothly, and leaves a class of one value within its bin. A few steps of EM then
    make up for the mass that the Gaussians spill into other classes.
    """
    roots = np.sqrt(counts)
    middles = (np.cumsum(roots) - roots / 2) / roots.sum()
    classes = np.floor(middles * ceil(2 * np.cbrt(counts.sum())))
    _, first, labels = np.unique(classes, return_index=True, return_inverse=True)
    totals = np.bincount(labels, counts)
    means = np.bincount(labels, counts * values) / totals
    variances = np.bincount(labels, counts * (values - means[labels]) ** 2) / totals
    scales = np.maximum(2 * np.sqrt(variances), _LEAST_SCALE * width)

    edges = values[first] - width / 2, np.maximum.reduceat(values, first) + width / 2
    below, above = (ndtr((edge[:, None] - means) / scales) for edge in edges)
    masses = above - below + np.finfo(float).eps * np.eye(len(means))
    shares = totals / totals.sum()
    for _ in range(_N_EM_STEPS):
        shares = shares * ((totals / (masses @ shares)) @ masses) / totals.sum()
    return SmoothHistogram(means, scales, shares)


def _spike_by_context(spike: Spike, rows: TrainingRows) -> list[Spike]:
    """Return two copies of column 0's spike, which differ in their weight.

    The second is for rows whose whole context has the spike's value too, as in a flat
    region of an image, and the first is for all other rows.
    Each weight is a proportion, shrunk toward the overall one by a pseudo-observation.
    """

    def count(X: Array, weights: Array) -> Array:
        is_flat, members = has_flat_context(spike, X), spike.rows_within(X, 1)
        in_spike = np.bincount(is_flat[members], weights[members], 2)
        return np.array([in_spike, np.bincount(is_flat, weights, 2)])

    in_spike, total = rows.sum(count)
    return [replace(spike, weight=w) for w in (in_spike + spike.weight) / (total + 1)]
