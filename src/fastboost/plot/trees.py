"""Drawing one tree of a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboost._core.rules import integer
from fastboost.model.forest import ALL_OUTPUTS, Forest
from fastboost.model.model import model_data
from fastboost.model.model_data import ModelData
from fastboost.plot._canvas import GREY, as_text, axes_for


def tree(model: Any, index: int = 0, *, max_depth: int = 4, ax: Any = None) -> Any:
    """Draw one tree from left to right. A row that meets a split's condition takes the upper branch.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    index : int, default=0
        The tree's number.
    max_depth : int, default=4
        The maximum number of levels of splits to draw. A deeper subtree is shown as its number of leaves.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> ax = fb.plot.tree(model)
    """
    data = model_data(model)
    data = replace(data, forest=Forest.concatenate(data.forests), terms=())  # numbered as in `tree_table`
    forest = data.forest
    integer(0, len(forest) - 1).check("index", index)
    integer(1, 8).check("max_depth", max_depth)
    low, high = forest.leaf_ranges()
    boxes: list[tuple[int, float, str, bool]] = []  # depth, row, text, whether it is a split
    branches: list[tuple[int, float, float, str]] = []  # the parent's depth and row, the child's row, "yes" or "no"

    def place(node: int, depth: int) -> float:
        """Lay out the subtree under `node` in `boxes` and `branches`, and return the node's vertical position."""
        is_split = forest.nodes["feature"][node] >= 0
        if not is_split or depth == max_depth:
            text = f"{high[node] - low[node]} leaves" if is_split else _leaf_text(forest, index, node)
            boxes.append((depth, sum(not box[3] for box in boxes), text, False))
            return boxes[-1][1]
        rows = [place(forest.left_children[node] + side, depth + 1) for side in (0, 1)]
        branches.extend((depth, sum(rows) / 2, row, word) for row, word in zip(rows, ("yes", "no"), strict=True))
        boxes.append((depth, sum(rows) / 2, _condition(data, node), True))
        return boxes[-1][1]

    place(forest.starts[index], 0)
    n_rows, n_levels = sum(not box[3] for box in boxes), max(box[0] for box in boxes)
    ax = axes_for(ax, 2.6 * n_levels + 1.6, 0.5 * n_rows + 0.6)
    for depth, start, end, word in branches:
        ax.plot([depth, depth + 0.55, depth + 0.55, depth + 1], [start, start, end, end], color=GREY, linewidth=1)
        ax.annotate(
            word,
            (depth + 0.55, end),
            (-2, 0),
            textcoords="offset points",
            ha="right",
            va="center",
            fontsize=7,
            color="grey",
        )
    for depth, row, text, is_split in boxes:
        box = {"boxstyle": "round", "facecolor": "#e3eef7" if is_split else "#fdeadb", "edgecolor": GREY}
        ax.text(depth, row, text, ha="center", va="center", fontsize=8, bbox=box)
    ax.set(xlim=(-0.45, n_levels + 0.2), ylim=(n_rows - 0.4, -0.6))
    ax.set_axis_off()
    return ax


def _condition(data: ModelData, node: int) -> str:
    """Return the text for the split `node`: its feature's name, and the condition under which a row goes left."""
    forest, split = data.forest, data.forest.nodes[node]
    column = data.schema[int(split["feature"])]
    if split["set_size"] < 0:
        test = f"≤ {column.show(split['threshold'])}" if split["threshold"] < np.inf else "is present"
    else:
        codes = forest.categories[forest.category_starts[node] : forest.category_starts[node + 1]].tolist()
        listed = ",\n".join(as_text(column.show(code), 18) for code in codes[:2])
        more = f" and {len(codes) - 2} more" if len(codes) > 2 else ""
        test = f"in {{{listed}{more}}}"
    if split["missing_left"]:
        test += "\nor missing"
    return f"{as_text(data.feature_names[split['feature']], 26)}\n{test}"


def _leaf_text(forest: Forest, index: int, node: int) -> str:
    """Return the text for the leaf `node` of tree `index`: its signed value.

    For a vector leaf, that is the component of largest magnitude, with its output's index: "output 2: -0.31, …".
    """
    if forest.outputs[index] != ALL_OUTPUTS:
        return f"{forest.nodes['value'][node]:+.4g}"
    rank = np.count_nonzero(forest.nodes["feature"][forest.starts[index] : node] < 0)
    vector = forest.vectors[forest.vector_starts[index] + rank]
    largest = int(np.abs(vector).argmax())
    return f"output {largest}: {vector[largest]:+.3g}, …"
