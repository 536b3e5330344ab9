"""The race, the blend and the refit, on learners that are not trees."""

import numpy as np
from auto.stand_ins import ConstantLearner, FalseTime, supervisor_of
from helpers import numbers

import fastboost as fb
from fastboost._core.rows import WeightedRows
from fastboost.auto.race import Race
from fastboost.auto.smooth import policy
from fastboost.boosting.evaluation import Evaluation, EvaluationSets
from fastboost.data.target import Target
from fastboost.links import IDENTITY
from fastboost.metrics.metric import find_metrics

# The target is 0, so a learner's RMSE is the value that it predicts.
METRICS = find_metrics("rmse", "regression", fb.losses.SquaredError(), IDENTITY)
SETS = EvaluationSets({"eval_0": Target(np.zeros((1, 3)), WeightedRows.of(3))}, METRICS)


def rounds_raced(curves, reserves=None, budget=None):
    time = FalseTime()
    learners = [ConstantLearner(SETS, curve, 400, time, pace=1) for curve in curves]
    with supervisor_of(time.clock(budget)) as supervisor:
        waiting = {learners[first]: learners[second] for first, second in (reserves or {}).items()}
        Race(learners, waiting, None, supervisor).run(supervisor.clock.deadline())
    return [learner.n_rounds for learner in learners]


def test_only_a_learner_that_cannot_catch_up_drops_out():
    leader, close, stalled, catching_up = lambda _: 1, lambda _: 1.005, lambda _: 1.1, lambda n: max(2 - n / 130, 1)
    assert rounds_raced([stalled, leader, close, catching_up]) == [50, 400, 400, 400]


def test_a_reserve_races_only_if_its_learner_wins():
    curves = [lambda _: 1, lambda _: 2, lambda _: 0.5]
    assert rounds_raced(curves, {0: 2}) == [400, 50, 400]
    assert rounds_raced(curves, {1: 2}) == [400, 50, 0]


def test_the_deadline_ends_the_race_and_a_missed_one_leaves_one_round():
    assert rounds_raced([lambda _: 1] * 3, budget=34.5) == [25, 10, 0]
    assert rounds_raced([lambda _: 1] * 3, budget=-1) == [1, 0, 0]


def test_a_challenger_that_is_not_trees_joins_the_model_by_the_learner_protocol_alone(monkeypatch):
    X, y = numbers(300)

    def start_ridges(table, *_):
        return [ConstantLearner(table.sets, lambda n: 100 * min(n / 3, 1), 5)]

    monkeypatch.setattr(policy, "start_ridges", start_ridges)
    model = fb.FastBoostRegressor(effort="fast").fit(X, y, eval_set=[(X, np.full(300, 100))])
    assert [each["learner"] for each in model.members_] == ["constant", "trees"] and len(model.settings_) == 1
    np.testing.assert_allclose(model.predict(X), 100, rtol=0.02)


def test_a_tolerance_shrinks_where_the_signal_is_weak():
    evaluation = Evaluation(SETS, stops_early=True, tolerance=1e-3)
    evaluation.record({"eval_0": np.reshape([1000, 999.9, 999.8, 999.7999], (4, 1, 1)).repeat(3, axis=2)}, 4)
    assert (evaluation.clear_round, evaluation.best_round) == (3, 4)
