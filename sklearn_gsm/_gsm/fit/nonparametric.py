"""The weights of the default prior, on a grid of multipliers that all components share.

The weights are a nonparametric maximum-likelihood estimate of a mixing distribution
(Laird, 1978). They are found by EM on the histogram of radii, in which an iteration is
two matrix products for all the components.

That estimate has a few isolated atoms, and no mass beyond the data. So three
pseudo-observations are spread over the grid. They keep every weight positive, and
beyond the data they fall as a power of ``z``. At the end of a fit, the weights also
become a mixture of Gaussian kernels, as wide as an information criterion allows.
"""

from collections.abc import Sequence
from math import ceil, floor

import numpy as np
from scipy.special import expit

from ..._stats.logspace import shifted_exp, softplus
from ..._utils.types import Array
from ..priors import Prior
from ..priors.nonparametric import LearnedPrior
from ..quadrature import gaussian_spread, log_gaussian
from ..radial import StackedTable
from .priors import PriorFit, PriorLearner, Radii, bin_width

# The lightest tail is that of a Student with this df. It adds next to nothing to a
# Gaussian's spread, and still gives a far outlier a moderate score.
_MAX_TAIL_INDEX = 12
# In log z**2, the grid reaches this far below the rows' multipliers, and this far above
# them to carry the tail. The margins trade the range of the tails against time.
_LOWER_MARGIN, _UPPER_MARGIN = 6, 30
# With momentum, this many steps do about as much as 10,000 plain ones.
_MAX_STEPS = 200
# The last fit of the weights stops at this gain, in nats over a component's rows, or at
# the second in nats per row.
_FINAL_GAIN, _FINAL_GAIN_PER_ROW = 0.003, 1e-6
# A rule of thumb, in log z**2. Wider kernels could only fit very heavy tails.
_MAX_KERNEL_WIDTH = 3.0
# This is above Akaike's 1, because weights near zero add too little to the count.
_PENALTY_PER_DOF = 1.5


class NonparametricLearner(PriorLearner):
    """Fits weights to radii of at most ``d`` dimensions.

    The grid's step is half the spread of a Gaussian's ``log r2``. A Gaussian that lies
    between two of its nodes then loses at most 0.001 nats.
    """

    needs_radii, has_bounded_weights = True, False

    def __init__(self, specification: Prior, d: int) -> None:
        super().__init__(specification)
        self._step = min(gaussian_spread(d), 1) / 2

    def fit(self, radii: Radii, start: Sequence[Prior], tol: float) -> PriorFit:
        """Fit the weights. The grid can take any scale, so the scatters keep theirs."""
        grid = _Grid(radii, self._step)
        weights = grid.run_em(grid.likelihoods, grid.starting_weights(start), tol)[0]
        priors = [LearnedPrior(grid.log_z2, w) for w in weights + grid.pseudo_weights]
        return PriorFit(priors, np.zeros(len(priors)))

    def gradient(self, radii: Radii, priors: Sequence[Prior]) -> Array:
        """Return the rows that the posterior assigns to each node, less its share."""
        log_z2, weights = _stack(priors)
        likelihoods, counts = _likelihoods(radii, log_z2, is_sharpened=True)
        assigned = weights * ((counts / (weights @ likelihoods.T)) @ likelihoods)
        return assigned - counts.sum(axis=1, keepdims=True) * weights

    def smooth(self, radii: Radii, max_variances: Array) -> PriorFit:
        """Fit the smoother priors that describe new rows, once EM has ended.

        Each prior's ``E[z**2]`` is kept within ``max_variances``. Its scale goes to the
        scatter, so that the row of median radius has ``z = 1``.
        """
        radii = _with_bounded_variance(radii, max_variances)
        medians = radii.median_scales()
        grid = _Grid(radii.shifted(-medians), self._step)
        pairs = zip(*grid.best_kernels(self._step), strict=True)
        return PriorFit([LearnedPrior(grid.log_z2, *pair) for pair in pairs], medians)

    def _table(self, priors: Sequence[Prior], d: int) -> StackedTable:
        log_z2, weights = _stack(priors)
        ends = log_z2[0] - _LOWER_MARGIN, log_z2[-1] - _UPPER_MARGIN + _LOWER_MARGIN
        log_r2 = np.arange(*ends, bin_width(d)) + np.log(d)
        log_largest, terms = shifted_exp(log_gaussian(log_r2[:, None], log_z2, d))
        density = np.dot(weights, terms.T)
        precision = np.dot(weights * np.exp(-log_z2), terms.T) / density
        slopes = -np.exp(log_r2) * precision / 2
        log_density = log_largest + np.log(density)
        return StackedTable(log_density, slopes, log_r2[0], bin_width(d))


class _Grid:
    """An even grid of ``log z**2`` for some radii, and the fit of weights on it.

    Attributes
    ----------
    log_z2 : ndarray of shape (n_nodes,)
        The nodes, which are multiples of the step, so that later grids line up.
    likelihoods : ndarray of shape (n_knots, n_nodes)
        Each radius's density under each multiplier, divided by the largest in its row.
    counts : ndarray of shape (n_components, n_knots)
        The number of rows at each radius.
    pseudo_weights : ndarray of shape (n_components, n_nodes)
        The part of the weights that stands for the pseudo-observations, and is fixed.
    """

    def __init__(self, radii: Radii, step: float) -> None:
        median, (low, high) = radii.median_scales(), radii.extreme_scales()
        low, high = np.minimum(low, median), np.maximum(high, median)
        # A heavier tail gets a longer grid, but z**2 must stay within float64.
        stop = (high + _UPPER_MARGIN + np.minimum(high - median, _UPPER_MARGIN)).max()
        start, stop = low.min() - _LOWER_MARGIN, min(stop, 700)
        self.log_z2 = step * np.arange(floor(start / step), ceil(stop / step))
        self.likelihoods, self.counts = _likelihoods(radii, self.log_z2)
        index = 1 / np.maximum(radii.extreme_value_indices(), 1 / _MAX_TAIL_INDEX)
        pseudo_counts = self._spread(*np.array([low, median, high, index])[..., None])
        self._n_rows = radii.n_rows[:, None]
        self._totals = self._n_rows + pseudo_counts.sum(axis=1, keepdims=True)
        self.pseudo_weights = pseudo_counts / self._totals
        self._floor = np.dot(self.pseudo_weights, self.likelihoods.T)

    def starting_weights(self, priors: Sequence[Prior] = ()) -> Array:
        """Return the earlier priors on this grid, where every weight can still grow."""
        if not (priors and isinstance(priors[0], LearnedPrior)):
            return self.pseudo_weights * self._totals
        log_z2, earlier = _stack(priors)
        moved = [np.interp(self.log_z2, log_z2, row, 0, 0) for row in earlier]
        return self.pseudo_weights + moved

    def run_em(
        self, likelihoods: Array, weights: Array, tol: float
    ) -> tuple[Array, Array]:
        """Fit the weights of any columns of likelihoods; return the densities too.

        Each step starts from beyond the last one, by a momentum that restarts whenever
        the likelihood falls (Biggs and Andrews, 1997). The momentum is multiplicative,
        which keeps the weights positive, and extends a rise of at most tenfold.
        """
        shares, best, n_rises = self._n_rows / self._totals, -np.inf, 0
        last = ahead = weights
        for _ in range(_MAX_STEPS):
            ahead = ahead * (shares / ahead.sum(axis=1, keepdims=True))
            densities = np.dot(ahead, likelihoods.T) + self._floor
            mean = np.vdot(self.counts, np.log(densities)) / self._totals.sum()
            weights = ahead * np.dot(self.counts / densities, likelihoods) + 1e-100
            weights *= shares / weights.sum(axis=1, keepdims=True)
            if 0 <= mean - best < tol:
                break
            n_rises, best = n_rises + 1 if mean > best else 1, mean
            momentum = (n_rises - 1) / (n_rises + 1)
            last, ahead = weights, weights * np.minimum(weights / last, 10) ** momentum
        return weights, densities

    def best_kernels(self, step: float) -> tuple[Array, Array]:
        """Return the weights of the best kernels, and their degrees of freedom.

        The kernels' width is halved for as long as that improves a component's
        criterion: its log-likelihood less a penalty for each degree of freedom. Two of
        those aren't reported, since the weights' sum is fixed and the scatter has
        already counted the scale.
        """
        n, best = len(self.counts), self.starting_weights()
        tol = max(_FINAL_GAIN / self._totals.mean(), _FINAL_GAIN_PER_ROW)
        dofs, criteria = np.zeros(n), np.full(n, -np.inf)
        is_improving = np.ones(n, bool)
        widths = 2 ** np.arange(int(np.log2(_MAX_KERNEL_WIDTH / step)) + 1)
        for width in *widths[::-1], 0:
            kernels = _kernels(len(self.log_z2), round(self.log_z2[0] / step), width)
            columns = np.dot(self.likelihoods, kernels.T) if width else self.likelihoods
            start = np.dot(best + self.pseudo_weights, kernels.T)
            weights, densities = self.run_em(columns, start, tol)
            for k in np.flatnonzero(is_improving):
                counts = self.counts[k]
                dof = _degrees_of_freedom(columns, weights[k], densities[k], counts)
                criterion = counts @ np.log(densities[k]) - _PENALTY_PER_DOF * dof
                is_improving[k] = criterion > criteria[k]
                if is_improving[k]:
                    best[k], dofs[k], criteria[k] = weights[k] @ kernels, dof, criterion
            if not is_improving.any():
                break
        return best + self.pseudo_weights, np.maximum(dofs - 2, 0)

    def _spread(self, low: Array, median: Array, high: Array, index: Array) -> Array:
        """Spread three pseudo-observations over the grid, for each component.

        One lies around the median row's multiplier. One is spread evenly from ``low``
        to ``high``, and one lies around ``high``. For large ``z`` each falls as
        ``z**-index``, as the prior of a Student with that ``df`` does. A floor keeps
        them from underflowing.
        """
        above_median, above_high = self.log_z2 - median, self.log_z2 - high
        logs = [
            above_median - softplus((1 + index / 2) * above_median),
            -softplus(np.maximum(low - self.log_z2, index * above_high) / 2),
            above_high - softplus((1 + index / 2) * above_high),
        ]
        masses = np.exp(np.maximum(logs, -230))
        return (masses / masses.sum(axis=2, keepdims=True)).sum(axis=0)


def _kernels(n_nodes: int, first: int, width: int) -> Array:
    """Return Gaussians of this standard deviation and spacing, in steps of the grid.

    Each is a row that sums to 1. A width of 0 gives each node its own kernel.
    """
    if not width:
        return np.eye(n_nodes)
    nodes = first + np.arange(n_nodes)
    distances = np.subtract.outer(nodes[nodes % width == 0], nodes) / width
    kernels = np.exp(-np.minimum(distances**2 / 2, 230))
    return kernels / kernels.sum(axis=1, keepdims=True)


def _degrees_of_freedom(
    likelihoods: Array, weights: Array, densities: Array, counts: Array
) -> float:
    """Count the directions in which the rows determine one component's log-weights.

    Each counts by its information, over that plus the information of a tenth of a row.
    """
    used = weights * counts.sum() > 0.01
    scores = likelihoods[:, used] * np.outer(np.sqrt(counts) / densities, weights[used])
    informations = np.linalg.eigvalsh(scores.T @ scores).clip(0)
    return float(np.sum(informations / (informations + 0.1)))


def _stack(priors: Sequence[Prior]) -> tuple[Array, Array]:
    """Return the grid that the priors share, and a row of weights for each."""
    return vars(priors[0])["log_z2"], np.array([vars(p)["weights"] for p in priors])


def _likelihoods(
    radii: Radii, log_z2: Array, is_sharpened: bool = False
) -> tuple[Array, Array]:
    """Return the likelihoods and the counts, as ``_Grid`` holds them."""
    parts = radii.sharpened if is_sharpened else radii.histograms
    logs = np.vstack([log_gaussian(t[:, None], log_z2, d) for t, _, d in parts])
    return shifted_exp(logs)[1], np.hstack([part.counts for part in parts])


def _with_bounded_variance(radii: Radii, max_variances: Array) -> Radii:
    """Thin out the largest radii until the mean of ``r2 / d`` is within the bounds.

    A row that is extreme only along a thin axis, as a typing error is, has a huge
    radius. A multiplier of that size would make samples huge in every column. Under a
    bound on the mean, the likeliest distribution divides each count by
    ``1 + r2 / (d * c)``, for some ``c`` (Owen, 1988).
    """
    x = np.concatenate([t - np.log(d) for t, _, d in radii.histograms])
    counts = np.hstack([part.counts for part in radii.histograms])
    if (counts @ np.exp(x) <= max_variances * radii.n_rows).all():
        return radii
    log_c = np.r_[np.arange(radii.median_scales().min(), x.max() + 5, 0.25), np.inf]
    means = (counts * np.exp(x)) @ expit(log_c - x[:, None]) / radii.n_rows[:, None]
    chosen = log_c[(means[:, 1:] <= max_variances[:, None]).sum(axis=1)]
    return radii.reweighted(lambda x: expit(chosen[:, None] - x))
