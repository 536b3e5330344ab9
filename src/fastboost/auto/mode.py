"""The automatic mode from top to bottom: one fit for the usual rows, and a branch for each kind that it would fail.

A row is a *stranger* if training had nothing of its time, its group or its series. No one validation serves both
strangers and other rows, so each kind gets a fit of its own, and a gate chooses by the row.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from fastboost._core.options import Options
from fastboost._core.warn import handling_warnings, warn
from fastboost.auto.borrowing import BorrowingFit
from fastboost.auto.fit import AutomaticFit
from fastboost.auto.folds import automatic_plan, is_open
from fastboost.auto.screening.drift import with_drift, without_stray_times
from fastboost.auto.screening.relatives import RelativesScreen
from fastboost.auto.trend.policy import obstacle_to_trend
from fastboost.auto.trend.series import Series, find_time_column, with_time_in
from fastboost.auto.update import options_for_update, starting_from
from fastboost.boosting.training_data import TrainingData
from fastboost.data.groups import Groups
from fastboost.data.matrix import is_sparse
from fastboost.features.novelty import Novelty
from fastboost.fit.clock import Clock
from fastboost.fit.inputs import FitRequest, has_training_rows, read_training_data
from fastboost.fit.steps import Trained
from fastboost.losses import Ordinal
from fastboost.losses.survival import SurvivalLoss
from fastboost.model.extension import gated
from fastboost.model.record import BranchRecord
from fastboost.warnings import ValidationWarning

FALLBACK_ROUNDS = 100  # Where no rows can be held out, a plain fit of so many rounds stands in.
MIN_ID_LEVELS = 4  # A new value is not expected in a series' id that has fewer.
# A time budget is divided in these proportions.
OWN_SHARE, BUDGET_SHARES = 1.0, {"later times": 0.7, "new groups": 0.4, "new series": 0.15}
MIN_MISSED = 0.25  # The held-out rows' common error must be this share of their squared error, for a missed trend.


class Strangers(NamedTuple):
    """A kind of row that needs a fit of its own: the `test` that they pass, as for `gated`, and what to fit."""

    kind: Literal["new groups", "later times", "new series"]
    test: Novelty | tuple[int, float]
    data: TrainingData


def train_automatic(request: FitRequest) -> Trained:
    """Read the data and train on it, or update `request.earlier` with it."""
    if request.earlier:
        request = replace(request, options=options_for_update(request.options, request.earlier, request.task))
    data, options = read_training_data(request), request.options
    if data.eval_sets and has_training_rows(data.eval_sets[-1], data):
        data = replace(data, eval_sets=[])  # Its score would only ever improve, so rows are held out instead.
    if data.earlier:
        data = starting_from(data.earlier, data, options)
    if (min_leaf := data.loss.min_leaf_rows(data.target)) > 1:
        options = options.filled(min_samples_leaf=min_leaf)
    if trained := _train(data, options, request.clock_for(data)):
        return trained
    if data.is_update:
        raise ValueError("an update is judged on held-out new rows, and these are too few: pass more, or an eval_set")
    if options.is_set("validation_fraction") or options.is_set("early_stopping_rounds"):
        raise ValueError(
            f"validation_fraction and early_stopping_rounds need rows to hold out and rows to train on, and these "
            f"{data.target.rows.n_global_rows:,} do not give both: change or remove them, or pass an eval_set"
        )
    options = options.filled(n_estimators=FALLBACK_ROUNDS, min_child_weight=0)
    return BorrowingFit(replace(request, options=options), data).train()


def _train(data: TrainingData, options: Options, clock: Clock, kind: str = "") -> Trained | None:
    """Train a model with its branches, or itself a branch for that `kind` of row. Return None if there are no folds."""
    is_screened = kind == "new series" or isinstance(options.cv, list)
    kept = replace(data, time_column=find_time_column(data))
    kept = kept if is_screened else with_drift(kept, options.random_state)
    plan = automatic_plan(kept, options, clock)
    if not plan.folds or (kind == "later times" and not plan.is_forecast):
        return None
    fit, budget = AutomaticFit(kept, options, plan, clock), clock.budget
    if data.is_update or kind == "new series" or data.constraints.has_groups or is_sparse(data.matrix):
        found = []
    else:
        found = list(_find_relatives(fit) if is_open(data, options) else _find_newcomers(kept, fit.series))
    # Cutpoints, a hazard curve and a threshold are fitted to the scores, and branches would have to share them.
    has_fitted_link = isinstance(data.loss, Ordinal | SurvivalLoss) or data.tuning.is_asked
    if found and found[0].kind == "new groups" and has_fitted_link:
        return _train(found[0].data, options, clock)
    shares = [BUDGET_SHARES[each.kind] for each in found]
    clock.budget = budget and budget * OWN_SHARE / (OWN_SHARE + sum(shares))
    trained = fit.train()
    clock.budget, record = budget, trained.model.record
    if kept.target is not data.target:
        is_unusual = data.target.rows.has_weight & ~kept.target.rows.has_weight
        record = replace(record, n_unusual_rows=data.target.rows.count_where(is_unusual))
    trained = replace(trained, model=replace(trained.model, record=record), data=data)
    if plan.is_forecast and fit.kinds.time is None and not data.is_update:
        _warn_of_missed_trend(trained)

    has_trend = any(each.learner == "trend" for each in record.members)
    for number, strangers in enumerate(found):
        if clock.is_stopped or (strangers.kind == "new series" and not has_trend):
            break
        own = clock.part(number, shares[number] / sum(shares[number:]))
        given = replace(options, callbacks=None, effort="fast" if strangers.kind == "new series" else options.effort)
        with handling_warnings(lambda warning: None):  # The first fit has given those that are about the table.
            branch = _train(strangers.data, given, own, strangers.kind)
        trained = _with_branch(trained, branch, strangers) if branch else trained
    return trained


def _with_branch(trained: Trained, branch: Trained, strangers: Strangers) -> Trained:
    (kind, test, data), record = strangers, branch.model.record
    model = gated(trained.model, branch.model, test)
    # The folds of a fit for new series have held out later rows of known ones.
    validated = [branch.validated] if branch.validated and kind != "new series" else []
    columns = list(map(data.schema.name, test[:1] if isinstance(test, tuple) else test.columns))
    entry = BranchRecord(kind, columns, record.members, record.validation if validated else None)
    whole = replace(
        model.record,
        branches=[*model.record.branches, entry, *record.branches],
        n_unusual_rows=model.record.n_unusual_rows or record.n_unusual_rows,
    )
    model = replace(model, record=whole, horizon=model.horizon or branch.model.horizon)
    return replace(trained, model=model, of_branches=[*trained.of_branches, *validated])


def _find_relatives(fit: AutomaticFit) -> Iterator[Strangers]:
    """Yield the new groups and then the later times, if a fit that holds out random rows would fail them."""
    data, rows = fit.data, fit.data.target.rows
    screen = RelativesScreen(data, fit.codes, fit.options.random_state)
    if groups := screen.find_groups():
        novelty, keys = groups
        keys = np.where(keys < 0, -1 - rows.layout.numbers, keys)
        grouped = replace(data, groups=Groups.of_keys(keys, rows.layout))
        is_id = len(novelty.columns) == 1 and len(data.usable) > 1 and novelty.columns[0] in screen.ids
        # A new id tells nothing, but that it is there may, and so may the words of a new text.
        is_id = is_id and data.schema[novelty.columns[0]].reading != "text"
        is_idle = is_id and not rows.count_where(np.isnan(data.column(novelty.columns[0])) & rows.has_weight)
        yield Strangers("new groups", novelty, grouped.ignoring(novelty.columns) if is_idle else grouped)
    column = screen.find_time(groups[1] if groups else None)
    if column is not None and (timed := with_time_in(data, column)):
        times = np.where(without_stray_times(timed).target.rows.has_weight, data.column(column), -np.inf)
        last = rows.comm.max(times.max(initial=-np.inf))
        step = last - rows.comm.max(times[times < last].max(initial=-np.inf))
        yield Strangers("later times", (column, float(last + step / 2)), timed)


def _find_newcomers(data: TrainingData, series: Series | None) -> Iterator[Strangers]:
    """Yield the new series, by the id that is new. A trend has no line for them, and its trees know only residuals."""
    if series:
        n_levels, attributes = series.n_levels, [index for index in series.columns if index not in series.ids]
        ids = [index for index in series.ids if n_levels[index] >= MIN_ID_LEVELS][:2]
        for place, index in enumerate(ids):
            names = [other for other in attributes if 2 * n_levels[other] > n_levels[index]]
            novelty, _ = Novelty.of(data.matrix, tuple(ids[place:]), data.schema, data.target.rows, data.identities)
            yield Strangers("new series", novelty, data.ignoring([index, *names]))


def _warn_of_missed_trend(trained: Trained) -> None:
    """Warn if the latest rows all err to one side, which a trend would mend if the time were a column."""
    data, validated = trained.data, trained.validated
    if validated and not obstacle_to_trend(data, 0) and (rows := validated.target.rows).n_global_rows >= 40:
        errors = validated.target.y[0] - data.link.transform(validated.scores).mean(axis=0)
        is_mean = len(validated.scores) == 1 and not data.loss.has_line_search
        if is_mean and rows.mean(errors) ** 2 > MIN_MISSED * rows.mean(errors**2):
            warn(
                ValidationWarning(
                    "the target has a trend that cannot be followed, since time= is no column of X and so new rows "
                    "bring no time: add it as a column"
                )
            )
