"""A mixture of Student distributions, and its copula.

The mixture describes latent rows. Each latent column becomes a level through the
mixture's own marginal CDF, so the levels are uniform whatever the parameters are.

But a column's levels are those of its observed values. If it is missing more often in
some rows than in others, those values are a selection of the whole column. A piecewise
linear map then takes the whole latent column's quantiles to those of the selection.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, logsumexp, softmax, stdtr, stdtrit

from ..._gsm.conditioning.completion import Conditioner
from ..._stats.inverses import invert_lower
from ..._utils.types import Array
from ..mixtures.student import StudentMixture
from .levels import MAX_LOGIT, Levels
from .rectangles import chain_rule

# Between distant components, knots whose logits differ by less than this are dropped.
_MIN_RISE = 1e-8
# The largest array of a block of rows has about this many values.
_BLOCK_VALUES = 2**20
# Its other arrays have this many at most, so that they stay in the processor's cache.
_CACHED_VALUES = 2**14
# The number of points that stand for the intervals of given values.
_N_PROPOSALS = 4096
# A column's observed values are matched to all its values at those of these logits that
# have this many rows beyond them.
_MATCHED_LOGITS, _ROWS_BEYOND = np.linspace(-6, 6, 9), 5
# With this many knots, a row's log-density is accurate to about 1e-3.
N_KNOTS = 512


@dataclass(frozen=True, eq=False)
class StudentCopula:
    """The components' weights, locations and scatters, and their degrees of freedom.

    ``order`` is that in which the chain rule takes the columns. Each marginal CDF is
    interpolated between ``n_knots`` points. For a column with missing values,
    ``selections`` has quantiles of all its latent values, and of the observed ones.
    """

    weights: Array
    locations: Array
    scatters: Array
    df: float
    order: Array
    n_knots: int
    selections: Mapping[int, Array]

    @classmethod
    def of(
        cls, mixture: StudentMixture, latent: Array, levels: Levels, weights: Array
    ) -> Self:
        """Take a mixture's copula, given latent rows with draws for missing values."""
        selections = {
            j: _matched_quantiles(latent[:, j], weights, is_observed)
            for j, is_observed in enumerate(levels.is_observed)
            if 2 * _ROWS_BEYOND <= is_observed.sum() < len(is_observed)
        }
        components, order = mixture.components, levels.narrowest_first(weights)
        parameters = mixture.weights, components.locations, components.scatters
        return cls(*parameters, mixture.df, order, N_KNOTS, selections)

    @cached_property
    def mixture(self) -> StudentMixture:
        inverse_roots = invert_lower(np.linalg.cholesky(self.scatters))
        components = Conditioner(self.locations, inverse_roots)
        return StudentMixture(self.weights, components, self.df)

    @property
    def n_parameters(self) -> int:
        """The mixture's, less a location and a scale for each latent column."""
        n_components, d = self.locations.shape
        return n_components * (1 + d + d * (d + 1) // 2) - 2 * d

    def to_latent(self, logits: Array) -> Array:
        """Map levels of shape (n_features, ...) to the latent columns' quantiles."""
        pairs = zip(self._splines, logits, strict=True)
        latent = np.sinh([quantile(values) for (quantile, _), values in pairs])
        for j, (whole, observed) in self.selections.items():
            latent[j] += np.interp(latent[j], whole, observed - whole)
        return latent

    def to_logits(self, latent: Array) -> Array:
        """Invert ``to_latent``."""
        latent = latent.copy()
        for j, (whole, observed) in self.selections.items():
            latent[j] += np.interp(latent[j], observed, whole - observed)
        pairs = zip(self._splines, np.arcsinh(latent), strict=True)
        return np.array([cdf(v.clip(*cdf.x[[0, -1]])) for (_, cdf), v in pairs])

    def log_joint(self, levels: Levels) -> Array:
        """Return the log of each component's share of the copula's density at each row.

        The density is averaged over the row's intervals. The result has shape
        (n_components, n_rows).
        """
        return self._chain_rule(levels, self.order)[0] - levels.log_volumes()

    def predict(self, levels: Levels, column: int) -> Array:
        """Describe a latent column that ``levels`` has as missing, given the others.

        The result has the log-weights, locations, scales and degrees of freedom of a
        Student for each component, in the shape (4, n_components, n_rows).
        """
        terms = self._chain_rule(
            levels, np.r_[self.order[self.order != column], column]
        )
        terms[0] -= logsumexp(terms[0], axis=0)
        df = self.df + levels.is_observed.sum(axis=0)
        return np.array([*terms, np.broadcast_to(df, terms[0].shape)])

    def marginal(self, columns: Array) -> Self:
        """Return the copula of some of the columns."""
        order = np.argsort(self.order.argsort()[columns])
        scatters = self.scatters[:, columns][:, :, columns]
        selections = {
            i: self.selections[j] for i, j in enumerate(columns) if j in self.selections
        }
        parameters = self.weights, self.locations[:, columns], scatters, self.df
        return type(self)(*parameters, order, self.n_knots, selections)

    def sample_given(
        self, given: Levels, n_samples: int, rng: np.random.RandomState
    ) -> Array:
        """Draw logits, as (n_features, n_samples), given the intervals of one row.

        Points are proposed evenly in those intervals, and resampled together with a
        component by the copula's density. The other columns are then Student. With the
        given columns first, a component's Cholesky factor turns them into standardized
        errors, whose size tells of the multiplier, and turns all errors into a row.
        """
        is_given = given.is_observed[:, 0]
        order, m = np.argsort(~is_given, kind="stable"), is_given.sum()
        chances, points = self.weights, np.empty((1, 0))
        if m:
            ends = (end[is_given].repeat(_N_PROPOSALS, axis=1) for end in given)
            proposals, known = Levels(*ends).draw(rng), self.marginal(order[:m])
            chances = softmax(known.log_joint(Levels.between(proposals, proposals)))
            points = known.to_latent(proposals).T
        chosen = rng.choice(chances.size, n_samples, p=chances.ravel())
        labels, which = np.divmod(chosen, len(points))
        latent = rng.standard_normal((n_samples, len(order)))
        chi2 = rng.chisquare(self.df + m, n_samples)
        roots = np.linalg.cholesky(self.scatters[:, order][..., order])
        for k, root in enumerate(roots):
            rows, location = np.flatnonzero(labels == k), self.locations[k, order]
            errors, offsets = latent[rows], points[which[rows]] - location[:m]
            errors[:, :m] = offsets @ np.linalg.inv(root[:m, :m]).T
            r2 = np.vecdot(errors[:, :m], errors[:, :m])
            errors[:, m:] *= np.sqrt((self.df + r2) / chi2[rows])[:, None]
            latent[rows] = location + errors @ root.T
        return self.to_logits(latent.T[np.argsort(order)])

    def standardized(self) -> Self:
        """Return the same copula, with latent columns of location 0 and scale 1."""
        center = self.weights @ self.locations
        locations = self.locations - center
        scales = np.sqrt(self.weights @ (locations**2 + self._scales**2))
        scatters = self.scatters / np.outer(scales, scales)
        knots = {j: (x - center[j]) / scales[j] for j, x in self.selections.items()}
        return replace(
            self, locations=locations / scales, scatters=scatters, selections=knots
        )

    def _chain_rule(self, levels: Levels, order: Array) -> Array:
        """Apply ``chain_rule`` to blocks of rows, and add the log of each weight."""
        (n_components, d), n = self.locations.shape, levels.lower.shape[1]
        lower, upper = (self.to_latent(end)[order] for end in levels)
        is_observed = levels.is_observed[order]
        model = self.locations[:, order], self.scatters[:, order][:, :, order], self.df
        size = max(min(_BLOCK_VALUES // d**2, _CACHED_VALUES) // n_components, 16)
        result = np.empty((3, n_components, n))
        for i in range(0, n, size):
            block = np.s_[..., i : i + size]
            rows = lower[block], upper[block], is_observed[block]
            result[block] = chain_rule(*model, *rows)
        result[0] += np.log(self.weights)[:, None]
        return result

    @cached_property
    def _scales(self) -> Array:
        return np.sqrt(np.einsum("kjj->kj", self.scatters))

    @cached_property
    def _splines(self) -> list[tuple[PchipInterpolator, PchipInterpolator]]:
        """Each column's quantile function and CDF, between logits and the asinh.

        A Student tail is a straight line in those coordinates. The knots are taken
        evenly from the quantiles of all the components, and the splines are monotone.
        """
        logits = np.sinh(np.linspace(-2.5, 2.5, self.n_knots))
        logits *= (MAX_LOGIT + 1) / logits[-1]
        t = -np.sign(logits) * stdtrit(self.df, expit(-np.abs(logits)))
        chosen = np.linspace(0, t.size * len(self.weights) - 1, t.size).astype(int)
        splines = []
        for locations, scales in zip(self.locations.T, self._scales.T, strict=True):
            knots = np.sort(locations + np.outer(t, scales), axis=None)[chosen]
            standardized = (knots[:, None] - locations) / scales
            tails = stdtr(self.df, -np.abs(standardized))
            below = np.where(standardized < 0, tails, 1 - tails) @ self.weights
            above = np.where(standardized < 0, 1 - tails, tails) @ self.weights
            x, y = np.arcsinh(knots), np.log(below / above)
            rises = np.diff(y, prepend=-np.inf) > _MIN_RISE
            x, y = x[rises], y[rises]
            splines.append((PchipInterpolator(y, x), PchipInterpolator(x, y)))
        return splines


def _matched_quantiles(x: Array, weights: Array, is_observed: Array) -> Array:
    """Return quantiles of all the values and of the observed ones, which both rise."""
    levels = expit(_MATCHED_LOGITS)
    levels = levels[np.minimum(levels, 1 - levels) * is_observed.sum() >= _ROWS_BEYOND]
    knots = [
        np.quantile(x, levels, weights=each, method="inverted_cdf")
        for each in (weights, weights * is_observed)
    ]
    return np.array(knots)[:, (np.diff(knots, prepend=-np.inf) > 0).all(axis=0)]
