"""The trees that a fit has grown, so that it can be taken up again elsewhere."""

from collections.abc import Callable, Sequence

from fastboost.model.forest import Tree


class Journal:
    """A fit is deterministic, so one that starts afresh catches up by being handed the same trees in turn."""

    def __init__(self, trees: Sequence[Tree] = ()) -> None:
        self.trees, self.n_read = list(trees), 0
        self.on_record: Callable[[], None] | None = None

    def __len__(self) -> int:
        return len(self.trees)

    def recall(self) -> Tree | None:
        """The next tree, if it has been grown before."""
        self.n_read += 1
        return self.trees[self.n_read - 1] if self.n_read <= len(self.trees) else None

    def record(self, tree: Tree) -> None:
        """Keep a new one."""
        self.trees.append(tree)
        if self.on_record:
            self.on_record()

    def rewound(self) -> "Journal":
        """A copy to read from the start."""
        return Journal(self.trees)
