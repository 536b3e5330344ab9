"""Learning-to-rank losses, which depend only on how the scores within a query compare."""

from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost._kernels import ranking
from fastboost.data.target import Target
from fastboost.losses.base import Loss, require

MAX_RELEVANCE = 60  # LambdaRank accepts no higher grade.
MAX_NDCG_GRADE = 1000  # NDCG accepts no higher grade, since the gain, 2^grade - 1, overflows soon after.
LOG_TWO = 0.6931471805599453


def are_grades(target: Target) -> bool:
    """Return whether all of `y` is relevance grades from 0 to `MAX_NDCG_GRADE`, as NDCG requires."""
    return not target.rows.count_where((target.y < 0) | (target.y > MAX_NDCG_GRADE))


class Ranking:
    """What ranking losses and NDCG reuse between rounds for one target: gains, discounts and the rows' last order.

    `gains` has each row's 2^grade - 1, and `discounts` has 1 / log2(1 + rank) for ranks from 1.
    """

    _known: ClassVar["WeakKeyDictionary[Target, Ranking]"] = WeakKeyDictionary()

    def __init__(self, target: Target) -> None:
        assert target.queries is not None
        grades, self.starts = target.y[0], target.queries.starts
        exact_powers = np.ldexp(1.0, grades.clip(0, MAX_NDCG_GRADE).astype(int))
        self.gains = np.where(grades == np.floor(grades), exact_powers, kernels.exps(grades * LOG_TWO)) - 1
        self.discounts = LOG_TWO / kernels.logs(np.arange(2.0, np.diff(self.starts).max(initial=0) + 2))
        self.order = target.queries.order.copy()
        self.n_threads = target.rows.n_threads
        self._ideal_order = self.sort(grades).copy()
        self._ideals: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, target: Target) -> "Ranking":
        """Return the cached `Ranking` of `target`, creating it on first use."""
        if target not in cls._known:
            cls._known[target] = cls(target)
        return cls._known[target]

    def sort(self, scores: np.ndarray) -> np.ndarray:
        """Sort each query's rows by descending `scores`, and return the row indices. The next call overwrites them."""
        ranking.sort_queries(self.order, self.starts, scores, self.n_threads)
        return self.order

    def ideal(self, depth: int) -> np.ndarray:
        """Return each query's ideal DCG over the top `depth` ranks."""
        if depth not in self._ideals:
            untied, discounts = np.arange(len(self.gains), dtype=np.float64), self.discounts[:depth]
            self._ideals[depth] = ranking.dcg(self._ideal_order, self.starts, untied, self.gains, discounts)
        return self._ideals[depth]

    def ndcg(self, scores: np.ndarray, depth: int) -> np.ndarray:
        """Return each query's NDCG over the top `depth` ranks by `scores`; 1 for a query with no relevant row."""
        found = ranking.dcg(self.sort(scores), self.starts, scores, self.gains, self.discounts[:depth])
        ideal = self.ideal(depth)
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

    def bind(self, target: Target) -> Loss:
        """Return this loss or, if NDCG cannot be computed from `y`, a variant whose default metric is the loss."""
        return self if are_grades(target) else _Ungraded()

    def baseline(self, target: Target) -> np.ndarray:
        """Return zero, since only differences between scores count."""
        return np.zeros(1)

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write each row's derivatives, summed over its pairs and scaled down in long queries, lest those dominate."""
        queries, scores = Ranking.of(target), raw[0]
        gains, inverse_dcg, depth = self._pairs(target, queries)
        order, starts, discounts = queries.sort(scores), queries.starts, queries.discounts
        curvatures = np.empty_like(scores) if hessians is None else hessians[0]
        ranking.fill_pair_gradients(
            order, starts, gains, scores, inverse_dcg, discounts, depth, gradients[0], curvatures, queries.n_threads
        )

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean, over queries, of the sum of the logistic losses of a query's pairs."""
        assert target.queries is not None
        return target.query_rows.mean(
            ranking.pair_losses(target.queries.order, target.queries.starts, target.y[0], raw[0], target.rows.n_threads)
        )

    def _pairs(self, target: Target, queries: Ranking) -> tuple[np.ndarray, np.ndarray, int]:
        """Return how pairs are weighted: each row's gain, each query's 1 / ideal DCG, and the number of top ranks used.

        A query whose 1 / ideal DCG is given as 0 weights all of its pairs equally.
        """
        return target.y[0], np.zeros(len(queries.starts) - 1), len(queries.discounts)


class _Ungraded(Pairwise):
    """`Pairwise` for a `y` outside the range of NDCG's grades. Its default metric is the loss itself."""

    metric = "pairwise"


class LambdaRank(Pairwise):
    """The pairwise loss, with each pair weighted by the change in NDCG if swapped. Relevance r has gain 2^r - 1.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRanker(n_estimators=5, loss=fb.losses.LambdaRank())
    >>> model.fit([[1], [2]], [1, 2], qid=[0, 0]).predict([[1]]).shape
    (1,)
    """

    name = "lambdarank"
    depth: ClassVar[int] = 30  # A pair counts only if one of its rows is in the top `depth` ranks.

    def bind(self, target: Target) -> Loss:
        """Raise `ValueError` unless all of `y` is from 0 to `MAX_RELEVANCE`, and return this loss."""
        require(target, (target.y >= 0) & (target.y <= MAX_RELEVANCE), self.name, f"a grade from 0 to {MAX_RELEVANCE}")
        return self

    def _pairs(self, target: Target, queries: Ranking) -> tuple[np.ndarray, np.ndarray, int]:
        ideal = queries.ideal(self.depth)
        return queries.gains, np.divide(1, ideal, out=np.zeros_like(ideal), where=ideal > 0), self.depth
