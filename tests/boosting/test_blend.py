"""The choice of a blend's weights."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastboost.boosting.blend import BlendRule, choose_weights


def squared_error(scores):
    return float(np.mean(scores**2))


def weights_for(errors, *rule):
    return choose_weights(list(np.array(errors, float)), squared_error, BlendRule(*rule)).tolist()


def test_one_pick_takes_the_best_and_a_tie_the_first():
    assert weights_for([[3, 3], [1, 1], [2, 2]], 1) == [0, 1, 0]
    assert weights_for([[1, 1], [1, 1]], 5) == [1, 0]
    assert weights_for([[7, 7]], 5) == [1]


def test_errors_that_cancel_are_weighted_so_that_they_do():
    assert weights_for([[1, 1], [-3, -3], [5, 0]], 4) == [0.75, 0.25, 0]


def test_a_member_that_later_picks_make_useless_is_left_out():
    # The first is the best alone, and so the first pick, but the other two cancel exactly.
    assert weights_for([[0.6, 0.7], [1, -0.5], [-1, 0.5]], 3) == [0, 0.5, 0.5]


def test_with_a_close_gap_all_that_are_near_the_leader_stay_in():
    errors = [[1, 1], [1.02, 1.02], [1.1, 1.1]]
    assert weights_for(errors, 2) == [1, 0, 0]
    assert weights_for(errors, 2, 0.05) == [0.75, 0.25, 0]


def test_the_gap_also_holds_for_a_loss_below_zero():
    scores = [np.array([value]) for value in (-1.0, -0.97, -0.9)]
    assert choose_weights(scores, np.sum, BlendRule(2, 0.05)).tolist() == [0.75, 0.25, 0]


@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 10))
def test_weights_sum_to_one_and_a_convex_loss_is_never_worse_than_the_best_alone(seed, n_learners, n_picks):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(n_learners, 30)) * random.uniform(0.5, 2, (n_learners, 1)) + random.normal(size=30)
    weights = np.array(weights_for(errors, n_picks))
    assert weights.min() >= 0 and abs(weights.sum() - 1) < 1e-12 and np.count_nonzero(weights) <= n_picks
    assert squared_error(weights @ errors) <= min(map(squared_error, errors)) + 1e-12
