"""Plots of how the predictions depend on one column or two. For a model with several outputs, `output` chooses one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost._core.extras import need
from fastboost._core.rules import is_sequence
from fastboost.data.matrix import EncodedRows, Matrix, by_rows, in_memory
from fastboost.data.schema.schema import find_columns
from fastboost.explain.attribution import explainer_of
from fastboost.explain.dependence import mean_predictions, usual_range
from fastboost.features.base import with_derived
from fastboost.links import IDENTITY
from fastboost.model.model import Model, as_model, model_data, scorer_of
from fastboost.plot._canvas import (
    COOL,
    GREY,
    MAX_ROWS,
    Axes,
    as_text,
    axes_for,
    legend_beside,
    of_class,
    one_output,
    spread_rows,
)
from fastboost.review.columns import ColumnValues, commonest
from fastboost.review.rows import row_major

GRID_POINTS, PAIR_GRID_POINTS = 100, 25  # A numeric column is evaluated at this many values, alone or in a pair.
PAIR_ROWS = 300  # Each cell of a heat map is the mean of this many rows.
INTERACTION_ROWS = 200  # The column with the strongest interaction is found on this many rows.
MAX_CATEGORIES = 25  # Only the commonest categories are drawn.
MAX_COLOURS = 8  # Rarer categories are grey.


class ColumnAxis(ColumnValues):
    """A column's values, with methods to show them along an axis of a plot."""

    def plot_grid(self, n_points: int) -> np.ndarray:
        """Return ascending values to plot at: the most frequent categories, or up to `n_points` of a numeric column."""
        if not np.isfinite(self.values).any():
            raise ValueError(f"column {self.name!r} has no values in these rows that the model knows")
        return self.grid(n_points, MAX_CATEGORIES)

    def shown(self, values: np.ndarray) -> np.ndarray:
        """Convert encoded `values` to plot coordinates: datetimes for a datetime column, else the original numbers."""
        return values.astype("M8[s]") if self.spec.kind == "datetime" else values + float(self.spec.origin)

    def labels(self, values: np.ndarray) -> list[str]:
        """Return a tick label for each of the column's encoded `values`, such as a category's name for its code."""
        return [as_text(self.spec.show(value), 30) for value in values.tolist()]

    def name_ticks(self, side: Any, codes: np.ndarray | None = None) -> None:
        """Label the matplotlib axis `side` with the column's name, and its ticks 0, 1, 2… with any category `codes`."""
        side.set_label_text(as_text(self.name))
        if codes is not None:
            side.set_ticks(range(len(codes)), self.labels(codes), rotation=90 if side.axis_name == "x" else 0)
        elif self.spec.kind == "datetime":
            side.set_major_formatter(need("matplotlib.dates", "plot").ConciseDateFormatter(side.get_major_locator()))


def partial_dependence(
    model: Any, X: Any, column: Any, *, output: int | None = None, raw: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot partial dependence: the mean prediction as one column, or a pair, is set to each value of a grid.

    A grey histogram at the foot shows where the rows are, and dots do so on a heat map. Far outliers are left out.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    X : table
        The rows to average over, of which up to 2,000 are used, or 300 for a pair.
    column : str, int, or a list of two
        The column's name or position. Two columns give a heat map.
    output : int, optional
        Which output or class to show, for a model with several.
    raw : bool, default=False
        Draw the raw score, and not the predicted value or probability.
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
    >>> ax = fb.plot.partial_dependence(model, X, ["size", "city"])
    """
    model = as_model(model)
    indices = _find(model, list(column) if is_sequence(column) else [column])
    if len(set(indices)) != len(indices) or len(indices) not in (1, 2):
        raise ValueError(f"column must be one column, or a list of two different ones; got {column!r}")
    schema, rows = model_data(model).schema, _encoded(model, X)
    axes = [ColumnAxis.of(schema, index, in_memory(rows.matrix)) for index in indices]
    grids = [axis.plot_grid(GRID_POINTS if len(axes) == 1 else PAIR_GRID_POINTS) for axis in axes]
    rows = rows.take(spread_rows(rows.matrix.shape[0], MAX_ROWS if len(axes) == 1 else PAIR_ROWS))
    link = IDENTITY if raw else model_data(model).link
    means = one_output(mean_predictions(scorer_of(model), rows, indices, grids, link.predict), 1, output)
    what = "raw score" if raw else "prediction" if model.classes is None else "probability"
    title = f"mean {what}{of_class(model.classes, output, model_data(model).link)}"
    if len(axes) == 2:
        return _heat_map(axes, grids, means.reshape(len(grids[0]), -1), title, ax)
    (axis,), (grid,) = axes, grids
    if axis.is_discrete:
        ax, order = axes_for(ax, 7, 1.3 + 0.28 * len(grid)), np.argsort(grid if axis.spec.kind == "ordinal" else -means)
        ax.plot(means[order], range(len(grid)), "o", color=COOL)
        axis.name_ticks(ax.yaxis, grid[order])
        shares = [f"{np.mean(axis.values == code):.1%}" for code in grid[order]]
        ax.secondary_yaxis("right", ylabel="share of rows").set_yticks(range(len(grid)), shares)
        ax.grid(axis="y", alpha=0.3)
        ax.set(xlabel=title, ylabel="", title=as_text(axis.name), ylim=(len(grid) - 0.4, -0.6))
        return ax
    ax = axes_for(ax)
    ax.plot(axis.shown(grid), means, ".-", color=COOL)
    _show_rows(ax, axis, grid)
    axis.name_ticks(ax.xaxis)
    ax.set_ylabel(title)
    return ax


def shap_dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    by: str | int | None = None,
    output: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a column's SHAP values against its values, with a dot for each row, coloured by another column.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    X : table
        The rows to explain, of which up to 2,000 are used.
    column : str or int
        The column's name or position.
    by : str or int, optional
        The column to colour by. The default is the one that interacts most strongly with `column`.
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
    >>> ax = fb.plot.shap_dependence(model, X, "size")
    """
    model = as_model(model)
    data, (index,), rows = model_data(model), _find(model, [column]), _encoded(model, X)
    matrix = by_rows(with_derived(rows.take(spread_rows(rows.matrix.shape[0])), data.derived))
    values = explainer_of(model).columns(matrix, None)
    effects, axis = one_output(values[:, index], 1, output), ColumnAxis.of(data.schema, index, matrix)
    other = _strongest_partner(model, matrix, index, output or 0) if by is None else _find(model, [by])[0]

    # Categories go down the side, where long names have room.
    grid = axis.plot_grid(1) if axis.is_discrete else None
    low, high = usual_range(axis.values)
    is_drawn = (low <= axis.values) & (axis.values <= high) if grid is None else np.isin(axis.values, grid)
    if grid is None:
        ax, points = axes_for(ax, 8, 4.5), (axis.shown(axis.values[is_drawn]), effects[is_drawn])
        if n_far := int(np.count_nonzero(~np.isnan(axis.values) & ~is_drawn)):
            ax.set_title(f"{n_far:,} far outlier{'s' * (n_far > 1)} not shown", loc="right", fontsize=9)
    else:
        places = grid.searchsorted(axis.values[is_drawn]) + np.random.default_rng(0).uniform(-0.3, 0.3, is_drawn.sum())
        ax, points = axes_for(ax, 9, 2 + 0.28 * len(grid)), (effects[is_drawn], places)
    axis.name_ticks(ax.xaxis if grid is None else ax.yaxis, grid)
    (ax.yaxis if grid is None else ax.xaxis).set_label_text(f"SHAP value{of_class(model.classes, output, data.link)}")
    (ax.axhline if grid is None else ax.axvline)(0, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, points, None if other is None else ColumnAxis.of(data.schema, other, matrix[np.flatnonzero(is_drawn)]))
    return ax


def _find(model: Model, columns: Sequence[str | int]) -> list[int]:
    names = model.feature_names
    found = [index for column in columns for index in find_columns([column], len(names), names, "column")]
    if vectors := set(found) & set(model_data(model).schema.vector_columns):
        raise ValueError(f"column {names[min(vectors)]!r} holds vectors, which have no axis: choose another")
    return found


def _encoded(model: Model, X: Any) -> EncodedRows:
    schema = model_data(model).schema
    return row_major(schema.encode(schema.open(X)))


def _show_rows(ax: Axes, axis: ColumnAxis, grid: np.ndarray) -> None:
    """Draw a histogram of the rows along the foot of `ax`, so that a stretch of the curve without rows shows."""
    if len(grid) > 1:
        counts, edges = np.histogram(axis.values[np.isfinite(axis.values)], np.linspace(grid[0], grid[-1], 41))
        heights = np.append(0.12 * np.sqrt(counts / counts.max()), 0)  # These are shares of the axes' height.
        style: dict[str, Any] = {"step": "post", "color": GREY, "alpha": 0.5, "linewidth": 0}
        ax.fill_between(axis.shown(edges), heights, transform=ax.get_xaxis_transform(), **style)
        ax.margins(y=0.2)


def _heat_map(axes: list[ColumnAxis], grids: list[np.ndarray], means: np.ndarray, title: str, ax: Axes | None) -> Axes:
    if axes[0].is_discrete and not axes[1].is_discrete:  # Names read best down the side.
        axes, grids, means = axes[::-1], grids[::-1], means.T
    height = 4.5 + (0.1 * len(grids[1]) if axes[1].is_discrete else 0) + (2 if axes[0].is_discrete else 0)
    ax = axes_for(ax, 9, height)
    places = [
        np.arange(len(grid)) if axis.is_discrete else axis.shown(grid) for axis, grid in zip(axes, grids, strict=True)
    ]
    ax.figure.colorbar(ax.pcolormesh(*places, means.T, shading="nearest"), ax=ax, label=title)
    _dot_rows(ax, axes, grids)
    for axis, side, grid in zip(axes, (ax.xaxis, ax.yaxis), grids, strict=True):
        axis.name_ticks(side, grid if axis.is_discrete else None)
    return ax


def _dot_rows(ax: Axes, axes: list[ColumnAxis], grids: list[np.ndarray]) -> None:
    """Put a dot on the heat map for each of a sample of the rows that lie on it."""
    is_shown = np.ones(len(axes[0].values), bool)
    for axis, grid in zip(axes, grids, strict=True):
        values = axis.values
        is_shown &= np.isin(values, grid) if axis.is_discrete else (grid[0] <= values) & (values <= grid[-1])
    rows, random = np.flatnonzero(is_shown)[:: 1 + is_shown.sum() // 500], np.random.default_rng(0)
    places = [
        grid.searchsorted(axis.values[rows]) + random.uniform(-0.3, 0.3, len(rows))
        if axis.is_discrete
        else axis.shown(axis.values[rows])
        for axis, grid in zip(axes, grids, strict=True)
    ]
    ax.scatter(places[0], places[1], 5, "white", edgecolors="black", linewidths=0.3)


def _strongest_partner(model: Model, matrix: Matrix, index: int, output: int) -> int | None:
    """Return the column with the largest absolute SHAP interactions with column `index`; None if none interacts.

    `matrix` holds the rows' features, and `output` is the model output to explain. Interactions are summed chunk by
    chunk, so that a wide table needs no (columns, columns) array.
    """
    matrix, strengths = matrix[spread_rows(matrix.shape[0], INTERACTION_ROWS)], np.zeros(len(model.feature_names))
    trees = explainer_of(model).main_trees
    for rows, credits in trees.pair_credits(matrix, None):
        pairs = credits[:, output] + credits[:, output].swapaxes(1, 2)
        with_players = trees.share_out(pairs, matrix[rows])[:, index]
        strengths += np.abs(trees.share_out(with_players, matrix[rows])).sum(axis=0)
    strengths[index] = 0
    return int(strengths.argmax()) if strengths.any() else None


def _scatter(ax: Axes, points: tuple[np.ndarray, np.ndarray], colours: ColumnAxis | None) -> None:
    """Draw `points`, (x, y), coloured by the values of the column `colours` if it is given."""

    def draw(chosen: np.ndarray | slice, **style: Any) -> Any:
        return ax.scatter(points[0][chosen], points[1][chosen], 9, linewidths=0, **style)

    if colours is None or not np.isfinite(colours.values).any():
        draw(slice(None), color=COOL)
    elif colours.is_discrete:
        codes = commonest(colours.values, MAX_COLOURS)
        rest = ~np.isin(colours.values, codes)
        dots = [draw(rest, color=GREY)] if rest.any() else []
        # The colour C7 is skipped, because it is grey.
        dots += [draw(colours.values == code, color=f"C{place + (place > 6)}") for place, code in enumerate(codes)]
        labels = ["other", *colours.labels(codes)] if rest.any() else colours.labels(codes)
        legend_beside(ax, dots, labels, title=as_text(colours.name), markerscale=2)
    else:
        is_known = np.isfinite(colours.values)
        low, high = np.quantile(colours.values[is_known], [0.02, 0.98], method="nearest")
        draw(~is_known, color=GREY)
        dots = draw(is_known, c=colours.values[is_known], cmap="viridis", vmin=low, vmax=high)
        bar, ticks = ax.figure.colorbar(dots, ax=ax, label=as_text(colours.name)), np.linspace(low, high, 5)
        if colours.spec.kind != "number" or colours.spec.origin:
            bar.set_ticks(ticks.tolist(), labels=colours.labels(ticks))
