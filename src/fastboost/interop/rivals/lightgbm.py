"""Reading LightGBM's models."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals import foreign
from fastboost.interop.rivals.foreign import ForeignTrees, Unsupported
from fastboost.links import LINKS
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
AS_ZERO, ZERO_TOO, NAN_ALONE = 0, 1, 2  # LightGBM calls these missing types of a split None, Zero and NaN.

LINK_NAMES = foreign.by_objective(
    identity="regression regression_l2 regression_l1 huber fair quantile mape lambdarank rank_xendcg custom",
    exp="poisson gamma tweedie",
    sigmoid="cross_entropy xentropy multiclassova",
    softplus="cross_entropy_lambda xentlambda",
    logistic="binary",
    softmax="multiclass",
)

Block = dict[str, str]  # A block holds the key=value lines of the file's header, or of one tree.


def from_lightgbm(model_or_path: Any) -> Model:
    """Import a model from LightGBM. Reading a file does not need LightGBM installed.

    Parameters
    ----------
    model_or_path : LightGBM model or path
        A booster, a fitted estimator, or the path of a text file.

    Returns
    -------
    Model
        A model that predicts what LightGBM does.

    Examples
    --------
    >>> import fastboost as fb
    >>> import numpy, lightgbm
    >>> X = numpy.arange(100.0).reshape(-1, 1)
    >>> fb.from_lightgbm(lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, X[:, 0]))
    <fastboost.Model: 3 trees on 1 columns>
    """
    source = model_or_path
    booster = getattr(source, "booster_", source)
    is_object = hasattr(booster, "model_to_string")
    content = booster.model_to_string().encode() if is_object else foreign.read_file(source, "LightGBM")
    return read_text(content, source)


def read_text(content: bytes, source: object = None) -> Model:
    """Import the content of LightGBM's model file, which the model object `source` wrote, if that is at hand."""
    return foreign.checked("LightGBM", lambda: _read(content.decode().replace("\r\n", "\n"), source))


def leaf_numbers(text: str) -> list[np.ndarray]:
    """Return for each tree of a sound file the numbers that it gives its leaves, in the order in which we have them."""
    _, *blocks = _blocks(re.split("\nend of trees|\nfeature importances:", text.replace("\r\n", "\n"))[0])
    trees, _ = _read_trees(blocks, _numbers(blocks, "decision_type", np.int64))
    order, sizes = trees.level_order()
    numbers = foreign.counts_up_to(trees.sizes) - (trees.sizes // 2).repeat(trees.sizes)
    return np.split(numbers[order[trees.left[order] < 0]], ((sizes + 1) // 2).cumsum())[:-1]


def _blocks(body: str) -> list[Block]:
    return [dict(line.partition("=")[::2] for line in part.split("\n")) for part in body.split("\nTree=")]


def _read(text: str, source: object) -> ModelData:
    is_old = "\nend of trees" not in text  # Up to LightGBM 2.1, the importances directly follow the trees.
    body, end, footer = text.partition("\nfeature importances:" if is_old else "\nend of trees")
    is_whole = "\nversion=v2\n" in body or "pandas_categorical:" in footer or "end of parameters" in footer
    if not (end and is_whole) or "\0" in text:
        raise ValueError("it is cut short, or is not LightGBM's text")
    header, *blocks = _blocks(body)
    objective, *flags = header.get("objective", "custom").split()
    n_outputs = foreign.count_outputs(header["num_tree_per_iteration"])
    if len(blocks) % n_outputs or ("tree_sizes" in header and len(header["tree_sizes"].split()) != len(blocks)):
        raise ValueError("its counts of trees differ")
    if objective not in LINK_NAMES:
        raise Unsupported(f"LightGBM's objective {objective!r} cannot be imported")
    if any(block.get("is_linear", "0") != "0" for block in blocks):
        raise Unsupported("LightGBM's linear_tree models, whose leaves are not constants, cannot be imported")

    # The sigmoid's slope, and the averaging of a random forest, are folded into the leaf values.
    factor = next((float(flag.removeprefix("sigmoid:")) for flag in flags if flag.startswith("sigmoid:")), 1.0)
    factor /= len(blocks) // n_outputs if "average_output" in header else 1
    kinds = _numbers(blocks, "decision_type", np.int64)
    schema, (trees, values) = _read_schema(header, kinds, footer), _read_trees(blocks, kinds)
    forest = trees.convert(values * factor, np.arange(len(blocks)) % n_outputs, np.zeros(n_outputs), schema)
    link = foreign.link_for(source, "square" if "sqrt" in flags else LINK_NAMES[objective], n_outputs)
    has_classes = link == "logistic" or objective.startswith("multiclass")
    classes = foreign.classes_of(source, max(n_outputs, 2)) if has_classes else None
    return ModelData(schema, forest, LINKS[link], classes, TrainingRecord(objective, source="LightGBM"))


def _numbers(blocks: list[Block], name: str, dtype: type = float) -> np.ndarray:
    """Return the numbers on all blocks' lines of that `name`, end to end."""
    text = " ".join([block.get(name, "") for block in blocks]).strip()
    return np.loadtxt([text], dtype, comments=None, ndmin=1) if text else np.empty(0, dtype)


def _lengths(blocks: list[Block], name: str) -> np.ndarray:
    """Return the count of numbers on each block's line of that `name`."""
    return np.array([len(block.get(name, "").split()) for block in blocks], np.int64)


def _read_schema(header: Block, kinds: np.ndarray, footer: str) -> Schema:
    names, ranges = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    n_columns = int(header["max_feature_idx"]) + 1
    if not len(names) == len(ranges) == n_columns:
        raise ValueError("its counts of columns differ")
    declared = re.search(r"^\[categorical_feature: ([0-9,]+)]$", footer, re.MULTILINE)
    coded = {index for index, held in enumerate(ranges) if held != "none" and not held.startswith("[")}
    coded |= set(map(int, declared[1].split(","))) & set(range(n_columns)) if declared else set()
    special = {index: ColumnSpec("code") for index in sorted(coded)}
    _, has_lists, stored = footer.partition("\npandas_categorical:")
    lists = (has_lists and json.loads(stored)) or []
    stated = re.search(r"^pandas_columns:(.*)$", footer, re.MULTILINE)  # Only `to_lightgbm` writes this.
    places = json.loads(stated[1]) if stated else _place_lists(lists, ranges, coded) if lists else []
    special |= dict(zip(places, map(foreign.named_categories, lists), strict=True))

    treatments = set(np.unique(kinds[kinds & 1 == 0] >> 2).tolist())
    if {ZERO_TOO, NAN_ALONE} <= treatments or (ZERO_TOO in treatments and set(special) - coded):
        raise Unsupported(
            "a model with zero_as_missing in some splits alone, or on ordered categories, cannot be imported"
        )
    names = [] if names == [f"Column_{index}" for index in range(n_columns)] else names
    return foreign.make_schema(n_columns, names, special, missing_range=(-ZERO, ZERO) if ZERO_TOO in treatments else ())


def _place_lists(lists: list[list[object]], ranges: list[str], coded: set[int]) -> list[int]:
    """Return the column that each of `lists`, the file's `pandas_categorical` category lists, belongs to.

    The file has the lists in column order, but does not name their columns. `coded` has the columns that LightGBM
    treated as categorical, but it trains on ordered categories as numbers, so other columns may have a list too.
    `ranges` is each column's `feature_infos` text. Ever wider sets of candidate columns are tried, until there is
    exactly one assignment that keeps the order.
    """
    held = [[] if text == "none" else list(map(float, text.strip("[]").split(":"))) for text in ranges]
    for candidates in zip(*(_candidates(labels, held, coded) for labels in lists), strict=True):
        earliest = _first_places(range(len(held)), candidates)
        latest = _first_places(reversed(range(len(held))), candidates[::-1])[::-1]
        if earliest == latest and -1 not in earliest:
            return earliest
    raise Unsupported(
        "the model does not say which columns its pandas_categorical lists belong to: train it with unordered "
        'category columns without unused categories, and categorical_feature="auto"'
    )


def _candidates(labels: list[object], held: list[list[float]], coded: set[int]) -> list[set[int]]:
    """Return three sets of columns that the category list `labels` may belong to, from likeliest to all possible.

    `held` has each column's codes, or its minimum and maximum. Numeric labels are guessed more cautiously, because a
    wrong guess for text labels raises an error at prediction, while one for numbers would go unnoticed.
    """
    possible = {
        index
        for index, values in enumerate(held)
        if all(value.is_integer() and -(index in coded) <= value < len(labels) for value in values)
    }
    full = {index for index in possible if {0, len(labels) - 1} <= set(held[index])}
    if any(isinstance(label, str) for label in labels):
        return [possible & coded, possible & coded | full, possible]
    return [(full if full - coded else possible) & coded, possible, possible]


def _first_places(columns: Iterable[int], candidates: Iterable[set[int]]) -> list[int]:
    """Greedily pick from each set of `candidates` the first of `columns` after the previous pick, or else -1."""
    remaining = iter(columns)
    return [next((index for index in remaining if index in allowed), -1) for allowed in candidates]


def _read_trees(blocks: list[Block], kinds: np.ndarray) -> tuple[ForeignTrees, np.ndarray]:
    """Return the trees, each with its splits before its leaves, and the nodes' values.

    The bits of a split's kind are: 0, it is categorical; 1, missing values go left; 2 and 3, its missing type.
    """
    n_leaves = np.array([block["num_leaves"] for block in blocks], np.int64)
    n_splits, values = n_leaves - 1, _numbers(blocks, "leaf_value")
    by_split = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
    lengths = dict.fromkeys(by_split, n_splits) | {"leaf_value": n_leaves}
    if any(np.any(_lengths(blocks, name) != expected) for name, expected in lengths.items()):
        raise ValueError("a tree's arrays differ in length")
    is_split = foreign.counts_up_to(n_splits + n_leaves) < n_splits.repeat(n_splits + n_leaves)

    def by_node(of_splits: np.ndarray, of_leaves: Any = 0) -> np.ndarray:
        if len(of_splits) != n_splits.sum():
            raise ValueError("a tree's arrays differ in length")
        joined = np.empty(len(is_split), of_splits.dtype)
        joined[is_split], joined[~is_split] = of_splits, of_leaves
        return joined

    children = (_numbers(blocks, f"{side}_child", np.int64) for side in ("left", "right"))
    left, right = (by_node(np.where(child < 0, n_splits.repeat(n_splits) + ~child, child), -1) for child in children)
    threshold, is_set = _numbers(blocks, "threshold"), kinds & 1 == 1
    owners, codes = _read_sets(blocks, np.arange(len(blocks)).repeat(n_splits)[is_set], threshold[is_set])
    missing_left = np.where(kinds >> 2 == AS_ZERO, threshold >= 0, kinds & 2 > 0) & ~is_set
    threshold = np.where(np.abs(threshold) > ZERO, threshold, np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO))
    counted = [block if block["num_leaves"] != "1" else {"leaf_count": "1"} for block in blocks]
    trees = ForeignTrees(
        n_splits + n_leaves,
        left,
        right,
        by_node(_numbers(blocks, "split_feature", np.int64)),
        by_node(threshold),
        by_node(missing_left),
        by_node(_numbers(blocks, "internal_count", np.int64), _numbers(counted, "leaf_count", np.int64)),
        by_node(_numbers(blocks, "split_gain")),
        by_node(is_set),
        np.array([np.flatnonzero(is_split)[is_set][owners], codes]),
    )
    return trees, by_node(np.zeros(n_splits.sum()), values)


def _read_sets(blocks: list[Block], trees: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes in the bit sets with those `numbers` in those `trees`, after the index of each one's set."""
    bounds, words = _numbers(blocks, "cat_boundaries", np.int64), _numbers(blocks, "cat_threshold", np.int64)
    n_bounds, n_words = _lengths(blocks, "cat_boundaries"), _lengths(blocks, "cat_threshold")
    first_bound, first_word = ((counts.cumsum() - counts)[trees] for counts in (n_bounds, n_words))
    if np.any((numbers < 0) | (numbers + 1 >= n_bounds[trees])) or np.any(words >> 32):
        raise ValueError("a split's set of categories is not there")
    low, high = (bounds[first_bound + numbers.astype(np.int64) + step] for step in (0, 1))
    if np.any((low < 0) | (high < low) | (high > n_words[trees])) or (high - low).sum() > len(words):
        raise ValueError("its sets of categories overlap")
    places, owners = foreign.counts_up_to(high - low), np.arange(len(trees)).repeat(high - low)
    bits = np.unpackbits(words[(first_word + low)[owners] + places].astype("<u4").view(np.uint8), bitorder="little")
    word, bit = np.divmod(np.flatnonzero(bits), 32)
    return owners[word], 32 * places[word] + bit
