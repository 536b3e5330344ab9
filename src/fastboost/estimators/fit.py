"""One fit, from top to bottom. On Dask, every worker runs this same function on its own partitions."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from fastboost._core.options import BoosterParams
from fastboost._core.threads import run_jobs
from fastboost._core.warn import recording_warnings
from fastboost.auto.folds import automatic_plan
from fastboost.auto.recipe import AutomaticRecipe
from fastboost.auto.update import options_for_update, starting_from
from fastboost.boosting.assembly import FitResult, Validated
from fastboost.boosting.clock import Clock
from fastboost.boosting.context import FitContext, count_workers
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.planner import TimePlanner
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.ties import min_leaf_for_ties
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.checks.evidence import Outcome, Setup
from fastboost.checks.schedule import AFTER_TRAINING, BEFORE_TRAINING, run_checks
from fastboost.estimators.decisions import check_tunable, with_pilot_cuts, with_tuned_link
from fastboost.estimators.inputs import FitRequest, read_training_data, with_new_categories
from fastboost.estimators.plain import PlainRecipe, plain_plan
from fastboost.features.base import Deriver
from fastboost.model.profile import joint_profile, profile_of

FALLBACK_ROUNDS = 100  # of the plain fit that stands in for the automatic mode where no rows can be held out


class Recipe(Protocol):
    """The steps in which a plain fit and an automatic fit differ: `PlainRecipe` or `AutomaticRecipe`."""

    @property
    def plan(self) -> ValidationPlan:
        """The folds. Under a time budget, the automatic mode may yet race on fewer or more."""

    @property
    def fixed_params(self) -> BoosterParams | None:
        """A plain fit's parameters; None in the automatic mode."""

    def choose_derivers(self) -> list[Deriver]:
        """Decide which features to derive from the input columns, which may take trial fits."""

    def train(self, features: TrainingFeatures, context: FitContext) -> tuple[FitResult, Validated | None]:
        """Train the model on those features. Also return how it scored the validation rows, if there are any."""


def fit_model(
    request: FitRequest,
    n_threads: int,
    started: float,
    log: ReplayLog | None = None,
    check_cancelled: Callable[[], None] | None = None,
) -> FitResult:
    """Learn a model. The time budget counts from `started`, a value of `time.monotonic`. A cluster passes the rest."""
    with recording_warnings() as findings:
        # Read: learn the schema, encode the columns, and check the target against the loss.
        request = with_new_categories(request)
        updated = None if request.options.is_set("n_estimators") else request.earlier
        if updated:
            request = replace(request, options=options_for_update(request.options, updated, request.task))
        data, options = read_training_data(request, n_threads), request.options

        # Find where to start: from the model that is updated, or with the cuts between ordered classes.
        if updated:
            data = starting_from(updated, data, options)
        elif not request.earlier:
            data = with_pilot_cuts(data, options)
        clock = Clock(time.monotonic, started, options.time_budget, data.target.rows.comm)
        planner = TimePlanner(clock, log)

        # Choose the mode and the folds.
        recipe = choose_recipe(data, request, planner)
        check_tunable(data, recipe.plan)

        # Choose features, such as calendar parts and target statistics, and derive them. Meanwhile, warn if the options
        # do not suit the data, or if the validation score is going to mislead.
        jobs: list[Callable[[], Any]] = [
            lambda: run_checks(BEFORE_TRAINING, Setup(data, recipe.plan, planner, recipe.fixed_params)),
            lambda: TrainingFeatures(data, recipe.choose_derivers()),
        ]
        _, features = run_jobs(jobs, data.n_job_threads)

        # Train: one sequence of trees, or a race whose winners are blended and refitted.
        with Monitor(options, clock) as monitor:
            context = FitContext(planner, monitor, count_workers(data, log), log, check_cancelled)
            result, validated = recipe.train(features, context)
        model = with_tuned_link(result.model, data, validated, options) if validated else result.model

        # Warn if the model has learned from a leak, or has learned nothing. Profile the columns, to compare new rows.
        gain_shares = model.gain_shares()
        run_checks(AFTER_TRAINING, Outcome(data, model, validated, gain_shares))
        profile = profile_of(data.matrix, data.schema, data.target.rows, data.time, gain_shares)
        profile = joint_profile(profile, request.earlier.profile if request.earlier else None)
    return replace(result, model=replace(model, profile=profile, record=replace(model.record, findings=findings)))


def choose_recipe(data: TrainingData, request: FitRequest, planner: TimePlanner) -> Recipe:
    """Return the automatic recipe, or the plain one if `n_estimators` is set or no rows can be held out.

    In the last case the fit has `FALLBACK_ROUNDS` rounds, or raises ValueError if the user set `validation_fraction` or
    `early_stopping_rounds`.
    """
    options = request.options
    if (min_leaf := min_leaf_for_ties(data.loss, data.target)) > 1:
        options = options.filled(min_samples_leaf=min_leaf)
    if not options.is_set("n_estimators"):
        plan = automatic_plan(data, options, planner)
        if plan.folds:
            return AutomaticRecipe(data, options, plan, planner)
        if data.updated:
            raise ValueError(
                "an update is judged on held-out new rows, and these are too few: pass more, or an eval_set"
            )
        if options.is_set("validation_fraction") or options.is_set("early_stopping_rounds"):
            raise ValueError(
                f"validation_fraction and early_stopping_rounds need rows to hold out and rows to train on, and these "
                f"{data.target.rows.n_global_rows:,} do not give both: change or remove them, or pass an eval_set"
            )
        options = options.filled(n_estimators=FALLBACK_ROUNDS, min_child_weight=0)
    return PlainRecipe(data, options, plain_plan(data, options), planner, request.earlier)
