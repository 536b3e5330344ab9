"""Files that other releases of the rivals wrote, beside what those predicted."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_c, run_onnx

import fastboost as fb

SAMPLES = {
    f"{path.name.removesuffix('.json.gz')} {name}": sample
    for path in sorted(Path(__file__).with_name("old_rivals").glob("*.json.gz"))
    for name, sample in json.loads(gzip.decompress(path.read_bytes())).items()
}


def imported(name, folder):
    (folder / "model").write_text(SAMPLES[name]["file"])
    return (fb.from_xgboost if name.startswith("xgboost") else fb.from_lightgbm)(folder / "model")


@pytest.mark.parametrize("name", SAMPLES)
def test_predictions_match(name, tmp_path):
    model, sample = imported(name, tmp_path), SAMPLES[name]
    rows, expected = np.array(sample["rows"]), np.array(sample["expected"])
    if "categories" in sample:
        rows = pd.DataFrame({"size": pd.Categorical(rows[:, 0], sample["categories"])})
    found = model.predict(rows) if model.classes is None else model.predict_proba(rows)
    np.testing.assert_allclose(found[:, 1] if found.ndim > expected.ndim else found, expected, atol=1e-5)


def test_expectiles_are_exported(tmp_path):
    name = next(name for name in SAMPLES if "3 expectiles" in name)
    model, rows = imported(name, tmp_path), np.array(SAMPLES[name]["rows"])
    np.testing.assert_allclose(run_onnx(model, rows)[0], model.predict(rows))
    np.testing.assert_allclose(run_c(model, rows, tmp_path)[1], model.predict(rows))


def test_a_cut_file_of_old_lightgbm_is_refused(tmp_path):
    text = SAMPLES["lightgbm-2.1.2 regression"]["file"]
    (tmp_path / "model").write_text(text[: text.index("Tree=1")])
    with pytest.raises(fb.ModelFileError, match="cut short"):
        fb.from_lightgbm(tmp_path / "model")
