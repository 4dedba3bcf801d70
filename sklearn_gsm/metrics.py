"""Measures of how well a density fits a histogram, or predicts a target.

The first kind needs the model's mass in each bin. Not every model has a CDF, so the
density is integrated by composite Gauss-Legendre quadrature, on cells that become
smaller toward the points where the density may have a narrow peak.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats.distributions import rv_frozen
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest

from ._utils.estimators import with_feature_names
from ._utils.types import Array
from ._utils.validation import check_count, check_unmasked, check_weights

__all__ = ["bin_masses", "histogram_divergence", "log_likelihood_scorer"]

# Anything with score_samples or logpdf will do; these are the usual kinds.
_Density: TypeAlias = BaseEstimator | rv_frozen


def log_likelihood_scorer(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Score a regressor's whole predictive distribution, by its mean log-density.

    Pass it as ``scoring`` to a search or to cross-validation. Unlike R², it rewards
    intervals of the right width and shape. With metadata routing, it asks for
    ``sample_weight``.

    Parameters
    ----------
    estimator : estimator
        A fitted regressor with ``predict_distribution``, or a Pipeline or a search that
        ends in one.
    X : array-like of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,)
        The true values of the target.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in the mean.

    Returns
    -------
    float
        The mean log-density of ``y``, in nats. Higher is better.

    See Also
    --------
    sklearn_gsm.GSMRegressor : A regressor that predicts a distribution.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_gsm import GSMRegressor
    >>> from sklearn_gsm.metrics import log_likelihood_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GSMRegressor(random_state=0)
    >>> scores = cross_val_score(model, X, y, scoring=log_likelihood_scorer, cv=3)
    >>> print(scores.mean().round(1))
    -5.4
    """
    while not hasattr(estimator, "predict_distribution"):
        if isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise TypeError(
                "log_likelihood_scorer needs an estimator with predict_distribution, "
                f"such as GSMRegressor; got {type(estimator).__name__}."
            )
    check_unmasked(y, "y")
    target = column_or_1d(check_array(y, ensure_2d=False, input_name="y"))
    check_consistent_length(X, target)
    log_density = estimator.predict_distribution(X).logpdf(target)
    weights = check_weights(sample_weight, len(target))
    return float(np.average(log_density, weights=weights))


def _request_weights() -> MetadataRequest:
    """Tell scikit-learn's metadata routing that the scorer takes ``sample_weight``."""
    request = MetadataRequest(owner="log_likelihood_scorer")
    request.score.add_request(param="sample_weight", alias=True)
    return request


vars(log_likelihood_scorer)["get_metadata_routing"] = _request_weights


def histogram_divergence(X: ArrayLike, model: _Density, bins: int = 256) -> float:
    """Compute ΔH/H, the measure of fit of Wainwright and Simoncelli (1999).

    Let ``p`` be the proportion of the data in a bin, and ``q`` the model's mass in it.
    Then ΔH/H is the relative entropy divided by the entropy of the histogram::

        sum(p log(p / q)) / -sum(p log p)

    It is the fraction by which the code grows if the bins are coded with the model in
    place of the histogram. Figures 1 to 3 of the paper report it for 256 bins. The
    model's masses aren't renormalized to the range of the data.

    Sampling noise alone gives about ``n_occupied_bins / (2 n_samples H)``. Rounded
    data need bins wider than their step, or the empty bins between values count as
    misfit.

    Parameters
    ----------
    X : array-like of shape (n_samples,), (n_samples, 1) or (n_samples, 2)
        The data.
    model : estimator or SciPy distribution
        A density of the same columns: a fitted estimator with ``score_samples``, or a
        frozen distribution with ``logpdf``.
    bins : int, default=256
        The number of equal bins between each column's smallest and largest value.

    Returns
    -------
    float
        ΔH/H, which is zero for a perfect fit.

    See Also
    --------
    bin_masses : Computes the masses ``q``.
    sklearn_gsm.fit_histogram : Fits a GSM by minimizing this measure.
    sklearn_gsm.display.HistogramDisplay : Plots the histogram and the model.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from scipy import stats
    >>> from sklearn_gsm.metrics import histogram_divergence
    >>> x = stats.laplace.rvs(size=100_000, random_state=0)
    >>> round(histogram_divergence(x, stats.laplace()), 3)
    0.0
    >>> round(histogram_divergence(x, stats.norm(scale=x.std())), 2)
    0.02
    """
    check_count(bins, "bins", 2)
    check_unmasked(X, "X")
    data = check_array(X, ensure_2d=False, dtype=np.float64, input_name="X")
    data = data.reshape(len(data), -1)
    d = data.shape[1]
    if d > 2:
        raise ValueError(f"X must have 1 or 2 columns; it has {d}. Try X[:, :1].")
    # Among SciPy's distributions, only the multivariate ones state their dimension.
    scipy_dim = getattr(model, "dim", 1 if hasattr(model, "logpdf") else d)
    n_fitted = getattr(model, "n_features_in_", scipy_dim)
    if n_fitted != d:
        raise ValueError(
            f"X has {d} column(s), but the model was fitted to {n_fitted}. "
            "Fit a model to these columns alone."
        )
    if isinstance(model, Pipeline) and len(model) > 1:
        raise ValueError(
            "A Pipeline scores its transformed rows, so it isn't a density of X. "
            "Pass its last step, together with the transformed rows."
        )
    if not np.ptp(data, axis=0).all():
        raise ValueError("X has a constant column, whose histogram has no entropy.")

    counts, edges = np.histogramdd(data, bins)
    p = counts[counts > 0] / len(data)
    log_q = _log_bin_masses(model, edges, np.median(data, axis=0))[counts > 0]
    relative_entropy = p @ (np.log(p) - log_q)
    entropy = -(p @ np.log(p))
    return float(relative_entropy / entropy)


def bin_masses(model: _Density, edges: Sequence[Array]) -> Array:
    """Compute a density's probability mass in each bin of a histogram.

    Parameters
    ----------
    model : estimator or SciPy distribution
        A fitted estimator with ``score_samples``, or a frozen distribution with
        ``logpdf``.
    edges : sequence of ndarray of shape (n_bins + 1,)
        Evenly spaced bin edges, one array for each of the model's columns.

    Returns
    -------
    ndarray of shape (n_bins,) or (n_bins_0, n_bins_1)
        The integral of the density over each bin, with one axis for each column.

    See Also
    --------
    histogram_divergence : Compares these masses with a histogram of data.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from sklearn_gsm.metrics import bin_masses
    >>> bin_masses(stats.norm(), [np.linspace(-2, 2, 5)]).round(3)
    array([0.136, 0.341, 0.341, 0.136])
    """
    check_unmasked(edges, "edges")
    return np.exp(_log_bin_masses(model, edges, np.zeros(len(edges))))


def _log_bin_masses(model: _Density, edges: Sequence[Array], center: Array) -> Array:
    """Integrate a density over every bin, in logarithms so that tails don't underflow.

    The rule is the product of one ``_quadrature_rule`` for each column. It is refined
    wherever the density may have a spike or an infinite peak: at ``center``, which has
    shape (n_columns,), at zero, and at the model's location and spike if it has them.
    A cell has 16 nodes in one dimension, but only 3 per axis in two, where the number
    of evaluations is squared.
    """
    fitted = [getattr(model, name, None) for name in ("location_", "spike_location_")]
    fitted_peaks = [point for point in fitted if point is not None]
    peaks = np.array([center, np.zeros_like(center), *fitted_peaks])
    order = 16 if len(edges) == 1 else 3
    steps = getattr(model, "steps_", np.zeros(len(edges)))
    rules = map(partial(_quadrature_rule, order=order), edges, peaks.T, steps)
    nodes, log_weights, first_nodes = zip(*rules, strict=True)
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    logpdf = model.score_samples if hasattr(model, "score_samples") else model.logpdf
    log_density = logpdf(with_feature_names(model, grid.reshape(-1, len(edges))))
    log_terms = log_density.reshape(grid.shape[:-1]) + reduce(np.add.outer, log_weights)
    for axis, starts in enumerate(first_nodes):
        log_terms = np.logaddexp.reduceat(log_terms, starts, axis=axis)
    return log_terms


def _quadrature_rule(
    edges: Array, peaks: Array, step: float, order: int
) -> tuple[Array, ...]:
    """Return the nodes along one axis, their log-weights, and where each bin starts.

    The bins are divided evenly into at least 256 cells in all, so that wide bins still
    resolve a narrow density. Further cuts approach each peak from both sides, at
    distances that shrink by a factor of 3, from 3 bins to about 1e-13 of a bin. Each
    cell then gets a Gauss-Legendre rule with ``order`` nodes. The third result has
    the index of the first node in each bin.

    If the column has a ``step``, a score is already the mean density within half a step
    of the node. The nodes keep that far from the edges, so that no mass crosses them.
    """
    cells_per_bin = 1 + 255 // (len(edges) - 1)
    even_cuts = np.linspace(edges[:-1], edges[1:], cells_per_bin, endpoint=False)
    distances = (edges[1] - edges[0]) * 3.0 ** -np.arange(-1, 28)
    peak_cuts = np.add.outer(peaks, np.r_[-distances, 0, distances])
    cuts = np.union1d(np.append(even_cuts, edges), peak_cuts.clip(edges[0], edges[-1]))
    unit_nodes, unit_weights = np.polynomial.legendre.leggauss(order)
    half_widths = np.diff(cuts)[:, None] / 2
    nodes = cuts[:-1, None] + half_widths * (1 + unit_nodes)
    bins = np.searchsorted(edges, cuts[:-1, None], "right")
    margin = min(step, edges[1] - edges[0]) / 2
    nodes = nodes.clip(np.take(edges, bins - 1) + margin, np.take(edges, bins) - margin)
    log_weights = np.log(half_widths * unit_weights)
    return nodes.ravel(), log_weights.ravel(), order * np.searchsorted(cuts, edges[:-1])
