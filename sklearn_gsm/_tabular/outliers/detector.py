"""``GSMOutlierDetector``: scikit-learn's outlier interface, with p-values."""

from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from ..._stats.robust import (
    distinct_values,
    robust_center_and_scale,
    weighted_quantiles,
)
from ..._stats.spike import Spike, find_spike
from ..._utils.estimators import unfitted_on_error
from ..._utils.lazy import per_row
from ..._utils.parallel import fill_blocks
from ..._utils.partitions import on_sample
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import check_common_parameters, draw_seed
from ..base import TableEstimator
from .null import MAX_OUTLIERS
from .scaling import Scaling
from .scores import fit_scorer

# With contamination="auto", this is the proportion of normal rows that are flagged.
_FALSE_ALARM_RATE = 0.01
# A block of rows needs about this many copies' worth of scratch memory.
_N_COPIES = 8


class GSMOutlierDetector(OutlierMixin, TableEstimator):
    """Finds unusual rows, whether or not the training rows include some.

    Mixtures of 1 to 24 Student distributions each score a row, and the worst score
    counts. The small mixtures notice rows that are far from all the others, even in a
    cluster. The large ones notice rows that fall between clusters, or off a curve.
    Gross outliers are left out of the fits, so a rare code such as -9999 stands out.

    Scores become p-values by comparison with rows that the mixtures weren't fitted to.
    Outliers among those rows are counted and left out, so they don't hide each other.
    They may be up to 15% of the rows. A larger group is taken as part of the data.

    The columns need no scaling, and one that spans orders of magnitude is put on a
    logarithmic scale. A row with missing values is judged by its other ones. A
    DataFrame may have columns of text, categories, dates and durations.

    Parameters
    ----------
    contamination : "auto" or float, default="auto"
        ``"auto"`` flags the rows whose :meth:`tail_probability` is below 0.01. Those
        are the clear outliers, however many, and about 1% of the normal rows. A number
        in (0, 0.5] flags that proportion of the training rows.
    n_jobs : int, default=None
        The number of threads. It doesn't change the results.
    random_state : int or RandomState, default=None
        The seed of the folds, and of the mixtures' starts.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    offset_ : float
        The value of :meth:`score_samples` below which a row is flagged.
    outlier_fraction_ : float
        A cautious estimate of the proportion of outliers among the training rows. It
        counts only those beyond what a heavy tail would explain.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if ``fit`` was given any.

    See Also
    --------
    GSMDensity.tail_probability : P-values under a density that is fitted to clean rows.
    sklearn.ensemble.IsolationForest : Scores rows by how soon random cuts isolate them.

    References
    ----------
    D. Peel and G. J. McLachlan, "Robust mixture modelling using the t distribution",
    Statistics and Computing 10, 2000.

    S. Bates, E. Candès, L. Lei, Y. Romano and M. Sesia, "Testing for outliers with
    conformal p-values", Annals of Statistics 51, 2023.

    Examples
    --------
    The first 50 of these rows have a code in place of their last value.

    >>> import numpy as np
    >>> from sklearn_gsm import GSMOutlierDetector
    >>> X = np.random.RandomState(0).standard_t(5, (1000, 3))
    >>> X[:50, 2] = -9999
    >>> detector = GSMOutlierDetector(random_state=0).fit(X)
    >>> detector.predict(X[48:52])
    array([-1, -1,  1,  1])
    >>> round(detector.outlier_fraction_, 2)
    0.05
    >>> detector.feature_contributions(X[:2]).argmax(axis=1)
    array([2, 2])
    """

    def __init__(
        self,
        contamination: float | str = "auto",
        *,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.contamination = contamination
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the mixtures, and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, which may include outliers.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts. If any weight isn't a whole
            number, only their ratios matter.

        Returns
        -------
        GSMOutlierDetector
            The fitted estimator.
        """
        check_common_parameters(self)
        proportion = self._check_contamination()
        rows, weights = self._read_training_rows(X, sample_weight)
        self._spike = spike = _find_common_row(rows, weights)
        others, of_others = spike.remove(rows, weights) if spike else (rows, weights)
        self._scaling, table = Scaling.fit(others, of_others)
        seed = draw_seed(self.random_state)
        self._scorer, self._null = fit_scorer(table, seed, self.n_jobs, self.verbose)
        share = float(of_others.sum() / weights.sum())
        self.outlier_fraction_ = share * self._null.outlier_fraction
        if proportion is None:
            self.offset_ = -self._null.threshold(_FALSE_ALARM_RATE)
        else:
            scores, counts = distinct_values(-self._scores(rows), weights)
            self.offset_ = float(weighted_quantiles(scores, counts, proportion))
        return self

    @per_row
    def score_samples(self, X: ArrayLike) -> Array:
        """Score each row, with lower values for more unusual rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores. They aren't log-densities. Their unit is about the interquartile
            range of normal rows' scores, most of which are above -1.
        """
        return -self._scores(self._read_rows(X, significance=_FALSE_ALARM_RATE))

    @per_row
    def decision_function(self, X: ArrayLike) -> Array:
        """Score each row relative to the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``score_samples(X) - offset_``, which is negative for an outlier.
        """
        return self.score_samples(X) - self.offset_

    @per_row
    def predict(self, X: ArrayLike) -> Array:
        """Flag the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @per_row
    def tail_probability(self, X: ArrayLike) -> Array:
        """Compute the probability that a normal row is at least as unusual.

        Values below one over the number of training rows are extrapolated, and serve
        only as a guide. With a few hundred training rows, new rows get values that are
        too low by a factor of up to 2.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The p-values. Small ones mark outliers.
        """
        scores = self.score_samples(X)
        return self._null.p_values(-scores)

    @per_row
    def feature_contributions(self, X: ArrayLike) -> Array:
        """Tell which columns make each row unusual.

        The row's squared Mahalanobis distance, from the component that sets its score,
        is divided among the columns by their Shapley values. One wild value takes
        nearly all of it. Columns that contradict each other share it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Shares that sum to 1 in each row that has any value. A missing value gets 0,
            and so does one that makes the others less surprising.
        """
        rows = self._read_rows(X, significance=_FALSE_ALARM_RATE)

        def of_block(block: Array) -> Array:
            return self._scorer.shares(self._scaling(block))

        return fill_blocks(np.empty(rows.shape), of_block, rows, self.n_jobs, _N_COPIES)

    def _scores(self, rows: Array) -> Array:
        def of_block(block: Array) -> Array:
            scores = self._scorer(self._scaling(block)).max(axis=1)
            if self._spike:
                scores[self._spike.rows_within(block, 1)] = self._null.threshold(0.5)
            return scores

        return fill_blocks(np.empty(len(rows)), of_block, rows, self.n_jobs, _N_COPIES)

    def _check_contamination(self) -> float | None:
        """Return the proportion to flag, or None if p-values decide."""
        value = self.contamination
        if isinstance(value, str) and value == "auto":
            return None
        if isinstance(value, Real) and 0 < float(value) <= 0.5:
            return float(value)
        raise ValueError(
            f"contamination must be 'auto' or a number in (0, 0.5]; got {value!r}."
        )


def _find_common_row(X: Array, weights: Array) -> Spike | None:
    """Return a spike for a row that is too common to be an outlier, or None.

    Such a row is set aside, since its one score would distort those of the others. But
    if the others are few enough, it is they that may be outliers.
    """
    is_used = ~np.isnan(X).any(axis=1) & (weights > 0)
    rows, counts = X[is_used], weights[is_used]
    if counts.sum() <= MAX_OUTLIERS * weights.sum():
        return None
    center, scale = robust_center_and_scale(rows, counts)
    spike = find_spike(rows, counts, center, scale, favor_center=False)
    if spike is None:
        return None
    others, of_others = spike.remove(X, weights)
    is_common = MAX_OUTLIERS < of_others.sum() / weights.sum() < 1 - MAX_OUTLIERS
    leaves_values = (of_others @ ~np.isnan(others)).all()
    return spike if is_common and leaves_values else None
