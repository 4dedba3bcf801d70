"""The fit of a copula: one Student distribution, one mixture, or an ensemble of them.

The rows' levels are mapped to latent values, and a mixture is fitted to those. Any
increasing map gives a copula. A single mixture takes the quantile functions of its own
margins, in turns with EM, as in Li, Brown, Huang and Bickel (2011). That draws its
clusters apart. The members of an ensemble share one fixed map, so that their average is
again a mixture.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from ..._utils.types import Array
from ..._utils.validation import draw_seed
from ..em import Fit, Method, joint_m_step, run_em
from ..ensemble import N_FOLDS, Ensembles
from ..mixture import DF, StudentMixture
from ..table import Table
from .latent import CopulaDensity, StudentCopula
from .levels import Levels, normal_scores

# The degrees of freedom that are compared. Variances must be finite, and 100 is nearly
# Gaussian. An ensemble's components are many, and need less tail than a single one.
_DFS, _DF_OF_ENSEMBLE = [2.5, 3, 4, 5, 7, 10, 15, 30, 100], 30
# The members of an ensemble, and of the trial ones, which leave out the first fold.
_N_MEMBERS, _N_TRIAL_MEMBERS = 6, 2
# No comparison of models needs more rows than this.
_MAX_COMPARED_ROWS = 1500
# The iterations of a run of EM. An ensemble's members get twice as many in the end.
_N_ITER = 12
# The first run is longer if a column says little, as a rare flag does, up to this.
_MAX_FIRST_ITER = 200
# The shrinkages of a scatter that are tried, in pseudo-observations per column.
_SHRINKAGES = 0.08, 0.8, 8
# Values that are moved this far toward their middles let a tree cut between the values
# of a discrete column. EM can't undo a cut that isn't real, so held-out rows decide.
_TOWARD_MIDDLE = 0.7
# If one Student is right, Markov's inequality gives any other model a chance of 1% at
# most to gain this many nats on held-out rows.
_LEAST_GAIN = np.log(100)
# A mixture of a given size is the best of this many, since EM finds local optima.
_N_STARTS = 8
# Latent values are never remote, so EM may round a row's log-likelihood by this much.
_TOLERANCE = 1e-4
# A latent CDF has few knots during the fit. With the final number, a row's log-density
# is accurate to about 1e-3.
_FEW_KNOTS, _N_KNOTS = 48, 512
# A column's observed values are matched to all its values at those of these logits that
# have this many rows beyond them.
_MATCHED_LOGITS, _ROWS_BEYOND = np.linspace(-6, 6, 9), 5


class Rows(NamedTuple):
    """The rows' intervals and weights, and the logit of a level in each interval."""

    levels: Levels
    weights: Array
    logits: Array

    def subset(self, rows: Array | slice) -> Self:
        levels = self.levels.of_rows(rows)
        return type(self)(levels, self.weights[rows], self.logits[:, rows])

    def toward_middles(self, share: float) -> Self:
        """Move each observed value this share of the way to its interval's middle.

        From draws that are spread over the intervals, EM takes hundreds of iterations
        to find that two rare flags go together. The middles show it at once.
        """
        shifts = share * (self.levels.at(0.5) - self.logits) * self.levels.is_observed
        return self._replace(logits=self.logits + shifts)

    def table(self, to_latent: Callable[[Array], Array]) -> Table:
        """Map the rows to latent values, with cells unless every value is exact."""
        latent = to_latent(np.stack([self.logits, *self.levels], axis=1))
        X, *cells = np.ascontiguousarray(latent.transpose(1, 2, 0))
        table = Table(X, self.weights, np.zeros(len(latent)))
        is_exact = self.levels.is_point.all() and self.levels.is_observed.all()
        return table if is_exact else table._replace(cells=np.array(cells))

    def log_likelihood(self, copula: StudentCopula) -> float:
        """Return the copula's log-likelihood for the first few rows."""
        rows = self.subset(slice(_MAX_COMPARED_ROWS))
        density = CopulaDensity(copula, rows.levels.variances(rows.weights))
        return float(rows.weights @ density(rows.levels))


@dataclass(frozen=True, eq=False)
class CopulaFitter:
    """Fits copulas to shuffled rows."""

    levels: Levels
    weights: Array
    rng: np.random.RandomState
    n_jobs: int | None
    verbose: bool

    def fit(self, size: int | None) -> StudentCopula:
        """Fit one mixture of ``size`` components, or the best ensemble."""
        logits = self.levels.draw(self.rng)
        rows = Rows(self.levels, self.weights, logits).toward_middles(1)
        copula = _copula(StudentMixture.standard(len(logits)), rows.logits.T, rows)
        copula = replace(copula, selections={})
        if len(logits) > 1:
            copula, rows = self._refit(copula, rows, self._first_iterations())
            copula, rows = self._refit(_with_best_df(copula, rows), rows)
            if size is None:
                copula = self._best_ensemble(copula, rows)
        if size and size > 1:
            copula = self._best_of_starts(rows, size)
        return replace(copula, n_knots=_N_KNOTS)

    def _best_ensemble(self, single: StudentCopula, rows: Rows) -> StudentCopula:
        """Choose the shrinkage, the size and the start in turn, and fit to all rows."""
        best = self._ensembles(rows)
        if (size := best.sizes[0]) == 1:
            return single
        held_out = rows.subset(best.held_out)
        trial, _ = self._refit(single, rows.subset(np.flatnonzero(best.folds > 0)))
        of_single = held_out.log_likelihood(trial)

        @cache
        def score(ensembles: Ensembles, size: int) -> float:
            if size == 1:  # The single Student stands for that size.
                return -np.inf
            which = range(0, N_FOLDS * _N_TRIAL_MEMBERS, N_FOLDS)
            members = ensembles.fit(size, which, leaves_out=True)
            return held_out.log_likelihood(_average(members, rows))

        for shrinkage in _SHRINKAGES[1:]:
            method = self._method(_N_ITER, _DF_OF_ENSEMBLE, shrinkage)
            stronger = replace(best, method=method)
            if score(stronger, size) <= score(best, size):
                break
            best = stronger
        size = best.best_size(lambda size: -score(best, size))
        if not rows.levels.is_point.all():
            moved = rows.toward_middles(_TOWARD_MIDDLE).table(_shared_latent_values)
            best = max(best, replace(best, table=moved), key=lambda e: score(e, size))
        if score(best, size) <= of_single + _LEAST_GAIN:
            return single
        best = replace(best, method=best.method._replace(n_iter=2 * _N_ITER))
        # All the rows support more components than those outside one fold do.
        size = round(size / (1 - 1 / N_FOLDS))
        return _average(best.fit(size, range(_N_MEMBERS), leaves_out=False), rows)

    def _best_of_starts(self, rows: Rows, size: int) -> StudentCopula:
        """Fit several mixtures of this size, and go on with the most likely."""
        ensembles = self._ensembles(rows, size)
        members = ensembles.fit(size, range(_N_STARTS), leaves_out=False)
        starts = [_average([member], rows) for member in members]
        fits = [self._refit(replace(start, df=DF), rows) for start in starts]
        copula, rows = max(fits, key=lambda fit: rows.log_likelihood(fit[0]))
        copula, rows = self._refit(copula, rows)
        return self._refit(_with_best_df(copula, rows), rows)[0]

    def _ensembles(self, rows: Rows, size: int | None = None) -> Ensembles:
        method = self._method(_N_ITER, _DF_OF_ENSEMBLE)
        n_held_out = min(len(rows.weights) // N_FOLDS, _MAX_COMPARED_ROWS)
        options = draw_seed(self.rng), self.n_jobs, self.verbose, n_held_out
        table = rows.table(_shared_latent_values)
        return Ensembles(table, method, size, _N_MEMBERS, *options)

    def _refit(
        self, copula: StudentCopula, rows: Rows, n_iter: int = _N_ITER
    ) -> tuple[StudentCopula, Rows]:
        """Run EM in the copula's own latent values, and return the last draws too."""
        method, seed = self._method(n_iter, copula.df), draw_seed(self.rng)
        table = rows.table(copula.to_latent)
        mixture, _, table = run_em(copula.mixture, table, method, seed=seed)
        logits = copula.to_logits(table.X.T).clip(*rows.levels)
        return _copula(mixture, table.X, rows), rows._replace(logits=logits)

    def _method(
        self, n_iter: int, df: float, shrinkage: float = _SHRINKAGES[0]
    ) -> Method:
        m_step = partial(joint_m_step, n_pooled=shrinkage * len(self.levels.lower))
        return Method(m_step, n_iter, df=df, tolerance=_TOLERANCE)

    def _first_iterations(self) -> int:
        """Return enough iterations for EM to forget where it started.

        EM converges at the rate of the fraction of information that is observed. For
        the ranks of a column, that is 1 less the mean squared length of its intervals.
        """
        lengths = expit(self.levels.upper) - expit(self.levels.lower)
        information = 1 - np.average(lengths**2, axis=1, weights=self.weights)
        least = information[self.levels.is_observed.any(axis=1)].min(initial=1)
        return int(np.clip(_N_ITER / max(least, 1e-9), _N_ITER, _MAX_FIRST_ITER))


def _copula(mixture: StudentMixture, latent: Array, rows: Rows) -> StudentCopula:
    """Take a mixture's copula, given the latent rows with draws for missing values."""
    selections = {
        j: _matched_quantiles(latent[:, j], rows.weights, is_observed)
        for j, is_observed in enumerate(rows.levels.is_observed)
        if 2 * _ROWS_BEYOND <= is_observed.sum() < len(is_observed)
    }
    components, order = mixture.components, rows.levels.narrowest_first(rows.weights)
    parameters = mixture.weights, components.locations, components.scatters
    return StudentCopula(*parameters, mixture.df, order, _FEW_KNOTS, selections)


def _matched_quantiles(x: Array, weights: Array, is_observed: Array) -> Array:
    """Return quantiles of all the values and of the observed ones, which both rise."""
    levels = expit(_MATCHED_LOGITS)
    levels = levels[np.minimum(levels, 1 - levels) * is_observed.sum() >= _ROWS_BEYOND]
    knots = [
        np.quantile(x, levels, weights=each, method="inverted_cdf")
        for each in (weights, weights * is_observed)
    ]
    return np.array(knots)[:, (np.diff(knots, prepend=-np.inf) > 0).all(axis=0)]


def _average(members: list[tuple[Array, Fit]], rows: Rows) -> StudentCopula:
    """Return the copula of their average. The first one's draws stand for all."""
    mixture = StudentMixture.average([fit.mixture for _, fit in members])
    training, first = members[0]
    return _copula(mixture, first.table.X, rows.subset(training))


def _with_best_df(copula: StudentCopula, rows: Rows) -> StudentCopula:
    """Bisect the list of degrees of freedom for where the likelihood stops rising."""
    score = cache(lambda i: rows.log_likelihood(replace(copula, df=_DFS[i])))
    best = bisect(range(len(_DFS) - 1), False, key=lambda i: score(i) >= score(i + 1))
    return replace(copula, df=_DFS[best])


def _shared_latent_values(logits: Array) -> Array:
    """Average the normal scores and the standardized levels themselves.

    Normal scores alone stretch the ends of a bounded column, and bend its relations.
    The second term is ``sqrt(12) * (level - 1/2)``, which has the variance 1.
    """
    return (normal_scores(logits) + np.sqrt(3) * np.tanh(logits / 2)) / 2
