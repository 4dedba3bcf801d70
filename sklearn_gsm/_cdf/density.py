"""``MonotoneCDFDensity``, the estimator that gives each column a monotone network.

It validates its input, has ``fit_columns`` fit one ``ColumnDistribution`` per column,
and applies those column by column. ``cdf``, ``sf`` and ``ppf`` come from
``ColumnwiseMixin``.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_ndtr, logit, ndtri_exp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._stats.columns import Column, column_steps, describe_columns
from .._stats.columnwise import ColumnwiseMixin, InformationCriteriaMixin
from .._stats.cubic import QuantileTable
from .._stats.logspace import softplus
from .._stats.univariate import invert, logistic_log_pdf
from .._utils.estimators import (
    AllowsMissingMixin,
    FrozenDensity,
    PreservesFloat32Mixin,
    unfitted_on_error,
)
from .._utils.frames import Header
from .._utils.lazy import lazy_transformer, made_up_rows, per_row
from .._utils.parallel import fill_blocks
from .._utils.partitions import on_sample
from .._utils.types import Array, RandomStateLike
from .._utils.validation import (
    as_floats,
    check_common_parameters,
    check_count,
    check_n_columns,
    check_n_samples,
    check_option,
    check_rows,
    check_tol,
    check_training_rows,
    choose,
    sampling_random_state,
    weights_or_ones,
)
from .coding import (
    ProbabilityTable,
    find_offsets,
    precision_of,
    probability_table,
    round_to_grid,
)
from .column import EXPONENTIAL, ColumnDistribution, Component
from .fisher_scoring import Settings
from .fit import ColumnFit, fit_columns
from .network import count_parameters, networks_from_parameters

_TAILS = "auto", "exponential", "heavy"
# The network of Ballé et al. (2018), which ``filters="auto"`` gives to each mode.
_DEFAULT_FILTERS = (3, 3, 3, 3)
# A step of the fit takes time in the cube of the parameters: at this limit, a second.
_MAX_PARAMETERS = 2000
# Each layer can double a slope, so far deeper networks lose all precision.
_MAX_LAYERS = 32
# Relative to a column's magnitude, floats can't tell the ends of a narrower bin apart,
# and the square of a wider one may overflow.
_MIN_BIN_WIDTH, _MAX_BIN_WIDTH = 1e-16, 1e100


@lazy_transformer
class MonotoneCDFDensity(
    ColumnwiseMixin,
    InformationCriteriaMixin,
    OneToOneFeatureMixin,
    PreservesFloat32Mixin,
    AllowsMissingMixin,
    BaseEstimator,
):
    """Independent columns, each with a small monotone network as its CDF.

    This is the factorized density of Ballé et al. (2018). A column's CDF is
    ``sigmoid(f_K(...f_1(x)))``, where each layer applies a positive matrix and a bias,
    and all but the last then compute ``x + a * tanh(x)`` with ``|a| < 1``.

    Unlike in the paper, the network's input is the column minus its median, divided by
    half its interquartile range, and it may pass through an ``asinh`` first. The
    network is fitted to about 200 bins, by Fisher scoring with Levenberg-Marquardt
    damping, under a weak Gaussian prior around its starting values. By default, a
    column with several modes is a mixture with one network for each, and a few far
    outliers get a wide logistic component of their own.

    A value that is repeated far more often than the others, such as an exact zero, gets
    a narrow Gaussian spike. With a ``bin_width`` and ``tails="exponential"`` there are
    no spikes. Counts, ratings and rounded values are recognized by their step. Such a
    value is scored as the mass of its cell, divided by the step, and ``sample`` keeps
    to the step. The CDF is continuous all the same.

    NaN, pandas' NA, polars' null and masked values are missing. ``fit`` and the scores
    of rows skip them. Methods with one result for each value give NaN for them.

    Parameters
    ----------
    filters : "auto" or sequence of int, default="auto"
        The widths of the hidden layers. ``"auto"`` gives each significant mode of a
        column, up to 24, a network with the widths ``(3, 3, 3, 3)``. A sequence gives
        each column one network, of at most 32 layers and 2,000 parameters.
    bin_width : float, array-like of shape (n_features,) or "auto", default=None
        The step of a quantizer. If given, the density that is fitted and scored is
        convolved with uniform noise of this width: at ``x`` it is the mass of
        ``x +- bin_width / 2``, divided by the width. ``cdf``, ``ppf`` and ``transform``
        use the network's own CDF, without the noise. In an array, 0 or None marks a
        column that isn't quantized. ``"auto"`` takes each column's own step. A constant
        column shows none, and gets the least step of the others.
    tails : {"auto", "exponential", "heavy"}, default="auto"
        ``"exponential"`` is the published model. ``"heavy"`` adds the ``asinh``,
        which gives power laws. ``"auto"`` tests each side of a column for a heavy tail,
        and keeps a side that shows none near the range of the data. With
        ``filters="auto"``, each side also gets its own kind of tail. With a
        sequence, both sides get the one kind that has the higher likelihood.
    output_distribution : {"logistic", "normal", "uniform"}, default="logistic"
        The distribution that ``transform`` gives each column.
    tol : float, default=5e-5
        A column's fit ends when four steps gain less than this in nats per row, or less
        than 0.1 nats over all rows.
    max_iter : int, default=2000
        The maximum number of Fisher scoring steps.
    n_jobs : int, default=None
        How many batches of columns are worked on at once. It doesn't change results.
    random_state : int or RandomState, default=None
        The seed of the rows that ``sample`` draws. The fit uses no random numbers.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_networks_ : ndarray of shape (n_features,)
        The number of networks in each column's mixture. Where it exceeds 1, the
        attributes from ``centers_`` to ``tail_slopes_`` describe only the network with
        the largest weight.
    matrices_ : list of ndarray of shape (n_features, n_out, n_in)
        The matrix ``H`` of each layer, where the first applies to ``x`` itself. This
        and the next two exist only if they describe the whole model, as they do with a
        sequence of ``filters``, ``tails="exponential"`` and a ``bin_width``.
    biases_ : list of ndarray of shape (n_features, n_out, 1)
        The bias ``b`` of each layer.
    factors_ : list of ndarray of shape (n_features, n_out, 1)
        The factor ``a`` of each layer but the last.
    centers_ : ndarray of shape (n_features,)
        Each column's median. For a one-sided column it may be the extreme value on the
        short side.
    scales_ : ndarray of shape (n_features,)
        Half of each column's interquartile range. For a column that is centred on its
        extreme value it is a small distance, beyond which the ``asinh`` is a logarithm.
    tails_ : ndarray of shape (n_features,)
        ``"exponential"``, ``"heavy"`` or ``"mixed"`` for each column. The last occurs
        only with ``filters="auto"``.
    tail_slopes_ : ndarray of shape (n_features, 2)
        The slope ``s`` below the centre and above it. A network's input is
        ``(1 - s) * asinh(t) + s * t``, where ``t = (x - centers_) / scales_``. So a
        tail is a power law if its slope is 0, and ends as an exponential otherwise.
    spike_weights_ : ndarray of shape (n_features,)
        The total mixing proportion of each column's spikes, or 0 if it has none.
    steps_ : ndarray of shape (n_features,)
        The step of the lattice that each column's values lie on, or 0 if there is none.
    bin_width_ : ndarray of shape (n_features,)
        The bin width of each column, or 0 if it has none.
    offsets_ : ndarray of shape (n_features,)
        The values that can be coded are ``offsets_ + k * bin_width_``, for integers
        ``k``. The offsets are 0 unless the training rows lay on shifted grids.
    converged_ : bool
        Whether every column's fit converged within ``max_iter`` steps.
    n_parameters_ : int
        The number of the networks' parameters, and of the weights of all components and
        spikes. ``aic`` and ``bic`` count these, though the prior makes the effective
        number smaller.
    n_iter_ : int
        The largest number of steps that a column took.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if ``fit`` was given any.

    See Also
    --------
    GSMDensity : A joint density of columns that depend on each other.
    TransformedDensity : A density that is fitted after a transformer such as this one.
    ProbabilityTable : One column's probabilities, for an entropy coder.

    References
    ----------
    J. Ballé, D. Minnen, S. Singh, S. J. Hwang and N. Johnston, "Variational image
    compression with a scale hyperprior", ICLR, 2018. Appendices 6.1 and 6.2.

    M. R. Osborne, "Fisher's method of scoring", International Statistical Review
    60(1), 1992.

    D. W. Marquardt, "An algorithm for least-squares estimation of nonlinear
    parameters", Journal of the Society for Industrial and Applied Mathematics 11(2),
    1963.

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
        filters: str | Sequence[int] = "auto",
        bin_width: ArrayLike | None = None,
        tails: str = "auto",
        output_distribution: str = "logistic",
        *,
        tol: float = 5e-5,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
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

    @classmethod
    def from_parameters(
        cls,
        matrices: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        factors: Sequence[ArrayLike],
        bin_width: ArrayLike | None = None,
        *,
        offsets: ArrayLike = 0.0,
        **params: object,
    ) -> FrozenDensity:
        """Build the published model from the parameters of its networks.

        The arguments match the attributes of a fitted model. CompressAI's
        ``EntropyBottleneck`` stores free parameters of the same shapes: pass the
        softplus of its matrices, its biases, and the tanh of its factors.

        Parameters
        ----------
        matrices : sequence of array-like of shape (n_features, n_out, n_in)
            The positive matrix ``H`` of each layer.
        biases : sequence of array-like of shape (n_features, n_out, 1)
            The bias ``b`` of each layer.
        factors : sequence of array-like of shape (n_features, n_out, 1)
            The factor ``a`` of each layer but the last, between -1 and 1.
        bin_width : float or array-like of shape (n_features,), default=None
            The step of the quantizer, which is 1 in CompressAI. If None, the model
            scores continuous values.
        offsets : float or array-like of shape (n_features,), default=0.0
            A point of each column's grid, such as CompressAI's medians.
        **params : dict
            The model's ``output_distribution``, ``n_jobs`` or ``random_state``.

        Returns
        -------
        sklearn.frozen.FrozenEstimator
            It has the methods and attributes of a fitted ``MonotoneCDFDensity``, and
            keeps its parameters through ``clone`` and ``fit``.

        Examples
        --------
        A network without hidden layers is a logistic distribution.

        >>> from sklearn_gsm import MonotoneCDFDensity
        >>> logistic = MonotoneCDFDensity.from_parameters([[[[2]]]], [[[[-6]]]], [])
        >>> logistic.cdf([[3], [4]]).round(3)
        array([[0.5  ],
               [0.881]])
        """
        networks = networks_from_parameters(matrices, biases, factors)
        filters, d = tuple(len(layer.bias) for layer in networks[0][:-1]), len(networks)
        model = cls(filters, bin_width, "exponential").set_params(**params)
        model._check_parameters()
        widths, points = _check_bin_width(bin_width, d), as_floats(offsets)
        if widths is None:
            raise ValueError("bin_width='auto' needs training rows. Give the width.")
        if points.shape not in [(), (d,)] or not np.isfinite(points).all():
            raise ValueError(f"offsets must be one finite number, or {d} of them.")
        fits = []
        for layers, width in zip(networks, widths, strict=True):
            network = Component(0.0, 1.0, EXPONENTIAL, layers)
            fits.append(ColumnFit(ColumnDistribution([network], np.ones(1), (), width)))
        model._store(fits, Header(None))
        model.n_features_in_, model.offsets_ = d, points + np.zeros(d)
        return FrozenDensity(model)

    @unfitted_on_error
    @on_sample
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a distribution to each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights: a weight of 2 is the same as repeating the row.

        Returns
        -------
        MonotoneCDFDensity
            The fitted estimator.
        """
        settings = self._check_parameters()
        rows, weights = check_training_rows(self, X, sample_weight)
        weights = weights_or_ones(weights, len(rows))
        widths = _check_bin_width(self.bin_width, rows.shape[1])
        columns = describe_columns(rows, weights)
        widths = _own_steps(columns) if widths is None else widths
        _check_magnitudes(widths, columns)
        fits = fit_columns(columns, widths, settings, self.n_jobs, self.verbose)
        self._store(fits, Header.of(X))
        counted = rows if weights.all() else rows[weights > 0]
        self.offsets_ = find_offsets(counted, self.bin_width_, precision_of(X))
        unconverged = [j for j, fit in enumerate(fits) if not fit.converged]
        self.converged_ = not unconverged
        if unconverged:
            message = (
                f"The fit of column {unconverged[0]} reached max_iter={self.max_iter}. "
                "Raise max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    @per_row
    def score_samples(self, X: ArrayLike) -> Array:
        """Compute the log-density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            The sum of the observed values' log-densities, in nats.
        """
        return self._sum_columns(self._log_density, check_rows(self, X))

    @per_row
    def logpdf(self, X: ArrayLike) -> Array:
        """Compute the log-density of each value under its column's distribution.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The terms of ``score_samples``, in nats.
        """
        return self._map_columns(self._log_density, check_rows(self, X))

    # Missing values are the only ones that lie on every grid.
    @partial(per_row, example=lambda X: np.multiply(made_up_rows(X), np.nan))
    def code_length(self, X: ArrayLike) -> Array:
        """Compute the bits that an ideal entropy coder spends on each quantized row.

        This needs a ``bin_width``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, rounded to multiples of ``bin_width_``, plus any ``offsets_``.
            Other values are an error, because no coder could spend so few bits on them.

        Returns
        -------
        ndarray of shape (n_samples,)
            Minus the base-2 logarithm of the probability of each row's bins.
        """
        rows = check_rows(self, X)
        self._check_quantized()
        grid = self.bin_width_, self.offsets_
        nearest, is_off = round_to_grid(rows, *grid, precision_of(X))
        if is_off.any():
            i, j = np.unravel_index(is_off.argmax(), rows.shape)
            plus = f" plus {self.offsets_[j]:.6g}" if self.offsets_[j] else ""
            raise ValueError(
                f"Only values on the grid have a code length, but column {j} has "
                f"{rows[i, j]:.6g}, which isn't a multiple of its bin_width "
                f"{self.bin_width_[j]:.6g}{plus}. Round the values first."
            )
        log_widths = ~np.isnan(rows) @ np.log(self.bin_width_)
        nats = -self._sum_columns(self._log_density, nearest) - log_widths
        return np.maximum(nats, 0) / np.log(2)

    def probability_tables(
        self, tail_mass: float = 1e-6, max_size: int = 4096
    ) -> list[ProbabilityTable]:
        """Tabulate the probabilities of the quantized values, for an entropy coder.

        A value ``x`` is coded as the integer ``round((x - offsets_) / bin_width_)``.
        The last entry of a table is an escape symbol, for the integers that the table
        leaves out. Code such an integer as that symbol, followed by its value. The last
        digits of the probabilities depend on the machine, so give the decoder the same
        tables as the encoder.

        Parameters
        ----------
        tail_mass : float, default=1e-6
            The probability that a table may leave out, between 0 and 1.
        max_size : int, default=4096
            The maximum number of entries in a table, including the escape symbol. A
            table that reaches it leaves out more than ``tail_mass``.

        Returns
        -------
        list of ProbabilityTable
            One table for each column.
        """
        check_is_fitted(self)
        if not 0 < check_scalar(tail_mass, "tail_mass", Real) < 1:
            raise ValueError(f"tail_mass must be between 0 and 1; got {tail_mass!r}.")
        check_count(max_size, "max_size", 2)
        self._check_quantized()
        grids = zip(self._columns, self.offsets_, strict=True)
        return [probability_table(*grid, tail_mass, max_size) for grid in grids]

    def transform(self, X: ArrayLike) -> Array:
        """Map each column through its CDF to ``output_distribution``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The quantiles of ``output_distribution`` at the values of the CDFs.
        """
        rows = check_rows(self, X)
        return self._map_columns(self._forward, rows, rows.dtype)

    @per_row
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Map transformed rows back to the original units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Values of ``output_distribution``, as ``transform`` returns them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows that ``transform`` maps to ``X``.
        """
        rows = check_n_columns(self, X, allow_nan=True)
        logits = fill_blocks(np.empty(rows.shape), self._to_logits, rows, self.n_jobs)
        return self._quantiles(logits, self.n_jobs).astype(rows.dtype, copy=False)

    @per_row
    def log_det_jacobian(self, X: ArrayLike) -> Array:
        """Compute the log-determinant of the Jacobian of ``transform`` at each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in the original units.

        Returns
        -------
        ndarray of shape (n_samples,)
            The sum of the log-derivatives of the columns' transformations.
        """
        return self._sum_columns(self._log_derivative, check_rows(self, X))

    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> ArrayLike:
        """Draw rows from the fitted distribution.

        A column without a bin width is sampled as it was recorded: on its lattice, if
        it has one, and exactly at its spikes. The draws keep the sign of a column that
        has only one, and don't pass an end of the data at which rows pile up, such as
        the top of a rating scale.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int or RandomState, default=None
            The seed. If None, the estimator's ``random_state`` is used.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The rows. If ``fit`` was given a DataFrame of pandas or polars, they are one
            too. A column with a bin width includes the uniform noise, and so follows
            the density that ``score_samples`` evaluates.
        """
        check_is_fitted(self)
        check_n_samples(n_samples, self.n_features_in_)
        rng = sampling_random_state(self, random_state)
        rows = np.column_stack([c.sample(n_samples, rng) for c in self._columns])
        return self._header.attach(rows)

    @property
    def matrices_(self) -> list[Array]:
        return self._published_parameters("matrix")

    @property
    def biases_(self) -> list[Array]:
        return self._published_parameters("bias")

    @property
    def factors_(self) -> list[Array]:
        return self._published_parameters("factor")[:-1]

    def _published_parameters(self, name: str) -> list[Array]:
        """Stack a field of each layer over the columns, if the layers are the model."""
        check_is_fitted(self)
        for j, column in enumerate(self._columns):
            if not column.is_published_network:
                raise AttributeError(
                    "matrices_, biases_ and factors_ wouldn't describe this model: "
                    f"column {j} has heavy tails, a spike or several components. Fit "
                    "with filters=(3, 3, 3, 3) and tails='exponential', and with a "
                    "bin_width if values repeat, to get the published network alone."
                )
        networks = [c.components[0].published_layers() for c in self._columns]
        by_depth = zip(*networks, strict=True)
        return [np.array([getattr(one, name) for one in layers]) for layers in by_depth]

    def _check_parameters(self) -> Settings:
        """Validate the parameters, and keep those that the fitted methods need."""
        is_adaptive = isinstance(self.filters, str) and self.filters == "auto"
        filters = _DEFAULT_FILTERS if is_adaptive else _check_filters(self.filters)
        check_tol(self.tol)
        check_common_parameters(self)
        self._output = choose(_OUTPUTS, self.output_distribution, "output_distribution")
        tails = check_option(self.tails, "tails", _TAILS)
        return Settings(filters, is_adaptive, tails, self.tol, self.max_iter)

    def _store(self, fits: Sequence[ColumnFit], header: Header) -> None:
        """Keep the columns' distributions, and set the attributes that show them."""
        self._columns = columns = [fit.distribution for fit in fits]
        self._quantiles = QuantileTable([partial(invert, c) for c in columns])
        self._header, self.n_iter_ = header, max(fit.n_iter for fit in fits)
        self.n_networks_ = np.array([fit.n_networks for fit in fits])
        largest = [column.components[0] for column in columns]
        sizes = [
            sum(part.size for layer in c.layers for part in layer) for c in largest
        ]
        n_weights = sum(len(c.components) + len(c.spikes) - 1 for c in columns)
        self.n_parameters_ = int(self.n_networks_ @ sizes + n_weights)
        self.centers_ = np.array([c.center for c in largest])
        self.scales_ = np.array([c.scale for c in largest])
        self.tails_ = np.array([c.tails for c in largest])
        self.tail_slopes_ = np.array([c.tail_slopes for c in largest])
        self.spike_weights_ = np.array([c.spike_weight for c in columns])
        self.steps_ = np.array([c.step for c in columns])
        self.bin_width_ = np.array([c.bin_width for c in columns])

    def _column_distributions(self) -> Sequence[ColumnDistribution]:
        return self._columns

    def _log_density(self, column: ColumnDistribution, x: Array) -> Array:
        """Look up a column's log-density in its table, which is built on first use."""
        return column.log_density_table(x)

    def _forward(self, column: ColumnDistribution, x: Array) -> Array:
        return self._output.from_logits(column.logit_cdf(x))

    def _to_logits(self, Y: Array) -> Array:
        return self._output.to_logits(Y.astype(np.float64, copy=False))

    def _log_derivative(self, column: ColumnDistribution, x: Array) -> Array:
        """Compute ``log(dy/dx) = log p(x) - log p(y)``, where ``y`` is the output."""
        y = self._forward(column, x)
        return column.log_density(x) - self._output.log_density(y)

    def _check_quantized(self) -> None:
        if not self.bin_width_.all():
            raise ValueError(
                "Coding needs a bin_width, the step of the quantizer, but column "
                f"{self.bin_width_.argmin()} has none."
            )


def _check_filters(filters: str | Sequence[int]) -> list[int]:
    """Return the widths of the layers, unless the network is too large to fit."""
    if np.ndim(filters) != 1:
        raise ValueError(
            f"filters must be 'auto' or a list of widths; got {filters!r}."
        )
    for width in filters:
        check_count(width, "Each width in filters")
    widths = [int(width) for width in filters]
    if len(widths) > _MAX_LAYERS or count_parameters(widths) > _MAX_PARAMETERS:
        raise ValueError(
            f"filters may give at most {_MAX_LAYERS} layers and {_MAX_PARAMETERS:,} "
            f"parameters; got {len(widths):,} and {count_parameters(widths):,}. For a "
            "column with many modes, use filters='auto'."
        )
    return widths


def _own_steps(columns: Sequence[Column]) -> Array:
    """Return the columns' steps, with the least of them for each constant column."""
    steps = column_steps(columns)
    is_constant = np.array([column.is_constant for column in columns])
    least = min(steps[(steps > 0) & ~is_constant], default=0.0)
    for j in np.flatnonzero(is_constant).tolist():
        size = abs(columns[j].center)
        # Floats must be able to tell the two ends of a constant's bin apart.
        steps[j] = least if least > 1e-9 * size else max(columns[j].scale, size)
    return steps


def _check_magnitudes(bin_widths: Array, columns: Sequence[Column]) -> None:
    for j, (width, column) in enumerate(zip(bin_widths, columns, strict=True)):
        magnitude = max(abs(column.center), column.scale)
        low, high = _MIN_BIN_WIDTH * magnitude, _MAX_BIN_WIDTH * float(magnitude)
        if width and not low <= width <= high:
            raise ValueError(
                f"bin_width must be between {low:.2g} and {high:.2g} for column {j}, "
                f"whose values are of size {magnitude:.2g}; got {width:g}. Use None "
                "for values that aren't quantized."
            )


def _check_bin_width(bin_width: object, n_features: int) -> Array | None:
    """Return each column's bin width, which is 0 for none, or None for "auto"."""
    if isinstance(bin_width, str) and bin_width == "auto":
        return None
    given = np.asarray(bin_width, dtype=object)
    widths = [0 if width is None else width for width in given.flat]
    are_valid = all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in widths)
    if not are_valid or given.shape not in [(), (n_features,)]:
        raise ValueError(
            "bin_width must be None, 'auto', a positive number, or one width for each "
            f"of the {n_features} columns; got {bin_width!r}."
        )
    if given.shape == () and given == 0:
        raise ValueError("bin_width must be positive. Use None for no quantization.")
    return np.array(widths, float) + np.zeros(n_features)


class OutputDistribution(NamedTuple):
    """A map from logits to output values, its inverse, and the output's log-density.

    Working from the logit, and not from the CDF, keeps far values in the upper tail
    distinct.
    """

    from_logits: Callable[[Array], Array]
    to_logits: Callable[[Array], Array]
    log_density: Callable[[Array], Array]


def _logits_to_normal(logits: Array) -> Array:
    """Compute normal quantiles from the log-probability of the nearer tail."""
    return np.copysign(ndtri_exp(-softplus(np.abs(logits))), logits)


def _normal_to_logits(normal: Array) -> Array:
    return log_ndtr(normal) - log_ndtr(-normal)


def _normal_log_pdf(normal: Array) -> Array:
    return -(normal**2 + np.log(2 * np.pi)) / 2


def _uniform_to_logits(uniform: Array) -> Array:
    """Compute logits, with 0 and 1 moved inward so that the result is finite."""
    if ((uniform < 0) | (uniform > 1)).any():
        raise ValueError("With output_distribution='uniform', X must lie in [0, 1].")
    return logit(np.clip(uniform, np.finfo(float).tiny, np.nextafter(1, 0)))


_OUTPUTS = {
    "logistic": OutputDistribution(np.asarray, np.asarray, logistic_log_pdf),
    "normal": OutputDistribution(_logits_to_normal, _normal_to_logits, _normal_log_pdf),
    "uniform": OutputDistribution(expit, _uniform_to_logits, np.zeros_like),
}
