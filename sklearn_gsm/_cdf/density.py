"""The monotone-CDF network as a density estimator and a transformer."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import (
    FLOATS,
    KeepsPrecisionMixin,
    MeanScoreMixin,
    all_or_nothing,
    check_count,
    check_positive,
    check_stopping_rule,
    check_training_rows,
    check_width,
    choose,
)
from .._line import invert
from .._parallel import fill_blocks, map_tasks
from .._robust import center_and_scale
from .._typing import Array, Seed
from .column import ColumnLaw
from .fitting import fit_column
from .outputs import OUTPUTS

_HEAVY_OPTIONS = {"auto": (False, True), "exponential": (False,), "heavy": (True,)}


class MonotoneCDFDensity(
    MeanScoreMixin, OneToOneFeatureMixin, KeepsPrecisionMixin, BaseEstimator
):
    """Independent columns, each with a small monotone network as its CDF.

    This is the factorized density of Ballé et al. (2018). A column's CDF is
    ``sigmoid(f_K(...f_1(x)))``, where each layer applies a positive matrix and a bias,
    and all but the last then compute ``x + a * tanh(x)`` with ``|a| < 1``.

    Unlike the paper's, the network sees the column less its median and over half its
    interquartile range, and may have an ``asinh`` before it. It is fitted by Fisher
    scoring on some 200 bins, with a weak pull toward its start. Without a
    ``bin_width``, a value that is repeated far more often than any other, such as an
    exact zero, gets a narrow spike of its own.

    Parameters
    ----------
    filters : sequence of int, default=(3, 3, 3, 3)
        Widths of the hidden layers. Each layer can make one valley between modes.
    bin_width : float, optional
        The step of a quantizer. If given, the density that is fitted and scored is
        convolved with uniform noise of this width: at ``x`` it is the mass of
        ``x +- bin_width / 2``, over the width.
    tails : {"auto", "exponential", "heavy"}, default="auto"
        ``"exponential"`` is the published model. ``"heavy"`` adds the ``asinh``,
        which gives power laws. ``"auto"`` chooses for each column by likelihood.
    output_distribution : {"logistic", "normal", "uniform"}, default="logistic"
        The law that ``transform`` gives each column.
    tol : float, default=5e-5
        A fit ends when ten steps gain less than this in nats per row, or less than
        0.2 nats over all rows.
    max_iter : int, default=2000
        The most steps.
    n_jobs : int, optional
        How many columns are fitted at once. Results don't change.
    random_state : int or RandomState, optional
        Fixes the rows that ``sample`` draws. The fit uses no random numbers.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    tails_ : ndarray of shape (n_features,)
        ``"exponential"`` or ``"heavy"`` for each column.
    converged_ : bool
        Whether every column's fit ended by ``tol``.
    n_iter_ : int
        The most steps that a column took.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of str
        Their names, if ``fit`` was given any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import MonotoneCDFDensity
    >>> X = np.random.default_rng(0).laplace(scale=4, size=(50_000, 1)).round()
    >>> model = MonotoneCDFDensity(bin_width=1).fit(X)
    >>> float(model.code_length(X).mean().round(1))  # log2(8e) bits
    4.4
    """

    def __init__(
        self,
        filters: Sequence[int] = (3, 3, 3, 3),
        bin_width: float | None = None,
        tails: str = "auto",
        output_distribution: str = "logistic",
        *,
        tol: float = 5e-5,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.filters = filters
        self.bin_width = bin_width
        self.tails = tails
        self.output_distribution = output_distribution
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
        if np.ndim(self.filters) != 1:
            raise ValueError(
                f"filters must be a sequence of widths; got {self.filters!r}."
            )
        for width in self.filters:
            check_count(width, "Each of filters")
        check_positive(self.bin_width, "bin_width")
        check_stopping_rule(self.tol, self.max_iter)
        self._output = choose(OUTPUTS, self.output_distribution, "output_distribution")
        self._bin_width = self.bin_width
        fit = partial(
            fit_column,
            filters=self.filters,
            heavy_options=choose(_HEAVY_OPTIONS, self.tails, "tails"),
            bin_width=self.bin_width,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        rows, weights = check_training_rows(self, X, sample_weight)

        _, scales = center_and_scale(rows, weights)
        tasks = [(rows[:, j], weights, scale) for j, scale in enumerate(scales)]
        fits = map_tasks(
            fit,
            tasks,
            self.n_jobs,
            prefer="processes",
            verbose=self.verbose,
            unit="column",
        )
        self._laws, n_iters, converged = zip(*fits, strict=True)
        self.tails_ = np.where(
            [law.is_heavy for law in self._laws], "heavy", "exponential"
        )
        self.n_iter_, self.converged_ = max(n_iters), all(converged)
        if not self.converged_:
            warnings.warn(
                f"The fit of column {converged.index(False)} reached "
                f"max_iter={self.max_iter}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row, in nats."""
        rows = self._check_rows(X)
        function: Callable[..., Array] = ColumnLaw.log_density
        if self._bin_width is not None:
            function = partial(ColumnLaw.log_bin_density, width=self._bin_width)

        def total(block: Array) -> Array:
            return self._by_column(function, block).sum(axis=0)

        return fill_blocks(np.empty(len(rows)), total, rows, self.n_jobs)

    def code_length(self, X: ArrayLike) -> Array:
        """Return the bits that an ideal entropy coder spends on each quantized row.

        Each value is taken as the centre of its bin: round ``X`` first.
        """
        scores = self.score_samples(X)
        if self._bin_width is None:
            raise ValueError(
                "code_length needs a bin_width: the step of the quantizer."
            )
        nats = -scores - self.n_features_in_ * np.log(self._bin_width)
        return np.maximum(nats, 0) / np.log(2)

    def transform(self, X: ArrayLike) -> Array:
        """Map each column through its CDF to ``output_distribution``."""
        rows = self._check_rows(X)
        return self._map(
            lambda law, x: self._output.from_logits(law.logit_cdf(x)), rows
        )

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Undo ``transform``."""
        rows = check_width(self, X)
        return self._map(lambda law, y: invert(law, self._output.to_logits(y)), rows)

    def sample(self, n_samples: int = 1) -> Array:
        """Draw rows from the density that ``score_samples`` evaluates."""
        check_is_fitted(self)
        check_count(n_samples, "n_samples")
        rng = check_random_state(self.random_state)
        X = self._map(invert, rng.logistic(size=(n_samples, len(self._laws))))
        return X + (self._bin_width or 0) * rng.uniform(-0.5, 0.5, X.shape)

    def _check_rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=FLOATS, reset=False)

    def _by_column(self, function: Callable[..., Array], rows: Array) -> Array:
        """Stack ``function(law, column)`` over the columns, in float64."""
        columns = np.ascontiguousarray(rows.T, dtype=np.float64)
        return np.array(list(map(function, self._laws, columns)))

    def _map(self, function: Callable[..., Array], rows: Array) -> Array:
        def transposed(block: Array) -> Array:
            return self._by_column(function, block).T

        return fill_blocks(np.empty_like(rows), transposed, rows, self.n_jobs)
