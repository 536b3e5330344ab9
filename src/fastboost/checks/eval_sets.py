"""Check whether an `eval_set` is on another scale than the training rows, as when a Pipeline did not transform it."""

from collections.abc import Iterator

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost.checks.evidence import Setup
from fastboost.data.matrix import AnyMatrix, to_dense
from fastboost.warnings import EvalSetWarning

SAMPLE_ROWS = 2000  # sampled from each table
MIN_ROWS = 20  # finite values that a column needs in both samples to be compared
MAX_COLUMNS = 64  # only the first columns are compared
MAX_SPREAD_RATIO = 8  # a column differs if its interdecile range is this many times larger or smaller


def check_eval_sets(setup: Setup) -> Iterator[EvalSetWarning]:
    """Warn of each eval set in which most numeric columns lie outside the training range, or have another scale."""
    data = setup.data
    columns = [index for index in range(min(data.schema.n_columns, MAX_COLUMNS)) if data.schema[index].kind == "number"]
    if not (data.eval_sets and columns):
        return
    training = _sample(data.matrix, data.target.rows, columns)
    for number, item in enumerate(data.eval_sets):
        pairs = zip(columns, training, _sample(item.encoded.matrix, item.target.rows, columns), strict=True)
        judged = {index: _differs(trained, other) for index, trained, other in pairs if _is_comparable(trained, other)}
        odd = [index for index, differs in judged.items() if differs]
        # At least two columns must differ, because a single one may be a date or a counter that moves on.
        if len(odd) > max(len(judged) / 2, 1):
            yield EvalSetWarning(
                f"eval_set[{number}] looks nothing like the training rows in {len(odd)} of {len(judged)} columns, such "
                f"as {data.schema.name(odd[0])!r}. A Pipeline does not transform an eval_set: transform it yourself, "
                "or leave it out and let fit hold out rows"
            )


def _sample(matrix: AnyMatrix, rows: WeightedRows, columns: list[int]) -> list[np.ndarray]:
    """Return, for each of `columns`, its sorted finite values in a sample of the rows of all workers."""
    chosen = rows.layout.spread_sample(key_for(0, Purpose.DIAGNOSIS), SAMPLE_ROWS)
    values = rows.comm.join(to_dense(matrix[chosen][:, columns], 0)).astype(np.float64)
    return [np.sort(column[np.isfinite(column)]) for column in values.T]


def _is_comparable(trained: np.ndarray, other: np.ndarray) -> bool:
    return min(len(trained), len(other)) >= MIN_ROWS and _spread(trained) > 0


def _differs(trained: np.ndarray, other: np.ndarray) -> bool:
    """Return whether the sorted sample `other` lies mostly outside the range of `trained`, or has another scale."""
    if np.mean((other < trained[0]) | (other > trained[-1])) > 0.5:
        return True
    return _spread(other) > 0 and not 1 / MAX_SPREAD_RATIO < _spread(other) / _spread(trained) < MAX_SPREAD_RATIO


def _spread(ordered: np.ndarray) -> float:
    """Return half the interdecile range of the sorted values `ordered`. Halving first avoids overflow."""
    return float(ordered[-1 - len(ordered) // 10] / 2 - ordered[len(ordered) // 10] / 2)
