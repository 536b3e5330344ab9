"""Writing a model as LightGBM's text."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals import shapes
from fastboost.interop.rivals.lightgbm import LINK_NAMES, NAN_ALONE, ZERO, ZERO_TOO
from fastboost.model.forest import Forest, Tree
from fastboost.model.model import model_data
from fastboost.model.model_data import ModelData
from fastboost.model.profile import MISSING

ROOT_COUNT = 10**6  # LightGBM explains by whole counts of rows, so other covers are scaled to this at the root.
_BY_LOSS = {"absolute_error": "regression_l1", "pairwise": "lambdarank", "squared_error": "regression"}
_BY_LINK = {  # Each link has an objective for one output, and one for several.
    **dict.fromkeys(("identity", "cox", "aft"), ("regression", "custom")),
    **dict.fromkeys(("sigmoid", "labels"), ("cross_entropy", "multiclassova num_class:{} sigmoid:1")),
    "logistic": ("binary sigmoid:1", ""),
    "softmax": ("", "multiclass num_class:{}"),
    "exp": ("poisson", ""),
    "square": ("regression sqrt", ""),
    "softplus": ("cross_entropy_lambda", ""),
}


def to_lightgbm(model: Any) -> str:
    """Export a model of trees on its input columns as LightGBM's text.

    LightGBM then takes the categorical columns as pandas categoricals, and times as seconds. In an array, a category
    that is a whole number is its own code. LightGBM gives a classifier's probabilities, takes an unseen category for a
    missing one, and an unstored sparse entry for 0.

    Parameters
    ----------
    model : Model or fitted estimator
        The model. One with derived features, or with members that are not trees, is refused.

    Returns
    -------
    str
        The text of a model file, for `lightgbm.Booster(model_str=...)`.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit([[1], [2]], [1.0, 2.0])
    >>> fb.to_lightgbm(model).count("Tree=")
    50
    """
    data = shapes.plain_trees(model_data(model), "to_lightgbm")
    schema, forest = data.schema, lightgbm_forest(data)
    if schema.missing_range not in ((), (-ZERO, ZERO)):
        raise ValueError("to_lightgbm cannot take a number other than 0 for a missing value, as this model does")
    missing_type = ZERO_TOO if schema.missing_range else NAN_ALONE
    blocks = [f"Tree={number}\n{_lines(_tree(tree, missing_type))}\n\n" for number, tree in enumerate(forest)]
    columns, objective = [schema[index] for index in range(schema.n_columns)], objective_line(data)
    header = {
        "version": "v4",
        "num_class": len(forest.baseline),
        "num_tree_per_iteration": len(forest.baseline),
        "label_index": 0,
        "max_feature_idx": schema.n_columns - 1,
        **({} if objective == "custom" else {"objective": objective}),
        "feature_names": lightgbm_names(schema),
        "feature_infos": list(map(_range, columns)),
        "tree_sizes": list(map(len, blocks)),
    }
    categories = json.dumps([each.categories for each in columns if each.has_categories] or None)
    # LightGBM passes over this line, which spares our importer a guess at the columns of the lists.
    places = f"pandas_columns:{[index for index, each in enumerate(columns) if each.has_categories]}"
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\n{places}\n\npandas_categorical:{categories}\n"


def lightgbm_forest(data: ModelData) -> Forest:
    """Return a model's plain trees as LightGBM would hold them."""
    schema = data.schema
    forest = shapes.with_baseline_in_trees(shapes.in_rounds(_with_missing_as_unseen(data)))
    known = {index: np.arange(len(each.categories)) for index, each in schema.special.items() if each.categories}
    forest = shapes.with_missing_unlisted(forest, known, schema)
    if len(left := forest.nodes["feature"][(forest.nodes["set_size"] >= 0) & (forest.nodes["missing_left"] == 1)]):
        raise ValueError(
            f"to_lightgbm cannot tell missing from unseen codes in column {schema.name(left[0])!r}: use to_xgboost"
        )
    return forest


def _with_missing_as_unseen(data: ModelData) -> Forest:
    """Return the trees with a missing category sent where a rare one goes, in the columns that never missed one.

    LightGBM cannot tell the two apart, and of these only the rare ones were in training.
    """
    if not data.profile:
        return data.forest
    complete = data.profile.columns[data.profile.shares[:, MISSING] == 0].tolist()
    nodes = data.forest.nodes.copy()
    is_chosen = np.isin(nodes["feature"], [index for index in complete if data.schema[index].has_unseen_code])
    nodes["missing_left"][is_chosen] = 0
    return replace(data.forest, nodes=nodes)


def lightgbm_names(schema: Schema) -> list[str]:
    """Return the columns' names as LightGBM has them, with "_" for a space."""
    names = schema.names or [f"Column_{index}" for index in range(schema.n_columns)]
    spelt = [re.sub(r"[\s\0=]", "_", name) or "_" for name in names]
    if len(set(spelt)) < len(spelt):
        raise ValueError('LightGBM writes "_" for a space, which would give two columns one name: rename them')
    return spelt


def objective_line(data: ModelData) -> str:
    """Return LightGBM's objective for a model, with its flags. Under "custom" it predicts raw scores."""
    link, n_outputs, name = data.link.name, len(data.forest.baseline), _BY_LOSS.get(data.record.loss, data.record.loss)
    if n_outputs == 1 and link in ("identity", "exp") and LINK_NAMES.get(name) == link:
        return name
    if objective := _BY_LINK.get(link, ("", ""))[n_outputs > 1]:
        return objective.format(n_outputs)
    raise ValueError(
        f"LightGBM has no objective like this model's {name!r} with {n_outputs} outputs: use to_onnx or to_c"
    )


def _range(column: ColumnSpec) -> str:
    if column.kind == "ordinal":
        return f"[0:{len(column.categories) - 1}]"
    is_coded = column.kind in ("category", "code")
    return ":".join(map(str, range(-1, max(len(column.categories), 1)))) if is_coded else "[-inf:inf]"


def _tree(tree: Tree, missing_type: int) -> dict[str, Any]:
    """Return the lines of a tree. Splits and leaves are numbered apart, and a child that is leaf k is written ~k."""
    nodes, is_split = tree.nodes, tree.nodes["feature"] >= 0
    splits, numbers = nodes[is_split], np.where(is_split, is_split.cumsum() - 1, -(~is_split).cumsum())
    is_set, counts = splits["set_size"] >= 0, row_counts(nodes)
    sets = np.split(tree.categories, splits["set_size"][is_set].cumsum())[:-1]
    words = [np.bincount(codes // 32, 2.0 ** (codes % 32), 1).astype(np.int64) for codes in sets]
    lines = {
        "num_leaves": len(splits) + 1,
        "num_cat": len(sets),
        "split_feature": splits["feature"],
        "split_gain": splits["gain"],
        "threshold": np.where(is_set, is_set.cumsum() - 1, splits["threshold"]),
        "decision_type": np.where(is_set, 1, 2 * splits["missing_left"] + 4 * missing_type),
        "left_child": numbers[splits["left"]],
        "right_child": numbers[splits["left"] + 1],
    }
    for kind, chosen in (("leaf", ~is_split), ("internal", is_split)):
        lines |= {f"{kind}_value": nodes["value"][chosen], f"{kind}_weight": nodes["cover"][chosen]}
        lines[f"{kind}_count"] = counts[chosen]
    if sets:
        lines |= {"cat_boundaries": np.cumsum([0, *map(len, words)]), "cat_threshold": np.concatenate(words)}
    return lines | {"is_linear": 0, "shrinkage": 1}


def row_counts(nodes: np.ndarray) -> np.ndarray:
    """Return whole numbers in proportion to the covers of one tree's `nodes`, which add up as those do."""
    covers = nodes["cover"]
    is_whole = covers[0] < 2**30 and np.all(covers % 1 == 0)
    counts = np.maximum(np.rint(covers if is_whole else covers / (covers[0] or 1) * ROOT_COUNT), 1).astype(int).tolist()
    for node, left in reversed(list(enumerate(nodes["left"].tolist()))):
        counts[node] = counts[left] + counts[left + 1] if left else counts[node]
    return np.array(counts)


def _lines(values: dict[str, Any]) -> str:
    return "".join(f"{name}={' '.join(map(str, np.ravel(value).tolist()))}\n" for name, value in values.items())
