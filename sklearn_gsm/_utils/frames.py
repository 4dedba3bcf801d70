"""Column names, for estimators that were fitted to a DataFrame."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .types import Array


@dataclass(frozen=True, eq=False)
class Header:
    """The names of a table's columns, or None, and the library of its DataFrame."""

    names: Array | None
    library: str | None = None

    @classmethod
    def of(cls, table: ArrayLike) -> Self:
        """Read the names that scikit-learn would record for this table."""
        reader = BaseEstimator()
        validate_data(reader, table, skip_check_array=True)
        library = type(table).__module__.partition(".")[0]
        names = getattr(reader, "feature_names_in_", None)
        return cls(names, library if library in ("pandas", "polars") else None)

    def attach(self, rows: Array) -> ArrayLike:
        """Copy the rows into a DataFrame with these names, or an array without any."""
        if self.names is None:
            return rows.copy()
        if self.library == "polars" or not find_spec("pandas"):
            import polars as pl

            return pl.DataFrame(rows.copy(), schema=list(self.names), orient="row")
        import pandas as pd

        return pd.DataFrame(rows, columns=self.names, copy=True)
