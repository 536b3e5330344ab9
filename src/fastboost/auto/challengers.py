"""The learners that join the blend once the trees have raced: a forecast's other members, and then the smooth ones.

They are not in the race, where a learner drops out for being behind. One of another kind may be far behind the trees,
and still lower the loss of the blend.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboost.auto import smooth, trend
from fastboost.auto.folds import effective_rows
from fastboost.auto.lineup import Lineup
from fastboost.auto.presets import effort_of
from fastboost.boosting.assembly import finished
from fastboost.boosting.blend import Blend, Standing, best_mixture
from fastboost.boosting.clock import Deadline
from fastboost.boosting.context import FitContext
from fastboost.boosting.learner import Learner
from fastboost.boosting.monitor import RACE_SHARE_OF_BAR, PhaseStatus
from fastboost.boosting.race import MIN_ROUNDS_PER_TURN
from fastboost.boosting.smooth.table import SmoothTable
from fastboost.boosting.trend.learner import TrendLearner
from fastboost.model.model_data import ModelData

MIN_TRIAL_GAIN = 0.0015  # the share by which a network must lower the blend's loss after its trial, to go on
# A smooth member that lowers the loss by this share gets half its best weight, since so small a gain may be chance.
DOUBT = 0.005
MIN_FORECAST_GAIN = 0.06  # a few periods say little, and a smooth member cannot follow a late change of level
MIN_SMOOTH_WEIGHT = 0.04
TEMPERINGS = (1, 0.8, 0.6)  # that a smooth classifier's scores may be multiplied by


class _Mixture(NamedTuple):
    gain: float  # as a share of the blend's loss
    weight: float
    standing: Standing


class Challengers:
    """Trains further learners, and adds those that help to `blend`. `learners` has all so far, by their numbers.

    `assemble` makes a blend's model, for the callbacks and for the importance of the columns.
    """

    def __init__(
        self,
        blend: Blend,
        raced: Sequence[Learner],
        lineup: Lineup,
        context: FitContext,
        assemble: Callable[[Blend], ModelData],
    ) -> None:
        self.blend, self.learners = blend, list(raced)
        self.lineup, self.context, self.assemble = lineup, context, assemble
        self.sets = replace(lineup.sets, metrics=[metric.forgiving() for metric in lineup.sets.metrics])

    def add_forecasters(self, time: int) -> None:
        """Add trees that start from a trend in the column `time`, and trees that cannot see that column."""
        deadline = self.context.planner.race_deadline(self.lineup.plan)
        if deadline.has_passed():
            return
        learners = self.lineup.start_forecasters(time, self.sets, self.context)
        while running := [each for each in learners if not each.should_stop(deadline)]:  # in turns, to share the time
            self._train({each: max(MIN_ROUNDS_PER_TURN, each.n_rounds // 2) for each in running}, deadline)
        data, trained = self.lineup.features.data, self._standings(learners)
        if trained and trend.has_late_break(
            [*trained.values(), self.blend.trees[0].raced], data, self.lineup.plan, self.sets
        ):
            trained = {
                each: trained[each] for each in trained if isinstance(each, TrendLearner) and each.trend.style.sees_time
            }
        standings = [
            each.widened(trained[each]) if isinstance(each, TrendLearner) else trained[each] for each in trained
        ]
        weights = trend.weigh_forecasters(self.blend, standings, data.loss, self.sets.validation_target)
        self.blend = self.blend.joined_by(standings, weights, self.sets)

    def add_smooth(self, hidden: Sequence[int]) -> None:
        """Add the smooth members that help, the best first. They do not read the columns `hidden`."""
        lineup, clock = self.lineup, self.context.planner.clock
        data, effort, seed = lineup.features.data, effort_of(lineup.options), lineup.options.random_state
        deadline = self.context.planner.smooth_deadline(lineup.plan)
        if deadline.has_passed() or effective_rows(data) < smooth.MIN_ROWS:
            return
        if not (columns := smooth.choose_columns(data, self.assemble(self.blend).importances("gain"), hidden)):
            return
        n_rows = smooth.count_sampled_rows(effort, max(len(columns), data.loss.n_outputs(data.target)))
        table = SmoothTable.of(data, lineup.plan, self.sets, columns, n_rows, seed)
        ridges, network = (
            smooth.start_ridges(table, effort, seed, clock),
            smooth.start_network(table, effort, self.blend.validation.best_round, seed, clock),
        )
        n_rounds: dict[Learner, int] = {network: 1} if network else {}
        n_rounds |= {each: each.max_rounds for each in ridges}
        self._train(n_rounds, deadline)
        if network and (trial := self._standings([network])) and self._mixture(trial[network]).gain > MIN_TRIAL_GAIN:
            self._train({network: network.max_rounds}, deadline)

        standings = self._standings(n_rounds)
        least_gain = MIN_FORECAST_GAIN if lineup.plan.is_forecast else 0
        for learner in sorted(standings, key=lambda learner: learner.evaluation.best_loss):
            gain, weight, standing = self._mixture(standings[learner])
            if gain > least_gain and (weight := weight * gain / (gain + DOUBT)) >= MIN_SMOOTH_WEIGHT:
                self.blend = self.blend.joined_by([standing], np.array([1 - weight, weight]), self.sets)

    def _mixture(self, standing: Standing) -> _Mixture:
        """Return how `standing` would help the blend most."""
        target, mixtures = self.sets.validation_target, []
        for scale in TEMPERINGS if self.lineup.features.data.classes is not None and target.offset is None else (1,):
            tempered = standing._replace(scores=scale * standing.scores, scale=scale)
            weight, gain = best_mixture(self.blend, tempered.scores, self.sets.loss)
            mixtures.append(_Mixture(gain, weight, tempered))
            if not gain:
                break
        return max(mixtures, key=lambda mixture: mixture.gain)

    def _train(self, n_rounds: Mapping[Learner, int], deadline: Deadline) -> None:
        """Train each learner for up to so many more rounds. Meanwhile, callbacks are given the blend so far."""
        self.learners += [each for each in n_rounds if each not in self.learners]
        blend = self.blend
        status = PhaseStatus(
            lambda: lambda: finished(self.assemble(blend), self.lineup.features.data), lambda: RACE_SHARE_OF_BAR
        )
        self.context.advance(n_rounds, deadline, status)

    def _standings(self, learners: Iterable[Learner]) -> dict[Learner, Standing]:
        """Return the standings of those `learners` that have a score. After a callback has stopped the fit, none."""
        if self.context.planner.clock.is_stopped:
            return {}
        scored = [each for each in learners if math.isfinite(each.evaluation.best_loss)]
        return {each: Standing.of(self.learners.index(each), each) for each in scored}
