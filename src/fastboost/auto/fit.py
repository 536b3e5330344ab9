"""An automatic fit, from the problem to one forest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost._params import AUTO, Options
from fastboost.auto import recipe
from fastboost.auto.blend import blend, choose_weights
from fastboost.auto.features import Derivation, find_combinations
from fastboost.auto.race import Entry, Folds, race, reseeded
from fastboost.boosting.booster import Booster
from fastboost.boosting.callbacks import Monitor
from fastboost.boosting.holdout import positions
from fastboost.boosting.plain import fit_plain
from fastboost.boosting.problem import Problem
from fastboost.model.forest import Forest
from fastboost.model.model import Model
from fastboost.model.parts import Parts

RACE_PROGRESS = 0.65  # of the bar


@dataclass(frozen=True, eq=False)
class Member:
    """One sequence of the blend."""

    shape: recipe.Shape
    options: Options
    forest: Forest
    weight: float

    @property
    def n_rounds(self) -> int:
        """How many it keeps."""
        return len(self.forest) // len(self.forest.baseline)


def fit_automatically(problem: Problem, options: Options, monitor: Monitor) -> Parts:
    """Race the shapes, train the best on all rows, and blend them."""
    effort, rows = recipe.effort_of(options), problem.target.rows
    is_large = rows.everywhere > recipe.MAX_RACE_ROWS
    folds = _choose_folds(problem, options)
    if not folds.training:
        if options.is_set("validation_fraction") or options.is_set("early_stopping_rounds"):
            raise ValueError(
                f"validation_fraction and early_stopping_rounds need rows to hold out and rows to train on, and these "
                f"{rows.everywhere:,} do not give both: change or remove them, or pass an eval_set"
            )
        plain = options.filled(n_estimators=recipe.FALLBACK_ROUNDS, min_child_weight=0)
        return fit_plain(problem, replace(plain, effort=AUTO, early_stopping_rounds=None), monitor)

    run, shapes, n_picks = _Run(options, monitor), recipe.shapes_for(options, problem.target.n_classes), effort.picks
    sample = _take_sample(problem, options) if is_large else problem
    sample_folds = _choose_folds(sample, options) if is_large else folds
    combined = find_combinations(
        sample, (sample_folds.training or [sample.target])[0], effort.most_combinations, options.random_state
    )
    if is_large and len(shapes) > 1 and sample_folds.training:
        n_picks = recipe.LARGE_PICKS
        winners = run.race(Derivation(sample, combined), sample_folds, shapes, n_picks, budget=recipe.RACE_BUDGET / 2)
        shapes = tuple(member.shape for member in winners)

    derivation, is_refitted = Derivation(problem, combined), not (is_large or problem.eval_sets)
    members = run.race(derivation, folds, shapes, n_picks, budget=recipe.RACE_BUDGET if is_refitted else 1)
    if is_refitted:
        members = run.refit(derivation, members)
    monitor.show(1, 1, lambda: run.status)
    return run.parts(derivation, members)


def _choose_folds(problem: Problem, options: Options) -> Folds:
    target = problem.target
    if problem.eval_sets:
        return Folds.whole(target)
    n_rows = target.rows.everywhere
    share = options.filled(
        validation_fraction=min(recipe.HELD_SHARE, recipe.LARGE_HELD_ROWS / n_rows)
    ).validation_fraction
    wanted = recipe.effort_of(options).validation_cells / (share * n_rows * problem.loss.n_outputs(target))
    return Folds.of(target, int(np.clip(np.ceil(wanted), 1, min(1 / share + 1e-9, 10))), share, options.random_state)


def _take_sample(problem: Problem, options: Options) -> Problem:
    # From the far end of the order, so that it has none of the rows that the whole will hold out.
    places = positions(problem.target, options.random_state)
    return problem.take(np.flatnonzero(~(places < 1 - recipe.SAMPLE_ROWS / problem.target.rows.everywhere)))


def _scale_of(problem: Problem, options: Options) -> recipe.Scale:
    target, rows = problem.target, problem.target.rows
    row_weight = rows.total_weight / (rows.everywhere if rows.weights is None else rows.count_where(rows.weights > 0))
    hessian = unit = 1.0
    if options.update != "gradient" and not problem.loss.constant_hessian:
        hessians = problem.loss.slopes_at_baseline(target)[1]
        hessian, unit = rows.mean(hessians[0]), problem.loss.hessian_unit(target, hessians)
        hessian *= 0.02 if problem.loss.negligible else 1  # those of classes and ranks fade as the fit improves
    return recipe.Scale(rows.everywhere, target.n_classes, unit * row_weight, hessian * row_weight)


class _Run:
    # The stages of one fit, and what they tell the monitor and the record.

    def __init__(self, options: Options, monitor: Monitor) -> None:
        self.options, self.monitor = options, monitor
        self.n_rounds, self.status = 0, ""
        self.findings: dict[str, Any] = {}

    def race(
        self, derivation: Derivation, folds: Folds, shapes: Sequence[recipe.Shape], n_picks: int, budget: float
    ) -> list[Member]:
        """The shapes that earn a weight, each as it stood at its best round, the heaviest first."""
        scale, metric = _scale_of(derivation.problem, self.options), derivation.problem.metrics[0]
        settings = [
            reseeded(recipe.options_for(shape, self.options, scale), place) for place, shape in enumerate(shapes)
        ]
        data = [derivation.prepare(target, reseeded(settings[0], fold)) for fold, target in enumerate(folds.training)]
        entries = [Entry(*pair, folds, data, derivation) for pair in zip(shapes, settings, strict=True)]

        def after_round(entry: Entry) -> bool:
            best = min((each for each in entries if each.n_rounds), key=lambda each: each.badness)
            self.status = f"validation {metric.name}={best.evaluation.best_value:.5g}"
            done = RACE_PROGRESS * self.n_rounds / (self.n_rounds + 300 * len(entries))
            self._report(derivation, entry.shape, entry.options, entry.boosters[0], entry.evaluation.latest, done)
            return self.monitor.has_used(budget)

        entries = race(entries, after_round)
        weights, value = choose_weights(
            [entry.best_scores for entry in entries], entries[0].judge.target, metric, n_picks
        )
        chosen = [(entries[place], weights[place]) for place in np.argsort(-weights, kind="stable") if weights[place]]
        self.findings = {
            "history": chosen[0][0].evaluation.history,
            "validation": {"metric": metric.name, "score": value},
        }
        self.status = f"validation {metric.name}={value:.5g}"
        return [
            Member(entry.shape, entry.options, entry.boosters[0].forest(entry.evaluation.best_round), float(weight))
            for entry, weight in chosen
        ]

    def refit(self, derivation: Derivation, members: list[Member]) -> list[Member]:
        """The same shapes on all rows. One for which there is no time stays as it was."""
        problem, members, first = derivation.problem, list(members), self.n_rounds
        settings = [recipe.refit_options(each.options, each.n_rounds, self.options) for each in members]
        total, data = sum(options.n_estimators for options in settings), None
        for place, (member, options) in enumerate(zip(members, settings, strict=True)):
            if self.monitor.has_used(1):
                break
            if data is None or derivation.groups:  # each sees the statistics in an order of its own
                data = derivation.prepare(problem.target, options)
            booster = derivation.booster(data, problem.target, member.shape, options)
            while booster.n_rounds < options.n_estimators and not self.monitor.has_used(1):
                booster.step()
                done = RACE_PROGRESS + (1 - RACE_PROGRESS) * (self.n_rounds - first) / total
                self._report(derivation, member.shape, options, booster, dict, done)
            if booster.n_rounds * recipe.REFIT_ROUNDS >= options.n_estimators:
                members[place] = replace(member, options=options, forest=booster.forest(booster.n_rounds))
        return members

    def parts(self, derivation: Derivation, members: list[Member]) -> Parts:
        """The model that blends them."""
        sequences = [
            each.options.settings()
            | {"random_cuts": each.options.random_cuts, "rounds": each.n_rounds, "weight": each.weight}
            for each in members
        ]
        effort = self.options.filled(effort="balanced").effort
        record = {
            "effort": effort,
            "rounds": sum(each.n_rounds for each in members),
            "sequences": sequences,
            "history": {},
        }
        forest = blend([each.forest for each in members], [each.weight for each in members])
        return derivation.problem.parts(forest, record | self.findings, derivation.derived).pruned()

    def _report(
        self, derivation: Derivation, shape: recipe.Shape, options: Options, booster: Booster, metrics: Any, done: float
    ) -> None:
        def model(n_rounds: int = booster.n_rounds) -> Model:
            return Model(self.parts(derivation, [Member(shape, options, booster.forest(n_rounds), 1.0)]))

        self.n_rounds += 1
        self.monitor.report(self.n_rounds, metrics, model)
        self.monitor.show(done, 1, lambda: self.status)
