"""``GSMRegressor``: a predictive distribution from an ensemble of Student mixtures."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..._gsm.conditioning.distribution import ConditionalDistribution
from ..._utils.estimators import unfitted_on_error
from ..._utils.lazy import per_row
from ..._utils.parallel import fill_blocks
from ..._utils.partitions import on_sample
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import (
    draw_seed,
    missing_as_nan,
)
from ..links import LinearLink
from ..mixtures.student import mean_of_members
from ..predictive import LinkedDistribution, empty_terms
from ..predictor import BasePredictor
from ..table import merge_rows
from .calibration import MAX_TERMS, forecast
from .search import choose_coordinates
from .target import METHOD

# A block of rows becomes many times larger as terms, so the blocks are made smaller.
_N_COPIES = 64


class GSMRegressor(RegressorMixin, BasePredictor):
    """A regressor that predicts a whole distribution, and needs no tuning.

    The noise may vary with the features, and may be skewed, heavy-tailed or have
    several modes. Predictions keep to the target's sign, step and exact zeros. Features
    may be missing, even in every row, and a DataFrame may have text, categories, dates
    and durations.

    The features and the target are modelled together, by a mixture of Student
    distributions. Given the features, each component is a linear regression, and its
    weight is its posterior probability. Several such mixtures are averaged. Each starts
    from a random tree, and is fitted by EM to three quarters of the rows. The rows that
    were left out choose the number of components, and calibrate the distribution. They
    also choose whether the columns are modelled as they stand, or as normal scores.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The most components that each mixture may have. With 1, the regression is linear
        in the columns or their scores. ``"auto"`` chooses up to 64, on held-out rows.
    n_estimators : int, default=12
        The number of mixtures that are averaged, which is at least 4.
    n_jobs : int, default=None
        The number of threads. It doesn't change the results.
    random_state : int or RandomState, default=None
        The seed of the trees, and of the choice of rows.
    verbose : bool, default=False
        Whether to show a progress bar for each size that is tried.

    Attributes
    ----------
    density_ : GSMCopula
        The joint density of the features and the target, which is its last column. It
        is fitted on first use, to at most 10,000 training rows, which are kept.
    n_components_ : int
        The number of components in the largest of the mixtures.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if ``fit`` was given any.

    See Also
    --------
    ConditionalDistribution : What ``predict_distribution`` returns.
    sklearn_gsm.metrics.log_likelihood_scorer : Scores the distribution in a search.
    GSMDensity.predict_distribution : The same from one model, with any prior.

    References
    ----------
    Z. Ghahramani and M. I. Jordan, "Supervised learning from incomplete data via an EM
    approach", NIPS 6, 1993.

    S. Ingrassia, S. C. Minotti and G. Vittadini, "Local statistical modeling via a
    cluster-weighted approach with elliptical distributions", Journal of Classification
    29, 2012.

    Examples
    --------
    The noise grows with ``x``, and so do the intervals.

    >>> import numpy as np
    >>> from sklearn_gsm import GSMRegressor
    >>> rng = np.random.RandomState(0)
    >>> x = rng.uniform(0, 3, 3000)
    >>> y = 5 * np.sin(x) + x * rng.normal(size=3000)
    >>> model = GSMRegressor(random_state=0).fit(x[:, None], y)
    >>> model.predict([[0.4], [2.5]]).round()
    array([2., 3.])
    >>> low, high = model.predict_distribution([[0.4], [2.5]]).interval(0.9)
    >>> (high - low).round()
    array([1., 8.])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_estimators: int = 12,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_estimators = n_estimators
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the mixtures, choose their size and calibrate their average.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, which may have missing values.
        y : array-like of shape (n_samples,)
            The target, which may not.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts.

        Returns
        -------
        GSMRegressor
            The fitted estimator.
        """
        size = self._check_parameters()
        target = validate_data(self, y=_as_floats(y), y_numeric=True)
        rows, weights = self._read_training_rows(X, sample_weight, target)
        rows, weights = merge_rows(np.c_[rows, target], weights)
        seed = draw_seed(self.random_state)
        ensembles_of = partial(self._ensembles, method=METHOD, seed=seed)
        validation = choose_coordinates(rows, weights, size, ensembles_of)
        system, ensembles = validation.system, validation.ensembles
        size = size or ensembles.best_size(validation.loss)
        schema = self._schema.with_target(y)
        self._store(ensembles.members(size), system.coordinates, schema, rows, weights)
        self._calibrations = validation.calibrations(size)
        self._link = system.link(self._terms)
        return self

    @per_row
    def predict(
        self, X: ArrayLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the target's mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, which may have missing values.
        return_std : bool, default=False
            Whether to return the predictive standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The mean of each row's predictive distribution.
        std : ndarray of shape (n_samples,)
            Its standard deviation, which includes the noise. It is returned only with
            ``return_std=True``.
        """
        rows = self._standardize(X)

        def moments(block: Array) -> Array:
            if isinstance(self._link, LinearLink) and not return_std:
                # The calibration doesn't change the mean, so it needn't be applied.
                means = mean_of_members(self._members, block)[:, -1:]
                return self._link.unrounded(means).clip(*self._link.bounds)
            found = LinkedDistribution(self._terms(block), self._link, None)
            return np.c_[found.mean(), found.std() if return_std else block[:, :0]]

        out = np.empty((len(rows), 1 + bool(return_std)))
        fill_blocks(out, moments, rows, self.n_jobs, n_copies=_N_COPIES)
        return (out[:, 0], out[:, 1]) if return_std else out[:, 0]

    def predict_distribution(self, X: ArrayLike) -> ConditionalDistribution:
        """Predict the target's distribution in each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, which may have missing values.

        Returns
        -------
        ConditionalDistribution
            One object for all the rows, with the methods of a frozen SciPy
            distribution: ``mean``, ``std``, ``logpdf``, ``cdf``, ``sf``, ``ppf``,
            ``interval`` and ``rvs``. It takes about 2 kB per row.
        """
        rows = self._standardize(X)
        n_terms = len(self._members) * min(self.n_components_, MAX_TERMS)
        terms = empty_terms(len(rows), n_terms)
        fill_blocks(terms, self._terms, rows, self.n_jobs, _N_COPIES)
        return LinkedDistribution(terms, self._link, self.n_jobs)

    def _standardize(self, X: ArrayLike) -> Array:
        """Validate the features, and return standardized rows with a missing target."""
        rows = self._read_rows(X)
        return self._coordinates(np.c_[rows, np.full(len(rows), np.nan)])

    def _terms(self, X: Array) -> Array:
        """Return log-weights, locations, scales and df, as (n_rows, 4, n_terms)."""
        n_terms = min(self.n_components_, MAX_TERMS)
        raw = np.array([forecast(member, X, n_terms) for member in self._members])
        terms = np.empty((4, len(raw) * n_terms, len(X)))
        is_incomplete = np.isnan(X[:, :-1]).any(axis=1)
        for kind, calibration in enumerate(self._calibrations):
            rows = is_incomplete == kind
            terms[..., rows] = calibration(raw[..., rows])
        terms[2] = np.exp(terms[2])
        return terms.transpose(2, 0, 1)


def _as_floats(y: ArrayLike) -> Array | None:
    """Convert objects to floats, so that the check of the target finds their NaN."""
    if y is None:
        return None
    return check_array(
        missing_as_nan(y), ensure_2d=False, dtype=np.float64, input_name="y"
    )
