"""Imports of optional dependencies."""

import importlib
from typing import Any


def import_extra(module_name: str, extra: str) -> Any:
    """Returns a module, or raises ImportError that names the `extra` that installs it."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Cannot import {module_name}: {error}. In your clone of the project, run: "
            f"pip install '.[{extra}]'"
        ) from error
