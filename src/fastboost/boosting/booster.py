"""One boosted sequence of trees."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost._params import Options
from fastboost._random import Purpose, key_for
from fastboost.boosting.problem import Problem
from fastboost.boosting.sampling import Sampler
from fastboost.data.binned import Binned, Ranked
from fastboost.data.targets import Target
from fastboost.model.forest import Forest, Tree
from fastboost.model.predictor import run_walker, walker_of
from fastboost.tree.builder import TreeBuilder
from fastboost.tree.fixed_point import Slopes


class Booster:
    """The trees so far, and every row's raw scores under them. `options` are plain."""

    def __init__(self, problem: Problem, data: Binned | Ranked, target: Target, options: Options) -> None:
        loss = problem.loss
        self.target, self.loss, self.journal, self.seed = target, loss, problem.journal, options.random_state
        self.builder = TreeBuilder(data, target.rows, loss, problem.constraints, options)
        self.sampler = Sampler(options.sampling, options.subsample, target.rows.count)
        self.baseline = loss.baseline(target)
        self.trees: list[Tree] = []
        self.scores = target.start_scores(self.baseline)
        self.gradients = np.empty_like(self.scores)
        is_curved = options.update == "newton" and not loss.constant_hessian
        self.hessians = np.empty_like(self.scores) if is_curved else None

    @property
    def n_rounds(self) -> int:
        """How many are finished."""
        return len(self.trees) // len(self.baseline)

    def resume(self, forest: Forest, scores: np.ndarray) -> None:
        """Go on from earlier trees, which give the rows those scores."""
        self.baseline, self.trees, self.scores = forest.baseline, list(forest), scores

    def step(self) -> list[Tree]:
        """One round: a tree for each output."""
        self.loss.fill(self.target, self.scores, self.gradients, self.hessians)
        grown = [self._recall() or self._grow(output) for output in range(len(self.scores))]
        self.trees += grown
        return grown

    def forest(self, n_rounds: int) -> Forest:
        """The first rounds."""
        return Forest.of(self.baseline, self.trees[: n_rounds * len(self.baseline)])

    def _recall(self) -> Tree | None:
        tree = None if self.journal is None else self.journal.recall()
        if tree:
            run_walker(walker_of(tree), self.builder.data.matrix, self.scores, None, self.target.rows.n_threads)
        return tree

    def _grow(self, output: int) -> Tree:
        scores, key = self.scores[output], key_for(self.seed, Purpose.TREES, self.n_rounds, output)
        slopes = Slopes(
            self.gradients[output], None if self.hessians is None else self.hessians[output], self.target.rows
        )
        slopes = self.sampler.draw(slopes, key_for(key, Purpose.ROW_SAMPLE, 1 << 32))
        seen = self.target if slopes.rows is self.target.rows else replace(self.target, rows=slopes.rows)
        tree = self.builder.build(slopes, output, key, partial(self.loss.refit, seen, scores, output))
        kernels.add_leaf_values(tree.nodes, self.builder.leaf_of_row, scores, slopes.rows.n_threads)
        if self.journal is not None:
            self.journal.record(tree)
        return tree
