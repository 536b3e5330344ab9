"""A model as LightGBM's `dump_model` and `trees_to_dataframe` show it."""

from typing import Any

import numpy as np

from fastboost.interop.rivals.lightgbm_export import lightgbm_names, objective_line, row_counts
from fastboost.model.forest import Forest, Tree
from fastboost.model.model_data import ModelData

Node = dict[str, Any]


def as_dicts(data: ModelData, forest: Forest) -> dict[str, Any]:
    """Return the model `data`, whose trees in LightGBM's form are `forest`."""
    missing_type, n_outputs = "Zero" if data.schema.missing_range else "NaN", len(forest.baseline)
    trees = [{"tree_index": number} | _described(tree, missing_type) for number, tree in enumerate(forest)]
    sizes = {"num_class": n_outputs, "num_tree_per_iteration": n_outputs, "max_feature_idx": data.schema.n_columns - 1}
    facts = {"objective": objective_line(data), "average_output": False, "feature_names": lightgbm_names(data.schema)}
    return {"name": "tree", "version": "v4", "label_index": 0} | sizes | facts | {"tree_info": trees}


def _described(tree: Tree, missing_type: str) -> Node:
    nodes, counts = [dict[str, Any]() for _ in tree.nodes], row_counts(tree.nodes).tolist()
    sets, n_splits = np.split(tree.categories, tree.nodes["set_size"].clip(0).cumsum()), 0
    for index, (node, own) in enumerate(zip(nodes, tree.nodes, strict=True)):
        kind, is_set = "leaf" if own["feature"] < 0 else "internal", own["set_size"] >= 0
        facts = {"value": float(own["value"]), "weight": float(own["cover"]), "count": counts[index]}
        node |= {f"{kind}_{name}": fact for name, fact in facts.items()}
        if kind == "leaf":
            node["leaf_index"] = index - n_splits
            continue
        node |= {"split_index": n_splits, "split_feature": int(own["feature"]), "split_gain": float(own["gain"])}
        node["threshold"] = "||".join(map(str, sets[index])) if is_set else float(own["threshold"].clip(-1e300, 1e300))
        node |= {"decision_type": "==" if is_set else "<=", "default_left": bool(own["missing_left"])}
        node |= {"missing_type": missing_type, "left_child": nodes[own["left"]], "right_child": nodes[own["left"] + 1]}
        n_splits += 1
    n_sets = int(np.sum(tree.nodes["set_size"] >= 0))
    return {"num_leaves": n_splits + 1, "num_cat": n_sets, "shrinkage": 1, "tree_structure": nodes[0]}


def as_frame(model: dict[str, Any]) -> Any:
    """Return the result of `as_dicts` as a pandas frame with a row for each node, depth first."""
    import pandas as pd

    def label(tree: int, node: Node | None) -> str | None:
        return node and (f"{tree}-S{node['split_index']}" if "split_index" in node else f"{tree}-L{node['leaf_index']}")  # type: ignore[return-value]

    rows, waiting = [], [(tree["tree_index"], tree["tree_structure"], None, 1) for tree in model["tree_info"][::-1]]
    while waiting:
        tree, node, parent, depth = waiting.pop()
        kind, children = "internal" if "split_index" in node else "leaf", ("left_child", "right_child")
        row = {"tree_index": tree, "node_depth": depth, "node_index": label(tree, node)}
        row |= {side: label(tree, node.get(side)) for side in children} | {"parent_index": label(tree, parent)}
        row["split_feature"] = model["feature_names"][node["split_feature"]] if kind == "internal" else None
        row |= {name: node.get(name) for name in ("split_gain", "threshold", "decision_type")}
        row["missing_direction"] = {True: "left", False: "right", None: None}[node.get("default_left")]
        row["missing_type"] = node.get("missing_type")
        rows.append(row | {name: node[f"{kind}_{name}"] for name in ("value", "weight", "count")})
        waiting += [(tree, node[side], node, depth + 1) for side in children[::-1] if side in node]
    return pd.DataFrame(rows)
