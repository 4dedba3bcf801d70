"""The settings of a whole fit, and those of one run of EM."""

from dataclasses import dataclass, replace
from typing import Self

from ..._utils.types import Array
from ..priors import Prior
from .priors import PriorLearner


@dataclass(frozen=True, eq=False)
class EMSettings:
    """What a run of EM needs beside the rows and a starting point.

    Attributes
    ----------
    learner : PriorLearner
        It evaluates and fits the components' priors.
    learns_location : bool
        Whether the locations move.
    rounding : ndarray of shape (d, d)
        The covariance of the rounding errors, which the module ``rounding`` explains.
    tol, max_iter, verbose
        When to stop, and whether to show progress.
    n_pseudo : float
        The number of pseudo-observations that shrink the shape of each scatter.
    target : ndarray of shape (d, d)
        A root of the shape that they have.
    """

    learner: PriorLearner
    learns_location: bool
    rounding: Array
    tol: float
    max_iter: int
    verbose: bool
    n_pseudo: float
    target: Array

    @property
    def prior(self) -> Prior:
        """The specification of the priors, whose free fields are learned."""
        return self.learner.specification

    def in_double_precision(self) -> Self:
        """Return settings whose tolerance is too fine for single precision."""
        return replace(self, tol=min(self.tol, 1e-8))


@dataclass(frozen=True)
class Settings:
    """The parameters of ``GSMDensity``, validated. A ``tol`` of None is the default."""

    prior: Prior
    n_components: int
    assume_centered: bool
    conditional: bool
    shrinks: bool
    tol: float | None
    max_iter: int
    n_init: int
    verbose: bool
    bin_width: float | None = None
    init: str | None = None

    @property
    def model(self) -> tuple[Prior, int, bool, bool]:
        """The settings that define the model, as opposed to how it is optimized."""
        return self.prior, self.n_components, self.assume_centered, self.conditional

    @property
    def starts_from_joint(self) -> bool:
        """Whether a stochastic fit does. Only a mixture gains by it."""
        return self.init != "random" and self.n_components > 1
