"""Pictures of what the columns do to the raw score. For a model with several outputs, `output` chooses one."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboost._core.rules import integer
from fastboost.data.encoded import EncodedRows
from fastboost.data.matrix import by_rows, in_memory, to_dense
from fastboost.data.read.columns import as_labels
from fastboost.data.read.tables import open_table
from fastboost.data.schema.selection import find_columns
from fastboost.data.target import start_scores
from fastboost.explain.shap import Explanation, shap_values
from fastboost.features.base import with_derived
from fastboost.model.model import Model, as_model, model_data
from fastboost.plot._canvas import COOL, GREY, WARM, as_text, axes_for, label_rows, largest, of_class, one_output

MAX_ROWS = 2000  # drawn, or averaged over
MAX_CATEGORIES = 25
GRID_POINTS = 100


def shap_summary(model: Any, X: Any = None, *, output: int | None = None, top: int = 20, ax: Any = None) -> Any:
    """Draw each row's SHAP value in the columns that matter most.

    Parameters
    ----------
    model : Model, fitted estimator or Explanation
        The model, or what `shap_values` returned.
    X : table, optional
        The rows to explain, beside a model.
    output : int, optional
        Which output or class to show, for a model with several.
    top : int
        The most columns to show.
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
    >>> ax = fb.plot.shap_summary(model, X)
    """
    explanation = _explained(model, X)
    values, schema = one_output(explanation.values, 2, output), explanation._schema
    shown, rows = largest(np.abs(values).sum(axis=0), top), _spread(len(values))
    data = to_dense(explanation._matrix[rows][:, shown], schema.absent)
    ax, jitter = axes_for(ax, 8, 1.6 + 0.34 * len(shown)), np.random.default_rng(0).uniform(-0.4, 0.4, len(rows))
    for place, index in enumerate(shown):
        effects, column = values[rows, index], data[:, place]
        counts, edges = np.histogram(effects, 40, (effects.min() - 1e-300, effects.min() + (np.ptp(values[rows]) or 1)))
        heights = place + jitter * np.sqrt(counts[np.digitize(effects, edges[1:-1])] / counts.max())
        is_ordered = ~np.isnan(column) & (index not in schema.n_categories())
        ordered = np.sort(column[is_ordered])
        ranks = sum(ordered.searchsorted(column[is_ordered], side) for side in ("left", "right")) / max(
            2 * len(ordered), 1
        )
        ax.scatter(effects[~is_ordered], heights[~is_ordered], 7, GREY, linewidths=0)
        dots = ax.scatter(
            effects[is_ordered], heights[is_ordered], 7, ranks, cmap="coolwarm", vmin=0, vmax=1, linewidths=0
        )
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="value (grey: category or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    label_rows(ax, [as_text(explanation.feature_names[index]) for index in shown])
    ax.set_xlabel(f"SHAP value{of_class(explanation._classes, output)}")
    return ax


def waterfall(
    model: Any, X: Any = None, *, row: int = 0, output: int | None = None, top: int = 12, ax: Any = None
) -> Any:
    """Draw one row's way from the base value to its raw score.

    Parameters
    ----------
    model : Model, fitted estimator or Explanation
        The model, or what `shap_values` returned.
    X : table, optional
        The rows to explain, beside a model.
    row : int, default=0
        The row's position.
    output : int, optional
        Which output or class to show, for a model with several.
    top : int
        The most columns to show.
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
    >>> ax = fb.plot.waterfall(model, X, row=2)
    """
    explanation = _explained(model, X)
    integer(0, len(explanation.values) - 1).check("row", row)
    values, schema = one_output(explanation.values, 2, output)[row], explanation._schema
    base, shown = one_output(explanation.base_values, 1, output)[row], largest(np.abs(values), top)
    data = to_dense(explanation._matrix[[row]][:, shown], schema.absent)[0].tolist()
    labels = [
        f"{as_text(schema.name(index), 30)} = {as_text(schema[index].show(value), 24)}"
        for index, value in zip(shown, data, strict=True)
    ]
    steps = values[shown]
    if len(shown) < len(values):
        labels, steps = (
            [*labels, f"{len(values) - len(shown):,} other columns"],
            np.append(steps, values.sum() - steps.sum()),
        )
    ax, ends = axes_for(ax, 8, 1.3 + 0.32 * len(steps)), base + np.cumsum(steps[::-1])[::-1]
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=np.where(steps > 0, WARM, COOL))
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3, fontsize=9)
    for score in (base, ends[0]):
        ax.axvline(score, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    label_rows(ax, labels)
    ax.set_xlabel(f"raw score{of_class(explanation._classes, output)}, from {base:.4g} to {ends[0]:.4g}")
    return ax


def partial_dependence(model: Any, X: Any, column: str | int, *, output: int | None = None, ax: Any = None) -> Any:
    """Draw the mean raw score as one column takes each value in turn.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    X : table
        The rows to average over, of which up to 2,000 are used.
    column : str or int
        Its name or position.
    output : int, optional
        Which output or class to show, for a model with several.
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
    >>> ax = fb.plot.partial_dependence(model, X, "size")
    """
    model = as_model(model)
    schema = model_data(model).schema
    (index,) = find_columns([column], schema.n_columns, model.feature_names, "column")
    encoded = schema.encode(open_table(X))
    matrix = by_rows(in_memory(encoded.matrix))
    rows = replace(encoded, matrix=matrix).take(_spread(matrix.shape[0]))
    values = to_dense(matrix[:, [index]], schema.absent).astype(np.float64)
    present, name = values[np.isfinite(values)], as_text(schema.name(index))
    if not len(present):
        raise ValueError(f"column {column!r} has no values in these rows")
    if schema[index].has_categories or schema[index].kind == "code":
        codes, counts = np.unique(present, return_counts=True)
        codes = codes[largest(counts, MAX_CATEGORIES)]
        means = one_output(_mean_scores(model, rows, index, codes), 1, output)
        ax, order = (
            axes_for(ax, 7, 1.3 + 0.28 * len(codes)),
            np.argsort(codes if schema[index].kind == "ordinal" else -means),
        )
        ax.plot(means[order], range(len(codes)), "o", color=COOL)
        label_rows(ax, [as_text(schema[index].show(code)) for code in codes[order]])
        ax.grid(axis="y", alpha=0.3)
        ax.set(xlabel=f"mean raw score{of_class(model.classes, output)}", title=name)
        return ax
    grid = _grid(present)
    ax, means = axes_for(ax), one_output(_mean_scores(model, rows, index, grid), 1, output)
    ax.plot(
        grid.astype("M8[s]") if schema[index].kind == "datetime" else grid + float(schema[index].origin),
        means,
        ".-",
        color=COOL,
    )
    ax.set(xlabel=name, ylabel=f"mean raw score{of_class(model.classes, output)}")
    return ax


def _explained(model: Any, X: Any) -> Explanation:
    if isinstance(model, Explanation) != (X is None):
        raise TypeError("pass a model and the rows to explain, or else what shap_values returned alone")
    return model if X is None else shap_values(model, X)


def _spread(n_rows: int) -> np.ndarray:
    if not n_rows:
        raise ValueError("X has no rows to draw")
    return np.linspace(0, n_rows - 1, min(n_rows, MAX_ROWS)).astype(int)


def _grid(values: np.ndarray) -> np.ndarray:
    # Quantiles of the distinct values, since those of the rows would all be 0 in a column that mostly is.
    distinct = np.unique(values)
    if len(distinct) <= GRID_POINTS:
        return distinct
    return np.unique(np.quantile(distinct, np.linspace(0.005, 0.995, GRID_POINTS), method="nearest"))


def _mean_scores(model: Model, rows: EncodedRows, index: int, grid: np.ndarray) -> np.ndarray:
    # (grid, outputs)
    data, strings, means = model_data(model), dict(rows.strings), []
    matrix = to_dense(in_memory(rows.matrix), data.schema.absent).astype(np.float64)
    for value in grid:
        matrix[:, index] = value
        if index in strings:
            strings[index] = as_labels(data.schema[index].decode(matrix[:, index]))
        scores = start_scores(data.forest.baseline, len(matrix), None)
        model._predictor.add_scores(with_derived(EncodedRows(matrix, strings), data.derived), scores, 1)
        means.append(scores.mean(axis=1))
    return np.array(means)
