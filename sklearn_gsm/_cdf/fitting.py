"""From columns' values to their laws."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._robust import quantiles, tally
from .._spike import Spike, find_spike
from .._typing import Array
from .bins import Bins, make_bins
from .column import ColumnLaw, warp
from .fisher import Entrant, race
from .network import unpack
from .starts import plain_start, shaped_start

# In nats over all rows: what a candidate must gain to be chosen. Exponential tails
# cost dearly on a later outlier, and a start shaped by the data has already seen them.
_LIGHT_TAIL_HANDICAP = 2.0
_ANCHORED_HANDICAP = 3.0
_SHAPED_HANDICAP_PER_LAYER = 2.0


class Settings(NamedTuple):
    """The estimator's parameters, checked."""

    filters: Sequence[int]
    heavy_options: Sequence[bool]
    bin_width: float | None
    tol: float
    max_iter: int


class ColumnFit(NamedTuple):
    """A column's law, and how its fit went."""

    law: ColumnLaw
    n_iter: int
    converged: bool


def fit_columns(
    X: Array, weights: Array, rough_scales: Array, settings: Settings
) -> list[ColumnFit]:
    """Fit a few networks to each column, all in one batch, and keep each one's best."""
    candidates = [
        list(_candidates(column, weights, scale, settings))
        for column, scale in zip(X.T, rough_scales, strict=True)
    ]
    by_size = defaultdict(list)
    for j, [(_, entrant), *_] in enumerate(candidates):
        by_size[len(entrant.bins.shares)].append(j)
    fits = {}
    for columns in by_size.values():
        heats = [[entrant for _, entrant in candidates[j]] for j in columns]
        winners = race(heats, settings.filters, settings.tol, settings.max_iter)
        for j, (best, theta, n_iter, converged) in zip(columns, winners, strict=True):
            law = replace(
                candidates[j][best][0], layers=unpack(theta, settings.filters)
            )
            fits[j] = ColumnFit(law, n_iter, converged)
    return [fits[j] for j in range(len(candidates))]


def _candidates(
    column: Array, weights: Array, rough_scale: float, settings: Settings
) -> Iterator[tuple[ColumnLaw, Entrant]]:
    """Yield each first stage, as a law without layers, with each network's start."""
    # From here on, weights and repeated rows are the same input.
    values, weights = tally(column, weights)
    spike, width, filters = None, settings.bin_width, settings.filters
    if width is None:  # bins have bounded likelihoods, and need no spike
        spike, values, weights = _split_spike(values, weights, rough_scale)
    center, scale = _center_and_scale(values, weights, rough_scale, width)
    bins = make_bins((values - center) / scale, weights, width and width / scale)
    n_rows = weights.sum()

    for (shift, unit, is_heavy), handicap in _stages(bins, n_rows, settings):
        law = ColumnLaw(center + scale * shift, scale * unit, is_heavy, [], spike)
        cuts, edges = (
            warp((u - shift) / unit, is_heavy) for u in (bins.cuts, bins.edges)
        )
        shares, padded = bins.shares, bins._replace(edges=edges).padded()
        yield law, Entrant(plain_start(cuts, shares, filters), handicap, padded, n_rows)
        if len(cuts) > 4 and not shift:
            handicap += _SHAPED_HANDICAP_PER_LAYER * len(filters)
            yield (
                law,
                Entrant(shaped_start(cuts, shares, filters), handicap, padded, n_rows),
            )


def _stages(
    bins: Bins, n_rows: float, settings: Settings
) -> Iterator[tuple[tuple[float, float, bool], float]]:
    """Yield the shift, unit and asinh flag of a standardized column, and a handicap."""
    for is_heavy in settings.heavy_options:
        yield (0.0, 1.0, is_heavy), 0.0 if is_heavy else _LIGHT_TAIL_HANDICAP
    if (
        True in settings.heavy_options
        and settings.bin_width is None
        and len(bins.cuts) > 20
    ):
        # Centred on the edge of a one-sided column, the asinh is its logarithm.
        below = np.cumsum(bins.shares)[:-1]
        low, high = np.interp([0.02, 0.98], below, bins.cuts)
        if max(high, -low) > 2.5 * min(high, -low):
            edge, inner = bins.cuts[[0, 4] if high > -low else [-1, -5]]
            yield (edge, abs(inner - edge), True), _ANCHORED_HANDICAP


def _split_spike(
    values: Array, weights: Array, rough_scale: float
) -> tuple[Spike | None, Array, Array]:
    rows, median = values[:, None], quantiles(values, weights, [0.5])
    spike = find_spike(
        rows, weights, median, np.array([rough_scale]), any_tie_at_center=False
    )
    if spike:
        rows, weights = spike.remove(rows, weights)
    return spike, rows[:, 0], weights


def _center_and_scale(
    values: Array, weights: Array, rough_scale: float, width: float | None
) -> tuple[float, float]:
    """The median, and half the interquartile range unless that is empty."""
    low, center, high = quantiles(values, weights, [0.25, 0.5, 0.75])
    if len(values) == 1:
        return center, 1e-3 * rough_scale if width is None else width / 40
    scale = (high - low) / 2
    return center, rough_scale if scale < 1e-6 * rough_scale else scale
