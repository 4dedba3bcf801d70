"""What a fitted ``GSMDensity`` can be asked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import FLOATS, MeanScoreMixin, check_count, check_width, choose
from .._line import LineLaw, invert
from .._parallel import fill_blocks
from .._typing import Array, Seed
from .model import Mixture
from .tails import Tails

_MULTIPLIERS = {
    "posterior": Mixture.posterior_multipliers,
    "ml": Mixture.ml_multipliers,
}


def is_joint(estimator: Any) -> bool:
    """Refuse a method that needs the law of whole rows, if only column 0 has one."""
    if estimator.conditional:
        raise AttributeError("This needs the law of whole rows: use conditional=False.")
    return True


class QueriesMixin(MeanScoreMixin):
    """The methods that read a fitted mixture."""

    n_jobs: int | None
    random_state: Seed
    n_features_in_: int
    n_parameters_: Any
    _mixture: Mixture
    _tails: Tails
    _scored: Any

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row, in nats."""
        rows = self._check_rows(X)
        return self._map(self._scored.log_density, rows)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each component's probability, with shape (n_samples, n_components)."""
        rows, n = self._check_rows(X), len(self._mixture.weights)
        out = np.empty((len(rows), n))
        return fill_blocks(out, self._mixture.responsibilities, rows, self.n_jobs)

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's likeliest component."""
        rows = self._check_rows(X)
        shares = self._mixture.responsibilities
        return self._map(lambda block: shares(block).argmax(axis=1), rows, np.intp)

    @available_if(is_joint)
    def multipliers(self, X: ArrayLike, method: str = "posterior") -> Array:
        """Estimate each row's ``z``, relative to the scatter.

        ``"posterior"`` gives its posterior mean, and ``"ml"`` the maximum-likelihood
        estimate ``sqrt(y' Q^-1 y / N)``. A mixture averages its components' values by
        their probabilities. Rows of the spike get 0.
        """
        rows, function = self._check_rows(X), choose(_MULTIPLIERS, method, "method")
        return self._map(lambda block: function(self._mixture, block), rows)

    @available_if(is_joint)
    def tail_probability(self, X: ArrayLike) -> Array:
        """Return the probability of a row that is no likelier than each of these.

        This is a p-value for outliers: it is uniform on rows that follow the model.
        It is exact for one component. For several it comes from a fixed set of probe
        rows, to within about 1% of its value, and stops falling near 1e-100.
        """
        rows = self._check_rows(X)
        return self._map(self._tails.probability, rows)

    @available_if(is_joint)
    def cdf(self, X: ArrayLike) -> Array:
        """Return each value's CDF under its own column's law, in the shape of ``X``."""
        return self._by_column(
            lambda law, x: expit(law.logit_cdf(x)), self._check_rows(X)
        )

    @available_if(is_joint)
    def sf(self, X: ArrayLike) -> Array:
        """Return ``1 - cdf(X)``, with all its digits in the upper tail."""
        return self._by_column(
            lambda law, x: expit(-law.logit_cdf(x)), self._check_rows(X)
        )

    @available_if(is_joint)
    def ppf(self, Q: ArrayLike) -> Array:
        """Undo ``cdf``: return quantiles, for levels of shape (n, n_features)."""
        levels = check_width(self, Q)
        if levels.min() < 0 or levels.max() > 1:
            raise ValueError("The levels of quantiles must lie in [0, 1].")
        return self._by_column(lambda law, q: invert(law, logit(q)), levels)

    @available_if(is_joint)
    def characteristic_function(self, T: ArrayLike) -> Array:
        """Return the complex ``E[exp(i t'y)]`` for each row ``t`` of ``T``."""
        rows = check_width(self, T)
        return self._map(self._mixture.characteristic_function, rows, np.complex128)

    @available_if(is_joint)
    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw rows; the seed is the estimator's unless one is given."""
        check_is_fitted(self)
        check_count(n_samples, "n_samples")
        seed = self.random_state if random_state is None else random_state
        return self._mixture.sample(n_samples, check_random_state(seed))

    @available_if(is_joint)
    def aic(self, X: ArrayLike) -> float:
        """Return Akaike's information criterion on these rows; lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self.n_parameters_)

    @available_if(is_joint)
    def bic(self, X: ArrayLike) -> float:
        """Return the Bayesian information criterion on these rows; lower is better."""
        scores = self.score_samples(X)
        return float(-2 * scores.sum() + np.log(len(scores)) * self.n_parameters_)

    def _check_rows(self, X: ArrayLike) -> Array:
        """The mixture refuses NaN and infinity itself, at less cost."""
        check_is_fitted(self)
        return validate_data(
            self, X, dtype=FLOATS, reset=False, ensure_all_finite=False
        )

    def _map(
        self, function: Callable[[Array], Array], rows: Array, dtype: Any = np.float64
    ) -> Array:
        return fill_blocks(np.empty(len(rows), dtype), function, rows, self.n_jobs)

    def _by_column(
        self, function: Callable[[LineLaw, Array], Array], rows: Array
    ) -> Array:
        def each(block: Array) -> Array:
            columns = block.T.astype(np.float64)
            return np.transpose(list(map(function, self._tails.columns, columns)))

        return fill_blocks(np.empty(rows.shape), each, rows, self.n_jobs)
