"""A model's trees, as a table of plain arrays."""

from typing import Any

import numpy as np

from fastboost.model.forest import ALL_OUTPUTS, Forest
from fastboost.model.model import model_data


def tree_table(model: Any) -> dict[str, Any]:
    """List every node of every tree.

    A row goes to node `left` if its `feature` is at most `threshold` or is among `categories`, and else to `right`;
    where it is missing, `missing_left` decides. A leaf has no `feature`, and adds its `value` to the raw score of its
    `output`. `cover` is the Hessian sum of a node's training rows. A tree with vector leaves is listed once for
    each output. The trees of a trend on the log scale, and those that serve only one kind of row, come last, with
    outputs of their own beyond the model's.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.

    Returns
    -------
    dict
        The table's columns by name, each with a value for every node, to pass to `pandas.DataFrame` or the like.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> fb.tree_table(model)["feature"][0]
    'size'
    """
    data = model_data(model)
    joined, names = Forest.concatenate(data.forests), data.feature_names
    forest, owners = joined.with_scalar_leaves(), np.arange(len(data.forests)).repeat(list(map(len, data.forests)))
    nodes, n_copies = forest.nodes, np.where(joined.outputs == ALL_OUTPUTS, len(forest.baseline), 1)
    is_split = nodes["feature"] >= 0
    categories: list[Any] = [None] * len(nodes)
    for index in np.flatnonzero(nodes["set_size"] >= 0).tolist():
        column = data.schema[int(nodes["feature"][index])]
        codes = forest.categories[forest.category_starts[index] : forest.category_starts[index + 1]].tolist()
        categories[index] = codes if column.kind == "code" else [column.labels[code] for code in codes]
    origins = np.array([float(data.schema[index].origin) for index in range(data.n_features)])
    first_outputs = len(forest.baseline) * owners.repeat(n_copies).astype(np.int32)
    by_number = is_split & (nodes["set_size"] < 0)
    return {
        "tree": np.arange(len(joined)).repeat(n_copies)[forest.tree_of_node],
        "output": (forest.outputs + first_outputs)[forest.tree_of_node],
        "node": np.arange(len(nodes)) - forest.starts[forest.tree_of_node],
        "depth": forest.depths.copy(),
        "feature": [names[feature] if feature >= 0 else None for feature in nodes["feature"].tolist()],
        "threshold": np.where(by_number, nodes["threshold"] + origins[nodes["feature"]], np.nan),
        "categories": categories,
        "missing_left": nodes["missing_left"].astype(bool),
        "left": np.where(is_split, nodes["left"], -1),
        "right": np.where(is_split, nodes["left"] + 1, -1),
        **{name: nodes[name].copy() for name in ("value", "cover", "gain")},
    }
