"""The variance of one channel's noise as a function of intensity.

Patches are binned by their mean. A network reads each bin's variance from its patches,
beside those of the other bins, and says how uncertain that is. A bright bin that holds
nothing but stars, for example, says little. It then counts for little, and its variance
is taken to be at the low end of what it may be.

The curve is the simplest that fits: a constant, the rising line of Poisson-Gaussian
noise, or that line times a smooth factor, as a camera's tone curve makes it. Only its
shape is found here, because its level depends on the noise's spectrum.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.types import Array
from .clipping import MAX_STEP, variance_after_clipping
from .network import mean_over_bands, predict, summarize
from .sample import FREQUENCIES, Patches

_N_BINS, _MIN_PATCHES_PER_BIN = 16, 40  # Fewer patches seldom include a smooth one.
N_POINTS = _N_BINS + 2  # A curve has a point for each bin, and one at each end.
MIN_ERROR = 0.03  # The network's standard error of a log-variance is added to this.
_FINEST = 12  # Six of a patch's coefficients have this frequency or a higher one.
_DISCOUNT = 0.5  # A log-variance is lowered by this many of its standard errors.
# A line, and then a smooth factor, must each lower the chi-squared by this much.
_LINE_PENALTY, _FACTOR_PENALTY = 12.0, 200.0
_FACTOR_CHANGE = 0.5  # The factor's log usually changes this much from black to white.
_CLIPPED_SHARE = 0.02  # With fewer pixels at an extreme, the bias is negligible.
_MAX_CLIPPED_SHARE = 0.75  # Clipping takes half of a black region, give or take chance.
_MIN_CLEAR_BINS = 3  # Fewer bins without clipped pixels don't determine a line.


class Measurements(NamedTuple):
    """The noise in each bin of intensity. Every field has one row for each bin.

    ``errors`` has the standard errors of the log-variance. ``at_extremes`` has the
    shares of pixels at the least and at the greatest value.
    """

    intensity: Array
    variance: Array
    errors: Array
    at_extremes: Array


class Curve(NamedTuple):
    """Points of a variance curve, its measurements, and the limits of clipping."""

    intensity: Array
    variance: Array
    measurements: Measurements
    limits: Array

    def share_left(self, means: Array) -> Array:
        """Return the share of the variance that clipping leaves at each intensity."""
        shares = _share_left(self.measurements, np.isfinite(self.limits))
        return np.interp(means, self.measurements.intensity, shares)


def estimate_curve(patches: Patches, extremes: Array, is_blurred: bool) -> Curve:
    """Fit the curve of a channel that has noisy patches, as it was before clipping."""
    measured = _measure(patches, is_blurred)
    is_clipped = measured.at_extremes[[0, -1], [0, 1]] > _CLIPPED_SHARE
    is_clipped[0] &= not _may_be_photons(measured, extremes[0], patches.steps.min())
    variance = measured.variance / _share_left(measured, is_clipped)
    measured = measured._replace(variance=variance)
    limits = np.where(is_clipped, extremes, [-np.inf, np.inf])
    return Curve(*_fit_points(measured, extremes), measured, limits)


def _may_be_photons(measured: Measurements, black: float, step: float) -> bool:
    """Tell whether the pixels at the least value could have counted no photons.

    The variance then falls to nothing there, whereas clipping leaves a third of it. If
    every bin has such pixels, that can't be seen. But photons also leave a wide
    ``step`` to the next value, or else far more than half of a dark bin black.
    """
    is_clear = measured.at_extremes[:, 0] <= _CLIPPED_SHARE
    if is_clear.sum() < _MIN_CLEAR_BINS:
        is_wide = step > MAX_STEP * np.sqrt(measured.variance[0])
        return is_wide or measured.at_extremes[0, 0] > _MAX_CLIPPED_SHARE
    clear = Measurements(*(field[is_clear] for field in measured))
    line, _ = _fit_line(clear, _LINE_PENALTY / 10)
    return not line.level / 2 < line(np.array(black)) < 4 * measured.variance[0]


def _share_left(measured: Measurements, is_clipped: Array) -> Array:
    return variance_after_clipping(measured.at_extremes[:, is_clipped]).prod(axis=1)


def _measure(patches: Patches, is_blurred: bool) -> Measurements:
    """Measure the noise in each bin of the patches that can show it.

    Blur leaves only noise at the finest frequencies, so then it is measured there.
    """
    means, coefficients, _, at_extremes, _ = (f[patches.shows_noise] for f in patches)
    bins = intensity_bins(means)
    inputs, units = bin_statistics(means, coefficients, bins)
    log_ratios, log_errors = predict("curve", inputs).T
    errors = MIN_ERROR + np.exp(log_errors)
    variance = np.exp(units + log_ratios - _DISCOUNT * errors)
    if is_blurred:
        finest = np.square(coefficients[:, FREQUENCIES >= _FINEST]).mean(axis=1)
        variance = np.maximum([np.median(finest[x]) for x in bins], 1e-6 * variance)
    return Measurements(
        np.array([means[members].mean() for members in bins]),
        variance,
        errors,
        np.array([at_extremes[members].mean(axis=0) for members in bins]),
    )


def bin_statistics(
    means: Array, coefficients: Array, bins: list[Array]
) -> tuple[Array, Array]:
    """Return the network's input for each bin, and the log of its unit of variance.

    The input describes the bin, the quietest bin and the average one, and the bin's
    place among the intensities, measured in the quietest bin's noise.
    """
    summaries = (
        summarize(coefficients[members], np.finfo(float).tiny) for members in bins
    )
    logs, shapes = map(np.array, zip(*summaries, strict=True))
    units = mean_over_bands(logs[:, 1])
    quietest = np.argmin(units)
    rows = []
    for log_energies, shape, unit, members in zip(
        logs, shapes, units, bins, strict=True
    ):
        others = logs[quietest, [1, 3]], logs[:, [1, 3]].mean(axis=0), logs[:, 2].min(0)
        rise = (means[members].mean() - means.min()) / np.exp(units[quietest] / 2)
        place = [np.log1p(rise), np.mean(means < means[members].mean())]
        energies = np.vstack([log_energies, *others]).ravel() - unit
        rows.append(np.r_[energies, shape, shapes[quietest], shapes.mean(0), place])
    return np.array(rows), units


def intensity_bins(means: Array) -> list[Array]:
    """Return the indices in bins that are spread over both the ranks and the range.

    Rare bright patches then get bins of their own. Equal means share a bin.
    """
    order = np.argsort(means, kind="stable")
    ordered, ranks = means[order], np.linspace(0, 1, len(means))
    low, high = np.quantile(means, [0.001, 0.999])
    spread = np.clip((ordered - low) / (high - low or 1), 0, 1)
    places = np.searchsorted(ranks + spread, np.arange(1, _N_BINS) * 2 / _N_BINS)
    cuts, rounding = [0], 1e-9 * (high - low)
    for cut in np.searchsorted(
        ordered, ordered[places.clip(max=len(means) - 1)] - rounding
    ):
        if min(cut - cuts[-1], len(means) - cut) >= _MIN_PATCHES_PER_BIN:
            cuts.append(cut)
    return np.split(order, cuts[1:])


class _Line(NamedTuple):
    """A variance that is ``level`` at the intensity ``start``, and rises from there."""

    start: float
    level: float
    slope: float

    def __call__(self, intensity: Array) -> Array:
        return self.level + self.slope * (intensity - self.start)


def _fit_line(measured: Measurements, penalty: float) -> tuple[_Line, float]:
    """Return the best constant or rising line, and its chi-squared.

    The relative slope is searched on a grid, and the level is a weighted mean. If no
    line fits within the errors, they are too small, and the penalty grows to match.
    """
    x, weights = measured.intensity, measured.errors**-2
    slopes = np.r_[0, np.geomspace(0.1, 1e4, 80)] / (np.ptp(x) or 1)
    residuals = np.log(measured.variance) - np.log1p(np.outer(slopes, x - x[0]))
    levels = np.average(residuals, axis=1, weights=weights)
    losses = (residuals - levels[:, None]) ** 2 @ weights
    dispersion = max(losses.min() / len(x), 1)
    best = np.argmin(losses + dispersion * penalty * (slopes > 0))
    level = np.exp(levels[best])
    return _Line(x[0], level, level * slopes[best]), losses[best]


def _fit_log_factors(
    measured: Measurements, line: _Line, span: float
) -> tuple[Array, float]:
    """Smooth the line's residuals as Brownian motion, and return the penalized loss."""
    x, weights = measured.intensity, measured.errors**-2
    residuals = np.log(measured.variance / line(x))
    deviations = _FACTOR_CHANGE * np.sqrt(np.diff(x) / span + 1e-6)
    steps = np.diff(np.eye(len(x)), axis=0) / deviations[:, None]
    fitted = np.linalg.solve(np.diag(weights) + steps.T @ steps, weights * residuals)
    return fitted, (residuals - fitted) ** 2 @ weights + np.sum((steps @ fitted) ** 2)


def _fit_points(measured: Measurements, extremes: Array) -> tuple[Array, Array]:
    """Return the intensities and variances of ``N_POINTS`` points of the curve.

    Below the darkest bin, the line is followed until it has fallen to a tenth.
    """
    x = measured.intensity
    line, line_loss = _fit_line(measured, _LINE_PENALTY)
    log_factors, loss = _fit_log_factors(measured, line, np.ptp(extremes))
    if loss + _FACTOR_PENALTY > line_loss:
        log_factors[:] = 0
    lowest = x[0] - 0.9 * line.level / line.slope if line.slope else -np.inf
    knots = np.unique(np.r_[max(lowest, extremes[0]), x, extremes[1]])
    while len(knots) < N_POINTS:
        widest = np.argmax(np.diff(knots))
        knots = np.insert(knots, widest + 1, knots[widest : widest + 2].mean())
    return knots, line(knots) * np.exp(np.interp(knots, x, log_factors))
