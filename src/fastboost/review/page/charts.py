"""`Chart`: a small SVG plot. Users' names go in its figure's title, where they can wrap."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fastboost.review.page.markup import Html, number, tag

WIDTH, HEIGHT = 420, 270
LEFT, RIGHT, TOP, BOTTOM = 72, 395, 12, 226  # of the area that data is drawn in

Range = tuple[float, float]
Ticks = Sequence[tuple[float, str]]


def _in_full(value: float) -> str:
    return number(value, 8)


class Axis:
    """A linear scale over `span`. Unless `ticks` are given, they are round numbers, which `show` writes."""

    def __init__(self, title: str, span: Range, show: Callable[[float], str] = _in_full, ticks: Ticks = ()) -> None:
        low, high = span if all(map(math.isfinite, (*span, span[1] - span[0]))) else (0.0, 1.0)
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
            low, high = low - (abs(low) / 10 or 1), high + (abs(low) / 10 or 1)
        self.title, self.low, self.high = title, low, high
        self.ticks = ticks or [(value, show(value)) for value in _round_values(low, high)]

    def shares(self, values: np.ndarray | Sequence[float]) -> np.ndarray:
        """Return how far along the axis each of `values` lies, from 0 to 1. Those beyond it stay at its ends."""
        return np.nan_to_num((np.asarray(values, np.float64) - self.low) / (self.high - self.low)).clip(0, 1)


def share_axis(title: str, high: float = 1) -> Axis:
    """Return an axis of percentages from 0 to `high`."""
    return Axis(title, (0, high), lambda share: f"{number(100 * share)}%")


def span_of(*arrays: np.ndarray) -> Range:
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
    """Collects marks in the coordinates of its axes `x` and `y`. A mark's `style` is a class of the style sheet."""

    def __init__(self, x: Axis, y: Axis) -> None:
        self.x, self.y, self.marks = x, y, list[Html]()

    def line(self, xs: np.ndarray | Sequence[float], ys: np.ndarray | Sequence[float], style: str = "first") -> "Chart":
        """Join points with a line."""
        points = " ".join(f"{x},{y}" for x, y in self._points(xs, ys))
        return self._add(tag("polyline", points=points, class_=f"line {style}"))

    def dots(self, xs: np.ndarray, ys: np.ndarray, style: str = "first") -> "Chart":
        """Draw a dot at each point."""
        return self._add(tag("path", d="".join(f"M{x} {y}h0" for x, y in self._points(xs, ys)), class_=f"dots {style}"))

    def whiskers(self, xs: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> "Chart":
        """Draw a vertical line from each of `lows` to each of `highs`."""
        pairs = zip(self._points(xs, lows), self._points(xs, highs), strict=True)
        return self._add(
            tag("path", d="".join(f"M{x} {y}V{top}" for (x, y), (_, top) in pairs), class_="line first thin")
        )

    def histogram(self, edges: np.ndarray, heights: np.ndarray) -> "Chart":
        """Fill bars between `edges`, up to `heights`."""
        outline = self._points(edges.repeat(2), np.concatenate([[self.y.low], heights.repeat(2), [self.y.low]]))
        return self._add(tag("polygon", points=" ".join(f"{x},{y}" for x, y in outline), class_="area"))

    def svg(self) -> Html:
        """Return the chart as an element."""
        parts = []
        for value, text in self.x.ticks:
            ((x, _),) = self._points([value], [0])
            parts += [tag("path", d=f"M{x} {TOP}V{BOTTOM}", class_="rule"), tag("text", text, x=x, y=BOTTOM + 16)]
        for value, text in self.y.ticks:
            ((_, y),) = self._points([0], [value])
            parts += [tag("path", d=f"M{LEFT} {y}H{RIGHT}", class_="rule")]
            parts += [tag("text", text, x=LEFT - 5, y=round(y + 4, 1), class_="end")]
        parts.append(tag("text", self.x.title, x=(LEFT + RIGHT) / 2, y=HEIGHT - 6))
        parts.append(tag("text", self.y.title, transform=f"translate(11 {(TOP + BOTTOM) / 2}) rotate(-90)"))
        label = f"{self.y.title} against {self.x.title}"
        return tag("svg", *parts, *self.marks, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=label)

    def _add(self, mark: Html) -> "Chart":
        self.marks.append(mark)
        return self

    def _points(self, xs: np.ndarray | Sequence[float], ys: np.ndarray | Sequence[float]) -> list[list[float]]:
        across, up = LEFT + (RIGHT - LEFT) * self.x.shares(xs), BOTTOM - (BOTTOM - TOP) * self.y.shares(ys)
        return np.column_stack([across, up]).round(1).tolist()


def histogram_chart(values: np.ndarray, weights: np.ndarray, title: str, span: Range) -> Html:
    """Return a histogram of the `values` within `span`, as shares of all `weights`."""
    x = Axis(title, span)
    heights, edges = np.histogram(values, 40, (x.low, x.high), weights=weights / weights.sum())
    return Chart(x, share_axis("share of rows", 1.05 * heights.max() or 1)).histogram(edges, heights).svg()


def calibration_chart(predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray, *, of_shares: bool) -> Html:
    """Return the mean of `observed` against that of `predicted` in each tenth of the rows, with 95% intervals."""
    edges = np.sort(predicted[weights > 0])[np.count_nonzero(weights) * np.arange(1, 10) // 10]
    tenths = edges.searchsorted(predicted)
    totals = np.bincount(tenths, weights, 10)
    with np.errstate(all="ignore"):
        xs, ys = (np.bincount(tenths, weights * each, 10) / totals for each in (predicted, observed))
        margins = 1.96 * np.sqrt(np.bincount(tenths, (weights * (observed - ys[tenths])) ** 2, 10)) / totals
    xs, ys, margins = (each[totals > 0] for each in (xs, ys, margins))
    low, high = span_of(xs, ys - margins, ys + margins)
    if of_shares:
        chart = Chart(share_axis("predicted probability", min(high, 1)), share_axis("observed share", min(high, 1)))
    else:
        chart = Chart(Axis("mean prediction", (low, high)), Axis("mean observed value", (low, high)))
    diagonal = chart.x.low, chart.x.high
    return (
        chart.line(diagonal, diagonal, "guide").line(xs, ys).whiskers(xs, ys - margins, ys + margins).dots(xs, ys).svg()
    )
