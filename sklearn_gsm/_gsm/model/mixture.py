"""A finite mixture of Gaussian scale mixtures with known parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from ..._stats.inverses import invert_lower
from ..._stats.logspace import normalize_log_joint
from ..._stats.spike import Spike
from ..._utils.types import Array
from ..conditioning.completion import Conditioner
from ..priors import Prior
from .cells import Cells
from .component import Component

# Component.ml_multipliers or Component.posterior_multipliers.
MultiplierEstimate: TypeAlias = Callable[[Component, Array, int], Array]


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weighted components, and perhaps a spike.

    A row with NaN is judged by its other values, under their marginal distribution.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
        They sum to 1, and divide the probability that the spike leaves.
    locations : ndarray of shape (n_components, n_features)
        The components' centres.
    inverse_roots : ndarray of shape (n_components, n_features, n_features)
        The matrices that standardize a row, as in ``Component``.
    priors : sequence of Prior
        The distribution of each component's multiplier.
    spike : Spike or None
        The repeated row.
    steps : ndarray of shape (n_features,) or None
        The columns' steps, if any has one. Only ``log_score`` reads them.
    """

    weights: Array
    locations: Array
    inverse_roots: Array
    priors: Sequence[Prior]
    spike: Spike | None = None
    steps: Array | None = None

    @classmethod
    def from_roots(
        cls, weights: Array, locations: Array, roots: Array, priors: Sequence[Prior]
    ) -> Self:
        """Build the mixture with ``Q = root @ root.T``; the roots may be rectangular.

        Its ``inverse_roots`` are lower triangular, so the first ``k`` standardized
        values depend only on the first ``k`` columns.
        """
        lower = np.asarray(np.linalg.qr(roots.mT, mode="r")).mT
        cholesky = lower * np.sign(lower.diagonal(axis1=1, axis2=2))[:, None]
        return cls.from_cholesky(weights, locations, cholesky, priors)

    @classmethod
    def from_cholesky(
        cls, weights: Array, locations: Array, roots: Array, priors: Sequence[Prior]
    ) -> Self:
        """Do the same for roots that are lower triangular already."""
        inverse_roots = np.tril(invert_lower(roots))
        return cls.from_triangular(weights, locations, roots, inverse_roots, priors)

    @classmethod
    def from_triangular(
        cls,
        weights: Array,
        locations: Array,
        roots: Array,
        inverse_roots: Array,
        priors: Sequence[Prior],
    ) -> Self:
        """Do the same if the inverses of the triangular roots are known too."""
        mixture = cls(weights, locations, inverse_roots, priors)
        log_diagonals = np.log(roots.diagonal(axis1=1, axis2=2))
        vars(mixture).update(roots=roots, log_jacobians=-log_diagonals.sum(axis=1))
        return mixture

    @property
    def n_features(self) -> int:
        return self.locations.shape[1]

    @cached_property
    def components(self) -> list[Component]:
        return list(map(Component, self.locations, self.inverse_roots, self.priors))

    @cached_property
    def roots(self) -> Array:
        return np.linalg.inv(self.inverse_roots)

    @cached_property
    def affine(self) -> Array:
        """The matrices that standardize a row to which a 1 has been appended."""
        shifts = self.inverse_roots @ -self.locations[:, :, None]
        return np.concatenate([self.inverse_roots, shifts], axis=2)

    @cached_property
    def log_jacobians(self) -> Array:
        return np.linalg.slogdet(self.inverse_roots)[1]

    @cached_property
    def without_spike(self) -> Self:
        return self._sharing_tables(replace(self, spike=None))

    def log_density(self, X: Array) -> Array:
        """Return the log-density of each row."""
        log_density = self._map_observed(self._log_marginal, X)
        return self.spike.mix_log_density(log_density, X) if self.spike else log_density

    def log_score(self, X: Array) -> Array:
        """Return ``log_density``, with the mean over its cell for a value on a step."""
        if self._cells is None:
            return self.log_density(X)
        scores = self._map_observed(self._log_marginal, X, self._cells)
        return (
            self.spike.mix_log_density(scores, X, self.steps) if self.spike else scores
        )

    def log_density_and_posterior(self, r2: Array) -> tuple[Array, Array]:
        """Return the log-density without the spike, and the responsibilities.

        ``r2`` has shape (n_components, n_rows). The responsibilities overwrite it.
        """
        return self._bayes_rule(r2, self.n_features, self.log_jacobians)

    def responsibilities(self, X: Array) -> Array:
        """Return ``P(component | row)``, with shape (n_rows, n_components)."""

        def of_group(r2: Array, d: int, log_jacobians: Array) -> Array:
            return self._bayes_rule(r2, d, log_jacobians)[1]

        return self._map_observed(of_group, X, self._cells).T

    def multipliers(self, X: Array, estimate: MultiplierEstimate) -> Array:
        """Average the components' estimates of ``z`` by their responsibilities.

        A row of the spike gets 0, and one with nothing observed gets NaN.
        """

        def of_group(r2: Array, d: int, log_jacobians: Array) -> Array:
            if not d:
                return np.full(r2.shape[1], np.nan)
            pairs = zip(self.components, r2.copy(), strict=True)
            estimates = [estimate(component, radii, d) for component, radii in pairs]
            return (self._bayes_rule(r2, d, log_jacobians)[1] * estimates).sum(axis=0)

        average = self._map_observed(of_group, X)
        if self.spike:
            average[self.spike.rows_within(X, 6)] *= 0
        return average

    def conditioner(self, rank: int | None = None) -> Conditioner:
        """Return what completes rows under these components; it explains ``rank``."""
        return Conditioner(self.locations, self.inverse_roots, rank)

    def log_joint(self, r2: Array, d: int, log_jacobians: Array) -> Array:
        """Return ``log p(component, observed values)``, which overwrites ``r2``.

        The arguments are those of a ``Completion``, and ``d`` is its group's rank.
        """
        for k, component in enumerate(self.components):
            log_factor = log_jacobians[k] + np.log(self.weights[k])
            np.add(component.log_radial(r2[k], d), log_factor, out=r2[k])
        return r2

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows."""
        labels = rng.choice(len(self.weights), n, p=self.weights)
        if len(self.components) == 1:
            X = self.components[0].sample(n, rng)
        else:
            X = np.empty((n, self.n_features))
            for k, component in enumerate(self.components):
                X[labels == k] = component.sample(int(np.sum(labels == k)), rng)
        return self.spike.mix_sample(X, rng) if self.spike else X

    def characteristic_function(self, T: Array) -> Array:
        """Return ``E[exp(i t'x)]`` for each row ``t`` of ``T``."""
        main = self.weights @ [c.characteristic_function(T) for c in self.components]
        if not self.spike:
            return main
        exponent = 1j * (T @ self.spike.location) - T**2 @ self.spike.width**2 / 2
        return main + self.spike.weight * (np.exp(exponent) - main)

    def project(self, weights: Array) -> Self:
        """Return the distribution of ``X @ weights``, for a matrix of full rank.

        A linear map of a GSM is a GSM with the same prior.
        """
        spike = self.spike
        if spike:
            width = np.linalg.norm(spike.width * weights.T, axis=1)
            spike = Spike(spike.location @ weights, width, spike.weight)
        locations, roots = self.locations @ weights, weights.T @ self.roots
        return self._with_roots(locations, roots, spike, None)

    def marginal(self, columns: Array) -> Self:
        """Return the distribution of some of the columns."""
        spike = self.spike and Spike(
            self.spike.location[columns], self.spike.width[columns], self.spike.weight
        )
        steps = None if self.steps is None else self.steps[columns]
        locations, roots = self.locations[:, columns], self.roots[:, columns]
        return self._with_roots(locations, roots, spike, steps)

    def rescaled(self, priors: Sequence[Prior], log_scales: Array) -> Self:
        """Return the mixture with other priors, and with its scatters scaled."""
        factors = np.exp(-log_scales / 2)[:, None, None]
        return replace(self, inverse_roots=self.inverse_roots * factors, priors=priors)

    @cached_property
    def _cells(self) -> Cells | None:
        if self.steps is None or not self.steps.any():
            return None
        return Cells(self.components, self.steps)

    def _with_roots(
        self, locations: Array, roots: Array, spike: Spike | None, steps: Array | None
    ) -> Self:
        mixture = self.from_roots(self.weights, locations, roots, self.priors)
        return self._sharing_tables(replace(mixture, spike=spike, steps=steps))

    def _sharing_tables(self, other: Self) -> Self:
        """Let another mixture with the same priors use this one's tables."""
        tables = [component.tables for component in self.components]
        parameters = other.locations, other.inverse_roots, other.priors, tables
        vars(other)["components"] = list(map(Component, *parameters))
        return other

    def _log_marginal(self, r2: Array, d: int, log_jacobians: Array) -> Array:
        log_joint = self.log_joint(r2, d, log_jacobians)
        return normalize_log_joint(log_joint)[0] if len(r2) > 1 else log_joint[0]

    def _bayes_rule(
        self, r2: Array, d: int, log_jacobians: Array
    ) -> tuple[Array, Array]:
        return normalize_log_joint(self.log_joint(r2, d, log_jacobians))

    def _map_observed(
        self,
        function: Callable[[Array, int, Array], Array],
        X: Array,
        cells: Cells | None = None,
    ) -> Array:
        """Apply a function of the arguments of ``log_joint`` to rows' observed values.

        The rows are along the last axis of its result. With ``cells``, the arguments
        give the mean density in each row's cell.
        """
        radii = [component.squared_radii(X) for component in self.components]
        r2 = np.array(radii) if len(radii) > 1 else radii[0][None]
        incomplete = np.flatnonzero(np.isnan(r2[0]))
        r2[:, incomplete] = 1  # Their results are replaced below.
        log_jacobians = self.log_jacobians
        if cells:
            r2 += cells.of_complete[0]
            log_jacobians = log_jacobians - cells.of_complete[1][:, 0]
        out = function(r2, self.n_features, log_jacobians)
        for part in self.conditioner()(X[incomplete]) if len(incomplete) else ():
            group, r2, log_jacobians = part.group, part.r2, part.log_jacobians
            if cells:
                shifts, log_totals = cells.of_patterns(group.columns)[
                    :, :, group.pattern
                ]
                r2, log_jacobians = r2 + shifts, log_jacobians - log_totals
            out[..., incomplete[group.rows]] = function(r2, group.rank, log_jacobians)
        return out
