"""The EM algorithm, for all components at once.

``EStep`` reads the rows once, and returns their expected sufficient ``Statistics``.
``MStep`` turns those into new parameters. ``run_em`` alternates the two.

The mixture is in working coordinates, and its roots are lower triangular. Statistics
and steps are in each component's standardized coordinates, where the present location
is zero and the present scatter is the identity.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from ..._stats.inverses import invert_lower
from ..._stats.logspace import normalize_log_joint
from ..._utils.parallel import Buffers, progress
from ..._utils.types import Array
from ..conditioning.completion import Completion, Conditioner
from ..model.mixture import Mixture, second_moment, squared_norms, standardize
from ..priors import Prior
from .priors import PriorLearner, Radial, Radii
from .products import MANY_COLUMNS, Products
from .rows import TrainingRows
from .whitening import Whitening

# The products of smaller values than this can't overflow, even in single precision.
_MAX_MODERATE_VALUE = 1e9
# The squared radii stay in these ranges, so that the EM weights and their sums do too.
_R2_RANGES = {"float64": (2e-35, 1e299), "float32": (1e-15, 1e30)}
# Every component gets this many rows that agree with it, so an empty one stays put.
_LEAST_COUNT = 1e-9
# This fraction of a trace is above the rounding error of an eigenvalue in float32. It
# is added in standardized coordinates, so it doesn't move the point that EM tends to.
_JITTER = 1e-6
# The interpolation tables can explain a fall in the objective of up to this many nats
# per row. A larger fall means that the fit has failed.
_MAX_NUMERICAL_FALL = 1e-4
# Without momentum a step gains about this many times less, so it is held to less.
_PLAIN_SLOWDOWN = 4
# The first E-step hasn't found the nearest rows yet, and uses an inner radius of 0.02.
_FIRST_INNER_R2 = 4e-4


@dataclass(frozen=True, eq=False)
class EMSettings:
    """What a run of EM needs beside the rows and a starting point.

    Attributes
    ----------
    whitening : Whitening
        The map from the rows to working coordinates.
    learner : PriorLearner
        It evaluates and fits the components' priors.
    learns_location : bool
        Whether the locations move.
    rounding : ndarray of shape (d, d)
        The covariance of the rounding errors, which ``preprocessing`` explains.
    tol, max_iter, verbose
        When to stop, and whether to show progress.
    n_pseudo : float
        The number of pseudo-observations that shrink the shape of each scatter.
    target : ndarray of shape (d, d)
        A root of the shape that they have.
    """

    whitening: Whitening
    learner: PriorLearner
    learns_location: bool
    rounding: Array
    tol: float
    max_iter: int
    verbose: bool
    n_pseudo: float
    target: Array

    def in_double_precision(self) -> Self:
        """Return settings whose tolerance is too fine for single precision."""
        return replace(self, tol=min(self.tol, 1e-8))


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that the M-step needs. Those of separate blocks of rows add with ``+``.

    Below, ``y`` is a row as standardized by a component, and ``w`` is the product of
    its sample weight, its responsibility and its EM weight.

    Attributes
    ----------
    log_likelihood : float
        The weighted sum of the rows' log-densities.
    counts, weights : ndarray of shape (n_components,)
        Each component's expected number of rows, and its sum of ``w``.
    moments : ndarray of shape (n_components, d + 1, d + 1)
        The sums of ``w y y'``, bordered by the sums of ``w y`` and of ``w``. The border
        serves the location's update, and uses the capped EM weights.
    radii : Radii
        The histograms of ``log r2``, which are empty if the priors don't need them.
    """

    log_likelihood: float
    counts: Array
    weights: Array
    moments: Array
    radii: Radii

    @classmethod
    def of_no_rows(cls, n_components: int, d: int) -> Self:
        counts, moments = np.zeros(n_components), np.zeros((n_components, d + 1, d + 1))
        return cls(0.0, counts, counts, moments, Radii({}))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(mine + theirs for mine, theirs in pairs))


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


def run_em(rows: TrainingRows, start: Mixture, settings: EMSettings) -> FitState:
    """Run EM on rows that are in memory."""
    rows = settings.whitening.applied_to(rows)

    def e_step(mixture: Mixture, inner_r2: Array | None) -> Statistics:
        return EStep(mixture, settings, inner_r2)(rows)

    return iterate(e_step, rows.total_weight, start, settings)


def iterate(
    e_step: Callable[[Mixture, Array | None], Statistics],
    total_weight: float,
    start: Mixture,
    settings: EMSettings,
    saves_last_pass: bool = False,
) -> FitState:
    """Iterate until the objective gains under ``tol``. It never falls.

    Where EM is slow, its steps keep their direction. So each step also repeats a part
    of the earlier ones, and that momentum grows for as long as the objective rises
    (Nesterov, 1983; O'Donoghue and Candès, 2015). That takes about the square root of
    plain EM's iterations.

    With ``saves_last_pass``, it also stops before a step that is expected to gain under
    ``tol``. The caller can then take that step without a pass that only confirms it.
    """

    def evaluate(mixture: Mixture, inner_r2: Array | None) -> tuple[FitState, MStep]:
        statistics = e_step(mixture, inner_r2)
        total = statistics.log_likelihood - _shrinkage_penalty(mixture, settings)
        state = FitState(mixture, total / total_weight, statistics)
        return state, MStep(mixture, statistics, settings)

    tol = settings.tol
    state, m_step = evaluate(start, np.full(len(start.weights), _FIRST_INNER_R2))
    velocity, n_rises = m_step.step, 0
    for n_iter in progress(range(1, settings.max_iter + 1), settings.verbose):
        if saves_last_pass and m_step.expected_gain() <= tol:
            return state._replace(n_iter=n_iter)
        # The velocity is the decaying sum of EM's steps. Nesterov's step looks ahead,
        # by adding the new velocity to the present step once more.
        momentum = n_rises / (n_rises + 2)
        velocity = m_step.step.plus(velocity, momentum)
        longer = m_step.step.plus(velocity, momentum) if momentum else None
        for proposal, has_momentum in m_step.proposals(longer):
            new_state, next_m_step = evaluate(proposal, m_step.inner_r2)
            gain = new_state.objective - state.objective
            if gain > (0 if has_momentum else -tol):
                break
            velocity, n_rises = m_step.step, 0
        if not gain > 0:  # No proposal helped, so the last state is kept.
            converged = bool(gain > -max(_MAX_NUMERICAL_FALL, tol))
            return state._replace(n_iter=n_iter, converged=converged)
        state, m_step = new_state._replace(n_iter=n_iter), next_m_step
        n_rises += 1
        if gain <= (tol if has_momentum else tol / _PLAIN_SLOWDOWN):
            return state
    return state._replace(converged=False)


class EStep:
    """The E-step under one mixture. Call it on rows for their ``Statistics``.

    A row has two latent variables: its component ``k`` and its multiplier ``z``. Given
    both, it is Gaussian with the precision ``Q^-1 / z**2``. So it needs two
    expectations:

    - the responsibility ``P(k | row)``;
    - the EM weight ``E[z**-2 | row, k]``, which is small far from the location. For the
      Student prior it is the familiar ``(df + d) / (df + r2)``.

    Some priors have an infinite peak, where the EM weight is unbounded. The nearest row
    would then draw the location onto itself. To prevent that, the weights in the
    location's update are capped at twice the weight at the *inner radius*: that of a
    small ball about the location, which contains only a few rows.

    Parameters
    ----------
    mixture, settings
        The present parameters, and how to treat the rows.
    inner_r2 : ndarray of shape (n_components,), default=None
        The squared inner radii. Without them, no weight is capped.
    radial : callable, default=None
        The priors' radial densities, if several E-steps are to share their tables.
    log_null_variances : ndarray of shape (n_components, n_unspanned), default=None
        The components' variances along further axes, on which all the rows are zero.
    """

    def __init__(
        self,
        mixture: Mixture,
        settings: EMSettings,
        inner_r2: Array | None = None,
        radial: Radial | None = None,
        log_null_variances: Array | None = None,
    ) -> None:
        (n, d), A = mixture.locations.shape, mixture.inverse_roots
        self._mixture, self._whitening = mixture, settings.whitening
        self._bins_radii = settings.learner.needs_radii
        self._radial = radial or settings.learner.radial(mixture.priors)
        # Rounding errors add trace(inv(Q) @ rounding) to the expectation of r2.
        self._rounding_r2 = np.vecdot(A @ settings.rounding, A).sum(1, keepdims=True)
        self._log_weights, self._d = np.log(mixture.weights)[:, None], d
        if log_null_variances is not None:
            self._log_weights -= log_null_variances.sum(axis=1, keepdims=True) / 2
            self._d += log_null_variances.shape[1]
        self._max_weights = None
        if inner_r2 is not None and not settings.learner.has_bounded_weights:
            self._max_weights = 2 * self._radial(inner_r2[:, None], self._d, None)[1]
        self._products = Products.if_accurate(mixture, settings.tol) if n > 1 else None

    def __call__(self, rows: TrainingRows) -> Statistics:
        if rows.has_nan:
            return rows.sum(partial(self._of_incomplete, rows.buffers))
        n, d = self._mixture.locations.shape
        n_copies = 1 if self._products and d >= MANY_COLUMNS else n
        return rows.sum(partial(self._of_complete, rows), n_copies)

    @cached_property
    def _in_data_coordinates(self) -> Conditioner:
        """The components in the data's coordinates, where they standardize alike."""
        mixture = self._whitening.to_data_coordinates(self._mixture)
        parameters = mixture.locations, mixture.inverse_roots
        return Conditioner(*parameters, self._whitening.rank)

    def _of_complete(self, rows: TrainingRows, X: Array, weights: Array) -> Statistics:
        """Find a block's radii by ``Products`` if they serve, or else by definition."""
        (n, d), buffers = self._mixture.locations.shape, rows.buffers
        X = whitened = buffers.as_float64("rows", X)
        if products := self._products:
            if not rows.is_whitened:
                whitened = self._whitening(X, out=buffers.get("whitened", (d, len(X))))
            if max(whitened.max(), -whitened.min()) < _MAX_MODERATE_VALUE:
                r2, values = products.radii(whitened, buffers)
                moments = partial(products.moments, values)
                return self._expect(r2, moments, weights, buffers)
        model = self._mixture if rows.is_whitened else self._in_data_coordinates
        Y = buffers.get("standardized", (n, d, len(X)))
        standardize(X, model.locations, model.inverse_roots[:, :d], out=Y)
        return self._expect(squared_norms(Y), partial(_moments, Y), weights, buffers)

    def _of_incomplete(self, buffers: Buffers, X: Array, weights: Array) -> Statistics:
        """Treat the missing values as a third kind of latent variable.

        The posterior then comes from the radius of the observed values. Given ``z``,
        the missing ones have the covariance ``z**2 C``. So the expectation of
        ``y y' / z**2`` is the EM weight times the completed row's ``y y'``, plus ``C``
        (Liu and Rubin, 1995). Rows with nothing observed say nothing, and are skipped.
        """
        total = Statistics.of_no_rows(*self._mixture.locations.shape)
        for part in self._in_data_coordinates(X):
            if part.group.rank:
                moments = partial(_moments, part.standardized)
                of_rows = weights[part.group.rows]
                total += self._expect(part.r2, moments, of_rows, buffers, part)
        return total

    def _expect(
        self,
        r2: Array,
        sum_moments: Callable[[Array, Array, Array], Array],
        weights: Array,
        buffers: Buffers,
        part: Completion | None = None,
    ) -> Statistics:
        """Apply Bayes' rule to the squared radii of complete rows, or of a ``part``.

        ``sum_moments`` takes the responsibilities, ``w`` and the capped ``w``.
        """
        d, log_jacobians = self._d, self._mixture.log_jacobians[:, None]
        if part:
            d, log_jacobians = part.group.rank, part.log_jacobians
        r2 += self._rounding_r2.astype(r2.dtype)
        r2.clip(*_R2_RANGES[r2.dtype.name], out=r2)
        log_joint, w = self._radial(r2, d, buffers)  # So far, w is the EM weight alone.
        log_joint += (self._log_weights + log_jacobians).astype(r2.dtype)
        log_density, responsibilities = normalize_log_joint(log_joint)
        counts, capped_w = buffers.get("counts", (2, *r2.shape), r2.dtype)
        np.multiply(responsibilities, weights.astype(r2.dtype, copy=False), out=counts)
        if self._max_weights is None:
            capped_w = w
        else:
            np.minimum(w, self._max_weights.astype(r2.dtype), out=capped_w)
            capped_w *= counts
        w *= counts
        radii = Radii({})
        if self._bins_radii:
            radii = Radii.of(np.log(r2, out=r2), counts, d, buffers)
        moments = sum_moments(responsibilities, w, capped_w)
        if part:
            moments[:, :-1, :-1] += part.standardized_scatter_sum(counts)
        sums = counts.sum(axis=1).astype(float), w.sum(axis=1).astype(float)
        return Statistics(np.dot(weights, log_density), *sums, moments, radii)


def bordered_moment(Y: Array, w: Array, capped_w: Array) -> Array:
    """Return one component's moment for rows of shape (d, n_rows), and overwrite Y."""
    moment = np.empty((len(Y) + 1, len(Y) + 1))
    moment[-1, :-1] = moment[:-1, -1] = np.dot(Y, capped_w)
    moment[-1, -1] = capped_w.sum()
    moment[:-1, :-1] = second_moment(Y, w)
    return moment


def _moments(Y: Array, responsibilities: Array, w: Array, capped_w: Array) -> Array:
    """Sum the rows as each component has standardized them."""
    return np.array(list(map(bordered_moment, Y, w, capped_w)))


class Step(NamedTuple):
    """A change of the parameters, in each component's standardized coordinates.

    ``shapes`` has lower triangular roots with the determinant 1, and with logarithms on
    the diagonal. So zero is no change, and any multiple of a step is a valid one.
    """

    locations: Array
    shapes: Array
    log_weights: Array

    def plus(self, other: "Step", factor: float) -> "Step":
        """Add a multiple of another step. A shape or a weight gains at most 1."""
        norms = factor * np.sqrt(sums_of_squares(other.shapes))
        return Step(
            self.locations + factor * other.locations,
            self.shapes + other.shapes * (factor / np.maximum(norms, 1))[:, None, None],
            self.log_weights + (factor * other.log_weights).clip(-1, 1),
        )


class MStep:
    """The update of a whole mixture. Every array has the components on its first axis.

    A scatter ``Q = s S``, with ``det S = 1``, has the *size* ``s`` and the *shape*
    ``S``. The mixing weights are the components' proportions of the rows. A location is
    the weighted mean of the rows, and a scatter has the shape of their weighted
    covariance.

    Plain EM is slow to converge in the prior and in the scatter's size. The likelihood
    depends on those two only through the radii, so it is maximized directly on their
    histogram, as in the ECME algorithm (Liu and Rubin, 1994). For a fixed Student,
    dividing by the sum of the EM weights does as well (Kent, Tyler and Vardi, 1994).
    """

    def __init__(
        self, mixture: Mixture, statistics: Statistics, settings: EMSettings
    ) -> None:
        self._mixture, self._radii, self._settings = mixture, statistics.radii, settings
        A, d = mixture.inverse_roots, mixture.n_features
        self._counts = statistics.counts + _LEAST_COUNT
        self._weights = statistics.weights + _LEAST_COUNT
        self._log_change = np.log(self._counts / self._counts.sum() / mixture.weights)
        moments = statistics.moments + _LEAST_COUNT * np.eye(d + 1)
        rounding = A @ settings.rounding @ A.mT * statistics.weights[:, None, None]
        # The squares are summed about the old location, and the scatters about the new.
        self._squares, self._totals = moments[:, :d, :d] + rounding, moments[:, d:, d:]
        self._means = settings.learns_location * moments[:, :d, d:] / self._totals
        self._scatters = self._squares - self._totals * self._means * self._means.mT
        self._traces = self._squares.trace(axis1=1, axis2=2)

    @cached_property
    def inner_r2(self) -> Array | None:
        """Each component's squared inner radius, once its scatter has the new size."""
        log_scales = self._prior_fit[1]
        if log_scales is None or self._settings.learner.has_bounded_weights:
            return None
        return self._radii.inner_r2() * np.exp(-log_scales)

    @cached_property
    def step(self) -> Step:
        """The change that plain EM makes."""
        shapes = self._shapes(self._scatters)
        return Step(self._means[:, :, 0], shapes, self._log_change)

    def expected_gain(self) -> float:
        """Return what ``step`` adds to the complete-data log-likelihood, per row.

        The terms are of second order in the step. The priors and the scatters' sizes
        have none, since their update goes straight to its maximum.
        """
        shifts, shapes, log_change = self.step
        diagonals = np.einsum("kii->ki", shapes)
        of_shapes = sums_of_squares(shapes) + np.vecdot(diagonals, diagonals)
        of_locations = self._totals[:, 0, 0] @ np.vecdot(shifts, shifts)
        total = of_locations + self._counts @ (of_shapes + log_change**2)
        return float(total / (2 * self._counts.sum()))

    def proposals(self, longer: Step | None) -> Iterator[tuple[Mixture, bool]]:
        """Yield ever more cautious updates, and whether each has momentum.

        Under a peaked prior, even the ordinary step can move the location off a peak.
        So the last two keep the location fixed. A prior's pseudo-observations can cost
        likelihood too, so the very last also keeps the prior.
        """
        if longer:
            yield self.take(longer), True
        yield self.take(), False
        shapes = self._shapes(self._squares)
        step = Step(0 * self.step.locations, shapes, self._log_change)
        yield self.take(step), False
        yield self.take(step, fit_prior=False), False

    def take(self, step: Step | None = None, fit_prior: bool = True) -> Mixture:
        """Return the mixture after a step, which by default is that of plain EM.

        The step leaves the scatter's size open. With ``w`` as in the E-step, that is
        set so that the new ``sum(w r2)`` has a wanted value:

        - in plain EM, ``d`` times the expected number of rows;
        - for a fixed Student, ``d * sum(w)``, which converges faster;
        - for a learned prior, the old sum over the factor that the prior's fit found.
        """
        old, (shifts, shapes, log_change) = self._mixture, step or self.step
        priors, log_scales = self._prior_fit if fit_prior else (old.priors, None)
        wanted = old.n_features * (self._weights if fit_prior else self._counts)
        if log_scales is not None:
            wanted = self._traces * np.exp(-log_scales)
        change = with_exp_diagonal(shapes.copy())
        inverse = invert_lower(change)
        scatters = self._scatters if shifts.any() else self._squares
        sums = np.vecdot(inverse @ scatters, inverse).sum(axis=1)
        sums += _JITTER**2 * self._traces * sums_of_squares(inverse)
        sizes = np.sqrt(sums / wanted)[:, None, None]
        locations = old.locations + np.vecdot(old.roots, shifts[:, None])
        weights = old.weights * np.exp(log_change)
        inverse_roots = inverse @ old.inverse_roots / sizes
        new = Mixture(weights / weights.sum(), locations, inverse_roots, priors)
        return new.knowing_roots(old.roots @ change * sizes)

    @cached_property
    def _prior_fit(self) -> tuple[Sequence[Prior], Array | None]:
        """The new priors, and the logs of any factors on the scatters' sizes."""
        learner = self._settings.learner
        if not learner.needs_radii:
            return [learner.specification] * len(self._counts), None
        # The priors' error must be well below the gain at which EM stops.
        return learner.fit(self._radii, self._mixture.priors, self._settings.tol / 10)

    def _shapes(self, scatters: Array) -> Array:
        """Add the pseudo-observations, and return the shapes as a ``Step`` has them.

        A pseudo-observation has the target's shape, and the size of an average row.
        """
        settings, jitter = self._settings, _JITTER * self._traces[:, None, None]
        scatters = scatters + jitter * np.eye(scatters.shape[1])
        if settings.n_pseudo:
            roots = self._mixture.inverse_roots @ settings.target
            traces = scatters.trace(axis1=1, axis2=2) / sums_of_squares(roots)
            ratios = settings.n_pseudo / self._counts * traces
            scatters += roots @ roots.mT * ratios[:, None, None]
        roots = np.linalg.cholesky(scatters)
        diagonals = np.einsum("kii->ki", roots)
        roots /= np.exp(np.log(diagonals).mean(axis=1))[:, None, None]
        np.log(diagonals, out=diagonals)
        return roots


def _shrinkage_penalty(mixture: Mixture, settings: EMSettings) -> float:
    """Return the penalty, in nats, that the pseudo-observations correspond to.

    For each it is ``d / 2`` times the log of the ratio of the arithmetic to the
    geometric mean of the eigenvalues of ``Q^-1 T``, up to a constant. That is least for
    any multiple of the target ``T``, so only the shapes are penalized.
    """
    if not settings.n_pseudo:
        return 0.0
    d, roots = mixture.n_features, mixture.inverse_roots @ settings.target
    penalties = d / 2 * np.log(sums_of_squares(roots) / d) - mixture.log_jacobians
    return settings.n_pseudo * penalties.sum()


def with_exp_diagonal(matrices: Array) -> Array:
    """Overwrite the logarithms on the matrices' diagonals with their exponentials."""
    diagonals = np.einsum("kii->ki", matrices)  # This is a writable view.
    np.exp(diagonals, out=diagonals)
    return matrices


def sums_of_squares(matrices: Array) -> Array:
    """Return each matrix's squared Frobenius norm."""
    return np.einsum("...ij,...ij->...", matrices, matrices)
