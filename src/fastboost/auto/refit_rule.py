"""How the automatic mode refits a member's trees on all rows."""

import math
from dataclasses import replace

from fastboost._core.options import BoosterParams, Options
from fastboost.auto.presets import effort_of
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.tree_learner import TreeRefit
from fastboost.boosting.validation.plan import ValidationPlan

EXTRA_ROUNDS = 1.3  # times the best round: with more rows, more trees can be grown before overfitting
MAX_SLOWDOWN = 3  # a short sequence is cheap to grow again, with up to this many times as many smaller steps
MIN_REPLAYED_ROWS = 5000  # times classes; with fewer, one fold's splits are worse than those grown on all rows
MIN_TRAINED_SHARE = 0.6  # of the rows, in a fold whose splits are kept
MAX_TRIPLED_ROUNDS = 300  # up to here three folds are bagged, and beyond it two, since each adds to a prediction's time
MIN_FORECAST_STEP = 5.0  # rounds times the learning rate, since drift can stop a forecast's validation far too early


def choose_refit(
    raced: BoosterParams, best_round: int, *, data: TrainingData, options: Options, plan: ValidationPlan
) -> TreeRefit:
    """Return the refit of trees that were raced with the parameters `raced`, and did best after `best_round` rounds.

    It runs at least `EXTRA_ROUNDS` times as many rounds. Keeping the raced splits costs a fraction of growing them
    again. A short sequence that is grown again gets more rounds at a lower learning rate, unless the user set that.
    """
    effort, unstopped = effort_of(options), replace(raced, early_stopping_rounds=None)
    n_rounds = best_round
    may_keep_splits = effort.keeps_splits and raced.tree_method == "hist"
    if may_keep_splits and (n_folds := _count_kept(best_round, data, options, plan)):
        return TreeRefit(replace(unstopped, n_estimators=math.ceil(n_rounds * EXTRA_ROUNDS)), n_folds)
    if plan.is_forecast:
        n_rounds = max(n_rounds, min(math.ceil(MIN_FORECAST_STEP / raced.learning_rate), raced.n_estimators))
    slowdown = 1 if options.is_set("learning_rate") else min(max(effort.min_refit_rounds / n_rounds, 1), MAX_SLOWDOWN)
    n_rounds = math.ceil(n_rounds * EXTRA_ROUNDS * slowdown)
    return TreeRefit(replace(unstopped, learning_rate=raced.learning_rate / slowdown, n_estimators=n_rounds))


def _count_kept(best_round: int, data: TrainingData, options: Options, plan: ValidationPlan) -> int:
    """Return how many folds' splits are kept and bagged, or 0 if they would be worse than new ones."""
    if plan.is_forecast or isinstance(options.cv, list):  # rows not held out at random may need splits of their own
        return 0
    if plan.folds[0].training.rows.total_weight < MIN_TRAINED_SHARE * data.target.rows.total_weight:
        return 0
    if len(plan.folds) > 1 and not options.is_set("learning_rate"):  # a bag amounts to a lower rate
        return 3 if best_round <= MAX_TRIPLED_ROUNDS else 2
    return int(data.n_independent_rows * data.target.values_per_row >= MIN_REPLAYED_ROWS)
