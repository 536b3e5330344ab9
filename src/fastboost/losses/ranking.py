"""Losses on the order of rows within a query."""

from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost._kernels import ranking
from fastboost.data.target import Target
from fastboost.losses.base import Loss
from fastboost.losses.compiled import require
from fastboost.losses.objective import Objective

MAX_RELEVANCE = 60
MAX_NDCG_GRADE = 1000  # above which its gain would overflow


def are_grades(target: Target) -> bool:
    """Return whether NDCG can be computed from `y`."""
    return not target.rows.count_where((target.y < 0) | (target.y > MAX_NDCG_GRADE))


class Ranking:
    """A target's queries, with what ranking them needs again and again."""

    _known: ClassVar["WeakKeyDictionary[Target, Ranking]"] = WeakKeyDictionary()

    def __init__(self, target: Target) -> None:
        assert target.queries is not None
        grades, self.starts = target.y[0], target.queries.starts
        self.gains = (
            np.where(
                grades == np.floor(grades),
                np.ldexp(1.0, grades.clip(0, MAX_NDCG_GRADE).astype(int)),
                kernels.exps(grades * 0.6931471805599453),
            )
            - 1
        )
        self.discounts = 0.6931471805599453 / kernels.logs(np.arange(2.0, np.diff(self.starts).max(initial=0) + 2))
        self.order = target.queries.order.copy()
        self.n_threads = target.rows.n_threads
        self._ideal_order = self.sort(grades).copy()
        self._ideals: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, target: Target) -> "Ranking":
        """Return the target's `Ranking`, which is made once."""
        if target not in cls._known:
            cls._known[target] = cls(target)
        return cls._known[target]

    def sort(self, scores: np.ndarray) -> np.ndarray:
        """Return the rows, query by query, by falling score."""
        ranking.sort_queries(self.order, self.starts, scores, self.n_threads)
        return self.order

    def ideal(self, depth: int) -> np.ndarray:
        """Return each query's best DCG over that many ranks."""
        if depth not in self._ideals:
            self._ideals[depth] = ranking.dcg(self._ideal_order, self.starts, self.gains, self.discounts[:depth])
        return self._ideals[depth]

    def ndcg(self, scores: np.ndarray, depth: int) -> np.ndarray:
        """Return each query's NDCG; 1 if none of its rows is relevant."""
        found, ideal = (
            ranking.dcg(self.sort(scores), self.starts, self.gains, self.discounts[:depth]),
            self.ideal(depth),
        )
        return np.divide(found, ideal, out=np.ones_like(found), where=ideal > 0)


class Pairwise(Loss):
    """The logistic loss on every pair of a query's rows that differ in relevance.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRanker(n_estimators=5, loss=fb.losses.Pairwise())
    >>> model.fit([[1], [2]], [1, 2], qid=[0, 0]).predict([[1]]).shape
    (1,)
    """

    name = "pairwise"
    task = "ranking"
    metric = "ndcg"
    has_fading_hessians = True
    negligible_gradient = 2.0**-10
    max_step = 20.0

    def bind(self, target: Target) -> Objective:
        """Return where `y` is not grades, there is no NDCG, and the loss is its own metric."""
        return self if are_grades(target) else _Ungraded()

    def baseline(self, target: Target) -> np.ndarray:
        """Return zero, since only differences between scores count."""
        return np.zeros(1)

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the derivatives, with long queries damped."""
        queries = Ranking.of(target)
        gains, worths, depth = self._pairs(target, queries)
        curves = np.empty_like(raw[0]) if hessians is None else hessians[0]
        ranking.fill_pair_gradients(
            queries.sort(raw[0]),
            queries.starts,
            gains,
            raw[0],
            worths,
            queries.discounts,
            depth,
            gradients[0],
            curves,
            queries.n_threads,
        )

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the loss of a query's pairs, in the mean over queries."""
        assert target.queries is not None
        return target.query_rows.mean(
            ranking.pair_losses(target.queries.order, target.queries.starts, target.y[0], raw[0])
        )

    def _pairs(self, target: Target, queries: Ranking) -> tuple[np.ndarray, np.ndarray, int]:
        return target.y[0], np.zeros(len(queries.starts) - 1), len(queries.discounts)


class _Ungraded(Pairwise):
    metric = "pairwise"


class LambdaRank(Pairwise):
    """The pairwise loss, with each pair weighted by what swapping it does to NDCG. Relevance r has gain 2^r - 1.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRanker(n_estimators=5, loss=fb.losses.LambdaRank())
    >>> model.fit([[1], [2]], [1, 2], qid=[0, 0]).predict([[1]]).shape
    (1,)
    """

    name = "lambdarank"
    depth: ClassVar[int] = 30  # a pair counts if one of its rows is ranked this high

    def bind(self, target: Target) -> Objective:
        """Refuse relevance for which the gain makes no sense."""
        require(target, (target.y >= 0) & (target.y <= MAX_RELEVANCE), self.name, f"a grade from 0 to {MAX_RELEVANCE}")
        return self

    def _pairs(self, target: Target, queries: Ranking) -> tuple[np.ndarray, np.ndarray, int]:
        ideal = queries.ideal(self.depth)
        return queries.gains, np.divide(1, ideal, out=np.zeros_like(ideal), where=ideal > 0), self.depth
