"""What EM asks of the components' priors, and the closed forms that need no table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.special import betaln, gammaln

from ...._utils.buffers import Buffers
from ...._utils.types import Array
from ...priors import GaussianPrior, Prior
from ...radial.histogram import Radii
from ...radial.table import StackedTable


class Radial(Protocol):
    """Gives the log-densities for an identity scatter, and the EM weights.

    They and ``r2`` have shape (n_components, n_rows), and ``d`` is the dimension.
    """

    def __call__(
        self, r2: Array, d: int, buffers: Buffers | None = None
    ) -> tuple[Array, Array]: ...


def tabulated(build: Callable[[int], StackedTable]) -> Radial:
    """Return radial densities that build each dimension's table on first use."""
    table = cache(build)
    return lambda r2, d, buffers=None: table(d)(r2, buffers)


class PriorFit(NamedTuple):
    """The fitted priors, and the log of a factor for each scatter."""

    priors: Sequence[Prior]
    log_scales: Array


class PriorLearner(ABC):
    """Evaluates and fits a prior for each component, all of one ``specification``."""

    needs_radii: ClassVar[bool] = True
    has_bounded_weights: ClassVar[bool] = False

    def __init__(self, specification: Prior) -> None:
        self.specification = specification

    @abstractmethod
    def radial(self, priors: Sequence[Prior]) -> Radial:
        """Return the radial densities of these priors."""

    @abstractmethod
    def fit(self, radii: Radii, start: Sequence[Prior] | None, tol: float) -> PriorFit:
        """Raise the radii's likelihood until a step gains under ``tol`` per row."""

    @abstractmethod
    def gradient(self, radii: Radii, priors: Sequence[Prior]) -> Array:
        """Differentiate the log-likelihood by each prior's ``to_unconstrained``."""

    def finish(self, radii: Radii, max_variances: Array) -> PriorFit | None:
        """Fit the priors that describe new rows, or return None if EM's own do.

        ``max_variances`` has the largest ``E[z**2]`` that the columns' spread allows
        each component. A parametric prior must stay in its family, and ignores that.
        """
        return None


class FixedLearner(PriorLearner):
    """The Gaussian prior, or a Student with a given ``df``, for every component.

    The M-step has the scatters' sizes in closed form, so the E-step bins no radii. That
    makes an iteration about three times as fast.
    """

    needs_radii, has_bounded_weights = False, True

    def radial(self, priors: Sequence[Prior]) -> Radial:
        if type(self.specification) is GaussianPrior:
            return _gaussian_radial
        return partial(student_radial, np.array([vars(self.specification)["df"]]))

    def fit(self, radii: Radii, start: Sequence[Prior] | None, tol: float) -> PriorFit:
        return PriorFit([self.specification] * len(radii.n_rows), 0 * radii.n_rows)

    def gradient(self, radii: Radii, priors: Sequence[Prior]) -> Array:
        return np.zeros((len(priors), 0))


def student_radial(
    df: Array, r2: Array, d: int, buffers: Buffers | None = None
) -> tuple[Array, Array]:
    """Evaluate the formulas of ``StudentPrior.radial``, with a ``df`` for each row."""
    constant = gammaln(d / 2) - betaln(df / 2, d / 2) - d / 2 * np.log(np.pi * df)
    terms = np.array([1 / df, -(df + d) / 2, constant, 1 + d / df], r2.dtype)
    inverse_df, exponent, constant, largest_weight = terms[:, :, None]
    base, log_density = (buffers or Buffers()).get("table", (2, *r2.shape), r2.dtype)
    np.log1p(np.multiply(r2, inverse_df, out=base), out=log_density)
    log_density *= exponent
    log_density += constant
    base += 1
    return log_density, np.divide(largest_weight, base, out=base)


def _gaussian_radial(
    r2: Array, d: int, buffers: Buffers | None = None
) -> tuple[Array, Array]:
    return -(r2 + d * float(np.log(2 * np.pi))) / 2, np.ones_like(r2)
