"""The result of a fit, and the models of new rows that are built from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..model.conditional import ConditionalModel, SmoothHistogram
from ..model.mixture import Mixture
from ..model.whitening import Whitening
from .conditional.optimization import fit_spike_weights
from .em import FitState
from .m_step import sums_of_squares
from .preprocessing.summary import Summary
from .rows import TrainingRows
from .settings import EMSettings, Settings

# A component may add at most this many times the variance that the columns show.
_MAX_VARIANCE_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class Fit:
    """The state at which a fit ended, with all that is needed to continue it."""

    settings: Settings
    summary: Summary
    em: EMSettings
    state: FitState
    histogram: SmoothHistogram | None = None

    @cached_property
    def mixture(self) -> Mixture:
        """The joint mixture that describes new rows, in the data's coordinates."""
        summary, state = self.summary, self._finished
        parameters = state.mixture, state.null_variances, summary.rounding.errors
        mixture = summary.whitening.to_data_coordinates(*parameters)
        spike = None if self.settings.conditional else summary.spike
        return replace(mixture, spike=spike, steps=summary.steps)

    def conditional_model(self, rows: TrainingRows) -> ConditionalModel:
        """Return the model of column 0 given the others, for these training rows."""
        spike = self.summary.spike
        spikes = fit_spike_weights(spike, rows) if spike else []
        return replace(self.without_spikes(), spikes=spikes)

    def without_spikes(self) -> ConditionalModel:
        """Return the conditional model of the rows that no spike has."""
        summary, joint = self.summary, self._finished.mixture
        whitening = summary.whitening
        if not summary.is_conditional:  # The model needs column 0 as its last axis.
            matrix = np.roll(np.diag(1 / whitening.scale), -1, axis=0)
            whitening = Whitening(whitening.origin, whitening.scale, matrix, matrix[:0])
            joint = whitening.to_working_coordinates(self.mixture)
        width = self.settings.bin_width or summary.steps[0]
        return ConditionalModel(whitening, joint, width, self.histogram)

    def n_parameters(self) -> float:
        """Count the learned weights, locations, scatters and prior parameters."""
        d, em = self.summary.whitening.rank, self.em
        per_component = 1 + em.learns_location * d + d * (d + 1) / 2
        in_priors = sum(map(em.prior.n_parameters, self.mixture.priors))
        in_components = self.settings.n_components * per_component - 1
        in_histogram = len(self.histogram.shares) if self.histogram else 0
        return in_components + in_priors + in_histogram + bool(self.summary.spike)

    @cached_property
    def _finished(self) -> FitState:
        """The state after the priors' last fit, which EM doesn't go on from."""
        state, whitening = self.state, self.summary.whitening
        if not (state.statistics and state.statistics.radii.bins):
            return state
        mixture, null_variances = state.mixture, state.null_variances
        traces = sums_of_squares(whitening.to_standard_units @ mixture.roots)
        traces = mixture.weights * (traces + whitening.n_unspanned * null_variances)
        ratio = _MAX_VARIANCE_RATIO if self.settings.shrinks else np.inf
        max_variances = ratio * self.summary.total_variance / traces
        fit = self.em.learner.finish(state.statistics.radii, max_variances)
        if fit is None:
            return state
        if whitening.n_unspanned:
            null_variances = null_variances * np.exp(fit.log_scales)
        mixture = mixture.rescaled(fit.priors, fit.log_scales)
        return state._replace(mixture=mixture, null_variances=null_variances)
