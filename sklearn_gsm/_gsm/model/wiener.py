"""The posterior mean of a row that is seen through Gaussian noise.

Let ``y = x + n``, where the signal ``x`` comes from a mixture of GSMs and the noise is
``n ~ N(0, C)``. Given the component and the multiplier ``z``, the signal is Gaussian
with location ``mu`` and covariance ``z**2 Q``, so its mean is a Wiener filter::

    E[x | y, z] = y - C (z**2 Q + C)^-1 (y - mu)

The posterior mean ``E[x | y]`` averages these filters by the posterior probabilities of
the components and of a grid of multipliers. It is the Bayes least squares estimate of
Portilla, Strela, Wainwright and Simoncelli (2003). As in that paper, ``Q`` and ``C``
are diagonalized together once, after which the filter of every multiplier is diagonal.

Read ``NoisyMixture`` first. ``GSMDensity.posterior_mean`` and both methods of
``GSMDenoiser`` use it. Throughout, ``columns`` is a transposed block of rows, of shape
(n_features, n_rows).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ..._stats.logspace import normalize_log_joint
from ..._utils.types import Array
from .mixture import Mixture

# A block of this size stays in the cache, yet outweighs the cost of a call.
_BLOCK_BYTES = 2**20


class DiscreteGSM(NamedTuple):
    """A component whose multiplier takes values on a grid.

    ``log_z2`` and ``log_weights`` have shape (n_multipliers,). Each weight is the joint
    prior probability of this component and that multiplier.
    """

    location: Array
    scatter: Array
    log_z2: Array
    log_weights: Array


class DiagonalizedGSM(NamedTuple):
    """A component in coordinates where its scatter is diagonal and the noise is white.

    The matrix ``analysis`` maps a centred row to those coordinates, and ``synthesis``
    is its inverse. ``variances`` is the scatter's diagonal there.
    """

    gsm: DiscreteGSM
    analysis: Array
    synthesis: Array
    variances: Array


def diagonalize(gsm: DiscreteGSM, noise_covariance: Array) -> DiagonalizedGSM:
    """Diagonalize one component, as ``diagonalize_all`` does."""
    return diagonalize_all([gsm], noise_covariance)[0]


def diagonalize_all(
    gsms: Iterable[DiscreteGSM], noise_covariance: Array
) -> list[DiagonalizedGSM]:
    """Whiten the noise, and then rotate to the eigenvectors of each whitened scatter.

    The noise may be singular, so its eigenvalues are floored at 1e-12. They are those
    of its correlation matrix, so that the floor doesn't depend on the columns' units.
    """
    scale = np.sqrt(np.diag(noise_covariance))
    variances, axes = np.linalg.eigh(noise_covariance / np.outer(scale, scale))
    root = scale[:, None] * axes * np.sqrt(np.maximum(variances, 1e-12))
    whitening, components = np.linalg.inv(root), []
    for gsm in gsms:
        variances, axes = np.linalg.eigh(whitening @ gsm.scatter @ whitening.T)
        analysis, synthesis = axes.T @ whitening, root @ axes
        components.append(DiagonalizedGSM(gsm, analysis, synthesis, variances.clip(0)))
    return components


class _WienerFilters:
    """The Wiener filters of one component, one for each multiplier.

    Given ``z``, coordinate ``j`` of a noisy row has variance ``1 + z**2 variances[j]``,
    of which 1 is the noise's. ``precisions``, of shape (n_multipliers, n_features),
    holds the inverses. A coordinate times its precision is therefore its expected
    noise. ``offsets``, of shape (n_multipliers, 1), holds the terms of ``log p(z, y)``
    that don't depend on the row, less a constant that all components have in common.
    """

    def __init__(
        self, component: DiagonalizedGSM, gain: float, sigma: float, dtype: type
    ) -> None:
        gsm, analysis, synthesis, variances = component
        totals = 1 + np.outer(np.exp(gsm.log_z2), variances * (gain / sigma) ** 2)
        offsets = gsm.log_weights - np.log(totals).sum(axis=1) / 2
        self.offsets: Array = offsets[:, None].astype(dtype)
        self.precisions: Array = (1 / totals).astype(dtype)
        self.analysis: Array = (analysis / sigma).astype(dtype)
        self.synthesis: Array = (synthesis * sigma).astype(dtype)
        self.location: Array = gsm.location[:, None].astype(dtype)
        self.is_centered = not gsm.location.any()

    def expected_noise(self, columns: Array) -> tuple[Array, Array]:
        """Return ``E[n | y, component]`` shaped as ``columns``, and a log-density.

        That is each row's ``log p(component, y)``, up to the common constant.
        """
        centered = columns if self.is_centered else columns - self.location
        coordinates = self.analysis @ centered
        log_joint = (-0.5 * self.precisions) @ np.square(coordinates)
        log_joint += self.offsets
        log_density, of_multipliers = normalize_log_joint(log_joint)
        coordinates *= self.precisions.T @ of_multipliers
        return (coordinates.T @ self.synthesis.T).T, log_density


class NoisyMixture:
    """A mixture of GSMs whose rows are seen through Gaussian noise.

    The components must have been diagonalized with the same noise. ``gain`` multiplies
    the signal's spread about its location, and ``sigma`` multiplies the noise, so one
    diagonalization serves for every contrast and noise level. ``dtype`` is the
    precision of the arithmetic.
    """

    def __init__(
        self,
        components: Sequence[DiagonalizedGSM],
        gain: float = 1,
        sigma: float = 1,
        dtype: type = np.float64,
    ) -> None:
        self._filters = [_WienerFilters(c, gain, sigma, dtype) for c in components]
        row_bytes = max(max(f.precisions.shape) for f in self._filters)
        row_bytes *= np.dtype(dtype).itemsize
        self._block_size = max(_BLOCK_BYTES // row_bytes, 16)

    def posterior_mean(self, columns: Array) -> Array:
        """Return ``E[x | y]`` for noisy rows ``y``, in the shape of ``columns``."""
        means = columns.copy()
        for start in range(0, columns.shape[1], self._block_size):
            block = slice(start, start + self._block_size)
            means[:, block] -= self._expected_noise(columns[:, block])
        return means

    def expected_noise_among(self, columns: Array, candidates: Array) -> Array:
        """Return ``E[n | y]``, given that each row comes from one of a few components.

        ``candidates`` holds their indices, with shape (n_candidates, n_rows). The time
        grows with their number, and hardly with the size of the mixture.
        """
        rows = np.ascontiguousarray(columns.T)
        noise = np.empty((candidates.size, len(columns)), rows.dtype)
        log_joint = np.empty(candidates.size, rows.dtype)
        # Small integers are sorted in linear time.
        keys = candidates.astype(np.min_scalar_type(len(self._filters)))
        order = np.argsort(keys, axis=None, kind="stable")
        counts = np.bincount(candidates.ravel(), minlength=len(self._filters))
        by_component = np.split(order, np.cumsum(counts)[:-1])
        for filters, pairs in zip(self._filters, by_component, strict=True):
            if len(pairs):
                chosen = rows.take(pairs % len(rows), axis=0)
                expected, log_joint[pairs] = filters.expected_noise(chosen.T)
                noise[pairs] = expected.T
        _, responsibilities = normalize_log_joint(log_joint.reshape(candidates.shape))
        by_candidate = noise.reshape(*candidates.shape, -1)
        return np.einsum("cn,cnd->nd", responsibilities, by_candidate).T

    def _expected_noise(self, columns: Array) -> Array:
        """Return ``E[n | y]``, as a running mean of the components' estimates."""
        noise, log_total = self._filters[0].expected_noise(columns)
        for filters in self._filters[1:]:
            expected, log_joint = filters.expected_noise(columns)
            noise += expit(log_joint - log_total) * (expected - noise)
            log_total = np.logaddexp(log_total, log_joint)
        return noise


def with_noise(mixture: Mixture, noise_covariance: ArrayLike) -> NoisyMixture:
    """Return the model of a mixture's rows plus Gaussian noise of this covariance."""
    noise = _check_noise_covariance(noise_covariance, mixture.conditioner.scatters[0])
    return NoisyMixture(diagonalize_all(_discretize(mixture), noise))


def _discretize(mixture: Mixture) -> Iterator[DiscreteGSM]:
    """Yield each component on its prior's quadrature nodes, and then the spike.

    Nodes with ``z**2`` over ``exp(60)`` or a weight under ``exp(-200)`` are dropped,
    which saves time and avoids overflow. The spike is a GSM with one multiplier, 1.
    """
    spike = mixture.spike
    for k, scatter in enumerate(mixture.conditioner.scatters):
        log_z2, log_weights = mixture.priors[k].nodes(mixture.n_features)
        kept = (log_z2 < 60) & (log_weights > -200)
        log_proportion = np.log(mixture.weights[k] * (1 - spike.weight if spike else 1))
        log_z2, log_weights = log_z2[kept], log_weights[kept] + log_proportion
        yield DiscreteGSM(mixture.locations[k], scatter, log_z2, log_weights)
    if spike:
        scatter = np.diag(spike.width**2)
        yield DiscreteGSM(spike.location, scatter, np.zeros(1), np.log([spike.weight]))


def _check_noise_covariance(covariance: ArrayLike, scatter: Array) -> Array:
    """Validate the noise's covariance, and return it as a matrix.

    An eigenvalue may be negative by rounding, down to 1e-9 of the largest entry. A
    column without noise gets 1e-8 of its scatter, so that the noise can be whitened.
    """
    noise, d = np.array(covariance, float), len(scatter)
    if noise.shape in [(), (d,)]:
        noise = np.diag(np.broadcast_to(noise, d))
    is_matrix = noise.shape == (d, d) and np.isfinite(noise).all()
    is_symmetric = is_matrix and np.allclose(noise, noise.T, atol=0)
    if not is_symmetric or np.linalg.eigvalsh(noise)[0] < -1e-9 * noise.max():
        raise ValueError(
            f"noise_covariance must be a variance, {d} variances, or a symmetric, "
            f"positive semi-definite matrix of shape ({d}, {d})."
        )
    is_noiseless = np.diag(noise) == 0
    return noise + np.diag(1e-8 * is_noiseless * np.diag(scatter))
