"""The size of a leaf, where a quantile lies in a mass of equal targets."""

import math

from fastboost.data.target import Target
from fastboost.losses import Quantile
from fastboost.losses.objective import Objective

MIN_TIED_SHARE = 0.25  # of the rows, whose target equals the quantile
ROWS_BEYOND = 2  # that a leaf should expect on the far side of its quantile
MAX_LEAF_SHARE = 0.02  # of the rows


def min_leaf_for_ties(loss: Objective, target: Target) -> int:
    """Return the default of `min_samples_leaf`: 1, unless a quantile of the target is a value that many rows have.

    Take a low quantile of a target that is mostly 0. A small leaf has no zero by mere chance, and its quantile then
    leaps to the other values, which costs more than all the right leaves gain.
    """
    if not isinstance(loss, Quantile):
        return 1
    size = 1
    for output in range(loss.n_outputs(target)):
        rows, y, level = target.rows_of(output), target.y[output % len(target.y)], loss.parameter(output)
        if rows.mean(1.0 * (y == rows.quantile(y, level))) >= MIN_TIED_SHARE:
            size = max(size, math.ceil(ROWS_BEYOND / min(level, 1 - level)))
    return max(min(size, int(MAX_LEAF_SHARE * target.rows.n_global_rows)), 1)
