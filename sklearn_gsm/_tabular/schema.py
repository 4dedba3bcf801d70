"""The columns of a DataFrame as floats, and floats as those columns again.

A column's type decides what it means, and its values never do. Numbers, booleans and
decimals stay as they are. Dates and durations become seconds. Text and categories
become the codes 0, 1, 2 and so on, in an order that puts similar levels side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from .._utils.types import Array

Series = nw.Series[Any]

# A column with up to this many levels is a category, however few its rows are.
_FEW_LEVELS = 10
# Only the commonest levels of one category help to order the levels of another.
_LEVELS_COMPARED = 30
# To be remote, a new level gets this multiple of the number of levels as its code.
_CODE_OF_NEW_LEVEL = 10
SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column of numbers, booleans or decimals. ``example`` has one value at most."""

    example: Series

    def encode(self, column: Series, significance: float) -> Array:
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            column = column.cast(nw.Float64)
            return np.asarray(column.fill_null(np.nan).to_numpy(), np.float64)
        values, is_null = _as_objects(column)
        if not all(isinstance(v, Real | Decimal | np.bool_) for v in values[~is_null]):
            raise ValueError(f"Column {column.name!r} must hold numbers, as in fit.")
        return np.where(is_null, np.nan, values).astype(np.float64)

    def decode(self, x: Array) -> Series:
        """Return the nearest values that the column's type can hold."""
        dtype, values, [first] = self.example.dtype, x, self.example.to_list() or [0.0]
        if isinstance(first, bool | np.bool_):
            values = x > 0.5
        elif isinstance(first, Decimal):
            values = np.array([Decimal(str(v)) for v in x.tolist()])
        elif dtype.is_integer():
            limits = np.iinfo("int64" if dtype == nw.Int128 else str(dtype).lower())
            # The largest integer of 64 bits would be rounded up, and overflow.
            largest = np.nextafter(limits.max + 1.0, 0)
            values = np.rint(x).clip(limits.min, largest).astype(limits.dtype)
        return _like(self.example, values.tolist() if dtype == nw.Decimal else values)


@dataclass(frozen=True, eq=False)
class Times:
    """A column of dates or durations. ``example`` has one value at most."""

    example: Series

    def encode(self, column: Series, significance: float) -> Array:
        if column.is_null().all():
            return np.full(len(column), np.nan)
        if not isinstance(_kind_of(column), Times):
            raise ValueError(f"Column {column.name!r} must hold times, as in fit.")
        return np.asarray(times_as_numbers(_times_of(column), SECOND))

    def decode(self, x: Array) -> Series:
        dtype = _times_of(self.example).dtype
        unit = float(unit_of(dtype) / SECOND)
        # Whole seconds are converted apart from the rest, so that they stay exact.
        seconds = np.floor(x) if unit < 1 else np.zeros(len(x))
        limit = 2.0**62 * min(unit, 1)
        ticks = np.rint((x - seconds) / unit).astype(np.int64)
        ticks += seconds.clip(-limit, limit).astype(np.int64) * round(1 / unit)
        return _like(self.example, ticks.view(dtype))


@dataclass(frozen=True, eq=False)
class Category:
    """A column of text or categories, whose codes are positions in ``levels``.

    The chance that a new row has a new level is estimated by the share of the rows
    whose level occurs only once (Good, 1953).
    """

    levels: Series
    chance_of_new: float

    @property
    def example(self) -> Series:
        return self.levels[:1]

    def encode(self, column: Series, significance: float) -> Array:
        codes = {level: float(i) for i, level in enumerate(self.levels.to_list())}
        is_rare = self.chance_of_new < significance
        of_new = _CODE_OF_NEW_LEVEL * len(codes) if is_rare else np.nan
        values, is_null = _as_objects(column)
        x = np.full(len(values), np.nan)
        x[~is_null] = [codes.get(value, of_new) for value in values[~is_null]]
        return x

    def decode(self, x: Array) -> Series:
        if not len(self.levels):
            return _like(self.levels, np.full(len(x), None))
        return self.levels[np.rint(x).clip(0, len(self.levels) - 1).astype(int)]


Kind = Numbers | Times | Category


@dataclass(frozen=True, eq=False)
class Schema:
    """The name and the kind of each column. Both are empty for an array."""

    names: Sequence[str] = ()
    kinds: Sequence[Kind] = ()

    @classmethod
    def of(cls, X: ArrayLike) -> Self:
        """Read the types. The levels of a category are in the order that they occur."""
        if (frame := as_frame(X)) is None:
            return cls()
        kinds = [_kind_of(frame.get_column(name)) for name in frame.columns]
        return cls(frame.columns, kinds)

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(kind, Numbers) for kind in self.kinds)

    @property
    def is_category(self) -> Array:
        return np.array([isinstance(kind, Category) for kind in self.kinds], bool)

    def levels(self, position: int) -> list[object]:
        """Return a category's levels by their codes, and none for any other column."""
        kind = self.kinds[position] if self.kinds else None
        return kind.levels.to_list() if isinstance(kind, Category) else []

    def with_target(self, y: ArrayLike) -> Self:
        """Append a column of floats, with the name of ``y`` if that is free."""
        if not self.kinds:
            return self
        name: Any = str(getattr(y, "name", None) or "y")
        while name in self.names:
            name = f"{name}_"
        # scikit-learn refuses names of mixed types.
        if isinstance(last := max(self.names), int):
            name = last + 1
        backend = self.kinds[0].example.implementation
        column = Numbers(nw.new_series(name, [0.0], backend=backend))
        return type(self)([*self.names, name], [*self.kinds, column])

    def encode(self, X: ArrayLike, significance: float = 0) -> ArrayLike:
        """Return a table of numbers alone, with the names that ``X`` has.

        A level that ``fit`` never saw gets a remote code if the chance of that is below
        ``significance``. Otherwise it is missing.
        """
        frame = as_frame(X)
        if frame is None and not self.is_numeric:
            raise ValueError(
                "The model was fitted to a DataFrame with columns that aren't numbers. "
                "Pass a DataFrame with the same columns."
            )
        if frame is None or self.is_numeric:
            return X
        if frame.columns != self.names:
            raise ValueError(
                "The feature names should match those that were passed during fit, in "
                f"the same order. Expected {self.names}; got {frame.columns}."
            )
        columns = {
            name: kind.encode(frame.get_column(name), significance)
            for name, kind in zip(self.names, self.kinds, strict=True)
        }
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    def encode_value(self, position: int, value: object) -> float:
        """Return the number for one value of a column, or NaN for an unknown level."""
        if self.is_numeric:
            return float(value)  # type: ignore[arg-type]
        kind = self.kinds[position]
        example = kind.example
        column = nw.new_series(example.name, [value], backend=example.implementation)
        return float(kind.encode(column, 0)[0])

    def decode(self, rows: Array) -> ArrayLike:
        """Return rows of floats in the form that ``fit`` was given."""
        if not self.kinds:
            return rows
        pairs = zip(self.kinds, rows.T, strict=True)
        frames = [nw.maybe_reset_index(k.decode(x).to_frame()) for k, x in pairs]
        return nw.concat(frames, how="horizontal").to_native()

    def fill(self, X: ArrayLike, rows: Array) -> ArrayLike:
        """Return ``X`` with the values of ``rows`` where it has none.

        A DataFrame stays one, with its index. A column that has no value at all can't
        show its type, and takes the one that it had in ``fit``.
        """
        if (frame := as_frame(X)) is None:
            return rows
        columns = []
        for j, kind in enumerate(self.kinds or Schema.of(X).kinds):
            column = frame[:, j]
            is_missing = np.isnan(kind.encode(column, np.inf))
            if not is_missing.any() or _has_no_levels(kind):
                continue
            values = kind.decode(rows[is_missing, j]).alias(column.name)
            if values.implementation != frame.implementation:
                values = _like(column, values.to_list())
            if not is_missing.all():
                values = _interleave(column.filter(~is_missing), values, is_missing)
            columns.append(values)
        filled = nw.maybe_reset_index(frame).with_columns(
            *map(nw.maybe_reset_index, columns)
        )
        if (index := nw.maybe_get_index(frame)) is not None:
            return filled.to_native().set_axis(index)
        return filled.to_native()

    def with_ordered_levels(
        self, rows: Array, weights: Array, target: Array | None
    ) -> tuple[Self, Array]:
        """Order each category's levels, and return the rows with their new codes.

        With a target, the levels follow its mean rank (Fisher, 1958). Otherwise they
        follow the first principal axis of their means of all the other columns, as in
        correspondence analysis. Neither depends on the names or the order of levels.
        """
        if not self.is_category.any():
            return self, rows
        if target is None:
            summaries = list(map(_summaries, rows.T, self.is_category))
        kinds, rows = list(self.kinds), rows.copy()
        for j, kind in enumerate(kinds):
            if isinstance(kind, Category):
                if target is None:
                    # Zeros stand for the column itself, which may be the only one.
                    own = np.zeros_like(summaries[j])
                    others = np.hstack([own, *summaries[:j], *summaries[j + 1 :]])
                else:
                    others = _summaries(target, is_category=False)
                is_seen = ~np.isnan(rows[:, j])
                if not weights[is_seen].any():
                    kinds[j] = replace(kind, levels=kind.levels[:0])
                    continue
                codes = rows[is_seen, j].astype(int)
                order = _order_levels(codes, weights[is_seen], others[is_seen])
                kinds[j] = replace(kind, levels=kind.levels[order])
                positions = np.full(len(kind.levels), np.nan)
                positions[order] = np.arange(len(order))
                rows[is_seen, j] = positions[codes]
        return replace(self, kinds=kinds), rows


def as_frame(X: ArrayLike) -> nw.DataFrame[Any] | None:
    """Return narwhals' view of a DataFrame, or None for anything else."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def as_times(values: ArrayLike) -> ArrayLike:
    """Return NumPy's dates in UTC, or its durations. Other values stay as they are."""
    if (array := np.asarray(values)).dtype.kind in "mM":
        return array
    times = list(map(_naive_time, array.flat)) if array.dtype == object else []
    if all(time is None for time in times):
        return values
    is_duration = any(isinstance(time, timedelta) for time in times)
    return np.array(times, "m8" if is_duration else "M8").reshape(array.shape)


def times_as_numbers(values: ArrayLike, unit: np.timedelta64) -> ArrayLike:
    """Count durations, or dates since 1970, in this unit. Other values stay."""
    if (times := np.asarray(as_times(values))).dtype.kind not in "mM":
        return values
    return (times - np.zeros((), times.dtype)) / unit


def unit_of(dtype: np.dtype) -> np.timedelta64:
    """Return the unit of a type of dates or durations, and a second for any other."""
    return np.diff(np.arange(2).view(dtype))[0] if dtype.kind in "mM" else SECOND


def _kind_of(column: Series) -> Kind:
    """Read a column's type, or for pandas' objects the types of its values."""
    observed = column.drop_nulls()
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return Numbers(observed[:1])
    if column.dtype.is_temporal() and column.dtype != nw.Time:
        return Times(observed[:1])
    if not (values := observed.to_list()):
        return Category(observed, chance_of_new=1.0)
    if column.dtype == nw.Object:
        if all(isinstance(v, Real | Decimal | np.bool_) for v in values):
            return Numbers(observed[:1])
        if all(isinstance(v, date | timedelta) for v in values):
            return Times(observed[:1])
    _, first, counts = np.unique(
        np.array(list(map(repr, values))), return_index=True, return_counts=True
    )
    chance_of_new = np.sum(counts == 1) / len(values)
    if len(first) > _FEW_LEVELS and chance_of_new > 0.5:
        raise ValueError(
            f"Column {column.name!r} has {len(first):,} different values in "
            f"{len(values):,} rows, as names and identifiers do. Drop the column, or "
            "convert it to numbers or dates."
        )
    return Category(observed[np.sort(first)], chance_of_new)


def _has_no_levels(kind: Kind) -> bool:
    return isinstance(kind, Category) and not len(kind.levels)


def _as_objects(column: Series) -> tuple[Array, Array]:
    """Return the values as Python objects, and a mask of those that are missing."""
    values = np.fromiter(column.to_list(), object, len(column))
    return values, np.asarray(column.is_null().to_numpy(), bool)


def _naive_time(value: object) -> date | timedelta | None:
    """Return a duration, a date without a time zone, or None for any other value."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    # pandas' NaT is a date that differs from itself.
    return value if isinstance(value, date | timedelta) and value == value else None


def _times_of(column: Series) -> Array:
    """Return a column's values as ``as_times`` does."""
    if getattr(column.dtype, "time_zone", None):
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return np.asarray(as_times(column.to_numpy()))


def _like(example: Series, values: ArrayLike) -> Series:
    """Return a column with the name and exactly the type of ``example``."""
    column = nw.new_series(example.name, values, backend=example.implementation)
    if zone := getattr(example.dtype, "time_zone", None):
        column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if not example.implementation.is_pandas():
        return column.cast(example.dtype)
    # One type of narwhals stands for several of pandas, such as int64 and Int64.
    native, dtype = column.to_native(), example.to_native().dtype
    if example.dtype == nw.Object:
        native = type(native)(np.asarray(values).astype(object), name=example.name)
    return nw.from_native(native.astype(dtype), series_only=True)


def _interleave(observed: Series, filled: Series, is_filled: Array) -> Series:
    """Merge two parts of a column, in a type that holds both."""
    parts = [part.to_frame().to_native() for part in (observed, filled)]
    library = nw.get_native_namespace(observed)
    options = {"how": "vertical_relaxed"} if observed.implementation.is_polars() else {}
    joined = library.concat(parts, **options)
    positions = np.argsort(is_filled, kind="stable").argsort()
    return nw.from_native(joined, eager_only=True)[positions, 0]


def _summaries(x: Array, is_category: bool) -> Array:
    """Return a column's standardized ranks, or the indicators of its common levels."""
    if is_category:
        counts = np.bincount(x[~np.isnan(x)].astype(int))
        common = np.argsort(-counts, kind="stable")[:_LEVELS_COMPARED]
        return (x[:, None] == common) / np.sqrt(counts[common] / len(x) + 1e-12)
    ranks = rankdata(x, nan_policy="omit")
    ranks = np.nan_to_num(ranks - np.nanmean(ranks))
    return ranks[:, None] / (ranks.std() or 1)


def _order_levels(codes: Array, weights: Array, others: Array) -> Array:
    """Sort the levels that have any weight along the principal axis of their means.

    Each mean is shrunk by one row, so that a rare level doesn't land at an end. Of the
    axis's two directions, the one that puts the commonest level low is taken.
    """
    counts = np.bincount(codes, weights)
    centered = others - np.average(others, axis=0, weights=weights)
    sums = np.column_stack([np.bincount(codes, weights * x) for x in centered.T])
    means = sums / (counts[:, None] + 1)
    axis = np.linalg.svd(np.sqrt(counts)[:, None] * means, full_matrices=False)[2][0]
    positions = (means @ axis).round(9)
    positions *= -np.sign(positions[counts.argmax()]) or 1
    order = np.lexsort((-counts, positions))
    return order[counts[order] > 0]
