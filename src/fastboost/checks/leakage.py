"""Check whether one column nearly determines the target, as a copy of it or a value recorded afterwards would."""

from collections.abc import Iterator

import numpy as np

from fastboost._core.random import Purpose, key_for, uniforms
from fastboost.boosting.training_data import TrainingData
from fastboost.checks.evidence import Outcome
from fastboost.data.matrix import take_columns
from fastboost.warnings import LeakageWarning

MIN_ROWS = 200  # smaller tables are not checked
SAMPLE_ROWS = 2000  # more for a rare class, up to MAX_SAMPLE_ROWS
MAX_SAMPLE_ROWS = 100_000
N_SUSPECTS = 3  # the columns with the most gain, which are always tested
MAX_COLUMNS = 200  # once one column is found, so many are searched for others, which the trees had no need of
MIN_EXPLAINED = {"values": 0.99, "classes": 0.95}


def check_leakage(outcome: Outcome) -> Iterator[LeakageWarning]:
    """Warn of the columns that each explain nearly all of the target alone. A forecast's time is not among them."""
    data, gains = outcome.data, outcome.gain_shares
    if data.schema.n_columns < 2 or data.target.rows.n_global_rows < MIN_ROWS:
        return
    by_gain = np.setdiff1d(np.argsort(-gains, kind="stable"), data.ignored, assume_unique=True)
    if not _find_leaks(data, by_gain[:N_SUSPECTS], _sample(data)):
        return
    # Related rows share a target, so any column that identifies them would seem to determine it.
    if leaks := _find_leaks(data, by_gain[:MAX_COLUMNS], _one_of_each_group(data, _sample(data))):
        names = ", ".join(repr(data.schema.name(index)) for index in leaks[:5])
        subject = (
            f"column {names} alone nearly determines"
            if len(leaks) == 1
            else f"each of the columns {names} nearly determines"
        )
        yield LeakageWarning(
            f"{subject} the target. If it is a copy of the target, or is known only after the outcome, no score will "
            "hold for new rows: drop it"
        )


def _sample(data: TrainingData) -> np.ndarray:
    """Return the indices of this worker's share of a sample of the rows of positive weight."""
    target, size = data.target, float(SAMPLE_ROWS)
    if target.n_classes:
        counts = target.rows.comm.sum(np.bincount(target.y[0].astype(np.intp), minlength=target.n_classes))
        minority = 1 - counts.max() / counts.sum()
        size = min(max(size, 100 / max(minority, 1e-9)), MAX_SAMPLE_ROWS)
    chosen = target.rows.layout.spread_sample(key_for(2, Purpose.DIAGNOSIS), int(size))
    return chosen if target.rows.weights is None else chosen[target.rows.weights[chosen] > 0]


def _one_of_each_group(data: TrainingData, chosen: np.ndarray) -> np.ndarray:
    if not data.relatives:
        return chosen
    groups, numbers = data.relatives.take(chosen), data.target.rows.layout.numbers[chosen]
    return chosen[numbers == groups.least(numbers)[groups.of_row]]


def _find_leaks(data: TrainingData, columns: np.ndarray, chosen: np.ndarray) -> list[int]:
    """Return those of `columns` that nearly determine a column of the target, on the rows `chosen`."""
    target, join = data.target, data.target.rows.layout.take(chosen).join
    table, y = join(take_columns(data.matrix, columns, chosen)), join(target.y[:, chosen].T)
    times = None if data.time is None else join(data.time[chosen])
    if len(y) < MIN_ROWS / 2:
        return []
    shuffle = uniforms(key_for(3, Purpose.DIAGNOSIS), (len(y),)).argsort()  # ties must not follow a sorted file
    kind = "classes" if data.classes is not None else "values"
    outcomes = [
        each if kind == "classes" else _ranks(each) for each in y[shuffle, : 2 if target.kind == "durations" else 8].T
    ]
    leaks = []
    for index, column in zip(columns.tolist(), table.T, strict=True):
        order = column[shuffle].argsort(kind="stable")
        n_present = int(np.count_nonzero(column == column))  # gaps sort last, and may tell the target or hide it
        ends = {len(order), n_present if n_present > 0.8 * len(order) else len(order)}
        best = max(explained(each[order[:end]], is_class=kind == "classes") for each in outcomes for end in ends)
        if best >= MIN_EXPLAINED[kind] and (times is None or not np.array_equal(_ranks(column), _ranks(times))):
            leaks.append(index)
    return leaks


def explained(y: np.ndarray, *, is_class: bool) -> float:
    """Return the share of the variance of `y` that a column explains, given `y` in the order of that column's values.

    Neighbours in that order differ only by what the column leaves unexplained, whereas random pairs differ by all of
    the variance. The measure needs no fit, and suits numbers, categories and gaps alike.
    """
    if is_class:
        shares = np.bincount(y.astype(np.intp)) / len(y)
        near, far = np.count_nonzero(np.diff(y)), len(y) * (1 - np.sum(shares**2))
    else:
        near, far = np.sum(np.diff(y) ** 2), 2 * len(y) * y.var()
    return float(1 - near / far) if far > 0 else 0.0


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, the same for ties. Unlike the values, ranks cannot be ruled by an outlier."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
