"""The estimator ``ImageDensity``.

Its ``fit`` finds the step between pixel values, and fits one density to each subband.
``chain_rule`` explains how these multiply to a density of whole images. A sample of
tiles then gives the histogram of the values, and calibrates the anomaly maps.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._gsm.density import GSMDensity
from .._images.base import NamedImages, SubbandEstimator, named_images
from .._io.images import Description
from .._utils.estimators import is_conditional, seeded_clone, unfitted_on_error
from .._utils.types import Array, ImageLike, Images, RandomStateLike, Shape
from .._utils.validation import (
    choose,
    draw_seed,
    sampling_random_state,
    weights_or_ones,
)
from .._wavelets.context import CONTEXTS, CausalRows, Context, RowLayout, Subband
from .anomalies import fit_scorers
from .base import ImageLikelihood, check_n_channels, in_image_order, read_in_model_order
from .chain_rule import (
    ChainRuleDensity,
    RowSampler,
    SubbandDensity,
    broad_cauchy,
    fit_subband,
)
from .grid import sample_values
from .pixels import PixelProbabilities, has_cdf, with_unit_bins
from .sampling import check_sample_size, draw_images
from .tiles import Histogram, by_channel, choose_centers, count_tiles, read_tiles


class ImageDensity(ImageLikelihood, SubbandEstimator):
    """A normalized density of whole images, for code lengths, samples and defects.

    An orthonormal wavelet transform has unit Jacobian, so an image's density is the
    product of each coefficient's density given those before it, from coarse to fine.
    The approximation, every border pixel and every channel but alpha count, at any
    size. Scores therefore compare fairly between wavelets, contexts and estimators.

    With ``n_levels=0``, each pixel of a quantized image gets its exact probability,
    which is the mass of its bin. With wavelets, such images first get uniform noise of
    one step (uniform dequantization). The score then bounds the lossless code length
    from above, in expectation.

    The quantized latents of an autoencoder are images too, of shape
    ``(height, width, n_channels)``. Use ``n_levels=0`` for them.

    Parameters
    ----------
    wavelet : str, default="haar"
        The name of an orthonormal wavelet of PyWavelets.
    n_levels : int, default=2
        The number of levels. With 0, pixels are modelled given earlier pixels, which
        is quicker and usually takes fewer bits.
    estimator : estimator, default=None
        The density that is cloned for each subband. None means
        ``GSMDensity("student", n_components=16, conditional=True)``, whose parameters
        can be set by keys such as ``estimator__prior``. Only a conditional density is
        given the context; any other sees the coefficient alone. A subband with few
        training rows uses less context and fewer components.
    bin_width : "auto", float or None, default="auto"
        The step between pixel values, or None for continuous images. ``"auto"`` finds
        the coarsest evenly spaced grid that holds all training values of a channel, so
        shifting or rescaling all images alike doesn't change their code lengths. If
        there is no such grid, the images count as continuous.
    n_jobs : int, default=None
        The number of images or subbands that are processed at once. Results don't
        depend on it.
    context : {"small", "medium", "large"} or Context, default="medium"
        The earlier values on which a coefficient is conditioned.
    max_samples : int or None, default=300_000
        The largest number of training rows for each subband of the finest level. It
        halves with each coarser level, and is divided equally among the images. Scoring
        uses every coefficient.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise, the choice of training rows, and an ``estimator`` that has no
        seed of its own.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    bin_width_ : float, ndarray of shape (n_channels,) or None
        The step between pixel values. It is an array if the channels' steps differ.
    is_exact_ : bool
        Whether code lengths are exact. That takes ``n_levels=0``, quantized images, and
        an ``estimator`` that has ``predict_distribution`` or ``cdf``.
    estimators_ : dict
        The fitted clones by ``(level, orientation, channel)``, in units of the step.
        The approximation is ``(n_levels, 0, channel)``. Its first coefficient, which
        has a broad Cauchy distribution, is ``(n_levels, 1, channel)``. Of RGB, channel
        0 is green, which grey images share, and channel 1 is red.

    See Also
    --------
    Context : The numbers of earlier values of each kind.
    GSMCascade : A density of whole images whose multipliers are linked on a tree.
    SubbandModel : Joint densities of overlapping neighbourhoods in each subband.

    References
    ----------
    L. Theis, R. Hosseini and M. Bethge, "Mixtures of conditional Gaussian scale
    mixtures applied to multiscale image representations", PLoS ONE 7(7), 2012.

    L. Theis, A. van den Oord and M. Bethge, "A note on the evaluation of generative
    models", ICLR, 2016.

    W. R. Morningstar et al., "Density of states estimation for out-of-distribution
    detection", AISTATS, 2021.

    Examples
    --------
    >>> from sklearn_gsm import ImageDensity, datasets
    >>> camera = datasets.load_sample_photos()[0]
    >>> model = ImageDensity(max_samples=5000, random_state=0).fit([camera[:256]])
    >>> model.bits_per_pixel([camera[256:]]).round()
    array([5.])
    """

    def __init__(
        self,
        wavelet: str = "haar",
        n_levels: int = 2,
        estimator: BaseEstimator | None = None,
        bin_width: float | str | None = "auto",
        n_jobs: int | None = None,
        *,
        context: str | Context = "medium",
        max_samples: int | None = 300_000,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.wavelet = wavelet
        self.n_levels = n_levels
        self.estimator = estimator
        self.bin_width = bin_width
        self.n_jobs = n_jobs
        self.context = context
        self.max_samples = max_samples
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    def fit(
        self, X: Images, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a density to each subband of the images.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, of any sizes. They may mix grey and RGB, or
            all have the same number of other channels.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each image, which every one of its rows gets.

        Returns
        -------
        ImageDensity
            The fitted estimator.
        """
        images, weights = named_images(X, sample_weight)
        estimator = self._check_estimator(weights, of_input=True)
        context = self.context
        if not isinstance(context, Context):
            context = choose(CONTEXTS, context, "context")
        headers, seed = self._check_fit(images), draw_seed(self.random_state)
        n_channels, values = max(header.n_channels for header in headers), []
        if self._infers_grid:
            values = by_channel(self._map(_sample_channels, images, "image"))
        self._set_grids(values, n_channels, seed)

        is_quantized = self._dequantizer.is_quantized
        self.is_exact_ = is_quantized and not self.n_levels and has_cdf(estimator)
        self._dequantizer = self._dequantizer._replace(is_exact=self.is_exact_)
        estimator = with_unit_bins(estimator) if self.is_exact_ else estimator
        rng = np.random.default_rng(seed)
        tiles, tile_weights = self._draw_tiles(images, weights, headers, rng)
        layout = RowLayout(self.wavelet, self.n_levels)
        if is_conditional(estimator):
            centers = choose_centers(tiles) if self.is_exact_ else None
            layout = layout._replace(context=context, centers=centers)
        density = self._fit_chain_rule(estimator, layout, images, weights, tiles)

        is_full = np.array([len(tile) == n_channels for tile in tiles])
        means = [tile.mean(axis=(1, 2)) for tile in tiles if len(tile) == n_channels]
        self._brightness = np.array(means), tile_weights[is_full]
        self._histograms = [Histogram.of(x, is_quantized) for x in by_channel(tiles)]
        self._pixels = PixelProbabilities(density, self._histograms)
        self._log_density = self._pixels if self.is_exact_ else density
        self._anomaly_scorers = fit_scorers(
            self._log_density, tiles, tile_weights, is_quantized, rng
        )
        return self

    def anomaly_maps(self, X: Images) -> list[Array]:
        """Measure how unlike the training images each pixel's surroundings are.

        A region stands out if its likelihood or its contrast is atypical, whether it is
        rougher, smoother or of another pattern. The surroundings reach about 16 pixels,
        so reduce the images to find coarser defects. Brightness alone hardly counts.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, of any sizes.

        Returns
        -------
        list of ndarray of shape (height, width)
            Minus the decimal logarithm of the fraction of training pixels that are more
            unusual. So about 10% of those exceed 1, and 1% exceed 2. Values above 2.5
            are extrapolated.
        """
        return self._map_images(self._anomaly_map, X)

    def sample(
        self,
        n_samples: int = 1,
        size: Shape = (256, 256),
        random_state: RandomStateLike = None,
    ) -> Array:
        """Draw images, each coefficient or pixel given the earlier ones.

        Parameters
        ----------
        n_samples : int, default=1
            The number of images.
        size : tuple of int, default=(256, 256)
            The height and width of each image.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw. None uses the estimator's ``random_state``.

        Returns
        -------
        ndarray of shape (n_samples, height, width[, n_channels])
            Floats in the units of the training images, within their range, and rounded
            to their step if they have one.
        """
        check_is_fitted(self)
        check_sample_size(n_samples, size, len(self._histograms))
        rng = sampling_random_state(self, random_state)
        means, weights = self._brightness
        means = means[rng.choice(len(means), n_samples, p=weights / weights.sum())].T
        model = self._sampler, self._histograms
        channels = draw_images(*model, means, size, self.is_exact_, rng)
        if self._dequantizer.is_quantized:
            pairs = zip(self._dequantizer.grids, channels, strict=True)
            channels = [grid.origin + grid.step * x.round() for grid, x in pairs]
        return in_image_order(channels)

    def predict_pixels(
        self, image: Array, values: ArrayLike
    ) -> Iterator[tuple[tuple[Array, ...], Array]]:
        """Go through an image in groups of pixels, and predict each from those before.

        This is what an entropy coder needs. A group's pixels are read from ``image``
        only when the next group is asked for. So a decoder can pass a blank array, and
        fill in each group as it decodes it. The model must have ``is_exact_``.

        Parameters
        ----------
        image : ndarray of shape (height, width[, n_channels])
            The pixels, with no alpha channel. They aren't changed.
        values : array-like of shape (n_values[, n_channels])
            The values whose probabilities are wanted, such as ``range(256)``. Those
            between the steps of the training images have probability 0.

        Returns
        -------
        iterator of (index, probabilities)
            ``image[index]`` is a group of ``n_pixels`` values of one channel, and
            ``probabilities`` has the shape (n_pixels, n_values). Its rows sum to 1,
            less the probability of all other values.
        """
        check_is_fitted(self)
        if not self.is_exact_:
            raise ValueError(
                "Pixels have exact probabilities only with n_levels=0, quantized "
                "images and an estimator that has predict_distribution or cdf."
            )
        if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
            raise ValueError(
                "image must be one array, of shape (height, width[, n_channels])."
            )
        n_channels, values = np.atleast_3d(image).shape[2], np.asarray(values)
        check_n_channels(n_channels, len(self._histograms), "image")
        has_right_shape = values.ndim and values.shape[1:] in [(), (n_channels,)]
        if not (has_right_shape and values.size):
            raise ValueError(
                f"values must have the shape (n_values,) or (n_values, {n_channels}); "
                f"got {values.shape}."
            )
        values = np.broadcast_to(values.T, (n_channels, len(values))).T
        return self._pixels.predict(image, values, self._dequantizer, self._infers_grid)

    def _default_estimator(self) -> GSMDensity:
        return GSMDensity("student", n_components=16, conditional=True)

    def _draw_tiles(
        self,
        images: NamedImages,
        weights: Array | None,
        headers: list[Description],
        rng: np.random.Generator,
    ) -> tuple[list[Array], Array]:
        """Return a sample of tiles of the images, and each tile's weight."""
        counts = count_tiles(headers, self.max_samples, rng)
        tasks = [(self._dequantizer, *images[i], n) for i, n in enumerate(counts) if n]
        tiles = list(chain(*self._map(read_tiles, tasks, "image")))
        return tiles, weights_or_ones(weights, len(images)).repeat(counts)

    def _fit_chain_rule(
        self,
        estimator: BaseEstimator,
        layout: RowLayout,
        images: NamedImages,
        weights: Array | None,
        tiles: list[Array],
    ) -> ChainRuleDensity:
        """Fit and return the density that scores, and store the one that samples."""
        # An image has only one first coefficient, so any of the tiles' stand in for it.
        transforms = (CausalRows(tile, layout) for tile in tiles)
        coarsest = [[x[-1] for x in each.approximations] for each in transforms]
        first = [broad_cauchy(np.concatenate(x, None)) for x in by_channel(coarsest)]
        bands = layout.subbands(len(first))
        factors = self._fit_subbands(estimator, layout, bands, images, weights)
        self.estimators_ = {band: fit.estimator for band, fit in factors.items()}
        for c, cauchy in enumerate(first):
            self.estimators_[Subband(self.n_levels, 1, c)] = cauchy
        self._sampler = density = ChainRuleDensity(layout, factors, first)
        if self.n_levels and layout.context:
            # Without the mean of its image, a sample's brightness would wander.
            layout, bands = layout._replace(for_sampling=True), bands[: len(first)]
            wide = self._fit_subbands(estimator, layout, bands, images, weights)
            self._sampler = ChainRuleDensity(layout, factors | wide, first)
        return density

    def _fit_subbands(
        self,
        estimator: BaseEstimator,
        layout: RowLayout,
        bands: list[Subband],
        images: NamedImages,
        weights: Array | None,
    ) -> dict[Subband, SubbandDensity]:
        """Fit a clone of ``estimator`` to each of these subbands."""
        rows = RowSampler(self._dequantizer, layout, bands)
        samples = self._sample_rows(rows.draw, rows.n_bytes, images, weights)
        if len(samples) < len(bands):
            message = self._too_small(len(self._dequantizer.grids))
            raise ValueError(f"{message} If there is such an image, raise max_samples.")
        bands = bands[::-1]  # Starting with the largest keeps parallel workers busy.
        seed, are_differences = self._dequantizer.seed, layout.centers is None
        tasks = [
            (seeded_clone(estimator, seed), samples[b], are_differences) for b in bands
        ]
        fits = self._map(fit_subband, tasks, "subband", "processes")
        return dict(zip(bands, fits, strict=True))

    def _anomaly_map(self, image: ImageLike, name: str) -> Array:
        channels = self._dequantizer.read(image, name)
        return self._anomaly_scorers[len(channels)](channels)


def _sample_channels(image: ImageLike, name: str) -> list[Array]:
    """Return the ``sample_values`` of each channel of a training image."""
    return list(map(sample_values, read_in_model_order(image, name, is_training=True)))
