"""Checks of parameters, rows, weights and sizes. Each error names what was wrong."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .lazy import in_memory
from .types import Array, RandomStateLike

T = TypeVar("T")

# float32 input is kept as it is, and any other type becomes float64.
FLOAT_DTYPES = (np.float64, np.float32)


def check_count(
    value: object, name: str, minimum: int = 1, maximum: int | None = None
) -> None:
    """Refuse anything but an integer within these limits."""
    check_scalar(value, name, Integral, min_val=minimum, max_val=maximum)


def check_n_samples(n_samples: int, n_features: int) -> None:
    """Refuse a number of rows to draw that isn't positive or wouldn't fit in memory."""
    check_count(n_samples, "n_samples")
    if not fits_in_memory(8.0 * n_samples * (2 * n_features + 2)):
        raise ValueError(f"n_samples={n_samples} rows wouldn't fit in memory.")


def check_flag(value: object, name: str) -> bool:
    """Refuse anything but True or False, and return the value."""
    return bool(check_scalar(value, name, (bool, np.bool_)))


def check_positive(value: object, name: str) -> None:
    """Refuse anything but None or a finite number above zero."""
    is_positive = isinstance(value, Real) and 0 < float(value) < np.inf
    if value is not None and not is_positive:
        raise ValueError(f"{name} must be a positive number or None; got {value!r}.")


def check_option(value: object, name: str, options: Collection[str]) -> str:
    """Refuse anything but one of these strings, and return the value."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")
    return value


def choose(options: Mapping[str, T], value: object, name: str) -> T:
    """Return the option that the parameter ``name`` selects by its string."""
    return options[check_option(value, name, options)]


def check_common_parameters(owner: object) -> None:
    """Check the parameters that have the same meaning wherever they appear.

    They are ``n_jobs``, ``verbose``, ``random_state``, ``max_iter`` and
    ``max_samples``. Any that ``owner`` lacks is skipped.
    """
    n_jobs, seed = getattr(owner, "n_jobs", None), getattr(owner, "random_state", None)
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise ValueError(f"n_jobs must be a non-zero integer or None; got {n_jobs!r}.")
    if not (seed is None or seed is np.random):
        check_scalar(seed, "random_state", (Integral, np.random.RandomState))
    if isinstance(seed, Integral):
        check_count(seed, "random_state", 0, 2**32 - 1)
    check_scalar(getattr(owner, "verbose", False), "verbose", (Integral, np.bool_))
    check_count(getattr(owner, "max_iter", 1), "max_iter")
    if (max_samples := getattr(owner, "max_samples", None)) is not None:
        check_count(max_samples, "max_samples")


def check_tol(tol: object) -> None:
    """Refuse a convergence tolerance that isn't a number of at least zero."""
    if not (isinstance(tol, Real) and float(tol) >= 0):
        raise ValueError(f"tol must be a non-negative number; got {tol!r}.")


def draw_seed(random_state: RandomStateLike) -> int:
    """Draw an integer that can seed another generator."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def sampling_random_state(
    estimator: BaseEstimator, random_state: RandomStateLike
) -> np.random.RandomState:
    """Return the generator for ``random_state``, or for the estimator's if None."""
    seed = estimator.random_state if random_state is None else random_state
    return check_random_state(seed)


def check_unmasked(values: object, name: str) -> None:
    """Refuse a masked array, or a list of them, in which any value is masked.

    Conversion to an array drops the mask, so the values under it would become data.
    """
    parts = values if isinstance(values, list | tuple) else [values]
    if any(map(np.ma.is_masked, parts)):
        raise ValueError(
            f"{name} has masked values, and missing values aren't supported. Drop the "
            "rows that have them, or fill them in."
        )


def missing_as_nan(values: T) -> T:
    """Replace masked values, and pandas' NA among objects, by NaN.

    scikit-learn's validation already converts None, polars' null, and the NA of pandas'
    nullable types. Any other input is returned as it is.
    """
    given: Any = values
    if isinstance(given, list | tuple) and any(map(np.ma.is_masked, given)):
        given = np.ma.stack(given)
    if np.ma.is_masked(given):
        given = np.where(given.mask, np.nan, given.data)
    if (pandas := sys.modules.get("pandas")) is None:  # Then there is no NA.
        return given
    if isinstance(given, pandas.DataFrame) and given.dtypes.eq(object).any():
        objects, given = given.dtypes.eq(object).to_numpy(), given.copy()
        given.iloc[:, objects] = missing_as_nan(given.iloc[:, objects].to_numpy())
    elif isinstance(given, list | tuple | np.ndarray | pandas.Series):
        array = np.asarray(given)
        if array.dtype == object:
            given = np.where(pandas.isna(array), np.nan, array)
    return given


def as_floats(values: ArrayLike) -> Array:
    """Convert values of any shape to float64, with NaN for those that are missing."""
    return np.asarray(missing_as_nan(values), dtype=np.float64)


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> Array | None:
    """Return one non-negative float64 weight per sample, or None if none was given."""
    if sample_weight is None:
        return None
    check_unmasked(sample_weight, "sample_weight")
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


def weights_or_ones(weights: Array | None, n_samples: int) -> Array:
    """Return the weights, or for None a read-only view of ones that takes no memory."""
    return np.broadcast_to(1.0, n_samples) if weights is None else weights


def check_training_rows(
    estimator: BaseEstimator,
    X: ArrayLike,
    sample_weight: ArrayLike | None,
    reset: bool = True,
    takes_empty_columns: bool = False,
) -> tuple[Array, Array | None]:
    """Validate the arguments of ``fit``, and return the rows and their weights.

    The weights are None if every row counts once. They are frequency weights, so their
    total sets how much a fit is regularized. Positive weights that average less than 1
    can only be proportions, so they are scaled up to a mean of 1.

    A first fit, which has ``reset``, needs an observed value in each column, unless it
    ``takes_empty_columns``.
    """
    rows = validate_rows(estimator, X, reset=reset)
    weights = check_weights(sample_weight, len(rows))
    if weights is not None:
        mean = weights.sum() / np.count_nonzero(weights)
        weights = weights / mean if mean < 1 else weights
    if reset and not takes_empty_columns:
        check_observed(estimator, rows, weights)
    return rows, weights


def check_observed(estimator: BaseEstimator, X: Array, weights: Array | None) -> None:
    """Refuse training rows in which some column has no value, and name the column."""
    counted = np.ones(len(X), bool) if weights is None else weights > 0
    suspects = np.isnan(X[counted.argmax()]) if len(X) else np.ones(X.shape[1])
    for j in np.flatnonzero(suspects):
        if np.isnan(X[counted, j]).all():
            names = getattr(estimator, "feature_names_in_", range(X.shape[1]))
            raise ValueError(
                f"Column {names[j]!r} has no observed value: it is missing (NaN) in "
                "every training row that counts. Drop the column."
            )


def check_rows(
    estimator: BaseEstimator, X: ArrayLike, ensure_all_finite: bool | None = None
) -> Array:
    """Validate rows against those that ``estimator`` was fitted to."""
    check_is_fitted(estimator)
    return validate_rows(estimator, X, False, ensure_all_finite)


def check_n_columns(
    estimator: BaseEstimator, X: ArrayLike, allow_nan: bool = False
) -> Array:
    """Validate an array that has one column per feature but needn't have their names.

    Probability levels, frequencies and transformed rows are such arrays.
    """
    check_is_fitted(estimator)
    if not allow_nan:
        check_unmasked(X, "The input")
    rule = "allow-nan" if allow_nan else True
    rows = check_array(missing_as_nan(X), dtype=FLOAT_DTYPES, ensure_all_finite=rule)
    if rows.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"Got {rows.shape[1]} features; expected {estimator.n_features_in_}."
        )
    return rows


def check_columns(
    estimator: BaseEstimator, columns: Sequence[int | str], name: str
) -> Array:
    """Turn names and positions, which may be negative, into distinct positions."""
    d, names = estimator.n_features_in_, getattr(estimator, "feature_names_in_", [])
    lookup: dict = {j: j % d for j in range(-d, d)}
    lookup |= {label: j for j, label in enumerate(names)}
    wanted = [columns] if np.ndim(columns) == 0 else list(columns)
    # A mask of booleans is refused, because it would be read as positions 0 and 1.
    positions = [
        lookup.get(c, -1) if np.isscalar(c) else -1
        for c in wanted
        if type(c) not in (bool, np.bool_)
    ]
    if not wanted or -1 in positions or len(set(positions)) < len(wanted):
        raise ValueError(
            f"{name} must be distinct positions or names of the {d} columns; "
            f"got {columns!r}."
        )
    return np.array(positions)


def as_rows(X: ArrayLike) -> Array:
    """Convert a partition to floats, with NaN for missing values. Names are ignored."""
    _check_numeric(X := missing_as_nan(X))
    rules = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 0}
    return check_array(X, dtype=FLOAT_DTYPES, input_name="X", **rules)


def validate_rows(
    estimator: BaseEstimator,
    X: ArrayLike,
    reset: bool,
    finite: bool | None = None,
    allow_nan: bool = False,
) -> Array:
    """Convert rows to floats, and record or check their number of columns and names.

    Values may be missing if ``allow_nan`` or the estimator's tags say so. With
    ``finite=False``, the caller checks for infinity itself.
    """
    X = in_memory(X)
    if allow_nan or get_tags(estimator).input_tags.allow_nan:
        X, rule = missing_as_nan(X), "allow-nan" if finite is None else finite
    else:
        check_unmasked(X, "X")
        rule = True
    _check_numeric(X)
    return validate_data(
        estimator, X, dtype=FLOAT_DTYPES, reset=reset, ensure_all_finite=rule
    )


def _check_numeric(table: object) -> None:
    """Refuse a DataFrame's column of text or of times, and name it.

    NumPy would read ``"02139"`` as a number, and a missing date as -9.2e18.
    """
    if not nw.dependencies.is_into_dataframe(table):
        return
    frame = nw.from_native(table, eager_only=True)
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            raise TypeError(
                f"Column {name!r} holds dates or durations. Convert it to numbers, "
                "such as days since a start, or drop it."
            )
        if dtype.is_numeric() or dtype == nw.Boolean:
            continue
        for value in frame.get_column(name).to_list():
            if isinstance(value, str):
                raise ValueError(
                    f"Column {name!r} holds text such as {value!r}. Encode it as "
                    "numbers or as indicators, as scikit-learn's OrdinalEncoder and "
                    "OneHotEncoder do, or drop it."
                )


def fits_in_memory(n_bytes: float) -> bool:
    """Tell whether this much can be reserved, and is under 80% of the memory.

    Reserving an array touches none of its pages, so it costs no time. Linux may grant
    more than it has, hence the second test. Windows has no ``sysconf``, but grants only
    what it can deliver.
    """
    try:
        np.empty(int(n_bytes), np.uint8)
    except (MemoryError, OverflowError, ValueError):
        return False
    if not hasattr(os, "sysconf"):
        return True
    return n_bytes < 0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_memory(n_bytes: float) -> None:
    """Raise a ``MemoryError`` unless rows of this size fit in memory."""
    if not fits_in_memory(n_bytes):
        raise MemoryError(
            f"These rows need {n_bytes / 2**30:,.1f} GiB, more than this machine can "
            "hold. Keep fewer of them with max_samples."
        )
