"""The methods that ``GSMDenoiser`` and ``GSMDeconvolver`` have in common.

They check the parameters, and hand each sequence of frames to ``image.py``, or each
volume to ``volume.py``.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice, starmap
from typing import Self, TypeVar

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._images.base import ImageEstimator
from .._io.files import open_image
from .._io.frames import Frame, float_type, map_series, series_indices, split_mosaic
from .._io.images import check_images, image_name
from .._utils.blas import one_blas_thread
from .._utils.estimators import AllowsMissingMixin, PreservesFloat32Mixin
from .._utils.lazy import Lazy, is_lazy_array, shared, with_whole_rows
from .._utils.types import Array, ImageLike, Images
from .._utils.validation import (
    check_common_parameters,
    check_flag,
    check_positive,
    check_weights,
)
from .channels import JointChannels
from .image import ImageRestorer, read_sequence
from .inverse.solver import Solver
from .noise.model import NoiseModel
from .patch.prior import PatchPrior
from .psnr import psnr
from .volume import VolumeRestorer

T = TypeVar("T")


class RestorationEstimator(AllowsMissingMixin, PreservesFloat32Mixin, ImageEstimator):
    """An estimator that restores images, and learns nothing in ``fit``."""

    stack: bool
    joint_channels: JointChannels
    prior: PatchPrior | None
    data_range: float | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: Images, y: object = None) -> Self:
        """Check the parameters, without reading any image.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths.
        y : None
            Ignored.

        Returns
        -------
        self
            The estimator, unchanged.
        """
        self._make_restorer(len(check_images(_stand_in(X))))
        return self

    def fit_transform(self, X: Images, y: object = None) -> Array | list[Array]:
        """Restore images, exactly as ``transform`` does.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths.
        y : None
            Ignored.

        Returns
        -------
        list of ndarray of shape (height, width[, channels])
            The result of ``transform(X)``.
        """
        return self.transform(X)

    def transform(self, X: Images) -> Array | list[Array]:
        """Restore images. Pixels that are NaN, masked or no-data are filled in.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths.

        Returns
        -------
        list of ndarray of shape (height, width[, channels])
            The images in their own shapes and units, without clipping. They are float32
            if they came so, and float64 otherwise. A file with several frames gives an
            array of shape (n_frames, height, width[, channels]). If ``X`` is one array
            of images, so is the result. A Dask array gives a lazy one, whose values
            don't depend on its chunks.
        """
        if is_lazy_array(X):
            return self._transform_lazily(X)
        restored = self._map_sequences(_transform, check_images(X))
        is_stacked = isinstance(X, np.ndarray) and X.ndim > 2
        return np.array(restored) if is_stacked else restored

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a Pipeline's choice of output. Images always stay arrays.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            Ignored, because a list of images is no table.

        Returns
        -------
        self
            The estimator, unchanged.
        """
        return self

    def estimate_noise(self, X: Images) -> list[NoiseModel]:
        """Estimate each image's noise, as ``transform`` does when it is given none.

        A file that holds several separate images gives the noise of the first. A
        sequence is taken whole here, while ``transform`` estimates the noise of every
        24 frames or so afresh.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths,
            of at least 8x8 pixels. Below 48x48, the noise is taken to be white.

        Returns
        -------
        list of NoiseModel
            One model for each image. The images of a stack or a volume share one.
        """
        return self._map_sequences(_estimate_noise, check_images(X))

    def estimate_sigma(self, X: Images) -> Array:
        """Estimate the standard deviation of each image's noise, as one number.

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths,
            of at least 8x8 pixels.

        Returns
        -------
        ndarray of shape (n_images,)
            The estimates, in each image's units. Each is the root mean square over the
            image's pixels, channels and frames.
        """
        return np.array(self._map_sequences(_estimate_sigma, check_images(X)))

    def score(
        self,
        X: Images,
        y: Images,
        sample_weight: ArrayLike | None = None,
        data_range: float | None = None,
    ) -> float:
        """Restore images, and compute their mean peak signal-to-noise ratio (PSNR).

        Parameters
        ----------
        X : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths.
        y : sequence of images
            The clean images, in the same order, shapes and units. Their missing pixels
            don't count.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each image in the mean.
        data_range : float, default=None
            The peak value. If None, the estimator's ``data_range`` applies.

        Returns
        -------
        float
            The mean of ``10 log10(data_range**2 / mean squared error)`` over the
            images, in dB. Higher is better. The slices of a volume count as one image.
        """
        degraded, clean = check_images(X), check_images(y)
        if len(degraded) != len(clean):
            raise ValueError(f"X has {len(degraded)} images, but y has {len(clean)}.")
        weights = check_weights(sample_weight, len(degraded))
        check_positive(data_range, "data_range")
        score = partial(_score, data_range or self.data_range)
        names = [f"{image_name(image, i)} of y" for i, image in enumerate(clean)]
        scores = self._map_sequences(score, degraded, clean, names)
        return float(np.average(scores, weights=weights))

    def _transform_lazily(self, X: Lazy) -> Lazy:
        """Make a task of each chunk of images, or of each section of a sequence."""
        if np.isnan(X.size):
            X = X.copy().compute_chunk_sizes()
        restorer = self._make_restorer(len(check_images(_stand_in(X))))
        if isinstance(restorer, VolumeRestorer):
            return restorer.restore_lazily(X)
        X, meta = with_whole_rows(X), np.empty((0,) * X.ndim, float_type(X.dtype))
        if self.stack:  # Each section becomes one chunk.
            sections = restorer.sections([Frame(meta)] * len(X))
            X = X.rechunk({0: tuple(len(indices) for indices, _ in sections)})
        return X.map_blocks(_transform_chunk, shared(restorer), self.stack, meta=meta)

    def _map_sequences(
        self, function: Callable[..., list[T]], images: list[ImageLike], *others: list
    ) -> list[T]:
        """Call ``function(restorer, images, names, *others)`` on each sequence.

        It gets its part of each list, and returns one result for each of its images.
        All the images form one sequence if they are a stack, or the slices of a volume.
        Otherwise each is its own.
        """
        restorer = self._make_restorer(len(images))
        names = [image_name(image, i) for i, image in enumerate(images)]
        is_volume, is_one = isinstance(restorer, VolumeRestorer), self.stack
        if is_volume:  # A file of several frames holds whole volumes.
            with open_image(images[0], names[0]) as contents:
                is_one = contents.n_frames == 1
        length = len(images) if is_one else 1
        lists: list[list] = [images, names, *others]
        tasks = [
            (restorer, *(x[i : i + length] for x in lists))
            for i in range(0, len(images), length)
        ]
        if is_volume:  # Volumes take turns, which bounds the memory.
            return list(chain.from_iterable(starmap(function, tasks)))
        return list(chain.from_iterable(self._map(function, tasks, "image")))

    def _make_restorer(self, n_images: int) -> ImageRestorer:
        """Check every parameter, and return the restorer that they describe.

        The jobs that ``n_images`` images leave idle become threads within each.
        """
        check_common_parameters(self)
        check_flag(self.stack, "stack")
        joint = self.joint_channels
        if isinstance(joint, bool | np.bool_):
            joint = bool(joint)
        elif not (isinstance(joint, str) and joint == "auto"):
            raise ValueError(
                f"joint_channels must be 'auto', True or False; got {joint!r}."
            )
        check_positive(self.data_range, "data_range")
        if not isinstance(self.prior, PatchPrior | None):
            raise TypeError(f"prior must be a PatchPrior; got {self.prior!r}.")
        solver, noise = self._make_solver(), self._given_noise()
        n_jobs = joblib.effective_n_jobs(self.n_jobs)
        if solver.psf.is_volume:
            return VolumeRestorer(solver, noise, n_jobs, joint, self.verbose)
        n_sequences = 1 if self.stack else n_images
        return ImageRestorer(solver, noise, max(n_jobs // n_sequences, 1), joint)

    def _make_solver(self) -> Solver:
        """Check the subclass's own parameters, and return their solver."""
        raise NotImplementedError

    def _given_noise(self) -> NoiseModel | None:
        """Check the parameters of the noise, and return their model, if any."""
        raise NotImplementedError


def _restore(
    restorer: ImageRestorer, images: list[ImageLike], names: list[str]
) -> list[list[Frame]]:
    """Restore images as one sequence, and return the frames of each."""
    by_image = read_sequence(restorer, images, names)
    restore = partial(restorer.restore, name=names[0])
    restored = iter(map_series(restore, list(chain.from_iterable(by_image))))
    return [list(islice(restored, len(frames))) for frames in by_image]


def _transform(
    restorer: ImageRestorer, images: list[ImageLike], names: list[str]
) -> list[Array]:
    """Return one array for each image, with an axis of frames if it has several."""
    return [
        frames[0].values if len(frames) == 1 else np.array([x.values for x in frames])
        for frames in _restore(restorer, images, names)
    ]


def _score(
    peak: float | None,
    restorer: ImageRestorer,
    images: list[ImageLike],
    names: list[str],
    clean: list[ImageLike],
    clean_names: list[str],
) -> list[float]:
    """Return each image's PSNR. Slices get their volume's, since many are empty."""
    restored = _restore(restorer, images, names)
    if isinstance(restorer, VolumeRestorer) and len(images) > 1:
        slices = list(chain.from_iterable(restored))
        return [psnr(slices, clean, names[0], clean_names[0], peak)] * len(images)
    return list(map(partial(psnr, peak=peak), restored, clean, names, clean_names))


def _estimate_noise(
    restorer: ImageRestorer, images: list[ImageLike], names: list[str]
) -> list[NoiseModel]:
    frames = _first_series(restorer, images, names)
    return [restorer.estimate_noise(frames, names[0])] * len(images)


def _estimate_sigma(
    restorer: ImageRestorer, images: list[ImageLike], names: list[str]
) -> list[float]:
    frames = _first_series(restorer, images, names)
    return [restorer.estimate_sigma(frames, names[0])] * len(images)


def _first_series(
    restorer: ImageRestorer, images: list[ImageLike], names: list[str]
) -> list[Frame]:
    """Return a sequence's frames. Of a file's separate images, the first is taken."""
    frames = list(chain.from_iterable(read_sequence(restorer, images, names)))
    return split_mosaic([frames[i] for i in series_indices(frames)[0]])


def _transform_chunk(
    chunk: Array, restorer: ImageRestorer, is_section: bool, block_info: Lazy
) -> Array:
    """Restore a chunk of a Dask array, as one section of a stack or image by image."""
    place = block_info[0]  # Dask says where in the array the chunk lies.
    times = range(*place["array-location"][0])
    images, names = list(chunk), list(map(image_name, chunk, times))
    restored = np.empty(chunk.shape, float_type(chunk.dtype))
    with one_blas_thread():
        if is_section:
            of_section = restorer.at(times, place["shape"][0])
            restored[:] = _transform(of_section, images, names)
        else:
            for i, name in enumerate(names):
                [restored[i]] = _transform(restorer, [images[i]], [name])
    return restored


def _stand_in(X: Lazy) -> Images:
    """Replace a Dask array by an array of its shape, which takes no memory."""
    if not is_lazy_array(X):
        return X
    return np.broadcast_to(0, np.nan_to_num(X.shape, nan=1).astype(int))
