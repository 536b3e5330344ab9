"""Gradient boosting itself: each round fits trees to the gradients of the loss at the scores so far."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastboost._core.params import BoosterParams
from fastboost._core.random import Purpose, key_for
from fastboost.boosting.sampling import Sampler
from fastboost.data.target import Target
from fastboost.losses.objective import Objective
from fastboost.model.forest import Tree
from fastboost.tree.builder import GradientPair, TreeBuilder


class Booster:
    """One sequence of trees on one set of training rows, and those rows' raw scores under them."""

    def __init__(self, loss: Objective, target: Target, builder: TreeBuilder, params: BoosterParams) -> None:
        self.loss, self.target, self.builder, self.params = loss, target, builder, params
        self.sampler = Sampler(params.sampling, params.subsample, target.rows.count)
        self.baseline = loss.baseline(target)
        self.trees: list[Tree] = []
        self.scores = target.start_scores(self.baseline)  # (outputs, rows)
        self.gradients = np.empty_like(self.scores)
        is_curved = params.update == "newton" and not loss.constant_hessian
        self.hessians = np.empty_like(self.scores) if is_curved else None

    @property
    def n_rounds(self) -> int:
        """Number of finished rounds."""
        return len(self.trees) // len(self.baseline)

    def grow_round(self) -> list[Tree]:
        """Grow, keep and return one tree for each output."""
        self.loss.fill(self.target, self.scores, self.gradients, self.hessians)
        grown = [self._grow_tree(output) for output in range(len(self.scores))]
        self.trees += grown
        return grown

    def add_round(self, trees: list[Tree]) -> None:
        """Take the trees of the next round, which were grown earlier."""
        for tree in trees:
            self.builder.add_scores(tree, self.scores)
        self.trees += trees

    def _grow_tree(self, output: int) -> Tree:
        scores, key = self.scores[output], key_for(self.params.random_state, Purpose.TREES, self.n_rounds, output)
        hessians = None if self.hessians is None else self.hessians[output]
        pair = GradientPair(self.gradients[output], hessians, self.target.rows)
        pair = self.sampler.draw(pair, key_for(key, Purpose.ROW_SAMPLE, 1 << 32))
        sample = self.target if pair.rows is self.target.rows else replace(self.target, rows=pair.rows)
        return self.builder.build(pair, output, key, partial(self.loss.leaf_steps, sample, scores, output), scores)
