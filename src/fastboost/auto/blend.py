"""The blend: which of the raced sequences make up the model, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.params import Setting
from fastboost.auto.race import Candidate
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.trainer import Trainer
from fastboost.data.target import Target
from fastboost.metrics.names import Metric
from fastboost.model.forest import Forest, Tree
from fastboost.model.model_data import ModelData
from fastboost.model.record import History, ValidationResult


@dataclass(frozen=True, eq=False)
class Member:
    """One sequence of trees in the model."""

    candidate: Candidate
    baseline: np.ndarray
    trees: Sequence[Tree]  # perhaps more than it keeps
    n_rounds: int  # that it keeps
    weight: float

    @classmethod
    def of(cls, candidate: Candidate, trainer: Trainer, n_rounds: int, weight: float = 1.0) -> "Member":
        """Take the first rounds of a trainer's first fold."""
        return cls(candidate, trainer.boosters[0].baseline, trainer.boosters[0].trees, n_rounds, weight)

    def forest(self) -> Forest:
        """Return the trees that it keeps."""
        return Forest.of(self.baseline, self.trees[: self.n_rounds * len(self.baseline)])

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

    def model(self, features: TrainingFeatures, effort: str | None) -> ModelData:
        """Return the model whose raw scores are the weighted sum of the members'."""
        data, members = features.data, self.members
        forest = _weighted_sum([each.forest() for each in members], [each.weight for each in members])
        record = replace(
            data.record(),
            effort=effort,
            rounds=sum(each.n_rounds for each in members),
            sequences=[each.settings() for each in members],
            history=self.history,
            validation=self.validation,
        )
        return ModelData(
            data.schema, forest, data.loss.link(data.target), data.classes, record, features.derived
        ).pruned()


def choose_blend(candidates: Sequence[Candidate], trainers: Sequence[Trainer], n_picks: int) -> Blend:
    """Weigh the trainers that have run, each at its best round, by their predictions for the validation rows."""
    candidate_of = dict(zip(trainers, candidates, strict=True))
    raced = [trainer for trainer in trainers if trainer.n_rounds]
    first = raced[0].evaluation
    weights, value = np.ones(1), first.best_value
    if len(raced) > 1:
        scores = [trainer.evaluation.best_scores for trainer in raced]
        weights, value = _choose_weights(scores, first.validation_rows.target, first.metrics[0], n_picks)
    chosen = {raced[place]: float(weights[place]) for place in np.argsort(-weights, kind="stable") if weights[place]}
    members = [Member.of(candidate_of[each], each, each.best_round, weight) for each, weight in chosen.items()]
    validation = ValidationResult(first.metrics[0].name, value) if raced[0].params.early_stopping_rounds else None
    return Blend(members, next(iter(chosen)).evaluation.history, validation)


def _choose_weights(
    scores: Sequence[np.ndarray], target: Target, metric: Metric, n_picks: int
) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, and the blend's metric. Each pick adds the candidate that helps most, perhaps again."""
    counts, total, value = np.zeros(len(scores)), np.zeros_like(scores[0]), np.nan
    for pick in range(1, n_picks + 1):
        values = [metric.score(target, (total + candidate) / pick) for candidate in scores]
        best = int(np.argmin([metric.as_loss(value) for value in values]))
        counts[best] += 1
        total, value = total + scores[best], values[best]
    return counts / n_picks, value


def _weighted_sum(forests: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """Return the forest whose raw scores are the weighted sum of theirs."""
    if len(forests) == 1:
        return forests[0]
    trees, baseline = [], np.zeros_like(forests[0].baseline)
    for forest, weight in zip(forests, weights, strict=True):
        nodes = forest.nodes.copy()
        nodes["value"] *= weight
        nodes["gain"] *= weight
        trees += list(replace(forest, nodes=nodes))
        baseline = baseline + weight * forest.baseline
    return Forest.of(baseline, trees)
