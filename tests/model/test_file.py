import copy
import gzip
import os
import pickle
import struct
import tracemalloc
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, fingerprint, fits_of_every_kind, forest_of, frame, numbers, regressor, thirds
from sklearn.base import clone

import fastboost as fb
from fastboost.model.model import model_data, scorer_of
from fastboost.model.record import TrainingRecord, ValidationResult
from fastboost.model.storage import file
from fastboost.model.storage.contents import put_together, take_apart

FITS = fits_of_every_kind(300)

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(scope="module")
def fitted():
    X, y = frame()
    return fb.FastBoostClassifier(effort="fast").fit(X, np.array(["low", "mid", "high"])[thirds(y)]), X


def test_a_model_survives_a_file_and_a_pickle(fitted, tmp_path):
    estimator, X = fitted
    estimator.save(tmp_path / "model.fb")
    for model in (fb.load(tmp_path / "model.fb"), pickle.loads(pickle.dumps(estimator)).model_):
        np.testing.assert_array_equal(model.predict_proba(X), estimator.predict_proba(X))
        np.testing.assert_array_equal(model.predict(X), estimator.predict(X))
        assert fingerprint(model) == fingerprint(estimator)
    assert (tmp_path / "model.fb").read_bytes() in pickle.dumps(estimator)
    assert os.listdir(tmp_path) == ["model.fb"]


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_sample_of_each_format_opens(version):
    rows = pd.read_json(SAMPLES / f"format{version}.json", orient="table")
    model = fb.load(SAMPLES / f"format{version}.fb")
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], rows["expected"], rtol=1e-9)
    assert fingerprint(pickle.loads(pickle.dumps(model))) == fingerprint(model)


def test_a_sample_with_branches_opens():
    rows = pd.read_csv(SAMPLES / "branches4.csv")
    np.testing.assert_allclose(fb.load(SAMPLES / "branches4.fb").predict(rows), rows["expected"], rtol=1e-9)


def test_format_1_keeps_every_byte_of_its_nodes():
    assert forest_of(fb.load(SAMPLES / "format1.fb")).nodes.tobytes() in (SAMPLES / "format1.fb").read_bytes()


@pytest.mark.parametrize("name", FITS)
def test_nothing_is_lost(name):
    model, arguments = FITS[name]
    model = clone(model).fit(**arguments)
    assert fingerprint(pickle.loads(pickle.dumps(model))) == fingerprint(model)


def test_a_default_model_takes_a_few_bytes_a_node():
    model = fb.FastBoostRegressor(effort="fast").fit(*numbers(3000))
    assert len(file.encode(model_data(model))) < 9 * len(forest_of(model).nodes)


@pytest.mark.parametrize(("n_real", "n_claimed"), [(100, 2**40), (10**8, 10**8), (10**8, 100)])
def test_a_file_that_claims_a_huge_size_is_refused_before_memory_is_spent(n_real, n_claimed):
    content = file.PREAMBLE.pack(file.MAGIC, 2, n_claimed) + zlib.compress(bytes(n_real), 1)
    tracemalloc.start()
    with pytest.raises(fb.ModelFileError, match="claims|stated size"):
        file.decode(content + file.CHECKSUM.pack(zlib.crc32(content)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_a_model_that_compresses_too_well_still_opens():
    model = regressor(1).fit({"a" * 3_000_000: [1, 2]}, [1, 2])
    assert pickle.loads(pickle.dumps(model)).model_.feature_names == model.model_.feature_names


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:2000] + bytes(512) + content[2512:],
        lambda content: content + b"\n",
        lambda content: b"",
        lambda content: pickle.dumps({}),
    ],
)
def test_a_damaged_file_is_refused(fitted, tmp_path, damage):
    fitted[0].save(path := tmp_path / "model.fb")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(fb.ModelFileError):
        fb.load(path)


def test_a_newer_format_says_so(tmp_path):
    regressor().fit(*numbers()).save(path := tmp_path / "model.fb")
    content = path.read_bytes()
    path.write_bytes(content[:12] + struct.pack("<I", 99) + content[16:])
    with pytest.raises(fb.ModelFileError, match="format 99.*upgrade"):
        fb.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    X, y = numbers()
    regressor().fit(X, y).save(path := tmp_path / "model.fb")
    before = path.read_bytes()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        classifier().fit(X, y > 0).save(path)
    assert path.read_bytes() == before
    assert os.listdir(tmp_path) == ["model.fb"]


def test_a_record_may_hold_what_only_a_later_release_knows():
    known = {"loss": "huber", "validation": {"metric": "mae", "score": 1.0}}
    later = known | {"new": 1, "validation": known["validation"] | {"new": 1}}
    header, body = take_apart(model_data(regressor(1).fit(*numbers())))
    record = put_together(header | {"record": later}, memoryview(body)).record
    assert record == TrainingRecord("huber", validation=ValidationResult("mae", 1.0))


@pytest.mark.filterwarnings("ignore:in column")
@pytest.mark.parametrize("version", [1, 2])
def test_an_older_model_still_takes_a_new_category_for_a_gap_and_now_ignores_case(version):
    rows = pd.read_json(SAMPLES / f"format{version}.json", orient="table")
    model = pickle.loads(pickle.dumps(fb.load(SAMPLES / f"format{version}.fb")))
    expected, as_gaps = model.predict_raw(rows), model.predict_raw(rows.assign(city=None))
    np.testing.assert_array_equal(model.predict_raw(rows.assign(city="Atlantis")), as_gaps)
    np.testing.assert_array_equal(model.predict_raw(rows.assign(city=rows["city"].str.upper() + " ")), expected)
    assert np.any(expected != as_gaps)


def old_model(name):
    """A model of format 1 from a pickle of release 0.1, or one of format 2 from the frozen sample."""
    folder = Path(__file__).parents[1] / "golden" / "pickles"
    version, name = name.split(": ")
    if version == "1":
        return pickle.loads((folder / f"{name}.pickle").read_bytes())[0].model_
    return pickle.loads(gzip.decompress((folder / f"format{version}.pickle.gz").read_bytes()))["models"][name][0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    ("name", "unknown"),
    [
        ("1: regressor", {"loss_parameters", "seed"}),
        ("1: quantiles", {"quantiles", "seed", "method"}),
        ("1: classifier", {"seed", "method"}),
        ("2: huber", {"loss_parameters", "seed"}),
        ("2: aft", {"loss_parameters"}),
        ("2: calibrated", set()),
        ("2: step", set()),
        ("3: huber", set()),
    ],
)
def test_what_an_old_file_does_not_say_is_unknown_even_after_a_save(name, unknown):
    model = old_model(name)
    for each in (model, pickle.loads(pickle.dumps(model))):
        record = model_data(each).record
        facts = {name: getattr(record, name) for name in ("loss_parameters", "quantiles", "seed")}
        facts["method"] = record.validation.method if record.validation else ""
        assert {name for name, value in facts.items() if value is None} == unknown
        assert None not in record.to_json().values()  # Release 0.3 would refuse the file.
        assert list(record.to_json()) == list(replace(record).to_json())  # The old file's order of keys is not kept.


def test_a_huber_loss_of_several_targets_has_no_one_delta_and_yet_is_known():
    X, y = numbers()
    model = pickle.loads(pickle.dumps(regressor(2, loss="huber").fit(X, np.column_stack([y, 9 * y]))))
    assert model_data(model).record.loss_parameters == {}


def test_a_missing_id_of_format_2_keeps_its_category_on_every_path():
    model = pickle.loads(pickle.dumps(old_model("2: columns")))
    schema, scorer = model_data(model).schema, scorer_of(model)
    (index,) = (index for index, column in schema.special.items() if column.reading == "id")
    nothing = dict.fromkeys(schema.names)
    for value, code in ((None, 0), (np.nan, 0), ("a new id", np.nan)):
        row = nothing | {schema.name(index): value}
        for found in (scorer.requests.features(row), scorer.features({name: [row[name]] for name in row})):
            np.testing.assert_equal(found[0, index], code)


def test_a_copy_is_the_model_itself_and_its_bytes_are_made_once():
    model = regressor().fit(*numbers()).model_
    assert copy.deepcopy(model) is copy.copy(model) is model and model.__getstate__() is model.__getstate__()
