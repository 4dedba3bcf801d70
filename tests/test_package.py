"""The package as a whole: its namespace, its quick start and its examples."""

import runpy
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot as plt
from PIL import Image

import sklearn_gsm
from sklearn_gsm._quickstart import main

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def test_the_public_namespace_is_pinned():
    public = {name for name in vars(sklearn_gsm) if not name.startswith("_")}
    assert public == set(sklearn_gsm.__all__)
    assert public == {
        "CategoricalDistribution",
        "ConditionalDistribution",
        "Context",
        "DivisiveNormalizer",
        "GSMCascade",
        "GSMCopula",
        "GSMDeconvolver",
        "GSMDenoiser",
        "GSMDensity",
        "GSMImputer",
        "GSMOutlierDetector",
        "GSMRegressor",
        "GammaPrior",
        "GaussianPrior",
        "GeneralizedLaplacePrior",
        "ImageDensity",
        "LogNormalPrior",
        "MonotoneCDFDensity",
        "Neighborhood",
        "NoiseModel",
        "NonparametricPrior",
        "PatchPrior",
        "Prior",
        "ProbabilityTable",
        "RowLocations",
        "StablePrior",
        "SteerablePyramid",
        "StudentPrior",
        "SubbandModel",
        "TransformedDensity",
        "WaveletNeighborhoods",
        "datasets",
        "display",
        "fit_histogram",
        "metrics",
        "read_frames",
    }


def test_the_quick_start_prints_its_table_and_saves_its_figure(
    photos, tmp_path, monkeypatch, capsys
):
    Image.fromarray(photos[0][:256, 100:356]).save(tmp_path / "a.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["sklearn_gsm", "a.png"])
    runpy.run_module("sklearn_gsm", run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    table = [line.split() for line in lines if line.lstrip()[:1].isdigit()]
    assert len(table) == 18
    for _, _, gaussian, gsm, normalized, prior in table:
        assert float(gaussian) > 2 * max(float(gsm), float(normalized))
        assert prior in ("gamma", "student", "lognormal", "nonparametric")
    assert plt.imread(tmp_path / "quickstart.png").std() > 0


def test_the_quick_start_names_a_missing_file(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        main([str(tmp_path / "gone.png")])
    assert "gone.png" in capsys.readouterr().err


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs_and_prints_something(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    plt.close("all")
    assert capsys.readouterr().out
