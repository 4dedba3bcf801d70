"""Conditional distributions against closed forms and against quadrature."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import sklearn_gsm as gsm
from sklearn_gsm import GSMDensity

LOCATION = np.array([1.0, -2.0, 0.5])
SCATTER = np.array([[2.0, 0.8, -0.5], [0.8, 1.0, 0.1], [-0.5, 0.1, 3.0]])
NAN = np.nan
ROWS = np.array([[0, -1, 2], [9, 12, -20], [NAN, NAN, 1], [3, 0, NAN], [0, NAN, NAN]])
PRIORS = [
    gsm.GammaPrior(0.7),
    gsm.GammaPrior(20),
    gsm.LogNormalPrior(0.8),
    gsm.StablePrior(1.5),
    gsm.GeneralizedLaplacePrior(0.8),
    gsm.NonparametricPrior(np.log([1, 100, 1e6]), [90, 9, 1]),
    stats.uniform(0.5, 2),
]


def closed_form(df):
    """The conditional distribution of column 0 of a Student, or of a Gaussian."""
    parameters = []
    for x in ROWS - LOCATION:
        o = 1 + np.flatnonzero(~np.isnan(x[1:]))
        inverse = np.linalg.inv(SCATTER[np.ix_(o, o)])
        slopes, r2 = SCATTER[0, o] @ inverse, x[o] @ inverse @ x[o]
        variance = SCATTER[0, 0] - slopes @ SCATTER[o, 0]
        parameters.append([len(o), r2, LOCATION[0] + slopes @ x[o], variance])
    d, r2, location, variance = np.transpose(parameters)
    if df is None:
        return stats.norm(location, np.sqrt(variance))
    return stats.t(df + d, location, np.sqrt(variance * (df + r2) / (df + d)))


def mixture(prior, **spike):
    locations, scatters = [LOCATION, -LOCATION], [SCATTER, np.diag([0.3, 2, 1])]
    return GSMDensity.from_parameters(locations, scatters, prior, [0.7, 0.3], **spike)


class Student(gsm.StudentPrior):
    """A prior that isn't recognized as having a closed form."""


@pytest.mark.parametrize(
    ("prior", "df"),
    [
        (gsm.GaussianPrior(), None),
        (gsm.StudentPrior(3), 3),
        (Student(3), 3),
        (Student(200), 200),
    ],
    ids=repr,
)
def test_closed_forms(prior, df):
    model = GSMDensity.from_parameters(LOCATION, SCATTER, prior)
    found, expected = model.predict_distribution(ROWS), closed_form(df)
    x = np.array([-1e6, -30, -3, 0.2, 4, 35, 1e4])[:, None]
    for method in ("logpdf", "logcdf", "logsf"):
        values = getattr(expected, method)(x)
        is_finite = np.isfinite(values)
        result = getattr(found, method)(x)
        assert np.isfinite(result).all()
        assert_allclose(result[is_finite], values[is_finite], rtol=1e-6, atol=1e-7)
    q = np.array([0, 1e-40, 1e-6, 0.05, 0.5, 0.9, 1])[:, None]
    assert_allclose(found.ppf(q), expected.ppf(q), rtol=1e-6, atol=1e-6)
    assert_allclose(found.isf(q), expected.isf(q), rtol=1e-6, atol=1e-6)
    assert_allclose(found.interval(0.9), expected.interval(0.9), atol=1e-6)
    assert_allclose(found.mean(), expected.mean())
    assert_allclose(found.std(), expected.std(), rtol=1e-6)


@pytest.mark.parametrize(("df", "t"), [(3, 1e120), (300, 500), (1e4, 60)])
def test_a_student_tail_is_right_where_it_would_underflow(df, t):
    model = GSMDensity.from_parameters(0, 1, gsm.StudentPrior(df))
    with mpmath.workdps(40):
        x = df / (df + mpmath.mpf(t) ** 2)
        log_pdf = (df + 1) / 2 * mpmath.log(x) - mpmath.log(mpmath.beta(df / 2, 0.5))
        series = mpmath.hyp2f1((df + 1) / 2, 1, df / 2 + 1, x)
        expected = float(log_pdf + mpmath.log(series * t / df**1.5))
    assert model.predict_distribution([[0]]).logsf(t) == pytest.approx(expected)


@pytest.mark.parametrize("family", [gsm.StudentPrior, Student])
def test_moments_that_do_not_exist_are_not_finite(family):
    model = GSMDensity.from_parameters(LOCATION, SCATTER, family(0.7))
    found, expected = model.predict_distribution(ROWS), closed_form(0.7)
    assert_allclose(found.mean(), np.r_[expected.mean()[:4], np.nan])
    assert_allclose(found.var(), np.r_[expected.var()[:4], np.inf], rtol=1e-6)
    assert_allclose(found.ppf(1e-9), expected.ppf(1e-9), rtol=1e-6)


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: repr(prior)[:30])
@pytest.mark.parametrize("row", range(3))
def test_any_prior_agrees_with_quadrature_of_the_joint_density(prior, row):
    model, x = mixture(prior), ROWS[row]
    kept = [0, *(1 + np.flatnonzero(~np.isnan(x[1:])))]
    joint, found = model.marginal(kept), model.predict_distribution([x])

    def terms(start, sign):
        """The nodes and log-terms of the trapezoid rule, from ``start`` outward."""
        offsets = np.exp(np.arange(-25, 25, 0.02))
        y = start + sign * offsets
        rows = np.c_[y, np.tile(x[kept[1:]], (len(y), 1))]
        return y, joint.score_samples(rows) + np.log(0.02 * offsets)

    y, log_terms = np.hstack([terms(0, -1), terms(0, 1)])
    log_total = special.logsumexp(log_terms)
    for value in (-300, -5, 0.7, 40):
        expected = joint.score_samples([[value, *x[kept[1:]]]]) - log_total
        assert_allclose(found.logpdf(value), expected, rtol=1e-6, atol=1e-5)
        sign, method = (-1, found.logcdf) if value < 0 else (1, found.logsf)
        expected = special.logsumexp(terms(value, sign)[1]) - log_total
        assert_allclose(method(value), expected, rtol=1e-6, atol=1e-5)
    weights = np.exp(log_terms - log_total)
    assert_allclose(found.mean(), weights @ y, atol=1e-4)
    assert_allclose(found.var(), weights @ (y - weights @ y) ** 2, rtol=1e-4)
    q = np.array([1e-30, 1e-4, 0.3, 0.99])
    assert_allclose(found.cdf(found.ppf(q)), q, rtol=1e-6)


@pytest.mark.parametrize("prior", [gsm.StudentPrior(2), gsm.GammaPrior(0.7)], ids=repr)
def test_draws_follow_the_cdf(prior):
    found = mixture(prior).predict_distribution(ROWS)
    draws = found.rvs((1500, 5), random_state=0)
    for levels in found.cdf(draws).T:
        assert stats.kstest(levels, "uniform").pvalue > 0.002
    assert_array_equal(found.rvs(random_state=1), found.rvs(5, random_state=1))
    assert found.rvs(random_state=np.random.default_rng(0)).shape == (5,)


def test_a_spike_takes_over_only_where_the_context_is_its_own():
    prior, rows = gsm.StudentPrior(4), [[NAN, 0, 0], [NAN, 0, 1], [NAN, NAN, NAN]]
    model = mixture(prior, spike_weight=0.3, spike_location=[2, 0, 0])
    found, plain = (m.predict_distribution(rows) for m in (model, mixture(prior)))
    assert_allclose(found.mean(), [2, plain.mean()[1], 0.6 + 0.7 * plain.mean()[2]])
    assert_allclose(found.cdf(2.1) - found.cdf(1.9), [1, 0.03, 0.32], atol=0.03)
    assert_allclose(found.cdf(3)[2], model.cdf([[3, 0, 0]])[0, 0])
    assert_allclose(found.ppf(0.6)[[0, 2]], 2, atol=1e-6)
    at_spike = found.rvs((2000, 3), random_state=0) == 2
    assert_allclose(at_spike.mean(axis=0), [1, 0, 0.3], atol=0.03)
    whole = np.array([[2, 0, 0], [5, 0, 0], [2, 0, 1]])
    ratio = model.score_samples(whole) - model.marginal([1, 2]).score_samples(
        whole[:, 1:]
    )
    assert_allclose(model.predict_distribution(whole).logpdf(whole[:, 0]), ratio)


@pytest.mark.parametrize("prior", ["student", "nonparametric"])
def test_the_score_of_a_conditional_model_is_its_logpdf(rng, prior):
    X = mixture(gsm.StudentPrior(4)).sample(600, random_state=0)
    X = np.c_[X, np.ones(600), X[:, 1]]
    X[:150, 0], X[:60] = 0, 0
    model = GSMDensity(prior, 2, conditional=True, random_state=0).fit(X)
    assert model.spike_weight_ == pytest.approx(0.25)
    found = model.predict_distribution(X)
    assert_allclose(found.logpdf(X[:, 0]), model.score_samples(X), atol=1e-6)
    with pytest.raises(ValueError, match="only column 0"):
        model.predict_distribution(X, column=1)


def test_constant_and_duplicated_columns_change_no_prediction():
    X = stats.multivariate_t(LOCATION, SCATTER, df=3, seed=0).rvs(500)
    wider = np.c_[X, np.full((500, 4), 7.0), X[:, 1:]]
    plain, padded = (
        GSMDensity("student").fit(A).predict_distribution(A) for A in (X, wider)
    )
    assert_allclose(padded.ppf(0.95), plain.ppf(0.95), atol=0.02, rtol=0.01)


def test_arguments_broadcast_and_are_checked():
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    X = pd.DataFrame(mixture(PRIORS[0]).sample(200, 0), columns=list("abc"))
    model = GSMDensity().fit(X)
    found = pickle.loads(pickle.dumps(model.predict_distribution(frame, "c")))
    assert_array_equal(found.mean(), model.predict_distribution(frame, -1).mean())
    assert_allclose(
        found.ppf(0.2)[3], model.predict_distribution(frame[3:4], 2).ppf(0.2)
    )
    assert found.cdf(np.zeros((4, 2, 1))).shape == (4, 2, 5)
    assert_array_equal(
        found.cdf([-np.inf, np.inf, NAN, 1e308, -1e308])[:4], [0, 1, NAN, 1]
    )
    with pytest.raises(ValueError, match=r"\(n_values, 1\)"):
        found.ppf([0.1, 0.9])
    with pytest.raises(ValueError, match="confidence"):
        found.interval(90)
    with pytest.raises(ValueError, match="size must end"):
        found.rvs(100)
    with pytest.raises(ValueError, match="column must be"):
        model.predict_distribution(frame, "d")
