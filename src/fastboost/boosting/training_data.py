"""A fit's fixed inputs."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost.data.bins.binned import Binned
from fastboost.data.matrix import AnyMatrix, Matrix
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.losses.objective import Objective
from fastboost.metrics.names import Metric
from fastboost.model.record import TrainingRecord
from fastboost.tree.constraints import Constraints


@dataclass(frozen=True, eq=False)
class EvalSet:
    """One item of `eval_set`, encoded by the training schema."""

    matrix: Matrix
    target: Target


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The encoded table and its target, with the loss, metrics and constraints that were checked against them."""

    schema: Schema
    matrix: AnyMatrix
    binned: Binned | None  # the matrix's bins, if a Dataset brought them
    target: Target
    classes: np.ndarray | None
    loss: Objective
    metrics: list[Metric]
    constraints: Constraints
    eval_sets: list[EvalSet]

    def take(self, chosen: np.ndarray) -> "TrainingData":
        """Return the same for the rows at those ascending positions."""
        return replace(self, matrix=self.matrix[chosen], binned=None, target=self.target.take(chosen))

    def record(self) -> TrainingRecord:
        """Return what a model's record says about its data."""
        name, direction, groups = self.schema.name, self.constraints.direction, self.constraints.groups
        return TrainingRecord(
            loss=self.loss.name,
            n_rows=self.target.rows.n_global_rows,
            offset=self.target.offset is not None,
            monotone_constraints={name(index): int(direction[index]) for index in np.flatnonzero(direction).tolist()},
            interaction_constraints=sorted(list(map(name, np.flatnonzero(group).tolist())) for group in groups.T),
        )
