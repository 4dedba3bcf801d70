"""The bijection of a single step, and the checks that a step has one.

A step can supply its log-Jacobian through a method ``log_det_jacobian``. scikit-learn's
scalers and PCA are affine, so theirs is a constant that follows from their fitted
attributes. Power transforms and functions are in ``elementwise``.
"""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)

from .._utils.frames import Header
from .._utils.types import Array
from .bijections import Bijection, Chain, map_finite_rows
from .elementwise import PowerTransform, UserFunction, known_function

AFFINE_STEPS = (StandardScaler, RobustScaler, MaxAbsScaler, MinMaxScaler, PCA)
ELEMENTWISE_STEPS = (PowerTransformer, FunctionTransformer)
_NO_JACOBIAN = (
    "it has no log_det_jacobian. Use an affine scaler, a full PCA, PowerTransformer, "
    "FunctionTransformer, MonotoneCDFDensity, or DivisiveNormalizer with "
    "method='radial' or 'generalized', or give it that method"
)


@dataclass(frozen=True, eq=False)
class EstimatorStep:
    """A step that maps rows by its own methods, and gets them under its own header.

    ``constant`` is the log-Jacobian of an affine step, and None for a step that has
    ``log_det_jacobian``.
    """

    step: BaseEstimator
    header: Header
    constant: float | None = None

    def forward(self, X: Array) -> tuple[Array, Array]:
        Y = map_finite_rows(self._transform, X, X.shape)
        if self.constant is not None:
            return Y, np.full(len(X), self.constant)
        return Y, map_finite_rows(self._log_jacobian, X, (len(X),))

    def inverse(self, Y: Array) -> Array:
        return map_finite_rows(self.step.inverse_transform, Y.copy(), Y.shape)

    def _transform(self, X: Array) -> Array:
        return self.step.transform(self.header.attach(X))

    def _log_jacobian(self, X: Array) -> Array:
        return self.step.log_det_jacobian(self.header.attach(X))


def check_step(step: BaseEstimator) -> None:
    """Refuse a step whose kind or parameters give its input no density.

    A step may lack ``log_det_jacobian`` only because of its parameters. scikit-learn's
    ``available_if`` then gives the reason as the cause of the AttributeError.
    """
    is_uniform = getattr(step, "output_distribution", None) == "uniform"
    if getattr(step, "clip", False) is True:
        refuse(step, "clip=True maps many values to one")
    if is_uniform and hasattr(step, "log_det_jacobian"):
        reason = "a density of its output would put mass outside [0, 1]"
        refuse(step, f"{reason}. Use output_distribution='normal'")
    if not isinstance(step, AFFINE_STEPS + ELEMENTWISE_STEPS):
        try:
            step.log_det_jacobian  # noqa: B018
        except AttributeError as error:
            refuse(step, str(error.__cause__ or _NO_JACOBIAN).rstrip("."))


def bijection_of(step: BaseEstimator, X: Array, header: Header) -> Bijection:
    """Describe a fitted step, or refuse it if it isn't invertible on the rows ``X``."""
    if hasattr(step, "log_det_jacobian"):
        return EstimatorStep(step, header)
    if isinstance(step, PCA):
        return EstimatorStep(step, header, _pca_log_jacobian(step))
    if isinstance(step, PowerTransformer):
        return _power_transform(step, X, header)
    if isinstance(step, FunctionTransformer):
        return _function(step, X, header)
    return EstimatorStep(step, header, _scaler_log_jacobian(step))


def _power_transform(step: PowerTransformer, X: Array, header: Header) -> Bijection:
    """Refuse exponents so extreme that a column's values are lost to rounding."""
    power = PowerTransform.of(step, X, header)
    if not power.resolves(X):
        refuse(
            step,
            "its exponents are so extreme that rounding flattens a column that is "
            "far from zero. Use make_pipeline(StandardScaler(), PowerTransformer())",
        )
    return power


def _function(step: FunctionTransformer, X: Array, header: Header) -> Bijection:
    """Use a known function's derivative, and differentiate any other numerically."""
    if step.func is None:
        return Chain()
    if not step.kw_args and (known := known_function(step.func)):
        return known
    if step.inverse_func is None:
        refuse(step, "its function isn't known to be invertible. Give it inverse_func")
    function = UserFunction(step, header, np.abs(X).mean(axis=0))
    if not function.is_elementwise(X):
        refuse(
            step,
            "its function doesn't map each value on its own. Use a transformer that "
            "has a method log_det_jacobian",
        )
    return function


def _scaler_log_jacobian(scaler: BaseEstimator) -> float:
    """MinMaxScaler multiplies by its ``scale_``, and the other scalers divide by it."""
    if scaler.scale_ is None:
        return 0.0
    log_scale = np.log(np.abs(scaler.scale_), dtype=np.float64).sum()
    return log_scale if isinstance(scaler, MinMaxScaler) else -log_scale


def _pca_log_jacobian(pca: PCA) -> float:
    """A rotation keeps volumes, and whitening divides by each standard deviation.

    An axis can't be whitened if its standard deviation is only rounding error: at most
    the machine epsilon, or 1000 epsilons of the largest standard deviation.
    """
    if pca.n_components_ < pca.n_features_in_:
        refuse(pca, f"it keeps {pca.n_components_} of {pca.n_features_in_} dimensions")
    if not pca.whiten:
        return 0.0
    variances = pca.explained_variance_
    if not variances.min() > np.finfo(float).eps ** 2 * max(1, 1e6 * variances.max()):
        advice = "Put a StandardScaler before it, or drop dependent columns"
        refuse(pca, f"it would whiten an axis of almost no variance. {advice}")
    return -np.log(variances).sum() / 2


def refuse(step: BaseEstimator, reason: str) -> NoReturn:
    """Raise the error for a step that can't be part of a density."""
    raise ValueError(f"The transformer {step!r} gives its input no density: {reason}.")
