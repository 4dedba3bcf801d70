"""The fit to a histogram in Figure 1 of Wainwright and Simoncelli (1999)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.utils import column_or_1d

from .._stats.columns import describe_columns
from .._utils.types import Array
from .._utils.validation import check_count, check_unmasked
from .density import GSMDensity
from .frozen import FrozenGSMDensity
from .priors import PriorLike, as_prior

# The gradient comes from finite differences, which suit only a few parameters.
_MAX_PRIOR_PARAMETERS = 4


def fit_histogram(
    x: ArrayLike, prior: PriorLike = "gamma", bins: int = 256
) -> FrozenGSMDensity:
    """Fit a zero-mean GSM to one column by the relative entropy of its histogram.

    This is how Wainwright and Simoncelli (1999) fit their Figure 1. It gives the least
    ΔH/H that the prior allows. Maximum likelihood gives another answer, because it also
    depends on how the values are spread within the central bin.

    Parameters
    ----------
    x : array-like of shape (n_samples,) or (n_samples, 1)
        The values.
    prior : str or Prior, default="gamma"
        A parametric prior, as in :class:`GSMDensity`.
    bins : int, default=256
        The number of equal bins from the least value to the greatest. For rounded
        values there may be fewer, so that each bin covers a whole number of steps.

    Returns
    -------
    sklearn.frozen.FrozenEstimator
        The fitted model, as :meth:`GSMDensity.from_parameters` returns it.

    See Also
    --------
    GSMDensity : Fits the same models by maximum likelihood.
    sklearn_gsm.metrics.histogram_divergence : Computes ΔH/H.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import fit_histogram
    >>> x = np.random.default_rng(0).laplace(size=100_000)
    >>> round(fit_histogram(x).prior_.shape, 1)
    1.0
    """
    check_count(bins, "bins", 2)
    check_unmasked(x, "x")
    values, family = column_or_1d(x, dtype=np.float64), as_prior(prior).in_dimension(1)
    start = GSMDensity(family, assume_centered=True).fit(values[:, None])
    # The parameters are the log of a factor on the scatter, and then the prior's own.
    initial = np.r_[0, family.to_unconstrained(start.prior_)]
    if len(initial) > 1 + _MAX_PRIOR_PARAMETERS:
        raise ValueError("fit_histogram needs a parametric prior, such as 'gamma'.")
    counts, edges = np.histogram(values, _bin_edges(values, bins))
    signs = np.where(edges > 0, 1, -1)

    def model_at(theta: Array) -> FrozenGSMDensity:
        bounded = np.clip(theta[1:], *family.unconstrained_bounds(start.prior_))
        fitted = family.from_unconstrained(start.prior_, bounded)
        return GSMDensity.from_parameters(0, start.scatter_ * np.exp(theta[0]), fitted)

    def cross_entropy(theta: Array) -> float:
        # By symmetry, both tails come from the survival function, at full precision.
        tails = model_at(theta).sf(np.abs(edges)[:, None])[:, 0]
        masses = np.diff(signs) / 2 - np.diff(signs * tails)
        return -counts @ np.log(np.maximum(masses, 1e-300)) / len(values)

    options = {"gtol": 1e-5, "eps": 1e-5}
    return model_at(minimize(cross_entropy, initial, method="BFGS", options=options).x)


def _bin_edges(values: Array, bins: int) -> Array:
    """Return equal bins, which are aligned with the rounding if that is coarse.

    Otherwise some bins would hold one more of the possible values than others do. That
    is negligible if a bin covers more than 20 steps.
    """
    [column] = describe_columns(values[:, None], np.ones(len(values)))
    step, low, span = column.step, values.min(), np.ptp(values)
    if step * bins < span / 20 or not step:
        return np.histogram_bin_edges(values, bins)
    width = step * np.ceil((span / step + 1) / bins)
    return low - step / 2 + width * np.arange(span // width + 3)
