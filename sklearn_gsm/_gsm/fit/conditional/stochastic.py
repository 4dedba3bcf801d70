"""Stochastic gradient ascent on the conditional likelihood of a mixture of Students.

L-BFGS reads every row for each of its hundreds of steps. Adam (Kingma and Ba, 2015)
takes a step for each small batch, and gets as far in ten passes. Its step size falls
linearly to zero, so the number of passes is fixed beforehand. So few passes also keep
the fit from following the noise, as a ridge penalty would.

Each step multiplies a component's affine map by one near the identity (the relative
gradient of Cardoso and Laheld, 1996). One step size thus suits components of any scale.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, sqrt

import numpy as np
from scipy.special import softmax

from ...._utils.adam import Adam, draw_batches
from ...._utils.parallel import progress
from ...._utils.types import Array
from ...model.mixture import Mixture
from ...priors import Prior, StudentPrior
from ..em import FitState
from ..rows import TrainingRows
from ..settings import EMSettings, Settings
from .student import Students, student_gradient

# With fewer rows, L-BFGS is about as quick, and finds the optimum more precisely.
_MIN_ROWS = 2**13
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


def suits_stochastic_fit(rows: TrainingRows, settings: Settings) -> bool:
    """Tell whether this fit applies, and is quicker or the only one that knows bins."""
    if type(settings.prior) is not StudentPrior or rows.incomplete is not None:
        return False
    is_large = settings.n_components > 1 and rows.total_weight >= _MIN_ROWS
    return is_large or settings.bin_width is not None


def fit_stochastically(
    rows: TrainingRows,
    start: Mixture | None,
    settings: Settings,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Continue from ``start``, or else keep the best of ``n_init`` random starts."""
    X, weights = _in_single_precision(rows)
    d, rounding_variance = X.shape[1] - 1, em.rounding[-1, -1]
    bin_width = settings.bin_width
    if bin_width and rows.whitening:
        bin_width *= rows.whitening.matrix[-1, 0]
    if start is None:
        n_starts = settings.n_init if settings.n_components > 1 else 1
        n = settings.n_components
        starts = [_random_start(n, d, em, rng) for _ in range(n_starts)]
    else:
        starts = [_from_mixture(start, em)]
    gradient = partial(
        student_gradient, rounding_variance=rounding_variance, bin_width=bin_width
    )
    step_size = _STEP_FROM_RANDOM if start is None else _STEP_FROM_JOINT
    runs = (
        _ascend(gradient, first, step_size, X, weights, em, rng) for first in starts
    )
    return max(runs, key=lambda state: state.objective)


def _ascend(
    gradient: Callable[[Students, Array], tuple[float, Students]],
    students: Students,
    step_size: float,
    X: Array,
    weights: Array,
    em: EMSettings,
    rng: np.random.Generator,
) -> FitState:
    """Make ``0.1 / sqrt(tol)`` passes, which is 10 at a mixture's default.

    A pass may be cut short. A fit of ``p`` parameters to ``n`` rows loses ``p / 2n``
    nats per row to sampling error, so ``p / tol`` rows in all are enough.
    """
    tol = max(em.tol, 1e-12)
    planned = ceil(0.1 / sqrt(tol))
    n_passes, n_parameters = min(planned, em.max_iter), students.affine.size / 2
    n_rows = min(max(weights.sum(), len(X)), n_parameters / tol / planned)
    size = int(np.clip(n_rows // _STEPS_PER_PASS, _MIN_BATCH, _MAX_BATCH))
    n_batches = max(int(n_rows // size), _STEPS_PER_PASS // 2)
    adam = Adam(students, step_size, n_passes * n_batches)
    for _ in progress(range(n_passes), em.verbose):
        total = 0.0
        for batch in draw_batches(X, weights, n_batches, size, rng):
            mean, direction = gradient(students, batch)
            step = Students(*adam.step(direction))
            students, total = _move(students, step, em), total + mean
    mixture = _to_mixture(students, em)
    return FitState(mixture, total / n_batches, None, n_passes, planned == n_passes)


def _move(students: Students, step: Students, em: EMSettings) -> Students:
    """Replace the standardized rows ``y`` by ``A y + b``, with a triangular ``A``."""
    A = np.tril(step.affine[:, :, :-1])
    diagonal = np.einsum("kii->ki", A)
    np.exp(diagonal, out=diagonal)
    affine, log_df = A @ students.affine, students.log_df
    if em.learns_location:
        affine[:, :, -1] += step.affine[:, :, -1]
    if em.prior == StudentPrior():
        log_df = np.clip(log_df + step.log_df, *_LOG_DF_RANGE)
    return Students(affine, students.log_weights + step.log_weights, log_df)


def _in_single_precision(rows: TrainingRows) -> tuple[Array, Array]:
    """Return the rows in working coordinates, with a 1 appended, and their weights."""

    def convert(X: Array, weights: Array) -> list[tuple[Array, Array]]:
        out = np.ones((len(X), X.shape[1] + 1), np.float32)
        out[:, :-1] = np.clip(X, -_MAX_VALUE, _MAX_VALUE)
        return [(out, weights)]

    X, weights = map(np.concatenate, zip(*rows.sum(convert), strict=True))
    return X, weights


def _random_start(n: int, d: int, em: EMSettings, rng: np.random.Generator) -> Students:
    """Perturb the whitening, so that all components begin with about the same shape."""
    is_free = np.c_[np.tri(d, k=-1), np.full(d, em.learns_location)]
    noise = _INITIAL_NOISE / np.sqrt(d) * rng.standard_normal((n, d, d + 1))
    log_df = np.full(n, np.log(_df(em.prior, _INITIAL_DF)))
    return Students(np.eye(d, d + 1) + is_free * noise, np.zeros(n), log_df)


def _df(prior: Prior, default: float) -> float:
    """Return the prior's degrees of freedom if it fixes them, and else the default."""
    return getattr(prior, "df", None) or default


def _from_mixture(mixture: Mixture, em: EMSettings) -> Students:
    """Read a mixture as Students. Its marginal of all columns has triangular roots."""
    triangular = mixture.marginal(np.arange(mixture.n_features))
    df = [_df(em.prior, _df(prior, _INITIAL_DF)) for prior in mixture.priors]
    return Students(triangular.affine, np.log(mixture.weights), np.log(df))


def _to_mixture(students: Students, em: EMSettings) -> Mixture:
    matrices, shifts = students.affine[:, :, :-1], students.affine[:, :, -1:]
    locations = np.linalg.solve(matrices, -shifts)[:, :, 0]
    priors = [
        StudentPrior(_df(em.prior, df)) for df in np.exp(students.log_df).tolist()
    ]
    return Mixture(softmax(students.log_weights), locations, matrices, priors)
