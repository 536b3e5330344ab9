"""What each release saved opens whole."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from golden.frozen import answers, settled

from fastboost.model.model import model_data

FROZEN = {
    version: pickle.loads(gzip.decompress((Path(__file__).with_name("pickles") / f"{version}.pickle.gz").read_bytes()))
    for version in ("format2", "format3", "format4")
}


@pytest.mark.parametrize(("version", "name"), [(key, name) for key, each in FROZEN.items() for name in each["models"]])
def test_a_model_gives_what_it_gave(version, name):
    model, rows, expected, record = FROZEN[version]["models"][name]
    for what, found in answers(model, rows).items():
        if found.dtype.kind == "f":
            pair = (settled(model, what, each) for each in (found, expected[what]))
            np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12, err_msg=what)
        else:
            np.testing.assert_array_equal(found, expected[what], err_msg=what)
    np.testing.assert_equal({key: model_data(model).record.to_json()[key] for key in record}, record)
    assert "Columns" in model.describe()


@pytest.mark.parametrize("version", FROZEN)
def test_losses_and_checkpoints_keep_their_parameters(version):
    objects, texts = zip(*FROZEN[version]["objects"], strict=True)
    assert tuple(map(repr, objects)) == texts
