"""``WaveletNeighborhoods``, which turns images into rows of wavelet coefficients.

These rows are the vectors that Wainwright and Simoncelli (1999) model as a Gaussian
scale mixture. The images' sizes are looked up first, so that the output is allocated
once. Each image is then decomposed in turn, and a ``Stencil`` gathers the columns of
each subband as soon as it is computed, so that the subbands are never all in memory.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._io.images import (
    check_channel,
    check_images,
    check_size,
    describe,
    image_name,
    read_luminance,
    refuse_no_data,
)
from .._utils.estimators import (
    ImageInputMixin,
    PreservesFloat32Mixin,
    unfitted_on_error,
)
from .._utils.parallel import progress
from .._utils.types import Array, Images, RandomStateLike, Shape
from .._utils.validation import (
    check_common_parameters,
    check_count,
    check_memory,
    draw_seed,
)
from .pyramid import LEVELS_NEED, MAX_LEVELS
from .stencil import Neighborhood, RowLocations, Stencil
from .subbands import make_transform

_BYTES_PER_LOCATION = 80  # Five 8-byte numbers are held twice while they are joined.


class _NewRowsMixin(TransformerMixin):
    """Makes pandas output work for a transformer that changes the number of samples.

    Under ``set_output``, scikit-learn wraps every ``transform`` so that its result gets
    the index of its input. A Series of images has too short an index for their rows.
    So the rows first pass through this ``transform``, whose input has no index. They
    come out as a DataFrame with a new index, which the outer wrapper keeps.
    """

    def transform(self, X: Images) -> Array:
        return np.asarray(X)


class WaveletNeighborhoods(
    ImageInputMixin, PreservesFloat32Mixin, _NewRowsMixin, BaseEstimator
):
    """Turn images into one row per coefficient of a subband, with its neighbours.

    Rows come image by image, each in row-major order. Column 0 is the coefficient.
    Neighbours beyond the edge are mirrored, and are never the coefficient itself.
    From another band, the neighbour is the coefficient whose filter is centred nearest.

    The number of samples changes, so labels or weights per image can't follow this
    step in a Pipeline. Use :class:`SubbandModel` for those.

    Parameters
    ----------
    wavelet : str, default="steerable"
        Either ``"steerable"`` for the :class:`SteerablePyramid`, or the name of any
        discrete wavelet of PyWavelets. Those have three orientations (horizontal,
        vertical and diagonal detail), and ``ceil(side / 2**(level + 1))`` coefficients
        a side.
    level : int, default=0
        The subband's scale, where 0 is the finest.
    orientation : int, default=0
        The subband's orientation.
    n_orientations : int, default=6
        The number of orientations of the steerable pyramid.
    neighborhood : {"paper", "center", "3x3", "5x5"} or Neighborhood, default="paper"
        The neighbours in a row. ``"paper"`` is the neighbourhood of Wainwright and
        Simoncelli (1999): the four adjacent positions, the other orientations, the
        parent and the grandparent. With six orientations, that makes 11 neighbours.
        ``"center"`` has none, and ``"3x3"`` and ``"5x5"`` are squares in the subband.
    max_samples : int, default=None
        The most rows to keep of each image, or None for all. They are drawn at random.
        The draw depends neither on the order of the images nor on the neighbourhood.
    random_state : int or RandomState, default=None
        Fixes that draw, when ``fit`` is called.
    channel : int, default=None
        The index of the channel to use. If None, the images must be grey or RGB, and
        colour is reduced to its luminance.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    seed_ : int
        The seed from which rows are drawn.

    See Also
    --------
    Neighborhood : Any other choice of neighbours.
    RowLocations : Where each row comes from.
    SubbandModel : A density for the rows of every subband.
    GSMDensity : The paper's model of these rows.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999, section 2.2.

    Examples
    --------
    >>> from sklearn_gsm import WaveletNeighborhoods, datasets
    >>> photos = datasets.load_sample_photos()
    >>> neighborhoods = WaveletNeighborhoods(level=1, max_samples=1000, random_state=0)
    >>> neighborhoods.fit_transform(photos[:2]).shape
    (2000, 12)
    >>> neighborhoods.locate(photos[:2]).image[[0, -1]]
    array([0, 1])
    """

    def __init__(
        self,
        wavelet: str = "steerable",
        level: int = 0,
        orientation: int = 0,
        n_orientations: int = 6,
        neighborhood: str | Neighborhood = "paper",
        max_samples: int | None = None,
        random_state: RandomStateLike = None,
        *,
        channel: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.wavelet = wavelet
        self.level = level
        self.orientation = orientation
        self.n_orientations = n_orientations
        self.neighborhood = neighborhood
        self.max_samples = max_samples
        self.random_state = random_state
        self.channel = channel
        self.verbose = verbose

    @unfitted_on_error
    def fit(self, X: Images, y: object = None) -> Self:
        """Check the parameters, and fix the random draw of rows.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.
            None of them is read.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_images(X)
        check_common_parameters(self)
        check_channel(self.channel)
        check_count(self.level, "level", 0, MAX_LEVELS - 1)
        check_count(self.orientation, "orientation", 0)
        transform = make_transform(self.wavelet, self.n_orientations)
        if self.orientation >= transform.n_orientations:
            raise ValueError(
                f"orientation must be less than {transform.n_orientations} for "
                f"wavelet={self.wavelet!r}; got {self.orientation}."
            )
        band = (int(self.level), int(self.orientation))
        self._stencil = Stencil(transform, band, self.neighborhood)
        self.seed_ = draw_seed(self.random_state)
        return self

    @unfitted_on_error
    def fit_transform(self, X: Images, y: object = None) -> Array:
        """Fit, and then return the rows of the images.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.
            A generator of them works too.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_rows, 1 + n_neighbors)
            The result of ``transform``.
        """
        images = check_images(X)
        return self.fit(images).transform(images)

    def transform(self, X: Images) -> Array:
        """Return the rows of the images.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.

        Returns
        -------
        ndarray of shape (n_rows, 1 + n_neighbors)
            Each kept coefficient, followed by its neighbours. The rows are float32 if
            every image is.
        """
        images, names, shapes, dtype = self._inspect(X)
        stencil = self._stencil
        counts = [stencil.n_rows(shape, self.max_samples) for shape in shapes]
        check_memory(sum(counts) * len(stencil.columns) * dtype.itemsize)
        rows = np.empty((sum(counts), len(stencil.columns)), dtype, order="F")
        parts = np.split(rows, np.cumsum(counts)[:-1])
        for i, image in enumerate(progress(images, self.verbose, unit="image")):
            pixels = read_luminance(image, names[i], self.channel)
            if not stencil.transform.is_local:
                refuse_no_data(pixels, names[i])
            y, x = stencil.positions(pixels, self.max_samples, [self.seed_])
            groups = stencil.transform.decompose(pixels, stencil.bands)
            del pixels  # Each of these arrays is freed before the next is computed.
            for subbands in groups:
                stencil.gather(parts[i], subbands, shapes[i], y, x)
                del subbands
        return super().transform(rows)

    def locate(self, X: Images) -> RowLocations:
        """Return the image and the position of each row of ``transform(X)``.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.

        Returns
        -------
        RowLocations
            One entry for each row, in the order of the rows.
        """
        images, names, shapes, _ = self._inspect(X)
        stencil, positions, centers, sizes = self._stencil, [], [], []
        counts = [stencil.n_rows(shape, self.max_samples) for shape in shapes]
        check_memory(_BYTES_PER_LOCATION * sum(counts))
        for image, name in zip(images, names, strict=True):
            pixels = read_luminance(image, name, self.channel)
            kept = stencil.positions(pixels, self.max_samples, [self.seed_])
            y, x = map(np.ravel, np.broadcast_arrays(*kept))
            vertical, horizontal = stencil.axes(pixels.shape)
            positions.append(np.c_[y, x])
            centers.append(np.c_[vertical.centers()[y], horizontal.centers()[x]])
            sizes.append((vertical.size, horizontal.size))
        owners = np.repeat(np.arange(len(counts)), counts)
        return RowLocations(owners, np.vstack(positions), np.vstack(centers), sizes)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns of ``transform``.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of shape (1 + n_neighbors,)
            Strings such as ``center``, ``up1``, ``orientation3`` and ``parent``.
        """
        check_is_fitted(self)
        return np.array([column.name for column in self._stencil.columns], dtype=object)

    def _inspect(self, X: Images) -> tuple[Images, list[str], list[Shape], np.dtype]:
        """Check the images, without decoding any file.

        Return a list of them, their names and shapes, and the dtype of their rows.
        """
        check_is_fitted(self)
        images = check_images(X)
        names = [image_name(image, i) for i, image in enumerate(images)]
        shapes, _, dtypes = zip(*map(describe, images, names), strict=True)
        for shape, name in zip(shapes, names, strict=True):
            check_size(shape, self._stencil.smallest_side, name, LEVELS_NEED)
        return images, names, list(shapes), np.result_type(*set(dtypes))
