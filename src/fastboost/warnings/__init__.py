"""The kinds of warning that fastboost gives. Each is a `FastBoostWarning`, and can be silenced alone.

For example: `warnings.simplefilter("ignore", fastboost.warnings.DriftWarning)`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastboost.warnings._scikit_learn import ConvergenceWarning, DataConversionWarning


class FastBoostWarning(UserWarning):
    """The base class of every warning that fastboost gives.

    Examples
    --------
    >>> import fastboost as fb
    >>> issubclass(fb.warnings.LeakageWarning, fb.FastBoostWarning)
    True
    """


class ReadingWarning(FastBoostWarning):
    """A column's values are ambiguous, or may not be read as they were meant."""


class UnseenCategoryWarning(FastBoostWarning):
    """Nearly all new rows have a category that training did not."""


class WildTargetWarning(FastBoostWarning):
    """A few extreme targets make up most of the loss."""


class LeakageWarning(FastBoostWarning):
    """One column nearly determines the target."""


class ValidationWarning(FastBoostWarning):
    """Rows could not be held out in the way that was asked for."""


class EvalSetWarning(FastBoostWarning):
    """An `eval_set` is on a different scale from the training rows."""


class NoSkillWarning(FastBoostWarning):
    """The model does no better on the validation rows than a constant."""


class NoRoundsLeftWarning(FastBoostWarning):
    """A fit that continues an earlier model, on the same rows, has no rounds left to learn in."""


class ThresholdWarning(FastBoostWarning):
    """The tuned decision threshold gives every held-out row the same class."""


class TimeBudgetWarning(FastBoostWarning):
    """The `time_budget` ran out before an important step."""


class DriftWarning(FastBoostWarning):
    """In rows to predict, an important column is missing, is on another scale, or has a far code such as -999."""


class HorizonWarning(FastBoostWarning):
    """Rows to forecast lie much further ahead than validation looked."""


def __getattr__(name: str) -> Any:
    # These two are scikit-learn's classes as well, and serving a model has no need to import it.
    if name not in ("ConvergenceWarning", "DataConversionWarning"):
        raise AttributeError(f"module 'fastboost.warnings' has no attribute {name!r}")
    return getattr(import_module("fastboost.warnings._scikit_learn"), name)


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "DriftWarning",
    "EvalSetWarning",
    "FastBoostWarning",
    "HorizonWarning",
    "LeakageWarning",
    "NoRoundsLeftWarning",
    "NoSkillWarning",
    "ReadingWarning",
    "ThresholdWarning",
    "TimeBudgetWarning",
    "UnseenCategoryWarning",
    "ValidationWarning",
    "WildTargetWarning",
]
