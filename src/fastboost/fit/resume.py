"""Checks that a fit can continue an earlier model, for `warm_start` and `init_model`."""

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost._core.warn import warn
from fastboost.boosting.training_data import TrainingData
from fastboost.data.arguments import check_target_order
from fastboost.fit.folds import ValidationPlan
from fastboost.links import OrdinalLink
from fastboost.model.model_data import ModelData
from fastboost.model.profile import profile_of
from fastboost.model.record import TrainingRecord
from fastboost.warnings import NoRoundsLeftWarning, ValidationWarning


def check_same_task(earlier: ModelData, data: TrainingData) -> None:
    """Raise ValueError unless the raw scores of `earlier` mean the same as those of a fit to `data`."""
    link, n_outputs, n_before = data.link, data.loss.n_outputs(data.target), len(earlier.forest.baseline)
    if (earlier.classes is None) != (data.classes is None):
        kind = "no classifier" if earlier.classes is None else "a classifier"
        raise ValueError(f"the model to go on from is {kind}: use the same kind of estimator, or fit afresh")
    if (n_before, earlier.link) != (n_outputs, link):
        raise ValueError(
            f"the model to go on from has {n_before} outputs and the {earlier.link.name} link, but this loss and y "
            f"need {n_outputs} and {link.name}: set its loss, {earlier.record.loss!r}, or fit afresh"
        )
    for name in ("monotone_constraints", "interaction_constraints"):
        if (wanted := getattr(data.record(), name)) and wanted != getattr(earlier.record, name):
            raise ValueError(f"{name} cannot hold for trees that were fitted without the same: fit afresh")
    if earlier.record.offset and data.target.offset is None:
        raise ValueError("the model to go on from was fitted with an offset: pass one here too")
    if earlier.record.late_entry and not data.has_entry:
        raise ValueError("the model to go on from was fitted with entry: pass it here too, with 0 for no late entry")
    check_target_order(data.targets, earlier.record.targets, "y")


def check_continuable(earlier: ModelData, data: TrainingData, plan: ValidationPlan, params: BoosterParams) -> None:
    """Raise ValueError unless a plain fit with these data, folds and parameters can add trees to `earlier`."""
    forest, n_outputs = earlier.forest, data.loss.n_outputs(data.target)
    cure = 'leave n_estimators="auto" to update it, or fit afresh'
    if earlier.record.effort or earlier.record.source:
        raise ValueError(f"only a plain fit can be continued by one, and this model is automatic or imported: {cure}")
    if earlier.terms:
        raise ValueError(f"the model to go on from has a trend, which is fitted anew in each fit: {cure}")
    if earlier.derived:
        raise ValueError(
            f"the model to go on from has features of column {earlier.schema.name(earlier.derived[0].columns[0])!r}, "
            f"such as tags, vectors or derived ones, which a plain fit reads anew: {cure}"
        )
    check_same_task(earlier, data)
    if bool(len(forest.vectors)) != (params.vector_leaves and n_outputs > 1):
        raise ValueError(f"the model to go on from has vector_leaves={not params.vector_leaves}: set the same")
    n_rounds, n_left_over = divmod(len(forest), 1 if params.vector_leaves else n_outputs)
    if n_rounds > params.n_estimators or n_left_over:
        raise ValueError(
            f"n_estimators={params.n_estimators} counts all rounds, and the model to go on from already has "
            f"{n_rounds}: raise it"
        )
    before, now = earlier.record, data.record()
    is_relabelled = before.loss != now.loss or before.quantiles not in (None, now.quantiles)
    if is_relabelled and n_rounds == params.n_estimators:
        raise ValueError(
            "the model to go on from has another loss or other quantile levels, and n_estimators leaves no round to "
            "learn these: fit afresh, without warm_start or init_model"
        )
    if n_rounds == params.n_estimators:
        cause = (
            f"n_estimators is the total, and the model to go on from has its {n_rounds:,} rounds already. Raise it, or "
            'leave it at "auto" to update the model'
        )
        if not _has_seen(earlier, data, plan):
            raise ValueError(f"these rows are new, and nothing would be learned from them: {cause}")
        warn(NoRoundsLeftWarning(f"nothing was learned: {cause}"))
    _check_held_out_rows(before, data, plan, params.random_state)


def _has_seen(earlier: ModelData, data: TrainingData, plan: ValidationPlan) -> bool:
    """Return whether `earlier` seems to have been fitted on these rows, as when a finished job is started again.

    A model holds no rows, so this compares their number, the columns' quantiles and the best constant.
    """
    rows = data.target.rows
    if earlier.record.n_rows not in (None, rows.n_global_rows):
        return False
    if old := earlier.profile:
        new = profile_of(data.matrix, data.schema, rows, data.time, earlier.gain_shares())
        before, now = (each.marks[~np.isin(each.columns, data.ignored)] for each in (old, new))
        if not np.array_equal(before, now):
            return False
    # An ordinal model's cutpoints, which its best constant depends on, have been learned again since.
    is_ordinal = isinstance(earlier.link, OrdinalLink)
    return is_ordinal or np.allclose(earlier.forest.baseline, data.loss.baseline(plan.folds[0].training), 1e-9, 0)


def _check_held_out_rows(earlier: TrainingRecord, data: TrainingData, plan: ValidationPlan, seed: int) -> None:
    """Raise ValueError if `plan` has a refit, and warn if it holds out other rows than the `earlier` fit did."""
    if plan.is_refitted:
        raise ValueError(
            "warm_start and init_model go on from trees that have seen the rows which cv or time would hold out: "
            "pass an eval_set to stop on, or fit afresh"
        )
    method = earlier.validation.method if earlier.validation else "nothing"
    is_same = method is None or (method, earlier.seed) == (plan.method, seed)  # What is unknown gets no warning.
    if not plan.is_whole and not (is_same and earlier.n_rows == data.target.rows.n_global_rows):
        warn(
            ValidationWarning(
                "the model to go on from did not hold out the same rows as early_stopping_rounds now does. If it was "
                "trained on any of them, the validation score is too good: pass an eval_set of new rows"
            )
        )
