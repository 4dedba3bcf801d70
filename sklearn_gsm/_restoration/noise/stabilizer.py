"""A transform of one channel's values after which its noise has unit variance.

If the variance is ``V(x)``, the delta method gives the transform as the integral of
``1 / sqrt(V)``. For Poisson-Gaussian noise of gain ``g``, adding ``3 g**2 / 8`` to
``V`` makes it the generalized Anscombe transform (Murtagh, Starck and Bijaoui, 1995).

The transform isn't linear, so the inverse of a denoised value is biased, and by most at
low counts. That bias is estimated from the residuals, as in Duan's (1983) smearing
estimate, so no distribution is assumed for the noise.
"""

import numpy as np

from ..._utils.types import Array
from .model import final_slope

# The bias is averaged in bins of the denoised value. A bin is this many standard
# deviations of the noise wide, unless there would be too many.
_BIN_WIDTH, _MAX_BINS = 0.1, 2000
_MAX_SHARE = 2.0  # A pixel's share stops growing at this multiple of the mean noise.
_MIN_RELATIVE_VARIANCE = 1e-6  # This floor keeps the transform's slope finite.


class Stabilizer:
    """The transform of a variance curve, whose points are as in ``NoiseModel``.

    It is computed in closed form on each piece of the curve. ``gain`` is the curve's
    mean slope up to its top, which for photon noise is the value of one photon.
    """

    def __init__(self, intensity: Array, variance: Array) -> None:
        if not np.ptp(variance):
            intensity, variance = intensity[:1], variance[:1]
        self.intensity, self.variance = intensity, variance
        top = np.argmax(variance)
        self.gain = (variance[top] - variance[0]) / (intensity[top] - intensity[0] or 1)
        floor = _MIN_RELATIVE_VARIANCE * variance[top] * (not variance.all())
        deviations = np.sqrt(variance + 3 / 8 * self.gain**2 + floor)
        steps = 2 * np.diff(intensity) / (deviations[1:] + deviations[:-1])
        self._transformed = np.r_[0, np.cumsum(steps)]
        slopes = np.diff(variance) / np.diff(intensity)
        slopes = np.r_[0, slopes, final_slope(intensity, variance)]
        # A piece has a start, its transform, the deviation there and the variance's
        # slope. The first piece is the constant one, which ends at its "start".
        starts = np.array([intensity, self._transformed, deviations])
        self._pieces = np.r_[starts[:, np.r_[0, : len(intensity)]], [slopes]]

    def forward(self, values: Array) -> Array:
        """Transform intensities."""
        start, transformed_start, deviation, slope = self._piece(values, self.intensity)
        step = values - start
        end_deviation = np.sqrt(deviation**2 + slope * step)
        return transformed_start + 2 * step / (deviation + end_deviation)

    def inverse(self, transformed: Array) -> tuple[Array, Array]:
        """Return the intensities, and the inverse transform's derivative there."""
        piece = self._piece(transformed, self._transformed)
        start, transformed_start, deviation, slope = piece
        step = transformed - transformed_start
        rise = slope * step / 2
        return start + step * (deviation + rise / 2), deviation + rise

    def unbiased_inverse(self, denoised: Array, noisy: Array) -> Array:
        """Estimate the mean intensity, given a transformed image and its denoising.

        The bias is the mean of what the inverse adds to its own tangent, when a
        denoised value moves to the noisy one. Leaving the tangent out keeps the noise
        from coming back. Only its total is returned, in proportion to the variance, so
        that the image keeps its sum. A bright star's share is capped, or it would gain
        many times its own noise from what the faint ones lose.
        """
        values, derivative = self.inverse(denoised)
        if len(self.intensity) == 1:
            return values
        gaps = self.inverse(noisy)[0] - values - derivative * (noisy - denoised)
        width = max(_BIN_WIDTH, np.ptp(denoised) / _MAX_BINS)
        positions = (denoised - denoised.min()) / width
        bins = np.rint(positions).astype(int).ravel()
        counts, sums = np.bincount(bins), np.bincount(bins, gaps.ravel())
        filled = np.flatnonzero(counts)
        values += np.interp(positions, filled, sums[filled] / counts[filled])
        shares = derivative * np.minimum(derivative, _MAX_SHARE * derivative.mean())
        return values + shares * np.sum(derivative * (noisy - denoised)) / shares.sum()

    def _piece(self, values: Array, points: Array) -> Array:
        """Return the description of the piece in which each value lies."""
        if len(points) == 1:
            return self._pieces[:, 0]
        return self._pieces.take(np.searchsorted(points, values, side="right"), axis=1)
