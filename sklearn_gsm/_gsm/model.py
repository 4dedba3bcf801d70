"""A Gaussian scale mixture with known parameters."""

from functools import partial

import numpy as np
from sklearn.utils import assert_all_finite

from .._spike import Spike
from .._typing import Array
from .priors import Prior
from .radial import LOG_R2_MIN, Table, log_radii
from .whitening import squared_norms, whitened

# The range of log(r2 / d) in the table: from 1e-7 to 8,000 scales.
_TABLE_START, _TABLE_STOP = -32.0, 18.0


class ScaleMixture:
    """``location + z U``, where ``whitening @ U`` is standard normal, and a spike."""

    def __init__(
        self, location: Array, whitening: Array, prior: Prior, spike: Spike | None
    ) -> None:
        self.location, self.whitening = location, whitening
        self.prior, self.spike = prior, spike
        d = len(location)
        self._log_det = np.linalg.slogdet(whitening)[1]
        self._table = Table(
            partial(prior.log_density, d=d),
            np.log(d) + _TABLE_START,
            np.log(d) + _TABLE_STOP,
            prior.table_step,
        )
        # A density may be infinite at the location. Within the smallest radius it is
        # replaced by its mean over that ball, which is exact for a power law.
        slope = np.exp(LOG_R2_MIN + prior.log_precision(np.array([LOG_R2_MIN]), d)[0])
        self._core = -np.log(max(1 - slope / d, 1e-3))

    def log_density(self, X: Array) -> Array:
        """Return the log-density of each row."""
        with np.errstate(invalid="ignore", over="ignore"):
            r2 = squared_norms(whitened(X, self.location, self.whitening))
        if not np.isfinite(r2).all():  # cheaper than to check every value beforehand
            assert_all_finite(X, input_name="X", estimator_name="GSMDensity")
            r2[np.isnan(r2)] = np.inf
        in_core = r2 < np.exp(LOG_R2_MIN)
        log_density = self._table(log_radii(r2))
        log_density[in_core] += self._core
        log_density += self._log_det
        return self.spike.mix_into(log_density, X) if self.spike else log_density

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows."""
        normal = rng.standard_normal((n, len(self.location)))
        multipliers = np.sqrt(self.prior.sample(n, rng))[:, None]
        X = self.location + multipliers * np.linalg.solve(self.whitening, normal.T).T
        if self.spike:
            own = rng.random_sample(n) < self.spike.weight
            X[own] = self.spike.location + self.spike.width * normal[own]
        return X
