"""A clock that tests move by hand, and a learner that is not made of trees."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.options import Options
from fastboost._core.rows import Communicator
from fastboost.boosting.clock import Clock
from fastboost.boosting.context import FitContext
from fastboost.boosting.evaluation import Evaluation
from fastboost.boosting.learner import RefitPlan
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.planner import TimePlanner


class FalseTime:
    def __init__(self):
        self.seconds = 1000.0

    def __call__(self):
        return self.seconds

    def planner(self, budget, log=None):
        return TimePlanner(Clock(self, self.seconds, budget, Communicator()), log)


@contextlib.contextmanager
def context_of(planner):
    with Monitor(Options(), planner.clock) as monitor:
        yield FitContext(planner, monitor, 1, None)


@dataclass(frozen=True)
class Constant:
    value: float
    n_rounds: int
    learner = "constant"

    def entry(self):
        return {"learner": self.learner, "method": str(self.value)}

    def settings(self, bag_size=1):
        return {"value": self.value}

    def add_to(self, model, weight):
        return replace(model, forest=replace(model.forest, baseline=model.forest.baseline + weight * self.value))


class ConstantLearner:
    """Predicts `value_at(round)` for every row. A round takes `pace` seconds of the false time."""

    def __init__(self, sets, value_at, max_rounds, time=None, pace=0.0):
        self.evaluation = Evaluation(sets, stops_early=bool(sets.targets))
        self.value_at, self.max_rounds, self.time, self.pace = value_at, max_rounds, time or FalseTime(), pace
        self.n_rounds = 0

    @property
    def is_finished(self):
        return self.n_rounds >= self.max_rounds

    def should_stop(self, deadline):
        return self.is_finished or deadline.has_passed()

    def advance(self, n_rounds, deadline, on_progress):
        for _ in range(n_rounds):
            if self.should_stop(deadline):
                return
            self.n_rounds += 1
            self.time.seconds += self.pace
            targets, value = self.evaluation.sets.targets, self.value_at(self.n_rounds)
            scores = {name: np.full((1, *target.y.shape), value, float) for name, target in targets.items()}
            self.evaluation.record(scores, self.n_rounds)
            on_progress()

    def expected_seconds(self, n_rounds):
        return n_rounds * self.pace

    def seconds_per_round(self):
        return self.pace

    def parts(self):
        best_round = self.evaluation.best_round or self.n_rounds
        return [Constant(self.value_at(best_round), best_round)]

    def refit_plans(self):
        sets, (part,) = replace(self.evaluation.sets, targets={}, held_out=None), self.parts()

        def start(repeat, memory_share):
            return ConstantLearner(sets, self.value_at, part.n_rounds, self.time, self.pace)

        return [RefitPlan(self.expected_seconds(part.n_rounds), start)]
