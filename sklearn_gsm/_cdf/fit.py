"""Fitting a distribution to each column.

A column is reduced to its sorted distinct values and their counts, so that weights and
repeated rows are the same input. Its atoms are given to spikes, far outliers are set
aside, and the other rows are divided among its modes. Each of those parts is fitted by
a network, from several starts, and the column's distribution is the mixture of the
spikes and the networks.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_even_slices

from .._stats.columns import Column, find_bounds, split_atoms
from .._stats.spike import MAX_SHARE_OF_LOW_BIN, Spike
from .._utils.parallel import map_tasks
from .._utils.types import Array
from .column import ColumnDistribution, Component
from .fisher_scoring import ComponentFit, Settings, fit_multi_start
from .modes import split_modes
from .starts import Part, make_candidates
from .tails import fences, heavy_sides, reserve_tail, split_outliers

# Beyond this logit, less than 1e-6 of the networks' mass is left to move the CDF.
_REMOTE_LOGIT = 14
# Up to this many values that have no step, but repeat, get cells of this share of the
# column's scale. In wider bins, the fit could put the mass far from the values.
_FEW_VALUES, _NARROW_CELL = 24, 1e-3


class ColumnFit(NamedTuple):
    """A column's distribution, and how many networks were fitted, in how many steps."""

    distribution: ColumnDistribution
    n_networks: int = 1
    n_iter: int = 0
    converged: bool = True


def fit_columns(
    columns: Sequence[Column],
    bin_widths: Array,
    settings: Settings,
    n_jobs: int | None,
    verbose: bool,
) -> list[ColumnFit]:
    """Fit every column. Its bin width is 0 if it has none.

    The columns are divided into batches of at most 32, which are fitted in parallel.
    The number of batches is even, so that two threads have equal work.
    """
    tasks = [
        (columns[batch], bin_widths[batch], settings)
        for batch in gen_even_slices(len(columns), 2 * ceil(len(columns) / 64))
    ]
    results = map_tasks(
        _fit_batch, tasks, n_jobs, prefer="threads", verbose=verbose, unit="batch"
    )
    return [fit for fits in results for fit in fits]


def _fit_batch(
    columns: Sequence[Column], bin_widths: Array, settings: Settings
) -> list[ColumnFit]:
    """Fit the parts of a few columns together, and give each column its networks."""
    divided = [
        _divide(*pair, settings) for pair in zip(columns, bin_widths, strict=True)
    ]
    networks = iter(_fit_parts([p for _, parts in divided for p in parts], settings))
    fits = []
    for column, (rest, parts) in zip(columns, divided, strict=True):
        components, n_iter, converged = zip(*islice(networks, len(parts)), strict=True)
        whole = replace(rest, components=[*components, *rest.components])
        if _has_gaps(whole):
            whole = whole.with_background(*column.values[[0, -1]])
        fits.append(ColumnFit(whole, len(parts), max(n_iter), all(converged)))
    return fits


def _divide(
    column: Column, bin_width: float, settings: Settings
) -> tuple[ColumnDistribution, list[Part]]:
    """Return a column's distribution without its networks, and the part to fit each to.

    The distribution's weights are those of the parts, and then of its own components.
    """
    values, counts, step = column.values, column.counts, column.step
    noise_width = bin_width if _bins_overlap(values, bin_width) else 0.0
    spikes: list[Spike] = []
    if not bin_width:
        spikes, values, counts = split_atoms(values, counts, column.scale, step)
    elif settings.tails != "exponential" and not noise_width:
        spikes, counts = _split_tall_bins(column, bin_width)
    bounds = find_bounds(column.values, column.counts, step, spikes)
    if len(values) == 1:  # The spikes are sampled apart from the bounds.
        bounds = values[0], values[0]

    others: list[tuple[Component, float]] = []
    if settings.is_adaptive and settings.tails == "auto":
        others, values, counts = split_outliers(values, counts)
        others += reserve_tail(values, counts)
    modes = [(values, counts)]
    if settings.is_adaptive:
        modes = split_modes(values, counts, step, noise_width)
    parts = [
        _part(*mode, (k == 0, k == len(modes) - 1), column, bin_width, settings)
        for k, mode in enumerate(modes)
    ]
    parts.sort(key=lambda part: -part.counts.sum())
    totals = np.array([part.counts.sum() for part in parts] + [n for _, n in others])
    mixture = [component for component, _ in others], totals / totals.sum()
    rest = ColumnDistribution(*mixture, spikes, bin_width, column.lattice, bounds)
    return rest, parts


def _part(
    values: Array,
    counts: Array,
    is_outermost: tuple[bool, bool],
    column: Column,
    bin_width: float,
    settings: Settings,
) -> Part:
    """Give one mode its cell and its tails. Only an outermost side can be heavy.

    Values with a bin width are meant for a coder, which must be able to afford any
    outlier. So their outermost sides keep a power law even beyond a fence.
    """
    cell, unbounded = bin_width or column.step, np.array([-np.inf, np.inf])
    if not cell and len(values) <= max(min(counts.sum() / 2, _FEW_VALUES), 1):
        cell = _NARROW_CELL * column.scale
    is_spread = column.step > 0 and not bin_width
    if settings.tails != "auto":
        return Part(values, counts, cell, is_spread, unbounded, unbounded)
    limits = fences(values, counts, cell)
    if not bin_width and not column.is_constant:
        limits = limits.clip(*fences(column.values, column.counts))
    limits = np.where(heavy_sides(values, counts) & is_outermost, unbounded, limits)
    turns = np.where(is_outermost, unbounded, limits) if bin_width else limits
    return Part(values, counts, cell, is_spread, limits, turns)


def _bins_overlap(values: Array, width: float) -> bool:
    """Tell whether any sorted values are nearer than a bin, as with added noise."""
    return bool(np.diff(values).min(initial=width) < 0.99 * width)


def _split_tall_bins(column: Column, width: float) -> tuple[list[Spike], Array]:
    """Return the spikes of a quantized column, and the counts that they leave.

    Without a bin width, a repeated value makes the likelihood unbounded, so a spike
    takes all of its count. With one, the likelihood is bounded, but a network can't fit
    one tall bin among many low ones. The spike then takes only the excess over the
    largest other count.
    """
    values, counts, spikes = column.values, column.counts, []
    atoms, _, others = split_atoms(values, counts, column.scale, width)
    for atom in atoms if others.max() <= MAX_SHARE_OF_LOW_BIN * others.sum() else []:
        clipped = np.where(values == atom.location, others.max(), counts)
        spikes.append(replace(atom, weight=1 - clipped.sum() / counts.sum()))
        counts = clipped
    return spikes, counts


def _fit_parts(parts: Sequence[Part], settings: Settings) -> list[ComponentFit]:
    """Fit a network to each part, stacking those whose bins have the same shape."""
    candidates = [list(make_candidates(part, settings)) for part in parts]
    by_shape = defaultdict(list)
    for k, (first, *_) in enumerate(candidates):
        by_shape[len(first.bins.edges), len(first.bins.proportions)].append(k)
    fits: dict[int, ComponentFit] = {}
    for stack in by_shape.values():
        best = fit_multi_start([candidates[k] for k in stack], settings)
        fits.update(zip(stack, best, strict=True))
    return [fits[k] for k in range(len(parts))]


def _has_gaps(whole: ColumnDistribution) -> bool:
    """Tell whether the CDF may be flat between components, or on the way to a spike."""
    atoms = np.array([spike.location[0] for spike in whole.spikes])
    is_remote = np.abs(whole.without_spikes.logit_cdf(atoms)) > _REMOTE_LOGIT
    return len(whole.components) > 1 or bool(is_remote.any())
