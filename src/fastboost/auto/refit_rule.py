"""How the automatic mode refits a member's trees on all rows."""

import math
from dataclasses import replace

from fastboost._core.options import Options
from fastboost._core.params import BoosterParams
from fastboost.auto.presets import effort_of
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.tree_learner import TreeRefit

EXTRA_ROUNDS = 1.3  # times the best round: with more rows, more trees can be grown before overfitting
MAX_SLOWDOWN = 3  # a short sequence is cheap to grow again, with up to this many times as many smaller steps
MIN_REPLAYED_ROWS = 5000  # with fewer, the splits of one fold alone are worse than those grown on all rows
MAX_KEPT_FOLDS = 3  # their mean predicts better than one, and each adds as much to the time of a prediction
MIN_FORECAST_STEP = 5.0  # rounds times the learning rate, since drift can stop a forecast's validation far too early


def choose_refit(
    raced: BoosterParams, best_round: int, *, data: TrainingData, options: Options, is_forecast: bool
) -> TreeRefit:
    """Return the refit of trees that were raced with the parameters `raced`, and did best after `best_round` rounds.

    It runs at least `EXTRA_ROUNDS` times as many rounds. A "hist" sequence keeps its splits, which costs a fraction of
    growing it again. A forecast never does, because its held-out rows are the latest, and may need splits of their own.
    A short sequence that is grown again gets more rounds at a lower learning rate. A bag of folds amounts to a lower
    rate too, so neither is made if the user has set the rate.
    """
    effort, unstopped = effort_of(options), replace(raced, early_stopping_rounds=None)
    n_rounds = best_round
    n_folds = 1 if options.is_set("learning_rate") else MAX_KEPT_FOLDS
    are_splits_good = n_folds > 1 or data.n_independent_rows >= MIN_REPLAYED_ROWS
    if effort.keeps_splits and are_splits_good and not is_forecast and raced.tree_method == "hist":
        return TreeRefit(replace(unstopped, n_estimators=math.ceil(n_rounds * EXTRA_ROUNDS)), n_folds)
    if is_forecast:
        n_rounds = max(n_rounds, min(math.ceil(MIN_FORECAST_STEP / raced.learning_rate), raced.n_estimators))
    slowdown = 1 if options.is_set("learning_rate") else min(max(effort.min_refit_rounds / n_rounds, 1), MAX_SLOWDOWN)
    n_rounds = math.ceil(n_rounds * EXTRA_ROUNDS * slowdown)
    return TreeRefit(replace(unstopped, learning_rate=raced.learning_rate / slowdown, n_estimators=n_rounds))
