"""Importing optional dependencies."""

from importlib import import_module
from typing import Any


def need(module: str, extra: str) -> Any:
    """Import and return `module`. If it is not installed, raise an `ImportError` that names the pip `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'this needs {error.name}: in your clone of fastboost, run pip install ".[{extra}]"'
        ) from error
