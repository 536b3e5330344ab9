"""A clock that tests move by hand, and a learner that is not made of trees."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.options import Options
from fastboost._core.rows import Communicator
from fastboost.boosting.evaluation import Evaluation
from fastboost.fit.clock import Clock
from fastboost.fit.learner import Learner, RefitPlan
from fastboost.fit.supervisor import Supervisor
from fastboost.model.record import MemberRecord


class FalseTime:
    def __init__(self):
        self.seconds = 1000.0

    def __call__(self):
        return self.seconds

    def clock(self, budget, log=None):
        return Clock(self, self.seconds, budget, Communicator(), log)


def supervisor_of(clock):
    return Supervisor(Options(), clock, 1)


@dataclass(frozen=True)
class Constant:
    value: float
    n_rounds: int
    learner = "constant"

    def entry(self):
        return MemberRecord(self.learner, str(self.value))

    def add_to(self, model, weight):
        return replace(model, forest=replace(model.forest, baseline=model.forest.baseline + weight * self.value))


class ConstantLearner(Learner):
    """Predicts `value_at(round)` for every row. A round takes `pace` seconds of the false time."""

    def __init__(self, sets, value_at, max_rounds, time=None, pace=0.0):
        self.value_at, self.time, self.pace = value_at, time or FalseTime(), pace
        super().__init__(Evaluation(sets, stops_early=bool(sets.targets)), max_rounds, 1, self.time.clock(None))

    def _train(self, limit, goes_on):
        self.n_rounds += 1
        self.time.seconds += self.pace
        targets, value = self.evaluation.sets.targets, self.value_at(self.n_rounds)
        scores = {name: np.full((1, *target.y.shape), value, float) for name, target in targets.items()}
        self.evaluation.record(scores, self.n_rounds)

    def pieces(self):
        best_round = self.evaluation.best_round or self.n_rounds
        return [Constant(self.value_at(best_round), best_round)]

    def refit_plans(self):
        sets, (piece,) = replace(self.evaluation.sets, targets={}, held_out=None), self.pieces()

        def start(repeat, memory_share):
            return ConstantLearner(sets, self.value_at, piece.n_rounds, self.time, self.pace)

        return [RefitPlan(self.expected_seconds(piece.n_rounds), start)]
