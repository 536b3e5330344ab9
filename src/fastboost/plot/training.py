"""Plots of a fit: learning curves, feature importances, and the path of gradient descent."""

from typing import Any

import numpy as np

from fastboost._core.rules import one_of
from fastboost.model.model import as_model, model_data
from fastboost.plot._canvas import COOL, GREY, WARM, as_text, axes_for, label_rows, largest


def learning_curve(model: Any, metric: str | None = None, *, ax: Any = None) -> Any:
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


def importance(model: Any, kind: str = "gain", *, top: int = 20, ax: Any = None) -> Any:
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


def descent(estimator: Any, coefficients: tuple[int, int] = (0, 1), *, ax: Any = None) -> Any:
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
