"""One Gaussian scale mixture with known parameters."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from sklearn.utils import assert_all_finite

from ..._utils.types import Array
from ..priors import Prior
from ..radial.integral import LOG_R2_MIN, to_log_r2
from ..radial.survival import RadialSurvival
from ..radial.table import RadialTable
from .mahalanobis import squared_norms, standardize

# Tables cover this range of log(r2 / d), which is 1e-7 to 8,000 times the scale. The
# few rows outside it are evaluated directly.
TABLE_RANGE = np.array([-32.0, 18.0])


@dataclass(frozen=True, eq=False)
class Component:
    """The distribution of ``location + z U``, with ``U ~ N(0, Q)`` and ``z ~ prior``.

    The scatter ``Q = root @ root.T`` is stored as ``inverse_root``, which needn't be
    triangular. A row ``x`` is standardized as ``y = inverse_root @ (x - location)``,
    and its density depends only on the squared Mahalanobis radius ``r2 = y'y``.

    ``tables`` caches what depends on the prior alone, so marginals can share it.
    """

    location: Array
    inverse_root: Array
    prior: Prior
    tables: dict = field(default_factory=dict)

    @property
    def n_features(self) -> int:
        return len(self.location)

    @cached_property
    def root(self) -> Array:
        return np.linalg.inv(self.inverse_root)

    @property
    def scatter(self) -> Array:
        return self.root @ self.root.T

    @cached_property
    def log_jacobian(self) -> float:
        """The log-determinant of ``inverse_root``, which is ``-log|Q| / 2``."""
        return float(np.linalg.slogdet(self.inverse_root)[1])

    def table(self, d: int) -> RadialTable:
        """Return the prior's radial density in ``d`` dimensions, tabulated once."""
        if (key := ("density", d)) not in self.tables:
            start, stop = TABLE_RANGE + np.log(max(d, 1))
            radial = partial(self.prior.radial, d=d)
            self.tables[key] = RadialTable(radial, start, stop, self.prior.table_step)
        return self.tables[key]

    def survival(self, d: int) -> RadialSurvival:
        """Return the radius's survival function in ``d`` dimensions, tabulated once."""
        if (key := ("survival", d)) not in self.tables:
            start, stop = TABLE_RANGE + np.log(d)
            self.tables[key] = RadialSurvival(self.table(d), d, start, stop)
        return self.tables[key]

    def squared_radii(self, X: Array) -> Array:
        """Return ``(x - location)' Q^-1 (x - location)``, and refuse infinity.

        The result is NaN for a row with missing values.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            r2 = squared_norms(standardize(X, self.location, self.inverse_root))
        if not np.isfinite(r2).all():  # This is cheaper than checking X beforehand.
            assert_all_finite(X, allow_nan=True, input_name="X")
            r2[np.isnan(r2) & ~np.isnan(X).any(axis=1)] = np.inf
        return r2

    def log_density(self, r2: Array) -> Array:
        """Return the log-density of rows with these squared radii, and overwrite them.

        This is ``gsm_integral``, read from a table, times ``|Q|^(-1/2)``.
        """
        log_density = self.log_radial(r2, self.n_features)
        log_density += self.log_jacobian
        return log_density

    def log_radial(self, r2: Array, d: int) -> Array:
        """Return the log-density of ``d`` standardized values, and overwrite ``r2``."""
        if not d:
            return np.zeros_like(r2)
        is_at_location = r2 < np.exp(LOG_R2_MIN)
        log_density = self.table(d).log_density(to_log_r2(r2))
        if is_at_location.any():
            log_density[is_at_location] += self._log_peak_correction(d)
        return log_density

    def ml_multipliers(self, r2: Array, d: int | None = None) -> Array:
        """Return the maximum-likelihood multiplier, ``z = sqrt(y' Q^-1 y / N)``.

        It minimizes ``N log z + r2 / (2 z**2)`` for a row of ``N`` columns (Wainwright
        and Simoncelli, 1999, section 2.2). If only some are observed, ``N`` is ``d``.
        """
        return np.sqrt(r2 / (d or self.n_features))

    def posterior_multipliers(self, r2: Array, d: int | None = None) -> Array:
        """Return the posterior mean ``E[z | row]``, and overwrite ``r2``.

        Given ``z``, the density in ``d`` dimensions has the factor ``z**-d``. So the
        mean of ``z`` is the ratio of the densities in ``d - 1`` and ``d`` dimensions.
        """
        d, log_r2 = d or self.n_features, to_log_r2(r2)
        log_numerator = self.table(d - 1).log_density(log_r2)
        log_denominator = self.table(d).log_density(log_r2)
        return np.exp(log_numerator - log_denominator) / np.sqrt(2 * np.pi)

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows by the definition of a GSM, ``location + z U``."""
        X = rng.standard_normal((n, self.n_features)) @ self.root.T
        X *= self.prior.sample(n, self.n_features, rng)[:, None]
        return np.add(X, self.location, out=X)

    def characteristic_function(self, T: Array) -> Array:
        """Return ``E[exp(i t'x)]`` for each row ``t`` of ``T``."""
        modulus = self.prior.characteristic_function(squared_norms(self.root.T @ T.T))
        return modulus * np.exp(1j * (T @ self.location))

    def _log_peak_correction(self, d: int) -> float:
        """The log of the mean density in the smallest ball, over that on its surface.

        A density may be infinite at the location, so that mean replaces it inside the
        ball. For a density proportional to ``r**-a``, the ratio is ``1 / (1 - a / d)``,
        and ``a = r2 E[z**-2 | r2]``.
        """
        log_precision = self.prior.radial(np.array([LOG_R2_MIN]), d).log_precision[0]
        return float(-np.log(max(1 - np.exp(LOG_R2_MIN + log_precision) / d, 1e-3)))
