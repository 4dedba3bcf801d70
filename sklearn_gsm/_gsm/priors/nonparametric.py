"""The default prior: weights on a grid of multipliers, with no parametric form."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.special import softmax

from ..._utils.types import Array
from .base import MaybeNone, Nodes, Prior


@dataclass(frozen=True, eq=False, repr=False)
class NonparametricPrior(Prior):
    """A discrete prior, with weights on a grid of ``log z**2``.

    The weights are learned by penalized nonparametric maximum likelihood. A learned
    grid is even, and reaches far beyond the data. Its weights are a mixture of Gaussian
    kernels, as wide as an information criterion allows, so that small samples don't
    overfit. Three pseudo-observations are spread over the grid, which continue the
    data's own tail beyond the largest training row, as a power law.

    Parameters
    ----------
    log_z2 : array-like of shape (n_multipliers,), default=None
        The grid, in increasing order. Learned if None.
    weights : array-like of shape (n_multipliers,), default=None
        The positive weight of each grid point. They are scaled to sum to 1. Give both
        ``log_z2`` and ``weights``, or neither.

    See Also
    --------
    StudentPrior : A prior with one tail parameter.
    Prior : The base class, for a parametric prior of your own.

    References
    ----------
    N. Laird, "Nonparametric maximum likelihood estimation of a mixing distribution",
    Journal of the American Statistical Association 73, 1978.

    Examples
    --------
    A fifth of these rows have ten times the scale of the rest.

    >>> import numpy as np
    >>> from sklearn_gsm import GSMDensity, NonparametricPrior
    >>> X = np.random.RandomState(0).normal(size=(5000, 4))
    >>> X[:1000] *= 10
    >>> prior = GSMDensity(NonparametricPrior()).fit(X).prior_
    >>> log_z2 = prior.log_z2 - prior.log_z2[prior.weights.argmax()]
    >>> print(prior.weights[log_z2 > 2].sum().round(1))
    0.2

    A known prior is given by its grid and weights.

    >>> NonparametricPrior(np.log([1, 100]), [4, 1]).weights
    array([0.8, 0.2])
    """

    log_z2: Array | MaybeNone = None
    weights: Array | MaybeNone = None
    table_step = 1 / 128  # The log-density bends sharply between isolated multipliers.

    def __post_init__(self) -> None:
        if self.log_z2 is None and self.weights is None:
            return
        grid, weights = np.array(self.log_z2, float), np.array(self.weights, float)
        if grid.ndim != 1 or not (np.diff(grid) > 0).all():
            raise ValueError("log_z2 must increase, and have one dimension.")
        if weights.shape != grid.shape or not (weights > 0).all():
            raise ValueError("weights must have a positive number for each log_z2.")
        object.__setattr__(self, "log_z2", grid)
        object.__setattr__(self, "weights", weights / weights.sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NonparametricPrior) and np.array_equal(
            [self.log_z2, self.weights], [other.log_z2, other.weights]
        )

    def __repr__(self) -> str:
        size = "" if self.log_z2 is None else f"<{len(self.log_z2)} multipliers>"
        return f"NonparametricPrior({size})"

    def nodes(self, d: int) -> Nodes:
        """Return the grid and its log-weights, which are the prior exactly.

        Parameters
        ----------
        d : int
            The number of columns.

        Returns
        -------
        log_z2 : ndarray of shape (n_nodes,)
            Increasing values of ``log z**2``.
        log_weights : ndarray of shape (n_nodes,)
            The logarithms of their probabilities, which sum to 1.
        """
        return self.log_z2, np.log(self.weights)

    def n_parameters(self, fitted: Self) -> float:
        """Count the effective degrees of freedom of learned weights.

        Parameters
        ----------
        fitted : Prior
            A fit of this specification.

        Returns
        -------
        float
            The effective degrees of freedom, or 0 if the weights were given.
        """
        return cast(LearnedPrior, fitted).dof if self.free_parameters() else 0

    def to_unconstrained(self, fitted: Self) -> Array:
        """Map learned weights to their logarithms, which optimizers work in.

        Parameters
        ----------
        fitted : Prior
            A fit of this specification, which has the weights.

        Returns
        -------
        ndarray of shape (n_multipliers,) or (0,)
            The log-weights, or nothing if the weights were given.
        """
        return np.log(fitted.weights) if self.free_parameters() else np.zeros(0)

    def unconstrained_bounds(self, fitted: Self) -> Array:
        """Let each log-weight move by 20 from its value in ``fitted``.

        That is enough to switch a grid point off, and keeps its weight above zero.

        Parameters
        ----------
        fitted : Prior
            The fit of this specification from which the optimizer starts.

        Returns
        -------
        ndarray of shape (2, n_coordinates)
            The lower and the upper bounds.
        """
        return self.to_unconstrained(fitted) + np.array([[-20], [20]])

    def from_unconstrained(self, fitted: Self, coordinates: Array) -> Self:
        """Build the prior whose weights are the softmax of the coordinates.

        Parameters
        ----------
        fitted : Prior
            A fit of this specification, which supplies the grid.
        coordinates : ndarray of shape (n_coordinates,)
            The log-weights, up to a constant.

        Returns
        -------
        NonparametricPrior
            ``fitted`` with the new weights, or this prior if its weights were given.
        """
        is_learned = bool(self.free_parameters())
        return replace(fitted, weights=softmax(coordinates)) if is_learned else self


@dataclass(frozen=True, eq=False, repr=False)
class LearnedPrior(NonparametricPrior):
    """A fitted nonparametric prior, with its effective degrees of freedom ``dof``."""

    dof: float = 0.0
