"""The Gaussian scale mixture as a density estimator."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import (
    FLOATS,
    MeanScoreMixin,
    all_or_nothing,
    check_count,
    check_stopping_rule,
    check_training_rows,
    choose,
)
from .._parallel import fill_blocks
from .._typing import Array, Seed
from .em import fit_mixture
from .nonparametric import NonparametricPrior
from .priors import GammaPrior, GaussianPrior, LogNormalPrior, Prior, StudentPrior
from .whitening import scatter_of

_PRIORS = {
    "nonparametric": NonparametricPrior(),
    "gamma": GammaPrior(),
    "student": StudentPrior(),
    "lognormal": LogNormalPrior(),
    "gaussian": GaussianPrior(),
}


class GSMDensity(MeanScoreMixin, BaseEstimator):
    """A Gaussian scale mixture, fitted by maximum likelihood.

    The model of Wainwright and Simoncelli (1999) is ``Y = location + z U``, where
    ``U ~ N(0, Q)`` and the multiplier ``z > 0`` is independent of ``U``.

    Rows that sit on one point, such as the exact zeros of a flat image region, would
    make the likelihood unbounded. They get a narrow spike with a weight of its own,
    and the mixture is fitted to the others. Directions in which the rows don't vary
    get a thousandth of the columns' scale.

    Parameters
    ----------
    prior : str or prior object, default="nonparametric"
        The law of ``z``: ``"nonparametric"`` (weights on a grid of multipliers),
        ``"gamma"``, ``"student"``, ``"lognormal"`` or ``"gaussian"``. A name learns
        the tail parameter; an object such as ``StudentPrior(df=4)`` holds it fixed.
    assume_centered : bool, default=False
        Whether to hold the location at zero.
    tol : float, default=1e-5
        The fit ends when an iteration gains less than this, in nats per row.
    max_iter : int, default=200
        The most iterations.
    n_jobs : int, optional
        How many threads share the rows. Results don't change.
    random_state : int or RandomState, optional
        Fixes the rows that ``sample`` draws. The fit uses no random numbers.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The centre of the mixture.
    scatter_ : ndarray of shape (n_features, n_features)
        ``Q``. The covariance is ``E[z**2] * Q``.
    prior_ : prior object
        The fitted prior, with its ``shape``, ``df``, ``sigma`` or ``weights``.
    spike_weight_ : float
        The spike's share of the mass; 0 if there is no spike.
    converged_ : bool
        Whether the fit ended by ``tol``.
    n_iter_ : int
        Number of iterations.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of str
        Their names, if ``fit`` was given any.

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
    """

    def __init__(
        self,
        prior: str | Prior = "nonparametric",
        *,
        assume_centered: bool = False,
        tol: float = 1e-5,
        max_iter: int = 200,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.prior = prior
        self.assume_centered = assume_centered
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit rows of shape (n_samples, n_features); a weight counts as repeats."""
        prior = self.prior
        if not isinstance(prior, Prior):
            prior = choose(_PRIORS, prior, "prior")
        check_stopping_rule(self.tol, self.max_iter)
        rows, weights = check_training_rows(self, X, sample_weight)

        self._model, self.n_iter_, self.converged_ = fit_mixture(
            rows,
            weights,
            prior,
            assume_centered=self.assume_centered,
            tol=self.tol,
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.location_ = self._model.location
        self.scatter_ = scatter_of(self._model.whitening)
        self.prior_ = self._model.prior
        self.spike_weight_ = self._model.spike.weight if self._model.spike else 0.0
        if not self.converged_:
            if self.n_iter_ == self.max_iter:
                cause = f"reached max_iter={self.max_iter}. Raise max_iter or tol"
            else:
                cause = "stopped because its likelihood fell. Try another prior"
            warnings.warn(f"The fit {cause}.", ConvergenceWarning, stacklevel=3)
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row, in nats."""
        check_is_fitted(self)
        rows = validate_data(
            self, X, dtype=FLOATS, reset=False, ensure_all_finite=False
        )
        return fill_blocks(
            np.empty(len(rows)), self._model.log_density, rows, self.n_jobs
        )

    def sample(self, n_samples: int = 1) -> Array:
        """Draw rows from the model, as an array of shape (n_samples, n_features)."""
        check_is_fitted(self)
        check_count(n_samples, "n_samples")
        return self._model.sample(n_samples, check_random_state(self.random_state))
