"""Damaged files whose checksum is right. Each must be refused, or be a model that works. `make fuzz` runs 100,000."""

import json
import os
import zlib

import numpy as np
import pytest
from helpers import frame, numbers, regressor, thirds
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost.model import file
from fastboost.model.model import Model, model_data

N_MUTANTS, N_PARTS = int(os.environ.get("FASTBOOST_MUTANTS", 2000)), 4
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
    content = file.PREAMBLE.pack(file.MAGIC, file.VERSION, len(text)) + text + bytes(body)
    return content + file.CHECKSUM.pack(zlib.crc32(content))


def unseal(model):
    content = file.encode(model_data(model))
    end = file.PREAMBLE.size + file.PREAMBLE.unpack_from(content)[2]
    return json.loads(content[file.PREAMBLE.size : end]), content[end:-4]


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
            assert model.predict_raw(X).shape[0] == 300
            model.predict(X[:2])
            fb.shap_values(model, X[:9])
    except ValueError as error:
        assert "column" in str(error) or "features" in str(error)
    return True


@pytest.fixture(scope="module")
def originals():
    (X, y), (table, target) = numbers(300, missing=0.1), frame(900)
    stop = lambda progress: progress.round > 9  # noqa: E731
    automatic = fb.FastBoostClassifier(effort="fast", max_leaves=8, callbacks=stop).fit(table, thirds(target))
    assert len(model_data(automatic).derived) > 1
    return [(*unseal(regressor(2, max_depth=3).fit(X, y)), X), (*unseal(automatic), table[:300])]


@pytest.mark.parametrize("part", range(N_PARTS))
def test_mutants(originals, part):
    random = np.random.default_rng(part)
    header, body, X = originals[part % 2]
    loaded = [exercise(mutate(header, body, random), X) for _ in range(N_MUTANTS // N_PARTS)]
    assert 0 < sum(loaded) < len(loaded)


@given(st.recursive(st.sampled_from(ODD_VALUES), lambda item: st.lists(item, max_size=3)), st.data())
def test_any_value_in_the_header(originals, value, data):
    header, body, X = originals[1]
    name = data.draw(st.sampled_from(["n_columns", "link", "lengths", "columns", "derived"]))
    assert not exercise(seal(header | {name: value}, body), X)
