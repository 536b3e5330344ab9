"""Damaged files whose checksum is right. Each must be refused, or be a model that works. `make fuzz` runs 100,000."""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import chain, classifier, frame, notes, numbers, regressor, sales, thirds
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost.model.model import Model, model_data
from fastboost.model.storage import file

pytestmark = pytest.mark.slow

N_MUTANTS, N_PARTS = int(os.environ.get("FASTBOOST_MUTANTS", 2000)), 9
SAMPLES = Path(__file__).with_name("samples")
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    7,
    2**31,
    2**63,
    10**40,
    0.5,
    float("nan"),
    "",
    "category",
    "exp",
    [],
    [0],
    [[]],
    {},
]
ODD_WORDS = np.array([0, 1, 2, 3, 255, 2**31 - 1, 2**31, 2**32 - 1, 2**32 - 2, 0x7FF00000, 0x7FF80000], "<u4")


def seal(header, body):
    text = json.dumps(header).encode()
    if "lengths" in header:
        content = file.PREAMBLE.pack(file.MAGIC, 1, len(text)) + text + body
    else:
        version = 2 if "horizon" not in header else 4 if "max_age" in text.decode() else 3
        content = file.PREAMBLE.pack(file.MAGIC, version, len(text) + 1 + len(body)) + zlib.compress(
            text + b"\n" + body, 0
        )
    return content + file.CHECKSUM.pack(zlib.crc32(content))


def unseal(content):
    _, version, size = file.PREAMBLE.unpack_from(content)
    text, body = file._split(memoryview(content)[file.PREAMBLE.size : -4], size, version)
    return json.loads(text), bytes(body)


def mutate(header, body, random):
    header, body = json.loads(json.dumps(header)), bytearray(body)
    for _ in range(random.integers(1, 3)):
        kind, place = random.integers(4), random.integers(len(body) // 4) * 4
        if kind == 0:
            body[place + random.integers(4)] ^= 1 << random.integers(8)
        elif kind == 1:
            body[place : place + 4] = random.choice(ODD_WORDS).tobytes()
        else:
            parent, key = None, None
            item = header
            while isinstance(item, dict | list) and item and (parent is None or random.random() < 0.8):
                parent, key = (
                    item,
                    list(item if isinstance(item, dict) else range(len(item)))[random.integers(len(item))],
                )
                item = parent[key]
            if kind == 2:
                parent[key] = ODD_VALUES[random.integers(len(ODD_VALUES))]
            else:
                del parent[key]
    return seal(header, body)


def exercise(content, X):
    """Whether it loads. If so, using it raises nothing worse than a complaint about the table."""
    try:
        model = Model(file.decode(content))
    except fb.ModelFileError:
        return False
    try:
        with np.errstate(all="ignore"):
            model.describe()
            assert model.predict_raw(X).shape[0] == len(X)
            model.predict(X[:2])
            fb.shap_values(model, X[:9])
    except ValueError as error:
        assert "column" in str(error) or "features" in str(error)
    return True


@pytest.fixture(scope="module")
def originals():
    (X, y), (table, target) = numbers(300, missing=0.1), frame(300)
    tables = table.assign(note=notes(300)[0].note, code=notes(300)[0].code, nothing=np.nan)
    tables = tables.assign(price=table.visits.map("{} €".format), at=table.joined.map(pd.Timestamp.isoformat))
    survival = fb.FastBoostSurvival(n_estimators=2, max_depth=3).fit(X, np.exp(y), event=y < 1)
    derived = classifier(3, max_depth=4, derive_features=True, vector_leaves=True, colsample_bynode=0.3)
    oblique = fb.FastBoostRegressor(max_leaves=4, learning_rate=1, early_stopping_rounds=1).fit(X, np.nansum(X, axis=1))
    derived.fit(tables, thirds(target))
    directed = regressor(3, derive_features="all").fit(X, np.nansum(X, axis=1))
    assert len({each.kind for model in (derived, directed) for each in model_data(model).derived}) > 3
    files = [(file.encode(model_data(model)), rows) for model, rows in ((survival, X), (derived, tables), (oblique, X))]
    files.append((file.encode(model_data(directed)), X))
    shops, sold = sales(300)
    forecast = fb.FastBoostRegressor(effort="fast", max_leaves=3, learning_rate=1).fit(shops, sold, time=shops.day)
    assert model_data(oblique).terms and len(model_data(forecast).forests) > 1
    files.append((file.encode(model_data(forecast)), shops))
    branched = fb.FastBoostRegressor(effort="fast", max_leaves=3, learning_rate=1, early_stopping_rounds=1)
    assert len(model_data(branched.fit(*chain(20, 20))).record.branches) == 3
    files.append((file.encode(model_data(branched)), chain(25, 25)[0]))
    vectors = pd.DataFrame({"v": list(np.nan_to_num(X))})
    ordinal = classifier(3, loss="ordinal", derive_features="all").fit(vectors, thirds(np.nansum(X, axis=1)))
    files.append((file.encode(model_data(ordinal)), vectors))
    for name in ("format1", "format2"):
        files.append(((SAMPLES / f"{name}.fb").read_bytes(), pd.read_json(SAMPLES / f"{name}.json", orient="table")))
    return [(*unseal(content), rows) for content, rows in files]


@pytest.mark.filterwarnings("ignore:column .price.", "ignore:.*far ahead")
@pytest.mark.parametrize("part", range(N_PARTS))
def test_mutants(originals, part):
    random = np.random.default_rng(part)
    header, body, X = originals[part % len(originals)]
    loaded = [exercise(mutate(header, body, random), X) for _ in range(N_MUTANTS // N_PARTS)]
    assert 0 < sum(loaded) < len(loaded)


@given(st.recursive(st.sampled_from(ODD_VALUES), lambda item: st.lists(item, max_size=3)), st.data())
def test_any_value_in_the_header(originals, value, data):
    header, body, X = originals[1]
    name = data.draw(st.sampled_from(["n_columns", "link", "arrays", "columns", "derived"]))
    assert not exercise(seal(header | {name: value}, body), X)


def test_a_header_that_lacks_a_key_of_a_column_or_of_the_cutpoints_is_refused():
    X, y = frame(200)
    header, body = unseal(file.encode(model_data(classifier(2, loss="ordinal").fit(X, thirds(y)))))
    for entry in (header["ordinal"], header["columns"][-1]):
        for key in list(entry):
            value = entry.pop(key)
            with pytest.raises(fb.ModelFileError):
                file.decode(seal(header, body))
            entry[key] = value
    file.decode(seal(header, body))
