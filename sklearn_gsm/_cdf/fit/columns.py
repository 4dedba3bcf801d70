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
from functools import partial
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches, gen_even_slices

from ..._stats.columns import Column, describe_columns, find_bounds, split_atoms
from ..._stats.spike import Spike
from ..._utils.parallel import map_tasks
from ..._utils.types import Array
from ..column import ColumnDistribution
from ..component import Component
from ..network import count_parameters
from .candidates import Part, make_candidates
from .fisher_scoring import ComponentFit, Settings, fit_multi_start
from .modes import split_modes
from .tails import fences, reserve_tail, split_outliers

# Relative to a column's magnitude, floats can't tell the ends of a narrower bin apart,
# and the square of a wider one may overflow.
_MIN_BIN_WIDTH, _MAX_BIN_WIDTH = 1e-16, 1e100
# Parts are fitted together until the curvatures of one start each have this many
# entries, so that large networks don't exhaust the memory.
_MAX_CURVATURE_ENTRIES = 2**20
# With fewer rows for each mode, a single network may predict better than the mixture.
_AMPLE_ROWS_PER_MODE = 1000
# A network scores about this many nats more on its own rows than on as many new ones.
_NETWORK_PENALTY = 8.0


class Draft(NamedTuple):
    """A column's distribution without its networks, and the part to fit each to.

    The distribution's weights are those of the parts, and then of its own components.
    """

    distribution: ColumnDistribution
    parts: list[Part]


class ColumnFit(NamedTuple):
    """A column's distribution, and how many networks were fitted, in how many steps."""

    distribution: ColumnDistribution
    n_networks: int
    n_iter: int
    converged: bool


def fit_columns(
    X: Array,
    weights: Array,
    bin_widths: Sequence[float | None],
    settings: Settings,
    n_jobs: int | None,
    verbose: bool,
) -> list[ColumnFit]:
    """Fit every column of ``X``, which has shape (n_samples, n_features).

    A column's bin width is 0 if it has none, and None if it is the column's own step.

    The columns are divided into batches of at most 32, which are fitted in parallel.
    The number of batches is even, so that two threads have equal work.
    """
    columns = describe_columns(X, weights)
    _check_bin_widths(bin_widths, columns)
    tasks = [
        (columns[batch], bin_widths[batch], settings)
        for batch in gen_even_slices(X.shape[1], 2 * ceil(X.shape[1] / 64))
    ]
    results = map_tasks(
        _fit_batch, tasks, n_jobs, prefer="threads", verbose=verbose, unit="batch"
    )
    return [fit for fits in results for fit in fits]


def _check_bin_widths(
    bin_widths: Sequence[float | None], columns: list[Column]
) -> None:
    for j, (width, column) in enumerate(zip(bin_widths, columns, strict=True)):
        magnitude = max(abs(column.center), column.scale)
        low, high = _MIN_BIN_WIDTH * magnitude, _MAX_BIN_WIDTH * float(magnitude)
        if width and not low <= width <= high:
            raise ValueError(
                f"bin_width must be between {low:.2g} and {high:.2g} for column {j}, "
                f"whose values are of size {magnitude:.2g}; got {width!r}. Use None "
                "for values that aren't quantized."
            )


def _fit_batch(
    columns: list[Column],
    bin_widths: Sequence[float | None],
    settings: Settings,
) -> list[ColumnFit]:
    """Fit the parts of a few columns together, and give each column its networks."""
    drafts = [
        _drafts(column, width, settings)
        for column, width in zip(columns, bin_widths, strict=True)
    ]
    parts = [part for column in drafts for draft in column for part in draft.parts]
    networks = iter(_fit_parts(parts, settings))
    results = []
    for column in drafts:
        fits = [_complete(d, list(islice(networks, len(d.parts)))) for d in column]
        if len(fits) > 1:
            [whole] = column[-1].parts
            fits.sort(key=partial(_penalized_loss, part=whole))
        results.append(fits[0])
    return results


def _complete(draft: Draft, networks: Sequence[ComponentFit]) -> ColumnFit:
    components, n_iter, converged = zip(*networks, strict=True)
    components += tuple(draft.distribution.components)
    distribution = replace(draft.distribution, components=components).with_background()
    return ColumnFit(distribution, len(networks), max(n_iter), all(converged))


def _penalized_loss(fit: ColumnFit, part: Part) -> float:
    """Return the penalized negative log-likelihood of the values or their cells."""
    width = part.bin_width or part.step
    log_density = fit.distribution.log_density(part.values)
    if width:
        log_density = fit.distribution.log_convolved_density(part.values, width)
    return float(_NETWORK_PENALTY * fit.n_networks - part.counts @ log_density)


def _drafts(column: Column, bin_width: float | None, settings: Settings) -> list[Draft]:
    """Divide a column among its modes. Where that may fit worse, also leave it whole.

    It may if the modes have few rows. It also may if there is a bin width but the
    values aren't quantized. Each part is then fitted by a density that is convolved
    with the bin, which can't follow a part that was cut from a near neighbour.
    """
    values, counts, step = column.values, column.counts, column.step
    width = step if bin_width is None else bin_width
    limits = fences(values, counts, step if column.is_constant else 0.0)
    spikes: list[Spike] = []
    if not width:
        spikes, values, counts = split_atoms(values, counts, column.scale, step)
    elif settings.tails != "exponential":
        spikes, values, counts = _split_tall_bins(values, counts, column.scale, width)
    bounds = find_bounds(column.values, column.counts, step, spikes)
    if len(values) == 1:  # The spikes are sampled apart from the bounds.
        bounds = values[0], values[0]

    outliers: list[tuple[Component, float]] = []
    if settings.is_adaptive and settings.tails == "auto":
        outliers, values, counts = split_outliers(values, counts)
        outliers += reserve_tail(values, counts)
    whole = [(values, counts)]
    noise_width = width if _bins_overlap(values, width) else 0.0
    divisions = [whole]
    if settings.is_adaptive:
        divisions = [split_modes(values, counts, step, noise_width)]
    n_modes = len(divisions[0])
    has_few_rows = counts.sum() < _AMPLE_ROWS_PER_MODE * n_modes
    if n_modes > 1 and (has_few_rows or noise_width):
        divisions.append(whole)

    fixed = [component for component, _ in outliers]
    drafts = []
    for modes in divisions:
        parts = [
            Part(
                *mode, (k == 0, k == len(modes) - 1), column.scale, step, width, limits
            )
            for k, mode in enumerate(modes)
        ]
        parts.sort(key=lambda part: -part.counts.sum())
        totals = np.array([p.counts.sum() for p in parts] + [n for _, n in outliers])
        weights = totals / totals.sum()
        draft = ColumnDistribution(
            fixed, weights, spikes, width, column.lattice, bounds
        )
        drafts.append(Draft(draft, parts))
    return drafts


def _bins_overlap(values: Array, width: float) -> bool:
    """Tell whether any sorted values are nearer than a bin, as with added noise."""
    return bool(np.diff(values).min(initial=width) < 0.99 * width)


def _split_tall_bins(
    values: Array, counts: Array, rough_scale: float, width: float
) -> tuple[list[Spike], Array, Array]:
    """Return the spikes of a column with a bin width, and what is left to the networks.

    Without a bin width, a repeated value makes the likelihood unbounded, so a spike
    takes all of its count. With one, the likelihood is bounded, but a network can't fit
    one tall bin among many low ones. The spike then takes only the excess over the
    largest other count. That needs values that are a whole bin apart, and as a rule of
    thumb the bins are "many" if none of the others has over 15% of their rows.
    """
    atoms, _, others = split_atoms(values, counts, rough_scale, width)
    if _bins_overlap(values, width) or others.max() > 0.15 * others.sum():
        return [], values, counts
    spikes = []
    for atom in atoms:
        clipped = np.where(values == atom.location, others.max(), counts)
        spikes.append(replace(atom, weight=1 - clipped.sum() / counts.sum()))
        counts = clipped
    return spikes, values, counts


def _fit_parts(parts: Sequence[Part], settings: Settings) -> list[ComponentFit]:
    """Fit a network to each part, stacking those whose bins have the same shape."""
    candidates = [list(make_candidates(part, settings)) for part in parts]
    by_shape = defaultdict(list)
    for k, (first, *_) in enumerate(candidates):
        by_shape[len(first.bins.edges), len(first.bins.proportions)].append(k)
    stack_size = ceil(_MAX_CURVATURE_ENTRIES / count_parameters(settings.filters) ** 2)
    fits: dict[int, ComponentFit] = {}
    for group in by_shape.values():
        for stack in (group[batch] for batch in gen_batches(len(group), stack_size)):
            best = fit_multi_start([candidates[k] for k in stack], settings)
            fits.update(zip(stack, best, strict=True))
    return [fits[k] for k in range(len(parts))]
