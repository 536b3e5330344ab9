import numpy as np
import pytest
from helpers import classifier, forest_of, frame, numbers, regressor
from hypothesis import given, settings
from hypothesis import strategies as st

import fastboost as fb
from fastboost.model.model import model_data

SHAPES = st.sampled_from(
    [
        {},
        {"grow_policy": "leafwise"},
        {"grow_policy": "symmetric"},
        {"tree_method": "exact"},
        {"tree_method": "grid"},
        {"tree_method": "grid", "grow_policy": "symmetric"},
        {"update": "gradient", "reg_alpha": 0.3},
        {"subsample": 0.5, "sampling": "mvs", "colsample_bynode": 0.6},
    ]
)
LOSSES = [
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "log_loss",
    "lambdarank",
]


def assert_monotone(model, X, signs):
    for feature, sign in enumerate(signs):
        swept = np.repeat(X[:25], 60, axis=0)
        swept[:, feature] = np.tile(np.linspace(-3, 3, 60), 25)
        predicted = getattr(model, "decision_function", model.predict)(swept).reshape(25, 60, -1)
        assert np.all(sign * np.diff(predicted, axis=1) >= 0)


@settings(max_examples=120)
@given(seed=st.integers(0, 10**6), loss=st.sampled_from(LOSSES), shape=SHAPES, missing=st.sampled_from([0, 0.2]))
def test_monotone_constraints_hold_exactly(seed, loss, shape, missing):
    X, y = numbers(300, 4, seed, missing)
    options = {"loss": loss, "learning_rate": 0.5, "monotone_constraints": [1, -1, 1, 0], **shape}
    if loss == "log_loss":
        model = classifier(**options).fit(X, y > 0)
    elif loss == "lambdarank":
        model = fb.FastBoostRanker(n_estimators=10, **options).fit(X, y.clip(0, 3).round(), qid=np.arange(300) % 20)
    else:
        model = regressor(**options, **({"quantile": [0.2, 0.8]} if loss == "quantile" else {})).fit(X, np.exp(y / 2))
    assert_monotone(model, X, [1, -1, 1])


def test_monotone_constraints_hold_in_the_automatic_mode_and_still_learn():
    X, y = numbers(400, 4, missing=0.1)
    model = fb.FastBoostRegressor(monotone_constraints={0: -1, 3: 1}).fit(X, y)
    assert_monotone(model, X, [-1, 0, 0, 1])
    assert model.score(X, y) > 0.5


def paths(model):
    sources = model_data(model).layout.sources
    for tree in forest_of(model):
        above = {0: set()}
        for index, node in enumerate(tree.nodes):
            if node["feature"] >= 0:
                above[node["left"]] = above[node["left"] + 1] = above[index] | set(sources[node["feature"]].columns)
        yield from above.values()


@given(seed=st.integers(0, 10**6), shape=SHAPES, groups=st.lists(st.sets(st.integers(0, 5), min_size=1), max_size=3))
def test_interaction_constraints_hold_on_every_path(seed, shape, groups):
    model = regressor(5, interaction_constraints=list(map(sorted, groups)), **shape).fit(*numbers(300, 6, seed))
    assert all(len(path) < 2 or any(path <= group for group in groups) for path in paths(model))


def test_interaction_constraints_bind_derived_features():
    model = fb.FastBoostRegressor(interaction_constraints=[["age", "city"], ["job", "member"]]).fit(*frame(1500))
    assert model_data(model).derived
    assert all(len(path) < 2 or path in ({0, 2}, {3, 4}) for path in paths(model))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone_constraints": {"city": 1}}, "categories of 'city'"),
        ({"monotone_constraints": {"agee": 1}}, "'agee'"),
        ({"monotone_constraints": [1, 0]}, "2 values"),
        ({"monotone_constraints": {"age": 2}}, "1, -1 or 0"),
        ({"interaction_constraints": ["age", "job"]}, "list of lists"),
    ],
)
def test_bad_constraints_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(*frame())
