"""What the estimators share: checks of their arguments, and the mean score."""

import functools
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from ._typing import Array, Seed

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

FLOATS = (np.float64, np.float32)


class MeanScoreMixin(DensityMixin):
    """Derives ``score`` from ``score_samples``."""

    def score(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the weighted mean of ``score_samples(X)``, in nats."""
        scores = self.score_samples(X)
        weights = check_weights(sample_weight, len(scores))
        return float(np.average(scores, weights=weights))


class KeepsPrecisionMixin(TransformerMixin):
    """Tags a transformer whose output is float32 if its input is."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ImageInputMixin:
    """Tags an estimator whose samples are images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def all_or_nothing(fit: Method) -> Method:
    """Make a ``fit`` that raises leave its estimator unfitted."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            raise

    return cast(Method, guarded)


def check_count(
    value: Any, name: str, minimum: int = 1, maximum: int | None = None
) -> None:
    """Refuse anything but an integer within these limits."""
    check_scalar(value, name, Integral, min_val=minimum, max_val=maximum)


def check_positive(value: Any, name: str) -> None:
    """Refuse anything but None or a finite number above zero."""
    if value is not None and not (
        isinstance(value, Real) and 0 < float(value) < np.inf
    ):
        raise ValueError(f"{name} must be a positive number or None; got {value!r}.")


def choose(options: Mapping[str, T], value: Any, name: str) -> T:
    """Return the option that parameter ``name`` asks for."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")
    return options[value]


def draw_seed(random_state: Seed) -> int:
    """Draw an integer that can seed another generator."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def sampling_generator(estimator: Any, random_state: Seed) -> np.random.RandomState:
    """Return the generator of this seed, or else of the estimator's own."""
    seed = estimator.random_state if random_state is None else random_state
    return check_random_state(seed)


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> Array | None:
    """Return one non-negative float64 weight per sample, or None for equal weights."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected ({n_samples},)."
        )
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be non-negative, and not all zero.")
    return weights


def check_training_rows(
    estimator: Any, X: ArrayLike, sample_weight: ArrayLike | None, **checks: Any
) -> tuple[Array, Array]:
    """Validate the arguments of ``fit``; return the rows and their weights.

    A weight is a number of repeats, which sets how much a fit is regularized. Positive
    weights that average less than 1 can only be proportions, so they are scaled up.
    """
    rows = validate_data(estimator, X, dtype=FLOATS, **checks)
    weights = check_weights(sample_weight, len(rows))
    if weights is None:
        return rows, np.broadcast_to(1.0, len(rows))
    mean = weights.sum() / np.count_nonzero(weights)
    return rows, weights / mean if mean < 1 else weights


def check_rows(estimator: Any, X: ArrayLike, **checks: Any) -> Array:
    """Validate rows against those that ``estimator`` was fitted to."""
    check_is_fitted(estimator)
    return validate_data(estimator, X, dtype=FLOATS, reset=False, **checks)


def check_width(estimator: Any, X: ArrayLike) -> Array:
    """Validate values that aren't data, but have one column for each fitted column."""
    check_is_fitted(estimator)
    rows = check_array(X, dtype=FLOATS)
    if rows.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"Got {rows.shape[1]} features; expected {estimator.n_features_in_}."
        )
    return rows


def check_stopping_rule(tol: float, max_iter: int) -> None:
    """Validate the two parameters that end an iterative fit."""
    check_scalar(tol, "tol", Real, min_val=0)
    check_count(max_iter, "max_iter")
