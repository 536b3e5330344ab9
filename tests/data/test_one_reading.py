"""A value means the same whichever reader typed it, and whatever rows stand beside it."""

import datetime as dt
import io
import pickle
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import classifier, fingerprint, memoriser, regressor, run_c, run_onnx
from hypothesis import given, settings
from hypothesis import strategies as st

import fastboost as fb
from fastboost.model.model import model_data, scorer_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# Each column draws from one pool. No pool has two spellings of one value, which a reader could not keep apart.
POOLS = [
    ["1", "2", "3", "4+", "10"],
    ["true", "false", "unknown"],
    ["TRUE", "FALSE"],
    ["True", "0.5", "7", "x"],
    ["007", "010", "A1", "123"],
    ["1.10", "2.5", "1e3", "-0", "other"],
    ["0.5", "2", "-3.25", "1e-2"],
    ["oslo", "Lima", "são paulo", "7"],
    ["12345678901234567891", "9007199254740993", "-"],
    ["2024-01-31", "2024-02-29", "never"],
    ["2022-01", "2022-02", "2023-11"],
    ["2024-03-30 23:00:00+01:00", "2024-03-31 23:00:00+02:00", "2024-07-01 08:00:00+02:00"],
    ["5 km", "12 km", "1300.5 km"],
    [""],
]
READERS = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text)),
    "pandas with Arrow": lambda text: pd.read_csv(io.StringIO(text), dtype_backend="pyarrow"),
    "polars": lambda text: pl.read_csv(io.StringIO(text), infer_schema_length=None),
}


def as_csv(rows):
    return "\n".join(",".join(row) for row in [[f"c{index}" for index in range(len(rows[0]))], *rows]) + "\n"


@pytest.mark.slow
@settings(max_examples=120)
@given(st.data(), st.lists(st.sampled_from(POOLS), min_size=2, max_size=4), st.integers(0, 999))
def test_any_piece_of_a_file_is_read_as_it_is_within_the_whole(data, pools, seed):
    random, (first_reader, reader) = np.random.default_rng(seed), data.draw(st.permutations(list(READERS.values())))[:2]

    def draw(n_rows, extra):
        return np.column_stack([random.choice([*pool, *extra(pool)], n_rows) for pool in pools]).tolist()

    training = [[pool[row % len(pool)] for pool in pools] for row in range(5)] + draw(40, lambda _: [""] * (seed % 2))
    # Next month has gaps, and new values wherever training had words or nothing.
    new = draw(
        12, lambda pool: ["", *(["55", "new"] if pool[-1].isalpha() and pool[0] != "TRUE" or not pool[0] else [])]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = regressor(8, derive_features=True, reg_lambda=0).fit(
            first_reader(as_csv(training)), random.normal(size=45)
        )
        whole = model.predict(READERS["pandas"](as_csv(new)))
        np.testing.assert_array_equal(model.predict(reader(as_csv(new))), whole)
        for start in range(0, 12, size := data.draw(st.integers(1, 3))):
            piece = reader(as_csv(new[start : start + size]))
            np.testing.assert_array_equal(model.predict(piece), whole[start : start + size])
        rows = [{f"c{index}": value or None for index, value in enumerate(row)} for row in new]
        np.testing.assert_array_equal(model.predict(rows), whole)


CATEGORIES = ["1", "2.5", "007", "true", "Oslo", "Örebro ", "4+", "x" * 300]
SPELLINGS = [
    ["1", 1, 1.0, " 1", "1.0"],
    ["2.5", 2.5, np.float32(2.5), "2.5 "],
    ["007", 7, "7"],
    ["true", "TRUE", " True "],
    ["Oslo", "OSLO", "oslo "],
    ["Örebro ", "örebro", "ÖREBRO"],
    ["4+", " 4+"],
    ["x" * 300],
]


@pytest.fixture(scope="module")
def model():
    return memoriser().fit({"c": [*CATEGORIES, None] * 20 + ["Oslo"]}, [*range(8), -5] * 20 + [4])


def test_every_spelling_finds_its_category_in_every_path(model, tmp_path):
    values = [value for spellings in SPELLINGS for value in spellings] + [None, "", "NA", "elsewhere", "8"]
    expected = [code for code, spellings in enumerate(SPELLINGS) for _ in spellings] + [-5, -5, -5, 4, 4]
    table = pd.DataFrame({"c": pd.Series(values, dtype=object)})
    texts = table.map(lambda value: None if value is None else str(value))
    found = [
        model.predict(table),
        model.predict(pd.concat([table] * 9))[: len(values)],
        pickle.loads(pickle.dumps(model)).predict({"c": values}),
        [model.predict({"c": value})[0] for value in values],
        *(run_c(model, each, tmp_path)[0, :, 0] for each in (table, texts)),
        *(run_onnx(model, texts, ml_opset=opset)[0] for opset in (5, 3)),
    ]
    np.testing.assert_allclose(found, [expected] * len(found), atol=1e-5)
    assert model.predict([{"c": True}, {"c": 1}, {"c": "4+"}]).round().tolist() == [3, 0, 6]
    assert run_onnx(model, texts[:0])[0].shape == (0,)


def test_c_ignores_the_case_of_any_alphabet_and_any_outer_space(tmp_path):
    labels = ["ΟΔΟΣ", "straße", "İzmir", "Kyiv", "名前"]
    model, values = (
        memoriser().fit({"c": labels}, range(5)),
        ["οδος\t", "\xa0STRAẞE\xa0", "İZMIR", "\u212aYIV\n", " 名前"],
    )
    np.testing.assert_allclose(
        [model.predict({"c": values}), run_c(model, {"c": values}, tmp_path)[0, :, 0]], [range(5)] * 2, atol=1e-9
    )


def test_a_spelling_that_fits_two_categories_is_neither_and_a_number_gets_a_warning(tmp_path):
    model = memoriser().fit({"c": ["007", "7", "YES", "yes", "no", "no", "no", None] * 9}, [0, 1, 2, 3, 4, 4, 4, 9] * 9)
    table = pd.DataFrame({"c": ["007", "7", "YES", "yes", " 007", "07", "Yes"]})
    for found in (model.predict(table), run_c(model, table, tmp_path)[0, :, 0], run_onnx(model, table)[0]):
        np.testing.assert_allclose(found, [0, 1, 2, 3, 0, 4, 4], atol=1e-9)
    for rows in ({"c": 7}, {"c": [7] * 200}):
        with pytest.warns(UserWarning, match="column 'c' has the value 7.*'007' or '7'.*dtype=str"):
            assert model.predict(rows)[0] == pytest.approx(1)
    with pytest.warns(UserWarning, match="column 'c' has the value 7 beside several"):
        regressor().fit({"c": [7, "007", "7", "X"] * 3}, range(12))


def test_numbers_for_a_column_of_words_get_a_warning_and_an_answer():
    model = memoriser().fit({"c": ["a", "b", "b"]}, [0, 1, 1])
    with pytest.warns(UserWarning, match="column 'c'.* 3 where it had 'a'"):
        assert model.predict({"c": 3}) == model.predict({"c": ["new", 3]})[1]


def test_a_long_file_gives_one_model_in_memory_and_in_chunks():
    codes = ["7", "8", "7", "8", "X", "X", "8", "", "7", "8"] * 3
    text, y = as_csv([[code, "1"] for code in codes]), np.arange(30) % 10
    expected = regressor().fit(READERS["pandas"](text), y)
    chunks = list(pd.read_csv(io.StringIO(text), chunksize=2))
    assert {type(value) for value in pd.concat(chunks)["c0"]} == {int, float, str}
    batches = [(chunk, y[chunk.index]) for chunk in chunks]
    for model in (regressor().fit(pd.concat(chunks), y), regressor().fit(fb.Dataset.from_batches(lambda: batches))):
        assert model_data(model).schema[0] == model_data(expected).schema[0] and fingerprint(model) == fingerprint(
            expected
        )


@pytest.mark.parametrize("x", [[1, 2], [1.5, 2.5]])
def test_a_column_that_was_empty_in_training_takes_anything(x):
    table, later = pd.DataFrame({"x": x, "remark": np.nan}), pd.DataFrame({"x": x, "remark": ["called back", None]})
    model = pickle.loads(pickle.dumps(memoriser().fit(table, [1, 2], eval_set=[(later, [1, 2])])))
    for remark in ("called back", dt.date(2024, 1, 1), [1]):
        assert model.predict([{"x": x[1], "remark": remark}]) == pytest.approx(2)
    later = later.assign(x=x[0])
    updated = memoriser(n_estimators=5).fit(later, [1, 9], init_model=model)
    np.testing.assert_allclose(updated.predict(later), [1, 9])


def test_a_blank_string_is_a_gap_unless_there_are_real_gaps_too():
    assert memoriser().fit({"c": ["a", "a", ""]}, [0, 0, 1]).predict({"c": None}) == pytest.approx(1)
    both = {"c": ["a", "", None]}
    np.testing.assert_allclose(memoriser().fit(both, [0, 1, 2]).predict(both), [0, 1, 2], atol=1e-9)


def test_a_boolean_column_takes_its_words_and_a_typed_date_finds_its_text():
    model = memoriser().fit({"paid": [True, False], "since": ["2024-01-31", "never"]}, [1, 2])
    features = scorer_of(model).features({"paid": ["true", " FALSE"], "since": [dt.date(2024, 1, 31), None]})
    np.testing.assert_array_equal(features, [[1, 0], [0, np.nan]])


def test_a_gap_s_marker_is_a_gap_whichever_reader_kept_it():
    text, y = "region,price\n" + "EU,1.5\nEU,NA\nAS,2.5\nNA,2.5\n" * 3, [1, 2, 3, 9] * 3
    for first in READERS.values():
        model = memoriser().fit(first(text), y)
        np.testing.assert_allclose([model.predict(reader(text)) for reader in READERS.values()], [y] * 3)


def test_a_long_id_is_not_taken_for_its_neighbour_unless_a_float_has_rounded_it():
    model = memoriser().fit({"c": [str(10**18 + 1), "x", "x"]}, [9, 1, 1])
    found = [model.predict({"c": value})[0] for value in (str(10**18), str(10**18 + 2), 10**18 + 2, 1e18)]
    np.testing.assert_allclose(found, [1, 1, 1, 9])


def test_a_time_of_day_is_the_same_as_text_and_typed():
    typed, texts = {"c": [dt.time(9), dt.time(11, 30)]}, {"c": ["09:00:00", "11:30:00"]}
    for first, second in ((typed, texts), (texts, typed)):
        np.testing.assert_allclose(memoriser().fit(first, [1, 2]).predict(second), [1, 2])


def test_classes_that_differ_only_in_case_are_refused_unless_they_are_categories():
    with pytest.raises(ValueError, match="y has the classes 'Yes' and 'yes '.*categorical"):
        classifier().fit([[1], [2], [3]], ["no", "Yes", "yes "])
    assert len(classifier().fit([[1], [2], [3]], pd.Categorical(["no", "Yes", "yes "])).classes_) == 3


@pytest.mark.parametrize("n_levels", [3, 40])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_spellings_of_one_category_give_the_model_of_the_clean_column(n_levels, is_streamed):
    random = np.random.default_rng(0)
    codes = random.integers(n_levels, size=2000)
    clean, y = [f"Town {code}x" for code in codes], np.sin(codes) + random.normal(size=2000)
    typed = [random.choice([*[each] * 9, each.lower(), each.upper(), f"{each} "]) for each in clean]
    rows = fb.Dataset.from_batches(lambda: [({"c": typed[:700]}, y[:700]), ({"c": typed[700:]}, y[700:])])
    model = regressor().fit(rows) if is_streamed else regressor().fit({"c": typed}, y)
    np.testing.assert_array_equal(model.predict({"c": typed}), regressor().fit({"c": clean}, y).predict({"c": clean}))


@pytest.mark.parametrize("labels, effect", [(["AA", "Aa", "aa"], 0), (["AA", "Aa", "aa", "untyped"], 2)])
def test_genotypes_stay_apart(labels, effect):
    codes = np.arange(300) % len(labels)
    y = effect * codes + np.random.default_rng(0).normal(size=300)
    assert f"category: {', '.join(labels)}" in regressor().fit({"gene": np.array(labels)[codes]}, y).describe()


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["a", None, "b"], pa.string_view()),
        pa.array([b"a", None, b"b"], pa.binary_view()),
        pa.DictionaryArray.from_arrays(pa.array([0, None, 1], pa.uint8()), pa.array(["a", "b"])),
        pa.array([uuid.UUID(int=1).bytes, None, uuid.UUID(int=2).bytes], pa.binary(16)).cast(
            pa.uuid() if hasattr(pa, "uuid") else pa.binary(16)  # the oldest PyArrow has no such type
        ),
    ],
    ids=lambda values: str(values.type),
)
def test_arrow_types_inside_pandas_are_read_alike_at_any_length(values):
    table = pa.table({"c": pa.concat_arrays([values] * 60)})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    model = memoriser().fit(frame, np.arange(180) % 3)
    for rows in (frame, frame[:3], table, table.slice(0, 3).to_pylist()):
        np.testing.assert_allclose(model.predict(rows)[:3], [0, 1, 2], atol=1e-9)
