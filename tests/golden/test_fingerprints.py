"""A fingerprint changes only in a commit that says why."""

import json
from dataclasses import replace

import helpers
import numpy as np
import pytest
from golden.fits import FITS, PINNED, fingerprint

import fastboost as fb
from fastboost.links import LogisticLink
from fastboost.model.model import model_data


@pytest.mark.parametrize("name", FITS)
def test_the_model_has_not_moved(name):
    assert fingerprint(FITS[name]()) == json.loads(PINNED.read_text())[name]


def nudged(data, kind, field):
    """The model with the numbers in one field of its derived features of one kind moved by a rounding error."""
    (changed,) = [each for each in data.derived if each.kind == kind]
    other = replace(changed, **{field: np.nextafter(getattr(changed, field), np.inf)})
    return replace(data, derived=tuple(other if each is changed else each for each in data.derived))


CHANGES = {
    "link": ("threshold", lambda data: replace(data, link=LogisticLink(0.123))),
    "classes": ("threshold", lambda data: replace(data, classes=data.classes[::-1])),
    "schema": ("symmetric", lambda data: replace(data, schema=replace(data.schema, names=data.schema.names[::-1]))),
    "directions": ("vectors", lambda data: nudged(data, "directions", "weights")),
    "text": ("text", lambda data: nudged(data, "text", "coefficients")),
}


@pytest.mark.parametrize(("name", "change"), CHANGES.values(), ids=CHANGES)
def test_both_fingerprints_see_a_change_outside_the_trees(name, change):
    model = FITS[name]()
    changed = fb.Model(change(model_data(model)))
    assert fingerprint(changed) != fingerprint(model) and helpers.fingerprint(changed) != helpers.fingerprint(model)
