"""Stochastic gradient ascent on the conditional likelihood of a mixture of Students.

L-BFGS reads every row for each of its hundreds of steps. Adam (Kingma and Ba, 2015)
takes a step for each small batch, and gets as far in ten passes. Its step size falls
linearly to zero, so the number of passes is fixed beforehand. So few passes also keep
the fit from following the noise, as a ridge penalty would.

Each step multiplies a component's affine map by one near the identity (the relative
gradient of Cardoso and Laheld, 1996). One step size thus suits components of any scale.

The gradient has a closed form, which is quick even on a few hundred rows. Let a
component standardize a row to a context of ``c`` values with the squared radius ``r2``,
and a residual ``e``. With ``s = df + r2`` and ``n = df + c``, the model is a mixture of
experts (Jacobs et al., 1991)::

    gate    proportional to  weight * determinant * s**(-n / 2),
    expert  e * sqrt(n / s)  is Student with n degrees of freedom.
"""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln, softmax

from ..._stats.logspace import normalize_log_joint
from ..._utils.adam import Adam, draw_batches
from ..._utils.parallel import progress, row_blocks
from ..._utils.types import Array
from ..model.mixture import Mixture
from ..priors import StudentPrior
from .em import EMSettings, FitState, with_exp_diagonal
from .preprocessing import Settings
from .rows import TrainingRows

# A batch is large enough to hide NumPy's overhead, and small enough for the cache.
# Within that range, it is chosen to give a pass this many steps. A pass over few rows
# repeats them, to have at least half as many.
_MIN_BATCH, _MAX_BATCH, _STEPS_PER_PASS = 64, 1024, 96
# The random start and its step size were chosen by held-out bits within Kodak's
# odd-numbered images. A step size is divided by the square root of the number of steps.
_INITIAL_DF, _INITIAL_NOISE, _STEP_FROM_RANDOM = 3.0, 0.1, 0.25
# A joint fit has farther to go. This step matched L-BFGS on tables with curved
# responses.
_STEP_FROM_JOINT = 0.4
# Beyond these degrees of freedom, a conditional distribution hardly changes.
_LOG_DF_RANGE = np.log([0.1, 1000])
_MAX_VALUE = 1e8  # The squares of standardized values must fit in float32.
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


def fit_stochastically(
    rows: TrainingRows,
    start: Mixture | None,
    settings: Settings,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Continue from ``start``, or else keep the best of ``n_init`` random starts.

    A random start perturbs the whitening, so all components begin with about one shape.
    """
    n, d, rows = settings.n_components, em.whitening.rank, rows.compact()
    X = np.ones((len(rows.X), d + 1), np.float32)
    for block in row_blocks(X):
        X[block, :-1] = em.whitening(rows.X[block]).clip(-_MAX_VALUE, _MAX_VALUE)
    data = TrainingRows(X, rows.weights)
    width = settings.bin_width and settings.bin_width * em.whitening.matrix[-1, 0]
    log_df = np.full(n, np.log(vars(settings.prior)["df"] or _INITIAL_DF))
    if start:
        log_df = log_df if start.df is None else np.log(start.df)
        first = Students(start.affine, np.log(start.weights), log_df)
        return _ascend(data, width, first, _STEP_FROM_JOINT, em, rng)
    is_free = np.c_[np.tri(d, k=-1), np.full(d, em.learns_location)]
    shape = settings.n_init if n > 1 else 1, n, d, d + 1
    noise = is_free * _INITIAL_NOISE / np.sqrt(d) * rng.standard_normal(shape)
    starts = (Students(A, np.zeros(n), log_df) for A in np.eye(d, d + 1) + noise)
    runs = (_ascend(data, width, s, _STEP_FROM_RANDOM, em, rng) for s in starts)
    return max(runs, key=lambda state: state.objective)


def _ascend(
    rows: TrainingRows,
    bin_width: float | None,
    students: Students,
    step_size: float,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Make ``0.1 / sqrt(tol)`` passes, which is 10 at a mixture's default.

    A pass may be cut short. A fit of ``p`` parameters to ``n`` rows loses ``p / 2n``
    nats per row to sampling error, so ``p / tol`` rows in all are enough.
    """
    tol, fixed_df = max(em.tol, 1e-12), vars(em.learner.specification)["df"]
    planned = ceil(0.1 / sqrt(tol))
    n_passes, n_parameters = min(planned, em.max_iter), students.affine.size / 2
    n_rows = min(max(rows.total_weight, len(rows.X)), n_parameters / tol / planned)
    size = int(np.clip(n_rows // _STEPS_PER_PASS, _MIN_BATCH, _MAX_BATCH))
    n_batches = max(int(n_rows // size), _STEPS_PER_PASS // 2)
    adam = Adam(students, step_size, n_passes * n_batches)
    rounding = em.rounding[-1, -1]
    for _ in progress(range(n_passes), em.verbose):
        total = 0.0
        for batch in draw_batches(rows.X, rows.weights, n_batches, size, rng):
            mean, gradient = student_gradient(students, batch, rounding, bin_width)
            step, total = Students(*adam.step(gradient)), total + mean
            # The standardized rows y become A y + b, with a triangular A.
            A = with_exp_diagonal(np.tril(step.affine[:, :, :-1]))
            affine = A @ students.affine
            affine[:, :, -1] += em.learns_location * step.affine[:, :, -1]
            log_df = students.log_df
            if not fixed_df:
                log_df = np.clip(log_df + step.log_df, *_LOG_DF_RANGE)
            students = Students(affine, students.log_weights + step.log_weights, log_df)
    matrices, shifts = students.affine[:, :, :-1], students.affine[:, :, -1:]
    locations = np.linalg.solve(matrices, -shifts)[:, :, 0]
    priors = [StudentPrior(fixed_df or df) for df in np.exp(students.log_df).tolist()]
    mixture = Mixture(softmax(students.log_weights), locations, matrices, priors)
    return FitState(mixture, total / n_batches, None, n_passes, planned == n_passes)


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
