"""Check whether a few wild targets, such as a typing error or a row of totals, rule a squared loss or a total."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost._core.wording import format_number
from fastboost.checks.evidence import Setup
from fastboost.losses import Gamma, Gaussian, Poisson, SquaredError, Tweedie
from fastboost.warnings import WildTargetWarning

MIN_ROWS = 50  # smaller tables are not checked
MAX_WILD = 20  # rows, and at most a fiftieth of the table


class _Rule(NamedTuple):
    """Wild rows lie `min_gap` times as far from the median as any other, and have `min_share` of `what`."""

    what: str  # the sum of each row's distance, to the `power`
    power: int
    min_gap: float  # a heavy tail has no such gap
    min_share: float
    cure: str


_SQUARES = _Rule("the squared error", 2, 5, 0.5, 'loss="huber" limits their pull')
_AMOUNTS = _Rule("the total", 1, 15, 0.25, 'they raise all predictions: cap them, or use loss="huber"')


def check_wild_targets(setup: Setup) -> Iterator[WildTargetWarning]:
    """Warn of a few targets that lie far beyond all others, and make up much of the squared error or of the total."""
    target, loss = setup.data.target, setup.data.loss
    rule = _SQUARES if isinstance(loss, SquaredError | Gaussian) else _AMOUNTS
    if (
        not isinstance(loss, SquaredError | Gaussian | Poisson | Gamma | Tweedie)
        or target.rows.n_global_rows < MIN_ROWS
    ):
        return
    for output, y in enumerate(target.y):
        is_offset = rule is _SQUARES and target.offset is not None
        residuals = y - target.start_scores(np.zeros(loss.n_outputs(target)))[output] if is_offset else y
        if found := _find_wild(residuals, target.rows_of(output), rule):
            numbers, share = found
            values = target.rows.layout.join_where(np.isin(target.rows.layout.numbers, numbers[:5]), y)
            pairs = zip(sorted(numbers[:5]), values, strict=True)
            listed = ", ".join(f"{number} ({format_number(value, 6)})" for number, value in pairs)
            more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
            yield WildTargetWarning(
                f"{'y' if len(target.y) == 1 else f'column {output} of y'} has wild values that make up {share:.0%} of "
                f"{rule.what}, in row{'s' * (len(numbers) > 1)} {listed}{more}, counting from 0. If they are typing "
                f"errors or totals, mend or drop those rows. If they are true, {rule.cure}"
            )
            return


def _find_wild(y: np.ndarray, rows: WeightedRows, rule: _Rule) -> tuple[list[int], float] | None:
    """Return the wild rows' numbers in the whole table, the wildest first, and their share of the loss; or None."""
    sizes = np.abs(y - rows.mean(y)) ** rule.power
    weights = np.broadcast_to(1.0, len(y)) if rows.weights is None else rows.weights
    if MAX_WILD * rows.comm.max((weights * sizes).max(initial=0)) <= rule.min_share * rows.total(sizes) / 2:
        return None  # most tables end here, before any sorting
    distances = np.abs(y - rows.quantile(y, 0.5)) * (weights > 0)
    own = np.argpartition(-distances, MAX_WILD)[: MAX_WILD + 1] if len(y) > MAX_WILD else np.arange(len(y))
    top = rows.comm.join(np.column_stack([distances[own], rows.layout.numbers[own], weights[own]]))
    far, numbers, heft = top[np.lexsort([top[:, 1], -top[:, 0]])].T
    total = rows.total(distances**rule.power)
    for count in range(min(MAX_WILD, rows.n_global_rows // 50), 0, -1):
        share = float(np.sum(heft[:count] * far[:count] ** rule.power)) / (total or 1)
        if far[count - 1] >= rule.min_gap * far[count] > 0 and share >= rule.min_share:
            return numbers[:count].astype(np.int64).tolist(), share
    return None
