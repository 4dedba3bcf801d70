"""Fitting a user's estimator to one subband's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._typing import Array


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator, and seed every ``random_state`` in it that is unset."""
    unset = {
        name: seed
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(estimator).set_params(**unset)


def weight_parameters(estimator: Any) -> list[str]:
    """Name the arguments of ``fit`` that carry weights to the steps that take them."""
    if not isinstance(estimator, Pipeline):
        return (
            ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []
        )
    names = {
        name: weight_parameters(step)
        for name, step in estimator.steps
        if hasattr(step, "fit")
    }
    if not names.get(estimator.steps[-1][0]):  # the density itself would ignore them
        return []
    return [f"{name}__{each}" for name, inner in names.items() for each in inner]


def fit_rows(estimator: Any, parts: Sequence[Array], weights: Array | None) -> Any:
    """Fit an estimator or Pipeline to rows given by image, with a weight per image."""
    rows = np.concatenate(parts)
    if weights is None:
        return estimator.fit(rows)
    weights = np.repeat(weights, [len(part) for part in parts])
    # Naming the steps works the same whether or not the caller has routing on.
    with config_context(enable_metadata_routing=False):
        return estimator.fit(
            rows, **dict.fromkeys(weight_parameters(estimator), weights)
        )
