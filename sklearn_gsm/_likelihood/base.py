"""The base class of ``ImageDensity`` and ``GSMCascade``.

A subclass's ``fit`` stores ``_log_density``, a function from an image, as its
``Dequantizer`` reads it, to a map that sums to the image's log-density. Scores, code
lengths and maps of bits all follow from that map, so they compare between models.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._images.base import ImageEstimator
from .._io.images import Description, check_images, describe, image_name
from .._utils.estimators import MeanScoreMixin
from .._utils.meta import seeded_clone
from .._utils.types import Array, ImageLike, Images
from .._utils.validation import (
    check_common_parameters,
    check_count,
    check_positive,
    draw_seed,
    weights_or_ones,
)
from .._wavelets.context import Subband
from .._wavelets.orthonormal import check_orthonormal
from .._wavelets.pyramid import MAX_LEVELS
from .chain_rule import ChainRuleDensity, fit_subband
from .grid import Grid, infer_grids, sample_values
from .layout import RowLayout
from .quantization import (
    Dequantizer,
    check_n_channels,
    in_image_order,
    read_in_model_order,
)

_SAME_STEP = 1e-5  # Steps that are estimated from float32 agree to about this fraction.


class ImageLikelihood(MeanScoreMixin, ImageEstimator):
    """A normalized density of whole images, through an orthonormal wavelet.

    A subclass has the parameters ``wavelet``, ``n_levels``, ``bin_width``,
    ``max_samples`` and ``random_state``, with the meanings that ``ImageDensity`` gives.
    """

    _log_density: Callable[[Array], Array]

    def score_samples(self, X: Images) -> Array:
        """Compute each image's log-density, divided by its number of values.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, of any sizes.

        Returns
        -------
        ndarray of shape (n_images,)
            Nats per pixel and channel, for values in the images' own units.
        """
        check_is_fitted(self)
        return np.array(self._map_images(self._score_image, check_images(X)))

    def bits_per_pixel(self, X: Images) -> Array:
        """Compute each image's code length, divided by its number of pixels.

        It is what an ideal lossless coder would spend under the model, and not the size
        of a file. It is exact for an :class:`ImageDensity` that has ``is_exact_``.
        Otherwise it estimates an upper bound.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, quantized like the training images.

        Returns
        -------
        ndarray of shape (n_images,)
            Bits per pixel, summed over the channels.
        """
        self._check_quantized()
        return np.array(self._map_images(self._mean_bits, check_images(X)))

    def bit_maps(self, X: Images) -> list[Array]:
        """Compute the bits that are spent at each pixel of each image.

        A coefficient's bits are divided among the pixels at its position, so the mean
        of a map is the image's ``bits_per_pixel``.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, quantized like the training images.

        Returns
        -------
        list of ndarray of shape (height, width)
            The bits at each pixel, summed over the channels.
        """
        self._check_quantized()
        return self._map_images(self._bit_map, check_images(X))

    def _begin_fit(
        self, images: list[ImageLike], weights: Array | None
    ) -> list[Description]:
        """Set up dequantization, and return the headers that ``_check_fit`` gives."""
        tasks, headers, n_channels = self._check_fit(images, weights)
        values = (
            self._map(_sample_channels, tasks, "image") if self._infers_grid else []
        )
        self._set_grids(values, n_channels, draw_seed(self.random_state))
        return headers

    def _check_fit(
        self, images: list[ImageLike], weights: Array | None
    ) -> tuple[list[tuple[ImageLike, str]], list[Description], int]:
        """Return the named images of non-zero weight, their headers and channels."""
        check_common_parameters(self)
        check_orthonormal(self.wavelet)
        check_count(self.n_levels, "n_levels", 0, MAX_LEVELS)
        self._infers_grid = isinstance(self.bin_width, str) and self.bin_width == "auto"
        if not self._infers_grid:
            check_positive(self.bin_width, "bin_width, unless it is 'auto',")
        used = np.flatnonzero(weights_or_ones(weights, len(images))).tolist()
        tasks = [(images[i], image_name(images[i], i)) for i in used]
        headers = self._map(describe, tasks, "image")
        return tasks, headers, self._check_headers(headers, [name for _, name in tasks])

    def _set_grids(self, values: list[list[Array]], n_channels: int, seed: int) -> None:
        """Set up dequantization, from each image's ``sample_values`` by channel."""
        if self._infers_grid:
            grids = infer_grids(values)
        else:
            grids = [self.bin_width and Grid(self.bin_width)] * n_channels
        self._dequantizer = Dequantizer(grids, seed)
        steps = np.ravel(in_image_order(list(self._dequantizer.steps)))
        is_shared = np.allclose(steps, steps[0], rtol=_SAME_STEP, atol=0)
        self.bin_width_ = grids[0] and (grids[0].step if is_shared else steps)

    def _check_headers(self, headers: list[Description], names: list[str]) -> int:
        """Check the sizes and channels of named images, and return the most channels.

        The coarsest details exist only if both sides exceed ``2**(n_levels - 1)``.
        """
        n_channels = max(header.n_channels for header in headers)
        for header, name in zip(headers, names, strict=True):
            check_n_channels(header.n_channels, n_channels, name)
        sides = [min(h.shape) for h in headers if h.n_channels == n_channels]
        if 2 * max(sides) <= 2**self.n_levels:
            raise self._too_small(n_channels)
        return n_channels

    def _too_small(self, n_channels: int) -> ValueError:
        """Return the error for training images that leave a subband without rows."""
        kind, side = "colour" if n_channels == 3 else "training", 2**self.n_levels + 1
        return ValueError(
            f"The {kind} images are too small: n_levels={self.n_levels} needs "
            f"one of at least {side}x{side} pixels. Use fewer levels."
        )

    def _fit_subbands(
        self,
        estimator: BaseEstimator,
        layout: RowLayout,
        bands: list[Subband],
        images: list[ImageLike],
        weights: Array | None,
    ) -> ChainRuleDensity:
        """Fit a clone of ``estimator`` to each of these subbands.

        ``bands`` covers all channels, of which grey images have only the first. Every
        subband of a channel that occurs must have training rows.
        """
        bands = bands[::-1]  # Starting with the largest keeps parallel workers busy.
        draw_rows = partial(layout.training_rows, bands)
        n_bytes = partial(layout.n_bytes, bands)
        samples = self._sample_rows(draw_rows, n_bytes, images, weights)
        return self._fit_rows(estimator, layout, bands, samples)

    def _fit_rows(
        self,
        estimator: BaseEstimator,
        layout: RowLayout,
        bands: list[Subband],
        samples: list[tuple[Sequence[Array], Array | None]],
    ) -> ChainRuleDensity:
        """Fit each subband to its sample, which has each image's rows and weight."""
        tasks = []
        for band, (parts, part_weights) in zip(bands, samples, strict=True):
            clone = seeded_clone(estimator, self._dequantizer.seed)
            tasks.append((clone, layout, band, parts, part_weights))
        fits = self._map(fit_subband, tasks, "subband", "processes")
        factors = {band: fit for band, fit in zip(bands, fits, strict=True) if fit}
        channels = {band.channel for band in factors}
        if any(band.channel in channels and band not in factors for band in bands):
            raise self._too_small(len(channels))
        # If max_samples is tiny, it may leave out every image that is in colour.
        grids = self._dequantizer.grids[: len(channels)]
        self._dequantizer = replace(self._dequantizer, grids=grids)
        return ChainRuleDensity(layout._replace(dequantizer=self._dequantizer), factors)

    def _check_quantized(self) -> None:
        check_is_fitted(self)
        if self.bin_width_ is None:
            raise ValueError(
                "Continuous images have no code length. Set bin_width to the precision "
                "with which their values should be coded, and fit again."
            )

    def _score_image(self, image: ImageLike, name: str) -> float:
        """Return the mean log-density of an image's values, in their own units."""
        channels = self._dequantizer.read(image, name)
        log_step = np.log(self._dequantizer.steps[: len(channels)]).mean()
        return self._log_density(channels).mean() / len(channels) - log_step

    def _bit_map(self, image: ImageLike, name: str) -> Array:
        """Return the bits at each pixel. An inferred grid must fit this image too."""
        channels = self._dequantizer.read(image, name, strict=self._infers_grid)
        return self._log_density(channels) / -np.log(2)

    def _mean_bits(self, image: ImageLike, name: str) -> float:
        return self._bit_map(image, name).mean()


def _sample_channels(image: ImageLike, name: str) -> list[Array]:
    """Return the ``sample_values`` of each channel of an image."""
    return [sample_values(channel) for channel in read_in_model_order(image, name)]
