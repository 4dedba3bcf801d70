"""Models that are built from given parameters instead of being fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._stats.spike import RELATIVE_WIDTH, Spike
from .._utils.estimators import FrozenDensity
from .._utils.types import Array
from .._utils.validation import as_floats, check_columns, check_unmasked
from .model.mixture import Mixture
from .priors import PriorLike, as_prior


class FrozenGSMDensity(FrozenDensity):
    """A ``GSMDensity`` that keeps its parameters through ``clone`` and ``fit``."""

    partial_fit = FrozenDensity.fit


def checked_mixture(
    location: ArrayLike,
    scatter: ArrayLike,
    prior: PriorLike | Sequence[PriorLike],
    weights: ArrayLike | None,
    steps: ArrayLike | None = None,
) -> Mixture:
    """Validate the arguments of ``GSMDensity.from_parameters``, and build a mixture."""
    check_unmasked(location, "location")
    check_unmasked(scatter, "scatter")
    check_unmasked(weights, "weights")
    locations = np.array(location, float, ndmin=2)
    scatters = np.array(scatter, float, ndmin=3)
    n, d = locations.shape[0], locations.shape[-1]
    if locations.ndim != 2 or scatters.shape != (n, d, d):
        raise ValueError(
            "location and scatter must have shapes ([n_components, ]d) and "
            f"([n_components, ]d, d); got {np.shape(location)} and {np.shape(scatter)}."
        )
    is_symmetric = np.allclose(scatters, scatters.swapaxes(1, 2), atol=0)
    if not (np.isfinite(locations).all() and is_symmetric):
        raise ValueError("location must be finite, and scatter finite and symmetric.")
    try:
        roots = np.linalg.cholesky(scatters)
    except np.linalg.LinAlgError:
        raise ValueError("scatter must be positive definite.") from None

    given = prior if isinstance(prior, list | tuple) else [prior] * n
    priors = [as_prior(item).in_dimension(d) for item in given]
    masses = np.ones(n) if weights is None else np.array(weights, float)
    if len(priors) != n or masses.shape != (n,) or not (masses > 0).all():
        raise ValueError(f"Each of {n} components needs a prior and a positive weight.")
    for item in priors:
        if item.free_parameters():
            raise ValueError(f"{item!r} needs a value for {item.free_parameters()[0]}.")
    values = np.zeros(d) if steps is None else np.array(steps, float, ndmin=1)
    if values.shape != (d,) or not ((values >= 0) & (values < np.inf)).all():
        raise ValueError(f"steps must be {d} finite numbers that aren't negative.")
    mixture = Mixture.from_roots(masses / masses.sum(), locations, roots, priors)
    return replace(mixture, steps=values)


def checked_spike(
    mixture: Mixture, weight: float, location: ArrayLike | None, width: ArrayLike | None
) -> Spike | None:
    """Validate the spike's arguments of ``from_parameters``, and return any spike."""
    if not (isinstance(weight, Real) and 0 <= weight < 1):
        raise ValueError(f"spike_weight must lie in [0, 1); got {weight!r}.")
    if not weight:
        return None
    if width is None:
        width = RELATIVE_WIDTH * np.linalg.norm(mixture.roots[0], axis=1)
    point, widths = np.array(location, float, ndmin=1), np.array(width, float, ndmin=1)
    d = mixture.n_features
    if point.shape != (d,) or not np.isfinite(point).all():
        raise ValueError(f"A spike needs a spike_location of {d} finite numbers.")
    if widths.shape != (d,) or not ((widths > 0) & (widths < np.inf)).all():
        raise ValueError(f"spike_width must be {d} positive, finite numbers.")
    return Spike(point, widths, float(weight))


def check_projection(
    estimator: BaseEstimator, weights: ArrayLike | Mapping[str, float]
) -> Array:
    """Validate the argument of ``project``, and return it as a matrix of full rank."""
    d, labels = estimator.n_features_in_, None
    if isinstance(weights, Mapping):
        labels, weights = list(weights), list(weights.values())
    elif hasattr(weights, "loc") and hasattr(estimator, "feature_names_in_"):
        index = list(getattr(weights, "index", []))
        labels = index if any(isinstance(label, str) for label in index) else None
    matrix = as_floats(weights)
    if labels is not None:
        given, matrix = matrix, np.zeros((d, *matrix.shape[1:]))
        matrix[check_columns(estimator, labels, "The labels of weights")] = given
    if matrix.ndim not in (1, 2) or len(matrix) != d or not np.isfinite(matrix).all():
        raise ValueError(
            f"weights must be finite numbers of shape ({d},) or ({d}, n_outputs); "
            f"got the shape {matrix.shape}."
        )
    matrix = matrix.reshape(d, -1)
    # The rank is taken in standard units, since weights may undo the columns' units.
    scaled = matrix * np.sqrt(np.diag(estimator.scatters_[0]))[:, None]
    lengths = np.linalg.norm(scaled, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(scaled / lengths) < len(lengths):
        raise ValueError(
            "weights must not be all zero, and several sets of them must be linearly "
            "independent. Otherwise the result has no density."
        )
    return matrix
