"""The bar chart of importances that both libraries draw."""

from collections.abc import Mapping
from typing import Any

from fastboost._core.extras import need


def new_axes(figsize: Any = None, dpi: Any = None) -> Any:
    """Return the axes of a new figure."""
    return need("matplotlib.pyplot", "plot").subplots(figsize=figsize, dpi=dpi)[1]


def labelled(axes: Any, grid: bool, **settings: Any) -> Any:
    """Return `axes` with those `settings`, such as a title, that are not None."""
    axes.set(**{name: value for name, value in settings.items() if value is not None})
    axes.grid(grid)
    return axes


def draw_importances(axes: Any, values: Mapping[str, float], count: int | None, form: str, **style: Any) -> None:
    """Draw the `count` largest `values` as bars, each with its value in the format `form`, where that is `v`."""
    if not values:
        raise ValueError("the booster has no splits, and so no importances")
    names = sorted(values, key=values.__getitem__)[-(count or 0) :]
    bars = axes.barh(range(len(names)), [values[name] for name in names], **style)
    axes.bar_label(bars, [form.format(v=values[name]) for name in names], padding=2)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(-1, len(names))
