"""Every density scores a value on a step as the mass of its cell, over the step."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from sklearn_gsm import GSMCopula, GSMDensity, MonotoneCDFDensity, TransformedDensity

JOINT = [
    GSMDensity(),
    GSMDensity("gamma"),
    GSMDensity("student", 3, random_state=0),
    GSMDensity(n_components=6, shrinkage=None, random_state=0),
    MonotoneCDFDensity(),
    GSMCopula(2, random_state=0),
    TransformedDensity(StandardScaler(), GSMDensity()),
    TransformedDensity(PCA(), GSMDensity("student", 3, random_state=0)),
    TransformedDensity(PowerTransformer(), MonotoneCDFDensity()),
    TransformedDensity(
        FunctionTransformer(np.log1p), GaussianMixture(4, random_state=0)
    ),
    TransformedDensity(MonotoneCDFDensity(output_distribution="normal"), GSMDensity()),
]
TABLES = {
    "rare counts": lambda rng: rng.poisson(0.2, (2000, 2)),
    "counts": lambda rng: rng.poisson(rng.gamma(4, 1, (2000, 1)), (2000, 2)),
    "flags": lambda rng: rng.random((2000, 2)) < [0.03, 0.5],
    "constant": lambda rng: np.c_[rng.poisson(3, 300), np.full(300, 7)],
    "zero rows": lambda rng: rng.poisson(6, (2000, 2)) * (rng.random((2000, 1)) < 0.6),
}
LATTICE = np.array(list(product(range(-12, 40), repeat=2)), float)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("density", JOINT, ids=repr)
def test_the_masses_of_all_cells_sum_to_nearly_one_and_no_more(rng, density, table):
    scores = clone(density).fit(TABLES[table](rng).astype(float)).score_samples(LATTICE)
    # A TransformedDensity averages over a few points, which can err either way.
    slack = 0.1 if isinstance(density, TransformedDensity) else 1e-6
    assert 0.85 < np.exp(scores).sum() < 1 + slack
    assert scores.max() < 0


@pytest.mark.parametrize("density", JOINT, ids=repr)
def test_no_model_beats_the_true_probabilities_of_sparse_counts(rng, density):
    X, new = rng.poisson(0.2, (2, 3000, 6))
    truth = stats.poisson.logpmf(new, 0.2).sum(axis=1).mean()
    scores = clone(density).fit(X).score_samples(new)
    assert truth - 1.5 < scores.mean() < truth + 0.02
    assert scores.max() < 0


@pytest.mark.parametrize("density", JOINT[:6], ids=repr)
def test_the_step_only_shifts_the_scores(rng, density):
    X = TABLES["counts"](rng)
    scores = [clone(density).fit(rows).score_samples(rows) for rows in (X, X / 4 + 0.1)]
    assert_allclose(scores[1] + 2 * np.log(1 / 4), scores[0], atol=1e-3)


@pytest.mark.parametrize(
    "density",
    [
        MonotoneCDFDensity(),
        GSMDensity(conditional=True),
        GSMDensity("student", conditional=True),
    ],
    ids=repr,
)
def test_a_search_over_bin_widths_finds_nothing_to_gain_by_leaving_it_out(rng, density):
    X = rng.poisson(0.2, (3000, 3))
    search = GridSearchCV(density, {"bin_width": [None, 1]}, cv=2).fit(X)
    without, given = search.cv_results_["mean_test_score"]
    assert without < 0
    assert without < given + 0.1


@pytest.mark.parametrize("prior", ["nonparametric", "student"])
def test_a_conditional_score_is_a_difference_of_the_cdf(rng, prior):
    X = np.c_[np.zeros(2000), rng.standard_t(4, 2000)]
    X[:, 0] = np.round(X[:, 1] + 9 * rng.standard_t(4, 2000)) / 2
    model = GSMDensity(prior, conditional=True).fit(X)
    cdf = model.predict_distribution(X).cdf
    masses = cdf(X[:, 0] + 0.25) - cdf(X[:, 0] - 0.25)
    assert_allclose(model.score_samples(X), np.log(masses / 0.5), atol=3e-4)


def test_a_joint_score_is_near_the_exact_mass_of_the_cell(rng):
    normal = stats.multivariate_normal([0, 0], [[9, 3], [3, 4]])
    model = GSMDensity.from_parameters([0, 0], normal.cov, "gaussian", steps=[1, 1])
    X = normal.rvs(50, random_state=rng).round()
    masses = [normal.cdf(x + 0.5, lower_limit=x - 0.5) for x in X]
    assert np.abs(model.score_samples(X) - np.log(masses)).mean() < 0.02


def test_masses_sum_to_at_most_one_over_the_observed_columns(rng):
    X = np.c_[rng.poisson(0.3, (1000, 2)), np.ones(1000), rng.standard_t(3, 1000)]
    model, rows = GSMDensity().fit(X), np.full((len(LATTICE), 4), np.nan)
    rows[:, 1:3] = LATTICE
    assert 0.8 < np.exp(model.score_samples(rows)).sum() < 1 + 1e-6


def test_steps_are_kept_by_marginals_and_by_stored_parameters(rng):
    X = np.c_[
        rng.poisson(2, 1000), rng.normal(size=1000), rng.normal(size=1000).round(1)
    ]
    model = GSMDensity().fit(X)
    assert_allclose(model.steps_, [1, 0, 0.1])
    assert_allclose(model.marginal([2, 1]).steps_, [0.1, 0])
    assert not model.project([1, 1, 1]).steps_.any()
    parameters = model.locations_, model.scatters_, model.priors_
    rebuilt = GSMDensity.from_parameters(*parameters, steps=model.steps_)
    assert_allclose(rebuilt.score_samples(X), model.score_samples(X))
    with pytest.raises(ValueError, match="steps"):
        GSMDensity.from_parameters(*parameters, steps=[1, -1, 0])
