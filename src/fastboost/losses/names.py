"""Looking up a built-in loss by name and task."""

from typing import Any

from fastboost import losses
from fastboost._core.options import Task
from fastboost._core.rules import is_auto
from fastboost.losses import Loss, Quantile


def losses_for(task: Task) -> dict[str, type[Loss]]:
    """Return the losses for `task`, by name."""
    kinds = (getattr(losses, name) for name in losses.__all__)
    return {kind.name: kind for kind in kinds if kind.task == task}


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
