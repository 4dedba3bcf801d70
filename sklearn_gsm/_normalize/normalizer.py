"""``DivisiveNormalizer``: it fits and applies one of two maps, and scores them."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, ndtr, xlogy
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._gsm.density import GSMDensity
from .._gsm.fit.rows import TrainingRows
from .._gsm.fit.whitening import mean_and_root, split_whitening, symmetric_whitening
from .._gsm.model.mixture import squared_norms
from .._gsm.priors import PriorLike, as_prior
from .._stats.robust import robust_center_and_scale
from .._utils.estimators import PreservesFloat32Mixin, unfitted_on_error
from .._utils.lazy import lazy_transformer, per_row
from .._utils.parallel import fill_blocks
from .._utils.partitions import on_sample
from .._utils.types import Array
from .._utils.validation import (
    check_common_parameters,
    check_flag,
    check_n_columns,
    check_option,
    check_rows,
    check_training_rows,
    check_weights,
    choose,
    weights_or_ones,
)
from .common_divisor import CommonDivisor, RadialMap, fit_second_moment
from .generalized import MAX_COLUMNS, SAMPLE_SIZE, GeneralizedMap, fit_generalized

_METHODS = "ml", "posterior", "radial", "generalized"
_OUTPUT_COLUMNS = {"all": slice(None), "center": slice(1)}
# The score has this many bins. Its sampling noise is about n_bins / (2 n_rows) nats.
_N_BINS = 32
# The rows may have been float32, so an axis with less relative spread is constant.
_ERRORS = np.array(1e-6)


def _is_bijection(normalizer: "DivisiveNormalizer") -> bool:
    """Tell ``available_if`` whether the transform is invertible, and if not, why."""
    keeps_radius = normalizer.method in ("radial", "generalized")
    if not keeps_radius or normalizer.columns != "all":
        raise AttributeError(
            "A bijection needs method='radial' or 'generalized', and columns='all'; "
            "the others lose the multiplier or some columns."
        )
    return True


@lazy_transformer
class DivisiveNormalizer(OneToOneFeatureMixin, PreservesFloat32Mixin, BaseEstimator):
    """Divide each row by its multiplier, which makes a scale mixture nearly Gaussian.

    A density that follows this step in a Pipeline describes the normalized rows. For
    a density of the input, use ``"radial"`` or ``"generalized"`` within a
    :class:`TransformedDensity`.

    Parameters
    ----------
    method : {"ml", "posterior", "radial", "generalized"}, default="ml"
        How the multiplier of a row ``y`` with ``d`` columns is estimated.

        - ``"ml"`` is the maximum-likelihood estimate of Wainwright and Simoncelli
          (1999), ``sqrt(y' Q^-1 y / d)``, where ``Q`` is the rows' second moment about
          zero. The output lies on an ellipsoid, and a row of zeros stays zero.
        - ``"posterior"`` is the posterior mean ``E[z | y]`` under a fitted GSM.
        - ``"radial"`` is the divisor that makes a fitted GSM exactly Gaussian (Lyu and
          Simoncelli, 2009). It can be inverted.
        - ``"generalized"`` learns a linear map ``z = H (y - location)``, and divides
          each ``z_i`` by ``(beta_i + sum_j gamma_ij |z_j|**alpha_j)**epsilon_i``
          (Ballé et al., 2016). The fit starts from a GSM, and maximizes the likelihood
          that a standard Gaussian output gives the rows. It can be inverted too. Its
          time grows with the cube of the number of columns, which is at most 256.
    prior : str, Prior or SciPy distribution, default="nonparametric"
        The prior of the fitted GSM, as in :class:`GSMDensity`. ``"ml"`` doesn't use it.
    assume_centered : bool or "auto", default="auto"
        Whether the fitted GSM's location is zero. If not, the location is learned, and
        subtracted before the division. ``"auto"`` takes zero if every column's median
        is close to zero, relative to the column's scale. ``"ml"`` always takes zero.
    whiten : bool, default=False
        Whether to decorrelate the output and give it unit variance. The columns are
        standardized, then multiplied by the symmetric inverse square root of the
        correlation matrix of ``Q`` (ZCA-cor whitening; Kessy et al., 2018). The output
        of ``"generalized"`` is white in any case.
    columns : {"all", "center"}, default="all"
        Whether to return every column, or column 0 alone as in the paper.
    n_jobs : int, default=None
        The number of threads that process the rows. Results don't depend on it.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        What is subtracted from each row. It is zero for ``"ml"``.
    scatter_ : ndarray of shape (n_features, n_features)
        The scatter ``Q``, which is roughly the output's covariance before whitening.
        For ``"generalized"`` it is that of the GSM from which the fit started.
    matrix_ : ndarray of shape (n_features, n_features)
        The linear map ``H``. This and the next four exist only for ``"generalized"``.
    beta_ : ndarray of shape (n_features,)
        The positive constant in each column's divisor.
    gamma_ : ndarray of shape (n_features, n_features)
        Row ``i`` has the positive weight of each ``z_j`` in the divisor of ``z_i``.
    alpha_ : ndarray of shape (n_features,)
        The exponent of each ``|z_j|``, from 1 to 3.
    epsilon_ : ndarray of shape (n_features,)
        The exponent of each divisor. It is below ``1 / alpha_``, which makes the map
        invertible.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they had names.

    See Also
    --------
    GSMDensity : The model that every method but ``"ml"`` fits.
    TransformedDensity : A density of the input, from one of transformed rows.
    WaveletNeighborhoods : Turns images into rows of neighbouring coefficients.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    S. Lyu and E. P. Simoncelli, "Nonlinear extraction of independent components of
    natural images using radial Gaussianization", Neural Computation 21(6), 2009.

    J. Ballé, V. Laparra and E. P. Simoncelli, "Density modeling of images using a
    generalized normalization transformation", ICLR, 2016.

    A. Kessy, A. Lewin and K. Strimmer, "Optimal whitening and decorrelation", The
    American Statistician 72(4), 2018.

    Examples
    --------
    >>> from scipy.stats import kurtosis
    >>> from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods, datasets
    >>> rows = WaveletNeighborhoods().fit_transform(datasets.load_sample_photos()[:1])
    >>> normalized = DivisiveNormalizer(columns="center").fit_transform(rows)
    >>> bool(kurtosis(rows[:, 0]) > 20), bool(abs(kurtosis(normalized[:, 0])) < 1)
    (True, True)
    """

    def __init__(
        self,
        method: str = "ml",
        *,
        prior: PriorLike = "nonparametric",
        assume_centered: bool | str = "auto",
        whiten: bool = False,
        columns: str = "all",
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.prior = prior
        self.assume_centered = assume_centered
        self.whiten = whiten
        self.columns = columns
        self.n_jobs = n_jobs

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the scatter, and the location and prior if the method uses them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. ``"ml"`` needs at least two columns.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights: a row with weight 2 counts as two rows.

        Returns
        -------
        DivisiveNormalizer
            The fitted normalizer.
        """
        check_common_parameters(self)
        check_option(self.method, "method", _METHODS)
        as_prior(self.prior)
        if self.assume_centered != "auto":
            check_flag(self.assume_centered, "assume_centered, if not 'auto',")
        check_flag(self.whiten, "whiten")
        self._columns = choose(_OUTPUT_COLUMNS, self.columns, "columns")
        rows, weights = check_training_rows(self, X, sample_weight)

        self._map: CommonDivisor | GeneralizedMap
        if self.method == "generalized":
            self._map = self._fit_generalized(rows, weights)
        else:
            self._map = self._fit_common_divisor(rows, weights)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Normalize the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to normalize.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, 1)
            Each row minus ``location_``, divided by its multiplier, and whitened if
            ``whiten`` is set. ``"generalized"`` applies ``matrix_`` before it divides.
            The result is float32 if ``X`` is.
        """
        rows = check_rows(self, X)
        out = np.empty_like(rows[:, self._columns])
        return fill_blocks(out, self._normalize, rows, self.n_jobs)

    @per_row
    def multipliers(self, X: ArrayLike) -> Array:
        """Estimate each row's multiplier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, before normalization.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_features)
            What ``transform`` divides each row by. ``"generalized"`` has a divisor for
            each column, which applies after ``matrix_``.
        """
        rows = check_rows(self, X)
        shape = rows.shape if isinstance(self._map, GeneralizedMap) else len(rows)
        return fill_blocks(np.empty(shape), self._map.divisors, rows, self.n_jobs)

    @available_if(_is_bijection)
    @per_row
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Undo ``transform``, for ``"radial"`` or ``"generalized"`` with all columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Normalized rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows that ``transform`` maps to ``X``.
        """
        rows = check_n_columns(self, X)
        return fill_blocks(np.empty_like(rows), self._map.inverse, rows, self.n_jobs)

    @available_if(_is_bijection)
    @per_row
    def log_det_jacobian(self, X: ArrayLike) -> Array:
        """Compute the log-determinant of the Jacobian of ``transform``.

        Like ``inverse_transform``, it needs ``"radial"`` or ``"generalized"``, and
        ``columns="all"``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, before normalization.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-determinant at each row. Adding it to the log-density of the
            normalized row gives the log-density of the row itself.
        """
        rows = check_rows(self, X)
        out = np.empty(len(rows))
        return fill_blocks(out, self._map.log_det_jacobian, rows, self.n_jobs)

    @on_sample
    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Measure how Gaussian the normalized rows are, whatever their scale.

        The output is compared with the zero-mean Gaussian that has its second moment,
        by relative entropy over 32 bins. The divergence is the mean over the columns,
        plus that of the Mahalanobis radius.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, before normalization.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the histograms.

        Returns
        -------
        float
            Minus the divergence, in nats. Higher is better, and 0 is the best.
        """
        rows = check_rows(self, X)
        weights = weights_or_ones(check_weights(sample_weight, len(rows)), len(rows))
        return -divergence_from_gaussian(self._normalize(rows), weights)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns that ``transform`` returns.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            The names of the input's columns. By default they are those seen in ``fit``,
            or ``x0``, ``x1`` and so on if it saw none.

        Returns
        -------
        ndarray of shape (n_features,) or (1,)
            All the input's names, or the first for ``columns="center"``.
        """
        return super().get_feature_names_out(input_features)[self._columns]

    @property
    def matrix_(self) -> Array:
        return self._generalized_map().matrix

    @property
    def beta_(self) -> Array:
        return self._generalized_map().beta

    @property
    def gamma_(self) -> Array:
        return self._generalized_map().gamma

    @property
    def alpha_(self) -> Array:
        return self._generalized_map().alpha

    @property
    def epsilon_(self) -> Array:
        return self._generalized_map().epsilon

    def _generalized_map(self) -> GeneralizedMap:
        check_is_fitted(self)
        if not isinstance(self._map, GeneralizedMap):
            raise AttributeError("Only method='generalized' learns these weights.")
        return self._map

    def _fit_common_divisor(self, rows: Array, weights: Array | None) -> CommonDivisor:
        """Fit a method that has one multiplier for each row."""
        if self.method != "ml":
            gsm = self._fit_gsm(rows, weights)._mixture
        elif rows.shape[1] > 1:
            gsm = fit_second_moment(TrainingRows(rows, weights, self.n_jobs))
        else:
            raise ValueError(
                "With n_features=1, a row divided by its multiplier keeps only its "
                "sign. Add neighbours, or use method='radial'."
            )
        [tables], [self.location_], [root] = gsm.tables, gsm.locations, gsm.roots
        self.scatter_ = root @ root.T
        parts = symmetric_whitening(root) if self.whiten else None, self._columns
        if self.method == "radial":
            return CommonDivisor(gsm, RadialMap(tables[gsm.rank]), *parts)
        if self.method == "posterior":
            return CommonDivisor(gsm, tables.posterior_multipliers, *parts)
        return CommonDivisor(gsm, tables.ml_multipliers, *parts)

    def _fit_generalized(self, rows: Array, weights: Array | None) -> GeneralizedMap:
        if rows.shape[1] > MAX_COLUMNS:
            raise ValueError(
                f"method='generalized' takes at most {MAX_COLUMNS} columns; got "
                f"{rows.shape[1]:,}. Reduce the columns first, or use method='radial'."
            )
        rng = np.random.default_rng(0)
        sample = TrainingRows(rows, weights, self.n_jobs).sample(SAMPLE_SIZE, rng)
        gsm = self._fit_gsm(sample.X, sample.weights)
        result = fit_generalized(sample, gsm._fit, rng)
        self.location_, self.scatter_ = result.location, gsm.scatter_
        return result

    def _fit_gsm(self, rows: Array, weights: Array | None) -> GSMDensity:
        is_centered = bool(self.assume_centered)
        if self.assume_centered == "auto":
            is_centered = _looks_centered(TrainingRows(rows, weights).fixed_sample)
        gsm = GSMDensity(self.prior, assume_centered=is_centered, n_jobs=self.n_jobs)
        return gsm.fit(rows, sample_weight=weights)

    def _normalize(self, X: Array) -> Array:
        """Transform one block of rows."""
        return self._map.forward(X)[:, self._columns]


def _looks_centered(sample: TrainingRows) -> bool:
    """Tell whether each column's ``|median| / scale`` is below ``0.1 + 5 / sqrt(n)``.

    The first term allows for a slight skew. The second is four standard errors of a
    Gaussian's median, each of which is ``sqrt(pi / 2n)``.
    """
    center, scale = robust_center_and_scale(sample.X, sample.weights)
    return bool((np.abs(center) / scale < 0.1 + 5 / np.sqrt(sample.total_weight)).all())


def divergence_from_gaussian(X: Array, weights: Array) -> float:
    """Compare rows with the zero-mean Gaussian that has their second moment, in nats.

    If rows are Gaussian, then the normal CDF of each standardized column is uniform on
    [0, 1], and so is the chi-square CDF of the squared Mahalanobis radius.

    The result is the mean relative entropy of the columns, plus that of the Mahalanobis
    radius, each over bins that are equally likely under the Gaussian. Rows and columns
    that are entirely zero are left out.
    """
    weights = weights * X.any(axis=1)
    if not weights.any():
        return 0.0
    proportions = weights / weights.sum()
    scale = np.sqrt(np.einsum("i,ij,ij->j", proportions, X, X))
    columns = X.T[scale > 0] / scale[scale > 0, None]  # shape (n_columns, n_rows)
    rows = TrainingRows(columns.T, proportions)
    mean, root = mean_and_root(rows, lambda block, weights: (block.T, weights))
    whitening, _ = split_whitening(np.vstack([root, mean]), np.ones(1), _ERRORS)
    chi2_cdf = gammainc(len(whitening) / 2, squared_norms(whitening @ columns) / 2)
    marginals = [_divergence_from_uniform(ndtr(x), proportions) for x in columns]
    return float(np.mean(marginals) + _divergence_from_uniform(chi2_cdf, proportions))


def _divergence_from_uniform(values: Array, proportions: Array) -> float:
    """Return ``sum(p log(p n_bins))`` for the histogram ``p`` of values in [0, 1]."""
    bins = np.minimum(values * _N_BINS, _N_BINS - 1).astype(int)
    p = np.bincount(bins, weights=proportions)
    return xlogy(p, p * _N_BINS).sum()
