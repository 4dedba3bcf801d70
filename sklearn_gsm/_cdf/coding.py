"""The grid of quantized values, and tables of their probabilities for an entropy coder.

A column's grid is ``offset + k * width`` for all integers ``k``. Only values on it have
a code length, since bins around any other values would overlap.

A coder needs a finite alphabet, but a column's values are unbounded. So a table lists
the integers between two extreme quantiles, and one escape symbol stands for the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._stats.univariate import invert
from .._utils.types import Array
from .._utils.validation import check_unmasked
from .column import ColumnDistribution

# A value may be this many steps off its grid, as it is when written with few decimals.
_TOLERANCE = 0.01


class ProbabilityTable(NamedTuple):
    """The probabilities of one column's quantized values.

    Parameters
    ----------
    first : int
        The integer ``round((x - offset) / bin_width)`` that entry 0 stands for. The
        offset is 0 for values that are multiples of the width.
    probabilities : ndarray of shape (n_symbols,)
        The probability of each integer from ``first`` on. The last entry is the escape
        symbol, which has the probability of all other integers. The entries sum to 1.

    See Also
    --------
    MonotoneCDFDensity.probability_tables : Make one table for each column.
    MonotoneCDFDensity.code_length : The bits that an ideal entropy coder spends.

    References
    ----------
    J. Ballé, D. Minnen, S. Singh, S. J. Hwang and N. Johnston, "Variational image
    compression with a scale hyperprior", ICLR, 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import ProbabilityTable
    >>> table = ProbabilityTable(-1, np.array([0.2, 0.5, 0.2, 0.1]))
    >>> table.symbols(np.array([-1, 0, 1, 40])).tolist()
    [0, 1, 2, 3]
    """

    first: int
    probabilities: Array

    def symbols(self, integers: Array) -> Array:
        """Find the entry of the table for each quantized value.

        Parameters
        ----------
        integers : array-like of shape (n_samples,)
            The values of ``round((x - offset) / bin_width)``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into ``probabilities``, as int32. An integer outside the table gets
            the last index, which is the escape symbol.
        """
        check_unmasked(integers, "integers")
        entries = np.asarray(integers) - self.first
        escape = len(self.probabilities) - 1
        is_inside = (entries >= 0) & (entries < escape)
        return np.where(is_inside, entries, escape).astype(np.int32)


def precision_of(X: ArrayLike) -> float:
    """Return the relative rounding error of values, which is at least float32's."""
    is_half = getattr(X, "dtype", None) == np.float16
    return float(np.finfo(np.float16 if is_half else np.float32).eps)


def round_to_grid(
    X: Array, widths: Array, offsets: Array, precision: float
) -> tuple[Array, Array]:
    """Return the nearest points of the grids, and mark the values that aren't those."""
    nearest = offsets + widths * np.rint((X - offsets) / widths)
    return nearest, np.abs(X - nearest) > _TOLERANCE * widths + precision * np.abs(X)


def find_offsets(X: Array, widths: Array, precision: float) -> Array:
    """Return the point of each column's grid that is nearest to zero.

    Quantizers often round about a channel's median, which shifts the grid. But rows
    that aren't quantized show no grid, and get the multiples of the widths.
    """
    offsets, columns = np.zeros(len(widths)), np.flatnonzero(widths)
    for j in columns:
        x, width = X[:, j], widths[j]
        if round_to_grid(x, width, offsets[j], precision)[1].any():
            smallest = float(x[np.nanargmin(np.abs(x))])
            offsets[j] = smallest - width * np.rint(smallest / width)
            if round_to_grid(x, width, offsets[j], precision)[1].any():
                return np.zeros(len(widths))
    return offsets


def probability_table(
    column: ColumnDistribution, offset: float, tail_mass: float, max_size: int
) -> ProbabilityTable:
    """Tabulate the bins between the two quantiles that leave out ``tail_mass``.

    If those bins and the escape symbol are more than ``max_size``, the table is the
    window of that size with the most mass. The windows that are compared start at a
    grid of quantiles, whose logits are at most 0.1 apart between -10 and 10. No
    probability is zero, so that every symbol can be coded.
    """
    width = column.bin_width
    max_logit = -logit(tail_mass / 2)
    logits = np.r_[-max_logit, np.linspace(-1, 1, 201) * min(max_logit, 10), max_logit]
    quantiles = np.round((invert(column, logits) - offset) / width)
    window_ends = np.searchsorted(quantiles, quantiles + max_size - 1) - 1
    first = quantiles[np.argmax(expit(logits[window_ends]) - expit(logits))]

    integers = np.arange(first, min(quantiles[-1] + 1, first + max_size - 1))
    centers = offset + width * integers
    masses = width * np.exp(column.log_convolved_density(centers, width))
    lower, upper = column.logit_cdf(centers[[0, -1]] + [-width / 2, width / 2])
    masses = np.maximum(np.r_[masses, expit(lower) + expit(-upper)], 1e-300)
    return ProbabilityTable(int(first), masses / masses.sum())
