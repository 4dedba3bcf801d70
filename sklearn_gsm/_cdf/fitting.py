"""From one column's values to its law."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._robust import quantiles, tally
from .._spike import find_spike
from .._typing import Array
from .bins import make_bins
from .column import ColumnLaw, warp
from .fisher import fit_networks
from .network import unpack
from .starts import plain_start, shaped_start

# In nats over all rows: what a candidate must gain to be chosen. Exponential tails
# cost dearly on a later outlier, and a start shaped by the data has already seen them.
_LIGHT_TAIL_HANDICAP = 2.0
_SHAPED_HANDICAP_PER_LAYER = 2.0


class ColumnFit(NamedTuple):
    """A column's law, and how its fit went."""

    law: ColumnLaw
    n_iter: int
    converged: bool


def fit_column(
    column: Array,
    weights: Array,
    rough_scale: float,
    *,
    filters: Sequence[int],
    heavy_options: Sequence[bool],
    bin_width: float | None,
    tol: float,
    max_iter: int,
) -> ColumnFit:
    """Fit the network from each start, with each kind of tail, and keep the best."""
    # From here on, weights and repeated rows are the same input.
    values, weights = tally(column, weights)
    spike = None
    if bin_width is None:  # bins have bounded likelihoods, and need no spike
        median = quantiles(values, weights, [0.5])
        rows = values[:, None]
        spike = find_spike(
            rows, weights, median, np.array([rough_scale]), any_tie_at_center=False
        )
        if spike:
            rows, weights = spike.remove(rows, weights)
            values = rows[:, 0]

    low, center, high = quantiles(values, weights, [0.25, 0.5, 0.75])
    scale = (high - low) / 2
    if len(values) == 1:
        scale = 1e-3 * rough_scale if bin_width is None else bin_width / 40
    elif scale < 1e-6 * rough_scale:
        scale = rough_scale
    width = None if bin_width is None else bin_width / scale
    bins = make_bins((values - center) / scale, weights, width)

    candidates = []
    for is_heavy in heavy_options:
        cuts, edges = warp(bins.cuts, is_heavy), warp(bins.edges, is_heavy)
        handicap = 0.0 if is_heavy else _LIGHT_TAIL_HANDICAP
        candidates.append(
            (is_heavy, edges, handicap, plain_start(cuts, bins.shares, filters))
        )
        if len(cuts) > 4:
            handicap += _SHAPED_HANDICAP_PER_LAYER * len(filters)
            candidates.append(
                (is_heavy, edges, handicap, shaped_start(cuts, bins.shares, filters))
            )
    are_heavy, edges, handicaps, starts = map(np.array, zip(*candidates, strict=True))
    winner = fit_networks(
        starts,
        handicaps,
        filters,
        edges,
        bins,
        n_rows=weights.sum(),
        tol=tol,
        max_iter=max_iter,
    )
    layers = unpack(winner.theta, filters)
    law = ColumnLaw(center, scale, bool(are_heavy[winner.start]), layers, spike)
    return ColumnFit(law, winner.n_iter, winner.converged)
