"""One fit, from top to bottom. On Dask, every worker runs this same function on its own partitions."""

from dataclasses import dataclass, replace

from fastboost._core.threads import Workers
from fastboost.auto import presets
from fastboost.auto.calibration import hazard_curve
from fastboost.auto.context import FitContext, count_workers
from fastboost.auto.race import race
from fastboost.auto.recipe import choose_recipe
from fastboost.auto.refit import refit
from fastboost.boosting.evaluation import HeldOutPredictions
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import Clock, Deadline
from fastboost.checks.eval_sets import warn_if_eval_sets_differ
from fastboost.checks.independence import warn_if_rows_are_related
from fastboost.checks.row_numbers import warn_if_row_number_decides
from fastboost.estimators.inputs import FitRequest, read_training_data
from fastboost.model.model_data import ModelData


@dataclass(frozen=True, eq=False)
class FitResult:
    """A model, and what it predicted for the rows that it did not see."""

    model: ModelData
    held_out: HeldOutPredictions | None


def fit_model(request: FitRequest, n_threads: int, started: float, log: ReplayLog | None = None) -> FitResult:
    """Learn a model. The time budget counts from `started`, on `time.monotonic`."""
    # Read: learn the schema, encode the columns, and check the target against the loss.
    data, options = read_training_data(request, n_threads), request.options
    clock = Clock(started, options.time_budget, data.target.rows.comm)

    # Choose folds. A plain fit's recipe follows its options, and an automatic fit's follows the data.
    recipe = choose_recipe(data, options, clock)
    warn_if_eval_sets_differ(data)
    if recipe.plan.is_random and not Deadline(clock, presets.SCREEN_BUDGET).out_of_time():
        warn_if_rows_are_related(data)

    # Derive features, such as calendar parts and category statistics.
    features = TrainingFeatures(data, recipe.derivers())

    with Monitor(options, clock) as monitor, Workers(count_workers(data, log)) as workers:
        # Choose the candidates, of which a plain fit has one, and bin each fold.
        context = FitContext(clock, monitor, workers, log, request.earlier)
        lineup = recipe.lineup(features, context)
        binned = lineup.bins()

        # Train: the candidates race, and the held-out rows choose each one's rounds and its weight in the blend.
        blend = race(lineup, binned, context)

        # Train the members again, now on the held-out rows too.
        if lineup.plan.is_refitted:
            blend = refit(blend, list(map(recipe.refit, blend.members)), lineup, binned[0], context)

    # Blend them into one forest.
    model = blend.model(features)
    warn_if_row_number_decides(model, data)
    if request.task == "survival":
        model = replace(model, hazard_curve=hazard_curve(blend, data, lineup.plan, binned[0].matrix))
    return FitResult(model, blend.held_out_predictions())
