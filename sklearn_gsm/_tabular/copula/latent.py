"""A mixture of Student distributions, its copula, and the density of that.

The mixture describes latent rows. Each latent column becomes a level through the
mixture's own marginal CDF, so the levels are uniform whatever the parameters are.

But a column's levels are those of its observed values. If it is missing more often in
some rows than in others, those values are a selection of the whole column. A piecewise
linear map then takes the whole latent column's quantiles to those of the selection.

A row of continuous values is a point, whose density has a closed form. Any other row is
a rectangle, and the chain rule takes far longer. But of an ensemble's hundreds of
components, few have a share in any one row. ``CopulaDensity`` finds them by the closed
form at the rectangle's middle, with each scatter widened by a typical rectangle.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, gammaln, logsumexp, softmax, stdtrit

from ..._gsm.conditioning.completion import Conditioner
from ..._stats.inverses import invert_lower
from ..._stats.logspace import normalize_log_joint
from ..._utils.types import Array
from ..mixture import StudentMixture
from .levels import MAX_LOGIT, Levels
from .rectangles import chain_rule, tabulated_log_tail

# Between distant components, knots whose logits differ by less than this are dropped.
_MIN_RISE = 1e-8
# The number of points that stand for the intervals of given values.
_N_PROPOSALS = 4096
# A component is skipped if its estimated share is this many nats below the largest.
_NEGLIGIBLE = 10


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

    @cached_property
    def mixture(self) -> StudentMixture:
        inverse_roots = invert_lower(np.linalg.cholesky(self.scatters))
        components = Conditioner(self.locations, inverse_roots)
        return StudentMixture(self.weights, components, self.df)

    @property
    def n_parameters(self) -> int:
        """The mixture's with ``df``, less a location and a scale for each column."""
        n_components, d = self.locations.shape
        return n_components * (1 + d + d * (d + 1) // 2) - 2 * d

    def to_latent(self, logits: Array) -> Array:
        """Map levels of shape (n_features, ...) to the latent columns' quantiles."""
        pairs = zip(self._quantile_functions, logits, strict=True)
        latent = np.sinh([quantile(values) for quantile, values in pairs])
        for j, (whole, observed) in self.selections.items():
            latent[j] += np.interp(latent[j], whole, observed - whole)
        return latent

    def to_logits(self, latent: Array) -> Array:
        """Invert ``to_latent``."""
        latent = latent.copy()
        for j, (whole, observed) in self.selections.items():
            latent[j] += np.interp(latent[j], observed, whole - observed)
        pairs = zip(self._cdfs, np.arcsinh(latent), strict=True)
        return np.array([cdf(values.clip(*cdf.x[[0, -1]])) for cdf, values in pairs])

    def weighted_chain_rule(self, levels: Levels, order: Array, pairs: Array) -> Array:
        """Return what ``chain_rule`` does, with the components' log-weights added."""
        model = self.locations[:, order], self.scatters[:, order][..., order], self.df
        lower, upper = (self.to_latent(end)[order] for end in levels)
        result = chain_rule(*model, lower, upper, levels.is_observed[order], pairs)
        result[0] += np.log(self.weights)[pairs[0]]
        return result

    def log_joint(self, levels: Levels) -> Array:
        """Return the log of each component's share of the copula's density at each row.

        The density is averaged over the row's intervals. The result has shape
        (n_components, n_rows).
        """
        return self._chain_rule_of_all(levels, self.order)[0] - levels.log_volumes()

    def predict(self, levels: Levels, column: int) -> Array:
        """Describe a latent column that ``levels`` has as missing, given the others.

        The result has the log-weights, locations, scales and degrees of freedom of a
        Student for each component, in the shape (4, n_components, n_rows).
        """
        terms = self._chain_rule_of_all(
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
        whitenings = invert_lower(roots[:, :m, :m])
        for k in np.unique(labels):
            rows, location = np.flatnonzero(labels == k), self.locations[k, order]
            errors, r2 = latent[rows], 0
            if m:
                errors[:, :m] = (points[which[rows]] - location[:m]) @ whitenings[k].T
                r2 = np.vecdot(errors[:, :m], errors[:, :m])
            errors[:, m:] *= np.sqrt((self.df + r2) / chi2[rows])[:, None]
            latent[rows] = location + errors @ roots[k].T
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

    def _chain_rule_of_all(self, levels: Levels, order: Array) -> Array:
        """Return ``weighted_chain_rule`` in the shape (3, n_components, n_rows)."""
        shape = len(self.weights), levels.lower.shape[1]
        pairs = np.indices(shape).reshape(2, -1)
        return self.weighted_chain_rule(levels, order, pairs).reshape(3, *shape)

    @cached_property
    def _scales(self) -> Array:
        return np.sqrt(np.einsum("kjj->kj", self.scatters))

    @cached_property
    def _quantile_functions(self) -> list[PchipInterpolator]:
        return [PchipInterpolator(logits, x) for x, logits in self._knots]

    @cached_property
    def _cdfs(self) -> list[PchipInterpolator]:
        return [PchipInterpolator(x, logits) for x, logits in self._knots]

    @cached_property
    def _knots(self) -> list[tuple[Array, Array]]:
        """The asinh of some values of each column, and the logits of its CDF there.

        A Student tail is a straight line in those coordinates. The values are taken
        evenly from the quantiles of all the components, at levels that are densest in
        the middle.
        """
        logits = np.sinh(np.linspace(-2.5, 2.5, self.n_knots))
        logits *= (MAX_LOGIT + 1) / logits[-1]
        t = -np.sign(logits) * stdtrit(self.df, expit(-np.abs(logits)))
        chosen = np.linspace(0, t.size * len(self.weights) - 1, t.size).astype(int)
        result = []
        for locations, scales in zip(self.locations.T, self._scales.T, strict=True):
            knots = np.sort(locations + np.outer(t, scales), axis=None)[chosen]
            standardized = (knots[:, None] - locations) / scales
            tails = np.exp(tabulated_log_tail(np.abs(standardized), self.df))
            below = np.where(standardized < 0, tails, 1 - tails) @ self.weights
            above = np.where(standardized < 0, 1 - tails, tails) @ self.weights
            x, y = np.arcsinh(knots), np.log(below / above)
            rises = np.diff(y, prepend=-np.inf) > _MIN_RISE
            result.append((x[rises], y[rises]))
        return result


@dataclass(frozen=True, eq=False)
class CopulaDensity:
    """A copula, and the ``Levels.variances`` of its training rows."""

    copula: StudentCopula
    variances: Array

    def __call__(self, levels: Levels) -> Array:
        """Return the log of the density, averaged over each row's intervals."""
        out = -levels.log_volumes()
        for rows, log_joint in self._log_joints(levels):
            out[rows] += normalize_log_joint(log_joint)[0]
        return out

    def responsibilities(self, levels: Levels) -> Array:
        """Return the posterior probabilities, in the shape (n_rows, n_components)."""
        out = np.empty((levels.lower.shape[1], len(self.copula.weights)))
        for rows, log_joint in self._log_joints(levels):
            out[rows] = normalize_log_joint(log_joint)[1].T
        return out

    def _log_joints(self, levels: Levels) -> Iterator[tuple[Array, Array]]:
        """Yield some rows, and the log of each component's part of their mass."""
        is_point = levels.is_point
        if len(points := np.flatnonzero(is_point)):
            lower, upper = map(self.copula.to_latent, levels.of_rows(points))
            boxes = (lower + upper) / 2, upper - lower, levels.is_observed[:, points]
            for rows, log_joint in _density_times_volume(self.copula.mixture, *boxes):
                yield points[rows], log_joint
        if len(others := np.flatnonzero(~is_point)):
            yield others, self._rectangles(levels.of_rows(others))

    def _rectangles(self, levels: Levels) -> Array:
        """Apply the chain rule, but give ``-inf`` for a negligible component."""
        copula = self.copula
        # Twice the distance between its quartiles stands for an interval's width.
        first, third = (copula.to_latent(levels.at(share)) for share in (0.25, 0.75))
        boxes = (first + third) / 2, 2 * (third - first), levels.is_observed
        estimates = np.empty((len(copula.weights), first.shape[1]))
        for rows, log_joint in _density_times_volume(self._widened, *boxes):
            estimates[:, rows] = log_joint

        result, largest = np.full(estimates.shape, -np.inf), estimates.max(axis=0)
        # If a row proves less likely than estimated, further components matter to it.
        for _ in range(2):
            is_due = (estimates > largest - _NEGLIGIBLE) & (result == -np.inf)
            if is_due.any():
                pairs = np.array(is_due.nonzero())
                terms = copula.weighted_chain_rule(levels, copula.order, pairs)
                result[*pairs] = terms[0]
            largest = result.max(axis=0)
        return result

    @cached_property
    def _widened(self) -> StudentMixture:
        scatters = self.copula.scatters + np.diag(self.variances)
        return replace(self.copula, scatters=scatters).mixture


def _density_times_volume(
    mixture: StudentMixture, middles: Array, widths: Array, is_observed: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield some of these small boxes, and the log of each component's part of them."""
    df, ranks = mixture.df, is_observed.sum(axis=0)
    # The offsets are the constant that ``log_joint`` omits, plus the log-volumes.
    offsets = gammaln((df + ranks) / 2) - gammaln(df / 2) + df / 2 * np.log(df)
    offsets += np.log(widths / np.sqrt(np.pi)).sum(axis=0, where=is_observed)
    X = np.where(is_observed, middles, np.nan).T
    for rows, r2, log_jacobians in mixture.radii(X):
        log_joint = mixture.log_joint(r2, ranks[rows], log_jacobians)
        log_joint += offsets[rows]
        yield rows, log_joint
