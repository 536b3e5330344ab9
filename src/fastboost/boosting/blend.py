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
        """Note where `learner` stands now."""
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
        return self.bag[0].settings() | {"rounds": self.n_rounds, "weight": self.weight}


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


class BlendRule(NamedTuple):
    """The settings of `choose_weights`."""

    n_picks: int = 1  # steps of greedy selection
    # If set, each learner whose loss is within this relative gap of the best starts with one pick, and stays in.
    close_gap: float | None = None


def choose_blend(standings: Sequence[Standing], sets: EvaluationSets, rule: BlendRule, method: str) -> Blend:
    """Weigh the learners by their scores for the validation rows. `method` says in words how those were chosen."""
    weights = choose_weights([each.scores for each in standings], sets.loss, rule)
    members = [
        Member(standings[index], float(weights[index]), standings[index].parts[:1])
        for index in np.argsort(-weights, kind="stable")
        if weights[index]
    ]
    scores = np.sum([member.weight * member.raced.scores for member in members], axis=0)
    value = sets.score(scores) if len(members) > 1 else members[0].raced.value
    return Blend(members, ValidationResult(sets.metrics[0].name, value, method, members[0].n_rounds), scores)


def choose_weights(scores: Sequence[np.ndarray], loss: Callable[[np.ndarray], float], rule: BlendRule) -> np.ndarray:
    """Return a weight for each array of `scores`, summing to 1, so that the weighted sum has a low `loss`.

    This is greedy ensemble selection with replacement: each pick adds the learner that lowers the loss of the mean
    the most, and a weight is a learner's share of the picks. A few picks overfit less than fitted weights would.
    """

    def loss_of(counts: np.ndarray) -> float:
        total = np.sum([count * each for count, each in zip(counts, scores, strict=True) if count], axis=0)
        return loss(total / counts.sum())

    if len(scores) == 1:
        return np.ones(1)
    picks, counts = np.eye(len(scores)), np.zeros(len(scores))
    if rule.close_gap is not None:
        losses = np.array([loss_of(pick) for pick in picks])
        counts += losses <= losses.min() + rule.close_gap * abs(losses.min())
    for _ in range(rule.n_picks):
        counts += min(picks, key=lambda pick: loss_of(counts + pick))
    if rule.close_gap is None:  # a member that does not lower the loss would only make the model larger and slower
        for pick in picks[counts > 0]:
            if (others := counts * (1 - pick)).any() and loss_of(others) <= loss_of(counts):
                counts = others
    return counts / counts.sum()
