"""The tools that are built on the estimators use them as an outside program would."""

import ast
import re
from pathlib import Path

import pytest

import pyramids


def private_members(source):
    """The private attributes that the code uses on anything but ``self``, directly or by name."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            names.append(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            names.append(str(getattr(node.args[1], "value", "")))
    protocol = re.compile(r"__\w+__|_repr_\w+_")  # Python's and IPython's hooks are public
    return [name for name in names if name.startswith("_") and not protocol.fullmatch(name)]


@pytest.mark.parametrize("module", ["batch.py", "cli/*.py", "explorer/*.py", "export.py", "plot.py", "rasters.py"])
def test_tools_use_no_private_member(module):
    sources = [path.read_text(encoding="utf-8") for path in Path(pyramids.__file__).parent.glob(module)]
    assert sources
    assert [name for source in sources for name in private_members(source)] == []


@pytest.mark.parametrize("source", ["model._load(x)", "self.model._load", "getattr(run.model, '_load')"])
def test_a_private_member_is_noticed(source):
    assert private_members(source) == ["_load"]
