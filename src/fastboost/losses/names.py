"""Looking up a built-in loss by name and task."""

from typing import Any

from fastboost._core.options import Task
from fastboost._core.rules import is_auto
from fastboost.losses.base import Loss
from fastboost.losses.classification import CrossEntropy, LogLoss
from fastboost.losses.gaussian import Gaussian
from fastboost.losses.ordinal import Ordinal
from fastboost.losses.ranking import LambdaRank, Pairwise
from fastboost.losses.regression import Gamma, Poisson, SquaredError, Tweedie
from fastboost.losses.robust import AbsoluteError, AbsolutePercentageError, Huber, Quantile
from fastboost.losses.survival import AcceleratedFailureTime, Cox

# The first loss listed for a task is that task's default.
_BUILT_IN: tuple[type[Loss], ...] = (
    *(SquaredError, AbsoluteError, Huber, Quantile, Poisson, Gamma, Tweedie, Gaussian, CrossEntropy),
    AbsolutePercentageError,
    *(LogLoss, Ordinal, LambdaRank, Pairwise, Cox, AcceleratedFailureTime),
)


def losses_for(task: Task) -> dict[str, type[Loss]]:
    """Return the losses for `task`, by name."""
    return {kind.name: kind for kind in _BUILT_IN if kind.task == task}


def find_loss(wanted: Any, task: Task, quantile: Any) -> Loss:
    """Return the loss object for `task`, where `wanted` is the option `loss`: a name, a `Loss` or "auto".

    `quantile` is the option of that name, which is "auto" unless the loss is the quantile loss.
    """
    known = losses_for(task)
    if isinstance(wanted, Loss) and wanted.task is None and task == "survival":
        raise ValueError("loss for survival must be 'cox' or 'aft': a loss of your own would give no survival curves")
    if isinstance(wanted, Loss) and wanted.task in (None, task):
        return wanted
    name = next(iter(known)) if is_auto(wanted) else wanted
    if not isinstance(name, str) or name not in known:
        raise ValueError(f"loss for {task} must be {', '.join(map(repr, known))}, or a fastboost.Loss; got {wanted!r}")
    return known[name]() if is_auto(quantile) else Quantile(quantile)
