"""The information criteria of a density estimator that counts its parameters."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._utils.estimators import MeanScoreMixin
from .._utils.partitions import sum_and_count
from .columnwise import is_joint


class InformationCriteriaMixin(MeanScoreMixin):
    """Derives ``aic`` and ``bic`` from ``score_samples`` and ``n_parameters_``."""

    @available_if(is_joint)
    def aic(self, X: ArrayLike) -> float:
        """Compute Akaike's information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        float
            ``-2 log L + 2 n_parameters_``. Lower is better.
        """
        total, _ = sum_and_count(self.score_samples, X)
        return float(-2 * total + 2 * self.n_parameters_)

    @available_if(is_joint)
    def bic(self, X: ArrayLike) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        float
            ``-2 log L + log(n_samples) n_parameters_``. Lower is better.
        """
        total, count = sum_and_count(self.score_samples, X)
        return float(-2 * total + np.log(count) * self.n_parameters_)
