"""Columns of tags: each value is some words from one small set, as in "wifi|pool"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.read.columns import Label, LabelColumn, join_tags
from fastboost.data.read.spellings import MAX_CHOICES, Counts
from fastboost.data.read.strings import fold, means_missing

MAX_TAGS = 512  # Only so many of the commonest tags are read.
MIN_TAG_ROWS = 10  # A tag that comes in only one combination, and so may be one row's with its copies, needs so many.
MIN_JOINED_SHARE = 0.25  # In a column of strings, at least this share of the distinct values has several tags.
MIN_USUAL_SHARE = 0.8

_SEPARATOR = re.compile("[|;]")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


def split_tags(label: Label | None) -> set[str]:
    """Return the tags in a value, without case or outer spaces. It may be a list that a CSV file or Dask made text."""
    text = "" if means_missing(label) else str(label).strip()
    if text[:1] + text[-1:] == "[]" and ((quoted := _QUOTED.findall(text)) or text == "[]"):
        text = "|".join(map("".join, quoted))
    return set(map(fold, _SEPARATOR.split(text))) - {""}


def are_tags(counts: Counts) -> bool:
    """Return whether a column's strings are combinations of fewer words than there are combinations.

    The order of the parts may matter, as in a route, if nearly all values have two, or as many in several orders.
    """
    n_joined = sum("|" in text or ";" in text or text.startswith("[") for text in map(str, counts))
    if len(counts) <= MAX_CHOICES or n_joined < MIN_JOINED_SHARE * len(counts):
        return False
    sets = [tags for tags in map(split_tags, counts) if tags]
    for length, count in Counter(len(_SEPARATOR.split(str(label))) for label in counts).most_common(1):
        has_orders = length == 2 or len(set(map(frozenset, sets))) < MIN_USUAL_SHARE * len(sets)
        if length > 1 and count >= MIN_USUAL_SHARE * len(sets) and has_orders:
            return False
    return len(set().union(*sets)) < min(len(sets), MAX_TAGS + 1)


def choose_tags(counts: Counts) -> tuple[str, ...]:
    """Return the tags that the model is to know, the commonest first."""
    n_rows, n_combinations = Counter[str](), Counter[str]()
    for label, count in counts.items():
        n_rows.update(dict.fromkeys(tags := split_tags(label), count))
        n_combinations.update(tags)
    kept = [
        tag for tag in n_rows if n_combinations[tag] > 1 or n_rows[tag] >= MIN_TAG_ROWS or len(n_rows) <= MAX_SET_SIZE
    ]
    return tuple(sorted(kept, key=lambda tag: (-n_rows[tag], tag))[:MAX_TAGS])


def encode_tags(raw: LabelColumn, tags: Sequence[str]) -> np.ndarray:
    """Return (rows, tags) of float32, with 1 where a row has a tag. A missing value has none, as an empty one."""
    places, flags = {tag: place for place, tag in enumerate(tags)}, np.zeros((len(raw.values) + 1, len(tags)), bool)
    for row, label in enumerate(raw.values):
        flags[row, [places[tag] for tag in split_tags(label) if tag in places]] = True
    return flags[raw.codes].astype(np.float32)


def decode_tags(flags: np.ndarray, tags: Sequence[str]) -> LabelColumn:
    """Undo `encode_tags`."""
    distinct, codes = np.unique(flags > 0, axis=0, return_inverse=True)
    return LabelColumn(codes.ravel(), [join_tags(np.array(tags, object)[row]) for row in distinct])
