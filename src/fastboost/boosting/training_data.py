"""A fit's fixed inputs."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.comm import cached_exchange
from fastboost.data.bins.binned import Binned
from fastboost.data.copies import find_copies
from fastboost.data.encoded import EncodedRows
from fastboost.data.groups import Groups
from fastboost.data.matrix import AnyMatrix
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.losses.objective import Objective
from fastboost.losses.robust import Quantile
from fastboost.metrics.names import Metric
from fastboost.model.record import TrainingRecord
from fastboost.tree.constraints import Constraints


@dataclass(frozen=True, eq=False)
class EvalSet:
    """One item of `eval_set`, encoded by the training schema."""

    encoded: EncodedRows  # in memory
    target: Target


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The encoded table and its target, with the loss, metrics and constraints that were checked against them."""

    schema: Schema
    encoded: EncodedRows
    binned: Binned | None  # the matrix's bins, if a Dataset brought them
    target: Target
    classes: np.ndarray | None
    loss: Objective
    metrics: list[Metric]
    constraints: Constraints
    eval_sets: list[EvalSet]
    groups: Groups | None = None  # as declared
    time: np.ndarray | None = None

    @property
    def matrix(self) -> AnyMatrix:
        """The input columns as numbers."""
        return self.encoded.matrix

    @cached_exchange
    def relatives(self) -> Groups | None:
        """Rows that must not learn from each other's targets: the declared groups, or else copies of a row."""
        if self.groups or self.time is not None or self.target.queries:
            return self.groups
        return find_copies(self.encoded, self.target, self.schema)

    @cached_exchange
    def n_independent_rows(self) -> int:
        """Number of rows, with the copies of a row counted once."""
        if self.groups or not self.relatives:
            return self.target.rows.n_global_rows
        return self.relatives.count

    def take(self, chosen: np.ndarray) -> "TrainingData":
        """Return the same for the rows at those ascending positions."""
        groups, time = self.groups and self.groups.take(chosen), None if self.time is None else self.time[chosen]
        return replace(
            self,
            encoded=self.encoded.take(chosen),
            binned=None,
            target=self.target.take(chosen),
            groups=groups,
            time=time,
        )

    def record(self) -> TrainingRecord:
        """Return what a model's record says about its data."""
        name, direction, groups = self.schema.name, self.constraints.direction, self.constraints.groups
        return TrainingRecord(
            loss=self.loss.name,
            n_rows=self.target.rows.n_global_rows,
            offset=self.target.offset is not None,
            quantiles=list(self.loss.quantile) if isinstance(self.loss, Quantile) else [],
            monotone_constraints={name(index): int(direction[index]) for index in np.flatnonzero(direction).tolist()},
            interaction_constraints=sorted(list(map(name, np.flatnonzero(group).tolist())) for group in groups.T),
        )
