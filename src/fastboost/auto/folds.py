"""The automatic mode's folds: enough of them that the held-out rows can tell the racers apart."""

from dataclasses import replace

import numpy as np

from fastboost._core.options import Options, value_or
from fastboost.auto import presets
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.folds import plan_cv, plan_folds
from fastboost.boosting.validation.plan import ValidationPlan


def automatic_plan(data: TrainingData, options: Options, min_folds: int = 1, max_folds: int = 10) -> ValidationPlan:
    """Return the plan that the options ask for, or else one that suits the table's size. It may have no folds."""
    target, n_rows = data.target, data.target.rows.n_global_rows
    if data.eval_sets:
        return ValidationPlan.whole(target, "the last eval_set")
    if isinstance(options.cv, int | list):
        return plan_cv(data, options.cv, options.random_state)
    is_timed = data.time is not None
    most_held = presets.LARGE_HELD_ROWS if options.time_budget is None else presets.HURRIED_HELD_ROWS
    share = min(presets.LATEST_SHARE if is_timed else presets.HELD_SHARE, most_held / n_rows)
    share = value_or(options.validation_fraction, share)
    n_values = count_telling_rows(data) * (target.n_classes if target.n_classes > 2 else 1)
    wanted = presets.effort_of(options).validation_size / (share * n_values)
    if is_timed:  # a later fold says more of the future, yet one period alone may be unusual
        wanted = min(presets.TIME_FOLDS if n_rows <= presets.MAX_RACE_ROWS else 1, 0.5 / share)
    count = int(np.clip(np.ceil(wanted), min_folds, min(1 / share + 1e-9, max_folds)))
    plan = plan_folds(data, count, share, options.random_state)
    return replace(plan, is_refitted=n_rows <= presets.MAX_RACE_ROWS or is_timed or data.groups is not None)


def count_telling_rows(data: TrainingData) -> int:
    """Return how many rows the table is worth: relatives count once, and a rare class tells nearly all that two do."""
    target, n_rows = data.target, data.target.rows.n_global_rows
    count = data.relatives.count if data.relatives else n_rows
    if target.n_classes != 2:
        return count
    n_positive = target.rows.count_where(target.y[0] == 1)
    return min(count, presets.ROWS_A_RARE_ROW * min(n_positive, n_rows - n_positive) + 1)
