"""ImageDensity is a normalized density of whole images, and gives code lengths."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import (
    GSMCascade,
    GSMDensity,
    ImageDensity,
    MonotoneCDFDensity,
    TransformedDensity,
)
from sklearn_gsm._wavelets.orthonormal import decompose


class StandardNormal(BaseEstimator):
    """A density that ignores its training rows."""

    def fit(self, X, y=None):
        return self

    def score_samples(self, X):
        return stats.norm.logpdf(X[:, 0])


def test_an_orthonormal_transform_of_white_noise_is_white_noise(rng):
    image = rng.normal(size=(32, 40))
    model = ImageDensity("db3", 3, StandardNormal()).fit([image])
    # Only the approximation's first coefficient has another distribution.
    first = decompose(image, "db3", 3)[0][-1][:1, :1]
    correction = model.estimators_[3, 1, 0].score(first) - stats.norm.logpdf(
        first[0, 0]
    )
    expected = stats.norm.logpdf(image).sum() + correction
    assert model.score([image]) * image.size == pytest.approx(expected)


def test_the_density_of_a_tiny_image_integrates_to_one(rng):
    """The integral over images of 1 x 3 pixels is taken by importance sampling."""
    model = ImageDensity(n_levels=1, random_state=0).fit([rng.laplace(size=(60, 60))])
    proposal = stats.multivariate_t(shape=2 * np.eye(3), df=1, seed=0)
    X = proposal.rvs(2500)
    ratios = np.exp(3 * model.score_samples(list(X[:, None])) - proposal.logpdf(X))
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))
    assert stats.sem(ratios) < 0.05


@pytest.mark.parametrize("shape", [(128, 128), (127, 131), (96, 101, 3)])
def test_white_gaussian_noise_scores_its_entropy(rng, shape):
    *training, a, b = rng.normal(1000, 7, (6, *shape))
    expected = stats.norm(1000, 7).logpdf([a, b]).mean()
    score = ImageDensity(random_state=0).fit(training).score([a, b])
    assert expected - 0.02 * np.log(2) < score < expected


@pytest.mark.parametrize("shape", [(64, 64), (65, 47)])
@pytest.mark.parametrize("n_levels", [0, 2])
def test_uniform_noise_never_costs_under_eight_bits(rng, shape, n_levels):
    images = rng.integers(256, size=(12, *shape), dtype=np.uint8)
    model = ImageDensity(n_levels=n_levels, random_state=0).fit(images[:8])
    bits = model.bits_per_pixel(images[8:])
    assert (bits > 8).all()
    assert bits.max() < 8.35


def test_colour_is_modelled_in_full_and_alpha_is_not(photos):
    training, test = photos[3][200:330, 100:300], photos[3][330:400, 100:300]
    model = ImageDensity(random_state=0).fit([training, photos[0][:99, :99]])
    grey = ImageDensity(random_state=0).fit(list(np.moveaxis(training, 2, 0)))
    [bits] = model.bits_per_pixel([test])
    assert 6 < bits < 0.85 * grey.bits_per_pixel(list(np.moveaxis(test, 2, 0))).sum()
    assert model.score([test]) == pytest.approx(-bits * np.log(2) / 3)
    opacity = np.full(test.shape[:2], 255, np.uint8)
    assert model.bits_per_pixel([np.dstack([test, opacity])]) == bits
    with pytest.raises(ValueError, match="Image 0 is in colour"):
        grey.score([test])


def test_a_bit_map_is_high_on_a_noisy_patch(training, rng):
    model = ImageDensity(max_samples=2000, random_state=0).fit(training)
    image = np.full((45, 63), 100)
    image[20:30, 40:50] = rng.integers(256, size=(10, 10))
    [bits] = model.bit_maps([image])
    assert bits.shape == image.shape
    assert bits.mean() == pytest.approx(model.bits_per_pixel([image])[0])
    assert bits[20:30, 40:50].mean() > 8 > 2 > bits[:, :30].mean()


def test_a_grid_search_ranks_conditional_models_first(training, held_out):
    grid = [
        {
            "wavelet": ["haar", "db2"],
            "n_levels": [1, 3],
            "context": ["small"],
            "estimator__prior": ["student"],
        },
        {
            "estimator": [
                MonotoneCDFDensity(),
                GSMDensity(),
                TransformedDensity(StandardScaler(), GaussianMixture()),
            ]
        },
    ]
    search = GridSearchCV(
        ImageDensity(max_samples=2000, random_state=0),
        grid,
        cv=[([0, 1], [2])],
        error_score="raise",
    )
    scores = search.fit([*training, held_out]).cv_results_["mean_test_score"]
    assert scores[:4].min() > scores[4:].max() + 0.2


def test_memory_does_not_grow_with_the_number_of_images(photos):
    def peak_memory(n_images):
        tracemalloc.start()
        images = [photos[0][:200, :200]] * n_images
        ImageDensity(max_samples=3000).fit(images).score(images)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_memory(40) < 1.3 * peak_memory(4)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"wavelet": "dmey"}, "orthonormal"),
        ({"wavelet": "bior2.2"}, "orthonormal"),
        ({"wavelet": "steerable"}, "orthonormal"),
        (
            {"estimator": make_pipeline(StandardScaler(), GSMDensity())},
            "TransformedDensity",
        ),
        ({"bin_width": "one"}, "bin_width"),
        ({"context": "huge"}, "context"),
        ({"n_levels": 9}, "at least 513x513"),
        ({"n_levels": 1000}, "n_levels == 1000"),
    ],
    ids=str,
)
def test_parameters_that_give_no_valid_density_are_refused(training, params, message):
    with pytest.raises(ValueError, match=message):
        ImageDensity(**params).fit(training)


def test_an_outlier_detector_is_refused(training):
    with pytest.raises(TypeError, match="only ranks outliers"):
        ImageDensity(estimator=IsolationForest()).fit(training)


def test_the_smallest_training_image_gives_a_reasonable_rate(training, held_out):
    model = ImageDensity(random_state=0).fit([training[0][60:65, 80:85]])
    assert model.bits_per_pixel([held_out]) < 12


@pytest.mark.parametrize("n_channels", [2, 4, 7])
@pytest.mark.parametrize(("kind", "margin"), [(ImageDensity, 0.05), (GSMCascade, 0.2)])
def test_every_channel_counts_with_its_own_entropy(rng, n_channels, kind, margin):
    """The margin is in nats. The cascade's multipliers don't suit Gaussian noise."""
    noise = stats.norm(100, 2.0 ** np.arange(n_channels))
    training, test = noise.rvs((2, 64, 80, n_channels), rng)
    model = kind(n_levels=2, random_state=0).fit([training])
    expected = noise.logpdf(test).mean()
    assert expected - margin < model.score([test]) < expected
    for other in (test[..., 0], np.dstack([test, test])):
        with pytest.raises(ValueError, match=f"the model is of {n_channels}"):
            model.score([other])
    with pytest.raises(ValueError, match=r"Image 1 has 1 channel"):
        model.fit([training, training[..., 0]])


def test_a_channel_that_repeats_another_costs_little(training, held_out):
    model = ImageDensity(max_samples=3000, random_state=0)
    alone = model.fit(training).bits_per_pixel([held_out])
    *doubled, test = (np.dstack([x, 255 - x]) for x in [*training, held_out])
    assert alone < model.fit(doubled).bits_per_pixel([test]) < alone + 1.5


def test_a_thin_image_is_refused_before_any_work():
    image = np.zeros((1, 10_000_000), np.uint8)
    tracemalloc.start()
    with pytest.raises(ValueError, match="too small"):
        ImageDensity().fit([image])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes / 10


def test_colour_images_that_get_no_rows_are_not_silently_left_out(training):
    colour = np.dstack([training[0], training[1], training[0] // 2])
    with pytest.raises(ValueError, match="raise max_samples"):
        ImageDensity(max_samples=1).fit([colour, training[0]])
