"""The E-step: one pass over the rows, which gives the statistics of all components.

A row has two latent variables: its component ``k`` and its multiplier ``z``. Given
both, it is Gaussian with the precision ``Q^-1 / z**2``. So the E-step needs two
expectations for each row:

- the responsibility ``P(k | row)``;
- the EM weight ``E[z**-2 | row, k]``, which is small for a row far from the location.
  For the Student prior it is the familiar ``(df + d) / (df + r2)``.

Some priors have an infinite peak, where the EM weight is unbounded. The nearest row
would then draw the location onto itself. To prevent that, the weights in the location's
update are capped at twice the weight at the *inner radius*: that of a small ball about
the location, which contains only a few rows.

Every ``r2`` includes the expected contribution of the rounding errors.

Missing values are a third kind of latent variable. The responsibility and the EM weight
then come from the radius of the observed values. Given ``z``, the missing ones have the
covariance ``z**2 C``, so the expectation of ``y y' / z**2`` is the EM weight times the
completed row's ``y y'``, plus ``C`` (Liu and Rubin, 1995).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..._stats.logspace import normalize_log_joint
from ..._utils.buffers import Buffers
from ..._utils.types import Array
from ..conditioning.completion import Completion
from ..model.mahalanobis import second_moment, squared_norms, standardize
from ..model.mixture import Mixture
from ..radial.histogram import Radii
from .priors.base import Radial
from .products import MANY_COLUMNS, Products
from .rows import TrainingRows
from .settings import EMSettings

# The products of smaller values than this can't overflow, even in single precision.
_MAX_MODERATE_VALUE = 1e9
# The squared radii stay in these ranges, so that the EM weights and their sums do too.
_R2_RANGES = {"float64": (2e-35, 1e299), "float32": (1e-15, 1e30)}


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that the M-step needs. Those of separate blocks of rows add with ``+``.

    Below, ``y`` is a row as standardized by a component, and ``w`` is the product of
    its sample weight, its responsibility and its EM weight.

    Attributes
    ----------
    log_likelihood : float
        The weighted sum of the rows' log-densities.
    counts, weights : ndarray of shape (n_components,)
        Each component's expected number of rows, and its sum of ``w``.
    moments : ndarray of shape (n_components, d + 1, d + 1)
        The sums of ``w y y'``, bordered by the sums of ``w y`` and of ``w``. The border
        serves the location's update, and uses the capped EM weights.
    radii : Radii
        The histograms of ``log r2``, which are empty if the priors don't need them.
    """

    log_likelihood: float
    counts: Array
    weights: Array
    moments: Array
    radii: Radii

    @classmethod
    def of_no_rows(cls, n_components: int, d: int) -> Self:
        counts, moments = np.zeros(n_components), np.zeros((n_components, d + 1, d + 1))
        return cls(0.0, counts, counts, moments, Radii({}))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(mine + theirs for mine, theirs in pairs))


class _Expectations(NamedTuple):
    """A block's posterior. The last three have shape (n_components, n_rows)."""

    without_moments: Statistics
    responsibilities: Array
    w: Array
    capped_w: Array


class EStep:
    """The E-step under one mixture, which is in working coordinates.

    Parameters
    ----------
    mixture, settings
        The present parameters, and how to treat the rows.
    inner_r2 : ndarray of shape (n_components,), default=None
        The squared inner radii. Without them, no weight is capped.
    radial : callable, default=None
        The priors' radial densities, if they aren't to come from ``settings``.
    log_null_variances : ndarray of shape (n_components, n_unspanned), default=None
        The components' variances along further axes, on which all the rows are zero.
    """

    def __init__(
        self,
        mixture: Mixture,
        settings: EMSettings,
        inner_r2: Array | None = None,
        radial: Radial | None = None,
        log_null_variances: Array | None = None,
    ) -> None:
        (n, d), A = mixture.locations.shape, mixture.inverse_roots
        self._mixture, self._bins_radii = mixture, settings.learner.needs_radii
        self._radial = radial or settings.learner.radial(mixture.priors)
        self._rounding_r2 = np.vecdot(A @ settings.rounding, A).sum(1, keepdims=True)
        self._log_weights, self._d = np.log(mixture.weights)[:, None], d
        if log_null_variances is not None:
            self._log_weights -= log_null_variances.sum(axis=1, keepdims=True) / 2
            self._d += log_null_variances.shape[1]
        self._max_weights = None
        if inner_r2 is not None and not settings.learner.has_bounded_weights:
            self._max_weights = 2 * self._radial(inner_r2[:, None], self._d)[1]
        self._products = Products.if_accurate(mixture, settings.tol) if n > 1 else None

    def __call__(self, rows: TrainingRows) -> Statistics:
        """Compute the log-likelihood and the expected sufficient statistics."""
        if rows.incomplete is not None:
            return self._of_incomplete(rows)
        n, d = self._mixture.locations.shape
        n_copies = 1 if self._products and d >= MANY_COLUMNS else n
        return rows.sum(partial(self._of_block, rows.buffers), n_copies)

    def _of_incomplete(self, rows: TrainingRows) -> Statistics:
        """Complete the rows under each component, in the data's coordinates.

        A component standardizes a row to the same values in either coordinates, so the
        statistics are those of the mixture in working coordinates.
        """
        whitening = rows.coordinates
        in_data = whitening.to_data_coordinates(self._mixture)
        conditioner = in_data.conditioner(whitening.rank)

        def of_block(X: Array, weights: Array) -> Statistics:
            total = Statistics.of_no_rows(*self._mixture.locations.shape)
            for part in conditioner(X):
                if not part.group.rank:
                    continue  # These rows say nothing of the parameters.
                of_rows = weights[part.group.rows]
                posterior = self._expect(part.r2, of_rows, rows.buffers, part)
                statistics = _with_moments(posterior, part.standardized)
                counts = posterior.responsibilities * of_rows
                statistics.moments[:, :-1, :-1] += part.standardized_scatter_sum(counts)
                total += statistics
            return total

        return rows.as_observed().sum(of_block)

    def _of_block(self, buffers: Buffers, X: Array, weights: Array) -> Statistics:
        mixture, products = self._mixture, self._products
        if products and max(X.max(), -X.min()) < _MAX_MODERATE_VALUE:
            r2, values = products.radii(X, buffers)
            statistics, *posterior = self._expect(r2, weights, buffers)
            return replace(statistics, moments=products.moments(values, *posterior))
        Y = buffers.get("standardized", (*mixture.locations.shape, len(X)))
        standardize(X, mixture.locations, mixture.inverse_roots, out=Y)
        return _with_moments(self._expect(squared_norms(Y), weights, buffers), Y)

    def _expect(
        self,
        r2: Array,
        weights: Array,
        buffers: Buffers,
        part: Completion | None = None,
    ) -> _Expectations:
        """Apply Bayes' rule to the squared radii of complete rows, or of a ``part``."""
        d, log_jacobians = self._d, self._mixture.log_jacobians[:, None]
        if part:
            d, log_jacobians = part.group.rank, part.log_jacobians
        r2 += self._rounding_r2.astype(r2.dtype)
        r2.clip(*_R2_RANGES[r2.dtype.name], out=r2)
        log_joint, w = self._radial(r2, d, buffers)
        log_joint += (self._log_weights + log_jacobians).astype(r2.dtype)
        log_density, responsibilities = normalize_log_joint(log_joint)
        counts, capped_w = buffers.get("counts", (2, *r2.shape), r2.dtype)
        np.multiply(responsibilities, weights.astype(r2.dtype, copy=False), out=counts)
        if self._max_weights is None:
            capped_w = w
        else:
            np.minimum(w, self._max_weights.astype(r2.dtype), out=capped_w)
            capped_w *= counts
        w *= counts
        radii = Radii({})
        if self._bins_radii:
            radii = Radii.of(np.log(r2, out=r2), counts, d, buffers)
        sums = counts.sum(axis=1).astype(float), w.sum(axis=1).astype(float)
        statistics = Statistics(np.dot(weights, log_density), *sums, np.zeros(0), radii)
        return _Expectations(statistics, responsibilities, w, capped_w)


def bordered_moment(Y: Array, w: Array, capped_w: Array) -> Array:
    """Return one component's moment for rows of shape (d, n_rows), and overwrite Y."""
    moment = np.empty((len(Y) + 1, len(Y) + 1))
    moment[-1, :-1] = moment[:-1, -1] = np.dot(Y, capped_w)
    moment[-1, -1] = capped_w.sum()
    moment[:-1, :-1] = second_moment(Y, w)
    return moment


def _with_moments(posterior: _Expectations, Y: Array) -> Statistics:
    """Sum the rows as each component has standardized them."""
    moments = list(map(bordered_moment, Y, posterior.w, posterior.capped_w))
    return replace(posterior.without_moments, moments=np.array(moments))
