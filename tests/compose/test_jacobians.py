"""Affine steps get the right log-Jacobian, and steps without one are refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.decomposition import PCA, FastICA, TruncatedSVD
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from sklearn_gsm import (
    DivisiveNormalizer,
    GSMDensity,
    MonotoneCDFDensity,
    TransformedDensity,
)

AFFINE = [
    "passthrough",
    StandardScaler(),
    StandardScaler(with_std=False),
    RobustScaler(),
    MinMaxScaler((-3, 4)),
    MaxAbsScaler(),
    PCA(),
    PCA(whiten=True),
    FastICA(random_state=0),
    TruncatedSVD(2),
    FunctionTransformer(np.fliplr),
    FunctionTransformer(lambda X: X @ [[2, 1], [0, -3]] + 7),
    make_pipeline(StandardScaler(copy=False), "passthrough", make_pipeline(PCA())),
]


def test_a_search_over_affine_maps_gives_equal_scores(X):
    model = TransformedDensity("passthrough", GaussianMixture(reg_covar=0))
    frozen = FrozenEstimator(make_pipeline(StandardScaler(), PCA(whiten=True)).fit(X))
    search = GridSearchCV(
        model, {"transformer": [*AFFINE, frozen]}, error_score="raise"
    ).fit(X)
    scores = search.cv_results_["mean_test_score"]
    assert_allclose(scores, scores[0], rtol=1e-10)


@pytest.mark.parametrize(
    ("transformer", "density", "reason"),
    [
        (DivisiveNormalizer(), GSMDensity(), "method='radial'"),
        (DivisiveNormalizer("posterior"), GSMDensity(), "method='radial'"),
        (DivisiveNormalizer("radial", columns="center"), GSMDensity(), "columns='all'"),
        (
            make_pipeline(StandardScaler(), QuantileTransformer()),
            GSMDensity(),
            "no log_det_jacobian",
        ),
        (MonotoneCDFDensity(output_distribution="uniform"), GSMDensity(), "outside"),
        (MinMaxScaler(clip=True), GSMDensity(), "clip"),
        (FunctionTransformer(lambda X: X @ np.ones((2, 2))), GSMDensity(), "singular"),
        (
            FunctionTransformer(lambda X: X.clip(-1e3, None)),
            GSMDensity(),
            "inverse_func",
        ),
        (PCA(1), GSMDensity(), "keeps 1 of 2"),
        (StandardScaler(), GSMDensity(conditional=True), "conditional"),
        (StandardScaler(), make_pipeline(PCA(), GSMDensity()), "no Jacobian"),
    ],
)
def test_what_has_no_density_is_refused_with_the_reason(
    X, transformer, density, reason
):
    with pytest.raises(ValueError, match=reason):
        TransformedDensity(transformer, density).fit(X)


def test_independent_components_find_the_density_of_mixed_sources(rng):
    mixing, sources = np.array([[2, 1], [-1, 3e3]]), rng.laplace(size=(5000, 2))
    X = sources @ mixing + 1e6
    model = TransformedDensity(FastICA(random_state=0), MonotoneCDFDensity()).fit(X)
    truth = stats.laplace.logpdf(sources).sum(axis=1) - np.log(np.linalg.det(mixing))
    assert model.score(X) == pytest.approx(truth.mean(), abs=0.01)
    drawn = (model.sample(3000, random_state=0) - 1e6) @ np.linalg.inv(mixing)
    assert stats.kstest(drawn.ravel(), "laplace").statistic < 0.025


def test_whitening_a_repeated_column_is_refused(X):
    model = TransformedDensity(PCA(whiten=True), GSMDensity())
    with pytest.raises(ValueError, match="almost no variance"):
        model.fit(np.c_[X, X[:, 0]])


def test_a_frozen_step_is_checked_like_any_other(X):
    frozen = FrozenEstimator(make_pipeline(MinMaxScaler(clip=True)).fit(X))
    with pytest.raises(ValueError, match="clip"):
        TransformedDensity(frozen, GSMDensity()).fit(X)
