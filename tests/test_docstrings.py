"""Every public name documents its arguments, and has examples that run."""

import doctest
import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

api = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent.parent / "docs/build_api.py")))

NAMES = api.all_public_names()
MEMBERS = {
    f"{name}.{member_name}": member
    for name, thing in NAMES.items()
    if inspect.isclass(thing)
    for member_name, member in api.public_members(thing).items()
}
EVERYTHING = NAMES | MEMBERS
DOCSTRINGS = {name: inspect.getdoc(thing) or "" for name, thing in EVERYTHING.items()}
TOP_LEVEL = [name for name in NAMES if name.rpartition(".")[0] in ("gm", "pyr")]
EXTRAS = {
    "gm.nn": ["torch"],
    "gm.TensorBP": ["torch"],
    "pyr.cluster": ["distributed"],
    "pyr.Dinov2": ["torch", "transformers"],
}


@pytest.mark.parametrize("name", [name for name, text in DOCSTRINGS.items() if ">>>" in text])
def test_examples_run(name, tmp_path, monkeypatch):
    for module in EXTRAS.get(".".join(name.split(".")[:2]), []):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    examples, report = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {}, name, None, None), []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    outcome = runner.run(examples, out=report.append)
    plt.close("all")
    assert not outcome.failed, "".join(report)


@pytest.mark.parametrize("name", EVERYTHING)
def test_every_argument_is_documented(name):
    assert DOCSTRINGS[name], "no docstring"
    arguments = {each.name for each in api.parameters(EVERYTHING[name]) if not each.name.startswith("_")}
    missing = arguments - api.documented_names(DOCSTRINGS[name])
    assert not missing, f"no entry for {sorted(missing)}"


@pytest.mark.parametrize(
    "name", [name for name in TOP_LEVEL if not (inspect.isclass(NAMES[name]) and issubclass(NAMES[name], Exception))]
)
def test_top_level_names_have_an_example(name):
    assert doctest.DocTestParser().get_examples(DOCSTRINGS[name]), "no example"


def test_sections_become_markdown():
    docstring = """Add ``a`` up.

    Args:
        a: The first,
            note: on two lines.
        **more: The rest.

    Returns:
        The sum.

    References:
        A. Author, "One",
            2001.
        B. Author, "Two", 2002.

    Examples:
        In pairs:

        >>> for a in (1,):
        ...     print(a)
        1
    """
    docstring = inspect.cleandoc(docstring)
    assert api.documented_names(docstring) == {"a", "more"}
    assert api.markdown(docstring).split("\n\n") == [
        "Add `a` up.",
        "**Arguments**",
        "- `a`: The first, note: on two lines.\n- `**more`: The rest.",
        "**Returns**",
        "The sum.",
        "**References**",
        '- A. Author, "One", 2001.\n- B. Author, "Two", 2002.',
        "**Examples**",
        "In pairs:",
        "```pycon\n>>> for a in (1,):\n...     print(a)\n1\n```",
    ]
