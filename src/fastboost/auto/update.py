"""Updating a model in the automatic mode: its scores become the offset of the new rows, and a new fit adds to them."""

from dataclasses import replace

import numpy as np

from fastboost.boosting.blend import Blend
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.resume import check_same_task
from fastboost.boosting.training_data import EvalSet, TrainingData
from fastboost.data.encoded import EncodedRows
from fastboost.data.matrix import chunks, is_sparse
from fastboost.data.target import Target
from fastboost.features.base import with_derived
from fastboost.model.model_data import ModelData
from fastboost.model.table_scorer import TableScorer

SHARES = (0.25, 0.5, 0.75, 1.0)  # of what the new members add, that may be kept
MIN_ORDERED_ROWS, MAX_ORDERED_ROWS = 200, 20_000  # that are examined for runs of errors
MIN_RUN_CORRELATION = 0.3
MIN_GAIN = 0.001  # of the earlier model's validation loss. So many racers may gain less than this by chance.


def starting_from(earlier: ModelData, data: TrainingData) -> TrainingData:
    """Return `data` with the scores of `earlier` added to every offset. Raise ValueError if it cannot be updated."""
    check_same_task(earlier, data)
    schema = earlier.schema
    if foreign := [
        index for index, column in schema.special.items() if column.kind == "code" or column.reading == "hashed"
    ]:
        raise ValueError(
            f"the imported model does not know the categories of column {schema.name(foreign[0])!r} by name: fit afresh"
        )
    if is_sparse(data.matrix) and np.isnan(schema.absent):
        raise ValueError("the imported model takes a sparse matrix's zeros for missing: update it with a dense X")
    scorer = TableScorer(earlier)
    eval_sets = [EvalSet(each.encoded, _offset_by(scorer, each.encoded, each.target)) for each in data.eval_sets]
    data = replace(data, target=_offset_by(scorer, data.encoded, data.target), eval_sets=eval_sets, updated=earlier)
    return replace(data, time=1.0 * data.target.rows.layout.numbers) if _seems_in_time_order(data) else data


def _seems_in_time_order(data: TrainingData) -> bool:
    """Return whether the earlier model's errors come in runs, as in a log of rows that was given no `time`.

    Rows held out at random would then reward an update for learning each passing run.
    """
    target, layout = data.target, data.target.rows.layout
    if data.time is not None or data.groups or target.queries or layout.n_global_rows < MIN_ORDERED_ROWS:
        return False
    gradients = data.loss.gradients_at_baseline(target)[0]
    is_late = layout.numbers >= layout.n_global_rows - MAX_ORDERED_ROWS
    errors, y = (layout.join_where(is_late, each[0]) for each in (gradients, target.y))
    if np.all(y[1:] >= y[:-1]) or np.all(y[1:] <= y[:-1]):  # sorted by the target, which is no time
        return False
    sides = np.where(errors > np.sort(errors)[len(errors) // 2], 1, -1)
    return bool(np.mean(sides[1:] * sides[:-1]) > MIN_RUN_CORRELATION)


def _offset_by(scorer: TableScorer, encoded: EncodedRows, target: Target) -> Target:
    scores, n_threads = target.start_scores(scorer.data.forest.baseline), target.rows.n_threads
    for rows, chunk in chunks(encoded.matrix):
        own, part = np.ascontiguousarray(scores[:, rows]), encoded.for_chunk(chunk, np.arange(rows.start, rows.stop))
        scorer.add_scores(with_derived(part, scorer.data.derived, n_threads), own, n_threads)
        scores[:, rows] = own
    return replace(target, offset=scores)


def shrink_update(blend: Blend, sets: EvaluationSets) -> Blend:
    """Return the blend with its weights scaled down as far as lowers the validation loss: to 0, if it adds nothing."""
    before = sets.validation_target.offset
    assert before is not None
    losses = {share: sets.loss(before + share * (blend.scores - before)) for share in (0.0, *SHARES)}
    share = min(losses, key=losses.__getitem__)
    share = share if losses[0] - losses[share] > MIN_GAIN * abs(losses[0]) else 0.0
    scores = before + share * (blend.scores - before)
    members = [replace(member, weight=share * member.weight) for member in blend.members]
    return Blend(members, replace(blend.validation, score=sets.score(scores)), scores)
