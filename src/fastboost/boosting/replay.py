"""The trees that a fit on a cluster has grown, so that it can be taken up again when a worker is lost."""

from collections.abc import Callable, Hashable

from fastboost.model.forest import Tree

LoggedRounds = list[list[list[Tree]]]  # by round, then by fold: a tree for each output


class ReplayLog:
    """Each trainer's rounds. A fit is deterministic, so one that starts afresh catches up by taking the same trees."""

    def __init__(self) -> None:
        self.rounds: dict[Hashable, LoggedRounds] = {}  # by a key that tells the fit's trainers apart
        self.affordable_rounds: float | None = None  # what the first attempt made of the time budget
        self.on_record: Callable[[], None] | None = None

    def __len__(self) -> int:
        """Number of trees."""
        return sum(len(trees) for rounds in self.rounds.values() for folds in rounds for trees in folds)

    def recall(self, key: Hashable, number: int) -> list[list[Tree]] | None:
        """Return a trainer's round of that number, counted from 0, if it has been grown before."""
        rounds = self.rounds.get(key, [])
        return rounds[number] if number < len(rounds) else None

    def record(self, key: Hashable, trees: list[list[Tree]]) -> None:
        """Keep a trainer's newest round."""
        self.rounds.setdefault(key, []).append(trees)
        if self.on_record:
            self.on_record()
