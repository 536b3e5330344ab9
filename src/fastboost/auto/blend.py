"""The blend: which of the raced sequences make up the model, and with what weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fastboost._core.params import Setting
from fastboost.auto.candidates import Candidate
from fastboost.auto.presets import CLOSE_GAP
from fastboost.boosting.evaluation import Evaluation, HeldOutPredictions, HeldOutRows
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.trainer import Trainer
from fastboost.features.text.scores import TextScores
from fastboost.model.forest import Forest, Tree
from fastboost.model.model_data import ModelData
from fastboost.model.record import History, ValidationResult


class TreeSequence(NamedTuple):
    """What one booster grew, of which the first rounds count."""

    baseline: np.ndarray
    trees: Sequence[Tree]  # perhaps more than it keeps
    n_rounds: int
    trees_a_round: int

    @property
    def kept_trees(self) -> Sequence[Tree]:
        """The trees of the rounds that count."""
        return self.trees[: self.n_rounds * self.trees_a_round]


@dataclass(frozen=True, eq=False)
class Member:
    """One candidate's part of the model: a sequence of trees, or the mean of a bag of them."""

    candidate: Candidate
    folds: Sequence[TreeSequence]  # as they raced
    bag: Sequence[TreeSequence]  # those in the model
    weight: float = 1.0

    @classmethod
    def of(cls, candidate: Candidate, trainer: Trainer, n_rounds: int) -> "Member":
        """Take a trainer's first rounds. Until a refit, those of its first fold stand in the model."""
        folds = [TreeSequence(each.baseline, each.trees, n_rounds, each.trees_a_round) for each in trainer.boosters]
        return cls(candidate, folds, folds[:1])

    @property
    def n_rounds(self) -> int:
        """Number of boosting rounds in this member's forest."""
        return sum(each.n_rounds for each in self.bag)

    def forest(self) -> Forest:
        """Return its weighted part of the raw scores."""
        forests = [Forest.of(each.baseline, each.kept_trees) for each in self.bag]
        if len(forests) == 1 and self.weight == 1:
            return forests[0]
        return Forest.concatenate(forests).scaled(self.weight / len(forests))

    def settings(self) -> dict[str, Setting]:
        """Return its entry in `settings_`."""
        params = self.candidate.params
        if self.candidate.preset is None:
            return params.settings()
        return params.settings() | {"random_cuts": params.random_cuts, "rounds": self.n_rounds, "weight": self.weight}


@dataclass(frozen=True, eq=False)
class Blend:
    """The members, the heaviest first, and what validating them showed."""

    members: list[Member]
    history: History  # of the heaviest
    validation: ValidationResult | None
    scores: np.ndarray | None = None  # of the validation rows
    held_out: HeldOutRows | None = None  # the validation rows, unless they are an eval_set
    shift: np.ndarray | None = None  # added to each output, by calibration
    seconds_a_round: Mapping[Candidate, float] = field(default_factory=dict)  # in the race, under a time budget

    @property
    def effort(self) -> str | None:
        """The automatic mode's effort, or None in a plain fit."""
        return self.members[0].candidate.effort

    def held_out_predictions(self) -> HeldOutPredictions | None:
        """Return the raw scores that the race gave the held-out rows of all workers, if there are any."""
        if self.scores is None or self.held_out is None:
            return None
        return HeldOutPredictions.of(self.held_out, self.scores)

    def forest(self) -> Forest:
        """Return the forest whose raw scores are the weighted sum of the members'."""
        forest = Forest.concatenate([each.forest() for each in self.members])
        return forest if self.shift is None else replace(forest, baseline=forest.baseline + self.shift)

    def model(self, features: TrainingFeatures) -> ModelData:
        """Return the model. The automatic mode rounds its forest, which halves its file."""
        data, members, forest = features.data, self.members, self.forest().rounded() if self.effort else self.forest()
        if not (np.isfinite(forest.nodes["value"]).all() and np.isfinite(forest.vectors).all()):
            raise ValueError("the trees' values overflow: lower learning_rate, or scale y down")
        record = replace(
            data.record(),
            effort=self.effort,
            seed=members[0].candidate.params.random_state if not self.effort else 0,
            rounds=sum(each.n_rounds for each in members),
            sequences=[each.settings() for each in members],
            telling_words={
                data.schema.name(each.columns[0]): list(each.telling_words)
                for each in features.derived
                if isinstance(each, TextScores)
            },
            history=self.history,
            validation=self.validation,
        )
        return ModelData(
            data.schema, forest, data.loss.link(data.target), data.classes, record, features.derived
        ).pruned()


class Standing(NamedTuple):
    """A racer at its best round so far."""

    member: Member
    evaluation: Evaluation
    value: float  # of the validation metric
    scores: np.ndarray  # of the validation rows

    @classmethod
    def of(cls, candidate: Candidate, trainer: Trainer) -> "Standing":
        """Note where a trainer stands now."""
        evaluation = trainer.evaluation
        return cls(
            Member.of(candidate, trainer, trainer.best_round), evaluation, evaluation.best_value, evaluation.best_scores
        )


class Weighing(NamedTuple):
    """How the racers get their weights."""

    n_picks: int = 1  # each adds the racer that helps most, perhaps again
    is_cautious: bool = False  # the validation rows are too few to tell close racers apart, so all of those count


def choose_blend(standings: Sequence[Standing], weighing: Weighing, method: str) -> Blend:
    """Weigh the racers by their predictions for the validation rows."""
    first, metric = standings[0], standings[0].evaluation.metrics[0]
    if not first.evaluation.is_validating:
        return Blend([first.member], first.evaluation.history, None)
    weights = _choose_weights([each.scores for each in standings], first.evaluation, weighing)
    chosen = [
        (standings[place], float(weights[place])) for place in np.argsort(-weights, kind="stable") if weights[place]
    ]
    members = [replace(each.member, weight=weight) for each, weight in chosen]
    scores = np.sum([weight * each.scores for each, weight in chosen], axis=0)
    rows = first.evaluation.validation_rows
    value = metric.score(rows.target, scores) if len(chosen) > 1 else chosen[0][0].value
    validation = ValidationResult(metric.name, value, method, members[0].n_rounds)
    held_out = rows if isinstance(rows, HeldOutRows) else None
    return Blend(members, chosen[0][0].evaluation.history, validation, scores, held_out)


def _choose_weights(scores: Sequence[np.ndarray], evaluation: Evaluation, weighing: Weighing) -> np.ndarray:
    # Weights that sum to 1.
    def loss_of(counts: np.ndarray) -> float:
        total = np.sum([count * each for count, each in zip(counts, scores, strict=True) if count], axis=0)
        return evaluation.loss_of(total / counts.sum())

    if len(scores) == 1:
        return np.ones(1)
    picks, counts = np.eye(len(scores)), np.zeros(len(scores))
    if weighing.is_cautious:
        losses = np.array(list(map(loss_of, picks)))
        counts += losses <= losses.min() + CLOSE_GAP * abs(losses.min())
    for _ in range(weighing.n_picks):
        counts += min(picks, key=lambda pick: loss_of(counts + pick))
    for pick in () if weighing.is_cautious else picks[counts > 0]:  # a member that earns nothing is left out
        if (others := counts * (1 - pick)).any() and loss_of(others) <= loss_of(counts):
            counts = others
    return counts / counts.sum()
