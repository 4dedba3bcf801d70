"""``GSMImputer``: conditional means or draws from an ensemble of Student mixtures.

``fit`` hides some values of the held-out rows. The errors of their means choose the
coordinates and the number of components.

A Gaussian draw knows nothing of exact zeros, whole counts or a long tail. So draws go
through quantile matching. Each observed value is hidden and drawn too, by members that
left its row out. A new draw then becomes the true value of the same rank. Both come
from the same rows, so this stays right if incomplete rows are unlike the others.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from .._stats.columns import Column, describe_columns
from .._utils.estimators import PreservesFloat32Mixin, unfitted_on_error
from .._utils.lazy import in_memory, lazy_transformer
from .._utils.parallel import fill_blocks
from .._utils.partitions import on_sample
from .._utils.types import Array, RandomStateLike
from .._utils.validation import (
    check_count,
    check_flag,
    fits_in_memory,
    sampling_random_state,
)
from .em import Method, joint_m_step
from .ensemble import N_FOLDS, Ensembles
from .mixture import conditional_moments, fill_with_means, incomplete_groups
from .predictive import LinearLink
from .predictor import BasePredictor
from .schema import as_frame
from .table import Coordinates, hide_values, merge_rows, sample_rows

# More iterations would fit the rows better, but make the members more alike.
_METHOD = Method(joint_m_step, n_iter=5, is_robust=False)
# An imputer is validated by hiding this proportion of the values, and one in each row.
_HIDDEN = 0.15
# Beyond this many scales a value is an outlier, and an error counts as no larger. A
# rare flag lies at 3.3.
_FAR = 5.0
# Beyond this many, a value is so remote that a linear prediction from it may be wild.
_REMOTE = 10
# Gauss-Hermite quadrature, for a mean over a standard normal score.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
# The values of a row are hidden in this many turns, or one at a time if they are fewer.
_N_TURNS = 6
# A column is determined if its draws miss less than this share as often as guesses do.
_FEW_MISSES = 0.1


@lazy_transformer
class GSMImputer(OneToOneFeatureMixin, PreservesFloat32Mixin, BasePredictor):
    """Fills in missing values from a joint model of the table, and needs no tuning.

    NaN, pandas' NA, polars' null and masked values are missing. Each gets its mean
    given the row's observed values, or a random draw. That is right if the chance that
    a value is missing depends only on what is observed.

    The model is an average of several mixtures of Student distributions. Each starts
    from a random tree, and is fitted by EM to three quarters of the rows. The rows that
    were left out choose the number of components, and calibrate the draws.
    If some values are remote, as codes such as -9999 are, those rows also choose
    whether the columns are modelled as they stand, or as normal scores.

    Filled values keep the sign of a column that has only one, and don't pass an end of
    the data at which rows pile up, such as the top of a rating scale. Draws are
    matched to the column's observed values, so they have its step, its exact zeros and
    its tail. A DataFrame may have columns of text, categories, dates and durations. A
    category gets its most probable level in place of a mean.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The number of components of each mixture. With 1, imputation is linear.
        ``"auto"`` chooses up to 64, by the error on held-out values.
    sample_posterior : bool, default=False
        Whether ``transform`` draws each row's missing values from their joint
        distribution, instead of giving their means.
    n_estimators : int, default=8
        The number of mixtures that are averaged, which is at least 4.
    n_jobs : int, default=None
        The number of threads. It doesn't change the results.
    random_state : int or RandomState, default=None
        The seed of the fit, and of the draws. With an integer, every call of
        ``transform`` gives the same draws. Use :meth:`draw_imputations` for several.
    verbose : bool, default=False
        Whether to show a progress bar for each size that is tried.

    Attributes
    ----------
    density_ : GSMCopula
        The joint density of the columns. It is fitted on first use, to at most 10,000
        training rows that the imputer keeps.
    n_components_ : int
        The number of components in the largest of the mixtures.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if ``fit`` was given any.

    See Also
    --------
    GSMDensity : A joint density, which takes missing values as they are.
    GSMRegressor : A regressor, which takes missing features as they are.
    sklearn.impute.IterativeImputer : Regresses each column on the others in turn.

    References
    ----------
    C. Liu and D. B. Rubin, "ML estimation of the t distribution using EM and its
    extensions, ECM and ECME", Statistica Sinica 5, 1995.

    D. B. Rubin, "Multiple Imputation for Nonresponse in Surveys", Wiley, 1987.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import GSMImputer
    >>> x = np.random.RandomState(0).uniform(-3, 3, 500)
    >>> imputer = GSMImputer(random_state=0).fit(np.c_[x, x**2])
    >>> imputer.transform([[2, np.nan], [-1, np.nan]]).round()
    array([[ 2.,  4.],
           [-1.,  1.]])

    Two values of ``x`` have the square 4, and the draws find both.

    >>> draws = imputer.draw_imputations([[np.nan, 4]], n_imputations=100)
    >>> np.quantile(draws[:, 0, 0], [0.2, 0.8]).round()
    array([-2.,  2.])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        sample_posterior: bool = False,
        n_estimators: int = 8,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.sample_posterior = sample_posterior
        self.n_estimators = n_estimators
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the mixtures, and choose their size.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. A column of numbers that has no observed value is filled
            with 0, with a warning.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts. If any weight isn't a whole
            number, only their ratios matter.

        Returns
        -------
        GSMImputer
            The fitted estimator.
        """
        self._check_parameters()
        check_flag(self.sample_posterior, "sample_posterior")
        rows, weights = self._read_training_rows(X, sample_weight)
        rows, weights = _merge_informative_rows(rows, weights)
        if self._is_empty.any():
            warnings.warn(
                f"The columns {self.get_feature_names_out()[self._is_empty].tolist()} "
                "have no observed value in the training rows. Missing numbers in them "
                "are filled with 0, and other missing values stay missing.",
                stacklevel=4,
            )
        columns = describe_columns(rows, weights)
        is_kept = np.array([not column.is_constant for column in columns])
        is_kept[0] |= not is_kept.any()  # A mixture needs at least one column.
        linear = Coordinates.linear(columns, np.flatnonzero(is_kept))
        # A row with an outlier loses weight, which bounds its pull.
        largest = np.fmax.reduce(np.abs(linear(rows)), axis=1, initial=_FAR)
        table = linear.table(rows, weights / (largest / _FAR) ** 2)
        coordinates, ensembles, size = _choose_ensemble(
            linear, self._ensembles(table, _METHOD), columns, rows, weights
        )

        self._store(ensembles.members(size), coordinates, self._schema, rows, weights)
        self._medians = np.array([column.center for column in columns])
        links = [LinearLink(columns[j]) for j in linear.kept]
        self._matchings = _fit_matchings(
            ensembles, size, links, rows[:, linear.kept], weights
        )
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Fill in the missing values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            A copy without missing values, in which the observed ones are unchanged. It
            is a DataFrame with the same types if any column isn't one of numbers.
        """
        rows = self._read_rows(X)
        if self.sample_posterior:
            rng = sampling_random_state(self, None)
            chosen = rng.randint(len(self._members), size=len(rows))
            filled = self._match(rows, self._draw(self._coordinates(rows), chosen, rng))
        else:
            filled = fill_blocks(np.empty_like(rows), self._means, rows, self.n_jobs)
        return filled if self._schema.is_numeric else self._schema.fill(X, filled)

    def draw_imputations(
        self,
        X: ArrayLike,
        n_imputations: int = 20,
        random_state: RandomStateLike = None,
    ) -> Array | list[ArrayLike]:
        """Complete the table several times over, for multiple imputation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        n_imputations : int, default=20
            The number of completed tables.
        random_state : int or RandomState, default=None
            The seed. If None, the estimator's own ``random_state`` is used.

        Returns
        -------
        ndarray of shape (n_imputations, n_samples, n_features), or list of DataFrame
            The tables, which are DataFrames if ``X`` is one. Their observed values are
            those of ``X``. Each table's missing ones come from one member of the
            ensemble and one bootstrap replicate, so the tables differ by the error of
            the fit too.
        """
        rows = self._read_rows(X := in_memory(X))
        check_count(n_imputations, "n_imputations")
        # The work takes about eight arrays of the size of the result.
        if not fits_in_memory(64.0 * n_imputations * rows.size):
            raise ValueError(
                f"n_imputations={n_imputations} tables wouldn't fit in memory."
            )
        rng = sampling_random_state(self, random_state)
        chosen = np.arange(n_imputations).repeat(len(rows)) % len(self._members)
        copies = np.tile(self._coordinates(rows), (n_imputations, 1))
        draws = np.split(self._draw(copies, chosen, rng), n_imputations)
        tables = [self._match(rows, part, bootstrap=rng) for part in draws]
        if as_frame(X) is None:
            return np.array(tables)
        return [self._schema.fill(X, table) for table in tables]

    def _means(self, X: Array) -> Array:
        """Fill in each number's mean, and each category's most probable level."""
        latent, filled = self._coordinates(X), self._fill_with_medians(X)
        in_scores = bool(self._coordinates.knots)
        moments = conditional_moments(self._members, latent, with_variances=in_scores)
        means = _linear_means(self._coordinates, moments)
        for i, j in enumerate(self._coordinates.kept):
            rows = np.flatnonzero(np.isnan(X[:, j]))
            if n_levels := len(self._schema.levels(j)):
                filled[rows, j] = self._modes(latent[rows], i, n_levels)
            else:
                filled[rows, j] = self._matchings[i].link.within_data(means[rows, i])
        return filled

    def _modes(self, X: Array, column: int, n_levels: int) -> Array:
        """Let each component vote for the level at its location, by its probability."""
        votes = np.zeros((len(X), n_levels))
        groups = incomplete_groups(X, self._members)
        for member in self._members:
            for part, posterior in member.condition(X, groups):
                levels = self._matchings[column](part.location_and_scale(column)[0])
                levels = levels.clip(0, n_levels - 1).astype(int)
                np.add.at(votes, (part.group.rows, levels), posterior)
        return votes.argmax(axis=1)

    def _draw(self, X: Array, chosen: Array, rng: np.random.RandomState) -> Array:
        """Complete standardized rows in place, each by a draw from its chosen member.

        The errors are Gaussian. A Student's would be enormous in a row that breaks an
        exact relation between other columns.

        A component's scatter includes the error of rounding, and a draw with that error
        can round to the wrong value. So a column that the others determine then takes
        its mean given them.
        """
        is_missing = np.isnan(X)
        determined = [j for j, m in enumerate(self._matchings) if m.is_determined]
        for i, member in enumerate(self._members):
            is_chosen = chosen == i
            X[is_chosen] = member.draw(X[is_chosen], rng)
            for j in determined:
                rows = np.flatnonzero(is_chosen & is_missing[:, j])
                X[rows, j] = np.nan
                X[rows] = fill_with_means([member], X[rows])
        return X

    def _match(
        self, X: Array, draws: Array, bootstrap: np.random.RandomState | None = None
    ) -> Array:
        """Fill in the matched draws. Given ``bootstrap``, resample each matching."""
        filled, kept = self._fill_with_medians(X), self._coordinates.kept
        for j, matching, latent in zip(kept, self._matchings, draws.T, strict=True):
            if len(rows := np.flatnonzero(np.isnan(X[:, j]))):
                match = matching.resampled(bootstrap) if bootstrap else matching
                filled[rows, j] = match(latent[rows])
        return filled

    def _fill_with_medians(self, X: Array) -> Array:
        """Copy ``X``. The medians stay in the constant columns, which have no model."""
        return np.where(np.isnan(X), self._medians, X).astype(X.dtype)


def _merge_informative_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Fill in the constant columns, and merge the rows that have any other value."""
    low, high = (f.reduce(X[weights > 0]) for f in (np.fmin, np.fmax))
    if (varies := low < high).any():
        weights = weights * ~np.isnan(X[:, varies]).all(axis=1)
    return merge_rows(np.where(varies, X, low), weights)


def _choose_ensemble(
    linear: Coordinates,
    ensembles: Ensembles,
    columns: Sequence[Column],
    X: Array,
    weights: Array,
) -> tuple[Coordinates, Ensembles, int]:
    """Return the coordinates, their ensembles and the size.

    Linear coordinates keep a mean unbiased. If any value of the rows ``X`` is remote,
    normal scores are tried too, and are taken if they gain more than a standard error.
    """
    systems, best = {linear: ensembles}, linear
    if not len(rows := ensembles.held_out):
        return linear, ensembles, ensembles.sizes[0]
    truth = ensembles.table.X[rows]
    holes = hide_values(truth, _HIDDEN, np.random.default_rng(ensembles.seed))
    is_hidden = np.isnan(holes) & ~np.isnan(truth)

    @cache
    def losses(system: Coordinates, size: int) -> Array:
        given = np.where(is_hidden, np.nan, systems[system].table.X[rows])
        folds = systems[system].predict_held_out(size, conditional_moments, given)
        errors = _linear_means(system, np.concatenate(folds, axis=1)) - truth
        return weights[rows] * np.minimum(errors**2, _FAR**2).sum(1, where=is_hidden)

    if np.nanmax(np.abs(ensembles.table.X)) > _REMOTE:
        scores, trial_size = linear.as_scores(columns), ensembles.sizes[0]
        systems[scores] = replace(ensembles, table=scores.table(X, weights))
        gains = losses(linear, trial_size) - losses(scores, trial_size)
        if gains.sum() > gains.std() * np.sqrt(len(gains)):
            best = scores
    size = ensembles.best_size(lambda size: losses(best, size).sum())
    return best, systems[best], size


def _linear_means(coordinates: Coordinates, moments: Array) -> Array:
    """Turn ``conditional_moments`` into means in linear coordinates.

    A normal score is taken to be Gaussian, and is mapped back at a few nodes. A node
    counts as at most ``_FAR`` from the middle one, so that a remote code adds no bias.
    """
    means = moments[0].copy()
    for j, (values, scores) in enumerate(coordinates.knots):
        values = (values - coordinates.centers[j]) / coordinates.scales[j]
        mean, square, within = moments[:, :, j]
        nodes = mean + np.outer(_NODES, np.sqrt((square - mean**2).clip(0) + within))
        restored = np.interp(nodes, scores, values)
        if len(values) > 1:  # Going on beyond the ends keeps a flag's mean unbiased.
            slopes = (np.diff(values) / np.diff(scores))[[0, -1]]
            restored += slopes[0] * np.minimum(nodes - scores[0], 0)
            restored += slopes[1] * np.maximum(nodes - scores[-1], 0)
        middle = restored[len(_NODES) // 2]
        shifts = np.average((restored - middle).clip(-_FAR, _FAR), 0, _NODE_WEIGHTS)
        means[:, j] = np.clip(middle + shifts, values[0], values[-1])
    return means


@dataclass(frozen=True, eq=False)
class _Matching:
    """One column's distinct draws and true values, both sorted, and their rows.

    Row ``i`` has the value ``values[i]``, and the draws ``draws[ranks[:, i]]``. If
    rounding nearly always gives the true value, the column ``is_determined`` by the
    others. Matching would then make up for a few wrong draws by spoiling right ones.
    """

    link: LinearLink
    is_determined: bool
    draws: Array
    ranks: Array
    values: Array
    weights: Array

    @classmethod
    def of(cls, link: LinearLink, draws: Array, values: Array, weights: Array) -> Self:
        order = np.argsort(values)
        knots, ranks = np.unique(draws[:, order], return_inverse=True)
        shares = np.unique(values, return_counts=True)[1] / len(values)
        misses, by_chance = np.mean(link.values(draws) != values), 1 - shares @ shares
        is_determined = bool(misses < _FEW_MISSES * by_chance)
        return cls(link, is_determined, knots, ranks, values[order], weights[order])

    def __call__(self, draws: Array) -> Array:
        """Match the ranks. Beyond the hidden values, the map goes on with slope 1."""
        if self.is_determined:
            return self.link.values(draws)
        of_draws, of_values = self._cumulative_weights
        below = np.interp(draws, self.draws, of_draws)
        x = self.values[np.searchsorted(of_values, below)]
        beyond = draws - draws.clip(*self.draws[[0, -1]])
        latent = (x - self.link.center) / self.link.column.scale + beyond
        return np.where(beyond, self.link.values(latent), x)

    def resampled(self, rng: np.random.RandomState) -> Self:
        """Return a replicate by the Bayesian bootstrap (Rubin, 1981)."""
        factors = rng.exponential(size=len(self.weights))
        return replace(self, weights=self.weights * factors)

    @cached_property
    def _cumulative_weights(self) -> tuple[Array, Array]:
        """The weight below the middle of each draw, and that up to each true value."""
        weights = np.tile(self.weights / len(self.ranks), len(self.ranks))
        masses = np.bincount(self.ranks.ravel(), weights)
        return np.cumsum(masses) - masses / 2, np.cumsum(self.weights)


def _fit_matchings(
    ensembles: Ensembles,
    size: int,
    links: list[LinearLink],
    X: Array,
    weights: Array,
) -> list[_Matching]:
    """Return a matching for each column of the ensembles' table.

    ``X`` and ``weights`` are the same rows before they were standardized. Each value
    is hidden in one turn, and is drawn once by every member that left its row out.
    """
    rng, d = np.random.default_rng(ensembles.seed), X.shape[1]
    rows = sample_rows(ensembles.table.X, rng)
    table, folds = ensembles.table.X[rows], ensembles.folds[rows]
    turns = rng.permuted(np.tile(np.arange(d) % _N_TURNS, (len(rows), 1)), axis=1)
    members, generator = ensembles.members(size), np.random.RandomState(ensembles.seed)
    draws = np.empty((len(members) // N_FOLDS, *table.shape))
    for repeat, fold in np.ndindex(len(draws), N_FOLDS):
        is_hidden = turns[folds == fold] == np.arange(min(d, _N_TURNS))[:, None, None]
        hidden = np.where(is_hidden, np.nan, table[folds == fold])
        member = members[N_FOLDS * repeat + fold]
        drawn = member.draw(hidden.reshape(-1, d), generator)
        draws[repeat, folds == fold] = (drawn.reshape(hidden.shape) * is_hidden).sum(0)
    X, weights = X[rows], weights[rows]
    return [
        _Matching.of(links[j], draws[:, seen, j], X[seen, j], weights[seen])
        for j, seen in enumerate(~np.isnan(table).T)
    ]
