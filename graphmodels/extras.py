"""Importing the libraries that are optional."""

import importlib
from typing import Any


def imported(module: str, extra: str, who_needs: str) -> Any:
    """The module, or an error that names the extra which has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        advice = f"pip install '.[{extra}]' in the checkout, or add [{extra}] to the wheel's name"
        raise ModuleNotFoundError(f"{who_needs} the {extra} extra: {advice}.") from None
