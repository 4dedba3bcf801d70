"""``fit`` checks every parameter, also those that the chosen method doesn't use."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.preprocessing import StandardScaler

import sklearn_gsm as gsm

ROWS = np.random.default_rng(0).normal(size=(100, 3))
IMAGES = [np.random.default_rng(0).integers(256, size=(40, 40))]
ESTIMATORS = [
    (gsm.GSMCopula(), ROWS),
    (gsm.GSMDensity(), ROWS),
    (gsm.GSMImputer(), ROWS),
    (gsm.GSMOutlierDetector(), ROWS),
    (gsm.GSMRegressor(), ROWS),
    (gsm.DivisiveNormalizer(), ROWS),
    (gsm.DivisiveNormalizer("radial"), ROWS),
    (gsm.DivisiveNormalizer("generalized"), ROWS),
    (gsm.MonotoneCDFDensity(), ROWS),
    (gsm.TransformedDensity(StandardScaler(), gsm.GSMDensity()), ROWS),
    (gsm.WaveletNeighborhoods(), IMAGES),
    (gsm.WaveletNeighborhoods("haar"), IMAGES),
    (gsm.SubbandModel(), IMAGES),
    (gsm.SubbandModel(wavelet="haar"), IMAGES),
    (gsm.ImageDensity(), IMAGES),
    (gsm.ImageDensity(estimator=gsm.GSMDensity()), IMAGES),
    (gsm.GSMCascade(), IMAGES),
    (gsm.GSMDenoiser(), IMAGES),
    (gsm.GSMDeconvolver([[1, 1]]), IMAGES),
    (gsm.GSMDenoiser(method="wavelet"), IMAGES),
]


@pytest.mark.parametrize("value", ["junk", -0.5, np.nan, [[-1]]], ids=str)
@pytest.mark.parametrize(
    ("estimator", "X", "name"),
    [
        pytest.param(estimator, X, name, id=f"{type(estimator).__name__}{i}-{name}")
        for i, (estimator, X) in enumerate(ESTIMATORS)
        for name in estimator.get_params(deep=False)
    ],
)
def test_fit_refuses_a_meaningless_value_and_names_the_parameter(
    estimator, X, name, value
):
    estimator = clone(estimator)
    setattr(estimator, name, value)
    with pytest.raises((TypeError, ValueError), match=name):
        estimator.fit(X, X[:, 0] if is_regressor(estimator) else None)
