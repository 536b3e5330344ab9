"""`Branch`, a forest with the terms beside it, and `Gate`, the term that sends each row to one of two branches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from fastboost._core.caching import PickledByFields, cached_property
from fastboost.data.matrix import Matrix, by_rows, column_of
from fastboost.data.schema.schema import Schema
from fastboost.features.base import FeatureLayout, NextArray, as_type, expect
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, add_by_round
from fastboost.model.storage import packing
from fastboost.model.terms import Lines, LogTrend, Network, Term

Entries = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Branch(PickledByFields):
    """Raw scores as a sum: the forest's baseline, the `terms` in order, and then the trees."""

    forest: Forest
    terms: tuple[Term, ...]
    absent: float = 0.0  # This is the value of a sparse matrix's unstored entries.

    @cached_property
    def predictor(self) -> Predictor:
        """What runs the forest."""
        return Predictor(self.forest, self.absent)

    @property
    def forests(self) -> list[Forest]:
        """All its trees: `forest`, and then those of the terms."""
        return [self.forest, *(forest for term in self.terms for forest in term.forests)]

    def start(self, n_rows: int) -> np.ndarray:
        """Return the baseline as (outputs, rows)."""
        return self.forest.baseline[:, None].repeat(n_rows, axis=1)

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the terms and the trees for the rows of the feature `matrix` to `scores`, (outputs, rows)."""
        for term in self.terms:
            term.add_scores(matrix, scores, n_threads)
        self.predictor.add_scores(matrix, scores, n_threads)

    def row_scores(self, row: np.ndarray) -> np.ndarray:
        """Return the scores of a dense matrix of one `row`, in fewer calls."""
        scores = self._one_row_start.copy()
        for term in self.terms:
            term.add_scores(row, scores, 1)
        self.predictor.walker.walk_row(row, scores)
        return scores

    @cached_property
    def _one_row_start(self) -> np.ndarray:
        return self.start(1)

    def stages(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> Iterator[np.ndarray]:
        """Do as `add_scores`, and yield a copy after each round. The terms' own rounds come first."""
        for term in self.terms:
            yield from (scores + values for values in term.stages(matrix, n_threads))
            term.add_scores(matrix, scores, n_threads)
        yield from add_by_round(self.forest, matrix, scores, n_threads, self.absent)

    def entry(self) -> Entries:
        """Return what a model file's header holds of the terms."""
        return [{"kind": term.kind} | term.entry() for term in self.terms]


@dataclass(frozen=True, eq=False)
class Gate(Term):
    """Gives a row the scores of the branch `other` if its `feature` is above `threshold`, and else of `usual`."""

    kind = "gate"
    feature: int
    threshold: float
    usual: Branch
    other: Branch

    @property
    def features(self) -> list[int]:
        return [self.feature, *(index for each in self._branches for term in each.terms for index in term.features)]

    @property
    def forests(self) -> list[Forest]:
        return self.usual.forests + self.other.forests

    @property
    def learners(self) -> set[Literal["smooth", "trend"]]:
        return {kind for each in self._branches for term in each.terms for kind in term.learners}

    @property
    def _branches(self) -> tuple[Branch, Branch]:
        return self.usual, self.other

    def divide(self, matrix: Matrix) -> Iterator[tuple[Branch, np.ndarray | slice, Matrix]]:
        """Yield each branch that any rows of `matrix` take, with their indices and their features."""
        is_other = column_of(matrix, self.feature) > np.float64(self.threshold)
        for branch, is_own in ((self.usual, ~is_other), (self.other, is_other)):
            if len(rows := np.flatnonzero(is_own)):
                yield (branch, slice(None), matrix) if is_own.all() else (branch, rows, by_rows(matrix)[rows])

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        if type(matrix) is np.ndarray and len(matrix) == 1:
            scores += (self.other if matrix.item(self.feature) > self.threshold else self.usual).row_scores(matrix)
            return
        for branch, rows, own in self.divide(matrix):
            branch.add_scores(own, sums := branch.start(own.shape[0]), n_threads)
            scores[:, rows] += sums

    def stages(self, matrix: Matrix, n_threads: int) -> Iterator[np.ndarray]:
        is_other, n_rows = column_of(matrix, self.feature) > np.float64(self.threshold), matrix.shape[0]
        usual, other = self.usual.start(n_rows), self.other.start(n_rows)
        yield from (np.where(is_other, other, each) for each in self.usual.stages(matrix, usual, n_threads))
        yield from (np.where(is_other, each, usual) for each in self.other.stages(matrix, other, n_threads))

    def _changed(self, of_term: Callable[[Term], Term], of_forest: Callable[[Forest], Forest] = lambda x: x) -> Self:
        usual, other = (Branch(of_forest(each.forest), tuple(map(of_term, each.terms))) for each in self._branches)
        return replace(self, usual=usual, other=other)

    def with_forests(self, change: Callable[[Forest], Forest]) -> Self:
        return self._changed(lambda term: term.with_forests(change), change)

    def renumbered(self, numbers: np.ndarray) -> Self:
        return replace(self._changed(lambda term: term.renumbered(numbers)), feature=int(numbers[self.feature]))

    def with_schema(self, old: Schema, new: Schema) -> Self:
        return self._changed(lambda term: term.with_schema(old, new))

    def entry(self) -> dict[str, Any]:
        branches = [each.entry() for each in self._branches]
        return {"feature": self.feature, "threshold": self.threshold, "branches": branches}

    def arrays(self) -> list[np.ndarray]:
        arrays = list[np.ndarray]()
        for branch in self._branches:
            arrays += [*packing.pack(branch.forest), *(array for term in branch.terms for array in term.arrays())]
        return arrays

    @classmethod
    def load(cls, entry: dict[str, Any], next_array: NextArray, layout: FeatureLayout, n_outputs: int) -> Self:
        def branch(entries: Entries) -> Branch:
            forest = packing.unpack(packing.read_packed(next_array), layout)
            expect(len(forest.baseline) == n_outputs, "a gate's branch has other outputs")
            return Branch(forest, read_terms(entries, next_array, layout, n_outputs))

        feature, threshold = as_type(entry["feature"], int), as_type(entry["threshold"], float)
        expect(0 <= feature < layout.n_features and np.isfinite(threshold), "a gate's feature or threshold is wrong")
        return cls(feature, threshold, *map(branch, as_type(entry["branches"], tuple[Entries, Entries])))


TERMS: dict[str, type[Term]] = {each.kind: each for each in (Network, Lines, LogTrend, Gate)}


def read_terms(entries: Entries, next_array: NextArray, layout: FeatureLayout, n_outputs: int) -> tuple[Term, ...]:
    """Validate and rebuild the terms of a model file."""
    schema = layout.schema
    expect(all(entry["kind"] in TERMS for entry in entries), "a term is of an unknown kind")
    expect(not entries or not (schema.has_foreign_rules or schema.absent_is_missing), "an imported model has a term")
    return tuple(TERMS[entry["kind"]].load(entry, next_array, layout, n_outputs) for entry in entries)
