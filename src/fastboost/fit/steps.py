"""The steps that every fit takes, whether it is plain or automatic: those before training, and its one end.

On Dask, every worker takes the same steps on its own partitions.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.threads import run_jobs
from fastboost._core.warn import recording_warnings
from fastboost.boosting.evaluation import HeldOutRows, Validated
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import by_rows, chunks, column_of
from fastboost.explain.attribution import Explainer
from fastboost.features.base import Deriver, with_derived
from fastboost.features.directions import Directions
from fastboost.fit.decisions import with_final_link
from fastboost.fit.features import TrainingFeatures
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.inputs import FitRequest
from fastboost.fit.learner import Piece
from fastboost.fit.trees import BinnedFolds
from fastboost.losses.survival import SurvivalLoss
from fastboost.model.extension import added_to
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import run_on_blocks
from fastboost.model.profile import joint_profile, profile_of
from fastboost.model.record import TrainingRecord
from fastboost.model.table_scorer import TableScorer
from fastboost.model.watch import Horizon
from fastboost.review.checks.inputs import check_inputs
from fastboost.review.checks.outcome import check_outcome

EXPLAINED_ROWS = 128  # The importances of a blend come from the SHAP values of so many rows.
EXPLAINED_VALUES = 2_000_000  # A wide model gets fewer rows, so that it has about so many values.
SCORED_ROWS, SCORED_SHARE = 3000, 0.05  # Those rows are chosen among so many, or among this share of a large table.


@dataclass(frozen=True, eq=False)
class Trained:
    """What training hands to the end of a fit: an assembled model, and how it was validated."""

    model: ModelData
    data: TrainingData
    validated: Validated | None
    held_out: HeldOutRows | None
    training_scores: Callable[[], np.ndarray]  # It returns the model's raw scores of the training rows.
    of_branches: Sequence[Validated] = ()  # There is one for each of the record's branches that has a validation.


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model and, if any rows were held out, what `HeldOutRows.gather` returns for their scores."""

    model: ModelData
    held_out: tuple[np.ndarray, np.ndarray] | None


Mode = Callable[[FitRequest], Trained]


def fit_model(train: Mode, request: FitRequest) -> FitResult:
    """Learn a model by `train`, which is `train_plain` or the like, and finish it. Its record keeps the warnings."""
    with recording_warnings() as findings:
        trained = train(request)
        model = _finish(trained, request.options)
    held_out = trained.held_out.gather(trained.validated.scores) if trained.held_out and trained.validated else None
    return FitResult(replace(model, record=replace(model.record, findings=findings)), held_out)


def prepare_features(
    data: TrainingData, plan: ValidationPlan, choose_derivers: Callable[[], Sequence[Deriver]]
) -> TrainingFeatures:
    """Derive the features. Meanwhile, warn if the options do not suit the data."""
    if data.tuning.is_asked and plan.is_whole and not data.eval_sets:
        raise ValueError(
            "threshold can be tuned only on held-out rows, and this fit has none: set cv or early_stopping_rounds, "
            "pass an eval_set, or give the threshold as a probability"
        )
    jobs: list[Callable[[], Any]] = [partial(check_inputs, data), lambda: TrainingFeatures(data, choose_derivers())]
    return run_jobs(jobs, data.n_job_threads)[1]


def assemble(features: TrainingFeatures, pieces: Iterable[tuple[Piece, float]], record: TrainingRecord) -> ModelData:
    """Return the model whose raw scores are the sum of the pieces, each times its weight.

    It still has every derived feature, so it can be run on the training matrix.
    """
    data = features.data
    no_trees = Forest.of(np.zeros(data.loss.n_outputs(data.target)), [])
    model = ModelData(data.schema, no_trees, data.link, data.classes, record, features.derived)
    for piece, weight in pieces:
        model = piece.add_to(model, weight)
    if not all(np.isfinite(each.nodes["value"]).all() and np.isfinite(each.vectors).all() for each in model.forests):
        raise ValueError("the trees' values overflow: lower learning_rate, or scale y down")
    return model


def score_training_rows(model: ModelData, folds: BinnedFolds) -> np.ndarray:
    """Return the raw scores, (outputs, rows), that an assembled model gives the training rows.

    They are read with the first fold's cross-fitted features. The model's own have seen each row's target.
    """
    target, root = folds.features.data.target, model.root
    scores = target.start_scores(model.forest.baseline)
    run_on_blocks(root.add_scores, chunks(folds.binned[0].matrix), scores, target.rows.n_threads)
    return scores


def standalone(model: ModelData, data: TrainingData) -> ModelData:
    """Return an assembled model without its unused features and, if it is an update, added to the earlier model."""
    return added_to(data.earlier, model.pruned()) if data.earlier and data.is_update else model.pruned()


def _finish(trained: Trained, options: Options) -> ModelData:
    """Give a model what it needs beside its members, and warn if it has learned from a leak, or has learned nothing."""
    model, data, validated = trained.model, trained.data, trained.validated
    if isinstance(data.loss, SurvivalLoss) and not model.hazard_curve.size:
        model = replace(model, hazard_curve=data.loss.hazard_curve(data.target, trained.training_scores()))
    model = standalone(model, data)
    if validated:
        model = with_final_link(model, data, [validated, *trained.of_branches], options)
    if model.terms or len(model.record.members) > 1 or any(isinstance(each, Directions) for each in model.derived):
        model = replace(model, record=replace(model.record, effects=_measure_effects(model, data)))
    gain_shares = model.gain_shares()
    check_outcome(data, validated, model, gain_shares)
    profile = profile_of(data.matrix, data.schema, data.target.rows, data.time, gain_shares)
    return replace(model, profile=joint_profile(profile, data.earlier.profile if data.earlier else None))


def _measure_effects(model: ModelData, data: TrainingData) -> list[tuple[int, float]]:
    """Return each column's share of the variance of the SHAP values, in a sample of the rows, if it has any.

    Gains would leave out the members that are not trees, and credit a column for merely moving with a cause.
    """
    rows, n_values = data.target.rows, data.schema.n_columns * len(model.forest.baseline)
    size = min(max(SCORED_ROWS, int(SCORED_SHARE * rows.n_global_rows)), 8 + 5 * EXPLAINED_VALUES // n_values)
    pool = rows.sample(size, key_for(0, Purpose.EFFECTS))
    features = by_rows(with_derived(data.encoded.take(pool.chosen), model.derived, rows.n_threads))
    scores = np.zeros((len(model.forest.baseline), len(pool.chosen)))
    TableScorer(model).add_scores(features, scores, rows.n_threads)
    drawn, weights = _draw_by_deviation(pool.join(scores.T), min(EXPLAINED_ROWS, 8 + EXPLAINED_VALUES // n_values))
    is_drawn = np.isin(rows.layout.numbers[pool.chosen], pool.of(rows.layout.numbers)[drawn])
    values = Explainer(model.root, model.layout).columns(features[np.flatnonzero(is_drawn)], rows.n_threads)
    values = replace(pool, chosen=pool.chosen[is_drawn]).join(values)
    values /= np.abs(values).max(axis=(0, 1)).clip(1e-300)
    variances = np.average((values - np.average(values, 0, weights)) ** 2, 0, weights)
    shares = np.mean(variances / variances.sum(axis=0).clip(1e-300), axis=1)  # No output rules by its unit.
    return [(index, round(float(shares[index]), 6)) for index in np.flatnonzero(shares >= 1e-6).tolist()]


def _draw_by_deviation(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw about `count` rows of `scores`, (rows, outputs). Return their indices, and the rows that each stands for.

    Half of the draws go by a row's share of the scores' variance, so that a rare but strong cause is not missed.
    """
    squares = ((scores - scores.mean(axis=0)) / np.ptp(scores, axis=0).clip(1e-300)) ** 2
    shares = np.mean(squares / squares.sum(axis=0).clip(1e-300), axis=1)
    chances = np.minimum(count / 2 * (shares + 1 / len(scores)) + (len(scores) <= count), 1)
    drawn = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
    return drawn, 1 / chances[drawn]


def find_horizon(data: TrainingData, plan: ValidationPlan, column: int | None) -> Horizon | None:
    """Return how far beyond its training rows any fold or `eval_set` looked; None if none looked beyond them."""
    if column is None:
        return None
    times, comm = data.column(column), data.target.rows.comm
    evaluated = [np.fmax.reduce(column_of(each.encoded.matrix, column), initial=-np.inf) for each in data.eval_sets]

    def last_time(rows: np.ndarray, *others: float) -> float:
        return float(comm.max(float(max([times[rows].max(initial=-np.inf), *others]))))

    reach = max(last_time(fold.held_out, *evaluated) - last_time(fold.training.rows.has_weight) for fold in plan.folds)
    return Horizon(column, last_time(data.target.rows.has_weight), reach) if 0 < reach < np.inf else None
