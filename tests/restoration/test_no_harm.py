"""With no settings, denoising leaves no more error than it was given.

The scenes and the noises are those of the benchmark, at a smaller size.
"""

import importlib
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from sklearn_gsm import GSMDenoiser, NoiseModel

SCENES = {
    "sparse stars": ("points", 0.003, 0.75, False),
    "crowded stars": ("points", 0.12, 0.75, False),
    "beads": ("points", 0.03, 0.75, True),
    "crowded beads": ("points", 0.12, 0.75, True),
    "filaments": ("filaments", 48),
    "membranes": ("membranes", 8),
    "print": ("printed", 8),
}


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        return importlib.import_module("no_harm")


@pytest.mark.parametrize("name", [*SCENES, "trees", "photograph"])
def test_no_result_is_worse_than_its_input(benchmark, photos, rng, name):
    if name in SCENES:
        function, *arguments = SCENES[name]
        scene = getattr(benchmark, function)(rng, 96, *arguments)
    else:
        whole = (
            photos[3][300:, 300:].mean(axis=2)
            if name == "trees"
            else photos[0][80:, 160:]
        )
        scene = whole[:96, :96].astype(float)
    for noise, strength in product(benchmark.NOISES, (0.08, 0.5)):
        clean, noisy, _ = benchmark.degrade(rng, scene, noise, strength)
        [denoised] = GSMDenoiser().transform([noisy])
        limit = 1.05 * benchmark.error(noisy, clean)
        assert benchmark.error(denoised, clean) < limit, (noise, strength)


@pytest.mark.parametrize("n_stars", [500, 2000])
def test_crowded_stars_do_about_as_well_as_with_the_true_noise(benchmark, rng, n_stars):
    stars = np.zeros((128, 128))
    fluxes = 300 * (rng.pareto(1, n_stars) + 1)
    np.add.at(stars, tuple(rng.integers(128, size=(2, n_stars))), fluxes)
    clean = ndimage.gaussian_filter(stars, 0.75) + 100
    counts = rng.poisson(clean)
    blind, best = (
        benchmark.error(GSMDenoiser(noise=noise).transform([counts])[0], clean)
        for noise in (None, NoiseModel.poisson_gaussian(1))
    )
    assert blind < 1.15 * best
    assert blind < 1.02 * benchmark.error(counts, clean)


@pytest.mark.parametrize("side", [32, 64])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_thumbnails_detail_is_not_taken_for_noise(benchmark, photos, rng, mode, side):
    for photo, sigma in product(photos[3:], (1.5, 4)):
        picture = Image.fromarray(photo).convert(mode)
        clean = np.asarray(picture.resize((side, side), Image.Resampling.LANCZOS))
        noisy = rng.normal(clean, sigma)
        [denoised] = GSMDenoiser().transform([noisy])
        assert benchmark.error(denoised, clean) < 1.05 * benchmark.error(noisy, clean)
