"""What a fit is asked to learn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._params import Options
from fastboost.data.binned import Binned, Ranked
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
    prepare: Callable[[Options], Binned | Ranked]  # the matrix, made ready for those options' split search
    target: Target
    classes: np.ndarray | None
    loss: Loss
    metrics: list[Metric]
    constraints: Constraints
    eval_sets: list[tuple[Matrix, Target]]

    def parts(self, forest: Forest, record: Mapping[str, Any]) -> Parts:
        """A model of this problem."""
        about = {"loss": self.loss.name, "n_rows": self.target.rows.everywhere}
        return Parts(self.schema, forest, self.loss.link(self.target), self.classes, about | dict(record))
