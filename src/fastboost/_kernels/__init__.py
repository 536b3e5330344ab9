"""The compiled kernels. The hot loops are loaded for the highest CPU level (instruction set) of this machine.

Kernels check the rank and element type of a dense matrix, but not sizes or indices: callers validate those first.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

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


class TreeLoops(NamedTuple):
    """The hot loops of a boosting round at the chosen CPU level. Each field is a capsule of C function pointers."""

    histogram: object
    scan: object
    partition: object
    gradients: object
    sums: object
    sampling: object


def _load(name: str) -> ModuleType:
    """Import the kernel module `name` as it was compiled for the chosen CPU level."""
    return import_module(f"{__name__}.{name}_{CPU_LEVEL}")


if TYPE_CHECKING:
    from fastboost._kernels.ingest import binning
    from fastboost._kernels.predict import shapley, sliced
    from fastboost._kernels.round import fixed_point, gradients, ranking, sampling
    from fastboost._kernels.smooth import adam, layers, linear, ridge
else:
    binning, shapley, sliced = _load("ingest.binning"), _load("predict.shapley"), _load("predict.sliced")
    fixed_point, gradients = _load("round.fixed_point"), _load("round.gradients")
    ranking, sampling = _load("round.ranking"), _load("round.sampling")
    adam, layers = _load("smooth.adam"), _load("smooth.layers")
    linear, ridge = _load("smooth.linear"), _load("smooth.ridge")

TREE_LOOPS = TreeLoops(
    _load("grow.histograms.accumulate").LOOPS,
    _load("grow.search.scan").LOOPS,
    _load("grow.rows.partition").LOOPS,
    gradients.LOOPS,
    fixed_point.LOOPS,
    sampling.LOOPS,
)
