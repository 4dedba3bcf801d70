"""Fitting a transformer, and flattening it into a list of maps of columns.

However its Pipelines and ColumnTransformers are nested, an invertible transformer does
only two things. Its steps replace some columns with as many new ones, and its
ColumnTransformers reorder the columns. So we keep the columns where they are, let each
step overwrite its own, and apply the order once, at the end. For example::

    ColumnTransformer([("log", log, [2])], remainder=make_pipeline(scaler, pca))

becomes ``log`` of column 2, ``scaler`` of columns 0 and 1, ``pca`` of columns 0 and 1,
and the order ``[2, 0, 1]``. The log-Jacobian is the sum of those of the three steps.

``Fitter`` walks through the transformer, and lists each single step as a ``Stage``. The
result is a ``Bijection``. The input's constant columns are in none of the stages, since
``ties`` scores them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from .._utils.estimators import fit_weighted
from .._utils.frames import Header
from .._utils.types import Array
from .maps import Linear, Map, Scaling, map_of, refuse, takes_missing

Transformer: TypeAlias = BaseEstimator | str | None


class Stage(NamedTuple):
    """A step, its map, and the positions of the columns that the map overwrites."""

    step: BaseEstimator
    map: Map
    columns: Array


class Bijection(NamedTuple):
    """A fitted transformer: its stages, and the order and the names of its output."""

    stages: list[Stage]
    order: Array
    header: Header

    def forward(self, X: Array) -> tuple[Array, Array]:
        """Return the images, and log-Jacobians that are -inf outside the domain."""
        Y, total, is_missing = X.copy(order="F"), np.zeros(len(X)), np.isnan(X)
        for step, map, columns in self.stages:
            if isinstance(map, Linear) or not takes_missing(step):
                _check_complete(step, take(is_missing, columns))
            with np.errstate(all="ignore"):
                Y[:, _as_index(columns)], log_jacobian = map.forward(take(Y, columns))
                total += log_jacobian
        total[~np.isfinite(total)] = -np.inf
        if not (is_valid := np.isfinite(Y) | is_missing).all():
            total[~is_valid.all(axis=1)] = -np.inf
        return take(Y, self.order), total

    def inverse(self, Y: Array) -> Array:
        """Map rows back. Values that come from outside the range aren't finite."""
        X = take(Y, np.argsort(self.order)).copy(order="F")
        for _, map, columns in reversed(self.stages):
            with np.errstate(all="ignore"):
                X[:, _as_index(columns)] = map.inverse(take(X, columns))
        return X


class Columns(NamedTuple):
    """The columns that a part of the transformer receives or returns.

    ``positions`` are their indices in ``Fitter.rows``. A constant column isn't there,
    and has the position -1. It is listed all the same, because a ColumnTransformer may
    refer to it. ``example`` is a table with the names and types that scikit-learn would
    pass on. Its values don't matter.
    """

    positions: Array
    example: ArrayLike

    @property
    def varies(self) -> Array:
        """A mask of the columns that aren't constant."""
        return self.positions >= 0


class Fitter:
    """Fits the steps in turn, to training rows that each of them then transforms.

    A Pipeline or a ColumnTransformer isn't left to fit itself, because its steps would
    then see the constant columns.
    """

    def __init__(self, X: Array, weights: Array | None) -> None:
        self.rows, self.weights = X, weights
        self.stages: list[Stage] = []

    def fit(self, transformer: Transformer, columns: Columns) -> Bijection:
        """Fit a transformer in place."""
        with np.errstate(all="ignore"):
            output = self._fit_part(transformer, columns, is_frozen=False)
        header = Header.of(output.example).select(output.varies)
        return Bijection(self.stages, output.positions[output.varies], header)

    def _fit_part(
        self, part: Transformer, columns: Columns, is_frozen: bool
    ) -> Columns:
        """Add a part's stages, and return its output. A frozen part isn't refitted."""
        if isinstance(part, FrozenEstimator):
            return self._fit_part(part.estimator, columns, is_frozen=True)
        if isinstance(part, ColumnTransformer):
            return self._fit_column_transformer(part, columns, is_frozen)
        if isinstance(part, Pipeline):
            for _, step in part.steps:
                columns = self._fit_part(step, columns, is_frozen)
            return columns
        if part in (None, "passthrough") or not columns.varies.any():
            return columns
        return self._fit_step(part, columns, is_frozen)

    def _fit_step(
        self, step: BaseEstimator, columns: Columns, is_frozen: bool
    ) -> Columns:
        """Fit a single step to those of its columns that vary."""
        varies, header = columns.varies, Header.of(columns.example)
        positions, own_header = columns.positions[varies], header.select(varies)
        X = take(self.rows, positions)
        if not takes_missing(step):
            _check_complete(step, np.isnan(X))
        if not is_frozen:
            # PCA(d) means all the columns, and it gets only those that vary.
            if getattr(step, "n_components", None) == len(varies):
                step.set_params(n_components=len(positions))
            _fit_in_place(step, X, own_header, self.weights)
        example = step.transform(own_header.attach(X[:1]))
        if (width := np.shape(example)[-1]) != len(positions):
            change = f"keeps {width} of" if width < len(positions) else "adds to its"
            refuse(step, f"it {change} {len(positions)} dimensions")
        self._add(Stage(step, map_of(step, X, own_header), positions))
        if not varies.all():
            example = _with_constant_columns(Header.of(example), header, varies)
        return Columns(columns.positions, example)

    def _fit_column_transformer(
        self, transformer: ColumnTransformer, columns: Columns, is_frozen: bool
    ) -> Columns:
        """Fit each part to its columns, and list those in their new order."""
        example, first_row = columns.example, self.rows[:1, columns.positions]
        if not is_frozen:
            example = _choose_columns(transformer, example)
        order: list[int] = []
        for name, part, chosen in _parts(transformer, columns):
            selected = _safe_indexing(columns.example, chosen.tolist(), axis=1)
            inputs = Columns(columns.positions[chosen], selected)
            output = self._fit_part(part, inputs, is_frozen)
            if name in (factors := transformer.transformer_weights or {}):
                if not factors[name]:
                    refuse(transformer, f"its weight for {name!r} is zero")
                varying = output.positions[output.varies]
                scaling = Scaling(np.full(len(varying), factors[name]))
                self._add(Stage(FunctionTransformer(), scaling, varying))
            order.extend(output.positions)
        if columns.varies.all():  # The fitted parts can then name their own output.
            row = Header.of(columns.example).attach(first_row)
            example = transformer.transform(row)
        return Columns(np.array(order), example)

    def _add(self, stage: Stage) -> None:
        """Apply a stage to the training rows, which must all be in its domain."""
        everything = np.arange(self.rows.shape[1])
        alone = Bijection([stage], everything, Header(None))
        output, log_jacobian = alone.forward(self.rows)
        if len(outside := self.rows[np.isinf(log_jacobian)]):
            refuse(
                stage.step,
                f"{len(outside)} training rows, such as {outside[0, stage.columns]}, "
                "are outside the domain where it is invertible with a finite "
                "derivative. Apply it to other columns with a ColumnTransformer, or "
                "use PowerTransformer()",
            )
        self.rows = output
        self.stages.append(stage)


def steps_of(
    transformer: Transformer, with_frozen: bool = True
) -> Iterator[BaseEstimator]:
    """Yield the single steps within a transformer, with or without the frozen ones."""
    if isinstance(transformer, Pipeline):
        parts = [step for _, step in transformer.steps]
    elif isinstance(transformer, ColumnTransformer):
        unfitted = [*transformer.transformers, ("remainder", transformer.remainder, ())]
        entries = getattr(transformer, "transformers_", unfitted)
        parts = [step for _, step, _ in entries if step != "drop"]
    elif isinstance(transformer, FrozenEstimator):
        parts = [transformer.estimator] if with_frozen else []
    else:
        parts = []
        if transformer not in (None, "passthrough"):
            yield transformer
    for part in parts:
        yield from steps_of(part, with_frozen)


def check_step(step: BaseEstimator) -> None:
    """Refuse a step whose parameters give its input no density, before any fit."""
    if not hasattr(step, "transform"):
        refuse(step, "it has no method transform")
    if getattr(step, "clip", False) is True:
        refuse(step, "clip=True maps many values to one")
    if not hasattr(type(step), "log_det_jacobian"):
        return
    if getattr(step, "output_distribution", None) == "uniform":
        reason = "a density of its output would put mass outside [0, 1]"
        refuse(step, f"{reason}. Use output_distribution='normal'")
    try:
        step.log_det_jacobian  # noqa: B018
    except AttributeError as error:  # available_if gives its reason as the cause.
        refuse(step, str(error.__cause__ or error).rstrip("."))


def take(X: Array, columns: Array) -> Array:
    """Return these columns, as a view if they are consecutive."""
    return X[:, _as_index(columns)]


def _as_index(columns: Array) -> Array | slice:
    is_consecutive = len(columns) and (np.diff(columns) == 1).all()
    return slice(columns[0], columns[-1] + 1) if is_consecutive else columns


def _fit_in_place(
    step: BaseEstimator, X: Array, header: Header, weights: Array | None
) -> None:
    """Fit a step. If it takes no weights, it still leaves out rows of weight zero."""
    if isinstance(step, FunctionTransformer):  # Its own check refuses polars.
        step.set_params(check_inverse=False)
    if weights is not None and not has_fit_parameter(step, "sample_weight"):
        X = X[weights > 0]
    fit_weighted(step, header.attach(X), weights)


def _check_complete(step: BaseEstimator, is_missing: Array) -> None:
    if is_missing.any():
        raise ValueError(
            f"X has NaN or masked values in columns for which {step!r} takes no "
            "missing values. Drop those rows, or use steps that map each column alone."
        )


def _with_constant_columns(output: Header, given: Header, varies: Array) -> ArrayLike:
    """Return an example of a step's output, with the constant columns put back in."""
    if output.names is None:
        return np.zeros((1, len(varies)))
    # These are the names that scikit-learn gives to the columns of an array.
    names = np.array([f"x{j}" for j in range(len(varies))], object)
    if given.names is not None:
        names[varies], names[~varies] = output.names, given.names[~varies]
    return replace(output, names=names).attach(np.zeros((1, len(varies))))


def _choose_columns(transformer: ColumnTransformer, example: ArrayLike) -> ArrayLike:
    """Have a ColumnTransformer choose its columns, but leave its parts unfitted.

    It is fitted with "passthrough" in place of each part, and then gets clones of the
    parts back. The result is the example, with its columns in their new order.
    """
    given, remainder = transformer.transformers, transformer.remainder
    parts = {name: part for name, part, _ in given} | {"remainder": remainder}
    estimators = {name: p for name, p in parts.items() if not isinstance(p, str)}
    transformer.set_params(**dict.fromkeys(estimators, "passthrough"))
    output = transformer.fit_transform(example)
    transformer.set_params(transformers=given, remainder=remainder)
    transformer.transformers_ = [
        (name, clone(estimators[name]) if name in estimators else fitted, chosen)
        for name, fitted, chosen in transformer.transformers_
    ]
    return output


def _parts(
    transformer: ColumnTransformer, columns: Columns
) -> list[tuple[str, Transformer, Array]]:
    """List each part with its name, and with the indices of the columns that it gets.

    The parts must use every column exactly once.
    """
    # A selection may be of names, indices or a mask. Applied to a row whose values are
    # the columns' indices, each kind gives indices.
    header, indices = Header.of(columns.example), np.arange(len(columns.positions))
    row, parts = header.attach(indices[None]), []
    n_uses, is_remainder = np.zeros_like(indices), np.ones(len(indices), bool)
    for name, part, selection in transformer.transformers_:
        chosen = np.flatnonzero(is_remainder) if name == "remainder" else selection
        selected = _safe_indexing(row, chosen, axis=1)
        if 0 not in np.shape(selected):  # A part may select no columns.
            chosen = np.ravel(selected).astype(int)
            is_remainder[chosen] = False
            np.add.at(n_uses, chosen, part != "drop")
            parts.append((name, part, chosen))
    labels = indices if header.names is None else header.names
    if dropped := labels[n_uses == 0].tolist():
        advice = "Use remainder='passthrough', or drop them from X"
        refuse(transformer, f"it drops the columns {dropped}. {advice}")
    if repeated := labels[n_uses > 1].tolist():
        advice = "Give each column to one transformer, which may be a Pipeline"
        refuse(transformer, f"it repeats the columns {repeated}. {advice}")
    return [entry for entry in parts if entry[1] != "drop"]
