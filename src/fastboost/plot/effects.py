"""Plots of how the columns affect the predictions: SHAP values and partial dependence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboost._core.extras import need
from fastboost._core.rules import integer, is_sequence
from fastboost._core.wording import format_number
from fastboost.data.matrix import Matrix, by_rows, to_dense
from fastboost.data.read.tables import Batch
from fastboost.data.schema.schema import find_columns
from fastboost.explain.attribution import Explainer, explainer_of
from fastboost.explain.shap import Explanation, shap_values
from fastboost.links import IDENTITY, LINKS, ORDINAL
from fastboost.links.probabilities import ProbabilityLink
from fastboost.model.model import as_model, model_data
from fastboost.plot._canvas import (
    COOL,
    GREY,
    WARM,
    Axes,
    as_text,
    axes_for,
    label_rows,
    largest,
    legend_beside,
    of_class,
    one_output,
)
from fastboost.review.columns import ColumnValues, commonest
from fastboost.review.rows import Rows

MAX_ROWS = 2000  # A plot draws, or averages over, at most this many rows.
GRID_POINTS, PAIR_GRID_POINTS = 100, 25  # A numeric column is evaluated at this many values, alone or in a pair.
PAIR_ROWS = 300  # Each cell of a heat map is the mean of this many rows.
INTERACTION_ROWS = 200  # The column with the strongest interaction is found on this many rows.
MAX_CATEGORIES = 25  # Only the commonest categories are drawn.
MAX_COLOURS = 8  # Rarer categories are grey.


def shap_summary(
    model: Any, X: Any = None, *, output: int | None = None, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw a beeswarm plot of SHAP values, with a dot for each row, for the columns of largest mean absolute value.

    Parameters
    ----------
    model : Model, fitted estimator or Explanation
        The model, or what `shap_values` returned.
    X : table, optional
        The rows to explain. Needed with a model, and not allowed with an `Explanation`.
    output : int, optional
        Which output or class to show, for a model with several.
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
    >>> ax = fb.plot.shap_summary(model, X)
    """
    explanation = _explained(model, X)
    values, schema = one_output(explanation.values, 2, output), explanation._schema
    shown, rows = largest(np.abs(values).sum(axis=0), top), _spread_rows(len(values))
    data = to_dense(explanation._matrix[rows][:, shown], schema.absent)
    ax, jitter = axes_for(ax, 8, 1.6 + 0.34 * len(shown)), np.random.default_rng(0).uniform(-0.4, 0.4, len(rows))
    for place, index in enumerate(shown):
        effects, column = values[rows, index], data[:, place]
        counts, edges = np.histogram(effects, 40, (effects.min() - 1e-300, effects.min() + (np.ptp(values[rows]) or 1)))
        heights = place + jitter * np.sqrt(counts[np.digitize(effects, edges[1:-1])] / counts.max())
        is_ordered = ~np.isnan(column) & (index not in schema.n_categories())
        ordered = np.sort(column[is_ordered])
        ranks = np.mean([ordered.searchsorted(column[is_ordered], side) for side in ("left", "right")], axis=0)
        shades = ranks / max(len(ordered), 1)
        ax.scatter(effects[~is_ordered], heights[~is_ordered], 7, GREY, linewidths=0)
        dots = ax.scatter(effects[is_ordered], heights[is_ordered], 7, shades, cmap="coolwarm", vmin=0, vmax=1, lw=0)
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="value (grey: category or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    label_rows(ax, [as_text(explanation.feature_names[index]) for index in shown])
    ax.set_xlabel(f"SHAP value{of_class(explanation._classes, output, LINKS[explanation._link])}")
    return ax


def waterfall(
    model: Any, X: Any = None, *, row: int = 0, output: int | None = None, top: int = 12, ax: Axes | None = None
) -> Axes:
    """Draw a waterfall plot of one row's SHAP values, which lead from the base value to the row's raw score.

    Parameters
    ----------
    model : Model, fitted estimator or Explanation
        The model, or what `shap_values` returned.
    X : table, optional
        The rows to explain. Needed with a model, and not allowed with an `Explanation`.
    row : int, default=0
        The position of the row to draw, among the explained rows.
    output : int, optional
        Which output or class to show, for a model with several.
    top : int, default=12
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
        labels.append(f"{len(values) - len(shown):,} other columns")
        steps = np.append(steps, values.sum() - steps.sum())
    ax, ends = axes_for(ax, 8, 1.3 + 0.32 * len(steps)), base + np.cumsum(steps[::-1])[::-1]
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=np.where(steps > 0, WARM, COOL))
    ax.bar_label(bars, ["+" * (step >= 0) + format_number(step, 3) for step in steps.tolist()], padding=3, fontsize=9)
    for score in (base, ends[0]):
        ax.axvline(score, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    label_rows(ax, labels)
    link = LINKS[explanation._link]
    title = f"raw score{of_class(explanation._classes, output, link)}"
    title += f", from {format_number(base)} to {format_number(ends[0])}"
    ax.set_xlabel(title + _in_predictions(explanation, row, output or 0))
    ax.xaxis.set_major_formatter(lambda value, _: format_number(value, 6))
    return ax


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
    data, indices = model_data(model), _find(model, list(column) if is_sequence(column) else [column])
    if len(set(indices)) != len(indices) or len(indices) not in (1, 2):
        raise ValueError(f"column must be one column, or a list of two different ones; got {column!r}")
    n_points, n_rows = (GRID_POINTS, MAX_ROWS) if len(indices) == 1 else (PAIR_GRID_POINTS, PAIR_ROWS)
    rows, link = _read(model, X), IDENTITY if raw else data.link
    axes = [_Axis.of(rows, index, n_points) for index in indices]
    sample = rows.take(_spread_rows(rows.count, n_rows))
    means = one_output(sample.partial_dependence(indices, [axis.grid for axis in axes], link.predict), 1, output)
    what = "raw score" if raw else "prediction" if data.classes is None else "probability"
    title = f"mean {what}{of_class(data.classes, output, data.link)}"
    if len(axes) == 2:
        return _heat_map(axes[0], axes[1], means.reshape(len(axes[0].grid), -1), title, ax)
    return (_dot_plot if axes[0].column.is_discrete else _curve)(axes[0], means, title, ax)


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
    data, (index,), rows = model_data(model), _find(model, [column]), _read(model, X)
    rows, explainer = rows.take(_spread_rows(rows.count)), explainer_of(as_model(model))
    matrix, axis = by_rows(rows.features()), _Axis.of(rows, index, 2)
    drawn = np.flatnonzero(axis.covers())
    effects = one_output(explainer.columns(matrix, None)[:, index], 1, output)[drawn]
    other = _strongest_partner(explainer, matrix, index, output or 0) if by is None else _find(model, [by])[0]
    places, title = axis.dots(drawn, np.random.default_rng(0)), f"SHAP value{of_class(data.classes, output, data.link)}"
    if axis.column.is_discrete:  # Categories go down the side, where long names have room.
        ax, points = axes_for(ax, 9, 2 + 0.28 * len(axis.grid)), (effects, places)
        axis.label(ax.yaxis)
        ax.set_xlabel(title)
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    else:
        ax, points = axes_for(ax, 8, 4.5), (places, effects)
        axis.label(ax.xaxis)
        ax.set_ylabel(title)
        ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        if n_far := np.count_nonzero(~np.isnan(axis.column.values)) - len(drawn):
            ax.set_title(f"{n_far:,} far outlier{'s' if n_far > 1 else ''} not shown", loc="right", fontsize=9)
    _scatter(ax, points, None if other is None else ColumnValues.of(rows.take(drawn), other))
    return ax


def _in_predictions(explanation: Explanation, row: int, output: int) -> str:
    """Return a line that gives a row's base value and raw score as probabilities or predictions, if those differ."""
    link, base = LINKS[explanation._link], np.atleast_1d(explanation.base_values[row])
    raw = np.column_stack([base, base + explanation.values[row].sum(axis=0)])
    if link == ORDINAL:  # An explanation does not keep the cutpoints.
        return ""
    start, end = link.transform(raw)[output]
    if isinstance(link, ProbabilityLink):
        return f"\nprobability from {format_number(100 * start, 3)}% to {format_number(100 * end, 3)}%"
    is_same = np.array_equal([start, end], raw[output])
    return "" if is_same else f"\nprediction from {format_number(start)} to {format_number(end)}"


def _explained(model: Any, X: Any) -> Explanation:
    if isinstance(model, Explanation) != (X is None):
        raise TypeError("pass a model and the rows to explain, or else what shap_values returned alone")
    return model if X is None else shap_values(model, X)


def _find(model: Any, columns: Sequence[str | int]) -> list[int]:
    names = as_model(model).feature_names
    found = [index for column in columns for index in find_columns([column], len(names), names, "column")]
    if vectors := set(found) & set(model_data(model).schema.vector_columns):
        raise ValueError(f"column {names[min(vectors)]!r} holds vectors, which have no axis: choose another")
    return found


def _read(model: Any, X: Any) -> Rows:
    """Return the rows `X` with the model's own raw scores, which a report adapts if the model was imported."""
    return replace(Rows.read(as_model(model), Batch(model_data(model).schema.open(X))), adapt=np.asarray)


def _spread_rows(n_rows: int, most: int = MAX_ROWS) -> np.ndarray:
    """Return up to `most` evenly spaced indices into `n_rows` rows."""
    if not n_rows:
        raise ValueError("X has no rows to draw")
    return np.linspace(0, n_rows - 1, min(n_rows, most)).astype(int)


def _labels(column: ColumnValues, values: np.ndarray) -> list[str]:
    return [as_text(column.spec.show(value), 30) for value in values.tolist()]


class _Axis(NamedTuple):
    """A column along an axis of a plot. `grid` has the categories that are shown, or numbers that span the axis."""

    column: ColumnValues
    grid: np.ndarray

    @classmethod
    def of(cls, rows: Rows, index: int, n_points: int) -> "_Axis":
        column = ColumnValues.of(rows, index)
        if not np.isfinite(column.values).any():
            raise ValueError(f"column {column.name!r} has no values in these rows that the model knows")
        return cls(column, column.grid(n_points, MAX_CATEGORIES))

    def covers(self) -> np.ndarray:
        """Return a mask of the rows whose values lie on the axis."""
        values, grid = self.column.values, self.grid
        return np.isin(values, grid) if self.column.is_discrete else (grid[0] <= values) & (values <= grid[-1])

    def places(self, values: np.ndarray) -> np.ndarray:
        """Convert encoded `values` to plot coordinates: places in the grid, datetimes, or the original numbers."""
        if self.column.is_discrete:
            return self.grid.searchsorted(values)
        spec = self.column.spec
        return values.astype("M8[s]") if spec.kind == "datetime" else values + float(spec.origin)

    def dots(self, rows: np.ndarray, random: "np.random.Generator") -> np.ndarray:
        """Return the coordinates of some `rows`. Those of one category are spread out, so that they all show."""
        places = self.places(self.column.values[rows])
        return places + random.uniform(-0.3, 0.3, len(places)) if self.column.is_discrete else places

    def label(self, side: Any) -> None:
        """Label the matplotlib axis `side` with the column's name, and its ticks with any categories or dates."""
        side.set_label_text(as_text(self.column.name))
        if self.column.is_discrete:
            rotation = 90 if side.axis_name == "x" else 0
            side.set_ticks(range(len(self.grid)), _labels(self.column, self.grid), rotation=rotation)
        elif self.column.spec.kind == "datetime":
            side.set_major_formatter(need("matplotlib.dates", "plot").ConciseDateFormatter(side.get_major_locator()))


def _dot_plot(axis: _Axis, means: np.ndarray, title: str, ax: Axes | None) -> Axes:
    """Draw a dot for each category, the highest first unless they have an order, beside its share of the rows."""
    column, grid = axis
    ax, order = axes_for(ax, 7, 1.3 + 0.28 * len(grid)), np.argsort(grid if column.spec.kind == "ordinal" else -means)
    ax.plot(means[order], range(len(grid)), "o", color=COOL)
    label_rows(ax, _labels(column, grid[order]))
    shares = [f"{np.mean(column.values == code):.1%}" for code in grid[order]]
    ax.secondary_yaxis("right", ylabel="share of rows").set_yticks(range(len(grid)), shares)
    ax.grid(axis="y", alpha=0.3)
    ax.set(xlabel=title, title=as_text(column.name))
    return ax


def _curve(axis: _Axis, means: np.ndarray, title: str, ax: Axes | None) -> Axes:
    """Draw `means` as a line above a histogram of the rows, so that a stretch without rows shows."""
    ax, grid, values = axes_for(ax), axis.grid, axis.column.values
    ax.plot(axis.places(grid), means, ".-", color=COOL)
    if len(grid) > 1:
        counts, edges = np.histogram(values[np.isfinite(values)], np.linspace(grid[0], grid[-1], 41))
        heights = np.append(0.12 * np.sqrt(counts / counts.max()), 0)  # These are shares of the axes' height.
        style: dict[str, Any] = {"step": "post", "color": GREY, "alpha": 0.5, "linewidth": 0}
        ax.fill_between(axis.places(edges), heights, transform=ax.get_xaxis_transform(), **style)
        ax.margins(y=0.2)
    axis.label(ax.xaxis)
    ax.set_ylabel(title)
    return ax


def _heat_map(x: _Axis, y: _Axis, means: np.ndarray, title: str, ax: Axes | None) -> Axes:
    """Draw `means`, (x, y), as colours, with a dot for each of a sample of the rows that lie on the map."""
    if x.column.is_discrete and not y.column.is_discrete:  # Names read best down the side.
        x, y, means = y, x, means.T
    ax = axes_for(ax, 9, 4.5 + (0.1 * len(y.grid) if y.column.is_discrete else 0) + (2 if x.column.is_discrete else 0))
    cells = ax.pcolormesh(x.places(x.grid), y.places(y.grid), means.T, shading="nearest")
    ax.figure.colorbar(cells, ax=ax, label=title)
    covered = np.flatnonzero(x.covers() & y.covers())
    rows, random = covered[:: 1 + len(covered) // 500], np.random.default_rng(0)
    ax.scatter(x.dots(rows, random), y.dots(rows, random), 5, "white", edgecolors="black", linewidths=0.3)
    x.label(ax.xaxis)
    y.label(ax.yaxis)
    return ax


def _strongest_partner(explainer: Explainer, matrix: Matrix, index: int, output: int) -> int | None:
    """Return the column with the largest absolute SHAP interactions with column `index`; None if none interacts.

    `matrix` holds the rows' features, and `output` is the model output to explain. Interactions are summed chunk by
    chunk, so that a wide table needs no (columns, columns) array.
    """
    trees, strengths = explainer.main_trees, np.zeros(explainer.layout.schema.n_columns)
    matrix = matrix[_spread_rows(matrix.shape[0], INTERACTION_ROWS)]
    for rows, credits in trees.pair_credits(matrix, None):
        pairs = credits[:, output] + credits[:, output].swapaxes(1, 2)
        with_players = trees.share_out(pairs, matrix[rows])[:, index]
        strengths += np.abs(trees.share_out(with_players, matrix[rows])).sum(axis=0)
    strengths[index] = 0
    return int(strengths.argmax()) if strengths.any() else None


def _scatter(ax: Axes, points: tuple[np.ndarray, np.ndarray], colours: ColumnValues | None) -> None:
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
        labels = ["other", *_labels(colours, codes)] if rest.any() else _labels(colours, codes)
        legend_beside(ax, dots, labels, title=as_text(colours.name), markerscale=2)
    else:
        is_known = np.isfinite(colours.values)
        low, high = np.quantile(colours.values[is_known], [0.02, 0.98], method="nearest")
        draw(~is_known, color=GREY)
        dots = draw(is_known, c=colours.values[is_known], cmap="viridis", vmin=low, vmax=high)
        bar, ticks = ax.figure.colorbar(dots, ax=ax, label=as_text(colours.name)), np.linspace(low, high, 5)
        if colours.spec.kind != "number" or colours.spec.origin:
            bar.set_ticks(ticks.tolist(), labels=_labels(colours, ticks))
