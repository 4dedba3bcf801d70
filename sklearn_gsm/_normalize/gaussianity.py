"""A measure of how far rows are from a Gaussian, whatever their scale.

It uses the probability integral transform. If rows are Gaussian, then the normal CDF
of each standardized column is uniform on [0, 1], and so is the chi-square CDF of the
squared Mahalanobis radius. Each of these is compared with the uniform distribution.
"""

import numpy as np
from scipy.special import gammainc, ndtr, xlogy

from .._gsm.fit.rows import TrainingRows
from .._gsm.fit.whitening import mean_and_root, split_whitening
from .._gsm.model.mixture import squared_norms
from .._utils.types import Array

# More bins show finer misfit, but sampling noise adds about n_bins / (2 n_rows) nats.
_N_BINS = 32
# The rows may have been float32, so an axis with less relative spread is constant.
_ERRORS = np.array(1e-6)


def divergence_from_gaussian(X: Array, weights: Array) -> float:
    """Compare rows with the zero-mean Gaussian that has their second moment, in nats.

    The result is the mean relative entropy of the columns, plus that of the Mahalanobis
    radius, each over bins that are equally likely under the Gaussian. Rows and columns
    that are entirely zero are left out.
    """
    weights = weights * X.any(axis=1)
    if not weights.any():
        return 0.0
    proportions = weights / weights.sum()
    scale = np.sqrt(np.einsum("i,ij,ij->j", proportions, X, X))
    columns = X.T[scale > 0] / scale[scale > 0, None]  # shape (n_columns, n_rows)
    rows = TrainingRows(columns.T, proportions)
    mean, root = mean_and_root(rows, lambda block, weights: (block.T, weights))
    whitening, _ = split_whitening(np.vstack([root, mean]), np.ones(1), _ERRORS)
    chi2_cdf = gammainc(len(whitening) / 2, squared_norms(whitening @ columns) / 2)
    marginals = [_divergence_from_uniform(ndtr(x), proportions) for x in columns]
    return float(np.mean(marginals) + _divergence_from_uniform(chi2_cdf, proportions))


def _divergence_from_uniform(values: Array, proportions: Array) -> float:
    """Return ``sum(p log(p n_bins))`` for the histogram ``p`` of values in [0, 1]."""
    bins = np.minimum(values * _N_BINS, _N_BINS - 1).astype(int)
    p = np.bincount(bins, weights=proportions)
    return xlogy(p, p * _N_BINS).sum()
