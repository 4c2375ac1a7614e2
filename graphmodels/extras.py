"""Importing the libraries that are optional."""

import importlib
from typing import Any


def imported(module: str, extra: str, who_needs: str) -> Any:
    """The module, or an error that names the extra which has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(f"{who_needs} the {extra} extra: pip install '.[{extra}]' in the checkout.") from None
