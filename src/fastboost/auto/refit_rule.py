"""How the automatic mode refits a member's trees on all rows."""

import math
from dataclasses import replace

from fastboost._core.options import Options
from fastboost._core.params import BoosterParams
from fastboost.auto.presets import effort_of
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.tree_learner import TreeRefit

EXTRA_ROUNDS = 1.2  # times the best round: with more rows, more trees can be grown before overfitting
MAX_SLOWDOWN = 3  # a short sequence is cheap to grow again, with up to this many times as many smaller steps
MIN_REPLAYED_ROWS = 5000  # with fewer, the held-out rows change the best splits too much for those to be kept
MIN_FORECAST_STEP = 5.0  # rounds times the learning rate, since drift can stop a forecast's validation far too early


def choose_refit(
    raced: BoosterParams, best_round: int, *, data: TrainingData, options: Options, is_forecast: bool
) -> TreeRefit:
    """Return the refit of trees that were raced with the parameters `raced`, and did best after `best_round` rounds.

    It runs at least `EXTRA_ROUNDS` times as many rounds. A long "hist" sequence on enough rows keeps its splits, which
    costs under half as much as growing it again. A forecast never does, because its held-out rows are the latest, and
    may need splits of their own. A short sequence gets more rounds at a lower learning rate, unless the user set that.
    """
    effort, unstopped = effort_of(options), replace(raced, early_stopping_rounds=None)
    n_rounds = best_round
    is_long = best_round >= effort.min_replayed_rounds and data.n_independent_rows >= MIN_REPLAYED_ROWS
    if is_long and not is_forecast and raced.tree_method == "hist":
        return TreeRefit(replace(unstopped, n_estimators=math.ceil(n_rounds * EXTRA_ROUNDS)), keeps_splits=True)
    if is_forecast:
        n_rounds = max(n_rounds, min(math.ceil(MIN_FORECAST_STEP / raced.learning_rate), raced.n_estimators))
    slowdown = 1 if options.is_set("learning_rate") else min(max(effort.min_refit_rounds / n_rounds, 1), MAX_SLOWDOWN)
    n_rounds = math.ceil(n_rounds * EXTRA_ROUNDS * slowdown)
    return TreeRefit(replace(unstopped, learning_rate=raced.learning_rate / slowdown, n_estimators=n_rounds))
