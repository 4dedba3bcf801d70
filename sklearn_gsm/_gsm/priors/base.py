"""The base class of priors, which derives everything from the density of ``log z**2``.

``Prior.nodes`` turns that density into a quadrature rule. The rule gives the density of
a row through ``gsm_integral``, and also samples and the characteristic function.

A field that can be learned is annotated as ``float | MaybeNone``, as in typeshed. It is
None until it is fitted, but a type checker lets code use it as the float that it is in
every fitted prior.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from scipy.stats.distributions import rv_frozen as FrozenDistribution

from ..._utils.types import Array
from ..quadrature import RadialDensity, integrate_nodes, node_step, to_log_r2

# The nodes cover the range of log r2, from -80 to 690, with a margin on each side.
LOG_Z2_MIN, LOG_Z2_MAX = -200.0, 750.0
MaybeNone = Any  # A free field's None. The module's docstring explains the type.
Nodes = tuple[Array, Array]  # Values of log z**2, and their log-weights.


class Prior:
    """The distribution of the multiplier ``z``. Subclass it to write your own.

    A subclass needs only :meth:`log_pdf`. If it is a dataclass, its fields that are
    None are *free*: they are learned by maximum likelihood, as positive numbers within
    ``bounds``. Fields that have a value are held fixed.

    Attributes
    ----------
    bounds : tuple of (float, float)
        The least and the greatest value that a free field can learn.
    ceiling : float
        The greatest value at which a field is meaningful, such as 2 for a stable index.
        It must exceed ``bounds``, and is infinite by default.
    table_step : float
        The step in ``log r2`` at which the log-density of a row is tabulated. It is
        meant to keep the error of cubic interpolation below 1e-6.

    See Also
    --------
    GSMDensity : The estimator that takes a prior.
    NonparametricPrior : The default prior, which assumes no parametric form.
    StudentPrior : A prior with one tail parameter.

    Notes
    -----
    A prior is never modified, so a fit involves two objects. The *specification* is the
    one that the user gave, such as ``StudentPrior(df=None)``. It says which fields are
    free. The *fitted* prior is a copy with a value in every field, such as
    ``StudentPrior(df=3.2)``. It no longer shows which of them were learned.

    ``log_pdf``, ``nodes``, ``radial``, ``characteristic_function`` and ``sample`` need
    the values, so they are called on the fitted prior. The methods that take an
    argument ``fitted`` need both objects. They are called on the specification, and
    read the values from ``fitted``.

    References
    ----------
    D. F. Andrews and C. L. Mallows, "Scale mixtures of normal distributions", Journal
    of the Royal Statistical Society B 36, 1974.

    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    An inverse Gaussian ``z**2`` gives the normal-inverse Gaussian distribution.

    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> from scipy.stats import norminvgauss
    >>> from sklearn_gsm import GSMDensity, Prior
    >>> @dataclass(frozen=True)
    ... class InverseGaussianPrior(Prior):
    ...     shape: float | None = None
    ...
    ...     def log_pdf(self, log_z2):
    ...         return -log_z2 / 2 - self.shape * np.cosh(log_z2)
    >>> X = norminvgauss(a=0.5, b=0).rvs((100_000, 1), random_state=0)
    >>> round(GSMDensity(InverseGaussianPrior()).fit(X).prior_.shape, 1)
    0.5
    """

    bounds: ClassVar[tuple[float, float]] = (1e-2, 1e5)
    ceiling: ClassVar[float] = np.inf
    table_step: ClassVar[float] = 1 / 32

    def log_pdf(self, log_z2: Array) -> Array:
        """Compute the log-density of ``log z**2``, up to a constant.

        Parameters
        ----------
        log_z2 : ndarray of any shape
            Values of ``log z**2``.

        Returns
        -------
        ndarray of the same shape
            The log-density. A value that isn't finite counts as zero density.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_pdf.")

    def nodes(self, d: int) -> Nodes:
        """Approximate the prior by a discrete distribution, for quadrature.

        By default this is the trapezoid rule for :meth:`log_pdf`. Its step is at most
        1/16, so as to resolve the prior as well as the Gaussian. A prior that is too
        narrow to cover 512 such steps gets a finer grid of 512 nodes.

        Parameters
        ----------
        d : int
            The number of columns. More columns need closer nodes.

        Returns
        -------
        log_z2 : ndarray of shape (n_nodes,)
            Increasing values of ``log z**2``.
        log_weights : ndarray of shape (n_nodes,)
            The logarithms of their probabilities, which sum to 1.
        """
        step = min(node_step(d), 1 / 16)
        log_z2, log_weights = self._discretize(np.arange(LOG_Z2_MIN, LOG_Z2_MAX, step))
        low, high = log_z2[0] - step, log_z2[-1] + step
        if high - low < 512 * step:
            return self._discretize(np.linspace(low, high, 512))
        return log_z2, log_weights

    def radial(self, log_r2: Array, d: int) -> RadialDensity:
        """Compute the density and the EM weight of rows at given radii.

        Parameters
        ----------
        log_r2 : ndarray of shape (n_radii,)
            The logarithms of the squared Mahalanobis radii.
        d : int
            The number of columns.

        Returns
        -------
        RadialDensity
            A named tuple of two arrays of shape (n_radii,). ``log_density`` is
            ``log p(y)`` for an identity scatter, and ``log_precision`` is
            ``log E[z**-2 | y]``.
        """
        return integrate_nodes(log_r2, *self.nodes(d), d)

    def characteristic_function(self, t2: Array) -> Array:
        """Compute ``E[exp(-t2 z**2 / 2)]``, the characteristic function of ``z U``.

        This is the integral for the density with ``d = 0``, ``r2 = t2`` and ``1 / z``
        in the place of ``z``, which is how it is evaluated by default.

        Parameters
        ----------
        t2 : ndarray of shape (n_frequencies,)
            ``t' Q t`` for each frequency vector ``t``, where ``Q`` is the scatter.

        Returns
        -------
        ndarray of shape (n_frequencies,)
            The characteristic function, which is real.
        """
        log_z2, log_weights = self.nodes(0)
        log_t2 = to_log_r2(t2.copy())
        radial = integrate_nodes(log_t2, -log_z2[::-1], log_weights[::-1], 0)
        return np.exp(radial.log_density)

    def sample(self, n: int, d: int, rng: np.random.RandomState) -> Array:
        """Draw multipliers, by default from the discrete distribution of ``nodes``.

        Parameters
        ----------
        n : int
            The number of draws.
        d : int
            The number of columns of the rows that they will multiply.
        rng : RandomState
            The source of randomness.

        Returns
        -------
        ndarray of shape (n,)
            The multipliers.
        """
        log_z2, log_weights = self.nodes(d)
        return np.exp(rng.choice(log_z2, n, p=np.exp(log_weights)) / 2)

    def in_dimension(self, d: int) -> Self:
        """Fill in any field that defaults to the number of columns.

        Estimators call this first, so that such a field isn't taken to be free.

        Parameters
        ----------
        d : int
            The number of columns.

        Returns
        -------
        Prior
            A copy with that field set, or this prior if it has no such field.
        """
        return self

    def free_parameters(self) -> list[str]:
        """List the fields that are to be learned.

        Returns
        -------
        list of str
            The names of the dataclass fields that are None.
        """
        if not is_dataclass(self):
            return []
        return [f.name for f in fields(self) if getattr(self, f.name) is None]

    def n_parameters(self, fitted: Self) -> float:
        """Count the parameters that were learned, for information criteria.

        Parameters
        ----------
        fitted : Prior
            A fit of this specification.

        Returns
        -------
        float
            The number of free fields, or the effective degrees of freedom of a
            nonparametric prior. The scale isn't counted, as it belongs to the scatter.
        """
        return len(self.free_parameters())

    def to_unconstrained(self, fitted: Self) -> Array:
        """Map the free fields' values to the coordinates that optimizers work in.

        By default a value ``v`` has the coordinate ``-log(1 / v - 1 / ceiling)``. That
        is ``log v`` if there is no ceiling, and otherwise a shifted logit.

        Parameters
        ----------
        fitted : Prior
            A fit of this specification, which has the values.

        Returns
        -------
        ndarray of shape (n_coordinates,)
            Real numbers. There are none if no field is free.
        """
        values = [getattr(fitted, name) for name in self.free_parameters()]
        return self._unconstrain(np.array(values, float))

    def unconstrained_bounds(self, fitted: Self) -> Array:
        """Give the range within which an optimizer may move each coordinate.

        Parameters
        ----------
        fitted : Prior
            The fit of this specification from which the optimizer starts.

        Returns
        -------
        ndarray of shape (2, n_coordinates)
            The lower and the upper bounds, in the terms of ``to_unconstrained``.
        """
        bounds = self._unconstrain(np.array(self.bounds))
        return np.outer(bounds, np.ones(len(self.free_parameters())))

    def from_unconstrained(self, fitted: Self, coordinates: Array) -> Self:
        """Build the prior at given coordinates, which inverts ``to_unconstrained``.

        Parameters
        ----------
        fitted : Prior
            A fit of this specification. It supplies anything that was learned but has
            no coordinate, such as the grid of a nonparametric prior.
        coordinates : ndarray of shape (n_coordinates,)
            The coordinates of the free fields.

        Returns
        -------
        Prior
            A prior with a value in every field.
        """
        return self._with_values(1 / (np.exp(-coordinates) + 1 / self.ceiling))

    def _unconstrain(self, values: Array) -> Array:
        return -np.log(1 / values - 1 / self.ceiling)

    def _with_values(self, values: Array) -> Self:
        """Return a copy with these values in the free fields, which a dataclass has."""
        changes = dict(zip(self.free_parameters(), values.tolist(), strict=True))
        return replace(self, **changes) if changes else self  # type: ignore[type-var]

    def _discretize(self, grid: Array, log_steps: Array | float = 0) -> Nodes:
        """Return the nodes of a grid of ``log z**2``, and their normalized log-weights.

        ``log_steps`` has the log-spacing of an uneven grid. The grid reaches beyond the
        range of float64, so ``log_pdf`` may overflow. Such nodes are dropped, as are
        those more than 3000 nats below the mode. That limit is generous because an
        outlier's posterior lies far in the prior's tail.
        """
        with np.errstate(all="ignore"):
            log_masses = np.asarray(self.log_pdf(grid), float) + log_steps
        is_finite = np.isfinite(log_masses)
        if not is_finite.any():
            raise ValueError(f"The prior {self!r} has zero density at every z > 0.")
        is_kept = is_finite & (log_masses > log_masses[is_finite].max() - 3000)
        return grid[is_kept], log_softmax(log_masses[is_kept])


@dataclass(frozen=True)
class DistributionPrior(Prior):
    """The prior under which ``z`` follows a continuous ``scipy.stats`` distribution.

    If its support ends at a positive, finite ``z``, the density may jump there, which
    would spoil the trapezoid rule. ``nodes`` then applies the rule in ``u``, where ::

        log z**2 = low + softplus(u - low) - softplus(u - high)

    and ``low`` and ``high`` are the ends of the support. The nodes crowd toward the
    ends, and their spacing, ``sigmoid(u - low) * sigmoid(high - u)`` up to a factor,
    takes the integrand smoothly to zero. At 20 beyond an end it is ``exp(-20)``.
    """

    distribution: FrozenDistribution

    def __post_init__(self) -> None:
        if self.distribution.cdf(0.0) > 0:
            raise ValueError("A distribution given as prior must be of positive z.")

    def log_pdf(self, log_z2: Array) -> Array:
        return self.distribution.logpdf(np.exp(log_z2 / 2)) + log_z2 / 2

    def nodes(self, d: int) -> Nodes:
        limits = np.exp(np.array([LOG_Z2_MIN, LOG_Z2_MAX]) / 2)
        support = np.clip(self.distribution.support(), *limits)
        if (support == limits).all():
            return super().nodes(d)
        low, high = 2 * np.log(support)
        u = np.arange(low - 20, high + 20, min(node_step(d), 1 / 16))
        grid = low + np.logaddexp(0, u - low) - np.logaddexp(0, u - high)
        return self._discretize(grid, log_expit(u - low) + log_expit(high - u))
