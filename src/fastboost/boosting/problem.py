"""What a fit is asked to learn."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost._params import Options
from fastboost.boosting.journal import Journal
from fastboost.data.binned import Binned, Ranked, prepare
from fastboost.data.derived import Derived
from fastboost.data.schema import Schema
from fastboost.data.tables import Matrix
from fastboost.data.targets import Target
from fastboost.losses import Loss
from fastboost.metrics import Metric
from fastboost.model.forest import Forest
from fastboost.model.parts import Parts
from fastboost.tree.constraints import Constraints


@dataclass(frozen=True, eq=False)
class Problem:
    """A fit's fixed inputs, checked and encoded."""

    schema: Schema
    matrix: Matrix
    binned: Binned | None  # the matrix's bins, if a Dataset brought them
    target: Target
    classes: np.ndarray | None
    loss: Loss
    metrics: list[Metric]
    constraints: Constraints
    eval_sets: list[tuple[Matrix, Target]]
    journal: Journal | None = None  # on a cluster

    def prepare(self, options: Options) -> Binned | Ranked:
        """The matrix, ready for the split search that the options ask for."""
        return self.binned or prepare(self.matrix, self.schema.n_categories(), self.target.rows, options)

    def take(self, chosen: np.ndarray) -> "Problem":
        """The same for some of the rows, by position."""
        return replace(self, matrix=self.matrix[chosen], binned=None, target=self.target.take(chosen))

    def conditions(self) -> dict[str, Any]:
        """For the record: the constraints on the input columns, and whether there is an offset."""
        name, direction = self.schema.name, self.constraints.direction
        groups = self.constraints.groups[: self.schema.n_columns]
        found = {
            "offset": self.target.offset is not None,
            "monotone_constraints": {
                name(index): int(direction[index]) for index in np.flatnonzero(direction).tolist()
            },
            "interaction_constraints": sorted(list(map(name, np.flatnonzero(group).tolist())) for group in groups.T),
        }
        return {key: value for key, value in found.items() if value}

    def parts(self, forest: Forest, record: Mapping[str, Any], derived: tuple[Derived, ...] = ()) -> Parts:
        """A model of this problem."""
        about = {"loss": self.loss.name, "n_rows": self.target.rows.everywhere} | self.conditions()
        return Parts(self.schema, forest, self.loss.link(self.target), self.classes, about | dict(record), derived)
