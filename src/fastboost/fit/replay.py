"""A log of the trees that a fit on a cluster has grown, from which the fit restarts when a worker is lost."""

from collections.abc import Hashable
from typing import Any

from fastboost.model.forest import Tree

LoggedRounds = list[list[list[Tree]]]  # (rounds, folds, outputs)


class ReplayLog:
    """Every learner's rounds so far. A fit is deterministic, so a restarted one catches up by taking these trees."""

    def __init__(self) -> None:
        self.rounds: dict[Hashable, LoggedRounds] = {}  # The keys tell the fit's learners apart.
        self.decisions: dict[str, Any] = {}  # `Clock.decide_once` keeps its results here.
        self._parts: dict[int, ReplayLog] = {}

    def part(self, number: int) -> "ReplayLog":
        """Return the log of a further fit within this one."""
        return self._parts.setdefault(number, ReplayLog())

    def __len__(self) -> int:
        """Number of trees in the log."""
        own = sum(len(trees) for rounds in self.rounds.values() for folds in rounds for trees in folds)
        return own + sum(map(len, self._parts.values()))
