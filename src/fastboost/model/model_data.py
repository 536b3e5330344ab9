"""`ModelData`, the contents of a fitted model. `Model` wraps it with methods to predict, describe and save."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fastboost._core.caching import cached_property
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, FeatureLayout
from fastboost.links import Link
from fastboost.model.branches import Branch
from fastboost.model.forest import Forest
from fastboost.model.profile import Profile
from fastboost.model.record import TrainingRecord
from fastboost.model.terms import Term
from fastboost.model.watch import Horizon


@dataclass(frozen=True, eq=False)
class ModelData:
    """The immutable contents of a fitted model: everything that a model file holds.

    To predict, `schema` encodes the input columns as numbers, `derived` appends further features, `forest` and `terms`
    turn the features, as `layout` numbers them, into raw scores, and `link` turns those into predictions.
    """

    schema: Schema
    forest: Forest  # The trees of a blend are already scaled by their member's weight.
    link: Link
    classes: np.ndarray | None = None  # A classifier's labels, in the order of their probabilities.
    record: TrainingRecord = field(default_factory=TrainingRecord)
    derived: tuple[Derived, ...] = ()
    # A survival model's baseline hazard, (2, steps), as `SurvivalLink` describes it. Other models have no steps.
    hazard_curve: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    terms: tuple[Term, ...] = ()  # They are added to the baseline in order, before the trees.
    horizon: Horizon | None = None  # Only a forecast whose time is a column has one.
    profile: Profile | None = None  # An imported model has none, and nor has an old one.

    @property
    def root(self) -> Branch:
        """The `forest` and the `terms` as one function of the features."""
        return Branch(self.forest, self.terms, self.schema.absent)

    @cached_property
    def forests(self) -> list[Forest]:
        """All its trees: `forest`, and then those of the terms."""
        return self.root.forests

    def with_forests(self, change: Callable[[Forest], Forest]) -> "ModelData":
        """Return a copy in which `change` has been applied to each of `forests`."""
        return replace(self, forest=change(self.forest), terms=tuple(each.with_forests(change) for each in self.terms))

    @cached_property
    def layout(self) -> FeatureLayout:
        """The numbering of the features that the trees and terms read."""
        return FeatureLayout(self.schema, self.derived)

    @property
    def n_features(self) -> int:
        """The number of features that the forest may split on: the input columns and the derived ones."""
        return self.layout.n_features

    @property
    def feature_names(self) -> list[str]:
        """For each feature, a name such as "age" or "mean(city, job)"."""
        return self.layout.names

    def importances(self, kind: str) -> np.ndarray:
        """Return each input column's total split gain, or with `kind="count"` its number of splits, as (columns,).

        The splits on a derived feature are credited to its input columns, in the shares that `Derived.sources` gives.
        If the record has the columns' `effects`, those are their shares of the total gain, so every member counts.
        """
        amounts, n_columns = np.zeros(self.n_features), self.schema.n_columns
        for forest in self.forests:
            is_split = forest.nodes["feature"] >= 0
            weights = forest.nodes["gain"][is_split] if kind == "gain" else None
            amounts += np.bincount(forest.nodes["feature"][is_split], weights, self.n_features)
        totals = amounts[:n_columns].copy()
        for each, indices in self.layout.groups:
            for amount, (columns, shares) in zip(amounts[indices], each.sources(), strict=True):
                totals[list(columns)] += amount * np.array(shares)
        if kind == "gain" and self.record.effects:
            columns, shares = zip(*self.record.effects, strict=True)
            return np.bincount(columns, shares, n_columns) * (totals.sum() or 1)
        return totals

    def gain_shares(self) -> np.ndarray:
        """Return each input column's share of the total gain; all 0 if no tree splits."""
        gains = self.importances("gain")
        return gains / (gains.sum() or 1)

    def used_columns(self) -> list[int]:
        """Return the input columns that any prediction depends on, those with the most gain first."""
        used = set(np.flatnonzero(self.importances("count")).tolist()).union(*(each.columns for each in self.derived))
        used.update(index for term in self.terms for index in term.features if index < self.schema.n_columns)
        gains = self.gain_shares()
        return sorted(used, key=lambda index: (-gains[index], index))

    def pruned(self) -> "ModelData":
        """Return an equivalent model without the derived features that nothing reads; the rest are renumbered."""
        if not self.derived:
            return self
        used = [forest.nodes["feature"] for forest in self.forests] + [np.array(term.features) for term in self.terms]
        is_kept = np.isin(np.arange(self.n_features), np.concatenate(used))
        is_kept[: self.schema.n_columns] = True
        derived = tuple(each.only(is_kept[indices]) for each, indices in self.layout.groups if is_kept[indices].any())
        return replace(self.renumbered(np.cumsum(is_kept) - 1), derived=derived)

    def renumbered(self, numbers: np.ndarray) -> "ModelData":
        """Return a copy whose trees and terms read the feature `numbers[k]` where they read the feature k."""

        def of_forest(forest: Forest) -> Forest:
            nodes = forest.nodes.copy()
            nodes["feature"] = np.append(numbers, -1)[nodes["feature"]]  # A leaf's -1 stays -1.
            return replace(forest, nodes=nodes)

        return replace(self, terms=tuple(term.renumbered(numbers) for term in self.terms)).with_forests(of_forest)
