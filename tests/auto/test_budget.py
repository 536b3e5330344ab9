"""The time budget, on a clock that moves only when a test says so."""

import pytest
from auto.stand_ins import ConstantLearner, FalseTime, supervisor_of

from fastboost.auto.budget import HEAT_SHARE, RoundBudget, before_challengers, can_afford_oblique, smooth_deadline
from fastboost.auto.features import SCREENING_SHARE
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.learner import RefitPlan
from fastboost.fit.refit import choose_refits, refit
from fastboost.fit.replay import ReplayLog

NO_SETS = EvaluationSets({}, [])
ONCE, REFITTED = ValidationPlan([]), ValidationPlan([], is_refitted=True)
FORECAST = ValidationPlan([], is_refitted=True, is_forecast=True)


def learner(time, pace, max_rounds=1000):
    return ConstantLearner(NO_SETS, float, max_rounds, time, pace)


def test_the_phases_end_in_order_and_a_refit_gets_time():
    clock = (time := FalseTime()).clock(100)
    deadlines = [
        clock.deadline(SCREENING_SHARE),
        clock.deadline(HEAT_SHARE),
        clock.validation_deadline(REFITTED),
        clock.deadline(),
    ]
    for n_passed, elapsed in enumerate([14, 16, 30, 56, 101]):
        time.seconds = clock.started + elapsed
        assert [each.has_passed() for each in deadlines] == [True] * n_passed + [False] * (4 - n_passed)
    assert clock.validation_deadline(ONCE).seconds == clock.extended_deadline(REFITTED).seconds == 100
    assert clock.extended_deadline(FORECAST) == clock.validation_deadline(FORECAST) == deadlines[2]


def test_without_a_budget_nothing_depends_on_the_time():
    clock = (time := FalseTime()).clock(None)
    time.seconds += 1e12
    assert not clock.deadline(SCREENING_SHARE).has_passed() and can_afford_oblique(clock, 10**15)
    budget = RoundBudget.measure(clock, lambda: pytest.fail("no probe is needed"))
    assert (budget.count_learners(7, 5), budget.spare_folds(1), budget.min_learning_rate(5)) == (7, 0, 0)
    assert not budget.is_hurried(5) and not budget.is_short_for(5)


@pytest.mark.parametrize("budget", [None, 100])
def test_a_stopped_fit_has_no_time_left(budget):
    clock = FalseTime().clock(budget)
    clock.is_stopped = True
    assert clock.deadline().has_passed()
    assert list(choose_refits([[RefitPlan(0, None)]], clock, 1)) == [None]


def test_oblique_features_need_more_time_on_a_larger_table():
    clock = (time := FalseTime()).clock(3)
    assert can_afford_oblique(clock, 250_000) and not can_afford_oblique(clock, 1_000_000)
    time.seconds += 2.5
    assert not can_afford_oblique(clock, 1)


def test_a_probe_turns_the_remaining_seconds_into_rounds():
    clock = (time := FalseTime()).clock(100)
    time.seconds += 18
    assert RoundBudget.measure(clock, lambda: learner(time, 0.5)).n_rounds == (100 - 18 - 4 * 0.5) / 0.5


def test_a_slow_probe_is_cut_short_and_a_late_one_never_runs():
    clock = (time := FalseTime()).clock(100)
    slow, late = learner(time, 20), learner(time, 1)
    assert RoundBudget.measure(clock, lambda: slow).n_rounds == 4 and slow.n_rounds == 1
    time.seconds += 200
    assert RoundBudget.measure(clock, lambda: late).n_rounds == 1 and late.n_rounds == 0


def test_folds_whose_features_take_too_long_are_not_afforded():
    def start_probe():
        time.seconds += 10
        return learner(time, 1e-4)

    budget = RoundBudget.measure((time := FalseTime()).clock(100), start_probe)  # half of 45 s buys two more folds
    assert not budget.is_short_for(3) and budget.is_short_for(4) and budget.spare_folds(1) == 3


def test_a_restarted_fit_keeps_its_first_plan():
    time, log = FalseTime(), ReplayLog()
    first, second = (
        RoundBudget.measure(time.clock(100, log), lambda pace=pace: learner(time, pace)) for pace in (0.5, 5)
    )
    assert first == second and first.n_rounds == 196


def test_fewer_rounds_buy_fewer_learners_and_larger_steps():
    budgets = [RoundBudget(n_rounds) for n_rounds in (10, 300, 1000, 3000, 10**6)]
    assert [each.count_learners(4, 1) for each in budgets] == [1, 1, 1, 3, 4]
    assert [each.count_learners(4, 3) for each in budgets] == [1, 1, 1, 1, 4]
    assert [each.is_hurried(1) for each in budgets] == [True, True, False, False, False]
    assert [each.is_short_for(3) for each in budgets] == [True, True, True, False, False]
    assert [each.spare_folds(1) for each in budgets] == [0, 0, 0, 1, 5]
    assert [each.min_learning_rate(1) for each in budgets[:2]] == [0.3, 0.02]


@pytest.mark.parametrize(("n_workers", "expected"), [(1, [6, 3, None]), (2, [6, 6, 6]), (9, [6, 6, 6])])
def test_each_member_gets_the_best_refit_that_is_left(n_workers, expected):
    plans = [RefitPlan(seconds, None) for seconds in (11, 6, 3)]  # no number of threads makes the first fit
    chosen = choose_refits([plans] * 3, FalseTime().clock(10), n_workers)
    assert [plan and plan.seconds for plan in chosen] == expected


def refits(budget, seconds_promised, **options):
    """The rounds of each refit of two members, whose 10 rounds really take 10 seconds."""
    time = FalseTime()
    plans = [RefitPlan(seconds_promised, lambda repeat, memory_share: learner(time, 1, max_rounds=10))]
    with supervisor_of(time.clock(budget)) as supervisor:
        return [[part.n_rounds for part in bag] for bag in refit([plans] * 2, supervisor, None, **options)]


def test_a_bag_grows_while_time_lasts_and_an_unfinished_refit_is_dropped():
    assert refits(None, 10, is_forecast=False, max_bag=3) == [[10] * 3] * 2
    assert refits(55, 10, is_forecast=False, max_bag=4) == [[10] * 3, [10] * 2]
    assert refits(18.5, 1, is_forecast=False) == [[10], [9]]
    assert refits(14, 1, is_forecast=False) == [[10], []]
    with pytest.warns(UserWarning, match="latest rows"):
        refits(14, 1, is_forecast=True)


def test_challengers_get_time_after_a_race_that_uses_all_of_its_own():
    time = FalseTime()
    clock, plan = time.clock(100), ValidationPlan([])
    end = before_challengers(clock.extended_deadline(plan), trend=False, smooth=True).seconds
    time.seconds += end
    assert 80 < end < smooth_deadline(clock, plan).seconds <= 100
    assert before_challengers(clock.validation_deadline(plan), trend=True, smooth=True).seconds < 0.8 * end
