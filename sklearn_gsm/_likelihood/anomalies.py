"""Maps of how unlike the training images each pixel's surroundings are.

A low likelihood finds only some defects. A blurred or flat patch is easier to predict
than any sound texture, and so is more likely. What marks a defect is that its
likelihood is atypical, in either direction (Nalisnick et al., 2019).

So each pixel gets a few local statistics: the mean log-density, and the contrast and
direction that should go with it. A small mixture is fitted to those of the training
images, as in the density of states of Morningstar et al. (2021). A pixel's score is the
local mean of the negative log-density under that mixture. It is reported as a tail
probability among the scores of the training pixels.
"""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
from scipy.ndimage import gaussian_filter

from .._gsm.density import GSMDensity
from .._gsm.priors.families import StudentPrior
from .._utils.types import Array
from .tiles import ALIGNMENT

# The next three lines were chosen on defects in textures and crops of photographs. The
# scales are standard deviations of Gaussian filters, in pixels. The first two bound two
# bands of frequencies, and the third is the window of the statistics.
_BAND_SCALES, _STATISTICS_SCALE = (0.7, 2.0), 1.25
# A narrow window of scores finds scratches. A wide one finds faint patches, and needs
# more weight because its mean varies less.
_SCORE_WINDOWS = (1.5, 1 / 6), (8.0, 5 / 6)
# A few components cover a texture's parts, such as bricks and mortar. With Student
# tails, a gross defect doesn't drown the scores around it.
_N_COMPONENTS, _PRIOR = 4, StudentPrior(30)
# Mirroring distorts the statistics this near an edge, so scores there come from within.
_EDGE = 3
# So small a mixture needs few rows, and a loose fit.
_N_ROWS, _TOL = 4096, 1e-2
# The statistics have no units. Differences below this one mean nothing, so noise of
# this size keeps the mixture from collapsing onto flat regions.
_RESOLUTION = 0.05
# Energies are floored at about that of rounding, and at this fraction of the variance.
_ROUNDING_ENERGY, _RELATIVE_ENERGY = 0.05, 1e-6
# A value this many training ranges from its image's median is a gross defect already.
# It is clipped there, or it would spoil the contexts of distant pixels too.
_MAX_RANGES = 2
# Scores are tabulated at these values of -log10(tail probability). Neighbouring pixels
# score alike, so the tiles say little about rarer ones.
_DECADES = np.linspace(0, 2.5, 26)
# Images with more channels than this are calibrated on fewer tiles, in the same time.
_CHANNELS_OF_ALL_TILES = 3


class AnomalyScorer:
    """The distribution of the local statistics, and the quantiles of its scores."""

    def __init__(
        self,
        log_density: Callable[[Array], Array],
        tiles: Sequence[Array],
        weights: Array,
        is_quantized: bool,
        rng: np.random.Generator,
    ) -> None:
        """Calibrate on weighted tiles, which all have the same channels."""
        variance = np.mean([tile.var(axis=(1, 2)).mean() for tile in tiles])
        span = max(map(np.max, tiles)) - min(map(np.min, tiles))
        self.log_density, self.max_deviation = log_density, _MAX_RANGES * span or np.inf
        floor = _RELATIVE_ENERGY * variance + _ROUNDING_ENERGY * is_quantized
        self.floor = floor or 1.0  # Flat, continuous images have no scale.
        maps = [local_statistics(log_density, tile, self.floor) for tile in tiles]
        pixel_weights = np.repeat(weights, [tile[0].size for tile in tiles])
        pixel_weights = pixel_weights / pixel_weights.sum()

        rows = np.concatenate([each.reshape(-1, each.shape[-1]) for each in maps])
        rows = rng.choice(rows, _N_ROWS, p=pixel_weights)
        self.mixture = GSMDensity(_PRIOR, _N_COMPONENTS, tol=_TOL, random_state=0)
        self.mixture.fit(rng.normal(rows, _RESOLUTION))

        scores = np.concatenate([self._scores(each) for each in maps], axis=None)
        order = np.argsort(scores)
        below = np.cumsum(pixel_weights[order])
        self.quantiles = np.interp(1 - 10**-_DECADES, below, scores[order])
        # The added ramp separates tied quantiles, such as those of flat images.
        self.quantiles += _RESOLUTION * _DECADES

    def __call__(self, channels: Array) -> Array:
        """Return ``-log10`` of the fraction of training pixels that score higher.

        Beyond the table, the tail is taken to be exponential, at its mean rate so far.
        """
        # This median is one of the values, so whole numbers stay whole.
        median = np.quantile(channels, 0.5, (1, 2), method="lower", keepdims=True)
        limits = median - self.max_deviation, median + self.max_deviation
        channels = np.clip(channels, *limits)
        statistics = local_statistics(self.log_density, channels, self.floor)
        scores, last = self._scores(statistics), self.quantiles[-1]
        middle = len(_DECADES) // 2
        rate = (_DECADES[-1] - _DECADES[middle]) / (last - self.quantiles[middle])
        beyond = rate * np.maximum(scores - last, 0)
        return np.interp(scores, self.quantiles, _DECADES) + beyond

    def _scores(self, statistics: Array) -> Array:
        """Return local means of the statistics' negative log-density."""
        rows = statistics.reshape(-1, statistics.shape[-1])
        surprise = -self.mixture.score_samples(rows).reshape(statistics.shape[:2])
        inner = surprise[_EDGE:-_EDGE, _EDGE:-_EDGE]
        if inner.size:
            surprise = np.pad(inner, _EDGE, "symmetric")
        means = [w * gaussian_filter(surprise, scale) for scale, w in _SCORE_WINDOWS]
        return np.sum(means, axis=0)


def fit_scorers(
    log_density: Callable[[Array], Array],
    tiles: Sequence[Array],
    weights: Array,
    is_quantized: bool,
    rng: np.random.Generator,
) -> dict[int, AnomalyScorer]:
    """Return a scorer for each number of channels that the model takes.

    A model of colour also takes grey images, which it treats as it does green.
    """
    n_channels, scorers = max(map(len, tiles)), {}
    for n in [1, 3] if n_channels == 3 else [n_channels]:
        kept = [i for i, tile in enumerate(tiles) if len(tile) >= n]
        kept = kept[:: ceil(n / _CHANNELS_OF_ALL_TILES)]
        parts = [tiles[i][:n] for i in kept]
        scorers[n] = AnomalyScorer(log_density, parts, weights[kept], is_quantized, rng)
    return scorers


def local_statistics(
    log_density: Callable[[Array], Array], channels: Array, floor: float
) -> Array:
    """Describe each pixel's surroundings, with shape (height, width, 6).

    The statistics are the mean log-density, the log of the energy in two bands, and the
    mean log of the squared gradient. One sharp line raises an energy but hardly that
    mean, so together they tell a scratch from a rough region. The last two give the
    direction of the gradients, from the structure tensor.

    The image is first mirrored at its edges, where pixels would lack their context.
    """
    margins = [(0, 0), (ALIGNMENT, ALIGNMENT), (ALIGNMENT, ALIGNMENT)]
    padded = np.pad(channels, margins, "reflect")
    inner = np.s_[ALIGNMENT:-ALIGNMENT, ALIGNMENT:-ALIGNMENT]

    def local_mean(values: Array) -> Array:
        return gaussian_filter(values[inner], _STATISTICS_SCALE)

    statistics, finer = [local_mean(log_density(padded)) / len(channels)], padded
    for scale in _BAND_SCALES:
        coarser = gaussian_filter(padded, (0, scale, scale))
        energy = np.mean((finer - coarser) ** 2, axis=0)
        statistics.append(np.log(local_mean(energy) + floor))
        finer = coarser
    steps = [padded - np.roll(padded, 1, axis) for axis in (1, 2)]
    squares = np.mean(np.square(steps), axis=(0, 1))
    statistics.append(local_mean(np.log(squares / 2 + floor)))
    down, right = np.gradient(padded, axis=(1, 2))
    products = down * down, right * right, down * right
    yy, xx, xy = (local_mean(product.mean(axis=0)) for product in products)
    statistics += [part / (yy + xx + 2 * floor) for part in (yy - xx, 2 * xy)]
    return np.stack(statistics, axis=-1)
