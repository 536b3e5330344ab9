"""Putting a model together from trained parts."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastboost.boosting.evaluation import HeldOutPredictions
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.learner import Part
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import AnyMatrix, chunks
from fastboost.data.target import Target
from fastboost.model.extension import added_to
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import Predictor
from fastboost.model.record import TrainingRecord


@dataclass(frozen=True, eq=False)
class Validated:
    """This worker's validation rows, and the raw scores, (outputs, rows), of a model that had not seen them."""

    target: Target
    scores: np.ndarray
    last_scores: np.ndarray | None  # if the metric stopped training: those of the last round, which is past the best


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model, and its out-of-fold scores if any rows were held out."""

    model: ModelData
    held_out: HeldOutPredictions | None


def assemble(features: TrainingFeatures, parts: Iterable[tuple[Part, float]], record: TrainingRecord) -> ModelData:
    """Return the model whose raw scores are the sum of the parts, each times its weight.

    It still has every derived feature, so it can be run on the training matrix. `ModelData.pruned` drops unused ones.
    Raise ValueError if a tree has a value that is not finite.
    """
    data = features.data
    no_trees = Forest.of(np.zeros(data.loss.n_outputs(data.target)), [])
    model = ModelData(data.schema, no_trees, data.link, data.classes, record, features.derived)
    for part, weight in parts:
        model = part.add_to(model, weight)
    if not all(np.isfinite(each.nodes["value"]).all() and np.isfinite(each.vectors).all() for each in model.forests):
        raise ValueError("the trees' values overflow: lower learning_rate, or scale y down")
    return model


def finished(model: ModelData, data: TrainingData) -> ModelData:
    """Return an assembled model of the automatic mode as it is handed over, and added to any model that it updates.

    For a smaller file, unused derived features are dropped, and leaf values, covers and gains are rounded to float32.
    """
    compact = model.with_forests(Forest.rounded).pruned()
    return added_to(data.updated, compact) if data.updated else compact


def training_scores(model: ModelData, target: Target, matrix: AnyMatrix) -> np.ndarray:
    """Return the raw scores, shape (outputs, rows), that an assembled model gives the training rows.

    `matrix` holds the cross-fitted features that training used. The model's own derived features would not do, since
    they have seen each row's target.
    """
    scores = target.start_scores(model.forest.baseline)
    predictor = Predictor(model.forest)
    for rows, chunk in chunks(matrix):
        own = np.ascontiguousarray(scores[:, rows])
        for term in model.terms:
            term.add_scores(chunk, own, target.rows.n_threads)
        predictor.add_scores(chunk, own, target.rows.n_threads)
        scores[:, rows] = own
    return scores
