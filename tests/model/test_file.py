import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, fingerprint, frame, numbers, regressor, thirds

import fastboost as fb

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


def test_format_1_still_opens():
    rows = pd.read_json(SAMPLES / "format1.json", orient="table")
    model = fb.load(SAMPLES / "format1.fb")
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], rows["expected"], rtol=1e-9)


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
