"""Screening for pairs of categorical columns that are worth target statistics of their own."""

import math
from itertools import combinations

import numpy as np

from fastboost._core import limits
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_jobs
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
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

    The numeric columns of `codes` count as categorical. Candidates that are not reached by `deadline` are left out.
    """
    candidates = [index for index, count in data.schema.n_categories().items() if count > 1 and index in data.special]
    candidates += codes
    if len(candidates) < 2 or not max_count:
        return []
    signal, singles = target_signal(data, training, seed), dict[Combination, np.ndarray]()
    rows = signal.rows.unweighted().scaled(data.is_original)  # Copies add no evidence.

    def judge(columns: Combination) -> float:
        """Return the outputs' largest squared z-score of the ordered statistic of `columns`, given each one's own."""
        if deadline.has_passed():
            return -math.inf
        statistic = StatisticsDeriver(data.matrix, columns, data.schema, codes, data.target.rows).ordered(signal)
        parts = [singles[(index,)] for index in columns] if len(columns) > 1 else []
        if not parts:
            singles[columns] = statistic
        by_output = zip(signal.residuals, statistic, *parts, strict=True)
        return max(_squared_z(y, own, controls, rows) for y, own, *controls in by_output)

    def best(tried: list[Combination], count: int, min_evidence: float) -> list[Combination]:
        evidence = dict(zip(tried, map_jobs(judge, tried, min(data.n_job_threads, MAX_THREADS)), strict=True))
        passed = [columns for columns in tried if evidence[columns] > min_evidence]
        return sorted(passed, key=lambda columns: -evidence[columns])[:count]

    def is_eligible(pair: Combination) -> bool:
        n_keys = math.prod(radices_of(data.schema, pair, codes))  # A key must fit an int64.
        return data.constraints.allow(pair) and MIN_LEVELS <= n_keys < limits.MAX_KEYS

    strongest = sorted(index for (index,) in best([(index,) for index in candidates], MAX_COLUMNS, -1))
    return best(list(filter(is_eligible, combinations(strongest, 2))), max_count, MIN_EVIDENCE)


def _squared_z(y: np.ndarray, candidate: np.ndarray, controls: list[np.ndarray], rows: WeightedRows) -> float:
    """Return the squared z-score of `candidate` in a regression of `y` on it and `controls`; 0 for a negative z."""
    # Gram-Schmidt, with sums that are the same on any CPU and any number of workers.
    vectors = [vector.astype(np.float64) for vector in (*controls, candidate, y)]
    while len(vectors) > 2:
        first, *vectors = vectors
        size = rows.total(first * first) or 1
        vectors = [vector - rows.total(vector * first) / size * first for vector in vectors]
    products = vectors[0] * vectors[1]
    return max(rows.total(products), 0) ** 2 / (rows.total(products * products) or 1)
