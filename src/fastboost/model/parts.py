"""What a model consists of, apart from what it can do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastboost.data.derived import Derived, Lookup
from fastboost.data.schema import Schema
from fastboost.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Parts:
    """Everything that a model file holds. The forest's features are the schema's columns, then the derived parts."""

    schema: Schema
    forest: Forest
    link: str
    classes: np.ndarray | None = None
    record: Mapping[str, Any] = field(default_factory=dict)  # how it was made, as plain JSON; prediction never reads it
    derived: tuple[Derived, ...] = ()

    @property
    def n_features(self) -> int:
        """How many the forest may split on."""
        return self.schema.n_columns + sum(len(each.parts) for each in self.derived)

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:
        """For each feature, the input columns that it comes from."""
        return [*((index,) for index in range(self.schema.n_columns)), *self._derived_sources()]

    @cached_property
    def feature_names(self) -> list[str]:
        """For each feature, a name such as "age" or "mean(city, job)"."""
        name = self.schema.name
        derived = [f"{part}({', '.join(map(name, each.columns))})" for each in self.derived for part in each.parts]
        return [*map(name, range(self.schema.n_columns)), *derived]

    def importances(self, kind: str) -> np.ndarray:
        """By input column, the "gain" or "count" of splits. The columns of a combination share its amount equally."""
        splits, n_columns = self.forest.nodes[self.forest.nodes["feature"] >= 0], self.schema.n_columns
        amounts = np.bincount(splits["feature"], splits["gain"] if kind == "gain" else None, self.n_features)
        totals = amounts[:n_columns].astype(np.float64)
        for amount, columns in zip(amounts[n_columns:], self._derived_sources(), strict=True):
            totals[list(columns)] += amount / len(columns)
        return totals

    def pruned(self) -> "Parts":
        """The same, without the derived features that no tree uses."""
        if not self.derived:
            return self
        nodes, first = self.forest.nodes.copy(), self.schema.n_columns
        is_kept = np.isin(np.arange(self.n_features), nodes["feature"]) | (np.arange(self.n_features) < first)
        nodes["feature"] = np.append(np.cumsum(is_kept) - 1, -1)[nodes["feature"]]
        derived = []
        for each in self.derived:
            kept, first = is_kept[first : first + len(each.parts)], first + len(each.parts)
            changes: dict[str, Any] = {"values": each.values[kept]} if isinstance(each, Lookup) else {}
            parts = tuple(part for part, is_used in zip(each.parts, kept, strict=True) if is_used)
            derived += [replace(each, parts=parts, **changes)] if parts else []
        return replace(self, forest=replace(self.forest, nodes=nodes), derived=tuple(derived))

    def _derived_sources(self) -> list[tuple[int, ...]]:
        return [each.columns for each in self.derived for _ in each.parts]
