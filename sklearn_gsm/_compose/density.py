"""``TransformedDensity``, which scores a transformer's input by change of variables.

If an invertible map ``T`` has the Jacobian ``J``, and ``T(x)`` has the density ``q``::

    log p(x) = log q(T(x)) + log |det J(x)|

A row that is repeated very often gets a spike, which is a narrow Gaussian, before any
transformation. So does a constant column, with a narrow peak of its own. Their scores
are then the same under every transformer, and so can't decide a comparison.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._stats.columns import Column, column_steps, describe_columns
from .._stats.spike import Spike, find_spike
from .._utils.estimators import MeanScoreMixin, unfitted_on_error
from .._utils.frames import Header
from .._utils.lazy import per_row
from .._utils.meta import check_density, fit_weighted, innermost, is_conditional
from .._utils.partitions import on_sample, sum_and_count
from .._utils.types import Array
from .._utils.validation import (
    check_unmasked,
    check_weights,
    draw_seed,
    weights_or_ones,
)
from .cells import Cells
from .constants import ConstantColumns
from .fitting import Table, fit_bijection, has_frozen_step, steps_of
from .jacobians import AFFINE_STEPS, check_step
from .parameters import count_density_parameters, count_step_parameters
from .truncation import Pullback, Truncation, rows_of


def _density_has(method: str) -> Callable[["TransformedDensity"], bool]:
    """Return the test by which ``available_if`` passes on a method of the density."""
    return lambda model: hasattr(getattr(model, "density_", model.density), method)


def _is_invertible(model: "TransformedDensity") -> bool:
    """Tell whether every step has an inverse."""
    return all(hasattr(s, "inverse_transform") for s in steps_of(model.transformer))


def _can_sample(model: "TransformedDensity") -> bool:
    return hasattr(model.density, "sample") and _is_invertible(model)


class TransformedDensity(MetaEstimatorMixin, MeanScoreMixin, BaseEstimator):
    """A density that is fitted after an invertible transformer, and scores its input.

    Unlike a Pipeline, it adds the transformer's log-Jacobian to the density's score.
    Scores can therefore be compared between transformers, as in a grid search.

    A row that is repeated far more often than any other gets a narrow Gaussian spike in
    the input's own units, and the steps are fitted to the other rows. Likewise, a
    constant column gets a narrow peak, and the steps and the density are fitted to the
    other columns, unless one of them is frozen. Neither then sways a search.

    A value on a step, such as a count, is scored as the mean density in its cell. That
    is left to ``density`` if the transformer only scales the column. Otherwise all the
    steps are fitted to values that are spread over their cells, with a fixed seed.

    A row outside the transformer's domain, such as a negative value under a logarithm,
    has no density: it scores ``-inf``, and ``fit`` refuses it. If the transformer's
    range is bounded, as a Box-Cox transform's is, the density is truncated to it.

    An inverse such as the exponential inflates a heavy tail into one with no moments,
    whose samples are absurd. If ``fit`` finds that in a sample, it tapers the density:
    beyond a quarter of a column's range from the training rows, the density is
    multiplied by a weight that falls with the fourth power of the distance.

    Parameters
    ----------
    transformer : transformer, Pipeline, ColumnTransformer or "passthrough"
        Pipelines and ColumnTransformers may be nested. A ColumnTransformer must use
        every column exactly once. Each step within them must be one of these:

        - ``StandardScaler``, ``RobustScaler``, ``MinMaxScaler``, ``MaxAbsScaler``, or a
          ``PCA`` that keeps every dimension.
        - ``PowerTransformer``.
        - A ``FunctionTransformer`` of NumPy's ``log``, ``log2``, ``log10``, ``log1p``,
          ``exp``, ``expm1``, ``sqrt``, ``cbrt``, ``reciprocal``, ``arcsinh`` or
          ``arctanh``, or of SciPy's ``logit``. Any other function must be elementwise
          and come with its ``inverse_func``, and is differentiated numerically.
        - A transformer with a method ``log_det_jacobian(X)``, such as
          :class:`MonotoneCDFDensity`, or a radial or generalized
          :class:`DivisiveNormalizer`.
    density : estimator
        Any joint density with ``score_samples``.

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
            accepts them gets them too. Any of them can decline the weights with
            ``set_fit_request(sample_weight=False)``.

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
        steps = list(steps_of(self.transformer))
        for step in steps:
            check_step(step)
        table, columns = self._set_aside_ties(X, sample_weight)

        self.transformer_ = clone(self.transformer, safe=False)
        bijection, output = fit_bijection(self.transformer_, table)
        self._cells = Cells.bent_by(bijection, table.values, columns)
        if self._cells.widths.any():
            table = replace(table, values=self._cells.spread(table.values))
            self.transformer_ = clone(self.transformer, safe=False)
            bijection, output = fit_bijection(self.transformer_, table)
        modelled = output.select(np.flatnonzero(output.varies))
        rows = modelled.header.attach(modelled.values)
        self.density_ = fit_weighted(clone(self.density), rows, table.weights)
        self._pullback = Pullback(
            bijection, self.density_, output.varies, modelled.header
        )

        self._truncation = Truncation()
        is_affine = all(isinstance(step, AFFINE_STEPS) for step in steps)
        if not is_affine and _is_invertible(self):
            is_counted = weights_or_ones(table.weights, len(table.values)) > 0
            self._truncation = Truncation.estimate(
                self._pullback, table.values[is_counted]
            )
        self.tapered_ = self._truncation.taper is not None
        self.mass_in_range_ = self._truncation.mass
        if hasattr(self.density_, "aic"):
            self.n_parameters_ = self._count_parameters(modelled)
        return self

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
        scores = self._cells.average(self._log_density, values)
        scores += self._constants.log_density(values, self._column_steps)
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
        return self._predict("predict_proba", X, lambda weights: weights)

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
        return self._predict("predict", X, np.argmax)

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

    def _p_values_without_spike(self, values: Array) -> Array:
        is_inside, rows, _ = self._pullback.forward(values)
        p = np.zeros(len(values))
        if is_inside.any():
            p[is_inside] = self._truncation.calibrate(
                self.density_.tail_probability(rows)
            )
        return np.minimum(p, self._constants.tail_probability(values))

    @available_if(_density_has("aic"))
    def aic(self, X: ArrayLike) -> float:
        """Compute Akaike's information criterion, in the units of the input.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, before any transformation.

        Returns
        -------
        float
            ``-2 log L + 2 n_parameters_``. Lower is better.
        """
        total, _ = sum_and_count(self.score_samples, X)
        return float(-2 * total + 2 * self.n_parameters_)

    @available_if(_density_has("aic"))
    def bic(self, X: ArrayLike) -> float:
        """Compute the Bayesian information criterion, in the units of the input.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, before any transformation.

        Returns
        -------
        float
            ``-2 log L + log(n_samples) n_parameters_``. Lower is better.
        """
        total, count = sum_and_count(self.score_samples, X)
        return float(-2 * total + np.log(count) * self.n_parameters_)

    @available_if(_can_sample)
    def sample(self, n_samples: int = 1, **options: object) -> Array:
        """Draw rows from the density, and map them back through the steps.

        This needs a density with ``sample``, and steps with ``inverse_transform``. A
        draw that is outside the transformer's range, or that the taper rejects, is
        replaced by a new one.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        **options : dict
            Arguments for the density's ``sample``, such as ``random_state``.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, in the units of the input.
        """
        check_is_fitted(self)
        draws = rows_of(self.density_.sample(n_samples, **options))
        rows = self._pullback.inverse(draws)
        seed = options.get("random_state", getattr(self.density_, "random_state", None))
        # What follows needs a new seed, or it would reuse the density's random numbers.
        rng = np.random.RandomState(draw_seed(check_random_state(seed)))
        self._truncation.redraw(rows, self._pullback, rng)
        rows[:, self._constants.positions] = self._constants.values
        return self._spike.mix_sample(rows, rng) if self._spike else rows

    def _log_density(self, values: Array) -> Array:
        """Return the log-density without the spike and the constant columns."""
        is_inside, rows, log_jacobian = self._pullback.forward(values)
        scores = np.full(len(values), -np.inf)
        if is_inside.any():
            scores[is_inside] = self.density_.score_samples(rows) + log_jacobian
        return scores + self._truncation.log_factor(values)

    def _check_rows(self, X: ArrayLike, reset: bool = False) -> Array:
        """Return the rows as a float64 array."""
        if not reset:
            check_is_fitted(self)
        check_unmasked(X, "X")
        return validate_data(self, X, dtype=np.float64, reset=reset)

    def _set_aside_ties(
        self, X: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Table, list[Column]]:
        """Find the spike and the constants; return the other rows, and all columns."""
        values = self._check_rows(X, reset=True)
        weights = check_weights(sample_weight, len(values))
        counts = weights_or_ones(weights, len(values))
        columns = describe_columns(values, counts)
        self._column_steps = column_steps(columns)
        self._spike = _find_spike(values, counts, columns)
        if self._spike:
            values, counts = self._spike.remove(values, counts)

        # Whatever is frozen has been fitted to every column, and so needs them all.
        self._constants = ConstantColumns.none()
        is_frozen = isinstance(self.density, FrozenEstimator)
        if not (is_frozen or has_frozen_step(self.transformer)):
            self._constants = ConstantColumns.find(values, counts)
        self.constant_columns_ = self._constants.positions
        varies = ~np.isin(np.arange(self.n_features_in_), self.constant_columns_)

        header = Header.of(X)
        frame = X if header.library else header.attach(values[:1])
        return Table(
            values, None if weights is None else counts, varies, frame
        ), columns

    def _count_parameters(self, table: Table) -> float:
        """Add up the parameters. The spike has its weight, and a constant its value."""
        steps = steps_of(self.transformer_, frozen=False)
        in_steps = sum(count_step_parameters(step, self.density_) for step in steps)
        in_ties = bool(self._spike) + len(self.constant_columns_)
        row = table.header.attach(table.values[:1])
        return count_density_parameters(self.density_, row) + in_steps + in_ties

    def _predict(
        self, method: str, X: ArrayLike, from_weights: Callable[[Array], ArrayLike]
    ) -> Array:
        """Call the density's method, or outside the domain use its mixing weights."""
        values = self._check_rows(X)
        is_inside, rows, _ = self._pullback.forward(values)
        if is_inside.all():
            return getattr(self.density_, method)(rows)
        result = np.array(
            [from_weights(innermost(self.density_).weights_)] * len(values)
        )
        if is_inside.any():
            result[is_inside] = getattr(self.density_, method)(rows)
        return result


def _find_spike(X: Array, weights: Array, columns: list[Column]) -> Spike | None:
    """Find a row that is repeated very often, among the rows of positive weight."""
    X, weights = X[weights > 0], weights[weights > 0]
    center, scale = np.array([(c.center, c.scale) for c in columns]).T
    return find_spike(X, weights, center, scale, favor_center=False)
