"""``GSMDensity``. Each method validates its input, and passes it on.

``fit`` calls ``fit_mixture`` in ``fit/stages.py``. The other methods call the fitted
``Mixture``, or with ``conditional=True`` the ``ConditionalModel``.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._stats.columnwise import ColumnwiseMixin, InformationCriteriaMixin, is_joint
from .._stats.spike import Spike
from .._utils.estimators import AllowsMissingMixin, unfitted_on_error
from .._utils.frames import Header
from .._utils.lazy import in_memory, is_lazy, made_up_rows, per_row
from .._utils.parallel import fill_blocks
from .._utils.partitions import Partitions
from .._utils.types import Array, RandomStateLike
from .._utils.validation import (
    check_columns,
    check_common_parameters,
    check_count,
    check_flag,
    check_n_columns,
    check_n_samples,
    check_observed,
    check_option,
    check_positive,
    check_rows,
    check_tol,
    check_training_rows,
    check_unmasked,
    choose,
    draw_seed,
    fits_in_memory,
    sampling_random_state,
    validate_rows,
)
from .conditioning.distribution import ConditionalDistribution
from .fit.incremental import add_chunk, rows_to_keep
from .fit.long_table import LongTable, begins_with_sample
from .fit.preprocessing import Settings
from .fit.rows import TrainingRows
from .fit.size import choose_size
from .fit.stages import Fit, fit_mixture
from .frozen import FrozenGSMDensity, check_projection, checked_mixture, checked_spike
from .model.conditional import ConditionalModel, conditional_distribution
from .model.mixture import Mixture
from .model.tails import PValues, UnivariateMixture
from .model.wiener import with_noise
from .priors import Prior, PriorLike, as_prior
from .radial import RadialTables

# The largest mixtures of image patches in the literature have a few hundred components.
_MAX_COMPONENTS = 1024
# About this many matrices of a scatter's size exist at once during an iteration.
_MATRICES_PER_COMPONENT = 12
_MULTIPLIER_ESTIMATES = {
    "posterior": RadialTables.posterior_multipliers,
    "ml": RadialTables.ml_multipliers,
}


class GSMDensity(
    ColumnwiseMixin, InformationCriteriaMixin, AllowsMissingMixin, BaseEstimator
):
    """A Gaussian scale mixture, or a mixture of them.

    A Gaussian scale mixture (GSM) is the distribution of ``location + z U``, where
    ``U ~ N(0, Q)`` and the multiplier ``z > 0`` is independent of ``U``. Its contours
    are ellipsoids, and the prior of ``z`` sets how heavy its tails are. The fit uses EM
    with momentum.

    With few rows per column, maximum likelihood describes new rows badly. By default,
    the scatters and the priors are then estimated by cross-validation within the
    training rows. Scores, p-values and intervals are thereby right for new rows.

    Whole numbers and rounded values lie on a step. Such a value is scored as the mass
    of its cell, divided by the step, so no row of whole numbers scores above 0. A row
    that is repeated many times, such as the exact zeros of a flat image region, gets a
    narrow spike with a weight of its own, and the mixture is fitted to the other rows.
    Directions in which the rows don't vary get a thousandth of the columns' scale.

    NaN, pandas' NA, polars' null and masked values are missing values. The fit
    maximizes the likelihood of the observed values, which is right if the chance that a
    value is missing depends only on those. Scores, labels, p-values and multipliers
    also come from each row's observed values.

    The rows may be a Dask array or DataFrame. Methods with one result for each row then
    return a lazy collection.

    Parameters
    ----------
    prior : str, Prior or SciPy distribution, default="nonparametric"
        The distribution of ``z``: ``"nonparametric"`` (weights on a grid of
        multipliers), ``"gamma"``, ``"student"``, ``"stable"``,
        ``"generalized_laplace"``, ``"lognormal"`` or ``"gaussian"``. With a name, the
        tail parameter is learned. An object such as ``StudentPrior(df=4)`` holds it
        fixed. For a prior of your own, subclass :class:`Prior`, or pass a frozen
        distribution of ``z``.
    n_components : int or "auto", default=1
        The number of GSMs that are mixed, up to 1,024. Each has its own location,
        scatter and prior. ``"auto"`` tries sizes up to 256, and takes the one under
        which held-out rows are likeliest.
    assume_centered : bool, default=False
        Whether to hold the locations at zero.
    conditional : bool, default=False
        Whether to fit and score the density of column 0 given the other columns. Such
        scores can be compared between different sets of other columns.
    shrinkage : "auto" or None, default="auto"
        ``"auto"`` cross-validates a fit that has under ``25 * n_features**1.5`` rows
        for each component. It also gives a mixture's scatters pseudo-observations, and
        keeps the default prior's variance near that of the columns. None gives maximum
        likelihood, which needs many more rows than columns.
    bin_width : float, default=None
        With ``conditional=True``, the step to which column 0 was rounded, in place of
        the one that its values show. ``predict_distribution`` describes the value
        before rounding. The fit is to the probabilities of the bins, and is mixed with
        a histogram of column 0, whose weight is chosen on held-out rows. So a context
        that says nothing costs next to nothing.
    tol : float, default=None
        The fit ends when an iteration gains less than this, in nats per row. If None,
        it is 1e-5 for one component, 1e-4 for a conditional mixture, and 5e-5 times the
        number of columns for another mixture. With few rows it is larger, since their
        sampling error is. A conditional Student model that has a ``bin_width``, or
        several components and over 8,000 rows, is fitted by stochastic gradients. It
        makes ``0.1 / sqrt(tol)`` iterations, each a pass over the rows. With a
        ``bin_width``, other priors continue from that fit.
    max_iter : int, default=500
        The maximum number of iterations.
    n_init : int, default=1
        The number of initializations of a mixture, of which the best is kept. Each
        already tries partitions of the rows by location, by direction and by magnitude.
        A table of over a million rows or so gets at least three.
    init : {"joint", "random"}, default=None
        Where a mixture's stochastic gradients start. None means a joint fit, whose
        components can follow a curved response. A random start is quicker, and better
        for the rows of images, so :class:`ImageDensity` replaces None by it.
    warm_start : bool, default=False
        Whether ``fit`` starts from the parameters of the last fit.
    n_jobs : int, default=None
        The number of threads that share the rows. It doesn't change the results.
    random_state : int or RandomState, default=None
        The seed for the initialization of a mixture, and for ``sample``. The fit of one
        component is deterministic.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    n_components_ : int
        The number of components.
    weights_ : ndarray of shape (n_components,)
        The mixing weights. They sum to 1, and divide what the spike leaves.
    locations_ : ndarray of shape (n_components, n_features)
        The components' centres.
    scatters_ : ndarray of shape (n_components, n_features, n_features)
        The components' matrices ``Q``. A component's covariance is ``E[z**2] * Q``.
    priors_ : list of Prior
        The fitted priors, each with its ``df``, ``shape`` or other parameter.
    location_ : ndarray of shape (n_features,)
        The centre, if there is one component.
    scatter_ : ndarray of shape (n_features, n_features)
        The matrix ``Q``, if there is one component.
    prior_ : Prior
        The fitted prior, if there is one component.
    steps_ : ndarray of shape (n_features,)
        The step on which each column's values lie, or 0 if they are continuous.
    spike_weight_ : float
        The probability of the spike, or 0 if there is none.
    spike_location_ : ndarray of shape (n_features,) or None
        The repeated row. With ``conditional=True`` it is one value of column 0.
    spike_width_ : ndarray of shape (n_features,) or None
        The standard deviations of the narrow Gaussian that gives the spike a density.
    histogram_weight_ : float
        With a ``bin_width``, the weight of the histogram that ignores the context.
        Otherwise it is 0.
    n_parameters_ : float
        The number of learned parameters, for ``aic`` and ``bic``. A nonparametric prior
        counts its effective degrees of freedom.
    converged_ : bool
        Whether the fit ended by ``tol``.
    n_iter_ : int
        The number of iterations over all rows. A large fit first iterates on samples.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if ``fit`` was given any.

    See Also
    --------
    DivisiveNormalizer : Divides each row by an estimate of its multiplier.
    GSMImputer : Fills in missing values, with a model that chooses its own size.
    GSMRegressor : Predicts a distribution, with a model that chooses its own size.
    MonotoneCDFDensity : A density of independent columns of any shape.
    sklearn.mixture.GaussianMixture : A mixture whose components have light tails.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    C. Lam, "Nonparametric eigenvalue-regularized precision or covariance matrix
    estimator", The Annals of Statistics 44(3), 2016.

    Examples
    --------
    >>> from scipy.stats import multivariate_t
    >>> from sklearn_gsm import GSMDensity
    >>> truth = multivariate_t(shape=[[2, 1], [1, 2]], df=3, seed=0)
    >>> model = GSMDensity(prior="student").fit(truth.rvs(50_000))
    >>> round(model.prior_.df, 1)
    3.0
    >>> model.scatter_.round(1)
    array([[2., 1.],
           [1., 2.]])
    >>> model.tail_probability([[1, 1], [5, -5]]).round(2)
    array([0.73, 0.01])
    """

    _kept_rows: TrainingRows | None  # The first rows that partial_fit was given.
    _conditional: ConditionalModel | None
    _marginals: list[UnivariateMixture]

    def __init__(
        self,
        prior: PriorLike = "nonparametric",
        n_components: int | str = 1,
        assume_centered: bool = False,
        conditional: bool = False,
        *,
        shrinkage: str | None = "auto",
        bin_width: float | None = None,
        tol: float | None = None,
        max_iter: int = 500,
        n_init: int = 1,
        init: str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.prior = prior
        self.n_components = n_components
        self.assume_centered = assume_centered
        self.conditional = conditional
        self.shrinkage = shrinkage
        self.bin_width = bin_width
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.init = init
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        location: ArrayLike,
        scatter: ArrayLike,
        prior: PriorLike | Sequence[PriorLike],
        weights: ArrayLike | None = None,
        *,
        spike_weight: float = 0.0,
        spike_location: ArrayLike | None = None,
        spike_width: ArrayLike | None = None,
        steps: ArrayLike | None = None,
        **params: RandomStateLike,
    ) -> FrozenGSMDensity:
        """Build a model from known parameters.

        The arguments match the attributes of a fitted model, so this rebuilds one from
        numbers that were stored.

        Parameters
        ----------
        location : array-like of shape ([n_components, ]n_features)
            The centre, or one for each component.
        scatter : array-like of shape ([n_components, ]n_features, n_features)
            The matrix ``Q``, or one for each component.
        prior : Prior or list of Prior
            A prior with every parameter given, such as ``StudentPrior(df=4)``, or one
            for each component.
        weights : array-like of shape (n_components,), default=None
            The mixing weights. If None, they are equal.
        spike_weight : float, default=0.0
            The probability of a spike, which is less than 1. With 0 there is no spike.
        spike_location : array-like of shape (n_features,), default=None
            The row that the spike repeats. A spike needs it.
        spike_width : array-like of shape (n_features,), default=None
            The spike's standard deviations, which set the score of its rows. If None,
            they are 1e-8 times the scale of the first component's columns.
        steps : array-like of shape (n_features,), default=None
            The step of each column, or 0 if it is continuous. If None, all are.
        **params : dict
            The model's ``n_jobs`` or ``random_state``.

        Returns
        -------
        sklearn.frozen.FrozenEstimator
            It has the methods and attributes of a fitted ``GSMDensity``, and keeps its
            parameters through ``clone`` and ``fit``.

        Examples
        --------
        >>> from sklearn_gsm import GSMDensity, StablePrior
        >>> cauchy = GSMDensity.from_parameters([0], [[2]], StablePrior(alpha=1))
        >>> cauchy.ppf([[0.75]]).round(6)
        array([[1.]])
        """
        mixture = checked_mixture(location, scatter, prior, weights, steps)
        spike = checked_spike(mixture, spike_weight, spike_location, spike_width)
        return cls._frozen(replace(mixture, spike=spike), Header(None), **params)

    @unfitted_on_error
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the parameters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. Those of a Dask array or DataFrame are read one partition
            at a time, and needn't fit in memory.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts.

        Returns
        -------
        GSMDensity
            The fitted estimator.
        """
        warm = self._last_fit() if check_flag(self.warm_start, "warm_start") else None
        self._kept_rows = None
        if not warm:
            self._header = Header.of(X)
        if is_lazy(X):  # Its values are checked later, as each partition is read.
            validate_rows(self, made_up_rows(X), reset=not warm)
        else:
            X, sample_weight = check_training_rows(self, X, sample_weight, not warm)
        settings = self._settings(warm)
        if is_lazy(X) or begins_with_sample(np.shape(X), settings):
            partitions = Partitions.of(X, sample_weight)
            table = LongTable(partitions, self.n_features_in_, self.n_jobs)
            return self._fit_table(table, settings, warm)
        checked = cast(tuple[Array, Array | None], (X, sample_weight))
        rows = TrainingRows.of(*checked, self.n_jobs, self.conditional)
        return self._fit_table(rows, settings, warm)

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit the model, and assign each row to its most probable component.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts in the fit.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of the component.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    @available_if(is_joint)
    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a chunk of rows to those that ``fit`` or earlier calls have seen.

        The first 16,000 rows or so are kept and fitted together. After them, the fit
        goes on by incremental EM, in constant memory and time per chunk. The first rows
        place the components of a mixture, so its chunks should come in random order.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts.

        Returns
        -------
        GSMDensity
            The estimator, fitted to all the rows so far.
        """
        X, sample_weight = in_memory(X), in_memory(sample_weight)
        last = self._last_fit()
        if last is None:
            self.fit(X, sample_weight=sample_weight)
        X, weights = check_training_rows(self, X, sample_weight, reset=False)
        rows = TrainingRows.of(X, weights, self.n_jobs, conditional=False)
        if self._kept_rows:
            rows = TrainingRows.joined(self._kept_rows, rows)
            self._fit_table(rows, self._settings(None), None)
        elif last:
            old, new = last.settings, self._settings(last)
            names = "prior", "assume_centered", "conditional"
            if any(getattr(old, name) != getattr(new, name) for name in names):
                raise ValueError(
                    "The model's parameters have changed since the earlier rows were "
                    "summed up. Start afresh with fit."
                )
            return self._store_fit(add_chunk(last, rows))
        self._kept_rows = rows_to_keep(self._fit, rows)
        return self

    @per_row
    def score_samples(self, X: ArrayLike) -> Array:
        """Compute the log-density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-density in nats. With ``conditional=True``, it is that of column 0
            given the other columns. Missing values are integrated out, so a row with
            nothing to score gets 0. In a column that has a step, the density is
            averaged over one step around the value.
        """
        # The model refuses infinity itself, without another pass over X.
        rows = check_rows(self, X, ensure_all_finite=False)
        return self._map_rows((self._conditional or self._mixture).log_score, rows)

    @per_row
    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute the posterior probability of each component for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The probabilities, which sum to 1 in each row. The spike isn't among them.
        """
        rows = check_rows(self, X)
        out = np.empty((len(rows), len(self._mixture.weights)))
        return fill_blocks(out, self._mixture.responsibilities, rows, self.n_jobs)

    @per_row
    def predict(self, X: ArrayLike) -> Array:
        """Assign each row to its most probable component.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of the component.
        """
        rows, posterior = check_rows(self, X), self._mixture.responsibilities
        return self._map_rows(lambda X: posterior(X).argmax(axis=1), rows, np.intp)

    def predict_distribution(
        self, X: ArrayLike, column: int | str = 0
    ) -> ConditionalDistribution:
        """Predict the distribution of one column from each row's other observed values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Their values in ``column`` are ignored, and may be NaN.
        column : int or str, default=0
            The position or the name of the column. With ``conditional=True`` it must
            be the first.

        Returns
        -------
        ConditionalDistribution
            One object for all the rows, with the methods of a frozen SciPy
            distribution: ``mean``, ``std``, ``logpdf``, ``cdf``, ``sf``, ``ppf``,
            ``interval`` and ``rvs``.
        """
        rows = check_rows(self, X)
        [position] = check_columns(self, [column], "column")
        if self._conditional is None:
            return conditional_distribution(self._mixture, rows, position, self.n_jobs)
        if position:
            raise ValueError(
                f"A conditional model predicts only column 0; got column={column!r}. "
                "Fit with conditional=False to predict any column."
            )
        return self._conditional.distribution(rows, self.n_jobs)

    @available_if(is_joint)
    @per_row
    def multipliers(self, X: ArrayLike, method: str = "posterior") -> Array:
        """Estimate the multiplier ``z`` of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        method : {"posterior", "ml"}, default="posterior"
            ``"posterior"`` gives the posterior mean. ``"ml"`` gives the
            maximum-likelihood estimate ``sqrt(y' Q^-1 y / n_features)``, where ``y`` is
            the row less the location.

        Returns
        -------
        ndarray of shape (n_samples,)
            The estimates, relative to the fitted scatter. A mixture averages those of
            its components by their posterior probabilities. Rows of the spike get 0,
            and rows with no observed value get NaN.
        """
        rows = check_rows(self, X)
        chosen = choose(_MULTIPLIER_ESTIMATES, method, "method")
        return self._map_rows(partial(self._mixture.multipliers, estimate=chosen), rows)

    @available_if(is_joint)
    @per_row
    def posterior_mean(self, X: ArrayLike, noise_covariance: ArrayLike) -> Array:
        """Denoise rows that follow the model but are observed with Gaussian noise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The noisy rows, without missing values.
        noise_covariance : float or array-like of shape ([n_features, ]n_features)
            One variance for all columns, one for each column, or a covariance matrix.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The posterior mean of each row without its noise.
        """
        rows = check_rows(self, X)
        if np.isnan(rows).any():
            raise ValueError(
                "X has missing values (NaN or masked values), which posterior_mean "
                "doesn't support. Drop those rows, or fill them in with GSMImputer."
            )
        check_unmasked(noise_covariance, "noise_covariance")
        model = with_noise(self._mixture, noise_covariance)

        def denoise(block: Array) -> Array:
            return model.posterior_mean(block.T.astype(np.float64)).T

        return fill_blocks(np.empty_like(rows), denoise, rows, self.n_jobs)

    @available_if(is_joint)
    @per_row
    def tail_probability(self, X: ArrayLike) -> Array:
        """Compute a p-value for each row, for detecting outliers.

        It is the probability that a new row has a density no higher than this row's, so
        it is uniform on new rows from the source of the training data. With few rows
        per column, the training rows are likelier than new ones, so their p-values are
        too high. For several components it comes from Monte Carlo with a fixed seed, to
        within about 1% of its value, and it stops falling near 1e-100.

        A row with missing values gets the p-value of its observed ones. For several
        components, each distinct pattern of missing values needs a smaller simulation
        of its own, which takes a few milliseconds and is good to about 5%.

        The rows of a spike get at least the spike's weight, as any valid p-value must.
        They get about twice that if they lie far from the other rows, so a rare code
        for missing values still stands out.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The probabilities. Small values mark outliers.
        """
        rows = check_rows(self, X, ensure_all_finite=False)
        return self._p_values(rows, self.n_jobs)

    @available_if(is_joint)
    @per_row
    def characteristic_function(self, T: ArrayLike) -> Array:
        """Evaluate the characteristic function ``E[exp(i t'y)]``.

        Parameters
        ----------
        T : array-like of shape (n_frequencies, n_features)
            One vector ``t`` in each row.

        Returns
        -------
        ndarray of shape (n_frequencies,)
            The complex values.
        """
        rows = check_n_columns(self, T)
        return self._map_rows(self._mixture.characteristic_function, rows, complex)

    @available_if(is_joint)
    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> ArrayLike:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int or RandomState, default=None
            The seed. If None, the estimator's own ``random_state`` is used.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The independent rows. If ``fit`` was given a DataFrame with named columns,
            they come as one of the same library.
        """
        check_is_fitted(self)
        check_n_samples(n_samples, self.n_features_in_)
        rng = sampling_random_state(self, random_state)
        rows = self._mixture.sample(n_samples, rng)
        return rows if self._header.names is None else self._header.attach(rows)

    @available_if(is_joint)
    def marginal(self, columns: Sequence[int | str]) -> FrozenGSMDensity:
        """Return the marginal distribution of some of the columns.

        Parameters
        ----------
        columns : sequence of int or str
            The positions or names of the columns, in the order that is wanted.

        Returns
        -------
        sklearn.frozen.FrozenEstimator
            The model of those columns, as :meth:`from_parameters` returns it.
        """
        check_is_fitted(self)
        positions, header = check_columns(self, columns, "columns"), self._header
        if header.names is not None:
            header = Header(header.names[positions], header.library)
        params = {"n_jobs": self.n_jobs, "random_state": self.random_state}
        return self._frozen(self._mixture.marginal(positions), header, **params)

    @available_if(is_joint)
    def project(self, weights: ArrayLike | Mapping[str, float]) -> FrozenGSMDensity:
        """Return the distribution of ``X @ weights``, such as a portfolio's return.

        A linear combination of a GSM's columns is a GSM with the same prior, so the
        result is exact, for mixtures too.

        Parameters
        ----------
        weights : array-like of shape (n_features[, n_outputs]), or dict
            One weight for each column, or several linearly independent sets of them.
            If the columns have names, a dict and the labels of a pandas object are
            matched to those, and a column that is left out gets the weight 0.

        Returns
        -------
        sklearn.frozen.FrozenEstimator
            The model of one column, or of ``n_outputs`` columns, as
            :meth:`from_parameters` returns it.

        Examples
        --------
        >>> from sklearn_gsm import GSMDensity, StudentPrior
        >>> scatter = [[4, 1], [1, 2]]
        >>> returns = GSMDensity.from_parameters([0, 0], scatter, StudentPrior(4))
        >>> portfolio = returns.project([0.5, 0.5])
        >>> portfolio.ppf(0.01).round(2), portfolio.expected_shortfall(0.01).round(2)
        (array([-5.3]), array([-7.38]))
        """
        check_is_fitted(self)
        mixture = self._mixture.project(check_projection(self, weights))
        params = {"n_jobs": self.n_jobs, "random_state": self.random_state}
        return self._frozen(mixture, Header(None), **params)

    @classmethod
    def _frozen(
        cls, mixture: Mixture, header: Header, **params: object
    ) -> FrozenGSMDensity:
        """Return an estimator that acts as if it had been fitted to ``mixture``."""
        model = cls(mixture.priors[0], len(mixture.weights))
        if model.set_params(**params).conditional:
            raise ValueError("A conditional model can only be fitted.")
        model.n_features_in_, model._header = mixture.n_features, header
        if header.names is not None:
            model.feature_names_in_ = header.names
        model._store(mixture, mixture.spike)
        return FrozenGSMDensity(model)

    def _last_fit(self) -> Fit | None:
        """Return the fit to continue from, or None if there is none."""
        if not hasattr(self, "n_iter_"):
            return None
        if self.n_components not in ("auto", len(self.weights_)):
            raise ValueError(
                "n_components has changed since the last fit: start afresh, "
                "with fit and warm_start=False."
            )
        return self._fit

    def _settings(self, earlier: Fit | None) -> Settings:
        """Validate the parameters. The size "auto" is that of an earlier fit, or 1."""
        check_common_parameters(self)
        size = self.n_components
        if isinstance(size, str):
            check_option(size, "n_components", ["auto"])
            size = earlier.settings.n_components if earlier else 1
        check_count(size, "n_components", 1, _MAX_COMPONENTS)
        n_bytes = 8.0 * _MATRICES_PER_COMPONENT * self.n_features_in_**2
        if not fits_in_memory(size * n_bytes):
            raise ValueError(
                f"n_components={size} scatters of {self.n_features_in_} "
                "columns wouldn't fit in memory. Use fewer components or columns."
            )
        check_count(self.n_init, "n_init")
        if self.init is not None:
            check_option(self.init, "init", ["joint", "random"])
        conditional = check_flag(self.conditional, "conditional")
        check_positive(self.bin_width, "bin_width")
        if self.bin_width and not conditional:
            raise ValueError("bin_width is that of column 0: set conditional=True.")
        if self.shrinkage is not None:
            check_option(self.shrinkage, "shrinkage", ["auto"])
        if self.tol is not None:
            check_tol(self.tol)
        return Settings(
            prior=as_prior(self.prior),
            n_components=size,
            assume_centered=check_flag(self.assume_centered, "assume_centered"),
            conditional=conditional,
            shrinks=self.shrinkage is not None,
            tol=self.tol,
            max_iter=self.max_iter,
            n_init=self.n_init,
            verbose=self.verbose,
            bin_width=self.bin_width,
            init=self.init,
        )

    def _fit_table(
        self, table: TrainingRows | LongTable, settings: Settings, warm: Fit | None
    ) -> Self:
        """Choose the size if it is "auto", fit the model, and warn if that failed."""

        def rows_for(settings: Settings) -> TrainingRows:
            """Return all the rows, or a sample that grows with the mixture's size."""
            rows = table.sample(settings) if isinstance(table, LongTable) else table
            if rows.has_nan or not len(rows.X):
                check_observed(self, rows.X, None)
            return rows

        # One component needs no random numbers, so it leaves the user's generator be.
        seed = draw_seed(self.random_state) if self.n_components != 1 else 0
        if self.n_components == "auto" and not warm:
            size = choose_size(rows_for(settings), settings, seed)
            settings = replace(settings, n_components=size)
        method = table.fit if isinstance(table, LongTable) else fit_mixture
        fit = method(rows_for(settings), settings, np.random.default_rng(seed), warm)
        if not fit.state.converged:
            cause = "stopped because its likelihood fell. Try another prior"
            if fit.state.n_iter == self.max_iter:
                cause = f"reached max_iter={self.max_iter}. Raise max_iter or tol"
            warnings.warn(f"The fit {cause}.", ConvergenceWarning, stacklevel=4)
        return self._store_fit(fit)

    def _store_fit(self, fit: Fit) -> Self:
        self._fit, state = fit, fit.state
        self.n_iter_, self.converged_ = state.n_iter, state.converged
        self._store(fit.mixture, fit.summary.spike)
        self._conditional = fit.conditional
        if fit.conditional and fit.conditional.histogram:
            self.histogram_weight_ = fit.conditional.histogram.weight
        return self

    def _store(self, mixture: Mixture, spike: Spike | None) -> None:
        self._mixture, self._conditional = mixture, None
        self._p_values, self._marginals = PValues(mixture), []
        self.n_components_, self.priors_ = len(mixture.weights), list(mixture.priors)
        self.weights_, self.locations_ = mixture.weights, mixture.locations.copy()
        self.steps_ = np.zeros(mixture.n_features)
        if mixture.steps is not None:
            self.steps_[:] = mixture.steps
        self.histogram_weight_ = 0.0
        self.spike_weight_ = spike.weight if spike else 0.0
        self.spike_location_ = spike.location if spike else None
        self.spike_width_ = spike.width if spike else None

    def _map_rows(
        self, function: Callable[[Array], Array], rows: Array, dtype: DTypeLike = float
    ) -> Array:
        """Compute one value per row, block by block."""
        return fill_blocks(np.empty(len(rows), dtype), function, rows, self.n_jobs)

    def _column_distributions(self) -> list[UnivariateMixture]:
        if not self._marginals:  # They are built on first use.
            marginals = map(self._mixture.marginal, np.c_[: self.n_features_in_])
            self._marginals[:] = map(UnivariateMixture, marginals)
        return self._marginals

    @property
    def n_parameters_(self) -> float:
        check_is_fitted(self)
        return self._fit.n_parameters() if hasattr(self, "n_iter_") else 0.0

    @property
    def scatters_(self) -> Array:
        # With thousands of columns this takes longer than the fit, so it isn't stored.
        check_is_fitted(self)
        return self._mixture.roots @ self._mixture.roots.mT

    @property
    def location_(self) -> Array:
        return self._of_only_component("locations_")[0]

    @property
    def scatter_(self) -> Array:
        return self._of_only_component("scatters_")[0]

    @property
    def prior_(self) -> Prior:
        return self._of_only_component("priors_")[0]

    def _of_only_component(self, name: str) -> Array:
        """Return the attribute ``name``, provided that it has a single entry."""
        values = getattr(self, name)
        if len(values) > 1:
            raise AttributeError(f"There are several components: use {name}.")
        return values
