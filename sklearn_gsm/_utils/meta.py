"""Checking, seeding and fitting the estimators that users pass to ours."""

from collections.abc import Iterator

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_outlier_detector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .frames import Header
from .types import Array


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
    """Fit a clone, with weights for each of its parts that can take them.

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
