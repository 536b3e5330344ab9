"""Checks before training: wild targets, and an `eval_set` on another scale."""

from typing import NamedTuple

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.warn import warn
from fastboost._core.wording import format_number
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import AnyMatrix, take_columns
from fastboost.data.target import Target
from fastboost.losses import Gaussian, SquaredError
from fastboost.losses.base import Loss
from fastboost.review.checks.mistakes import MEAN_LOSSES, MIN_SEARCHED_ROWS
from fastboost.warnings import EvalSetWarning, WildTargetWarning

MAX_WILD = 20  # At most so many rows, and at most a fiftieth of the table, can count as wild.

COMPARED_ROWS, COMPARED_COLUMNS = 2000, 64  # An eval set is compared on so many sampled rows, in its first columns.
MIN_COMPARED_VALUES = 20  # A column needs so many finite values in both samples.
MAX_SPREAD_RATIO = 8  # A column differs if its interdecile range is this many times larger or smaller.


class _Wildness(NamedTuple):
    """Wild rows lie `min_gap` times as far from the median as any other, and have `min_share` of `what`."""

    what: str  # It names the sum of the rows' distances, each raised to `power`.
    power: int
    min_gap: float  # A heavy tail has no such gap.
    min_share: float
    cure: str


_SQUARES = _Wildness("the squared error", 2, 5, 0.5, 'loss="huber" limits their pull')
_AMOUNTS = _Wildness("the total", 1, 15, 0.25, 'they raise all predictions: cap them, or use loss="huber"')


def check_inputs(data: TrainingData) -> None:
    """Run all these checks."""
    if data.target.rows.n_global_rows >= MIN_SEARCHED_ROWS and isinstance(data.loss, MEAN_LOSSES):
        _check_wild_targets(data.target, data.loss)
    if data.eval_sets:
        _check_eval_sets(data)


def _check_wild_targets(target: Target, loss: Loss) -> None:
    """Warn of a few targets, such as typing errors, that lie far beyond all others and would rule the loss."""
    rule = _SQUARES if isinstance(loss, SquaredError | Gaussian) else _AMOUNTS
    for output, y in enumerate(target.y):
        is_offset = rule is _SQUARES and target.offset is not None
        residuals = y - target.start_scores(np.zeros(loss.n_outputs(target)))[output] if is_offset else y
        if found := _find_wild(residuals, target.rows_of(output), rule):
            numbers, share = found
            values = target.rows.layout.join_where(np.isin(target.rows.layout.numbers, numbers[:5]), y)
            pairs = zip(sorted(numbers[:5]), values, strict=True)
            listed = ", ".join(f"{number} ({format_number(value, 6)})" for number, value in pairs)
            more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
            name = "y" if len(target.y) == 1 else f"column {output} of y"
            advice = f"If they are typing errors or totals, mend or drop those rows. If they are true, {rule.cure}"
            warning = WildTargetWarning(
                f"{name} has wild values that make up {share:.0%} of {rule.what}, in row{'s' * (len(numbers) > 1)} "
                f"{listed}{more}, counting from 0. {advice}"
            )
            warn(warning, private=[listed])
            return


def _find_wild(y: np.ndarray, rows: WeightedRows, rule: _Wildness) -> tuple[list[int], float] | None:
    """Return the wild rows' numbers in the whole table, the wildest first, and their share of the loss; or None."""
    sizes = np.abs(y - rows.mean(y)) ** rule.power
    weights = np.broadcast_to(1.0, len(y)) if rows.weights is None else rows.weights
    if MAX_WILD * rows.comm.max((weights * sizes).max(initial=0)) <= rule.min_share * rows.total(sizes) / 2:
        return None  # Most tables end here, before any sorting.
    distances = np.abs(y - rows.quantile(y, 0.5)) * (weights > 0)
    own = np.argpartition(-distances, MAX_WILD)[: MAX_WILD + 1] if len(y) > MAX_WILD else np.arange(len(y))
    top = rows.comm.join(np.column_stack([distances[own], rows.layout.numbers[own], weights[own]]))
    far, numbers, far_weights = top[np.lexsort([top[:, 1], -top[:, 0]])].T
    total = rows.total(distances**rule.power)
    for count in range(min(MAX_WILD, rows.n_global_rows // 50), 0, -1):
        share = float(np.sum(far_weights[:count] * far[:count] ** rule.power)) / (total or 1)
        if far[count - 1] >= rule.min_gap * far[count] > 0 and share >= rule.min_share:
            return numbers[:count].astype(np.int64).tolist(), share
    return None


def _check_eval_sets(data: TrainingData) -> None:
    """Warn of each eval set in which most numeric columns lie outside the training range, or have another scale.

    Raise ValueError if it is the set that validates, and lies further out than time could have moved it.
    """
    columns = [index for index in data.usable[:COMPARED_COLUMNS] if data.schema[index].kind == "number"]
    if not columns:
        return
    training = _sample(data.matrix, data.target.rows, columns)
    for item in data.eval_sets:
        pairs = zip(columns, training, _sample(item.encoded.matrix, item.target.rows, columns), strict=True)
        judged = {index: (trained, other) for index, trained, other in pairs if _is_comparable(trained, other)}
        # At least two columns must differ, because a single one may be a date or a counter that moves on.
        odd, most = [index for index, pair in judged.items() if _differs(*pair)], max(len(judged) / 2, 1)
        if len(odd) > most:
            message = (
                f"eval_set[{item.number}] looks nothing like the training rows in {len(odd)} of {len(judged)} columns, "
                f"such as {data.schema.name(odd[0])!r}. A Pipeline does not transform an eval_set: transform it "
                "yourself, or leave it out and let fit hold out rows"
            )
            if item is data.eval_sets[-1] and sum(_is_far_out(*judged[index]) for index in odd) > most:
                raise ValueError(message)
            warn(EvalSetWarning(message))


def _is_far_out(trained: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.median(np.abs(other / 2 - np.median(trained) / 2)) > MAX_SPREAD_RATIO * _spread(trained))


def _sample(matrix: AnyMatrix, rows: WeightedRows, columns: list[int]) -> list[np.ndarray]:
    """Return, for each of `columns`, its sorted finite values in a sample of the rows of all workers."""
    sample = rows.sample(COMPARED_ROWS, key_for(0, Purpose.DIAGNOSIS))
    values = sample.join(take_columns(matrix, np.array(columns), sample.chosen)).astype(np.float64)
    return [np.sort(column[np.isfinite(column)]) for column in values.T]


def _is_comparable(trained: np.ndarray, other: np.ndarray) -> bool:
    return min(len(trained), len(other)) >= MIN_COMPARED_VALUES and _spread(trained) > 0


def _differs(trained: np.ndarray, other: np.ndarray) -> bool:
    """Return whether the sorted sample `other` lies mostly outside the range of `trained`, or has another scale."""
    if np.mean((other < trained[0]) | (other > trained[-1])) > 0.5:
        return True
    return _spread(other) > 0 and not 1 / MAX_SPREAD_RATIO < _spread(other) / _spread(trained) < MAX_SPREAD_RATIO


def _spread(ordered: np.ndarray) -> float:
    """Return half the interdecile range of the sorted values `ordered`. Halving first avoids overflow."""
    return float(ordered[-1 - len(ordered) // 10] / 2 - ordered[len(ordered) // 10] / 2)
