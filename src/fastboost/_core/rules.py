"""Validation rules for the values of options and arguments."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from typing_extensions import TypeIs

AUTO: Final = "auto"
Auto = Literal["auto"]


class Rule(NamedTuple):
    """The allowed values of an option: a description for messages (`words`) and a predicate. Combine with `|`."""

    words: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.words}, or {other.words}", lambda value: self.allows(value) or other.allows(value))

    def check(self, name: str, value: Any) -> None:
        """Raise a `ValueError` that names the option `name` if the rule does not allow `value`."""
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.words}; got {value!r}{_value_hint(name, value)}")


def one_of(*choices: str) -> Rule:
    """Return the rule that allows any of these strings."""
    return Rule(", ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


def integer(low: int, high: int) -> Rule:
    """Return the rule that allows an integer from `low` to `high`, inclusive."""
    return Rule(
        f"an integer from {low:,} to {high:,}",
        lambda value: isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high,
    )


def number(words: str, test: Callable[[float], bool]) -> Rule:
    """Return the rule that allows a finite number for which `test` is true. `words` describes the test."""

    def allows(value: Any) -> bool:
        is_real = isinstance(value, Real) and not isinstance(value, bool)
        return is_real and abs(as_builtin(value)) < 1e300 and test(float(value))

    return Rule(f"a number {words}", allows)


def as_builtin(value: Any) -> Any:
    """Convert a NumPy scalar or a fraction to a Python scalar, which a model file can hold. Other values pass as is."""
    value = value.item() if isinstance(value, np.generic) else value
    return float(value) if isinstance(value, Real) and not isinstance(value, Integral) else value


def several(rule: Rule) -> Rule:
    """Return the rule that allows a list whose items all follow the rule."""
    return Rule("a list of those", lambda value: is_sequence(value) and all(map(rule.allows, value)))


def is_sequence(value: Any) -> bool:
    """Return whether `value` is a list, an array or the like, and not a string or a mapping."""
    sized = hasattr(value, "__len__") and hasattr(value, "__iter__") and getattr(value, "ndim", 1) > 0
    return sized and not isinstance(value, str | bytes | Mapping)


def is_auto(value: object) -> "TypeIs[Auto]":
    """Return whether `value` is the string "auto"."""
    return isinstance(value, str) and value == AUTO


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = number("above 0", lambda value: value > 0)
NOT_NEGATIVE = number("from 0 up", lambda value: value >= 0)
FRACTION = number("between 0 and 1", lambda value: 0 < value < 1)
FUNCTION = Rule("a callable", callable)
PATH = Rule("a path", lambda value: isinstance(value, str | os.PathLike))


# Some values are refused here, and mean something in other libraries. These sentences give the cure.
_NO_LIMIT = "For no limit, pass None"
_CURES_FOR_NOT_POSITIVE = {
    "max_depth": _NO_LIMIT,
    "max_leaves": _NO_LIMIT,
    "verbose": "For silence, pass False",
    "early_stopping_rounds": "To never stop early, pass None",
    "subsample_freq": "To sample no rows, leave subsample at 1",
    "min_samples_leaf": "For no limit, leave it out",
    "n_jobs": "For every core, pass None",
}
_CURES_FOR_WORDS = {
    ("grow_policy", "lossguide"): "Pass 'leafwise'",
    ("grow_policy", "symmetrictree"): "Pass 'symmetric'",
    ("tree_method", "approx"): "Pass 'hist'",
    ("tree_method", "gpu_hist"): "It runs on CPUs alone: pass 'hist'",
    ("interaction_constraints", "no_interactions"): "Pass []",
    ("interaction_constraints", "pairwise"): "Pass a list of every pair of columns",
}


def _value_hint(name: str, value: Any) -> str:
    """Return a sentence to append to the error for `value` of the option `name`, or ""."""
    if isinstance(value, str):
        hint = _CURES_FOR_WORDS.get((name, value.lower()))
    else:
        hint = _CURES_FOR_NOT_POSITIVE.get(name) if isinstance(value, Real) and value <= 0 else None
    return f". {hint}" if hint else ""
