"""Counting the free parameters of a density and of the steps before it."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, PowerTransformer

from .._cdf.density import MonotoneCDFDensity
from .._utils.estimators import innermost
from .fitting import Stage
from .maps import Linear, Scaling


def count_density_parameters(density: BaseEstimator, rows: ArrayLike) -> float:
    """Read the count off the AIC, because scikit-learn's mixtures keep it private."""
    count = innermost(density).aic(rows) / 2 + density.score_samples(rows).sum()
    return round(float(count), 6)  # The subtraction leaves a rounding error.


def count_step_parameters(stage: Stage, density: BaseEstimator) -> float:
    """Count the parameters that a fitted step adds to those of the density.

    A step can state the count as ``n_parameters_``. Otherwise every float among its
    fitted attributes counts, such as the exponents of a PowerTransformer.
    """
    step = stage.step
    if isinstance(step, FunctionTransformer):
        return 0
    if hasattr(step, "n_parameters_"):
        return step.n_parameters_
    if isinstance(stage.map, Scaling | Linear):
        return _count_affine_parameters(stage, density)
    fitted = [value for name, value in vars(step).items() if name.endswith("_")]
    is_standardized = isinstance(step, PowerTransformer) and step.standardize
    in_affine = _count_affine_parameters(stage, density) if is_standardized else 0
    return _count_floats(fitted) + in_affine


def _count_affine_parameters(stage: Stage, density: BaseEstimator) -> int:
    """Count the shifts, scales and angles that the density doesn't learn for itself.

    The others leave the family of distributions as it is, so they aren't free. That is
    all of them, for a density with its own location and a full scatter.
    """
    step, d, model = stage.step, len(stage.columns), innermost(density)
    default = "diag" if isinstance(model, MonotoneCDFDensity) else "full"
    covariance = getattr(model, "covariance_type", default)
    is_frozen = isinstance(density, FrozenEstimator)
    options = ("with_mean", "with_centering"), ("with_std", "with_scaling", "whiten")
    shifts, scales = (all(getattr(step, n, True) for n in names) for names in options)
    count = 0
    if is_frozen or getattr(model, "assume_centered", False):
        count += d * (shifts and not isinstance(step, MaxAbsScaler))
    if is_frozen or covariance == "spherical":
        count += d * scales
    is_factorized = covariance in ("diag", "spherical")
    if isinstance(stage.map, Linear) and (is_frozen or is_factorized):
        count += (
            d * (d - 1) // (2 if isinstance(step, PCA) else 1)
        )  # A PCA only rotates.
    return count


def _count_floats(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_count_floats, value))
    if isinstance(value, np.ndarray):
        return value.size * (value.dtype.kind == "f")
    return int(isinstance(value, float))
