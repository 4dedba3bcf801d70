"""The normalizations that divide all columns of a row by one multiplier.

Under the model ``Y = location + z U``, the quotient ``(Y - location) / z`` is Gaussian.
The multiplier ``z`` is hidden, and is estimated from the row's squared Mahalanobis
radius ``r2``. So each method is a GSM, which gives ``r2``, and a function from ``r2``
to the estimate. ``fit_second_moment`` gives the paper's GSM, and ``RadialMap`` the
function that makes a GSM exactly Gaussian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.interpolate import PchipInterpolator

from .._gsm.fit.rows import TrainingRows
from .._gsm.fit.whitening import mean_and_root, resolution, split_whitening
from .._gsm.model.mixture import Mixture, squared_norms
from .._gsm.priors import GaussianPrior
from .._gsm.quadrature import to_log_r2
from .._gsm.radial import RadialTable
from .._utils.types import Array

# Values of log r2 this close count as equal. Rounding errors are a little smaller.
_TOLERANCE = 1e-12
# Newton's method starts close to the root, and each step about doubles its digits.
_MAX_NEWTON_STEPS = 6


def normalized_coefficients(centered: Array, multipliers: Array) -> Array:
    """Compute the normalized coefficients ``y / z_hat``, overwriting both arguments.

    ``centered`` has shape (n_rows, n_columns), and ``multipliers`` has the estimate
    ``z_hat`` for each row. Wainwright and Simoncelli (1999, section 2.2) define this
    for column 0 alone, with the ``z_hat`` of ``ml_multipliers``. Here it
    applies to any columns and any estimate, and a row of zeros stays zero.
    """
    multipliers[multipliers == 0] = 1
    centered /= multipliers[:, None]
    return centered


@dataclass(frozen=True, eq=False)
class CommonDivisor:
    """Divides rows by ``estimate(r2, d)``, under a ``gsm`` of one component.

    Its methods are those of ``GeneralizedMap``. The last two need a ``RadialMap``.
    """

    gsm: Mixture
    estimate: Callable[[Array, int], Array]
    whitening: Array | None
    columns: slice

    def divisors(self, X: Array) -> Array:
        return self.estimate(self.gsm.squared_radii(X)[0], X.shape[1])

    def forward(self, X: Array) -> Array:
        """Compute only the output's columns."""
        [location] = self.gsm.locations
        if self.whitening is None:
            centered = X[:, self.columns] - location[self.columns]
        else:
            centered = (X - location) @ self.whitening[self.columns].T
        return normalized_coefficients(centered, self.divisors(X))

    def log_det_jacobian(self, X: Array) -> Array:
        [r2], radial_map = self.gsm.squared_radii(X), cast(RadialMap, self.estimate)
        # All matrices that whiten Q have the same determinant, apart from its sign.
        of_whitening = 0 if self.whitening is None else self.gsm.log_jacobians[0]
        return radial_map.log_det_jacobian(r2, X.shape[1]) + of_whitening

    def inverse(self, Y: Array) -> Array:
        columns = Y.T  # shape (n_features, n_rows)
        if self.whitening is not None:
            columns = np.linalg.solve(self.whitening, columns)
        r2 = squared_norms(self.gsm.inverse_roots[0] @ columns)
        multipliers = cast(RadialMap, self.estimate).multipliers_from_output(r2)
        return self.gsm.locations + (columns * multipliers).T


def fit_second_moment(rows: TrainingRows) -> Mixture:
    """Return the zero-mean Gaussian whose scatter is the rows' weighted second moment.

    Wainwright and Simoncelli (1999) define ``Q`` as the covariance of ``U``. If ``z``
    is scaled so that ``E[z**2] = 1``, that is ``E[Y Y']``, which needs no prior.

    It equals ``C + mean mean'``, where ``C`` is the covariance. If the mean is far from
    zero, forming that sum would lose ``C`` to rounding errors. So we first find a
    matrix ``W`` that whitens ``C``. With ``m = W mean``, this leaves
    ``W Q W' = I + m m'``, whose inverse square root has the closed form::

        I - m m' / (s (1 + s)),  where s = sqrt(1 + m'm).

    The product of that matrix and ``W`` whitens ``Q``.
    """
    # Moments are taken about one of the rows, so that a large mean costs no precision.
    origin = rows.X[np.argmax(rows.weights > 0)].astype(np.float64)
    shift, root = mean_and_root(rows, lambda X, weights: ((X - origin).T, weights))
    scale = np.linalg.norm(root, axis=0)
    if not scale.any():  # All rows are the same.
        scale[:] = np.abs(origin).max() or 1.0
    scale[scale == 0] = scale.max()  # A constant column borrows a scale.
    errors = resolution(rows.X.dtype, origin + shift, scale)
    whitening = np.vstack(split_whitening(root / scale, scale, errors))
    m = whitening @ (origin + shift)
    s = np.sqrt(1 + m @ m)
    inverse_root = (np.eye(len(m)) - np.outer(m, m) / (s * (1 + s))) @ whitening
    origin = np.zeros((1, len(m)))
    return Mixture(np.ones(1), origin, inverse_root[None], [GaussianPrior()])


class RadialMap:
    """Radial Gaussianization (Lyu and Simoncelli, 2009) of a GSM with this ``table``.

    A whitened GSM differs from a standard Gaussian only in the distribution of its
    radius. Let ``F`` be the CDF of ``log r2`` under the GSM, and ``G`` that under the
    Gaussian. Moving each row along its ray from ``log r2`` to ``g(log r2)``, where
    ``g = G^-1 o F``, then makes the rows exactly Gaussian.

    ``g`` is stored as a monotone cubic spline. The inverse and the Jacobian are those
    of the spline itself, so the three are consistent. Beyond the outermost knots, rows
    are divided by a constant. The methods take squared radii of shape (n_rows,), and
    overwrite them.

    The two CDFs are matched through their logits, which are accurate in both tails. In
    the upper tail, a Gaussian's logit grows exponentially with ``log r2``, so we
    interpolate in the logit's arcsinh, which grows about linearly. Knots at which ``g``
    fails to increase are dropped, because it must be invertible.
    """

    def __init__(self, table: RadialTable) -> None:
        gaussian = RadialTable(GaussianPrior(), table.d)
        knots, logits = table.survival.logits()
        gaussian_log_r2, gaussian_logits = gaussian.survival.logits()
        quantile = PchipInterpolator(np.arcsinh(gaussian_logits), gaussian_log_r2)
        in_range = (gaussian_logits[0] < logits) & (logits < gaussian_logits[-1])
        values = quantile(np.arcsinh(logits[in_range]))
        increases = np.diff(np.maximum.accumulate(values), prepend=-np.inf) > _TOLERANCE
        self._knots, self._values = knots[in_range][increases], values[increases]
        self._spline = PchipInterpolator(self._knots, self._values)

    def __call__(self, r2: Array, d: int) -> Array:
        """Return what each row must be divided by to give it the Gaussian's radius."""
        return np.exp(self._log_multipliers(to_log_r2(r2)))

    def log_det_jacobian(self, r2: Array, d: int) -> Array:
        """Return the log-determinant of that division: ``log g' - d log multiplier``.

        The division scales all ``d`` directions by ``1 / multiplier``, and the radial
        direction by a further factor of ``g'``, the derivative of the map.
        """
        log_r2 = to_log_r2(r2)
        is_inside = (self._knots[0] < log_r2) & (log_r2 < self._knots[-1])
        derivative = np.where(is_inside, self._spline(log_r2, nu=1), 1)
        return np.log(derivative) - d * self._log_multipliers(log_r2)

    def multipliers_from_output(self, r2: Array) -> Array:
        """Return what rows were divided by, given their squared radii afterwards.

        This solves ``g(x) = log r2`` by Newton's method. It starts from linear
        interpolation, and stays between the two knots that bracket the root. The
        derivative can be zero at a knot, so it is given a tiny lower bound.
        """
        target = np.clip(to_log_r2(r2), self._values[0], self._values[-1])
        right = np.searchsorted(self._values[:-1], target, side="right")
        low, high = self._knots[right - 1], self._knots[right]
        x = np.interp(target, self._values, self._knots)
        for _ in range(_MAX_NEWTON_STEPS):
            errors = self._spline(x) - target
            if np.abs(errors).max() < _TOLERANCE:
                break
            derivative = np.maximum(self._spline(x, nu=1), 1e-300)
            x = np.clip(x - errors / derivative, low, high)
        return np.exp((x - target) / 2)

    def _log_multipliers(self, log_r2: Array) -> Array:
        """Return ``(log r2 - g(log r2)) / 2``, held constant beyond the knots."""
        clipped = np.clip(log_r2, self._knots[0], self._knots[-1])
        return (clipped - self._spline(clipped)) / 2
