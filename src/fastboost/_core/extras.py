"""Packages that only some features need."""

from importlib import import_module
from typing import Any


def need(module: str, extra: str) -> Any:
    """Return the module, or an error that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'this needs {error.name}: in your clone of fastboost, run pip install ".[{extra}]"'
        ) from error
