"""The automatic mode's folds: enough of them that the held-out rows can tell the racers apart."""

import math
from dataclasses import replace

import numpy as np

from fastboost._core.options import Options, value_or
from fastboost.auto.presets import effort_of
from fastboost.boosting.training_data import TrainingData
from fastboost.fit.clock import Clock
from fastboost.fit.folds import ValidationPlan, holdout_places, plan_folds, requested_plan

HELD_SHARE, LATEST_SHARE = 0.2, 0.15  # Each fold holds out this share of the rows: at random, or in a forecast.
MAX_HELD_ROWS = 50_000
MAX_HELD_ROWS_IN_A_HURRY = 10_000  # Under a time budget, scoring more rows each round costs more than it tells.
TIME_FOLDS = 3  # The latest period says the most about the future, but one period alone may be unusual.
ROWS_PER_RARE_ROW = 10  # A rare class gets more folds, so that enough of its rows are held out.
MAX_RACE_ROWS = 500_000  # A larger table races on a sample.
MIN_UNREFITTED_ROWS = 1_000_000  # So small a share is then held out that a refit would gain under 0.1%.
SAMPLE_ROWS = 250_000


def automatic_plan(
    data: TrainingData, options: Options, clock: Clock, min_folds: int = 1, max_folds: int = 10
) -> ValidationPlan:
    """Return the plan that `eval_set` or else `cv` asks for; without either, folds that suit the table's size.

    Only in the last case do `min_folds` and `max_folds` apply, as far as the held-out rows of the folds need not
    overlap. Too few rows then give a plan without folds.
    """
    if plan := requested_plan(data, options):
        return plan
    target, n_rows = data.target, data.target.rows.n_global_rows
    is_timed, is_large = data.time is not None, n_rows > MAX_RACE_ROWS
    max_share = (MAX_HELD_ROWS if clock.budget is None else MAX_HELD_ROWS_IN_A_HURRY) / n_rows
    share = value_or(options.validation_fraction, min(LATEST_SHARE if is_timed else HELD_SHARE, max_share))
    if is_timed:
        wanted = min(1 if is_large else TIME_FOLDS, 0.5 / share)  # The earliest fold still trains on half the rows.
    else:  # A row of many classes tells more, and fewer folds save time.
        n_values, effort = effective_rows(data) * target.values_per_row, effort_of(options)
        wanted = max(effort.validation_size / (share * n_values), 2 if n_values < effort.bagged_size else 1)
    count = int(min(max(math.ceil(wanted), min_folds), 1 / share + 1e-9, max_folds))
    plan = plan_folds(data, count, share, options.random_state)
    return replace(plan, is_refitted=n_rows < MIN_UNREFITTED_ROWS or is_timed or data.groups is not None)


def is_open(data: TrainingData, options: Options) -> bool:
    """Return whether nothing says which rows will be predicted, so that random ones would be held out."""
    return data.time is None and not (data.groups or data.eval_sets or data.target.queries or options.is_set("cv"))


def effective_rows(data: TrainingData) -> int:
    """Return the effective sample size, in which a group or a row's copies count once. Weights are ignored.

    For two classes it is capped at `ROWS_PER_RARE_ROW` times the size of the minority class, plus 1.
    """
    target, n_rows = data.target, data.target.rows.n_global_rows
    count = data.relatives.count if data.relatives else n_rows
    if target.n_classes != 2:
        return count
    n_positive = target.rows.count_where(target.y[0] == 1)
    return min(count, ROWS_PER_RARE_ROW * min(n_positive, n_rows - n_positive) + 1)


def sample_to_race_on(data: TrainingData, options: Options) -> TrainingData | None:
    """Return about `SAMPLE_ROWS` random rows of a very large table, keeping groups and copies whole; or else None."""
    n_rows = data.target.rows.n_global_rows
    if n_rows <= MAX_RACE_ROWS or isinstance(options.cv, list):  # The user's own folds name rows of the whole table.
        return None
    # Folds hold out the lowest places, so the highest give a sample that has none of the whole table's held-out rows.
    places = holdout_places(data.target, data.relatives, options.random_state)
    return data.take(np.flatnonzero(~(places < 1 - SAMPLE_ROWS / n_rows)))
