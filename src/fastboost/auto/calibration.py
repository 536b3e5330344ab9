"""What the held-out rows settle once the trees are chosen: a loss's shift, and a survival model's hazard curve."""

from dataclasses import replace

import numpy as np

from fastboost.auto.blend import Blend
from fastboost.boosting.evaluation import Evaluation, HeldOutRows
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.matrix import AnyMatrix
from fastboost.data.target import Target
from fastboost.losses import Gaussian, Quantile
from fastboost.losses.objective import Objective
from fastboost.losses.survival import SurvivalLoss
from fastboost.model.predictor import Predictor

QUANTILE_PASSES = 3  # a shift changes which levels cross, and so what each predicts once they are sorted


def calibrated(blend: Blend, loss: Objective, evaluation: Evaluation) -> Blend:
    """Return the raced blend with the shift, if any, that the loss finds from the validation rows."""
    if blend.scores is None or blend.validation is None:
        return blend
    target = evaluation.validation_rows.target
    if (shift := _shift(loss, target, blend.scores)) is None:
        return blend
    scores = blend.scores + shift[:, None]
    validation = replace(blend.validation, score=evaluation.metrics[0].score(target, scores))
    return replace(blend, validation=validation, scores=scores, shift=shift)


def anchored(blend: Blend, data: TrainingData, features: AnyMatrix) -> Blend:
    """Return the refitted blend, in which a Gaussian's log spread keeps the mean that it was calibrated to."""
    if blend.scores is None or blend.held_out is None or blend.shift is None or not isinstance(data.loss, Gaussian):
        return blend
    drift = _drift(blend.scores, blend.held_out, _training_scores(blend, data, features))
    return replace(blend, shift=blend.shift - drift * np.isin(np.arange(len(drift)), 1))


def hazard_curve(blend: Blend, data: TrainingData, plan: ValidationPlan, features: AnyMatrix) -> np.ndarray:
    """Return a survival model's curve, from the held-out rows if the automatic mode has some that stand for all.

    The training rows' own risks fit them too well, and give curves that fall too soon.
    """
    assert isinstance(data.loss, SurvivalLoss)
    scores, held = _training_scores(blend, data, features), blend.held_out
    if blend.scores is None or held is None or not blend.effort or plan.is_forecast:
        return data.loss.hazard_curve(data.target, scores)
    return data.loss.hazard_curve(held.target, blend.scores + _drift(blend.scores, held, scores)[:, None])


def _shift(loss: Objective, target: Target, raw: np.ndarray) -> np.ndarray | None:
    """Return the constant for each output that calibrates held-out scores, or None if the loss needs none."""
    if isinstance(loss, Gaussian):
        return np.array([0, loss.best_spread_shift(target, raw)])
    return _quantile_shifts(loss, target, raw) if isinstance(loss, Quantile) else None


def _quantile_shifts(loss: Quantile, target: Target, raw: np.ndarray) -> np.ndarray:
    """Return the shifts that put each level's share of the rows below it: conformal quantile regression."""
    rows, shifts = target.rows, np.zeros(len(raw))
    levels = [loss.parameter(output) for output in range(len(raw))]
    # A new row may fall beyond all the held-out rows, so the levels move outward by about one rank.
    levels = [min(max(level + (2 * level - 1) / rows.n_global_rows, 1e-12), 1) for level in levels]
    for _ in range(QUANTILE_PASSES if len(loss.quantile) > 1 else 1):
        errors = target.y - loss.link(target).transform(raw + shifts[:, None])
        shifts += [rows.quantile(*pair) for pair in zip(errors, levels, strict=True)]
    return shifts


def _training_scores(blend: Blend, data: TrainingData, features: AnyMatrix) -> np.ndarray:
    # From the features of training, which unlike the model's own have not seen their row's target.
    forest = blend.forest()
    scores = data.target.start_scores(forest.baseline)
    Predictor(forest).add_to_chunks(features, scores, data.target.rows.n_threads)
    return scores


def _drift(raced: np.ndarray, held: HeldOutRows, final: np.ndarray) -> np.ndarray:
    # By output, how far the held-out rows' scores have moved since the race.
    return np.array([held.target.rows.mean(moved) for moved in final.take(held.positions, axis=1) - raced])
