"""Sure mistakes in a training table: a row number is left out, and a copied, summed, coded or tiny target refused."""

import re
from collections.abc import Collection

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.wording import format_number
from fastboost.boosting.training_data import TrainingData
from fastboost.data.examples import Examples
from fastboost.data.matrix import column_of
from fastboost.data.read.strings import parse_numbers
from fastboost.data.schema.column import PLAIN
from fastboost.data.target import Target, is_all_nines, is_far
from fastboost.losses import AbsolutePercentageError, Gamma, Gaussian, Poisson, SquaredError, Tweedie
from fastboost.model.model_data import ModelData

MEAN_LOSSES = SquaredError, Gaussian, Poisson, Gamma, Tweedie  # One far target moves these without limit.
SAMPLE_ROWS = 1000
MIN_SEARCHED_ROWS = 50  # A smaller table is not searched for wild or tiny targets.
TINY_SHARE = 0.002  # A target under this share of the median size is near 0.

TOTAL_TOLERANCE = 1e-3  # A total may have been rounded, or summed before its parts were.
MIN_PARTS = 10  # Of fewer nonzero values, one may be the sum of the rest by chance.

# A code lies this many times the other targets' range away from them. If those have few distinct values, they may be
# a list of prices that ends in 99, so it must lie much further.
CODE_REACH, CODE_REACH_AMONG_FEW, FEW_VALUES = 2, 10, 10
SIBLING_CODES = 3  # Surveys have 998 and 997 beside 999, for other reasons why an answer is unknown.

# The values alone cannot tell a row number from a day number or an amount, so the column's name must suggest one too.
KEY_NAMES = re.compile(
    r"(?i:pk|uid|(.*[ _.-])?id|(row|rec|record|obs|observation|case|line|entry|serial|seq|sample|s[lr]?|customer|client"
    r"|user|member|employee|student|passenger|account|patient|order|invoice|ticket|transaction|loan|policy|claim)"
    r"[ _.-]*(no\.?|nr|num|number|names?|id|idx|index|key|#))|.*[a-z]I[dD]"
)
# These may also name a measurement, so their numbers must be in order or fill their range.
_COUNTER_NAMES = re.compile(
    r"(?i)|#|unnamed: \d+|column0+|index|idx|level_0|__index_level_0__|no\.?|nr\.?|id[ _.-].*|key|seq|row|record|obs"
    r"|observation|serial"
)
MAX_COUNTER_SPAN = 10  # The range of a counter is at most so many times its rows.
_TIME_NAMES = re.compile(r"(?i)(?<![a-z])(date|time|hour|day|week|month|quarter|year|period)")
MAX_ROWS_PER_ID = 1.1  # A few rows may have been entered twice.


def refuse_mistakes(data: TrainingData, copied: Collection[str]) -> None:
    """Raise ValueError for a mistake that only the user can mend. The columns `copied` equal a namesake in `y`."""
    for index in data.usable if copied else ():
        if (name := data.schema.name(index)) in copied:
            raise ValueError(
                f"column {name!r} of X is the target itself, so the model would learn nothing else: drop it, or list "
                "it in ignored_features. If it is meant to be there, pass y.to_numpy()"
            )
    if isinstance(data.loss, MEAN_LOSSES):
        _check_targets(data.target, "y")
        for each in data.eval_sets:
            _check_targets(each.target, f"y of eval_set[{each.number}]")
    elif isinstance(data.loss, AbsolutePercentageError) and data.target.rows.n_global_rows >= MIN_SEARCHED_ROWS:
        _refuse_tiny_targets(data.target)


def _check_targets(target: Target, title: str) -> None:
    """Raise ValueError if the least or the greatest value of a column of `target` is a total or a code."""
    for output, y in enumerate(target.y):
        rows, name = target.rows_of(output), title if len(target.y) == 1 else f"column {output} of {title}"
        for value in rows.comm.range(y if rows.weights is None else y[rows.has_weight]):
            if mistake := _describe_code(y, rows, value) or _describe_total(y, rows, value):
                raise ValueError(
                    f"{name} {mistake} would rule the model: drop such rows, or give them a sample_weight of 0. If the "
                    'value is true, use a robust loss such as loss="huber"'
                )


def _describe_code(y: np.ndarray, rows: WeightedRows, value: float) -> str:
    """Describe how `value` is a code for an unknown target, or return ""."""
    if not is_all_nines(value) or (count := rows.count_where(rows.has_weight & (y == value))) < 2:
        return ""
    others = rows.scaled(np.abs(np.abs(y) - abs(value)) > SIBLING_CODES * (abs(value) >= 99))
    low, high = rows.comm.range(y[others.has_weight])
    if not low < high:
        return ""
    n_values = len(np.unique(others.sample(SAMPLE_ROWS, key_for(6, Purpose.DIAGNOSIS)).of(y)))
    if not is_far(value, low, high, CODE_REACH if n_values > FEW_VALUES else CODE_REACH_AMONG_FEW):
        return ""
    return f"is {value:.15g} in {count:,} rows, far from all other values. That looks like a code for unknown, and"


def _describe_total(y: np.ndarray, rows: WeightedRows, value: float) -> str:
    """Describe how `value` is the sum of all other targets, or return ""."""
    counted = [rows] if rows.weights is None else [rows.unweighted(), rows.weighted(None)]
    if not any(abs(each.total(y) - 2 * value) < TOTAL_TOLERANCE * abs(value) for each in counted):
        return ""
    is_large = rows.has_weight & (np.abs(y) > abs(value) / 2)
    if rows.count_where(is_large) > 1 or rows.count_where(rows.has_weight & (y != 0)) <= MIN_PARTS:
        return ""
    (number,) = rows.layout.join_where(is_large, rows.layout.numbers)
    return f"has the sum of all other rows in row {number}, counting from 0. That looks like a row of totals, and"


def _refuse_tiny_targets(target: Target) -> None:
    """Raise ValueError if a few targets are so near 0 that the least percentage error comes from predicting them."""
    for output, y in enumerate(target.y):
        rows = target.rows_of(output)
        sizes = np.where(rows.has_weight, np.abs(y), 1)
        limit = TINY_SHARE * rows.quantile(sizes, 0.5)
        if rows.total((sizes < limit) / sizes) > rows.total((sizes >= limit) / sizes):
            raise ValueError(
                f'loss="mape" weighs a row by 1 / |y|, so those with |y| under {format_number(limit, 2)} outweigh all '
                'others: drop them, or use loss="absolute_error"'
            )


def find_row_numbers(examples: Examples, constrained: Collection[int], earlier: ModelData | None) -> tuple[int, ...]:
    """Return the columns that are named like an id and number the rows, unless they are `constrained` or in use.

    In a sorted file such a column gives the target away, and in any other it tells nothing about new rows.
    """
    schema, kept = examples.schema, {*constrained, *examples.schema.ignored}
    named = [
        index
        for index, name in enumerate(schema.names or ())
        if (KEY_NAMES.fullmatch(name) or _COUNTER_NAMES.fullmatch(name)) and not _TIME_NAMES.search(name)
    ]
    kept.update(earlier.used_columns() if named and earlier else ())
    found = tuple(index for index in named if index not in kept and _numbers_the_rows(examples, index))
    return found if len(found) + len(schema.ignored) < schema.n_columns else ()


def _numbers_the_rows(examples: Examples, index: int) -> bool:
    """Return whether a column has whole numbers that hardly ever repeat, and does not stand for the time."""
    schema, encoded, time, rows = examples.schema, examples.encoded, examples.time, examples.rows(1)
    is_text = schema[index].reading == "digits"
    if not (is_text or schema[index].kind == "number"):
        return False
    column = PLAIN.encode(parse_numbers(encoded.strings[index])[0]) if is_text else column_of(encoded.matrix, index)
    sample = rows.sample(SAMPLE_ROWS, key_for(6, Purpose.DIAGNOSIS))
    is_whole = np.floor(values := sample.of(column)) == values
    if np.mean(is_whole) < 1 / MAX_ROWS_PER_ID or not np.isnan(values[~is_whole]).all():
        return False
    values = values[is_whole]
    if time is not None and np.all(np.diff(sample.of(time)[is_whole][values.argsort(kind="stable")]) >= 0):
        return False
    is_counter = np.ptp(values) <= MAX_COUNTER_SPAN * rows.n_global_rows or np.all(np.diff(values) >= 0)
    if not (is_counter or KEY_NAMES.fullmatch(schema.name(index))):
        return False
    # A sample seldom has two rows of one customer, so its values are counted in the whole table.
    n_rows = rows.count_where(rows.has_weight & np.isin(column, values))
    return n_rows <= MAX_ROWS_PER_ID * len(np.unique(values))
