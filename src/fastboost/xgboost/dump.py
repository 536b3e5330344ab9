"""A model as XGBoost's `get_dump` and `trees_to_dataframe` show it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastboost.interop.rivals.xgboost_export import conditions, xgboost_forest
from fastboost.model.model_data import ModelData

Node = dict[str, Any]


def _trees(data: ModelData, names: list[str], has_stats: bool) -> Iterator[list[Node]]:
    """Yield each tree's nodes, with the keys of XGBoost's JSON dump. A split also has its `children`."""
    for tree in xgboost_forest(data):
        nodes: list[Node] = [{"nodeid": index, "depth": 0} for index in range(len(tree.nodes))]
        limits = conditions(tree.nodes).tolist()
        sets = np.split(tree.categories, tree.nodes["set_size"].clip(0).cumsum())
        for node, own, limit, codes in zip(nodes, tree.nodes, limits, sets, strict=False):
            left, is_set = int(own["left"]), bool(own["set_size"] >= 0)
            found: Node = {"leaf": limit}
            if left:
                nodes[left]["depth"] = nodes[left + 1]["depth"] = node["depth"] + 1
                found = {"split": names[own["feature"]], "split_condition": codes.tolist() if is_set else limit}
                found |= {"yes": left + is_set, "no": left + 1 - is_set, "missing": left + 1 - int(own["missing_left"])}
                found |= {"gain": float(own["gain"])} if has_stats else {}
            found |= {"cover": float(own["cover"])} if has_stats else {}
            node.update(found | ({"children": nodes[left : left + 2]} if left else {}))
        yield nodes


def as_texts(data: ModelData, names: list[str], has_stats: bool, form: str) -> list[str]:
    """Return each tree in the `form` "text" or "json"."""
    if form not in ("text", "json"):
        raise ValueError(f"XGBoost's dump_format={form!r} is not supported by fastboost: use text or json")
    return [json.dumps(nodes[0]) if form == "json" else _text(nodes[0]) for nodes in _trees(data, names, has_stats)]


def _text(node: Node) -> str:
    start, facts = "\t" * node["depth"] + f"{node['nodeid']}:", ("leaf", "yes", "no", "missing", "gain", "cover")
    if "split" in node:
        test = node["split_condition"]
        test = f":{{{','.join(map(str, test))}}}" if isinstance(test, list) else f"<{test:.9g}"
        start += f"[{node['split']}{test}] "
    line = ",".join(f"{name}={node[name]:.9g}" for name in facts if name in node)
    return "".join([start, line, "\n", *map(_text, node.get("children", ()))])


def as_frame(data: ModelData, names: list[str]) -> Any:
    """Return a pandas frame with a row for each node."""
    import pandas as pd

    def row(tree: int, node: Node) -> Node:
        test = node.get("split_condition", np.nan)
        ways = {way.title(): f"{tree}-{node[way]}" if way in node else None for way in ("yes", "no", "missing")}
        place = {"Tree": tree, "Node": node["nodeid"], "ID": f"{tree}-{node['nodeid']}"}
        split = {"Feature": node.get("split", "Leaf"), "Split": np.nan if isinstance(test, list) else test}
        stats = {"Gain": node.get("gain", node.get("leaf")), "Cover": node["cover"]}
        return place | split | ways | stats | {"Category": list(map(str, test)) if isinstance(test, list) else None}

    return pd.DataFrame([row(tree, node) for tree, nodes in enumerate(_trees(data, names, True)) for node in nodes])
