"""A whole fit, stage by stage.

1. ``preprocess`` describes the columns, sets a repeated row aside and whitens the rest.
2. EM starts on a sample, goes on with a larger one, and finishes on all the rows. A
   single long column is binned instead, and its fit usually needs only the bins.
3. If the rows are few, ``cross_validate`` corrects the scatters and the priors.
4. Otherwise a conditional fit maximizes the conditional likelihood from the joint fit.
   The stochastic one, for Students, can also start at random.
5. With a ``bin_width``, rows that were held out give column 0's histogram its weight.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._stats.binning import RELATIVE_BIN_WIDTH
from ..model.mixture import Mixture
from ..priors import StudentPrior
from ..radial.histogram import Radii
from .conditional.bins import unrounded, weigh_histogram
from .conditional.optimization import maximize_conditional_likelihood
from .conditional.stochastic import fit_stochastically, suits_stochastic_fit
from .em import FitState, run_em
from .preprocessing.summary import Summary, preprocess
from .priors import learner_for
from .result import Fit
from .rows import SAMPLE_ROWS, TrainingRows
from .settings import EMSettings, Settings
from .shrinkage import cross_validate, pseudo_observations
from .starts import change_prior, run_em_with_restarts, standard_mixture, starting_point

# The least default tolerances, in nats per row. A mixture's EM converges slowly.
_TOL_OF_ONE_COMPONENT, _TOL_OF_MIXTURE_PER_COLUMN = 1e-5, 5e-5
_TOL_OF_CONDITIONAL_MIXTURE = 1e-4
# A fit to bins makes at least the three passes that this tolerance stands for.
_MAX_TOL_OF_BINS = 2e-3
# A fit to fewer rows is less certain anyway. As a rule of thumb, its tolerance is this
# multiple of sqrt(n_components) * (d + 2)**2 / n_rows. Below that many rows, a fit is
# quick without more slack.
_TOL_OF_FEW_ROWS, _FEWEST_ROWS = 0.05, 500
# The first sample has at least this many rows for each component and column. The second
# is so many times the first that its sampling error is half.
_SAMPLE_ROWS_PER_COLUMN, _SAMPLE_GROWTH = 30, 4
# EM on a sample stops at a gain of this fraction of the expected loss from sampling.
_FRACTION_OF_SAMPLING_ERROR = 0.02
# A joint fit that only starts a conditional one stops at this gain per row and column.
_ROUGH_TOL_PER_COLUMN = 1e-3


def fit_mixture(
    rows: TrainingRows, settings: Settings, rng: np.random.Generator, warm: Fit | None
) -> Fit:
    """Fit the model, starting from the earlier fit ``warm`` if there is one."""
    rows, summary = preprocess(rows, settings)
    if not settings.bin_width:
        return _fit_preprocessed(rows, summary, settings, rng, warm)
    training, held_out = rows.hold_out()
    fit = _fit_preprocessed(training, summary, settings, rng, warm)
    parts = training, held_out, settings.bin_width
    return replace(fit, histogram=weigh_histogram(fit.without_spikes(), *parts))


def _fit_preprocessed(
    rows: TrainingRows,
    summary: Summary,
    settings: Settings,
    rng: np.random.Generator,
    warm: Fit | None,
) -> Fit:
    em, whitening = em_settings(settings, summary), summary.whitening
    if not whitening.rank:
        return Fit(settings, summary, em, _fit_constant_rows(settings, summary, em))
    start = _warm_start(rows, warm, em) if warm else None
    if summary.is_conditional and (whitening.rank > 1 or settings.bin_width):
        state = _fit_conditional(rows, start, settings, em, rng)
    elif start:
        state = run_em_with_restarts(rows, start, em, rng)
    else:
        state = _fit_from_scratch(rows, settings, em, rng)
    if summary.has_few_rows:
        counting = summary.n_effective, summary.repeats_by_chance
        state = cross_validate(rows, state, em, *counting)
    return Fit(settings, summary, em, state)


def em_settings(settings: Settings, summary: Summary) -> EMSettings:
    """Return the settings of EM in the working coordinates of ``summary``."""
    whitening, n, rounding = summary.whitening, settings.n_components, summary.rounding
    if whitening.rank == n == 1:  # There is no plane or row to collapse onto.
        rounding = rounding._replace(floor=0.0)
    penalty = 0.0, np.eye(whitening.rank)
    if summary.has_few_rows or (n > 1 and settings.shrinks):
        penalty = pseudo_observations(whitening, n, summary.n_effective)
    tol = _default_tol(settings, summary) if settings.tol is None else settings.tol
    learner = learner_for(settings.prior, whitening.n_dimensions)
    model = learner, not settings.assume_centered, rounding.covariance(whitening)
    return EMSettings(*model, tol, settings.max_iter, settings.verbose, *penalty)


def _default_tol(settings: Settings, summary: Summary) -> float:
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


def _fit_from_scratch(
    rows: TrainingRows, settings: Settings, em: EMSettings, rng: np.random.Generator
) -> FitState:
    """Run EM from the best of ``n_init`` starts, on growing samples of the rows.

    A fit of ``p`` parameters to ``m`` of the ``N`` rows loses about
    ``(p / 2) (1 / m - 1 / N)`` nats per row, so EM on a sample needn't be exact. Here
    ``n * d**2`` is a rough stand-in for ``p / 2``.
    """
    n, d = settings.n_components, rows.coordinates.rank
    if n == d == 1 and rows.incomplete is None and rows.exceeds(SAMPLE_ROWS):
        bins = rows.binned()
        state = run_em(bins, starting_point(bins, 1, em, rng), em)
        is_accurate = _bins_resolve_peak(bins, state.mixture)
        return state if is_accurate else run_em(rows, state.mixture, em)

    def settings_for(sample: TrainingRows) -> EMSettings:
        loss = n * d**2 * (1 / sample.total_weight - 1 / rows.total_weight)
        return replace(em, tol=max(em.tol, _FRACTION_OF_SAMPLING_ERROR * loss))

    size = max(SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * n * d)
    sample = rows.sample(size, rng)
    loose, n_init = settings_for(sample), settings.n_init if n > 1 else 1
    starts = (starting_point(sample, n, loose, rng) for _ in range(n_init))
    state = max((run_em(sample, s, loose) for s in starts), key=lambda s: s.objective)
    if rows.exceeds(_SAMPLE_GROWTH * size):
        sample = rows.sample(_SAMPLE_GROWTH * size, rng)
        state = run_em(sample, state.mixture, settings_for(sample))
    return run_em(rows, state.mixture, em) if rows.exceeds(size) else state


def _warm_start(rows: TrainingRows, warm: Fit, em: EMSettings) -> Mixture:
    """Express an earlier fit in new working coordinates, with priors of this family."""
    parameters = warm.state.mixture, warm.state.null_variances
    earlier = warm.summary.whitening.to_data_coordinates(*parameters)
    start = rows.coordinates.to_working_coordinates(earlier)
    return start if warm.em.prior == em.prior else _with_priors_of(em, rows, start)


def _with_priors_of(em: EMSettings, rows: TrainingRows, start: Mixture) -> Mixture:
    """Give a mixture priors of the family that ``em`` learns."""
    students = standard_mixture(*start.locations.shape).priors
    return change_prior(rows, replace(start, priors=students), em)


def _fit_conditional(
    rows: TrainingRows,
    start: Mixture | None,
    settings: Settings,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Maximize the likelihood of column 0 given the others."""
    is_stochastic = suits_stochastic_fit(rows, settings)
    if settings.bin_width and not is_stochastic and rows.incomplete is None:
        rows, start, em = _unround_by_student(rows, start, settings, em, rng)
    if start is None:
        if is_stochastic and not settings.starts_from_joint:
            return fit_stochastically(rows, None, settings, em, rng)
        tol = max(em.tol, _ROUGH_TOL_PER_COLUMN * rows.coordinates.rank)
        start = _fit_from_scratch(rows, settings, replace(em, tol=tol), rng).mixture
    if is_stochastic:
        return fit_stochastically(rows, start, settings, em, rng)
    if rows.coordinates.rank == 1:  # With no context, the joint likelihood is the same.
        return run_em(rows, start, em)
    return maximize_conditional_likelihood(rows, start, em)


def _unround_by_student(
    rows: TrainingRows,
    start: Mixture | None,
    settings: Settings,
    em: EMSettings,
    rng: np.random.Generator,
) -> tuple[TrainingRows, Mixture, EMSettings]:
    """Fit Students to the bins, and return the rows, start and settings to go on with.

    Only the Student has a quick formula for the mass of a bin. Values that are drawn
    from it within their bins have no rounding error left.
    """
    student = replace(settings, prior=StudentPrior())
    learner = learner_for(student.prior, rows.coordinates.n_dimensions)
    state = _fit_conditional(rows, start, student, replace(em, learner=learner), rng)
    rows = unrounded(rows, state.mixture, cast(float, settings.bin_width), rng)
    rounding = em.rounding.copy()
    rounding[-1] = rounding[:, -1] = 0
    em = replace(em, rounding=rounding)
    return rows, _with_priors_of(em, rows, state.mixture), em


def _bins_resolve_peak(bins: TrainingRows, mixture: Mixture) -> bool:
    """Tell whether a fit to a binned column can stand for the fit to its rows.

    It can't if 1% of the rows lie within one bin's width of the fitted location.
    """
    [[peak]] = mixture.locations
    is_near = np.abs(bins.X[:, 0] - peak) < RELATIVE_BIN_WIDTH * np.abs(peak)
    return bins.weights[is_near].sum() < 0.01 * bins.total_weight


def _fit_constant_rows(
    settings: Settings, summary: Summary, em: EMSettings
) -> FitState:
    """Return a mixture of no dimensions, for rows that are all the same.

    Every axis is then in the null space. The rows say nothing of the priors, so each is
    fitted to a single radius of 1.
    """
    n, d = settings.n_components, summary.whitening.n_dimensions
    radii = Radii.of(np.zeros((n, 1)), np.ones((n, 1)), d)
    priors = em.learner.fit(radii, None, 1e-3).priors
    return FitState(replace(standard_mixture(n, 0), priors=priors), 0.0)
