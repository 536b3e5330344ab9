"""Updating a model in the automatic mode: its scores become the offset of the new rows, and a new fit adds to them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from fastboost._core.options import Options, Task
from fastboost._core.rows import TINY
from fastboost._core.warn import warn
from fastboost.auto.blend import Blend
from fastboost.auto.folds import is_open
from fastboost.auto.trend.series import with_time_in
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import EncodedRows, chunks, is_sparse
from fastboost.data.target import Target
from fastboost.features.base import with_derived
from fastboost.fit.resume import check_same_task
from fastboost.links import EXP
from fastboost.losses.base import Loss
from fastboost.losses.names import losses_for
from fastboost.model.model_data import ModelData
from fastboost.model.table_scorer import TableScorer
from fastboost.warnings import ValidationWarning

SHARES = (0.25, 0.5, 0.75, 1.0)  # An update keeps one of these shares of what its members add, or none.
MIN_ORDERED_ROWS, MAX_ORDERED_ROWS = 200, 20_000  # The errors of so many rows are examined for runs.
MIN_RUN_CORRELATION = 0.3
MAX_SORTING_COLUMNS = 32
# From the first of these to the second, the evidence of a change lets an update keep from none to all that it learned.
CHANCE_EVIDENCE, CLEAR_EVIDENCE = 15, 40
ASSUMED_ROWS = 1000  # An imported model counts as fitted on so many rows.
# Rivals name such losses so.
_OTHER_THAN_A_MEAN = re.compile(r"(?i)quantile|expectile|absolute|l1|mae|mape|huber|fair|rank|pair")
MIN_GAIN = 0.001  # An update must lower the validation loss by this share, since its racers may gain less by chance.


def options_for_update(options: Options, earlier: ModelData, task: Task) -> Options:
    """Return `options` with the loss, class weights, constraints and ignored columns of `earlier`, unless set."""
    record, schema = earlier.record, earlier.schema
    options = options.filled(effort="fast")  # What is left to learn is little, and more racers gain nothing.
    if not record.source and (kind := losses_for(task).get(record.loss)):
        if record.loss_parameters is None and not options.is_set("loss"):
            raise ValueError(
                f"the model to update comes from an old release, which did not save the parameter of its {record.loss} "
                f"loss: pass loss=fastboost.losses.{kind.__name__}(...) as it was fitted"
            )
        parameters = record.loss_parameters or {}
        options = options.filled(loss=record.loss if record.loss == "quantile" else kind(**parameters))
    suits_default = record.source and (task == "ranking" or not _OTHER_THAN_A_MEAN.search(record.loss))
    if not options.is_set("loss") and not suits_default:
        raise ValueError(
            f"the model to update has the loss {record.loss!r}, which this estimator cannot take over: use the same "
            "kind of estimator, and set loss"
        )
    if record.quantiles is None and options.loss == "quantile" and not options.is_set("quantile"):
        raise ValueError(
            "the model to update comes from an old release, which did not save its quantile levels: pass "
            'loss="quantile" and quantile= as it was fitted'
        )
    if record.quantiles and options.loss == "quantile":
        options = options.filled(quantile=record.quantiles)
    places = {schema.name(index): index for index in range(schema.n_columns)}
    classes = [] if earlier.classes is None else earlier.classes.tolist()
    kept: dict[str, Any] = {
        "ignored_features": [places[name] for name in record.ignored],
        "class_weight": dict(zip(classes, record.class_weights, strict=False)),
        "monotone_constraints": {places[name]: sign for name, sign in record.monotone_constraints.items()},
        "interaction_constraints": [[places[name] for name in group] for group in record.interaction_constraints],
    }
    return replace(options, **{name: own for name, own in kept.items() if own and getattr(options, name) is None})


def starting_from(earlier: ModelData, data: TrainingData, options: Options) -> TrainingData:
    """Return `data` with the scores of `earlier` added to every offset. Raise ValueError if it cannot be updated."""
    check_same_task(earlier, data)
    for kind in sorted({kind for term in earlier.terms for kind in term.learners}):
        if options.is_set("learners") and not options.asks_for(kind):
            raise ValueError(f'learners lacks "{kind}", which the model to update has: list it, or fit afresh')
    schema = earlier.schema
    foreign = [index for index, each in schema.special.items() if each.kind == "code" or each.reading == "hashed"]
    if foreign:
        raise ValueError(
            f"the imported model does not know the categories of column {schema.name(foreign[0])!r} by name: fit afresh"
        )
    if is_sparse(data.matrix) and np.isnan(schema.absent):
        raise ValueError("the imported model takes a sparse matrix's zeros for missing: update it with a dense X")
    scorer = TableScorer(earlier)
    eval_sets = [replace(each, target=_offset_by(scorer, each.encoded, each.target)) for each in data.eval_sets]
    data = replace(data, target=_offset_by(scorer, data.encoded, data.target), eval_sets=eval_sets, is_update=True)
    if not is_open(data, options):
        return data
    if earlier.horizon and (timed := with_time_in(data, earlier.horizon.column)):
        return timed
    if not _seems_in_time_order(data):
        return data
    warn(
        ValidationWarning(
            "the old model's errors come in runs, so the new rows are taken to be in time order, and the update is "
            "judged on the last of them. To decide for yourself, pass time= or groups=, or set cv"
        )
    )
    # An id that equalled these times would get a trend.
    return replace(data, time=data.target.rows.layout.numbers + 0.5)


def _seems_in_time_order(data: TrainingData) -> bool:
    """Return whether the earlier model's errors come in runs, as in a log of rows that was given no `time`.

    Rows held out at random would then reward an update for learning each passing run.
    """
    target, layout = data.target, data.target.rows.layout
    if layout.n_global_rows < MIN_ORDERED_ROWS:
        return False
    gradients = data.loss.gradients_at_baseline(target, with_hessians=False)[0]
    late = target.rows.last(MAX_ORDERED_ROWS)
    errors, y = late.of(gradients[0]), late.of(target.y[0])
    if np.all(y[1:] >= y[:-1]) or np.all(y[1:] <= y[:-1]):  # The rows are sorted by the target, which is no time.
        return False
    if not _has_runs(errors):
        return False
    # A table that is sorted by a category, such as a shop, has runs too. They vanish within each category.
    columns = sorted(data.schema.n_categories().keys() & data.special)[:MAX_SORTING_COLUMNS]
    for codes in data.table_of(late, columns)[0].T if columns else ():
        run = np.cumsum(np.append(0, np.diff(np.nan_to_num(codes, nan=-1)) != 0))
        is_sorted = run[-1] + 1 == len(np.unique(codes)) < len(codes) / 2
        if is_sorted and not _has_runs(errors - (np.bincount(run, errors) / np.bincount(run))[run]):
            return False
    return True


def _has_runs(errors: np.ndarray) -> bool:
    """Return whether neighbouring `errors` tend to lie on the same side of their median."""
    sides = np.where(errors > np.sort(errors)[len(errors) // 2], 1, -1)
    by_chance = np.mean(sides) * np.mean(sides)  # A quantile's gradients tie, and leave the sides uneven.
    return bool(np.mean(sides[1:] * sides[:-1]) - by_chance > MIN_RUN_CORRELATION * (1 - by_chance))


def _offset_by(scorer: TableScorer, encoded: EncodedRows, target: Target) -> Target:
    scores, n_threads = target.start_scores(scorer.data.forest.baseline), target.rows.n_threads
    for rows, chunk in chunks(encoded.matrix):
        own, part = np.ascontiguousarray(scores[:, rows]), encoded.for_chunk(chunk, np.arange(rows.start, rows.stop))
        scorer.add_scores(with_derived(part, scorer.data.derived, n_threads), own, n_threads)
        scores[:, rows] = own
    return replace(target, offset=scores)


def shrink_update(blend: Blend, data: TrainingData, sets: EvaluationSets) -> tuple[Blend, float]:
    """Return the blend scaled down as far as lowers the validation loss, and the greatest share that it could keep.

    That is the new rows' share of all rows, as in a fit of them all, or more if they show that something has changed.
    """
    target, earlier = sets.validation_target, data.earlier
    assert target.offset is not None and earlier
    before, n_rows = target.offset, data.n_independent_rows

    def scores(share: float) -> np.ndarray:
        return before + share * (blend.scores - before)

    losses = {share: sets.loss(scores(share)) for share in (0.0, *SHARES)}
    best = min(losses, key=losses.__getitem__)
    n_earlier = earlier.profile.n_rows if earlier.profile else earlier.record.n_rows or ASSUMED_ROWS
    evidence = _evidence_of_change(data.loss, sets, before, scores(best))
    by_change = (evidence - CHANCE_EVIDENCE) / (CLEAR_EVIDENCE - CHANCE_EVIDENCE)
    trust = min(max(n_rows / (n_rows + n_earlier), by_change), 1.0)
    share = min(best, trust) if losses[0] - losses[best] > MIN_GAIN * abs(losses[0]) else 0.0
    members = [replace(member, weight=share * member.weight) for member in blend.members]
    validation, shift = replace(blend.validation, score=sets.score(scores(share))), blend.shift
    return Blend(members, validation, scores(share), None if shift is None else share * shift), trust


def _evidence_of_change(loss: Loss, sets: EvaluationSets, before: np.ndarray, after: np.ndarray) -> float:
    """Return the likelihood-ratio statistic of two raw scores of the held-out rows.

    A classifier's loss is a likelihood, and other errors are taken to be normal. Rows that all have one target, as on
    a quiet day, are no evidence, since any loss can fall to nothing on them.
    """
    target = sets.validation_target
    if target.n_classes and loss.task:
        gain = loss.mean(target, before) - loss.mean(target, after)
    else:
        old, new = sets.loss(before), sets.loss(after)
        gain = float(EXP.inverse(np.array([abs(old - new) / max(min(abs(old), abs(new)), TINY) + 1]))[0])
    low, high = target.rows.comm.range(target.y)
    return 2 * target.rows.n_global_rows * gain if low < high else 0.0
