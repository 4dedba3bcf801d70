"""``SubbandModel``, which fits one density to each subband of a set of images.

Wainwright and Simoncelli (1999) model the neighbourhoods of a single subband. This
estimator does so for all subbands of the finest levels, each independently. There is
one ``Stencil`` for each subband, which says what its rows consist of. An image is read
and decomposed once, and all stencils gather from the result.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._gsm.density import GSMDensity
from .._io.images import (
    check_channel,
    check_images,
    check_size,
    read_luminance,
    refuse_no_data,
)
from .._normalize.normalizer import DivisiveNormalizer
from .._utils.estimators import (
    MeanScoreMixin,
    PreservesFloat32Mixin,
    seeded_clone,
    unfitted_on_error,
)
from .._utils.types import Array, ImageLike, Images, RandomStateLike, Shape
from .._utils.validation import check_common_parameters, check_count, choose, draw_seed
from .._wavelets.pyramid import LEVELS_NEED, MAX_LEVELS, Band, Subbands
from .._wavelets.stencil import Neighborhood, Stencil
from .._wavelets.subbands import make_transform
from .base import ROWS_PER_CALL, RowSample, SubbandEstimator, named_images

_IS_NORMALIZED = {"scores": False, "normalized": True}
# A local contrast below this fraction of the image's standard deviation counts as flat.
# That is far below the rounding of 8 bits, and far above that of float32.
_FLAT = 1e-4


class SubbandModel(MeanScoreMixin, PreservesFloat32Mixin, SubbandEstimator):
    """Fit one density to the rows of each subband, and score images by them.

    A row is a wavelet coefficient followed by its neighbours, as in
    :class:`WaveletNeighborhoods`. Here each image is one sample, so labels and weights
    per image work in a Pipeline, and ``transform`` gives features for a classifier.

    Rows overlap, so a score is not the likelihood of an image. Scores can be compared
    only between models with the same wavelet, levels and neighbourhood.

    Parameters
    ----------
    estimator : estimator, default=None
        Any density, or a Pipeline that ends in one. None means ``GSMDensity()``, whose
        parameters can still be set by names such as ``estimator__prior``.
    wavelet : str, default="steerable"
        Either ``"steerable"`` for the :class:`SteerablePyramid`, or the name of any
        discrete wavelet of PyWavelets.
    n_levels : int, default=3
        How many of the finest levels are modelled.
    n_orientations : int, default=6
        The number of orientations of the steerable pyramid. A wavelet of PyWavelets
        always has three.
    neighborhood : {"paper", "center", "3x3", "5x5"} or Neighborhood, default="paper"
        The neighbours in a row, as in :class:`WaveletNeighborhoods`.
    max_samples : int or None, default=100_000
        The most rows that each subband is fitted to, or None for all. Every image gives
        an equal part of them, or all its rows if it has fewer. Scoring uses every row.
    n_jobs : int, default=None
        How many images or subbands are worked on at once. Results don't depend on it.
    features : {"scores", "normalized"}, default="scores"
        What ``transform`` gives for each subband. ``"scores"`` is the mean log-density,
        which mostly measures contrast. ``"normalized"`` doesn't change with an image's
        brightness or contrast, and suits the classification of textures. It is the mean
        product of the divisively normalized coefficient with each column of its row,
        and the mean and standard deviation of the log-multiplier. That mean is relative
        to the image's other subbands.
    channel : int, default=None
        The index of the channel to use. If None, the images must be grey or RGB, and
        colour is reduced to its luminance.
    random_state : int or RandomState, default=None
        Fixes which rows are kept, and seeds an ``estimator`` that has no seed.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    estimators_ : ndarray of shape (n_levels, n_orientations)
        The fitted clones of ``estimator``.

    See Also
    --------
    WaveletNeighborhoods : The rows of one subband.
    ImageDensity : A normalized density of whole images.
    GSMDensity : The default density of each subband.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from sklearn_gsm import SubbandModel, datasets
    >>> photos = datasets.load_sample_photos()
    >>> model = SubbandModel(wavelet="db2", n_levels=2, max_samples=5000)
    >>> model.set_params(estimator__prior="student").fit(photos[:3]).estimators_[1, 2]
    GSMDensity(prior='student', random_state=...)
    >>> model.transform(photos[3:]).shape
    (2, 6)
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        wavelet: str = "steerable",
        n_levels: int = 3,
        n_orientations: int = 6,
        neighborhood: str | Neighborhood = "paper",
        max_samples: int | None = 100_000,
        n_jobs: int | None = None,
        *,
        features: str = "scores",
        channel: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.wavelet = wavelet
        self.n_levels = n_levels
        self.n_orientations = n_orientations
        self.neighborhood = neighborhood
        self.max_samples = max_samples
        self.n_jobs = n_jobs
        self.features = features
        self.channel = channel
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    def fit(
        self, X: Images, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a clone of ``estimator`` to rows drawn from each subband.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each image, which every one of its rows gets.

        Returns
        -------
        self
            The fitted estimator.
        """
        images, weights = named_images(X, sample_weight)
        estimator = self._check_estimator(weights, of_input=False)
        check_common_parameters(self)
        check_channel(self.channel)
        check_count(self.n_levels, "n_levels", 1, MAX_LEVELS)
        transform = make_transform(self.wavelet, self.n_orientations)
        bands = np.ndindex(self.n_levels, transform.n_orientations)
        self._stencils = [Stencil(transform, band, self.neighborhood) for band in bands]
        is_normalized = choose(_IS_NORMALIZED, self.features, "features")
        if is_normalized and len(self._stencils[0].columns) == 1:
            raise ValueError(
                "features='normalized' needs a neighborhood with neighbours."
            )
        self._seed = draw_seed(self.random_state)

        samples = self._sample_rows(self._draw_rows, self._n_bytes, images, weights)
        tasks = [(x, seeded_clone(estimator, self._seed)) for x in samples.values()]
        fitted = self._map(RowSample.fit, tasks, "subband")
        self.estimators_ = np.fromiter(fitted, object).reshape(self.n_levels, -1)
        normalized = samples.values() if is_normalized else ()
        self._normalizers = [rows.fit(DivisiveNormalizer()) for rows in normalized]
        return self

    def fit_transform(self, X: Images, y: object = None, **params: ArrayLike) -> Array:
        """Fit to the images, and then transform them.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.
            A generator of them works too.
        y : None
            Ignored.
        **params : dict
            Passed to ``fit``, which takes ``sample_weight``.

        Returns
        -------
        ndarray of shape (n_images, n_features)
            The result of ``transform``.
        """
        images = check_images(X) if isinstance(X, Iterator) else X
        return self.fit(images, **params).transform(images)

    def transform(self, X: Images) -> Array:
        """Compute the ``features`` of each subband of each image.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.

        Returns
        -------
        ndarray of shape (n_images, n_features)
            The columns go level by level, from the finest. By default there is one for
            each subband, in nats per row. They are float32 if every image is.
        """
        check_is_fitted(self)
        if self._normalizers:
            return np.array(self._map_images(self._normalized_features, X))
        means, _, dtypes = zip(*self._map_images(self._score_subbands, X), strict=True)
        return np.array(means, np.result_type(*set(dtypes)))

    def score_samples(self, X: Images) -> Array:
        """Compute each image's mean log-density over the rows of all its subbands.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, n_channels]), Pillow images or paths.

        Returns
        -------
        ndarray of shape (n_images,)
            The means, in nats per row. Finer levels have more rows, and so count more.
        """
        means, counts, _ = zip(*self._map_images(self._score_subbands, X), strict=True)
        return np.average(means, axis=1, weights=counts)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns of ``transform``.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features,)
            The strings ``level0_orientation0``, ``level0_orientation1`` and so on.
            Those of normalized features go on, as in
            ``level0_orientation0_times_parent``.
        """
        check_is_fitted(self)
        names = []
        for stencil in self._stencils:
            band = "level{}_orientation{}".format(*stencil.band)
            features = [f"times_{column.name}" for column in stencil.columns]
            features += ["log_multiplier_mean", "log_multiplier_std"]
            names += [f"{band}_{x}" for x in features] if self._normalizers else [band]
        return np.array(names, object)

    def _default_estimator(self) -> GSMDensity:
        return GSMDensity()

    def _decompose(self, image: ImageLike, name: str) -> tuple[Array, Subbands]:
        """Return the channel or the luminance, and every band that a stencil needs."""
        pixels = read_luminance(image, name, self.channel)
        # The last stencil is of the coarsest level.
        check_size(pixels.shape, self._stencils[-1].smallest_side, name, LEVELS_NEED)
        refuse_no_data(pixels, name)
        bands = {band for stencil in self._stencils for band in stencil.bands}
        parts = self._stencils[0].transform.decompose(pixels, bands)
        return pixels, {band: values for part in parts for band, values in part.items()}

    def _draw_rows(
        self, image: ImageLike, name: str, quota: float
    ) -> dict[Band, Array]:
        """Draw up to ``quota`` rows from each subband of an image."""
        pixels, subbands = self._decompose(image, name)
        rows = {}
        for stencil in self._stencils:
            y, x = stencil.positions(pixels, quota, [self._seed, *stencil.band])
            rows[stencil.band] = stencil.rows(subbands, pixels.shape, y, x)
        return rows

    def _n_bytes(self, shape: Shape, quota: float) -> float:
        """Return the size of what ``_draw_rows`` returns, at 8 bytes for each value."""
        return sum(
            8.0 * len(s.columns) * s.n_rows(shape, quota) for s in self._stencils
        )

    def _score_subbands(
        self, image: ImageLike, name: str
    ) -> tuple[Array, Array, np.dtype]:
        """Return each subband's mean log-density and number of rows, and their type."""
        pixels, subbands = self._decompose(image, name)
        totals = np.zeros(len(self._stencils))
        for i, stencil in enumerate(self._stencils):
            for rows in _strips(stencil, pixels, subbands):
                scores = self.estimators_.flat[i].score_samples(rows)
                totals[i] += np.sum(scores, dtype=np.float64)
        counts = np.array([stencil.n_rows(pixels.shape) for stencil in self._stencils])
        return totals / counts, counts, pixels.dtype

    def _normalized_features(self, image: ImageLike, name: str) -> Array:
        """Return the features that don't depend on contrast. A flat image's are zero.

        Divisive normalization splits each row into a multiplier and a normalized row.
        Scaling the image scales all multipliers alike, and leaves the normalized rows
        as they are. So each subband is described by

        - the mean products of the normalized coefficient with itself and with each
          neighbour, which give the shape of the local pattern;
        - the mean of the log-multiplier, less its mean over all subbands, which gives
          the subband's part of the contrast;
        - the standard deviation of the log-multiplier, which says how uneven the
          contrast is.
        """
        pixels, subbands = self._decompose(image, name)
        features = np.zeros((len(self._stencils), len(self._stencils[0].columns) + 2))
        if not np.ptp(pixels):
            return features.ravel().astype(pixels.dtype)
        flat = _FLAT * pixels.std(dtype=np.float64)
        for i, stencil in enumerate(self._stencils):
            scales = np.sqrt(np.diag(self._normalizers[i].scatter_))
            for rows in _strips(stencil, pixels, subbands):
                multipliers = self._normalizers[i].multipliers(rows) + flat / scales[0]
                normalized = rows / scales / multipliers[:, None]
                logs = np.log(multipliers * scales[0] / flat)
                products = normalized[:, 0] @ normalized
                features[i] += np.r_[products, logs.sum(), logs @ logs]
            features[i] /= stencil.n_rows(pixels.shape)
        log_means, log_squares = features[:, -2:].T
        features[:, -1] = np.sqrt(np.maximum(log_squares - log_means**2, 0))
        features[:, -2] -= log_means.mean()
        return features.ravel().astype(pixels.dtype)


def _strips(stencil: Stencil, pixels: Array, subbands: Subbands) -> Iterator[Array]:
    """Yield all rows of a subband, in strips of about ``ROWS_PER_CALL``."""
    y, x = stencil.positions(pixels)
    height = -(-ROWS_PER_CALL // x.size)
    for top in range(0, len(y), height):
        yield stencil.rows(subbands, pixels.shape, y[top : top + height], x)
