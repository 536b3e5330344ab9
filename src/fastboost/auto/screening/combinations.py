"""Screening for pairs of categorical columns that are worth target statistics of their own."""

import math
from itertools import combinations

import numpy as np

from fastboost._core import limits
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_jobs
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.features.signal import TargetSignal
from fastboost.features.statistics import Bounds, StatisticsDeriver, radices_of
from fastboost.fit.clock import Deadline
from fastboost.fit.features import target_signal

Combination = tuple[int, ...]  # It has the indices of categorical columns.

MAX_COLUMNS = 12  # The pairs among so many of the most predictive columns are tried.
MIN_LEVELS = 1000  # Trees find an interaction with fewer combinations of levels by themselves.
MAX_THREADS = 4  # Each holds several arrays of all rows.
MIN_EVIDENCE = 16.0  # At this squared z-score, chance passes almost none of some hundred candidates.


def find_combinations(
    data: TrainingData, training: Target, codes: Bounds, max_count: int, seed: int, deadline: Deadline
) -> list[Combination]:
    """Return up to `max_count` pairs of categorical columns that predict more together than alone, the best first.

    A pair needs at least `MIN_LEVELS` possible combinations of levels, and must be allowed by the constraints. The
    numeric columns of `codes` count as categorical. Only the targets of `training` are used. Candidates that are
    not reached by `deadline` are left out.
    """
    candidates = [index for index, count in data.schema.n_categories().items() if count > 1 and index in data.special]
    candidates += codes
    if len(candidates) < 2 or not max_count:
        return []
    screen = _Screen(data, codes, target_signal(data, training, seed), deadline)
    columns = screen.best([(index,) for index in candidates], MAX_COLUMNS, min_evidence=-1)
    return screen.best([(a, b) for (a,), (b,) in combinations(sorted(columns), 2)], max_count)


class _Screen:
    """Ranks combinations of columns by how well their target statistic predicts the residuals at the baseline."""

    def __init__(self, data: TrainingData, codes: Bounds, signal: TargetSignal, deadline: Deadline) -> None:
        self.data, self.codes, self.signal, self.deadline = data, codes, signal, deadline
        self.rows = signal.rows.unweighted().scaled(data.is_original)  # Copies add no evidence.
        self.statistics: dict[Combination, np.ndarray] = {}

    def best(self, candidates: list[Combination], count: int, min_evidence: float = MIN_EVIDENCE) -> list[Combination]:
        """Return up to `count` candidates whose `_evidence` is above `min_evidence`, the strongest first.

        Candidates that are not eligible, or are not reached by the deadline, are left out.
        """

        def judge(columns: Combination) -> float:
            return -math.inf if self.deadline.has_passed() else self._evidence(columns)

        eligible, n_threads = list(filter(self._is_eligible, candidates)), min(self.data.n_job_threads, MAX_THREADS)
        evidence = dict(zip(eligible, map_jobs(judge, eligible, n_threads), strict=True))
        passed = [columns for columns in evidence if evidence[columns] > min_evidence]
        return sorted(passed, key=lambda columns: -evidence[columns])[:count]

    def _is_eligible(self, columns: Combination) -> bool:
        """Return whether the constraints allow `columns` together and, for a pair, its number of levels is in range."""
        n_keys = math.prod(radices_of(self.data.schema, columns, self.codes))  # A key must fit an int64.
        return self.data.constraints.allow(columns) and (len(columns) == 1 or MIN_LEVELS <= n_keys < limits.MAX_KEYS)

    def _statistic(self, columns: Combination) -> np.ndarray:
        """Return the ordered target statistic of `columns` for each output and row. A single column's is kept."""
        if (statistic := self.statistics.get(columns)) is None:
            deriver = StatisticsDeriver(self.data.matrix, columns, self.data.schema, self.codes, self.data.target.rows)
            statistic = deriver.ordered(self.signal)
        if len(columns) == 1:
            self.statistics[columns] = statistic
        return statistic

    def _evidence(self, columns: Combination) -> float:
        """Return the outputs' largest squared z-score of the statistic of `columns`, given each column's own."""
        parts = [self._statistic(part) for part in combinations(columns, len(columns) - 1) if part]
        by_output = enumerate(zip(self.signal.residuals, self._statistic(columns), strict=True))
        return max(
            _squared_z(residuals, [part[output] for part in parts], statistic, self.rows)
            for output, (residuals, statistic) in by_output
        )


def _squared_z(y: np.ndarray, controls: list[np.ndarray], candidate: np.ndarray, rows: WeightedRows) -> float:
    """Return the squared z-score of `candidate` in a regression of `y` on it and `controls`; 0 for a negative z."""
    # Gram-Schmidt, with sums that are the same on any CPU and any number of workers.
    vectors = [vector.astype(np.float64) for vector in (*controls, candidate, y)]
    while len(vectors) > 2:
        first, *vectors = vectors
        size = rows.total(first * first) or 1
        vectors = [vector - rows.total(vector * first) / size * first for vector in vectors]
    products = vectors[0] * vectors[1]
    return max(rows.total(products), 0) ** 2 / (rows.total(products * products) or 1)
