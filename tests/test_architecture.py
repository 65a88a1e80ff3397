"""The layers, and what each call loads."""

import ast
import graphlib
import inspect

import pytest

import aliaskit as ak
from tests.helpers import ROOT

LAYERS = [
    "base",
    "data",
    "io",
    "hashing",
    "measures",
    "linalg",
    "models",
    "encoders",
    "adapters",
    "gain_lost",
    "analysis",
    "reporting",
    "cli",
]
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "aliaskit").rglob("*.py")}


def imported_by(module):
    """Wherever in the file they are imported, except for the type checker alone."""
    tree = ast.parse(MODULES[module].read_text("utf-8"))
    tree.body = [node for node in tree.body if "TYPE_CHECKING" not in ast.unparse(getattr(node, "test", ast.Pass()))]
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{name.name}" for name in node.names)}
    is_result = module == "aliaskit.analysis.result"  # Its plot and notebook view are the one way back up.
    return {name for name in found & MODULES.keys() if not (is_result and name.startswith("aliaskit.reporting"))}


def test_each_layer_imports_only_those_before_it():
    def layer(module):
        package = module.split(".")[1]
        return LAYERS.index(package) if package in LAYERS else None

    for module in MODULES:
        later = [
            name for name in imported_by(module) if layer(module) is not None and (layer(name) or 0) > layer(module)
        ]
        assert not later, module


def test_no_circle_of_imports():
    order = graphlib.TopologicalSorter({module: imported_by(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


@pytest.mark.parametrize("name", ak.__all__)
def test_every_public_name_is_documented(name):
    thing = getattr(ak, name)
    text = inspect.getdoc(thing)
    assert ">>>" in text
    assert f"::: aliaskit.{name}\n" in (ROOT / "docs/reference.md").read_text("utf-8")
    if name != "InputError":
        assert "\nReturns\n" in text or "\nAttributes\n" in text
    if inspect.isfunction(thing) or name.endswith("Encoder"):
        listed = text.partition("\nParameters\n")[2]
        assert [argument for argument in inspect.signature(thing).parameters if argument not in listed] == []
