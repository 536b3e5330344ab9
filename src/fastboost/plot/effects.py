"""Plots of SHAP values. For a model with several outputs, `output` chooses one."""

from typing import Any

import numpy as np

from fastboost._core.rules import integer
from fastboost._core.wording import format_number
from fastboost.data.matrix import to_dense
from fastboost.explain.shap import Explanation, shap_values
from fastboost.links import LINKS, ORDINAL
from fastboost.links.probabilities import ProbabilityLink
from fastboost.plot._canvas import (
    COOL,
    GREY,
    WARM,
    Axes,
    as_text,
    axes_for,
    label_rows,
    largest,
    of_class,
    one_output,
    spread_rows,
)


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
    shown, rows = largest(np.abs(values).sum(axis=0), top), spread_rows(len(values))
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
