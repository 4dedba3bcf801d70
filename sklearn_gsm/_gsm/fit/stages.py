"""A whole fit, stage by stage.

1. ``preprocess`` describes the columns, sets a repeated row aside and whitens the rest.
2. ``fit_from_scratch`` runs EM. With ``conditional=True``, ``fit_conditional`` does the
   work in its place.
3. If the rows are few, ``cross_validate`` corrects the scatters and the priors.
4. ``Fit.mixture`` smooths a nonparametric prior, and returns to the data's coordinates.
   Its result holds the parameters that ``GSMDensity`` reports.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._utils.types import Array
from ..model.conditional import ConditionalModel
from ..model.mixture import Mixture
from ..priors import GaussianPrior, NonparametricPrior, Prior, StudentPrior
from .conditional import conditional_model, fit_conditional
from .em import EMSettings, FitState, run_em, sums_of_squares
from .nonparametric import NonparametricLearner
from .preprocessing import Settings, Summary, preprocess
from .priors import ParametricLearner, PriorLearner, Radii, StudentLearner
from .rows import TrainingRows
from .shrinkage import cross_validate, pseudo_observations
from .starts import change_prior, fit_from_scratch, standard_mixture

# The least default tolerances, in nats per row. A mixture's EM converges slowly.
_TOL_OF_ONE_COMPONENT, _TOL_OF_MIXTURE_PER_COLUMN = 1e-5, 5e-5
_TOL_OF_CONDITIONAL_MIXTURE = 1e-4
# A fit to bins makes at least the three passes that this tolerance stands for.
_MAX_TOL_OF_BINS = 2e-3
# A fit to fewer rows is less certain anyway. As a rule of thumb, its tolerance is this
# multiple of sqrt(n_components) * (d + 2)**2 / n_rows. Below that many rows, a fit is
# quick without more slack.
_TOL_OF_FEW_ROWS, _FEWEST_ROWS = 0.05, 500
# A component may add at most this many times the variance that the columns show.
_MAX_VARIANCE_RATIO = 1.5


@dataclass(eq=False)
class Fit:
    """The state at which a fit ended, with all that is needed to continue it."""

    settings: Settings
    summary: Summary
    em: EMSettings
    state: FitState
    conditional: ConditionalModel | None = None

    @cached_property
    def mixture(self) -> Mixture:
        """The joint mixture that describes new rows, in the data's coordinates."""
        summary, whitening, state = self.summary, self.em.whitening, self.state
        mixture, null_variances = state.mixture, state.null_variances
        learner = self.em.learner
        if state.statistics and isinstance(learner, NonparametricLearner):
            last = learner.smooth(state.statistics.radii, self._max_variances())
            mixture = mixture.rescaled(last.priors, last.log_scales)
            if whitening.n_unspanned:
                null_variances = null_variances * np.exp(last.log_scales)
        mixture = whitening.to_data_coordinates(
            mixture, null_variances, summary.rounding_errors
        )
        spike = None if self.settings.conditional else summary.spike
        return replace(mixture, spike=spike, steps=summary.steps)

    def n_parameters(self) -> float:
        """Count the learned weights, locations, scatters and prior parameters."""
        d, em = self.em.whitening.rank, self.em
        per_component = 1 + em.learns_location * d + d * (d + 1) / 2
        in_priors = sum(map(em.learner.specification.n_parameters, self.mixture.priors))
        in_components = self.settings.n_components * per_component - 1
        histogram = self.conditional and self.conditional.histogram
        in_histogram = len(histogram.shares) if histogram else 0
        return in_components + in_priors + in_histogram + bool(self.summary.spike)

    def _max_variances(self) -> Array:
        """Return the largest ``E[z**2]`` that the columns' spread allows each prior.

        A component adds ``weight * E[z**2] * trace(Q)`` to the total variance of the
        standardized columns.
        """
        summary, whitening, state = self.summary, self.em.whitening, self.state
        variances = summary.squares.means + summary.rounding_errors**2
        traces = sums_of_squares(whitening.to_standard_units @ state.mixture.roots)
        traces += whitening.n_unspanned * state.null_variances
        ratio = _MAX_VARIANCE_RATIO if self.settings.shrinks else np.inf
        allowed = ratio * np.sum(variances / whitening.scale**2)
        return allowed / (state.mixture.weights * traces)


def fit_mixture(
    rows: TrainingRows, settings: Settings, rng: np.random.Generator, warm: Fit | None
) -> Fit:
    """Fit the model, starting from the earlier fit ``warm`` if there is one.

    With a ``bin_width``, some rows are held out to weigh the histogram of column 0.
    """
    training, summary = preprocess(rows, settings)
    em, held_out = em_settings(settings, summary), None
    if settings.bin_width:
        training, held_out = training.hold_out()
    if not em.whitening.rank:
        state = _fit_constant_rows(settings.n_components, em)
    elif summary.is_conditional and (em.whitening.rank > 1 or settings.bin_width):
        start = _warm_start(training, warm, em) if warm else None
        state = fit_conditional(training, start, settings, em, rng)
    else:
        state = _fit_joint(training, warm, settings, em, rng)
    if summary.has_few_rows:
        state = cross_validate(training, state, em, summary.n_effective)
    fit = Fit(settings, summary, em, state)
    if settings.conditional:
        fit.conditional = conditional_model(
            fit.mixture, settings, summary, rows, training, held_out
        )
    return fit


def em_settings(settings: Settings, summary: Summary) -> EMSettings:
    """Return the settings of EM in the working coordinates of ``summary``."""
    whitening, n, d = summary.whitening, settings.n_components, summary.whitening.rank
    errors = whitening.matrix * summary.rounding_errors
    rounding = errors @ errors.T
    if n > 1 or d > 1:  # Otherwise there is no plane or row to collapse onto.
        rounding += summary.least_variance * np.eye(d)
    if whitening.has_zero_residual:
        rounding[-1, -1] += 1  # It keeps the small scale that the whitening gave it.
    n_pseudo, target = 0.0, np.eye(d)
    if summary.has_few_rows or (n > 1 and settings.shrinks):
        n_pseudo, target = pseudo_observations(whitening, n, summary.n_effective)
    return EMSettings(
        whitening=whitening,
        learner=learner_for(settings.prior, whitening.n_dimensions),
        learns_location=not settings.assume_centered,
        rounding=rounding,
        tol=_default_tol(settings, summary) if settings.tol is None else settings.tol,
        max_iter=settings.max_iter,
        verbose=settings.verbose,
        n_pseudo=n_pseudo,
        target=target,
    )


def learner_for(specification: Prior, d: int) -> PriorLearner:
    """Return what learns the free fields of a prior, for rows of ``d`` dimensions."""
    specification = specification.in_dimension(d)
    if type(specification) is GaussianPrior:
        return PriorLearner(specification)
    if type(specification) is StudentPrior:
        return StudentLearner(specification)
    if specification == NonparametricPrior():
        return NonparametricLearner(specification, d)
    return ParametricLearner(specification)


def _default_tol(settings: Settings, summary: Summary) -> float:
    """Return the gain per row at which to stop. It grows with the sampling error."""
    d, n_components = summary.whitening.n_dimensions, settings.n_components
    if n_components == 1 and settings.bin_width and summary.is_conditional:
        # This is a fifth of the sampling error of d**2 / 2 parameters.
        of_sampling = d**2 / (20 * summary.n_effective)
        return float(np.clip(of_sampling, _TOL_OF_ONE_COMPONENT, _MAX_TOL_OF_BINS))
    if n_components == 1 and not summary.has_few_rows:
        return _TOL_OF_ONE_COMPONENT
    if summary.is_conditional:
        return _TOL_OF_CONDITIONAL_MIXTURE
    per_row = min(np.sqrt(n_components) / summary.n_effective, 1 / _FEWEST_ROWS)
    of_few_rows = _TOL_OF_FEW_ROWS * (d + 2) ** 2 * per_row
    return max(_TOL_OF_MIXTURE_PER_COLUMN * d, of_few_rows)


def _fit_joint(
    rows: TrainingRows,
    warm: Fit | None,
    settings: Settings,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Run EM. A warm start that leaves a component empty competes with a fresh one."""
    if warm is None:
        return fit_from_scratch(rows, settings, em, rng)
    state = run_em(rows, _warm_start(rows, warm, em), em)
    if state.mixture.weights.min() * rows.total_weight >= 1:
        return state
    fresh = fit_from_scratch(rows, settings, em, rng)
    return fresh if fresh.objective > state.objective else state


def _warm_start(rows: TrainingRows, warm: Fit, em: EMSettings) -> Mixture:
    """Express an earlier fit in new working coordinates, with priors of this family."""
    parameters = warm.state.mixture, warm.state.null_variances
    earlier = warm.em.whitening.to_data_coordinates(*parameters)
    start = em.whitening.to_working_coordinates(earlier)
    if warm.em.learner.specification == em.learner.specification:
        return start
    students = standard_mixture(*start.locations.shape).priors
    return change_prior(rows, replace(start, priors=students), em)


def _fit_constant_rows(n: int, em: EMSettings) -> FitState:
    """Return a mixture of no dimensions, for rows that are all the same.

    Every axis is then in the null space. The rows say nothing of the priors, so each is
    fitted to a single radius of 1.
    """
    mixture = standard_mixture(n, 0)
    radii = Radii.of(np.zeros((n, 1)), np.ones((n, 1)), em.whitening.n_dimensions)
    priors = em.learner.fit(radii, mixture.priors, 1e-3).priors
    return FitState(replace(mixture, priors=priors), 0.0)
