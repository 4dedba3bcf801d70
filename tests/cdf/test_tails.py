"""Each side's tail follows that side's data."""

import numpy as np
import pytest
from scipy import stats

from sklearn_gsm import MonotoneCDFDensity


@pytest.mark.parametrize("sign", [1, -1])
def test_one_side_is_gaussian_and_the_other_cauchy(rng, sign):
    x = np.r_[-abs(rng.normal(size=10_000)), abs(rng.standard_cauchy(10_000))]
    model = MonotoneCDFDensity().fit(sign * x[:, None])
    light, heavy = sign * model.ppf([[1e-3], [1 - 1e-3]])[::sign, 0]
    assert light == pytest.approx(stats.norm.ppf(1e-3), rel=0.1)
    assert heavy == pytest.approx(stats.cauchy.isf(1e-3), rel=0.5)
    assert (sign * model.sample(200_000, random_state=0)).min() > 4 * x.min()


@pytest.mark.parametrize("outliers", [[1e30], [-9999] * 5, [-80, 60, 90]], ids=str)
def test_a_few_outliers_leave_the_tails_alone_and_score_low(rng, outliers):
    X = rng.normal(size=(5000, 1))
    model = MonotoneCDFDensity().fit(np.r_[X, np.c_[outliers]])
    assert model.score(X) == pytest.approx(stats.norm.logpdf(X).mean(), abs=0.005)
    assert np.abs(model.ppf([[0.003], [0.997]])).max() < 3.1
    assert model.score_samples(np.c_[outliers]).max() < stats.norm.logpdf(4)
