"""The choice of a blend's weights."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastboost.auto.blend import choose_weights


def squared_error(scores):
    return float(np.mean(scores**2))


def weights_for(errors, n_picks):
    return choose_weights(list(np.array(errors, float)), squared_error, n_picks).tolist()


def test_one_pick_takes_the_best_and_a_tie_the_first():
    assert weights_for([[3, 3], [1, 1], [2, 2]], 1) == [0, 1, 0]
    assert weights_for([[1, 1], [1, 1]], 5) == [1, 0]
    assert weights_for([[7, 7]], 5) == [1]


def test_errors_that_cancel_are_weighted_so_that_they_do():
    assert weights_for([[1, 1], [-3, -3], [5, 0]], 4) == [0.75, 0.25, 0]


def test_a_learner_that_is_poor_alone_joins_if_it_helps_the_mean():
    assert weights_for([[1, 1], [1.1, 1.1], [-2, -2]], 3) == [2 / 3, 0, 1 / 3]


@given(st.integers(0, 999), st.integers(2, 6), st.integers(2, 10))
def test_weights_sum_to_one_and_each_pick_is_the_best_next_one(seed, n_learners, n_picks):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(n_learners, 30)) * random.uniform(0.5, 2, (n_learners, 1)) + random.normal(size=30)
    weights = np.array(weights_for(errors, n_picks))
    assert weights.min() >= 0 and abs(weights.sum() - 1) < 1e-12 and np.count_nonzero(weights) <= n_picks
    before = np.array(weights_for(errors, n_picks - 1)) @ errors * (n_picks - 1)
    assert np.isclose(squared_error(weights @ errors), min(squared_error((before + each) / n_picks) for each in errors))
