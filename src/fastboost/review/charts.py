"""`Chart`: the axes and paths of a small plot, which the macro `chart` in `templates/macros.html` writes as SVG."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from fastboost._core.wording import format_number

MIN_GROUP_ROWS = 5  # A report shows nothing about the targets of fewer rows.

Range = tuple[float, float]
Values = np.ndarray | Sequence[float]
Ticks = Sequence[tuple[float, str]]


class Axis:
    """A linear scale over `span`. Unless `ticks` are given, they are round numbers, which `show` writes."""

    def __init__(self, title: str, span: Range, show: Callable[[float], str] | None = None, ticks: Ticks = ()) -> None:
        low, high = span if all(map(math.isfinite, (*span, span[1] - span[0]))) else (0.0, 1.0)
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
            low, high = low - (abs(low) / 10 or 1), high + (abs(low) / 10 or 1)
        self.title, self.low, self.high = title, low, high
        self.ticks = ticks or [(at, show(at) if show else format_number(at, 8)) for at in _round_values(low, high)]

    def shares(self, values: Values) -> np.ndarray:
        """Return how far along the axis each of `values` lies, from 0 to 1. Those beyond it stay at its ends."""
        return np.nan_to_num((np.asarray(values, np.float64) - self.low) / (self.high - self.low)).clip(0, 1)


def share_axis(title: str, high: float = 1) -> Axis:
    """Return an axis of percentages from 0 to `high`."""
    return Axis(title, (0, high), lambda share: f"{format_number(100 * share)}%")


def span_of(*arrays: Values) -> Range:
    """Return the range of the finite values in `arrays`, with a margin."""
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    margin = (high - low) / 20
    return max(low - margin, 0) if low >= 0 else low - margin, high + margin


def _round_values(low: float, high: float) -> list[float]:
    """Return three to six multiples of 1, 2 or 5 times a power of ten between `low` and `high`."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * each for each in (1, 2, 5, 10) if (high - low) / (unit * each) <= 5.5)
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


class Chart:
    """Collects marks, given in the units of its axes `x` and `y`. A mark's `style` names classes in `style.css`."""

    WIDTH, HEIGHT = 420, 270
    LEFT, RIGHT, TOP, BOTTOM = 72, 395, 12, 226  # The data is drawn within these bounds.

    def __init__(self, x: Axis, y: Axis) -> None:
        self.x, self.y = x, y
        self.marks: list[tuple[str, str]] = []  # Each is an SVG path's commands, and its classes.

    def points(self, xs: Values, ys: Values) -> list[list[float]]:
        """Return the SVG coordinates of each point."""
        across = self.LEFT + (self.RIGHT - self.LEFT) * self.x.shares(xs)
        down = self.BOTTOM - (self.BOTTOM - self.TOP) * self.y.shares(ys)
        return np.column_stack([across, down]).round(1).tolist()

    def line(self, xs: Values, ys: Values, style: str = "first") -> Self:
        """Join points with a line."""
        return self._add("M" + " ".join(f"{x},{y}" for x, y in self.points(xs, ys)), f"line {style}")

    def dots(self, xs: Values, ys: Values, style: str = "first") -> Self:
        """Draw a dot at each point."""
        return self._add("".join(f"M{x} {y}h0" for x, y in self.points(xs, ys)), f"dots {style}")

    def whiskers(self, xs: Values, lows: Values, highs: Values) -> Self:
        """Draw a vertical line from each of `lows` to each of `highs`."""
        pairs = zip(self.points(xs, lows), self.points(xs, highs), strict=True)
        return self._add("".join(f"M{x} {y}V{top}" for (x, y), (_, top) in pairs), "line first thin")

    def histogram(self, edges: np.ndarray, heights: np.ndarray) -> Self:
        """Fill bars between `edges`, up to `heights`."""
        return self.line(edges.repeat(2), [self.y.low, *heights.repeat(2), self.y.low], "area")

    def _add(self, commands: str, classes: str) -> Self:
        self.marks.append((commands, classes))
        return self


def histogram(values: np.ndarray, weights: np.ndarray, title: str, span: Range) -> Chart:
    """Return a histogram of the `values` within `span`, as shares of all `weights`."""
    x = Axis(title, span)
    heights, edges = np.histogram(values, 40, (x.low, x.high), weights=weights / weights.sum())
    return Chart(x, share_axis("share of rows", 1.05 * heights.max() or 1)).histogram(edges, heights)


def pool_small(groups: np.ndarray, has_weight: np.ndarray) -> np.ndarray:
    """Return the rows' ordered `groups`, renumbered so that each of under `MIN_GROUP_ROWS` rows joins a neighbour."""
    counts = np.bincount(groups, has_weight)
    numbers, number, n_rows, n_left = [], 0, 0, counts.sum()
    for count in counts:
        numbers.append(number)
        n_rows, n_left = n_rows + count, n_left - count
        if min(n_rows, n_left) >= MIN_GROUP_ROWS:
            number, n_rows = number + 1, 0
    return np.array(numbers)[groups]


def by_tenths(predicted: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Divide the rows into tenths by `predicted`, and pool the small ones.

    Return (4, tenths): the mean of `predicted`, and the mean, standard deviation and standard error of `values`.
    """
    edges = np.sort(predicted[weights > 0])[np.count_nonzero(weights) * np.arange(1, 10) // 10]
    tenths = pool_small(edges.searchsorted(predicted), weights > 0)
    totals = np.bincount(tenths, weights)
    with np.errstate(all="ignore"):
        xs, means = (np.bincount(tenths, weights * each) / totals for each in (predicted, values))
        squares = (values - means[tenths]) ** 2
        spreads = np.sqrt(np.bincount(tenths, weights * squares) / totals)
        return np.array([xs, means, spreads, np.sqrt(np.bincount(tenths, weights**2 * squares)) / totals])
