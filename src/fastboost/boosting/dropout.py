"""Dropout (DART): each round is grown as if some earlier ones were not there, and then shares their weight."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost._core.random import Purpose, key_for, uniforms
from fastboost.model.forest import Tree


class Drop(NamedTuple):
    """The rounds that one round has `dropped`, the factor of their weights that they `kept`, and its own `weight`."""

    dropped: np.ndarray
    kept: float = 1.0
    weight: float = 1.0


NO_DROP = Drop(np.empty(0, np.intp))


class TreeHistory:
    """The model after each round, given a booster's growing list of `trees`. Only with dropout do they have weights."""

    def __init__(self, trees: list[Tree], trees_per_round: int, params: BoosterParams) -> None:
        self.trees, self.size, self.params = trees, trees_per_round, params
        self.has_dropout = params.dropout > 0 or params.dart.at_least_one
        self.weights = np.empty(0)  # Each round has this weight now.
        self._drops: list[tuple[Drop, np.ndarray]] = []  # Each comes with the weight that the dropped rounds lost.

    def draw(self) -> Drop:
        """Return the next round's drop, which depends only on the seed and the drops before it."""
        params, rule, number = self.params, self.params.dart, len(self._drops)
        if not number:
            return NO_DROP
        draws = uniforms(key_for(params.random_state, Purpose.DROPOUT, number), (number + 2,))
        shares = self.weights * number / math.fsum(self.weights) if rule.is_by_weight else 1
        dropped = np.flatnonzero(draws[:number] < min(params.dropout, rule.max_drop / number) * shares)
        dropped = np.array([int(draws[-2] * number)]) if rule.at_least_one and not len(dropped) else dropped
        if draws[-1] < rule.skip_chance or not len(dropped):
            return NO_DROP
        count = 1 if rule.sharing == "forest" else len(dropped)
        total = count + (1 if rule.sharing == "equal" else float(params.learning_rates(range(number, number + 1))[0]))
        return Drop(dropped, count / total, 1 / total)

    def note(self, drop: Drop) -> None:
        """Count a finished round of a fit with dropout."""
        self._drops.append((drop, self.weights[drop.dropped] * (1 - drop.kept)))
        self.weights = np.append(self.weights, drop.weight)
        self.weights[drop.dropped] -= self._drops[-1][1]

    def trees_after(self, n_rounds: int) -> list[Tree]:
        """Return the trees of the model as it was after so many rounds."""
        return self.added_by(0, n_rounds)

    def added_by(self, first: int, end: int) -> list[Tree]:
        """Return trees whose sum is what the rounds from `first` to before `end` added to the scores."""
        if not self.has_dropout:
            return self.trees[first * self.size : end * self.size]
        changes, is_changed = np.zeros(end), np.arange(end) >= first
        for number, (drop, losses) in enumerate(self._drops[first:end], first):
            changes[drop.dropped] -= losses
            changes[number], is_changed[drop.dropped] = drop.weight, True
        return self.weighted(np.flatnonzero(is_changed), changes)

    def weighted(self, rounds: Iterable[int], weights: np.ndarray) -> list[Tree]:
        """Return the trees of some `rounds`, each scaled by its round's entry in `weights`."""
        trees = []
        for number in rounds:
            for tree in self.trees[number * self.size : (number + 1) * self.size]:
                nodes = tree.nodes.copy()
                nodes["value"] *= weights[number]
                trees.append(tree._replace(nodes=nodes, vectors=weights[number] * tree.vectors))
        return trees
