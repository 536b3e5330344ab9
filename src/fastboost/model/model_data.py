"""What a model consists of, apart from what it can do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, Source
from fastboost.links import Link
from fastboost.model.forest import Forest
from fastboost.model.record import TrainingRecord


@dataclass(frozen=True, eq=False)
class ModelData:
    """Everything that a model file holds. The forest's features are the schema's columns, then the derived parts."""

    schema: Schema
    forest: Forest
    link: Link
    classes: np.ndarray | None = None
    record: TrainingRecord = field(default_factory=TrainingRecord)
    derived: tuple[Derived, ...] = ()
    hazard_curve: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # see `SurvivalLink`

    @property
    def n_features(self) -> int:
        """Number of features that the forest may split on: the input columns and the derived ones."""
        return self.schema.n_columns + sum(len(each.parts) for each in self.derived)

    @cached_property
    def sources(self) -> list[Source]:
        """For each feature, the input columns that it comes from."""
        own = [Source((index,), (1.0,)) for index in range(self.schema.n_columns)]
        return own + [source for each in self.derived for source in each.sources()]

    @cached_property
    def feature_names(self) -> list[str]:
        """For each feature, a name such as "age" or "mean(city, job)"."""
        name = self.schema.name
        derived = [f"{part}({_listed(each.columns, name)})" for each in self.derived for part in each.parts]
        return [*map(name, range(self.schema.n_columns)), *derived]

    def importances(self, kind: str) -> np.ndarray:
        """By input column, the "gain" or "count" of splits. Those of a derived feature are shared by its sources."""
        splits, n_columns = self.forest.nodes[self.forest.nodes["feature"] >= 0], self.schema.n_columns
        amounts = np.bincount(splits["feature"], splits["gain"] if kind == "gain" else None, self.n_features)
        totals = amounts[:n_columns].astype(np.float64)
        sources = [source for each in self.derived for source in each.sources()]
        for amount, (columns, shares) in zip(amounts[n_columns:], sources, strict=True):
            totals[list(columns)] += amount * np.array(shares)
        return totals

    def pruned(self) -> "ModelData":
        """Return the same, without the derived features that no tree uses."""
        if not self.derived:
            return self
        nodes, first = self.forest.nodes.copy(), self.schema.n_columns
        is_kept = np.isin(np.arange(self.n_features), nodes["feature"]) | (np.arange(self.n_features) < first)
        nodes["feature"] = np.append(np.cumsum(is_kept) - 1, -1)[nodes["feature"]]
        derived = []
        for each in self.derived:
            kept, first = is_kept[first : first + len(each.parts)], first + len(each.parts)
            derived += [each.only(kept)] if kept.any() else []
        return replace(self, forest=replace(self.forest, nodes=nodes), derived=tuple(derived))


def _listed(columns: Sequence[int], name: Callable[[int], str]) -> str:
    return ", ".join(map(name, columns)) if len(columns) <= 3 else f"{len(columns)} columns"
