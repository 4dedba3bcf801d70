"""``ConditionalDistribution``: for each row, the distribution of one value."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit
from sklearn.utils import check_random_state

from ..._stats.logspace import draw_classes, log_sum_exp
from ..._stats.univariate import invert_each
from ..._utils.parallel import map_threads
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import as_floats, fits_in_memory
from .terms import Terms

# Values are evaluated in chunks of this many terms, so that they stay in the cache.
_CHUNK_TERMS = 2**14


class ConditionalDistribution:
    """The distribution of one column in each of many rows, given their other values.

    ``predict_distribution`` returns it. It has the methods of a frozen SciPy
    distribution whose parameters have the shape ``(n_rows,)``. So an argument may be a
    number, one value for each row, or an array of shape ``(n_values, 1)``, which gives
    every value for every row. Probabilities keep their relative accuracy in both tails.

    From ``GSMCopula`` and ``GSMRegressor``, quantiles and draws keep to the column's
    bounds, step and exact zeros. The CDF then jumps at each discrete value, and the
    density there is the value's probability over the width of its cell.

    Parameters
    ----------
    terms : sequence of Terms
        The parts of each row's mixture. The estimator builds them.
    n_jobs : int, default=None
        The number of threads that share the rows.

    See Also
    --------
    GSMDensity.predict_distribution : The distribution of any column of a joint model.
    GSMRegressor.predict_distribution : The predictive distribution of a regression.

    References
    ----------
    S. Cambanis, S. Huang and G. Simons, "On the theory of elliptically contoured
    distributions", Journal of Multivariate Analysis 11, 1981.

    Examples
    --------
    Under heavy tails, a large value in one column makes the others less certain.

    >>> import numpy as np
    >>> from sklearn_gsm import GSMDensity, StudentPrior
    >>> model = GSMDensity.from_parameters([0, 0], [[2, 1], [1, 2]], StudentPrior(3))
    >>> distribution = model.predict_distribution([[np.nan, 0], [np.nan, 10]])
    >>> distribution.mean().round(2)
    array([0., 5.])
    >>> distribution.ppf([[0.05], [0.95]]).round(1)
    array([[-2.3, -4.5],
           [ 2.3, 14.5]])
    """

    def __init__(self, terms: Sequence[Terms], n_jobs: int | None = None) -> None:
        self._terms, self._n_jobs = terms, n_jobs
        self._support = -np.inf, np.inf

    def __len__(self) -> int:
        return len(self._terms[0].scales)

    def __repr__(self) -> str:
        return f"<ConditionalDistribution of {len(self)} rows>"

    def logpdf(self, x: ArrayLike) -> Array:
        """Evaluate the log-density.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The values.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The log-densities, in nats.
        """
        return self._map(self._log_density, x, at_infinities=(-np.inf, -np.inf))

    def pdf(self, x: ArrayLike) -> Array:
        """Evaluate the density.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The values.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The densities.
        """
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Array:
        """Evaluate the cumulative distribution function.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The values.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The probabilities of being at most ``x``.
        """
        return expit(self._map(self._logit_cdf, x))

    def sf(self, x: ArrayLike) -> Array:
        """Evaluate the survival function, ``1 - cdf(x)``.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The values.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The probabilities of exceeding ``x``.
        """
        return expit(-self._map(self._logit_cdf, x))

    def logcdf(self, x: ArrayLike) -> Array:
        """Evaluate the logarithm of ``cdf``, also where that would underflow.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The values.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The log-probabilities of being at most ``x``.
        """
        return log_expit(self._map(self._logit_cdf, x))

    def logsf(self, x: ArrayLike) -> Array:
        """Evaluate the logarithm of ``sf``, also where that would underflow.

        Parameters
        ----------
        x : array-like of a shape that broadcasts with (n_rows,)
            The values.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The log-probabilities of exceeding ``x``.
        """
        return log_expit(-self._map(self._logit_cdf, x))

    def ppf(self, q: ArrayLike) -> Array:
        """Evaluate the quantile function, the inverse of ``cdf``.

        Parameters
        ----------
        q : array-like of a shape that broadcasts with (n_rows,)
            Probabilities from 0 to 1.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The values below which the column lies with those probabilities.
        """
        logits = logit(_check_probabilities(q, "q"))
        return self._map(self._quantiles, logits, self._support)

    def isf(self, q: ArrayLike) -> Array:
        """Evaluate the inverse of ``sf``.

        Parameters
        ----------
        q : array-like of a shape that broadcasts with (n_rows,)
            Probabilities from 0 to 1.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The values above which the column lies with those probabilities.
        """
        logits = -logit(_check_probabilities(q, "q"))
        return self._map(self._quantiles, logits, self._support)

    def expected_shortfall(self, q: ArrayLike) -> Array:
        """Compute the mean below the quantile ``ppf(q)``.

        Parameters
        ----------
        q : array-like of a shape that broadcasts with (n_rows,)
            Probabilities from 0 to 1.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The means. They are ``-inf`` if the tails are too heavy to have one.
        """
        levels = _check_probabilities(q, "q")
        result = self._map(self._shortfalls, logit(levels), self._support)
        return np.where(levels == 1, np.nan_to_num(self.mean(), nan=-np.inf), result)

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """Compute the interval that leaves equal probabilities below and above it.

        Parameters
        ----------
        confidence : array-like of a shape that broadcasts with (n_rows,)
            The probability within the interval, from 0 to 1.

        Returns
        -------
        low : ndarray of shape (..., n_rows)
            The lower ends.
        high : ndarray of shape (..., n_rows)
            The upper ends.
        """
        tail = (1 - _check_probabilities(confidence, "confidence")) / 2
        return self.ppf(tail), self.isf(tail)

    def median(self) -> Array:
        """Compute the median.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's median.
        """
        return self.ppf(0.5)

    def mean(self) -> Array:
        """Compute the mean.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's mean, or NaN if its tails are too heavy for it to have one. That
            can happen only if none of its other values is observed.
        """
        exist = np.all([part.have_means().all(axis=1) for part in self._terms], axis=0)
        return np.where(exist, self._centers, np.nan)

    def var(self) -> Array:
        """Compute the variance.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's variance, which is infinite if its tails are heavy enough.
        """
        total = np.zeros(len(self))
        for part in self._terms:
            squares = (part.locations - self._centers[:, None]) ** 2
            squares += part.scales**2 * part.variances()
            weights = np.exp(part.log_weights)
            total += (weights * np.where(weights > 0, squares, 0)).sum(axis=1)
        return total

    def std(self) -> Array:
        """Compute the standard deviation.

        Returns
        -------
        ndarray of shape (n_rows,)
            The square root of ``var``.
        """
        return np.sqrt(self.var())

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: RandomStateLike | np.random.Generator = None,
    ) -> Array:
        """Draw independent values.

        Parameters
        ----------
        size : int or tuple of int, default=None
            The shape of the result, as in SciPy. It must end in ``n_rows``, unless
            there is one row. None gives one value for each row.
        random_state : int, RandomState or Generator, default=None
            The seed.

        Returns
        -------
        ndarray of shape (..., n_rows)
            The values.
        """
        shape, rng = check_draws(size, len(self), random_state)
        out = np.empty(shape)
        for chunk in self._chunks(np.arange(out.size)):
            out.flat[chunk] = self._draw(chunk % len(self), rng)
        return out

    @cached_property
    def _centers(self) -> Array:
        """The weighted mean of each row's locations."""
        parts = [np.exp(part.log_weights) * part.locations for part in self._terms]
        return np.hstack(parts).sum(axis=1)

    def _chunks(self, indices: Array) -> list[Array]:
        widest = max(part.scales.shape[1] for part in self._terms)
        size = max(_CHUNK_TERMS // widest, 1)
        return [indices[i : i + size] for i in range(0, len(indices), size)]

    def _map(
        self,
        function: Callable[[Array, Array], Array],
        values: ArrayLike,
        at_infinities: tuple[float, float] = (-np.inf, np.inf),
    ) -> Array:
        """Broadcast the values, and apply ``function(values, rows)`` to finite ones."""
        values = as_floats(values)
        if len(self) > 1 and values.shape[-1:] not in [(), (1,), (len(self),)]:
            raise ValueError(
                f"Values of shape {values.shape} don't broadcast with the {len(self)} "
                "rows. To evaluate each value for every row, give them the shape "
                "(n_values, 1)."
            )
        out = values * np.ones(len(self))
        flat = out.ravel()
        chunks = self._chunks(np.flatnonzero(np.isfinite(flat)))
        flat[flat == np.inf], flat[flat == -np.inf] = at_infinities[::-1]

        def fill(chunk: Array) -> None:
            flat[chunk] = function(flat[chunk], chunk % len(self))

        list(map_threads(fill, chunks, self._n_jobs))
        return flat.reshape(out.shape)

    def _standardized(self, x: Array, rows: Array) -> Iterator[tuple[Terms, Array]]:
        for part in self._terms:
            with np.errstate(over="ignore"):
                t = (x[:, None] - part.locations[rows]) / part.scales[rows]
            yield part, np.clip(t, -1e300, 1e300)

    def _log_density(self, x: Array, rows: Array) -> Array:
        terms = [
            part.log_pdf(t, rows) + part.log_weights[rows] - np.log(part.scales[rows])
            for part, t in self._standardized(x, rows)
        ]
        return log_sum_exp(np.hstack(terms))

    def _logit_cdf(self, x: Array, rows: Array) -> Array:
        terms = [
            part.log_sides(t, rows) + part.log_weights[rows]
            for part, t in self._standardized(x, rows)
        ]
        log_below, log_above = map(log_sum_exp, np.concatenate(terms, axis=2))
        return log_below - log_above

    def _quantiles(self, logits: Array, rows: Array) -> Array:
        def evaluate(x: Array, active: Array) -> tuple[Array, Array]:
            return self._logit_cdf(x, rows[active]), self._log_density(x, rows[active])

        centers, scales = self._centers[rows], np.zeros(len(rows))
        for part in self._terms:
            spread = np.hypot(part.locations[rows].T - centers, part.scales[rows].T)
            scales += (np.exp(part.log_weights[rows].T) * spread).sum(axis=0)
        return invert_each(evaluate, logits, centers, scales)

    def _shortfalls(self, logits: Array, rows: Array) -> Array:
        """Apply the formula of ``_stats.shortfall`` to the mixture's terms."""
        x = self._quantiles(logits, rows)
        terms = [
            part.log_integrated_cdf(t, rows)
            + (part.log_weights[rows] + np.log(part.scales[rows]))
            for part, t in self._standardized(x, rows)
        ]
        return x - np.exp(np.hstack(terms).T - log_expit(logits)).sum(axis=0)

    def _draw(self, rows: Array, rng: np.random.RandomState) -> Array:
        """Choose a term for each row by its weight, and draw from that term."""
        log_weights = np.hstack([part.log_weights[rows] for part in self._terms])
        chosen, out = draw_classes(np.exp(log_weights.T), rng), np.empty(len(rows))
        for part in self._terms:
            is_here = (chosen >= 0) & (chosen < part.scales.shape[1])
            index = rows[is_here], chosen[is_here]
            t = part.draw(*index, rng)
            out[is_here] = part.locations[index] + part.scales[index] * t
            chosen -= part.scales.shape[1]
        return out


def check_draws(
    size: int | tuple[int, ...] | None,
    n_rows: int,
    random_state: RandomStateLike | np.random.Generator,
) -> tuple[tuple[int, ...], np.random.RandomState]:
    """Validate the arguments of ``rvs``, and return the shape and the generator."""
    shape = (n_rows,) if size is None else tuple(np.atleast_1d(size).tolist())
    if n_rows > 1 and shape[-1:] != (n_rows,):
        raise ValueError(
            f"size must end in the number of rows, as in size=(100, {n_rows}) "
            f"for 100 draws in each; got {size!r}."
        )
    if not fits_in_memory(16 * np.prod(shape, dtype=float)):
        raise ValueError(f"size={size!r} values wouldn't fit in memory.")
    if isinstance(random_state, np.random.Generator):
        random_state = np.random.RandomState(random_state.bit_generator)
    return shape, check_random_state(random_state)


def _check_probabilities(values: ArrayLike, name: str) -> Array:
    probabilities = as_floats(values)
    if ((probabilities < 0) | (probabilities > 1)).any():
        raise ValueError(f"{name} must lie in [0, 1].")
    return probabilities
