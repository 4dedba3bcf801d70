"""The methods of a fitted ``GSMDensity``: each validates, and calls the model."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._stats.columnwise import ColumnwiseMixin, InformationCriteriaMixin, is_joint
from .._utils.frames import Header
from .._utils.lazy import per_row
from .._utils.parallel import fill_blocks
from .._utils.types import Array, RandomStateLike
from .._utils.validation import (
    check_columns,
    check_n_columns,
    check_n_samples,
    check_rows,
    check_unmasked,
    choose,
    sampling_random_state,
)
from .conditioning.distribution import ConditionalDistribution
from .model.conditional import ConditionalModel, conditional_distribution
from .model.mixture import Mixture
from .model.tails import PValues, UnivariateMixture
from .model.wiener import with_noise
from .radial import RadialTables

_MULTIPLIER_ESTIMATES = {
    "posterior": RadialTables.posterior_multipliers,
    "ml": RadialTables.ml_multipliers,
}


class FittedGSMMixin(ColumnwiseMixin, InformationCriteriaMixin):
    """The methods that read a fitted mixture, or its conditional model."""

    _mixture: Mixture
    _conditional: ConditionalModel | None
    _header: Header
    _p_values: PValues
    _marginals: list[UnivariateMixture]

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
