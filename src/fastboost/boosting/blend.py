"""The blend: which raced learners become members of the model, and with what weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastboost._core.params import Setting
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.learner import Learner, Part
from fastboost.model.record import History, ValidationResult


class Standing(NamedTuple):
    """A learner's state at its best round so far. It stays as it is while the learner trains on."""

    number: int  # of the learner, in the race's order
    parts: Sequence[Part]  # one for each fold
    history: History  # the learner's own, which goes on growing
    value: float  # of the validation metric
    scores: np.ndarray  # raw, of the validation rows: (outputs, rows)

    @classmethod
    def of(cls, number: int, learner: Learner) -> "Standing":
        """Return `learner`'s state at its best round so far. `number` is its index in the race."""
        evaluation = learner.evaluation
        return cls(number, learner.parts(), evaluation.history, evaluation.best_value, evaluation.best_scores)


@dataclass(frozen=True, eq=False)
class Member:
    """One learner's share of the model: `weight` times the mean of the parts in `bag`."""

    raced: Standing
    weight: float
    bag: Sequence[Part]  # its first fold's part, until a refit replaces that

    @property
    def n_rounds(self) -> int:
        """Number of rounds that it adds to the model."""
        return sum(part.n_rounds for part in self.bag)

    def settings(self) -> dict[str, Setting]:
        """Return its entry in the estimator's `settings_`."""
        return self.bag[0].settings(len(self.bag)) | {"rounds": self.n_rounds, "weight": self.weight}


@dataclass(frozen=True, eq=False)
class Blend:
    """The members of a model, the heaviest first, and how their weighted sum did on the validation rows."""

    members: Sequence[Member]
    validation: ValidationResult
    scores: np.ndarray  # raw, of the validation rows, as the folds predicted them
    shift: np.ndarray | None = None  # added to each output, by calibration

    def weighted_parts(self) -> list[tuple[Part, float]]:
        """Return every part of every member, with its weight in the model."""
        return [(part, member.weight / len(member.bag)) for member in self.members for part in member.bag]


def choose_blend(standings: Sequence[Standing], sets: EvaluationSets, n_picks: int, method: str) -> Blend:
    """Weigh the learners by `choose_weights` on the validation rows, and leave out those with a weight of 0.

    `method` says in words how the validation rows were chosen.
    """
    weights = choose_weights([each.scores for each in standings], sets.loss, n_picks)
    members = [
        Member(standings[index], float(weights[index]), standings[index].parts[:1])
        for index in np.argsort(-weights, kind="stable")
        if weights[index]
    ]
    scores = np.sum([member.weight * member.raced.scores for member in members], axis=0)
    value = sets.score(scores) if len(members) > 1 else members[0].raced.value
    return Blend(members, ValidationResult(sets.metrics[0].name, value, method, members[0].n_rounds), scores)


def choose_weights(scores: Sequence[np.ndarray], loss: Callable[[np.ndarray], float], n_picks: int) -> np.ndarray:
    """Return a weight for each array of `scores`, summing to 1, so that the weighted sum has a low `loss`.

    This is greedy ensemble selection with replacement: each of `n_picks` picks adds the learner that lowers the loss
    of the mean the most, and a weight is a learner's share of the picks. This overfits less than fitted weights would.
    """

    def loss_of(counts: np.ndarray) -> float:
        total = np.sum([count * each for count, each in zip(counts, scores, strict=True) if count], axis=0)
        return loss(total / counts.sum())

    if len(scores) == 1:
        return np.ones(1)
    picks, counts = np.eye(len(scores)), np.zeros(len(scores))
    for _ in range(n_picks):
        counts += min(picks, key=lambda pick: loss_of(counts + pick))
    return counts / n_picks
