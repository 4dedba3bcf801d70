"""Invariants on inputs that Hypothesis generates. They are the same on every run."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_gsm import (
    DivisiveNormalizer,
    GammaPrior,
    GeneralizedLaplacePrior,
    GSMDenoiser,
    GSMDensity,
    LogNormalPrior,
    MonotoneCDFDensity,
    StablePrior,
    SteerablePyramid,
    StudentPrior,
)

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
priors = st.one_of(
    st.floats(0.3, 50).map(GammaPrior),
    st.floats(0.5, 100).map(StudentPrior),
    st.floats(0.5, 2).map(StablePrior),
    st.floats(0.3, 2).map(GeneralizedLaplacePrior),
    st.floats(0.01, 2).map(LogNormalPrior),
)
prior_names = st.sampled_from(
    ["nonparametric", "student", "lognormal", "stable", "gaussian"]
)


@st.composite
def tables(draw, widths=(1, 4)):
    """Generate skewed, heavy-tailed, correlated rows."""
    rng, d = draw(generators), draw(st.integers(*widths))
    X = rng.standard_t(draw(st.floats(1, 30)), (draw(st.integers(60, 400)), d))
    skewed = X + draw(st.floats(0, 0.9)) * np.abs(X)
    return skewed @ (np.eye(d) + rng.uniform(-0.2, 0.2, (d, d)))


@quick
@given(
    generators,
    st.integers(9, 70),
    st.integers(9, 70),
    st.integers(1, 4),
    st.integers(1, 7),
    st.sampled_from(["mirror", "periodic"]),
)
def test_the_pyramid_inverts_and_keeps_energy(
    rng, height, width, n_levels, n_orientations, boundary
):
    image = rng.normal(size=(height, width))
    pyramid = SteerablePyramid(n_levels, n_orientations, boundary)
    bands = pyramid.decompose(image)
    assert_allclose(pyramid.reconstruct(bands), image, atol=1e-10)
    assert_allclose(sum(np.sum(band**2) for band in bands.values()), np.sum(image**2))


@settings(quick, max_examples=12)
@given(priors)
def test_any_prior_is_normalized_and_its_quantiles_invert(integral, prior):
    model = GSMDensity.from_parameters(0, 3, prior)
    assert_allclose(integral(model.score_samples, 0, 1e-17, 1e17, 8001), 1, atol=1e-5)
    levels = np.array([[1e-9, 0.01, 0.3, 0.6, 0.999]]).T
    assert_allclose(model.cdf(model.ppf(levels)), levels, rtol=1e-6)


@quick
@given(priors, st.integers(1, 30))
def test_densities_and_tail_probabilities_fall_with_the_radius(prior, d):
    model = GSMDensity.from_parameters(np.zeros(d), np.eye(d), prior)
    X = np.outer(np.logspace(-2, 9, 200), np.ones(d))
    assert (np.diff(model.score_samples(X)) < 0).all()
    assert (np.diff(model.tail_probability(X)) < 1e-9).all()
    assert (np.diff(model.multipliers(X[:100])) > -1e-6).all()


@quick
@given(
    tables(),
    st.sampled_from([MonotoneCDFDensity(), DivisiveNormalizer("radial", whiten=True)]),
)
def test_bijections_invert(X, transformer):
    Y = transformer.fit(X).transform(3 * X)
    assert_allclose(transformer.inverse_transform(Y), 3 * X, rtol=1e-6, atol=1e-7)


@quick
@given(tables(widths=(1, 1)))
def test_a_fitted_cdf_increases_and_its_density_is_normalized(integral, X):
    model = MonotoneCDFDensity().fit(X)
    grid = np.sinh(np.linspace(-20, 20, 500))[:, None]
    assert (np.diff(model.transform(grid), axis=0) > 0).all()
    assert_allclose(integral(model.score_samples, np.median(X)), 1, atol=1e-3)


@quick
@given(tables(), prior_names, generators)
def test_a_gsm_is_equivariant_to_units_and_ignores_row_order(X, prior, rng):
    scale = 10 ** rng.uniform(-6, 6, X.shape[1])
    offset = rng.normal(0, 100, X.shape[1])
    moved = (X + offset) * scale
    scores = GSMDensity(prior).fit(rng.permutation(moved)).score_samples(moved)
    expected = GSMDensity(prior).fit(X).score_samples(X)
    assert_allclose(scores + np.log(scale).sum(), expected, rtol=1e-4, atol=1e-3)


@settings(quick, max_examples=6)
@given(generators, st.integers(33_000, 90_000), st.integers(1, 3), st.booleans())
def test_a_gsm_ignores_the_number_of_jobs(rng, n_rows, n_components, conditional):
    X = rng.standard_t(4, (n_rows, 2)) + 9 * rng.integers(3, size=(n_rows, 1))
    model = GSMDensity("student", n_components, conditional=conditional, random_state=0)
    one_job = clone(model).set_params(n_jobs=1).fit(X)
    two_jobs = clone(model).set_params(n_jobs=2).fit(X)
    assert_allclose(one_job.score_samples(X), two_jobs.score_samples(X), rtol=1e-6)


@settings(quick, max_examples=10)
@given(
    generators,
    st.integers(1, 60),
    st.integers(1, 60),
    st.sampled_from(["patch", "wavelet"]),
)
def test_denoising_commutes_with_negation_and_offsets(rng, height, width, method):
    image = rng.normal(size=(height, width)).cumsum(axis=1)
    denoised, negated = GSMDenoiser(1, method).transform([image, 50 - image])
    assert_allclose(50 - negated, denoised, atol=1e-3)
