"""Write api.md from the docstrings of the public names. `make docs` runs this."""

import inspect
import re
from pathlib import Path
from typing import Any

import graphmodels
import pyramids

_OURS = ("graphmodels.", "pyramids.")


def reference() -> str:
    parts = ["# API reference\n\nBuilt from the docstrings by `make docs`."]
    for package, alias in ((graphmodels, "gm"), (pyramids, "pyr")):
        parts.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            thing = getattr(package, name)
            members = _members(thing) if inspect.ismodule(thing) else {}
            for full, each in {f"{alias}.{name}.{key}": value for key, value in members.items()}.items() or [
                (f"{alias}.{name}", thing)
            ]:
                parts += [f"### {full}", f"`{full}{_signature(each)}`", _text(each)]
                if inspect.isclass(each):
                    parts.append("\n".join(_bullet(key, value) for key, value in _members(each).items()))
    return "\n\n".join(filter(None, parts)) + "\n"


def _members(thing: Any) -> dict[str, Any]:
    owners = (
        [thing] if inspect.ismodule(thing) else [c for c in reversed(thing.__mro__) if c.__module__.startswith(_OURS)]
    )
    found = {name: getattr(value, "__func__", value) for owner in owners for name, value in vars(owner).items()}
    if inspect.ismodule(thing):
        return {
            n: v for n, v in found.items() if n[0] != "_" and inspect.isfunction(v) and v.__module__ == thing.__name__
        }
    kinds = ("function", "property", "cached_property")
    return {
        n: v for n, v in found.items() if n[0] != "_" and type(v).__name__ in kinds and v.__doc__ and "request" not in n
    }


def _bullet(name: str, member: Any) -> str:
    return f"- `{name}{_signature(member) if inspect.isfunction(member) else ''}`: " + _text(member).replace(
        "\n", "\n  "
    ).replace("\n  \n", "\n\n")


def _signature(thing: Any) -> str:
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return ""
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name not in ("self", "cls")]
    return str(inspect.Signature([each.replace(annotation=inspect.Parameter.empty) for each in parameters]))


def _text(thing: Any) -> str:
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(thing.__doc__ or "")).replace("``", "`")
    return re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
