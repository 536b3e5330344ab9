"""The compiled kernels. The hot loops are loaded for the highest CPU level (instruction set) of this machine.

Kernels check the rank and element type of a dense matrix, but not sizes or indices: callers validate those first.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from fastboost._kernels.runtime.constants import HIGHEST_CPU_LEVEL

LEVELS = ("baseline", "avx2", "avx512")


def available_levels() -> list[str]:
    """Return the names of the CPU levels that were built and that this CPU supports, lowest first."""
    return [level for level in LEVELS[: HIGHEST_CPU_LEVEL + 1] if find_spec(f"{__name__}.grow.search.scan_{level}")]


def _choose_level() -> str:
    """Return the CPU level that FASTBOOST_CPU_LEVEL names, or else the highest available one."""
    available = available_levels()
    level = os.environ.get("FASTBOOST_CPU_LEVEL") or available[-1]
    if level not in available:
        raise ImportError(f"FASTBOOST_CPU_LEVEL={level!r} cannot run here: use one of {', '.join(available)}")
    return level


CPU_LEVEL = _choose_level()


def load(name: str) -> ModuleType:
    """Import the kernel module `name` as it was compiled for the chosen CPU level."""
    return import_module(f"{__name__}.{name}_{CPU_LEVEL}")


if TYPE_CHECKING:
    from fastboost._kernels.ingest import binning
    from fastboost._kernels.predict import shapley, sliced
    from fastboost._kernels.round import fixed_point, gradients, ranking, sampling
    from fastboost._kernels.smooth import adam, layers, linear, ridge
else:
    binning, shapley, sliced = load("ingest.binning"), load("predict.shapley"), load("predict.sliced")
    fixed_point, gradients = load("round.fixed_point"), load("round.gradients")
    ranking, sampling = load("round.ranking"), load("round.sampling")
    adam, layers = load("smooth.adam"), load("smooth.layers")
    linear, ridge = load("smooth.linear"), load("smooth.ridge")
