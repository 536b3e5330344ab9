"""Which features a fit derives."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fastboost._core.sums import WeightedRows
from fastboost.auto import presets
from fastboost.auto.presets import Preset
from fastboost.auto.screening import numeric_columns
from fastboost.boosting.features import TrainingFeatures, target_signal
from fastboost.boosting.stopping import Deadline
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.features.arithmetic import Arithmetic
from fastboost.features.base import Derived, Deriver, Unlearned
from fastboost.features.calendar import Calendar
from fastboost.features.digits import Digits
from fastboost.features.directions import Directions, DirectionsDeriver
from fastboost.features.signal import TargetSignal
from fastboost.features.statistics import Lookup, StatisticsDeriver
from fastboost.features.text.scores import TextDeriver

Combination = tuple[int, ...]  # of categorical columns


def choose_derivers(data: TrainingData, combined: Sequence[Combination]) -> list[Deriver]:
    """Return the derivers of all that single columns offer, and of the statistics of those combinations."""
    schema, rows = data.schema, data.target.rows
    free = {index: column for index, column in schema.special.items() if not data.constraints.direction[index]}
    calendars: list[Derived] = [
        Calendar.of(index, column.zone) for index, column in free.items() if column.kind == "datetime"
    ]
    digits: list[Derived] = [Digits((index,)) for index, column in free.items() if column.reading == "digits"]
    singles = [(index,) for index, column in free.items() if len(column.categories) > presets.MAX_PLAIN_LEVELS]
    return [
        *(Unlearned(each, data.encoded) for each in calendars + digits),
        *(StatisticsDeriver(data.matrix, columns, schema, rows) for columns in (*singles, *combined)),
        *(TextDeriver(data.encoded, index, rows) for index, column in free.items() if column.reading == "text"),
    ]


def oblique_derivers(data: TrainingData, arithmetic: Sequence[Arithmetic]) -> list[Deriver]:
    """Return the derivers of that arithmetic, and of directions if the constraints let all numeric columns meet."""
    numeric, derivers = numeric_columns(data), [Unlearned(each, data.encoded) for each in arithmetic]
    if len(numeric) < 2 or not data.constraints.allow(numeric):
        return list(derivers)
    return [*derivers, DirectionsDeriver(data.encoded, numeric, data.target.rows)]


def hidden_features(features: TrainingFeatures, preset: Preset) -> tuple[int, ...]:
    """Return the features that a preset's trees may not split on."""
    schema, levels = features.data.schema, features.data.schema.n_categories()

    def is_hidden(derived: Derived) -> bool:
        if isinstance(derived, Lookup):
            return preset.native or (len(derived.columns) > 1 and not preset.combinations)
        return isinstance(derived, Arithmetic | Directions) and not preset.oblique

    summed = [each.columns[0] for each in features.derived if isinstance(each, Lookup) and len(each.columns) == 1]
    large = [index for index in summed if levels.get(index, 0) > presets.MAX_NATIVE_LEVELS and not preset.native]
    by_part = [is_hidden(each) for each in features.derived for _ in each.parts]
    return (*large, *(schema.n_columns + np.flatnonzero(by_part)).tolist())


def find_combinations(
    data: TrainingData, training: Target, max_count: int, seed: int, deadline: Deadline
) -> list[Combination]:
    """Return pairs and triples of categorical columns whose statistics say something that their parts' do not."""
    candidates = [index for index, count in data.schema.n_categories().items() if count > 1]
    if len(candidates) < 2 or not max_count:
        return []
    screen = _Screen(data, target_signal(data, training, seed), deadline)
    columns = screen.best([(index,) for index in candidates], presets.MAX_COMBINED_COLUMNS, min_evidence=-1)
    pairs = screen.best([(a, b) for (a,), (b,) in combinations(sorted(columns), 2)], max_count)
    triples = {
        tuple(sorted({*pair, index})) for pair in pairs[: max_count // 8] for (index,) in columns if index not in pair
    }
    return pairs + screen.best(sorted(triples), max_count // 3)


class _Screen:
    # Judges a combination by the squared z-score of its statistic, in a regression on those of its parts as well.

    def __init__(self, data: TrainingData, signal: TargetSignal, deadline: Deadline) -> None:
        self.deadline = deadline
        self.data, self.signal, self.levels = data, signal, data.schema.n_categories()
        weights = signal.rows.weights
        self.rows = signal.rows.weighted(None if weights is None else (weights > 0).astype(np.float64))
        self.known: dict[Combination, np.ndarray] = {}

    def best(
        self, candidates: list[Combination], count: int, min_evidence: float = presets.MIN_EVIDENCE
    ) -> list[Combination]:
        evidence = {
            columns: self._evidence(columns)
            for columns in candidates
            if self._is_eligible(columns) and not self.deadline.out_of_time()
        }
        return sorted((each for each in evidence if evidence[each] > min_evidence), key=lambda each: -evidence[each])[
            :count
        ]

    def _is_eligible(self, columns: Combination) -> bool:
        n_keys = math.prod(self.levels[index] + 1 for index in columns)
        return self.data.constraints.allow(columns) and (
            len(columns) == 1 or presets.MIN_COMBINED_LEVELS <= n_keys < 2**62
        )

    def _values(self, columns: Combination) -> np.ndarray:
        if columns not in self.known:
            deriver = StatisticsDeriver(self.data.matrix, columns, self.data.schema, self.data.target.rows)
            self.known[columns] = deriver.ordered(self.signal)
        return self.known[columns]

    def _evidence(self, columns: Combination) -> float:
        parts = [self._values(part) for part in combinations(columns, len(columns) - 1) if part]
        return max(
            _squared_z(residuals.astype(np.float64), [part[output] for part in parts], values, self.rows)
            for output, (residuals, values) in enumerate(zip(self.signal.residuals, self._values(columns), strict=True))
        )


def _squared_z(goal: np.ndarray, known: list[np.ndarray], candidate: np.ndarray, rows: WeightedRows) -> float:
    # Gram-Schmidt, with sums that are the same on any CPU and any number of workers.
    vectors = [vector.astype(np.float64) for vector in (*known, candidate, goal)]
    while len(vectors) > 2:
        first, *vectors = vectors
        size = rows.total(first * first) or 1
        vectors = [vector - rows.total(vector * first) / size * first for vector in vectors]
    products = vectors[0] * vectors[1]
    return max(rows.total(products), 0) ** 2 / (rows.total(products * products) or 1)
