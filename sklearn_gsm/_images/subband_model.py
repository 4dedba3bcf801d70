"""One density for each subband of an image."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base import (
    MeanScoreMixin,
    all_or_nothing,
    check_count,
    check_weights,
    draw_seed,
)
from .._gsm.density import GSMDensity
from .._meta import check_density, seeded_clone
from .._parallel import map_tasks
from .._typing import Array, Seed
from .._wavelets.input import check_images, image_name
from .._wavelets.neighborhoods import ImageInputMixin
from .._wavelets.stencil import Neighborhood, Stencil
from .._wavelets.subbands import make_transform
from .subband_rows import (
    check_sample_size,
    even_shares,
    fit_rows,
    sample_rows,
    score_subbands,
)


class SubbandModel(MeanScoreMixin, ImageInputMixin, BaseEstimator):
    """Fit one density to the rows of each subband, and score images by them.

    Each image is one sample, so labels and weights per image work in a Pipeline, and
    ``transform`` gives features for a classifier.

    Rows overlap, so a score is not the likelihood of an image. Scores compare only
    between models with the same wavelet, levels and neighbourhood.

    Parameters
    ----------
    estimator : estimator, default=GSMDensity()
        Any density, or Pipeline that ends in one. Keys such as ``estimator__prior``
        reach the default too.
    wavelet, n_orientations, neighborhood
        As in :class:`WaveletNeighborhoods`.
    n_levels : int, default=3
        How many of the finest levels are modelled.
    max_samples : int or None, default=100_000
        The most rows that each subband is fitted to. Every image has an equal share,
        and gives all its rows if it has fewer. Scoring uses every row.
    n_jobs : int, optional
        How many images or subbands are worked on at once. Results don't change.
    random_state : int or RandomState, optional
        Fixes the rows that are kept, and seeds an ``estimator`` that has no seed.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    estimators_ : ndarray of shape (n_levels, n_orientations)
        The fitted clones of ``estimator``.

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
        estimator: Any = None,
        wavelet: str = "steerable",
        n_levels: int = 3,
        n_orientations: int = 6,
        neighborhood: str | Neighborhood = "paper",
        max_samples: int | None = 100_000,
        n_jobs: int | None = None,
        *,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.wavelet = wavelet
        self.n_levels = n_levels
        self.n_orientations = n_orientations
        self.neighborhood = neighborhood
        self.max_samples = max_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with those of the default estimator if it is in use."""
        params = super().get_params(deep)
        if deep and self.estimator is None:
            params |= {
                f"estimator__{k}": v for k, v in GSMDensity().get_params().items()
            }
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; one of the default estimator's makes it explicit."""
        is_nested = any(key.startswith("estimator__") for key in params)
        if is_nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = GSMDensity()
        return super().set_params(**params)

    @all_or_nothing
    def fit(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a sequence of images or paths; an image's weight is that of its rows."""
        images = check_images(X)
        weights = check_weights(sample_weight, len(images))
        estimator = GSMDensity() if self.estimator is None else self.estimator
        check_density(
            estimator, "estimator", is_weighted=weights is not None, of_input=False
        )
        check_count(self.n_levels, "n_levels")
        if self.max_samples is not None:
            check_count(self.max_samples, "max_samples")
        transform = make_transform(self.wavelet, self.n_orientations)
        grid = (self.n_levels, transform.n_orientations)
        self._stencils = [
            Stencil(transform, band, self.neighborhood) for band in np.ndindex(grid)
        ]
        seed = draw_seed(self.random_state)

        used, samples = self._sample(images, weights, seed)
        weights = None if weights is None else weights[used]
        tasks = [
            (seeded_clone(estimator, seed), parts, weights)
            for parts in zip(*samples, strict=True)
        ]
        fitted = self._map(fit_rows, tasks, "subband")
        self.estimators_ = np.fromiter(fitted, object).reshape(grid)
        return self

    def fit_transform(self, X: Any, y: object = None, **fit_params: Any) -> Array:
        """Fit, then transform; ``X`` may be a generator."""
        images = check_images(X) if isinstance(X, Iterator) else X
        return self.fit(images, **fit_params).transform(images)

    def transform(self, X: Any) -> Array:
        """Return the mean log-density per row, by image and by subband.

        The result has shape (n_images, n_levels * n_orientations), level by level.
        """
        means, _, dtypes = self._score(X)
        return np.array(means, np.result_type(*set(dtypes)))

    def score_samples(self, X: Any) -> Array:
        """Return each image's mean log-density over the rows of all its subbands."""
        means, counts, _ = self._score(X)
        return np.average(means, axis=1, weights=counts)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns of ``transform``: ``level0_orientation0`` and so on."""
        check_is_fitted(self)
        bands = np.ndindex(self.estimators_.shape)
        return np.array([f"level{level}_orientation{k}" for level, k in bands], object)

    def _sample(
        self, images: list[Any], weights: Array | None, seed: int
    ) -> tuple[Array, list[list[Array]]]:
        """Return which images give rows, and each one's rows by subband."""
        used = np.arange(len(images)) if weights is None else np.flatnonzero(weights)
        quotas = np.full(len(used), None)
        if self.max_samples is not None:
            quotas = even_shares(self.max_samples, len(used))
            used, quotas = used[quotas > 0], quotas[quotas > 0]
        tasks = [
            (images[i], image_name(images[i], i), n)
            for i, n in zip(used.tolist(), quotas, strict=True)
        ]
        check_sample_size(self._stencils, tasks)
        sample = partial(sample_rows, self._stencils, seed)
        return used, self._map(sample, tasks, "image")

    def _score(self, X: Any) -> list[tuple[Any, ...]]:
        check_is_fitted(self)
        tasks = [
            (image, image_name(image, i)) for i, image in enumerate(check_images(X))
        ]
        score = partial(score_subbands, self._stencils, list(self.estimators_.flat))
        return list(zip(*self._map(score, tasks, "image"), strict=True))

    def _map(
        self, function: Callable[..., Any], tasks: Sequence[Any], unit: str
    ) -> list[Any]:
        return map_tasks(
            function,
            tasks,
            self.n_jobs,
            prefer="threads",
            verbose=self.verbose,
            unit=unit,
        )
