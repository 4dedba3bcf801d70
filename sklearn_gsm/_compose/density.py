"""``TransformedDensity``, which scores a transformer's input by change of variables.

If an invertible map ``T`` has the Jacobian ``J``, and ``T(x)`` has the density ``q``::

    log p(x) = log q(T(x)) + log |det J(x)|

A row that is repeated very often gets a spike, which is a narrow Gaussian, before any
transformation. So does a constant column, with a narrow peak of its own. Their scores
are then the same under every transformer, and so can't decide a comparison.
"""

from collections.abc import Callable
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, PowerTransformer
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._cdf.density import MonotoneCDFDensity
from .._stats.columns import Column, centers_and_scales, column_steps, describe_columns
from .._stats.columnwise import InformationCriteriaMixin
from .._stats.spike import Spike, find_spike
from .._utils.estimators import (
    MeanScoreMixin,
    check_density,
    fit_weighted,
    innermost,
    is_conditional,
    unfitted_on_error,
)
from .._utils.frames import Header
from .._utils.lazy import per_row
from .._utils.partitions import on_sample
from .._utils.types import Array, RandomStateLike
from .._utils.validation import (
    check_n_samples,
    check_observed,
    check_weights,
    validate_rows,
    weights_or_ones,
)
from .fitting import Bijection, Columns, Fitter, Stage, check_step, steps_of, take
from .maps import Linear, Scaling, takes_missing
from .ties import Cells, Constants, is_constant
from .truncation import TruncatedDensity, can_sample


def _density_has(method: str) -> Callable[["TransformedDensity"], bool]:
    """Return the test by which ``available_if`` passes on a method of the density."""
    return lambda model: hasattr(
        innermost(getattr(model, "density_", model.density)), method
    )


class TransformedDensity(MetaEstimatorMixin, MeanScoreMixin, BaseEstimator):
    """A density that is fitted after an invertible transformer, and scores its input.

    Unlike a Pipeline, it adds the transformer's log-Jacobian to the density's score.
    Scores can therefore be compared between transformers, as in a grid search.

    A row that is repeated far more often than any other gets a narrow Gaussian spike in
    the input's own units, and the steps are fitted to the other rows. Likewise, a
    constant column gets a narrow peak, and the steps and the density are fitted to the
    other columns, unless one of them is frozen. Neither then sways a search.

    A count or a rounded value is scored as the mean density in its cell, which is the
    interval that rounds to it. That is left to ``density`` if the transformer only
    scales the column. Otherwise the training values are spread over their cells, with a
    fixed seed.

    A row outside the transformer's domain, such as a negative value under a logarithm,
    has no density: it scores ``-inf``, and ``fit`` refuses it. If the transformer's
    range is bounded, as a Box-Cox transform's is, the density is truncated to it.

    An inverse such as the exponential turns a heavy tail into one with no moments,
    whose samples are absurd. So if the transformer isn't linear, and the model would
    leave a column without a fourth moment, the density is tapered: beyond a quarter of
    a column's range from the training rows, it is multiplied by a weight that falls
    with the fourth power of the distance. A frozen density is never tapered.

    A value may be missing if the density takes NaN, and so does each step that gets its
    column. Scalers, ``PowerTransformer``, elementwise functions and
    :class:`MonotoneCDFDensity` do. A row's score is then that of its observed values.

    Parameters
    ----------
    transformer : transformer, Pipeline, ColumnTransformer or "passthrough"
        Pipelines and ColumnTransformers may be nested. A ColumnTransformer must use
        every column exactly once. Each step within them must be one of these:

        - An invertible linear or affine step, such as one of scikit-learn's scalers, or
          a ``PCA`` or a ``FastICA`` that keeps every dimension.
        - ``PowerTransformer``.
        - A ``FunctionTransformer`` of NumPy's ``log``, ``log2``, ``log10``, ``log1p``,
          ``exp``, ``expm1``, ``sqrt``, ``cbrt``, ``reciprocal``, ``arcsinh`` or
          ``arctanh``, or of SciPy's ``logit``. Any other function must be linear, or be
          elementwise and come with its ``inverse_func``. It is then differentiated
          numerically.
        - A transformer with a method ``log_det_jacobian(X)``, such as
          :class:`MonotoneCDFDensity`, or a radial or generalized
          :class:`DivisiveNormalizer`.
    density : estimator
        Any joint density with ``score_samples``, or a search such as ``GridSearchCV``
        over one.

    Attributes
    ----------
    transformer_ : transformer, Pipeline, ColumnTransformer or "passthrough"
        The fitted clone of ``transformer``. Its steps never see a constant column.
    density_ : estimator
        The clone of ``density`` that was fitted to the transformed rows.
    constant_columns_ : ndarray of shape (n_constant_columns,)
        The positions of the columns that were set aside as constant.
    tapered_ : bool
        Whether the density is tapered beyond the training rows.
    mass_in_range_ : float
        The probability that ``density_`` keeps after truncation and any taper, by which
        it is divided. It is estimated to about 0.001 from a sample with a fixed seed.
        It is taken as 1 if it is above 0.999, or if ``density_`` can't sample.
    n_parameters_ : float
        The number of free parameters, if the density has ``aic``. It includes those of
        the steps, but no shift, scale or rotation that the density learns anyway. A
        step of your own can state its count as ``n_parameters_``.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if ``fit`` was given any.

    See Also
    --------
    MonotoneCDFDensity : A density of independent columns, and a transformer of them.
    DivisiveNormalizer : A transformer that has two invertible methods.
    GSMDensity : A joint density of heavy-tailed rows.

    References
    ----------
    G. Papamakarios, E. Nalisnick, D. J. Rezende, S. Mohamed and B. Lakshminarayanan,
    "Normalizing flows for probabilistic modeling and inference", Journal of Machine
    Learning Research 22, 2021.

    G. E. P. Box and D. R. Cox, "An analysis of transformations", Journal of the Royal
    Statistical Society B 26(2), 1964.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_gsm import GSMDensity, TransformedDensity
    >>> X = np.random.default_rng(0).normal(0, 100, (5000, 1))
    >>> model = TransformedDensity(StandardScaler(), GSMDensity("gaussian")).fit(X)
    >>> round(model.score(X), 1)  # -log(100 * sqrt(2 pi e))
    -6.0
    """

    aic = available_if(_density_has("aic"))(InformationCriteriaMixin.aic)
    bic = available_if(_density_has("aic"))(InformationCriteriaMixin.bic)

    def __init__(
        self, transformer: BaseEstimator | str, density: BaseEstimator
    ) -> None:
        self.transformer = transformer
        self.density = density

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit each step in turn, and then the density to their output.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. The density must accept weights, and each step that
            accepts them gets them too. A search fits and scores with them. Any part can
            decline the weights with ``set_fit_request(sample_weight=False)``.

        Returns
        -------
        TransformedDensity
            The fitted estimator.
        """
        is_weighted = sample_weight is not None
        check_density(self.density, "density", is_weighted=is_weighted, of_input=True)
        if is_conditional(self.density):
            raise ValueError(
                "density can't be conditional, because the Jacobian is that of whole "
                "rows. Use conditional=False."
            )
        for step in steps_of(self.transformer):
            check_step(step)
        values = self._check_rows(X, reset=True)
        weights = check_weights(sample_weight, len(values))
        check_observed(self, values, weights)
        self._header = Header.of(X)

        counts = weights_or_ones(weights, len(values))
        columns = describe_columns(values, counts)
        self._column_steps = column_steps(columns)
        self._spike = _find_spike(values, counts, columns)
        if self._spike:
            values, counts = self._spike.remove(values, counts)
            weights = counts if is_weighted else None
        self._varies = self._find_varying_columns(values[counts > 0])
        self._constants = Constants(values[counts > 0], columns, self._varies)
        self.constant_columns_ = self._constants.positions

        rows = self._varying(values)
        example = X if self._header.library else self._header.attach(values[:1])
        bijection, output = self._fit_transformer(rows, weights, example)
        self._cells = Cells(bijection, list(compress(columns, self._varies)))
        if self._cells.widths.any():
            rows = self._cells.spread(rows)
            bijection, output = self._fit_transformer(rows, weights, example)
        table = bijection.header.attach(output)
        self.density_ = fit_weighted(clone(self.density), table, weights)
        self._model = TruncatedDensity(bijection, self.density_, rows[counts > 0])
        self.tapered_ = self._model.extent is not None
        self.mass_in_range_ = self._model.mass
        if hasattr(self, "aic"):
            self.n_parameters_ = self._count_parameters(bijection, output)
        return self

    @available_if(_density_has("predict"))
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
            The weight of each row, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of the component.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    @per_row
    def score_samples(self, X: ArrayLike) -> Array:
        """Compute the log-density of each row, in the units of the input.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score, before any transformation.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-density of the transformed row plus the log-Jacobian, in nats. It is
            ``-inf`` outside the transformer's domain.
        """
        values = self._check_rows(X)
        scores = self._cells.average(self._model.log_density, self._varying(values))
        scores += self._constants.log_density(values)
        if self._spike:
            return self._spike.mix_log_density(scores, values, self._column_steps)
        return scores

    @available_if(_density_has("predict_proba"))
    @per_row
    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute the posterior probability of each of the density's components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, before any transformation.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The probabilities. A row outside the transformer's domain is no evidence for
            any component, so it gets the mixing weights.
        """
        rows = self._varying(self._check_rows(X))
        return self._model.call("predict_proba", rows, self._mixing_weights)[0]

    @available_if(_density_has("predict"))
    @per_row
    def predict(self, X: ArrayLike) -> Array:
        """Assign each row to the most probable of the density's components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, before any transformation.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of the component. A row outside the transformer's domain gets the
            one with the largest weight.
        """
        rows = self._varying(self._check_rows(X))

        def heaviest_component() -> np.intp:
            return self._mixing_weights().argmax()

        return self._model.call("predict", rows, heaviest_component)[0]

    @available_if(_density_has("tail_probability"))
    @per_row
    def tail_probability(self, X: ArrayLike) -> Array:
        """Compute a p-value for each row, for detecting outliers.

        It is the density's p-value of the transformed row, so it is uniform on rows
        that follow the model. Rows are ranked by their density after the
        transformation, which isn't the order of ``score_samples``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, before any transformation.

        Returns
        -------
        ndarray of shape (n_samples,)
            The probabilities. They are 0 outside the transformer's domain, and nearly 0
            where a constant column differs. The rows of a spike get at least its
            weight, as in :meth:`GSMDensity.tail_probability`.
        """
        values = self._check_rows(X)
        p = self._p_values_without_spike(values)
        if self._spike is None:
            return p
        [at_spike] = self._p_values_without_spike(self._spike.location[None])
        return self._spike.mix_p_values(p, values, at_spike)

    @available_if(lambda model: can_sample(model.density, steps_of(model.transformer)))
    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> ArrayLike:
        """Draw rows from the density, and map them back through the steps.

        This needs a density with ``sample``. A step with ``log_det_jacobian`` needs
        ``inverse_transform`` too. A draw that is outside the transformer's range, or
        that the taper rejects, is replaced by a new one.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int or RandomState, default=None
            The seed. If None, the density's ``random_state`` is used.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The rows, in the units of the input, and as a DataFrame if ``fit`` got one.
        """
        check_is_fitted(self)
        check_n_samples(n_samples, self.n_features_in_)
        if random_state is None:
            random_state = getattr(innermost(self.density_), "random_state", None)
        rng = check_random_state(random_state)
        rows = np.empty((n_samples, self.n_features_in_))
        rows[:, self._varies] = self._model.sample(n_samples, rng)
        rows[:, ~self._varies] = self._constants.values
        if self._spike:
            rows = self._spike.mix_sample(rows, rng)
        return self._header.attach(rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        parts = [*steps_of(self.transformer), innermost(self.density)]
        tags.input_tags.allow_nan = all(map(takes_missing, parts))
        return tags

    def _check_rows(self, X: ArrayLike, reset: bool = False) -> Array:
        """Return the rows as float64. Each part refuses NaN in its own columns."""
        if not reset:
            check_is_fitted(self)
        return np.asarray(validate_rows(self, X, reset, allow_nan=True), np.float64)

    def _varying(self, values: Array) -> Array:
        return take(values, np.flatnonzero(self._varies))

    def _find_varying_columns(self, X: Array) -> Array:
        """Mark the columns that the steps and the density are to be fitted to.

        Whatever is frozen has been fitted to every column, and so needs them all.
        """
        steps, unfrozen = (list(steps_of(self.transformer, f)) for f in (True, False))
        is_frozen = steps != unfrozen or isinstance(self.density, FrozenEstimator)
        constant = is_constant(X)
        return ~constant | is_frozen | constant.all()

    def _fit_transformer(
        self, rows: Array, weights: Array | None, example: ArrayLike
    ) -> tuple[Bijection, Array]:
        """Fit ``transformer_`` to the varying columns; return its map and output."""
        self.transformer_ = clone(self.transformer, safe=False)
        positions = np.where(self._varies, self._varies.cumsum() - 1, -1)
        fitter = Fitter(rows, weights)
        bijection = fitter.fit(self.transformer_, Columns(positions, example))
        return bijection, take(fitter.rows, bijection.order)

    def _count_parameters(self, bijection: Bijection, output: Array) -> float:
        """Add up the parameters. The spike has its weight, and a constant its value."""
        unfrozen = list(steps_of(self.transformer_, with_frozen=False))
        stages = [stage for stage in bijection.stages if stage.step in unfrozen]
        in_steps = sum(_count_step_parameters(stage, self.density_) for stage in stages)
        in_ties = bool(self._spike) + len(self.constant_columns_)
        row = bijection.header.attach(output[:1])
        return _count_density_parameters(self.density_, row) + in_steps + in_ties

    def _p_values_without_spike(self, values: Array) -> Array:
        p_values = self._model.tail_probability(self._varying(values))
        return np.minimum(p_values, self._constants.tail_probability(values))

    def _mixing_weights(self) -> Array:
        return innermost(self.density_).weights_


def _find_spike(X: Array, weights: Array, columns: list[Column]) -> Spike | None:
    """Find a row that is repeated very often, among the complete rows that count."""
    is_used = (weights > 0) & ~np.isnan(X).any(axis=1)
    if not is_used.any():
        return None
    center, scale = centers_and_scales(columns)
    return find_spike(X[is_used], weights[is_used], center, scale, favor_center=False)


def _count_density_parameters(density: BaseEstimator, rows: ArrayLike) -> float:
    """Read the count off the AIC, because scikit-learn's mixtures keep it private."""
    count = innermost(density).aic(rows) / 2 + density.score_samples(rows).sum()
    return round(float(count), 6)  # The subtraction leaves a rounding error.


def _count_step_parameters(stage: Stage, density: BaseEstimator) -> float:
    """Count the parameters that a fitted step adds to those of the density.

    A step can state the count as ``n_parameters_``. Otherwise every float among its
    fitted attributes counts, such as the exponents of a PowerTransformer.
    """
    step = stage.step
    if isinstance(step, FunctionTransformer):
        return 0
    if hasattr(step, "n_parameters_"):
        return step.n_parameters_
    if isinstance(stage.map, Scaling | Linear):
        return _count_affine_parameters(stage, density)
    fitted = [value for name, value in vars(step).items() if name.endswith("_")]
    is_standardized = isinstance(step, PowerTransformer) and step.standardize
    in_affine = _count_affine_parameters(stage, density) if is_standardized else 0
    return _count_floats(fitted) + in_affine


def _count_affine_parameters(stage: Stage, density: BaseEstimator) -> int:
    """Count the shifts, scales and angles that the density doesn't learn for itself.

    The others leave the family of distributions as it is, so they aren't free. That is
    all of them, for a density with its own location and a full scatter.
    """
    step, d, model = stage.step, len(stage.columns), innermost(density)
    default = "diag" if isinstance(model, MonotoneCDFDensity) else "full"
    covariance = getattr(model, "covariance_type", default)
    is_frozen = isinstance(density, FrozenEstimator)
    options = ("with_mean", "with_centering"), ("with_std", "with_scaling", "whiten")
    shifts, scales = (all(getattr(step, n, True) for n in names) for names in options)
    count = 0
    if is_frozen or getattr(model, "assume_centered", False):
        count += d * (shifts and not isinstance(step, MaxAbsScaler))
    if is_frozen or covariance == "spherical":
        count += d * scales
    is_factorized = covariance in ("diag", "spherical")
    if isinstance(stage.map, Linear) and (is_frozen or is_factorized):
        only_rotates = isinstance(step, PCA)
        count += d * (d - 1) // (2 if only_rotates else 1)
    return count


def _count_floats(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_count_floats, value))
    if isinstance(value, np.ndarray):
        return value.size * (value.dtype.kind == "f")
    return int(isinstance(value, float))
