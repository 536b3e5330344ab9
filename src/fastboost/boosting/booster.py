"""One sequence of trees on one set of training rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost.boosting.builder import Rounds, TreeBuilder
from fastboost.boosting.dropout import NO_DROP, TreeHistory
from fastboost.boosting.sampling import FeatureShortlist, GradientPair, draw_sample
from fastboost.model.forest import Forest, Tree

# With `grows_sample`, a sample doubles when all rows get less than this share of the progress that its own rows got.
MIN_REAL_PROGRESS = 0.7
MAX_GROWN_SHARE = 0.5  # A larger sample would save no time, and so all rows take its place.


class Booster:
    """One sequence of trees, which `builder` grows, and the raw scores that it gives the training rows.

    `watched` are the positions of the rows whose scores are wanted after every round; a copy of those scores is a
    *snapshot*. If `replayed` trees are given, the first rounds take their splits and only fit new leaf values. The
    scores start from `baseline`, which by default is the loss's own.

    `trees` are kept as they were grown. With dropout, later rounds change their weights: see `history`.
    """

    def __init__(
        self,
        builder: TreeBuilder,
        watched: np.ndarray,
        replayed: Sequence[Tree] = (),
        baseline: np.ndarray | None = None,
    ) -> None:
        self.builder, self.watched, self.replayed = builder, watched, replayed
        self.loss, self.target, self.params = builder.loss, builder.target, builder.params
        self.baseline = self.loss.baseline(self.target) if baseline is None else baseline
        self.trees: list[Tree] = []
        self.subsample = self.params.subsample  # The next tree sees this share of the rows.
        self.trees_per_round = 1 if self.params.vector_leaves else len(self.baseline)
        self.history = TreeHistory(self.trees, self.trees_per_round, self.params)
        size = self.params.n_shortlisted
        self._shortlist = FeatureShortlist(builder.sparse_features(), size, self.trees_per_round) if size else None
        self._scores = self.target.start_scores(self.baseline)
        builder.start(self._scores)

    @property
    def n_rounds(self) -> int:
        """Number of finished rounds."""
        return len(self.trees) // self.trees_per_round

    def scores(self) -> np.ndarray:
        """Return the training rows' raw scores, (outputs, rows): the booster's own array, not a copy."""
        return self._scores

    def scores_after_drop(self) -> np.ndarray:
        """Return the scores at which the next round takes its gradients: without the rounds that it will drop."""
        dropped = self.history.draw().dropped
        return self.scores() - self._scores_of(dropped) if len(dropped) else self.scores()

    def grow_rounds(self, count: int) -> Rounds:
        """Grow `count` more rounds, and return their trees and snapshots."""
        goal, runs = self.n_rounds + count, []
        while self.n_rounds < goal:
            if given := self.replayed[len(self.trees) : goal * self.trees_per_round]:
                rounds = range(self.n_rounds, self.n_rounds + len(given) // self.trees_per_round)
                runs.append(self.builder.boost(self.scores(), rounds, self.watched, given))
            else:
                with self._dropping():
                    runs.append(self._grow_some(self.n_rounds + 1 if self.history.has_dropout else goal))
                if self.history.has_dropout:
                    runs[-1].snapshots[-1] = self._snapshot()
            self.trees += runs[-1].trees
        if len(runs) == 1:
            return runs[0]
        return Rounds([tree for run in runs for tree in run.trees], np.concatenate([run.snapshots for run in runs]))

    def add_round(self, trees: Sequence[Tree]) -> np.ndarray:
        """Append one round that was grown earlier, and return the snapshot after it: (1, outputs, watched rows)."""
        with self._dropping():
            self._add(trees)
        return self._snapshot()[None]

    def resume(self, forest: Forest) -> np.ndarray:
        """Start from an earlier model's baseline and trees, and return the snapshot after them."""
        self.baseline, self._scores = forest.baseline, self.target.start_scores(forest.baseline)
        self._add(list(forest))
        if self.history.has_dropout:
            for _ in range(self.n_rounds):
                self.history.note(NO_DROP)
        return self._snapshot()[None]

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        """Take the dropped rounds out of the scores while one round is added, and then give all their new weights."""
        drop = self.history.draw()
        if len(drop.dropped):
            taken = self._scores_of(drop.dropped)
            self._shift(-taken)
            before = self.scores().copy()
        yield
        if len(drop.dropped):
            self._shift(drop.kept * taken + (drop.weight - 1) * (self.scores() - before))
        if self.history.has_dropout:
            self.history.note(drop)

    def _scores_of(self, rounds: np.ndarray) -> np.ndarray:
        scores = np.zeros_like(self._scores)
        self.builder.add_scores(self.history.weighted(rounds, self.history.weights), scores)
        return scores

    def _shift(self, change: np.ndarray) -> None:
        self._scores += change

    def _add(self, trees: Sequence[Tree]) -> None:
        self.builder.add_scores(trees, self._scores)
        self.trees += trees

    def _snapshot(self) -> np.ndarray:
        return self.scores().take(self.watched, axis=1)

    def _grow_some(self, goal: int) -> Rounds:
        """Grow rounds until there are `goal` in all, or fewer. The caller appends the trees."""
        return self._grow_with(self.builder, self._scores, self.watched, goal)

    def _grow_with(self, builder: TreeBuilder, scores: np.ndarray, watched: np.ndarray, goal: int) -> Rounds:
        """Do as `_grow_some` on the rows of `builder`, for as long as the shortlist stays the same."""
        if self._shortlist:
            is_allowed, end = self._shortlist.choose(self.trees, self.n_rounds)
            builder.allow_features(is_allowed)
            goal = min(goal, end)
        return builder.boost(scores, range(self.n_rounds, goal), watched)


class _Sample(NamedTuple):
    """A row sample that is kept for some rounds. `scores` and `watched` refer to the rows of its `builder`."""

    builder: TreeBuilder
    kept: np.ndarray | None  # The builder holds the rows at these indices, or else all rows.
    scores: np.ndarray
    watched: np.ndarray


class _Start(NamedTuple):
    """All rows' `scores` and `gradients`, both (outputs, rows), at the time when the sample `rows` was drawn."""

    scores: np.ndarray
    gradients: np.ndarray
    rows: WeightedRows


class SampleReusingBooster(Booster):
    """A booster that keeps each row sample for `subsample_freq` rounds.

    The scores of rows outside the sample are updated only when the next sample is drawn, or `scores` is called. If the
    parameters have `grows_sample`, the sample doubles whenever its trees help the other rows much less than its own.
    """

    _sample: _Sample | None = None
    _start: _Start | None = None
    _pending: Sequence[Tree] = ()  # These trees are not yet in the scores of the rows outside the sample.

    def scores(self) -> np.ndarray:
        """Bring all rows up to date, and return their raw scores."""
        if self._pending:
            self.builder.add_own_scores(self._pending, self._scores)
            self._pending = ()
        return self._scores

    def _shift(self, change: np.ndarray) -> None:
        self.scores()[...] += change
        self._refresh_sample()

    def _refresh_sample(self) -> None:
        if self._sample and self._sample.kept is not None:
            self._sample.scores[...] = self._scores[:, self._sample.kept]

    def _add(self, trees: Sequence[Tree]) -> None:
        """Append whole rounds, and restore the row sample that the last of them used."""
        last = self.n_rounds + len(trees) // self.trees_per_round - 1
        n_replayed = len(self.replayed) // self.trees_per_round  # These rounds draw no sample.
        drawn_at = max(last - last % self.params.subsample_freq, n_replayed)
        n_before = drawn_at * self.trees_per_round - len(self.trees)
        self.scores()
        if n_before >= 0 and drawn_at <= last:
            super()._add(trees[:n_before])
            self._sample, trees = self._draw(), trees[n_before:]
        super()._add(trees)
        self._refresh_sample()

    def _grow_some(self, goal: int) -> Rounds:
        first, every = self.n_rounds, self.params.subsample_freq
        if self._sample is None or (first % every == 0 and self.subsample < 1):
            self._sample = None  # This frees the old sample before the new one is made.
            self._sample = self._draw()
        builder, kept, scores, watched = self._sample
        grown = self._grow_with(builder, scores, watched, min(goal, (first // every + 1) * every))
        self._pending = () if kept is None else [*self._pending, *grown.trees]
        return grown

    def _is_outgrown(self, start: _Start) -> bool:
        """Return whether the last sample's trees lowered all rows' loss much less than its own, to the first order."""
        progress = (start.gradients * (start.scores - self.scores())).sum(axis=0)
        return self.target.rows.total(progress) < MIN_REAL_PROGRESS * start.rows.total(progress)

    def _draw(self) -> _Sample:
        """Draw this round's row sample."""
        params, scores = self.params, self.scores()
        if self._start and self._is_outgrown(self._start):
            self.subsample = 2 * self.subsample if 2 * self.subsample <= MAX_GROWN_SHARE else 1
        self._start = None
        if self.subsample == 1:
            return _Sample(self.builder.on_sample(self.target.rows, self.watched)[0], None, scores, self.watched)
        gradients, hessians = np.empty(scores.shape), np.zeros(scores.shape)
        is_curved = self.builder.uses_hessians
        if params.sampling != "uniform":
            self.loss.fill(self.target, scores, gradients, hessians if is_curved else None)
        sizes, curvatures = gradients[0], hessians[0]
        if params.sampling != "uniform" and len(scores) > 1:  # One sample serves all outputs.
            sizes, curvatures = np.abs(gradients).sum(axis=0), hessians.sum(axis=0)
        pair = GradientPair(sizes, curvatures if is_curved else None, self.target.rows)
        key = key_for(params.random_state, Purpose.ROW_SAMPLE, self.n_rounds)
        rows = draw_sample(params.sampling, pair, self.subsample, key)
        self._start = _Start(scores.copy(), gradients, rows) if params.grows_sample else None
        builder, kept = self.builder.on_sample(rows, self.watched)
        if kept is None:
            return _Sample(builder, None, scores, self.watched)
        places = np.empty(scores.shape[1], np.intp)
        places[kept] = np.arange(len(kept))
        return _Sample(builder, kept, scores.take(kept, axis=1), places[self.watched])


def start_booster(
    builder: TreeBuilder, watched: np.ndarray, replayed: Sequence[Tree] = (), baseline: np.ndarray | None = None
) -> Booster:
    """Return the kind of booster that the builder's parameters ask for."""
    is_reusing = builder.params.subsample_freq > 1 and builder.params.subsample < 1
    return (SampleReusingBooster if is_reusing else Booster)(builder, watched, replayed, baseline)
