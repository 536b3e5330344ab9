"""One fit, from top to bottom. On Dask, every worker runs this same function on its own partitions."""

from fastboost.auto import presets
from fastboost.auto.race import FitContext, start_trainers
from fastboost.auto.recipe import choose_recipe
from fastboost.auto.stages import Stages
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.resume import resume
from fastboost.boosting.stopping import Clock
from fastboost.estimators.inputs import FitRequest, read_training_data
from fastboost.model.model_data import ModelData


def fit_model(request: FitRequest, n_threads: int, started: float, log: ReplayLog | None = None) -> ModelData:
    """Learn a model. The time budget counts from `started`, on `time.monotonic`."""
    # Read: learn the schema, encode the columns, and check the target against the loss.
    data = read_training_data(request, n_threads)
    options = request.options

    # Choose folds. A plain fit's recipe follows its options, and an automatic fit's follows the data.
    recipe = choose_recipe(data, options)
    plan = recipe.plan

    # Derive features, such as calendar parts and category statistics.
    features = TrainingFeatures(data, recipe.derivers())

    clock = Clock(started, options.time_budget, data.target.rows.comm)
    with Monitor(options, clock) as monitor:
        # Bin each fold, and give each candidate a trainer. A plain fit has one candidate.
        context = FitContext(clock, monitor, log)
        candidates = recipe.candidates(features, context)
        trainers = start_trainers(features, plan, candidates, context, presets.RACE_BUDGET if plan.is_refitted else 1)
        if request.earlier:
            resume(trainers[0], data, request.earlier)
            monitor.n_rounds = trainers[0].n_rounds

        # Train: the trainers race, and the held-out rows choose each one's rounds and its weight in the blend.
        stages = Stages(features, recipe.effort, context)
        blend = stages.race(candidates, trainers, recipe.n_picks)
        del trainers  # frees the losers' memory

        # Train the members again, now on the held-out rows too.
        if plan.is_refitted:
            blend = stages.refit(blend, recipe.refit_params)

    # Blend them into one forest.
    return blend.model(features, recipe.effort)
