"""Column names, for estimators that were fitted to a DataFrame."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from .lazy import is_lazy, made_up_rows
from .types import Array


@dataclass(frozen=True, eq=False)
class Header:
    """The names of a DataFrame's columns, and its library. An array has neither.

    Names without a library go to pandas or polars, which all of scikit-learn takes.
    """

    names: Array | None
    library: str | None = None

    @classmethod
    def of(cls, table: ArrayLike) -> Self:
        """Read the header of a table. A Dask DataFrame counts as one of pandas."""
        given: Any = made_up_rows(table) if is_lazy(table) else table
        if not nw.dependencies.is_into_dataframe(given):
            return cls(None)
        frame = nw.from_native(given, eager_only=True)
        names, library = np.fromiter(frame.columns, object), frame.implementation.value
        return cls(names, library if library in ("pandas", "polars") else None)

    def select(self, columns: Array) -> Self:
        """Return the header of the columns at these positions, or under this mask."""
        return self if self.names is None else replace(self, names=self.names[columns])

    def attach(self, rows: Array) -> ArrayLike:
        """Copy the rows into a DataFrame with these names, or an array without any."""
        if self.names is None:
            return rows.copy(order="K")
        library: Any = self.library or ("pandas" if find_spec("pandas") else "polars")
        columns = dict(zip(self.names, rows.T.copy(), strict=True))
        return nw.from_dict(columns, backend=library).to_native()
