"""What release 0.2 saved opens whole."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from golden.frozen import answers, settled

from fastboost.model.access import model_data

SAMPLE = Path(__file__).with_name("pickles") / "format2.pickle.gz"
FROZEN = pickle.loads(gzip.decompress(SAMPLE.read_bytes()))


@pytest.mark.parametrize("name", FROZEN["models"])
def test_a_model_gives_what_it_gave(name):
    model, rows, expected, record = FROZEN["models"][name]
    for what, found in answers(model, rows).items():
        if found.dtype.kind == "f":
            pair = (settled(model, what, each) for each in (found, expected[what]))
            np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12, err_msg=what)
        else:
            np.testing.assert_array_equal(found, expected[what], err_msg=what)
    np.testing.assert_equal({key: model_data(model).record.to_json()[key] for key in record}, record)
    assert "Columns" in model.describe()


def test_losses_and_checkpoints_keep_their_parameters():
    assert [repr(each) for each, _ in FROZEN["objects"]] == [text for _, text in FROZEN["objects"]]
