"""What our estimators have in common, and how they handle those passed to them."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    DensityMixin,
    TransformerMixin,
    clone,
    is_outlier_detector,
)
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .frames import Header
from .partitions import sum_and_count
from .types import Array, Images, RandomStateLike

P = ParamSpec("P")
T = TypeVar("T")


class MeanScoreMixin(DensityMixin):
    """Derives ``score`` from ``score_samples``."""

    def score(
        self,
        X: ArrayLike | Images,
        y: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Compute the mean log-density of the samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or sequence of images
            The samples, in the form that ``score_samples`` takes.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the mean.

        Returns
        -------
        float
            The weighted mean of ``score_samples(X)``, in nats. Higher is better.
        """
        total, count = sum_and_count(self.score_samples, X, sample_weight)
        return float(total / count)


class PreservesFloat32Mixin(TransformerMixin):
    """Tags a transformer whose output is float32 if its input is."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class AllowsMissingMixin:
    """Tags an estimator that takes NaN, pandas' NA and masks for missing values."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags


class ImageInputMixin:
    """Tags an estimator whose samples are images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


class FrozenDensity(FrozenEstimator):
    """A density that keeps its parameters through ``clone`` and ``fit``."""

    def fit(self, X: ArrayLike, y: object = None, **fit_params: object) -> Self:
        """Do nothing, since the parameters are fixed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Ignored.
        y : None
            Ignored.
        **fit_params : dict
            Ignored.

        Returns
        -------
        FrozenDensity
            The unchanged model.
        """
        return self

    def set_params(self, **params: object) -> Self:
        """Set ``estimator``, the only parameter. The base class returns nothing."""
        super().set_params(**params)
        return self


def unfitted_on_error(fit: Callable[P, T]) -> Callable[P, T]:
    """Decorate ``fit`` so that an error deletes the estimator's fitted attributes."""

    @functools.wraps(fit)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return fit(*args, **kwargs)
        except BaseException:
            for name in [name for name in vars(args[0]) if name.endswith("_")]:
                delattr(args[0], name)
            raise

    return wrapper


def seeded_clone(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Clone an estimator, and seed every ``random_state`` in it that is unset."""
    unset = {
        name: seed
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(estimator).set_params(**unset)


def innermost(density: BaseEstimator) -> BaseEstimator:
    """Return the density within a frozen estimator, a search or a Pipeline."""
    return list(_layers(density))[-1]


def is_conditional(density: BaseEstimator) -> bool:
    """Tell whether a density, or the one it wraps, scores column 0 given the others."""
    return bool(getattr(innermost(density), "conditional", False))


def _layers(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield an estimator, then the one that scores for it, and so on inwards."""
    yield estimator
    if isinstance(estimator, FrozenEstimator):
        yield from _layers(estimator.estimator)
    elif isinstance(estimator, Pipeline):
        yield from _layers(estimator[-1])
    elif hasattr(estimator, "refit"):  # All of scikit-learn's searches have this.
        yield from _layers(getattr(estimator, "best_estimator_", estimator.estimator))


def check_density(
    estimator: BaseEstimator, name: str, *, is_weighted: bool, of_input: bool
) -> None:
    """Refuse an estimator that can't serve as the density in parameter ``name``.

    With ``is_weighted``, it must take weights. With ``of_input``, its scores must be a
    normalized density of the rows that it is given, which rules out outlier detectors,
    and Pipelines that transform the rows first.
    """
    if not hasattr(estimator, "score_samples"):
        raise TypeError(
            f"{name} must be a density, with score_samples; got {estimator!r}."
        )
    takes_weights = has_fit_parameter(innermost(estimator), "sample_weight")
    if is_weighted and not (takes_weights or isinstance(estimator, FrozenEstimator)):
        raise ValueError(
            f"sample_weight was given, but {estimator!r} has no such parameter."
        )
    if not of_input:
        return
    if hasattr(estimator, "__sklearn_tags__") and is_outlier_detector(estimator):
        raise TypeError(f"{name} must be a density; {estimator!r} only ranks outliers.")
    pipelines = [layer for layer in _layers(estimator) if isinstance(layer, Pipeline)]
    if any(hasattr(step, "transform") for p in pipelines for _, step in p.steps[:-1]):
        raise ValueError(
            f"{name} is a Pipeline, which adds no Jacobian for its transformers. Use "
            "TransformedDensity(transformer, density)."
        )


def fit_weighted(
    estimator: BaseEstimator, rows: ArrayLike, weights: Array | None
) -> BaseEstimator:
    """Fit in place, with weights for each of its parts that can take them.

    scikit-learn's metadata routing delivers them, whether or not the user has enabled
    it. A part can decline them with ``set_fit_request(sample_weight=False)``.
    """
    if isinstance(estimator, FrozenEstimator):
        return estimator
    if weights is None:
        return estimator.fit(rows)
    with config_context(enable_metadata_routing=True):
        _request_weights(estimator)
        requested = get_routing_for_object(estimator).consumes("fit", ["sample_weight"])
        return estimator.fit(rows, **dict.fromkeys(requested, weights))


def _request_weights(part: object) -> None:
    """Request weights for each ``fit`` and ``score`` in which the user left that open.

    The parts of an estimator are its parameters, such as steps and grids of candidates.
    """
    if isinstance(part, dict):
        _request_weights(list(part.values()))
    elif isinstance(part, list | tuple):
        for item in part:
            _request_weights(item)
    elif isinstance(part, BaseEstimator) and not isinstance(part, FrozenEstimator):
        _request_weights(part.get_params(deep=False))
        routing = get_routing_for_object(part)
        for method in ("fit", "score"):
            request = getattr(routing, method, None)  # A Pipeline or a search has none.
            if request and request.requests.get("sample_weight", False) is None:
                getattr(part, f"set_{method}_request")(sample_weight=True)


def with_feature_names(model: BaseEstimator, rows: Array) -> ArrayLike:
    """Give rows the column names that the model was fitted with, if it had any."""
    return Header(getattr(model, "feature_names_in_", None)).attach(rows)


def sample_from(
    density: BaseEstimator, n_samples: int, random_state: RandomStateLike
) -> Array:
    """Draw rows in random order from any density that has the method ``sample``."""
    if "random_state" in inspect.signature(density.sample).parameters:
        return np.asarray(density.sample(n_samples, random_state=random_state), float)
    # scikit-learn's mixtures have their seed as an attribute, sort their draws by
    # component, and return the components too.
    density, rng = copy.copy(density), check_random_state(random_state)
    density.random_state = rng
    draws = density.sample(n_samples)
    return rng.permutation(np.asarray(draws[0] if isinstance(draws, tuple) else draws))
