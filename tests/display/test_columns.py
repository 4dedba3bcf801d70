"""The displays of single columns draw the true proportions, masses and CDF."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_gsm import GSMCopula, GSMDensity, MonotoneCDFDensity
from sklearn_gsm.display import CDFDisplay, HistogramDisplay, MarginalsDisplay
from sklearn_gsm.metrics import histogram_divergence


def test_a_histogram_shows_each_models_bin_masses(rng, ax):
    x = rng.laplace(size=5000)
    for model in (stats.norm(), stats.laplace()):
        name = model.dist.name
        display = HistogramDisplay.from_estimator(model, x, bins=50, ax=ax, name=name)
        expected = np.diff(model.cdf(display.edges)) / np.diff(display.edges)
        assert_allclose(display.line_.get_ydata(), expected, atol=1e-12)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(labels) == 3
    assert labels[2] == f"laplace, ΔH/H = {histogram_divergence(x, model, 50):.2g}"


@pytest.mark.parametrize("model", [GSMDensity(), MonotoneCDFDensity()], ids=repr)
def test_a_fitted_cdf_lies_on_the_empirical_one(rng, ax, model):
    frame = pd.DataFrame({"x": rng.logistic(size=20_000)})
    display = CDFDisplay.from_estimator(model.fit(frame), frame, ax=ax)
    empirical_cdf = display.empirical_line_.get_ydata()
    assert_allclose(display.cdf_line_.get_ydata(), empirical_cdf, atol=0.01)
    true_density = stats.logistic.pdf(display.x)
    assert_allclose(display.density_line_.get_ydata(), true_density, atol=0.015)


def test_other_data_on_the_same_axes_get_another_histogram(rng, ax):
    for x in rng.normal(size=(2, 500)):
        display = HistogramDisplay.from_estimator(stats.norm(), x, bins=20, ax=ax)
        expected, _ = np.histogram(x, 20, density=True)
        assert_allclose(display.histogram_.get_data().values, expected)


def test_each_column_is_drawn_under_its_distribution(rng):
    n = 4000
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "count": rng.poisson(3, n),
            "amount": rng.lognormal(size=n) * (rng.random(n) < 0.1),
            "constant": 5.0,
        }
    )
    model = GSMCopula(1, random_state=0).fit(frame)
    display = MarginalsDisplay.from_estimator(model, frame)
    assert [ax.get_title() for ax in display.axes_] == list(frame)
    assert [ax.get_yscale() for ax in display.axes_[1:3]] == ["linear", "log"]
    for truth, line in zip(
        [stats.norm, stats.poisson(3)], display.lines_, strict=False
    ):
        values, edges, _ = line.get_data()
        assert_allclose(values, np.diff(truth.cdf(edges)), atol=0.015)
    assert_allclose(np.diff(display.edges[1]), 1)
    for histogram, line in zip(display.histograms_, display.lines_, strict=True):
        assert_allclose(histogram.get_data()[0], line.get_data()[0], atol=0.02)

    other, first = GSMDensity("student").fit(frame), display.axes_[0]
    options = {"columns": ["size"], "name": "GSM"}
    MarginalsDisplay.from_estimator(other, frame, axes=[first], **options)
    labels = [text.get_text() for text in first.get_legend().get_texts()]
    assert labels == ["data", "model", "GSM"]
    with pytest.raises(ValueError, match="axes must have 4"):
        display.plot([first])
    with pytest.raises(ValueError, match="no observed value in 'size'"):
        MarginalsDisplay.from_estimator(model, frame.assign(size=np.nan))
    pyplot.close(display.figure_)
