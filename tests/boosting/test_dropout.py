"""Dropout, a schedule of rates, `max_step` and `colsample_bylevel`."""

import numpy as np
import pytest
from helpers import classifier, fingerprint, forest_of, numbers, regressor, thirds

import fastboost as fb
from fastboost._core.options import Options
from fastboost.boosting.dropout import TreeHistory

X, Y = numbers(600)


def test_dropout_matches_a_twin_that_fits_one_tree_at_a_time():
    options = {"dropout": 0.3, "learning_rate": 0.5, "max_depth": 2}
    history, weights, values = TreeHistory([], 1, Options(n_estimators=9, **options).resolved()), [], []
    for _ in range(9):
        drop = history.draw()
        history.note(drop)
        kept = sum(weights[k] * values[k] for k in range(len(values)) if k not in drop.dropped) + np.full(600, Y.mean())

        class Residual(fb.Loss):
            def gradients(self, y, raw):
                return raw - y, 1.0

            def baseline(self, target):
                return np.zeros(1)

        values.append(regressor(1, loss=Residual(), learning_rate=0.5, max_depth=2).fit(X, Y - kept).predict(X))
        count = len(drop.dropped)
        weights = [weight * count / (count + 0.5) if k in drop.dropped else weight for k, weight in enumerate(weights)]
        weights.append(1 / (count + 0.5) if count else 1)
    assert min(weights) < 0.5
    np.testing.assert_allclose(
        regressor(9, **options).fit(X, Y).predict(X), Y.mean() + np.dot(weights, values), atol=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"subsample": 0.5, "subsample_freq": 3}, {"vector_leaves": True}], ids=str)
def test_with_dropout_the_history_is_that_of_the_shorter_fits(options):
    def fit(n_rounds, **arguments):
        model = classifier(n_rounds, dropout=0.2, learning_rate=0.9, **options, **arguments)
        return model.fit(X[:400], thirds(Y)[:400], eval_set=[(X[400:], thirds(Y)[400:])])

    stopped = fit(99, early_stopping_rounds=5)
    assert fingerprint(stopped) == fingerprint(fit(stopped.n_estimators_, n_jobs=2)) and stopped.n_estimators_ < 90
    chances = stopped.predict_proba(X[400:])[np.arange(200), thirds(Y)[400:].astype(int)]
    assert stopped.validation_score_ == pytest.approx(-np.log(chances).mean())


def test_held_out_rows_are_scored_with_the_weights_of_dropout():
    model = regressor(50, dropout=0.2, early_stopping_rounds=9).fit(X, Y)
    is_held = ~np.isnan(model.validation_predictions_)
    np.testing.assert_allclose(model.validation_predictions_[is_held], model.predict(X[is_held]))


def test_a_schedule_gives_each_round_its_rate(tmp_path):
    model = regressor(3, learning_rate=lambda number: [0.3, 0.3, 0][number]).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), regressor(2, learning_rate=0.3).fit(X, Y).predict(X))
    model.save(tmp_path / "model.fb")
    assert "schedule" in fb.load(tmp_path / "model.fb").describe() and callable(
        model.members_[0]["options"]["learning_rate"]
    )
    with pytest.raises(ValueError, match="learning_rate"):
        regressor(learning_rate=lambda number: np.nan).fit(X, Y)


@pytest.mark.parametrize("options", [{"dropout": 0.1}, {"learning_rate": abs}])
def test_the_automatic_mode_refuses_both(options):
    with pytest.raises(ValueError, match="plain fit"):
        fb.FastBoostRegressor(**options).fit(X, Y)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_max_step_bounds_the_leaves(loss):
    nodes = forest_of(regressor(loss=loss, max_step=0.2, learning_rate=0.5).fit(X, Y)).nodes
    assert np.abs(nodes["value"]).max() == pytest.approx(0.1)


@pytest.mark.parametrize("policy", ["depthwise", "leafwise"])
def test_the_nodes_of_a_level_share_their_columns(policy):
    forest = forest_of(regressor(9, colsample_bylevel=0.2, grow_policy=policy).fit(X, Y))
    splits = np.column_stack([forest.tree_of_node, forest.depths, forest.nodes["feature"]])[
        forest.nodes["feature"] >= 0
    ]
    assert len(np.unique(splits, axis=0)) == len(np.unique(splits[:, :2], axis=0)) and len(set(splits[:9, 2])) > 1
