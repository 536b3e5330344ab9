"""A fingerprint changes only in a commit that says why."""

import json

import pytest
from golden.fits import FITS, PINNED, fingerprint


@pytest.mark.parametrize("name", FITS)
def test_the_trees_have_not_moved(name):
    assert fingerprint(FITS[name]()) == json.loads(PINNED.read_text())[name]
