"""XGBoost's chart of importances."""

from typing import Any

from fastboost.switching.plots import draw_importances, labelled, new_axes


def plot_importance(
    booster: Any,
    ax: Any = None,
    *,
    height: float = 0.2,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: Any = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Draw the importances of a booster or an estimator, or those in a dict, as bars, and return the axes."""
    booster, ax = booster.get_booster() if hasattr(booster, "get_booster") else booster, ax or new_axes()
    values = booster if isinstance(booster, dict) else booster.get_score(fmap, importance_type)
    draw_importances(ax, values, max_num_features, values_format * show_values, height=height, **kwargs)
    return labelled(ax, grid, xlim=xlim, ylim=ylim, title=title, xlabel=xlabel, ylabel=ylabel)
