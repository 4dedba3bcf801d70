"""``GSMImputer``: conditional means or draws from an ensemble of Student mixtures."""

import warnings
from collections.abc import Iterable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from ..._stats.columns import describe_columns
from ..._utils.estimators import PreservesFloat32Mixin, unfitted_on_error
from ..._utils.lazy import in_memory, lazy_transformer
from ..._utils.parallel import fill_blocks
from ..._utils.partitions import on_sample
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import (
    check_count,
    check_flag,
    draw_seed,
    fits_in_memory,
    sampling_random_state,
)
from ..links import LinearLink
from ..mixtures.em import Method
from ..mixtures.shrinkage import joint_m_step
from ..predictor import BasePredictor
from ..schema import as_frame
from ..table import merge_rows
from .matching import Matching, fit_error_factor, fit_matchings
from .means import choose_ensemble, pooled, standardized_means

# More iterations would fit the rows better, but make the members more alike.
_METHOD = Method(joint_m_step, n_iter=5, is_robust=False)


@lazy_transformer
class GSMImputer(OneToOneFeatureMixin, PreservesFloat32Mixin, BasePredictor):
    """Fills in missing values from a joint model of the table, and needs no tuning.

    NaN, pandas' NA, polars' null and masked values are missing. Each gets its mean
    given the row's observed values, or a random draw. That is right if the chance that
    a value is missing depends only on what is observed.

    The model is an average of several mixtures of Student distributions. Each starts
    from a random tree, and is fitted by EM to three quarters of the rows. The rows that
    were left out choose the number of components, and calibrate the spread of draws.
    If some values are remote, as codes such as -9999 are, they also choose whether the
    columns are modelled as they stand, or as normal scores.

    Filled values keep the sign of a column that has only one, and don't pass an end of
    the data at which rows pile up, such as the top of a rating scale. Draws are
    matched to the column's observed values, so they have its step, its exact zeros and
    its tail. A DataFrame may have columns of text, categories, dates and durations. A
    category gets its most probable level in place of a mean.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The most components that each mixture may have. With 1, imputation is linear.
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
            The number of times that each row counts.

        Returns
        -------
        GSMImputer
            The fitted estimator.
        """
        size = self._check_parameters()
        check_flag(self.sample_posterior, "sample_posterior")
        rows, weights = _informative(*self._read_training_rows(X, sample_weight))
        if self._is_empty.any():
            warnings.warn(
                f"The columns {self.get_feature_names_out()[self._is_empty].tolist()} "
                "have no observed value in the training rows. Missing numbers in them "
                "are filled with 0, and other missing values stay missing.",
                stacklevel=4,
            )
        seed, columns = draw_seed(self.random_state), describe_columns(rows, weights)
        ensembles_of = partial(self._ensembles, method=_METHOD, seed=seed)
        coordinates, ensembles, size = choose_ensemble(
            rows, weights, columns, size, ensembles_of
        )
        self._store(ensembles.members(size), coordinates, self._schema, rows, weights)
        self._centers = np.array([column.center for column in columns])
        self._error_factor = fit_error_factor(ensembles, size)
        links = [LinearLink(columns[j]) for j in coordinates.kept]
        self._matchings = fit_matchings(
            ensembles,
            size,
            self._error_factor,
            links,
            rows[:, coordinates.kept],
            weights,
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
            filled = self._match(rows, self._draw(rows, chosen, rng), self._matchings)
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
        if not fits_in_memory(64.0 * n_imputations * rows.size):
            raise ValueError(
                f"n_imputations={n_imputations} tables wouldn't fit in memory."
            )
        rng = sampling_random_state(self, random_state)
        chosen = np.arange(n_imputations).repeat(len(rows)) % len(self._members)
        draws = self._draw(np.tile(rows, (n_imputations, 1)), chosen, rng)
        tables = [
            self._match(rows, part, [m.resampled(rng) for m in self._matchings])
            for part in np.split(draws, n_imputations)
        ]
        if as_frame(X) is None:
            return np.array(tables)
        return [self._schema.fill(X, table) for table in tables]

    def _means(self, X: Array) -> Array:
        """Fill in each number's mean, and each category's most probable level."""
        latent, values = self._coordinates(X), []
        moments = np.array([m.conditional_moments(latent) for m in self._members])
        means = standardized_means(self._coordinates, pooled(moments))
        for i, j in enumerate(self._coordinates.kept):
            values.append(self._matchings[i].link.within_data(means[i]))
            if n_levels := len(self._schema.levels(j)):
                rows = np.flatnonzero(np.isnan(X[:, j]))
                values[i][rows] = self._modes(latent[rows], i, n_levels)
        return self._fill(X, values)

    def _modes(self, X: Array, column: int, n_levels: int) -> Array:
        """Let each component vote for the level at its location, by its probability."""
        votes = np.zeros((len(X), n_levels))
        for member in self._members:
            for part, posterior in member.condition(X):
                levels = self._matchings[column](part.location_and_scale(column)[0])
                levels = levels.clip(0, n_levels - 1).astype(int)
                np.add.at(votes, (part.group.rows, levels), posterior)
        return votes.argmax(axis=1)

    def _draw(self, X: Array, chosen: Array, rng: np.random.RandomState) -> Array:
        """Draw each row's standardized values from the member that is chosen for it."""
        draws = self._coordinates(X)
        for i, member in enumerate(self._members):
            draws[chosen == i] = member.draw(
                draws[chosen == i], self._error_factor, rng
            )
        return draws

    def _match(self, X: Array, draws: Array, matchings: list[Matching]) -> Array:
        values = (match(x) for match, x in zip(matchings, draws.T, strict=True))
        return self._fill(X, values)

    def _fill(self, X: Array, values: Iterable[Array]) -> Array:
        """Copy ``X``, with each modelled column's ``values`` for its missing ones."""
        filled = np.where(np.isnan(X), self._centers, X)
        for j, x in zip(self._coordinates.kept, values, strict=True):
            filled[:, j] = np.where(np.isnan(X[:, j]), x, X[:, j])
        return filled.astype(X.dtype)


def _informative(X: Array, weights: Array) -> tuple[Array, Array]:
    """Fill in the constant columns, and merge the rows that have any other value."""
    low, high = (f.reduce(X[weights > 0]) for f in (np.fmin, np.fmax))
    if (varies := low < high).any():
        weights = weights * ~np.isnan(X[:, varies]).all(axis=1)
    return merge_rows(np.where(varies, X, low), weights)
