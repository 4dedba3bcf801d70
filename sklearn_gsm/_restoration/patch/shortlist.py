"""A quick choice of the few components that may explain a noisy patch.

The exact likelihood of a component is a sum over its multipliers, and computing it for
every component would take most of the denoiser's time. So the components are ranked by
an approximate likelihood, and only the best few get the exact one.

Take a patch ``x`` of ``d`` cosine coefficients, in coordinates where the noise is
white. Its mean square gives an estimate ``v`` of its signal's variance. Let ``S`` be a
component's scatter, scaled to a mean variance of 1. If the patch is from that
component, it has about the covariance::

    C = v S + I.

Since ``v`` is only an estimate, the likelihood is Student's and not the Gaussian's,
with ``f`` degrees of freedom. Let ``w`` be the prior probability of this component with
a multiplier that gives about the variance ``v``. Minus twice the log-posterior is then,
up to a constant::

    (f + d) log(f + x' inv(C) x) + log det C - 2 log w.

Two things make this quick. ``v`` is rounded to one of a few values, so that every
``inv(C)`` is known in advance. And only the lowest frequencies keep their correlations
in ``S``, so that ``x' inv(C) x`` has a few hundred terms ``x[i] x[j]``. One matrix
product then sums those terms for all components, and for all patches of one ``v``.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from ..._gsm.model.wiener import DiscreteGSM
from ..._utils.types import Array

# This many coefficients keep their correlations. Time grows with its square, and 35
# gain only about 0.01 dB.
_N_CORRELATED = 21
_DEGREES_OF_FREEDOM = 10  # Anything from 5 to 20 does as well.
# A mean square is rounded to one of these. A factor of e is within its uncertainty.
_MEAN_SQUARES = np.exp(np.arange(-2.0, 14.0))
_BIN_EDGES = np.sqrt(_MEAN_SQUARES[:-1] * _MEAN_SQUARES[1:])
# These are the matching values of v. A strong patch is nearly all signal. Subtracting
# the noise's 1 would leave a weak one none, so the signal's share is a smooth curve,
# which is a half at this mean square.
_HALF_SIGNAL = 3
_VARIANCES = _MEAN_SQUARES * _MEAN_SQUARES / (_MEAN_SQUARES + _HALF_SIGNAL)


class Shortlist:
    """Ranks centred components, given the covariance of the noise up to a factor.

    Attributes
    ----------
    whitening : ndarray of shape (d, d)
        The map to coordinates where the noise is white. It is triangular, so the low
        frequencies stay first.
    coefficients : ndarray of shape (n_variances, n_components, n_terms)
        The coefficients of the ``_terms`` in ``x' inv(C) x``, for each value of ``v``.
    log_determinants : ndarray of shape (n_variances, n_components)
        The values of ``log det C``.
    log_signals, log_weights : ndarray of shape (n_components, n_multipliers)
        The log of the signal's variance at each multiplier, and of its probability.
    """

    def __init__(self, components: Sequence[DiscreteGSM], covariance: Array) -> None:
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        S = whitening @ np.array([c.scatter for c in components]) @ whitening.T
        mean_variances = np.maximum(np.einsum("cii->c", S) / len(covariance), 1e-30)
        S /= mean_variances[:, None, None]
        log_z2 = np.array([c.log_z2 for c in components])
        self.whitening = whitening.astype(np.float32)
        self.coefficients, self.log_determinants = _invert_covariances(S)
        self.log_signals = np.log(mean_variances)[:, None] + log_z2
        self.log_weights = np.array([c.log_weights for c in components])

    def best(self, patches: Array, gain: float, sigma: float, n_best: int) -> Array:
        """Return the indices of each patch's best components, as (n_best, n_patches).

        ``patches`` has the shape (d, n_patches). ``gain`` multiplies the components'
        signal, and ``sigma`` the noise. A component's cost is the module's formula,
        divided by ``f + d``.
        """
        x = (self.whitening / np.float32(sigma)) @ patches
        offsets = self._offsets(gain / sigma)
        bins = np.searchsorted(_BIN_EDGES, np.einsum("dn,dn->n", x, x) / len(x))
        costs = np.empty((len(bins), offsets.shape[1]), np.float32)
        for k in np.unique(bins):
            chosen = np.flatnonzero(bins == k)
            distances = _terms(x.take(chosen, axis=1)).T @ self.coefficients[k].T
            distances = np.abs(distances)  # Rounding could make one negative.
            costs[chosen] = np.log(_DEGREES_OF_FREEDOM + distances) + offsets[k]
        return _cheapest(costs, n_best)

    def _offsets(self, gain: float) -> Array:
        """Return ``(log det C - 2 log w) / (f + d)``, by variance and component.

        ``w`` is the sum of the multipliers' probabilities. Each is weighted by how near
        its signal's variance is to ``v``, by a Gaussian kernel of unit width in logs.
        """
        gaps = np.subtract.outer(np.log(_VARIANCES / gain**2), self.log_signals)
        log_w = logsumexp(self.log_weights - gaps**2 / 2, axis=-1)
        exponent = _DEGREES_OF_FREEDOM + len(self.whitening)
        return ((self.log_determinants - 2 * log_w) / exponent).astype(np.float32)


def _invert_covariances(S: Array) -> tuple[Array, Array]:
    """Return the coefficients of ``x' inv(C) x``, and ``log det C``, for every ``v``.

    ``C`` is taken to be a full block for the low frequencies, and diagonal for the high
    ones. That block has the eigenvectors of the same block of ``S``, whatever ``v`` is.
    """
    n = min(_N_CORRELATED, S.shape[1])
    eigenvalues, axes = np.linalg.eigh(S[:, :n, :n])
    low = 1 + np.multiply.outer(_VARIANCES, eigenvalues.clip(0))
    high = 1 + np.multiply.outer(_VARIANCES, np.einsum("cii->ci", S)[:, n:])
    precisions = (axes / low[..., None, :]) @ axes.mT
    i, j = np.triu_indices(n)
    of_pairs = precisions[..., i, j] * np.where(i == j, 1, 2)  # (j, i) is the same.
    coefficients = np.dstack([of_pairs, 1 / high]).astype(np.float32)
    return coefficients, np.log(low).sum(axis=-1) + np.log(high).sum(axis=-1)


def _cheapest(costs: Array, n: int) -> Array:
    """Return the columns of each row's ``n`` least costs, which are overwritten.

    For so few, taking the least again and again is quicker than a partition.
    """
    best = np.empty((min(n, costs.shape[1]), len(costs)), int)
    for choice in best:
        choice[:] = costs.argmin(axis=1)
        costs[np.arange(len(costs)), choice] = np.inf
    return best


def _terms(x: Array) -> Array:
    """Return the products of all pairs of low frequencies, and the others' squares."""
    i, j = np.triu_indices(min(_N_CORRELATED, len(x)))
    return np.concatenate([x[i] * x[j], x[_N_CORRELATED:] ** 2])
