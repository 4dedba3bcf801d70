"""The distribution of one column: a mixture of networks, and a spike for each atom.

Most columns have a single network. One with several modes has a network for each. A
value that is repeated very often gets a spike, which is a narrow Gaussian. The
distribution is continuous, but its samples are rounded as the training values were.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.special import expit, logit

from .._stats.columns import Lattice
from .._stats.cubic import CheckedTable
from .._stats.logspace import normalize_log_joint, softplus
from .._stats.spike import Spike
from .._stats.univariate import UnivariateDistribution, invert, sinh_spaced_knots
from .._utils.types import Array
from .network import Layer, log_mass, log_pdf, logit_cdf

# These are the tail_slopes of a Component whose two tails are of one kind.
EXPONENTIAL, HEAVY = (1.0, 1.0), (0.0, 0.0)
# This weight costs no likelihood to speak of, and is far above the precision of a CDF.
_BACKGROUND_WEIGHT = 1e-5


@dataclass(frozen=True, eq=False)
class Component:
    """The distribution that one network defines.

    Ballé et al. (2018) apply the network to the value itself. Here the value is first
    standardized to ``t``, so that the fit doesn't depend on its units. The network is
    asymptotically linear, which gives exponential tails, and an ``asinh`` before it
    turns them into power laws. The network's input is::

        u = (1 - slope) * asinh(t) + slope * t

    ``tail_slopes`` has one slope for negative ``t`` and another for positive ``t``. A
    slope of 1 is the published model, and 0 gives a power law. A small slope gives a
    power law out to about ``1 / slope``, and an exponential tail beyond.
    """

    center: float
    scale: float
    tail_slopes: tuple[float, float]
    layers: list[Layer] = field(default_factory=list)

    @property
    def tails(self) -> str:
        """The name of the kind of input: exponential, heavy or mixed."""
        names = {EXPONENTIAL: "exponential", HEAVY: "heavy"}
        return names.get(self.tail_slopes, "mixed")

    def network_input(self, x: Array) -> Array:
        """Compute ``u`` by the formula above."""
        t = (x - self.center) / self.scale
        if self.tail_slopes == EXPONENTIAL:
            return t
        slope = self._slope_at(t)
        return (1 - slope) * np.arcsinh(t) + slope * t

    def logit_cdf(self, x: Array) -> Array:
        """Compute ``log(cdf / (1 - cdf))``, which is accurate in both tails."""
        return logit_cdf(self.layers, self.network_input(x))

    def log_density(self, x: Array) -> Array:
        """Compute the network's log-density, plus the log-derivative of its input."""
        result = log_pdf(self.layers, self.network_input(x)) - np.log(self.scale)
        if self.tail_slopes == EXPONENTIAL:
            return result
        t = (x - self.center) / self.scale
        slope = self._slope_at(t)
        return result + np.log((1 - slope) / np.hypot(1, t) + slope)

    def published_layers(self) -> list[Layer]:
        """Return layers that apply to ``x`` itself, as they do in the paper.

        The standardization is folded into the first layer, which is exact only if the
        tails are exponential.
        """
        matrix, bias, factor = self.layers[0]
        bias = bias - matrix * self.center / self.scale
        return [Layer(matrix / self.scale, bias, factor), *self.layers[1:]]

    def _slope_at(self, t: Array) -> Array:
        left, right = self.tail_slopes
        return np.where(t > 0, right, left)


def logistic_component(center: float, width: float) -> Component:
    """Return the logistic distribution with 99% of its mass within this width."""
    # The logits then run from -5 to 5.
    return Component(center, width, EXPONENTIAL, linear_network(10))


def linear_network(slope: float) -> list[Layer]:
    """Return a network with no hidden layer, which gives a logistic distribution."""
    return [Layer(np.full((1, 1), slope), np.zeros((1, 1)), np.empty((0, 1)))]


@dataclass(frozen=True, eq=False)
class ColumnDistribution(UnivariateDistribution):
    """The mixture of ``components`` with ``weights``, mixed in turn with ``spikes``.

    The first component has the largest weight. A spike's weight is its share of
    the mass that the spikes before it leave. ``bin_width`` is the user's, or 0, and
    ``lattice`` has the step that the values themselves show. ``bounds`` affect only
    samples. Values ``x`` have shape (n_values,).
    """

    components: Sequence[Component]
    weights: Array
    spikes: Sequence[Spike] = ()
    bin_width: float = 0.0
    lattice: Lattice | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def step(self) -> float:
        """The step of the lattice, or 0 if there is none."""
        return self.lattice.step if self.lattice else 0.0

    @property
    def spike_weight(self) -> float:
        """The total mass of the spikes."""
        return float(1 - np.prod([1 - spike.weight for spike in self.spikes]))

    @property
    def is_published_network(self) -> bool:
        """Whether it is just one network of ``x`` itself, as in Ballé et al. (2018)."""
        n_parts = len(self.components) + len(self.spikes)
        return n_parts == 1 and self.components[0].tail_slopes == EXPONENTIAL

    def with_background(self, low: float, high: float) -> Self:
        """Add a faint logistic component with 99% of its mass from low to high.

        It bounds the loss on a new value between distant parts of the mixture. It also
        keeps the CDF increasing there in floating point, so that it can be inverted.
        """
        wide = logistic_component((low + high) / 2, high - low)
        weights = np.r_[self.weights * (1 - _BACKGROUND_WEIGHT), _BACKGROUND_WEIGHT]
        return replace(self, components=[*self.components, wide], weights=weights)

    def logit_cdf(self, x: Array) -> Array:
        """Compute ``log(cdf / (1 - cdf))``, which is accurate in both tails."""
        logits, *others = (component.logit_cdf(x) for component in self.components)
        if others:
            each = np.array([logits, *others])
            log_cdfs, log_sfs = -softplus(-each), -softplus(each)
            logits = self._mix(log_cdfs) - self._mix(log_sfs)
        for spike in reversed(self.spikes):
            logits = spike.mix_logits(logits, x)
        return logits

    def logits_at_limits(self, limits: Array) -> Array:
        """Compute ``logit_cdf`` at values that may be infinite."""
        logits, is_finite = limits.astype(np.float64), np.isfinite(limits)
        logits[is_finite] = self.logit_cdf(limits[is_finite])
        return logits

    def log_density(self, x: Array) -> Array:
        """Compute the logarithm of the CDF's derivative."""
        result = self._mix([c.log_density(x) for c in self.components])
        for spike in reversed(self.spikes):
            result = spike.mix_log_density(result, x[:, None])
        return result

    def log_convolved_density(self, x: Array, width: float | Array) -> Array:
        """Compute the log-density after convolution with a uniform distribution.

        With the CDF ``c``, this density is
        ``(c(x + width / 2) - c(x - width / 2)) / width``. Ballé et al. (2018, appendix
        6.2) have a width of 1. Where the two logits agree to eight digits, their
        difference is inaccurate, and the density at ``x`` is used in its place.
        """
        lower, upper = self.logit_cdf(x - width / 2), self.logit_cdf(x + width / 2)
        result = log_mass(lower, upper) - np.log(width)
        is_narrow = upper - lower < 1e-8 * (1 + np.abs(upper))
        if is_narrow.any():
            result[is_narrow] = self.log_density(x[is_narrow])
        return result

    @cached_property
    def log_density_table(self) -> CheckedTable:
        """The log-density, convolved with a uniform one if there is a bin or a step.

        The table is much faster than the networks, and agrees with them to about 1e-8.
        It spans the logits from -12 to 12, which leave out about 1e-5 of the mass. So
        that heavy tails don't make it coarse, it extends at most 20 times as far as the
        central range, from logit -1 to 1, is wide. Values outside the table are passed
        to the networks. So are those near a spike or the centre of a component, which
        may be too narrow for the table to notice.
        """
        exact, width = self.log_density, self.bin_width or self.step
        if width:
            exact = partial(self.log_convolved_density, width=width)
        half_width, scale = width / 2, self.components[0].scale
        lowest, low, high, highest = invert(self, np.array([-12.0, -1, 1, 12]))
        margin = 20 * max(high - low, scale)
        start = max(lowest, low - margin) - half_width
        stop = max(min(highest, high + margin) + half_width, start + scale)
        peaks = [spike.location[0] for spike in self.spikes]
        if len(self.components) > 1:
            peaks += [c.center for c in self.components]
        # The convolution turns a narrow peak into a box, with a jump at each side.
        jumps = [peak + side * half_width for peak in peaks for side in (-1, 1)]
        return CheckedTable(exact, start, stop, 1e-8, jumps=jumps)

    def sample(self, n_samples: int, rng: np.random.RandomState) -> Array:
        """Draw values that are within the bounds, on the lattice and at the atoms.

        With a ``bin_width``, they are drawn from the convolved density instead.
        """
        if self.bin_width:
            x = self.quantiles(rng.logistic(size=n_samples))
            return x + self.bin_width * rng.uniform(-0.5, 0.5, n_samples)
        # The components are sampled by inversion, truncated to the cells in the bounds.
        smooth, step = self.without_spikes, self.step
        limits = np.add(self.bounds, [-step / 2, step / 2])
        low, high = expit(smooth.logits_at_limits(limits))
        x = smooth.quantiles(logit(rng.uniform(low, high, n_samples)))
        if self.lattice:
            # An atom's spike has all its rows, so other draws move on to a neighbour.
            for [atom] in (spike.location for spike in self.spikes):
                is_near = np.abs(x - atom) <= step / 2
                x[is_near] = atom + np.copysign(step, x[is_near] - atom)
            x = self.lattice.nearest(x)
        X = np.clip(x, *self.bounds)[:, None]
        for spike in reversed(self.spikes):
            X = spike.mix_sample(X, rng)
        return X[:, 0]

    def knots(self) -> Array:
        """Return values that span the distribution, and are dense where its mass is."""
        knots = [sinh_spaced_knots(c.center, c.scale) for c in self.components]
        return np.concatenate([*knots, *(spike.knots() for spike in self.spikes)])

    @cached_property
    def without_spikes(self) -> Self:
        """The mixture of the components alone."""
        return replace(self, spikes=()) if self.spikes else self

    def _mix(self, logs: Array | list[Array]) -> Array:
        """Compute the logarithm of the weighted sum over the components."""
        return normalize_log_joint(np.add(logs, np.log(self.weights)[:, None]))[0]
