"""The estimators work together in pipelines and searches that start from images."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import (
    DivisiveNormalizer,
    GSMDensity,
    MonotoneCDFDensity,
    SubbandModel,
    WaveletNeighborhoods,
)


@pytest.mark.parametrize(
    ("steps", "grid", "best"),
    [
        (
            [GSMDensity()],
            {"gsmdensity__prior": ["gaussian", "gamma", "student", "nonparametric"]},
            {"gamma", "student", "nonparametric"},
        ),
        (
            [DivisiveNormalizer(), MonotoneCDFDensity()],
            {"monotonecdfdensity__filters": [(), (3, 3)]},
            {(3, 3)},
        ),
    ],
    ids=["gsm", "normalized"],
)
def test_a_search_runs_on_arrays_and_paths_of_mixed_sizes(
    photos, crops, tmp_path, steps, grid, best
):
    images = [*crops, photos[3][200:280, 100:171], tmp_path / "flower.png"]
    Image.fromarray(photos[4][150:233, 250:350]).save(images[-1])
    pipeline = make_pipeline(WaveletNeighborhoods(), *steps)
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise")
    search.fit(images)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert set(search.best_params_.values()) <= best
    restored = pickle.loads(pickle.dumps(search))
    assert_array_equal(restored.score_samples(images), search.score_samples(images))
    assert search.score(images) == pytest.approx(search.score_samples(images).mean())


def test_textures_of_equal_contrast_are_classified(rng):
    def texture(kind):
        noise = rng.normal(size=(32, 32))
        if kind == 3:  # It has the same spectrum as kind 2, but it is sparse.
            noise *= rng.random((32, 32)) < 0.02
        crop = gaussian_filter(noise, [(0.7, 1.4), (1.4, 0.7), 1, 1][kind])
        return crop / crop.std()

    labels = np.tile(range(4), 30)
    images = [texture(kind) for kind in labels]
    subbands = SubbandModel(n_levels=2, n_orientations=2)
    pipeline = make_pipeline(subbands, StandardScaler(), LogisticRegression())
    assert pipeline.fit(images[:80], labels[:80]).score(images[80:], labels[80:]) >= 0.9
