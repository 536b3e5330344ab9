"""Screening for pairs of categorical columns, or of one and a flag, that are worth target statistics of their own."""

import math
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from fastboost._core import limits
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_jobs
from fastboost.auto.screening.codes import glance_at_numbers
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.features.statistics import Bounds, StatisticsDeriver, radices_of
from fastboost.fit.clock import Deadline
from fastboost.fit.features import target_signal

Combination = tuple[int, ...]  # It has the indices of categorical columns.

MAX_COLUMNS = 12  # The pairs among so many of the most predictive columns are tried.
MAX_NATIVE_LEVELS = 32  # With more, splits on sets of categories overfit, so most presets see only the statistics.
MIN_LEVELS = 1000  # Trees find an interaction with fewer combinations by themselves, if they see both columns.
MAX_PARTNER_CODES = 5  # A column that they do not see is still paired with any of so few codes, counting missing.
FLAG_BOUND = 3  # A flag's codes are 0, 1 and missing.
MAX_THREADS = 4  # Each holds several arrays of all rows.
MIN_EVIDENCE = 16.0  # At this squared z-score, chance passes almost none of some hundred candidates.


def find_combinations(
    data: TrainingData, training: Target, codes: Bounds, max_count: int, seed: int, deadline: Deadline
) -> list[Combination]:
    """Return up to `max_count` pairs of categorical columns that predict more together than alone, the best first.

    The numeric columns of `codes` count as categorical. Candidates that are not reached by `deadline` are left out.
    """
    levels = {index: count for index, count in data.schema.n_categories().items() if index in data.special}
    candidates = [*(index for index, count in levels.items() if count > 1), *codes]
    large = {*(index for index, count in levels.items() if count > MAX_NATIVE_LEVELS), *codes}
    flags = _find_flags(data, training, seed) if large else []
    if len(candidates) + len(flags) < 2 or not max_count:
        return []
    codes = bounds_of(data, [flags], codes)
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
        n_keys = math.prod(radices := radices_of(data.schema, pair, codes))  # A key must fit an int64.
        is_needed = n_keys >= MIN_LEVELS or (not large.isdisjoint(pair) and min(radices) <= MAX_PARTNER_CODES)
        return is_needed and n_keys < limits.MAX_KEYS and data.constraints.allow(pair)

    def strongest(columns: list[int]) -> list[int]:
        return sorted(index for (index,) in best([(index,) for index in columns], MAX_COLUMNS, -1))

    chosen = strongest(candidates)
    pairs = [*combinations(chosen, 2), *product(sorted(large.intersection(chosen)), strongest(flags))]
    return best(list(filter(is_eligible, pairs)), max_count, MIN_EVIDENCE)


def bounds_of(data: TrainingData, chosen: Sequence[Sequence[int]], codes: Bounds) -> Bounds:
    """Return the bounds of `codes`, and of the other numeric columns in the `chosen` combinations, which are flags."""
    return {index: FLAG_BOUND for each in chosen for index in each if data.schema[index].kind == "number"} | {**codes}


def _find_flags(data: TrainingData, training: Target, seed: int) -> list[int]:
    """Return the numeric columns of 0 and 1; or none if they are so many that they must be one-hot codes or words."""
    numeric, glance = glance_at_numbers(data, training, seed)
    flags = np.compress(np.all((glance == 0) | (glance == 1) | np.isnan(glance), axis=0), numeric).tolist()
    return flags if len(flags) <= 2 * MAX_COLUMNS else []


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
