"""The data term of one channel, and the solver's step toward it.

The image is ``y = H x + n`` wherever it is observed, for a blur ``H`` and a scene
``x``. The denoiser works on ``u = f(x)``, where ``f`` stabilizes the noise's variance.
Blur doesn't commute with ``f``, so the step is one of Fisher scoring in ``u``::

    (J' W J + penalty I) change = (1 + penalty) J' r

Here ``r = (y - H x) / sigma(H x)`` is the standardized residual, and the Jacobian is
``J = diag(1 / sigma(H x)) H diag(sigma(x))``, which is just ``H`` if the variance is
constant. The weight ``W`` is 1 at an observed pixel and 0 at a missing one. A clipped
pixel is censored: it says only that the value was at least so extreme.

The factor ``1 + penalty`` departs from half-quadratic splitting. With it, the step
takes the frequencies that the blur leaves alone from the image.

The noise's correlation doesn't appear. The denoiser assumes the same correlation in the
penalty, so it cancels where ``H`` is a convolution and nothing is missing.

``VolumeTerm`` is the same term for a volume of fluorescence, with another ``f``.
"""

from functools import cached_property
from math import ceil

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import erfcx

from ..._utils.types import Array
from ..noise.model import evaluate_curve
from ..noise.stabilizer import Stabilizer
from .blur import Blur

# Conjugate gradients need iterations in proportion to the root of the condition number,
# which is about the inverse of the penalty. More than these gain little.
_ITERATIONS_PER_ROOT, _MAX_ITERATIONS = 0.7, 14
# A lamp is brighter than saturation by this share of the image's range. Less may be an
# edge's overshoot, which the data must be left to correct.
_LAMP_MARGIN = 0.5
# A lamp's light is known only roughly, so this share of its blur counts as noise. Less
# leaves rings around it, and more leaves its surroundings blurred.
_SATURATION_ERROR = 0.3
# An image shows bright objects on a dark ground if it reaches this many times further
# above its median than below. Photographs by daylight seldom do.
_MIN_SKEW = 10
_ANSCOMBE = 3 / 8  # This is added to a count before its root is taken.
_TINY = 1e-3  # This keeps Richardson-Lucy from dividing by the errors of the FFT.
_DARK_SIDE = 5  # The mean of a cube of this side has a tenth of a voxel's noise.
# The black level lies at most this many times as far below the darkest cube as the
# first percentile lies above it. That is a few times the noise of a flat ground, which
# a higher floor would cut into, and far more in a specimen that is nowhere dark.
_MAX_DEPTH_OF_BLACK = 10


class DataTerm:
    """The likelihood of a channel's scene, given the image ``observed``.

    NaN marks its missing pixels. If there is blur, values at or beyond ``limits`` are
    censored. A scene is passed in stabilized units, less ``center``.
    """

    _is_preconditioned = True

    def __init__(
        self,
        observed: Array,
        limits: Array,
        blur: Blur,
        stabilizer: Stabilizer,
        center: Array,
    ) -> None:
        self._observed, self._limits, self._blur = observed, limits, blur
        self._stabilizer, self._center = stabilizer, center
        self._is_observed = ~np.isnan(observed)
        self._censored = {-1: observed <= limits[0], 1: observed >= limits[1]}
        self._is_curved = len(stabilizer.intensity) > 1

    @cached_property
    def _least(self) -> Array | None:
        """The least value of a scene of bright objects on a dark ground, or None.

        Such objects would ring, unless nothing can be much darker than the ground. A
        bound at zero would make the result depend on the image's offset.
        """
        values = self._observed[self._is_observed].astype(float)
        if self._blur.is_identity or not values.size:
            return None
        low, median, high = np.quantile(values, [0, 0.5, 1])
        return 2 * low - median if high - median > _MIN_SKEW * (median - low) else None

    def bounded(self, scene: Array) -> Array:
        """Return the nearest scene that keeps to the lower bound, if there is one."""
        if self._least is None:
            return scene
        return np.maximum(scene, self._stabilize(self._least))

    def result(self, scene: Array) -> Array:
        """Return the part of a scene that the image covers, in the image's units."""
        values, _ = self._intensities(scene)
        if not self._blur.is_identity and self._is_curved:
            values += self._offset(values)
        if self._least is not None:
            sides = [2 * margin + 1 for margin, _ in self._blur.margins]
            values = self._least + _without_negatives(values - self._least, sides)
        return values[self._blur.inside]

    def step(self, scene: Array, penalty: float) -> Array:
        """Return the change that best trades the fit to the data against its size."""
        if self._blur.is_identity:
            target = self._stabilize(self._observed.astype(float))
            return np.where(self._is_observed, target - scene, 0)
        values, scene_sigmas = self._intensities(scene)
        predicted, sigmas = self._predict(values)
        slopes, weights = self._score((self._observed - predicted) / sigmas)
        _, unit = self._intensities(np.zeros((), np.float32))
        ratios = unit / sigmas
        system = slopes * ratios, weights * ratios**2, scene_sigmas / unit
        slopes, weights, scales = (np.asarray(x, np.float32) for x in system)
        change = (1 + penalty) * self._solve(slopes, weights, scales, penalty)
        if not self._is_curved:
            return change
        # The tangent overshoots where ``f`` bends, so the shorter of two moves is made.
        moved = self._stabilize(values + scene_sigmas * change)
        return np.where(change > 0, np.minimum(moved - scene, change), change)

    def _stabilize(self, values: Array) -> Array:
        """Return the scene that has these intensities."""
        return self._stabilizer.forward(values) - self._center

    def _intensities(self, scene: Array) -> tuple[Array, Array]:
        """Return a scene in the image's units, and the noise's level at its values."""
        return self._stabilizer.inverse(scene.astype(float) + self._center)

    def _noise_at(self, values: Array) -> Array:
        """Return the noise's standard deviation at these intensities."""
        return self._stabilizer.inverse(self._stabilizer.forward(values))[1]

    def _predict(self, values: Array) -> tuple[Array, Array]:
        """Return the image of a scene's intensities, and each pixel's noise level."""
        blur, (typical, _) = self._blur, self._intensities(np.zeros((), np.float32))
        predicted = typical + blur.apply(values - typical)
        sigmas = self._noise_at(predicted)
        if self._censored[1].any():
            top, span = self._limits[1], self._limits[1] - np.nanmin(self._observed)
            excess = blur.apply(np.maximum(values - top - _LAMP_MARGIN * span, 0))
            sigmas = np.hypot(sigmas, _SATURATION_ERROR * excess)
        return predicted, sigmas

    def _offset(self, values: Array) -> float:
        """Return the constant that best fits a scene's intensities to the image.

        It removes the bias of a scene that was denoised where ``f`` bends.
        """
        predicted, sigmas = self._predict(values)
        slopes, weights = self._score((self._observed - predicted) / sigmas)
        return float(np.sum(slopes / sigmas) / (np.sum(weights / sigmas**2) or 1))

    def _score(self, residuals: Array) -> tuple[Array, Array]:
        """Return the slope and the curvature of the log-likelihood at each pixel.

        For a censored pixel, both follow from the inverse Mills ratio.
        """
        slopes = np.where(self._is_observed, residuals, 0)
        curvatures = self._is_observed.astype(slopes.dtype)
        for sign, is_censored in self._censored.items():
            shortfall = sign * residuals[is_censored]
            ratio = np.sqrt(2 / np.pi) / erfcx(shortfall / np.sqrt(2))
            slopes[is_censored] = sign * ratio
            curvatures[is_censored] = np.clip(ratio * (ratio - shortfall), 0, 1)
        return slopes, curvatures

    def _solve(
        self, residuals: Array, weights: Array, scales: Array, ridge: float
    ) -> Array:
        """Solve ``(S H' W H S + ridge I) change = S H' r``, for diagonal ``S``, ``W``.

        The preconditioner of conjugate gradients is exact but for the border, the
        weights and the scales.
        """
        blur = self._blur
        target = scales * blur.adjoint(residuals)

        def multiply(change: Array) -> Array:
            change = change.reshape(target.shape)
            spread = blur.adjoint(weights * blur.apply(scales * change))
            return scales * spread + ridge * change

        def precondition(change: Array) -> Array:
            return blur.invert_periodic(change.reshape(target.shape), ridge)

        matrix, inverse = (
            LinearOperator((target.size,) * 2, function, dtype=np.float32)
            for function in (multiply, precondition)
        )
        n = min(ceil(_ITERATIONS_PER_ROOT / ridge**0.5) + 1, _MAX_ITERATIONS)
        if not self._is_preconditioned:
            n, inverse = _MAX_ITERATIONS, None
        change, _ = cg(matrix, target.ravel(), maxiter=n, M=inverse)
        return change.reshape(target.shape)


class VolumeTerm(DataTerm):
    """The term of a volume, whose scene is light that is added to a black level.

    A microscope loses so much along z that the scene must be taken to be sparse. So
    it has a floor at the black level, and ``f`` is Anscombe's root of the light above
    that, whatever the noise is. A step then changes a voxel in proportion to its
    light, as one of Richardson-Lucy does. ``filled`` is the volume without its NaN,
    and ``first_guess`` is the same in the scene's units.

    The work is in float32, and in photons. Their size is chosen so that the brightest
    voxel has the noise of its count.
    """

    # The scales of the voxels differ too much for the preconditioner, which diverges.
    _is_preconditioned = False

    def __init__(
        self,
        observed: Array,
        filled: Array,
        limits: Array,
        blur: Blur,
        stabilizer: Stabilizer,
    ) -> None:
        intensity, variance = stabilizer.intensity, stabilizer.variance
        self._black = _black_level(observed, filled, stabilizer)
        top = np.max([filled.max(), self._black + variance[0] ** 0.5])
        self._photon = evaluate_curve(top, intensity, variance) / (top - self._black)
        self._curve = self._count(intensity), variance / self._photon**2 + _ANSCOMBE
        super().__init__(
            self._count(observed), self._count(limits), blur, stabilizer, np.zeros(())
        )
        self._is_curved = True
        self.first_guess = self._stabilize(self._count(filled))

    def bounded(self, scene: Array) -> Array:
        """Return the nearest scene that is nowhere below the black level."""
        return np.maximum(scene, 0)

    def result(self, scene: Array) -> Array:
        """Return the part of a scene that the volume covers, in the volume's units.

        Denoising a root, and the floor, bias an object's flux. One step of
        Richardson-Lucy restores it, and brings back little noise.
        """
        blur, (counts, _) = self._blur, self._intensities(self.bounded(scene))
        predicted, sigmas = self._predict(counts)
        slopes, _ = self._score((self._observed - predicted) / sigmas)
        dark_noise = (float(self._curve[1][0]) - _ANSCOMBE) ** 0.5
        ratios = slopes * sigmas / (predicted.clip(0) + dark_noise + _TINY)
        seen = blur.adjoint(self._is_observed.astype(np.float32)).clip(_TINY)
        counts *= np.maximum(1 + blur.adjoint(ratios) / seen, 0)
        return self._black + self._photon * counts[self._blur.inside]

    def _count(self, values: Array) -> Array:
        photons = np.subtract(values, self._black, dtype=float) / self._photon
        return photons.astype(np.float32)

    def _stabilize(self, values: Array) -> Array:
        roots = np.sqrt(np.maximum(values, 0) + _ANSCOMBE)
        return 2 * values / (roots + _ANSCOMBE**0.5)

    def _intensities(self, scene: Array) -> tuple[Array, Array]:
        slopes = np.maximum(scene, 0) / 2 + _ANSCOMBE**0.5
        return scene * (slopes + _ANSCOMBE**0.5) / 2, slopes

    def _noise_at(self, values: Array) -> Array:
        return np.sqrt(evaluate_curve(values, *self._curve), dtype=np.float32)


def _black_level(observed: Array, filled: Array, stabilizer: Stabilizer) -> np.floating:
    """Return the value of a voxel without light.

    It is where the noise's variance would fall to zero, which is a camera's offset or
    a little less. Constant noise has no such place, so the level is also kept close
    below the darkest region. It is negative only if some voxel is.
    """
    means = uniform_filter(filled, _DARK_SIDE, float)
    darkest, dark = np.percentile(means, [0, 1])
    bounds = [darkest - _MAX_DEPTH_OF_BLACK * (dark - darkest)]
    if (gain := stabilizer.gain) > 0:
        bounds.append(stabilizer.intensity[0] - stabilizer.variance[0] / gain)
    if not np.any(observed < 0):
        bounds.append(0)
    return np.minimum(max(bounds), darkest)


def _without_negatives(values: Array, sides: list[int]) -> Array:
    """Raise negative values to 0, at the cost of the positive ones around each.

    That keeps an object's flux, which clipping alone would raise.
    """
    excess, deficit = np.maximum(values, 0), np.maximum(-values, 0)
    nearby = np.maximum(uniform_filter(excess, sides), deficit / np.prod(sides))
    shares = np.divide(deficit, nearby, out=np.zeros_like(deficit), where=deficit > 0)
    return excess * np.maximum(1 - uniform_filter(shares, sides), 0)
