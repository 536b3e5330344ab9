"""Check whether a few wild targets, such as a typing error or a row of totals, rule a squared loss."""

from collections.abc import Iterator

import numpy as np

from fastboost._core.sums import WeightedRows
from fastboost._core.wording import format_number
from fastboost.checks.evidence import Setup
from fastboost.losses import Gaussian, SquaredError
from fastboost.warnings import WildTargetWarning

MIN_ROWS = 50  # smaller tables are not checked
MAX_WILD = 20  # rows, and at most a fiftieth of the table
MIN_GAP = 5  # a wild target lies this many times as far from the median as any other; a heavy tail has no such gap
MIN_LOSS_SHARE = 0.5  # of a constant's squared error


def check_wild_targets(setup: Setup) -> Iterator[WildTargetWarning]:
    """Warn of a few targets that lie far beyond all others and make up most of the squared error."""
    target = setup.data.target
    if not isinstance(setup.data.loss, SquaredError | Gaussian) or target.rows.n_global_rows < MIN_ROWS:
        return
    for output, y in enumerate(target.y):
        if found := _find_wild(
            y if target.offset is None else y - target.offset[output % len(target.offset)], target.rows
        ):
            numbers, share = found
            is_wild = np.isin(target.rows.layout.numbers, numbers[:5])
            values = target.rows.layout.join_where(is_wild, y)
            listed = ", ".join(
                f"{number} ({format_number(value, 6)})"
                for number, value in zip(sorted(numbers[:5]), values, strict=True)
            )
            more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
            yield WildTargetWarning(
                f"{'y' if len(target.y) == 1 else f'column {output} of y'} has wild values that make up {share:.0%} of "
                f"the squared error, in row{'s' * (len(numbers) > 1)} {listed}{more}, counting from 0. If they are "
                'typing errors or totals, mend or drop those rows. If they are true, loss="huber" limits their pull'
            )
            return


def _find_wild(y: np.ndarray, rows: WeightedRows) -> tuple[list[int], float] | None:
    """Return the wild rows' numbers in the whole table, the wildest first, and their share of the loss; or None."""
    squares = (y - rows.mean(y)) ** 2
    weights = np.broadcast_to(1.0, len(y)) if rows.weights is None else rows.weights
    if MAX_WILD * rows.comm.max((weights * squares).max(initial=0)) <= MIN_LOSS_SHARE * rows.total(squares) / 2:
        return None  # most tables end here, before any sorting
    distances = np.abs(y - rows.quantile(y, 0.5)) * (weights > 0)
    own = np.argpartition(-distances, MAX_WILD)[: MAX_WILD + 1] if len(y) > MAX_WILD else np.arange(len(y))
    top = rows.comm.join(np.column_stack([distances[own], rows.layout.numbers[own], weights[own]]))
    far, numbers, heft = top[np.lexsort([top[:, 1], -top[:, 0]])].T
    total = rows.total(distances**2)
    for count in range(min(MAX_WILD, rows.n_global_rows // 50), 0, -1):
        share = float(np.sum(heft[:count] * far[:count] ** 2)) / (total or 1)
        if far[count - 1] >= MIN_GAP * far[count] > 0 and share >= MIN_LOSS_SHARE:
            return numbers[:count].astype(np.int64).tolist(), share
    return None
