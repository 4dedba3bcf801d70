"""What our estimators have in common, and how they handle those passed to them."""

import functools
from collections.abc import Callable
from typing import ParamSpec, Self, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from .partitions import sum_and_count
from .types import Images

P = ParamSpec("P")
T = TypeVar("T")


class MeanScoreMixin(DensityMixin):
    """Derives ``score`` from ``score_samples``."""

    def score(
        self,
        X: ArrayLike | Images,
        y: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Compute the mean log-density of the samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or sequence of images
            The samples, in the form that ``score_samples`` takes.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the mean.

        Returns
        -------
        float
            The weighted mean of ``score_samples(X)``, in nats. Higher is better.
        """
        total, count = sum_and_count(self.score_samples, X, sample_weight)
        return float(total / count)


class PreservesFloat32Mixin(TransformerMixin):
    """Tags a transformer whose output is float32 if its input is."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class AllowsMissingMixin:
    """Tags an estimator that takes NaN, pandas' NA and masks for missing values."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags


class ImageInputMixin:
    """Tags an estimator whose samples are images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


class FrozenDensity(FrozenEstimator):
    """A density that keeps its parameters through ``clone`` and ``fit``."""

    def fit(self, X: ArrayLike, y: object = None, **fit_params: object) -> Self:
        """Do nothing, since the parameters are fixed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Ignored.
        y : None
            Ignored.
        **fit_params : dict
            Ignored.

        Returns
        -------
        FrozenDensity
            The unchanged model.
        """
        return self

    def set_params(self, **params: object) -> Self:
        """Set ``estimator``, the only parameter. The base class returns nothing."""
        super().set_params(**params)
        return self


def unfitted_on_error(fit: Callable[P, T]) -> Callable[P, T]:
    """Decorate ``fit`` so that an error deletes the estimator's fitted attributes."""

    @functools.wraps(fit)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return fit(*args, **kwargs)
        except BaseException:
            for name in [name for name in vars(args[0]) if name.endswith("_")]:
                delattr(args[0], name)
            raise

    return wrapper
