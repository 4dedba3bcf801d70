"""Base classes of the estimators whose samples are images.

``ImageEstimator`` runs one task per image or per subband through joblib, and
``SubbandEstimator`` adds an ``estimator`` parameter that has a default. A fit by
subband makes two passes:

1. Each image is read and decomposed once, and gives a few rows for every subband.
   ``ImageEstimator._sample_rows`` does this.
2. Each subband's rows from all images are joined, and a density is fitted to them.
   A ``RowSample`` holds them until then.

Only the rows that were drawn stay in memory between the passes.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._io.images import check_images, describe, image_name
from .._utils.estimators import ImageInputMixin, check_density, fit_weighted
from .._utils.parallel import map_tasks
from .._utils.types import Array, ImageLike, Images, Shape
from .._utils.validation import check_memory, check_weights, fits_in_memory

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
NamedImages = list[tuple[ImageLike, str]]  # Errors refer to an image by its name.

# Larger calls spend less time in an estimator's input checks, but take more memory.
ROWS_PER_CALL = 2**17
_HUGE_SHAPE = (2**24, 2**24)  # It is larger than any real image.


class RowSample(NamedTuple):
    """The rows that were drawn from some images, and the images' weights if any."""

    parts: list[Array]
    weights: Array | None

    def row_weights(self) -> Array | None:
        """Give each row the weight of its image."""
        lengths = [len(part) for part in self.parts]
        return None if self.weights is None else self.weights.repeat(lengths)

    def fit(
        self, estimator: BaseEstimator, n_columns: int | None = None
    ) -> BaseEstimator:
        """Fit an estimator to the rows, or to their first columns, and return it."""
        rows = np.concatenate([part[:, :n_columns] for part in self.parts])
        return fit_weighted(estimator, rows, self.row_weights())


def named_images(
    X: Images, sample_weight: ArrayLike | None = None
) -> tuple[NamedImages, Array | None]:
    """Check and name the images; return those of non-zero weight, and the weights."""
    images = [(x, image_name(x, i)) for i, x in enumerate(check_images(X))]
    weights = check_weights(sample_weight, len(images))
    if weights is None:
        return images, None
    return [images[i] for i in np.flatnonzero(weights)], weights[weights > 0]


class ImageEstimator(ImageInputMixin, BaseEstimator):
    """An estimator whose samples are images, and whose tasks go through joblib."""

    def _map(
        self,
        function: Callable[..., T],
        tasks: Sequence[tuple[object, ...]],
        unit: str,
        prefer: str = "threads",
    ) -> list[T]:
        """Return ``function(*task)`` for each task, in order.

        ``unit`` is what the progress bar counts, and ``prefer`` is joblib's hint.
        """
        return map_tasks(
            function, tasks, self.n_jobs, prefer=prefer, verbose=self.verbose, unit=unit
        )

    def _map_images(
        self, function: Callable[[ImageLike, str], T], X: Images
    ) -> list[T]:
        """Return ``function(image, name)`` for each image, once the model is fitted."""
        check_is_fitted(self)
        return self._map(function, named_images(X)[0], "image")

    def _sample_rows(
        self,
        sample: Callable[[ImageLike, str, float], dict[K, Array]],
        n_bytes: Callable[[Shape, float], float],
        images: NamedImages,
        weights: Array | None,
    ) -> dict[K, RowSample]:
        """Draw the training rows of every subband, in one pass over the images.

        ``max_samples`` is divided as evenly as possible among the images. An image's
        part is its quota, which is infinite if ``max_samples`` is None. An image with a
        quota of 0 isn't read. ``sample(image, name, quota)`` returns an image's rows by
        subband, and ``n_bytes(image_shape, quota)`` their total size.

        The rows must fit in memory. If the quotas ensure that for images of any size,
        nothing more is checked. Otherwise the size of each image is looked up first.
        """
        n, limit = len(images), self.max_samples
        quotas = np.diff(np.arange(n + 1) * limit // n) if limit else np.full(n, np.inf)
        used = np.flatnonzero(quotas)
        if not fits_in_memory(n_bytes(_HUGE_SHAPE, quotas.sum())):
            shapes = [describe(*images[i]).shape for i in used]
            check_memory(sum(map(n_bytes, shapes, quotas[used])))
        tasks = [(*images[i], quotas[i]) for i in used]
        drawn = dict(zip(used, self._map(sample, tasks, "image"), strict=True))
        samples = {}
        for key in dict.fromkeys(chain(*drawn.values())):
            owners = [i for i in used if key in drawn[i]]
            their_weights = None if weights is None else weights[owners]
            samples[key] = RowSample([drawn[i][key] for i in owners], their_weights)
        return samples


class SubbandEstimator(ImageEstimator):
    """An estimator of images that fits a clone of its ``estimator`` to each subband.

    A subclass defines ``_default_estimator`` to say what None stands for.
    """

    estimator: BaseEstimator | None

    def _default_estimator(self) -> BaseEstimator:
        """Return a new instance of the density that ``estimator=None`` stands for."""
        raise NotImplementedError

    def _check_estimator(self, weights: Array | None, of_input: bool) -> BaseEstimator:
        """Return the density that is cloned for each subband, after checking it.

        With ``of_input``, its scores must be log-densities of the rows that it is
        given, and not of a transform of them.
        """
        estimator = self.estimator
        if estimator is None:
            estimator = self._default_estimator()
        weighted = weights is not None
        check_density(estimator, "estimator", is_weighted=weighted, of_input=of_input)
        return estimator

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Get the parameters, with those of the default estimator if it is in use.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of nested estimators, under names such as
            ``estimator__prior``.

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        params = super().get_params(deep)
        if deep and self.estimator is None:
            nested = self._default_estimator().get_params()
            params |= {f"estimator__{name}": value for name, value in nested.items()}
        return params

    def set_params(self, **params: object) -> Self:
        """Set parameters, including those of the default estimator.

        Parameters
        ----------
        **params : dict
            The new values, by name. If ``estimator`` is None, a name such as
            ``estimator__prior`` first replaces it with the default estimator.

        Returns
        -------
        self
            This estimator.
        """
        is_nested = any(key.startswith("estimator__") for key in params)
        if is_nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = self._default_estimator()
        return super().set_params(**params)
