"""What ``ImageDensity`` and ``GSMCascade`` share: dequantized pixels, and their scores.

A density fitted to integers could grow without bound by putting a narrow peak on each
of them. Uniform dequantization prevents that by adding noise ``u``, uniform over one
step, to every value. In units of the step, the model gives an image ``x`` the
probability ``P(x) = E[p(x + u)]``, and by Jensen's inequality::

    E[-log2 p(x + u)] >= -log2 P(x).

The score of the noisy image thus estimates an upper bound on the lossless code length
of the quantized one (Theis, van den Oord and Bethge, 2016). A model of pixels needs no
noise, since it can integrate each one's density over its bin.

A subclass's ``fit`` stores ``_log_density``, a function from an image, as its
``Dequantizer`` reads it, to a map that sums to the image's log-density. Scores, code
lengths and maps of bits all follow from that map, so they compare between models.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._images.base import ImageEstimator, NamedImages
from .._io.images import Description, describe, read_channels, refuse_no_data
from .._utils.estimators import MeanScoreMixin
from .._utils.types import Array, ImageLike, Images
from .._utils.validation import check_common_parameters, check_count, check_positive
from .._wavelets.orthonormal import check_orthonormal
from .._wavelets.pyramid import MAX_LEVELS
from .grid import Grid, infer_grids

_SAME_STEP = 1e-5  # Steps that are estimated from float32 agree to about this fraction.


def channel_order(n_channels: int) -> list[int]:
    """Return the index in the image of each of the model's channels, or the reverse.

    Of three, green comes first, so that it shares channel 0 and its model with grey
    images. Any other number keep their order.
    """
    return [1, 0, 2] if n_channels == 3 else list(range(n_channels))


def read_in_model_order(image: ImageLike, name: str, is_training: bool) -> Array:
    """Return an image's channels, of shape (n_channels, height, width).

    A mark for no data is refused in a training image, where it would distort the model
    of all pixels.
    """
    channels = read_channels(image, name)
    for channel in channels if is_training else ():
        refuse_no_data(channel, name)
    return channels[channel_order(len(channels))]


def in_image_order(channels: Sequence[Array]) -> Array:
    """Stack arrays in the model's order along a last axis, in the image's order.

    The single array of a grey image is returned as it is.
    """
    if len(channels) == 1:
        return channels[0]
    stacked = np.stack([np.atleast_1d(channel) for channel in channels], axis=-1)
    return stacked[..., channel_order(len(channels))]


def check_n_channels(n_channels: int, n_modelled: int, name: str) -> None:
    """Refuse an image whose channels aren't the model's. Grey passes for RGB."""
    if (n_channels, n_modelled) == (3, 1):
        raise ValueError(
            f"{name} is in colour, but the training images were all grey. Convert "
            "it to grey, or fit on colour images."
        )
    if n_channels != n_modelled and (n_channels, n_modelled) != (1, 3):
        raise ValueError(
            f"{name} has {n_channels} channel(s), but the model is of {n_modelled}. "
            "Give all images the same channels. If the last is alpha, leave it out."
        )


class Dequantizer(NamedTuple):
    """Reads an image in steps of a grid, and adds uniform noise of one step.

    ``grids`` has a grid for each channel of the training images, in the model's order.
    Continuous images have the grid of integers, and are read as they are. The noise
    depends only on ``seed`` and the image's shape, so an image always gets the same
    score. If ``is_exact``, values are only rounded to the grid.
    """

    grids: Sequence[Grid]
    seed: int
    is_quantized: bool = True
    is_exact: bool = False

    @property
    def steps(self) -> Array:
        """The unit of each channel."""
        return np.array([grid.step for grid in self.grids])

    def read(
        self,
        image: ImageLike,
        name: str,
        strict: bool = False,
        is_training: bool = False,
    ) -> Array:
        """Return float64 values of shape (n_channels, height, width).

        If ``strict``, values that lie off the grid are an error.
        """
        channels = read_in_model_order(image, name, is_training)
        check_n_channels(len(channels), len(self.grids), name)
        counts = channels.astype(np.float64, order="C")
        if not self.is_quantized:
            return counts
        for channel, grid, out in zip(channels, self.grids, counts, strict=False):
            out[:], is_on_grid = grid.counts(channel), grid.holds(channel)
            if strict and not is_on_grid:
                offset = f" plus {grid.origin:.6g}" if grid.origin else ""
                raise ValueError(
                    f"{name} has values that aren't multiples of {grid.step:.6g}"
                    f"{offset}, as those of the training images are. Scale it exactly "
                    "as they were scaled, or set bin_width."
                )
            if is_on_grid or self.is_exact:
                out.round(out=out)
        if not self.is_exact:
            counts += np.random.default_rng(self.seed).uniform(-0.5, 0.5, counts.shape)
        return counts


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
        return np.array(self._map_images(self._score_image, X))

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
        return np.array(self._map_images(self._mean_bits, X))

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
        return self._map_images(self._bit_map, X)

    def _check_fit(self, images: NamedImages) -> list[Description]:
        """Check the parameters, and the images' sizes and channels; describe them."""
        check_common_parameters(self)
        check_orthonormal(self.wavelet)
        check_count(self.n_levels, "n_levels", 0, MAX_LEVELS)
        self._infers_grid = isinstance(self.bin_width, str) and self.bin_width == "auto"
        if not self._infers_grid:
            check_positive(self.bin_width, "bin_width, unless it is 'auto',")
        headers = self._map(describe, images, "image")
        n_channels = max(header.n_channels for header in headers)
        for header, (_, name) in zip(headers, images, strict=True):
            check_n_channels(header.n_channels, n_channels, name)
        # The coarsest details exist only if both sides exceed 2**(n_levels - 1).
        sides = [min(h.shape) for h in headers if h.n_channels == n_channels]
        if 2 * max(sides) <= 2**self.n_levels:
            raise ValueError(self._too_small(n_channels))
        return headers

    def _too_small(self, n_channels: int) -> str:
        """Explain why the training images leave a subband without rows."""
        kind, side = "colour" if n_channels == 3 else "training", 2**self.n_levels + 1
        return (
            f"The {kind} images are too small: n_levels={self.n_levels} needs "
            f"one of at least {side}x{side} pixels. Use fewer levels."
        )

    def _set_grids(self, values: list[list[Array]], n_channels: int, seed: int) -> None:
        """Set up dequantization. Grids are inferred from each channel's ``values``."""
        if self._infers_grid:
            grids = infer_grids(values)
        else:
            grids = [self.bin_width and Grid(self.bin_width)] * n_channels
        units = [grid or Grid(1.0) for grid in grids]
        self._dequantizer = Dequantizer(units, seed, is_quantized=all(grids))
        steps = np.ravel(in_image_order(list(self._dequantizer.steps)))
        is_shared = np.allclose(steps, steps[0], rtol=_SAME_STEP, atol=0)
        self.bin_width_ = grids[0] and (grids[0].step if is_shared else steps)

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
