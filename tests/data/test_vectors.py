"""A column of vectors, such as embeddings."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fingerprint, regressor

import fastboost as fb


def products(n_rows, width=48, seed=0):
    random = np.random.default_rng(seed)
    vectors, size = random.normal(size=(n_rows, width)).astype(np.float32), random.normal(size=n_rows)
    y = vectors @ np.random.default_rng(9).normal(size=width) + 3 * (size > 0) + random.normal(size=n_rows)
    return pd.DataFrame(
        {"size": size, "words": [None if row % 50 == 7 else each for row, each in enumerate(vectors)]}
    ), y


(X, Y), (LATER, TRUTH) = products(1000), products(500, seed=1)
LISTS = [each if each is None else each.tolist() for each in X.words]
CONTAINERS = {
    "lists": lambda: {"size": X["size"].tolist(), "words": LISTS},
    "records": lambda: json.loads(json.dumps([{"words": a, "size": b} for a, b in zip(LISTS, X["size"], strict=True)])),
    "arrow": lambda: pa.table({"size": X["size"], "words": pa.chunked_array([LISTS[:9], LISTS[9:]])}),
    "arrow, fixed": lambda: pa.table({"size": X["size"], "words": pa.array(LISTS, pa.list_(pa.float32(), 48))}),
    "pandas on arrow": lambda: X.assign(words=pd.array(LISTS, pd.ArrowDtype(pa.list_(pa.float64())))),
    "polars": lambda: pl.DataFrame({"size": X["size"].to_numpy(), "words": LISTS}),
    "polars, fixed": lambda: pl.DataFrame(
        {"size": X["size"].to_numpy(), "words": pl.Series(LISTS, dtype=pl.Array(pl.Float32, 48))}
    ),
    "a matrix": lambda: {"size": X["size"], "words": np.array([each or [np.nan] * 48 for each in LISTS])},
}


@pytest.fixture(scope="module")
def model():
    return pickle.loads(pickle.dumps(fb.FastBoostRegressor(learning_rate=0.3).fit(X, Y)))


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_reads_alike(model, name):
    table = CONTAINERS[name]()
    np.testing.assert_array_equal(model.predict(table), model.predict(X))
    if name != "records":
        assert fingerprint(regressor(2).fit(table, Y)) == fingerprint(regressor(2).fit(X, Y))


def test_a_linear_signal_is_found_by_smooth_members_and_by_directions(model):
    assert model.score(LATER, TRUTH) > 0.93 and "smooth" in [member["learner"] for member in model.members_]
    assert fb.FastBoostRegressor(effort="fast", learners=["trees"]).fit(X, Y).score(LATER, TRUTH) > 0.9


def test_a_plain_fit_splits_on_the_coordinates():
    table = {"words": np.random.default_rng(0).normal(size=(500, 40))}
    y = table["words"][:, 33] > 0.5
    assert regressor(60).fit(table, y).score(table, y) > 0.98


def test_it_is_one_column(model):
    explanation = fb.shap_values(model, LATER)
    assert model.n_features_in_ == 2 and explanation.values.shape == (500, 2) and "vector of 48" in model.describe()
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(LATER))
    np.testing.assert_allclose(fb.shap_interaction_values(model, LATER[:5]).values.sum(axis=2), explanation.values[:5])
    assert np.corrcoef(explanation.values[:, 0], LATER["size"] > 0)[0, 1] > 0.75
    size, words = fb.importances(model, "permutation", LATER, TRUTH)
    assert words > 10 * size > 0 and fb.drift(model, LATER)["missing"].max() == 0.02
    updated = fb.FastBoostRegressor().fit(LATER, TRUTH + 5, init_model=model)
    assert pickle.loads(pickle.dumps(updated)).score(X, Y + 5) > 0.9


def test_a_dict_of_scalars_and_a_vector_is_one_row(model):
    for row in (0, 7):
        assert model.predict({"size": X["size"][row], "words": LISTS[row]}) == pytest.approx(
            model.predict(X[row : row + 1])
        )
    alone = regressor().fit(X[["words"]], Y)
    assert [len(alone.predict({"words": each})) for each in (LISTS[0], LISTS[6:9])] == [1, 3]


def test_refusals(model):
    ragged = X.assign(words=[each[:5] if row == 3 else each for row, each in enumerate(LISTS)])
    for call in (
        lambda: model.predict(ragged),
        lambda: regressor().fit(ragged, Y),
        lambda: model.predict(pa.table(ragged)),
    ):
        with pytest.raises(ValueError, match="column 'words'.*row 3 has 5 numbers, where 48"):
            call()
    for call in (
        lambda: model.predict(X.assign(words=1.0)),
        lambda: regressor().fit(X.assign(words=[["a", 1]] * 1000), Y),
        lambda: regressor(monotone_constraints={"words": 1}).fit(X, Y),
        lambda: regressor(categorical_features=["words"]).fit(X, Y),
        lambda: fb.to_c(model),
        lambda: fb.to_onnx(model),
        lambda: fb.plot.partial_dependence(model, X, "words"),
    ):
        with pytest.raises(ValueError, match="'words'"):
            call()


@pytest.mark.parametrize("spell", [str, lambda each: str(np.array(each)), lambda each: str(tuple(each))])
def test_vectors_that_have_become_text_get_a_warning(spell):
    table = X.assign(words=[each and spell(each) for each in LISTS])
    with pytest.warns(fb.warnings.ReadingWarning, match="'words' looks like vectors"):
        regressor(2).fit(table, Y)
    with warnings.catch_warnings(action="error"):
        regressor(2, categorical_features=["words"]).fit(table, Y)
        regressor(2).fit(X.assign(words=[f"({row}) 2, 3, 4 Main Street by the old mill" for row in range(len(X))]), Y)


@pytest.mark.parametrize("dtype", [bool, int, np.float32])
def test_a_masked_number_in_a_matrix_is_missing(dtype):
    random = np.random.default_rng(0)
    masked = np.ma.masked_array((random.random((200, 3)) < 0.5).astype(dtype), random.random((200, 3)) < 0.3)
    plain = {"words": masked.astype(float).filled(np.nan)}
    fitted = regressor().fit(plain, masked.mask.sum(axis=1))
    np.testing.assert_array_equal(fitted.predict({"words": masked}), fitted.predict(plain))
