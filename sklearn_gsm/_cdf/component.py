"""The distribution that one monotone network defines.

Ballé et al. (2018) apply the network to the value itself. Here the value is first
standardized to ``t``, so that the fit doesn't depend on its units. The network is
asymptotically linear, which gives exponential tails; an ``asinh`` before it turns them
into power laws. So that each side can have its own tail, the network's input is::

    u = (1 - slope) * asinh(t) + slope * t

with one ``slope`` for negative ``t`` and another for positive ``t``. A slope of 1 is
the published model, and 0 gives a power law. A small slope gives a power law out to
about ``1 / slope``, and an exponential tail beyond.
"""

from dataclasses import dataclass, field

import numpy as np

from .._utils.types import Array
from .network import Layer, log_pdf, logit_cdf

EXPONENTIAL, HEAVY = (1.0, 1.0), (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Component:
    """The distribution whose CDF is the network's at ``network_input(x)``.

    ``tail_slopes`` has the left slope and the right one. Values ``x`` have shape
    (n_values,).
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
        return np.take(self.tail_slopes, t > 0)


def logistic_component(center: float, scale: float) -> Component:
    """Return a logistic distribution, which is a network with no hidden layer."""
    identity = Layer(np.ones((1, 1)), np.zeros((1, 1)), np.empty((0, 1)))
    return Component(center, scale, EXPONENTIAL, [identity])
