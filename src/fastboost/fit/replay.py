"""A log of the trees that a fit on a cluster has grown, from which the fit restarts when a worker is lost."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from fastboost.model.forest import Tree

T = TypeVar("T")
LoggedRounds = list[list[list[Tree]]]  # (rounds, folds, outputs)


class ReplayLog:
    """Every learner's rounds so far. A fit is deterministic, so a restarted one catches up by taking these trees."""

    def __init__(self) -> None:
        self.rounds: dict[Hashable, LoggedRounds] = {}  # The keys tell the fit's learners apart.
        self._decisions: dict[str, Any] = {}
        self._parts: dict[int, ReplayLog] = {}

    def part(self, number: int) -> "ReplayLog":
        """Return the log of a further fit within this one."""
        return self._parts.setdefault(number, ReplayLog())

    def __len__(self) -> int:
        """Number of trees in the log."""
        own = sum(len(trees) for rounds in self.rounds.values() for folds in rounds for trees in folds)
        return own + sum(map(len, self._parts.values()))

    def recall(self, key: Hashable, number: int) -> list[list[Tree]] | None:
        """Return each fold's trees of round `number`, counted from 0, of the learner `key`; None if not logged."""
        rounds = self.rounds.get(key, [])
        return rounds[number] if number < len(rounds) else None

    def record(self, key: Hashable, trees: list[list[Tree]]) -> None:
        """Append each fold's trees of the newest round of the learner `key`."""
        self.rounds.setdefault(key, []).append(trees)

    def remember(self, name: str, decide: Callable[[], T]) -> T:
        """Return the decision called `name`: the result of `decide()` at first, and the same value after a restart."""
        if name not in self._decisions:
            self._decisions[name] = decide()
        return self._decisions[name]
