"""The starts from which one network is fitted, to a column or to one of its modes.

A start is a way to make the network's input, and a starting network. Neither is random.
The start that reaches the highest penalized likelihood is kept. The penalties are in
nats over all rows, so they decide only between fits that are nearly tied.

In a starting network, each unit takes the mean of the previous layer's units, and the
units of one layer differ only in their biases. A layer then acts much like the scalar
function ``x + factor * tanh(x)`` of ``x = (h - location) / width``. The last layer is a
line that is fitted to the logits of the empirical CDF.

``cuts`` are the boundaries between the bins, as inputs to the network, and ``cdf`` is
the empirical CDF at them. Both have shape (n_cuts,). ``filters`` has the width of each
hidden layer, and ``factor`` is the ``a`` of Ballé et al. (2018).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from .._stats.robust import weighted_quantiles
from .._utils.types import Array
from .column import EXPONENTIAL, HEAVY, Component
from .fisher_scoring import Candidate, Settings
from .likelihood import Bins, make_bins
from .network import Layer, pack

# A linear input must fit clearly better, since it scores a new outlier worst. So must
# each layer of a greedy start, which was chosen from the data.
_PENALTY = 4.0
# With fewer rows the test may miss a heavy tail, so a light side keeps its power law
# for longer: by the factor ``1 + _ROWS_TO_TRUST_TAILS / n_rows``.
_ROWS_TO_TRUST_TAILS = 5000
# The cells of a coarse lattice are divided into up to this many bins: in all, and each.
_MAX_SUBCELLS, _MAX_SUBCELLS_PER_CELL = 128, 9
# A value on its own fills only this share of its cell, so that no mass spills over.
_LONE_CELL_SHARE = 0.7
# A peak is narrow if it is under this many scales wide. A Gaussian's is 0.37 wide.
_MAX_PEAK_WIDTH = 0.15
# The greedy search is coarse, which is quick, and Fisher scoring refines its result.
_N_CUTS, _N_LOCATIONS = 64, 21
_RELATIVE_WIDTHS = np.array([0.05, 0.1, 0.2, 0.4, 0.8, 1.6])
_FACTORS = np.array([-0.97, -0.8, -0.5, 0.8])


class Part(NamedTuple):
    """The sorted distinct values that one network is fitted to, and their counts.

    Each value stands for a cell of the width ``cell``, which is 0 for continuous ones.
    If ``is_spread``, the density is to be even within each cell. The prior keeps the
    mass between the two ``fences``, and the tails turn exponential at about the two
    ``turns``. Both are infinite on a side that is heavy.
    """

    values: Array
    counts: Array
    cell: float
    is_spread: bool
    fences: Array
    turns: Array


def make_candidates(part: Part, settings: Settings) -> Iterator[Candidate]:
    """Yield the starts of one network. They share their bins, so that losses compare.

    The input is centred on the median, and is linear or an ``asinh``. One-sided values
    also get an ``asinh`` that is centred on their boundary. Its scale is the distance
    to the fifth nearest cut, so that it acts as a logarithm from there on. They are
    binned by distance from the boundary too, which keeps those near it distinct down to
    their rounding error. A narrow peak gets an ``asinh`` too, unless it is just the
    rise toward that boundary.

    The greedy start finds valleys, so it is left out if the column was already divided
    at those, or has too few bins to show one. It also helps at a pole of the density.
    """
    values, counts, n_rows = part.values, part.counts, part.counts.sum()
    center, scale = _center_and_scale(part)
    boundary = None if settings.tails == "exponential" else _boundary(values, counts)
    origin = center if boundary is None else boundary
    min_gap = 1e-8 if boundary is None else 1e-13 * abs(boundary) / scale + 1e-100
    values, counts, cell = _subcells(part)
    x, fences, turns = ((v - origin) / scale for v in (values, part.fences, part.turns))
    median = (center - origin) / scale
    bins = make_bins(x, counts, cell / scale, fences, min_gap)

    def with_asinh(center: float, scale: float) -> Component:
        if not settings.is_adaptive:
            return Component(center, scale, HEAVY)
        reaches = np.abs(turns - center) * (1 + _ROWS_TO_TRUST_TAILS / n_rows)
        left, right = scale / np.maximum(reaches, 2 * scale)
        return Component(center, scale, (left, right))

    inputs = []
    may_be_heavy = np.isinf(turns).any() or n_rows < _ROWS_TO_TRUST_TAILS
    is_ruled_out = settings.is_adaptive and settings.tails == "auto" and may_be_heavy
    if settings.tails != "heavy" and not is_ruled_out:
        inputs.append((Component(median, 1.0, EXPONENTIAL), _PENALTY))
    if settings.tails != "exponential":
        inputs.append((with_asinh(median, 1.0), 0.0))
    if boundary is not None:
        near = np.sort(np.abs(bins.cuts))[:5].max(initial=1e-100)
        inputs.append((with_asinh(0.0, near), 0.0))
    peak = _narrow_peak(bins) if settings.is_adaptive else None
    if peak and (boundary is None or abs(peak[0]) >= 2 * peak[1]):
        inputs.append((with_asinh(*peak), 0.0))

    for standardized, penalty in inputs:
        cuts = standardized.network_input(bins.cuts)
        input_bins = bins._replace(edges=standardized.network_input(bins.edges))
        shift, factor = standardized.center, standardized.scale
        component = replace(
            standardized, center=origin + scale * shift, scale=scale * factor
        )
        start = logistic_start(cuts, bins.empirical_cdf, settings.filters)
        yield Candidate(component, input_bins, n_rows, start, penalty)
        # Only a logarithm of values that crowd toward a pole can put the median so far.
        distance = abs(standardized.network_input(np.array(median)))
        has_pole = distance > np.log(2 * n_rows)
        if len(cuts) > 4 and (has_pole or not settings.is_adaptive):
            start = greedy_start(cuts, bins.empirical_cdf, settings.filters)
            penalty += _PENALTY * len(settings.filters)
            yield Candidate(component, input_bins, n_rows, start, penalty)


def _center_and_scale(part: Part) -> tuple[float, float]:
    """Return the median and half the interquartile range.

    If one value fills that range, the scale is half the interquartile range of a
    uniform distribution on its cell, or on all the values if it has no cell.
    """
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    first, low, center, high, last = weighted_quantiles(
        part.values, part.counts, levels
    )
    if high - low > 1e-6 * (last - first):
        return center, (high - low) / 2
    return center, (part.cell or np.ptp(part.values)) / 4


def _subcells(part: Part) -> tuple[Array, Array, float]:
    """Spread the rows of a coarse lattice over equal subcells within the fences.

    Return their middles, counts and width. The likelihood would otherwise be as high
    with all of a cell's mass at one of its ends, which would distort ``transform``.
    """
    n = min(_MAX_SUBCELLS // len(part.values), _MAX_SUBCELLS_PER_CELL)
    if not part.is_spread or n < 2:
        return part.values, part.counts, part.cell
    width = part.cell / n * (_LONE_CELL_SHARE if len(part.values) == 1 else 1)
    middles = np.add.outer(part.values, width * (np.arange(n) - (n - 1) / 2))
    low, high = part.fences
    is_kept = (low < middles - width / 2) & (middles + width / 2 < high)
    n_kept = is_kept.sum(axis=1)
    return middles[is_kept], np.repeat(part.counts / n_kept, n_kept), width


def _boundary(values: Array, counts: Array) -> float | None:
    """Return the extreme value on the short side of one-sided values, or else None.

    As a rule of thumb, they are one-sided if more than 20 are distinct, and one of
    their 2% and 98% quantiles is over 2.5 times as far from the median as the other. A
    false alarm only adds a start.
    """
    low, median, high = weighted_quantiles(values, counts, [0.02, 0.5, 0.98])
    below, above = median - low, high - median
    if len(values) <= 20 or max(below, above) <= 2.5 * min(below, above):
        return None
    return values[0] if below < above else values[-1]


def _narrow_peak(bins: Bins) -> tuple[float, float] | None:
    """Return the middle and the width of a narrow peak, or None if there is none.

    The peak is the shortest interval that holds a tenth of the rows, and it takes about
    50 bins to resolve that.
    """
    if len(bins.cuts) < 50:
        return None
    starts = np.linspace(0.02, 0.88, 87)
    lows, highs = np.interp([starts, starts + 0.1], bins.empirical_cdf, bins.cuts)
    best = np.argmin(highs - lows)
    width = highs[best] - lows[best]
    return (lows[best] + width / 2, width) if 0 < width < _MAX_PEAK_WIDTH else None


def logistic_start(cuts: Array, cdf: Array, filters: Sequence[int]) -> Array:
    """Return the free parameters of a network that is a logistic distribution.

    All its factors are zero, so it is linear. The first layer is centred on the median,
    since a unit can bend the CDF only near its own centre. The biases are spread
    widely, so that the units of a layer can come to shape different parts of the data.
    """
    median = np.interp(0.5, cdf, cuts) if len(cuts) and filters else 0.0
    shifts = [(0.0 if depth else median, 1.0, 0.0) for depth in range(len(filters))]
    return _build_network(shifts, _fit_line(cuts - median, cdf), filters, bias_spread=1)


def greedy_start(cuts: Array, cdf: Array, filters: Sequence[int]) -> Array:
    """Return the free parameters of a network that is built one layer at a time.

    A valley between two modes needs all the units of a layer to flatten in the same
    place, which Fisher scoring seldom achieves from the logistic start. So each layer
    in turn gets the location, width and factor, out of a grid, that give the highest
    likelihood if the last layer follows it directly.

    The locations span the central 96% of the data, and the widths are relative to half
    of that range. The negative factors make valleys of three depths, and the positive
    one makes a peak. Only ``_N_CUTS`` of the cuts are used, at evenly spaced quantiles.
    The biases are spread only a little, so that the units still act together. The
    limits 300 and 1e-16 only keep ``exp`` and ``log`` finite.
    """
    kept = np.unique(np.searchsorted(cdf, np.linspace(cdf[0], cdf[-1], _N_CUTS)))
    h, cdf = cuts[kept], cdf[kept]
    proportions = np.diff(cdf, prepend=0, append=1)
    nonlinearities = []
    for _ in filters:
        low, high = np.interp([0.02, 0.98], cdf, h)
        if low == high:  # One value has nearly all the rows.
            low, high = h[[0, -1]]
        locations = np.linspace(low, high, _N_LOCATIONS)
        grid = np.meshgrid(locations, _RELATIVE_WIDTHS * (high - low) / 2, _FACTORS)
        location, width, factor = np.reshape(grid, (3, -1, 1))
        x = (h - location) / width
        outputs = x + factor * np.tanh(x)  # The shape is (n_grid_points, n_cuts).
        slope, intercept = _fit_line(outputs, cdf)
        fitted_cdf = 1 / (1 + np.exp(np.minimum(-intercept - slope * outputs, 300)))
        masses = np.abs(np.diff(fitted_cdf, prepend=0, append=1))
        best = np.argmax(np.log(masses + 1e-16) @ proportions)
        nonlinearities.append((location[best, 0], width[best, 0], factor[best, 0]))
        h = outputs[best]
    return _build_network(nonlinearities, _fit_line(h, cdf), filters, bias_spread=0.1)


def _fit_line(h: Array, cdf: Array) -> tuple[Array, Array]:
    """Return the slope and intercept of a line from ``h`` to ``logit(cdf)``.

    The line matches their means and their mean absolute deviations, with each cut
    weighted by the mass around it. Its slope is always positive. ``h`` has shape
    (..., n_cuts), and both results have shape (..., 1).
    """
    if len(cdf) < 2:
        return np.ones(1), np.zeros(1)
    cdf = np.clip(cdf, 1e-12, 1 - 1e-12)
    weights = np.gradient(cdf) + 1e-300
    weights /= weights.sum()
    logits = logit(cdf)
    mean = (h @ weights)[..., None]
    deviation = (np.abs(h - mean) @ weights)[..., None]
    slope = (np.abs(logits - logits @ weights) @ weights + 1e-6) / deviation
    return slope, logits @ weights - slope * mean


def _build_network(
    nonlinearities: Sequence[tuple[float, float, float]],
    line: tuple[Array, Array],
    filters: Sequence[int],
    bias_spread: float,
) -> Array:
    """Return the free parameters of a network whose units average their inputs.

    Each hidden layer is given by its ``(location, width, factor)``, and the last layer
    by its ``(slope, intercept)``. Identical units would stay identical throughout the
    fit, so a layer's biases are set ``3 * bias_spread / n_units`` apart.
    """
    layers, n_in = [], 1
    for (location, width, factor), n_out in zip(nonlinearities, filters, strict=True):
        offsets = bias_spread * (np.arange(n_out) - (n_out - 1) / 2) * 3 / n_out
        matrix = np.full((n_out, n_in), 1 / (width * n_in))
        bias = (offsets - location / width)[:, None]
        layers.append(Layer(matrix, bias, np.full((n_out, 1), factor)))
        n_in = n_out
    slope, intercept = line
    last = Layer(np.full((1, n_in), slope / n_in), intercept[:, None], np.empty((0, 1)))
    return pack([*layers, last])
