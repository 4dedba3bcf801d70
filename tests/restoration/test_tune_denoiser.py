"""The script that searches the denoiser's constants."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sklearn_gsm._restoration.patch.settings import Settings

SCRIPT = Path(__file__).parents[2] / "tools" / "tune_denoiser.py"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(SCRIPT))


def test_every_real_valued_constant_is_searched(script):
    searched = {field for _, fields in script["PARTS"].values() for field in fields}
    assert set(Settings._fields) - searched == {"n_scales"}


def test_the_search_restores_a_constant_that_was_spoiled(script, clean):
    shipped, name = script["PARTS"]["nonlocal"][0], ("passes", 2, "data_weight")
    example = script["make_example"](
        clean[None, None, :64, :112], 25, np.ones((1, 1)), 0
    )
    best = script["search"](script["moved"](shipped, name, 0.8), [name], [example], 3)
    expected = shipped.passes[2].data_weight
    assert best.passes[2].data_weight == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("part", ["local", "nonlocal", "correlated", "sequence"])
def test_it_runs_on_a_folder(script, part, photos, tmp_path, monkeypatch, capsys):
    folder = tmp_path / "bsds300" / "train"
    folder.mkdir(parents=True)
    for i in range(2):
        Image.fromarray(photos[i][200:224, 200:224]).save(folder / f"{i}.jpg")
    options = [part, "--images=1", "--crop=12", "--iterations=1"]
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), str(tmp_path), *options])
    script["main"]()
    assert capsys.readouterr().out.count("on the held-out crops") == 2
