"""LightGBM's charts of importances and of metrics."""

from typing import Any

from fastboost.switching.plots import draw_importances, labelled, new_axes


def plot_importance(
    booster: Any,
    ax: Any = None,
    height: float = 0.2,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Feature importance",
    ylabel: str | None = "Features",
    importance_type: str = "auto",
    max_num_features: int | None = None,
    ignore_zero: bool = True,
    figsize: Any = None,
    dpi: int | None = None,
    grid: bool = True,
    precision: int | None = 3,
    **kwargs: Any,
) -> Any:
    """Draw the importances of a booster or an estimator as bars, and return the axes."""
    kind = getattr(booster, "importance_type", "split") if importance_type == "auto" else importance_type
    booster, ax = getattr(booster, "booster_", booster), ax or new_axes(figsize, dpi)
    pairs = zip(booster.feature_name(), booster.feature_importance(kind).tolist(), strict=True)
    form = f"{{v:.{precision}f}}" if kind == "gain" and precision is not None else "{v}"
    values = {name: value for name, value in pairs if value or not ignore_zero}
    draw_importances(ax, values, max_num_features, form, height=height, **kwargs)
    xlabel = xlabel and xlabel.replace("@importance_type@", kind)
    return labelled(ax, grid, xlim=xlim, ylim=ylim, title=title, xlabel=xlabel, ylabel=ylabel)


def plot_metric(
    booster: Any,
    metric: str | None = None,
    dataset_names: list[str] | None = None,
    ax: Any = None,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Metric during training",
    xlabel: str | None = "Iterations",
    ylabel: str | None = "@metric@",
    figsize: Any = None,
    dpi: int | None = None,
    grid: bool = True,
) -> Any:
    """Draw one metric by round, from an estimator or from what `record_evaluation` filled, and return the axes."""
    if not isinstance(history := getattr(booster, "evals_result_", booster), dict) or not history:
        raise ValueError("plot_metric needs the results of record_evaluation, or an estimator that had an eval_set")
    names, ax = dataset_names or list(history), ax or new_axes(figsize, dpi)
    metric = metric or list(history[names[0]])[-1]
    for name in names:
        ax.plot(history[name][metric], label=name)
    ax.legend()
    ylabel = ylabel and ylabel.replace("@metric@", metric)
    return labelled(ax, grid, xlim=xlim, ylim=ylim, title=title, xlabel=xlabel, ylabel=ylabel)
