"""Trees as flat arrays, with thresholds in the data's own units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboost._core import limits
from fastboost._kernels.predict import packing
from fastboost._kernels.runtime.nodes import NODE

ALL_OUTPUTS = -1  # the output of a tree with vector leaves
NO_VECTORS = np.empty((0, 0))


class Tree(NamedTuple):
    """One tree: its nodes level by level, and the sorted codes of each categorical split in turn."""

    nodes: np.ndarray
    categories: np.ndarray
    output: int
    vectors: np.ndarray = NO_VECTORS  # (leaves, outputs) if the output is ALL_OUTPUTS; its nodes' values are then 0


@dataclass(frozen=True, eq=False)
class Forest:
    """An output's raw score is its baseline plus one leaf of each of its trees, added in order."""

    baseline: np.ndarray  # float64, by output
    nodes: np.ndarray  # NODE
    sizes: np.ndarray  # int32, by tree
    outputs: np.ndarray  # int32, by tree
    categories: np.ndarray  # int32
    vectors: np.ndarray  # float64, (leaves of the trees that have vectors, outputs)

    def __post_init__(self) -> None:
        for array in vars(self).values():
            array.flags.writeable = False

    @classmethod
    def of(cls, baseline: np.ndarray, trees: Sequence[Tree]) -> "Forest":
        """Join trees into one forest with that baseline."""
        sizes = np.array([len(tree.nodes) for tree in trees], np.int32)
        _check_size(int(sizes.sum()))
        nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), NODE)  # far faster than concatenating
        categories = np.concatenate([np.empty(0, np.int32), *(tree.categories for tree in trees)], dtype=np.int32)
        vectors = np.concatenate([np.empty((0, len(baseline))), *(tree.vectors for tree in trees if len(tree.vectors))])
        outputs = np.array([tree.output for tree in trees], np.int32)
        return cls(np.array(baseline, np.float64), nodes, sizes, outputs, categories, vectors)

    @classmethod
    def concatenate(cls, forests: Sequence["Forest"]) -> "Forest":
        """Return the forest whose raw scores are the sum of theirs."""
        if len(forests) == 1:
            return forests[0]
        _check_size(sum(len(forest.nodes) for forest in forests))
        nodes = np.concatenate([forest.nodes.view(np.uint8) for forest in forests]).view(NODE)
        sizes, outputs, categories, vectors = (
            np.concatenate([getattr(forest, name) for forest in forests])
            for name in ("sizes", "outputs", "categories", "vectors")
        )
        return cls(np.sum([forest.baseline for forest in forests], axis=0), nodes, sizes, outputs, categories, vectors)

    def scaled(self, factor: float) -> "Forest":
        """Return the forest whose raw scores and gains are that many times this one's."""
        nodes = self.nodes.copy()
        nodes["value"] *= factor
        nodes["gain"] *= factor
        return replace(self, baseline=factor * self.baseline, nodes=nodes, vectors=factor * self.vectors)

    def rounded(self) -> "Forest":
        """Return the forest at the precision of float32, in which a split's cover and value follow from its leaves."""
        nodes = self.nodes.copy()
        for name in ("value", "cover", "gain"):
            nodes[name] = _rounded(nodes[name])
        packing.sum_up(nodes, self.starts)
        return replace(self, nodes=nodes, vectors=_rounded(self.vectors))

    def with_scalar_leaves(self) -> "Forest":
        """Return the same predictions from a forest in which a tree with vector leaves is one for each output."""
        if not len(self.vectors):
            return self
        trees = []
        for tree in self:
            if tree.output != ALL_OUTPUTS:
                trees.append(tree)
                continue
            copies = np.tile(tree.nodes, (len(self.baseline), 1))
            copies["value"][:, tree.nodes["feature"] < 0] = tree.vectors.T
            copies["gain"] /= len(copies)
            trees += [Tree(nodes, tree.categories, output) for output, nodes in enumerate(copies)]
        return Forest.of(self.baseline, trees)

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Tree]:
        starts, category_starts = self.starts.tolist(), self.category_starts[self.starts].tolist()
        vector_starts = self.vector_starts.tolist()
        for index, output in enumerate(self.outputs.tolist()):
            vectors = self.vectors[vector_starts[index] : vector_starts[index + 1]]
            categories = self.categories[category_starts[index] : category_starts[index + 1]]
            yield Tree(self.nodes[starts[index] : starts[index + 1]], categories, output, vectors)

    @cached_property
    def vector_starts(self) -> np.ndarray:
        """Where each tree's vectors begin, and then where the last one's end."""
        return np.append(0, np.cumsum((self.sizes.astype(np.int64) + 1) // 2 * (self.outputs == ALL_OUTPUTS)))

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each tree's nodes begin, and then where the last one's end."""
        return np.append(0, np.cumsum(self.sizes, dtype=np.int64))

    @cached_property
    def category_starts(self) -> np.ndarray:
        """Where each node's categories begin, and then where the last one's end."""
        return np.append(0, np.cumsum(self.nodes["set_size"].clip(0), dtype=np.int64))

    @cached_property
    def tree_of_node(self) -> np.ndarray:
        """Each node's tree."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def left_children(self) -> np.ndarray:
        """Each split's left child, counted from the forest's start."""
        return self.nodes["left"] + self.starts[self.tree_of_node]

    def levels(self) -> Iterator[np.ndarray]:
        """Yield the splits of all trees, one depth after another."""
        level = self.starts[:-1]
        while len(level := level[self.nodes["feature"][level] >= 0]):
            yield level
            level = (self.left_children[level, None] + [0, 1]).ravel()

    @cached_property
    def depths(self) -> np.ndarray:
        """Each node's distance from its root."""
        depths = np.zeros(len(self.nodes), np.int32)
        for depth, splits in enumerate(self.levels()):
            depths[self.left_children[splits]] = depths[self.left_children[splits] + 1] = depth + 1
        return depths

    def leaf_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where each node's leaves begin and end, if a tree's are numbered from left to right."""
        levels, left = list(self.levels()), self.left_children
        low, count = np.zeros(len(left), np.int64), np.ones(len(left), np.int64)
        for splits in reversed(levels):
            count[splits] = count[left[splits]] + count[left[splits] + 1]
        for splits in levels:
            low[left[splits]], low[left[splits] + 1] = low[splits], low[splits] + count[left[splits]]
        return low, low + count


def _check_size(n_nodes: int) -> None:
    if n_nodes > limits.MAX_NODES:
        raise ValueError(f"the model has {n_nodes:,} nodes, and the limit is {limits.MAX_NODES:,}")


def _rounded(values: np.ndarray) -> np.ndarray:
    # To the digits of a float32, but in any range.
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
