"""Two steps of a fit in which column 0 was rounded to bins, as for an entropy coder.

The Student is fitted to the masses of the bins. Any other prior is fitted to values
that are drawn within their bins from that Student, which is a step of stochastic EM.

A GSM is symmetric, and has many parameters to overfit. Where the context says little, a
plain histogram of column 0 can therefore predict better. The model is a mixture of the
two, in the proportions that suit held-out rows best, so it is as good as either.
"""

from dataclasses import replace
from math import ceil

import numpy as np
from scipy.special import expit, ndtr, softmax

from ...._stats.robust import distinct_values
from ...._utils.types import Array
from ...conditioning.distribution import ConditionalDistribution
from ...model.conditional import (
    ConditionalModel,
    SmoothHistogram,
    log_convolved_density,
)
from ...model.mixture import Mixture
from ..rows import SAMPLE_ROWS, TrainingRows

# These weights are equally likely beforehand. The greatest leaves the GSM enough to
# give every value a probability.
_HISTOGRAM_WEIGHTS = expit(np.linspace(-5, 5, 21))
# A histogram of less weight would save too little to pay for the time that it takes.
_LEAST_WEIGHT = 0.05
# A Gaussian of this many bins has all but 1e-6 of its mass in one bin.
_LEAST_SCALE = 0.1
_N_EM_STEPS = 5  # Each class has most of its own Gaussian, so EM settles quickly.


def weigh_histogram(
    model: ConditionalModel,
    training: TrainingRows,
    held_out: TrainingRows,
    width: float,
) -> SmoothHistogram | None:
    """Return column 0's histogram with the posterior mean of its weight, or None."""
    X = held_out.X.astype(np.float64)
    if not len(X):
        return None
    column = replace(training, X=training.X[:, :1], incomplete=None).without_skipped()
    values, counts = distinct_values(column.X[:, 0].astype(np.float64), column.weights)
    histogram = _smooth_histogram(values, counts, width)
    alone = ConditionalDistribution([histogram.terms(len(X))])
    log_ratios = log_convolved_density(alone, X[:, 0], width) - model.log_score(X)
    weights = _HISTOGRAM_WEIGHTS[:, None]
    gains = np.log1p(weights * np.expm1(np.minimum(log_ratios, 100))) @ held_out.weights
    weight = float(softmax(gains) @ _HISTOGRAM_WEIGHTS)
    return replace(histogram, weight=weight) if weight > _LEAST_WEIGHT else None


def _smooth_histogram(values: Array, counts: Array, width: float) -> SmoothHistogram:
    """Group sorted values into at most ``2 * n**(1/3)`` classes, by Rice's rule.

    The classes have equal sums of the counts' square roots, so that rare values are
    resolved too. A Gaussian is twice as wide as its class, which joins the classes
    smoothly, and leaves a class of one value within its bin. A few steps of EM then
    make up for the mass that the Gaussians spill into other classes.
    """
    roots = np.sqrt(counts)
    middles = (np.cumsum(roots) - roots / 2) / roots.sum()
    classes = np.floor(middles * ceil(2 * np.cbrt(counts.sum())))
    _, first, labels = np.unique(classes, return_index=True, return_inverse=True)
    totals = np.bincount(labels, counts)
    means = np.bincount(labels, counts * values) / totals
    variances = np.bincount(labels, counts * (values - means[labels]) ** 2) / totals
    scales = np.maximum(2 * np.sqrt(variances), _LEAST_SCALE * width)

    edges = values[first] - width / 2, np.maximum.reduceat(values, first) + width / 2
    below, above = (ndtr((edge[:, None] - means) / scales) for edge in edges)
    masses = above - below + np.finfo(float).eps * np.eye(len(means))
    shares = totals / totals.sum()
    for _ in range(_N_EM_STEPS):
        shares = shares * ((totals / (masses @ shares)) @ masses) / totals.sum()
    return SmoothHistogram(means, scales, shares)


def unrounded(
    rows: TrainingRows, students: Mixture, width: float, rng: np.random.Generator
) -> TrainingRows:
    """Draw each row's column 0 from its conditional distribution within its bin.

    A row that stands for many gets many draws, and few rows are all drawn repeatedly.
    """
    kept = rows.without_skipped()
    n_draws = max(len(kept.X), SAMPLE_ROWS)
    copies = np.ceil(kept.weights * (n_draws / kept.total_weight) - 1e-9).astype(int)
    X = np.repeat(kept.X.astype(np.float64), copies, axis=0)
    law = ConditionalModel(rows.coordinates, students, None).distribution(
        X, rows.n_jobs
    )
    edges = X[:, 0] + np.array([[-width / 2], [width / 2]])
    X[:, 0] = np.clip(law.ppf(rng.uniform(*np.sort(law.cdf(edges), axis=0))), *edges)
    weights = np.repeat(kept.weights / np.maximum(copies, 1), copies)
    return TrainingRows(X, weights, rows.n_jobs, whitening=rows.whitening)
