"""The script that searches the solver's constants."""

import runpy
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[3] / "tools"


@pytest.mark.parametrize("part", ["deblurring", "inpainting", "volumes"])
@pytest.mark.usefixtures("quick")
def test_the_search_mends_a_constant_that_was_spoiled(part, clean, rng, monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    script = runpy.run_path(str(TOOLS / "tune_solver.py"))
    shipped, crop = script["PARTS"][part], clean[50:90, 90:130, None].astype(float)
    if part == "volumes":
        examples = script["specimens"](2, 12, 0)[1:]
    else:
        examples = [script["DEGRADATIONS"][part](crop, 0, rng)]
    spoiled = shipped._replace(last_error=8 * shipped.last_error)
    best = script["search"](spoiled, ["last_error"], examples, 1)
    assert best.last_error < spoiled.last_error
