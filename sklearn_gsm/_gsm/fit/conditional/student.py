"""The conditional log-likelihood of a mixture of Students, and its gradient.

This is the closed form of what ``optimization`` gets from two E-steps. It treats all
components at once in single precision, so it is quick even on a few hundred rows.

Let a component standardize a row to a context of ``c`` values with the squared radius
``r2``, and a residual ``e``. With ``s = df + r2`` and ``n = df + c``, it is a mixture
of experts (Jacobs et al., 1991)::

    gate    proportional to  weight * determinant * s**(-n / 2),
    expert  e * sqrt(n / s)  is Student with n degrees of freedom.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from ...._stats.logspace import normalize_log_joint
from ...._utils.types import Array

# A narrower bin is widened to this, and its mass scaled back. The density is then still
# nearly constant within it, and the difference of two tails keeps four digits.
_LEAST_HALF_WIDTH = 1e-3
# Exponents stay above minus this, since float32 is slow or overflows from about 87 on.
_MAX_EXPONENT = 40.0


class Students(NamedTuple):
    """The parameters of all components, or a gradient with respect to them.

    ``affine`` has shape (n_components, d, d + 1), and is lower triangular but for its
    last column. Its gradient is the relative one: that with respect to ``[A, b]``,
    if the standardized rows ``y`` became ``A y + b``.
    """

    affine: Array
    log_weights: Array
    log_df: Array


class _Experts(NamedTuple):
    """Log-likelihoods of shape (n_components, n_rows), and their derivatives."""

    log_likelihood: Array
    by_residual: Array
    by_log_s: Array
    by_log_jacobian: Array
    by_n: Array


def student_gradient(
    students: Students, X: Array, rounding_variance: float, bin_width: float | None
) -> tuple[float, Students]:
    """Return the mean conditional log-likelihood of some rows, and its gradient.

    ``X`` is in working coordinates, with a column of ones appended, and sets the
    precision. If there is a ``bin_width`` along the last axis, a row's likelihood is
    the mass of its bin. Otherwise it is a density, with the ``rounding_variance``.
    """
    affine, log_weights, log_df = students
    d, df = affine.shape[1], np.exp(log_df)
    n, diagonal = df + d - 1, np.einsum("kii->ki", affine[:, :, :d])

    def column(values: Array) -> Array:
        return values.astype(X.dtype)[:, None]

    Y = (affine.reshape(-1, d + 1).astype(X.dtype) @ X.T).reshape(len(df), d, -1)
    s = np.einsum("kij,kij->kj", Y[:, :-1], Y[:, :-1]) + column(df)
    log_s = np.log(s)
    constants = log_weights + np.log(diagonal[:, :-1]).sum(axis=1)
    constants += gammaln(n / 2) - gammaln(df / 2) + df / 2 * log_df
    log_gates = column(constants) - column(n / 2) * log_s
    arguments = Y[:, -1], s, column(n), column(diagonal[:, -1])
    if bin_width is None:
        experts = _densities(*arguments, float(rounding_variance))
    else:
        experts = _masses(*arguments, float(bin_width))
    log_joint, posterior = normalize_log_joint(log_gates + experts.log_likelihood)
    log_context, gates = normalize_log_joint(log_gates)

    by_log_gate = posterior - gates
    by_s = (posterior * experts.by_log_s - by_log_gate * column(n / 2)) / s
    Y *= 2 * by_s[:, None]
    Y[:, -1] = posterior * experts.by_residual
    sums = (Y.reshape(-1, len(X)) @ X).reshape(affine.shape)
    by_affine = np.concatenate([sums @ affine.swapaxes(1, 2), sums[..., -1:]], axis=2)
    by_log_weight, axes = by_log_gate.sum(axis=1), np.arange(d - 1)
    by_affine[:, axes, axes] += by_log_weight[:, None]
    by_affine[:, -1, d - 1] += (posterior * experts.by_log_jacobian).sum(axis=1)
    by_df = by_log_weight * (digamma(n / 2) - digamma(df / 2) + 1 + log_df) / 2
    by_df += (by_s + posterior * experts.by_n - by_log_gate * log_s / 2).sum(axis=1)
    gradient = (total / len(X) for total in (by_affine, by_log_weight, df * by_df))
    return float(np.mean(log_joint - log_context)), Students(*gradient)


def _densities(
    e: Array, s: Array, n: Array, jacobian: Array, rounding_variance: float
) -> _Experts:
    """Evaluate each expert's density along the last axis."""
    rounding = rounding_variance * jacobian**2
    ratio = (e * e + rounding) / s
    log_base, weight = np.log1p(ratio), (n + 1) / (1 + ratio)
    constant = np.log(jacobian) - betaln(n / 2, 0.5)
    return _Experts(
        log_likelihood=constant - np.log(s) / 2 - (n + 1) / 2 * log_base,
        by_residual=-weight * e / s,
        by_log_s=(weight * ratio - 1) / 2,
        by_log_jacobian=1 - weight * rounding / s,
        by_n=(digamma((n + 1) / 2) - digamma(n / 2) - log_base) / 2,
    )


def _masses(e: Array, s: Array, n: Array, jacobian: Array, width: float) -> _Experts:
    """Approximate each expert's mass in the bin around the residual, to about 1%.

    SciPy's Student CDF would take ten times as long as the rest of the fit. An edge at
    ``u = e / sqrt(s)`` has the normal deviate ``z**2 = (n - 1/2) log(1 + u**2)``
    (Wallace, 1959), and the normal tail is the density times Mills' ratio. The bin is
    mirrored to the positive side, and everything is relative to the normal density at
    its near edge, so that nothing underflows. Scores don't use this approximation.
    """
    inverse_root = 1 / np.sqrt(s)
    center, true_half = np.abs(e) * inverse_root, width / 2 * jacobian * inverse_root
    half = np.maximum(true_half, _LEAST_HALF_WIDTH * (1 + center))
    u = np.array([center - half, center + half])
    u2 = u * u + 1e-12  # This avoids 0 / 0 in the slope of z.
    z2 = (n - 0.5) * np.log1p(u2)
    z, holds_peak = np.sqrt(z2), u[0] < 0
    # Börjesson and Sundberg (1979), with the last constant set to be exact at zero.
    mills = 1 / (0.661 * z + 0.339 * np.sqrt(z2 + 5.5397))
    capped = np.minimum(z2[0] / 2, _MAX_EXPONENT)
    far = np.exp(np.maximum((z2[0] - z2[1]) / 2, -_MAX_EXPONENT))
    whole = (2 * np.pi) ** 0.5 * np.exp(capped)
    mass = np.where(holds_peak, whole - mills[0], mills[0]) - far * mills[1]
    log_mass = np.log(mass * (true_half / half) / (2 * np.pi) ** 0.5)
    log_mass -= np.where(holds_peak, capped, z2[0] / 2)

    by_z = np.array([1 / mass, far / mass])
    by_u = by_z * (n - 0.5) * np.sqrt(u2) / ((1 + u2) * z)
    return _Experts(
        log_likelihood=log_mass,
        by_residual=(by_u[1] - by_u[0]) * np.copysign(inverse_root, e),
        by_log_s=(by_u[0] * u[0] - by_u[1] * u[1]) / 2,
        by_log_jacobian=(by_u[0] + by_u[1]) * half,
        by_n=(by_z[1] * z[1] - by_z[0] * np.copysign(z[0], u[0])) / (2 * n - 1),
    )
