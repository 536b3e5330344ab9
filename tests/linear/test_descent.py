import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from fastboost import GradientDescentRegressor

X, Y = np.arange(1.0, 6)[:, None], [3, 5, 7, 9, 11]


@pytest.mark.parametrize(
    ("average", "n_steps", "theta"), [(True, 1151, [0.9410, 2.0163]), (False, 419, [0.9882, 2.0033])]
)
def test_the_worked_example(average, n_steps, theta):
    model = GradientDescentRegressor(learning_rate=0.01, tol=1e-4, average=average).fit(X, Y)
    assert model.n_iter_ == n_steps
    np.testing.assert_allclose([model.intercept_, *model.coef_], theta, atol=1e-4)
    assert np.all(np.diff(model.history_["loss"]) < 0)
    if average:
        np.testing.assert_allclose(model.history_["gradient"][:2], [[-7, -25], [-6.18, -22.04]])


def test_newton_lands_in_one_step_with_collinear_columns():
    collinear = np.hstack([X, 1e6 * X, X * 0])
    model = GradientDescentRegressor(solver="newton").fit(collinear, Y)
    assert model.n_iter_ == 1
    np.testing.assert_allclose(model.predict(collinear), Y)


def test_the_automatic_rate_converges():
    np.testing.assert_allclose(GradientDescentRegressor().fit(X, Y).coef_, [2])


def test_a_diverging_rate_gives_the_largest_stable_one():
    limit = 2 / np.linalg.eigvalsh([[1, 3], [3, 11]]).max()
    with pytest.raises(ValueError, match=f"{limit:.6g}"):
        GradientDescentRegressor(learning_rate=0.17).fit(X, Y)


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning):
        assert GradientDescentRegressor(max_iter=5).fit(X, Y).n_iter_ == 5
