"""ColumnTransformers, column names, weights and constant columns reach each step."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.compose import make_column_transformer as by_columns
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from sklearn_gsm import (
    DivisiveNormalizer,
    GSMDensity,
    MonotoneCDFDensity,
    TransformedDensity,
)

GAUSSIAN = GaussianMixture(reg_covar=0, random_state=0)
LOG = FunctionTransformer(np.log, feature_names_out="one-to-one")
KEEP = {"remainder": "passthrough"}


def frame_of(library, X, names="abc"):
    return library.DataFrame(dict(zip(names, X.T, strict=True)))


def assert_last_column_is_lognormal(model, rows, X):
    """Check the scores and samples against a Gaussian of the other two and its log."""
    Y = np.c_[X[:, :2], np.log(X[:, 2])]
    normal = stats.multivariate_normal(Y.mean(axis=0), np.cov(Y.T, bias=True))
    assert_allclose(model.score_samples(rows), normal.logpdf(Y) - Y[:, 2])
    sample = np.array(model.sample(20_000))
    sample[:, 2] = np.log(sample[:, 2])
    assert_allclose(sample.mean(axis=0), normal.mean, rtol=0.02)
    assert_allclose(np.cov(sample.T), normal.cov, atol=0.08)


@pytest.mark.parametrize(
    "transformer",
    [
        by_columns((LOG, [2]), **KEEP),
        by_columns((LOG, [-1]), ("passthrough", [1, 0])),
        by_columns((PCA(whiten=True), slice(2)), remainder=LOG),
        by_columns((LOG, [False, False, True]), (PCA(), []), ("drop", []), **KEEP),
        by_columns((make_pipeline(LOG, MinMaxScaler()), lambda X: [2]), **KEEP),
        by_columns((by_columns((LOG, [0]), **KEEP), [2, 0]), remainder=PCA()),
        make_pipeline(by_columns((PCA(), [1]), **KEEP), by_columns((LOG, [2]), **KEEP)),
        ColumnTransformer([("log", LOG, [2])], transformer_weights={"log": -3}, **KEEP),
    ],
    ids=range(8),
)
def test_columns_may_be_selected_reordered_and_nested(amounts, transformer):
    model = TransformedDensity(transformer, GAUSSIAN).fit(amounts)
    assert_last_column_is_lognormal(model, amounts, amounts)
    fitted = clone(transformer).fit(amounts)
    assert_allclose(model.transformer_.transform(amounts), fitted.transform(amounts))
    frozen = TransformedDensity(FrozenEstimator(fitted), GAUSSIAN).fit(amounts)
    assert_last_column_is_lognormal(frozen, amounts, amounts)


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_may_be_selected_by_name(amounts, library):
    frame = frame_of(library, amounts)
    first = by_columns((PCA(), ["b", "a"]), **KEEP)
    second = by_columns((LOG, ["remainder__c"]), (PCA(), ["pca__pca1"]), **KEEP)
    chained = clone(make_pipeline(first, second)).set_output(transform=library.__name__)
    frozen = FrozenEstimator(by_columns((LOG, ["c"]), **KEEP).fit(frame))
    for transformer in (by_columns((LOG, ["c"]), (PCA(), []), **KEEP), chained, frozen):
        model = TransformedDensity(transformer, GAUSSIAN).fit(frame)
        assert_last_column_is_lognormal(model, frame, amounts)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("function", [np.log, lambda x: np.log(x)])
def test_a_function_and_its_inverse_take_frames(amounts, library, function):
    frame = frame_of(library, amounts)
    transformer = by_columns((FunctionTransformer(function, np.exp), ["c"]), **KEEP)
    model = TransformedDensity(transformer, GAUSSIAN).fit(frame)
    assert_last_column_is_lognormal(model, frame, amounts)


def test_columns_may_be_selected_by_type(amounts):
    X = np.c_[amounts[:, :2], np.ceil(amounts[:, 2])]
    frame = frame_of(pd, X).astype({"c": int})
    transformer = by_columns((LOG, make_column_selector(dtype_include=int)), **KEEP)
    model = TransformedDensity(transformer, GAUSSIAN).fit(frame)
    assert_last_column_is_lognormal(model, frame, X)


@pytest.mark.parametrize("library", [pd, pl])
def test_names_reach_the_steps_and_the_density(amounts, library):
    frame = frame_of(library, amounts)
    scaled = TransformedDensity(StandardScaler(), GAUSSIAN).fit(frame)
    plain = TransformedDensity("passthrough", GAUSSIAN).fit(frame)
    assert_array_equal(scaled.transformer_.feature_names_in_, list("abc"))
    assert_array_equal(plain.density_.feature_names_in_, list("abc"))
    assert isinstance(scaled.sample(), library.DataFrame)
    assert list(scaled.sample().columns) == list("abc")
    with pytest.raises(ValueError, match="same order"):
        scaled.score_samples(frame[["c", "b", "a"]])


@pytest.mark.parametrize(
    ("transformer", "reason"),
    [
        (by_columns((LOG, ["a"])), r"drops the columns \['b', 'c'\]"),
        (by_columns(("drop", ["b"]), **KEEP), r"drops the columns \['b'\]"),
        (by_columns((LOG, ["a"]), (PCA(), ["a", "b"])), r"drops the columns \['c'\]"),
        (by_columns((LOG, [0]), (PCA(), [0]), **KEEP), r"repeats the columns \['a'\]"),
        (by_columns((PCA(1), ["a", "b"]), **KEEP), "keeps 1 of 2"),
        (by_columns((LOG, [0]), remainder=QuantileTransformer()), "log_det_jacobian"),
    ],
    ids=range(6),
)
def test_a_column_transformer_that_is_not_invertible_is_refused(
    amounts, transformer, reason
):
    with pytest.raises(ValueError, match=reason):
        TransformedDensity(transformer, GAUSSIAN).fit(frame_of(pd, amounts))


@pytest.mark.parametrize("routing", [False, True])
def test_a_step_or_the_density_can_decline_the_weights(amounts, rng, routing):
    weights = rng.integers(3, size=len(amounts))
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        density = GSMDensity("gaussian").set_fit_request(sample_weight=False)
    transformer = by_columns((scaler, [0]), (StandardScaler(), [1]), **KEEP)
    with config_context(enable_metadata_routing=routing):
        model = TransformedDensity(transformer, density)
        model.fit(amounts, sample_weight=weights)
    declining, accepting, _ = model.transformer_.named_transformers_.values()
    assert declining.mean_ == pytest.approx(amounts[:, 0].mean())
    assert accepting.mean_ == pytest.approx(np.average(amounts[:, 1], weights=weights))
    assert model.density_.location_[2] == pytest.approx(amounts[:, 2].mean())


@pytest.mark.parametrize("routing", [False, True])
def test_an_inner_search_fits_and_scores_with_the_weights(amounts, routing):
    logs, folds = np.log(amounts), KFold(2)
    weights = 1 + 5 * (logs[:, 0] > 0)
    search = GridSearchCV(GSMDensity(), {"prior": ["gaussian"]}, cv=folds)
    with config_context(enable_metadata_routing=routing):
        model = TransformedDensity(LOG, search).fit(amounts, sample_weight=weights)
    scores = []
    for train, test in folds.split(logs):
        rows = logs[train].repeat(weights[train], axis=0)
        normal = stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T, bias=True))
        scores.append(np.average(normal.logpdf(logs[test]), weights=weights[test]))
    assert model.density_.best_score_ == pytest.approx(np.mean(scores), abs=1e-4)
    sample = np.log(model.sample(20_000, random_state=0))
    assert_allclose(sample.mean(axis=0), np.average(logs, 0, weights), atol=0.02)


def test_a_step_without_weights_ignores_rows_of_weight_zero(amounts):
    model = TransformedDensity(PowerTransformer(), GSMDensity("gaussian"))
    is_kept = amounts[:, 0] < 2
    expected = clone(model).fit(amounts[is_kept]).score_samples(amounts)
    model.fit(amounts, sample_weight=is_kept)
    assert_allclose(model.score_samples(amounts), expected, atol=1e-6)


@pytest.mark.parametrize("value", [0, -7e9, [0.3, 0.1 + 0.2]], ids=str)
def test_a_constant_column_adds_the_same_under_every_transformer(amounts, value):
    narrow = amounts[:500]
    wide = np.insert(narrow, 1, np.resize(value, len(narrow)), axis=1)
    transformers = ["passthrough", StandardScaler(), MinMaxScaler(), PCA(whiten=True)]
    transformers += [LOG, PowerTransformer("box-cox"), MonotoneCDFDensity((3,))]
    transformers += [DivisiveNormalizer("radial", prior="student")]
    pairs = [(t, t) for t in transformers] + [(PCA(3), PCA(4))]
    pairs += [
        tuple(
            make_pipeline(
                by_columns((LOG, logged), **KEEP),
                by_columns((PowerTransformer(), [last]), **KEEP),
            )
            for logged, last in [([2], 2), ([1, 3], 3)]
        )
    ]
    gains = []
    for for_narrow, for_wide in pairs:
        density = GSMDensity("student", random_state=0)
        without = TransformedDensity(for_narrow, density).fit(narrow)
        model = TransformedDensity(for_wide, density).fit(wide)
        gains.append(model.score_samples(wide) - without.score_samples(narrow))
        sample = model.sample(50)
        assert_allclose(sample[:, 1], wide[0, 1], rtol=1e-15)
        assert_allclose(np.delete(sample, 1, axis=1), without.sample(50), rtol=1e-6)
    assert_allclose(gains, gains[0][0], atol=1e-6)


def test_a_constant_column_keeps_its_name_and_its_place(amounts):
    frame = frame_of(pd, np.insert(amounts, 0, 0, axis=1), "zabc")
    transformer = make_pipeline(
        StandardScaler(), by_columns((PCA(), ["z", "c"]), **KEEP)
    )
    model = TransformedDensity(transformer.set_output(transform="pandas"), GAUSSIAN)
    plain = TransformedDensity("passthrough", GAUSSIAN).fit(frame)
    assert_allclose(model.fit(frame).score_samples(frame), plain.score_samples(frame))
    assert_array_equal(model.constant_columns_, [0])


def test_a_constant_column_of_an_array_passes_steps_that_return_frames(amounts):
    X = np.insert(amounts, 0, 1, axis=1)
    transformer = make_pipeline(StandardScaler(), by_columns((PCA(), ["x3"]), **KEEP))
    plain = TransformedDensity("passthrough", GAUSSIAN).fit(X)
    with config_context(transform_output="pandas"):
        scores = TransformedDensity(transformer, GAUSSIAN).fit(X).score_samples(X)
    assert_allclose(scores, plain.score_samples(X))


def test_a_constant_column_has_mass_one_and_another_value_is_an_outlier(X, integral):
    wide = np.c_[X, np.zeros(len(X))]
    model = TransformedDensity(StandardScaler(), GSMDensity("student")).fit(wide)
    others = GSMDensity("student").fit(X).score(X[:1])

    def log_density(x):
        return model.score_samples(np.c_[np.tile(X[0], (len(x), 1)), x]) - others

    assert integral(log_density) == pytest.approx(1, abs=1e-3)
    assert model.tail_probability([[5, -2, 0]]) > 0.5
    assert model.tail_probability([[5, -2, 1]]) < 1e-6
