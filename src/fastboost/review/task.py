"""`Task`: how a fitted model is to be judged. Of an imported model, only its objective's name and its link tell."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost import links, losses
from fastboost.links import Link
from fastboost.losses.names import losses_for
from fastboost.model.model_data import ModelData

_RANKING = re.compile(r"rank|pair|^query|lambdamart")  # in the names of ranking objectives, ours and the rivals'
_LOG_LINK_LOSSES = {"poisson": losses.Poisson, "gamma": losses.Gamma, "tweedie": losses.Tweedie}


def _unchanged(raw: np.ndarray) -> np.ndarray:
    return raw


@dataclass(frozen=True)
class Task:
    """A model's task, with a loss to judge it by. `adapt` turns its raw scores into those of `loss` and `link`."""

    name: str  # "regression", "classification", "ranking" or "survival"
    loss: losses.Loss
    link: Link
    adapt: Callable[[np.ndarray], np.ndarray] = _unchanged

    @classmethod
    def of(cls, data: ModelData, given_loss: Any, *, has_queries: bool) -> "Task":
        """Find the task of the model `data`. `given_loss` is its estimator's option `loss`, or None for a `Model`."""
        record, link = data.record, data.link
        objective = record.loss.lower()
        if data.classes is not None:
            name = "classification"
        elif "cox" in objective or "aft" in objective:
            name = "survival"
        else:
            is_custom = objective == "custom" or (not record.source and record.loss not in losses_for("regression"))
            name = "ranking" if _RANKING.search(objective) or (is_custom and has_queries) else "regression"
        if (
            isinstance(given_loss, losses.Loss)
            and not given_loss.task
            and type(given_loss).loss is not losses.Loss.loss
        ):
            return cls(name, given_loss, link)
        if isinstance(link, links.OrdinalLink):
            return cls(name, losses.Ordinal.of(link), link)
        if not record.source and (kind := losses_for(name).get(record.loss)):
            return cls(
                name,
                losses.Quantile(record.quantiles) if record.quantiles else kind(**record.loss_parameters or {}),
                link,
            )
        return _by_link(name, objective, link)


def _by_link(name: str, objective: str, link: Link) -> Task:
    """Return the task of a model whose own loss is not ours, with the built-in loss that suits its link."""
    if name == "classification":
        if link == links.SIGMOID:  # one class against the rest: a softmax of the logarithms makes them sum to 1
            return Task(name, losses.LogLoss(), links.SOFTMAX, lambda raw: -np.logaddexp(0, -raw))
        return Task(name, losses.LogLoss(), link)
    if name == "ranking":
        return Task(name, losses.Pairwise(), links.IDENTITY)
    if name == "survival":
        if "aft" in objective:  # the rivals predict the logarithm of the duration
            return Task(name, losses.AcceleratedFailureTime(), links.AFT, np.negative)
        return Task(name, losses.Cox(), links.COX)
    if link == links.EXP and (kinds := [kind for word, kind in _LOG_LINK_LOSSES.items() if word in objective]):
        return Task(name, kinds[0](), link)
    if link == links.SIGMOID or objective == "binary:logitraw":
        return Task(name, losses.CrossEntropy(), links.SIGMOID)
    if link == links.GAUSSIAN:
        return Task(name, losses.Gaussian(), link)
    if "quantile" in objective or "expectile" in objective:  # the levels were not imported, so the middle one stands in
        return Task(name, losses.AbsoluteError(), links.IDENTITY, lambda raw: link.transform(raw)[len(raw) // 2][None])
    is_absolute = re.search("absolute|l1|^mae", objective)
    return Task(name, losses.AbsoluteError() if is_absolute else losses.SquaredError(), links.IDENTITY, link.transform)
