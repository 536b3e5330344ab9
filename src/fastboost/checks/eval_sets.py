"""Whether an `eval_set` is in the units of the training rows."""

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.sums import WeightedRows
from fastboost._core.warn import warn
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import AnyMatrix, to_dense

SAMPLE_ROWS = 2000
MIN_ROWS = 20
MAX_COLUMNS = 64
MAX_SPREAD_RATIO = 8


def warn_if_eval_sets_differ(data: TrainingData) -> None:
    """Warn of an item in which most numeric columns lie outside the training rows' range, or on another scale."""
    columns = [index for index in range(min(data.schema.n_columns, MAX_COLUMNS)) if data.schema[index].kind == "number"]
    if not (data.eval_sets and columns):
        return
    training = _sample(data.matrix, data.target.rows, columns)
    for number, item in enumerate(data.eval_sets):
        pairs = zip(columns, training, _sample(item.encoded.matrix, item.target.rows, columns), strict=True)
        judged = {index: _differs(known, seen) for index, known, seen in pairs if _is_telling(known, seen)}
        odd = [index for index, differs in judged.items() if differs]
        # One column alone may be a day or a counter, which moves on in a forecast.
        if len(odd) > max(len(judged) / 2, 1):
            warn(
                f"eval_set[{number}] looks nothing like the training rows in {len(odd)} of {len(judged)} columns, such "
                f"as {data.schema.name(odd[0])!r}. A Pipeline does not transform an eval_set: transform it yourself, "
                "or leave it out and let fit hold out rows"
            )


def _sample(matrix: AnyMatrix, rows: WeightedRows, columns: list[int]) -> list[np.ndarray]:
    chosen = rows.layout.spread_sample(key_for(0, Purpose.DIAGNOSIS), SAMPLE_ROWS)
    values = rows.comm.join(to_dense(matrix[chosen][:, columns], 0)).astype(np.float64)
    return [np.sort(column[np.isfinite(column)]) for column in values.T]


def _is_telling(known: np.ndarray, seen: np.ndarray) -> bool:
    return min(len(known), len(seen)) >= MIN_ROWS and _spread(known) > 0


def _differs(known: np.ndarray, seen: np.ndarray) -> bool:
    is_outside = np.mean((seen < known[0]) | (seen > known[-1])) > 0.5
    return bool(
        is_outside
        or (_spread(seen) > 0 and not 1 / MAX_SPREAD_RATIO < _spread(seen) / _spread(known) < MAX_SPREAD_RATIO)
    )


def _spread(ordered: np.ndarray) -> float:
    return float(ordered[-1 - len(ordered) // 10] / 2 - ordered[len(ordered) // 10] / 2)
