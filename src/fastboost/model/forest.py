"""`Tree` and `Forest`: trees as flat arrays, with thresholds in the features' own units instead of bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._kernels.predict import packing
from fastboost._kernels.runtime.nodes import NODE

ALL_OUTPUTS = -1  # A tree with vector leaves has this `output`, and adds to every raw score.
NO_VECTORS = np.empty((0, 0))


class Tree(NamedTuple):
    """One decision tree, with its `nodes` level by level, that adds to the raw score numbered `output`.

    `categories` has the sorted codes that go left at each categorical split in turn. If `output` is `ALL_OUTPUTS`, the
    leaf values are in `vectors`, (leaves, outputs), and the nodes' own values are 0.
    """

    nodes: np.ndarray  # Their dtype is NODE, of `_kernels/runtime/nodes.pxd`.
    categories: np.ndarray  # int32
    output: int
    vectors: np.ndarray = NO_VECTORS


@dataclass(frozen=True, eq=False)
class Forest:
    """An immutable ensemble of trees, with the arrays of all trees concatenated.

    A row's raw score for an output is the baseline plus its leaf value in each tree of that output, added in order.
    `sizes` is each tree's number of nodes. `nodes`, `outputs`, `categories` and `vectors` join the fields of `Tree`.
    """

    baseline: np.ndarray  # (outputs,) of float64
    nodes: np.ndarray  # A node's `left` counts from its own tree's root.
    sizes: np.ndarray  # (trees,) of int32
    outputs: np.ndarray  # (trees,) of int32
    categories: np.ndarray  # int32
    vectors: np.ndarray  # (vector leaves, outputs) of float64

    def __post_init__(self) -> None:
        if len(self.nodes) > limits.MAX_NODES:
            raise ValueError(f"the model has {len(self.nodes):,} nodes, and the limit is {limits.MAX_NODES:,}")
        for array in vars(self).values():
            array.flags.writeable = False

    @classmethod
    def of(cls, baseline: np.ndarray, trees: Sequence[Tree]) -> "Forest":
        """Join `trees` into one forest that starts from `baseline`."""
        sizes = np.array([len(tree.nodes) for tree in trees], np.int32)
        nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), NODE)  # It beats concatenating.
        categories = np.concatenate([np.empty(0, np.int32), *(tree.categories for tree in trees)], dtype=np.int32)
        vectors = np.concatenate([np.empty((0, len(baseline))), *(tree.vectors for tree in trees if len(tree.vectors))])
        outputs = np.array([tree.output for tree in trees], np.int32)
        return cls(np.array(baseline, np.float64), nodes, sizes, outputs, categories, vectors)

    @classmethod
    def concatenate(cls, forests: Sequence["Forest"]) -> "Forest":
        """Return one forest whose raw scores are the sum of the raw scores of `forests`."""
        if len(forests) == 1:
            return forests[0]
        nodes = np.concatenate([forest.nodes.view(np.uint8) for forest in forests]).view(NODE)
        sizes, outputs, categories, vectors = (
            np.concatenate([getattr(forest, name) for forest in forests])
            for name in ("sizes", "outputs", "categories", "vectors")
        )
        return cls(np.sum([forest.baseline for forest in forests], axis=0), nodes, sizes, outputs, categories, vectors)

    def scaled(self, factor: float) -> "Forest":
        """Return a copy whose baseline, node values and gains are multiplied by `factor`."""
        nodes = self.nodes.copy()
        nodes["value"] *= factor
        nodes["gain"] *= factor
        return replace(self, baseline=factor * self.baseline, nodes=nodes, vectors=factor * self.vectors)

    def rounded(self) -> "Forest":
        """Return a copy whose leaf values, covers and gains are rounded to float32's precision, for a smaller file.

        Each split's cover and value are recomputed from its leaves, so that the file need not store them.
        """
        nodes = self.nodes.copy()
        for name in ("value", "cover", "gain"):
            nodes[name] = _rounded(nodes[name])
        return replace(self, nodes=nodes, vectors=_rounded(self.vectors)).summed_up()

    def summed_up(self) -> "Forest":
        """Return a copy in which each split has the total cover and the mean value of its leaves."""
        packing.sum_up(nodes := self.nodes.copy(), self.starts)
        return replace(self, nodes=nodes)

    def with_scalar_leaves(self) -> "Forest":
        """Return an equivalent forest in which each tree with vector leaves is replaced by one tree per output."""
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

    def parts(self, n_nodes: int) -> Iterator["Forest"]:
        """Yield consecutive runs of whole trees, of about `n_nodes` nodes each, as forests that view these arrays."""
        firsts = np.flatnonzero(np.diff(self.starts[:-1] // n_nodes, prepend=-1)).tolist()
        n_listed = 0
        for first, end in pairwise([*firsts, len(self)]):
            nodes = self.nodes[self.starts[first] : self.starts[end]]
            categories = self.categories[n_listed : n_listed + nodes["set_size"].clip(0).sum()]
            vectors = self.vectors[self.vector_starts[first] : self.vector_starts[end]]
            n_listed += len(categories)
            yield Forest(self.baseline, nodes, self.sizes[first:end], self.outputs[first:end], categories, vectors)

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
        """The row in `vectors`, the values of vector leaves, at which each tree starts, then the end: (trees + 1,)."""
        return np.append(0, np.cumsum((self.sizes.astype(np.int64) + 1) // 2 * (self.outputs == ALL_OUTPUTS)))

    @cached_property
    def starts(self) -> np.ndarray:
        """The index in `nodes` of each tree's root, followed by the total: (trees + 1,)."""
        return np.append(0, np.cumsum(self.sizes, dtype=np.int64))

    @cached_property
    def category_starts(self) -> np.ndarray:
        """The index in `categories` of each node's first code, followed by the total: (nodes + 1,)."""
        return np.append(0, np.cumsum(self.nodes["set_size"].clip(0), dtype=np.int64))

    @cached_property
    def tree_of_node(self) -> np.ndarray:
        """The index of the tree that each node belongs to."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def left_children(self) -> np.ndarray:
        """The index in `nodes` of each node's left child, which the right child follows. Meaningless for a leaf."""
        return self.nodes["left"] + self.starts[self.tree_of_node]

    def levels(self) -> Iterator[np.ndarray]:
        """Yield, for each depth from 0, the indices in `nodes` of all trees' splits at that depth."""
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
        """Return (low, high), each (nodes,): the leaves under a node are numbered from low to high - 1.

        Each tree's leaves are numbered from 0, left to right.
        """
        levels, left = list(self.levels()), self.left_children
        low, count = np.zeros(len(left), np.int64), np.ones(len(left), np.int64)
        for splits in reversed(levels):
            count[splits] = count[left[splits]] + count[left[splits] + 1]
        for splits in levels:
            low[left[splits]], low[left[splits] + 1] = low[splits], low[splits] + count[left[splits]]
        return low, low + count


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round float64 `values` to the 24 significant bits of a float32, but keep float64's range of exponents."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
