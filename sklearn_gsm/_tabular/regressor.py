"""``GSMRegressor``: a predictive distribution from an ensemble of Student mixtures.

``fit`` tries a ``_Regression`` in linear coordinates and one in normal scores. Held-out
rows choose between them, choose the size, and calibrate the ensemble. A prediction
takes each member's ``forecast``, applies the calibration, and goes through the link
back to the target's own values.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._cdf.network import log_mass
from .._gsm.conditioning.distribution import ConditionalDistribution
from .._stats.columns import Column, describe_columns
from .._utils.estimators import unfitted_on_error
from .._utils.lazy import per_row
from .._utils.parallel import fill_blocks
from .._utils.partitions import on_sample
from .._utils.types import Array, RandomStateLike
from .._utils.validation import missing_as_nan
from .calibration import MAX_TERMS, Forecasts, forecast, forecast_mean
from .copula.levels import normal_scores
from .copula.margin import CopulaMarginals, Margin
from .em import Method, regression_m_step, run_em
from .ensemble import Ensembles
from .predictive import (
    LinearLink,
    LinkedDistribution,
    QuantileLink,
    empty_terms,
    is_often_tied,
)
from .predictor import BasePredictor
from .schema import as_times, unit_of
from .table import ENOUGH_ROWS, Coordinates, hide_values, merge_rows

# More iterations would fit the rows better, but make the members more alike.
_METHOD = Method(regression_m_step, n_iter=4)
# To calibrate for missing features, each row hides a random proportion up to this.
_MAX_HIDDEN = 0.5
# A row counts for at most this many nats, so no few wild rows choose the coordinates.
_MAX_GAIN = 5
# A target that spans more scales than this has gross errors. They would swamp the means
# of normal scores, which average to the target's own mean.
_MAX_SPREAD = 1e6
# A bias of under this many of the target's standard deviations is of no account.
_NEGLIGIBLE_BIAS = 0.02
# A target that is often tied is drawn this many times within its cells.
_N_DRAWS = 4
# A margin has seen the held-out rows, and has a peak at any value that they repeat. So
# its density is averaged over this range of logits, a tenth of the rows at most.
_HALF_WINDOW = 0.2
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
        The number of components of each mixture. With 1, the regression is linear in
        the columns or their scores. ``"auto"`` chooses up to 64, on held-out rows.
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
            The target, which may not. Dates and durations are predicted as numbers, in
            the unit of their NumPy type.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts. If any weight isn't a whole
            number, only their ratios matter.

        Returns
        -------
        GSMRegressor
            The fitted estimator.
        """
        self._check_parameters()
        values = as_times(y)
        target = validate_data(self, y=_as_floats(values), y_numeric=True)
        self._unit = unit_of(np.asarray(values).dtype)
        rows, weights = self._read_training_rows(X, sample_weight, target)
        rows, weights = merge_rows(np.c_[rows, target], weights)

        columns = describe_columns(rows, weights)
        is_kept = [*(not column.is_constant for column in columns[:-1]), True]
        coordinates = Coordinates.linear(columns, np.flatnonzero(is_kept))
        table = coordinates.table(rows, weights, has_target=True)
        ensembles = self._ensembles(table, _METHOD)
        linear = _Regression(coordinates, ensembles, columns[-1])
        best = _choose_coordinates(linear, rows, columns)
        size = best.best_size()

        members, schema = best.ensembles.members(size), self._schema.with_target(y)
        self._store(members, best.coordinates, schema, rows, weights)
        self._calibrations = best.calibrations(size)
        self._link = best.link(self._terms)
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
        out, function = np.empty(len(rows)), self._mean
        if return_std:
            out, function = np.empty((len(rows), 2)), self._mean_and_std
        fill_blocks(out, function, rows, self.n_jobs, _N_COPIES)
        return (out[:, 0], out[:, 1]) if return_std else out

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
        return LinkedDistribution(terms, self._link, self.n_jobs, self._unit)

    def _standardize(self, X: ArrayLike) -> Array:
        """Validate the features, and return standardized rows with a missing target."""
        rows = self._read_rows(X)
        return self._coordinates(_with_missing_target(rows))

    def _mean(self, X: Array) -> Array:
        """A linear link needs only the latent mean, unless its rounding matters."""
        link = self._link
        if isinstance(link, LinearLink) and not is_often_tied(link.column):
            return link.unrounded(forecast_mean(self._members, X)).clip(*link.bounds)
        return LinkedDistribution(self._terms(X), link).mean()

    def _mean_and_std(self, X: Array) -> Array:
        distribution = LinkedDistribution(self._terms(X), self._link)
        return np.c_[distribution.mean(), distribution.std()]

    def _terms(self, X: Array) -> Array:
        """Return the calibrated terms of standardized rows, as in ``empty_terms``."""
        raw = forecast(self._members, X, self.n_components_)
        terms = np.empty((len(X), 4, raw.shape[1] * raw.shape[2]))
        is_incomplete = np.isnan(X[:, :-1]).any(axis=1)
        kinds = ~is_incomplete, is_incomplete
        for rows, parameters in zip(kinds, self._calibrations, strict=True):
            if rows.any():
                terms[rows] = Forecasts(raw[..., rows]).terms(parameters)
        return terms


class _Regression:
    """Ensembles in one system of coordinates, and how they do on held-out rows.

    ``target`` describes the last column in linear coordinates, and is its margin in
    normal scores. A target that has a step is validated with uniform noise of that
    width. Otherwise narrow peaks at its values could raise any likelihood.
    """

    def __init__(
        self, coordinates: Coordinates, ensembles: Ensembles, target: Column | Margin
    ) -> None:
        self.coordinates, self.ensembles, self.target = coordinates, ensembles, target
        self.rows = rows = ensembles.table.subset(ensembles.held_out)
        self._rng = np.random.default_rng(ensembles.seed)
        noise = rows.resolutions[-1] * self._rng.uniform(-0.5, 0.5, len(rows.X))
        self._X, self._y = rows.X[:, :-1], rows.X[:, -1] + noise
        self._fits: dict[int, tuple[Forecasts, Array, float]] = {}

    def best_size(self) -> int:
        """Return the size whose calibrated ensemble has the least loss."""
        return self.ensembles.best_size(lambda size: self._fit(size)[2])

    def log_densities(self, size: int) -> Array:
        """Return the calibrated log-density of each held-out row's latent target."""
        forecasts, parameters, _ = self._fit(size)
        return forecasts.log_density_and_gradients(parameters, self._y)[0]

    def has_sound_means(self, size: int) -> bool:
        """Tell whether the means stay near the target's range, and are unbiased.

        A bias counts only if it exceeds two standard errors, and is large enough to
        matter.
        """
        y, weights = self.rows.X[:, -1], self.rows.weights
        residuals = self._y - self._fit(size)[0].mean
        is_wild = np.ptp(y - residuals) > 2 * np.ptp(self.ensembles.table.X[:, -1])
        by_chance = 2 * np.linalg.norm(weights * residuals)
        std = np.sqrt(np.cov(y, aweights=weights, ddof=0))
        negligible = _NEGLIGIBLE_BIAS * std * weights.sum()
        return not is_wild and abs(weights @ residuals) <= max(by_chance, negligible)

    def calibrations(self, size: int) -> tuple[Array, Array]:
        """Return one calibration for complete rows, and one for all other rows.

        Given all the features, components may disagree only by estimation error. Given
        some, their disagreement is real, and must be kept. Complete rows hide some
        features, to stand for incomplete ones.
        """
        is_complete, weights = ~np.isnan(self._X).any(axis=1), self.rows.weights
        forecasts, of_complete, _ = self._fit(size)
        if not is_complete.all():
            of_complete, _ = self._calibrate(forecasts, weights * is_complete)
        rates = self._rng.uniform(0, _MAX_HIDDEN, (len(self._X), 1))
        holes = hide_values(self._X, rates, self._rng)
        X = np.where(np.reshape(is_complete, (-1, 1)), holes, self._X)
        with_holes = self._forecast(size, X)
        of_others, _ = self._calibrate(with_holes, weights)
        return (
            self._for_rounding(forecasts, of_complete, weights * is_complete),
            self._for_rounding(with_holes, of_others, weights),
        )

    def link(self, predict: Callable[[Array], Array]) -> LinearLink | QuantileLink:
        """Return the target's link, given the function that predicts rows' terms."""
        if isinstance(self.target, Column):
            return LinearLink(self.target)
        n = len(self.ensembles.table.X)
        rows = self.ensembles.table.subset(np.arange(0, n, 1 + n // ENOUGH_ROWS))
        terms = predict(_with_missing_target(rows.X[:, :-1]))
        return QuantileLink.fit(terms, rows.weights, self.target, n)

    def _fit(self, size: int) -> tuple[Forecasts, Array, float]:
        """Return the held-out rows' forecasts, their calibration and its loss."""
        if size not in self._fits:
            forecasts = self._forecast(size, self._X)
            self._fits[size] = forecasts, *self._calibrate(forecasts, self.rows.weights)
        return self._fits[size]

    def _calibrate(self, forecasts: Forecasts, weights: Array) -> tuple[Array, float]:
        return forecasts.calibrate(self._y, weights, self.ensembles.n_members)

    def _for_rounding(
        self, forecasts: Forecasts, parameters: Array, weights: Array
    ) -> Array:
        """Narrow a calibration to suit a target that a linear link rounds coarsely.

        The scales include the uniform noise of the validation. Rounded with that noise,
        a flag that the features determine would come out wrong 3% of the time. So their
        factor is chosen again, by the probabilities of the recorded values.
        """
        if not (isinstance(self.target, Column) and is_often_tied(self.target)):
            return parameters
        link = LinearLink(self.target)
        recorded = link.values(self.rows.X[:, -1])

        def narrowed(log_factor: float) -> Array:
            return parameters + np.array([0, 0, 0, log_factor, 0])

        def loss(log_factor: float) -> float:
            """Return the negative log-posterior, under a standard normal prior."""
            rounded = LinkedDistribution(forecasts.terms(narrowed(log_factor)), link)
            return log_factor**2 / 2 - weights @ rounded.logpdf(recorded)

        best = minimize_scalar(loss, bounds=(-2, 0), options={"xatol": 0.03})
        return narrowed(best.x)

    def _forecast(self, size: int, X: Array) -> Forecasts:
        predict, rows = partial(forecast, size=size), _with_missing_target(X)
        folds = self.ensembles.predict_held_out(size, predict, rows)
        return Forecasts(np.concatenate(folds, axis=-1))


def _choose_coordinates(
    linear: _Regression, X: Array, columns: Sequence[Column]
) -> _Regression:
    """Try normal scores of the rows ``X`` too, and keep the likelier regression.

    A Student's location isn't the mean of skewed noise. So linear coordinates also lose
    if their predictions are biased, or if remote features throw them far out of range.
    """
    ensembles, weights = linear.ensembles, linear.ensembles.table.weights
    if not len(linear.rows.X) or not 0 < np.ptp(ensembles.table.X[:, -1]) < _MAX_SPREAD:
        return linear

    coordinates = linear.coordinates.as_scores(columns)
    table = coordinates.table(X, weights, has_target=True)
    # A discrete target gets a random level in its cell, so that no peak there gains.
    marginals = CopulaMarginals()._fit(X[:, -1:], weights)
    [logits] = marginals._levels(X[:, -1:]).draw(np.random.RandomState(ensembles.seed))
    table.X[:, -1], table.resolutions[-1] = normal_scores(logits), 0
    [margin], largest = marginals._margins, ensembles.sizes[0]
    scores = _Regression(coordinates, replace(ensembles, table=table), margin)

    # The Jacobians turn both densities into those of the target's own values.
    log_slopes = _log_slopes(margin, logits[ensembles.held_out])
    gains = scores.log_densities(largest) + log_slopes
    gains -= linear.log_densities(largest) - np.log(columns[-1].scale)
    gain_of_scores = linear.rows.weights @ gains.clip(-_MAX_GAIN, _MAX_GAIN)
    if gain_of_scores <= 0 and linear.has_sound_means(linear.best_size()):
        return linear
    if not is_often_tied(columns[-1]):
        return scores
    limits = normal_scores(np.array(margin.intervals(X[:, -1])))
    return _Regression(
        coordinates, _redraw_target(scores.ensembles, limits, largest), margin
    )


def _log_slopes(margin: Margin, logits: Array) -> Array:
    """Return the log of the slope of a column's normal score, at these levels."""
    window = np.add.outer([-_HALF_WINDOW, _HALF_WINDOW], logits)
    lower, upper = map(margin.quantiles, window)
    log_densities = log_mass(*window) - np.log(np.maximum(upper - lower, 1e-300))
    return log_densities - norm.logpdf(normal_scores(logits))


def _redraw_target(ensembles: Ensembles, limits: Array, size: int) -> Ensembles:
    """Draw a discrete target's scores again within their limits, by stochastic EM.

    The first scores are spread evenly whatever the features are, which weakens the
    regression.
    """
    table, cells = ensembles.table, np.zeros((2, *ensembles.table.X.shape))
    cells[..., -1] = limits
    censored = replace(ensembles, table=table._replace(cells=cells), verbose=False)
    [(_, fit)] = censored.fit(size, [0], leaves_out=False)
    method = _METHOD._replace(n_iter=2 * _N_DRAWS)  # Every second iteration draws.
    drawn = run_em(fit.mixture, censored.table, method, seed=ensembles.seed).table
    return replace(ensembles, table=table._replace(X=drawn.X))


def _with_missing_target(X: Array) -> Array:
    return np.c_[X, np.full(len(X), np.nan)]


def _as_floats(y: ArrayLike) -> Array | None:
    """Convert objects to floats, so that the check of the target finds their NaN."""
    if y is None:
        return None
    return check_array(
        missing_as_nan(y), ensure_2d=False, dtype=np.float64, input_name="y"
    )
