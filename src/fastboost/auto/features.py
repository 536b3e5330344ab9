"""Which features to derive for a problem, and their values for its rows."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastboost._params import Options
from fastboost._random import Purpose, key_for
from fastboost._sums import Rows
from fastboost.auto import recipe
from fastboost.boosting.booster import Booster
from fastboost.boosting.problem import Problem
from fastboost.data.binned import Binned, Ranked, prepare
from fastboost.data.derived import CALENDAR_PARTS, Calendar, Derived, side_by_side, zone_rules
from fastboost.data.statistics import Groups, Statistics
from fastboost.data.targets import Target

Combination = tuple[int, ...]


class Derivation:
    """Calendar parts of datetime columns, and statistics of categories and of their useful combinations."""

    def __init__(self, problem: Problem, combined: list[Combination]) -> None:
        self.problem, self.levels = problem, problem.schema.n_categories()
        self.calendars = [
            Calendar((index,), CALENDAR_PARTS, *zone_rules(column.zone))
            for index, column in problem.schema.special.items()
            if column.kind == "datetime" and not problem.constraints.direction[index]
        ]
        singles = [(index,) for index, count in self.levels.items() if count > recipe.MAX_PLAIN_LEVELS]
        self.groups = [self.group(columns) for columns in singles + combined]
        self.derived: tuple[Derived, ...] = tuple(self.calendars)
        if self.groups:
            self.derived += tuple(map(self.statistics(problem.target, 0).lookup, self.groups))
        sources = [each.columns for each in self.derived for _ in each.parts]
        self.problem = replace(problem, constraints=problem.constraints.extended(sources))

    def group(self, columns: Combination) -> Groups:
        """The rows, grouped by those columns."""
        codes, radices = [self.problem.matrix[:, index] for index in columns], [self.levels[i] + 1 for i in columns]
        return Groups.of(columns, codes, tuple(radices), self.problem.target.rows)

    def statistics(self, target: Target, seed: int) -> Statistics:
        """From the rows that weigh something in this target, in an order that the seed decides."""
        rows, units = target.rows, target.rows.numbers
        if target.queries is None:
            gradients, hessians = self.problem.loss.slopes_at_baseline(target)
        else:  # pairs have no slopes until the rows have an order
            gradients, hessians = rows.mean(target.y[0]) - target.y, np.ones_like(target.y)
            units = target.query_rows.numbers[target.queries.of_row]
        chosen = self._outputs(len(gradients))
        return Statistics(gradients[chosen], hessians[chosen], rows, units, key_for(seed, Purpose.STATISTICS))

    def prepare(self, target: Target, options: Options) -> Binned | Ranked:
        """The features, ready to train on that target with those options."""
        if not self.derived:
            return self.problem.prepare(options)
        matrix = self.problem.matrix
        blocks = [calendar.compute(matrix[:, calendar.columns[0]]) for calendar in self.calendars]
        blocks += map(self.statistics(target, options.random_state).features, self.groups) if self.groups else []
        return prepare(side_by_side(matrix, blocks), self.levels, self.problem.target.rows, options)

    def booster(self, data: Binned | Ranked, target: Target, shape: recipe.Shape, options: Options) -> Booster:
        """On those of the prepared features that the shape may use."""
        usable = data.bins.usable.copy()
        is_combined = [len(each.columns) > 1 for each in self.derived for _ in each.parts]
        usable[self.problem.schema.n_columns :] &= shape.combinations | ~np.array(is_combined, bool)
        usable[[index for index, count in self.levels.items() if count > recipe.MAX_NATIVE_LEVELS]] = False
        return Booster(self.problem, replace(data, bins=replace(data.bins, usable=usable)), target, options)

    def _outputs(self, count: int) -> np.ndarray:
        # Of many classes, the commonest.
        if count <= recipe.MAX_STATISTICS or not self.problem.target.n_classes:
            return np.arange(min(count, recipe.MAX_STATISTICS))
        return np.sort(
            np.argsort(-self.problem.loss.first_guess(self.problem.target), kind="stable")[: recipe.MAX_STATISTICS]
        )


def find_combinations(problem: Problem, training: Target, most: int, seed: int) -> list[Combination]:
    """Pairs and triples of categorical columns whose statistics say something that those of their parts do not."""
    candidates = [index for index, count in problem.schema.n_categories().items() if count > 1]
    if len(candidates) < 2 or not most:
        return []
    screen = _Screen(Derivation(problem, []), training, seed)
    columns = screen.best([(index,) for index in candidates], recipe.MAX_COMBINED_COLUMNS, least=-1)
    pairs = screen.best([(a, b) for (a,), (b,) in combinations(sorted(columns), 2)], most)
    triples = {
        tuple(sorted({*pair, index})) for pair in pairs[: most // 8] for (index,) in columns if index not in pair
    }
    return pairs + screen.best(sorted(triples), most // 3)


class _Screen:
    # Judges a combination by the squared z-score of its statistic, in a regression on those of its parts as well.

    def __init__(self, derivation: Derivation, training: Target, seed: int) -> None:
        self.derivation, self.statistics = derivation, derivation.statistics(training, seed)
        weights = training.rows.weights
        self.rows = training.rows.weighted(None if weights is None else (weights > 0).astype(np.float64))
        self.known: dict[Combination, np.ndarray] = {}

    def best(self, candidates: list[Combination], most: int, least: float = recipe.MIN_EVIDENCE) -> list[Combination]:
        derivation = self.derivation
        evidence = {
            columns: self._evidence(columns)
            for columns in candidates
            if derivation.problem.constraints.allow(columns)
            and (
                len(columns) == 1
                or recipe.MIN_COMBINED_LEVELS <= math.prod(derivation.levels[index] + 1 for index in columns) < 2**62
            )
        }
        return sorted((each for each in evidence if evidence[each] > least), key=lambda each: -evidence[each])[:most]

    def _values(self, columns: Combination) -> np.ndarray:
        if columns not in self.known:
            self.known[columns] = self.statistics.ordered(self.derivation.group(columns))
        return self.known[columns]

    def _evidence(self, columns: Combination) -> float:
        parts = [self._values(part) for part in combinations(columns, len(columns) - 1) if part]
        return max(
            _squared_z(pulls.astype(np.float64), [part[output] for part in parts], values, self.rows)
            for output, (pulls, values) in enumerate(zip(self.statistics.pulls, self._values(columns), strict=True))
        )


def _squared_z(goal: np.ndarray, known: list[np.ndarray], candidate: np.ndarray, rows: Rows) -> float:
    # Gram-Schmidt, with sums that are the same on any CPU and any number of workers.
    vectors = [vector.astype(np.float64) for vector in (*known, candidate, goal)]
    while len(vectors) > 2:
        first, *vectors = vectors
        size = rows.total(first * first) or 1
        vectors = [vector - rows.total(vector * first) / size * first for vector in vectors]
    products = vectors[0] * vectors[1]
    return max(rows.total(products), 0) ** 2 / (rows.total(products * products) or 1)
