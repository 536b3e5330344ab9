"""Going on from an earlier model, for `warm_start` and `init_model`."""

from fastboost._core.params import BoosterParams
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.training_data import TrainingData
from fastboost.model.model_data import ModelData


def resume(trainer: Trainer, data: TrainingData, earlier: ModelData) -> None:
    """Give a plain fit's trainer the earlier trees, and the scores that they give its rows."""
    forest = earlier.forest
    _check_continuable(earlier, data, trainer.params)
    trainer.evaluation.resume(
        trainer.boosters, [booster.resume(forest) for booster in trainer.boosters], earlier.record.history
    )


def _check_continuable(earlier: ModelData, data: TrainingData, params: BoosterParams) -> None:
    forest, link, n_outputs = earlier.forest, data.loss.link(data.target), data.loss.n_outputs(data.target)
    if earlier.record.effort or earlier.record.source:
        raise ValueError("only a plain fit can be continued, and this model is automatic or imported: fit afresh")
    if earlier.derived:
        raise ValueError("the model to go on from has derived features, which are learned anew in each fit: fit afresh")
    if (len(forest.baseline), earlier.link) != (n_outputs, link):
        raise ValueError(
            f"the model to go on from has {len(forest.baseline)} outputs and the {earlier.link} link, but this loss "
            f"and y need {n_outputs} and {link}: fit afresh, without warm_start or init_model"
        )
    for name in ("monotone_constraints", "interaction_constraints"):
        if (wanted := getattr(data.record(), name)) and wanted != getattr(earlier.record, name):
            raise ValueError(f"{name} cannot hold for trees that were fitted without the same: fit afresh")
    if earlier.record.offset and data.target.offset is None:
        raise ValueError("the model to go on from was fitted with an offset: pass one here too")
    if bool(len(forest.vectors)) != (params.vector_leaves and n_outputs > 1):
        raise ValueError(f"the model to go on from has vector_leaves={not params.vector_leaves}: set the same")
    n_rounds, n_left_over = divmod(len(forest), 1 if params.vector_leaves else n_outputs)
    if n_rounds > params.n_estimators or n_left_over:
        raise ValueError(
            f"n_estimators={params.n_estimators} counts all rounds, and the model to go on from already has "
            f"{n_rounds}: raise it"
        )
