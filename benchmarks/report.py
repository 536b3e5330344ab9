"""Markdown tables and charts of results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

OURS, THEIRS = "#d95f02", "#7f8c9a"


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def figure(value: float) -> str:
    """Four significant digits, and no exponent for a large value."""
    return f"{float(f'{value:.4g}'):,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print()
    for cells in (header, ["---"] * len(header), *rows):
        row(cells)


def row(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def speedups(ratios: Mapping[str, float], path: Path) -> None:
    axes = _axes(7, 0.34 * len(ratios) + 1)
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color=OURS), fmt="%.1f×", padding=3)
    axes.axvline(1, color=THEIRS)
    axes.invert_yaxis()
    axes.set_xlabel("fit speed over the fastest of XGBoost, LightGBM, CatBoost and bonsai (one thread)")
    axes.figure.savefig(path, dpi=110)


def loss_against_time(points: Mapping[str, tuple[float, float]], ours: Sequence[str], path: Path) -> None:
    axes = _axes(7, 4)
    for name, (seconds, loss) in points.items():
        axes.scatter(seconds, 100 * (loss - 1), color=OURS if name in ours else THEIRS, s=60)
        label = f'effort="{name}"' if name in ours else name
        rise = -15 if name == "LightGBM" else 7  # it lies close to XGBoost
        axes.annotate(label, (seconds, 100 * (loss - 1)), xytext=(0, rise), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="fit time, relative to default LightGBM", ylabel="test loss against CatBoost, %")
    axes.margins(0.15)
    axes.figure.savefig(path, dpi=110)


def _axes(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes
