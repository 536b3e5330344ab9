"""Reading XGBoost's models."""

import itertools
import json
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastboost._core.rules import BOOLEAN
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals import foreign, ubjson
from fastboost.interop.rivals.foreign import ForeignTrees, Json, Unsupported
from fastboost.links import LINKS
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

LINK_NAMES = foreign.by_objective(
    identity="reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror binary:logitraw rank:ndcg rank:map rank:pairwise",
    exp="count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    sigmoid="reg:logistic",
    logistic="binary:logistic",
    softmax="multi:softprob multi:softmax",
    step="binary:hinge",
    stacked="reg:expectileerror",
)

_UNSIGNED_TYPES = {10: np.uint8, 12: np.uint16, 14: np.uint32, 16: np.uint64}  # The key is the stored "type".
_MIN_PROBABILITY = np.float32(1e-6)  # XGBoost keeps a logistic base score this far from 0 and 1.
_CODES = ColumnSpec("code", reading="positions")  # This stands in where the model lacks the categories' names.


def from_xgboost(model_or_path: Any, *, base_margin: bool = False) -> Model:
    """Import a model from XGBoost. Reading a file does not need XGBoost installed.

    As in XGBoost, an estimator that stopped early, or its file, predicts with its best round; a Booster uses them all.

    Parameters
    ----------
    model_or_path : XGBoost model or path
        A booster, a fitted estimator, or the path of a JSON or UBJSON file.
    base_margin : bool, default=False
        Leave the intercept out, as XGBoost does when it is given a margin. Pass that margin as `offset`.

    Returns
    -------
    Model
        A model that predicts what XGBoost does.

    Examples
    --------
    >>> import fastboost as fb
    >>> import numpy, xgboost
    >>> X = numpy.arange(100.0).reshape(-1, 1)
    >>> fb.from_xgboost(xgboost.XGBRegressor(n_estimators=3).fit(X, X[:, 0]))
    <fastboost.Model: 3 trees on 1 columns>
    """
    BOOLEAN.check("base_margin", base_margin)
    source = model_or_path
    booster = source.get_booster() if hasattr(source, "get_booster") else source
    content = bytes(booster.save_raw("ubj")) if hasattr(booster, "save_raw") else foreign.read_file(source, "XGBoost")
    return foreign.checked("XGBoost", lambda: read_document(parse(content), source, base_margin))


def parse(content: bytes) -> Json:
    """Return the document in XGBoost's file."""
    if not content.lstrip().startswith(b"{"):
        raise Unsupported(
            "this is neither JSON nor UBJSON: for an old binary model, have XGBoost save it as model.json"
        )
    return ubjson.loads(content) if content[1:2] in b"LlIiU#" else json.loads(content)


def read_document(document: Json, source: Any, has_margin: bool) -> ModelData:
    """Return the model in `document`, which `source` wrote. If it `has_margin`, its intercept is left out."""
    learner, version = document["learner"], tuple(document["version"])
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        raise Unsupported(f"XGBoost's {booster['name']!r} booster has no trees, and cannot be imported")
    if objective not in LINK_NAMES:
        raise Unsupported(f"XGBoost's objective {objective!r} cannot be imported")
    model = booster.get("gbtree", booster)["model"]
    n_outputs = foreign.count_outputs(sizes["num_class"], sizes.get("num_target", 1))
    link = link_name(objective, n_outputs)
    link = "sorted" if objective == "reg:quantileerror" and n_outputs > 1 and version >= (3, 4) else link
    source = source if hasattr(source, "save_raw") or hasattr(source, "get_booster") else _stored_estimator(learner)
    link = foreign.link_for(source, link, n_outputs)

    base = np.broadcast_to(np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(float), n_outputs)
    base_link = "sigmoid" if objective == "binary:logitraw" and version < (1, 3, 1) else link
    baseline = np.zeros(n_outputs) if has_margin else raw_score_of(base, base_link)
    schema, n_trees = _read_schema(learner, model, version, source), _count_trees(learner, model, n_outputs, source)
    weights = booster.get("weight_drop", model.get("weight_drop", []))
    trees, values, outputs = _read_trees(model, n_trees, weights)
    classes = foreign.classes_of(source, max(n_outputs, 2)) if link in ("logistic", "softmax") else None
    record = TrainingRecord(objective, source="XGBoost", offset=has_margin)
    return ModelData(schema, trees.convert(values, outputs, baseline, schema), LINKS[link], classes, record)


def link_name(objective: str, n_outputs: int) -> str:
    """Return the name of the link of `objective`. Several logistic outputs are labels, and not classes."""
    return "sigmoid" if LINK_NAMES[objective] == "logistic" and n_outputs > 1 else LINK_NAMES[objective]


def raw_score_of(base_score: np.ndarray, link: str) -> np.ndarray:
    """Return the raw score of `base_score`, which is on the scale of the predictions except under softmax."""
    if link in ("logistic", "sigmoid"):  # XGBoost does this in float32, whose rounding shows near 1.
        kept = np.select([base_score == 0, base_score == 1], [_MIN_PROBABILITY, 1 - _MIN_PROBABILITY], base_score)
        return -np.log((1 / kept.astype(np.float32) - 1).astype(float))
    if link == "exp":  # Counts that are all 0 have a base score of 0.
        base_score = np.where(base_score == 0, np.finfo(np.float32).smallest_subnormal, base_score)
    return base_score if link == "softmax" else LINKS[link].inverse(base_score)


def _stored_estimator(learner: Json) -> SimpleNamespace:
    """Return a stand-in for the estimator that saved the file, with any `missing` and `classes_` from XGBoost 1.x."""
    stored = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}"))
    kept = {name: stored[name] for name in ("missing", "classes_") if stored.get(name) is not None}
    return SimpleNamespace(**kept)


def _count_trees(learner: Json, model: Json, n_outputs: int, source: Any) -> int:
    """Return how many trees to import: up to the best round for an estimator that stopped early, and else all."""
    attributes, sizes = learner.get("attributes", {}), model["gbtree_model_param"]
    if not int(sizes["num_trees"]) == len(model["trees"]) == len(model["tree_info"]):
        raise ValueError("its counts of trees differ")
    is_estimator = hasattr(source, "get_booster") or ("scikit_learn" in attributes and not hasattr(source, "save_raw"))
    if "best_iteration" not in attributes or not is_estimator:
        return len(model["trees"])
    n_rounds = int(attributes["best_iteration"]) + 1
    if "iteration_indptr" in model:
        return int(model["iteration_indptr"][n_rounds])
    return n_rounds * n_outputs * int(sizes.get("num_parallel_tree", 1))


def _read_schema(learner: Json, model: Json, version: tuple[int, ...], source: Any) -> Schema:
    categorical = {index for index, kind in enumerate(learner.get("feature_types", [])) if kind == "c"}
    for tree in model["trees"]:
        if len(nodes := tree.get("categories_nodes", ())):
            categorical.update(np.take(tree["split_indices"], nodes).tolist())
    stored = model.get("cats", {}).get("enc", [])
    special = {i: _read_categories(stored[i], i, version) if len(stored) else _CODES for i in sorted(categorical)}
    marker = np.array([getattr(source, "missing", np.nan)], np.float32)  # An estimator reads this value as missing.
    low = np.nextafter(foreign.last_below(marker), np.inf)
    high = foreign.last_below(np.nextafter(marker, np.float32(np.inf)))
    missing_range = () if np.isnan(marker[0]) else (low.item(), high.item())
    n_columns, names = int(learner["learner_model_param"]["num_feature"]), learner.get("feature_names", [])
    return foreign.make_schema(n_columns, names, special, absent_is_missing=True, missing_range=missing_range)


def _read_categories(stored: Json, index: int, version: tuple[int, ...]) -> ColumnSpec:
    """Return the spec of the categorical column `index`, from `stored`, its entry in the model's category encoder."""
    if not len(stored["values"]):
        return _CODES
    if "offsets" not in stored:
        values = np.asarray(stored["values"])  # UBJSON stores wide unsigned integers as signed ones.
        return foreign.named_categories(values.astype(_UNSIGNED_TYPES.get(stored.get("type"), values.dtype)).tolist())
    text, offsets = np.asarray(stored["values"]).astype(np.uint8).tobytes(), list(stored["offsets"])
    if version < (3, 4) and not text.isascii():  # XGBoost counted characters as bytes, and truncated the names.
        raise Unsupported(
            f"XGBoost before 3.4 garbles category names that are not ASCII, as in column {index}: use a newer one"
        )
    return foreign.named_categories([text[start:end].decode() for start, end in itertools.pairwise(offsets)])


def _read_trees(model: Json, n_trees: int, weights: Json) -> tuple[ForeignTrees, np.ndarray, np.ndarray]:
    """Return the first trees, their nodes' values scaled by any `weights`, and their outputs.

    A tree with vector leaves becomes one tree for each output.
    """
    trees, values, outputs = [], [], []
    for index in range(n_trees):
        for place, own in enumerate(_leaf_values(model["trees"][index])):
            trees.append(model["trees"][index])
            values.append(np.asarray(own, np.float32) * np.float64(weights[index]) if len(weights) else own)
            outputs.append(int(model["tree_info"][index]) + place)

    def joined(name: str, dtype: type = np.int64) -> np.ndarray:
        arrays = (tree.get(name, ()) for tree in trees)
        return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype, casting="unsafe")

    def lengths(name: str) -> np.ndarray:
        return np.array([len(tree.get(name, ())) for tree in trees], np.int64)

    left, right, sizes = joined("left_children"), joined("right_children"), lengths("left_children")
    codes, n_codes = joined("categories"), lengths("categories")
    set_sizes, n_sets = joined("categories_sizes"), lengths("categories_nodes")
    if not 0 <= set_sizes.min(initial=0) <= set_sizes.max(initial=0) <= len(codes) or set_sizes.sum() > len(codes):
        raise ValueError("its sets of categories overlap")
    listing = joined("categories_nodes") + (sizes.cumsum() - sizes).repeat(n_sets)
    firsts = joined("categories_segments") + (n_codes.cumsum() - n_codes).repeat(n_sets)
    listed = np.array([listing.repeat(set_sizes), codes[firsts.repeat(set_sizes) + foreign.counts_up_to(set_sizes)]])
    # XGBoost sends a split's listed categories right, and fastboost sends them left, so the children are swapped.
    is_swapped = np.zeros(len(left), bool)
    is_swapped[listing] = left[listing] >= 0
    shapes = ForeignTrees(
        sizes,
        np.where(is_swapped, right, left),
        np.where(is_swapped, left, right),
        joined("split_indices"),
        foreign.last_below(joined("split_conditions", np.float32)),
        joined("default_left", bool) ^ is_swapped,
        joined("sum_hessian", np.float32),
        joined("loss_changes", np.float32),
        is_swapped,
        listed,
    )
    exact = np.concatenate([np.empty(0), *values], dtype=float if len(weights) else np.float32)
    return shapes, exact, np.array(outputs, np.int64)


def _leaf_values(tree: Json) -> Any:
    """Return the value of each node of `tree` that is a leaf, as (outputs, nodes)."""
    if (width := int(tree["tree_param"].get("size_leaf_vector", 1))) <= 1:
        return [tree["split_conditions"]]
    if "leaf_weights" not in tree:
        raise Unsupported("vector leaves from XGBoost before 3.2 have no covers: save the model with a newer XGBoost")
    # A leaf's "right child" is its index in `leaf_weights`.
    places = np.where(np.less(tree["left_children"], 0), tree["right_children"], 0)
    return np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[places].T
