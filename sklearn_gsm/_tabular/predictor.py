"""What the regressor and the imputer share: an ensemble, and a density of its rows."""

from functools import cached_property

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._utils.types import Array, RandomStateLike
from .._utils.validation import check_common_parameters, check_count, draw_seed
from .base import MAX_COUNT, TableEstimator, check_n_components
from .copula.estimator import GSMCopula
from .em import Method
from .ensemble import N_FOLDS, Ensembles
from .mixture import StudentMixture
from .schema import Schema
from .table import Coordinates, Table, sample_rows


class BasePredictor(TableEstimator):
    """An ensemble of Student mixtures, which is conditioned on observed values."""

    n_components: int | str
    n_estimators: int
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: bool

    _takes_empty_columns = True

    @cached_property
    def density_(self) -> GSMCopula:
        """A ``GSMCopula`` of the training rows, which is fitted on first use.

        A predictor's own mixtures take discrete values as points, which is enough to
        predict from. As a density, they would understate those columns' dependence.
        """
        check_is_fitted(self)
        schema, rows, weights = self._sample
        density = GSMCopula(n_jobs=self.n_jobs, random_state=self.random_state)
        density._schema, density.n_features_in_ = schema, rows.shape[1]
        if hasattr(self, "feature_names_in_"):
            density.feature_names_in_ = np.array(schema.names, object)
        return density._fit(rows, weights, None)

    def _check_parameters(self) -> None:
        check_common_parameters(self)
        check_count(self.n_estimators, "n_estimators", N_FOLDS, MAX_COUNT)
        check_n_components(self.n_components)

    def _ensembles(self, table: Table, method: Method) -> Ensembles:
        size, seed = check_n_components(self.n_components), draw_seed(self.random_state)
        options = self.n_estimators, seed, self.n_jobs, self.verbose
        return Ensembles(table, method, size, *options)

    def _store(
        self,
        members: list[StudentMixture],
        coordinates: Coordinates,
        schema: Schema,
        rows: Array,
        weights: Array,
    ) -> None:
        """Keep the fit, and a sample of the rows for ``density_``."""
        self._members, self._coordinates = members, coordinates
        self.n_components_ = max(len(member.weights) for member in members)
        chosen = sample_rows(rows, np.random.default_rng(0))
        self._sample = schema, rows[chosen], weights[chosen]
        self.__dict__.pop("density_", None)
