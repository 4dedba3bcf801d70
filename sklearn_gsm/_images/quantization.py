"""The step between an image's values, and the noise that makes them continuous."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array
from .._wavelets.input import read_channels

_STEPS = (1.0, 1 / 255, 1 / 65535)
_GREEN_FIRST = [1, 0, 2]


def step_of(image: Any, name: str) -> float:
    """Return the coarsest usual step that all the values are multiples of, or 0."""
    channels = read_channels(image, name)
    return next((step for step in _STEPS if is_multiple(channels, step)), 0.0)


def is_multiple(values: Array, step: float) -> bool:
    """Whether the values are multiples of ``step``, as exactly as their type can be."""
    if values.dtype.kind != "f":
        return step == 1 or is_multiple(values.astype(np.float64), step)
    counts = np.divide(values, step, dtype=np.float64)
    # Values in double precision have often been through single precision.
    precision = max(np.finfo(values.dtype).eps, 2e-7) if step != 1 else 1e-13
    return bool(
        (
            np.abs(counts - counts.round())
            <= np.minimum(precision * np.abs(counts), 0.2)
        ).all()
    )


def in_rgb_order(channels: Sequence[Array]) -> Array:
    """Return the one array of a grey image, or three along a last axis of RGB."""
    return channels[0] if len(channels) == 1 else np.dstack(channels)[..., _GREEN_FIRST]


@dataclass(frozen=True)
class Dequantizer:
    """Reads an image in units of its step, and adds uniform noise if it has one.

    The noise follows from the seed and the image's size alone.
    """

    step: float | None
    seed: int

    def __call__(self, image: Any, name: str, must_be_quantized: bool = False) -> Array:
        """Return an array of shape (n_channels, height, width); green comes first."""
        channels = read_channels(image, name)
        channels = channels[_GREEN_FIRST] if len(channels) > 1 else channels
        if self.step is None:
            return channels.astype(np.float64)
        counts = np.divide(channels, self.step, dtype=np.float64)
        if is_multiple(channels, self.step):
            counts.round(out=counts)
        elif must_be_quantized:
            raise ValueError(
                f"{name} has values that aren't multiples of {self.step:.3g}, the step "
                "of the training images. Round it to their units, or set bin_width."
            )
        counts += np.random.default_rng(self.seed).uniform(-0.5, 0.5, counts.shape)
        return counts
