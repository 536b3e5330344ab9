"""The blend: which raced learners become members of the model, and with what weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastboost._core.options import LearnerKind, Setting
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.fit.learner import Learner, Piece
from fastboost.fit.trees import TreePiece
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData
from fastboost.model.record import History, ValidationResult

MIN_WEIGHT = 0.01  # A lighter member is not worth its time at predict.
# A model always has a member that is trees, for `settings_` and `apply`. Their errors must not spoil an exact formula.
MIN_TREES_WEIGHT = 1e-4
JOINING_WEIGHTS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Standing(NamedTuple):
    """A learner's state at its best round so far. It stays as it is while the learner trains on."""

    number: int  # The learner has this place among those of the fit.
    pieces: Sequence[Piece]  # There is one for each fold.
    history: History  # This is the learner's own, which goes on growing.
    value: float  # This is the first metric for `scores`.
    scores: np.ndarray  # (outputs, rows). These are the validation rows' raw scores.

    @classmethod
    def of(cls, number: int, learner: Learner) -> "Standing":
        """Return `learner`'s state at its best round so far."""
        evaluation = learner.evaluation
        return cls(number, learner.pieces(), evaluation.history, evaluation.best_value, evaluation.best_scores)


@dataclass(frozen=True, eq=False)
class Member:
    """One learner's share of the model: `weight` times the mean of the pieces in `bag`."""

    raced: Standing
    weight: float
    bag: Sequence[Piece]  # It is the first fold's piece, until a refit replaces that.

    @property
    def learner(self) -> LearnerKind:
        """Its kind, as the option `learners` names it."""
        return self.bag[0].learner

    @property
    def n_rounds(self) -> int:
        """Number of rounds that it adds to the model."""
        return sum(piece.n_rounds for piece in self.bag)

    def settings(self) -> dict[str, Setting]:
        """Return its entry in `settings_`. It must be trees. A ramped rate is its mean, divided by the bag's size."""
        first = self.bag[0]
        assert isinstance(first, TreePiece)
        params = first.config.params.with_subsample(first.subsample)
        if params.ramp_rounds:
            total = math.fsum(params.learning_rates(range(first.n_rounds)))
            params = replace(params, learning_rate=total / (first.n_rounds * len(self.bag)))
        return params.settings() | {"random_cuts": params.random_cuts, "rounds": self.n_rounds, "weight": self.weight}


@dataclass(frozen=True, eq=False)
class Blend:
    """The members of a model, the heaviest first, and how their weighted sum did on the validation rows."""

    members: Sequence[Member]
    validation: ValidationResult
    scores: np.ndarray  # These are the raw scores that the folds gave the validation rows.
    shift: np.ndarray | None = None  # Calibration adds this to each output.

    @property
    def trees(self) -> list[Member]:
        """The members that are trees alone, the heaviest first. There is always one."""
        return [member for member in self.members if member.learner == "trees"]

    @property
    def is_empty(self) -> bool:
        """Whether it adds nothing, as an update may."""
        return not any(member.weight for member in self.members)

    def joined_by(self, standings: Sequence[Standing], weights: np.ndarray, sets: EvaluationSets) -> "Blend":
        """Return the blend with `standings` as further members. `weights` has this blend's own, and then theirs.

        A member that falls under `MIN_WEIGHT` leaves, except that the heaviest trees keep `MIN_TREES_WEIGHT`.
        """
        if weights[0] == 1:
            return self
        own = np.array([weights[0] * member.weight for member in self.members])
        own[own < MIN_WEIGHT] = 0
        first = self.members.index(self.trees[0])
        own[first] = max(own[first], MIN_TREES_WEIGHT)
        joined, everyone = np.append(own, weights[1:]), [*(member.raced for member in self.members), *standings]
        return blend_of(everyone, joined / math.fsum(joined), sets, self.validation.method or "")

    def weighted_pieces(self) -> list[tuple[Piece, float]]:
        """Return every piece of every member, with its weight in the model."""
        return [(piece, each.weight / len(each.bag)) for each in self.members if each.weight for piece in each.bag]


def blend_of(standings: Sequence[Standing], weights: np.ndarray, sets: EvaluationSets, method: str) -> Blend:
    """Return the blend of those `standings` whose `weights` are not 0, of which one must be trees."""
    members = [
        Member(standings[index], float(weights[index]), standings[index].pieces[:1])
        for index in np.argsort(-weights, kind="stable")
        if weights[index]
    ]
    scores = np.sum([member.weight * member.raced.scores for member in members], axis=0)
    value = sets.score(scores) if len(members) > 1 else members[0].raced.value
    best_round = next(member.n_rounds for member in members if member.learner == "trees")
    return Blend(members, ValidationResult(sets.metrics[0].name, value, method, best_round), scores)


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


def best_mixture(blend: Blend, scores: np.ndarray, loss: Callable[[np.ndarray], float]) -> tuple[float, float]:
    """Return the weight at which `scores` lower the blend's `loss` most, and by what share. Both may be 0."""
    before = lowest = loss(blend.scores)
    best = 0.0
    for weight in JOINING_WEIGHTS:
        if (mixed := loss((1 - weight) * blend.scores + weight * scores)) < lowest:
            best, lowest = weight, mixed
    return best, (before - lowest) / max(abs(before), abs(lowest)) if best else 0.0


def rounded(model: ModelData) -> ModelData:
    """Return a blend's model with its leaf values, covers and gains rounded to float32, for a smaller file."""
    return model.with_forests(Forest.rounded)
