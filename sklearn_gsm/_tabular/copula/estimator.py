"""``GSMCopula``, the estimator that joins the margins and their dependence."""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._gsm.conditioning.distribution import ConditionalDistribution
from ..._stats.columnwise import InformationCriteriaMixin
from ..._utils.estimators import unfitted_on_error
from ..._utils.frames import Header
from ..._utils.lazy import per_row
from ..._utils.parallel import fill_blocks, map_threads, row_blocks
from ..._utils.partitions import on_sample
from ..._utils.types import Array, RandomStateLike
from ..._utils.validation import (
    check_columns,
    check_common_parameters,
    check_n_samples,
    draw_seed,
    sampling_random_state,
)
from ..base import TableEstimator, check_n_components
from ..predictive import (
    CategoricalDistribution,
    LinkedDistribution,
    QuantileLink,
    empty_terms,
)
from ..table import merge_rows
from .fit import CopulaFitter
from .latent import CopulaDensity
from .levels import MAX_LOGIT
from .margin import CopulaMarginals

# A latent column's CDF is tabulated at these logits for a prediction.
_LOGITS = np.linspace(-MAX_LOGIT, MAX_LOGIT, 6001)


class GSMCopula(InformationCriteriaMixin, TableEstimator):
    """A density of real tables, whose samples look like the table. It needs no tuning.

    Each column has a distribution of its own, with the CDF ``F_j`` and the density
    ``f_j``. It may be skewed or bounded, and may hold counts, flags or many zeros. A
    mixture of Student distributions, which are Gaussian scale mixtures, joins the
    columns. With its density ``g``, and its own marginal CDFs ``G_j`` and densities
    ``g_j``, the density of a row of continuous values is::

        p(x) = g(y) * prod(f_j(x_j) / g_j(y_j)),   where G_j(y_j) = F_j(x_j)

    So samples have exactly the fitted margins, whatever the mixture is. Unlike in a
    Gaussian copula, extremes can occur together, and the dependence can be curved.

    A discrete value stands for a *cell*. In a column with a step, such as 1 for counts
    or 0.01 for prices, that is the interval of one step around it. The score is the
    log-density of the rows with each such value spread evenly over its cell, and it
    integrates to 1. Add the logarithms of the steps to get a log-probability. An atom
    in a continuous column, such as an exact zero, has a cell of 2.5e-8 times the
    column's scale. If most values repeat but have no common step, as after rounding to
    significant digits, a cell is as wide as the distance to the nearest other value.

    NaN, pandas' NA, polars' null and masked values are missing. They are integrated
    out, and samples have none. If a column is missing more often in some rows than in
    others, its samples stand for all the rows, and so differ from its observed values.
    A DataFrame may have columns of text, categories, dates and durations.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The number of components of the mixture, up to 1,024. With 1, this is the
        Student copula. ``"auto"`` takes that, or the average of six mixtures of up to
        85 components each, by the likelihood of held-out rows. Such an average is again
        one mixture, whose components overlap.
    max_samples : int or None, default=50_000
        The mixture is fitted to at most this many distinct rows, which are drawn at
        random. The margins are fitted to all rows.
    n_jobs : int, default=None
        The number of threads. It doesn't change the results.
    random_state : int or RandomState, default=None
        The seed of the fit, and of the rows that ``sample`` draws.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    marginals_ : MonotoneCDFDensity
        The distributions of the columns' observed values, with ``cdf``, ``ppf``,
        ``logpdf``, ``transform`` and ``steps_``. Each is cut off at its column's
        bounds, and mixed with the frequencies of the training values as far as that
        predicts better. Values are spread over their cells, so the probability of at
        most ``x`` is the ``cdf`` at ``x + step / 2``.
    n_components_ : int
        The number of components.
    weights_ : ndarray of shape (n_components,)
        The mixing proportions.
    locations_ : ndarray of shape (n_components, n_features)
        The components' locations, in the latent coordinates ``y``.
    scatters_ : ndarray of shape (n_components, n_features, n_features)
        Their scatter matrices. With one component, this is a correlation matrix.
    df_ : float
        The components' degrees of freedom, from 2.5 to 100. The fewer there are, the
        more often extremes occur together.
    n_parameters_ : int
        The number of free parameters of the copula, and of the margins' networks.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if ``fit`` was given any.

    See Also
    --------
    GSMDensity : A mixture of GSMs in the columns' own units, with p-values.
    MonotoneCDFDensity : Independent columns.
    sklearn_gsm.display.MarginalsDisplay : Plots each column under its distribution.

    References
    ----------
    S. Demarta and A. J. McNeil, "The t copula and related copulas", International
    Statistical Review 73(1), 2005.

    P. D. Hoff, "Extending the rank likelihood for semiparametric copula estimation",
    Annals of Applied Statistics 1(1), 2007.

    Q. Li, J. B. Brown, H. Huang and P. J. Bickel, "Measuring reproducibility of
    high-throughput experiments", Annals of Applied Statistics 5(3), 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import GSMCopula
    >>> rng = np.random.RandomState(0)
    >>> visits = rng.poisson(2, 2000)
    >>> costs = visits * rng.lognormal(4, 0.3, 2000)
    >>> model = GSMCopula(random_state=0).fit(np.c_[visits, costs])
    >>> new_visits, new_costs = model.sample(10_000).T
    >>> np.unique(new_visits)[:4], float(new_costs.min())
    (array([0., 1., 2., 3.]), 0.0)
    >>> bool(np.mean((new_visits == 0) == (new_costs == 0)) > 0.98)
    True
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_samples: int | None = 50_000,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_samples = max_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit each column's distribution, and then their dependence.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. Every column needs at least one observed value.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of times that each row counts. If any weight isn't a whole
            number, only their ratios matter.

        Returns
        -------
        GSMCopula
            The fitted estimator.
        """
        check_common_parameters(self)
        size = check_n_components(self.n_components)
        return self._fit(*merge_rows(*self._read_training_rows(X, sample_weight)), size)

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
            The weights of the rows, as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of the component.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def _fit(self, rows: Array, weights: Array, size: int | None) -> Self:
        """Fit rows that have been read and merged."""
        self.marginals_ = CopulaMarginals(
            n_jobs=self.n_jobs, random_state=self.random_state, verbose=self.verbose
        )._fit(rows, weights)
        for name in {"n_features_in_", "feature_names_in_"} & set(vars(self)):
            setattr(self.marginals_, name, getattr(self, name))
        self.marginals_._header = Header.of(self._schema.decode(rows[:0]))

        rng = np.random.RandomState(draw_seed(self.random_state))
        chosen = rng.permutation(len(rows))[: self.max_samples]
        levels = self.marginals_._levels(rows[chosen])
        fitter = CopulaFitter(levels, weights[chosen], rng, self.n_jobs, self.verbose)
        self._copula = copula = fitter.fit(size).standardized()
        self._density = CopulaDensity(copula, levels.variances(weights[chosen]))
        self._n_rows = len(rows)
        self.n_components_, self.df_ = len(copula.weights), float(copula.df)
        self.weights_, self.locations_ = copula.weights, copula.locations
        self.scatters_ = copula.scatters
        self.n_parameters_ = self.marginals_.n_parameters_ + copula.n_parameters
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
            The log-density of the observed values in nats, with discrete ones spread
            over their cells. With several wide cells in a row, their probability is an
            approximation, which still sums to 1 over all rows.
        """
        rows = self._read_rows(X, significance=np.inf)
        scores = self._fill(np.empty(len(rows)), self._log_copula, rows)
        return scores + self.marginals_._sum_columns(self.marginals_._log_density, rows)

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
            The probabilities, which sum to 1 in each row.
        """
        rows = self._read_rows(X)
        out = np.empty((len(rows), self.n_components_))
        return self._fill(out, self._responsibilities, rows)

    @per_row
    def predict(self, X: ArrayLike) -> Array:
        """Assign each row to its most probable component.

        To find clusters, set ``n_components``. By default many components overlap.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of the component.
        """
        return self.predict_proba(X).argmax(axis=1)

    def predict_distribution(
        self, X: ArrayLike, column: int | str = 0
    ) -> ConditionalDistribution | CategoricalDistribution:
        """Predict the distribution of one column from each row's other observed values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Their values in ``column`` are ignored, and may be missing.
        column : int or str, default=0
            The position or the name of the column.

        Returns
        -------
        ConditionalDistribution or CategoricalDistribution
            One object for all the rows, on the column's own support. It is the second
            for text and categories. Its methods take dates and durations, but return
            them in seconds, which for dates are counted from 1970.
        """
        rows = self._read_rows(X).astype(np.float64)
        [j] = check_columns(self, [column], "column")
        rows[:, j] = np.nan

        def predict(block: Array) -> Array:
            terms = self._copula.predict(self.marginals_._levels(block), j)
            return terms.transpose(2, 0, 1)

        terms = empty_terms(len(rows), self.n_components_)
        self._fill(terms, predict, rows)
        [knots] = self._copula.marginal(np.array([j])).to_latent(_LOGITS[None])
        link = QuantileLink(knots, _LOGITS, self.marginals_._margins[j], self._n_rows)
        distribution = LinkedDistribution(terms, link, self.n_jobs)
        if not (levels := self._schema.levels(j)):
            return distribution
        cdf = distribution.cdf(np.arange(len(levels) - 1)[:, None])
        probabilities = np.diff(cdf, axis=0, prepend=0, append=1)
        return CategoricalDistribution(levels, probabilities.T)

    def sample(
        self,
        n_samples: int = 1,
        random_state: RandomStateLike = None,
        *,
        given: Mapping[str | int, object] | None = None,
    ) -> ArrayLike:
        """Draw synthetic rows, with each column's step, bounds and exact zeros.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int or RandomState, default=None
            The seed. If None, the estimator's own ``random_state`` is used.
        given : dict, default=None
            Values at which to hold some columns, by name or position. The other columns
            are drawn from their distribution given those.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The independent rows. If ``fit`` was given a DataFrame of pandas or polars,
            they are one too, with the same names and types.
        """
        check_is_fitted(self)
        check_n_samples(n_samples, self.n_features_in_)
        rng = sampling_random_state(self, random_state)
        rows, row = np.empty((n_samples, self.n_features_in_)), self._given_row(given)
        levels = self.marginals_._levels(row[None])

        def draw(task: tuple[slice, int]) -> None:
            block, seed = task
            size, generator = len(rows[block]), np.random.RandomState(seed)
            logits = self._copula.sample_given(levels, size, generator)
            rows[block] = np.where(np.isnan(row), self.marginals_._values(logits), row)

        tasks = [(block, draw_seed(rng)) for block in row_blocks(rows)]
        list(map_threads(draw, tasks, self.n_jobs))
        return self._schema.decode(rows)

    def _given_row(self, given: Mapping[str | int, object] | None) -> Array:
        """Return a row of floats that has the given values, and NaN elsewhere."""
        row = np.full(self.n_features_in_, np.nan)
        if given:
            positions = check_columns(self, list(given), "The keys of given")
            for j, (name, value) in zip(positions, given.items(), strict=True):
                row[j] = self._schema.encode_value(j, value)
                if not np.isfinite(row[j]):
                    raise ValueError(f"Column {name!r} can't have the value {value!r}.")
        return row

    def _fill(
        self, out: Array, function: Callable[[Array], Array], rows: Array
    ) -> Array:
        """Work in blocks that are short enough for an array over all components."""
        return fill_blocks(out, function, rows, self.n_jobs, self.n_components_)

    def _log_copula(self, rows: Array) -> Array:
        return self._density(self.marginals_._levels(rows))

    def _responsibilities(self, rows: Array) -> Array:
        return self._density.responsibilities(self.marginals_._levels(rows))
