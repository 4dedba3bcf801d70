"""Imports run one way, in the order that doc/architecture.md gives."""

import ast
import re
from importlib import import_module
from importlib.util import resolve_name
from operator import attrgetter
from pathlib import Path

import pytest

import sklearn_gsm

ROOT = Path(sklearn_gsm.__file__).parent
# A part may import only from the levels before its own.
LEVELS = {
    "": [
        *("_utils", "_stats", "_io", "_wavelets _gsm _cdf", "_normalize", "_compose"),
        *(
            "_tabular",
            "_images",
            "_likelihood",
            "_cascade",
            "_restoration",
            "datasets metrics",
        ),
        *("display", "__init__", "_command _quickstart", "__main__"),
    ],
    "_gsm": [
        "quadrature",
        "priors",
        "radial",
        "conditioning",
        "model",
        "fit",
        "frozen",
        "density",
    ],
}


def imports_of(path):
    """Yield the modules of this package that a file imports, as lists of parts."""
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        else:
            continue
        for first, *rest in (name.split(".") for name in names):
            if first == "sklearn_gsm":
                is_module = rest and any(ROOT.glob(f"{rest[0]}*"))
                yield rest if is_module else ["__init__"]


def levels_in(folder):
    return {p: i for i, level in enumerate(LEVELS[folder]) for p in level.split()}


@pytest.mark.parametrize(
    "path", sorted(ROOT.rglob("*.py")), ids=lambda path: str(path.relative_to(ROOT))
)
def test_a_module_imports_only_from_earlier_levels(path):
    own = path.relative_to(ROOT).with_suffix("").parts
    outer, inner = levels_in(""), levels_in("_gsm")
    assert own[0] in outer
    for imported in imports_of(path):
        if imported[0] != own[0]:
            assert outer[imported[0]] < outer[own[0]], imported
        elif own[0] == "_gsm" and imported[1] != own[1]:
            assert inner[imported[1]] < inner.get(own[1], len(inner)), imported


@pytest.mark.parametrize(
    "folder",
    sorted(path.parent for path in ROOT.glob("*/**/__init__.py")),
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_a_folder_introduces_itself_and_has_its_tests(folder):
    introduction = ast.get_docstring(ast.parse((folder / "__init__.py").read_text()))
    assert len(introduction.splitlines()) >= 3
    parts = [part.lstrip("_") for part in folder.relative_to(ROOT).parts]
    assert list(Path(__file__).parent.joinpath(*parts).glob("test_*.py"))


def test_the_architecture_page_points_to_functions_that_exist():
    page = (Path(__file__).parents[1] / "doc" / "architecture.md").read_text("utf-8")
    entries = re.findall(r"\| `([\w.]+)` \| `([\w/]+)\.py` \|", page)
    assert len(entries) > 20
    for name, path in entries:
        module = import_module("sklearn_gsm." + path.replace("/", "."))
        function = attrgetter(name)(module)
        assert function.__module__ == module.__name__
        assert function.__doc__
