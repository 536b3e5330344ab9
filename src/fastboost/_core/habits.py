"""Hints for an option's value that is out of range here, and means something in another library."""

from numbers import Real
from typing import Any

_NO_LIMIT = "For no limit, pass None"
_NOT_POSITIVE = {  # by option, the cure for a value of 0 or less
    "max_depth": _NO_LIMIT,
    "max_leaves": _NO_LIMIT,
    "verbose": "For silence, pass False",
    "early_stopping_rounds": "To never stop early, pass None",
    "subsample_freq": "To sample no rows, leave subsample at 1",
    "min_samples_leaf": "For no limit, leave it out",
    "n_jobs": "For every core, pass None",
}
_WORDS = {  # by option and value
    ("grow_policy", "lossguide"): "Pass 'leafwise'",
    ("grow_policy", "symmetrictree"): "Pass 'symmetric'",
    ("tree_method", "approx"): "Pass 'hist'",
    ("tree_method", "gpu_hist"): "It runs on CPUs alone: pass 'hist'",
    ("interaction_constraints", "no_interactions"): "Pass []",
    ("interaction_constraints", "pairwise"): "Pass a list of every pair of columns",
}


def value_hint(name: str, value: Any) -> str:
    """Return a sentence to append to the error for `value` of the option `name`, or ""."""
    if isinstance(value, str):
        hint = _WORDS.get((name, value.lower()))
    else:
        hint = _NOT_POSITIVE.get(name) if isinstance(value, Real) and value <= 0 else None
    return f". {hint}" if hint else ""
