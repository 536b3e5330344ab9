"""The learners that join the blend once the trees have raced: a forecast's trends, and then the smooth ones.

They are not in the race, where a learner drops out for being behind. One of another kind may be far behind the trees,
and still lower the loss of the blend.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.options import Options
from fastboost.auto.blend import Blend, Standing, best_mixture, rounded
from fastboost.auto.budget import smooth_deadline
from fastboost.auto.lineup import Lineup
from fastboost.auto.presets import effort_of
from fastboost.auto.race import MIN_ROUNDS_PER_TURN, Race
from fastboost.auto.screening.drift import STEADY_DRIFT
from fastboost.auto.smooth import policy as smooth
from fastboost.auto.smooth.table import SmoothTable
from fastboost.auto.trend import policy as trend
from fastboost.auto.trend.series import Series, find_time_column
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import column_of
from fastboost.fit.clock import Deadline
from fastboost.fit.learner import Learner
from fastboost.fit.steps import standalone
from fastboost.model.model_data import ModelData

MIN_TRIAL_GAIN = 0.0015  # A network goes on only if it lowers the blend's loss by this share after its trial.
# A smooth member that lowers the loss by this share gets half its best weight, since so small a gain may be chance.
# One that leaves no loss gets all of it.
HALF_WEIGHT_GAIN = 0.005
MIN_FORECAST_GAIN = 0.06  # A few periods say little, and a smooth member cannot follow a late change of level.
MIN_SMOOTH_WEIGHT = 0.04


@dataclass(frozen=True)
class Kinds:
    """Whether smooth members and trends may be fitted. `time` is the column that has the values of `time=`, if any."""

    smooth: bool
    trend: bool
    time: int | None

    @classmethod
    def of(cls, data: TrainingData, options: Options) -> "Kinds":
        """Return the kinds that are asked for and apply. Raise ValueError if `learners` lists one that does not."""
        time = find_time_column(data)
        obstacles = {"smooth": smooth.obstacle_to_smooth(data), "trend": trend.obstacle_to_trend(data, time)}
        if not options.is_set("learners"):
            return cls(not obstacles["smooth"], not obstacles["trend"], time)
        for kind, obstacle in obstacles.items():
            if obstacle and options.asks_for(kind):
                raise ValueError(f'learners has "{kind}", but {obstacle}. Otherwise, take it off the list')
        return cls(options.asks_for("smooth"), options.asks_for("trend"), time)


class Challengers:
    """Trains further learners, and adds those that help to `blend`. `learners` has all so far, by their numbers.

    `assemble` makes a blend's model, for the callbacks and for the importance of the columns.
    """

    def __init__(self, blend: Blend, race: Race, lineup: Lineup, assemble: Callable[[Blend], ModelData]) -> None:
        self.blend, self.learners, self.lineup, self.assemble = blend, list(race.learners), lineup, assemble
        self.supervisor, self.clock = race.supervisor, race.supervisor.clock
        self.sets = replace(lineup.sets, metrics=[metric.forgiving() for metric in lineup.sets.metrics])

    def add_forecasters(self, series: Series) -> None:
        """Add trees that start from a trend in each of `series`."""
        deadline = self.clock.validation_deadline(self.lineup.plan)
        if deadline.has_passed():
            return
        learners = self.lineup.start_forecasters(series, self.sets, self.clock)
        while running := [each for each in learners if not each.should_stop(deadline)]:  # They share the time.
            self._train({each: max(MIN_ROUNDS_PER_TURN, each.n_rounds // 2) for each in running}, deadline)
        trained, data, held_out = self._standings(learners), self.lineup.data, self.sets.held_out
        standings = [each.widened(trained[each]) for each in learners if each in trained]
        if held_out:
            times = series.times[held_out.positions]
        else:
            times = column_of(data.eval_sets[-1].encoded.matrix, series.time)
        times = np.nan_to_num(times.astype(np.float64))
        weights = trend.weigh_forecasters(self.blend, standings, data.loss, self.sets.validation_target, times)
        self.blend = self.blend.joined_by(standings, weights, self.sets)

    def add_smooth(self, hidden: Sequence[int]) -> None:
        """Add the smooth members that help, the best first. They do not read the columns `hidden`."""
        lineup, clock = self.lineup, self.clock
        data, effort, seed = lineup.data, effort_of(lineup.options), lineup.options.random_state
        deadline = smooth_deadline(clock, lineup.plan)
        if deadline.has_passed() or data.n_independent_rows < smooth.MIN_ROWS:
            return
        if not (columns := smooth.choose_columns(data, self.assemble(self.blend).importances("gain"), hidden)):
            return
        drawn = smooth.draw_rows(data, effort, columns, seed)
        table = SmoothTable.of(data, lineup.plan, self.sets, columns, drawn, self.blend.scores)
        ridges = smooth.start_ridges(table, effort, seed, clock)
        network = smooth.start_network(table, effort, self.blend.validation.best_round, seed, clock)
        n_rounds: dict[Learner, int] = {network: 1} if network else {}
        n_rounds |= {each: each.max_rounds for each in ridges}
        self._train(n_rounds, deadline)
        if network and (trial := self._standings([network]).get(network)):
            _, gain = best_mixture(self.blend, trial.scores, self._shortfall)
            if gain > MIN_TRIAL_GAIN:
                self._train({network: network.max_rounds}, deadline)

        standings = self._standings(n_rounds)
        least_gain = MIN_FORECAST_GAIN if lineup.plan.is_forecast and not data.drift < STEADY_DRIFT else 0
        for learner in sorted(standings, key=lambda learner: learner.evaluation.best_loss):
            weight, gain = best_mixture(self.blend, standings[learner].scores, self._shortfall)
            weight *= gain / (gain + HALF_WEIGHT_GAIN * max(1 - gain, 0))
            if gain > least_gain and weight >= MIN_SMOOTH_WEIGHT:
                self.blend = self.blend.joined_by([standings[learner]], np.array([1 - weight, weight]), self.sets)

    def _shortfall(self, scores: np.ndarray) -> float:
        """Return the validation loss of `scores`. NDCG and its like count from their best value, which is 1."""
        metric, is_ranking = self.sets.metrics[0], self.lineup.data.target.queries is not None
        return self.sets.loss(scores) + (is_ranking and metric.higher_is_better and not metric.is_function)

    def _train(self, n_rounds: Mapping[Learner, int], deadline: Deadline) -> None:
        """Train each learner for up to so many more rounds. Meanwhile, callbacks are given the blend so far."""
        self.learners += [each for each in n_rounds if each not in self.learners]
        blend, data = self.blend, self.lineup.data
        self.supervisor.advance(n_rounds, deadline, lambda: lambda: standalone(rounded(self.assemble(blend)), data))

    def _standings(self, learners: Iterable[Learner]) -> dict[Learner, Standing]:
        """Return the standings of those `learners` that have a score. After a callback has stopped the fit, none."""
        if self.clock.is_stopped:
            return {}
        scored = [each for each in learners if math.isfinite(each.evaluation.best_loss)]
        return {each: Standing.of(self.learners.index(each), each) for each in scored}
