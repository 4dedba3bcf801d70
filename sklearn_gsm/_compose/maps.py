"""The invertible map of a single fitted step, with its log-Jacobian.

A log-Jacobian is ``log |det J|``, where ``J`` is the Jacobian of the map at a row. If
the row has missing values, it is that of the observed ones.

No map raises an error for a value outside its domain, or its inverse for one outside
its range. The result isn't finite, and stays so through later maps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, Protocol, Self, TypeAlias

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils import get_tags

from .._utils.frames import Header
from .._utils.types import Array

Function: TypeAlias = Callable[[Array], Array]

SCALERS = (StandardScaler, RobustScaler, MaxAbsScaler, MinMaxScaler)
# Two results agree if they differ by this fraction. It is far above rounding error, and
# far below anything that a log-density would show.
_TOLERANCE = 1e-6
# The first step of a finite difference, over the size of the values. For a function
# that bends on that scale, it leaves a truncation error just under the tolerance.
_FIRST_STEP = 1e-3
# A power must leave at least this many floats within a column's range. With fewer, a
# density would be fitted to the rounding error.
_FEWEST_FLOATS = 100
# A step that is linear at this many rows, and far beyond them, is taken to be linear.
_N_TRIAL_ROWS = 1000
# Each entry has a function, its inverse, and the log of its derivative's magnitude.
_KNOWN_FUNCTIONS: dict[str, tuple[Function, Function, Function]] = {
    "log": (np.log, np.exp, lambda x: -np.log(x)),
    "log2": (np.log2, np.exp2, lambda x: -np.log(x * np.log(2))),
    "log10": (np.log10, special.exp10, lambda x: -np.log(x * np.log(10))),
    "log1p": (np.log1p, np.expm1, lambda x: -np.log1p(x)),
    "exp": (np.exp, np.log, lambda x: x),
    "expm1": (np.expm1, np.log1p, lambda x: x),
    "sqrt": (np.sqrt, np.square, lambda x: -np.log(4 * x) / 2),
    "cbrt": (np.cbrt, lambda y: y**3, lambda x: -np.log(3 * np.cbrt(x) ** 2)),
    "reciprocal": (np.reciprocal, np.reciprocal, lambda x: -2 * np.log(np.abs(x))),
    "arcsinh": (np.arcsinh, np.sinh, lambda x: -np.log(np.hypot(1, x))),
    "arctanh": (np.arctanh, np.tanh, lambda x: -np.log1p(x) - np.log1p(-x)),
    "logit": (special.logit, special.expit, lambda x: -np.log(x) - np.log1p(-x)),
}


class Map(Protocol):
    """An invertible map between arrays of the same shape, which it never overwrites."""

    def forward(self, X: Array) -> tuple[Array, Array]:
        """Return the image of each row, and the log-Jacobian at it."""

    def inverse(self, Y: Array) -> Array:
        """Return the rows whose images these are."""


def map_of(step: BaseEstimator, X: Array, header: Header) -> Map:
    """Describe a step that was fitted to the rows ``X``, or refuse it."""

    def transform(rows: Array) -> Array:
        return np.asarray(step.transform(header.attach(rows)), np.float64)

    if hasattr(step, "log_det_jacobian"):
        return OwnJacobian(step, header)
    if isinstance(step, SCALERS):
        return Scaling.through(_two_rows(X), transform(_two_rows(X)))
    if isinstance(step, PowerTransformer):
        return Power.of(step, X, transform)
    is_function = isinstance(step, FunctionTransformer)
    for name, (function, _, _) in _KNOWN_FUNCTIONS.items():
        if is_function and step.func is function and not step.kw_args:
            return KnownFunction(name)
    if linear := _linear_map(step, X, transform):
        return linear
    if not is_function:
        refuse(step, "it isn't linear, and has no log_det_jacobian")
    return UserFunction.of(step, X, header)


def takes_missing(step: BaseEstimator) -> bool:
    """Tell whether a step takes NaN, as any elementwise function does."""
    if isinstance(step, FunctionTransformer):
        return True
    return hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.allow_nan


def refuse(step: BaseEstimator, reason: str) -> NoReturn:
    """Raise the error for a step that can't be part of a density."""
    raise ValueError(f"The transformer {step!r} gives its input no density: {reason}.")


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map ``slopes * (x - origin) + image``, which treats each column alone."""

    slopes: Array
    origin: Array | float = 0.0
    image: Array | float = 0.0

    @classmethod
    def through(cls, X: Array, Y: Array) -> Self:
        """Return the scaling that takes the two rows ``X`` to the two rows ``Y``."""
        return cls((Y[1] - Y[0]) / (X[1] - X[0]), X[0], Y[0])

    def forward(self, X: Array) -> tuple[Array, Array]:
        Y = (X - self.origin) * self.slopes + self.image
        return Y, _sum_observed(np.log(np.abs(self.slopes)), X)

    def inverse(self, Y: Array) -> Array:
        return (Y - self.image) / self.slopes + self.origin


@dataclass(frozen=True, eq=False)
class Linear:
    """The map ``(x - origin) @ matrix + image``, which mixes the columns."""

    matrix: Array
    origin: Array
    image: Array

    def forward(self, X: Array) -> tuple[Array, Array]:
        Y = (X - self.origin) @ self.matrix + self.image
        return Y, np.full(len(X), np.linalg.slogdet(self.matrix)[1])

    def inverse(self, Y: Array) -> Array:
        return (Y - self.image) @ np.linalg.inv(self.matrix) + self.origin


def _linear_map(step: BaseEstimator, X: Array, transform: Function) -> Map | None:
    """Read a step's matrix off a move along each column, or return None if it has none.

    The matrix must reproduce the step at training rows, and far to each side.
    """
    origin, far = _two_rows(X)
    image, moves = transform(origin[None])[0], np.diag(far - origin)
    matrix = (transform(origin + moves) - image) / (far - origin)[:, None]
    linear, rows = Linear(matrix, origin, image), np.where(np.isnan(X), origin, X)
    points = np.r_[
        rows[:: len(X) // _N_TRIAL_ROWS + 1], np.outer([-1, 1], far / _TOLERANCE)
    ]
    sizes = (np.abs(points) + np.abs(origin)) @ np.abs(matrix) + np.abs(image)
    errors = np.abs(transform(points) - linear.forward(points)[0])
    if not (errors <= _TOLERANCE**2 * sizes).all():
        return None
    slopes = np.diag(matrix)
    if slopes.all() and np.array_equal(matrix, np.diag(slopes)):
        return Scaling(slopes, origin, image)
    # Columns in very different units alone make only one of these ill-conditioned.
    conditions = np.linalg.cond([matrix, np.ptp(rows, axis=0)[:, None] * matrix])
    if not conditions.min() < 1 / _TOLERANCE:
        advice = "Put a StandardScaler before it, or drop dependent columns"
        reason = "it is singular, or would whiten an axis of almost no variance"
        refuse(step, f"{reason}. {advice}")
    return linear


def _two_rows(X: Array) -> Array:
    """Return the point of the columns' ranges nearest to zero, and one above them."""
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    size = np.maximum(-low, high)
    return np.array([np.clip(0, low, high), 2 * np.where(size, size, 1)])


@dataclass(frozen=True, eq=False)
class Power:
    """The map of a PowerTransformer, which is a power and then a scaling.

    The Box-Cox power is ``(x**lambda - 1) / lambda``, for positive ``x``. The
    Yeo-Johnson power is that of ``1 + |x|`` with the sign of ``x``, and with the
    exponent ``2 - lambda`` for negative ``x``.
    """

    is_box_cox: bool
    lambdas: Array
    scaling: Scaling

    @classmethod
    def of(cls, step: PowerTransformer, X: Array, transform: Function) -> Self:
        """Read the exponents, and infer the scaling, which the step keeps private."""
        is_box_cox, lambdas = step.method == "box-cox", step.lambdas_.astype(np.float64)
        low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
        ends = np.array([low, np.where(high > low, high, _two_rows(X)[1])])
        unscaled = cls(is_box_cox, lambdas, Scaling(np.ones(len(lambdas))))
        powers, _ = unscaled.forward(ends)
        n_floats = np.ptp(powers, axis=0) / np.spacing(np.abs(powers).max(axis=0))
        if not (n_floats >= _FEWEST_FLOATS).all():
            refuse(
                step,
                "its exponents are so extreme that rounding flattens a column far "
                "from zero. Use make_pipeline(StandardScaler(), PowerTransformer())",
            )
        return cls(is_box_cox, lambdas, Scaling.through(powers, transform(ends)))

    def forward(self, X: Array) -> tuple[Array, Array]:
        if self.is_box_cox:
            powers = special.boxcox(X, self.lambdas)
            log_derivatives = (self.lambdas - 1) * np.log(X)
        else:
            exponents = np.where(X < 0, 2 - self.lambdas, self.lambdas)
            powers = np.sign(X) * special.boxcox1p(np.abs(X), exponents)
            log_derivatives = (exponents - 1) * np.log1p(np.abs(X))
        Y, log_jacobian = self.scaling.forward(powers)
        return Y, log_jacobian + _sum_observed(log_derivatives, X)

    def inverse(self, Y: Array) -> Array:
        powers = self.scaling.inverse(Y)
        if self.is_box_cox:
            X = special.inv_boxcox(powers, self.lambdas)
            return np.where(X > 0, X, np.nan)
        exponents = np.where(powers < 0, 2 - self.lambdas, self.lambdas)
        return np.sign(powers) * special.inv_boxcox1p(np.abs(powers), exponents)


@dataclass(frozen=True, eq=False)
class KnownFunction:
    """A function in ``_KNOWN_FUNCTIONS``. It is held by name, so that it pickles."""

    name: str

    def forward(self, X: Array) -> tuple[Array, Array]:
        function, _, log_derivative = _KNOWN_FUNCTIONS[self.name]
        return function(X), _sum_observed(log_derivative(X), X)

    def inverse(self, Y: Array) -> Array:
        function, inverse, _ = _KNOWN_FUNCTIONS[self.name]
        X = inverse(Y)
        return np.where(_agree(function(X), Y, 1.0), X, np.nan)


@dataclass(frozen=True, eq=False)
class UserFunction:
    """The elementwise ``func`` and ``inverse_func`` of a FunctionTransformer.

    The domain is where ``inverse_func`` undoes ``func``, and the range is where
    ``func`` undoes ``inverse_func``. So the domain of a square, with the root as its
    inverse, is the positive numbers. ``sizes`` has each column's mean magnitude.
    """

    step: FunctionTransformer
    header: Header
    sizes: Array

    @classmethod
    def of(cls, step: FunctionTransformer, X: Array, header: Header) -> Self:
        """Check that resampling each column on its own resamples the output alike."""
        if step.inverse_func is None:
            refuse(
                step, "its function isn't known to be invertible. Give it inverse_func"
            )
        function = cls(step, header, np.nanmean(np.abs(X), axis=0))
        picks = np.random.default_rng(0).integers(len(X), size=X[::2].shape)
        expected = np.take_along_axis(function._apply(X), picks, axis=0)
        output = function._apply(np.take_along_axis(X, picks, axis=0))
        if not np.allclose(output, expected, _TOLERANCE**2, 0, equal_nan=True):
            reason = "its function isn't linear, and doesn't map each value on its own"
            refuse(step, f"{reason}. Use a transformer that has log_det_jacobian")
        return function

    def forward(self, X: Array) -> tuple[Array, Array]:
        Y = self._apply(X)
        Y = np.where(_agree(self._undo(Y), X, self.sizes), Y, np.nan)
        derivatives = self._derivatives(np.where(np.isfinite(Y), X, np.nan))
        return Y, _sum_observed(np.log(np.abs(derivatives)), X)

    def inverse(self, Y: Array) -> Array:
        X = self._undo(Y)
        return np.where(_agree(self._apply(X), Y, 1.0), X, np.nan)

    def _derivatives(self, X: Array) -> Array:
        """Differentiate by central differences, with Richardson's extrapolation.

        A value's step shrinks tenfold until halving it twice doesn't change the result.
        Near the edge of the domain that takes a tiny step. If none will do, the
        derivative is NaN.
        """
        result = np.full(X.shape, np.nan)
        steps = _FIRST_STEP * (np.abs(X) + self.sizes)
        while (is_open := np.isnan(result) & (X + steps / 4 > X)).any():
            rows = is_open.any(axis=1)
            slopes = [self._slopes(X[rows], steps[rows] / k) for k in (1, 2, 4)]
            widest, wide, narrow = slopes
            is_done = is_open[rows] & _agree(widest, wide, 0) & _agree(wide, narrow, 0)
            result[rows] = np.where(is_done, (4 * narrow - wide) / 3, result[rows])
            steps /= 10
        return result

    def _slopes(self, X: Array, steps: Array) -> Array:
        above, below = X + steps, X - steps
        return (self._apply(above) - self._apply(below)) / (above - below)

    def _apply(self, X: Array) -> Array:
        return _where_finite(self.step.transform, X, self.header)

    def _undo(self, Y: Array) -> Array:
        return _where_finite(self.step.inverse_transform, Y, self.header)


@dataclass(frozen=True, eq=False)
class OwnJacobian:
    """A step that has the method ``log_det_jacobian``."""

    step: BaseEstimator
    header: Header

    def forward(self, X: Array) -> tuple[Array, Array]:
        filler = np.nan if takes_missing(self.step) else 0.0
        Y = _where_finite(self.step.transform, X, self.header, filler)
        rows = self.header.attach(np.where(np.isfinite(X), X, filler))
        return Y, np.asarray(self.step.log_det_jacobian(rows))

    def inverse(self, Y: Array) -> Array:
        return _where_finite(self.step.inverse_transform, Y, Header(None))


def _where_finite(
    method: Callable[..., Array], X: Array, header: Header, filler: float = 0.0
) -> Array:
    """Call a step's method on the finite values. The others give NaN."""
    is_finite = np.isfinite(X)
    result = method(header.attach(np.where(is_finite, X, filler)))
    return np.where(is_finite, np.asarray(result, np.float64), np.nan)


def _sum_observed(terms: Array, X: Array) -> Array:
    """Add up the terms of each row's observed values. All rows may share one set."""
    if (is_missing := np.isnan(X)).any():
        terms = np.where(is_missing, 0, terms)
    return terms @ np.ones(X.shape[1])


def _agree(values: Array, targets: Array, size: Array | float) -> Array:
    """Compare values to the tolerance, relative to each target or to a typical size."""
    is_close = np.abs(values - targets) <= _TOLERANCE * (np.abs(targets) + size)
    return is_close & np.isfinite(targets)
