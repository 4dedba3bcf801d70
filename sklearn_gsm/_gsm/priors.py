"""Laws of the multiplier ``z`` that have at most one parameter."""

from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from .._base import check_positive
from .._typing import Array
from .newton import maximize
from .radial import Radial, integrate, log_gaussian
from .radii import Radii


class PriorFit(NamedTuple):
    """A prior fitted to radii, together with a factor on the scatter."""

    prior: "Prior"
    log_scale: float
    objective: float  # mean log-density, plus the prior's own penalty


class Prior(ABC):
    """The law of the multiplier."""

    # The step in ``log r2`` at which cubic pieces follow the log-density to 1e-6.
    table_step: ClassVar[float] = 1 / 32

    @abstractmethod
    def radial(self, log_r2: Array, d: int) -> Radial:
        """Evaluate the mixture in ``d`` dimensions at these radii."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` values of ``z**2``."""

    @abstractmethod
    def fit(self, radii: Radii, start: Any = None) -> PriorFit:
        """Learn what this prior leaves open, going on from an earlier result."""

    def log_density(self, log_r2: Array, d: int) -> Array:
        return self.radial(log_r2, d).log_density

    def log_precision(self, log_r2: Array, d: int) -> Array:
        return self.radial(log_r2, d).log_precision


@dataclass(frozen=True)
class ParametricPrior(Prior):
    """A prior whose field, if it has one, is positive, and learned if it is None."""

    bounds: ClassVar[tuple[float, float]] = (1e-2, 1e5)

    def __post_init__(self) -> None:
        for field in fields(self):
            check_positive(getattr(self, field.name), field.name)

    def fit(self, radii: Radii, start: Any = None) -> PriorFit:
        d, is_learned = radii.n_features, None in astuple(self)

        def prior_at(x: Array) -> Prior:
            return type(self)(*np.exp(x[1:]).tolist()) if is_learned else self

        def objective(x: Array) -> float:
            log_density = prior_at(x).log_density(radii.log_r2 - x[0], d)
            return float(radii.shares @ log_density - d / 2 * x[0])

        # The parameters are the logarithms of the scatter's factor and of the field.
        x = [radii.log_scale() if start is None else 0.0]
        limits = [np.array([-np.inf, np.inf])]
        if is_learned:
            x.append(0.0 if start is None else np.log(astuple(start)[0]))
            limits.append(np.log(self.bounds))
        best, value = maximize(objective, np.array(x), *np.transpose(limits))
        return PriorFit(prior_at(best), best[0], value)


@dataclass(frozen=True)
class GaussianPrior(ParametricPrior):
    """``z = 1``: the Gaussian itself, as a baseline."""

    def radial(self, log_r2: Array, d: int) -> Radial:
        return Radial(log_gaussian(log_r2, 0.0, d), np.zeros_like(log_r2))

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        return np.ones(n)


@dataclass(frozen=True)
class GammaPrior(ParametricPrior):
    """``z**2`` is gamma with mean 1: the symmetrized gamma, or variance-gamma, law.

    The scatter is then the covariance. The tails are exponential, and the density is
    infinite at the location if ``shape <= n_features / 2``.

    Parameters
    ----------
    shape : float, optional
        The index gamma of Wainwright and Simoncelli (1999); 1 gives the Laplace law.
        Learned if None.
    """

    shape: Any = None

    def radial(self, log_r2: Array, d: int) -> Radial:
        k = self.shape
        constant = k * np.log(k) - k - gammaln(k)
        return integrate(
            lambda s: constant + k * (s + 1 - np.exp(np.minimum(s, 600))), log_r2, d
        )

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        return rng.gamma(self.shape, 1 / self.shape, n)


@dataclass(frozen=True)
class StudentPrior(ParametricPrior):
    """``z**-2`` is gamma with mean 1: the multivariate Student law.

    Parameters
    ----------
    df : float, optional
        Degrees of freedom; 1 gives the Cauchy law. Learned if None.
    """

    df: Any = None

    def radial(self, log_r2: Array, d: int) -> Radial:
        df = self.df
        constant = gammaln(d / 2) - betaln(df / 2, d / 2) - d / 2 * np.log(np.pi * df)
        decay = np.logaddexp(0, log_r2 - np.log(df))
        return Radial(constant - (df + d) / 2 * decay, np.log1p(d / df) - decay)

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        return self.df / rng.chisquare(self.df, n)


@dataclass(frozen=True)
class LogNormalPrior(ParametricPrior):
    """``log z`` is normal with mean 0: tails between the gamma's and the Student's.

    Parameters
    ----------
    sigma : float, optional
        Standard deviation of ``log z``. Learned if None.
    """

    sigma: Any = None
    bounds: ClassVar[tuple[float, float]] = (2e-3, 10.0)

    def radial(self, log_r2: Array, d: int) -> Radial:
        deviation = 2 * self.sigma
        constant = -np.log(np.sqrt(2 * np.pi) * deviation)
        return integrate(lambda s: constant - (s / deviation) ** 2 / 2, log_r2, d)

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        return rng.lognormal(0, 2 * self.sigma, n)
