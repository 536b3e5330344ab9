"""Writing a model as XGBoost's JSON."""

import json
from itertools import accumulate
from typing import Any

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals import shapes
from fastboost.interop.rivals.foreign import Json
from fastboost.interop.rivals.xgboost import LINK_NAMES
from fastboost.model.forest import Forest, Tree
from fastboost.model.model import model_data
from fastboost.model.model_data import ModelData

NO_PARENT = 2**31 - 1
INT64_LABELS = 15  # XGBoost's encoder of categories has this number for the type of its labels.
MAX_BASE_SCORE = 6  # A base score is a float32 probability, which holds no raw score further from 0.
LARGEST = float(np.finfo(np.float32).max)
_BY_LOSS = {
    "absolute_error": "reg:absoluteerror",
    "quantile": "reg:quantileerror",
    "huber": "reg:pseudohubererror",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
    "lambdarank": "rank:ndcg",
    "pairwise": "rank:pairwise",
}
_BY_LINK = {
    **dict.fromkeys(("identity", "cox", "aft"), "reg:squarederror"),
    **dict.fromkeys(("logistic", "labels"), "binary:logistic"),
    "sigmoid": "reg:logistic",
    "softmax": "multi:softprob",
    "exp": "count:poisson",
    "sorted": "reg:quantileerror",
    "step": "binary:hinge",
}


def to_xgboost(model: Any) -> str:
    """Export a model of trees on its input columns as XGBoost's JSON.

    XGBoost then takes the categorical columns as pandas categoricals, and times as seconds. In an array, a category
    that is a whole number is its own code. XGBoost gives a classifier's probabilities, rounds its input to float32, and
    takes an unstored sparse entry for missing.

    Parameters
    ----------
    model : Model or fitted estimator
        The model. One with derived features, or with members that are not trees, is refused.

    Returns
    -------
    str
        The text of a model file, whose name should end in ".json".

    Examples
    --------
    >>> import json, fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit([[1], [2]], [1.0, 2.0])
    >>> json.loads(fb.to_xgboost(model))["learner"]["objective"]["name"]
    'reg:squarederror'
    """
    data = model_data(model)
    if garbled := _beyond_ascii(data.schema):
        raise ValueError(
            f"XGBoost before 3.4 silently mixes up categories whose names are not ASCII, as in column {garbled[0]!r}: "
            "rename or number them, or use to_lightgbm"
        )
    return json.dumps(xgboost_document(data), separators=(",", ":"), ensure_ascii=False)


def _beyond_ascii(schema: Schema) -> list[str]:
    """Return the names of the columns that have a category whose name is not ASCII."""
    return [schema.name(index) for index, each in schema.special.items() if not str(each.categories).isascii()]


def xgboost_document(data: ModelData) -> Json:
    """Return the contents of XGBoost's file for a model."""
    data = shapes.plain_trees(data, "to_xgboost")
    schema, objective = data.schema, _objective(data)
    if schema.missing_range:
        raise ValueError("to_xgboost cannot take a number for a missing value, as this model does: use to_onnx or to_c")
    forest, n_outputs = xgboost_forest(data), len(data.forest.baseline)
    is_transformed = data.link.name in ("logistic", "labels", "sigmoid", "exp")
    if is_transformed and np.abs(forest.baseline).max() > (MAX_BASE_SCORE if data.link.name != "exp" else 50):
        forest = shapes.with_baseline_in_trees(forest)
    base = data.link.transform(forest.baseline[:, None])[:, 0] if is_transformed else forest.baseline
    columns, is_softmax = [schema[index] for index in range(schema.n_columns)], data.link.name == "softmax"
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(forest))},
        "iteration_indptr": list(range(0, len(forest) + 1, n_outputs)),
        "tree_info": forest.outputs.tolist(),
        "trees": [_tree(tree, number, schema.n_columns) for number, tree in enumerate(forest)],
    }
    if any(each.has_categories for each in columns):
        model["cats"] = _encoder(schema)
    types = ["c" if each.has_categories or each.kind == "code" else "float" for each in columns]
    learner = {
        "attributes": {},
        "feature_names": list(schema.names or ()),
        "feature_types": types if schema.names or "c" in types else [],
        "gradient_booster": {"model": model, "name": "gbtree"},
        "learner_model_param": {
            "base_score": str(base.tolist() if n_outputs > 1 else base.item()).replace(" ", ""),
            "boost_from_average": "0",
            "num_class": str(n_outputs * is_softmax),
            "num_feature": str(schema.n_columns),
            "num_target": str(1 if is_softmax else n_outputs),
        },
        "objective": objective,
    }
    needs_newer = _beyond_ascii(schema) or data.link.name == "sorted"
    return {"learner": learner, "version": [3, 4 if needs_newer else 1, 0]}


def xgboost_forest(data: ModelData) -> Forest:
    """Return a model's plain trees as XGBoost would hold them, in which the categories that a split lists go right."""
    forest, schema = shapes.in_rounds(data.forest), data.schema
    # XGBoost has no order of categories, so a threshold on their codes becomes a set.
    ordered = [index for index, column in schema.special.items() if column.kind == "ordinal"]
    is_swapped = (forest.nodes["set_size"] >= 0) | np.isin(forest.nodes["feature"], ordered)
    return shapes.mirrored(forest, is_swapped, schema) if is_swapped.any() else forest


def _objective(data: ModelData) -> Json:
    record, link = data.record, data.link.name
    name = _BY_LOSS.get(record.loss, record.loss)
    is_alike = LINK_NAMES.get(name) == link or (name, link) == ("binary:logistic", "sigmoid")
    if not (name := name if is_alike and not name.startswith("survival") else _BY_LINK.get(link, "")):
        raise ValueError(f"XGBoost has no objective like this model's {record.loss!r}: use to_onnx or to_c")
    n_outputs, parameters = len(data.forest.baseline), record.loss_parameters or {}
    levels = record.quantiles or (np.arange(1, n_outputs + 1) / (n_outputs + 1)).tolist()
    if name == "reg:quantileerror" and len(levels) != n_outputs:  # XGBoost has no quantiles of several targets.
        name = "reg:squarederror"
    sections = {
        "reg:quantileerror": {"quantile_loss_param": {"quantile_alpha": str(levels)}},
        "reg:pseudohubererror": {"pseudo_huber_param": {"huber_slope": str(parameters.get("delta", 1))}},
        "reg:tweedie": {"tweedie_regression_param": {"tweedie_variance_power": str(parameters.get("power", 1.5))}},
        "count:poisson": {"poisson_regression_param": {"max_delta_step": "0.7"}},
        "multi:softprob": {"softmax_multiclass_param": {"num_class": str(n_outputs)}},
        "multi:softmax": {"softmax_multiclass_param": {"num_class": str(n_outputs)}},
    }
    return {"name": name} | sections.get(name, {"reg_loss_param": {"scale_pos_weight": "1"}})


def _encoder(schema: Schema) -> Json:
    """Return the names of the categories, by which XGBoost from 3.1 on finds a frame's codes."""
    columns = [_labels(schema[index]) for index in range(schema.n_columns)]
    entries = [entry for entry, _ in columns]
    orders = [sorted(range(len(keys)), key=keys.__getitem__) for _, keys in columns]
    segments = list(accumulate(map(len, orders), initial=0))
    return {"enc": entries, "feature_segments": segments, "sorted_idx": [place for each in orders for place in each]}


def _labels(column: ColumnSpec) -> tuple[Json, list[Any]]:
    """Return a column's entry in the encoder, and the keys by which its labels are sorted."""
    labels = list(column.categories)
    if labels and all(type(label) is int and abs(label) < 2**63 for label in labels):
        return {"type": INT64_LABELS, "values": labels}, labels
    # XGBoost compares names by their bytes as signed numbers.
    texts = [np.frombuffer(str(label).encode(errors="backslashreplace"), np.int8).tolist() for label in labels]
    offsets = list(accumulate(map(len, texts), initial=0)) if texts else []
    return {"offsets": offsets, "values": [byte for text in texts for byte in text]}, texts


def conditions(nodes: np.ndarray) -> np.ndarray:
    """Return each split's float32 limit, below which a value goes left, and each leaf's value."""
    thresholds = nodes["threshold"].clip(-LARGEST, LARGEST)
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        limits = np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.float32(np.inf)))
    return np.where(nodes["feature"] < 0, nodes["value"], limits).clip(-LARGEST, LARGEST)


def _tree(tree: Tree, number: int, n_columns: int) -> Json:
    nodes, is_split, sizes = tree.nodes, tree.nodes["feature"] >= 0, tree.nodes["set_size"]
    # XGBoost takes no empty set, so such a split lists a code that no category has.
    codes = np.insert(tree.categories, sizes.clip(0).cumsum()[sizes == 0], 2**16)
    set_sizes = sizes[sizes >= 0].clip(1)
    arrays = {
        "base_weights": nodes["value"].clip(-LARGEST, LARGEST),
        "categories": codes,
        "categories_nodes": np.flatnonzero(sizes >= 0),
        "categories_segments": set_sizes.cumsum() - set_sizes,
        "categories_sizes": set_sizes,
        "default_left": nodes["missing_left"],
        "left_children": np.where(is_split, nodes["left"], -1),
        "loss_changes": nodes["gain"].clip(max=LARGEST),
        "parents": np.append(NO_PARENT, np.flatnonzero(is_split).repeat(2)),
        "right_children": np.where(is_split, nodes["left"] + 1, -1),
        "split_conditions": conditions(nodes),
        "split_indices": nodes["feature"].clip(0),
        "split_type": 1 * (sizes >= 0),
        "sum_hessian": nodes["cover"].clip(1e-30, LARGEST),
    }
    counts = {"num_deleted": "0", "num_feature": str(n_columns), "num_nodes": str(len(nodes)), "size_leaf_vector": "1"}
    return {name: array.tolist() for name, array in arrays.items()} | {"id": number, "tree_param": counts}
