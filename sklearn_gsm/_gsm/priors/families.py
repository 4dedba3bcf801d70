"""The parametric priors, among them Table 1 of Wainwright and Simoncelli (1999).

====  =====================  ===========================  ===========================
Row   Distribution of a row  Class                        Formula in the table
====  =====================  ===========================  ===========================
1     Symmetrized gamma      ``GammaPrior``               ``characteristic_function``
2     Student                ``StudentPrior``             ``radial``
3     Alpha-stable           ``StablePrior``              ``characteristic_function``
4     Generalized Laplacian  ``GeneralizedLaplacePrior``  ``radial``
====  =====================  ===========================  ===========================

The table is for one column, and has a scale ``lambda`` and a tail parameter. Here the
rows have any number of columns, the scatter ``Q`` carries the scale, and a class keeps
only the tail parameter. ``GaussianPrior`` and ``LogNormalPrior`` aren't in the table.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import betaln, gammaln, log_softmax

from ..._stats.logspace import shifted_exp, softplus
from ..._utils.types import Array
from ..._utils.validation import check_count, check_positive
from ..quadrature import (
    RadialDensity,
    in_chunks,
    integrate_peaks,
    log_gaussian,
    nodes_at_peaks,
)
from .base import MaybeNone, Nodes, Prior
from .positive_stable import positive_stable_nodes


@dataclass(frozen=True)
class _Family(Prior):
    """A prior whose first field is its tail parameter, from zero up to ``ceiling``."""

    def __post_init__(self) -> None:
        name = fields(self)[0].name
        value = getattr(self, name)
        check_positive(value, name)
        if value is not None and value > self.ceiling:
            raise ValueError(f"{name} must be at most {self.ceiling}; got {value}.")


@dataclass(frozen=True)
class GaussianPrior(Prior):
    """The prior ``z = 1``, which gives the Gaussian itself, as a baseline.

    See Also
    --------
    StudentPrior : Power-law tails, which approach the Gaussian's as ``df`` grows.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from sklearn_gsm import GaussianPrior, GSMDensity
    >>> model = GSMDensity.from_parameters(0, 1, GaussianPrior())
    >>> model.cdf([[1.96]]).round(3)
    array([[0.975]])
    """

    def nodes(self, d: int) -> Nodes:
        """Return the single node ``log z**2 = 0``.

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
        return np.zeros(1), np.zeros(1)

    def radial(self, log_r2: Array, d: int) -> RadialDensity:
        """Compute the Gaussian density. Every row's EM weight is 1.

        Parameters
        ----------
        log_r2 : ndarray of shape (n_radii,)
            The logarithms of the squared Mahalanobis radii.
        d : int
            The number of columns.

        Returns
        -------
        RadialDensity
            ``log p(y)`` for an identity scatter and ``log E[z**-2 | y]``, each of shape
            (n_radii,).
        """
        return RadialDensity(log_gaussian(log_r2, 0.0, d), np.zeros_like(log_r2))


@dataclass(frozen=True)
class GammaPrior(_Family):
    """A gamma ``z**2``, which gives the symmetrized gamma distribution.

    This is row 1 of Table 1 in Wainwright and Simoncelli (1999), also known as the
    variance-gamma distribution. Unlike theirs, ``z**2`` is scaled to have mean 1, so
    the scatter is the covariance. The tails are exponential, and the density is
    infinite at the location if ``shape <= n_features / 2``.

    Parameters
    ----------
    shape : float, default=None
        The shape of the gamma distribution, which is the paper's index gamma. In one
        column, 1 gives the Laplace distribution. Learned if None.

    See Also
    --------
    GeneralizedLaplacePrior : Another family that contains the Laplace distribution.
    fit_histogram : Fit this prior to a histogram, as the paper does.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    D. B. Madan and E. Seneta, "The variance gamma (V.G.) model for share market
    returns", Journal of Business 63, 1990.

    Examples
    --------
    >>> from scipy.stats import laplace
    >>> from sklearn_gsm import GammaPrior, GSMDensity
    >>> X = laplace.rvs(size=(50_000, 1), random_state=0)
    >>> round(GSMDensity(GammaPrior()).fit(X).prior_.shape, 1)
    1.0
    """

    shape: float | MaybeNone = None

    def log_pdf(self, log_z2: Array) -> Array:
        """Compute the log-density of ``log z**2`` for a gamma ``z**2``.

        With ``k = shape``, it is ``k log k - log Gamma(k) + k (log z**2 - z**2)``.

        Parameters
        ----------
        log_z2 : ndarray of any shape
            Values of ``log z**2``.

        Returns
        -------
        ndarray of the same shape
            The normalized log-density.
        """
        k = self.shape
        z2 = np.exp(np.minimum(log_z2, 600))  # The cap keeps k * z2 finite.
        return k * np.log(k) - k - gammaln(k) + k * (log_z2 + 1 - z2)

    def radial(self, log_r2: Array, d: int) -> RadialDensity:
        """Compute the density and the EM weight, by quadrature around each posterior.

        Parameters
        ----------
        log_r2 : ndarray of shape (n_radii,)
            The logarithms of the squared Mahalanobis radii.
        d : int
            The number of columns.

        Returns
        -------
        RadialDensity
            ``log p(y)`` for an identity scatter and ``log E[z**-2 | y]``, each of shape
            (n_radii,).
        """
        return integrate_peaks(log_r2, self.log_pdf, d)

    def characteristic_function(self, t2: Array) -> Array:
        """Compute the characteristic function ``(1 + t2 / (2 shape))**-shape``.

        This is the formula in row 1 of Table 1, for a ``z**2`` of mean 1.

        Parameters
        ----------
        t2 : ndarray of shape (n_frequencies,)
            ``t' Q t`` for each frequency vector ``t``, where ``Q`` is the scatter.

        Returns
        -------
        ndarray of shape (n_frequencies,)
            The characteristic function, which is real.
        """
        return np.exp(-self.shape * np.log1p(t2 / (2 * self.shape)))

    def sample(self, n: int, d: int, rng: np.random.RandomState) -> Array:
        """Draw multipliers, as the square roots of gamma variables.

        Parameters
        ----------
        n : int
            The number of draws.
        d : int
            Ignored.
        rng : RandomState
            The source of randomness.

        Returns
        -------
        ndarray of shape (n,)
            The multipliers.
        """
        return np.sqrt(rng.gamma(self.shape, 1 / self.shape, n))


@dataclass(frozen=True)
class StudentPrior(_Family):
    """A gamma ``z**-2``, which gives the multivariate Student distribution.

    This is row 2 of Table 1 in Wainwright and Simoncelli (1999). ``z**-2`` has shape
    ``df / 2`` and mean 1, so the scatter is the ``shape`` matrix of SciPy's
    ``multivariate_t``. The tails follow a power law.

    Parameters
    ----------
    df : float, default=None
        The degrees of freedom; 1 gives the Cauchy distribution. Learned if None.

    See Also
    --------
    StablePrior : Another family with power-law tails.
    LogNormalPrior : Lighter tails, with every moment finite.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    K. L. Lange, R. J. A. Little and J. M. G. Taylor, "Robust statistical modeling using
    the t distribution", Journal of the American Statistical Association 84, 1989.

    Examples
    --------
    >>> from scipy.stats import multivariate_t
    >>> from sklearn_gsm import GSMDensity, StudentPrior
    >>> X = multivariate_t([0, 0], df=4).rvs(10_000, random_state=0)
    >>> round(GSMDensity(StudentPrior()).fit(X).prior_.df)
    4
    >>> GSMDensity(StudentPrior(df=10)).fit(X).prior_
    StudentPrior(df=10)
    """

    df: float | MaybeNone = None

    def log_pdf(self, log_z2: Array) -> Array:
        """Compute the log-density of ``log z**2``, the mirror image of a gamma prior's.

        Parameters
        ----------
        log_z2 : ndarray of any shape
            Values of ``log z**2``.

        Returns
        -------
        ndarray of the same shape
            The normalized log-density.
        """
        return GammaPrior(self.df / 2).log_pdf(-log_z2)

    def radial(self, log_r2: Array, d: int) -> RadialDensity:
        """Compute the Student density and its EM weight, in closed form.

        With ``power = (df + d) / 2``, the density in row 2 of Table 1 becomes ::

            Gamma(power) / Gamma(df / 2) * (pi df)**(-d / 2) * (1 + r2 / df)**-power,

        and ``E[z**-2 | y] = (df + d) / (df + r2)``. The ratio of gamma functions is
        taken from a beta function, which stays accurate for a very large ``df``.

        Parameters
        ----------
        log_r2 : ndarray of shape (n_radii,)
            The logarithms of the squared Mahalanobis radii.
        d : int
            The number of columns.

        Returns
        -------
        RadialDensity
            ``log p(y)`` for an identity scatter and ``log E[z**-2 | y]``, each of shape
            (n_radii,).
        """
        df, power = self.df, (self.df + d) / 2
        log_ratio = gammaln(d / 2 + 1) - betaln(df / 2, d / 2 + 1) - np.log(power)
        log_base = softplus(log_r2 - np.log(df))
        log_density = log_ratio - d / 2 * np.log(np.pi * df) - power * log_base
        return RadialDensity(log_density, np.log1p(d / df) - log_base)


@dataclass(frozen=True)
class LogNormalPrior(_Family):
    """A normal ``log z``, which gives tails between the gamma's and the Student's.

    ``log z`` has mean 0, so the median multiplier is 1.

    Parameters
    ----------
    sigma : float, default=None
        The standard deviation of ``log z``. Learned if None.

    See Also
    --------
    GammaPrior : Lighter, exponential tails.
    StudentPrior : Heavier, power-law tails.

    References
    ----------
    P. K. Clark, "A subordinated stochastic process model with finite variance for
    speculative prices", Econometrica 41, 1973.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import GSMDensity, LogNormalPrior
    >>> rng = np.random.RandomState(0)
    >>> X = rng.lognormal(0, 0.5, (5000, 1)) * rng.normal(size=(5000, 3))
    >>> round(GSMDensity(LogNormalPrior()).fit(X).prior_.sigma, 1)
    0.5
    """

    sigma: float | MaybeNone = None
    bounds = (2e-3, 10.0)

    def log_pdf(self, log_z2: Array) -> Array:
        """Compute the log-density of ``log z**2``, which is ``N(0, (2 sigma)**2)``.

        Parameters
        ----------
        log_z2 : ndarray of any shape
            Values of ``log z**2``.

        Returns
        -------
        ndarray of the same shape
            The normalized log-density.
        """
        deviation = 2 * self.sigma
        return -np.log(np.sqrt(2 * np.pi) * deviation) - (log_z2 / deviation) ** 2 / 2

    def radial(self, log_r2: Array, d: int) -> RadialDensity:
        """Compute the density and the EM weight, by quadrature around each posterior.

        Parameters
        ----------
        log_r2 : ndarray of shape (n_radii,)
            The logarithms of the squared Mahalanobis radii.
        d : int
            The number of columns.

        Returns
        -------
        RadialDensity
            ``log p(y)`` for an identity scatter and ``log E[z**-2 | y]``, each of shape
            (n_radii,).
        """
        return integrate_peaks(log_r2, self.log_pdf, d)


@dataclass(frozen=True)
class StablePrior(_Family):
    """A positive stable ``z**2``, which gives the elliptical alpha-stable distribution.

    This is row 3 of Table 1 in Wainwright and Simoncelli (1999). ``z**2`` has the index
    ``alpha / 2``. Its density has no closed form, and is computed from Kanter's (1975)
    representation. One column is SciPy's ``levy_stable(alpha, 0, scale=sqrt(Q / 2))``.

    Parameters
    ----------
    alpha : float, default=None
        The index, at most 2; 1 gives the Cauchy distribution, and 2 the Gaussian.
        Learned if None.

    See Also
    --------
    StudentPrior : Power-law tails with a density in closed form.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    M. Kanter, "Stable densities under change of scale and total variation
    inequalities", Annals of Probability 3, 1975.

    Examples
    --------
    The standard Cauchy distribution has its upper quartile at 1.

    >>> from sklearn_gsm import GSMDensity, StablePrior
    >>> model = GSMDensity.from_parameters(0, 2, StablePrior(alpha=1))
    >>> model.cdf([[1.0]]).round(3)
    array([[0.75]])
    """

    alpha: float | MaybeNone = None
    bounds = (0.1, 1.9999)
    ceiling = 2
    table_step = 1 / 128  # Near alpha = 2, the Gaussian core meets the tail abruptly.

    def nodes(self, d: int) -> Nodes:
        """Approximate a positive stable ``z**2`` of index ``alpha / 2`` on a grid.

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
        log_z2, log_weights = positive_stable_nodes(self.alpha / 2, d)
        return log_z2, log_softmax(log_weights)

    def characteristic_function(self, t2: Array) -> Array:
        """Compute the characteristic function ``exp(-(t2 / 2)**(alpha / 2))``.

        This is the formula in row 3 of Table 1. In one column it is
        ``exp(-|lambda t|**alpha)``, with ``Q = 2 lambda**2``.

        Parameters
        ----------
        t2 : ndarray of shape (n_frequencies,)
            ``t' Q t`` for each frequency vector ``t``, where ``Q`` is the scatter.

        Returns
        -------
        ndarray of shape (n_frequencies,)
            The characteristic function, which is real.
        """
        return np.exp(-((t2 / 2) ** (self.alpha / 2)))


@dataclass(frozen=True)
class GeneralizedLaplacePrior(_Family):
    """The prior that gives the generalized Laplacian, or exponential power, density.

    This is row 4 of Table 1 in Wainwright and Simoncelli (1999). In ``D`` dimensions
    the density is ``exp(-(D / p) (r2 / D)**(p / 2))`` up to a factor. That scaling
    keeps the radii near a Gaussian's for every ``p``. One column is SciPy's
    ``gennorm(p, scale=p**(1 / p) * sqrt(Q))``. Marginals are GSMs with this same prior,
    but they aren't generalized Laplacians.

    Parameters
    ----------
    exponent : float, default=None
        ``p``, at most 2; 1 gives the Laplace distribution, and 2 the Gaussian. Learned
        if None.
    n_features : int, default=None
        ``D``. If None, it is the number of columns of the rows.

    See Also
    --------
    GammaPrior : A similar family that does contain its own marginals.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    M. West, "On scale mixtures of normal distributions", Biometrika 74, 1987.

    Examples
    --------
    >>> from scipy.stats import gennorm
    >>> from sklearn_gsm import GeneralizedLaplacePrior, GSMDensity
    >>> X = gennorm(0.7).rvs((20_000, 1), random_state=0)
    >>> round(GSMDensity(GeneralizedLaplacePrior()).fit(X).prior_.exponent, 1)
    0.7
    """

    exponent: float | MaybeNone = None
    n_features: int | MaybeNone = None
    bounds = (1e-2, 1.9999)
    ceiling = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_features is not None:
            check_count(self.n_features, "n_features")

    def in_dimension(self, d: int) -> Self:
        """Set ``n_features`` to the number of columns, unless it was given.

        Parameters
        ----------
        d : int
            The number of columns.

        Returns
        -------
        GeneralizedLaplacePrior
            A copy in which ``n_features`` has a value.
        """
        return replace(self, n_features=self.n_features or d)

    def nodes(self, d: int) -> Nodes:
        """Approximate the prior by reweighting the nodes of a positive stable variable.

        The paper gives no form for this prior, but West (1987) does. Write the density
        as ``exp(-rate * r2**a)``, with ``a = p / 2``. That is the mean of
        ``exp(-rate**(1 / a) * r2 * S)`` over a positive stable ``S`` of index ``a``.
        So ``z**-2 = 2 rate**(1 / a) S``, and the weights gain a factor ``S**(-D / 2)``,
        which cancels the Gaussian's normalizing constant.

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
        a, D, log_rate = self._constants()
        log_s, log_weights = positive_stable_nodes(a, max(d, D))
        log_z2 = -log_s - np.log(2) - log_rate / a
        return log_z2[::-1], log_softmax(log_weights - D / 2 * log_s)[::-1]

    def radial(self, log_r2: Array, d: int) -> RadialDensity:
        """Compute the generalized Laplacian density and its EM weight.

        For ``d = D``, the density is ``exp(-(D / p) (r2 / D)**(p / 2))`` over its
        integral, and ``E[z**-2 | y] = (r2 / D)**(p / 2 - 1)``. In one column this is
        ``exp(-|y / lambda|**p)``, as in row 4 of Table 1. Any other ``d`` needs
        quadrature.

        Parameters
        ----------
        log_r2 : ndarray of shape (n_radii,)
            The logarithms of the squared Mahalanobis radii.
        d : int
            The number of columns.

        Returns
        -------
        RadialDensity
            ``log p(y)`` for an identity scatter and ``log E[z**-2 | y]``, each of shape
            (n_radii,).
        """
        a, D, log_rate = self._constants()
        if d > D:
            return super().radial(log_r2, d)
        if d < D:
            return in_chunks(lambda chunk: self._marginal(chunk, d), log_r2)
        log_integral = d / 2 * (np.log(np.pi) - log_rate / a) - np.log(a)
        log_integral += gammaln(d / 2 / a) - gammaln(d / 2)
        log_density = -log_integral - np.exp(log_rate + a * log_r2)
        return RadialDensity(log_density, (a - 1) * (log_r2 - np.log(d)))

    def _constants(self) -> tuple[float, int, float]:
        """Return ``a``, ``D`` and ``log rate`` of the density ``exp(-rate r2**a)``."""
        p, D = self.exponent, self.n_features
        return p / 2, D, float(np.log(D / p) - p / 2 * np.log(D))

    def _marginal(self, log_r2: Array, d: int) -> RadialDensity:
        """Integrate the other ``D - d`` columns out of the joint density ``p_D``.

        If ``exp(v)`` is their squared radius and ``m = (D - d) / 2``, then ::

            p_d(r2) = pi**m / Gamma(m) * integral of exp(m v) p_D(r2 + exp(v)) dv.

        The EM weight is the mean of the joint one under the same integrand. Both are
        computed as ratios to their joint values at ``r2``, which avoids cancellation at
        large radii. The search for the integrand's peak starts well below the smallest
        ``log r2``, and reaches higher for a smaller ``a``, whose tail is longer.
        """
        a, D, log_rate = self._constants()
        m = (D - d) / 2
        decay = np.exp(log_rate + a * log_r2)

        def log_integrand(indices: Array | slice, v: Array) -> Array:
            growth = np.expm1(a * np.logaddexp(0, v - log_r2[indices, None]))
            with np.errstate(over="ignore"):
                return m * v - decay[indices, None] * growth

        high = np.maximum(log_r2, 0) + 20 + 15 / np.sqrt(a)
        v, log_step = nodes_at_peaks(log_integrand, np.full_like(high, -140), high)
        log_largest, terms = shifted_exp(log_integrand(slice(None), v) + log_step)
        total = terms.sum(axis=1)
        weight_ratio = np.exp((a - 1) * np.logaddexp(0, v - log_r2[:, None]))
        joint = self.radial(log_r2, D)
        log_constant = m * np.log(np.pi) - gammaln(m)
        log_density = joint.log_density + log_constant + log_largest + np.log(total)
        mean_ratio = (terms * weight_ratio).sum(axis=1) / total
        return RadialDensity(log_density, joint.log_precision + np.log(mean_ratio))
