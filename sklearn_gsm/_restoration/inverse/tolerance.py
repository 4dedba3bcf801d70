"""How closely the solver's iterations fit an image's values.

They measure everything in units of the noise, so they need some even if the image has
none, and in the dark if it has little there. And a few saturated pixels, which
denoising can ignore, would ring if they were taken at their value.
"""

import numpy as np

from ..._utils.types import Array
from ..noise.model import NoiseModel
from ..noise.sample import observed_sample
from ..noise.stabilizer import Stabilizer
from ..standardization import Planes, Standardization

# The iterations work in float32, and can't fit the data more closely than this fraction
# of a channel's range.
_MIN_RELATIVE_SIGMA = 2e-4
# An iterate errs by much more than weak noise does. Where it strays to a variance below
# this share of that at the mean intensity, the steps' linearization fails and diverges.
_MIN_VARIANCE_SHARE = 0.1
# Below this fraction of the range, as with over 250,000 photons, the noise is weaker
# than the linearization's error everywhere. Its variance is then taken as constant.
_MIN_SIGMA_OF_CURVE = 2e-3
# A channel with fewer values holds counts or a drawing. It isn't rounded or saturated.
_MIN_LEVELS = 32
_NEGLIGIBLE_STEP = 1e-7  # Floats that differ by less of the range are the same value.
_MIN_SATURATED = 4  # Fewer pixels may share the greatest value by chance.


def tolerance_for(
    noise: NoiseModel, frames: Planes, extremes: Array
) -> Standardization:
    """Return the steps for noise of at least the rounding error, with saturation."""
    least_sigmas, tops = [], np.full(len(extremes), np.inf)
    constants = {}
    for c, (low, high) in enumerate(extremes):
        sample = observed_sample(frames[0][c]).astype(float)
        steps = np.diff(np.unique(sample))
        steps = steps[steps > _NEGLIGIBLE_STEP * (high - low)]
        is_graded = len(steps) >= _MIN_LEVELS
        rounding = steps.min() / np.sqrt(12) if is_graded else 0
        typical, brightest = noise.sigma([sample.mean(), high])[c % noise.n_channels]
        in_the_dark = np.sqrt(_MIN_VARIANCE_SHARE) * typical
        precision = _MIN_RELATIVE_SIGMA * (high - low)
        least_sigmas.append(max(rounding, in_the_dark, precision))
        if brightest < _MIN_SIGMA_OF_CURVE * (high - low):
            sigma = max(typical, least_sigmas[c])
            constants[c] = Stabilizer(np.array([low], float), np.array([sigma**2]))
        if is_graded and _is_saturated([frame[c] for frame in frames], high):
            tops[c] = high
    result = Standardization.for_noise(noise, extremes, least_sigmas)
    return result._replace(
        stabilizers=list(map(constants.get, result.channels, result.stabilizers)),
        limits=np.c_[result.limits[:, 0], tops[result.channels]],
    )


def _is_saturated(channels: list[Array], top: float) -> bool:
    """Tell whether more pixels have the greatest value than the one below it."""
    below = max(x.max(initial=np.nanmin(x), where=x < top) for x in channels)
    n_top, n_below = (sum(np.sum(x == v) for x in channels) for v in (top, below))
    return n_top >= _MIN_SATURATED and n_top > n_below
