"""The race: each shape is boosted on every fold at once, and judged on the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._params import Options
from fastboost._random import Purpose, key_for
from fastboost.auto import recipe
from fastboost.auto.features import Derivation
from fastboost.boosting.booster import Booster
from fastboost.boosting.evaluation import Evaluation, OtherRows, Watched
from fastboost.boosting.holdout import can_stand_for, hold_out, positions
from fastboost.data.binned import Binned, Ranked
from fastboost.data.derived import extend
from fastboost.data.targets import Target


@dataclass(frozen=True, eq=False)
class Folds:
    """The targets to train on, each with some rows held out. With an `eval_set` there is one, and it holds none."""

    training: list[Target]
    held: np.ndarray  # positions of the rows that some fold holds out
    fold_of_held: np.ndarray

    @classmethod
    def of(cls, target: Target, count: int, share: float, seed: int) -> "Folds":
        """Up to `count` folds, which each hold out another `share` of the rows. Too few rows give none."""
        fold_of_row, rows = np.floor(positions(target, seed) / share), target.rows
        trainings = {fold: hold_out(target, fold_of_row == fold)[0] for fold in range(count)}
        kept = [
            fold
            for fold, each in trainings.items()
            if rows.count_where(fold_of_row == fold) and can_stand_for(each, target)
        ]
        held = np.flatnonzero(np.isin(fold_of_row, kept))
        return cls([trainings[fold] for fold in kept], held, np.searchsorted(kept, fold_of_row[held]))

    @classmethod
    def whole(cls, target: Target) -> "Folds":
        """One that holds nothing out."""
        return cls([target], np.empty(0, np.intp), np.empty(0, np.intp))


class _HeldRows:
    # Every held-out row, scored by the booster that did not see it.

    def __init__(self, target: Target, folds: Folds, boosters: list[Booster]) -> None:
        self.target, self.boosters = target.take(folds.held), boosters
        self.places = [np.flatnonzero(folds.fold_of_held == fold) for fold in range(len(boosters))]
        self.rows = [folds.held[places] for places in self.places]

    def scores(self, booster: Booster) -> np.ndarray:
        pooled = np.empty((len(booster.scores), self.target.rows.count))
        for each, places, rows in zip(self.boosters, self.places, self.rows, strict=True):
            pooled[:, places] = each.scores.take(rows, axis=1)
        return pooled


class Entry:
    """One shape in the race."""

    def __init__(
        self,
        shape: recipe.Shape,
        options: Options,
        folds: Folds,
        data: Sequence[Binned | Ranked],
        derivation: Derivation,
    ) -> None:
        problem = derivation.problem
        self.shape, self.options = shape, options
        self.boosters = [
            derivation.booster(features, target, shape, reseeded(options, fold))
            for fold, (target, features) in enumerate(zip(folds.training, data, strict=True))
        ]
        sets: dict[str, Watched] = {
            f"eval_{index}": OtherRows(extend(matrix, derivation.derived), target)
            for index, (matrix, target) in enumerate(problem.eval_sets)
        }
        sets = sets or {"validation": _HeldRows(problem.target, folds, self.boosters)}
        self.evaluation = Evaluation(sets, problem.metrics, options.early_stopping_rounds)
        self.judge = list(sets.values())[-1]
        self.best_scores = np.empty(0)  # of the judge's rows, at the best round

    @property
    def n_rounds(self) -> int:
        """How many it has run."""
        return self.boosters[0].n_rounds

    @property
    def badness(self) -> float:
        """Its best value of the metric, turned so that less is better."""
        return self.evaluation.metrics[0].badness(self.evaluation.best_value)

    @property
    def is_finished(self) -> bool:
        """Whether it has stopped improving, or run all the rounds that it may."""
        return self.evaluation.is_spent(self.n_rounds) or self.n_rounds >= self.options.n_estimators

    def step(self) -> None:
        """One round on every fold."""
        for booster in self.boosters:
            booster.step()
        scores = self.evaluation.update(self.boosters[0])
        if self.evaluation.best_round == self.n_rounds:
            self.best_scores = scores.copy()


def reseeded(options: Options, step: int) -> Options:
    """The same options, with another stream of random draws."""
    return replace(options, random_state=key_for(options.random_state, Purpose.RECIPE, step))


def race(entries: list[Entry], after_round: Callable[[Entry], bool]) -> list[Entry]:
    """Take turns until all have finished or dropped out, or `after_round` says to stop. Returns those that have run."""
    running = list(entries)
    while running:
        for entry in list(running):
            before = entry.badness
            for _ in range(max(recipe.MIN_STINT, entry.n_rounds // 4)):
                entry.step()
                if after_round(entry):
                    return [entry for entry in entries if entry.n_rounds]
                if entry.is_finished:
                    break
            # It drops out if, at its present pace, it would stay well behind the leader.
            leader = min(other.badness for other in entries if other.n_rounds)
            hope = entry.badness - recipe.STINTS_OF_HOPE * (before - entry.badness)
            if entry.is_finished or hope > leader + recipe.HOPELESS_GAP * abs(leader):
                running.remove(entry)
    return entries
