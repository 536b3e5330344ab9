"""The raw scores of an `eval_set` under a growing sequence of trees."""

import numpy as np

from fastboost.boosting.booster import Booster
from fastboost.data.matrix import Matrix, by_rows
from fastboost.data.target import Target
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, run_walker, walker_of


class EvalSetScores:
    """Keeps the running scores of one item of `eval_set`, so that each new tree is run over its rows only once."""

    def __init__(self, features: Matrix, target: Target) -> None:
        self.features, self.target = by_rows(features), target
        self.n_trees, self.sums = 0, np.empty(0)

    def update(self, booster: Booster, n_rounds: int) -> np.ndarray:
        """Add the booster's new trees, and return the scores after each of its last `n_rounds` rounds.

        The result has shape (rounds, outputs, rows).
        """
        if self.n_trees == 0:
            self.sums = self.target.start_scores(booster.baseline)
        stack = np.empty((n_rounds, *self.sums.shape))
        for number in range(n_rounds):
            end = len(booster.trees) - (n_rounds - 1 - number) * booster.trees_per_round
            fresh, self.n_trees = booster.trees[self.n_trees : end], end
            walker = walker_of(fresh[0]) if len(fresh) == 1 else Predictor(Forest.of(booster.baseline, fresh)).walker
            run_walker(walker, self.features, self.sums, None, self.target.rows.n_threads)
            stack[number] = self.sums
        return stack
