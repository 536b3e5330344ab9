"""Plots that need no table: learning curves, importances, the path of gradient descent, and single trees."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fastboost._core.rules import integer, one_of
from fastboost.model.forest import ALL_OUTPUTS, Forest
from fastboost.model.model import as_model, model_data
from fastboost.model.model_data import ModelData
from fastboost.plot._canvas import COOL, GREY, WARM, Axes, as_text, axes_for, label_rows, largest


def learning_curve(model: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a metric against the boosting round for each evaluation set, and mark the best round.

    For a blend from the automatic mode, the curves are those of the member with the largest weight.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    metric : str, optional
        The name of a metric in `history_`. The default is the first.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=20, eval_metric="mae").fit([[1], [2]], [1, 2])
    >>> ax = fb.plot.learning_curve(model)
    """
    history = model_data(model).record.history
    if not history:
        raise ValueError("this model has no history: fit it with an eval_set, eval_metric or early_stopping_rounds")
    known = list(next(iter(history.values())))
    if metric is not None and metric not in known:
        raise ValueError(f"metric must be one of {known}; got {metric!r}")
    ax, metric = axes_for(ax), metric or known[0]
    for name, record in history.items():
        ax.plot(np.arange(1, len(record[metric]) + 1), record[metric], label=as_text(name))
    validation = model_data(model).record.validation
    if validation and 0 < (best := validation.best_round) <= len(record[metric]):
        ax.scatter([best], [record[metric][best - 1]], 45, "black", zorder=3, label=f"best round: {best:,}")
    ax.set(xlabel="round", ylabel=as_text(metric))
    ax.legend(frameon=False)
    return ax


def importance(model: Any, kind: Literal["gain", "count"] = "gain", *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar chart of the most important columns, as percentages of the total importance.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    kind : "gain" or "count", default="gain"
        Whether a column's importance is the total gain of its splits or their number, as in `importances`.
    top : int, default=20
        The maximum number of columns to show.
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
    >>> ax = fb.plot.importance(model)
    """
    one_of("gain", "count").check("kind", kind)
    amounts, names = model_data(model).importances(kind), as_model(model).feature_names
    shown = largest(amounts, top)
    ax, shares = axes_for(ax, 7, 1 + 0.28 * len(shown)), 100 * amounts[shown] / (amounts.sum() or 1)
    ax.bar_label(ax.barh(range(len(shown)), shares, color=COOL), fmt="%.1f", padding=3)
    label_rows(ax, [as_text(names[index]) for index in shown])
    others = f" ({len(shown)} of {len(names):,} columns)" if len(shown) < len(names) else ""
    ax.set_xlabel(f"% of {'gain' if kind == 'gain' else 'splits'}{others}")
    return ax


def descent(estimator: Any, coefficients: tuple[int, int] = (0, 1), *, ax: Axes | None = None) -> Axes:
    """Draw the path of gradient descent over the contours of its loss.

    Parameters
    ----------
    estimator : GradientDescentRegressor
        The fitted estimator.
    coefficients : pair of int, default=(0, 1)
        The two components of θ to draw.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastboost as fb
    >>> ax = fb.plot.descent(fb.GradientDescentRegressor().fit([[0], [1], [2]], [1, 3, 5]))
    """
    if not hasattr(estimator, "_loss"):
        raise TypeError("descent needs a fitted GradientDescentRegressor")
    thetas, loss = estimator.history_["theta"], estimator._loss
    if len(set(coefficients)) != 2 or not all(0 <= index < thetas.shape[1] for index in coefficients):
        raise ValueError(f"coefficients must be two different places in θ, which has {thetas.shape[1]}")
    ax, path = axes_for(ax, 6, 5), thetas[:, coefficients]
    margin = 0.25 * (np.ptp(path, axis=0).max() or 1)
    grid = np.stack(np.meshgrid(*np.linspace(path.min(axis=0) - margin, path.max(axis=0) + margin, 120).T), axis=-1)
    errors = loss.root @ thetas[-1] - loss.goal + (grid - path[-1]) @ loss.root[:, coefficients].T
    losses = (errors**2).sum(axis=-1) / 2
    levels = np.unique(np.quantile(losses, np.linspace(0.03, 0.97, 12)))
    ax.contour(grid[..., 0], grid[..., 1], losses, levels, colors=GREY, linewidths=0.8)
    ax.plot(*path.T, ".-", color=WARM, markersize=4)
    ax.plot(*path[-1], "*", color=COOL, markersize=14)
    ax.set(xlabel=f"θ[{coefficients[0]}]", ylabel=f"θ[{coefficients[1]}]", title=f"{estimator.n_iter_:,} steps")
    return ax


def tree(model: Any, index: int = 0, *, max_depth: int = 4, ax: Axes | None = None) -> Axes:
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
    data = replace(data, forest=Forest.concatenate(data.forests), terms=())  # `tree_table` numbers them alike.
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
        style: dict[str, Any] = {"ha": "right", "va": "center", "fontsize": 7, "color": "grey"}
        ax.annotate(word, (depth + 0.55, end), (-2, 0), textcoords="offset points", **style)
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
    """Return the value of the leaf `node` of tree `index` as text; for a vector, its largest component."""
    if forest.outputs[index] != ALL_OUTPUTS:
        return f"{forest.nodes['value'][node]:+.4g}"
    rank = np.count_nonzero(forest.nodes["feature"][forest.starts[index] : node] < 0)
    vector = forest.vectors[forest.vector_starts[index] + rank]
    output = int(np.abs(vector).argmax())
    return f"output {output}: {vector[output]:+.3g}, …"
