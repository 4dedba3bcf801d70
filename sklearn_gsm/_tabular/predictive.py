"""Predictive distributions on a column's own support: numbers, or levels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._cdf.network import log_mass
from .._gsm.conditioning.distribution import ConditionalDistribution, check_draws
from .._gsm.conditioning.terms import StudentTerms
from .._utils.parallel import map_threads
from .._utils.types import Array, RandomStateLike
from .._utils.validation import fits_in_memory
from .copula.levels import MAX_LOGIT
from .links import Link

# The density counts as constant over a cell whose latent width and mass are below this.
_NARROW = 1e-4
# A shortfall is the mean of the quantiles at this many nodes of Gauss's rule.
_N_NODES = 48


def empty_terms(n_rows: int, n_terms: int) -> Array:
    """Allocate Students' log-weights, locations, scales and degrees of freedom."""
    if not fits_in_memory(32.0 * n_rows * n_terms):
        raise ValueError(
            f"The distributions of {n_rows:,} rows wouldn't fit in memory. Pass the "
            "rows in parts."
        )
    return np.empty((n_rows, 4, n_terms))


def _students(terms: Array) -> StudentTerms:
    log_weights, locations, scales, df = terms.swapaxes(0, 1)
    return StudentTerms(log_weights, locations, scales, df[:, :1])


class LinkedDistribution(ConditionalDistribution):
    """A mixture of Students for each row's latent value, seen through a link.

    The CDF of a discrete column jumps at each value. The density is a value's mass over
    the width of its cell. ``terms`` are as ``empty_terms`` has them.
    """

    def __init__(self, terms: Array, link: Link, n_jobs: int | None) -> None:
        super().__init__([_students(terms)], n_jobs)
        self._array, self._link, self._support = terms, link, link.bounds
        self._latent = ConditionalDistribution(self._terms)

    def mean(self) -> Array:
        return (self._link.center + self._moment(1)).clip(*self._support)

    def var(self) -> Array:
        return np.maximum(self._moment(2) - self._moment(1) ** 2, 0)

    def _moment(self, power: int) -> Array:
        def of_chunk(rows: Array) -> Array:
            return self._link.moment(_students(self._array[rows]), power)

        chunks = self._chunks(np.arange(len(self)))
        return np.concatenate(list(map_threads(of_chunk, chunks, self._n_jobs)))

    def _log_density(self, x: Array, rows: Array) -> Array:
        lower, upper, log_widths = self._link.cells(x)
        middles = np.nan_to_num(lower / 2 + upper / 2)
        result = self._latent._log_density(middles, rows) + np.log(upper - lower)
        is_wide = ~(result < np.log(_NARROW / 4)) | (upper - lower > _NARROW)
        ends = (
            self._latent._logit_cdf(e[is_wide], rows[is_wide]) for e in (lower, upper)
        )
        result[is_wide] = log_mass(*ends)
        return result - log_widths

    def _logit_cdf(self, x: Array, rows: Array) -> Array:
        latent = self._link.at_most(x)
        return np.where(np.isinf(latent), latent, self._latent._logit_cdf(latent, rows))

    def _quantiles(self, logits: Array, rows: Array) -> Array:
        return self._link.values(self._latent._quantiles(logits, rows))

    def _shortfalls(self, logits: Array, rows: Array) -> Array:
        """Integrate the quantile function, over the fourth root of the level."""
        nodes, weights = np.polynomial.legendre.leggauss(_N_NODES)
        roots = (nodes + 1) / 2
        levels = logit(np.outer(roots**4, expit(logits))).clip(-MAX_LOGIT)
        quantiles = [self._quantiles(level, rows) for level in levels]
        return np.average(quantiles, axis=0, weights=weights * roots**3)

    def _draw(self, rows: Array, rng: np.random.RandomState) -> Array:
        return self._link.values(self._latent._draw(rows, rng))


class CategoricalDistribution:
    """The distribution of a category in each of many rows, given their other values.

    ``GSMCopula.predict_distribution`` returns it for a column of text or categories.

    Parameters
    ----------
    levels : sequence of length n_levels
        The levels that occurred in the training rows.
    probabilities : ndarray of shape (n_rows, n_levels)
        The probability of each level in each row.

    Attributes
    ----------
    levels : ndarray of shape (n_levels,)
        The levels, as Python objects.
    probabilities : ndarray of shape (n_rows, n_levels)
        Their probabilities, which sum to 1 in each row.

    See Also
    --------
    ConditionalDistribution : The distribution of a column of numbers.

    References
    ----------
    P. McCullagh, "Regression models for ordinal data", Journal of the Royal Statistical
    Society B 42(2), 1980.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import CategoricalDistribution
    >>> weather = CategoricalDistribution(["dry", "wet"], np.array([[0.8, 0.2]]))
    >>> weather.mode(), weather.pdf("wet")
    (array(['dry'], dtype=object), array([0.2]))
    """

    def __init__(self, levels: Sequence[object], probabilities: Array) -> None:
        self.levels = np.fromiter(levels, object, len(levels))
        self.probabilities = probabilities

    def __len__(self) -> int:
        return len(self.probabilities)

    def pdf(self, x: ArrayLike) -> Array:
        """Evaluate the probability of a level.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The levels. One that didn't occur in the training rows has probability 0.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The probabilities.
        """
        positions = {level: i for i, level in enumerate(self.levels)}
        find = np.vectorize(lambda level: positions.get(level, -1), otypes=[int])
        padded = np.c_[self.probabilities, np.zeros(len(self))]
        return padded[np.arange(len(self)), find(np.asarray(x, object))]

    def logpdf(self, x: ArrayLike) -> Array:
        """Evaluate the logarithm of ``pdf``.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The levels.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The log-probabilities, in nats.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def mode(self) -> Array:
        """Find the most probable level.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's level.
        """
        return self.levels[self.probabilities.argmax(axis=1)]

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: RandomStateLike | np.random.Generator = None,
    ) -> Array:
        """Draw independent levels.

        Parameters
        ----------
        size : int or tuple of int, default=None
            The shape of the result, as in SciPy. It must end in ``n_rows``, unless
            there is one row. None gives one level for each row.
        random_state : int, RandomState or Generator, default=None
            The seed.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The levels.
        """
        shape, rng = check_draws(size, len(self), random_state)
        cdf = self.probabilities.cumsum(axis=1)[:, :-1]
        return self.levels[(rng.random_sample(shape)[..., None] >= cdf).sum(axis=-1)]
