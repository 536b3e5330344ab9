"""The compiled kernels. The hot loops come from the highest CPU level that this machine runs.

Kernels check nothing: their callers validate shapes and indices first.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING

from fastboost._kernels import cpu

LEVELS = ("baseline", "avx2", "avx512")


def available_levels() -> list[str]:
    """The levels that were built and that this CPU runs, lowest first."""
    return [level for level in LEVELS[: cpu.highest_level() + 1] if find_spec(f"{__name__}.scan_{level}")]


def _choose_level() -> str:
    available = available_levels()
    level = os.environ.get("FASTBOOST_CPU_LEVEL") or available[-1]
    if level not in available:
        raise ImportError(f"FASTBOOST_CPU_LEVEL={level!r} cannot run here: use one of {', '.join(available)}")
    return level


CPU_LEVEL = _choose_level()


def _load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}_{CPU_LEVEL}")


if TYPE_CHECKING:
    from fastboost._kernels import binning, fixed_point, gradients, ranking, sampling, shapley, sliced
else:
    binning, fixed_point, gradients = _load("binning"), _load("fixed_point"), _load("gradients")
    ranking, sampling, sliced = _load("ranking"), _load("sampling"), _load("sliced")
    shapley = _load("shapley")

TREE_LOOPS = SimpleNamespace(**{name: _load(name).LOOPS for name in ("histogram", "scan", "partition")})

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.release_threads)

__all__ = ["CPU_LEVEL", "TREE_LOOPS", "binning", "fixed_point", "gradients", "ranking", "sampling", "shapley", "sliced"]
