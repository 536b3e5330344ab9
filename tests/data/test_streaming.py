import gc
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import classifier, cut, fingerprint, fits_of_every_kind, frame, notes, numbers, regressor, run_python
from sklearn.base import clone

import fastboost as fb
from fastboost.auto import folds
from fastboost.data import bins
from fastboost.data.dataset import unpack
from fastboost.data.matrix import Storage, StreamedMatrix, spooled
from fastboost.model.model import model_data

FITS = fits_of_every_kind()


def streamed(arguments, **options):
    return fb.Dataset.from_batches(lambda: cut(arguments, [5, 5, 333, 700]), page_bytes=2000, **options)


@pytest.mark.slow
@pytest.mark.parametrize("sample_rows", [200_000, 100])
@pytest.mark.parametrize(("model", "arguments"), FITS.values(), ids=FITS)
def test_a_stream_gives_the_model_of_the_whole_table(model, arguments, sample_rows, monkeypatch):
    monkeypatch.setattr(bins, "SAMPLE_ROWS", sample_rows)
    dataset = streamed(arguments, max_bins=20)
    assert len(unpack(dataset)[1].pages) > 1
    assert fingerprint(clone(model).fit(dataset)) == fingerprint(clone(model).set_params(max_bins=20).fit(**arguments))


def test_a_large_automatic_fit_an_eval_set_and_a_warm_start(monkeypatch):
    monkeypatch.setattr(folds, "MAX_RACE_ROWS", 800)
    monkeypatch.setattr(folds, "SAMPLE_ROWS", 400)
    model, arguments = FITS["automatic"]
    assert fingerprint(clone(model).fit(streamed(arguments))) == fingerprint(clone(model).fit(**arguments))
    other = dict(zip("Xy", frame(seed=1), strict=True))
    resumed = regressor(6).fit(
        streamed(arguments), eval_set=[streamed(other)], init_model=regressor(3).fit(**arguments)
    )
    whole = regressor(6).fit(**arguments, eval_set=[other])
    assert fingerprint(resumed) == fingerprint(whole)
    assert resumed.history_["eval_0"]["rmse"][-1] == whole.history_["eval_0"]["rmse"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("table", [numbers, frame, notes])
def test_a_default_fit_reads_its_source_once_unless_the_disk_is_short(table, monkeypatch):
    arguments, passes = dict(zip("Xy", table(900), strict=True)), []
    dataset = fb.Dataset.from_batches(lambda: passes.append(1) or cut(arguments, [400]))
    assert len(passes) <= 4
    passes.clear()
    model = fb.FastBoostRegressor(learning_rate=0.7)
    expected = fingerprint(model.fit(dataset))
    assert len(passes) == 1
    monkeypatch.setattr("fastboost.data.matrix.MAX_DISK_SHARE", 0)
    assert fingerprint(model.fit(dataset)) == expected
    assert len(passes) > 2


def test_a_pass_after_a_failed_one_has_all_rows():
    failures = [OSError("a lost connection")]

    def read():
        yield np.zeros((2, 1))
        if failures:
            raise failures.pop()
        yield np.ones((1, 1))

    matrix = spooled(StreamedMatrix((3, 1), read, [], Storage(None, 100)))
    with pytest.raises(OSError, match="lost connection"):
        list(matrix.read())
    assert np.vstack(list(matrix.read())).tolist() == [[0], [0], [1]]


def test_files_that_differ_in_form_read_as_one_table(tmp_path):
    X, y = frame()
    X.loc[:199, ["age", "city"]] = None
    table = X.assign(target=y, weight=np.arange(600) % 3)
    first = pa.Table.from_pandas(table[:200].drop(columns="city"), preserve_index=False).add_column(
        2, "city", pa.nulls(200)
    )
    pq.write_table(first, tmp_path / "0.parquet", row_group_size=70)
    table[200:400].iloc[:, ::-1].astype({"city": "category", "visits": float}).set_index(np.arange(200) * 3).to_parquet(
        tmp_path / "1.parquet"
    )
    table[400:].assign(job=lambda rows: rows["job"].cat.set_categories(["smith", "pilot", "nurse", "cook"])).to_parquet(
        tmp_path / "2.parquet"
    )
    table[:0].to_parquet(tmp_path / "3.parquet")
    (tmp_path / "pages").mkdir()
    expected = fingerprint(regressor().fit(X, y, table["weight"]))
    for paths in (tmp_path, str(tmp_path / "*.parquet"), sorted(tmp_path.glob("*.parquet"))):
        dataset = fb.Dataset.from_parquet(paths, target="target", sample_weight="weight", folder=tmp_path / "pages")
        assert fingerprint(regressor().fit(dataset)) == expected
    del dataset  # on Windows, the file of pages has a name while it is open
    gc.collect()
    assert not list((tmp_path / "pages").iterdir())


@pytest.mark.parametrize(
    ("other", "name"), [({"a": ["x"], "y": [1]}, "a"), ({"a": [1], "b": [2], "y": [1]}, "b"), ({"a": [1]}, "y")]
)
def test_a_real_mismatch_names_the_file_and_the_column(tmp_path, other, name):
    pd.DataFrame({"a": [1, 2], "y": [0, 1]}).to_parquet(tmp_path / "first.parquet")
    pd.DataFrame(other).to_parquet(tmp_path / "second.parquet")
    with pytest.raises(ValueError, match=f"second.parquet.*'{name}'"):
        fb.Dataset.from_parquet(tmp_path, target="y")


def test_an_iterator_that_runs_out_is_refused():
    once = iter([numbers()])
    with pytest.raises(ValueError, match="from one pass to the next"):
        fb.Dataset.from_batches(lambda: once)


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error():
    pytest.importorskip("resource")
    code = """
import resource
from helpers import *
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
try:
    fb.Dataset.from_batches(lambda: [numbers(50_000)])
except OSError as error:
    print(error)
"""
    assert "is full" in run_python(code)


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet"])
def test_partitioned_folders_give_their_columns(pattern, tmp_path):
    X, y = frame()
    table = X[["age", "job", "visits"]].astype({"job": str}).replace({"job": {"cook": "a/b c"}}).assign(y=y)
    table = table.sort_values(["job", "visits"])
    table.to_parquet(tmp_path / "run=1", partition_cols=["job", "visits"], index=False)
    streamed = regressor().fit(fb.Dataset.from_parquet(tmp_path / "run=1" / pattern, "y"))
    assert fingerprint(streamed) == fingerprint(regressor().fit(table.drop(columns="y"), table["y"]))


def test_only_a_dataset_in_memory_can_be_pickled():
    X, y = {"x": [1.0, 2.0]}, [1.0, 2.0]
    assert regressor(2).fit(pickle.loads(pickle.dumps(fb.Dataset(X, y)))).n_estimators_ == 2
    with pytest.raises(TypeError, match="streamed Dataset cannot be pickled"):
        pickle.dumps(fb.Dataset.from_batches(lambda: [X | {"y": y}], target="y"))


def in_halves(table, **roles):
    return fb.Dataset.from_batches(lambda: [table[:50], table[50:]], **roles)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (regressor, pd.to_timedelta(range(100), "D"), "holds text or times"),
        (classifier, pd.to_datetime(["2020-01-01", "2021-01-01"] * 50), "y holds times"),
        (classifier, [b"no", b"yes"] * 50, "y holds bytes labels"),
    ],
)
def test_a_target_that_is_refused_whole_is_refused_in_batches(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(in_halves(pd.DataFrame({"x": range(100), "y": y}), target="y"))


def test_targets_in_a_list_keep_their_names_and_types():
    grades = pd.Categorical.from_codes(np.arange(100) % 3, ["low", "middle", "high"], ordered=True)
    table = pd.DataFrame({"x": range(100), "a": 1.0, "b": 2.0})
    with pytest.raises(ValueError, match="targets are matched by position"):
        regressor().fit(in_halves(table, target=["a", "b"]), eval_set=[in_halves(table, target=["b", "a"])])
    model = classifier(loss="ordinal").fit(in_halves(table.assign(grade=grades), target=["grade"]))
    assert model.classes_.tolist() == ["low", "middle", "high"]


def test_a_blank_batch_without_weight_changes_nothing():
    table = pd.DataFrame({"city": [None] * 50 + list("aabcc") * 10, "y": range(100), "w": np.arange(100) // 50})
    whole = regressor().fit(table[["city"]], table["y"], table["w"])
    in_batches = regressor().fit(in_halves(table, target="y", sample_weight="w"))
    assert model_data(in_batches).schema[0] == model_data(whole).schema[0]
