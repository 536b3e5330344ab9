"""A model's importances and trees, as plain arrays."""

from typing import Any

import numpy as np

from fastboost._params import one_of
from fastboost.model.model import parts_of


def importances(model: Any, kind: str = "gain") -> np.ndarray:
    """For each input column, the total "gain" of its splits, or their "count".

    Splits on what is derived from a column count as its own, and the columns of a combination share theirs equally.
    """
    one_of("gain", "count").check("kind", kind)
    return parts_of(model).importances(kind)


def tree_table(model: Any) -> dict[str, Any]:
    """Every node of every tree, as columns to pass to `pandas.DataFrame` or the like.

    A row goes to node `left` if its `feature` is at most `threshold` or is among `categories`, and else to `right`;
    where it is missing, `missing_left` decides. A leaf has no `feature`, and adds its `value` to the raw score of its
    `output`. `cover` is the Hessian sum of a node's training rows.
    """
    parts = parts_of(model)
    forest, nodes, names = parts.forest, parts.forest.nodes, parts.feature_names
    is_split = nodes["feature"] >= 0
    categories: list[Any] = [None] * len(nodes)
    for index in np.flatnonzero(nodes["set_size"] >= 0).tolist():
        column = parts.schema[int(nodes["feature"][index])]
        codes = forest.categories[forest.category_starts[index] : forest.category_starts[index + 1]].tolist()
        categories[index] = codes if column.kind == "code" else [column.categories[code] for code in codes]
    origins = np.array([float(parts.schema[index].origin) for index in range(parts.n_features)])
    return {
        "tree": forest.tree_of_node.copy(),
        "output": forest.outputs[forest.tree_of_node],
        "node": np.arange(len(nodes)) - forest.starts[forest.tree_of_node],
        "depth": forest.depths.copy(),
        "feature": [names[feature] if feature >= 0 else None for feature in nodes["feature"].tolist()],
        "threshold": np.where(
            is_split & (nodes["set_size"] < 0), nodes["threshold"] + origins[nodes["feature"]], np.nan
        ),
        "categories": categories,
        "missing_left": nodes["missing_left"].astype(bool),
        "left": np.where(is_split, nodes["left"], -1),
        "right": np.where(is_split, nodes["left"] + 1, -1),
        **{name: nodes[name].copy() for name in ("value", "cover", "gain")},
    }
